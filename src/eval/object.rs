//! One labelled or detected object.

use std::sync::Arc;

use super::shape::{Shape, pose};

/// Left, top, width and height in pixels, as COCO has them, so that its arithmetic can be repeated exactly.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Rect(pub [f64; 4]);

impl Rect {
    pub fn from_corners([left, top, right, bottom]: [f64; 4]) -> Self {
        Self([left, top, right - left, bottom - top])
    }

    pub fn from_centre([x, y, width, height]: [f64; 4]) -> Self {
        Self([x - width / 2.0, y - height / 2.0, width, height])
    }

    pub fn area(&self) -> f64 {
        self.0[2] * self.0[3]
    }

    pub fn shared_area(&self, other: &Self) -> f64 {
        let (a, b) = (self.0, other.0);
        let along = |axis: usize| ((a[axis] + a[axis + 2]).min(b[axis] + b[axis + 2]) - a[axis].max(b[axis])).max(0.0);
        along(0) * along(1)
    }

    pub fn iou(&self, other: &Self) -> f64 {
        let shared = self.shared_area(other);
        if shared > 0.0 { shared / (self.area() + other.area() - shared) } else { 0.0 }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Object {
    /// An index into the classes of whatever holds it.
    pub class: usize,
    pub rect: Rect,
    /// `None` where boxes are scored.
    pub shape: Option<Arc<Shape>>,
    /// The area of its shape, or else of its box. It makes a detection small, medium or large.
    pub own_area: f64,
    /// What makes it so as truth, and scales the distances of its keypoints. COCO's truth states it.
    pub area: f64,
    pub score: f64,
    /// A region of many objects, in which a detection is neither right nor wrong.
    pub crowd: bool,
    /// Pascal VOC's mark on an object that need not be found, and may be.
    pub difficult: bool,
    /// Whether the robot would publish it. AP also needs the boxes that are too weak for that.
    pub is_published: bool,
    pub track: Option<u64>,
}

impl Object {
    pub fn new(class: usize, rect: Rect, score: f64) -> Self {
        Self {
            class,
            rect,
            shape: None,
            own_area: rect.area(),
            area: rect.area(),
            score,
            crowd: false,
            difficult: false,
            is_published: true,
            track: None,
        }
    }

    /// The same object with this shape. An oriented box decides the upright one.
    pub fn with_shape(self, shape: Shape) -> Self {
        let own_area = shape.area();
        let (rect, area) = match shape {
            Shape::Pose(_) => (self.rect, pose::SHARE_OF_BOX * self.rect.area()),
            Shape::Quadrilateral(_) => (Rect::from_corners(shape.corners()), own_area),
            Shape::Mask(_) | Shape::Outline(_) => (self.rect, own_area),
        };
        Self { rect, shape: Some(Arc::new(shape)), own_area, area, ..self }
    }

    /// Empty unless it is a pose.
    pub fn keypoints(&self) -> &[[f64; 3]] {
        if let Some(Shape::Pose(points)) = self.shape.as_deref() { points } else { &[] }
    }

    /// Whether, as truth, it is neither to be found nor wrong to find: a crowd, a difficult object, or a pose with no
    /// labelled point.
    pub fn is_ignored(&self) -> bool {
        self.crowd
            || self.difficult
            || !self.keypoints().is_empty() && self.keypoints().iter().all(|point| point[2] <= 0.0)
    }
}
