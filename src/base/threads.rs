//! Starts threads.

use std::thread::{Builder, JoinHandle};

use crate::{Error, Result};

/// Runs `body` on a new thread of this `name`. A system that has none to give is an error, not a panic.
pub(crate) fn spawn<T: Send + 'static>(
    name: &str,
    body: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    let thread = Builder::new().name(name.into()).spawn(body);
    thread.map_err(|error| Error::Invalid(format!("cannot start a thread: {error}")))
}
