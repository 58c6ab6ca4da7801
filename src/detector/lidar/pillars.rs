//! From sweeps to the encoder's input, and from its output to the head's. `kernels/lidar/pillars.cu` is its twin.

use crate::data::sweeps::PosedSweep;
use crate::model::centerpoint::{Grid, PILLAR_POINTS};

/// Each sweep, and how many of its points are among the first `max_points` of all.
pub(super) fn within(sweeps: &[PosedSweep], max_points: u32) -> impl Iterator<Item = (&PosedSweep, u32)> + Clone {
    sweeps.iter().scan(max_points, |left, sweep| {
        let taken = sweep.count().min(*left);
        *left -= taken;
        Some((sweep, taken))
    })
}

#[derive(Clone, Copy)]
struct Point {
    /// Its column and row.
    cell: [u32; 2],
    place: [f32; 3],
    intensity: f32,
    lag: f32,
}

/// It keeps its memory from one sweep to the next.
#[derive(Default)]
pub(super) struct Pillars {
    points: Vec<Point>,
    /// The column and row of each pillar.
    cells: Vec<[u32; 2]>,
    /// For each pillar and each of its places, the encoder's features. A place with no point has zeros.
    pub features: Vec<f32>,
}

impl Pillars {
    /// Returns the number of cells that have a point. Where those are too many, the rearmost get no pillar.
    pub fn fill(&mut self, sweeps: &[PosedSweep], grid: &Grid, max_points: u32) -> usize {
        let Self { points, cells, features } = self;
        points.clear();
        for (sweep, taken) in within(sweeps, max_points) {
            let is_inside =
                |place: &[f32; 3]| (0..3).all(|axis| (grid.min[axis]..grid.max[axis]).contains(&place[axis]));
            points.extend(sweep.points(0..taken).filter(|(place, _)| is_inside(place)).map(|(place, intensity)| {
                // A place just under `max` can round to one cell too far.
                let along = |axis: usize| {
                    (((place[axis] - grid.min[axis]) / grid.pillar[axis]) as u32).min(grid.cells[axis] - 1)
                };
                Point { cell: [along(0), along(1)], place, intensity, lag: sweep.lag }
            }));
        }
        points.sort_by_key(|Point { cell: [column, row], .. }| (std::cmp::Reverse(*column), *row));

        let occupied = || points.chunk_by(|a, b| a.cell == b.cell);
        cells.clear();
        features.clear();
        for all in occupied().take(grid.max_pillars as usize) {
            let (kept, [column, row]) = (&all[..all.len().min(PILLAR_POINTS)], all[0].cell);
            let mean =
                [0, 1, 2].map(|axis| kept.iter().map(|point| point.place[axis]).sum::<f32>() / kept.len() as f32);
            let indices = [column, row, 0].map(|index| index as f32);
            let centre =
                [0, 1, 2].map(|axis| grid.pillar[axis] / 2.0 + indices[axis] * grid.pillar[axis] + grid.min[axis]);
            for Point { place, intensity, lag, .. } in kept {
                features.extend(place);
                features.extend(grid.uses_intensity().then_some(intensity));
                features.push(*lag);
                features.extend((0..3).map(|axis| place[axis] - mean[axis]));
                features.extend((0..if grid.features == 9 { 2 } else { 3 }).map(|axis| place[axis] - centre[axis]));
            }
            cells.push([column, row]);
            features.resize(cells.len() * PILLAR_POINTS * grid.features as usize, 0.0);
        }
        occupied().count()
    }

    pub fn len(&self) -> usize {
        self.cells.len()
    }

    /// Lays each pillar's channels of `encoded` on the `canvas`, which has a plane for each channel.
    pub fn scatter(&self, encoded: &[f32], grid: &Grid, canvas: &mut [f32]) {
        let [columns, rows] = grid.cells.map(|cells| cells as usize);
        canvas.fill(0.0);
        for (&[column, row], channels) in self.cells.iter().zip(encoded.chunks(canvas.len() / (columns * rows))) {
            for (plane, value) in canvas.chunks_mut(columns * rows).zip(channels) {
                plane[row as usize * columns + column as usize] = *value;
            }
        }
    }
}
