//! A camera's calibration, and the ray through each pixel of its images.

use nalgebra::{Vector2, Vector3};

use super::{Distortion, Unlocated};
use crate::data::crop::Crop;
use crate::io::messages::CameraInfo;

/// How far, as a fraction, an image's shape may be from the calibrated one and still count as resized.
const SHAPE_TOLERANCE: f64 = 0.01;

/// What `sensor_msgs/CameraInfo` says of a camera.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Calibration {
    /// The sensor's full width and height, to which the matrices refer. Zeros if not known.
    pub size: (u32, u32),
    /// The raw image's camera matrix, row by row.
    pub k: [f64; 9],
    /// The raw image's distortion.
    pub distortion: Distortion,
    /// The rectified image's projection matrix, row by row. If it is all zeros, `k` stands in.
    pub p: [f64; 12],
    /// Sensor pixels to an image pixel, across and down. Zero means one.
    pub binning: (u32, u32),
    /// Left, top, width and height of the part of the sensor that the image shows. Zeros mean all of it.
    pub roi: [u32; 4],
}

impl Calibration {
    /// A camera that sends its whole sensor, unbinned.
    pub fn new(size: (u32, u32), k: [f64; 9], distortion: Distortion) -> Self {
        Self { size, k, distortion, p: [0.0; 12], binning: (1, 1), roi: [0; 4] }
    }

    /// The distortion of a rectified image does not matter, so it may be of any model.
    pub(super) fn from_message(info: &CameraInfo, view: View) -> Result<Self, Unlocated> {
        let distortion = match view {
            View::Raw => Distortion::from_ros(&info.distortion_model, &info.d)?,
            View::Rectified => Distortion::None,
        };
        Ok(Self {
            size: (info.width, info.height),
            k: info.k,
            distortion,
            p: info.p,
            binning: (info.binning_x, info.binning_y),
            roi: [info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height],
        })
    }
}

/// Which of a camera's images the boxes were found in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum View {
    /// As the lens formed it: `k` and the distortion apply.
    Raw,
    /// With the distortion removed: `p` applies.
    Rectified,
}

/// A calibration fitted to images of one size. It turns boxes into positions.
#[derive(Clone, Debug)]
pub struct Camera {
    /// Image pixels to sensor pixels.
    scale: Vector2<f64>,
    offset: Vector2<f64>,
    focal: Vector2<f64>,
    principal: Vector2<f64>,
    skew: f64,
    distortion: Distortion,
    /// Where the rays start: not zero for the second camera of a rectified stereo pair.
    pub(super) origin: Vector3<f64>,
    pub(super) image_size: Vector2<f64>,
    /// The part of the images that is looked at, and which way is up in it.
    pub(super) region: Crop,
}

impl Camera {
    /// The camera behind images of `image_size`, as width and height.
    ///
    /// Images that were resized after binning and cropping are fine if they kept their shape.
    pub fn new(calibration: &Calibration, view: View, image_size: (u32, u32)) -> Result<Self, Unlocated> {
        let Calibration { k, p, .. } = calibration;
        let ([fx, skew, cx, fy, cy, tx, ty], distortion) = match view {
            View::Rectified if p[0] != 0.0 => ([p[0], p[1], p[2], p[5], p[6], p[3], p[7]], Distortion::None),
            View::Rectified => ([k[0], k[1], k[2], k[4], k[5], 0.0, 0.0], Distortion::None),
            View::Raw => ([k[0], k[1], k[2], k[4], k[5], 0.0, 0.0], calibration.distortion),
        };
        if !(fx > 0.0 && fy > 0.0 && [fx, skew, cx, fy, cy, tx, ty].iter().all(|value| value.is_finite())) {
            return Err(Unlocated::Uncalibrated);
        }
        let [left, top, ..] = calibration.roi;
        Ok(Self {
            scale: scale(calibration, image_size)?,
            offset: vector((left, top)),
            focal: Vector2::new(fx, fy),
            principal: Vector2::new(cx, cy),
            skew,
            distortion,
            origin: Vector3::new(-tx / fx, -ty / fy, 0.0),
            image_size: vector(image_size),
            region: Crop::whole(image_size.into()),
        })
    }

    /// The unit ray through a point of the image, in the optical frame.
    pub(super) fn ray(&self, x: f64, y: f64) -> Result<Vector3<f64>, Unlocated> {
        self.distortion.ray(self.normalised(x, y)).ok_or(Unlocated::OutsideLens)
    }

    /// A point of the image, in focal lengths from the principal point.
    fn normalised(&self, x: f64, y: f64) -> Vector2<f64> {
        let from_centre = Vector2::new(x, y).component_mul(&self.scale) + self.offset - self.principal;
        let y = from_centre.y / self.focal.y;
        Vector2::new((from_centre.x - self.skew * y) / self.focal.x, y)
    }

    /// Gives the point of the image that a ray of any length lands on, if it is within [`Self::widest_cosine`].
    pub(super) fn projection(&self) -> impl Fn(Vector3<f32>) -> [f32; 2] {
        let (gain, skew) = (self.focal.component_div(&self.scale), self.skew / self.scale.x);
        let centre = (self.principal - self.offset).component_div(&self.scale);
        move |ray| {
            let seen = self.distortion.project(Vector3::new(ray.x.into(), ray.y.into(), ray.z.into()));
            [(gain.x * seen.x + skew * seen.y + centre.x) as f32, (gain.y * seen.y + centre.y) as f32]
        }
    }

    /// The cosine of the angle from the axis beyond which no ray lands in the image.
    pub(super) fn widest_cosine(&self) -> f64 {
        let [width, height] = self.image_size.into();
        let corners = [(0.0, 0.0), (width, 0.0), (0.0, height), (width, height)];
        corners.map(|(x, y)| self.distortion.widest_cosine(self.normalised(x, y))).into_iter().fold(1.0, f64::min)
    }

    /// The same camera, for boxes that were found in this `region` of its images.
    pub(super) fn looking_at(self, region: Crop) -> Self {
        Self { region, ..self }
    }

    /// The unit ray through a point of the region's upright picture.
    pub(super) fn upright_ray(&self, x: f64, y: f64) -> Result<Vector3<f64>, Unlocated> {
        let [x, y] = self.region.point_to_source([x, y]);
        self.ray(x, y)
    }
}

fn vector((x, y): (u32, u32)) -> Vector2<f64> {
    Vector2::new(x.into(), y.into())
}

/// Sensor pixels to an image pixel: the binning, times any later resize.
fn scale(calibration: &Calibration, image: (u32, u32)) -> Result<Vector2<f64>, Unlocated> {
    let window = match calibration.roi {
        [_, _, width, height] if width > 0 && height > 0 => (width, height),
        _ => calibration.size,
    };
    let binning = (calibration.binning.0.max(1), calibration.binning.1.max(1));
    let calibrated = (window.0 / binning.0, window.1 / binning.1);
    if calibrated == image || calibrated.0 == 0 || calibrated.1 == 0 {
        return Ok(vector(binning));
    }
    let resize = vector(calibrated).component_div(&vector(image));
    if (resize.x / resize.y - 1.0).abs() <= SHAPE_TOLERANCE {
        Ok(resize.component_mul(&vector(binning)))
    } else {
        Err(Unlocated::ImageSize { image, calibrated })
    }
}
