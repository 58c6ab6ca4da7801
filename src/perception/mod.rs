//! The one way from a sensor's input to its messages, for the node and for recorded input alike.
//!
//! A `Rig` lists the sensors. The `Pipeline` detects and tracks, `Positions` places the boxes in 3D and follows
//! them as objects, and both give their messages to a `Sink`. Nothing here starts a thread or drops a frame: the
//! caller has the queues.

// Some of this serves only the node. The build that has the node checks for dead code.
#![cfg_attr(not(feature = "ros"), allow(dead_code))]

#[cfg(feature = "cli")]
pub(crate) mod draw;
mod keypoints;
pub mod locate;
pub(crate) mod masks;
pub(crate) mod names;
mod objects;
mod palette;
pub(crate) mod pipeline;
pub(crate) mod positions;
pub(crate) mod rig;
pub(crate) mod sink;
pub(crate) mod stack;
#[cfg(test)]
pub(crate) mod testing;
pub(crate) mod throttle;
pub mod track;
pub(crate) mod transforms;
