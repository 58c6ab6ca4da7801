//! Start-up checks that two ways of running a network give the same outputs.

use super::runner::{RawOutputs, Runner};
use crate::base::seeded::Random;
use crate::model::head::Head;
use crate::{Encoding, Error, Image, Result};

/// Two runs on one picture agree when they differ by at most this share of what two pictures differ by.
/// Rounding in fp16 stays well under it, and a mix-up of frames gives about 1.
const AGREEMENT: f64 = 0.3;

/// Two pictures with nothing in common: blocks of seeded colours, one fine and one coarse.
fn pictures() -> Result<[Image; 2]> {
    const SIDE: usize = 256;
    let picture = |block: usize| {
        let colours = Random::new(block as u64).bytes(SIDE * SIDE * 3);
        let colour = |at: usize| &colours[(at / SIDE / block * SIDE + at % SIDE / block) * 3..][..3];
        let pixels = (0..SIDE * SIDE).flat_map(colour).copied().collect();
        Image::new(pixels, SIDE as u32, SIDE as u32, SIDE * 3, Encoding::Rgb8)
    };
    Ok([picture(7)?, picture(67)?])
}

fn one_by_one(runner: &mut dyn Runner) -> Result<RawOutputs> {
    let [first, second] = pictures()?;
    Ok([runner.raw_outputs(&[first.frame()])?, runner.raw_outputs(&[second.frame()])?].concat())
}

/// Why the runner's batches cannot be trusted, if they cannot.
pub(super) fn batch_fault(runner: &mut dyn Runner, head: &Head) -> Result<Option<String>> {
    let single = one_by_one(runner)?;
    let [first, second] = pictures()?;
    match runner.raw_outputs(&[first.frame(), second.frame()]) {
        Ok(batch) => {
            Ok((!agree(single, batch, head)).then(|| "a batch gives other results than its frames alone".into()))
        }
        Err(error @ Error::Cuda { .. }) => Err(error),
        Err(error) => Ok(Some(error.to_string())),
    }
}

/// Whether two runners give the same outputs.
pub(super) fn same_outputs(trusted: &mut dyn Runner, other: &mut dyn Runner, head: &Head) -> Result<bool> {
    Ok(agree(one_by_one(trusted)?, one_by_one(other)?, head))
}

fn agree(mut trusted: RawOutputs, mut other: RawOutputs, head: &Head) -> bool {
    if !head.needs_nms {
        // Such a network sorts its boxes by score, and rounding reorders near ties.
        trusted.iter_mut().chain(&mut other).flatten().for_each(|values| values.sort_by(f32::total_cmp));
    }
    let ([first, second], [first_again, second_again]) = (&trusted[..], &other[..]) else { return false };
    (0..first.len()).all(|output| {
        let contrast = distance(&first[output], &second[output]);
        [(first, first_again), (second, second_again)].iter().all(|(once, again)| {
            again.get(output).is_some_and(|again| {
                again.len() == once[output].len() && distance(&once[output], again) <= AGREEMENT * contrast
            })
        })
    })
}

fn distance(a: &[f32], b: &[f32]) -> f64 {
    let finite = |value: f32| if value.is_finite() { f64::from(value) } else { 0.0 };
    a.iter().zip(b).map(|(&a, &b)| (finite(a) - finite(b)).abs()).sum()
}
