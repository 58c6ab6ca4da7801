//! Draws objects on a picture, with labels that stay inside it and out of each other's way.

mod above;
mod shapes;
mod text;

use image::{Rgb, RgbImage};

use super::palette;
use crate::{Detection, SourceBox};
pub(crate) use above::from_above;
pub(crate) use shapes::Shape;
use text::Pen;

/// One object to draw. An empty label draws none.
pub(crate) struct Mark {
    pub bounds: SourceBox,
    pub shape: Shape,
    pub label: String,
    pub colour: [u8; 3],
}

/// Whole pixels: left, top, and one past the right and the bottom.
type Area = [u32; 4];

/// Draws each detection as `#id name score range`, in its track's colour or else its class's. `ranges` are in metres.
pub(crate) fn annotate(picture: &mut RgbImage, detections: &[Detection], ranges: &[Option<f64>]) {
    let mark = |(index, found): (usize, &Detection)| {
        let range = ranges.get(index).copied().flatten().map(|metres| format!(" {metres:.1} m")).unwrap_or_default();
        let id = found.track_id.map(|id| format!("#{id} ")).unwrap_or_default();
        let colour = palette::colour(found.track_id.unwrap_or(found.class_index.into()));
        let label = format!("{id}{} {:.2}{range}", found.class, found.score);
        Mark { bounds: found.bounds, shape: Shape::of(found), label, colour }
    };
    draw(picture, &detections.iter().enumerate().map(mark).collect::<Vec<_>>());
}

/// Draws `marks`. Earlier ones get the better places for their labels, and lie on top.
pub(crate) fn draw(picture: &mut RgbImage, marks: &[Mark]) {
    draw_with(picture, marks, usual_line_height(picture), Labels::All);
}

/// The same for a picture whose objects must stay in sight, however many they are.
pub(crate) fn draw_sparingly(picture: &mut RgbImage, marks: &[Mark]) {
    draw_with(picture, marks, usual_line_height(picture), Labels::Few);
}

fn usual_line_height(picture: &RgbImage) -> u32 {
    ((picture.width() + picture.height()) / 100).max(14)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Labels {
    All,
    /// Up to [`FEW_LABELS`], and only those that hide no other label, nor much of a box that has one.
    Few,
}

const FEW_LABELS: usize = 8;

/// `line_height` is that of a label, in pixels.
fn draw_with(picture: &mut RgbImage, marks: &[Mark], line_height: u32, which: Labels) {
    let (width, height) = picture.dimensions();
    let labelled = || marks.iter().filter(|mark| !mark.label.is_empty());
    let hides_a_box = |area: &Area| {
        let mut boxes = labelled().map(|mark| pixels(&mark.bounds, (width, height)));
        boxes.any(|other| 10 * shared_pixels(area, &other) > shared_pixels(&other, &other))
    };
    let (pen, stroke) = (Pen::new(line_height), line_height / 7);
    let mut labels: Vec<(Area, String, [u8; 3])> = Vec::new();
    for mark in labelled() {
        let text = shorten(&mark.label, (width.saturating_sub(2 * stroke) / pen.advance()) as usize);
        let size = (text.chars().count() as u32 * pen.advance() + 2 * stroke, line_height);
        let covered = |area: &Area| labels.iter().map(|(other, ..)| shared_pixels(area, other)).sum::<u64>();
        let places = label_places(pixels(&mark.bounds, (width, height)), size, (width, height));
        let best = match which {
            Labels::All => places.into_iter().min_by_key(covered),
            Labels::Few if labels.len() == FEW_LABELS => break,
            Labels::Few => places.into_iter().find(|area| covered(area) == 0 && !hides_a_box(area)),
        };
        labels.extend(best.map(|area| (area, text, mark.colour)));
    }

    marks.iter().rev().for_each(|mark| mark.shape.draw(picture, mark.colour, stroke));
    for mark in marks.iter().rev().filter(|mark| !matches!(mark.shape, Shape::Outline(_))) {
        let [left, top, right, bottom] = pixels(&mark.bounds, (width, height));
        let (across, down) = (stroke.min(right - left), stroke.min(bottom - top));
        fill(picture, [left, top, right, top + down], mark.colour);
        fill(picture, [left, bottom - down, right, bottom], mark.colour);
        fill(picture, [left, top, left + across, bottom], mark.colour);
        fill(picture, [right - across, top, right, bottom], mark.colour);
    }
    for (area, text, colour) in labels.into_iter().rev() {
        fill(picture, area, colour);
        let [red, green, blue] = colour.map(u32::from);
        let ink = if 299 * red + 587 * green + 114 * blue > 128_000 { [0; 3] } else { [255; 3] };
        pen.write(picture, (area[0] + stroke, area[1]), &text, ink);
    }
}

fn pixels(bounds: &SourceBox, (width, height): (u32, u32)) -> Area {
    let (left, top) = ((bounds.left as u32).min(width), (bounds.top as u32).min(height));
    [left, top, (bounds.right.ceil() as u32).clamp(left, width), (bounds.bottom.ceil() as u32).clamp(top, height)]
}

/// Where a label may go, best first: over the box, under it, and last inside it, where it hides the object.
/// Each is flush with the box's left edge, or else with its right.
fn label_places([left, top, right, bottom]: Area, size: (u32, u32), picture: (u32, u32)) -> [Area; 8] {
    let columns = [left, right.saturating_sub(size.0)];
    let rows = [top.saturating_sub(size.1), bottom, top, bottom.saturating_sub(size.1)];
    std::array::from_fn(|at| {
        let x = columns[at % 2].min(picture.0.saturating_sub(size.0));
        let y = rows[at / 2].min(picture.1.saturating_sub(size.1));
        [x, y, (x + size.0).min(picture.0), (y + size.1).min(picture.1)]
    })
}

fn shared_pixels(a: &Area, b: &Area) -> u64 {
    let along = |axis: usize| u64::from(a[axis + 2].min(b[axis + 2]).saturating_sub(a[axis].max(b[axis])));
    along(0) * along(1)
}

/// Shortens a label to `room` characters. Its middle is left out, since the id and the score are at the ends.
fn shorten(text: &str, room: usize) -> String {
    let length = text.chars().count();
    if length <= room {
        return text.to_owned();
    }
    let tail = room.saturating_sub(1).min(5);
    let head = text.chars().take(room.saturating_sub(tail + 1));
    head.chain(['…']).chain(text.chars().skip(length - tail)).collect()
}

fn fill(picture: &mut RgbImage, [left, top, right, bottom]: Area, colour: [u8; 3]) {
    for y in top..bottom {
        (left..right).for_each(|x| picture.put_pixel(x, y, Rgb(colour)));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const GREY: Rgb<u8> = Rgb([90; 3]);

    fn drawn(detections: &[Detection]) -> RgbImage {
        let mut picture = RgbImage::from_pixel(320, 240, GREY);
        annotate(&mut picture, detections, &[]);
        picture
    }

    /// Pixels of dark text on the first class's yellow.
    fn ink(picture: &RgbImage) -> usize {
        picture.pixels().filter(|pixel| pixel.0[0] < 80).count()
    }

    fn person(corners: [f32; 4]) -> Detection {
        Detection::new(0, "person", 0.9, corners.into())
    }

    #[test]
    fn a_label_is_whole_in_every_corner() {
        let whole = ink(&drawn(&[person([100.0, 100.0, 110.0, 110.0])]));
        assert!(whole > 100, "{whole}");
        for (x, y) in [(0.0, 0.0), (310.0, 0.0), (0.0, 230.0), (310.0, 230.0)] {
            assert_eq!(ink(&drawn(&[person([x, y, x + 10.0, y + 10.0])])), whole, "at {x}, {y}");
        }
    }

    #[test]
    fn labels_of_boxes_in_one_place_do_not_cover_each_other() {
        let found = person([100.0, 100.0, 200.0, 200.0]);
        assert_eq!(ink(&drawn(&vec![found.clone(); 3])), 3 * ink(&drawn(&[found])));
    }

    #[test]
    fn a_class_keeps_its_colour_and_the_inside_of_a_box_is_untouched() {
        let car = Detection::new(2, "car", 0.5, [200.0, 100.0, 300.0, 200.0].into());
        let (alone, together) = (drawn(std::slice::from_ref(&car)), drawn(&[person([20.0, 100.0, 90.0, 200.0]), car]));
        assert_eq!(alone[(200, 150)], together[(200, 150)]);
        assert_ne!(together[(20, 150)], together[(200, 150)]);
        assert_eq!((together[(199, 150)], together[(250, 150)]), (GREY, GREY));
    }

    #[test]
    fn a_track_id_adds_to_the_label_and_a_long_name_loses_its_middle() {
        let found = person([100.0, 100.0, 200.0, 200.0]);
        assert!(ink(&drawn(&[Detection { track_id: Some(12), ..found.clone() }])) > ink(&drawn(&[found])));
        assert_eq!(shorten("#3 a very long name 0.91", 12), "#3 a v… 0.91");
    }

    proptest! {
        #![proptest_config(crate::data::frame::testing::config(200))]

        #[test]
        fn any_box_and_name_can_be_drawn_on_any_picture(
            width in 1..60u32, height in 1..60u32, name in ".{0,30}",
            corners in prop::array::uniform4(prop_oneof![-20.0..80.0f32, prop::num::f32::ANY]),
        ) {
            let mut picture = RgbImage::from_pixel(width, height, GREY);
            annotate(&mut picture, &[Detection::new(u32::MAX, name, 0.5, corners.into())], &[]);
            prop_assert!(picture.pixels().any(|pixel| *pixel != GREY));
        }
    }
}
