//! Whole objects in 3D, in a frame whose z is up.

use std::sync::Arc;

use nalgebra::{Matrix3, Vector3};

use super::detection::Detection;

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
