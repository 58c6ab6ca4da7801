//! Checks that a runner finds the boxes that a trusted one finds, on generated pictures.
//!
//! Boxes are compared, not tensors: rounding reorders the rows of a network that sorts them, and plugins
//! change the tensors' form. With no threshold and no NMS, even a picture of nothing gives boxes to compare.

mod distance;
#[cfg(test)]
mod needs_testdata;

use serde::{Deserialize, Serialize};

use super::runner::{BatchItem, Lifetime, Runner};
use crate::detector::reference::Candidate;
use crate::detector::shapes;
use crate::{Image, Model, Result, Rules};
use distance::distance;

/// Raised whenever the check changes, so that stored verdicts are made again.
pub(super) const METHOD: u32 = 1;

const PICTURES: u64 = 4;
/// The best boxes of each picture among which a partner is sought.
const POOL: usize = 1000;
/// A distance up to this is always put down to rounding.
const ROUNDING: f32 = 0.15;
/// So is one up to this many times the distance that the faintest change to the pictures causes. That is large
/// for a network in int8, where one value that rounds the other way upsets many after it.
const SENSITIVITY_WEIGHT: f32 = 3.0;

/// How far two runners' boxes are apart: 0 where they are the same, and 1 where they have nothing in common.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Comparison {
    pub distance: f32,
    /// The most that rounding explains.
    pub limit: f32,
}

impl Comparison {
    pub fn agrees(&self) -> bool {
        self.distance <= self.limit
    }
}

/// Which runner failed.
#[derive(Debug)]
pub(super) enum Failed {
    Trusted(crate::Error),
    Checked(crate::Error),
}

/// Neither runner may have a batch in flight.
pub(super) fn compare(trusted: &mut dyn Runner, checked: &mut dyn Runner, model: &Model) -> Result<Comparison, Failed> {
    let (rules, size) = (Rules::above(0.0, POOL, model.head.classes), model.input_size());
    let plain = |seed| shapes::seeded(seed, size);
    let expected = boxes(trusted, &rules, plain).map_err(Failed::Trusted)?;
    let found = boxes(checked, &rules, plain).map_err(Failed::Checked)?;
    let mut comparison = Comparison { distance: distance(&expected, &found), limit: ROUNDING };
    if !comparison.agrees() {
        let nudged = boxes(trusted, &rules, |seed| shapes::nudged(seed, size)).map_err(Failed::Trusted)?;
        comparison.limit = ROUNDING.max(SENSITIVITY_WEIGHT * distance(&expected, &nudged));
    }
    Ok(comparison)
}

/// The boxes of each picture, best first.
fn boxes(
    runner: &mut dyn Runner,
    rules: &Rules,
    picture: impl Fn(u64) -> Result<Image>,
) -> Result<Vec<Vec<Candidate>>> {
    let mut boxes = Vec::new();
    for seed in 0..PICTURES {
        let picture = picture(seed)?;
        let frames = [picture.frame()];
        runner.submit(&frames, &BatchItem::wholes(&frames, rules.clone()), Lifetime::UntilCollected)?;
        runner.collect(&mut |_, kept| boxes.push(kept.boxes.to_vec()))?;
    }
    Ok(boxes)
}
