//! What goes into a detector, and what comes out.

pub(crate) mod cloud;
pub(crate) mod crop;
pub(crate) mod detection;
pub(crate) mod frame;
pub(crate) mod object;
pub(crate) mod position;
pub(crate) mod quadrilateral;
pub(crate) mod road_user;
pub(crate) mod sweeps;

/// What a model looks through.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum SensorKind {
    #[default]
    Camera,
    Lidar,
}
