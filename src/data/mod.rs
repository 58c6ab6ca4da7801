//! What goes into a detector, and what comes out.

pub(crate) mod crop;
pub(crate) mod detection;
pub(crate) mod frame;
pub(crate) mod object;
pub(crate) mod position;
pub(crate) mod road_user;
