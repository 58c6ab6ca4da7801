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

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use image::ImageFormat;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::detector::any::{AnyDetector, AnyModel};
use crate::detector::backend::{BatchSizes, Workload};
use crate::io::media::{Media, Origin, SequenceKind};
use crate::perception::pipeline::Pipeline;
use crate::perception::rig::Rig;
use crate::perception::sink::{Input, Reading, Rejected, Sink};
use crate::perception::track::TrackIds;
use crate::{Error, Result, Settings};
use decode::Unpacked;
use positions::BagPositions;
pub(crate) use positions::tf_topics;
use progress::FrameCounter;
pub(crate) use progress::Tally;
pub(crate) use rig::{PositionsWanted, select_for_model};

#[derive(Default)]
pub(crate) struct Options {
    /// Set where results go to the terminal, and a progress bar would be in their way.
    pub no_bar: bool,
    /// Once this is set, the run finishes the frames in flight and returns.
    pub stop: Arc<AtomicBool>,
    /// Set where the process ends after the run, which frees the GPU far sooner than dropping the detector does.
    pub ends_process: bool,
}

impl Options {
    /// For a command that does nothing else. The first SIGINT or SIGTERM stops the run in order, and a second ends
    /// the process.
    pub fn interruptible() -> Result<Self> {
        let options = Self { ends_process: true, ..Self::default() };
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

    pub fn open_detector(&self) -> Result<AnyDetector> {
        self.open(AnyModel::from_settings(self.settings)?)
    }

    /// Pictures run on the engine that `build` makes for the node. Only a recording is worth one for batches.
    pub fn open(&self, model: AnyModel) -> Result<AnyDetector> {
        let sequences = self.media.sequences();
        let is_pictures = sequences.iter().all(|sequence| sequence.kind == SequenceKind::Images);
        let is_jpeg = |file: &PathBuf| ImageFormat::from_path(file).is_ok_and(|format| format == ImageFormat::Jpeg);
        let workload = Workload {
            sizes: if is_pictures { BatchSizes::Any } else { BatchSizes::MostlyFull },
            has_jpegs: sequences.iter().any(|sequence| sequence.compressed) || self.media.files().iter().any(is_jpeg),
            ..Workload::default()
        };
        model.open(self.settings, workload, &|_| ())
    }

    /// Gives `sink` every frame's results. A frame that is rejected gets a warning and is counted.
    pub fn run(self, detector: AnyDetector, sink: &mut impl Sink<Tag = Origin>, options: &Options) -> Result<Tally> {
        let Self { media, rig, settings } = self;
        let facts = detector.facts();
        let mut feeder = Feeder {
            max_batch: facts.max_batch,
            pipeline: Pipeline::new(detector, &rig, settings, &TrackIds::default()),
            positions: BagPositions::new(&rig, media.sequences(), settings.class_id),
            progress: FrameCounter::new(media.total(), options.no_bar),
            sink,
        };
        feeder.sink.describe(feeder.pipeline.description())?;
        let throttles = rig.throttles(settings)?;
        let frames = decode::in_parallel(media, throttles, &facts, rig.kind())?;
        let interrupted = feeder.feed(frames, &options.stop)?;
        let mut tally = feeder.progress.finish(interrupted);
        tally.rejected += feeder.positions.finish(interrupted, feeder.sink)?;
        if options.ends_process {
            std::mem::forget((feeder.pipeline, facts));
        }
        Ok(tally)
    }
}

struct Feeder<'a, S> {
    pipeline: Pipeline<Origin>,
    positions: BagPositions<'a>,
    max_batch: usize,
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
                Ok(Some((origin, unpacked))) => {
                    let (sensor, header, time_ns) = (origin.sequence, origin.header(), origin.time_ns);
                    let reading = match unpacked {
                        Unpacked::Picture(picture) => Ok(Reading::Picture(picture)),
                        Unpacked::Cloud(cloud) => {
                            self.positions.stack(&origin, cloud, self.sink)?.map(|stack| Reading::Sweeps(stack.into()))
                        }
                    };
                    match reading {
                        Ok(reading) => batch.push(Input { sensor, header, time_ns, reading, tag: origin }),
                        Err(error) => self.progress.reject(&origin.key.blame(error)),
                    }
                }
                Err(error @ (Error::Cuda { .. } | Error::Missing { .. })) => return Err(error),
                Err(error) => self.progress.reject(&error),
            }
            if batch.len() == self.max_batch {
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
