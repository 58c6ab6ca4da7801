//! Summaries of lists of numbers, which the trial's tests are written in.

use crate::base::statistics::percentile;

/// Rounding and quantisation move a probability this far out of 0 to 1.
const SLACK: f32 = 0.02;

/// The range and the mean of the finite values of one column.
#[derive(Debug, Clone, Copy)]
pub(super) struct Column {
    pub least: f32,
    pub most: f32,
    pub mean: f32,
    /// The furthest that a value lies from a whole number.
    pub fraction: f32,
}

impl Column {
    pub fn of(values: impl IntoIterator<Item = f32>) -> Self {
        let (mut least, mut most, mut fraction) = (f32::INFINITY, f32::NEG_INFINITY, 0f32);
        let (mut sum, mut count) = (0.0, 0u32);
        for value in values.into_iter().filter(|value| value.is_finite()) {
            (least, most) = (least.min(value), most.max(value));
            // A cast is much quicker than rounding.
            fraction = fraction.max((value.abs() - (value.abs() + 0.5) as u32 as f32).abs());
            (sum, count) = (sum + f64::from(value), count + 1);
        }
        Self { least, most, mean: (sum / f64::from(count.max(1))) as f32, fraction }
    }

    pub fn is_probability(&self) -> bool {
        self.least >= -SLACK && self.most <= 1.0 + SLACK
    }

    /// A quantised network gives class numbers only roughly, but then they range beyond 1.
    pub fn is_whole(&self) -> bool {
        self.fraction <= if self.most > 1.5 { 0.25 } else { 0.001 }
    }

    pub fn is_constant(&self) -> bool {
        self.least == self.most
    }
}

impl std::fmt::Display for Column {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let short = |value: f32| if value.abs() < 10.0 { format!("{value:.2}") } else { format!("{value:.0}") };
        match self.is_constant() {
            true => write!(f, "always {}", short(self.most)),
            false => write!(f, "{} to {}", short(self.least), short(self.most)),
        }
    }
}

pub(super) fn median(values: impl IntoIterator<Item = f32>) -> f32 {
    percentile(&mut values.into_iter().collect::<Vec<_>>(), 50).unwrap_or(f32::NAN)
}

pub(super) fn mean(values: &[f32]) -> f32 {
    Column::of(values.iter().copied()).mean
}

/// The share of `cases` that are true, or 0 if there are none.
pub(super) fn share(cases: impl IntoIterator<Item = bool>) -> f32 {
    Column::of(cases.into_iter().map(f32::from)).mean
}

pub(super) fn covariance(a: &[f32], b: &[f32]) -> f32 {
    let (mean_a, mean_b) = (mean(a), mean(b));
    Column::of(a.iter().zip(b).map(|(a, b)| (a - mean_a) * (b - mean_b))).mean
}

/// Pearson's, or 0 where either list is constant.
pub(super) fn correlation(a: &[f32], b: &[f32]) -> f32 {
    let spread = (covariance(a, a) * covariance(b, b)).sqrt();
    if spread > 0.0 { covariance(a, b) / spread } else { 0.0 }
}

/// The share of the variance that is left after averaging about one row of a grid at a time. Along a grid that
/// is listed row by row, it is near 1 for y and near 0 for x.
pub(super) fn slowness(values: &[f32]) -> f32 {
    let means: Vec<f32> = values.chunks_exact(values.len().isqrt().max(1)).map(mean).collect();
    covariance(&means, &means) / covariance(values, values).max(f32::MIN_POSITIVE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn y_is_slow_along_a_grid_and_x_is_not() {
        let [x, y]: [Vec<f32>; 2] = [|cell| cell % 40, |cell| cell / 40]
            .map(|place: fn(u32) -> u32| (0..40 * 24).map(|cell| place(cell) as f32).collect());
        assert!(slowness(&x) < 0.2 && slowness(&y) > 0.95, "{} {}", slowness(&x), slowness(&y));
        assert!(correlation(&x, &y).abs() < 1e-3 && correlation(&x, &x) > 0.999);
    }

    #[test]
    fn small_probabilities_are_not_taken_for_class_0() {
        assert!(!Column::of([0.0, 0.01, 0.0]).is_whole());
        assert!(Column::of([0.0, 1.0]).is_whole() && Column::of([0.1, 41.9, f32::NAN]).is_whole());
    }
}
