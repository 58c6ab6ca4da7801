//! Loads a library and asks it for its version, which also shows that it works on this machine.

use std::ffi::{CStr, c_char, c_int, c_void};

use super::{Library, find, system::open};
use crate::{Error, Result};

/// `OrtApiBase` of onnxruntime_c_api.h.
#[repr(C)]
struct OrtApiBase {
    get_api: unsafe extern "system" fn(u32) -> *const c_void,
    version: unsafe extern "system" fn() -> *const c_char,
}

/// The version of `library`, where it tells one, and its path.
pub(crate) fn describe(library: Library) -> Result<String> {
    let path = find(library)?;
    let loaded = open(&path)?;
    let wrong_kind = |_| Error::file(&path, format!("is not {}", library.name()));
    let (mut major, mut minor): (c_int, c_int) = (0, 0);
    // SAFETY: each function is declared as in its library's header, and needs no initialisation or GPU.
    let version = unsafe {
        match library {
            Library::OnnxRuntime => {
                let base = loaded.get::<unsafe extern "system" fn() -> *const OrtApiBase>(b"OrtGetApiBase");
                let base = &*base.map_err(wrong_kind)?();
                let version = CStr::from_ptr((base.version)()).to_string_lossy().into_owned();
                if (base.get_api)(ort::MINOR_VERSION).is_null() {
                    let needed = ort::MINOR_VERSION;
                    return Err(Error::file(&path, format!("is version {version}; 1.{needed} or later is needed")));
                }
                version
            }
            Library::Nvrtc => {
                let get = loaded.get::<unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int>(b"nvrtcVersion");
                get.map_err(wrong_kind)?(&mut major, &mut minor);
                format!("{major}.{minor}")
            }
            Library::NvJpeg => {
                let get = loaded.get::<unsafe extern "C" fn(c_int, *mut c_int) -> c_int>(b"nvjpegGetProperty");
                let get = get.map_err(wrong_kind)?;
                get(0, &mut major);
                get(1, &mut minor);
                format!("{major}.{minor}")
            }
            Library::Bridge | Library::Plugins => return Ok(path.display().to_string()),
        }
    };
    Ok(format!("{version}, {}", path.display()))
}
