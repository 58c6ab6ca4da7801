//! Two sets of detections on the same frames: agreement, and with truth the scores, for each camera.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::{Value, json};

use super::agreement::{Agreement, agree};
use super::alignment::Alignment;
use super::assessment::Assessment;
use super::change::{Change, differences};
use super::findings::{Conclusion, Findings, Source, Unscored, merged};
use super::latency::Latency;
use super::notes::distinct;
use super::pictures::PictureSource;
use super::precision;
use super::set::{BoxSet, FrameBoxes};
use crate::Result;
use crate::base::choice::Choice;

/// How many of the frames that differ most are named.
pub(super) const WORST: usize = 12;

/// One camera of one bag, a video or a folder.
pub(super) struct CameraRow<'a> {
    pub source: &'a str,
    pub topic: Option<&'a str>,
    pub agreement: Agreement,
    /// For each side, with truth.
    pub ap: [Option<f64>; 2],
    pub latency: [Option<Latency>; 2],
}

/// The result of `compare`.
pub(crate) struct Comparison<'a> {
    pub(super) aligned: Alignment<'a>,
    pub(super) total: Agreement,
    pub(super) rows: Vec<CameraRow<'a>>,
    /// The frames that differ most.
    pub(super) worst: Vec<(usize, Agreement)>,
    pub(super) assessments: Option<[Assessment<'a>; 2]>,
    pub(super) change: Option<Change>,
    pub(super) latency: [Option<Latency>; 2],
    notes: Vec<String>,
}

/// A key for a frame. Two frames of a set may have equal contents, but never one address.
fn address(frame: &FrameBoxes) -> *const FrameBoxes {
    frame
}

impl<'a> Comparison<'a> {
    /// Each side is taken to report the boxes above its threshold.
    pub fn new(sets: [&'a BoxSet; 2], truth: Option<&'a BoxSet>, pictures: PictureSource<'_>) -> Result<Self> {
        let (aligned, thresholds) = (Alignment::new(sets, false)?, sets.map(|set| set.threshold));
        let each: Vec<Agreement> = (0..aligned.frames.len())
            .map(|frame| agree(&aligned.objects(frame), thresholds, aligned.measure()).0)
            .collect();
        let assessments = truth.map(|truth| assess_on_shared_frames(truth, sets, pictures)).transpose()?;
        // For each side, finds the scored form of each of its frames.
        let scored: Vec<HashMap<_, _>> = (assessments.iter().flatten())
            .map(|one| {
                one.aligned
                    .frames
                    .iter()
                    .zip(&one.scored)
                    .filter_map(|(pair, scored)| Some((address(pair[1]?), scored)))
                    .collect()
            })
            .collect();

        let mut cameras: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        (0..each.len())
            .for_each(|frame| cameras.entry(aligned.best_known(frame).identity.camera()).or_default().push(frame));
        let sum = |frames: &mut dyn Iterator<Item = usize>| {
            let mut total = Agreement::default();
            frames.for_each(|frame| total += each[frame]);
            total
        };
        let rows = cameras.into_iter().map(|((source, topic), frames)| {
            let of_side =
                |side: usize| frames.iter().filter_map(|&frame| aligned.frames[frame][side]).collect::<Vec<_>>();
            let ap = [0, 1].map(|side| {
                let classes = assessments.as_ref()?[side].aligned.classes.names.len();
                let own = of_side(side).into_iter().filter_map(|frame| scored[side].get(&address(frame)).copied());
                Some(precision::score(own, classes, aligned.measure()).figures[0])
            });
            CameraRow {
                source,
                topic,
                agreement: sum(&mut frames.iter().copied()),
                ap,
                latency: [0, 1].map(|side| Latency::of(of_side(side).iter().filter_map(|frame| frame.milliseconds))),
            }
        });
        let (rows, total) = (rows.collect(), sum(&mut (0..each.len())));

        let mut worst: Vec<_> = each.iter().copied().enumerate().filter(|(_, one)| one.difference() > (0, 0)).collect();
        worst.sort_by_key(|(_, one)| std::cmp::Reverse(one.difference()));
        worst.truncate(WORST);
        let notes = distinct(aligned.notes.iter().chain(assessments.iter().flatten().flat_map(Findings::notes)));
        let latency = sets.map(BoxSet::latency);
        let change = (assessments.as_ref())
            .map(|both| Change::new(&both.each_ref().map(Assessment::overview), precision::weighted_ap));
        Ok(Self { aligned, total, rows, worst, assessments, change, latency, notes })
    }

    /// Only then should the boxes themselves agree.
    pub(super) fn is_one_model(&self) -> bool {
        self.aligned.sets[0].provenance.is_same_model(&self.aligned.sets[1].provenance)
    }
}

impl Findings for Comparison<'_> {
    fn json(&self) -> Value {
        let counts = |one: &Agreement| json!({"frames": one.frames, "agreement": one.share(), "both": one.both, "only_a": one.only[0], "only_b": one.only[1]});
        let side = |side: usize| {
            json!({
                "name": self.aligned.sets[side].full_title(),
                "threshold": self.aligned.sets[side].threshold,
                "latency_ms": self.latency[side],
                "provenance": self.aligned.sets[side].provenance,
                "scores": self.assessments.as_ref().map(|both| both[side].json()),
            })
        };
        let camera = |row: &CameraRow<'_>| {
            let [a, b] = [0, 1].map(|side| json!({"AP": row.ap[side], "latency_ms": row.latency[side]}));
            merged([
                counts(&row.agreement),
                differences(&a, &b),
                json!({"source": row.source, "topic": row.topic, "a": a, "b": b}),
            ])
        };
        let frame = |(frame, one): &(usize, Agreement)| {
            merged([counts(one), json!({"name": self.aligned.best_known(*frame).identity.name()})])
        };
        let rest = json!({
            "kind": self.aligned.measure().kind.name(),
            "one_model": self.is_one_model(),
            "a": side(0),
            "b": side(1),
            "cameras": self.rows.iter().map(camera).collect::<Vec<_>>(),
            "most_different": self.worst.iter().map(frame).collect::<Vec<_>>(),
            "left_out": self.aligned.left_out(["a", "b"]),
            "notes": self.notes,
        });
        let [a, b] = self.latency.each_ref().map(|own| json!({"latency_ms": own}));
        merged([self.change.as_ref().map_or_else(|| differences(&a, &b), Change::json), counts(&self.total), rest])
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }

    fn unscored(&self) -> Unscored {
        match &self.assessments {
            Some([a, b]) => a.unscored().with_classes_of(b.unscored()),
            None => Unscored { frames: self.aligned.unpaired.iter().map(Vec::len).sum(), ..Unscored::default() },
        }
    }

    /// Agreement leads for one model, whose boxes should be the same. Two models are compared by their AP.
    fn conclusion(&self) -> Conclusion {
        let Agreement { frames, both, only: [only_a, only_b], .. } = self.total;
        let agreement = format!(
            "A and B agree on {:.1}% of their {}",
            100.0 * self.total.share(),
            self.aligned.measure().kind.noun()
        );
        let objects =
            format!("In {frames} frames both report {both} objects, only A {only_a} more, and only B {only_b}.");
        match (self.change.as_ref().map(Change::conclusion), self.is_one_model()) {
            (Some(of_ap), false) => of_ap,
            (Some(Conclusion { headline, sentences, classes }), true) => Conclusion {
                headline: agreement,
                sentences: [vec![format!("{headline}.")], sentences].concat(),
                classes,
            },
            (None, true) => Conclusion { headline: agreement, sentences: vec![objects], classes: None },
            (None, false) => {
                let headline = format!("B lacks {only_a} of A's {} objects, and adds {only_b}", both + only_a);
                Conclusion {
                    headline,
                    sentences: vec![objects, "Only --truth can tell which side is right.".into()],
                    classes: None,
                }
            }
        }
    }

    fn sources(&self) -> Vec<Source<'_>> {
        let truth = self.assessments.as_ref().map(|[a, _]| a.aligned.sets[0].as_source("Truth"));
        [self.aligned.sets[0].as_source("A"), self.aligned.sets[1].as_source("B")].into_iter().chain(truth).collect()
    }
}

/// Scores both sides on the truth's frames that both have, since figures on other frames do not compare.
fn assess_on_shared_frames<'a>(
    truth: &'a BoxSet,
    sets: [&'a BoxSet; 2],
    pictures: PictureSource<'_>,
) -> Result<[Assessment<'a>; 2]> {
    let mut sides = [Alignment::new([truth, sets[0]], true)?, Alignment::new([truth, sets[1]], true)?];
    let has: [HashSet<_>; 2] =
        sides.each_ref().map(|side| side.frames.iter().map(|frame| frame[0].map(address)).collect());
    for (side, other) in sides.iter_mut().zip(has.iter().rev()) {
        side.frames.retain(|frame| other.contains(&frame[0].map(address)));
    }
    let [a, b] = sides;
    Ok([Assessment::of(a, pictures)?, Assessment::of(b, pictures)?])
}
