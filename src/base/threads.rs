//! Threads, their locks and their panics.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, JoinHandle};

use crate::{Error, Result};

/// Runs `body` on a new thread of this `name`. A system that has none to give is an error, not a panic.
pub(crate) fn spawn<T: Send + 'static>(name: &str, body: impl FnOnce() -> T + Send + 'static) -> Result<JoinHandle<T>> {
    let thread = Builder::new().name(name.into()).spawn(body);
    thread.map_err(|error| Error::Invalid(format!("cannot start a thread: {error}")))
}

/// Ignores poisoning: the thread that panicked reports that, and the others must still be able to stop.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The text that a panic carries.
#[cfg(feature = "ros")]
pub(crate) fn panic_text(payload: &(dyn std::any::Any + Send)) -> &str {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("no reason given")
}
