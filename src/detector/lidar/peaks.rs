//! From the head's maps to the cells that survive circle NMS. `kernels/lidar/peaks.cu` is its twin.

use bytemuck::{Pod, Zeroable};

use crate::detector::reference::{Candidate, NetworkBox, keep_best};
use crate::model::centerpoint::{Decoding, Grid, MAPS};

/// The most cells that circle NMS keeps.
pub(super) const MOST_PEAKS: usize = 4096;

/// One cell of the head's maps.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Peak {
    pub score: f32,
    pub class: u32,
    /// The box's x and y, in metres.
    pub place: [f32; 2],
    /// The channels of [`MAPS`] in turn.
    pub values: [f32; 10],
    pub log_variances: [f32; 10],
}

/// The peaks, best first. `maps` are the head's outputs, and `scores` has each class's least for each band in turn.
pub(super) fn find(maps: &[&[f32]], grid: &Grid, decoding: &Decoding, scores: &[f32]) -> Vec<Peak> {
    let ([columns, rows], classes) = (grid.map_cells(), decoding.yaw_norms.len());
    let read = |map: usize, channel: usize, cell: u32| maps[map][channel * (columns * rows) as usize + cell as usize];
    let candidate = |cell: u32| {
        let better = |best: (usize, f32), class| {
            Some((class, read(0, class, cell))).filter(|own| own.1 > best.1).unwrap_or(best)
        };
        let (class, heat) = (0..classes).fold((0, f32::NEG_INFINITY), better);
        let score = 1.0 / (1.0 + (-heat).exp());
        let [x, y] = [(0, cell % columns), (1, cell / columns)].map(|(axis, index)| {
            grid.pillar[axis] * grid.downsample as f32 * (index as f32 + read(1, axis, cell)) + grid.min[axis]
        });
        let band = decoding.bands.iter().position(|&end| (x * x + y * y).sqrt() < end)?;
        let has_direction =
            || (read(4, 0, cell).powi(2) + read(4, 1, cell).powi(2)).sqrt() >= decoding.yaw_norms[class];
        (score > 0.0 && score >= scores[band * classes + class] && has_direction()).then_some(Candidate {
            bounds: NetworkBox([x, y, 0.0, 0.0]),
            score,
            class: class as u32,
            row: cell,
        })
    };
    let mut candidates: Vec<_> = (0..columns * rows).filter_map(candidate).collect();
    keep_best(&mut candidates, MOST_PEAKS, |a, b| {
        let [x, y] = [0, 1].map(|axis| a.bounds.0[axis] - b.bounds.0[axis]);
        x * x + y * y < decoding.circle_radius * decoding.circle_radius
    });

    let peak = |Candidate { bounds: NetworkBox([x, y, ..]), score, class, row: cell }| {
        let mut peak = Peak { score, class, place: [x, y], ..Peak::zeroed() };
        let channels =
            (1..).zip(MAPS).flat_map(|(map, (_, count))| (0..count).map(move |channel| (map, channel, count)));
        for (at, (map, channel, count)) in channels.enumerate() {
            peak.values[at] = read(map, channel, cell);
            peak.log_variances[at] = if decoding.has_variance { read(map, count + channel, cell) } else { 0.0 };
        }
        peak
    };
    candidates.into_iter().map(peak).collect()
}
