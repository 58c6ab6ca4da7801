//! The libraries that are loaded at run time: where each one is, and how `trt_detector setup` installs it.

mod compile;
mod download;
mod headers;
mod install;
mod nvrtc;
mod pins;
mod system;
mod versions;

use std::path::{Path, PathBuf};

pub(crate) use install::install;
pub(crate) use system::{on_path, variable};
pub(crate) use versions::describe;

use crate::{Error, Result};

/// A shared library that the program can run without, and loads when it needs it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Library {
    OnnxRuntime,
    Nvrtc,
    NvJpeg,
    /// Our C interface to the installed TensorRT.
    Bridge,
    /// Our TensorRT plugins.
    Plugins,
}

impl Library {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::OnnxRuntime => "ONNX Runtime",
            Self::Nvrtc => "NVRTC",
            Self::NvJpeg => "nvJPEG",
            Self::Bridge => "the bridge to TensorRT",
            Self::Plugins => "the TensorRT plugin library",
        }
    }

    /// The names that its file may have, best first.
    fn file_names(self) -> Vec<String> {
        let majors = || system::cuda_majors().iter();
        match self {
            Self::OnnxRuntime => vec![pins::ONNX_RUNTIME_FILE.to_owned()],
            // Every NVRTC from 11.2 to 11.8 is named for 11.2.
            Self::Nvrtc => {
                majors().map(|&major| format!("libnvrtc.so.{major}{}", if major == 11 { ".2" } else { "" })).collect()
            }
            Self::NvJpeg => majors().map(|major| format!("libnvjpeg.so.{major}")).collect(),
            Self::Bridge => vec![compile::BRIDGE.file_name()],
            Self::Plugins => vec![compile::PLUGINS.file_name()],
        }
    }

    /// Its best copy in `folders`. An NVRTC that is too old or too new for the GPUs does not count.
    fn first_in(self, folders: &[PathBuf]) -> Option<PathBuf> {
        let names = self.file_names();
        let paths = names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
        paths.filter(|path| path.is_file()).find(|path| self != Self::Nvrtc || nvrtc::suits_the_gpus(path))
    }

    /// The user's own copy, if there is one.
    fn users(self) -> Result<Option<PathBuf>> {
        match self {
            Self::OnnxRuntime => match variable("ORT_DYLIB_PATH") {
                Some(path) if !path.is_file() => Err(Error::Missing {
                    what: format!("ORT_DYLIB_PATH names {}, which is not a file", path.display()),
                    remedy: "give it the full path of libonnxruntime.so, or unset it".to_owned(),
                }),
                path => Ok(path),
            },
            Self::Nvrtc | Self::NvJpeg => Ok(self.first_in(&system::library_folders())),
            Self::Bridge | Self::Plugins => Ok(None),
        }
    }
}

/// The path to load `library` from: the user's own copy, else the one that `setup` installed.
///
/// The bridge and the plugins are found only if they were compiled from this program's sources.
pub(crate) fn find(library: Library) -> Result<PathBuf> {
    let path = match library.users()? {
        Some(path) => path,
        None => {
            let folder = home()?.join("lib");
            library.first_in(std::slice::from_ref(&folder)).ok_or_else(|| missing(library, &folder))?
        }
    };
    if let (Library::Nvrtc, Some(builtins)) = (library, nvrtc::builtins(&path)) {
        // NVRTC opens this by its bare name, which succeeds anywhere once it is loaded.
        system::open(&builtins)?;
    }
    Ok(path)
}

fn missing(library: Library, installed: &Path) -> Error {
    let (name, folder) = (library.name(), installed.display());
    let what = match library {
        Library::Bridge | Library::Plugins => {
            format!("{name} has not been compiled for this version of trt_detector (looked in {folder})")
        }
        Library::Nvrtc if library.file_names().iter().any(|file| installed.join(file).is_file()) => {
            format!("the {name} in {folder} cannot compile for this GPU")
        }
        _ => {
            format!("{name} is not installed (looked for {} in {folder})", library.file_names().join(" or "))
        }
    };
    Error::Missing { what, remedy: "run `trt_detector setup`".to_owned() }
}

/// The folder that `setup` installs into.
pub(crate) fn home() -> Result<PathBuf> {
    let home = variable("TRT_DETECTOR_HOME")
        .or_else(|| home_in_ros_prefix(&std::env::current_exe().ok()?))
        .or_else(|| Some(dirs::data_dir()?.join("trt_detector")))
        .ok_or_else(|| Error::Missing {
            what: "there is no home folder to keep the run-time libraries in".to_owned(),
            remedy: "name a folder in TRT_DETECTOR_HOME".to_owned(),
        })?;
    std::path::absolute(&home).map_err(Error::io("find", &home))
}

/// colcon puts the executables in `<prefix>/lib/trt_detector`. Their libraries go where ROS packages
/// keep other people's: `<prefix>/opt/trt_detector`.
fn home_in_ros_prefix(executable: &Path) -> Option<PathBuf> {
    let folder = executable.parent().filter(|folder| folder.ends_with("lib/trt_detector"))?;
    Some(folder.parent()?.parent()?.join("opt/trt_detector"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_colcon_install_has_its_home_in_the_prefix() {
        let home = |executable| home_in_ros_prefix(Path::new(executable));
        assert_eq!(home("/ws/install/lib/trt_detector/node"), Some("/ws/install/opt/trt_detector".into()));
        assert_eq!(home("/home/robot/.cargo/bin/trt_detector"), None);
        assert_eq!(home("/src/trt_detector/trt_detector"), None);
    }
}
