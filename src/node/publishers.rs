//! The node's sinks, which publish the pipeline's results on ROS topics.

use std::collections::HashMap;
use std::iter::repeat;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use r2r::sensor_msgs;

use super::autoware;
use super::health::{Health, Trouble};
use super::picture_node::PictureNode;
use super::pictures::{self, PictureQueue};
use super::ros::{Clock, Publisher, failed, keep_last};
use super::scheduler::FrameOutcome;
use super::shared::Shared;
use crate::data::frame::jpeg;
use crate::io::messages::{self, CompressedImage, Image, Message};
use crate::perception::names::Names;
use crate::perception::sink::{Description, Detected, Output, Scanned, Sink};
use crate::perception::{draw, masks};
use crate::{Result, Task};

/// How long a picture waits for its ranges. After a wait in vain, none waits for some time.
const RANGES_WAIT: Duration = Duration::from_millis(300);
const RANGES_PAUSE: Duration = Duration::from_secs(3);
const JPEG_QUALITY: u8 = 80;

const ANNOTATED: [Output; 2] = [Output::Annotated, Output::AnnotatedCompressed];
const MASKS: [Output; 2] = [Output::Masks, Output::MasksCompressed];

/// A publisher for each output of each sensor. Any thread may have a clone.
#[derive(Clone)]
pub(super) struct SensorTopics {
    shared: Arc<Shared>,
    publishers: HashMap<(usize, Output), Publisher>,
    /// It lacks those whose packages are not installed.
    autoware: HashMap<(usize, Output), autoware::Publish>,
}

impl SensorTopics {
    /// Each topic but those of pictures keeps its last `depth` messages.
    pub fn advertise(
        (node, picture_node): (&mut r2r::Node, &PictureNode),
        names: &Names,
        shared: &Arc<Shared>,
        depth: usize,
    ) -> Result<Self> {
        let mut topics = Self { shared: Arc::clone(shared), publishers: HashMap::new(), autoware: HashMap::new() };
        let sensors = &shared.rig.sensors;
        for (index, sensor) in sensors.iter().enumerate() {
            for output in sensor.outputs().chain(Output::ON_DEMAND.into_iter().filter(|_| sensor.scanning.is_none())) {
                let apart = match output.message_type() {
                    Image::TYPE => Publisher::apart::<sensor_msgs::msg::Image>,
                    CompressedImage::TYPE => Publisher::apart::<sensor_msgs::msg::CompressedImage>,
                    _ => {
                        topics.add(node, index..index + 1, &sensor.topic(output), output, depth)?;
                        continue;
                    }
                };
                let (topic, depth) = (sensor.topic(output), pictures::depth(shared.policy));
                let own = advertise(node, &topic, output, depth)?;
                let publisher = apart(own, picture_node, &names.resolve(&topic), keep_last(depth))?;
                topics.publishers.insert((index, output), publisher);
            }
        }
        for output in shared.rig.shared_outputs() {
            topics.add(node, 0..sensors.len(), output.name(), output, depth)?;
        }
        Ok(topics)
    }

    /// Advertises one topic, which these `sensors` share.
    fn add(
        &mut self,
        node: &mut r2r::Node,
        sensors: Range<usize>,
        topic: &str,
        output: Output,
        depth: usize,
    ) -> Result<()> {
        let keys = sensors.map(|sensor| (sensor, output));
        if !output.is_autoware() {
            self.publishers.extend(keys.zip(repeat(advertise(node, topic, output, depth)?)));
        } else if let Some(publish) = autoware::advertise(node, topic, output.message_type(), keep_last(depth))? {
            self.autoware.extend(keys.zip(repeat(publish)));
        }
        Ok(())
    }

    fn has_subscribers(&self, sensor: usize, outputs: &[Output]) -> bool {
        outputs.iter().any(|&output| self.publishers[&(sensor, output)].has_subscribers())
    }

    /// `in_vain` is when the sensor's last wait for ranges ended without them.
    fn annotate(&mut self, frame: &Detected<Instant>, in_vain: &mut Option<Instant>) -> Result<()> {
        let (input, mut picture) = (&frame.input, frame.input.reading.to_rgb()?);
        let waits = in_vain.is_none_or(|when| when.elapsed() > RANGES_PAUSE);
        let ranges = frame.take_ranges(if waits { RANGES_WAIT } else { Duration::ZERO });
        if waits && ranges.is_none() {
            *in_vain = Some(Instant::now());
        }
        draw::annotate(&mut picture, &frame.detections, &ranges.unwrap_or_default());
        self.publish(input.sensor, Output::Annotated, &input.tag, || Image::rgb8(input.header.clone(), &picture))?;
        if !self.has_subscribers(input.sensor, &[Output::AnnotatedCompressed]) {
            return Ok(());
        }
        let jpeg = jpeg::encode(&picture, JPEG_QUALITY)?;
        self.publish(input.sensor, Output::AnnotatedCompressed, &input.tag, || CompressedImage {
            header: input.header.clone(),
            format: "rgb8; jpeg compressed bgr8".into(),
            data: &jpeg,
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
        match (self.publishers.get(&(sensor, output)), self.autoware.get(&(sensor, output))) {
            _ if self.shared.is_muted() => Ok(()),
            (Some(publisher), _) if !output.is_on_demand() || publisher.has_subscribers() => {
                publisher.publish(&message())
            }
            (_, Some(publish)) => {
                publish(&messages::encode(&message())).map_err(failed(format_args!("publish on {}", output.name())))
            }
            _ => Ok(()),
        }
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
    pub fn new(shared: &Arc<Shared>, node: &mut r2r::Node, names: &Names, topics: SensorTopics) -> Result<Self> {
        let (mut for_annotated, mut for_masks) = (topics.clone(), topics.clone());
        let mut in_vain = vec![None; shared.rig.sensors.len()];
        Ok(Self {
            shared: Arc::clone(shared),
            topics,
            label_info: advertise(node, Output::LabelInfo.name(), Output::LabelInfo, 1)?,
            vision_info: advertise(node, Output::VisionInfo.name(), Output::VisionInfo, 1)?,
            annotated: PictureQueue::start(shared, "annotate", move |frame| {
                for_annotated.annotate(frame, &mut in_vain[frame.input.sensor])
            })?,
            masks: PictureQueue::start(shared, "masks", move |frame| masks::publish(frame, &mut for_masks))?,
            label_topic: names.resolve(Output::LabelInfo.name()),
            method: String::new(),
            clock: Clock::of(node),
        })
    }

    /// Counts an input that has been answered. `more` adds what else its sensor's health should know.
    fn count(&self, sensor: usize, arrived: Instant, more: impl FnOnce(&mut Health)) {
        let (now, mut locked) = (Instant::now(), self.shared.lock());
        let budget_ms = locked.settings.time_budget_ms;
        locked.scheduler.finish(sensor, FrameOutcome::Processed);
        locked.health[sensor].record_latency(now - arrived, budget_ms, now);
        more(&mut locked.health[sensor]);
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
        self.topics.has_subscribers(sensor, [MASKS, ANNOTATED].as_flattened())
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

    fn scanned(&mut self, Scanned { input, left_out, .. }: Scanned<Instant>) -> Result<()> {
        self.count(input.sensor, input.tag, |health| health.left_out += left_out);
        Ok(())
    }

    fn detected(&mut self, frame: Detected<Instant>) -> Result<()> {
        let sensor = frame.input.sensor;
        self.count(sensor, frame.input.tag, |health| {
            if let Some(impossible) = frame.impossible {
                // The detector has logged it.
                health.note(Trouble::Impossible, &impossible.to_string(), Instant::now());
            }
        });
        let frame = Arc::new(frame);
        if frame.task == Task::Segment && self.topics.has_subscribers(sensor, &MASKS) {
            self.masks.offer(&frame);
        }
        if self.topics.has_subscribers(sensor, &ANNOTATED) {
            self.annotated.offer(&frame);
        }
        Ok(())
    }
}
