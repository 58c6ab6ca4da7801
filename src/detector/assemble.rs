//! Turns what a back end kept of a crop into detections in the source's pixels.

use super::reference::{Candidate, Kept, Placement};
use crate::model::head::{Meaning, Points};
use crate::{Detection, Keypoint, Mask, Rules};

/// The most masks, and the most poses, whose memory is kept.
const SPARES: usize = 1024;

/// It reuses the memory of the detections that it takes back, so that a steady stream allocates nothing.
pub(super) struct Assembler {
    /// What each box has beside its score.
    meaning: Option<Meaning>,
    spare_keypoints: Vec<Vec<Keypoint>>,
    spare_words: Vec<Vec<u32>>,
}

impl Assembler {
    pub fn new(meaning: Option<Meaning>) -> Self {
        Self { meaning, spare_keypoints: Vec::new(), spare_words: Vec::new() }
    }

    /// Empties `found`, and keeps the memory of its detections.
    pub fn take_back(&mut self, found: &mut Vec<Detection>) {
        for old in found.drain(..).rev() {
            self.spare_words.extend(old.mask.map(Mask::into_words));
            self.spare_keypoints.extend(Some(old.keypoints).filter(|points| !points.is_empty()));
        }
        // A caller that hands in other detections than ours must not make these grow for ever.
        self.spare_words.truncate(SPARES);
        self.spare_keypoints.truncate(SPARES);
    }

    /// Adds the detections of one crop to `found`.
    pub fn append(&mut self, kept: Kept<'_>, placement: &Placement, rules: &Rules, found: &mut Vec<Detection>) {
        found.extend((0..kept.boxes.len()).filter_map(|at| self.detection(kept, at, placement, rules)));
    }

    /// `None` for a box that lay wholly in the padding or beyond the picture, or has no area.
    fn detection(&mut self, kept: Kept<'_>, at: usize, placement: &Placement, rules: &Rules) -> Option<Detection> {
        let Candidate { bounds, score, class, .. } = kept.boxes[at];
        let class = rules.rule(class).merged;
        let (crop, upright) = (&placement.crop, placement.to_source(bounds));
        let mut found = Detection::new(class, rules.name(class), score, crop.box_to_source(&upright));
        let fields = self.meaning.as_ref().map_or(0, Meaning::fields);
        let numbers = || &kept.numbers[at * fields..][..fields];
        match &self.meaning {
            None => {}
            Some(Meaning::Angle) => {
                let turned = crop.oriented_to_source(placement.turned_to_source(bounds, numbers()[0])?);
                (found.bounds, found.oriented) = (turned.bounds(), Some(turned));
            }
            Some(Meaning::Keypoints(points)) => {
                found.keypoints = self.spare_keypoints.pop().unwrap_or_default();
                found.keypoints.clear();
                found.keypoints.extend(numbers().chunks(points.fields).map(|one| keypoint(one, points, placement)));
            }
            Some(Meaning::MaskWeights(_)) => {
                found.mask = kept.masks.get(at).map(|place| {
                    let words = self.spare_words.pop().unwrap_or_default();
                    crop.mask_to_source(place.window, &kept.words[place.words()], words)
                });
            }
        }
        let inside = found.bounds.intersection(&crop.window.bounds());
        (inside.left < inside.right && inside.top < inside.bottom).then_some(found)
    }
}

/// A point with a number that is not finite lies at the origin, with a score of 0.
fn keypoint(numbers: &[f32], points: &Points, placement: &Placement) -> Keypoint {
    if !numbers.iter().all(|number| number.is_finite()) {
        return Keypoint::default();
    }
    let place = placement.point_to_source([0, 1].map(|axis| numbers[axis] * points.scale[axis]));
    let inside = [0, 1].map(|axis| f64::from(place[axis]).clamp(0.0, placement.source[axis].into()));
    let [x, y] = placement.crop.point_to_source(inside).map(|position| position as f32);
    Keypoint { x, y, score: numbers.get(2).copied().unwrap_or(1.0) }
}
