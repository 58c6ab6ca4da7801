//! How the length of a tensor's axis follows from the size of the input.

use std::rc::Rc;

/// The input's width and height.
pub(super) type Size = [i64; 2];

/// An axis is a product of factors, of which the last runs fastest. An axis of length 1 has none.
pub(super) type Axis = Vec<Factor>;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Factor {
    /// A length that has nothing to do with the input's size, such as a number of channels.
    Fixed(i64),
    /// The columns (`along` is 0) or the rows (1) of a grid with one cell for each `stride` pixels.
    Cells { along: usize, stride: i64 },
    /// Axes laid end to end, as a head joins its grids. None of them is joined itself.
    Joined(Rc<[Axis]>),
}

impl Factor {
    pub fn length(&self, size: Size) -> i64 {
        match self {
            Self::Fixed(length) => *length,
            Self::Cells { along, stride } => size[*along] / stride,
            Self::Joined(parts) => parts.iter().map(|part| length(part, size)).fold(0, i64::saturating_add),
        }
    }
}

pub(super) fn length(axis: &[Factor], size: Size) -> i64 {
    axis.iter().map(|factor| factor.length(size)).fold(1, i64::saturating_mul)
}

pub(super) fn fixed(length: i64) -> Axis {
    if length == 1 { Vec::new() } else { vec![Factor::Fixed(length)] }
}

pub(super) fn follows_size(axis: &[Factor]) -> bool {
    axis.iter().any(|factor| !matches!(factor, Factor::Fixed(_)))
}

/// The `factors` in the same order, with each run of fixed ones made one.
fn merged(factors: impl IntoIterator<Item = Factor>) -> Axis {
    let mut all = Axis::new();
    for factor in factors {
        match (all.last_mut(), factor) {
            (Some(Factor::Fixed(before)), Factor::Fixed(length)) => *before *= length,
            (_, factor) => all.push(factor),
        }
    }
    all
}

/// The axes that a tensor has once it is reshaped to `shape`. `None` if that cuts through a grid.
pub(super) fn regrouped(axes: &[Axis], shape: &[i64], size: Size) -> Option<Vec<Axis>> {
    let mut left = merged(axes.concat());
    left.reverse();
    let mut take = |mut wanted: i64| {
        let mut axis = Axis::new();
        while wanted != 1 {
            let factor = match left.pop()? {
                Factor::Fixed(length) if length > wanted && length.checked_rem(wanted)? == 0 => {
                    left.push(Factor::Fixed(length / wanted));
                    Factor::Fixed(wanted)
                }
                factor => factor,
            };
            wanted = (wanted.checked_rem(factor.length(size))? == 0).then(|| wanted / factor.length(size))?;
            axis.push(factor);
        }
        Some(axis)
    };
    shape.iter().map(|&wanted| take(wanted)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eighty_classes_are_not_taken_for_the_eighty_rows_of_a_grid() {
        let [columns, rows] = [0, 1].map(|along| vec![Factor::Cells { along, stride: 8 }]);
        let lengths = |shape: &[i64]| {
            let axes = regrouped(&[fixed(1), fixed(240), rows.clone(), columns.clone()], shape, [640, 640])?;
            Some(axes.iter().map(|axis| length(axis, [320, 96])).collect::<Vec<_>>())
        };
        assert_eq!(lengths(&[1, 3, 80, 80, 80]), Some(vec![1, 3, 80, 12, 40]));
        assert_eq!(lengths(&[3, 6400, 80, 1]), Some(vec![3, 960, 40, 1]));
        assert_eq!(lengths(&[240, 4, 1600]), None);
    }
}
