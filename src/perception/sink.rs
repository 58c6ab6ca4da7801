//! What the pipeline takes in and gives out, and where that goes.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use super::locate::Located;
use super::stack::Stack;
use crate::data::object::Box3d;
use crate::detector::Impossible;
use crate::detector::lidar::LeftOut;
use crate::io::messages::{self, Header, Message, Time, autoware, markers};
use crate::io::picture::Picture;
use crate::model::centerpoint::Grid;
use crate::{Detection, Error, Result, Task};

/// What a sensor took in at one time, ready for its detector.
pub(crate) enum Reading {
    Picture(Picture),
    Sweeps(Box<Stack>),
}

/// One frame or sweep of a sensor. The `tag` is whatever the caller wants back with its results.
pub(crate) struct Input<T, R = Reading> {
    pub sensor: usize,
    pub header: Header,
    /// What tracking steps by: the stamp, where the frame has one.
    pub time_ns: i64,
    pub reading: R,
    pub tag: T,
}

impl<T, R> Input<T, R> {
    /// One that has a stamp in its header.
    pub fn stamped(sensor: usize, header: Header, reading: R, tag: T) -> Self {
        Self { sensor, time_ns: header.stamp.ns(), header, reading, tag }
    }

    /// Takes its reading out.
    pub fn split(self) -> (Input<T, ()>, R) {
        let Self { sensor, header, time_ns, reading, tag } = self;
        (Input { sensor, header, time_ns, reading: (), tag }, reading)
    }

    pub fn with<Other>(self, reading: Other) -> Input<T, Other> {
        Input { sensor: self.sensor, header: self.header, time_ns: self.time_ns, reading, tag: self.tag }
    }
}

/// A lidar's sweep, and what was found in it.
pub(crate) struct Scanned<T> {
    pub input: Input<T, Stack>,
    /// In the frame of the stack's `output`.
    pub boxes: Vec<Box3d>,
    pub pillars: usize,
    pub left_out: LeftOut,
    pub grid: Grid,
    /// The detector's time for it.
    pub latency: Duration,
}

/// A frame, and what was found in it.
pub(crate) struct Detected<T> {
    pub input: Input<T, Picture>,
    /// The frame's width and height.
    pub size: (u32, u32),
    /// What is published: tracked, if the settings say so.
    pub detections: Vec<Detection>,
    /// What the detections hold. It is `Detect` for a frame whose masks nobody wanted.
    pub task: Task,
    /// The frame's share of the time that was spent submitting and collecting its batch.
    pub latency: Duration,
    pub impossible: Option<Impossible>,
    /// For a sensor that locates, where the detections' ranges come once the frame is placed.
    pub(super) ranges: Option<Mutex<Receiver<Vec<Option<f64>>>>>,
}

impl<T> Detected<T> {
    /// Takes each detection's distance from the camera, or `None` if they are still to come after this `wait`.
    /// The list is empty for a frame that gets no positions.
    pub fn take_ranges(&self, wait: Duration) -> Option<Vec<Option<f64>>> {
        match self.ranges.as_ref().and_then(|ranges| ranges.lock().ok()).map(|ranges| ranges.recv_timeout(wait)) {
            Some(Ok(ranges)) => Some(ranges),
            Some(Err(RecvTimeoutError::Timeout)) => None,
            Some(Err(RecvTimeoutError::Disconnected)) | None => Some(Vec::new()),
        }
    }
}

/// A topic that results are published on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Output {
    Detections,
    Detections3d,
    Annotated,
    AnnotatedCompressed,
    Masks,
    MasksCompressed,
    Keypoints,
    Rois,
    Objects,
    ObjectPoints,
    Markers,
    AutowareDetected,
    AutowareTracked,
    LabelInfo,
    VisionInfo,
}

impl Output {
    /// Each camera's outputs that the node makes only while they have a subscriber.
    pub const ON_DEMAND: [Self; 5] =
        [Self::Annotated, Self::AnnotatedCompressed, Self::Masks, Self::MasksCompressed, Self::Keypoints];

    pub fn name(self) -> &'static str {
        self.name_and_type().0
    }

    pub fn message_type(self) -> &'static str {
        self.name_and_type().1
    }

    fn name_and_type(self) -> (&'static str, &'static str) {
        match self {
            Self::Detections => ("detections", messages::Detection2DArray::TYPE),
            Self::Detections3d => ("detections_3d", messages::Detection3DArray::TYPE),
            Self::Annotated => ("annotated", messages::Image::TYPE),
            Self::AnnotatedCompressed => ("annotated/compressed", messages::CompressedImage::TYPE),
            Self::Masks => ("masks", messages::Image::TYPE),
            Self::MasksCompressed => ("masks/compressed", messages::CompressedImage::TYPE),
            Self::Keypoints => ("keypoints", messages::PointCloud2::TYPE),
            Self::Rois => ("rois", autoware::DetectedObjectsWithFeature::TYPE),
            Self::Objects => ("objects", messages::Detection3DArray::TYPE),
            Self::ObjectPoints => ("objects/points", messages::PointCloud2::TYPE),
            Self::Markers => ("markers", markers::MarkerArray::TYPE),
            Self::AutowareDetected => ("autoware/detected", autoware::DetectedObjects::TYPE),
            Self::AutowareTracked => ("autoware/tracked", autoware::TrackedObjects::TYPE),
            Self::LabelInfo => ("label_info", messages::LabelInfo::TYPE),
            Self::VisionInfo => ("vision_info", messages::VisionInfo::TYPE),
        }
    }

    /// Whether the node makes it only while it has a subscriber.
    pub fn is_on_demand(self) -> bool {
        self == Self::Markers || Self::ON_DEMAND.contains(&self)
    }

    /// Whether its type is in one of Autoware's packages.
    pub fn is_autoware(self) -> bool {
        matches!(self, Self::Rois | Self::AutowareDetected | Self::AutowareTracked)
    }

    /// Whether a subscriber that comes later still gets the last message.
    pub fn is_latched(self) -> bool {
        matches!(self, Self::LabelInfo | Self::VisionInfo)
    }
}

/// What detects, and which classes it reports.
#[derive(Debug, Clone, Default)]
pub(crate) struct Description {
    pub(super) method: String,
    pub(super) labels: messages::LabelInfo,
}

impl Description {
    pub fn label_info(&self, stamp: Time) -> messages::LabelInfo {
        messages::LabelInfo { header: Header { stamp, frame_id: String::new() }, ..self.labels.clone() }
    }

    /// `label_topic` is the full name of the topic that has the classes.
    pub fn vision_info(&self, stamp: Time, label_topic: &str) -> messages::VisionInfo {
        messages::vision_info(&Header { stamp, frame_id: String::new() }, &self.method, label_topic)
    }
}

/// Where results go: to ROS, into a bag, or to a command that prints or scores them.
///
/// Each method does nothing by default, so a sink writes only those whose results it wants.
pub(crate) trait Sink {
    /// See [`Input`].
    type Tag: Clone;

    /// Takes what the detector is, before any frame and again after each change of its settings.
    fn describe(&mut self, _description: &Description) -> Result<()> {
        Ok(())
    }

    /// Whether it has a use for the masks of the sensor's next frame.
    fn wants_masks(&self, _sensor: usize) -> bool {
        false
    }

    /// Takes one message of a sensor. `message` makes it, and is not called by a sink that has no use for it.
    fn publish<M: Message>(
        &mut self,
        _sensor: usize,
        _output: Output,
        _tag: &Self::Tag,
        _message: impl FnOnce() -> M,
    ) -> Result<()> {
        Ok(())
    }

    /// Takes a frame, once the `detections` of its whole batch are out.
    fn detected(&mut self, _frame: Detected<Self::Tag>) -> Result<()> {
        Ok(())
    }

    /// Takes a lidar's sweep, once its `detections_3d` is out.
    fn scanned(&mut self, _sweep: Scanned<Self::Tag>) -> Result<()> {
        Ok(())
    }

    /// Takes a frame's positions or the reasons why it has none, for each frame of a sensor that locates.
    fn located(&mut self, _frame: &Located<Self::Tag>) -> Result<()> {
        Ok(())
    }
}

/// A frame that the detector cannot take. It goes on with the others.
pub(crate) struct Rejected<T> {
    pub input: Input<T, ()>,
    pub reason: Error,
}
