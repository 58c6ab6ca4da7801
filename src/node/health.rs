//! How one camera is doing, and the sentence that diagnostics say about it. It reads no clock.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::base::statistics::percentile;
use crate::detector::lidar::LeftOut;
use crate::settings::Reliability;

/// The levels of `DiagnosticStatus`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    Ok = 0,
    Warn = 1,
    Error = 2,
}

/// The frames that the latency percentiles cover.
const LATENCY_WINDOW: usize = 300;
/// How long a passing trouble stays in the diagnostics, so that a report at 1 Hz shows it.
const SHOWN_FOR: Duration = Duration::from_secs(3);
/// How long every frame must be over the time budget before that is an error.
const OVER_BUDGET_FOR: Duration = Duration::from_secs(3);
/// In one such period, the log takes each text once, and only so many texts.
const LOG_PERIOD: Duration = Duration::from_secs(10);
const LOGGED_TEXTS: usize = 8;

/// A kind of trouble that comes with single frames.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trouble {
    Rejected,
    Overflow,
    OverBudget,
    Unlocated,
    Impossible,
    RejectedSweep,
    Unfused,
    Doubt,
    BadTransform,
}

#[derive(Debug, Default)]
pub(crate) struct Health {
    /// Why no frame arrives.
    pub silence: Option<String>,
    /// Why an input other than the images does not arrive, or only some images do.
    pub shortfall: Option<String>,
    /// The reliability that the subscription has now.
    pub reliability: Option<Reliability>,
    /// How many of its lidar's point clouds could not be read.
    pub rejected_sweeps: u64,
    /// What did not fit within a lidar model's limits, so far.
    pub left_out: LeftOut,
    /// For each [`Trouble`], its latest case.
    troubles: [Option<(Instant, String)>; 9],
    latencies: VecDeque<Duration>,
    over_budget_since: Option<Instant>,
    budget_is_broken: bool,
    logged: Vec<(Instant, String)>,
}

impl Health {
    /// Records a trouble, and says whether it is worth a line in the log.
    pub fn note(&mut self, trouble: Trouble, text: &str, now: Instant) -> bool {
        self.troubles[trouble as usize] = Some((now, text.to_owned()));
        self.logged.retain(|(when, _)| now - *when < LOG_PERIOD);
        let is_news = self.logged.len() < LOGGED_TEXTS && self.logged.iter().all(|(_, logged)| logged != text);
        if is_news {
            self.logged.push((now, text.to_owned()));
        }
        is_news
    }

    /// The latest case of `trouble`, however long ago.
    pub fn latest(&self, trouble: Trouble) -> Option<&str> {
        self.troubles[trouble as usize].as_ref().map(|(_, text)| text.as_str())
    }

    /// Records the time that a frame took from its arrival to its published result.
    pub fn record_latency(&mut self, latency: Duration, budget_ms: Option<f64>, now: Instant) {
        if self.latencies.len() == LATENCY_WINDOW {
            self.latencies.pop_front();
        }
        self.latencies.push_back(latency);
        let taken_ms = latency.as_secs_f64() * 1e3;
        let Some(budget_ms) = budget_ms.filter(|&budget_ms| taken_ms > budget_ms) else {
            (self.over_budget_since, self.budget_is_broken) = (None, false);
            return;
        };
        self.budget_is_broken = now - *self.over_budget_since.get_or_insert(now) >= OVER_BUDGET_FOR;
        let text = format!("over the time budget: a frame took {taken_ms:.1} ms of {budget_ms} ms");
        self.troubles[Trouble::OverBudget as usize] = Some((now, text));
    }

    /// The median and the 99th percentile of the recent latencies.
    pub fn percentiles(&self) -> Option<[Duration; 2]> {
        let mut latencies: Vec<_> = self.latencies.iter().copied().collect();
        Some([percentile(&mut latencies, 50)?, percentile(&mut latencies, 99)?])
    }

    /// The level, and all that is wrong now. The text is empty when nothing is.
    pub fn verdict(&self, now: Instant) -> (Level, String) {
        let recent =
            |trouble: &'_ Option<(Instant, String)>| trouble.as_ref().is_some_and(|(when, _)| now - *when < SHOWN_FOR);
        let passing = self.troubles.iter().filter(|trouble| recent(trouble)).flatten().map(|(_, text)| text);
        let texts: Vec<&str> = self.silence.iter().chain(&self.shortfall).chain(passing).map(String::as_str).collect();
        let lasting = self.budget_is_broken && recent(&self.troubles[Trouble::OverBudget as usize]);
        let level = match (self.silence.is_some() || lasting, texts.is_empty()) {
            (true, _) => Level::Error,
            (false, false) => Level::Warn,
            (false, true) => Level::Ok,
        };
        (level, texts.join(" | "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn time_budget_warns_then_errs_then_recovers() {
        let (mut health, start) = (Health::default(), Instant::now());
        let mut level_after = |at_ms: u32, latency_ms: u32| {
            health.record_latency(MS * latency_ms, Some(10.0), start + MS * at_ms);
            health.verdict(start + MS * at_ms).0
        };
        let levels =
            [(0, 9), (100, 11), (2000, 11), (3200, 11), (3300, 9), (6300, 9)].map(|(at, ms)| level_after(at, ms));
        assert_eq!(levels, [Level::Ok, Level::Warn, Level::Warn, Level::Error, Level::Warn, Level::Ok]);
    }

    #[test]
    fn percentiles_cover_only_recent_frames() {
        let mut health = Health::default();
        assert_eq!(health.percentiles(), None);
        for ms in std::iter::repeat_n(9999, 50).chain(1..=300) {
            health.record_latency(MS * ms, None, Instant::now());
        }
        assert_eq!(health.percentiles(), Some([MS * 150, MS * 297]));
    }

    #[test]
    fn flood_of_bad_frames_does_not_flood_the_log() {
        let (mut health, start) = (Health::default(), Instant::now());
        let mut logged = |frames: std::ops::Range<u32>, texts: u32| {
            frames.filter(|n| health.note(Trouble::Rejected, &(n % texts).to_string(), start + MS * *n)).count()
        };
        assert_eq!(logged(0..15_000, 2), 4);
        assert_eq!(logged(30_000..39_000, 1000), LOGGED_TEXTS);
    }
}
