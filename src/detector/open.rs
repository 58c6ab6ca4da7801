//! Opens a model, and the first back end that can run it.

use std::path::Path;

use super::assemble::Assembler;
use super::batches::Batches;
use super::cameras::{Cameras, all_rules};
use super::{Decoder, Detector, trial};
use crate::detector::backend::gpu::{EngineProbe, GpuOptions};
use crate::detector::backend::{self, BatchSizes, Refusal, Request};
use crate::gpu::tensorrt::{Cached, Listener, Progress};
use crate::model::draft::Draft;
use crate::model::{Model, Network, Options};
use crate::settings::Backend;
use crate::{Error, Result, Settings};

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
    pub fn with_progress(
        model: Model,
        settings: &Settings,
        progress: &(dyn Fn(&Progress) + Sync),
    ) -> Result<Self> {
        Self::open(model, settings, None, BatchSizes::Any, progress)
    }

    /// A detector for files and bags: unless `max_batch` or `tiles` is set, the GPU takes large batches.
    pub(crate) fn offline(model: Model, settings: &Settings) -> Result<Self> {
        let is_unset = settings.max_batch.is_none() && settings.cameras.is_empty() && settings.crops() == 1;
        let gpu_batch = (is_unset && settings.allow_build).then_some(OFFLINE_BATCH);
        Self::open(model, settings, gpu_batch, BatchSizes::MostlyFull, &|_| ())
    }

    /// `gpu_batch` takes the place of the settings' batch size on the GPU.
    fn open(
        model: Model,
        settings: &Settings,
        gpu_batch: Option<usize>,
        sizes: BatchSizes,
        progress: Listener<'_>,
    ) -> Result<Self> {
        let cameras = Cameras::new(&model.labels, settings)?;
        let mut refusals: Vec<(Backend, Error)> = Vec::new();
        for &backend in &settings.backends {
            if let Some((previous, error)) = refusals.last() {
                tracing::warn!("{}", cannot_use(*previous, error));
            }
            let (multi_label, max_batch) = (settings.multi_label, settings.batch_limit());
            let request = Request { model: &model, multi_label, max_batch, sizes, progress };
            let (opened, most_frames) = match backend {
                Backend::TensorRt => {
                    let request =
                        Request { max_batch: gpu_batch.unwrap_or(settings.engine_batch()), ..request };
                    (backend::open_gpu(&request, &GpuOptions::from(settings)), gpu_batch.unwrap_or(max_batch))
                }
                // A larger batch would gain the CPU nothing, so there the tiles run in turn.
                Backend::Cpu => (backend::open_cpu(&request), max_batch),
            };
            let opened = match opened {
                Ok(opened) => opened,
                Err(Refusal::Setting(error)) => return Err(error),
                Err(Refusal::Backend(error) | Refusal::Engine(error)) => {
                    refusals.push((backend, error));
                    continue;
                }
            };
            opened.fallbacks.iter().for_each(|fallback| tracing::warn!("{fallback}"));
            tracing::info!(
                "back end: {backend} ({}), batches of up to {}",
                opened.runner.description(),
                opened.max_batch
            );
            let refusals = refusals.iter().map(|(backend, error)| cannot_use(*backend, error));
            let (task, assembler) = (model.task(), Assembler::new(model.head.meaning().cloned()));
            return Ok(Self {
                batches: Batches::new(opened.runner, opened.max_batch, model.preprocess, assembler),
                backend,
                gpu: (backend == Backend::TensorRt).then_some(settings.device),
                max_batch: opened.max_batch.min(most_frames),
                fallbacks: refusals.chain(opened.fallbacks).collect(),
                decoder: Decoder(opened.jpeg),
                labels: model.labels,
                task,
                cameras,
            });
        }
        Err(refusals.pop().map_or_else(|| Error::Usage("backends is empty".into()), |(_, error)| error))
    }
}

/// Puts the engine that a detector with these settings will want into the cache, and refuses the settings
/// that it would refuse. `None` for a model that is an engine already.
pub(crate) fn build_engine(
    model: &Model,
    settings: &Settings,
    progress: Listener<'_>,
) -> Result<Option<Cached>> {
    all_rules(model.labels(), settings, &settings.cameras)?;
    match model.network {
        Network::Engine(_) => Ok(None),
        Network::Graph(_) => backend::gpu::build(model, settings, progress).map(Some),
    }
}

fn cannot_use(backend: Backend, error: &Error) -> String {
    format!("cannot use {backend}, so the next back end is tried: {error}")
}
