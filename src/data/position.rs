//! What a 3D result says of an object.

use nalgebra::{Isometry3, Matrix3, Point3, Vector3};

/// Where an object is, in metres in the camera's optical frame: x right, y down, z forward.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Position {
    /// The centre of the object, as far as one view shows it.
    pub centre: [f64; 3],
    /// The width of the upright box at that range.
    pub width: f64,
    /// The height of the upright box at that range.
    pub height: f64,
    /// The covariance of `centre`.
    pub covariance: [[f64; 3]; 3],
}

impl Position {
    /// Its distance from the camera.
    pub(crate) fn range(&self) -> f64 {
        Vector3::from(self.centre).norm()
    }

    /// Its centre and covariance in another frame, where the camera is at `camera`.
    pub(crate) fn seen_from(&self, camera: &Isometry3<f64>) -> (Vector3<f64>, Matrix3<f64>) {
        let turn = camera.rotation.to_rotation_matrix();
        ((camera * Point3::from(self.centre)).coords, turn * Matrix3::from(self.covariance) * turn.transpose())
    }
}
