//! Counts frames, and shows how far a run is: as a bar on a terminal, else as a line now and then.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::Error;
use crate::base::terminal::Outcome;

const LINE_PERIOD: Duration = Duration::from_secs(10);
/// A camera whose every frame is bad would bury all else.
const MAX_WARNINGS: u64 = 100;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Tally {
    pub processed: u64,
    /// Frames, and parts of inputs, that could not be read.
    pub rejected: u64,
    pub interrupted: bool,
}

impl Tally {
    pub fn outcome(&self) -> Outcome {
        match self {
            Self { interrupted: true, .. } => Outcome::Failed,
            Self { rejected: 0, .. } => Outcome::Done,
            _ => Outcome::SomeInputRejected,
        }
    }
}

/// Logs the rejection with this `number`, counted from 1.
pub(super) fn warn_of_rejection(number: u64, error: &Error) {
    match number {
        ..MAX_WARNINGS => tracing::warn!("{error}"),
        MAX_WARNINGS => tracing::warn!("{error}\n  further ones are shown with TRT_DETECTOR_LOG=debug"),
        _ => tracing::debug!("{error}"),
    }
}

pub(super) struct FrameCounter {
    tally: Tally,
    /// The frames that `enabled` and `max_rate_hz` left out.
    skipped: u64,
    bar: ProgressBar,
    last_line: Instant,
}

impl FrameCounter {
    pub fn new(total: Option<u64>, no_bar: bool) -> Self {
        let target = if no_bar { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr() };
        let template = match total {
            Some(_) => "{wide_bar} {pos}/{len} frames, {per_sec:0}, {eta} left",
            None => "{spinner} {pos} frames, {per_sec:0}",
        };
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::with_draw_target(total, target).with_style(style).with_finish(ProgressFinish::AndClear);
        Self { tally: Tally::default(), skipped: 0, bar, last_line: Instant::now() }
    }

    pub fn advance(&mut self, frames: u64) {
        self.tally.processed += frames;
        self.bar.inc(frames);
        if self.bar.is_hidden() && self.last_line.elapsed() >= LINE_PERIOD {
            self.last_line = Instant::now();
            let total = self.bar.length().map(|total| format!(" of {total}")).unwrap_or_default();
            tracing::info!("{}{total} frames so far", self.tally.processed);
        }
    }

    pub fn skip(&mut self) {
        self.skipped += 1;
        self.bar.inc(1);
    }

    pub fn reject(&mut self, error: &Error) {
        self.tally.rejected += 1;
        self.bar.suspend(|| warn_of_rejection(self.tally.rejected, error));
    }

    pub fn finish(self, interrupted: bool) -> Tally {
        let (Tally { processed, rejected, .. }, seconds) = (self.tally, self.bar.elapsed().as_secs_f64());
        self.bar.finish_and_clear();
        if self.skipped > 0 {
            tracing::info!("{} frames were left out by enabled or max_rate_hz", self.skipped);
        }
        tracing::info!(
            "{processed} processed, {rejected} rejected, in {seconds:.3} s ({:.1} frames/s){}",
            processed as f64 / seconds,
            if interrupted { ": interrupted" } else { "" }
        );
        Tally { interrupted, ..self.tally }
    }
}
