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

mod backend;
mod bag;
mod choice;
#[doc(hidden)]
pub mod cli;
mod cuda;
mod detection;
mod detector;
mod draw;
mod dynamic;
mod error;
mod eval;
mod files;
mod frame;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;
pub mod limits;
pub mod locate;
mod media;
mod messages;
mod model;
#[cfg(any(test, feature = "ros"))]
#[doc(hidden)]
pub mod node;
mod pipeline;
mod reference;
mod rules;
mod runtime;
mod seeded;
pub mod settings;
mod sources;
pub mod tensorrt;
mod terminal;
pub mod track;

pub use cuda::PinnedBuffer;
pub use detection::{Detection, SourceBox};
pub use detector::{Decoder, Detector};
pub use error::{Error, Result};
pub use frame::{Encoding, Frame, Image};
pub use model::Model;
pub use rules::Rules;
pub use settings::Settings;
