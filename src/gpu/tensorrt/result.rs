//! Sends TensorRT's log to `tracing`, and turns a failed call into an error in TensorRT's own words.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::panic::catch_unwind;
use std::sync::Mutex;

use super::sys;
use crate::{Error, Result};

thread_local! {
    /// The errors that were logged during the call that this thread is in.
    static ERRORS: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

/// The last error from one of TensorRT's own threads.
static STRAY: Mutex<Option<String>> = Mutex::new(None);

/// # Safety
/// `message` must be a C string.
pub(super) unsafe extern "C" fn log(severity: i32, message: *const c_char) {
    // SAFETY: the bridge passes on TensorRT's message, which is a C string that outlives the call.
    let message = unsafe { CStr::from_ptr(message) }.to_string_lossy();
    let message = message.trim_end();
    // A subscriber may panic, and that must not unwind into C++.
    _ = catch_unwind(|| match severity {
        ..=1 if ERRORS.with_borrow_mut(|errors| errors.as_mut().map(|all| all.push(message.into()))).is_some() => {
            tracing::debug!("TensorRT: {message}");
        }
        ..=1 => {
            tracing::error!("TensorRT: {message}");
            _ = STRAY.lock().map(|mut stray| *stray = Some(message.into()));
        }
        2 => tracing::warn!("TensorRT: {message}"),
        3 => tracing::debug!("TensorRT: {message}"),
        _ => tracing::trace!("TensorRT: {message}"),
    });
}

/// Makes a call to the bridge that returns false when it fails.
pub(super) fn attempt(action: &'static str, call: impl FnOnce() -> bool) -> Result<()> {
    let outer = ERRORS.replace(Some(Vec::new()));
    let succeeded = call();
    let mut errors = ERRORS.replace(outer).unwrap_or_default();
    errors.dedup();
    if succeeded {
        errors.iter().for_each(|message| tracing::warn!("TensorRT: {message}"));
        return Ok(());
    }
    errors.extend(STRAY.lock().ok().and_then(|mut stray| stray.take()));
    let message = if errors.is_empty() { "it gave no reason".into() } else { errors.join("\n  ") };
    Err(Error::TensorRt { action, message })
}

/// Makes a call to the bridge that returns null when it fails.
pub(super) fn create(action: &'static str, call: impl FnOnce() -> sys::Handle) -> Result<sys::Handle> {
    let mut handle = std::ptr::null_mut();
    let created = attempt(action, || {
        handle = call();
        !handle.is_null()
    });
    created.map(|()| handle)
}

/// Makes a call to the bridge that hands bytes to a sink.
pub(super) fn receive(action: &'static str, call: impl FnOnce(sys::Sink, *mut c_void) -> bool) -> Result<Vec<u8>> {
    unsafe extern "C" fn append(bytes: *mut c_void, data: *const c_void, size: usize) {
        if size > 0 {
            // SAFETY: `bytes` is the vector below, and the bridge hands over `size` bytes.
            unsafe { (*bytes.cast::<Vec<u8>>()).extend_from_slice(std::slice::from_raw_parts(data.cast(), size)) };
        }
    }
    let mut bytes = Vec::<u8>::new();
    attempt(action, || call(append, (&raw mut bytes).cast())).map(|()| bytes)
}

pub(super) fn c_string(text: impl AsRef<[u8]>) -> Result<CString> {
    let text = text.as_ref();
    CString::new(text).map_err(|_| Error::Invalid(format!("`{}` holds a zero byte", text.escape_ascii())))
}

pub(super) fn tensor_error(name: &str, problem: impl Into<String>) -> Error {
    Error::Tensor { name: name.into(), problem: problem.into() }
}

pub(super) fn shape_of(name: &str, axes: &[i64]) -> Result<sys::Shape> {
    sys::Shape::new(axes).ok_or_else(|| tensor_error(name, format!("the shape {axes:?} has more than 8 axes")))
}
