//! Publishes `/diagnostics`: one status for the detector, and one for each camera.

use std::time::Instant;

use r2r::diagnostic_msgs::msg::{DiagnosticArray, DiagnosticStatus, KeyValue};
use r2r::std_msgs::msg::Header;

use super::health::{Level, Trouble};
use super::ros::{Clock, failed, keep_last};
use super::shared::{ModelChoice, Shared, SharedState};
use super::state::State;
use crate::Result;
use crate::detector::lidar::LeftOut;

pub(super) struct Reporter {
    publisher: r2r::Publisher<DiagnosticArray>,
    clock: Clock,
    /// The node's full name, which begins each status's name.
    node_name: String,
}

/// A status's level, message and values.
type Report = (Level, String, Vec<(&'static str, String)>);

impl Reporter {
    pub fn new(node: &mut r2r::Node) -> Result<Self> {
        let node_name = node.fully_qualified_name().map_err(failed("name the node"))?;
        Ok(Self {
            publisher: node
                .create_publisher("/diagnostics", keep_last(10))
                .map_err(failed("advertise /diagnostics"))?,
            clock: Clock::of(node),
            node_name: node_name.trim_start_matches('/').into(),
        })
    }

    /// Says how things stand.
    pub fn publish(&self, shared: &Shared) {
        let locked = shared.lock();
        let mut reports = vec![("state".to_owned(), detector(&locked))];
        for (index, sensor) in shared.rig.sensors.iter().enumerate() {
            reports.push((format!("camera {}", sensor.name).trim_end().to_owned(), camera(shared, &locked, index)));
        }
        let hardware_id = locked.detector.as_ref().map_or("none", |detector| &detector.facts.description).to_owned();
        drop(locked);
        // r2r panics on a NUL, which a file or a message can put into a text.
        let clean = |text: String| text.replace('\0', "\\0");
        let status = reports.into_iter().map(|(title, (level, message, values))| DiagnosticStatus {
            level: level as u8,
            name: format!("{}: {title}", self.node_name),
            message: clean(message),
            hardware_id: hardware_id.clone(),
            values: values.into_iter().map(|(key, value)| KeyValue { key: key.into(), value: clean(value) }).collect(),
        });
        let header = Header { stamp: self.clock.now(), frame_id: String::new() };
        if let Err(error) = self.publisher.publish(&DiagnosticArray { header, status: status.collect() }) {
            tracing::warn!("cannot publish on /diagnostics: {error}");
        }
    }
}

fn detector(locked: &SharedState) -> Report {
    let wanted = locked.settings.model.display();
    let (mut level, state, detail) = match &locked.state {
        State::Unconfigured => (Level::Ok, "unconfigured", String::new()),
        State::Loading => (Level::Warn, "loading", wanted.to_string()),
        State::Building(progress) => (Level::Warn, "building", progress.clone()),
        State::Ready => (Level::Warn, "building", "subscribing to the cameras".into()),
        State::Inactive | State::Pausing | State::Closing => (Level::Ok, "inactive", String::new()),
        State::Finalized => (Level::Ok, "finalized", String::new()),
        State::Running if !locked.scheduler.enabled() => {
            (Level::Ok, "disabled", "frames are dropped until ~/enable is called".into())
        }
        State::Running | State::Stopping => (Level::Ok, "running", String::new()),
        State::Failed(fault) => (Level::Error, "failed", fault.clone()),
    };
    let model = locked.detector.as_ref().map_or(&locked.settings.model, |detector| &detector.choice.model);
    let mut values = vec![("state", state.to_owned()), ("model", model.display().to_string())];
    let mut message = if detail.is_empty() { state.into() } else { format!("{state}: {detail}") };
    if let Some(detector) = &locked.detector {
        values.push(("backend", detector.facts.backend.to_string()));
        values.push(("max_batch", detector.facts.max_batch.to_string()));
        values.push(("batches", locked.batches.ended.to_string()));
        values.push(("fallbacks", detector.facts.fallbacks.join(" | ")));
        if state == "running" {
            message = format!("running on {}", detector.facts.backend);
        }
        if detector.choice != ModelChoice::of(&locked.settings) {
            values.push(("next_model", wanted.to_string()));
            message += &format!(" | changing to {wanted}: {}", locked.opening.as_deref().unwrap_or("starting"));
        }
    }
    if let Some(failure) = &locked.failure {
        level = level.max(if locked.detector.is_some() { Level::Warn } else { Level::Error });
        message += &format!(" | {failure}");
    }
    (level, message, values)
}

fn camera(shared: &Shared, locked: &SharedState, index: usize) -> Report {
    let (counts, health) = (locked.scheduler.counts(index), &locked.health[index]);
    let mut values = vec![
        ("topic", shared.rig.sensors[index].input.resolved.clone()),
        ("received", counts.received.to_string()),
        ("processed", counts.processed.to_string()),
        ("dropped", counts.dropped.to_string()),
        ("rejected", counts.rejected.to_string()),
        ("pending", locked.scheduler.pending(index).to_string()),
    ];
    let lidar = shared.rig.sensors[index].locating.as_ref().and_then(|locating| locating.points.as_ref());
    values.extend(lidar.map(|_| ("rejected_sweeps", health.rejected_sweeps.to_string())));
    if shared.rig.sensors[index].scanning.is_some() {
        let LeftOut { points, pillars, .. } = health.left_out;
        values.extend([("points_left_out", points.to_string()), ("pillars_left_out", pillars.to_string())]);
    }
    values.extend(health.reliability.map(|reliability| ("reliability", reliability.to_string())));
    let latencies = ["latency_p50_ms", "latency_p99_ms"].into_iter().zip(health.percentiles().into_iter().flatten());
    values.extend(latencies.map(|(key, latency)| (key, format!("{:.3}", latency.as_secs_f64() * 1e3))));
    values.extend(health.latest(Trouble::Rejected).map(|text| ("last_rejection", text.to_owned())));
    let (level, troubles) = health.verdict(Instant::now());
    let message = match level {
        Level::Ok if !locked.throttles[index].is_enabled() => "not enabled".into(),
        Level::Ok if !matches!(locked.state, State::Running | State::Failed(_)) => "waiting for the detector".into(),
        Level::Ok if counts.received == 0 => "waiting for the first frame".into(),
        Level::Ok => "receiving".into(),
        _ => troubles,
    };
    (level, message, values)
}
