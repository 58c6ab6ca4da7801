//! Finds the rows of a frame that preprocessing reads, since only those need to reach the GPU.

use std::ops::Range;

use crate::Frame;
use crate::data::frame::Arrangement;
use crate::detector::reference::Placement;

/// The rows of one batch's frames.
#[derive(Default)]
pub(super) struct RowList {
    pub listed: Vec<u32>,
    /// For each row of the latest frame.
    is_read: Vec<bool>,
}

impl RowList {
    /// Lists the rows that any of `placements` reads, rising, and then their chroma rows. Returns the two ranges.
    pub fn add(&mut self, frame: &Frame<'_>, placements: &[Placement]) -> [Range<usize>; 2] {
        let (height, arrangement) = (frame.height() as usize, frame.encoding().arrangement());
        self.is_read.clear();
        self.is_read.resize(height, false);
        for placement in placements {
            for tap in (0..placement.frame_lengths()[1]).map(|at| placement.frame_tap(1, at)) {
                for row in [tap.first, tap.second] {
                    match arrangement {
                        Arrangement::Bayer { .. } => self.is_read[row.clamp(1, height - 2) - 1..][..3].fill(true),
                        _ => self.is_read[row] = true,
                    }
                }
            }
        }
        let start = self.listed.len();
        self.listed.extend((0..).zip(&self.is_read).filter_map(|(row, &is_read)| is_read.then_some(row)));
        let middle = self.listed.len();
        if let Arrangement::SemiPlanar { shift, .. } = arrangement {
            let groups = (0..).zip(self.is_read.chunks(1 << shift));
            self.listed.extend(groups.filter_map(|(row, group)| group.contains(&true).then_some(row)));
        }
        [start..middle, middle..self.listed.len()]
    }
}

/// `count` rows, `step` apart.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct SpacedRows {
    pub first: usize,
    pub step: usize,
    pub count: usize,
}

/// The spacing of `rows`, if it is even and leaves rows out. The kernel finds a row by dividing its index by
/// the step, so the first row must also be below the step.
pub(super) fn evenly_spaced(rows: &[u32]) -> Option<SpacedRows> {
    let [first, second, ..] = *rows else { return None };
    let step = second - first;
    let even = step > first.max(1) && rows.windows(2).all(|pair| pair[1] - pair[0] == step);
    even.then_some(SpacedRows { first: first as usize, step: step as usize, count: rows.len() })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Encoding;
    use crate::data::crop::Crop;
    use crate::data::frame::Memory;
    use crate::data::frame::testing::{Seeded, config};
    use crate::detector::reference::testing::{cropped, recipe, seeded_crop};
    use crate::model::preprocess::Resize;

    #[test]
    fn a_third_of_a_1080p_frame_is_read_for_640_pixels() {
        let (seeded, mut rows) = (Seeded::new(Encoding::Mono8, 1920, 1080, 0, 0), RowList::default());
        let placement = Placement::new(&recipe(640, 640, Resize::Letterbox), Crop::whole([1920, 1080]));
        rows.add(&seeded.frame(), &[placement]);
        assert_eq!(evenly_spaced(&rows.listed), Some(SpacedRows { first: 1, step: 3, count: 360 }));
    }

    proptest! {
        #![proptest_config(config(300))]

        #[test]
        fn rows_that_are_left_out_never_matter(
            encoding in prop::sample::select(Encoding::ALL), height in 3..120u32, side in 1..40u32, seed: u64,
            first_crop in 0..3usize,
        ) {
            let (recipe, seeded) = (recipe(4, side, Resize::Stretch), Seeded::new(encoding, 6, height, 3, seed));
            let (frame, mut rows) = (seeded.frame(), RowList::default());
            let crops = [Crop::whole([6, height]), seeded_crop([6, height], seed), seeded_crop([6, height], !seed)];
            let ranges = rows.add(&frame, &crops.map(|crop| Placement::new(&recipe, crop))[first_crop..]);
            let mut only_those = vec![0; seeded.bytes.len()];
            for (plane, range) in [Some(frame.main_plane()), frame.chroma_plane()].into_iter().flatten().zip(ranges) {
                for &row in &rows.listed[range] {
                    let start = plane.offset + row as usize * plane.stride;
                    only_those[start..][..plane.row_bytes].copy_from_slice(plane.row(&seeded.bytes, row as usize));
                }
            }
            for &crop in &crops[first_crop..] {
                prop_assert_eq!(cropped(&seeded.over(Memory::Host(&only_those)), crop, &recipe), cropped(&frame, crop, &recipe));
            }
        }
    }
}
