//! Upright boxes.

/// A detector ends the box of a cut-off object short of the edge, by up to this share of the picture's shorter side.
const EDGE_MARGIN: f32 = 0.02;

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

    /// The part that is also in `other`. Where they do not meet, its width or height is negative.
    pub(crate) fn intersection(&self, other: &Self) -> Self {
        let (left, top) = (self.left.max(other.left), self.top.max(other.top));
        Self { left, top, right: self.right.min(other.right), bottom: self.bottom.min(other.bottom) }
    }

    /// The box around both.
    pub(crate) fn union(&self, other: &Self) -> Self {
        let (left, top) = (self.left.min(other.left), self.top.min(other.top));
        Self { left, top, right: self.right.max(other.right), bottom: self.bottom.max(other.bottom) }
    }

    /// Whether the object may go on beyond the left, top, right and bottom of the `picture` that it was seen in.
    pub(crate) fn cut_edges(&self, picture: &Self) -> [bool; 4] {
        let margin = (EDGE_MARGIN * picture.width().min(picture.height())).max(1.0);
        [self.left - picture.left, self.top - picture.top, picture.right - self.right, picture.bottom - self.bottom]
            .map(|gap| gap <= margin)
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
