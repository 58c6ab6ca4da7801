//! The ROS 2 node and the camera player: the transport and the queues around the pipeline.
//!
//! A frame changes threads once: `receive` takes it from the middleware and gives it to the `scheduler`, and
//! `infer` runs it and publishes the result. Loading, decoding, drawing, masks, 3D positions and the log have threads
//! of their own, and the main thread answers services and reports. The first group of modules below has no I/O, and
//! is tested without ROS.

#![cfg_attr(not(feature = "ros"), allow(dead_code))]

mod arguments;
mod health;
#[cfg(test)]
mod manual;
mod scheduler;
mod silence;
mod state;

#[cfg(feature = "ros")]
mod autoware;
#[cfg(feature = "ros")]
mod companion;
#[cfg(feature = "ros")]
mod diagnostics;
#[cfg(feature = "ros")]
mod graph;
#[cfg(feature = "ros")]
mod inbox;
#[cfg(feature = "ros")]
mod infer;
#[cfg(feature = "ros")]
pub mod lifecycle;
#[cfg(feature = "ros")]
mod load;
#[cfg(feature = "ros")]
mod log;
#[cfg(feature = "ros")]
mod managed;
#[cfg(feature = "ros")]
mod memory;
#[cfg(feature = "ros")]
mod parameters;
#[cfg(feature = "ros")]
mod picture_node;
#[cfg(feature = "ros")]
mod pictures;
#[cfg(feature = "ros")]
pub mod pinned;
#[cfg(feature = "ros")]
pub mod player;
#[cfg(feature = "ros")]
mod positions;
#[cfg(feature = "ros")]
mod publishers;
#[cfg(feature = "ros")]
mod receive;
#[cfg(feature = "ros")]
mod received;
#[cfg(feature = "ros")]
mod ros;
#[cfg(feature = "ros")]
mod shared;
#[cfg(feature = "ros")]
mod sweeps;
#[cfg(feature = "ros")]
mod transforms;
