//! What every back end does once it is open.

use std::sync::Arc;
use std::time::Duration;

use crate::base::statistics::percentile;
use crate::data::crop::Crop;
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

/// One picture of a network's batch: a frame, or a tile of it.
#[derive(Clone)]
pub(crate) struct BatchItem {
    /// The index of its frame. The items of one frame follow each other, and share its upload.
    pub frame: usize,
    pub crop: Crop,
    /// Within a batch, they differ only in their thresholds and in `max_detections`.
    pub rules: Arc<Rules>,
}

impl BatchItem {
    /// One for each of `frames`, as it is.
    pub fn wholes(frames: &[Frame<'_>], rules: Rules) -> Vec<Self> {
        let rules = Arc::new(rules);
        let whole = |(frame, pixels): (usize, &Frame<'_>)| Self {
            frame,
            crop: Crop::whole(pixels.size()),
            rules: rules.clone(),
        };
        frames.iter().enumerate().map(whole).collect()
    }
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

    /// Starts 1 to `max_batch` items. Fewer than [`IN_FLIGHT`] batches must be in flight.
    fn submit(&mut self, frames: &[Frame<'_>], items: &[BatchItem], lifetime: Lifetime) -> Result<()>;

    /// Whether so many calls of `collect` would all return at once.
    fn has_done(&self, batches: usize) -> bool;

    /// Waits for the oldest batch, and hands over what is left of each of its items after NMS. An item may get
    /// as many boxes as any in the batch asks for.
    fn collect(&mut self, each: &mut dyn FnMut(usize, Kept<'_>)) -> Result<()>;

    /// Runs one batch, with none in flight, for a self-check.
    fn raw_outputs(&mut self, frames: &[Frame<'_>]) -> Result<RawOutputs>;

    /// Times each stage of one item, with none in flight.
    fn stages(&mut self, frame: &Frame<'_>, item: &BatchItem) -> Result<Stages>;
}

/// The median of the times that `run` reports within about a quarter of a second, and at least five runs.
pub(crate) fn median_time(mut run: impl FnMut() -> Result<Duration>) -> Result<Duration> {
    let (start, mut times) = (std::time::Instant::now(), Vec::new());
    while times.len() < 5 || (times.len() < 200 && start.elapsed() < Duration::from_millis(250)) {
        times.push(run()?);
    }
    Ok(percentile(&mut times, 50).unwrap_or_default())
}
