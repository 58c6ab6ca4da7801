//! The GPU back end: our own kernels around a TensorRT engine, as one CUDA graph.

pub(crate) mod abi;
mod choose;
mod copier;
mod extras;
mod graphs;
mod jpeg;
pub(crate) mod kernels;
mod mailbox;
#[cfg(test)]
mod needs_gpu;
mod network;
mod options;
mod probe;
mod rooms;
mod rows;
mod runner;
pub(crate) mod staging;
mod upload;
mod verdict;

use super::request::{Refusal, Request, Workload};
use super::runner::Runner;
use crate::gpu::tensorrt::{Cached, Listener};
use crate::{Error, Model, Result, Settings};
use choose::Chooser;
pub(crate) use copier::Copier;
pub(crate) use graphs::{capture_or_warn, time_step};
pub(crate) use jpeg::JpegDecoder;
pub(crate) use options::GpuOptions;
pub(crate) use probe::EngineProbe;
pub(crate) use verdict::not_checked;

pub(super) fn open(
    request: &Request<'_>,
    options: &GpuOptions,
    fallbacks: &mut Vec<String>,
) -> Result<(Box<dyn Runner>, JpegDecoder), Refusal> {
    let stream = options.stream()?;
    let chooser = Chooser::new(request, options, Some(stream.clone()))?;
    let jpeg = JpegDecoder::new(stream.device(), options);
    let (_, runner) = std::thread::scope(|scope| {
        if request.workload.has_jpegs {
            // Without this thread, the first JPEG starts the decoder.
            _ = std::thread::Builder::new().spawn_scoped(scope, || jpeg.start());
        }
        chooser.choose(fallbacks)
    })?;
    let runner = runner.ok_or_else(|| Refusal::Backend(Error::Invalid("the engine was not loaded".into())))?;
    // Building and compiling free gigabytes, which glibc would keep.
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes the allocator's own locks, and only returns free memory.
    unsafe {
        libc::malloc_trim(0);
    }
    Ok((Box::new(runner), jpeg))
}

/// Puts the engine that a detector with these settings will want into the cache. With a GPU it is also run,
/// which checks it and caches its kernels.
pub(crate) fn build(model: &Model, settings: &Settings, progress: Listener<'_>) -> Result<Cached> {
    let (multi_label, max_batch) = (settings.multi_label, settings.engine_batch());
    let request = Request { model, multi_label, max_batch, workload: Workload::default(), progress };
    let options = GpuOptions::from(settings);
    let stream = options.stream_for_building().map_err(Refusal::into_error)?;
    let mut fallbacks = Vec::new();
    let chosen = Chooser::new(&request, &options, stream).and_then(|chooser| chooser.choose(&mut fallbacks));
    let (cached, _) = chosen.map_err(Refusal::into_error)?;
    fallbacks.iter().for_each(|fallback| tracing::warn!("{fallback}"));
    Ok(cached)
}
