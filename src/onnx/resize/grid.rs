//! Makes a constant that has a value for each cell, such as a head's anchor points, anew for grids of another size.

use super::factor::{Factor, Size};

/// Where one value of a constant lies.
#[derive(Clone, Copy, Default)]
struct Place {
    /// Values that differ only in their cell belong to one plane.
    plane: usize,
    /// The column and the row.
    cell: [u32; 2],
}

/// The place of each value of a tensor with these `factors`, in order.
fn places(factors: &[Factor], size: Size) -> Vec<Place> {
    let planes = |places: &[Place]| places.last().map_or(0, |last| last.plane + 1);
    let of_factor = |factor: &Factor| -> Vec<Place> {
        let each = 0..factor.length(size) as u32;
        match factor {
            Factor::Fixed(_) => each.map(|at| Place { plane: at as usize, cell: [0, 0] }).collect(),
            Factor::Cells { along: 0, .. } => each.map(|at| Place { plane: 0, cell: [at, 0] }).collect(),
            Factor::Cells { .. } => each.map(|at| Place { plane: 0, cell: [0, at] }).collect(),
            Factor::Joined(parts) => parts.iter().fold(Vec::new(), |mut all, part| {
                let first = planes(&all);
                all.extend(places(part, size).iter().map(|&own| Place { plane: first + own.plane, ..own }));
                all
            }),
        }
    };
    factors.iter().map(of_factor).fold(vec![Place::default()], |outer, inner| {
        let within = |outer: Place, own: &Place| Place {
            plane: outer.plane * planes(&inner) + own.plane,
            cell: [0, 1].map(|axis| outer.cell[axis] + own.cell[axis]),
        };
        outer.iter().flat_map(|&outer| inner.iter().map(move |own| within(outer, own))).collect()
    })
}

/// The `values` of a tensor with these `factors` at the size `from`, as they are at the size `to`.
///
/// `None` unless each plane rises by a whole number from each column to the next, and from each row to the next. That
/// holds for anchor points and strides, and not for anything that was learnt.
pub(super) fn regridded(values: &[f32], factors: &[Factor], from: Size, to: Size) -> Option<Vec<f32>> {
    let old = places(factors, from);
    // For each plane, its value in the first cell and its steps across and down.
    let mut rules = vec![[0.0; 3]; old.last()?.plane + 1];
    for (place, &value) in old.iter().zip(values) {
        let [first, across, down] = &mut rules[place.plane];
        match place.cell {
            [0, 0] => *first = value,
            [1, 0] => *across = (value - *first).round(),
            [0, 1] => *down = (value - *first).round(),
            _ => {}
        }
    }
    let value_at = |&Place { plane, cell: [column, row] }: &Place| {
        let [first, across, down] = rules[plane];
        first + across * column as f32 + down * row as f32
    };
    let follows_the_rules = old.iter().map(value_at).eq(values.iter().copied());
    follows_the_rules.then(|| places(factors, to).iter().map(value_at).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn anchor_points_grow_with_their_grids_and_learnt_values_do_not() {
        let grid = |stride| vec![Factor::Cells { along: 1, stride }, Factor::Cells { along: 0, stride }];
        let factors = [Factor::Fixed(2), Factor::Joined([grid(8), grid(16)].into())];
        let points = |[width, height]: Size| -> Vec<f32> {
            let cells = |stride| (0..height / stride).flat_map(move |y| (0..width / stride).map(move |x| [x, y]));
            let plane = |axis: usize| cells(8).chain(cells(16)).map(move |cell| cell[axis] as f32 + 0.5);
            plane(0).chain(plane(1)).collect()
        };
        let (from, to) = ([32, 48], [80, 16]);
        assert_eq!(regridded(&points(from), &factors, from, to), Some(points(to)));

        let mut learnt = points(from);
        learnt[13] += 0.25;
        let fractions: Vec<f32> = points(from).iter().map(|point| point / 4.0).collect();
        assert!([learnt, fractions].iter().all(|values| regridded(values, &factors, from, to).is_none()));
    }
}
