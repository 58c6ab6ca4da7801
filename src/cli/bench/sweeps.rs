//! Makes the sweeps of a benchmark.

use std::path::PathBuf;

use nalgebra::Isometry3;

use crate::base::seeded::Random;
use crate::data::cloud::Cloud;
use crate::data::sweeps::PosedSweep;
use crate::io::cloud_file;
use crate::{Error, Result};

/// About as many as a lidar with 64 lasers gives.
const NOISE_POINTS: usize = 130_000;

/// Each of `files`, or seeded noise, from a lidar at this `height`.
pub(super) fn make(files: &[PathBuf], height: f64) -> Result<Vec<PosedSweep>> {
    let read = |file: &PathBuf| match cloud_file::is_cloud_file(file) {
        true => cloud_file::open(file),
        false => Err(Error::file(file, cloud_file::NOT_A_CLOUD)),
    };
    let clouds =
        if files.is_empty() { vec![noise(height as f32)?] } else { files.iter().map(read).collect::<Result<_>>()? };
    let pose = Isometry3::translation(0.0, 0.0, height);
    Ok(clouds.into_iter().map(|cloud| PosedSweep { cloud: cloud.into(), pose, lag: 0.0 }).collect())
}

/// Points up to 2 m over the ground, which thin out with distance as a real sweep's do.
fn noise(height: f32) -> Result<Cloud> {
    let mut random = Random::new(0);
    let point = |_| {
        let (range, (sin, cos)) =
            (3.0 / random.between(0.04, 1.0), random.between(0.0, std::f32::consts::TAU).sin_cos());
        [range * cos, range * sin, random.between(0.0, 2.0) - height, random.between(0.0, 255.0)]
    };
    Cloud::of_points(&(0..NOISE_POINTS).map(point).collect::<Vec<_>>())
}
