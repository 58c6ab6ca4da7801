//! One set of detections against the truth: what is paired, what is left out, and every figure.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::classes::SharedClasses;
use super::measure::{Kind, Measure};
use super::mistakes::MistakeTotals;
use super::notes::listing;
use super::object::{Object, Rect};
use super::pairing::pair;
use super::pictures::{KnownFrame, PictureSource};
use super::precision::{self, ScoredFrame, Scores, UNDEFINED, mean};
use super::set::{BoxSet, Format, FrameBoxes};
use super::shape::mask::Filler;
use super::shape::{Shape, pose};
use super::tracks::{self, TrackScores};
use crate::base::choice::Choice;
use crate::base::statistics::percentile;
use crate::{Error, Result};

/// A frame of two sets. A set that omits empty frames may lack it.
pub(super) type FramePair<'a> = [Option<&'a FrameBoxes>; 2];

/// Two sets, lined up.
pub(super) struct Alignment<'a> {
    pub sets: [&'a BoxSet; 2],
    pub frames: Vec<FramePair<'a>>,
    pub classes: SharedClasses,
    /// The names of each side's frames that are left out.
    pub unpaired: [Vec<String>; 2],
    pub notes: Vec<String>,
}

impl<'a> Alignment<'a> {
    /// With `truth`, the left side is the truth. Fails if the sets share no frame or no class.
    pub fn new(sets: [&'a BoxSet; 2], truth: bool) -> Result<Self> {
        let identities = sets.map(BoxSet::identities);
        let pairing = pair(&identities[0], &identities[1]);
        let (mut frames, mut unpaired) = (Vec::new(), [Vec::new(), Vec::new()]);
        let left = sets[0]
            .frames
            .iter()
            .zip(&pairing.partner)
            .map(|(frame, at)| [Some(frame), at.map(|at| &sets[1].frames[at])]);
        let right = sets[1]
            .frames
            .iter()
            .zip(&pairing.taken)
            .filter(|(_, taken)| !**taken)
            .map(|(frame, _)| [None, Some(frame)]);
        for paired in left.chain(right) {
            match paired {
                [Some(frame), None] if !sets[1].omits_empty_frames() => {
                    unpaired[0].push(frame.identity.name())
                }
                [None, Some(frame)] if truth || !sets[0].omits_empty_frames() => {
                    unpaired[1].push(frame.identity.name())
                }
                _ => frames.push(paired),
            }
        }
        let refuse = |what: &str, lists: [Vec<String>; 2], advice: &str| {
            let [a, b] = [0, 1].map(|side| listing(&sets[side].title, &lists[side]));
            Err(Error::Invalid(format!("no {what} is in both of\n  {a}\n  {b}\n  {advice}")))
        };
        if pairing.pairs().next().is_none() && (frames.is_empty() || !sets[1].frames.is_empty()) {
            let names = identities.each_ref().map(|side| side.iter().map(|frame| frame.name()).collect());
            let advice = "frames are matched by file name, or by topic and stamp, or for MOT columns by number; \
                          where several cameras would fit, give just one";
            return refuse("frame", names, advice);
        }
        let classes = SharedClasses::new(sets, truth);
        if classes.names.is_empty() && sets.iter().any(|set| !set.classes.is_empty()) {
            let advice = match sets.iter().any(|set| set.format == Format::BareCocoResults) {
                true => "COCO results have only category ids, which a COCO file given to --truth must name",
                false => {
                    "classes are matched by name: --labels names numbered ones, and --class-map renames them"
                }
            };
            return refuse(
                "class",
                sets.map(|set| set.classes.iter().map(|class| class.name.clone()).collect()),
                advice,
            );
        }

        let mut notes = [&sets[0].notes[..], &sets[1].notes, &pairing.notes, &classes.notes].concat();
        for set in sets.iter().filter(|set| set.rejected > 0) {
            notes.push(format!("damaged frames or parts are left out for {} ({})", set.title, set.rejected));
        }
        for side in (0..2).filter(|&side| !unpaired[side].is_empty()) {
            let (own, other) = (sets[side], sets[1 - side]);
            let hint = if other.format == Format::Yolo {
                "; an empty .txt marks a frame with nothing in it"
            } else {
                ""
            };
            let what =
                format!("frames of {} that fit no one frame of {} are left out", own.title, other.title);
            notes.push(listing(&what, &unpaired[side]) + hint);
        }
        let resized = frames.iter().filter_map(|frame| frame[0].zip(frame[1])).filter_map(|(a, b)| {
            let ([a_width, a_height], [b_width, b_height]) = a.size.zip(b.size).filter(|(a, b)| a != b)?;
            Some(format!("{} ({a_width}x{a_height} and {b_width}x{b_height})", a.identity.name()))
        });
        let resized: Vec<String> = resized.collect();
        if !resized.is_empty() {
            notes.push(listing(
                "frames have another size on each side, so their boxes will not fit",
                &resized,
            ));
        }
        if truth && sets[0].title == sets[1].title {
            notes.push("the truth and the detections are the same boxes".into());
        }
        if sets.iter().any(|set| set.is_tracks()) && sets.iter().any(|set| set.format == Format::Topic) {
            notes.push(
                "a topic's messages are taken as frames 1, 2, 3 and so on: a dropped frame shifts the rest"
                    .into(),
            );
        }
        let mut aligned = Self { sets, frames, classes, unpaired, notes };
        aligned.check_keypoints()?;
        Ok(aligned)
    }

    /// Both sets were read for it.
    pub fn measure(&self) -> &'a Measure {
        &self.sets[0].measure
    }

    /// Refuses poses that cannot be compared point by point, and notes sigmas that are assumed.
    fn check_keypoints(&mut self) -> Result<()> {
        let (sigmas, mut counts) = (self.measure().sigmas.len(), BTreeMap::new());
        let is_pose = self.measure().kind == Kind::Keypoints;
        for frame in (0..self.frames.len()).filter(|_| is_pose) {
            for (set, objects) in self.sets.iter().zip(self.objects(frame)) {
                for (class, count) in objects.iter().map(|object| (object.class, object.keypoints().len())) {
                    let first = if sigmas > 0 { (sigmas, "--sigmas") } else { (count, &*set.title) };
                    let &mut (expected, source) = counts.entry(class).or_insert(first);
                    if count != expected {
                        let (name, title) = (&self.classes.names[class], &set.title);
                        return Err(Error::Invalid(format!(
                            "{name} has {expected} keypoints in {source}, and {count} in {title}"
                        )));
                    }
                }
            }
        }
        if let Some((count, _)) =
            counts.into_values().find(|&(count, _)| sigmas == 0 && !pose::are_cocos(count))
        {
            self.notes.push(format!(
                "each of the {count} keypoints is given a sigma of 1/{count}: --sigmas gives others"
            ));
        }
        Ok(())
    }

    /// Each side's boxes in a frame, in the shared classes.
    pub fn objects(&self, frame: usize) -> [Vec<Object>; 2] {
        [0, 1]
            .map(|side| self.classes.renumber(side, self.frames[frame][side].map_or(&[], |own| &own.objects)))
    }

    /// The frame from the side that knows more about where it came from.
    pub fn best_known(&self, frame: usize) -> &'a FrameBoxes {
        let sides = self.frames[frame].into_iter().flatten().rev();
        let best = sides.max_by_key(|side| (side.identity.key.is_some(), !side.identity.stem.is_empty()));
        best.expect("a frame is on at least one side")
    }

    /// The frame as each side knows it, the right side first.
    pub fn identities(&self, frame: usize) -> KnownFrame<'a> {
        [1, 0]
            .map(|side| {
                (self.sets[side], &self.frames[frame][side].unwrap_or(self.best_known(frame)).identity)
            })
            .into()
    }

    pub fn size(&self, frame: usize) -> Option<[u32; 2]> {
        self.frames[frame].iter().rev().flatten().find_map(|side| side.size)
    }

    /// What is left out, for `--json`.
    pub fn left_out(&self, keys: [&str; 2]) -> Value {
        let side =
            |side: usize| json!({"frames": self.unpaired[side], "classes": self.classes.left_out[side]});
        json!({keys[0]: side(0), keys[1]: side(1)})
    }
}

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

fn scale_to_pixels(
    aligned: &Alignment<'_>,
    scored: &mut [ScoredFrame],
    pictures: PictureSource<'_>,
) -> Result<()> {
    let mut sizes: Vec<_> = (0..scored.len()).map(|frame| aligned.size(frame)).collect();
    let unknown: Vec<usize> =
        (0..scored.len()).filter(|&at| sizes[at].is_none() && !scored[at].truth.is_empty()).collect();
    if !unknown.is_empty() {
        let wanted: Vec<_> = unknown.iter().map(|&frame| aligned.identities(frame)).collect();
        pictures.visit(&wanted, |at, picture| sizes[unknown[at]] = Some(picture.dimensions().into()));
    }
    let mut filler = Filler::default();
    for (at, (frame, size)) in scored.iter_mut().zip(sizes).enumerate() {
        for object in &mut frame.truth {
            let size = size.ok_or_else(|| {
                let name = aligned.best_known(at).identity.name();
                Error::Invalid(format!(
                    "YOLO's fractions need the size of {name}\n  give its picture or bag as INPUT"
                ))
            })?;
            *object =
                in_pixels(object, size, &mut filler).map_err(|error| error.in_file(&aligned.sets[0].path))?;
        }
    }
    Ok(())
}

fn in_pixels(object: &Object, size: [u32; 2], filler: &mut Filler) -> Result<Object> {
    let scaled = |[x, y]: [f64; 2]| [x * f64::from(size[0]), y * f64::from(size[1])];
    let rect = Rect(std::array::from_fn(|at| object.rect.0[at] * f64::from(size[at % 2])));
    let boxed = Object::new(object.class, rect, object.score);
    Ok(match object.shape.as_deref() {
        Some(Shape::Outline(points)) => {
            boxed.with_shape(Shape::Mask(filler.fill(&[points.iter().copied().map(scaled).collect()], size)?))
        }
        Some(Shape::Pose(points)) => {
            let point = |&[x, y, visibility]: &[f64; 3]| [scaled([x, y])[0], scaled([x, y])[1], visibility];
            boxed.with_shape(Shape::Pose(points.iter().map(point).collect()))
        }
        Some(Shape::Quadrilateral(corners)) => boxed.with_shape(Shape::Quadrilateral(corners.map(scaled))),
        Some(Shape::Mask(_)) | None => boxed,
    })
}
