//! The detector's time for a frame.

use crate::base::statistics::{mean, percentile};

/// In milliseconds.
#[derive(Debug, Clone, serde::Serialize)]
pub(super) struct Latency {
    pub mean: f64,
    pub p50: f64,
    pub p99: f64,
    /// From 0 to 100.
    #[serde(skip)]
    pub percentiles: Vec<f64>,
}

impl Latency {
    /// `None` if there are no times.
    pub fn of(milliseconds: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut times: Vec<f64> = milliseconds.into_iter().collect();
        let mean = mean(times.iter().copied())?;
        let percentiles: Vec<f64> = (0..=100).map(|percent| percentile(&mut times, percent)).collect::<Option<_>>()?;
        Some(Self { mean, p50: percentiles[50], p99: percentiles[99], percentiles })
    }
}
