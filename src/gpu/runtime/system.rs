//! What the machine already has: a driver, a CUDA toolkit, TensorRT, programs.

use std::env::consts::ARCH;
use std::ffi::c_int;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::{Error, Result};

/// An environment variable that holds a path. An empty one counts as unset.
pub(crate) fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn search_path(name: &str) -> Vec<PathBuf> {
    let folders = variable(name).unwrap_or_default();
    std::env::split_paths(&folders).filter(|folder| folder.is_absolute()).collect()
}

/// Where `program` is on `PATH`.
pub(crate) fn on_path(program: &str) -> Option<PathBuf> {
    search_path("PATH").into_iter().map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// Runs `command` with no input. `purpose` completes "cannot ...", and `remedy` says how to get the program.
pub(super) fn run(command: &mut Command, purpose: &str, remedy: &str) -> Result<()> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.stdin(Stdio::null()).output().map_err(|cause| Error::Missing {
        what: format!("cannot {purpose}: `{program}` does not run ({cause})"),
        remedy: remedy.to_owned(),
    })?;
    if output.status.success() {
        return Ok(());
    }
    let words = String::from_utf8_lossy(&output.stderr).trim().replace('\n', "\n  ");
    Err(Error::Missing {
        what: format!("cannot {purpose}: `{program}` failed ({})\n  {words}", output.status),
        remedy: "mend that, and run `trt_detector setup` again".to_owned(),
    })
}

/// Loads a shared library for the rest of the process: few of these survive being unloaded.
pub(super) fn open(path: &Path) -> Result<&'static libloading::Library> {
    // SAFETY: loading runs the library's initialisers, and these are the libraries the program exists to run.
    let library = unsafe { libloading::Library::new(path) }.map_err(|error| {
        let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
        Error::file(path, format!("does not load: {cause}"))
    })?;
    Ok(Box::leak(Box::new(library)))
}

/// The newest CUDA that the driver supports, as major and minor, if there is a driver.
pub(super) fn cuda_driver_version() -> Option<(u32, u32)> {
    let driver = open(Path::new("libcuda.so.1")).ok()?;
    let mut version: c_int = 0;
    // SAFETY: this is the function's declaration in cuda.h, and it needs no initialised driver.
    let status =
        unsafe { driver.get::<unsafe extern "C" fn(*mut c_int) -> c_int>(b"cuDriverGetVersion").ok()?(&mut version) };
    let version = u32::try_from(version).ok().filter(|_| status == 0)?;
    Some((version / 1000, version % 1000 / 10))
}

/// The CUDA releases whose libraries work with this machine's driver, best first.
pub(super) fn cuda_majors() -> &'static [u32] {
    match cuda_driver_version() {
        Some((..=11, _)) => &[11],
        Some((12, _)) => &[12, 11],
        _ => &[13, 12, 11],
    }
}

/// NVIDIA's aarch64 wheels are for servers. On a Jetson, CUDA and TensorRT come from JetPack.
pub(super) fn is_jetson() -> bool {
    Path::new("/etc/nv_tegra_release").exists()
}

fn cuda_toolkits() -> impl Iterator<Item = PathBuf> {
    ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(variable).chain(["/usr/local/cuda".into()])
}

/// Where the user's own libraries may be, best first.
pub(super) fn library_folders() -> Vec<PathBuf> {
    let beside_headers = variable("TENSORRT_INCLUDE_DIR").map(|folder| folder.join("../lib"));
    let named = variable("TENSORRT_LIB_DIR").into_iter().chain(beside_headers);
    let multiarch = format!("/usr/lib/{ARCH}-linux-gnu");
    named
        .chain(search_path("LD_LIBRARY_PATH"))
        .chain(cuda_toolkits().flat_map(|toolkit| [toolkit.join("lib64"), toolkit.join("lib")]))
        .chain([&multiarch, "/usr/local/lib", "/usr/lib64", "/usr/lib"].map(PathBuf::from))
        .filter_map(|folder| folder.canonicalize().ok())
        .collect()
}

/// Where the user's own headers may be, best first.
pub(super) fn include_folders() -> Vec<PathBuf> {
    let multiarch = format!("/usr/include/{ARCH}-linux-gnu");
    let system = [&multiarch, "/usr/local/include", "/usr/include"].map(PathBuf::from);
    cuda_toolkits().map(|toolkit| toolkit.join("include")).chain(system).collect()
}

/// The two libraries of one TensorRT installation.
pub(super) struct TensorRtFiles {
    pub(super) core: PathBuf,
    pub(super) parser: PathBuf,
}

impl TensorRtFiles {
    /// TensorRT 8.5, 8.6, 10, 11 or TensorRT for RTX, if `folder` holds one.
    pub(super) fn in_folder(folder: &Path) -> Option<Self> {
        [
            ("libnvinfer.so.11", "libnvonnxparser.so.11"),
            ("libnvinfer.so.10", "libnvonnxparser.so.10"),
            ("libtensorrt_rtx.so.1", "libtensorrt_onnxparser_rtx.so.1"),
            ("libnvinfer.so.8", "libnvonnxparser.so.8"),
        ]
        .map(|(core, parser)| Self { core: folder.join(core), parser: folder.join(parser) })
        .into_iter()
        .find(|files| files.core.is_file() && !files.is_too_old())
    }

    /// The user's own installation.
    pub(super) fn users() -> Result<Option<Self>> {
        if let Some(folder) = variable("TENSORRT_LIB_DIR").filter(|folder| Self::in_folder(folder).is_none()) {
            return Err(Error::Missing {
                what: format!("TENSORRT_LIB_DIR names {}, which holds no supported TensorRT", folder.display()),
                remedy: "give it the folder of libnvinfer.so (8.5, 8.6, 10 or 11) or of libtensorrt_rtx.so.1".into(),
            });
        }
        match library_folders().iter().find_map(|folder| Self::in_folder(folder)) {
            Some(files) if !files.parser.is_file() => Err(Error::Missing {
                what: format!("TensorRT's ONNX parser, {}, is not installed", files.parser.display()),
                remedy: "install it: the Debian package is libnvonnxparsers-dev".to_owned(),
            }),
            files => Ok(files),
        }
    }

    /// Whether this is TensorRT 8 before 8.5, which has no named tensors.
    fn is_too_old(&self) -> bool {
        self.core.ends_with("libnvinfer.so.8") && self.version().is_ok_and(|version| version < (8, 5))
    }

    /// Major and minor, as the library itself gives them. It may not load where there is no driver.
    pub(super) fn version(&self) -> Result<(u32, u32)> {
        // SAFETY: this is the function's declaration in NvInferRuntimeBase.h.
        let version = unsafe { open(&self.core)?.get::<unsafe extern "C" fn() -> u32>(b"getInferLibVersion") }
            .map_err(|_| Error::file(&self.core, "is not a TensorRT library"))?;
        // SAFETY: it takes nothing and returns a constant.
        let version = unsafe { version() };
        // TensorRT 8 gives the minor version one digit, and the later ones two.
        Ok(if version < 10_000 { (8, version / 100 % 10) } else { (version / 10_000, version / 100 % 100) })
    }
}
