//! `trt_detector setup`: keeps what the user has, and installs the rest into the home folder.

use std::env::consts::ARCH;

use tracing::{info, warn};

use super::download::Home;
use super::headers::Headers;
use super::pins::{self, Wheel};
use super::system::{self, TensorRtFiles};
use super::{Library, compile, find, home, nvrtc};
use crate::{Error, Result};

/// Installs what the CPU back end needs, then, unless `cpu_only`, what the GPU back end needs.
///
/// A machine that cannot have TensorRT gets a warning and the CPU back end.
pub(crate) fn install(cpu_only: bool) -> Result<()> {
    let home = Home::lock(home()?)?;
    if !provide(&home, Library::OnnxRuntime, Some(&pins::ONNX_RUNTIME))? {
        return Err(Error::Missing {
            what: format!("ONNX Runtime has no wheel for {ARCH}"),
            remedy: "build it, and name its library in ORT_DYLIB_PATH".to_owned(),
        });
    }
    if !cpu_only && let Some(obstacle) = install_for_gpu(&home)? {
        warn!("only the CPU back end is set up: {obstacle}");
    }
    Ok(())
}

/// False if the user has no copy of `library` and there is no wheel of it for this machine.
fn provide(home: &Home, library: Library, wheel: Option<&Wheel>) -> Result<bool> {
    if let Some(path) = library.users()? {
        info!("using your {}: {}", library.name(), path.display());
        return Ok(true);
    }
    wheel.map_or(Ok(false), |wheel| home.install_wheel(wheel))
}

/// Returns what stands in the way, if it is something that set-up cannot install.
fn install_for_gpu(home: &Home) -> Result<Option<String>> {
    let driver = system::cuda_driver_version();
    let old_driver = |(major, minor), needed| {
        format!("the NVIDIA driver is for CUDA {major}.{minor}, and {needed} or later is needed")
    };
    let wheels = match driver {
        Some(version) if version < (11, 4) => return Ok(Some(old_driver(version, "11.4"))),
        _ if system::is_jetson() => None,
        Some((11, _)) => None,
        Some((12, _)) => Some(&pins::CUDA_12),
        _ => Some(&pins::CUDA_13),
    };
    let remedy = "install it (on a Jetson: apt install nvidia-jetpack), and run `trt_detector setup` again";

    let tensorrt = match (TensorRtFiles::users()?, wheels) {
        (Some(files), _) => {
            info!("using your TensorRT: {}", files.core.display());
            Some(files)
        }
        (None, Some(wheels)) if home.install_wheel(&wheels.tensorrt)? => {
            TensorRtFiles::in_folder(&home.path.join("lib"))
        }
        (None, _) => None,
    };
    let Some(tensorrt) = tensorrt else {
        let why = match driver {
            Some(version @ (11, _)) => format!("none can be downloaded: {}", old_driver(version, "12")),
            _ => format!("no wheel of it for {ARCH}"),
        };
        return Ok(Some(format!("there is no TensorRT 8.5 or later, and {why}\n  {remedy}")));
    };
    if !provide(home, Library::Nvrtc, wheels.map(|wheels| &wheels.nvrtc))? {
        return Ok(Some(format!("there is no NVRTC for this GPU; it is part of the CUDA toolkit\n  {remedy}")));
    }
    if !provide(home, Library::NvJpeg, wheels.map(|wheels| &wheels.nvjpeg))? {
        info!("there is no nvJPEG, so JPEG will be decoded on the CPU");
    }

    let headers = Headers::for_tensorrt(home, &tensorrt)?;
    compile::BRIDGE.compile(home, &headers, &[&tensorrt.core, &tensorrt.parser])?;
    // The plugins open NVRTC themselves, perhaps in another program. A link tells them which one, and
    // linking its builtins loads those where NVRTC would not find them.
    let nvrtc = find(Library::Nvrtc)?;
    compile::link(home, "libtrt_detector_nvrtc.so", &nvrtc)?;
    compile::PLUGINS.compile(home, &headers, nvrtc::builtins(&nvrtc).as_deref().as_slice())?;
    Ok(None)
}
