//! Places each sensor's boxes in 3D and follows them as objects, and publishes all that is made of those.

use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};

use super::keypoints::Poses;
use super::locate::{CameraPose, Located, Locator, Method, Unlocated, Unplaced};
use super::objects::{Objects, Side, Sighting};
use super::palette;
use super::rig::Rig;
use super::sink::{Output, Sink};
use super::transforms::{TfTopic, TransformTree};
use crate::base::threads::lock;
use crate::data::crop::Crop;
use crate::data::object::Cuboid;
use crate::detector::lidar::LeftOut;
use crate::io::messages::{self, CameraInfo, CompressedImage, Header, Image, TFMessage, Time, autoware, markers};
use crate::settings::{ClassId, ClassSizes};
use crate::{Detection, Result, Task};

/// The published boxes of one frame.
pub(crate) struct Boxes<T> {
    pub sensor: usize,
    pub header: Header,
    /// The part of the frame that was looked at.
    pub region: Crop,
    pub detections: Vec<Detection>,
    pub task: Task,
    /// It changes with the model, and the classes' indices then mean other things.
    pub pipeline: u64,
    pub tag: T,
    /// Takes the detections' ranges to the frame's picture.
    pub ranges: Sender<Vec<Option<f64>>>,
}

/// What a lidar model found in one sweep.
pub(crate) struct Solids<T> {
    pub sensor: usize,
    /// The boxes in the fixed frame, if the sweep's place in one is known.
    pub in_fixed: Option<(Header, Vec<Cuboid>)>,
    pub warnings: Vec<String>,
    pub left_out: LeftOut,
    /// As for [`Boxes`].
    pub pipeline: u64,
    pub tag: T,
}

/// What the first half of the pipeline hands to the second.
pub(crate) enum ToLocate<T> {
    Boxes(Boxes<T>),
    Solids(Solids<T>),
}

/// A lidar's sweeps need their transforms before they are detected in, and in the node that is on another thread.
pub(crate) type SharedTree = Arc<Mutex<TransformTree>>;

/// One of the things that a sensor's positions are made from, or the news that no more of them will come.
pub(crate) enum LocatorInput<'a, T> {
    Boxes(Boxes<T>),
    Calibration(&'a CameraInfo),
    Depth(&'a Image<'a>),
    CompressedDepth(&'a CompressedImage<'a>),
    Sweep(Header, Arc<Vec<[f32; 3]>>),
    /// The frames that still wait are settled with what there is.
    End,
}

/// Frames that wait no longer, each with its sensor.
pub(crate) type Settled<T> = Vec<(usize, Located<T>)>;

/// The second half of the pipeline. It stands apart, so that the node's 2D results never wait for it.
pub(crate) struct Positions<T> {
    /// For each sensor, if it locates.
    locators: Vec<Option<Locator<T>>>,
    pub tree: SharedTree,
    objects: Objects,
    sizes: ClassSizes,
    /// Those of [`Rig::shared_outputs`].
    outputs: Vec<Output>,
    has_target: bool,
    class_id: ClassId,
    /// Those of the latest boxes.
    task: Task,
    pipeline: Option<u64>,
}

impl<T: Clone> Positions<T> {
    pub fn new(rig: &Rig, class_id: ClassId) -> Self {
        let locating = rig.sensors.iter().map(|sensor| sensor.locating.as_ref());
        let locators = locating.map(|how| how.map(|how| Locator::new(how.placing.clone(), how.view)));
        let sizes = rig.placings().next().map(|placing| placing.sizes.clone()).unwrap_or_default();
        Self {
            locators: locators.collect(),
            tree: SharedTree::default(),
            objects: Objects::new(sizes.clone()),
            sizes,
            outputs: rig.shared_outputs(),
            has_target: rig.has_target_frame(),
            class_id,
            task: Task::Detect,
            pipeline: None,
        }
    }

    /// Forgets the transforms and the objects, as before another recording.
    pub fn restart(&mut self) {
        *lock(&self.tree) = TransformTree::default();
        self.objects.restart();
    }

    /// Gives `sink` the frames that `input` of `sensor` settles, and returns them.
    pub fn take(
        &mut self,
        sensor: usize,
        input: LocatorInput<'_, T>,
        sink: &mut impl Sink<Tag = T>,
    ) -> Result<Settled<T>> {
        let mut settled = Vec::new();
        if let LocatorInput::Boxes(Boxes { pipeline, .. }) = input
            && self.changes_to(pipeline)
        {
            for sensor in 0..self.locators.len() {
                settled.extend(self.settle(sensor, LocatorInput::End, sink)?);
            }
            self.objects.restart();
        }
        settled.extend(self.settle(sensor, input, sink)?);
        Ok(settled)
    }

    /// Notes which `pipeline` the results now come from, and says whether the last ones came from another.
    fn changes_to(&mut self, pipeline: u64) -> bool {
        self.pipeline.replace(pipeline).is_some_and(|before| before != pipeline)
    }

    /// Follows a lidar's boxes as objects, and gives all that is amiss with their sweep.
    pub fn follow(&mut self, solids: Solids<T>, sink: &mut impl Sink<Tag = T>) -> Result<Vec<String>> {
        let Solids { sensor, in_fixed, mut warnings, pipeline, tag, .. } = solids;
        if self.changes_to(pipeline) {
            self.objects.restart();
        }
        if let Some((header, cuboids)) = in_fixed {
            let sightings: Vec<_> = cuboids.into_iter().map(Sighting::Whole).collect();
            let refusal = self.update_objects(sensor, &header, &sightings, &tag, sink)?;
            warnings.extend(refusal.map(|reason| format!("no objects: {reason}")));
        }
        Ok(warnings)
    }

    fn settle(
        &mut self,
        sensor: usize,
        input: LocatorInput<'_, T>,
        sink: &mut impl Sink<Tag = T>,
    ) -> Result<Settled<T>> {
        let Some(locator) = &mut self.locators[sensor] else { return Ok(Vec::new()) };
        let shared = self.tree.clone();
        let tree = &mut *lock(&shared);
        let settled = match input {
            LocatorInput::Boxes(Boxes { header, region, detections, task, tag, ranges, .. }) => {
                self.task = task;
                locator.detections(Unplaced { tag, header, region, detections, ranges: Some(ranges) }, tree)
            }
            LocatorInput::Calibration(info) => locator.camera_info(info, tree),
            LocatorInput::Depth(image) => locator.depth(image, tree),
            LocatorInput::CompressedDepth(image) => locator.compressed_depth(image, tree),
            LocatorInput::Sweep(header, points) => locator.sweep(header, points, tree),
            LocatorInput::End => locator.finish(tree),
        };
        self.publish_all(settled.into_iter().map(|frame| (sensor, frame)).collect(), sink)
    }

    /// Call [`retry`](Self::retry) after it. An error names a transform that was left out, and harms nothing else.
    pub fn add_transforms(&mut self, message: &TFMessage, topic: TfTopic) -> Result<()> {
        lock(&self.tree).add(message, topic)
    }

    /// Gives `sink` the frames that new transforms have settled, and returns them.
    pub fn retry(&mut self, sink: &mut impl Sink<Tag = T>) -> Result<Settled<T>> {
        let mut settled = Vec::new();
        for (sensor, locator) in self.locators.iter_mut().enumerate() {
            let frames = locator.iter_mut().flat_map(|locator| locator.release_ready(&lock(&self.tree)));
            settled.extend(frames.map(|frame| (sensor, frame)));
        }
        settled.sort_by_key(|(_, frame)| frame.header.stamp.ns());
        self.publish_all(settled, sink)
    }

    /// What the frames of `sensor` wait for, if any wait.
    pub fn waiting_for(&self, sensor: usize) -> Option<Unlocated> {
        self.locators[sensor].as_ref()?.waiting_for(&lock(&self.tree))
    }

    fn publish_all(&mut self, mut settled: Settled<T>, sink: &mut impl Sink<Tag = T>) -> Result<Settled<T>> {
        for (sensor, frame) in &mut settled {
            self.publish_positions(*sensor, frame, sink)?;
            self.publish_objects(*sensor, frame, sink)?;
            sink.located(frame)?;
        }
        Ok(settled)
    }

    fn publish_positions(&self, sensor: usize, frame: &Located<T>, sink: &mut impl Sink<Tag = T>) -> Result<()> {
        if let (Some(placed), Ok(CameraPose { header, pose })) = (frame.placed(), &frame.in_target) {
            let message = || messages::detections_3d(header, (pose, frame.region.rotation), &placed, self.class_id);
            sink.publish(sensor, Output::Detections3d, &frame.tag, message)?;
        }
        if self.locators[sensor].as_ref().is_some_and(|locator| locator.placing().method == Method::Depth) {
            let Located { header, detections, keypoints: metres, tag, .. } = frame;
            Poses { header, task: self.task, detections, metres }.publish(sensor, tag, sink)?;
        }
        let upright = if self.has_target { Some(&frame.in_target) } else { frame.in_fixed.as_ref() };
        if let (Some(Ok(CameraPose { header, pose })), Ok(_)) = (upright, &frame.positions)
            && self.outputs.contains(&Output::AutowareDetected)
        {
            let cuboids = Side::all(frame, pose).into_iter().map(|one| one.cuboid(&one.label().class, &self.sizes));
            sink.publish(sensor, Output::AutowareDetected, &frame.tag, || autoware::detected(header, cuboids))?;
        }
        Ok(())
    }

    /// If the list cannot take the frame, `frame` gets the reason.
    fn publish_objects(&mut self, sensor: usize, frame: &mut Located<T>, sink: &mut impl Sink<Tag = T>) -> Result<()> {
        let (Some(Ok(CameraPose { header, pose })), Ok(_)) = (&frame.in_fixed, &frame.positions) else {
            return Ok(());
        };
        if let Some(reason) = self.update_objects(sensor, header, &Side::all(frame, pose), &frame.tag, sink)? {
            frame.in_fixed = Some(Err(reason));
        }
        Ok(())
    }

    /// Publishes the list, or gives the reason why it cannot take the `sightings`.
    fn update_objects(
        &mut self,
        sensor: usize,
        header: &Header,
        sightings: &[Sighting],
        tag: &T,
        sink: &mut impl Sink<Tag = T>,
    ) -> Result<Option<Unlocated>> {
        let header = match self.objects.update(sensor, header.stamp.ns(), sightings) {
            Ok(now_ns) => Header { stamp: Time::from_ns(now_ns), frame_id: header.frame_id.clone() },
            Err(reason) => return Ok(Some(reason)),
        };
        let objects = self.objects.list();
        let rows: Vec<_> = objects.iter().map(messages::objects::row).collect();
        sink.publish(sensor, Output::Objects, tag, || messages::objects::boxes(&header, &objects, self.class_id))?;
        sink.publish(sensor, Output::ObjectPoints, tag, || messages::objects::points(&header, &rows))?;
        if self.outputs.contains(&Output::AutowareTracked) {
            sink.publish(sensor, Output::AutowareTracked, tag, || autoware::tracked(&header, &objects))?;
        }
        sink.publish(sensor, Output::Markers, tag, || markers::of_objects(&header, &objects, palette::colour))?;
        Ok(None)
    }
}
