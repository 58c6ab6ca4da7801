//! The exact overlap of two quadrilaterals.

use super::Point;

/// Positive for corners that go clockwise on a screen.
pub(super) fn signed_area(polygon: &[Point]) -> f64 {
    let edges = polygon.iter().zip(polygon.iter().cycle().skip(1));
    edges.map(|(from, to)| turn(polygon[0], *from, *to)).sum::<f64>() / 2.0
}

/// The area that lies in both. Neither need be convex, since people label corners where they see them.
pub fn shared_area(a: &[Point; 4], b: &[Point; 4]) -> f64 {
    // Where `b` is not convex, one of its two triangles may turn the other way, and is then taken off.
    let in_triangle = |mut triangle: [Point; 3]| {
        let sign = signed_area(&triangle).signum();
        if sign < 0.0 {
            triangle.reverse();
        }
        let inside =
            (0..3).fold(a.to_vec(), |rest, side| cut(&rest, triangle[side], triangle[(side + 1) % 3]));
        if signed_area(&triangle) > 0.0 { sign * signed_area(&inside) } else { 0.0 }
    };
    (in_triangle([b[0], b[1], b[2]]) + in_triangle([b[0], b[2], b[3]])).abs()
}

/// Whether two opposite sides cross, as they do when the corners are not listed in order around it.
pub(super) fn is_crossed(corners: &[Point; 4]) -> bool {
    let parts = |[a, b, c, d]: [Point; 4]| turn(a, b, c) * turn(a, b, d) < 0.0;
    let [a, b, c, d] = *corners;
    parts([a, b, c, d]) && parts([c, d, a, b]) || parts([b, c, d, a]) && parts([d, a, b, c])
}

/// Twice the signed area of a triangle.
fn turn(a: Point, b: Point, c: Point) -> f64 {
    (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
}

/// The part of `polygon` on the clockwise side of the line from `start` to `end`.
fn cut(polygon: &[Point], start: Point, end: Point) -> Vec<Point> {
    let mut rest = Vec::new();
    for (&from, &to) in polygon.iter().zip(polygon.iter().cycle().skip(1)) {
        let (before, after) = (turn(start, end, from), turn(start, end, to));
        rest.extend((before >= 0.0).then_some(from));
        if (before >= 0.0) != (after >= 0.0) {
            rest.push([0, 1].map(|axis| from[axis] + (to[axis] - from[axis]) * before / (before - after)));
        }
    }
    rest
}

#[cfg(test)]
mod tests {
    use super::*;

    const SQUARE: [Point; 4] = [[0.0, 0.0], [4.0, 0.0], [4.0, 4.0], [0.0, 4.0]];

    #[test]
    fn overlap_is_the_same_in_any_order_also_where_a_corner_points_inwards() {
        let diamond = [[4.0, -2.0], [6.0, 0.0], [4.0, 2.0], [2.0, 0.0]];
        let dart = [[0.0, 0.0], [4.0, 0.0], [1.0, 1.0], [0.0, 4.0]];
        for (mut other, expected) in [(diamond, 2.0), (dart, 4.0), (SQUARE, 16.0), ([[1.0, 1.0]; 4], 0.0)] {
            for turn in 0..8 {
                other.rotate_left(1);
                if turn == 4 {
                    other.reverse();
                }
                for shared in [shared_area(&SQUARE, &other), shared_area(&other, &SQUARE)] {
                    assert!((shared - expected).abs() < 1e-12, "{other:?}: {shared}");
                }
            }
        }
    }
}
