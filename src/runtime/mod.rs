//! Finds and installs the libraries that are loaded at run time.

use std::path::PathBuf;

use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Library {
    OnnxRuntime,
    Nvrtc,
    NvJpeg,
    Bridge,
    Plugins,
}

pub(crate) fn find(library: Library) -> Result<PathBuf> {
    let name = match library {
        Library::OnnxRuntime => "libonnxruntime.so",
        Library::Nvrtc => "libnvrtc.so",
        Library::NvJpeg => "libnvjpeg.so",
        Library::Bridge => "libtrt_detector_bridge.so",
        Library::Plugins => "libtrt_detector_plugins.so",
    };
    let folder = PathBuf::from(std::env::var_os("TRT_DETECTOR_HOME").unwrap_or_default()).join("lib");
    let mut entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let found = entries.find(|entry| entry.file_name().to_string_lossy().starts_with(name));
    found.map(|entry| entry.path()).ok_or_else(|| Error::Missing {
        what: format!("{name} is not installed"),
        remedy: "run `trt_detector setup`".into(),
    })
}
