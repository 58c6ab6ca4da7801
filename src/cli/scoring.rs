//! The flags that `eval` and `compare` share.

use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::base::choice::Choice;
use crate::base::files;
use crate::base::terminal::{self, Outcome};
use crate::eval::{BoxSet, Condition, Findings, Gate, Kind, Measure, Verdict, read, spatial};
use crate::{Error, Result};

/// The headings of the help.
pub(super) const TRUTH: &str = "Truth and detections";
pub(super) const GATE: &str = "Gate";
const OUTPUT: &str = "Output";

/// `None` stands for positions in space.
type Scored = Option<Kind>;

fn kinds() -> impl TypedValueParser<Value = Scored> {
    let read = |name: String| (name != "3d").then(|| Kind::from_name(&name)).transpose();
    PossibleValuesParser::new(Kind::names().into_iter().chain(["3d"])).try_map(read)
}

/// The flags that say what is scored.
#[derive(clap::Args)]
pub(super) struct KindFlags {
    /// What is scored: boxes, masks, poses, oriented boxes or positions
    #[arg(long, default_value = "bbox", value_parser = kinds(), help_heading = TRUTH)]
    kind: Scored,
    /// With --kind keypoints, each point's standard deviation as a share of its object's size [default: COCO's for
    /// 17 points, and otherwise 1 over their number]
    #[arg(long, value_name = "S1,S2,...", value_delimiter = ',', value_parser = sigma, help_heading = TRUTH)]
    sigmas: Vec<f64>,
}

fn sigma(text: &str) -> Result<f64, &'static str> {
    text.trim().parse().ok().filter(|value: &f64| *value > 0.0 && value.is_finite()).ok_or("expected a number above 0")
}

impl KindFlags {
    /// `None` for positions in space.
    pub fn measure(&self) -> Result<Option<Measure>> {
        if self.kind != Some(Kind::Keypoints) && !self.sigmas.is_empty() {
            return Err(Error::Usage("--sigmas goes with --kind keypoints".into()));
        }
        Ok(self.kind.map(|kind| Measure { kind, sigmas: self.sigmas.clone() }))
    }
}

/// The flags that say where the truth is and how to read it.
#[derive(clap::Args)]
pub(super) struct TruthFlags {
    /// The topic with the truth, where its bag has several; may be repeated
    #[arg(long, value_name = "TOPIC", value_delimiter = ',', requires = "truth", help_heading = TRUTH)]
    pub truth_topic: Vec<String>,
    /// Names for the truth's numbered classes [default: classes.txt, *.names or data.yaml near YOLO files]
    #[arg(long, value_name = "FILE", requires = "truth", help_heading = TRUTH)]
    truth_labels: Option<PathBuf>,
}

impl TruthFlags {
    /// Reads the truth at `path`. In a bag, `other_topics` hold the detections and are not taken for it.
    pub fn read(&self, path: &Path, other_topics: &[String], measure: &Measure) -> Result<BoxSet> {
        let (topics, labels) = (&self.truth_topic, self.truth_labels.as_deref());
        read::truth(path, &read::Options { topics, other_topics, topic_flag: "--truth-topic", labels, measure })
    }

    /// The same for `--kind 3d`.
    pub fn read_positions(&self, path: &Path, others: &[String]) -> Result<spatial::Scenes> {
        if self.truth_labels.is_some() {
            tracing::warn!("--truth-labels does nothing with --kind 3d");
        }
        spatial::read(path, &spatial::TopicChoice { wanted: &self.truth_topic, others, flag: "--truth-topic" })
    }
}

/// The flags that say how results are judged and given.
#[derive(clap::Args)]
pub(super) struct OutputFlags {
    /// Exit with 4 unless each of these conditions on the figures of --json holds; may be repeated
    #[arg(long, value_name = "'FIGURE>=N,...'", help_heading = GATE)]
    require: Vec<String>,
    /// Let the gate pass although labelled frames or classes went unscored
    #[arg(long, help_heading = GATE)]
    allow_partial: bool,
    /// Print one JSON object instead of tables
    #[arg(long, help_heading = OUTPUT)]
    json: bool,
    /// Write an HTML report
    #[arg(long, value_name = "R.html", help_heading = OUTPUT)]
    report: Option<PathBuf>,
    /// Replace the report if it exists
    #[arg(long, help_heading = OUTPUT)]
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

    /// The conditions of `--require`, after `first`.
    pub fn gate(&self, first: Option<Condition>) -> Result<Option<Gate>> {
        let lists = self.require.iter().map(|text| Condition::list(text)).collect::<Result<Vec<_>>>()?;
        let gate = Gate::new(first.into_iter().chain(lists.concat()).collect(), self.allow_partial)?;
        if self.allow_partial && gate.is_none() {
            tracing::warn!("--allow-partial does nothing without --require");
        }
        Ok(gate)
    }

    /// Warns of the notes, prints the results, and writes the report. A failure of one does not lose the other.
    /// `rejected` is the number of frames and messages that could not be read.
    pub fn deliver(
        &self,
        findings: &dyn Findings,
        gate: Option<&Gate>,
        rejected: u64,
        report: impl FnOnce(Option<&Verdict>) -> String,
    ) -> Result<Outcome> {
        findings.notes().iter().for_each(|note| tracing::warn!("{note}"));
        let mut json = findings.json();
        let verdict = gate.map(|gate| gate.judge(&json, findings.unscored()));
        json["gate"] = serde_json::json!(verdict);
        let printed = match &verdict {
            _ if self.json => terminal::print(json),
            Some(verdict) => terminal::print(format_args!("{findings}\n\n{verdict}")),
            None => terminal::print(findings),
        };
        if let Some(path) = &self.report {
            files::write_atomically(path, &[report(verdict.as_ref()).as_bytes()])?;
            tracing::info!("wrote {}", path.display());
        }
        printed?;
        match verdict.filter(|verdict| !verdict.passed) {
            Some(Verdict { is_misnamed: true, failures, .. }) => Err(Error::Usage(failures.join("\n  "))),
            Some(Verdict { failures, .. }) => {
                failures.iter().for_each(|failure| tracing::error!("{failure}"));
                Ok(Outcome::GateFailed)
            }
            None if rejected > 0 => Ok(Outcome::SomeInputRejected),
            None => Ok(Outcome::Done),
        }
    }
}
