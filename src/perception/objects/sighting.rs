//! A box around the whole of an object: from a lidar's model, or from the near side, which is all that one camera shows.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI};

use nalgebra::{Isometry3, Matrix3, Vector3};

use crate::Detection;
use crate::data::crop::Crop;
use crate::data::object::{Cuboid, Label};
use crate::data::road_user::RoadUser;
use crate::perception::locate::{Located, Position};
use crate::settings::ClassSizes;

/// How far a centre may be from where its class's size puts it: a standard deviation, as a share of that size.
const SHAPE_NOISE: f64 = 0.1;
/// How many times that is added for a score of 0.
const WEAK_NOISE: f64 = 1.0;
/// The deviation where the image's edge hides a part of the object, and then its least in metres.
const CUT_OFF_NOISE: f64 = 0.5;
/// The least side of an object in metres, which keeps its covariance invertible.
const LEAST_SIDE: f64 = 0.01;
/// A detector that wavers between car and truck may draw both. Boxes that overlap by this much are one object.
const TWIN_IOU: f32 = 0.7;

/// The standard deviation of the centre of a lidar's box beyond what its model states: in metres, and then as a share of
/// its length.
const LIDAR_NOISE: [f64; 2] = [0.1, 0.03];

/// What one sensor saw of an object, in a frame whose z is up.
pub(crate) enum Sighting {
    Side(Side),
    /// A lidar model gives the whole box.
    Whole(Cuboid),
}

impl Sighting {
    pub fn label(&self) -> &Label {
        match self {
            Self::Side(Side { label, .. }) | Self::Whole(Cuboid { label, .. }) => label,
        }
    }

    /// The whole object, if it is of this `class`.
    pub fn cuboid(&self, class: &str, sizes: &ClassSizes) -> Cuboid {
        match self {
            Self::Side(side) => side.cuboid(class, sizes),
            Self::Whole(own) => {
                let noise = Matrix3::from_diagonal_element((LIDAR_NOISE[0] + LIDAR_NOISE[1] * own.size[0]).powi(2));
                Cuboid { covariance: own.covariance + noise, ..own.clone() }
            }
        }
    }

    /// Whether it shows the object's whole width.
    pub(super) fn is_whole(&self) -> bool {
        !matches!(self, Self::Side(Side { cut_off: [true, _], .. }))
    }
}

/// What one camera saw of an object.
pub(crate) struct Side {
    label: Label,
    surface: Vector3<f64>,
    covariance: Matrix3<f64>,
    /// The unit vector from the camera to `surface`.
    away: Vector3<f64>,
    /// The direction in which the camera looks, in radians about z.
    heading: f64,
    /// Its width across the line of sight, and its height.
    extent: [f64; 2],
    /// Whether the image's edge hides a part of its width, and of its height.
    cut_off: [bool; 2],
}

/// Whether one object may be given both classes.
pub(super) fn may_be_confused(a: &Label, b: &Label) -> bool {
    a.class_index == b.class_index
        || RoadUser::of(&a.class).zip(RoadUser::of(&b.class)).is_some_and(|(a, b)| a.resembles(b))
}

/// The standard deviations that an object's size alone leaves in its centre.
pub(super) fn shape_noise([length, width, height]: [f64; 3]) -> Vector3<f64> {
    Vector3::new(length.max(width), length.max(width), height) * SHAPE_NOISE
}

impl Side {
    /// One for each object that has a position in `frame`, whose camera was at `camera`.
    pub fn all<T>(frame: &Located<T>, camera: &Isometry3<f64>) -> Vec<Sighting> {
        let placed = frame.placed().unwrap_or_default();
        let has_better_twin = |found: &Detection| {
            placed.iter().any(|(other, _)| {
                other.class_index != found.class_index
                    && (other.score, other.class_index) > (found.score, found.class_index)
                    && other.bounds.iou(&found.bounds) >= TWIN_IOU
                    && may_be_confused(&Label::of(other), &Label::of(found))
            })
        };
        let single = placed.iter().filter(|(found, _)| !has_better_twin(found));
        single.map(|(found, position)| Sighting::Side(Self::new(found, position, frame.region, camera))).collect()
    }

    pub(super) fn new(found: &Detection, position: &Position, region: Crop, camera: &Isometry3<f64>) -> Self {
        let ((surface, covariance), axis) = (position.seen_from(camera), camera * Vector3::z());
        let [left, top, right, bottom] = region.cut_edges(&found.bounds);
        // A position's width is in the plane of its depth, which the line of sight meets at a slant.
        let [x, y, z] = position.centre;
        let [x, _] = region.rotation.swap([x, y]);
        let slant = Some(z / x.hypot(z)).filter(|cosine| *cosine > 0.1).unwrap_or(1.0);
        Self {
            label: Label::of(found),
            surface,
            covariance,
            away: (surface - camera.translation.vector).try_normalize(0.0).unwrap_or(axis),
            heading: axis.y.atan2(axis.x),
            extent: [position.width * slant, position.height].map(|side| side.max(LEAST_SIDE)),
            cut_off: [left || right, top || bottom],
        }
    }

    /// An object whose `class` has no size is taken to be as deep as it is wide.
    fn cuboid(&self, class: &str, sizes: &ClassSizes) -> Cuboid {
        let [seen, seen_height] = self.extent;
        let size @ [length, width, height] = sizes.get(class).unwrap_or([seen, seen, seen_height]);
        let whole = match self.cut_off[0] {
            // The mean width of a rectangle over all the directions that it can be seen from.
            true => seen.max(2.0 * (length + width) / PI),
            false => seen.max(length.min(width)),
        };
        // A footprint's mean depth is its area over the width that it shows. Real ones are rounded, like an ellipse.
        let depth = FRAC_PI_4 * length * width / whole.min(length.hypot(width));

        // A weak box is mostly of something far away or half hidden.
        let mut noise = shape_noise(size) * (1.0 + WEAK_NOISE * f64::from(1.0 - self.label.score).clamp(0.0, 1.0));
        if self.cut_off[0] {
            noise.rows_mut(0, 2).fill((CUT_OFF_NOISE * length).max(CUT_OFF_NOISE));
        }
        if self.cut_off[1] {
            noise.z = CUT_OFF_NOISE * height;
        }
        Cuboid {
            label: self.label.clone(),
            centre: self.surface + self.away * depth / 2.0,
            covariance: self.covariance + Matrix3::from_diagonal(&noise.component_mul(&noise)),
            size,
            yaw: self.yaw(length, width),
        }
    }

    /// Things by a road mostly lie along it or across it. This is whichever of the two explains the width that is seen.
    fn yaw(&self, length: f64, width: f64) -> f64 {
        let (sin, cos) = (self.away.y.atan2(self.away.x) - self.heading).sin_cos();
        let miss = |a: f64, b: f64| (a * sin.abs() + b * cos.abs() - self.extent[0]).abs();
        let is_across = !self.cut_off[0] && miss(width, length) < miss(length, width);
        self.heading + if is_across { FRAC_PI_2 } else { 0.0 }
    }
}
