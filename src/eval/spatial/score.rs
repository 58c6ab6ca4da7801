//! nuScenes' average precision by the distance between centres, and the errors of positions by their range.

use std::collections::{BTreeMap, HashMap};

use super::align::{Footprint, Pair};
use super::scenes::ClassKey;
use crate::base::statistics::percentile;
use crate::perception::track::Assignment;

/// A detection is right if it is nearer than this to an object, in metres. AP is the mean over the four.
pub(super) const DISTANCES: [f64; 4] = [0.5, 1.0, 2.0, 4.0];
/// The recalls up to this percentage, and this much of each precision, do not count.
const LEAST_RECALL: usize = 10;
const LEAST_PRECISION: f64 = 0.1;

/// The width of each band of ranges, in metres.
pub(super) const BAND: f64 = 10.0;
/// For the errors, a detection may be this far to the side of its object, in metres. Along the line of sight it
/// may be off by half the range, since one camera's ranges often are, and always by the widest of `DISTANCES`.
const ACROSS: f64 = 2.0;
const ALONG: f64 = 0.5;

/// The truth and the detections of one class, in each frame that has any.
pub(super) type ClassFrames<'a, 'b> = Vec<[Vec<&'a Footprint<'b>>; 2]>;

pub(super) fn by_class<'a, 'b>(pairs: &'a [Pair<'b>]) -> HashMap<ClassKey, ClassFrames<'a, 'b>> {
    let mut classes = HashMap::<_, ClassFrames<'_, '_>>::new();
    for Pair { truth, found } in pairs {
        let mut frame = HashMap::<_, [Vec<_>; 2]>::new();
        for (side, objects) in [truth, found].into_iter().enumerate() {
            objects
                .iter()
                .for_each(|object| frame.entry(ClassKey::of(object.class)).or_default()[side].push(object));
        }
        frame.into_iter().for_each(|(class, objects)| classes.entry(class).or_default().push(objects));
    }
    classes
}

/// The class must have some truth.
pub(super) fn average_precision(frames: &ClassFrames<'_, '_>, distance: f64) -> f64 {
    let mut free: Vec<_> = frames.iter().map(|[truth, _]| truth.clone()).collect();
    let objects = free.iter().map(Vec::len).sum::<usize>() as f64;
    let numbered =
        frames.iter().enumerate().flat_map(|(frame, [_, found])| found.iter().map(move |one| (frame, one)));
    let mut ranked: Vec<_> = numbered.collect();
    ranked.sort_by(|a, b| a.1.score.total_cmp(&b.1.score));

    // Recall and precision after each detection. Of two with the same score, nuScenes takes the later first.
    let (mut curve, mut hits) = (Vec::new(), 0.0);
    for (frame, found) in ranked.into_iter().rev() {
        let gaps = free[frame].iter().map(|object| (object.at - found.at).norm()).enumerate();
        if let Some((nearest, _)) = gaps.min_by(|a, b| a.1.total_cmp(&b.1)).filter(|(_, gap)| *gap < distance)
        {
            free[frame].remove(nearest);
            hits += 1.0;
        }
        curve.push((hits / objects, hits / (curve.len() + 1) as f64));
    }
    let precisions = (LEAST_RECALL + 1..=100).map(|percent| precision_at(&curve, percent as f64 * 0.01));
    let sum: f64 = precisions.map(|precision| (precision - LEAST_PRECISION).max(0.0)).sum();
    sum / (100 - LEAST_RECALL) as f64 / (1.0 - LEAST_PRECISION)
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
        [
            mean(distances.iter().sum()),
            percentile(&mut distances, 50),
            percentile(&mut distances, 90),
            mean(self.along),
        ]
    }
}

/// Adds the objects of one class to `bands`, which are numbered from the nearest, and to `all`.
pub(super) fn add_errors(frames: &ClassFrames<'_, '_>, bands: &mut BTreeMap<u32, Errors>, all: &mut Errors) {
    let mut assignment = Assignment::default();
    for [truth, found] in frames {
        let along = |row: usize, column: usize| {
            (found[column].at - truth[row].at).dot(&truth[row].at.try_normalize(0.0).unwrap_or_default())
        };
        let distance = |row: usize, column: usize| (found[column].at - truth[row].at).norm();
        let is_near = |row: usize, column: usize| {
            let (along, widest) = (along(row, column), (ALONG * truth[row].at.norm()).max(DISTANCES[3]));
            along.abs() <= widest && distance(row, column).powi(2) - along.powi(2) <= ACROSS.powi(2)
        };
        let gains = |row| {
            (0..found.len())
                .filter(move |&at| is_near(row, at))
                .map(move |at| (at, 1.0 / (1.0 + distance(row, at))))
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
