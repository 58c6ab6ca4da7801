//! Compiles CUDA source to a cubin. It needs no GPU.
//!
//! cudarc's own binding cannot be pointed at a file, and panics where it finds none.

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr;

use crate::base::dynamic::c_library;
use crate::{Error, Result};

type Program = *mut c_void;

c_library! {
    struct Nvrtc {
        fn nvrtcCreateProgram(*mut Program, *const c_char, *const c_char, c_int, *const c_void, *const c_void) -> c_int;
        fn nvrtcCompileProgram(Program, c_int, *const *const c_char) -> c_int;
        fn nvrtcGetProgramLogSize(Program, *mut usize) -> c_int;
        fn nvrtcGetProgramLog(Program, *mut c_char) -> c_int;
        fn nvrtcGetCUBINSize(Program, *mut usize) -> c_int;
        fn nvrtcGetCUBIN(Program, *mut c_char) -> c_int;
        fn nvrtcDestroyProgram(*mut Program) -> c_int;
        fn nvrtcGetNumSupportedArchs(*mut c_int) -> c_int;
        fn nvrtcGetSupportedArchs(*mut c_int) -> c_int;
    }
}

/// Whether the NVRTC at `library` knows GPUs of this compute capability, or `None` if it cannot be asked.
pub(crate) fn compiles_for(library: &Path, (major, minor): (i32, i32)) -> Option<bool> {
    // SAFETY: the library is NVRTC, and `known` has the length that it stated.
    unsafe {
        let (nvrtc, mut count) = (Nvrtc::load(library).ok()?, 0);
        ((nvrtc.nvrtcGetNumSupportedArchs)(&mut count) == 0).then_some(())?;
        let mut known = vec![0; count.try_into().ok()?];
        ((nvrtc.nvrtcGetSupportedArchs)(known.as_mut_ptr()) == 0).then(|| known.contains(&(major * 10 + minor)))
    }
}

/// Compiles with the NVRTC at `library`. A driver loads a cubin from a newer NVRTC, but not its PTX.
/// Multiplies and adds are not fused, so that kernels round as the plain Rust reference does.
pub(crate) fn compile(library: &Path, source: &str, (major, minor): (i32, i32)) -> Result<Vec<u8>> {
    let failed = |message: String| Error::Cuda { action: "compile the kernels", message };
    let text = |text: &str| CString::new(text).map_err(|error| failed(error.to_string()));
    let (source, target) = (text(source)?, text(&format!("--gpu-architecture=sm_{major}{minor}"))?);
    let options = [target.as_ptr(), c"--std=c++17".as_ptr(), c"--fmad=false".as_ptr()];
    // SAFETY: the library is NVRTC; each pointer is valid, and `output` has the size that it stated.
    let (status, output) = unsafe {
        let nvrtc = Nvrtc::load(library)?;
        let (mut program, mut size) = (ptr::null_mut(), 0);
        (nvrtc.nvrtcCreateProgram)(&mut program, source.as_ptr(), c"kernels.cu".as_ptr(), 0, ptr::null(), ptr::null());
        let status = (nvrtc.nvrtcCompileProgram)(program, options.len() as c_int, options.as_ptr());
        let (measure, read) = match status {
            0 => (nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN),
            _ => (nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog),
        };
        measure(program, &mut size);
        let mut output = vec![0u8; size];
        read(program, output.as_mut_ptr().cast());
        (nvrtc.nvrtcDestroyProgram)(&mut program);
        (status, output)
    };
    match status {
        0 => Ok(output),
        _ => Err(failed(format!(
            "NVRTC error {status}: {}",
            String::from_utf8_lossy(&output).trim_end_matches(['\0', '\n'])
        ))),
    }
}
