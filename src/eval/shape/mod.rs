//! What an object has beside its box, and the geometry by which two of them are compared.

pub(super) mod mask;
pub(super) mod pose;

use crate::data::detection::Rle;
pub(super) use crate::data::quadrilateral::{self, Point};

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Shape {
    Mask(Rle),
    /// The outline of a mask in YOLO's fractions. It becomes a mask once the frame's size is known.
    Outline(Vec<Point>),
    /// x, y, and a visibility or a score for each keypoint. In truth, 0 marks one that is not labelled.
    Pose(Vec<[f64; 3]>),
    /// The corners of an oriented box, in order around it.
    Quadrilateral([Point; 4]),
}

impl Shape {
    /// The oriented box with this centre, width, height and angle.
    pub fn turned(numbers: [f64; 5]) -> Self {
        Self::Quadrilateral(quadrilateral::turned(numbers))
    }

    /// The left, top, right and bottom of the upright box around it.
    pub fn corners(&self) -> [f64; 4] {
        around(&self.points())
    }

    /// What makes a detection small, medium or large. For a pose that is the box around its points.
    pub fn area(&self) -> f64 {
        match self {
            Self::Mask(mask) => mask::area(mask) as f64,
            Self::Outline(points) => quadrilateral::signed_area(points).abs(),
            Self::Quadrilateral(corners) => quadrilateral::signed_area(corners).abs(),
            Self::Pose(_) => {
                let [left, top, right, bottom] = self.corners();
                (right - left) * (bottom - top)
            }
        }
    }

    /// Why it cannot be scored, if it cannot.
    pub fn fault(&self) -> Option<&'static str> {
        match self {
            Self::Mask(_) => None,
            _ if !self.points().as_flattened().iter().all(|number| number.is_finite()) => {
                Some("a corner or a keypoint is not a finite number")
            }
            Self::Quadrilateral(corners) if quadrilateral::is_crossed(corners) => {
                Some("the sides of an oriented box cross: list its corners in order around it")
            }
            _ => None,
        }
    }

    fn points(&self) -> Vec<Point> {
        match self {
            Self::Mask(mask) => mask::extremes(mask),
            Self::Outline(points) => points.clone(),
            Self::Pose(points) => points.iter().map(|&[x, y, _]| [x, y]).collect(),
            Self::Quadrilateral(corners) => corners.into(),
        }
    }
}

/// The left, top, right and bottom of `points`, or zeros if there are none.
pub(super) fn around(points: &[Point]) -> [f64; 4] {
    let edge = |axis: usize, pick| points.iter().map(|point| point[axis]).reduce(pick).unwrap_or(0.0);
    [0, 1, 2, 3].map(|corner| edge(corner % 2, if corner < 2 { f64::min } else { f64::max }))
}
