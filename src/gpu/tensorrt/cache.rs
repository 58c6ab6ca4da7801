//! Keeps built engines, so that each is built once.

use std::path::{Path, PathBuf};

use super::key::{self, Key};
use super::store::{Entry, fingerprint};
use super::{BuildOptions, Engine, Listener, Onnx, Stream, TensorRt};
use crate::gpu::cuda::Device;
use crate::gpu::runtime;
use crate::{Error, Result};

/// A folder of built engines. Any number of processes may share it, and anything in it may be deleted.
#[derive(Debug, Clone)]
pub struct EngineCache {
    folder: PathBuf,
    allow_build: bool,
}

/// `$XDG_CACHE_HOME/trt_detector`, or `~/.cache/trt_detector`.
impl Default for EngineCache {
    fn default() -> Self {
        Self::new(dirs::cache_dir().unwrap_or_else(std::env::temp_dir).join("trt_detector"))
    }
}

/// A plan, with its engine if there was a GPU to load it on.
pub(crate) struct Cached {
    pub plan: Vec<u8>,
    pub engine: Option<Engine>,
    /// Where it is kept, or why it could not be.
    pub path: Result<PathBuf>,
}

/// Why the cache gives no engine.
#[derive(Debug, thiserror::Error)]
enum Miss {
    #[error("{0}")]
    Absent(&'static str),
    /// The entry is damaged, or TensorRT refuses it.
    #[error(transparent)]
    Unusable(#[from] Error),
}

impl EngineCache {
    /// The cache in `folder`, which is made when it is first needed.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), allow_build: true }
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// With `false`, an engine that is missing or damaged is an error instead of being built.
    #[must_use]
    pub fn allow_build(self, allow_build: bool) -> Self {
        Self { allow_build, ..self }
    }

    /// The engine for the GPU of `stream`. It is built only if the cache has none that is whole and loads,
    /// for the same graph, options, plugins, TensorRT and, where it matters, GPU.
    ///
    /// Of processes that ask together, one builds. A cache that cannot be written gives only a warning.
    pub fn load_or_build(
        &self,
        tensorrt: &TensorRt,
        onnx: &Onnx,
        options: &BuildOptions,
        stream: &Stream,
    ) -> Result<Engine> {
        let cached = self.obtain(tensorrt, onnx, options, Some(stream.device()), &|_| ())?;
        cached.engine.map_or_else(|| tensorrt.load_engine(&cached.plan, stream), Ok)
    }

    pub(crate) fn obtain(
        &self,
        tensorrt: &TensorRt,
        onnx: &Onnx,
        options: &BuildOptions,
        device: Option<&Device>,
        listener: Listener<'_>,
    ) -> Result<Cached> {
        let gpu = device.filter(|_| tensorrt.builds_for_one_gpu(device)).map(Device::gpu);
        let key = Key::new(tensorrt, onnx, options, gpu);
        let entry = Entry(self.folder.join(key.file_name()));
        let open = |plan: Vec<u8>, path| {
            let engine = device.map(|device| self.load_plan(tensorrt, &plan, device)).transpose()?;
            Ok::<_, Error>(Cached { plan, engine, path })
        };
        let reuse = || {
            let cached = entry.read()?.map(|plan| open(plan, Ok(entry.0.clone()))).transpose()?;
            cached.ok_or_else(|| Miss::Absent(why_absent(&entry, &key)))
        };

        let mut lock = None;
        let reused = reuse().or_else(|reason: Miss| {
            if !self.allow_build {
                return Err(reason);
            }
            // Without the lock the worst is a second build, and a write will say what is wrong.
            lock = entry.lock(listener).inspect_err(|error| tracing::debug!("{error}")).ok();
            reuse()
        });
        match reused {
            Ok(cached) => {
                tracing::info!("using the cached engine {}", entry.0.display());
                return Ok(cached);
            }
            Err(reason) if !self.allow_build => {
                return Err(Error::Usage(format!(
                    "allow_build is false, and no engine can be taken from {}: {reason}\n  run `trt_detector build` with the same settings",
                    self.folder.display()
                )));
            }
            Err(Miss::Absent(reason)) => tracing::info!("{reason}"),
            Err(Miss::Unusable(reason)) => tracing::warn!("rebuilding the cached engine: {reason}"),
        }
        let timings = device.map(|device| timings_path(&self.folder, tensorrt, device));
        let plan = tensorrt.build_on(onnx, options, device, timings.as_deref(), listener)?;
        let written = entry.write(&plan).map(|()| entry.0.clone());
        if let Err(error) = &written {
            tracing::warn!("the engine cache cannot be written, so the next start will build again: {error}");
        }
        open(plan, written)
    }

    /// Loads any plan, and keeps the kernels that TensorRT compiles for it here.
    pub(crate) fn load_plan(&self, tensorrt: &TensorRt, plan: &[u8], device: &Device) -> Result<Engine> {
        let name = || key::kernels_file_name(tensorrt, plan, device.gpu());
        let kernels = tensorrt.is_rtx().then(|| Entry(self.folder.join(name())));
        Engine::load(*tensorrt, plan, device, kernels)
    }

    /// The place for something else that takes long to make from `inputs`.
    pub(crate) fn entry(&self, inputs: &[&[u8]], extension: &str) -> Entry {
        Entry(self.folder.join(fingerprint(inputs.iter().copied())).with_extension(extension))
    }

    /// The content of that [`entry`](Self::entry), which is made and kept if it is not there.
    pub(crate) fn remember(
        &self,
        inputs: &[&[u8]],
        extension: &str,
        make: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        let entry = self.entry(inputs, extension);
        if let Ok(Some(kept)) = entry.read().inspect_err(|error| tracing::warn!("making a cached file again: {error}"))
        {
            return Ok(kept);
        }
        make().inspect(|made| entry.write(made).unwrap_or_else(|error| tracing::warn!("{error}")))
    }
}

/// The timing cache lies with the engines, unless a variable names a folder for several engine caches to share.
fn timings_path(engines: &Path, tensorrt: &TensorRt, device: &Device) -> PathBuf {
    let folder = runtime::variable("TRT_DETECTOR_TIMING_CACHE").unwrap_or_else(|| engines.into());
    folder.join(super::key::timings_file_name(tensorrt, device.gpu()))
}

fn why_absent(entry: &Entry, Key { graph, settings, .. }: &Key) -> &'static str {
    let has = |prefix: String| entry.neighbours().any(|name| name.starts_with(&prefix) && name.ends_with(".engine"));
    if has(format!("{graph}-{settings}-")) {
        "the cached engine for this model is from another TensorRT version or another GPU"
    } else if has(format!("{graph}-")) {
        "the cached engine for this model has other build settings or plugins"
    } else {
        "the cache has no engine for this model"
    }
}
