//! Upright boxes.

/// A box in the pixels of the source image, by its corners.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub struct SourceBox {
    /// The left edge.
    pub left: f32,
    /// The top edge.
    pub top: f32,
    /// The right edge.
    pub right: f32,
    /// The bottom edge.
    pub bottom: f32,
}

impl SourceBox {
    /// Left, top, right, bottom.
    pub fn corners(&self) -> [f32; 4] {
        [self.left, self.top, self.right, self.bottom]
    }

    /// The width in pixels.
    pub fn width(&self) -> f32 {
        self.right - self.left
    }

    /// The height in pixels.
    pub fn height(&self) -> f32 {
        self.bottom - self.top
    }

    /// The centre, as x and y.
    pub fn centre(&self) -> [f32; 2] {
        [(self.left + self.right) / 2.0, (self.top + self.bottom) / 2.0]
    }

    /// Intersection over union, or 0 where the boxes do not overlap.
    pub fn iou(&self, other: &Self) -> f32 {
        iou(self.corners(), other.corners())
    }
}

impl From<[f32; 4]> for SourceBox {
    fn from([left, top, right, bottom]: [f32; 4]) -> Self {
        Self { left, top, right, bottom }
    }
}

/// Intersection over union of two boxes given by their corners, in any one unit.
pub(crate) fn iou(a: [f32; 4], b: [f32; 4]) -> f32 {
    let width = a[2].min(b[2]) - a[0].max(b[0]);
    let height = a[3].min(b[3]) - a[1].max(b[1]);
    if width <= 0.0 || height <= 0.0 {
        return 0.0;
    }
    let shared = width * height;
    shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)
}
