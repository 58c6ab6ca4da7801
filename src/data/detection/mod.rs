//! What a detector finds.

mod bounds;
mod mask;
mod oriented;
mod rle;

use std::fmt;
use std::sync::Arc;

pub use bounds::SourceBox;
pub(crate) use bounds::iou;
pub use mask::Mask;
pub(crate) use mask::Window;
pub use oriented::OrientedBox;
pub(crate) use rle::Rle;

/// What a model gives for each object, beside its class and its score.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Task {
    /// A box.
    #[default]
    Detect,
    /// A box and a [`Mask`].
    Segment,
    /// A box and [`Keypoint`]s.
    Pose {
        /// How many each object has.
        keypoints: usize,
    },
    /// An [`OrientedBox`].
    Obb,
}

/// One point of a pose, such as a wrist, in the pixels of the source image.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub struct Keypoint {
    /// From the left edge. Always inside the image.
    pub x: f32,
    /// From the top edge. Always inside the image.
    pub y: f32,
    /// The network's confidence that the point is visible, or 1 where the model gives none.
    pub score: f32,
}

/// One object in one frame. Every number in it is finite.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct Detection {
    /// The class's index in the model. Classes that `class_map` merges share the lowest of theirs.
    pub class_index: u32,
    /// The class's name, after `class_map`.
    pub class: Arc<str>,
    /// The network's confidence.
    pub score: f32,
    /// Where it is. Always inside the image, except that around an `oriented` box it is not clipped.
    pub bounds: SourceBox,
    /// The confirmed track that it continues, once a tracker has seen it.
    pub track_id: Option<u64>,
    /// Its pixels, from a [`Task::Segment`] model.
    pub mask: Option<Mask>,
    /// Its points, from a [`Task::Pose`] model. Otherwise empty.
    pub keypoints: Vec<Keypoint>,
    /// Its box with an angle, from a [`Task::Obb`] model.
    pub oriented: Option<OrientedBox>,
}

impl Detection {
    /// A detection with only a box, and no track.
    pub fn new(class_index: u32, class: impl Into<Arc<str>>, score: f32, bounds: SourceBox) -> Self {
        let (class, keypoints) = (class.into(), Vec::new());
        Self { class_index, class, score, bounds, track_id: None, mask: None, keypoints, oriented: None }
    }
}

/// Leaves out what the model does not give.
impl fmt::Debug for Detection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { class_index, class, score, bounds, track_id, mask, keypoints, oriented } = self;
        let mut shown = f.debug_struct("Detection");
        shown.field("class_index", class_index).field("class", class).field("score", score);
        shown.field("bounds", bounds).field("track_id", track_id);
        if let Some(mask) = mask {
            shown.field("mask", mask);
        }
        if !keypoints.is_empty() {
            shown.field("keypoints", keypoints);
        }
        if let Some(oriented) = oriented {
            shown.field("oriented", oriented);
        }
        shown.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debug_shows_only_what_the_model_gives() {
        let plain = Detection::new(2, "car", 0.5, [0.0, 1.0, 2.0, 3.0].into());
        assert_eq!(
            format!("{plain:?}"),
            "Detection { class_index: 2, class: \"car\", score: 0.5, \
             bounds: SourceBox { left: 0.0, top: 1.0, right: 2.0, bottom: 3.0 }, track_id: None }"
        );
        let posed = Detection { keypoints: vec![Keypoint::default()], ..plain };
        assert!(format!("{posed:?}").contains("keypoints: [Keypoint {"));
    }
}
