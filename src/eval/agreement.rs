//! How far two detectors agree on a frame.

use std::ops::AddAssign;

use super::measure::Measure;
use super::object::Object;
use crate::perception::track::Assignment;

/// A box must score this far above its threshold before the other side is expected to have it.
pub(super) const MARGIN: f64 = 0.05;
/// Two boxes match when they are of one class and this close.
pub(super) const MATCH_IOU: f64 = 0.9;
pub(super) const MATCH_SCORE: f64 = 0.03;
/// Two boxes are of the same object when they are of one class and overlap this much.
pub(super) const SAME_OBJECT_IOU: f64 = 0.5;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Agreement {
    pub frames: usize,
    /// The boxes of both sides that are clear of their thresholds, and those of them that have a match.
    pub clear: usize,
    pub matched: usize,
    /// Objects that both sides report, and that only one does.
    pub both: usize,
    pub only: [usize; 2],
}

impl Agreement {
    /// The share of clear boxes that match. It is 1 when there are none.
    pub fn share(&self) -> f64 {
        if self.clear == 0 { 1.0 } else { self.matched as f64 / self.clear as f64 }
    }

    /// What frames are ranked by: the objects that only one side has, then the boxes that do not match.
    pub fn difference(&self) -> (usize, usize) {
        (self.only[0] + self.only[1], self.clear - self.matched)
    }
}

impl AddAssign for Agreement {
    fn add_assign(&mut self, other: Self) {
        self.frames += other.frames;
        self.clear += other.clear;
        self.matched += other.matched;
        self.both += other.both;
        self.only = [self.only[0] + other.only[0], self.only[1] + other.only[1]];
    }
}

/// Also gives each side's boxes above its threshold, and whether the other side has that object.
pub(super) fn agree(
    sides: &[Vec<Object>; 2],
    thresholds: [f64; 2],
    measure: &Measure,
) -> (Agreement, [Vec<(Object, bool)>; 2]) {
    let mut reported: [Vec<(Object, bool)>; 2] = std::array::from_fn(|side| {
        sides[side]
            .iter()
            .filter(|object| object.score > thresholds[side])
            .map(|object| (object.clone(), false))
            .collect()
    });
    // Two boxes with no area, or two empty masks, are the same although they do not overlap.
    let overlap = |one: &Object, other: &Object| match (one.rect, &one.shape) == (other.rect, &other.shape) {
        true => 1.0,
        false => measure.overlap(other, &Object { crowd: false, ..one.clone() }),
    };
    let mut agreement = Agreement { frames: 1, ..Agreement::default() };
    for side in 0..2 {
        for (one, _) in reported[side].iter().filter(|(one, _)| one.score >= thresholds[side] + MARGIN) {
            let matches = |other: &Object| {
                other.class == one.class
                    && (other.score - one.score).abs() <= MATCH_SCORE
                    && overlap(one, other) >= MATCH_IOU
            };
            agreement.clear += 1;
            agreement.matched += usize::from(reported[1 - side].iter().any(|(other, _)| matches(other)));
        }
    }
    let [left, right] = &reported;
    let overlaps = |row: usize| {
        let one = &left[row].0;
        let same_class = right.iter().enumerate().filter(move |(_, (other, _))| other.class == one.class);
        same_class.map(move |(at, (other, _))| (at, overlap(one, other))).filter(|(_, iou)| *iou >= SAME_OBJECT_IOU)
    };
    let pairs: Vec<_> = Assignment::default().solve(left.len(), right.len(), overlaps).collect();
    agreement.both = pairs.len();
    agreement.only = [left.len() - pairs.len(), right.len() - pairs.len()];
    for (row, column) in pairs {
        (reported[0][row].1, reported[1][column].1) = (true, true);
    }
    (agreement, reported)
}
