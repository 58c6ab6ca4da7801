//! Places boxes in 3D, from an aligned depth image, a lidar's sweep, or the ground under them.
//!
//! ```
//! use trt_detector::locate::{Calibration, Camera, Distortion, Mounting, View};
//!
//! let k = [500.0, 0.0, 320.0, 0.0, 500.0, 240.0, 0.0, 0.0, 1.0];
//! let camera = Camera::new(&Calibration::new((640, 480), k, Distortion::None), View::Raw, (640, 480))?;
//! let person = camera.locate_on_ground(&[305.0, 225.0, 335.0, 315.0].into(), &Mounting::new(1.5, 0.0)?)?;
//! assert!((person.centre[2] - 10.0).abs() < 1e-6 && (person.height - 1.8).abs() < 1e-6);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod camera;
mod depth;
mod lens;
mod lidar;
mod located;
mod locator;
mod placing;
mod position;
mod scans;
mod sweep;
#[cfg(test)]
mod tests;

pub use crate::data::position::Position;
pub use camera::{Calibration, Camera, View};
pub use depth::{DepthEncoding, DepthImage};
pub use lens::Distortion;
pub(crate) use located::{CameraPose, Located};
pub(crate) use locator::Locator;
#[cfg(fuzzing)]
pub(crate) use locator::fuzz_positions;
pub(crate) use placing::{Method, Placing, Unplaced};
pub use position::Mounting;
pub use sweep::Sweep;

/// Why a frame, or one box in it, has no position.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unlocated {
    /// No `CameraInfo` has come.
    #[error("no calibration: no CameraInfo has come; check camera_info_topic")]
    NoCameraInfo,
    /// The camera matrix is zeros, as a driver sends before calibration, or is not finite.
    #[error("no calibration: CameraInfo has no usable focal length; calibrate the camera")]
    Uncalibrated,
    /// The distortion model is unknown, or its coefficients do not fit it.
    #[error(
        "the calibration's distortion `{model}` with {coefficients} coefficients cannot be used; \
         known are plumb_bob (5), rational_polynomial (8) and equidistant (4)"
    )]
    Distortion {
        /// `distortion_model`.
        model: String,
        /// The length of `d`.
        coefficients: usize,
    },
    /// The image has another shape than the calibration gives after binning and cropping.
    #[error(
        "the image is {}x{} but its calibration is for {}x{}; check camera_info_topic",
        image.0, image.1, calibrated.0, calibrated.1
    )]
    ImageSize {
        /// The image's width and height.
        image: (u32, u32),
        /// The calibration's.
        calibrated: (u32, u32),
    },
    /// No depth image has a stamp near the frame's.
    #[error(
        "no depth image within {} ms of the frame's stamp; check depth_topic and the two clocks",
        scans::DEPTH_TOLERANCE_NS / 1_000_000
    )]
    NoDepthImage,
    /// The depth image is cut off, or in an encoding that is not depth.
    #[error("{0}")]
    BadDepthImage(String),
    /// The depth image has only holes inside the box.
    #[error("no valid depth inside a box")]
    NoValidDepth,
    /// The ray under the box never meets the ground.
    #[error("a box ends above the horizon, so it is not on the ground; check camera_pitch")]
    AboveHorizon,
    /// The distortion model gives no ray for a point of the box.
    #[error("a box is outside the part of the image that the calibration's distortion covers")]
    OutsideLens,
    /// No sweep that can be read has a stamp near the frame's.
    #[error(
        "no point cloud within {} ms of the frame's stamp; check points_topic and the two clocks",
        scans::SWEEP_TOLERANCE_NS / 1_000_000
    )]
    NoSweep,
    /// The sweep has no point inside the box, or only points on the ground.
    #[error("no lidar return inside a box, other than from the ground")]
    NoReturns,
    /// The frame has the stamp of the one before it, and no depth image or sweep has come since that.
    #[error("the stamps do not advance, and no new depth image or point cloud has come")]
    RepeatedStamp,
    /// TF lacks a link, or lacks it at the frame's stamp.
    #[error("{0}")]
    NoTransform(String),
    /// TF puts the camera no higher than the origin of this frame, which stands for the ground.
    #[error("the camera is not above `{0}`; make target_frame one that is on the ground, or set camera_height")]
    UnderGround(String),
    /// The position is further away than `max_range`.
    #[error("a box is beyond max_range")]
    BeyondRange,
    /// The frame has the stamp of the one before it, so no velocity can be found.
    #[error("the stamps do not advance")]
    TimeStandsStill,
    /// The frame is too much older than another sensor's for the two to be merged.
    #[error("its stamps are over a second behind another camera's; check the clocks")]
    BehindOthers,
    /// More objects are in view than are followed.
    #[error("over {} objects are in view; raise score_threshold, or set classes", crate::limits::OBJECTS.max())]
    TooManyObjects,
}
