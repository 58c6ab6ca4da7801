//! The exact overlap of two quadrilaterals.

/// x and y.
pub(crate) type Point = [f64; 2];

/// The corners of the rectangle with this centre, these two sides and this angle, in order around it.
pub(crate) fn turned([x, y, width, height, angle]: [f64; 5]) -> [Point; 4] {
    let (sin, cos) = angle.sin_cos();
    [[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]].map(|[along, across]| {
        [x + along * width * cos - across * height * sin, y + along * width * sin + across * height * cos]
    })
}

/// Positive for corners that go clockwise on a screen.
pub(crate) fn signed_area(polygon: &[Point]) -> f64 {
    polygon.windows(2).map(|edge| turn(polygon[0], edge[0], edge[1])).sum::<f64>() / 2.0
}

/// The area that lies in both. Neither need be convex, since people label corners where they see them.
pub(crate) fn shared_area(a: &[Point; 4], b: &[Point; 4]) -> f64 {
    // Where `b` is not convex, one of its two triangles may turn the other way, and is then taken off.
    let in_triangle = |mut triangle: [Point; 3]| {
        let sign = signed_area(&triangle).signum();
        if sign < 0.0 {
            triangle.reverse();
        }
        // Each cut adds at most half as many corners again.
        let mut rooms = [[[0.0; 2]; 13]; 3];
        let sides = rooms.iter_mut().enumerate();
        let inside = sides.fold(&a[..], |rest, (side, room)| cut(rest, triangle[side], triangle[(side + 1) % 3], room));
        if signed_area(&triangle) > 0.0 { sign * signed_area(inside) } else { 0.0 }
    };
    (in_triangle([b[0], b[1], b[2]]) + in_triangle([b[0], b[2], b[3]])).abs()
}

/// Whether two opposite sides cross, as they do when the corners are not listed in order around it.
pub(crate) fn is_crossed(corners: &[Point; 4]) -> bool {
    let parts = |[a, b, c, d]: [Point; 4]| turn(a, b, c) * turn(a, b, d) < 0.0;
    let [a, b, c, d] = *corners;
    parts([a, b, c, d]) && parts([c, d, a, b]) || parts([b, c, d, a]) && parts([d, a, b, c])
}

/// Twice the signed area of a triangle.
fn turn(a: Point, b: Point, c: Point) -> f64 {
    (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
}

/// The part of `polygon` on the clockwise side of the line from `start` to `end`, which it writes in `room`.
fn cut<'a>(polygon: &[Point], start: Point, end: Point, room: &'a mut [Point]) -> &'a [Point] {
    let mut count = 0;
    let mut keep = |corner| (room[count], count) = (corner, count + 1);
    for (&from, &to) in polygon.iter().zip(polygon.iter().skip(1).chain(polygon.first())) {
        let (before, after) = (turn(start, end, from), turn(start, end, to));
        if before >= 0.0 {
            keep(from);
        }
        if (before >= 0.0) != (after >= 0.0) {
            keep([0, 1].map(|axis| from[axis] + (to[axis] - from[axis]) * before / (before - after)));
        }
    }
    &room[..count]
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
