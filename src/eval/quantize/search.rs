//! Finds the layers that must stay in float, in a bounded number of trials whatever the size of the network.
//!
//! If the whole network bears int8, one trial shows it. Otherwise blocks of layers are quantised one at a time, and
//! the worst block is halved again and again. Neighbours thus tend to stay in float together, which saves conversions.

use std::ops::Range;

use crate::Result;
use crate::eval::progress::Stage;

const FIRST_BLOCKS: usize = 8;
const MAX_BLOCK_TRIALS: usize = 40;
/// What it costs to keep any block in float, beyond its own work, as a share of the network's work.
const CONVERSION_COST: f64 = 0.02;

pub(super) struct Choice {
    /// For each layer, whether it runs in int8.
    pub is_int8: Vec<bool>,
    pub damage: f64,
}

struct Block {
    layers: Range<usize>,
    /// With these layers alone in int8.
    damage: f64,
}

/// Keeps as little work in float as brings the damage down to `tolerance`, but leaves at least one block in int8.
/// `shares` has each layer's share of the work, and `measure` gives the damage with some layers in int8.
pub(super) fn choose(
    shares: &[f64],
    tolerance: f64,
    mut measure: impl FnMut(&[bool]) -> Result<f64>,
) -> Result<Choice> {
    let count = shares.len();
    let all = Choice { damage: measure(&vec![true; count])?, is_int8: vec![true; count] };
    if all.damage <= tolerance || count == 1 {
        return Ok(all);
    }
    let most_trials = MAX_BLOCK_TRIALS.min(2 * count) + MAX_BLOCK_TRIALS.ilog2() as usize;
    let doing = format!("finding the layers that suffer, as the box error is {:.3} with all in int8", all.damage);
    let mut stage = Stage::start(doing, most_trials);
    let mut trial = |blocks: &[Range<usize>]| {
        let is_int8: Vec<bool> = (0..count).map(|layer| blocks.iter().any(|block| block.contains(&layer))).collect();
        let damage = measure(&is_int8)?;
        stage.advance();
        Ok(Choice { is_int8, damage })
    };

    let mut blocks = measure_blocks(count, |layers| Ok(trial(std::slice::from_ref(layers))?.damage))?;
    // Squared errors add up, so this is what keeping a block in float gains for what it costs.
    let merit =
        |block: &Block| block.damage.powi(2) / (shares[block.layers.clone()].iter().sum::<f64>() + CONVERSION_COST);
    blocks.sort_by(|a, b| merit(a).total_cmp(&merit(b)));
    let safest_first: Vec<_> = blocks.into_iter().map(|block| block.layers).collect();

    // Bisects for the most blocks that can be in int8.
    let (mut best, mut bearable, mut too_many) = (None, 1, safest_first.len());
    while too_many - bearable > 1 {
        let middle = bearable.midpoint(too_many);
        match trial(&safest_first[..middle])? {
            choice if choice.damage <= tolerance => (best, bearable) = (Some(choice), middle),
            _ => too_many = middle,
        }
    }
    best.map_or_else(|| trial(&safest_first[..1]), Ok)
}

/// Divides `count` layers into blocks, which are smallest where the damage is greatest.
fn measure_blocks(count: usize, mut alone: impl FnMut(&Range<usize>) -> Result<f64>) -> Result<Vec<Block>> {
    let mut block = |layers: Range<usize>| {
        let damage = alone(&layers)?;
        tracing::debug!("layers {layers:?} alone in int8: error {damage:.4}");
        Ok(Block { layers, damage })
    };
    let first = FIRST_BLOCKS.min(count);
    let mut blocks: Vec<Block> =
        (0..first).map(|at| block(at * count / first..(at + 1) * count / first)).collect::<Result<_>>()?;
    for _ in 0..(MAX_BLOCK_TRIALS - first) / 2 {
        let divisible = (0..blocks.len()).filter(|&at| blocks[at].layers.len() > 1);
        let Some(worst) = divisible.max_by(|&a, &b| blocks[a].damage.total_cmp(&blocks[b].damage)) else {
            break;
        };
        let Range { start, end } = blocks.swap_remove(worst).layers;
        blocks.extend([block(start..start.midpoint(end))?, block(start.midpoint(end)..end)?]);
    }
    Ok(blocks)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The layers that stay in float, and the number of trials, where each layer adds its own squared error.
    fn kept_in_float(errors: &[f64], shares: &[f64], tolerance: f64) -> (Vec<usize>, usize) {
        let mut trials = 0;
        let measure = |is_int8: &[bool]| {
            trials += 1;
            Ok(errors
                .iter()
                .zip(is_int8)
                .filter(|(_, int8)| **int8)
                .map(|(error, _)| error * error)
                .sum::<f64>()
                .sqrt())
        };
        let choice = choose(shares, tolerance, measure).unwrap();
        ((0..errors.len()).filter(|&layer| !choice.is_int8[layer]).collect(), trials)
    }

    #[test]
    fn network_that_bears_int8_takes_one_trial() {
        assert_eq!(kept_in_float(&[0.001; 100], &[0.01; 100], 0.05), (vec![], 1));
    }

    #[test]
    fn two_bad_layers_among_hundreds_are_found_in_few_trials() {
        let mut errors = [0.001; 500];
        (errors[17], errors[333]) = (0.3, 0.2);
        let (float, trials) = kept_in_float(&errors, &[0.002; 500], 0.05);
        assert_eq!(float, [17, 333]);
        assert!(trials <= 46, "{trials}");
    }

    #[test]
    fn of_two_equally_bad_layers_the_cheaper_stays_in_float() {
        assert_eq!(kept_in_float(&[0.04, 0.04, 0.0], &[0.7, 0.1, 0.2], 0.05).0, [1]);
    }

    #[test]
    fn tolerance_that_cannot_be_met_leaves_the_safest_layer_in_int8() {
        assert_eq!(kept_in_float(&[0.3, 0.1, 0.2], &[0.3; 3], 0.01).0, [0, 2]);
    }
}
