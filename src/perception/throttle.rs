//! Decides by their stamps which of a camera's frames run: `enabled` and `max_rate_hz`.

use crate::Settings;

/// A frame may come this much before it is due, or a tenth of the period if that is less, since stamps jitter.
const EARLY_NS: i64 = 5_000_000;

#[derive(Debug, Clone, Default)]
pub(crate) struct Throttle {
    is_enabled: bool,
    period_ns: Option<i64>,
    last_ns: Option<i64>,
    /// When the next frame may run.
    due_ns: Option<i64>,
    has_warned: bool,
}

impl Throttle {
    /// For a camera with these settings of its `own`.
    pub fn new(own: &Settings) -> Self {
        let mut throttle = Self::default();
        throttle.configure(own);
        throttle
    }

    pub fn configure(&mut self, own: &Settings) {
        let period_ns = own.max_rate_hz.map(|rate| (1e9 / rate) as i64);
        self.due_ns = self.due_ns.filter(|_| period_ns == self.period_ns);
        (self.is_enabled, self.period_ns) = (own.enabled, period_ns);
    }

    pub fn is_enabled(&self) -> bool {
        self.is_enabled
    }

    /// Whether the frame that `camera` took at this time runs.
    pub fn admits(&mut self, time_ns: i64, camera: &str) -> bool {
        let last_ns = self.last_ns.replace(time_ns);
        let Some(period_ns) = self.period_ns.filter(|_| self.is_enabled) else { return self.is_enabled };
        if last_ns == Some(time_ns) && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!("{camera}: max_rate_hz does not hold back frames whose stamps do not advance");
        }
        // After a jump back in time, the count starts again.
        let due_ns = self.due_ns.filter(|_| last_ns < Some(time_ns)).unwrap_or(time_ns);
        let late_ns = time_ns.saturating_sub(due_ns);
        if late_ns < -EARLY_NS.min(period_ns / 10) {
            return false;
        }
        // Counting from when a frame was due keeps the mean rate, whatever the camera's own is.
        self.due_ns = Some(if late_ns < period_ns { due_ns } else { time_ns }.saturating_add(period_ns));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admitted(max_rate_hz: f64, stamps_ms: impl IntoIterator<Item = i64>) -> Vec<i64> {
        let mut throttle = Throttle::new(&Settings { max_rate_hz: Some(max_rate_hz), ..Settings::default() });
        stamps_ms.into_iter().filter(|ms| throttle.admits(ms * 1_000_000, "camera")).collect()
    }

    #[test]
    fn the_mean_rate_is_the_limit_whatever_the_cameras_own_rate_and_jitter() {
        let at_30_hz = || (0..300).map(|frame| frame * 100 / 3 + [0, 2, -2, 1][frame as usize % 4]);
        let counts = [1.0, 7.0, 10.0, 20.0, 30.0, 500.0].map(|rate| admitted(rate, at_30_hz()).len());
        assert_eq!(counts, [10, 70, 100, 200, 300, 300]);
    }

    #[test]
    fn a_pause_earns_no_burst_and_a_jump_back_holds_nothing_up() {
        assert_eq!(admitted(10.0, [0, 50, 900, 950, 1000, 20, 70, 120]), [0, 900, 1000, 20, 120]);
        assert_eq!(admitted(1e-300, [0, 9_000_000_000, 5]), [0, 5]);
    }

    #[test]
    fn stamps_that_stand_still_do_not_silence_the_camera() {
        assert_eq!(admitted(10.0, [0; 4]).len(), 4);
    }
}
