//! What every back end does once it is open.

use std::time::Duration;

use crate::base::statistics::percentile;
use crate::detector::reference::Kept;
use crate::{Frame, Result, Rules};

/// The number of batches that may be submitted and not yet collected.
pub(crate) const IN_FLIGHT: usize = 2;

/// How long the frames of a batch stay where they are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lifetime {
    UntilSubmitted,
    UntilCollected,
}

/// For each frame of a batch, the values of each output that the head reads.
pub(crate) type RawOutputs = Vec<Vec<Vec<f32>>>;

/// The name and the time of each stage of one frame.
pub(crate) type Stages = Vec<(&'static str, Duration)>;

/// A loaded network with its preprocessing, decoding and NMS.
pub(crate) trait Runner: Send {
    /// The library and hardware in use, for people.
    fn description(&self) -> String;

    fn max_batch(&self) -> usize;

    /// Starts 1 to `max_batch` frames. Fewer than [`IN_FLIGHT`] batches must be in flight.
    fn submit(&mut self, frames: &[Frame<'_>], rules: &Rules, lifetime: Lifetime) -> Result<()>;

    /// Whether `collect` would return at once.
    fn is_done(&self) -> bool;

    /// Waits for the oldest batch, and hands over what is left of each of its frames after NMS.
    fn collect(&mut self, each: &mut dyn FnMut(usize, Kept<'_>)) -> Result<()>;

    /// Runs one batch, with none in flight, for a self-check.
    fn raw_outputs(&mut self, frames: &[Frame<'_>]) -> Result<RawOutputs>;

    /// Times each stage of one frame, with none in flight.
    fn stages(&mut self, frame: &Frame<'_>, rules: &Rules) -> Result<Stages>;
}

/// The median of the times that `run` reports within about a quarter of a second, and at least five runs.
pub(crate) fn median_time(mut run: impl FnMut() -> Result<Duration>) -> Result<Duration> {
    let (start, mut times) = (std::time::Instant::now(), Vec::new());
    while times.len() < 5 || (times.len() < 200 && start.elapsed() < Duration::from_millis(250)) {
        times.push(run()?);
    }
    Ok(percentile(&mut times, 50).unwrap_or_default())
}
