//! The ROS 2 node and the camera player. What decides anything has no I/O, and builds without ROS.

#![cfg_attr(not(feature = "ros"), allow(dead_code))]

mod arguments;
mod scheduler;
mod silence;
