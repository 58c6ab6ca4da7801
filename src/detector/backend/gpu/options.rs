//! The settings that the GPU back end reads, and the device and library that they name.

use std::path::PathBuf;

use crate::detector::backend::request::Refusal;
use crate::gpu::cuda::{Device, gpus};
use crate::gpu::tensorrt::{BuildOptions, Cached, EngineCache, Listener, Onnx, Precision, Stream, TensorRt};
use crate::settings::PluginPlacement;
use crate::{Error, Settings};

/// Each field is the setting of its name.
#[derive(Clone)]
pub(crate) struct GpuOptions {
    pub device: usize,
    pub precision: Precision,
    pub workspace_mb: Option<usize>,
    pub plugins: PluginPlacement,
    pub plugin_libraries: Vec<PathBuf>,
    pub engine_cache: Option<PathBuf>,
    pub allow_build: bool,
}

impl From<&Settings> for GpuOptions {
    fn from(settings: &Settings) -> Self {
        Self {
            device: settings.device,
            precision: settings.precision,
            workspace_mb: settings.workspace_mb,
            plugins: settings.plugins,
            plugin_libraries: settings.plugin_libraries.clone(),
            engine_cache: settings.engine_cache.clone(),
            allow_build: settings.allow_build,
        }
    }
}

impl GpuOptions {
    pub fn cache(&self) -> EngineCache {
        let cache = self.engine_cache.clone().map_or_else(EngineCache::default, EngineCache::new);
        cache.allow_build(self.allow_build)
    }

    /// A new stream on the device. Where there are GPUs, an index beyond them is a wrong setting.
    pub fn stream(&self) -> Result<Stream, Refusal> {
        let exists = self.device < gpus().map_err(Refusal::Backend)?.len();
        let refusal = if exists { Refusal::Backend } else { Refusal::Setting };
        Device::open(self.device).and_then(|device| Stream::on(&device)).map_err(refusal)
    }

    /// `None` where there is no GPU, and this TensorRT builds without one.
    pub fn stream_for_building(&self) -> Result<Option<Stream>, Refusal> {
        match self.stream() {
            Err(Refusal::Backend(Error::Missing { what, .. }))
                if TensorRt::load().map_err(Refusal::Backend)?.is_rtx() =>
            {
                tracing::info!("{what}, so the engine is built for every GPU from Ampere on");
                Ok(None)
            }
            stream => stream.map(Some),
        }
    }

    /// The engine from the cache, built first if need be. `build` has its profiles.
    pub fn obtain(
        &self,
        tensorrt: &TensorRt,
        onnx: &Onnx,
        build: BuildOptions,
        stream: Option<&Stream>,
        progress: Listener<'_>,
    ) -> Result<Cached, Refusal> {
        let build = self.workspace_mb.into_iter().fold(build.precision(self.precision), BuildOptions::workspace_mb);
        // With builds forbidden, the only failure is that the cache lacks the engine that the settings name.
        let refusal = if self.allow_build { Refusal::Engine } else { Refusal::Setting };
        self.cache().obtain(tensorrt, onnx, &build, stream.map(Stream::device), progress).map_err(refusal)
    }

    /// TensorRT with every plugin that an engine may need. The user's are loaded first, so that one of theirs
    /// replaces one of ours that has the same name.
    pub fn load_tensorrt(&self) -> Result<TensorRt, Refusal> {
        let tensorrt = TensorRt::load().map_err(Refusal::Backend)?;
        for path in &self.plugin_libraries {
            let loaded = tensorrt.load_plugin_library(path);
            loaded.map_err(|error| Refusal::Setting(Error::Usage(format!("plugin_libraries: {error}"))))?;
        }
        if tensorrt.has_plugin_layers() {
            tensorrt.own_plugins().map_err(Refusal::Backend)?;
        }
        Ok(tensorrt)
    }
}
