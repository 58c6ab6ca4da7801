//! ROS messages, and the files that frames come from and results go to.

#[cfg(feature = "cli")]
pub(crate) mod bag;
#[cfg(feature = "cli")]
pub(crate) mod cloud_file;
#[cfg(feature = "cli")]
pub(crate) mod media;
pub(crate) mod messages;
pub(crate) mod picture;
mod transport;

pub(crate) use transport::transport_base;
