//! The one detector that the node and every subcommand use.

pub(crate) mod any;
mod assemble;
pub(crate) mod backend;
mod batches;
mod cameras;
mod framing;
pub(crate) mod lidar;
#[cfg(test)]
mod needs_onnxruntime;
mod open;
pub(crate) mod reference;
pub(crate) mod rules;
pub(crate) mod sample;
mod shapes;
pub(crate) mod trial;
mod watch;

use std::fmt;
use std::sync::Arc;

use crate::base::limits;
use crate::data::crop::Crop;
use crate::data::detection::Window;
use crate::detector::backend::gpu::JpegDecoder;
use crate::detector::backend::{BatchItem, IN_FLIGHT, Lifetime, Stages};
use crate::settings::Backend;
use crate::{Detection, Error, Frame, Image, Result, Rules, Settings, Task};

use batches::Batches;
pub(crate) use cameras::CameraId;
use cameras::Cameras;
#[cfg(feature = "ros")]
pub(crate) use cameras::all_rules;
pub(crate) use open::build_engine;
pub(crate) use watch::Impossible;

/// Finds objects in frames.
///
/// [`detect`](Self::detect) is the quickest way through for one frame. For throughput,
/// [`submit`](Self::submit) one batch while the one before it runs, and [`collect`](Self::collect) them in
/// order; on the GPU those two allocate nothing once the buffers have grown to the frames' size.
///
/// It applies the `rotation`, `roi`, `tiles` and `ignore_mask` that it was opened with. Results are in the frame's own
/// pixels all the same.
pub struct Detector {
    batches: Batches,
    backend: Backend,
    /// The index of the GPU that it runs on.
    gpu: Option<usize>,
    max_batch: usize,
    fallbacks: Vec<String>,
    decoder: Decoder,
    labels: Vec<String>,
    task: Task,
    cameras: Cameras,
}

impl Detector {
    /// The objects in `frame`, best first.
    pub fn detect(&mut self, frame: &Frame<'_>) -> Result<Vec<Detection>> {
        Ok(self.detect_batch(std::slice::from_ref(frame))?.pop().unwrap_or_default())
    }

    /// The objects in each of any number of frames, which may differ in size and encoding.
    pub fn detect_batch(&mut self, frames: &[Frame<'_>]) -> Result<Vec<Vec<Detection>>> {
        if self.in_flight() > 0 {
            return Err(Error::Usage("collect the batches in flight before calling detect".into()));
        }
        let mut found = vec![Vec::new(); frames.len()];
        for (frames, found) in frames.chunks(self.max_batch).zip(found.chunks_mut(self.max_batch)) {
            self.start(frames, |_| CameraId::default(), Lifetime::UntilCollected)?;
            self.batches.finish(found)?;
        }
        Ok(found)
    }

    /// Starts a batch of 1 to [`max_batch`](Self::max_batch) frames, which are not needed once this returns.
    /// Two batches may be in flight.
    pub fn submit(&mut self, frames: &[Frame<'_>]) -> Result<()> {
        self.start(frames, |_| CameraId::default(), Lifetime::UntilSubmitted)
    }

    /// As [`submit`](Self::submit), where the frame with each index has the settings of its `camera`.
    ///
    /// # Safety
    /// The frames' pixels must stay until the batch is collected or the detector dropped, as the GPU reads them in place.
    pub(crate) unsafe fn submit_from(
        &mut self,
        frames: &[Frame<'_>],
        camera: impl Fn(usize) -> CameraId,
    ) -> Result<()> {
        self.start(frames, camera, Lifetime::UntilCollected)
    }

    /// Waits for the oldest batch in flight, and leaves one list in `found` for each of its frames.
    pub fn collect(&mut self, found: &mut Vec<Vec<Detection>>) -> Result<()> {
        if let Some(frames) = self.batches.oldest_size() {
            found.resize_with(frames, Vec::new);
        }
        self.batches.finish(found)
    }

    /// The number of batches that were submitted and not yet collected.
    pub fn in_flight(&self) -> usize {
        self.batches.len()
    }

    /// Whether [`collect`](Self::collect) would return at once. The CPU does its work in `submit`, so
    /// there a batch in flight is always done.
    pub fn is_done(&self) -> bool {
        self.batches.is_done()
    }

    fn start(&mut self, frames: &[Frame<'_>], camera: impl Fn(usize) -> CameraId, lifetime: Lifetime) -> Result<()> {
        if !(1..=self.max_batch).contains(&frames.len()) {
            return Err(Error::Usage(format!("a batch has 1 to {} frames, not {}", self.max_batch, frames.len())));
        }
        if self.in_flight() == IN_FLIGHT {
            return Err(Error::Usage(format!("{IN_FLIGHT} batches are in flight: collect one first")));
        }
        frames.iter().enumerate().try_for_each(|(index, frame)| self.region(frame, camera(index)).map(drop))?;
        self.batches.start(frames, |index| self.cameras.get(camera(index)), lifetime)
    }

    /// The part of `frame` that `camera` looks at, or the reason why the frame cannot run.
    pub(crate) fn region(&self, frame: &Frame<'_>, camera: CameraId) -> Result<Crop> {
        let camera = self.cameras.get(camera);
        match self.gpu {
            Some(gpu) => frame.check_gpu(gpu)?,
            None => frame.host_bytes().map(drop)?,
        }
        let region = camera.framing.region(frame.size())?;
        if self.task == Task::Segment && camera.rules.makes_masks {
            let [width, height] = region.size();
            let words = Window { width, height, ..Window::default() }.words();
            limits::MASK_BYTES.check(camera.rules.max_detections * words * size_of::<u32>())?;
        }
        Ok(region)
    }

    /// What is impossible about one frame of the batch that was collected last.
    pub(crate) fn impossible(&self, frame: usize) -> Option<Impossible> {
        self.batches.impossible(frame)
    }

    /// Times each stage of one frame, without its tiles.
    pub(crate) fn stages(&mut self, frame: &Frame<'_>) -> Result<Stages> {
        let (crop, rules) = (self.region(frame, CameraId::default())?, self.rules_of(CameraId::default()));
        self.batches.runner.stages(frame, &BatchItem { frame: 0, crop, rules })
    }

    /// Takes the thresholds and class rules of `settings` for the batches that are submitted from now on.
    pub fn configure(&mut self, settings: &Settings) -> Result<()> {
        self.cameras.configure(&self.labels, settings)
    }

    /// Whether the batches that are submitted from now on get masks, as they do at first. Without them, a
    /// [`Task::Segment`] model gives its boxes sooner.
    pub fn make_masks(&mut self, wanted: bool) {
        self.cameras.make_masks(wanted);
    }

    /// The camera of this name in the setting `cameras`, or else the shared settings.
    pub(crate) fn camera(&self, name: &str) -> CameraId {
        self.cameras.id(name)
    }

    pub(crate) fn rules_of(&self, camera: CameraId) -> Arc<Rules> {
        self.cameras.get(camera).rules.clone()
    }

    /// What its model gives for each object.
    pub fn task(&self) -> Task {
        self.task
    }

    /// The thresholds and class names in force.
    pub fn rules(&self) -> &Rules {
        &self.cameras.get(CameraId::default()).rules
    }

    /// The back end in use. It never changes.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// The library, precision and hardware in use, for people.
    pub fn description(&self) -> String {
        self.batches.runner.description()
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
///
/// On a GPU that has a JPEG decoder, the pictures of all those threads are decoded in batches.
#[derive(Clone)]
pub struct Decoder(Option<JpegDecoder>);

impl Decoder {
    /// As [`Image::decode`], but the pixels may be left on the GPU, where only a detector on that GPU can
    /// read them. To draw on a picture, decode it with [`Image::decode`].
    pub fn decode(&self, bytes: &[u8]) -> Result<Image> {
        let on_gpu = self.0.as_ref().map(|jpeg| jpeg.decode(bytes)).transpose()?;
        on_gpu.flatten().map_or_else(|| Image::decode(bytes), Ok)
    }

    /// How many threads it takes to keep the GPU's own decoder busy, or 0 where none has been started.
    pub(crate) fn hardware_threads(&self) -> usize {
        self.0.as_ref().map_or(0, JpegDecoder::hardware_threads)
    }
}
