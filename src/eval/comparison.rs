//! Two sets of detections on the same frames: agreement, and with truth the scores, for each camera.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::{Map, Value, json};

use super::agreement::{Agreement, agree};
use super::alignment::Alignment;
use super::assessment::{Assessment, Latency, merged};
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
    pub(super) thresholds: [f64; 2],
    pub(super) total: Agreement,
    pub(super) rows: Vec<CameraRow<'a>>,
    /// The frames that differ most.
    pub(super) worst: Vec<(usize, Agreement)>,
    pub(super) assessments: Option<[Assessment<'a>; 2]>,
    pub(super) latency: [Option<Latency>; 2],
    notes: Vec<String>,
}

/// A key for a frame. Two frames of a set may have equal contents, but never one address.
fn address(frame: &FrameBoxes) -> *const FrameBoxes {
    frame
}

impl<'a> Comparison<'a> {
    /// Each side is taken to report the boxes above its threshold.
    pub fn new(
        sets: [&'a BoxSet; 2],
        thresholds: [f64; 2],
        truth: Option<&'a BoxSet>,
        pictures: PictureSource<'_>,
    ) -> Result<Self> {
        let aligned = Alignment::new(sets, false)?;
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
        (0..each.len()).for_each(|frame| {
            cameras.entry(aligned.best_known(frame).identity.camera()).or_default().push(frame)
        });
        let sum = |frames: &mut dyn Iterator<Item = usize>| {
            let mut total = Agreement::default();
            frames.for_each(|frame| total += each[frame]);
            total
        };
        let rows = cameras.into_iter().map(|((source, topic), frames)| {
            let of_side = |side: usize| {
                frames.iter().filter_map(|&frame| aligned.frames[frame][side]).collect::<Vec<_>>()
            };
            let ap = [0, 1].map(|side| {
                let classes = assessments.as_ref()?[side].aligned.classes.names.len();
                let own =
                    of_side(side).into_iter().filter_map(|frame| scored[side].get(&address(frame)).copied());
                Some(precision::score(own, classes, aligned.measure()).figures[0])
            });
            CameraRow {
                source,
                topic,
                agreement: sum(&mut frames.iter().copied()),
                ap,
                latency: [0, 1].map(|side| Latency::of(of_side(side))),
            }
        });
        let (rows, total) = (rows.collect(), sum(&mut (0..each.len())));

        let mut worst: Vec<_> =
            each.iter().copied().enumerate().filter(|(_, one)| one.difference() > (0, 0)).collect();
        worst.sort_by_key(|(_, one)| std::cmp::Reverse(one.difference()));
        worst.truncate(WORST);
        let mut seen = HashSet::new();
        let notes = aligned.notes.iter().chain(assessments.iter().flatten().flat_map(Assessment::notes));
        let notes = notes.filter(|note| seen.insert(*note)).cloned().collect();
        let latency = sets.map(|set| Latency::of(&set.frames));
        Ok(Self { aligned, thresholds, total, rows, worst, assessments, latency, notes })
    }

    /// What the reader must know to trust the figures.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub fn json(&self) -> Value {
        let counts = |one: &Agreement| {
            let counts = json!({"frames": one.frames, "agreement": one.share(), "both": one.both, "only_a": one.only[0], "only_b": one.only[1]});
            merged(Map::new(), counts)
        };
        let side = |side: usize| {
            json!({
                "name": self.aligned.sets[side].full_title(),
                "threshold": self.thresholds[side],
                "latency_ms": self.latency[side],
                "scores": self.assessments.as_ref().map(|both| both[side].json()),
            })
        };
        let camera = |row: &CameraRow<'_>| {
            let [a, b] = [0, 1].map(|side| json!({"AP": row.ap[side], "latency_ms": row.latency[side]}));
            merged(counts(&row.agreement), json!({"source": row.source, "topic": row.topic, "a": a, "b": b}))
        };
        let frame = |(frame, one): &(usize, Agreement)| {
            merged(counts(one), json!({"name": self.aligned.best_known(*frame).identity.name()}))
        };
        let rest = json!({
            "kind": self.aligned.measure().kind.name(),
            "a": side(0),
            "b": side(1),
            "cameras": self.rows.iter().map(camera).collect::<Vec<_>>(),
            "most_different": self.worst.iter().map(frame).collect::<Vec<_>>(),
            "left_out": self.aligned.left_out(["a", "b"]),
            "notes": self.notes,
        });
        merged(counts(&self.total), rest).into()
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
