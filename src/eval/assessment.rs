//! One set of detections against the truth, with every figure.

use serde_json::{Value, json};

use super::alignment::Alignment;
use super::findings::{ClassOverview, Conclusion, Counts, Findings, Overview, Source, Unscored, merged};
use super::fractions::scale_to_pixels;
use super::latency::Latency;
use super::mistakes::MistakeTotals;
use super::pictures::PictureSource;
use super::precision::{self, ClassScores, ScoredFrame, Scores, UNDEFINED};
use super::set::{BoxSet, Format};
use super::tracks::{self, TrackScores};
use crate::Result;
use crate::base::choice::Choice;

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
        let mut scored: Vec<ScoredFrame> = scored.map(|[truth, found]| ScoredFrame { truth, found }).collect();
        if truth.format == Format::Yolo {
            scale_to_pixels(&aligned, &mut scored, pictures)?;
        }
        let scores = precision::score(&scored, aligned.classes.names.len(), aligned.measure());
        if scores.figures[0] == UNDEFINED {
            aligned.notes.push("the frames that are scored have no truth in the classes that are scored".into());
        }
        let has_ids = scored.iter().flat_map(|frame| &frame.found).any(|object| object.track.is_some());
        if truth.is_tracks() && !has_ids {
            aligned
                .notes
                .push("no detection has a track id, so there is no MOTA or IDF1: detect with --tracking".into());
        }
        let tracks = if truth.is_tracks() && has_ids { tracks::score(&scored) } else { None };
        Ok(Self {
            mistakes: MistakeTotals::new(&scored, &scores),
            latency: found.latency(),
            aligned,
            scored,
            scores,
            tracks,
        })
    }

    pub(super) fn ap(&self) -> f64 {
        self.scores.figures[0]
    }

    /// Each class that has truth: its place, its name and its scores.
    pub(super) fn scored_classes(&self) -> impl Iterator<Item = (usize, &String, &ClassScores)> {
        let all = self.aligned.classes.names.iter().zip(&self.scores.classes).enumerate();
        all.map(|(at, (name, class))| (at, name, class)).filter(|(.., class)| class.truth > 0)
    }

    /// Of the boxes that the robot would publish.
    pub(super) fn counts(&self) -> Counts {
        self.mistakes.classes.iter().copied().sum()
    }

    /// The robot's threshold in words.
    pub(super) fn threshold(&self) -> String {
        let found = self.aligned.sets[1];
        let differ =
            found.classes.iter().any(|class| class.threshold.is_some_and(|own| own as f32 != found.threshold as f32));
        format!("the threshold {}{}", found.threshold, if differ { " or a class's own" } else { "" })
    }

    pub(super) fn overview(&self) -> Overview<'_> {
        let classes = self.scored_classes().map(|(at, name, ClassScores { figures, ranked, .. })| ClassOverview {
            name,
            ap: figures[0],
            counts: self.mistakes.classes[at],
            ranked,
        });
        Overview {
            frames: self.scored.len(),
            is_recording: self.aligned.frames.iter().flatten().flatten().any(|frame| frame.identity.is_recorded()),
            ap: Some(self.ap()).filter(|ap| *ap != UNDEFINED),
            counted: format!("At {}", self.threshold()),
            classes: classes.collect(),
            json: self.json(),
        }
    }
}

impl Findings for Assessment<'_> {
    fn json(&self) -> Value {
        let Alignment { sets: [truth, found], classes: shared, .. } = &self.aligned;
        let (names, kind) = (&shared.names, self.aligned.measure().kind);
        let figures = |values: &[f64]| kind.figure_names().into_iter().zip(values.iter().copied()).collect::<Value>();
        let mut thresholds = vec![found.threshold; names.len()];
        for (class, place) in found.classes.iter().zip(&shared.places[1]) {
            place.zip(class.threshold).into_iter().for_each(|(place, own)| thresholds[place] = own);
        }
        let classes = self.scores.classes.iter().enumerate().map(|(at, class)| {
            let own = json!({"name": names[at], "truth": class.truth, "detections": class.found, "best_f1": class.best,
                "threshold": thresholds[at]});
            merged([figures(&class.figures[..3]), self.mistakes.classes[at].json(), own])
        });
        let confusion = |&(truth, found, count): &(usize, usize, usize)| json!({"truth": names[truth], "found": names[found], "count": count});
        let rest = json!({
            "kind": kind.name(),
            "truth": truth.title,
            "detections": found.full_title(),
            "frames": self.scored.len(),
            "threshold": found.threshold,
            "best_f1": self.scores.best,
            "classes": classes.collect::<Vec<_>>(),
            "confusions": self.mistakes.confusions.iter().map(confusion).collect::<Vec<_>>(),
            "latency_ms": self.latency,
            "left_out": self.aligned.left_out(["truth", "detections"]),
            "notes": self.notes(),
            "provenance": {"truth": truth.provenance, "detections": found.provenance},
        });
        merged([figures(&self.scores.figures), self.counts().json(), json!(self.tracks), rest])
    }

    fn notes(&self) -> &[String] {
        &self.aligned.notes
    }

    fn unscored(&self) -> Unscored {
        let truth = self.aligned.sets[0];
        let frames = truth.frames.len() - self.scored.len() + truth.rejected as usize;
        Unscored { frames, classes: self.aligned.classes.left_out[0].iter().cloned().collect() }
    }

    fn conclusion(&self) -> Conclusion {
        self.overview().conclusion()
    }

    fn sources(&self) -> Vec<Source<'_>> {
        vec![self.aligned.sets[1].as_source("Detections"), self.aligned.sets[0].as_source("Truth")]
    }
}
