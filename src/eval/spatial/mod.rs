//! Scores positions in 3D. Every source becomes [`Scenes`], `align` lays two of them on one ground plane, and
//! `score` measures.

mod align;
mod kitti;
mod scenes;
mod score;
mod topic;
mod velodyne;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::notes::listing;
use super::table::{Table, figure};
use crate::io::bag::{self, Bag};
use crate::{Error, Result};
#[cfg(fuzzing)]
pub(crate) use kitti::fuzz_kitti;
use scenes::ClassKey;
pub(crate) use scenes::{APPLIED_TO_STORED, Scenes};
use score::{BAND, DISTANCES, Errors};
pub(crate) use topic::{TopicChoice, run_model};

/// Reads a bag's `Detection3DArray` topic, or KITTI's labels.
pub(crate) fn read(path: &Path, choice: &TopicChoice<'_>) -> Result<Scenes> {
    match choice.wanted {
        _ if bag::is_bag(path) => topic::read(path, choice),
        [] => kitti::read(path),
        _ => Err(Error::Usage(format!("{} names a topic, and {} is not a bag", choice.flag, path.display()))),
    }
}

struct ClassScores {
    name: String,
    objects: usize,
    detections: usize,
    /// At each of [`DISTANCES`].
    precisions: [f64; 4],
}

impl ClassScores {
    fn ap(&self) -> f64 {
        self.precisions.iter().sum::<f64>() / DISTANCES.len() as f64
    }
}

pub(crate) struct Assessment {
    /// Those of the truth and of the detections.
    titles: [String; 2],
    frames: usize,
    /// Never empty.
    classes: Vec<ClassScores>,
    bands: BTreeMap<u32, Errors>,
    all: Errors,
    pub notes: Vec<String>,
}

impl Assessment {
    /// `with_tf` are bags whose transforms may be used. `sampled` says that not every frame was run.
    pub fn new(truth: &Scenes, found: &Scenes, with_tf: &[PathBuf], sampled: bool) -> Result<Self> {
        let bags: Vec<_> = with_tf.iter().map(|path| Bag::open(path)).collect::<Result<_>>()?;
        let mut notes = [&truth.notes[..], &found.notes].concat();
        let pairs = align::align([truth, found], &bags, sampled, &mut notes)?;
        let (mut classes, mut bands, mut all) = (Vec::new(), BTreeMap::new(), Errors::default());
        let mut unscored = score::by_class(&pairs);
        let labelled: BTreeSet<_> =
            pairs.iter().flat_map(|pair| &pair.truth).map(|object| object.class).collect();
        for name in labelled {
            // A class that has two names goes by the first.
            let Some(frames) = unscored.remove(&ClassKey::of(name)) else { continue };
            let [objects, detections] = [0, 1].map(|side| frames.iter().map(|frame| frame[side].len()).sum());
            let precisions = DISTANCES.map(|distance| score::average_precision(&frames, distance));
            score::add_errors(&frames, &mut bands, &mut all);
            classes.push(ClassScores { name: name.into(), objects, detections, precisions });
        }
        if classes.is_empty() {
            return Err(Error::Invalid(format!("{} has no objects to score", truth.title)));
        }
        let reported: BTreeSet<_> =
            pairs.iter().flat_map(|pair| &pair.found).map(|object| object.class).collect();
        let unlabelled: Vec<_> =
            reported.into_iter().filter(|name| unscored.contains_key(&ClassKey::of(name))).collect();
        if !unlabelled.is_empty() {
            notes.push(listing(&format!("classes that {} lacks are left out", truth.title), &unlabelled));
        }
        Ok(Self {
            titles: [truth, found].map(|set| set.title.clone()),
            frames: pairs.len(),
            classes,
            bands,
            all,
            notes,
        })
    }

    /// The mean over the classes of the truth.
    fn mean(&self, figure: impl Fn(&ClassScores) -> f64) -> f64 {
        self.classes.iter().map(figure).sum::<f64>() / self.classes.len() as f64
    }

    pub fn ap(&self) -> f64 {
        self.mean(ClassScores::ap)
    }

    fn precisions(&self) -> [f64; 4] {
        std::array::from_fn(|at| self.mean(|class| class.precisions[at]))
    }

    pub fn json(&self) -> Value {
        let by_distance = |precisions: [f64; 4]| -> Value {
            DISTANCES.iter().map(f64::to_string).zip(precisions).collect()
        };
        let class = |class @ ClassScores { name, objects, detections, precisions }: &ClassScores| {
            json!({"name": name, "objects": objects, "detections": detections, "AP": class.ap(),
                "AP_by_distance": by_distance(*precisions)})
        };
        let errors = |errors: &Errors| {
            let [mean, median, p90, bias] = errors.figures();
            json!({"objects": errors.objects, "found": errors.distances.len(), "mean": mean, "median": median,
                "p90": p90, "bias": bias})
        };
        let band = |(&band, own): (&u32, &Errors)| {
            let mut row = errors(own);
            (row["from"], row["to"]) = (json!(f64::from(band) * BAND), json!((f64::from(band) + 1.0) * BAND));
            row
        };
        json!({
            "kind": "3d",
            "frames": self.frames,
            "AP": self.ap(),
            "AP_by_distance": by_distance(self.precisions()),
            "classes": self.classes.iter().map(class).collect::<Value>(),
            "errors": errors(&self.all),
            "errors_by_range": self.bands.iter().map(band).collect::<Value>(),
            "notes": self.notes,
        })
    }

    /// The notes and the tables, as one HTML page.
    pub fn report(&self) -> String {
        let text = format!("{}\n\n{self}", self.notes.join("\n"));
        let head = "<!doctype html>\n<meta charset=\"utf-8\">\n<title>Evaluation in 3D</title>";
        format!(
            "{head}\n<h1>Evaluation in 3D</h1>\n<pre>{}</pre>\n",
            html_escape::encode_text(text.trim_start())
        )
    }
}

impl fmt::Display for Assessment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |name: String, counts: [usize; 2], figures: &[Option<f64>]| {
            let counts = counts.map(|count| count.to_string());
            [name].into_iter().chain(counts).chain(figures.iter().copied().map(figure)).collect()
        };
        let range = |band: u32| format!("{} to {} m", f64::from(band) * BAND, (f64::from(band) + 1.0) * BAND);
        let bands =
            self.bands.iter().map(|(band, errors)| (range(*band), errors)).chain([("all".into(), &self.all)]);
        let errors = Table::new(
            1,
            &["range", "objects", "found", "mean error", "median", "90th percentile", "too far by"],
            bands
                .map(|(name, errors)| row(name, [errors.objects, errors.distances.len()], &errors.figures())),
        );
        let (objects, detections) =
            (self.all.objects, self.classes.iter().map(|class| class.detections).sum());
        let all = ClassScores { name: "all".into(), objects, detections, precisions: self.precisions() };
        let classes = Table::new(
            1,
            &["class", "objects", "detections", "AP", "at 0.5 m", "at 1 m", "at 2 m", "at 4 m"],
            self.classes.iter().chain([&all]).map(|class| {
                let figures: Vec<_> = [class.ap()].into_iter().chain(class.precisions).map(Some).collect();
                row(class.name.clone(), [class.objects, class.detections], &figures)
            }),
        );
        let [truth, found] = &self.titles;
        write!(f, "{found} against {truth}, frames: {}\n\n{errors}\n\n{classes}", self.frames)
    }
}
