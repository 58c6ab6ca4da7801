//! What is scored: boxes, masks, poses or oriented boxes. Each has its own overlap and its own list of figures.

use std::ops::Range;

use strum::{Display, IntoStaticStr, VariantArray};

use super::object::Object;
use super::shape::{Shape, mask, pose, quadrilateral};
use crate::Task;
use crate::base::choice::Choice;

/// The names are those of pycocotools, and Ultralytics' for oriented boxes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Kind {
    #[default]
    Bbox,
    Segm,
    Keypoints,
    Obb,
}

impl Choice for Kind {}

/// The places of all, small, medium and large objects among the ranges of area.
const ALL: usize = 0;
const SMALL: usize = 1;
const MEDIUM: usize = 2;
const LARGE: usize = 3;

/// The least overlap rises from 0.5 to 0.95 in this many steps.
pub(super) const STEPS: usize = 10;
/// The steps at which it is 0.5 and 0.75.
pub(super) const AT_50: usize = 0;
pub(super) const AT_75: usize = 5;

/// One of COCO's figures: a mean over some steps, for objects of one size.
pub(super) struct Figure {
    pub name: &'static str,
    pub steps: Range<usize>,
    pub size: usize,
    /// For a recall, how many of each frame's best boxes of the class count. `None` for a precision.
    pub recall_of: Option<usize>,
}

impl Kind {
    /// What is scored, for messages.
    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Bbox => "boxes",
            Self::Segm => "masks",
            Self::Keypoints => "keypoints",
            Self::Obb => "oriented boxes",
        }
    }

    pub(super) fn overlap_name(self) -> &'static str {
        if self == Self::Keypoints { "OKS" } else { "IoU" }
    }

    /// The most that a model of this task can be scored on.
    pub(super) fn of(task: Task) -> Self {
        match task {
            Task::Detect => Self::Bbox,
            Task::Segment => Self::Segm,
            Task::Pose { .. } => Self::Keypoints,
            Task::Obb => Self::Obb,
        }
    }

    /// How many detections of one class in one frame count. Aerial pictures hold hundreds.
    pub(super) fn most_per_class(self) -> usize {
        match self {
            Self::Bbox | Self::Segm => 100,
            Self::Keypoints => 20,
            Self::Obb => 1000,
        }
    }

    /// In the order of pycocotools. The first three are always AP, AP50 and AP75.
    pub(super) fn figures(self) -> Vec<Figure> {
        let (every, at_50, at_75, most) = (0..STEPS, AT_50..AT_50 + 1, AT_75..AT_75 + 1, self.most_per_class());
        let ap = |name, steps: &Range<usize>, size| Figure { name, steps: steps.clone(), size, recall_of: None };
        let ar = |name, steps, size, most| Figure { recall_of: Some(most), ..ap(name, steps, size) };
        let overall = match self {
            Self::Keypoints => {
                [ar("AR", &every, ALL, most), ar("AR50", &at_50, ALL, most), ar("AR75", &at_75, ALL, most)]
            }
            _ => [
                ar("AR1", &every, ALL, 1),
                ar("AR10", &every, ALL, 10),
                ar(if self == Self::Obb { "AR1000" } else { "AR100" }, &every, ALL, most),
            ],
        };
        let mut figures = vec![ap("AP", &every, ALL), ap("AP50", &at_50, ALL), ap("AP75", &at_75, ALL)];
        figures.extend([ap("APs", &every, SMALL), ap("APm", &every, MEDIUM), ap("APl", &every, LARGE)]);
        figures.extend(overall);
        figures.extend([
            ar("ARs", &every, SMALL, most),
            ar("ARm", &every, MEDIUM, most),
            ar("ARl", &every, LARGE, most),
        ]);
        // COCO labels no keypoints on small people.
        figures.retain(|figure| self != Self::Keypoints || figure.size != SMALL);
        figures
    }

    pub(super) fn figure_names(self) -> Vec<&'static str> {
        self.figures().iter().map(|figure| figure.name).collect()
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Measure {
    pub kind: Kind,
    /// One for each keypoint, or none for the usual ones.
    pub sigmas: Vec<f64>,
}

impl Measure {
    /// From 0 to 1. On a crowd, it is the share of `found` that lies in the crowd.
    pub(super) fn overlap(&self, found: &Object, truth: &Object) -> f64 {
        let shared = match (found.shape.as_deref(), truth.shape.as_deref()) {
            (Some(Shape::Pose(points)), Some(Shape::Pose(labelled))) => {
                return pose::similarity(points, labelled, truth.rect.0, truth.area, &self.sigmas);
            }
            (Some(Shape::Mask(a)), Some(Shape::Mask(b))) => mask::shared_area(a, b) as f64,
            _ if found.rect.shared_area(&truth.rect) <= 0.0 => 0.0,
            (Some(Shape::Quadrilateral(a)), Some(Shape::Quadrilateral(b))) => quadrilateral::shared_area(a, b),
            _ => found.rect.shared_area(&truth.rect),
        };
        match () {
            () if shared <= 0.0 => 0.0,
            () if truth.crowd => shared / found.own_area,
            () => shared / (found.own_area + truth.own_area - shared),
        }
    }
}
