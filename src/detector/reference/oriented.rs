//! Suppression of oriented boxes, by Ultralytics' rule. `kernels/oriented.cu` is its twin.

use super::decode::Fields;
use super::nms::{MAX_CANDIDATES, compete};
use super::{Candidate, NetworkBox};
use crate::Rules;

/// Two boxes overlap by no more than `threshold` once their centres' squared distance is this many times the sum of
/// their squared sides, at any angles. The exact bound has 3 for 2.9, which leaves room for rounding.
fn reach(threshold: f32) -> f32 {
    let slack = 1.0 - threshold.min(1.0);
    // Beyond a Bhattacharyya distance of 20, the overlap rounds to 0.
    (-(1.0 - slack * slack).ln()).min(20.0) / 2.9
}

/// A box as a normal distribution with the same mean and covariance.
struct Gaussian {
    centre: [f32; 2],
    xx: f32,
    yy: f32,
    xy: f32,
    determinant: f32,
}

impl Gaussian {
    fn new(NetworkBox([left, top, right, bottom]): NetworkBox, angle: f32) -> Self {
        let ([along, across], (sin, cos)) =
            ([right - left, bottom - top].map(|side| side * side / 12.0), angle.sin_cos());
        Self {
            centre: [(left + right) / 2.0, (top + bottom) / 2.0],
            xx: along * cos * cos + across * sin * sin,
            yy: along * sin * sin + across * cos * cos,
            xy: (along - across) * cos * sin,
            determinant: along * across,
        }
    }

    /// One less the Hellinger distance of the two: 1 for the same box. Beyond `reach`, it is given as 0.
    fn probiou(&self, other: &Self, reach: f32) -> f32 {
        let (x, y) = (other.centre[0] - self.centre[0], other.centre[1] - self.centre[1]);
        let [xx, yy, xy] = [self.xx + other.xx, self.yy + other.yy, self.xy + other.xy].map(|sum| sum / 2.0);
        if x * x + y * y > reach * 24.0 * (xx + yy) {
            return 0.0;
        }
        let determinant = xx * yy - xy * xy;
        let distance = (yy * x * x - 2.0 * xy * x * y + xx * y * y) / (8.0 * determinant)
            + (determinant / (self.determinant.sqrt() * other.determinant.sqrt())).ln() / 2.0;
        1.0 - (1.0 - (-distance.clamp(0.0, f32::INFINITY)).exp()).sqrt()
    }
}

/// As [`suppress`](super::nms::suppress), but a box goes if any better one overlaps it, whether that is kept or not.
/// A candidate's bounds are those of its box before it is turned by its angle.
pub(super) fn suppress_oriented(candidates: &mut Vec<Candidate>, angles: Fields<'_>, rules: &Rules, needs_nms: bool) {
    candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
    candidates.truncate(MAX_CANDIDATES);
    let shaped = |&one: &Candidate| (one, Gaussian::new(one.bounds, angles.first(one.row as usize)));
    let all: Vec<_> = candidates.iter().map(shaped).collect();
    let reach = reach(rules.iou_threshold);
    let stays = |&at: &usize| {
        let (own, shape) = &all[at];
        !all[..at].iter().any(|(better, other)| {
            compete(rules, needs_nms, better, own) && shape.probiou(other, reach) > rules.iou_threshold
        })
    };
    *candidates = (0..all.len()).filter(stays).take(rules.max_detections).map(|at| all[at].0).collect();
}
