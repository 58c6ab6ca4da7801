//! The flags that `eval` and `compare` share.

use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::flags::SettingsFlags;
use crate::base::choice::Choice;
use crate::base::{files, terminal};
use crate::eval::{APPLIED_TO_STORED, BoxSet, Kind, Measure, read};
use crate::settings::Subject;
use crate::{Error, Result};

/// The settings that act on a model that is scored.
pub(super) const SCORED: &[Subject] =
    &[Subject::Model, Subject::Engine, Subject::Frames, Subject::Framing, Subject::Boxes, Subject::Tracks];

pub(super) fn warn_of_idle_for_stored(flags: &SettingsFlags) {
    flags.warn_unless("to stored detections", |definition| APPLIED_TO_STORED.contains(&definition.name));
}

/// Reads `--kind`.
pub(super) fn kinds() -> impl TypedValueParser<Value = Kind> {
    PossibleValuesParser::new(Kind::names()).try_map(|name| Kind::from_name(&name))
}

/// The flag that says how poses are compared.
#[derive(clap::Args)]
pub(super) struct SigmaFlag {
    /// With --kind keypoints, each point's standard deviation as a share of its object's size [default: COCO's for
    /// 17 points, and otherwise 1 over their number]
    #[arg(long, value_name = "S1,S2,...", value_delimiter = ',', value_parser = sigma)]
    sigmas: Vec<f64>,
}

fn sigma(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|value: &f64| *value > 0.0 && value.is_finite())
        .ok_or("expected a number above 0")
}

impl SigmaFlag {
    pub fn measure(&self, kind: Kind) -> Result<Measure> {
        if kind != Kind::Keypoints && !self.sigmas.is_empty() {
            return Err(Error::Usage("--sigmas goes with --kind keypoints".into()));
        }
        Ok(Measure { kind, sigmas: self.sigmas.clone() })
    }
}

/// The flags that say where the truth is and how to read it.
#[derive(clap::Args)]
pub(super) struct TruthFlags {
    /// The Detection2DArray topic with the truth, where its bag has several; may be repeated
    #[arg(long, value_name = "TOPIC", value_delimiter = ',', requires = "truth")]
    pub truth_topic: Vec<String>,
    /// Names for the truth's numbered classes [default: classes.txt, *.names or data.yaml near YOLO files]
    #[arg(long, value_name = "FILE", requires = "truth")]
    pub truth_labels: Option<PathBuf>,
}

impl TruthFlags {
    /// Reads the truth at `path`. In a bag, `other_topics` hold the detections and are not taken for it.
    pub fn read(&self, path: &Path, other_topics: &[String], measure: &Measure) -> Result<BoxSet> {
        let (topics, labels) = (&self.truth_topic, self.truth_labels.as_deref());
        read::truth(
            path,
            &read::Options { topics, other_topics, topic_flag: "--truth-topic", labels, measure },
        )
    }
}

/// The flags that say how results are given.
#[derive(clap::Args)]
pub(super) struct OutputFlags {
    /// Print one JSON object instead of tables
    #[arg(long)]
    json: bool,
    /// Write an HTML report
    #[arg(long, value_name = "R.html")]
    report: Option<PathBuf>,
    /// Replace the report if it exists
    #[arg(long)]
    force: bool,
}

impl OutputFlags {
    /// Refuses, before any work is done, a report that cannot be written, or would replace a file unasked,
    /// or one of `inputs` at all.
    pub fn check<'a>(&self, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
        let Some(report) = &self.report else { return Ok(()) };
        let real = |path: &Path| path.canonicalize().ok();
        if report.exists() && inputs.into_iter().any(|input| real(input) == real(report)) {
            return Err(Error::file(report, "is an input, and is never replaced"));
        }
        files::check_replaceable(report, self.force)?;
        files::temporary_beside(report).map(drop)
    }

    /// Warns of the notes, prints the results, and writes the report. A failure of one does not lose the other.
    pub fn deliver(
        &self,
        notes: &[String],
        tables: &dyn std::fmt::Display,
        json: impl FnOnce() -> serde_json::Value,
        report: impl FnOnce() -> String,
    ) -> Result<()> {
        notes.iter().for_each(|note| tracing::warn!("{note}"));
        let printed = if self.json { terminal::print(json()) } else { terminal::print(tables) };
        if let Some(path) = &self.report {
            files::write_atomically(path, &[report().as_bytes()])?;
            tracing::info!("wrote {}", path.display());
        }
        printed
    }
}
