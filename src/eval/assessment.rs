//! One set of detections against the truth, with every figure.

use serde_json::{Map, Value, json};

use super::alignment::Alignment;
use super::fractions::scale_to_pixels;
use super::mistakes::MistakeTotals;
use super::pictures::PictureSource;
use super::precision::{self, ScoredFrame, Scores, UNDEFINED, mean};
use super::set::{BoxSet, Format, FrameBoxes};
use super::tracks::{self, TrackScores};
use crate::Result;
use crate::base::choice::Choice;
use crate::base::statistics::percentile;

/// The detector's time for a frame, in milliseconds.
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
    pub fn of<'a>(frames: impl IntoIterator<Item = &'a FrameBoxes>) -> Option<Self> {
        let mut times: Vec<f64> = frames.into_iter().filter_map(|frame| frame.milliseconds).collect();
        let mean = mean(times.iter().copied())?;
        let percentiles: Vec<f64> =
            (0..=100).map(|percent| percentile(&mut times, percent)).collect::<Option<_>>()?;
        Some(Self { mean, p50: percentiles[50], p99: percentiles[99], percentiles })
    }
}

/// The result of `eval`.
pub(crate) struct Assessment<'a> {
    pub(super) aligned: Alignment<'a>,
    pub(super) scored: Vec<ScoredFrame>,
    pub(super) scores: Scores,
    pub(super) mistakes: MistakeTotals,
    pub(super) tracks: Option<TrackScores>,
    pub(super) latency: Option<Latency>,
}

impl<'a> Assessment<'a> {
    pub fn new(truth: &'a BoxSet, found: &'a BoxSet, pictures: PictureSource<'_>) -> Result<Self> {
        Self::of(Alignment::new([truth, found], true)?, pictures)
    }

    pub(super) fn of(mut aligned: Alignment<'a>, pictures: PictureSource<'_>) -> Result<Self> {
        let [truth, found] = aligned.sets;
        let scored = (0..aligned.frames.len()).map(|frame| aligned.objects(frame));
        let mut scored: Vec<ScoredFrame> =
            scored.map(|[truth, found]| ScoredFrame { truth, found }).collect();
        if truth.format == Format::Yolo {
            scale_to_pixels(&aligned, &mut scored, pictures)?;
        }
        let scores = precision::score(&scored, aligned.classes.names.len(), aligned.measure());
        if scores.figures[0] == UNDEFINED {
            aligned
                .notes
                .push("the frames that are scored have no truth in the classes that are scored".into());
        }
        let has_ids = scored.iter().flat_map(|frame| &frame.found).any(|object| object.track.is_some());
        if truth.is_tracks() && !has_ids {
            aligned.notes.push(
                "no detection has a track id, so there is no MOTA or IDF1: detect with --tracking".into(),
            );
        }
        let tracks = if truth.is_tracks() && has_ids { tracks::score(&scored) } else { None };
        Ok(Self {
            mistakes: MistakeTotals::new(&scored, &scores),
            latency: Latency::of(&found.frames),
            aligned,
            scored,
            scores,
            tracks,
        })
    }

    pub fn ap(&self) -> f64 {
        self.scores.figures[0]
    }

    /// What the reader must know to trust the figures.
    pub fn notes(&self) -> &[String] {
        &self.aligned.notes
    }

    pub fn json(&self) -> Value {
        let (names, kind) = (&self.aligned.classes.names, self.aligned.measure().kind);
        let figures = |values: &[f64]| {
            kind.figure_names()
                .iter()
                .map(|name| name.to_string())
                .zip(values.iter().map(|value| json!(value)))
                .collect::<Map<_, _>>()
        };
        let classes = names.iter().zip(&self.scores.classes).map(|(name, class)| {
            let own =
                json!({"name": name, "truth": class.truth, "detections": class.found, "best_f1": class.best});
            merged(figures(&class.figures[..3]), own)
        });
        let confusion = |&(truth, found, count): &(usize, usize, usize)| json!({"truth": names[truth], "found": names[found], "count": count});
        let rest = json!({
            "kind": kind.name(),
            "truth": self.aligned.sets[0].title,
            "detections": self.aligned.sets[1].full_title(),
            "frames": self.scored.len(),
            "best_f1": self.scores.best,
            "classes": classes.collect::<Vec<_>>(),
            "confusions": self.mistakes.confusions.iter().map(confusion).collect::<Vec<_>>(),
            "latency_ms": self.latency,
            "left_out": self.aligned.left_out(["truth", "detections"]),
            "notes": self.notes(),
        });
        merged(merged(figures(&self.scores.figures), json!(self.tracks)), rest).into()
    }
}

/// `base` with the entries of `more`, if that is an object.
pub(super) fn merged(mut base: Map<String, Value>, more: Value) -> Map<String, Value> {
    if let Value::Object(more) = more {
        base.extend(more);
    }
    base
}
