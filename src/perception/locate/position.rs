//! From a box to a position, by depth or by the ground under it.

use nalgebra::{Isometry3, Matrix3, Vector3};

use super::depth::Sample;
use super::{Camera, DepthImage, Position, Unlocated};
use crate::data::crop::Rotation;
use crate::{Detection, Error, Keypoint, Result, SourceBox};

/// The standard deviation of a box's edge or centre, as a share of the box's size. At least a pixel.
const BOX_NOISE: f64 = 0.05;
/// The least standard deviation of a depth, as a share of it.
const DEPTH_NOISE: f64 = 0.01;
/// The standard deviation of the camera's pitch over the road, in radians.
const PITCH_NOISE: f64 = 0.01;
/// The standard deviation, as a share of the distance, when the image's lower edge hides the foot.
const CUT_OFF_NOISE: f64 = 0.5;
/// Unit rays with less than this along the axis are too oblique to be met with a plane of equal depth.
const LEAST_FORWARD: f64 = 0.1;

/// How a camera stands over flat ground.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mounting {
    height: f64,
    /// Gravity's direction in the optical frame.
    down: Vector3<f64>,
}

impl Mounting {
    /// A camera with no roll. `height` is in metres above the ground; `pitch` is in radians, positive when looking down.
    pub fn new(height: f64, pitch: f64) -> Result<Self> {
        if !(height > 0.0 && height.is_finite()) {
            return Err(Error::Usage(format!(
                "camera_height is {height}\n  `locate: ground` needs the camera's height above the ground, in metres, \
                 or a target_frame that is on the ground"
            )));
        }
        // A little over a right angle, so that 1.571 and 1.6 pass for straight down.
        if !(-1.6..=1.6).contains(&pitch) {
            return Err(Error::Usage(format!(
                "camera_pitch is {pitch}\n  give it in radians, from -1.57 (straight up) to 1.57 (straight down)"
            )));
        }
        Ok(Self { height, down: Vector3::new(0.0, pitch.cos(), pitch.sin()) })
    }

    /// The same for a camera that is rolled so that its picture needs this `rotation`.
    pub(super) fn turned(self, rotation: Rotation) -> Self {
        let [x, y] = rotation.direction_in_frame([self.down.x, self.down.y]);
        Self { down: Vector3::new(x, y, self.down.z), ..self }
    }

    /// A camera that has this `pose` in a frame whose plane z = 0 is the ground, if it is above that.
    pub(super) fn over(pose: &Isometry3<f64>) -> Option<Self> {
        let (height, down) = (pose.translation.z, pose.inverse_transform_vector(&-Vector3::z()));
        (height > 0.0).then_some(Self { height, down })
    }
}

/// A box in the upright picture, in the form that the geometry needs.
struct Outline {
    left: f64,
    top: f64,
    right: f64,
    bottom: f64,
    x: f64,
    y: f64,
}

impl Camera {
    fn outline(&self, bounds: &SourceBox) -> Outline {
        let [left, top, right, bottom] = self.region.box_to_upright(bounds).corners().map(f64::from);
        Outline { left, top, right, bottom, x: (left + right) / 2.0, y: (top + bottom) / 2.0 }
    }

    /// Puts the object on the ray through its box's centre, at the median depth inside the box.
    pub fn locate_in_depth(&self, bounds: &SourceBox, depth: &DepthImage<'_>) -> Result<Position, Unlocated> {
        self.locate_at(bounds, depth.sample(self.fractions(bounds)))
    }

    /// As [`locate_in_depth`](Self::locate_in_depth), but where the detection has a mask or an oriented box, only
    /// the depth inside that counts.
    pub fn locate_object_in_depth(&self, found: &Detection, depth: &DepthImage<'_>) -> Result<Position, Unlocated> {
        let (area, size) = (self.fractions(&found.bounds), self.image_size);
        let sample = match (&found.mask, &found.oriented) {
            (Some(mask), _) => depth.sample_where(area, |x, y| mask.contains((x * size.x) as u32, (y * size.y) as u32)),
            (_, Some(turned)) => {
                depth.sample_where(area, |x, y| turned.contains((x * size.x) as f32, (y * size.y) as f32))
            }
            _ => depth.sample(area),
        };
        self.locate_at(&found.bounds, sample)
    }

    /// A keypoint's place in the optical frame, by the median of the depths within two pixels of it.
    pub fn locate_keypoint_in_depth(&self, point: &Keypoint, depth: &DepthImage<'_>) -> Result<[f64; 3], Unlocated> {
        let (x, y) = (f64::from(point.x), f64::from(point.y));
        let sample = depth.sample_around(x / self.image_size.x, y / self.image_size.y);
        let (_, place) = self.at_depth(x, y, sample.ok_or(Unlocated::NoValidDepth)?.depth)?;
        Ok((place + self.origin).into())
    }

    /// The corners of a box as fractions of the image.
    fn fractions(&self, bounds: &SourceBox) -> [f64; 4] {
        std::array::from_fn(|corner| f64::from(bounds.corners()[corner]) / self.image_size[corner % 2])
    }

    /// The unit ray through a point of the image, and the place on it that has this `depth`.
    fn at_depth(&self, x: f64, y: f64, depth: f64) -> Result<(Vector3<f64>, Vector3<f64>), Unlocated> {
        let ray = self.ray(x, y)?;
        if ray.z > 0.0 { Ok((ray, ray * (depth / ray.z))) } else { Err(Unlocated::OutsideLens) }
    }

    fn locate_at(&self, bounds: &SourceBox, sample: Option<Sample>) -> Result<Position, Unlocated> {
        let ([left, top, right, bottom], sample) =
            (bounds.corners().map(f64::from), sample.ok_or(Unlocated::NoValidDepth)?);
        let (ray, centre) = self.at_depth((left + right) / 2.0, (top + bottom) / 2.0, sample.depth)?;
        self.on_ray(bounds, centre, sample.spread.max(DEPTH_NOISE * sample.depth) / ray.z)
    }

    /// The position at `centre`, on the ray through the box's centre, whose range has the standard deviation `along`.
    pub(super) fn on_ray(&self, bounds: &SourceBox, centre: Vector3<f64>, along: f64) -> Result<Position, Unlocated> {
        self.position(&self.outline(bounds), centre, self.extent(bounds, centre)?, centre.normalize(), along)
    }

    /// The width and height of a box at the depth of `centre`.
    pub(super) fn extent(&self, bounds: &SourceBox, centre: Vector3<f64>) -> Result<[f64; 2], Unlocated> {
        let b = self.outline(bounds);
        Ok([self.span(centre, (b.left, b.y), (b.right, b.y))?, self.span(centre, (b.x, b.top), (b.x, b.bottom))?])
    }

    /// Stands the object upright where the ray under its box meets the ground.
    pub fn locate_on_ground(&self, bounds: &SourceBox, mounting: &Mounting) -> Result<Position, Unlocated> {
        let (b, down) = (self.outline(bounds), mounting.down);
        let ray = self.upright_ray(b.x, b.bottom)?;
        let descent = ray.dot(&down);
        if descent <= 1e-6 {
            return Err(Unlocated::AboveHorizon);
        }
        let foot = ray * (mounting.height / descent);

        // The object ends where the vertical through its foot meets the plane of the box's top edge.
        let head = self.upright_ray(b.x, b.top)?;
        let normal = head.cross(&self.upright_ray(b.x + 1.0, b.top)?);
        let rise = foot.dot(&normal) / down.dot(&normal);
        let height = if rise.is_finite() && rise >= 0.0 && (foot - down * rise).dot(&head) > 0.0 {
            rise
        } else {
            // Seen from above, a box says nothing of height.
            0.0
        };
        let centre = foot - down * (height / 2.0);
        let width = self.span(centre, (b.left, b.y), (b.right, b.y))?;

        // An error in the ray's angle moves the foot along the ground by range² / height for each radian.
        let edge = ray.angle(&self.upright_ray(b.x, b.bottom - 1.0)?) * (BOX_NOISE * (b.bottom - b.top)).max(1.0);
        let mut along = foot.norm_squared() / mounting.height * edge.hypot(PITCH_NOISE);
        let level = foot - down * mounting.height;
        if let [.., true] = self.region.cut_edges(bounds) {
            along = along.max(CUT_OFF_NOISE * level.norm());
        }
        self.position(&b, centre, [width, height], level.try_normalize(1e-9).unwrap_or(ray), along)
    }

    /// The distance between two points of the upright picture, at the depth of `centre`.
    fn span(&self, centre: Vector3<f64>, from: (f64, f64), to: (f64, f64)) -> Result<f64, Unlocated> {
        let (from, to) = (self.upright_ray(from.0, from.1)?, self.upright_ray(to.0, to.1)?);
        Ok(if from.z.min(to.z).min(centre.z / centre.norm()) > LEAST_FORWARD {
            (from / from.z - to / to.z).norm() * centre.z
        } else {
            (from - to).norm() * centre.norm()
        })
    }

    /// Adds the covariance: `along` is the standard deviation on the unit `axis`; the box's noise acts all round.
    fn position(
        &self,
        b: &Outline,
        centre: Vector3<f64>,
        [width, height]: [f64; 2],
        axis: Vector3<f64>,
        along: f64,
    ) -> Result<Position, Unlocated> {
        let pixels = (BOX_NOISE * ((b.right - b.left) * (b.bottom - b.top)).sqrt()).max(1.0);
        let across = self.span(centre, (b.x, b.y), (b.x + 1.0, b.y))? * pixels;
        let covariance = Matrix3::identity() * across.powi(2) + axis * axis.transpose() * along.powi(2);
        let centre = centre + self.origin;
        if !covariance.iter().chain(&centre).chain([&width, &height]).all(|value| value.is_finite()) {
            return Err(Unlocated::OutsideLens);
        }
        Ok(Position { centre: centre.into(), width, height, covariance: covariance.into() })
    }
}
