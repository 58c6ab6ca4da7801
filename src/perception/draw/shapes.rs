//! Draws masks, poses and turned boxes.

use image::{Rgb, RgbImage};

use crate::{Detection, Keypoint, Mask};

/// A keypoint that scores less is taken to be hidden, and is not drawn.
const LEAST_VISIBLE: f32 = 0.5;
/// The share of a mask's colour in the pixels that it covers.
const TINT: f32 = 0.45;
/// The pairs of COCO's 17 keypoints that are joined: the face, the arms, the trunk and the legs.
#[rustfmt::skip]
const LIMBS: [[usize; 2]; 16] = [
    [0, 1], [0, 2], [1, 3], [2, 4],
    [5, 7], [7, 9], [6, 8], [8, 10],
    [5, 6], [5, 11], [6, 12], [11, 12],
    [11, 13], [13, 15], [12, 14], [14, 16],
];

/// What is drawn of an object.
pub(crate) enum Shape {
    Box,
    /// With its box.
    Mask(Mask),
    /// With its box.
    Pose(Vec<Keypoint>),
    /// Four corners, in place of the box.
    Outline([[f32; 2]; 4]),
}

impl Shape {
    pub(super) fn of(found: &Detection) -> Self {
        match found {
            Detection { mask: Some(mask), .. } => Self::Mask(mask.clone()),
            Detection { oriented: Some(oriented), .. } => Self::Outline(oriented.corners()),
            Detection { keypoints, .. } if !keypoints.is_empty() => Self::Pose(keypoints.clone()),
            _ => Self::Box,
        }
    }

    /// Draws all but the upright box. `stroke` is the width of a line.
    pub(super) fn draw(&self, picture: &mut RgbImage, colour: [u8; 3], stroke: u32) {
        let radius = stroke as f32 / 2.0;
        match self {
            Self::Box => {}
            Self::Mask(mask) => tint(picture, mask, colour),
            Self::Outline(corners) => {
                (0..4).for_each(|side| line(picture, corners[side], corners[(side + 1) % 4], radius, colour));
            }
            Self::Pose(points) => {
                let visible = |at: usize| (points[at].score >= LEAST_VISIBLE).then_some([points[at].x, points[at].y]);
                let limbs = LIMBS.iter().filter(|_| points.len() == 17);
                for (from, to) in limbs.filter_map(|&[from, to]| visible(from).zip(visible(to))) {
                    line(picture, from, to, radius, colour);
                }
                for centre in (0..points.len()).filter_map(visible) {
                    disc(picture, centre, 2.0 * radius + 1.0, colour);
                    disc(picture, centre, 2.0 * radius, [255; 3]);
                }
            }
        }
    }
}

/// The mask's edge gets the full colour, which parts two objects of one class.
fn tint(picture: &mut RgbImage, mask: &Mask, colour: [u8; 3]) {
    for [x, y] in mask.pixels() {
        let neighbours = [(x.wrapping_sub(1), y), (x + 1, y), (x, y.wrapping_sub(1)), (x, y + 1)];
        let share = if neighbours.into_iter().all(|(x, y)| mask.contains(x, y)) { TINT } else { 1.0 };
        if let Some(Rgb(pixel)) = picture.get_pixel_mut_checked(x, y) {
            *pixel = [0, 1, 2].map(|at| (f32::from(pixel[at]) * (1.0 - share) + f32::from(colour[at]) * share) as u8);
        }
    }
}

fn line(picture: &mut RgbImage, from: [f32; 2], to: [f32; 2], radius: f32, colour: [u8; 3]) {
    // Only a line that lies mostly outside the picture is longer than this.
    let longest = 4 * (picture.width() + picture.height());
    let steps = ((to[0] - from[0]).hypot(to[1] - from[1]).ceil() as u32).clamp(1, longest);
    for step in 0..=steps {
        let centre = [0, 1].map(|axis| from[axis] + (to[axis] - from[axis]) * step as f32 / steps as f32);
        disc(picture, centre, radius, colour);
    }
}

fn disc(picture: &mut RgbImage, [x, y]: [f32; 2], radius: f32, colour: [u8; 3]) {
    let span = |centre: f32, side: u32| (centre - radius) as u32..((centre + radius).ceil() as u32).min(side);
    for row in span(y, picture.height()) {
        for column in span(x, picture.width()) {
            if (column as f32 + 0.5 - x).hypot(row as f32 + 0.5 - y) <= radius {
                picture.put_pixel(column, row, Rgb(colour));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RED: Rgb<u8> = Rgb([200, 0, 0]);
    const BLACK: Rgb<u8> = Rgb([0; 3]);

    fn drawn(shape: Shape) -> RgbImage {
        let mut picture = RgbImage::new(100, 100);
        shape.draw(&mut picture, RED.0, 2);
        picture
    }

    #[test]
    fn mask_is_tinted_inside_solid_at_its_edge_and_absent_elsewhere() {
        let picture = drawn(Shape::Mask(Mask::from_fn([100, 100], &[0.0, 0.0, 60.0, 60.0].into(), |x, y| x <= y)));
        assert_eq!([(10, 30), (30, 30), (40, 30)].map(|at| picture[at]), [Rgb([90, 0, 0]), RED, BLACK]);
    }

    #[test]
    fn limbs_join_only_the_visible_points_of_a_person() {
        let mut points = vec![Keypoint::default(); 17];
        for (at, x, y, score) in [(5, 20.0, 20.0, 0.9), (7, 20.0, 60.0, 0.9), (9, 80.0, 60.0, 0.4)] {
            points[at] = Keypoint { x, y, score };
        }
        let person = drawn(Shape::Pose(points.clone()));
        assert_eq!([(20, 40), (50, 60), (80, 60), (20, 20)].map(|at| person[at]), [RED, BLACK, BLACK, Rgb([255; 3])]);
        assert_eq!(drawn(Shape::Pose(points[..12].to_vec()))[(20, 40)], BLACK);
    }

    #[test]
    fn outline_follows_the_sides_wherever_the_corners_are() {
        let picture = drawn(Shape::Outline([[50.0, -20.0], [120.0, 50.0], [50.0, 120.0], [-20.0, 50.0]]));
        assert_eq!([(85, 15), (15, 85), (50, 50)].map(|at| picture[at]), [RED, RED, BLACK]);
        let far = drawn(Shape::Outline([[f32::NAN, 0.0], [1e30, -1e30], [f32::INFINITY, 5e9], [-1e30, -1e30]]));
        assert_eq!(far[(50, 50)], BLACK);
    }
}
