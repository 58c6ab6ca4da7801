//! Summaries of measurements.

/// `None` if there are no values.
pub(crate) fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

/// The least of `values` that at least `percent` of them do not exceed, or `None` if there are none.
///
/// This is the nearest-rank percentile, so it is always one of the values: the median of an even number is the lower
/// of the middle two. NaN counts as the greatest. `values` need not be sorted, and are left in another order.
pub(crate) fn percentile<T: Copy + PartialOrd>(values: &mut [T], percent: usize) -> Option<T> {
    let last = values.len().checked_sub(1)?;
    let index = (values.len() * percent).div_ceil(100).saturating_sub(1).min(last);
    let is_nan = |value: &T| value.partial_cmp(value).is_none();
    let order = |a: &T, b: &T| a.partial_cmp(b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)));
    Some(*values.select_nth_unstable_by(index, order).1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_equal_numpys_inverted_cdf() {
        let mut values = [40, 15, 50, 20, 35, 90];
        let found = [0, 17, 50, 51, 99, 100].map(|percent| percentile(&mut values, percent));
        assert_eq!(found, [15, 20, 35, 40, 90, 90].map(Some));
    }

    #[test]
    fn no_values_have_no_percentile_and_nan_is_the_greatest() {
        assert_eq!(percentile::<f64>(&mut [], 50), None);
        assert_eq!(percentile(&mut [f64::NAN, 2.0, 1.0], 50), Some(2.0));
    }
}
