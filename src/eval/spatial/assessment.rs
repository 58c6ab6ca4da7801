//! One set of positions against the truth, with every figure.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::{Value, json};

use super::super::bootstrap::Ranked;
use super::super::findings::{ClassOverview, Conclusion, Counts, Findings, Overview, Source, Unscored, merged};
use super::super::latency::Latency;
use super::super::notes::listing;
use super::super::table::{Table, figure, latency_table};
use super::align::{self, Pair};
use super::scenes::{ClassKey, Scenes};
use super::score::{self, BAND, COUNTED, DISTANCES, Errors, Fate};
use crate::io::bag::Bag;
use crate::{Error, Result};

struct ClassScores {
    name: String,
    counts: Counts,
    /// At each of [`DISTANCES`].
    precisions: [f64; 4],
    ranked: Ranked,
}

fn ap_of(precisions: [f64; 4]) -> f64 {
    precisions.iter().sum::<f64>() / DISTANCES.len() as f64
}

/// A detection, or an object that was missed.
pub(in crate::eval) struct Placed {
    pub class: String,
    /// Metres to the right, and ahead.
    pub at: [f64; 2],
    pub fate: Fate,
}

pub(in crate::eval) struct FrameFates {
    pub name: String,
    pub placed: Vec<Placed>,
}

impl FrameFates {
    pub fn count(&self, fate: Fate) -> usize {
        self.placed.iter().filter(|one| one.fate == fate).count()
    }

    pub fn mistakes(&self) -> usize {
        self.placed.len() - self.count(Fate::Found)
    }
}

pub(crate) struct Assessment<'a> {
    /// The truth and the detections.
    pub(super) sets: [&'a Scenes; 2],
    pub(in crate::eval) frames: Vec<FrameFates>,
    /// Never empty.
    classes: Vec<ClassScores>,
    bands: BTreeMap<u32, Errors>,
    all: Errors,
    pub(in crate::eval) latency: Option<Latency>,
    notes: Vec<String>,
}

impl<'a> Assessment<'a> {
    /// `with_tf` are bags whose transforms may be used.
    pub fn new(truth: &'a Scenes, found: &'a Scenes, with_tf: &[Bag]) -> Result<Self> {
        let (pairs, notes) = align::align([truth, found], with_tf)?;
        Self::of([truth, found], &pairs, notes)
    }

    pub(super) fn of(
        sets @ [truth, found]: [&'a Scenes; 2],
        pairs: &[Pair<'_>],
        mut notes: Vec<String>,
    ) -> Result<Self> {
        let name = |key: i64| if truth.is_stamped { format!("stamp {key}") } else { format!("frame {key}") };
        let mut frames: Vec<_> =
            pairs.iter().map(|pair| FrameFates { name: name(pair.key), placed: Vec::new() }).collect();
        let (mut classes, mut bands, mut all) = (Vec::new(), BTreeMap::new(), Errors::default());
        let (mut unscored, once) = (score::by_class(pairs), vec![1; pairs.len()]);
        let labelled: BTreeSet<_> = pairs.iter().flat_map(|pair| &pair.truth).map(|object| object.class).collect();
        for name in labelled {
            // A class that has two names goes by the first.
            let Some(own) = unscored.remove(&ClassKey::of(name)) else { continue };
            let mut counts = Counts::default();
            let ranked = score::rank(&own, |frame, one, fate| {
                frames[frame as usize].placed.push(Placed { class: name.into(), at: one.at.into(), fate });
                *match fate {
                    Fate::Found => &mut counts.found,
                    Fate::Missed => &mut counts.missed,
                    Fate::FalseAlarm => &mut counts.false_alarms,
                } += 1;
            });
            let precisions = score::average_precisions(&ranked, &once).unwrap_or_default();
            score::add_errors(&own, &mut bands, &mut all);
            classes.push(ClassScores { name: name.into(), counts, precisions, ranked });
        }
        if classes.is_empty() {
            return Err(Error::Invalid(format!("{} has no objects to score", truth.title)));
        }
        let reported: BTreeSet<_> = pairs.iter().flat_map(|pair| &pair.found).map(|object| object.class).collect();
        let unlabelled: Vec<_> =
            reported.into_iter().filter(|name| unscored.contains_key(&ClassKey::of(name))).collect();
        if !unlabelled.is_empty() {
            notes.push(listing(&format!("classes that {} lacks are left out", truth.title), &unlabelled));
        }
        Ok(Self { sets, frames, classes, bands, all, latency: Latency::of(found.milliseconds.clone()), notes })
    }

    /// The means over the classes of the truth.
    fn precisions(&self) -> [f64; 4] {
        let sum = |at: usize| self.classes.iter().map(|class| class.precisions[at]).sum::<f64>();
        std::array::from_fn(|at| sum(at) / self.classes.len() as f64)
    }

    fn counts(&self) -> Counts {
        self.classes.iter().map(|class| class.counts).sum()
    }

    pub(super) fn overview(&self) -> Overview<'_> {
        let classes = self.classes.iter().map(|ClassScores { name, counts, precisions, ranked }| ClassOverview {
            name,
            ap: ap_of(*precisions),
            counts: *counts,
            ranked,
        });
        Overview {
            frames: self.frames.len(),
            is_recording: self.sets.iter().any(|set| set.is_stamped),
            ap: Some(ap_of(self.precisions())),
            counted: format!("Within {} m", DISTANCES[COUNTED]),
            classes: classes.collect(),
            json: self.json(),
        }
    }

    /// The median distance between centres, in metres.
    pub(super) fn median_error(&self) -> Option<f64> {
        self.all.figures()[1]
    }

    pub(in crate::eval) fn error_table(&self) -> Table {
        let range = |band: u32| format!("{} to {} m", f64::from(band) * BAND, (f64::from(band) + 1.0) * BAND);
        let bands = self.bands.iter().map(|(band, errors)| (range(*band), errors)).chain([("all".into(), &self.all)]);
        let row = |(name, errors): (String, &Errors)| {
            [&[name, errors.objects.to_string(), errors.distances.len().to_string()][..], &errors.figures().map(figure)]
                .concat()
        };
        Table::new(
            1,
            &["range", "objects", "paired", "mean error", "median", "90th percentile", "too far by"],
            bands.map(row),
        )
    }

    pub(in crate::eval) fn class_table(&self) -> Table {
        let row = |name: &str, counts: Counts, precisions: [f64; 4]| {
            let first = [name.into(), counts.objects().to_string(), figure(ap_of(precisions))];
            [&first[..], &precisions.map(figure), &counts.cells()].concat()
        };
        let rows = self.classes.iter().map(|class| row(&class.name, class.counts, class.precisions));
        let heading =
            [&["class", "objects", "AP", "at 0.5 m", "at 1 m", "at 2 m", "at 4 m"][..], &Counts::HEADING].concat();
        Table::new(1, &heading, rows.chain([row("all", self.counts(), self.precisions())]))
    }
}

impl Findings for Assessment<'_> {
    fn json(&self) -> Value {
        let figures = |precisions: [f64; 4], counts: Counts| {
            let by_distance: Value = DISTANCES.iter().map(f64::to_string).zip(precisions).collect();
            merged([json!({"AP": ap_of(precisions), "AP_by_distance": by_distance}), counts.json()])
        };
        let class = |ClassScores { name, counts, precisions, ranked }: &ClassScores| {
            let own = json!({"name": name, "objects": counts.objects(), "detections": ranked.detections.len()});
            merged([figures(*precisions, *counts), own])
        };
        let errors = |errors: &Errors| {
            let [mean, median, p90, bias] = errors.figures();
            json!({"objects": errors.objects, "found": errors.distances.len(), "mean": mean, "median": median,
                "p90": p90, "bias": bias})
        };
        let band = |(&band, own): (&u32, &Errors)| {
            merged([errors(own), json!({"from": f64::from(band) * BAND, "to": (f64::from(band) + 1.0) * BAND})])
        };
        let rest = json!({
            "kind": "3d",
            "frames": self.frames.len(),
            "classes": self.classes.iter().map(class).collect::<Value>(),
            "errors": errors(&self.all),
            "errors_by_range": self.bands.iter().map(band).collect::<Value>(),
            "latency_ms": self.latency,
            "notes": self.notes,
            "provenance": {"truth": self.sets[0].provenance, "detections": self.sets[1].provenance},
        });
        merged([figures(self.precisions(), self.counts()), rest])
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }

    fn unscored(&self) -> Unscored {
        let truth = self.sets[0];
        Unscored {
            frames: truth.scenes.len() - self.frames.len() + truth.rejected as usize,
            classes: truth.unchosen.clone(),
        }
    }

    fn conclusion(&self) -> Conclusion {
        let mut conclusion = self.overview().conclusion();
        conclusion
            .sentences
            .extend(self.median_error().map(|error| format!("The median error of a position is {error:.2} m.")));
        conclusion
    }

    fn sources(&self) -> Vec<Source<'_>> {
        vec![self.sets[1].as_source("Detections"), self.sets[0].as_source("Truth")]
    }
}

impl fmt::Display for Assessment<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} against {}, frames: {}", self.sets[1].title, self.sets[0].title, self.frames.len())?;
        let latency = latency_table(std::slice::from_ref(&self.latency));
        [self.error_table(), self.class_table()].iter().chain(&latency).try_for_each(|table| write!(f, "\n\n{table}"))
    }
}
