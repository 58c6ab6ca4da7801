//! What became of one frame's boxes in 3D.

use nalgebra::Isometry3;

use super::{Position, Unlocated};
use crate::Detection;
use crate::data::crop::Crop;
use crate::io::messages::Header;

/// Where a camera was in some frame, when it took a picture.
#[derive(Clone, Debug)]
pub(crate) struct CameraPose {
    /// The picture's stamp, and the name of that frame.
    pub header: Header,
    pub pose: Isometry3<f64>,
}

#[derive(Debug)]
pub(crate) struct Located<T> {
    pub tag: T,
    pub header: Header,
    /// The part of the frame that was looked at.
    pub region: Crop,
    pub detections: Vec<Detection>,
    /// One for each detection in the camera's optical frame, or the reason why the whole frame has none.
    pub positions: Result<Vec<Result<Position, Unlocated>>, Unlocated>,
    /// For each detection, where each of its keypoints is. Empty for a frame with no depth image.
    pub keypoints: Vec<Vec<Option<[f64; 3]>>>,
    /// The camera in `target_frame`, or in its own frame if there is none.
    pub in_target: Result<CameraPose, Unlocated>,
    /// The camera in `fixed_frame`, if there is one.
    pub in_fixed: Option<Result<CameraPose, Unlocated>>,
    /// Why the positions may be wrong.
    pub doubt: Option<String>,
}

impl<T> Located<T> {
    /// The detections that have a position. `None` where no detection could have had one, since an empty list
    /// would claim that nothing is there.
    pub fn placed(&self) -> Option<Vec<(&Detection, Position)>> {
        let pairs = self.detections.iter().zip(self.positions.as_ref().ok()?);
        Some(pairs.filter_map(|(found, position)| Some((found, *position.as_ref().ok()?))).collect())
    }

    /// Why the frame has no `detections_3d`, or else why each detection that has no position has none.
    pub fn problems(&self) -> impl Iterator<Item = &Unlocated> {
        let of_frame = self.positions.as_ref().err().or(self.in_target.as_ref().err());
        let of_boxes = self.positions.iter().flatten().filter_map(|position| position.as_ref().err());
        of_frame.into_iter().chain(of_boxes.filter(move |_| of_frame.is_none()))
    }

    /// Whether it has a `detections_3d`.
    pub fn is_published(&self) -> bool {
        self.positions.is_ok() && self.in_target.is_ok()
    }

    /// Why its positions took no part in `objects`.
    pub fn unfused(&self) -> Option<&Unlocated> {
        self.in_fixed.as_ref().filter(|_| self.positions.is_ok())?.as_ref().err()
    }
}
