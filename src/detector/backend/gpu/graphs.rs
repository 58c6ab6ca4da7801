//! Two uses of CUDA graphs that every GPU runner has.

use std::time::{Duration, Instant};

use crate::Result;
use crate::detector::backend::runner::median_time;
use crate::gpu::cuda::Stream;

/// `None` for an engine that cannot be captured.
pub(crate) fn capture_or_warn<T>(capture: impl FnOnce() -> Result<T>) -> Option<T> {
    let warn =
        |error: &_| tracing::warn!("the engine cannot be captured in a CUDA graph, so it is enqueued plainly: {error}");
    capture().inspect_err(warn).ok()
}

/// The time of the work that `enqueue` puts on `stream`. It runs many times in one graph, so that the cost of a launch
/// does not count.
pub(crate) fn time_step(stream: &Stream, mut enqueue: impl FnMut() -> Result<()>) -> Result<Duration> {
    const REPEATS: u32 = 10;
    let mut repeated = || (0..REPEATS).try_for_each(|_| enqueue());
    let graph = stream.capture(&mut repeated).ok();
    median_time(|| {
        let start = Instant::now();
        match &graph {
            // SAFETY: the graph does only what `enqueue` does, and has ended before that is given back.
            Some(graph) => unsafe { graph.launch(stream) }?,
            None => repeated()?,
        }
        stream.synchronize().map(|()| start.elapsed() / REPEATS)
    })
}
