//! What every evaluation and comparison gives, whether of boxes in pictures or of positions in space.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::iter::Sum;

use serde_json::{Map, Value, json};

use super::bootstrap::Ranked;
use super::provenance::Provenance;
use super::table::{Table, figure};

/// Its `Display` is the tables for a terminal.
pub(crate) trait Findings: Display {
    fn json(&self) -> Value;

    /// What the reader must know to trust the figures.
    fn notes(&self) -> &[String];

    fn unscored(&self) -> Unscored;

    fn conclusion(&self) -> Conclusion;

    /// The detections and the truth.
    fn sources(&self) -> Vec<Source<'_>>;
}

/// What was labelled and is in no figure. With no truth, it is the frames that only one side has.
#[derive(Debug, Default, serde::Serialize)]
pub(crate) struct Unscored {
    pub(super) frames: usize,
    pub(super) classes: BTreeSet<String>,
}

impl Unscored {
    /// For two sides that were scored on the same frames.
    pub(super) fn with_classes_of(mut self, other: Self) -> Self {
        self.classes.extend(other.classes);
        self
    }
}

/// The findings in a few sentences.
pub(crate) struct Conclusion {
    pub(super) headline: String,
    pub(super) sentences: Vec<String>,
    /// The classes to look at first.
    pub(super) classes: Option<Table>,
}

impl Display for Conclusion {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.", self.headline)?;
        self.sentences.iter().try_for_each(|sentence| write!(f, "\n{sentence}"))?;
        self.classes.iter().try_for_each(|table| write!(f, "\n\n{table}"))
    }
}

pub(crate) struct Source<'a> {
    /// Such as `Truth`.
    pub(super) role: &'static str,
    pub(super) title: String,
    pub(super) provenance: &'a Provenance,
}

/// What became of the objects and the boxes at one threshold.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Counts {
    pub found: usize,
    pub missed: usize,
    pub false_alarms: usize,
}

impl Counts {
    pub const HEADING: [&str; 5] = ["found", "missed", "false alarms", "precision", "recall"];

    pub fn objects(&self) -> usize {
        self.found + self.missed
    }

    /// `None` where there is no box.
    pub fn precision(&self) -> Option<f64> {
        Some(self.found as f64 / (self.found + self.false_alarms) as f64).filter(|share| share.is_finite())
    }

    /// `None` where there is no object.
    pub fn recall(&self) -> Option<f64> {
        Some(self.found as f64 / self.objects() as f64).filter(|share| share.is_finite())
    }

    /// In the order of [`Self::HEADING`].
    pub fn cells(&self) -> Vec<String> {
        let counts = [self.found, self.missed, self.false_alarms].map(|count| count.to_string());
        [&counts[..], &[self.precision(), self.recall()].map(figure)].concat()
    }

    pub fn json(&self) -> Value {
        json!({"found": self.found, "missed": self.missed, "false_alarms": self.false_alarms,
            "precision": self.precision(), "recall": self.recall()})
    }
}

impl Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, one| Self {
            found: sum.found + one.found,
            missed: sum.missed + one.missed,
            false_alarms: sum.false_alarms + one.false_alarms,
        })
    }
}

/// One detector against the truth, in the terms that all kinds of scores share.
pub(super) struct Overview<'a> {
    pub frames: usize,
    /// Whether they are known to come from a bag or a video.
    pub is_recording: bool,
    /// `None` where the scored frames have no objects.
    pub ap: Option<f64>,
    /// Says which boxes the counts are of, as in `At the threshold 0.25`.
    pub counted: String,
    /// Those that have truth.
    pub classes: Vec<ClassOverview<'a>>,
    /// All its figures.
    pub json: Value,
}

pub(super) struct ClassOverview<'a> {
    pub name: &'a str,
    pub ap: f64,
    pub counts: Counts,
    pub ranked: &'a Ranked,
}

/// How many classes a conclusion names.
pub(super) const CLASSES_NAMED: usize = 5;

impl Overview<'_> {
    pub fn counts(&self) -> Counts {
        self.classes.iter().map(|class| class.counts).sum()
    }

    pub fn conclusion(&self) -> Conclusion {
        let counts @ Counts { found, false_alarms, .. } = self.counts();
        let (counted, objects, precision, recall) =
            (&self.counted, counts.objects(), figure(counts.precision()), figure(counts.recall()));
        let mut weakest: Vec<_> = self.classes.iter().filter(|class| class.counts.missed > 0).collect();
        weakest.sort_by_key(|class| std::cmp::Reverse(class.counts.missed));
        let row =
            |class: &&ClassOverview<'_>| [vec![class.name.into(), figure(class.ap)], class.counts.cells()].concat();
        let heading = [&["most missed", "AP"][..], &Counts::HEADING].concat();
        Conclusion {
            headline: self.ap.map_or("There is no AP".into(), |ap| format!("AP is {ap:.3}")),
            sentences: vec![format!(
                "{counted}, {found} of {objects} objects are found (recall {recall}), with {false_alarms} false alarms \
                 (precision {precision})."
            )],
            classes: (!weakest.is_empty())
                .then(|| Table::new(1, &heading, weakest.iter().take(CLASSES_NAMED).map(row))),
        }
    }
}

/// One object with the entries of all those `parts` that are objects.
pub(super) fn merged(parts: impl IntoIterator<Item = Value>) -> Value {
    let entries = parts.into_iter().filter_map(|part| if let Value::Object(part) = part { Some(part) } else { None });
    entries.flatten().collect::<Map<_, _>>().into()
}
