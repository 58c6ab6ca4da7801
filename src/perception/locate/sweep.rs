//! Projects a lidar's sweep into a camera's image, without the ground.

use nalgebra::{Isometry3, Matrix3, Vector3};

use super::Camera;
use crate::data::crop::Rotation;

/// The nearest and the furthest return that counts, in metres.
pub(super) const RANGES: std::ops::Range<f32> = 0.125..512.0;
/// The image is cut into this many cells each way, so that a box reads only the returns near it.
const CELLS: usize = 64;
/// Points are moved to the camera this many at a time.
const CHUNK: usize = 256;

/// The ground is fitted to this many of the points that are below the camera, ahead of it, and this near.
const GROUND_SAMPLE: usize = 256;
const GROUND_REACH: f32 = 40.0;
/// The cosine of the most that the ground may lean, which is 25 degrees.
const GROUND_LEVEL: f32 = 0.9;
/// The least share of the sample that lies on the ground, less the share that lies under it.
const GROUND_SHARE: f32 = 0.15;
/// A point this near to the ground is part of it, in metres. It is less under a low camera.
const GROUND_THICKNESS: f32 = 0.2;

/// The points of one sweep, and where they are for a camera.
#[derive(Clone, Copy)]
pub struct Sweep<'a> {
    points: &'a [[f32; 3]],
    turn: Matrix3<f32>,
    shift: Vector3<f32>,
    /// In the optical frame.
    up: Vector3<f32>,
}

impl<'a> Sweep<'a> {
    /// `to_camera` is the rigid transform from the points' frame to the camera's optical frame, row by row.
    ///
    /// Of the points' three axes, the one that is nearest to upright in the image is taken for the vertical.
    pub fn new(points: &'a [[f32; 3]], to_camera: [[f64; 4]; 3]) -> Self {
        Self::turned(points, to_camera, Rotation::None)
    }

    /// The same for a camera whose picture needs this `rotation`.
    fn turned(points: &'a [[f32; 3]], to_camera: [[f64; 4]; 3], rotation: Rotation) -> Self {
        let turn = Matrix3::from_fn(|row, column| to_camera[row][column] as f32);
        let [x, y] = rotation.direction_in_frame([0.0, -1.0]);
        let upward = turn.tr_mul(&Vector3::new(x as f32, y as f32, 0.0));
        let up = turn.column(upward.iamax()) * upward[upward.iamax()].signum();
        Self { points, turn, shift: Vector3::from_fn(|row, _| to_camera[row][3] as f32), up }
    }

    /// The same from a pose, and from the vertical in the optical frame where TF knows it.
    pub(super) fn at(
        points: &'a [[f32; 3]],
        to_camera: &Isometry3<f64>,
        up: Option<Vector3<f64>>,
        rotation: Rotation,
    ) -> Self {
        let matrix = to_camera.to_homogeneous();
        let sweep = Self::turned(points, std::array::from_fn(|row| matrix.row(row).transpose().into()), rotation);
        Self { up: up.map_or(sweep.up, Vector3::cast), ..sweep }
    }

    /// It is spelt out so that a loop over points can be vectorised.
    fn in_camera(&self, &[x, y, z]: &[f32; 3]) -> Vector3<f32> {
        let along =
            |row: usize| self.turn[(row, 0)] * x + self.turn[(row, 1)] * y + self.turn[(row, 2)] * z + self.shift[row];
        Vector3::new(along(0), along(1), along(2))
    }

    /// The level plane that has the most points on it and the fewest under it, by RANSAC.
    fn ground(&self) -> Option<Ground> {
        // The points' own bits choose the sample, so the result does not depend on their order.
        let hash = |point: &[f32; 3]| {
            let [x, y, z] = point.map(f32::to_bits);
            (x ^ y.rotate_left(11) ^ z.rotate_left(22)).wrapping_mul(0x9e37_79b1)
        };
        let chosen = u32::MAX / (self.points.len() / (8 * GROUND_SAMPLE)).max(1) as u32;
        let mut sample: Vec<_> = (self.points.iter().filter(|point| hash(point) <= chosen))
            .map(|point| (hash(point), self.in_camera(point)))
            .filter(|(_, at)| at.z > 0.0 && at.dot(&self.up) < 0.0 && at.norm() < GROUND_REACH)
            .collect();
        if sample.len() > GROUND_SAMPLE {
            sample.select_nth_unstable_by_key(GROUND_SAMPLE, |(hash, _)| *hash);
            sample.truncate(GROUND_SAMPLE);
        }
        sample.sort_unstable_by_key(|(hash, _)| *hash);
        let sample: Vec<_> = sample.into_iter().map(|(_, at)| at).collect();

        let planes = sample.windows(3).filter_map(|corners| {
            let [a, b, c] = corners else { return None };
            let normal = (b - a).cross(&(c - a)).try_normalize(1e-6)?;
            let normal = normal * normal.dot(&self.up).signum();
            let height = -normal.dot(a);
            let thickness = GROUND_THICKNESS.min(height / 4.0);
            (normal.dot(&self.up) > GROUND_LEVEL && height > 0.0).then_some(Ground { normal, height, thickness })
        });
        let support = |plane: &Ground| -> i32 {
            let (on, under) = (plane.thickness / 2.0, -plane.thickness);
            sample
                .iter()
                .map(|at| plane.rise(at))
                .map(|rise| i32::from(rise.abs() < on) - i32::from(rise < under))
                .sum()
        };
        let (support, best) = planes.map(|plane| (support(&plane), plane)).max_by_key(|(support, _)| *support)?;
        (support as f32 >= GROUND_SHARE * sample.len() as f32).then_some(best)
    }

    /// The returns that `camera` sees, less those of the ground.
    pub(super) fn project(&self, camera: &Camera) -> Returns {
        let from_lens = Self { shift: self.shift - camera.origin.cast(), ..*self };
        let (ground, widest) = (from_lens.ground().unwrap_or_default(), camera.widest_cosine() as f32);
        let (size, to_pixel) = (camera.image_size.cast::<f32>(), camera.projection());
        let mut seen = Vec::with_capacity(self.points.len());
        // The first loop has no branch, so that it can be vectorised. It marks what is not seen with a range of 0.
        let (mut xs, mut ys, mut zs, mut ranges) = ([0.0; CHUNK], [0.0; CHUNK], [0.0; CHUNK], [0.0; CHUNK]);
        for chunk in self.points.chunks(CHUNK) {
            for (at, point) in (0..CHUNK).zip(chunk) {
                let ray = from_lens.in_camera(point);
                let range = ray.norm();
                let is_seen = (ray.z > widest * range) & (ground.rise(&ray).abs() >= ground.thickness);
                (xs[at], ys[at], zs[at], ranges[at]) = (ray.x, ray.y, ray.z, if is_seen { range } else { 0.0 });
            }
            for at in (0..chunk.len()).filter(|&at| RANGES.contains(&ranges[at])) {
                let [x, y] = to_pixel(Vector3::new(xs[at], ys[at], zs[at]));
                if (0.0..size.x).contains(&x) && (0.0..size.y).contains(&y) {
                    seen.push(Return { x, y, range: ranges[at] });
                }
            }
        }
        Returns::new(&seen, size.into())
    }
}

impl std::fmt::Debug for Sweep<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Sweep({} points)", self.points.len())
    }
}

/// A plane that is `height` below the camera. The default has no thickness, and so no point is on it.
#[derive(Default)]
struct Ground {
    normal: Vector3<f32>,
    height: f32,
    thickness: f32,
}

impl Ground {
    fn rise(&self, point: &Vector3<f32>) -> f32 {
        self.normal.dot(point) + self.height
    }
}

/// A point in the image, and its distance from the camera.
#[derive(Clone, Copy, Default)]
pub(super) struct Return {
    pub x: f32,
    pub y: f32,
    pub range: f32,
}

/// The returns in an image, sorted into its cells row by row.
pub(super) struct Returns {
    sorted: Vec<Return>,
    /// Where each cell begins, and where the last ends.
    starts: Vec<usize>,
    cells_a_pixel: [f32; 2],
}

impl Returns {
    fn new(seen: &[Return], image_size: [f32; 2]) -> Self {
        let mut returns = Self {
            sorted: vec![Return::default(); seen.len()],
            starts: Vec::new(),
            cells_a_pixel: image_size.map(|side| CELLS as f32 / side),
        };
        let cells: Vec<u16> = seen.iter().map(|one| returns.cell(one.x, one.y) as u16).collect();
        let mut ends = vec![0; CELLS * CELLS + 1];
        cells.iter().for_each(|&cell| ends[usize::from(cell)] += 1);
        (1..ends.len()).for_each(|cell| ends[cell] += ends[cell - 1]);
        // Each cell is filled from its end, which leaves that at its start.
        for (one, cell) in seen.iter().zip(cells) {
            let end = &mut ends[usize::from(cell)];
            *end -= 1;
            returns.sorted[*end] = *one;
        }
        Self { starts: ends, ..returns }
    }

    fn cell(&self, x: f32, y: f32) -> usize {
        let along = |pixel: f32, axis: usize| ((pixel * self.cells_a_pixel[axis]) as u32 as usize).min(CELLS - 1);
        along(y, 1) * CELLS + along(x, 0)
    }

    /// The returns of the cells that a box touches, a row of cells at a time.
    pub fn near(&self, [left, top, right, bottom]: [f32; 4]) -> impl Iterator<Item = &[Return]> {
        let (first, across) = (self.cell(left, top), self.cell(right, top).saturating_sub(self.cell(left, top)));
        let rows = (first..=self.cell(left, bottom)).step_by(CELLS);
        rows.map(move |cell| &self.sorted[self.starts[cell]..self.starts[cell + across + 1]])
    }
}
