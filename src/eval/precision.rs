//! COCO's figures, each class's precision and recall, and the threshold with the best F1.
//!
//! The order of operations is that of pycocotools, ties included, so that the figures agree to rounding.

use rayon::prelude::*;

use super::bootstrap::{Ranked, RankedDetection};
use super::measure::{AT_50, AT_75, Figure, Kind, Measure, STEPS};
use super::object::Object;
use crate::base::statistics::mean;

/// What a figure is when there is no truth to measure it on.
pub(super) const UNDEFINED: f64 = -1.0;

pub(super) const RECALL_STEPS: usize = 101;
/// All, small, medium and large, in square pixels. Both ends belong to a range.
const AREAS: [[f64; 2]; 4] = [[0.0, 1e10], [0.0, 1024.0], [1024.0, 9216.0], [9216.0, 1e10]];

/// As `numpy.linspace(0.5, 0.95, 10)` rounds them.
fn least_iou(step: usize) -> f64 {
    if step == STEPS - 1 { 0.95 } else { step as f64 * ((0.95 - 0.5) / 9.0) + 0.5 }
}

/// One frame's truth and detections, in shared classes.
#[derive(Debug, Clone, Default)]
pub(super) struct ScoredFrame {
    pub truth: Vec<Object>,
    pub found: Vec<Object>,
}

/// What a detection turned out to be.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    /// It found this object of the truth.
    Hit(usize),
    /// It lies on a crowd, or it or its object is outside the range of sizes that is being measured.
    Ignored,
    False,
}

/// Matches the boxes of one class in one frame.
#[derive(Default)]
pub(super) struct Matcher {
    overlaps: Vec<f64>,
    taken: Vec<bool>,
}

impl Matcher {
    pub fn load(&mut self, truth: &[&Object], found: &[&Object], measure: &Measure) {
        self.overlaps.clear();
        self.overlaps.extend(found.iter().flat_map(|found| truth.iter().map(|truth| measure.overlap(found, truth))));
    }

    /// Each box, best first, takes the free object that it overlaps most. Ignored objects come last.
    fn judge(
        &mut self,
        truth: &[&Object],
        found: &[&Object],
        least: f64,
        area: [f64; 2],
        mut each: impl FnMut(usize, Verdict),
    ) {
        self.taken.clear();
        self.taken.resize(truth.len(), false);
        for (row, found) in found.iter().enumerate() {
            let mut best = (false, least, None);
            for (at, &overlap) in self.overlaps[row * truth.len()..][..truth.len()].iter().enumerate() {
                if overlap >= least && !self.taken[at] && (counts(truth[at], area), overlap) >= (best.0, best.1) {
                    best = (counts(truth[at], area), overlap, Some(at));
                }
            }
            if let Some(at) = best.2 {
                self.taken[at] = !truth[at].crowd;
            }
            each(
                row,
                match best {
                    (true, _, Some(at)) => Verdict::Hit(at),
                    (_, _, None) if (area[0]..=area[1]).contains(&found.own_area) => Verdict::False,
                    _ => Verdict::Ignored,
                },
            );
        }
    }

    /// The verdicts at IoU 0.5, for all sizes.
    pub fn judge_at_50(&mut self, truth: &[&Object], found: &[&Object], each: impl FnMut(usize, Verdict)) {
        self.judge(truth, found, least_iou(AT_50), AREAS[0], each);
    }
}

fn counts(truth: &Object, area: [f64; 2]) -> bool {
    !truth.is_ignored() && (area[0]..=area[1]).contains(&truth.area)
}

/// The boxes of one class in one frame: the truth, and the detections that count, best first.
pub(super) type Group<'a> = [Vec<&'a Object>; 2];

impl ScoredFrame {
    /// The boxes of each class that occurs.
    pub fn groups(&self, kind: Kind) -> Vec<(usize, Group<'_>)> {
        let mut all: Vec<(usize, &Object)> = [&self.truth, &self.found]
            .into_iter()
            .enumerate()
            .flat_map(|(side, objects)| objects.iter().map(move |object| (side, object)))
            .collect();
        all.sort_by_key(|(_, object)| object.class);
        let group = |members: &[(usize, &'_ Object)]| members[0].1.class;
        (all.chunk_by(|a, b| a.1.class == b.1.class))
            .map(|members| {
                let mut sides =
                    [0, 1].map(|side| members.iter().filter(|one| one.0 == side).map(|one| one.1).collect::<Vec<_>>());
                sides[1].sort_by(|a, b| best_first(a.score, b.score));
                sides[1].truncate(kind.most_per_class());
                (group(members), sides)
            })
            .collect()
    }
}

fn best_first(a: f64, b: f64) -> std::cmp::Ordering {
    // Adding zero makes -0.0 equal 0.0.
    (b + 0.0).total_cmp(&(a + 0.0))
}

/// One detection: for each range of area, a bit for each IoU step.
#[derive(Clone, Copy)]
struct Judged {
    score: f64,
    frame: u32,
    /// Its place among its class in its frame.
    rank: usize,
    hit: [u16; 4],
    wrong: [u16; 4],
}

/// What a threshold gives at IoU 0.5.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
pub(super) struct OperatingPoint {
    pub threshold: f64,
    pub f1: f64,
    pub precision: f64,
    pub recall: f64,
}

/// The highest precision at each hundredth of recall or beyond.
pub(super) type Curve = [f64; RECALL_STEPS];

#[derive(Debug, Clone)]
pub(super) struct ClassScores {
    pub truth: usize,
    pub found: usize,
    /// In the order of [`Kind::figures`].
    pub figures: Vec<f64>,
    /// At IoU 0.5 and 0.75.
    pub curves: [Curve; 2],
    pub best: Option<OperatingPoint>,
    /// For objects of all sizes.
    pub ranked: Ranked,
}

#[derive(Debug, Clone)]
pub(super) struct Scores {
    pub measure: Measure,
    pub figures: Vec<f64>,
    pub classes: Vec<ClassScores>,
    /// One threshold for all classes that have truth.
    pub best: Option<OperatingPoint>,
    /// What thresholds from 0 to 1 give, a hundredth apart.
    pub sweep: Vec<OperatingPoint>,
}

/// The score of each detection that is right or wrong at IoU 0.5, and which.
type Trials = Vec<(f64, bool)>;

pub(super) fn score<'a>(
    frames: impl IntoIterator<Item = &'a ScoredFrame>,
    classes: usize,
    measure: &Measure,
) -> Scores {
    let frames: Vec<&ScoredFrame> = frames.into_iter().collect();
    let mut by_class = vec![Vec::new(); classes];
    for (frame, groups) in (0..).zip(frames.par_iter().map(|frame| frame.groups(measure.kind)).collect::<Vec<_>>()) {
        groups.into_iter().for_each(|(class, group)| by_class[class].push((frame, group)));
    }
    let (classes, trials): (Vec<ClassScores>, Vec<Trials>) =
        by_class.into_par_iter().map(|groups| score_class(&groups, measure)).unzip();
    let figures = (0..measure.kind.figures().len()).map(|figure| {
        let defined = classes.iter().map(|class| class.figures[figure]).filter(|value| *value != UNDEFINED);
        mean(defined).unwrap_or(UNDEFINED)
    });
    let mut trials = trials.concat();
    trials.par_sort_unstable_by(|a, b| best_first(a.0, b.0));
    let truth = classes.iter().map(|class| class.truth).sum();
    let (mut kept, mut hits) = (0, 0);
    let sweep = (0..=100).rev().filter_map(|step| {
        let threshold = f64::from(step) / 100.0;
        while let Some((_, hit)) = trials.get(kept).filter(|trial| trial.0 > threshold) {
            (kept, hits) = (kept + 1, hits + usize::from(*hit));
        }
        (kept > 0).then(|| operating_point(threshold, hits, kept, truth))
    });
    Scores {
        measure: measure.clone(),
        figures: figures.collect(),
        sweep: sweep.collect(),
        best: best_f1(&trials, truth),
        classes,
    }
}

/// Each group comes with the place of its frame.
fn score_class(groups: &[(u32, Group<'_>)], measure: &Measure) -> (ClassScores, Trials) {
    let (mut judged, mut matcher, mut truths) = (Vec::new(), Matcher::default(), [0; 4]);
    let mut objects = Vec::new();
    for &(frame, [ref truth, ref found]) in groups {
        objects.extend(truth.iter().filter(|truth| counts(truth, AREAS[0])).map(|_| frame));
        let first = judged.len();
        judged.extend(found.iter().enumerate().map(|(rank, one)| Judged {
            score: one.score,
            frame,
            rank,
            hit: [0; 4],
            wrong: [0; 4],
        }));
        matcher.load(truth, found, measure);
        // With no truth, every step has the same verdict.
        let (steps, bits) = if truth.is_empty() { (1, u16::MAX) } else { (STEPS, 1) };
        for (size, area) in AREAS.into_iter().enumerate() {
            truths[size] += truth.iter().filter(|truth| counts(truth, area)).count();
            for step in 0..steps {
                matcher.judge(truth, found, least_iou(step), area, |row, verdict| match verdict {
                    Verdict::Hit(_) => judged[first + row].hit[size] |= bits << step,
                    Verdict::False => judged[first + row].wrong[size] |= bits << step,
                    Verdict::Ignored => {}
                });
            }
        }
    }
    judged.sort_by(|a, b| best_first(a.score, b.score));

    let verdicts = |size: usize, step: usize| {
        judged.iter().map(move |one| [one.wrong[size], one.hit[size]].map(|bits| u32::from(bits >> step & 1)))
    };
    let curves: [[Curve; STEPS]; 4] =
        std::array::from_fn(|size| std::array::from_fn(|step| curve(verdicts(size, step), truths[size] as f64)));
    let value = |Figure { steps, size, recall_of, .. }: Figure| match recall_of {
        _ if truths[size] == 0 => UNDEFINED,
        None => mean(curves[size][steps].as_flattened().iter().copied()).unwrap_or(UNDEFINED),
        Some(most) => {
            let (counted, bits) = (judged.iter().filter(|one| one.rank < most), (1 << steps.end) - (1 << steps.start));
            let hits: u32 = counted.map(|one| (one.hit[size] & bits).count_ones()).sum();
            f64::from(hits) / (steps.len() * truths[size]) as f64
        }
    };
    let figures = measure.kind.figures().into_iter().map(value).collect();
    // As in AP, a class with no truth does not count: it may simply not have been labelled.
    let tried = judged.iter().filter(|one| truths[0] > 0 && (one.hit[0] | one.wrong[0]) & 1 != 0);
    let trials: Trials = tried.map(|one| (one.score, one.hit[0] & 1 != 0)).collect();
    let (curves, best) = ([curves[0][AT_50], curves[0][AT_75]], best_f1(&trials, truths[0]));
    let outcome = |one: &Judged| RankedDetection { frame: one.frame, hit: one.hit[0], wrong: one.wrong[0] };
    let ranked = Ranked { objects, detections: judged.iter().map(outcome).collect() };
    (ClassScores { truth: truths[0], found: judged.len(), figures, curves, best, ranked }, trials)
}

/// A class's AP where each frame counts as often as its weight says.
pub(super) fn weighted_ap(ranked: &Ranked, weights: &[u32]) -> Option<f64> {
    const EVERY_STEP: u16 = (1 << STEPS) - 1;
    let objects = ranked.weighted_objects(weights)?;
    // Most detections are wrong at every step, and need only be counted.
    let (mut others, mut wrong_before) = (Vec::new(), 0);
    for one in &ranked.detections {
        match weights[one.frame as usize] {
            weight if one.wrong & EVERY_STEP == EVERY_STEP => wrong_before += weight,
            0 => {}
            weight => others.push((std::mem::take(&mut wrong_before), weight, one)),
        }
    }
    let verdicts = |step: usize| {
        others.iter().map(move |&(wrong_before, weight, one)| {
            let [wrong, hits] = [one.wrong, one.hit].map(|bits| weight * u32::from(bits >> step & 1));
            [wrong_before + wrong, hits]
        })
    };
    mean((0..STEPS).flat_map(|step| curve(verdicts(step), objects.into())))
}

/// `verdicts` are best first. Each is a number of wrong boxes, and the number of hits that follow those.
fn curve(verdicts: impl Iterator<Item = [u32; 2]>, truth: f64) -> Curve {
    let (mut curve, mut hits, mut wrong, mut reached) = ([0.0f64; RECALL_STEPS], 0.0, 0.0, 0);
    for [more_wrong, more_hits] in verdicts {
        wrong += f64::from(more_wrong);
        if more_hits > 0 {
            hits += f64::from(more_hits);
            while reached + 1 < RECALL_STEPS && (reached + 1) as f64 * 0.01 <= hits / truth {
                reached += 1;
            }
            curve[reached] = curve[reached].max(hits / (hits + wrong));
        }
    }
    (1..RECALL_STEPS).rev().for_each(|at| curve[at - 1] = curve[at - 1].max(curve[at]));
    curve
}

fn operating_point(threshold: f64, hits: usize, kept: usize, truth: usize) -> OperatingPoint {
    let (hits, kept, truth) = (hits as f64, kept as f64, truth as f64);
    OperatingPoint { threshold, f1: 2.0 * hits / (kept + truth), precision: hits / kept, recall: hits / truth }
}

/// `trials` are best first. The threshold is the shortest decimal between the last kept score and the next.
fn best_f1(trials: &[(f64, bool)], truth: usize) -> Option<OperatingPoint> {
    let (mut best, mut kept, mut hits) = (None::<(OperatingPoint, usize)>, 0, 0);
    for tied in trials.chunk_by(|a, b| a.0 == b.0) {
        (kept, hits) = (kept + tied.len(), hits + tied.iter().filter(|trial| trial.1).count());
        let point = operating_point(tied[0].0, hits, kept, truth);
        if point.f1 > best.map_or(0.0, |(best, _)| best.f1) {
            best = Some((point, kept));
        }
    }
    let (point, kept) = best?;
    let next = trials.get(kept).map_or(f64::NEG_INFINITY, |trial| trial.0);
    let below = (2..16).map(|digits| 10f64.powi(digits)).map(|scale| ((point.threshold * scale).ceil() - 1.0) / scale);
    let mut between = below.filter(|threshold| next < *threshold && *threshold < point.threshold);
    Some(OperatingPoint { threshold: between.next().unwrap_or(next), ..point })
}
