//! What the kept boxes have beside a score: keypoints, an angle or a mask. `kernels/extras.cu` is its twin.

use super::decode::{Fields, Outputs};
use super::{Candidate, Placement};
use crate::Result;
use crate::data::detection::Window;
use crate::model::head::Prototypes;

/// The pixels that a mask may cover, and where its bits begin among its frame's words.
#[derive(Debug, Clone, Copy, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct MaskPlace {
    pub window: Window,
    pub offset: u32,
}

impl MaskPlace {
    pub fn words(&self) -> std::ops::Range<usize> {
        self.offset as usize..self.offset as usize + self.window.words()
    }
}

/// The `count` numbers of each of the `kept` boxes in turn.
pub(super) fn gather(numbers: Fields<'_>, count: usize, kept: &[Candidate]) -> Vec<f32> {
    let of = |row: u32| numbers.of(row as usize, count).chain(std::iter::repeat(f32::NAN)).take(count);
    kept.iter().flat_map(|one| of(one.row)).collect()
}

/// Draws each box's mask at the source's size, and returns their places and their words.
///
/// A mask's logits are a sum of the prototypes, each times one of its box's `weights`. Each source pixel inside the
/// box takes one bilinear sample of them, and belongs to the object if that is above 0.
pub(super) fn draw_masks(
    prototypes: &Prototypes,
    outputs: &Outputs<'_>,
    weights: &[f32],
    kept: &[Candidate],
    placement: &Placement,
) -> Result<(Vec<MaskPlace>, Vec<u32>)> {
    let (values, mut places, mut words) = (Fields::new(&prototypes.view, outputs)?, Vec::new(), Vec::new());
    for (one, weights) in kept.iter().zip(weights.chunks(prototypes.count)) {
        let window = Window::inside(&placement.to_source(one.bounds), placement.source);
        let columns = Taps::new(prototypes, placement, 0, window.left..window.left + window.width);
        let rows = Taps::new(prototypes, placement, 1, window.top..window.top + window.height);
        let logit =
            |cell: usize| values.of(cell, weights.len()).zip(weights).map(|(value, weight)| weight * value).sum();
        let of_row =
            |row: usize| columns.cells.clone().map(|column| logit(row * prototypes.grid[0] + column)).collect();
        let logits: Vec<Vec<f32>> = rows.cells.clone().map(of_row).collect();
        places.push(MaskPlace { window, offset: words.len() as u32 });
        words.extend(window.pack(|x, y| {
            let in_column = |column: usize| rows.blend(y - window.top, |row| logits[row][column]);
            columns.blend(x - window.left, in_column) > 0.0
        }));
    }
    Ok((places, words))
}

/// Where a run of source pixels lies among the prototypes' cells, along one axis.
struct Taps {
    /// The cells that any of the pixels reads.
    cells: std::ops::Range<usize>,
    /// For each pixel, its two cells as places in `cells`, and the weight of the second.
    pixels: Vec<(usize, usize, f32)>,
}

impl Taps {
    fn new(prototypes: &Prototypes, placement: &Placement, axis: usize, pixels: std::ops::Range<u32>) -> Self {
        let (density, last) = (prototypes.density[axis], prototypes.grid[axis] - 1);
        let step = placement.size[axis] as f32 / placement.source[axis] as f32 * density;
        let origin = placement.offset[axis] as f32 * density - 0.5;
        let position = |pixel: u32| ((pixel as f32 + 0.5) * step + origin).clamp(0.0, last as f32);
        let lowest = position(pixels.start) as usize;
        let tap = |at: f32| (at as usize - lowest, (at as usize + 1).min(last) - lowest, at.fract());
        let pixels: Vec<_> = pixels.map(position).map(tap).collect();
        Self { cells: lowest..lowest + pixels.last().map_or(0, |tap| tap.1 + 1), pixels }
    }

    fn blend(&self, pixel: u32, value: impl Fn(usize) -> f32) -> f32 {
        let (first, second, weight) = self.pixels[pixel as usize];
        value(first) * (1.0 - weight) + value(second) * weight
    }
}
