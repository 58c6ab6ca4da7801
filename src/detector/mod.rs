//! The one detector that the node and every subcommand use.

mod assemble;
pub(crate) mod backend;
#[cfg(test)]
mod needs_onnxruntime;
mod open;
pub(crate) mod reference;
pub(crate) mod rules;
pub(crate) mod sample;
mod shapes;
pub(crate) mod trial;
mod watch;

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use crate::base::limits;
use crate::data::detection::Window;
use crate::detector::backend::gpu::JpegDecoder;
use crate::detector::backend::{IN_FLIGHT, Lifetime, Runner, Stages};
use crate::detector::reference::Placement;
use crate::model::preprocess::Preprocess;
use crate::settings::Backend;
use crate::{Detection, Error, Frame, Image, Result, Rules, Settings, Task};

use assemble::Assembler;
pub(crate) use open::build_engine;
pub(crate) use watch::Impossible;
use watch::Watch;

/// Finds objects in frames.
///
/// [`detect`](Self::detect) is the quickest way through for one frame. For throughput,
/// [`submit`](Self::submit) one batch while the one before it runs, and [`collect`](Self::collect) them in
/// order; on the GPU those two allocate nothing once the buffers have grown to the frames' size.
pub struct Detector {
    runner: Box<dyn Runner>,
    backend: Backend,
    /// The index of the GPU that it runs on.
    gpu: Option<usize>,
    max_batch: usize,
    fallbacks: Vec<String>,
    decoder: Decoder,
    recipe: Preprocess,
    labels: Vec<String>,
    task: Task,
    assembler: Assembler,
    rules: Arc<Rules>,
    watch: Watch,
    /// Oldest first.
    in_flight: VecDeque<Submitted>,
    /// One for each frame of the batches in flight.
    placements: VecDeque<Placement>,
}

/// A batch in flight.
struct Submitted {
    frames: usize,
    /// The rules that were in force when it was submitted.
    rules: Arc<Rules>,
}

impl Detector {
    /// The objects in `frame`, best first.
    pub fn detect(&mut self, frame: &Frame<'_>) -> Result<Vec<Detection>> {
        Ok(self.detect_batch(std::slice::from_ref(frame))?.pop().unwrap_or_default())
    }

    /// The objects in each of any number of frames, which may differ in size and encoding.
    pub fn detect_batch(&mut self, frames: &[Frame<'_>]) -> Result<Vec<Vec<Detection>>> {
        if !self.in_flight.is_empty() {
            return Err(Error::Usage("collect the batches in flight before calling detect".into()));
        }
        let mut found = vec![Vec::new(); frames.len()];
        for (frames, found) in frames.chunks(self.max_batch).zip(found.chunks_mut(self.max_batch)) {
            self.start(frames, Lifetime::UntilCollected)?;
            self.finish(found)?;
        }
        Ok(found)
    }

    /// Starts a batch of 1 to [`max_batch`](Self::max_batch) frames, which are not needed once this returns.
    /// Two batches may be in flight.
    pub fn submit(&mut self, frames: &[Frame<'_>]) -> Result<()> {
        self.start(frames, Lifetime::UntilSubmitted)
    }

    /// Waits for the oldest batch in flight, and leaves one list in `found` for each of its frames.
    pub fn collect(&mut self, found: &mut Vec<Vec<Detection>>) -> Result<()> {
        if let Some(batch) = self.in_flight.front() {
            found.resize_with(batch.frames, Vec::new);
        }
        self.finish(found)
    }

    /// The number of batches that were submitted and not yet collected.
    pub fn in_flight(&self) -> usize {
        self.in_flight.len()
    }

    /// Whether [`collect`](Self::collect) would return at once. The CPU does its work in `submit`, so
    /// there a batch in flight is always done.
    pub fn is_done(&self) -> bool {
        !self.in_flight.is_empty() && self.runner.is_done()
    }

    fn start(&mut self, frames: &[Frame<'_>], lifetime: Lifetime) -> Result<()> {
        if !(1..=self.max_batch).contains(&frames.len()) {
            return Err(Error::Usage(format!(
                "a batch has 1 to {} frames, not {}",
                self.max_batch,
                frames.len()
            )));
        }
        if self.in_flight.len() == IN_FLIGHT {
            return Err(Error::Usage(format!("{IN_FLIGHT} batches are in flight: collect one first")));
        }
        if let Some(gpu) = self.gpu {
            frames.iter().try_for_each(|frame| frame.check_gpu(gpu))?;
        }
        for frame in frames.iter().filter(|_| self.task == Task::Segment && self.rules.makes_masks) {
            let whole = Window { width: frame.width(), height: frame.height(), ..Window::default() };
            limits::MASK_BYTES.check(self.rules.max_detections * whole.words() * size_of::<u32>())?;
        }
        self.runner.submit(frames, &self.rules, lifetime)?;
        self.in_flight.push_back(Submitted { frames: frames.len(), rules: self.rules.clone() });
        self.placements
            .extend(frames.iter().map(|frame| Placement::new(&self.recipe, [frame.width(), frame.height()])));
        Ok(())
    }

    fn finish(&mut self, found: &mut [Vec<Detection>]) -> Result<()> {
        let Submitted { frames, rules } =
            self.in_flight.pop_front().ok_or_else(|| Error::Usage("there is no batch to collect".into()))?;
        let placements = &self.placements;
        let collected = self.runner.collect(&mut |frame, kept| {
            self.watch.look(frame, kept.boxes, [self.recipe.width, self.recipe.height]);
            self.assembler.assemble(kept, &placements[frame], &rules, &mut found[frame]);
        });
        self.placements.drain(..frames);
        collected
    }

    /// What is impossible about one frame of the batch that was collected last.
    pub(crate) fn impossible(&self, frame: usize) -> Option<Impossible> {
        self.watch.latest(frame)
    }

    /// Times each stage of one frame.
    pub(crate) fn stages(&mut self, frame: &Frame<'_>) -> Result<Stages> {
        self.runner.stages(frame, &self.rules)
    }

    /// Takes the thresholds and class rules of `settings` for the batches that are submitted from now on.
    pub fn configure(&mut self, settings: &Settings) -> Result<()> {
        let makes_masks = self.rules.makes_masks;
        self.rules = Arc::new(Rules::new(&self.labels, settings)?);
        self.make_masks(makes_masks);
        Ok(())
    }

    /// Whether the batches that are submitted from now on get masks, as they do at first. Without them, a
    /// [`Task::Segment`] model gives its boxes sooner.
    pub fn make_masks(&mut self, wanted: bool) {
        if self.rules.makes_masks != wanted {
            Arc::make_mut(&mut self.rules).makes_masks = wanted;
        }
    }

    /// What its model gives for each object.
    pub fn task(&self) -> Task {
        self.task
    }

    /// The thresholds and class names in force.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// The back end in use. It never changes.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// The library, precision and hardware in use, for people.
    pub fn description(&self) -> String {
        self.runner.description()
    }

    /// Each thing that runs another way than the settings prefer, and why. All were logged as warnings.
    pub fn fallbacks(&self) -> &[String] {
        &self.fallbacks
    }

    /// The most frames in one batch: 1 for a model that runs frame by frame.
    pub fn max_batch(&self) -> usize {
        self.max_batch
    }

    /// A decoder of compressed frames for this detector.
    pub fn decoder(&self) -> Decoder {
        self.decoder.clone()
    }
}

impl fmt::Debug for Detector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Detector({})", self.description())
    }
}

/// Decodes compressed frames the quickest way that its detector can use, on any number of threads at once.
#[derive(Clone)]
pub struct Decoder(Option<JpegDecoder>);

impl Decoder {
    /// As [`Image::decode`], but the pixels may be left on the GPU, where only a detector on that GPU can
    /// read them. To draw on a picture, decode it with [`Image::decode`].
    pub fn decode(&self, bytes: &[u8]) -> Result<Image> {
        let on_gpu = self.0.as_ref().map(|jpeg| jpeg.decode(bytes)).transpose()?;
        on_gpu.flatten().map_or_else(|| Image::decode(bytes), Ok)
    }
}
