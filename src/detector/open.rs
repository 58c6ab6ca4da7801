//! Opens a model, and the first back end that can run it.

use std::path::Path;

use super::assemble::Assembler;
use super::batches::Batches;
use super::cameras::{Cameras, all_rules};
use super::{Decoder, Detector, trial};
use crate::detector::backend::gpu::{EngineProbe, GpuOptions};
use crate::detector::backend::{self, BatchSizes, Request, Workload};
use crate::gpu::tensorrt::{Cached, Listener, Progress};
use crate::model::draft::Draft;
use crate::model::{Model, Network, Options};
use crate::settings::Backend;
use crate::{Result, Settings};

/// The batch that keeps a GPU busy when frames come from files.
const OFFLINE_BATCH: usize = 8;

impl Model {
    /// Opens a model file, a Hugging Face folder, or `hf://owner/name`.
    pub fn open(source: impl AsRef<Path>) -> Result<Self> {
        Self::from_settings(&Settings { model: source.as_ref().into(), ..Settings::default() })
    }

    /// Opens `settings.model`, with the `labels` and `input_size` that the settings give.
    pub fn from_settings(settings: &Settings) -> Result<Self> {
        settings.validate()?;
        let read_engine = |plan: &[u8]| EngineProbe::new(&GpuOptions::from(settings), plan)?.signature();
        let judge = |draft: &Draft| trial::judge(draft, &GpuOptions::from(settings));
        let (labels, input_size) = (settings.labels.clone(), settings.input_size);
        Self::load(&settings.model, &Options { labels, input_size, read_engine: &read_engine, judge: &judge })
    }
}

impl Detector {
    /// Loads `model` on the first of `settings.backends` that can run it, building an engine if need be.
    pub fn new(model: Model, settings: &Settings) -> Result<Self> {
        Self::with_progress(model, settings, &|_| ())
    }

    /// As [`Detector::new`], and tells `progress` what a long start-up is busy with, from any thread.
    pub fn with_progress(model: Model, settings: &Settings, progress: &(dyn Fn(&Progress) + Sync)) -> Result<Self> {
        Self::open(model, settings, Workload::default(), progress)
    }

    /// Where the batches are mostly full, the GPU takes large ones, unless `max_batch` or `tiles` is set.
    pub(crate) fn open(model: Model, settings: &Settings, workload: Workload, progress: Listener<'_>) -> Result<Self> {
        let is_unset = settings.max_batch.is_none() && settings.cameras.is_empty() && settings.crops() == 1;
        let is_free = workload.sizes == BatchSizes::MostlyFull && is_unset && settings.allow_build;
        let gpu_batch = is_free.then_some(OFFLINE_BATCH);
        let cameras = Cameras::new(&model.labels, settings)?;
        let (multi_label, max_batch) = (settings.multi_label, settings.batch_limit());
        let request = Request { model: &model, multi_label, max_batch, workload, progress };
        let (backend, (opened, most_frames), passed_over) = backend::first_that_opens(&settings.backends, |backend| {
            Ok(match backend {
                Backend::TensorRt => {
                    let request = Request { max_batch: gpu_batch.unwrap_or(settings.engine_batch()), ..request };
                    (backend::open_gpu(&request, &GpuOptions::from(settings))?, gpu_batch.unwrap_or(max_batch))
                }
                // A larger batch would gain the CPU nothing, so there the tiles run in turn.
                Backend::Cpu => (backend::open_cpu(&request)?, max_batch),
            })
        })?;
        opened.fallbacks.iter().for_each(|fallback| tracing::warn!("{fallback}"));
        tracing::info!("back end: {backend} ({}), batches of up to {}", opened.runner.description(), opened.max_batch);
        let (task, assembler) = (model.task(), Assembler::new(model.head.meaning().cloned()));
        Ok(Self {
            batches: Batches::new(opened.runner, opened.max_batch, model.preprocess, assembler),
            backend,
            gpu: (backend == Backend::TensorRt).then_some(settings.device),
            max_batch: opened.max_batch.min(most_frames),
            fallbacks: [passed_over, opened.fallbacks].concat(),
            decoder: Decoder(opened.jpeg),
            labels: model.labels,
            task,
            cameras,
        })
    }
}

/// Puts the engine that a detector with these settings will want into the cache, and refuses the settings
/// that it would refuse. `None` for a model that is an engine already.
pub(crate) fn build_engine(model: &Model, settings: &Settings, progress: Listener<'_>) -> Result<Option<Cached>> {
    all_rules(model.labels(), settings, &settings.cameras)?;
    match model.network {
        Network::Engine(_) => Ok(None),
        Network::Graph(_) => backend::gpu::build(model, settings, progress).map(Some),
    }
}
