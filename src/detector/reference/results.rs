//! From a network's outputs to what a back end hands over for one frame.

use super::decode::{Fields, Outputs, decode};
use super::extras::{MaskPlace, draw_masks, gather};
use super::nms::suppress;
use super::oriented::suppress_oriented;
use super::{Candidate, Labelling, Placement};
use crate::model::head::{Extra, Head, Meaning};
use crate::{Result, Rules};

/// What is left of one frame after NMS, in whichever memory its back end keeps it.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Kept<'a> {
    pub boxes: &'a [Candidate],
    /// Each box's keypoints or angle in turn, as the network gave them.
    pub numbers: &'a [f32],
    /// One for each box, if masks were made.
    pub masks: &'a [MaskPlace],
    /// The masks' bits.
    pub words: &'a [u32],
}

/// Owns what a [`Kept`] shows.
#[derive(Default)]
pub(crate) struct Results {
    boxes: Vec<Candidate>,
    numbers: Vec<f32>,
    masks: Vec<MaskPlace>,
    words: Vec<u32>,
}

impl Results {
    pub fn of(
        head: &Head,
        outputs: &Outputs<'_>,
        rules: &Rules,
        labelling: Labelling,
        placement: &Placement,
    ) -> Result<Self> {
        let mut results = Self::default();
        decode(head, outputs, rules, labelling, &mut results.boxes)?;
        let Some(Extra { view, meaning }) = &head.extra else {
            suppress(&mut results.boxes, rules, head.needs_nms);
            return Ok(results);
        };
        let numbers = Fields::new(view, outputs)?;
        match meaning {
            Meaning::Angle => suppress_oriented(&mut results.boxes, numbers, rules, head.needs_nms),
            _ => suppress(&mut results.boxes, rules, head.needs_nms),
        }
        let numbers = gather(numbers, meaning.fields(), &results.boxes);
        match meaning {
            Meaning::MaskWeights(_) if !rules.makes_masks => {}
            Meaning::MaskWeights(prototypes) => {
                (results.masks, results.words) = draw_masks(prototypes, outputs, &numbers, &results.boxes, placement)?;
            }
            _ => results.numbers = numbers,
        }
        Ok(results)
    }

    pub fn kept(&self) -> Kept<'_> {
        Kept { boxes: &self.boxes, numbers: &self.numbers, masks: &self.masks, words: &self.words }
    }
}
