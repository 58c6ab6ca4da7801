//! Watches for boxes that no rightly read network gives, and for an input that is largely padding.

use super::reference::{Candidate, Placement};

/// Rounding and quantisation lift a score this far above 1.
const MOST_SCORE: f32 = 1.02;
/// A box in fractions that is taken for pixels lies this near to the origin.
const CORNER: f32 = 1.5;
/// The share of the input that may be padding before a better size is named.
const MOST_PADDING: f64 = 0.25;
/// Nearly all networks take any size that is a multiple of this.
const USUAL_STRIDE: u32 = 32;

/// A result that cannot be right.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Impossible {
    #[error("the model gave a score above 1: its `head` is probably wrong")]
    Score,
    #[error("the model gave only boxes with a negative size, or far outside its input: its `head` is probably wrong")]
    Place,
    #[error("the model gave only boxes within a pixel of the corner: its `box_unit` is probably `fractions`")]
    Unit,
}

impl Impossible {
    /// What is impossible about one frame's `kept` boxes, from a network whose input has this `size`.
    fn among(kept: &[Candidate], size: [u32; 2]) -> Option<Self> {
        let all = |test: &dyn Fn([f32; 4]) -> bool| !kept.is_empty() && kept.iter().all(|one| test(one.bounds.0));
        let is_astray = |edges: [f32; 4], axis: usize| {
            let (low, high, side) = (edges[axis], edges[axis + 2], size[axis] as f32);
            high < low - 1.0 || !(-side..2.0 * side).contains(&((low + high) / 2.0))
        };
        match () {
            () if kept.iter().any(|one| one.score > MOST_SCORE) => Some(Self::Score),
            () if all(&|edges| is_astray(edges, 0) || is_astray(edges, 1)) => Some(Self::Place),
            () if all(&|edges| edges.iter().all(|edge| edge.abs() <= CORNER) && edges[2] > edges[0]) => {
                Some(Self::Unit)
            }
            () => None,
        }
    }
}

#[derive(Default)]
pub(super) struct Watch {
    logged: [bool; 3],
    has_named_a_size: bool,
}

impl Watch {
    /// Looks at the boxes of one picture. Each kind of fault is logged the first time.
    pub fn look(&mut self, kept: &[Candidate], size: [u32; 2]) -> Option<Impossible> {
        let found = Impossible::among(kept, size)?;
        if !std::mem::replace(&mut self.logged[found as usize], true) {
            tracing::warn!("{found}");
        }
        Some(found)
    }

    /// Looks at one picture's place in an input of this size. Much padding is logged the first time.
    pub fn look_at_padding(&mut self, placement: &Placement, size @ [width, height]: [u32; 2]) {
        let padding = 1.0 - f64::from(placement.size[0] * placement.size[1]) / f64::from(width * height);
        let fitting = [0, 1].map(|axis| placement.size[axis].next_multiple_of(USUAL_STRIDE).min(size[axis]));
        if padding > MOST_PADDING && fitting != size && !std::mem::replace(&mut self.has_named_a_size, true) {
            let ([source_width, source_height], [fit_width, fit_height]) = (placement.source, fitting);
            tracing::info!(
                "{:.0}% of the {width}x{height} input is padding for a picture of {source_width}x{source_height}; an \
                 `input_size` of {fit_width}x{fit_height} would fit it, and be quicker",
                padding * 100.0
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::detector::reference::NetworkBox;

    #[test]
    fn one_odd_box_among_sound_ones_is_no_fault_but_one_score_above_1_is() {
        let at = |score, edges| Candidate { bounds: NetworkBox(edges), score, class: 0, row: 0 };
        let (sound, tiny) = (at(1.0, [-9.0, 5.0, 700.0, 9.0]), at(0.5, [0.1, 0.2, 0.7, 1.0]));
        let (inverted, far) = (at(0.5, [90.0, 5.0, 20.0, 9.0]), at(0.5, [5e3, 5.0, 6e3, 9.0]));
        let found = |kept: &[Candidate]| Impossible::among(kept, [640, 640]);
        assert_eq!([found(&[]), found(&[sound, tiny, inverted, far])], [None, None]);
        assert_eq!(found(&[sound, at(56.0, sound.bounds.0)]), Some(Impossible::Score));
        assert_eq!([found(&[inverted, far]), found(&[tiny])], [Some(Impossible::Place), Some(Impossible::Unit)]);
    }
}
