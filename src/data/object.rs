//! Whole objects in 3D, in a frame whose z is up.

use std::sync::Arc;

use nalgebra::{Isometry3, Matrix3, Vector3};

use super::detection::Detection;
use super::quadrilateral::{self, Point};

/// What a detector takes an object for, and how sure it is.
#[derive(Clone, Debug)]
pub(crate) struct Label {
    pub class_index: u32,
    pub class: Arc<str>,
    pub score: f32,
}

impl Label {
    pub fn of(found: &Detection) -> Self {
        Self { class_index: found.class_index, class: found.class.clone(), score: found.score }
    }
}

/// An upright box around an object, in metres.
#[derive(Clone, Debug)]
pub(crate) struct Cuboid {
    pub label: Label,
    pub centre: Vector3<f64>,
    /// That of `centre`.
    pub covariance: Matrix3<f64>,
    /// Length, width and height.
    pub size: [f64; 3],
    /// The direction of its length, in radians about z.
    pub yaw: f64,
}

impl Cuboid {
    /// x, y, z, length, width, height and yaw.
    pub fn numbers(&self) -> [f64; 7] {
        let [length, width, height] = self.size;
        [self.centre.x, self.centre.y, self.centre.z, length, width, height, self.yaw]
    }

    /// Its corners, seen from above.
    pub fn footprint(&self) -> [Point; 4] {
        quadrilateral::turned([self.centre.x, self.centre.y, self.size[0], self.size[1], self.yaw])
    }
}

/// What a lidar model finds. A variance that the model does not give is 0.
#[derive(Clone, Debug)]
pub(crate) struct Box3d {
    pub cuboid: Cuboid,
    pub yaw_variance: f64,
    /// Metres a second along the frame's axes, and the covariance of that, from a model that gives it.
    pub velocity: Option<(Vector3<f64>, Matrix3<f64>)>,
}

impl Box3d {
    /// The same box in a frame in which its own has this `pose`. It stays upright.
    pub fn moved(&self, pose: &Isometry3<f64>) -> Self {
        let (Cuboid { centre, covariance, yaw, .. }, turn) = (self.cuboid.clone(), pose.rotation.to_rotation_matrix());
        let turned = |covariance: Matrix3<f64>| turn * covariance * turn.transpose();
        let ahead = turn * Vector3::new(yaw.cos(), yaw.sin(), 0.0);
        let (centre, yaw) = (turn * centre + pose.translation.vector, ahead.y.atan2(ahead.x));
        Self {
            cuboid: Cuboid { centre, covariance: turned(covariance), yaw, ..self.cuboid.clone() },
            yaw_variance: self.yaw_variance,
            velocity: self.velocity.map(|(velocity, covariance)| (turn * velocity, turned(covariance))),
        }
    }
}

/// An object that is followed over time.
#[derive(Clone, Debug)]
pub(crate) struct Object {
    pub id: u64,
    pub cuboid: Cuboid,
    /// Metres a second, along the frame's axes.
    pub velocity: Vector3<f64>,
    pub velocity_covariance: Matrix3<f64>,
    pub motion: Motion,
}

/// What an object's velocity shows beyond doubt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Motion {
    Unknown,
    Still,
    /// Its yaw is then the direction of its velocity.
    Moving,
}
