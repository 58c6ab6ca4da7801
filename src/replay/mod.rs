//! Feeds pictures, videos and bags to the pipeline: in order, in batches, and with no frame lost.
//!
//! One thread reads, several decode, and the caller's keeps two batches in flight and gives the sink their
//! results. Every queue is bounded. A batch is the next `max_batch` good frames, so that timing never changes
//! a result.

mod decode;
pub(crate) mod pictures;
mod positions;
pub(crate) mod printer;
mod progress;
pub(crate) mod record;
pub(crate) mod recorder;
mod rig;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};

use crate::io::media::{Media, Origin, SequenceKind};
use crate::perception::pipeline::Pipeline;
use crate::perception::rig::Rig;
use crate::perception::sink::{Input, Rejected, Sink};
use crate::perception::track::TrackIds;
use crate::{Detector, Error, Model, Result, Settings};
use positions::BagPositions;
pub(crate) use positions::tf_topics;
use progress::FrameCounter;
pub(crate) use progress::Tally;
pub(crate) use rig::PositionsWanted;

#[derive(Default)]
pub(crate) struct Options {
    /// Set where results go to the terminal, and a progress bar would be in their way.
    pub no_bar: bool,
    /// Once this is set, the run finishes the frames in flight and returns.
    pub stop: Arc<AtomicBool>,
}

impl Options {
    /// Options under which the first SIGINT or SIGTERM stops the run in order, and a second ends the process.
    pub fn interruptible() -> Result<Self> {
        let options = Self::default();
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_conditional_default(signal, options.stop.clone())
                .and_then(|_| signal_hook::flag::register(signal, options.stop.clone()))
                .map_err(|error| Error::Invalid(format!("cannot handle signals: {error}")))?;
        }
        Ok(options)
    }
}

/// Recorded input with a sensor for each of its sequences, ready to run.
pub(crate) struct Replay<'a> {
    media: Media,
    rig: Rig,
    settings: &'a Settings,
}

impl<'a> Replay<'a> {
    /// Refuses all that can be refused before the minutes that an engine may take to build.
    pub fn new(media: Media, settings: &'a Settings, positions: PositionsWanted) -> Result<Self> {
        Ok(Self { rig: rig::of_sequences(media.sequences(), settings, positions)?, media, settings })
    }

    pub fn rig(&self) -> &Rig {
        &self.rig
    }

    /// Pictures run on the engine that `build` makes for the node. Only a recording is worth one for batches.
    pub fn open_detector(&self) -> Result<Detector> {
        let model = Model::from_settings(self.settings)?;
        if self.media.sequences().iter().all(|sequence| sequence.kind == SequenceKind::Images) {
            Detector::new(model, self.settings)
        } else {
            Detector::offline(model, self.settings)
        }
    }

    /// Gives `sink` every frame's results. A frame that is rejected gets a warning and is counted.
    pub fn run(
        self,
        detector: Detector,
        sink: &mut impl Sink<Tag = Origin>,
        options: &Options,
    ) -> Result<Tally> {
        let Self { media, rig, settings } = self;
        let mut feeder = Feeder {
            pipeline: Pipeline::new(detector, &rig, settings, &TrackIds::default()),
            positions: BagPositions::new(&rig, media.sequences(), settings.class_id),
            progress: FrameCounter::new(media.total(), options.no_bar),
            sink,
        };
        feeder.sink.describe(feeder.pipeline.description())?;
        let throttles = rig.throttles(settings)?;
        let frames = decode::in_parallel(media, throttles, feeder.pipeline.detector())?;
        let interrupted = feeder.feed(frames, &options.stop)?;
        let mut tally = feeder.progress.finish(interrupted);
        tally.rejected += feeder.positions.finish(interrupted, feeder.sink)?;
        Ok(tally)
    }
}

struct Feeder<'a, S> {
    pipeline: Pipeline<Origin>,
    positions: BagPositions<'a>,
    progress: FrameCounter,
    sink: &'a mut S,
}

impl<S: Sink<Tag = Origin>> Feeder<'_, S> {
    /// Returns whether it was stopped before the last frame.
    fn feed(&mut self, frames: decode::Decoded, stop: &AtomicBool) -> Result<bool> {
        let (mut batch, mut interrupted) = (Vec::new(), false);
        for frame in frames {
            interrupted = stop.load(Ordering::Relaxed);
            match frame {
                _ if interrupted => break,
                Ok(None) => self.progress.skip(),
                Ok(Some((origin, picture))) => {
                    let (sensor, header, time_ns) = (origin.sequence, origin.header(), origin.time_ns);
                    batch.push(Input { sensor, header, time_ns, picture, tag: origin });
                }
                Err(error @ (Error::Cuda { .. } | Error::Missing { .. })) => return Err(error),
                Err(error) => self.progress.reject(&error),
            }
            if batch.len() == self.pipeline.detector().max_batch() {
                self.submit(std::mem::take(&mut batch))?;
            }
            while self.pipeline.must_collect() {
                self.collect()?;
            }
        }
        if !batch.is_empty() {
            self.submit(batch)?;
        }
        while !self.pipeline.is_idle() {
            self.collect()?;
        }
        Ok(interrupted)
    }

    fn submit(&mut self, batch: Vec<Input<Origin>>) -> Result<()> {
        for Rejected { input, reason } in self.pipeline.submit(batch, self.sink)? {
            self.progress.reject(&input.tag.key.blame(reason));
        }
        Ok(())
    }

    fn collect(&mut self) -> Result<()> {
        let frames = self.pipeline.collect(self.sink, |sink, boxes| self.positions.add(boxes, sink))?;
        self.progress.advance(frames as u64);
        Ok(())
    }
}
