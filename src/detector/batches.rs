//! The batches in flight: from frames to the back end's items, and from what it keeps to each frame's detections.
//!
//! A frame gives one item, and one more for each tile. Where those are more than the back end takes at once, a batch
//! is several runs.

use std::collections::VecDeque;

use super::assemble::Assembler;
use super::backend::{BatchItem, IN_FLIGHT, Lifetime, Runner};
use super::cameras::CameraSettings;
use super::framing::Joiner;
use super::reference::Placement;
use super::watch::{Impossible, Watch};
use crate::data::crop::Crop;
use crate::model::preprocess::Preprocess;
use crate::{Detection, Error, Frame, Result};

/// One frame of a batch.
struct Pending {
    /// The settings that were in force when it was submitted.
    camera: CameraSettings,
    region: Crop,
    found: Vec<Detection>,
    impossible: Option<Impossible>,
}

#[derive(Default)]
struct Batch {
    frames: Vec<Pending>,
    items: Vec<BatchItem>,
    /// How many items the back end has been given.
    sent: usize,
    /// For each item that is back, its number of detections.
    counts: Vec<usize>,
    has_failed: bool,
}

impl Batch {
    /// How many of its items the back end has now.
    fn away(&self) -> usize {
        self.sent - self.counts.len()
    }
}

/// It keeps the memory of each batch for a later one.
pub(super) struct Batches {
    pub runner: Box<dyn Runner>,
    /// The most items in one run.
    run_size: usize,
    recipe: Preprocess,
    assembler: Assembler,
    joiner: Joiner,
    watch: Watch,
    /// Oldest first.
    in_flight: VecDeque<Batch>,
    spare: Vec<Batch>,
    spare_lists: Vec<Vec<Detection>>,
    /// For each frame of the batch that was collected last.
    impossible: Vec<Option<Impossible>>,
}

impl Batches {
    pub fn new(runner: Box<dyn Runner>, run_size: usize, recipe: Preprocess, assembler: Assembler) -> Self {
        let (joiner, watch, in_flight, spare, spare_lists, impossible) = Default::default();
        Self { runner, run_size, recipe, assembler, joiner, watch, in_flight, spare, spare_lists, impossible }
    }

    pub fn len(&self) -> usize {
        self.in_flight.len()
    }

    /// The number of frames in the oldest batch.
    pub fn oldest_size(&self) -> Option<usize> {
        self.in_flight.front().map(|batch| batch.frames.len())
    }

    /// Whether the oldest batch needs no more waiting for.
    pub fn is_done(&self) -> bool {
        self.in_flight.front().is_some_and(|batch| self.runner.has_done(batch.away().div_ceil(self.run_size)))
    }

    pub fn impossible(&self, frame: usize) -> Option<Impossible> {
        *self.impossible.get(frame)?
    }

    /// Starts `frames`, where the one with each index has the settings of its `camera`.
    pub fn start<'a>(
        &mut self,
        frames: &[Frame<'_>],
        camera: impl Fn(usize) -> &'a CameraSettings,
        lifetime: Lifetime,
    ) -> Result<()> {
        let mut batch = self.spare.pop().unwrap_or_default();
        for (frame, pixels) in frames.iter().enumerate() {
            let camera = camera(frame);
            let region = camera.framing.region(pixels.size())?;
            let item = |crop| BatchItem { frame, crop, rules: camera.rules.clone() };
            batch.items.extend(camera.framing.crops(region).map(item));
            let found = self.spare_lists.pop().unwrap_or_default();
            batch.frames.push(Pending { camera: camera.clone(), region, found, impossible: None });
        }
        self.in_flight.push_back(batch);
        let sent = self.send(frames, lifetime);
        if sent.is_err() {
            // Its earlier runs must not be taken for the next batch's. Their results are of no use.
            while self.in_flight.back().is_some_and(|batch| batch.away() > 0) {
                let _ = self.receive();
            }
            self.in_flight.pop_back();
        }
        sent
    }

    /// Gives the back end each run of the newest batch, as soon as it has room.
    fn send(&mut self, frames: &[Frame<'_>], lifetime: Lifetime) -> Result<()> {
        loop {
            let runs: usize = self.in_flight.iter().map(|batch| batch.away().div_ceil(self.run_size)).sum();
            let Some(batch) = self.in_flight.back_mut() else { return Ok(()) };
            match batch.items[batch.sent..].chunks(self.run_size).next() {
                None => return Ok(()),
                Some(_) if runs == IN_FLIGHT => self.receive()?,
                Some(run) => {
                    self.runner.submit(frames, run, lifetime)?;
                    batch.sent += run.len();
                }
            }
        }
    }

    /// Waits for the oldest run, and adds its detections to its frames.
    fn receive(&mut self) -> Result<()> {
        let Some(batch) = self.in_flight.iter_mut().find(|batch| batch.away() > 0) else { return Ok(()) };
        let (first, count) = (batch.counts.len(), batch.away().min(self.run_size));
        batch.counts.resize(first + count, 0);
        let received = self.runner.collect(&mut |index, mut kept| {
            let BatchItem { frame, crop, rules } = &batch.items[first + index];
            let Pending { found, impossible, .. } = &mut batch.frames[*frame];
            kept.boxes = &kept.boxes[..kept.boxes.len().min(rules.max_detections)];
            let (placement, size) = (Placement::new(&self.recipe, *crop), [self.recipe.width, self.recipe.height]);
            *impossible = impossible.or(self.watch.look(kept.boxes, size));
            self.watch.look_at_padding(&placement, size);
            let before = found.len();
            self.assembler.append(kept, &placement, rules, found);
            batch.counts[first + index] = found.len() - before;
        });
        batch.has_failed |= received.is_err();
        received
    }

    /// Waits for the oldest batch, and replaces what `lists` hold with its frames' detections.
    pub fn finish(&mut self, lists: &mut [Vec<Detection>]) -> Result<()> {
        lists.iter_mut().rev().for_each(|list| self.assembler.take_back(list));
        let mut received = Ok(());
        while self.in_flight.front().is_some_and(|batch| batch.away() > 0) {
            received = received.and(self.receive());
        }
        let mut batch =
            self.in_flight.pop_front().ok_or_else(|| Error::Usage("there is no batch to collect".into()))?;
        received?;
        if batch.has_failed {
            return Err(Error::Invalid(
                "the back end failed on this batch, as was reported when the next was submitted".into(),
            ));
        }
        self.impossible.clear();
        let mut counts = &batch.counts[..];
        for (Pending { camera, region, mut found, impossible }, list) in batch.frames.drain(..).zip(lists) {
            let own = counts.split_off(..camera.framing.crops(region).count()).unwrap_or_default();
            if own.len() > 1 {
                self.joiner.join(&mut found, camera.framing.crops(region), own, &camera.rules);
            }
            found.retain(|found| !camera.framing.ignores(found, region.frame));
            found.truncate(camera.rules.max_reported);
            list.append(&mut found);
            self.spare_lists.push(found);
            self.impossible.push(impossible);
        }
        batch.items.clear();
        batch.counts.clear();
        self.spare.push(Batch { sent: 0, ..batch });
        Ok(())
    }
}
