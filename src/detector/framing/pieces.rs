//! Joins two pieces of one object, with their masks, keypoints or oriented boxes.

use crate::{Detection, Mask, OrientedBox};

/// Makes `object` cover `piece` too.
pub(super) fn join(object: &mut Detection, piece: &Detection) {
    object.bounds = object.bounds.union(&piece.bounds);
    if let (Some(own), Some(other)) = (&mut object.mask, &piece.mask) {
        *own = Mask::union(own, other);
    }
    for (own, other) in object.keypoints.iter_mut().zip(&piece.keypoints) {
        if other.score > own.score {
            *own = *other;
        }
    }
    if let (Some(own), Some(other)) = (&mut object.oriented, &piece.oriented) {
        *own = around(own, other);
        object.bounds = own.bounds();
    }
}

/// The box around both, at the angle of the larger.
fn around(a: &OrientedBox, b: &OrientedBox) -> OrientedBox {
    let angle = if a.width * a.height >= b.width * b.height { a.angle } else { b.angle };
    let (sin, cos) = angle.sin_cos();
    let [(along, width), (across, height)] = [[cos, sin], [-sin, cos]].map(|axis| {
        let places = a.corners().into_iter().chain(b.corners()).map(|[x, y]| x * axis[0] + y * axis[1]);
        let (low, high) = places.fold((f32::MAX, f32::MIN), |(low, high), at| (low.min(at), high.max(at)));
        ((low + high) / 2.0, high - low)
    });
    OrientedBox { centre: [along * cos - across * sin, along * sin + across * cos], width, height, angle }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Keypoint;

    #[test]
    fn two_halves_make_the_whole_with_each_kind_of_result() {
        let half = |corners: [f32; 4], scores: [f32; 2]| Detection {
            mask: Some(Mask::from_fn([99, 20], &corners.into(), |x, y| (x + y) % 3 == 0)),
            keypoints: scores.map(|score| Keypoint { x: corners[0], y: 0.0, score }).to_vec(),
            ..Detection::new(0, "", 1.0, corners.into())
        };
        let mut object = half([3.0, 2.0, 50.0, 9.0], [0.9, 0.1]);
        join(&mut object, &half([40.0, 2.0, 90.0, 9.0], [0.2, 0.8]));
        let whole = half([3.0, 2.0, 90.0, 9.0], [0.0; 2]);
        assert_eq!((object.bounds, object.mask), (whole.bounds, whole.mask));
        assert_eq!(object.keypoints.iter().map(|point| point.x).collect::<Vec<_>>(), [3.0, 40.0]);

        let piece = |centre, width| OrientedBox { centre, width, height: 10.0, angle: 0.6f32.asin() };
        let ship = around(&piece([42.0, 44.0], 30.0), &piece([62.0, 59.0], 20.0));
        assert_eq!(ship.numbers().map(f32::round), piece([50.0, 50.0], 50.0).numbers().map(f32::round));
    }
}
