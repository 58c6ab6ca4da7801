//! nuScenes' average precision by the distance between centres, and the errors of positions by their range.

use std::collections::{BTreeMap, HashMap};

use super::super::bootstrap::{Ranked, RankedDetection};
use super::align::{Footprint, Pair};
use super::scenes::ClassKey;
use crate::base::statistics::{mean, percentile};
use crate::perception::track::Assignment;

/// A detection is right if it is nearer than this to an object, in metres. AP is the mean over the four.
pub(super) const DISTANCES: [f64; 4] = [0.5, 1.0, 2.0, 4.0];
/// The place among those at which objects count as found or missed. It is the one at which nuScenes measures errors.
pub(super) const COUNTED: usize = 2;
/// The recalls up to this percentage, and this much of each precision, do not count.
const LEAST_RECALL: usize = 10;
const LEAST_PRECISION: f64 = 0.1;

/// The width of each band of ranges, in metres.
pub(super) const BAND: f64 = 10.0;
/// For the errors, a detection may be this far to the side of its object, in metres. Along the line of sight it
/// may be off by half the range, since one camera's ranges often are, and always by the widest of `DISTANCES`.
const ACROSS: f64 = 2.0;
const ALONG: f64 = 0.5;

/// The truth and the detections of one class, in each frame that has any, with the place of that frame.
pub(super) type ClassFrames<'a, 'b> = Vec<(u32, [Vec<&'a Footprint<'b>>; 2])>;

pub(super) fn by_class<'a, 'b>(pairs: &'a [Pair<'b>]) -> HashMap<ClassKey, ClassFrames<'a, 'b>> {
    let mut classes = HashMap::<_, ClassFrames<'_, '_>>::new();
    for (at, Pair { truth, found, .. }) in (0..).zip(pairs) {
        let mut frame = HashMap::<_, [Vec<_>; 2]>::new();
        for (side, objects) in [truth, found].into_iter().enumerate() {
            objects.iter().for_each(|object| frame.entry(ClassKey::of(object.class)).or_default()[side].push(object));
        }
        frame.into_iter().for_each(|(class, objects)| classes.entry(class).or_default().push((at, objects)));
    }
    classes
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::eval) enum Fate {
    Found,
    Missed,
    FalseAlarm,
}

/// Gives each detection, best first, the nearest free object. `each` learns the frame of every detection and missed
/// object, and what became of it at [`COUNTED`].
pub(super) fn rank(frames: &ClassFrames<'_, '_>, mut each: impl FnMut(u32, &Footprint<'_>, Fate)) -> Ranked {
    let numbered = frames.iter().enumerate().flat_map(|(at, (_, [_, found]))| found.iter().map(move |one| (at, *one)));
    let mut best_first: Vec<_> = numbered.collect();
    // Of two with the same score, nuScenes takes the later first.
    best_first.sort_by(|a, b| a.1.score.total_cmp(&b.1.score));
    best_first.reverse();
    let mut free: Vec<_> = frames.iter().map(|(_, [truth, _])| DISTANCES.map(|_| truth.clone())).collect();
    let judge = |(at, found): (usize, &Footprint<'_>)| {
        let (frame, mut hit) = (frames[at].0, 0);
        for (step, free) in free[at].iter_mut().enumerate() {
            let gaps = free.iter().map(|object| (object.at - found.at).norm()).enumerate();
            if let Some((nearest, _)) =
                gaps.min_by(|a, b| a.1.total_cmp(&b.1)).filter(|(_, gap)| *gap < DISTANCES[step])
            {
                free.remove(nearest);
                hit |= 1 << step;
            }
        }
        each(frame, found, if hit >> COUNTED & 1 == 1 { Fate::Found } else { Fate::FalseAlarm });
        RankedDetection { frame, hit, wrong: !hit }
    };
    let detections = best_first.into_iter().map(judge).collect();
    for ((frame, _), free) in frames.iter().zip(&free) {
        free[COUNTED].iter().for_each(|missed| each(*frame, missed, Fate::Missed));
    }
    let objects = frames.iter().flat_map(|(frame, [truth, _])| truth.iter().map(|_| *frame)).collect();
    Ranked { objects, detections }
}

/// The AP at each of [`DISTANCES`], where each frame counts as often as its weight says.
pub(super) fn average_precisions(ranked: &Ranked, weights: &[u32]) -> Option<[f64; 4]> {
    let objects = f64::from(ranked.weighted_objects(weights)?);
    Some(std::array::from_fn(|step| {
        // Recall and precision after each detection.
        let (mut curve, mut hits) = (Vec::new(), 0.0);
        for one in
            ranked.detections.iter().flat_map(|one| std::iter::repeat_n(one, weights[one.frame as usize] as usize))
        {
            hits += f64::from(one.hit >> step & 1);
            curve.push((hits / objects, hits / (curve.len() + 1) as f64));
        }
        let precisions = (LEAST_RECALL + 1..=100).map(|percent| precision_at(&curve, percent as f64 * 0.01));
        let sum: f64 = precisions.map(|precision| (precision - LEAST_PRECISION).max(0.0)).sum();
        sum / (100 - LEAST_RECALL) as f64 / (1.0 - LEAST_PRECISION)
    }))
}

/// The mean of those.
pub(super) fn weighted_ap(ranked: &Ranked, weights: &[u32]) -> Option<f64> {
    mean(average_precisions(ranked, weights)?.into_iter())
}

/// Interpolates as NumPy does: from the last point of each recall to the first of the next, and 0 beyond the end.
fn precision_at(curve: &[(f64, f64)], recall: f64) -> f64 {
    let reached = curve.partition_point(|(reached, _)| *reached <= recall);
    match (curve[..reached].last(), curve.get(reached)) {
        (Some(from), Some(to)) => from.1 + (to.1 - from.1) * (recall - from.0) / (to.0 - from.0),
        (Some(last), None) if last.0 == recall => last.1,
        (None, Some(first)) => first.1,
        _ => 0.0,
    }
}

/// The objects at some ranges, and the errors of those that were found.
#[derive(Default)]
pub(super) struct Errors {
    pub objects: usize,
    /// Between the centres.
    pub distances: Vec<f64>,
    /// The sum of the errors along the line of sight, which are positive where a detection is too far away.
    along: f64,
}

impl Errors {
    /// The mean, the median and the 90th percentile of the distances, and the mean error along the line of sight.
    pub fn figures(&self) -> [Option<f64>; 4] {
        let mut distances = self.distances.clone();
        let mean = |sum: f64| Some(sum / self.distances.len() as f64).filter(|mean| mean.is_finite());
        [mean(distances.iter().sum()), percentile(&mut distances, 50), percentile(&mut distances, 90), mean(self.along)]
    }
}

/// Adds the objects of one class to `bands`, which are numbered from the nearest, and to `all`.
pub(super) fn add_errors(frames: &ClassFrames<'_, '_>, bands: &mut BTreeMap<u32, Errors>, all: &mut Errors) {
    let mut assignment = Assignment::default();
    for (_, [truth, found]) in frames {
        let along = |row: usize, column: usize| {
            (found[column].at - truth[row].at).dot(&truth[row].at.try_normalize(0.0).unwrap_or_default())
        };
        let distance = |row: usize, column: usize| (found[column].at - truth[row].at).norm();
        let is_near = |row: usize, column: usize| {
            let (along, widest) = (along(row, column), (ALONG * truth[row].at.norm()).max(DISTANCES[3]));
            along.abs() <= widest && distance(row, column).powi(2) - along.powi(2) <= ACROSS.powi(2)
        };
        let gains = |row| {
            (0..found.len()).filter(move |&at| is_near(row, at)).map(move |at| (at, 1.0 / (1.0 + distance(row, at))))
        };
        let partners: BTreeMap<_, _> = assignment.solve(truth.len(), found.len(), gains).collect();
        for (row, object) in truth.iter().enumerate() {
            for errors in [bands.entry((object.at.norm() / BAND) as u32).or_default(), all] {
                errors.objects += 1;
                if let Some(&column) = partners.get(&row) {
                    errors.distances.push(distance(row, column));
                    errors.along += along(row, column);
                }
            }
        }
    }
}
