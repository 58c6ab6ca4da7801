//! Runs each sensor's input through the detector, and publishes what is found in it.

mod frames;
mod sweeps;

use std::sync::atomic::{AtomicU64, Ordering};

use super::positions::ToLocate;
use super::rig::Rig;
use super::sink::{Description, Input, Rejected, Sink};
use super::track::TrackIds;
use crate::detector::any::AnyDetector;
use crate::io::messages;
use crate::{Result, Rules, Settings};
use frames::Frames;
use sweeps::Sweeps;

/// The caller chooses the inputs of each batch, and when to [`submit`](Self::submit) and
/// [`collect`](Self::collect). `T` is the tag of an [`Input`].
pub(crate) struct Pipeline<T> {
    stage: Stage<T>,
    description: Description,
}

enum Stage<T> {
    Cameras(Box<Frames<T>>),
    Lidars(Box<Sweeps<T>>),
}

impl<T: Clone> Pipeline<T> {
    /// `settings` are those that `detector` was opened with. Pipelines that share `ids` never give the same track id.
    pub fn new(detector: AnyDetector, rig: &Rig, settings: &Settings, ids: &TrackIds) -> Self {
        static PIPELINES: AtomicU64 = AtomicU64::new(0);
        let description = Description {
            method: format!("trt_detector: {} on {}", settings.model.display(), detector.facts().backend),
            labels: labels(detector.rules(), settings),
        };
        let serial = PIPELINES.fetch_add(1, Ordering::Relaxed);
        let stage = match detector {
            AnyDetector::Camera(own) => Stage::Cameras(Box::new(Frames::new(*own, rig, settings, ids, serial))),
            AnyDetector::Lidar(own) => Stage::Lidars(Box::new(Sweeps::new(own, rig, settings.class_id, serial))),
        };
        Self { stage, description }
    }

    pub fn description(&self) -> &Description {
        &self.description
    }

    /// Takes the live settings for the batches that are submitted from now on.
    pub fn configure(&mut self, settings: &Settings) -> Result<()> {
        let rules = match &mut self.stage {
            Stage::Cameras(own) => own.detector.configure(settings).map(|()| own.detector.rules()),
            Stage::Lidars(own) => own.detector.configure(settings).map(|()| own.detector.rules()),
        };
        self.description.labels = labels(rules?, settings);
        Ok(())
    }

    pub fn is_idle(&self) -> bool {
        match &self.stage {
            Stage::Cameras(own) => own.is_idle(),
            Stage::Lidars(own) => own.done.is_none(),
        }
    }

    /// Whether to collect before submitting more: there is no room, or a result is waiting to go out.
    pub fn must_collect(&self) -> bool {
        match &self.stage {
            Stage::Cameras(own) => own.must_collect(),
            Stage::Lidars(own) => own.done.is_some(),
        }
    }

    /// Starts 1 to `max_batch` inputs, and hands back those that cannot run. After an error, the pipeline cannot go on.
    pub fn submit(&mut self, inputs: Vec<Input<T>>, sink: &impl Sink) -> Result<Vec<Rejected<T>>> {
        match &mut self.stage {
            Stage::Cameras(own) => own.submit(inputs, sink),
            Stage::Lidars(own) => own.submit(inputs),
        }
    }

    /// Waits for the oldest batch, gives `sink` its results, and returns its number of inputs.
    ///
    /// `locate` must bring what it gets to [`Positions`](super::positions::Positions), at once or through a queue.
    pub fn collect<S: Sink<Tag = T>>(
        &mut self,
        sink: &mut S,
        locate: impl FnMut(&mut S, ToLocate<T>) -> Result<()>,
    ) -> Result<usize> {
        match &mut self.stage {
            Stage::Cameras(own) => own.collect(sink, locate),
            Stage::Lidars(own) => own.collect(sink, locate),
        }
    }
}

fn labels(rules: &Rules, settings: &Settings) -> messages::LabelInfo {
    messages::label_info(&Default::default(), rules.labels(), rules.stated_threshold(settings))
}
