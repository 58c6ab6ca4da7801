//! Reads a bag's calibrations, depth images, sweeps and transforms alongside its frames, as the node would have received them.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::ops::Range;
use std::sync::Arc;

use super::progress::warn_of_rejection;
use crate::base::threads::lock;
use crate::data::cloud::Cloud;
use crate::detector::lidar::LeftOut;
use crate::io::bag::{self, Bag};
use crate::io::media::{Origin, Sequence};
use crate::io::messages::{self, Message, PointCloud2, TFMessage};
use crate::perception::positions::{LocatorInput, Positions, Settled, ToLocate};
use crate::perception::rig::{Companion, Locating, Rig};
use crate::perception::sink::Sink;
use crate::perception::stack::{Stack, Stacker, TRANSFORM_WAIT_NS};
use crate::perception::transforms::TfTopic;
use crate::settings::ClassId;
use crate::{Error, Result};

/// The most reasons for a missing position that are counted apart, for each sensor.
const REASONS: usize = 20;
/// How many messages of `/tf_static` are read before the first frame.
const STATIC_AHEAD: usize = 1000;

pub(super) struct BagPositions<'a> {
    rig: &'a Rig,
    sequences: Vec<Sequence>,
    positions: Positions<Origin>,
    /// Bags are read one after the other, so only one is open.
    open: Option<OpenBag>,
    /// For each sensor, how often each outcome had each reason.
    problems: Vec<BTreeMap<(&'static str, String), u64>>,
    /// One for each sensor, if they are lidars.
    stackers: Vec<Stacker>,
    left_out: LeftOut,
    rejected: u64,
}

struct OpenBag {
    bag: Bag,
    sensors: Range<usize>,
    tf_topics: Vec<(Arc<str>, TfTopic)>,
    messages: Peekable<bag::Messages>,
}

impl<'a> BagPositions<'a> {
    /// The rig has one sensor for each of `sequences`.
    pub fn new(rig: &'a Rig, sequences: &[Sequence], class_id: ClassId) -> Self {
        let (positions, problems) = (Positions::new(rig, class_id), vec![BTreeMap::new(); sequences.len()]);
        let (stackers, left_out) = (rig.scannings().cloned().map(Stacker::new).collect(), LeftOut::default());
        Self { rig, sequences: sequences.into(), positions, open: None, problems, stackers, left_out, rejected: 0 }
    }

    pub fn add(&mut self, found: ToLocate<Origin>, sink: &mut impl Sink<Tag = Origin>) -> Result<()> {
        match found {
            ToLocate::Boxes(boxes) => {
                self.catch_up(&boxes.tag, sink)?;
                self.take(boxes.sensor, LocatorInput::Boxes(boxes), sink)
            }
            ToLocate::Solids(solids) => {
                let sensor = solids.sensor;
                self.left_out += solids.left_out;
                self.positions
                    .follow(solids, sink)?
                    .into_iter()
                    .for_each(|warning| self.note(sensor, "in a sweep", warning));
                Ok(())
            }
        }
    }

    /// Readies a lidar's sweep, with the transforms that the node would have waited for. The inner error is the sweep's.
    pub fn stack(
        &mut self,
        origin: &Origin,
        cloud: Cloud,
        sink: &mut impl Sink<Tag = Origin>,
    ) -> Result<Result<Stack>> {
        const STEP_NS: usize = 10_000_000;
        let (sensor, header, tree) = (origin.sequence, origin.header(), self.positions.tree.clone());
        self.catch_up(origin, sink)?;
        for waited in (0..=TRANSFORM_WAIT_NS as u64).step_by(STEP_NS) {
            self.read_until(origin.log_time.unwrap_or(0).saturating_add(waited), sink)?;
            if !self.stackers[sensor].awaits_transforms(&header, &lock(&tree)) {
                break;
            }
        }
        Ok(self.stackers[sensor].stack(&header, cloud, &lock(&tree)))
    }

    /// Takes all that had been recorded before the frame from `origin`.
    fn catch_up(&mut self, origin: &Origin, sink: &mut impl Sink<Tag = Origin>) -> Result<()> {
        if self.open.as_ref().is_none_or(|open| !open.sensors.contains(&origin.sequence)) {
            self.read_until(u64::MAX, sink)?;
            self.close(sink)?;
            self.open = self.open_bag_of(origin.sequence);
            self.start_transforms();
        }
        self.read_until(origin.log_time.unwrap_or(0), sink)
    }

    /// Settles the last frames, and returns the number of messages other than frames that were rejected.
    pub fn finish(mut self, interrupted: bool, sink: &mut impl Sink<Tag = Origin>) -> Result<u64> {
        if !interrupted {
            self.read_until(u64::MAX, sink)?;
        }
        self.close(sink)?;
        for (sequence, problems) in self.sequences.iter().zip(&self.problems) {
            let name = sequence.topic.as_ref().unwrap_or(&sequence.source);
            for ((outcome, problem), count) in problems {
                tracing::warn!("{name}: {outcome}, {count} times: {problem}");
            }
        }
        let LeftOut { points, pillars, .. } = self.left_out;
        if points + pillars > 0 {
            tracing::warn!("in all, {points} points and {pillars} pillars were beyond the model's limits");
        }
        Ok(self.rejected)
    }

    fn open_bag_of(&self, sensor: usize) -> Option<OpenBag> {
        let Sequence { bag, siblings, .. } = &self.sequences[sensor];
        let (bag, images) = (bag.clone()?, &self.rig.sensors[sensor].input.resolved);
        let tf_topics = if self.rig.uses_tf() { tf_topics(&bag, images) } else { Vec::new() };
        let locating = self.rig.sensors[siblings.clone()].iter().flat_map(|sensor| &sensor.locating);
        let companions = locating.flat_map(Locating::companions).map(|one| one.topic.resolved.as_str().into());
        let topics: Vec<Arc<str>> = companions.chain(tf_topics.iter().map(|(name, _)| name.clone())).collect();
        Some(OpenBag { messages: bag.read(&topics).peekable(), bag, sensors: siblings.clone(), tf_topics })
    }

    /// The node has the latched static transforms from its start, however late a recorder wrote them down. So each
    /// link's first is taken now. Whatever is wrong with one is reported when its turn comes.
    fn start_transforms(&mut self) {
        self.positions.restart();
        let Some(OpenBag { bag, tf_topics, .. }) = &self.open else { return };
        for (name, _) in tf_topics.iter().filter(|(_, topic)| *topic == TfTopic::Static) {
            let recorded = bag.read(std::slice::from_ref(name)).flatten().take(STATIC_AHEAD);
            let latched: Vec<TFMessage> = recorded.filter_map(|message| messages::decode(&message.data).ok()).collect();
            latched.iter().rev().for_each(|message| drop(self.positions.add_transforms(message, TfTopic::Static)));
        }
    }

    fn close(&mut self, sink: &mut impl Sink<Tag = Origin>) -> Result<()> {
        let mut sensors = self.open.take().into_iter().flat_map(|open| open.sensors);
        sensors.try_for_each(|sensor| self.take(sensor, LocatorInput::End, sink))
    }

    fn read_until(&mut self, log_time: u64, sink: &mut impl Sink<Tag = Origin>) -> Result<()> {
        let Some(mut open) = self.open.take() else { return Ok(()) };
        let is_due = |next: &Result<bag::Message>| !next.as_ref().is_ok_and(|next| next.log_time > log_time);
        while let Some(next) = open.messages.next_if(is_due) {
            match next {
                Ok(message) => self.hand_out(&message, &open, sink).unwrap_or_else(|unusable| {
                    self.reject(&Error::file(open.bag.path(), format!("{}: {unusable}", message.topic)));
                    Ok(())
                })?,
                // The stream of frames reports the damage that was known when the bag was opened.
                Err(error) if open.bag.faults().any(|fault| fault.to_string() == error.to_string()) => {}
                Err(error) => self.reject(&error),
            }
        }
        self.open = Some(open);
        Ok(())
    }

    /// Gives a message to each sensor that reads its topic. The outer error is the message's, and the inner the sink's.
    fn hand_out(
        &mut self,
        message: &bag::Message,
        open: &OpenBag,
        sink: &mut impl Sink<Tag = Origin>,
    ) -> Result<Result<()>> {
        if let Some((_, topic)) = open.tf_topics.iter().find(|(name, _)| *name == message.topic) {
            let added = self.positions.add_transforms(&messages::decode(&message.data)?, *topic);
            return match self.positions.retry(sink).map(|settled| self.count(&settled)) {
                Ok(()) => added.map(Ok),
                Err(unwritten) => Ok(Err(unwritten)),
            };
        }
        let reads = |companion: &Companion| companion.topic.resolved == *message.topic;
        // Cameras that share a lidar share its points.
        let mut sweep = None;
        for sensor in open.sensors.clone() {
            let Some(locating) = &self.rig.sensors[sensor].locating else { continue };
            let written = if reads(&locating.camera_info) {
                self.take(sensor, LocatorInput::Calibration(&messages::decode(&message.data)?), sink)
            } else if let Some(depth) = locating.depth.as_ref().filter(|depth| reads(depth)) {
                match depth.is_compressed() {
                    true => self.take(sensor, LocatorInput::CompressedDepth(&messages::decode(&message.data)?), sink),
                    false => self.take(sensor, LocatorInput::Depth(&messages::decode(&message.data)?), sink),
                }
            } else if locating.points.as_ref().is_some_and(reads) {
                let cloud: PointCloud2 = messages::decode(&message.data)?;
                let points = sweep.take().map_or_else(|| cloud.points().map(Arc::new), Ok)?;
                self.take(sensor, LocatorInput::Sweep(cloud.header, Arc::clone(sweep.insert(points))), sink)
            } else {
                continue;
            };
            if written.is_err() {
                return Ok(written);
            }
        }
        Ok(Ok(()))
    }

    fn take(
        &mut self,
        sensor: usize,
        input: LocatorInput<'_, Origin>,
        sink: &mut impl Sink<Tag = Origin>,
    ) -> Result<()> {
        self.positions.take(sensor, input, sink).map(|settled| self.count(&settled))
    }

    fn count(&mut self, settled: &Settled<Origin>) {
        for (sensor, frame) in settled {
            let unplaced = frame.problems().map(|problem| ("no position", problem.to_string()));
            let unfused = frame.unfused().map(|problem| ("no objects", problem.to_string()));
            let doubt = frame.doubt.clone().map(|doubt| ("positions in doubt", doubt));
            unplaced.chain(unfused).chain(doubt).for_each(|(outcome, reason)| self.note(*sensor, outcome, reason));
        }
    }

    fn note(&mut self, sensor: usize, outcome: &'static str, reason: String) {
        let (counts, key) = (&mut self.problems[sensor], (outcome, reason));
        let has_room = counts.len() < REASONS || counts.contains_key(&key);
        *counts.entry(if has_room { key } else { (outcome, "other reasons".into()) }).or_default() += 1;
    }

    fn reject(&mut self, error: &Error) {
        self.rejected += 1;
        warn_of_rejection(self.rejected, error);
    }
}

/// The bag's two topics of transforms. A robot in a namespace has its own there, so the nearest above `topic` wins.
pub(crate) fn tf_topics(bag: &Bag, topic: &str) -> Vec<(Arc<str>, TfTopic)> {
    let find = |which: TfTopic| {
        let namespaces = topic.rmatch_indices('/').map(|(slash, _)| &topic[..slash]).chain([""]);
        let mut recorded = namespaces.filter_map(|namespace| bag.find(&format!("{namespace}{}", which.name())));
        Some((recorded.find(|found| found.message_type == TFMessage::TYPE && found.count > 0)?.name.clone(), which))
    };
    TfTopic::BOTH.into_iter().filter_map(find).collect()
}
