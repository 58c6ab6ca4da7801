//! How much of a change in AP is chance: a paired bootstrap over frames.
//!
//! Frames are drawn with replacement, and both sides are scored on each draw. Which box finds which object depends only on
//! its own frame, so nothing is matched again: a frame that was drawn three times has the weight 3.

use rayon::prelude::*;

use crate::base::seeded::Random;
use crate::base::statistics::mean;

const DRAWS: u64 = 1000;
/// The share of the draws that lie beyond each end of the interval.
const TAIL: f64 = 0.025;

/// One side's verdicts on one class.
#[derive(Debug, Clone, Default)]
pub(super) struct Ranked {
    /// The frame of each object.
    pub objects: Vec<u32>,
    /// Best first.
    pub detections: Vec<RankedDetection>,
}

/// Whether a detection is right, and whether it is wrong, with a bit for each strictness that AP is the mean over.
#[derive(Debug, Clone, Copy)]
pub(super) struct RankedDetection {
    pub frame: u32,
    pub hit: u16,
    pub wrong: u16,
}

impl Ranked {
    /// The number of objects, where each frame counts as often as its weight says. `None` for none.
    pub fn weighted_objects(&self, weights: &[u32]) -> Option<u32> {
        Some(self.objects.iter().map(|&frame| weights[frame as usize]).sum()).filter(|&count| count > 0)
    }
}

/// The AP of a class under a weight for each frame, or `None` if it then has no objects.
pub(super) type WeightedAp = fn(&Ranked, &[u32]) -> Option<f64>;

/// Holds 95% of the draws' changes.
#[derive(Debug, Clone, Copy, serde::Serialize)]
pub(super) struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    fn of(changes: impl Iterator<Item = f64>) -> Option<Self> {
        let mut changes: Vec<f64> = changes.collect();
        changes.sort_by(f64::total_cmp);
        let beyond = (TAIL * changes.len().checked_sub(1)? as f64) as usize;
        Some(Self { low: changes[beyond], high: changes[changes.len() - 1 - beyond] })
    }
}

/// The interval of the second side's mean AP less the first's, and the same for each of `pairs`, which are the places of
/// one class on both sides. The same input always gives the same intervals.
pub(super) fn intervals(
    frames: usize,
    sides: &[Vec<&Ranked>; 2],
    pairs: &[[usize; 2]],
    ap: WeightedAp,
) -> (Option<Interval>, Vec<Option<Interval>>) {
    let draw = |seed: u64| {
        let (mut random, mut weights) = (Random::new(seed), vec![0; frames]);
        (0..frames).for_each(|_| weights[random.below(frames)] += 1);
        let [a, b] = sides.each_ref().map(|side| side.iter().map(|class| ap(class, &weights)).collect::<Vec<_>>());
        let overall = mean(b.iter().flatten().copied()).zip(mean(a.iter().flatten().copied())).map(|(b, a)| b - a);
        (overall, pairs.iter().map(|pair| Some(b[pair[1]]? - a[pair[0]]?)).collect::<Vec<_>>())
    };
    // Every draw of a single frame is the same.
    let draws: Vec<_> = (0..if frames > 1 { DRAWS } else { 0 }).into_par_iter().map(draw).collect();
    let of_pair = |at: usize| Interval::of(draws.iter().filter_map(|(_, classes)| classes[at]));
    (Interval::of(draws.iter().filter_map(|(overall, _)| *overall)), (0..pairs.len()).map(of_pair).collect())
}
