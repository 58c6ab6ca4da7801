//! Draws a lidar's sweeps and boxes as they look from above, with x upwards and y to the left.

use image::{Rgb, RgbImage};

use super::super::palette;
use super::super::sink::Scanned;
use super::{Labels, Mark, Shape, draw_with};
use crate::data::object::Box3d;
use crate::data::quadrilateral;

/// The pixels along the longer side of the model's range.
const SIDE: f32 = 1536.0;
/// The height of a label in pixels, which is about the width of a car.
const LINE_HEIGHT: u32 = 14;
/// A point is the brighter the nearer it comes to this height, in metres.
const BRIGHTEST: f32 = 2.0;

/// The picture covers the model's range.
pub(crate) fn from_above<T>(scanned: &Scanned<T>) -> RgbImage {
    let (grid, stack) = (&scanned.grid, &scanned.input.reading);
    let [depth, width] = [0, 1].map(|axis| grid.max[axis] - grid.min[axis]);
    let scale = SIDE / depth.max(width);
    let pixel = |x: f32, y: f32| [(grid.max[1] - y) * scale, (grid.max[0] - x) * scale];
    let [columns, rows] = [width, depth].map(|metres| ((metres * scale).round() as u32).max(1));
    let mut picture = RgbImage::new(columns, rows);
    for ([x, y, z], _) in stack.sweeps.iter().flat_map(|sweep| sweep.points(0..sweep.count())) {
        let ([column, row], grey) = (pixel(x, y), 90 + (165.0 * (z / BRIGHTEST).clamp(0.0, 1.0)) as u8);
        let own = picture.get_pixel_mut_checked(column as u32, row as u32).filter(|_| column >= 0.0 && row >= 0.0);
        own.into_iter().for_each(|own| *own = Rgb([grey.max(own[0]); 3]));
    }

    let to_model = stack.output.pose.inverse();
    let marks = |found: &Box3d| {
        let cuboid = found.moved(&to_model).cuboid;
        let (label, [length, width, _], (sin, cos)) = (&cuboid.label, cuboid.size, cuboid.yaw.sin_cos());
        // A second outline marks the front quarter.
        let [x, y] = [cuboid.centre.x + 0.375 * length * cos, cuboid.centre.y + 0.375 * length * sin];
        let outlines = [
            (cuboid.footprint(), format!("{} {:.2}", label.class, label.score)),
            (quadrilateral::turned([x, y, length / 4.0, width, cuboid.yaw]), String::new()),
        ];
        outlines.map(|(corners, text)| {
            let corners = corners.map(|[x, y]| pixel(x as f32, y as f32));
            let edge =
                |axis: usize, most: fn(f32, f32) -> f32| corners.iter().map(|corner| corner[axis]).fold(f32::NAN, most);
            let bounds = [edge(0, f32::min), edge(1, f32::min), edge(0, f32::max), edge(1, f32::max)].into();
            Mark {
                bounds,
                shape: Shape::Outline(corners),
                label: text,
                colour: palette::colour(label.class_index.into()),
            }
        })
    };
    draw_with(&mut picture, &scanned.boxes.iter().flat_map(marks).collect::<Vec<_>>(), LINE_HEIGHT, Labels::All);
    picture
}
