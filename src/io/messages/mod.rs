//! The ROS messages that the node and bags share: layouts, CDR, schemas, and the mapping from detections.

pub(crate) mod autoware;
mod cdr;
mod cloud;
mod depth;
mod layout;
mod mapping;
pub(crate) mod markers;
pub(crate) mod objects;
mod pictures;
mod schema;

#[cfg(fuzzing)]
pub(crate) use cdr::fuzz_cdr;
pub(crate) use cdr::{decode, encode};
pub(crate) use layout::*;
pub(crate) use mapping::{detections_2d, detections_3d, label_info, vision_info};
pub(crate) use pictures::{is_video, video_packet};
pub(crate) use schema::Message;
use schema::RosType;

/// The type of a name such as `vision_msgs/msg/LabelInfo`, if we declare it.
pub(crate) fn find_type(name: &str) -> Option<RosType> {
    let mut declared = layout::ALL.iter().chain(autoware::ALL).chain(markers::ALL);
    declared.find(|(known, _)| *known == name).map(|(_, ros_type)| *ros_type)
}
