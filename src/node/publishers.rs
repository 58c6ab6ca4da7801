//! The node's sinks, which publish the pipeline's results on ROS topics.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use super::health::Trouble;
use super::pictures::{self, PictureQueue};
use super::ros::{Clock, Publisher, keep_last};
use super::scheduler::FrameOutcome;
use super::shared::Shared;
use crate::io::messages::{Image, Message};
use crate::perception::names::Names;
use crate::perception::sink::{Description, Detected, Output, Sink};
use crate::perception::{draw, masks};
use crate::{Result, Task};

/// A publisher for each output of each sensor. Any thread may have a clone.
#[derive(Clone)]
pub(super) struct SensorTopics(HashMap<(usize, Output), Publisher>);

impl SensorTopics {
    /// Each topic but those of pictures keeps its last `depth` messages.
    pub fn advertise(node: &mut r2r::Node, shared: &Shared, depth: usize) -> Result<Self> {
        let mut publishers = HashMap::new();
        for (index, sensor) in shared.rig.sensors.iter().enumerate() {
            for output in sensor.outputs().chain(Output::ON_DEMAND) {
                let depth = if output.is_picture() { pictures::depth(shared.policy) } else { depth };
                publishers.insert((index, output), advertise(node, &sensor.topic(output), output, depth)?);
            }
        }
        Ok(Self(publishers))
    }

    fn has_subscribers(&self, sensor: usize, outputs: &[Output]) -> bool {
        outputs.iter().any(|&output| self.0[&(sensor, output)].has_subscribers())
    }

    fn annotate(&mut self, frame: &Detected<Instant>) -> Result<()> {
        let (input, mut picture) = (&frame.input, frame.input.picture.to_rgb()?);
        draw::annotate(&mut picture, &frame.detections);
        self.publish(input.sensor, Output::Annotated, &input.tag, || {
            Image::rgb8(input.header.clone(), &picture)
        })
    }
}

fn advertise(node: &mut r2r::Node, topic: &str, output: Output, depth: usize) -> Result<Publisher> {
    let qos = if output.is_latched() { keep_last(depth).transient_local() } else { keep_last(depth) };
    Publisher::new(node, topic, output.message_type(), qos)
}

impl Sink for SensorTopics {
    type Tag = Instant;

    fn publish<M: Message>(
        &mut self,
        sensor: usize,
        output: Output,
        _: &Instant,
        message: impl FnOnce() -> M,
    ) -> Result<()> {
        if Output::ON_DEMAND.contains(&output) && !self.has_subscribers(sensor, &[output]) {
            return Ok(());
        }
        self.0[&(sensor, output)].publish(&message())
    }
}

/// The inference thread's sink. It also describes the detector, counts each frame, and has its pictures made.
pub(super) struct NodeSink {
    shared: Arc<Shared>,
    topics: SensorTopics,
    annotated: PictureQueue,
    masks: PictureQueue,
    label_info: Publisher,
    vision_info: Publisher,
    /// The full name of `label_info`.
    label_topic: String,
    /// What `vision_info` last said of the detector.
    method: String,
    clock: Clock,
}

impl NodeSink {
    pub fn new(
        shared: &Arc<Shared>,
        node: &mut r2r::Node,
        names: &Names,
        topics: SensorTopics,
    ) -> Result<Self> {
        let (mut for_annotated, mut for_masks) = (topics.clone(), topics.clone());
        Ok(Self {
            shared: Arc::clone(shared),
            topics,
            label_info: advertise(node, Output::LabelInfo.name(), Output::LabelInfo, 1)?,
            vision_info: advertise(node, Output::VisionInfo.name(), Output::VisionInfo, 1)?,
            annotated: PictureQueue::start(shared, "annotate", move |frame| for_annotated.annotate(frame))?,
            masks: PictureQueue::start(shared, "masks", move |frame| masks::publish(frame, &mut for_masks))?,
            label_topic: names.resolve(Output::LabelInfo.name()),
            method: String::new(),
            clock: Clock::of(node),
        })
    }
}

impl Sink for NodeSink {
    type Tag = Instant;

    fn describe(&mut self, description: &Description) -> Result<()> {
        let stamp = self.clock.header("").stamp;
        let vision_info = description.vision_info(stamp, &self.label_topic);
        if vision_info.method != self.method {
            self.vision_info.publish(&vision_info)?;
            self.method = vision_info.method;
        }
        self.label_info.publish(&description.label_info(stamp))
    }

    fn wants_masks(&self, sensor: usize) -> bool {
        self.topics.has_subscribers(sensor, &[Output::Masks, Output::MasksCompressed, Output::Annotated])
    }

    fn publish<M: Message>(
        &mut self,
        sensor: usize,
        output: Output,
        arrived: &Instant,
        message: impl FnOnce() -> M,
    ) -> Result<()> {
        self.topics.publish(sensor, output, arrived, message)
    }

    fn detected(&mut self, frame: Detected<Instant>) -> Result<()> {
        let (sensor, now, mut locked) = (frame.input.sensor, Instant::now(), self.shared.lock());
        let budget_ms = locked.settings.time_budget_ms;
        locked.scheduler.finish(sensor, FrameOutcome::Processed);
        locked.health[sensor].record_latency(now - frame.input.tag, budget_ms, now);
        if let Some(impossible) = frame.impossible {
            // The detector has logged it.
            locked.health[sensor].note(Trouble::Impossible, &impossible.to_string(), now);
        }
        drop(locked);
        let frame = Arc::new(frame);
        if frame.task == Task::Segment
            && self.topics.has_subscribers(sensor, &[Output::Masks, Output::MasksCompressed])
        {
            self.masks.offer(&frame);
        }
        if self.topics.has_subscribers(sensor, &[Output::Annotated]) {
            self.annotated.offer(&frame);
        }
        Ok(())
    }
}
