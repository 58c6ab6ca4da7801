//! Object detection on TensorRT, for ROS 2 and for plain programs.
//!
//! ```no_run
//! use trt_detector::{Detector, Encoding, Frame, Model, Settings};
//!
//! # fn main() -> trt_detector::Result<()> {
//! # let (pixels, width, height, stride) = (vec![0; 640 * 480 * 2], 640, 480, 1280);
//! let model = Model::open("yolov4-tiny.cfg")?;
//! let mut detector = Detector::new(model, &Settings::default())?;
//! for found in detector.detect(&Frame::new(&pixels, width, height, stride, Encoding::Yuyv)?)? {
//!     println!("{} {:.2}", found.class, found.score);
//! }
//! # Ok(())
//! # }
//! ```
//!
//! [`track`] and [`locate`] give detections an identity and a place. [`tensorrt`] runs any other network.

// Without the command line, much that only it calls is left unused. The default build checks for dead code.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod base;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod data;
mod detector;
#[cfg(feature = "cli")]
mod eval;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;
mod gpu;
mod io;
mod model;
#[cfg(any(all(test, feature = "cli"), feature = "ros"))]
#[doc(hidden)]
pub mod node;
mod onnx;
mod perception;
#[cfg(feature = "cli")]
mod replay;
pub mod settings;

pub use base::error::{Error, Result};
pub use base::limits;
pub use data::detection::{Detection, Keypoint, Mask, OrientedBox, SourceBox, Task};
pub use data::frame::{Encoding, Frame, Image};
pub use detector::rules::Rules;
pub use detector::{Decoder, Detector};
pub use gpu::cuda::PinnedBuffer;
pub use gpu::tensorrt;
pub use model::Model;
pub use perception::{locate, track};
pub use settings::Settings;
