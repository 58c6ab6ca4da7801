//! What a lidar model looks at: the newest sweep and some before it, all brought into one frame.

use std::sync::Arc;

use nalgebra::Isometry3;

use super::cloud::Cloud;

/// One of the sweeps.
#[derive(Clone)]
pub(crate) struct PosedSweep {
    pub cloud: Arc<Cloud>,
    /// From the cloud's own frame to the model's, which has the ground at z = 0.
    pub pose: Isometry3<f64>,
    /// How much older it is than the newest, in seconds.
    pub lag: f32,
}

impl PosedSweep {
    /// The rows of the pose's matrix.
    pub fn rows(&self) -> [[f64; 4]; 3] {
        let matrix = self.pose.to_homogeneous();
        std::array::from_fn(|row| matrix.row(row).transpose().into())
    }

    /// The place in the model's frame, and the intensity, of each return among the points with these `indices`.
    pub fn points(&self, indices: impl Iterator<Item = u32>) -> impl Iterator<Item = ([f32; 3], f32)> {
        let rows = self.rows();
        indices.filter_map(|index| self.cloud.point(index)).map(move |(place, intensity)| {
            let [x, y, z] = place.map(f64::from);
            (rows.map(|row| (row[0] * x + row[1] * y + row[2] * z + row[3]) as f32), intensity)
        })
    }

    pub fn count(&self) -> u32 {
        self.cloud.layout().count
    }
}
