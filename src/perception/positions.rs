//! Places each sensor's boxes in 3D, and publishes `detections_3d`, and `keypoints` where they have depth.

use super::keypoints::Poses;
use super::locate::{Located, Locator, Method, Unlocated};
use super::rig::Rig;
use super::sink::{Output, Sink};
use crate::io::messages::{self, CameraInfo, Header, Image};
use crate::settings::ClassId;
use crate::{Detection, Result, Task};

/// The published boxes of one frame.
pub(crate) struct Boxes<T> {
    pub sensor: usize,
    pub header: Header,
    /// The frame's width and height.
    pub size: (u32, u32),
    pub detections: Vec<Detection>,
    pub task: Task,
    pub tag: T,
}

/// One of the things that positions are made from, or the news that no more of them will come.
pub(crate) enum LocatorInput<'a, T> {
    Boxes(Boxes<T>),
    Calibration(&'a CameraInfo),
    Depth(&'a Image<'a>),
    /// The frames that still wait are settled with what there is.
    End,
}

/// The second half of the pipeline. It stands apart, so that the node's 2D results never wait for it.
pub(crate) struct Positions<T> {
    /// For each sensor, if it locates.
    locators: Vec<Option<Locator<T>>>,
    class_id: ClassId,
    /// That of the latest boxes.
    task: Task,
}

impl<T: Clone> Positions<T> {
    pub fn new(rig: &Rig, class_id: ClassId) -> Self {
        let locating = rig.sensors.iter().map(|sensor| sensor.locating.as_ref());
        let locators = locating.map(|how| how.map(|how| Locator::new(how.method, how.view)));
        Self { locators: locators.collect(), class_id, task: Task::Detect }
    }

    /// Gives `sink` the frames of `sensor` that `input` settles, and returns them.
    pub fn take(
        &mut self,
        sensor: usize,
        input: LocatorInput<'_, T>,
        sink: &mut impl Sink<Tag = T>,
    ) -> Result<Vec<Located<T>>> {
        let Some(locator) = &mut self.locators[sensor] else { return Ok(Vec::new()) };
        let settled = match input {
            LocatorInput::Boxes(Boxes { header, size, detections, task, tag, .. }) => {
                self.task = task;
                locator.detections(tag, header, size, detections)
            }
            LocatorInput::Calibration(info) => locator.camera_info(info),
            LocatorInput::Depth(image) => locator.depth(image),
            LocatorInput::End => locator.finish(),
        };
        for frame in &settled {
            if let Some(placed) = frame.placed() {
                let message = || messages::detections_3d(&frame.header, &placed, self.class_id);
                sink.publish(sensor, Output::Detections3d, &frame.tag, message)?;
            }
            if locator.method() == Method::Depth {
                let Located { header, detections, keypoints: metres, tag, .. } = frame;
                Poses { header, task: self.task, detections, metres }.publish(sensor, tag, sink)?;
            }
            sink.located(frame)?;
        }
        Ok(settled)
    }

    /// What the frames of `sensor` wait for, if any wait.
    pub fn waiting_for(&self, sensor: usize) -> Option<Unlocated> {
        self.locators[sensor].as_ref()?.waiting_for()
    }
}
