//! The distortion models of `sensor_msgs/CameraInfo`, and their inverse.

use std::f64::consts::FRAC_PI_2;

use nalgebra::{Matrix2, Vector2, Vector3};

use super::Unlocated;

/// In focal lengths: a millionth of a pixel or so.
const CONVERGED: f64 = 1e-9;
const MAX_STEPS: usize = 100;

/// How a lens bends rays. The coefficients are in the order of `CameraInfo.d`, which is OpenCV's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Distortion {
    /// An ideal pinhole.
    #[default]
    None,
    /// k1, k2, p1, p2, k3.
    PlumbBob([f64; 5]),
    /// k1, k2, p1, p2, k3, k4, k5, k6.
    RationalPolynomial([f64; 8]),
    /// A fisheye: k1, k2, k3, k4.
    Equidistant([f64; 4]),
}

impl Distortion {
    /// Reads `distortion_model` and `d`. Missing coefficients are zero, and further ones must be.
    pub fn from_ros(model: &str, d: &[f64]) -> Result<Self, Unlocated> {
        fn padded<const N: usize>(d: &[f64]) -> Option<[f64; N]> {
            let usable = d.iter().enumerate().all(|(at, value)| value.is_finite() && (at < N || *value == 0.0));
            usable.then(|| std::array::from_fn(|at| d.get(at).copied().unwrap_or(0.0)))
        }
        match model.trim().to_ascii_lowercase().as_str() {
            // Some drivers say `plumb_bob` and give all eight.
            "plumb_bob" => padded(d).map(Self::PlumbBob).or_else(|| padded(d).map(Self::RationalPolynomial)),
            "rational_polynomial" => padded(d).map(Self::RationalPolynomial),
            "equidistant" | "fisheye" => padded(d).map(Self::Equidistant),
            "" | "none" => padded::<0>(d).map(|_| Self::None),
            _ => None,
        }
        .ok_or_else(|| Unlocated::Distortion { model: model.chars().take(64).collect(), coefficients: d.len() })
    }

    /// Where an undistorted point lands. For a fisheye, the point's length is its angle from the axis.
    #[inline(always)]
    fn apply(&self, point: Vector2<f64>) -> Vector2<f64> {
        let r2 = point.norm_squared();
        let series = |terms: &[f64]| 1.0 + terms.iter().rev().fold(0.0, |sum, k| (sum + k) * r2);
        let tangential = |p1: f64, p2: f64| {
            let (x, y) = (point.x, point.y);
            Vector2::new(2.0 * p1 * x * y + p2 * (r2 + 2.0 * x * x), p1 * (r2 + 2.0 * y * y) + 2.0 * p2 * x * y)
        };
        match *self {
            Self::None => point,
            Self::PlumbBob([k1, k2, p1, p2, k3]) => point * series(&[k1, k2, k3]) + tangential(p1, p2),
            Self::RationalPolynomial([k1, k2, p1, p2, k3, k4, k5, k6]) => {
                point * (series(&[k1, k2, k3]) / series(&[k4, k5, k6])) + tangential(p1, p2)
            }
            Self::Equidistant(terms) => point * series(&terms),
        }
    }

    fn slope(&self, point: Vector2<f64>) -> Matrix2<f64> {
        const STEP: f64 = 1e-6;
        let along =
            |axis: Vector2<f64>| (self.apply(point + axis * STEP) - self.apply(point - axis * STEP)) / (2.0 * STEP);
        Matrix2::from_columns(&[along(Vector2::x()), along(Vector2::y())])
    }

    /// The unit ray that lands on `seen`, given in focal lengths from the principal point.
    ///
    /// Far from the axis a fitted polynomial folds back and has false roots. So Newton's method starts on
    /// the axis and halves each step that does not improve or that crosses the fold.
    pub(super) fn ray(&self, seen: Vector2<f64>) -> Option<Vector3<f64>> {
        let (mut point, mut error, mut step) = (Vector2::zeros(), seen.norm(), seen);
        for _ in 0..MAX_STEPS {
            if error < CONVERGED {
                return Some(self.direction(point));
            }
            let next = point + step;
            let (miss, slope) = (seen - self.apply(next), self.slope(next));
            let unfolded = slope.determinant() > 0.0 && slope.trace() > 0.0;
            match slope.try_inverse() {
                Some(inverse) if unfolded && miss.norm() < error => {
                    (point, error, step) = (next, miss.norm(), inverse * miss);
                }
                _ => step /= 2.0,
            }
        }
        None
    }

    /// Where a ray lands, in focal lengths from the principal point. It must be within [`Self::widest_cosine`].
    #[inline(always)]
    pub(super) fn project(&self, ray: Vector3<f64>) -> Vector2<f64> {
        self.apply(match self {
            Self::Equidistant(_) => {
                let off_axis = ray.xy().norm().max(f64::MIN_POSITIVE);
                ray.xy() / off_axis * off_axis.atan2(ray.z)
            }
            _ => ray.xy() / ray.z,
        })
    }

    /// The cosine of the angle from the axis at which rays pass the `corner`, or the lens's model folds back.
    /// Past the fold, the model would put things from far outside the view into the image.
    pub(super) fn widest_cosine(&self, corner: Vector2<f64>) -> f64 {
        const STEP: f64 = 0.01;
        let (outwards, mut reached) = (corner.try_normalize(0.0).unwrap_or(Vector2::x()), 0.0);
        let right_angles = if matches!(self, Self::Equidistant(_)) { 2.0 } else { 1.0 };
        let mut angle = 0.0;
        while angle + STEP < right_angles * FRAC_PI_2 && reached < 1.05 * corner.norm() {
            let (sin, cos) = (angle + STEP).sin_cos();
            let next = self.project((outwards * sin).push(cos)).dot(&outwards);
            if next <= reached {
                break;
            }
            (angle, reached) = (angle + STEP, next);
        }
        angle.cos()
    }

    fn direction(&self, point: Vector2<f64>) -> Vector3<f64> {
        let angle = point.norm();
        match self {
            Self::Equidistant(_) if angle > 0.0 => (point * (angle.sin() / angle)).push(angle.cos()),
            _ => point.push(1.0).normalize(),
        }
    }
}
