//! Frames with boxes drawn on them, embedded in the page.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::codecs::jpeg::JpegEncoder;
use image::{Rgb, RgbImage, imageops};

use super::super::alignment::Alignment;
use super::super::object::Object;
use super::super::pictures::PictureSource;
use super::super::shape::Shape;
use super::html::{Escaped, Page};
use crate::perception::draw::{self, Mark};
use crate::{Keypoint, Mask};

/// The longer side of each picture.
const SIDE: f64 = 720.0;
const JPEG_QUALITY: u8 = 82;

/// A frame to show, and on it each box with its label and colour.
pub(super) struct GalleryFrame {
    pub frame: usize,
    pub caption: String,
    /// Further lines, which say what the labels would. A crowded picture has few of those.
    pub details: Vec<String>,
    pub boxes: Vec<(Object, String, [u8; 3])>,
}

/// Such as `missed: 12 person, 2 tie`, or nothing for no objects.
pub(super) fn by_class<'a>(what: &str, names: &[String], objects: impl IntoIterator<Item = &'a Object>) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    objects.into_iter().for_each(|object| *counts.entry(&names[object.class]).or_default() += 1);
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let counts: Vec<_> = counts.iter().map(|(name, count)| format!("{count} {name}")).collect();
    if counts.is_empty() { String::new() } else { format!("{what}: {}", counts.join(", ")) }
}

impl GalleryFrame {
    /// Where nothing says how large the frame is, its boxes do.
    fn extent(&self) -> [f64; 2] {
        [0, 1]
            .map(|axis| self.boxes.iter().map(|(one, ..)| one.rect.0[axis] + one.rect.0[axis + 2]).fold(1.0, f64::max))
    }

    /// As a JPEG in base 64. With no picture the boxes are drawn on grey.
    fn render(&self, picture: Option<&RgbImage>, size: [f64; 2]) -> String {
        let scale = SIDE / size[0].max(size[1]);
        let [width, height] = size.map(|side| ((side * scale).round() as u32).max(1));
        let mut canvas = match picture {
            Some(picture) => imageops::resize(picture, width, height, imageops::FilterType::Triangle),
            None => RgbImage::from_pixel(width, height, Rgb([70; 3])),
        };
        let mark = |(object, label, colour): &(Object, String, [u8; 3])| {
            let [left, top, across, down] = object.rect.0.map(|length| (length * scale) as f32);
            Mark {
                bounds: [left, top, left + across, top + down].into(),
                shape: object.shape.as_deref().map_or(draw::Shape::Box, |shape| scaled(shape, scale, [width, height])),
                label: label.clone(),
                colour: *colour,
            }
        };
        draw::draw_sparingly(&mut canvas, &self.boxes.iter().map(mark).collect::<Vec<_>>());
        let mut jpeg = Vec::new();
        // Only a size beyond JPEG's own limit could fail, and memory takes any write.
        let _ = canvas.write_with_encoder(JpegEncoder::new_with_quality(&mut jpeg, JPEG_QUALITY));
        BASE64_STANDARD.encode(jpeg)
    }
}

/// The shape on a canvas of `size`, which is `scale` times as large as its frame.
fn scaled(shape: &Shape, scale: f64, size: [u32; 2]) -> draw::Shape {
    let length = |length: f64| (length * scale) as f32;
    match shape {
        Shape::Mask(mask) => draw::Shape::Mask(Mask::from_fn(size, &shape.corners().map(length).into(), |x, y| {
            let [x, y] = [x, y].map(|at| ((f64::from(at) + 0.5) / scale) as u32);
            x < mask.size()[0] && y < mask.size()[1] && mask.contains(x, y)
        })),
        Shape::Pose(points) => {
            let point = |&[x, y, score]: &[f64; 3]| Keypoint { x: length(x), y: length(y), score: score as f32 };
            draw::Shape::Pose(points.iter().map(point).collect())
        }
        Shape::Quadrilateral(corners) => draw::Shape::Outline(corners.map(|corner| corner.map(length))),
        Shape::Outline(_) => draw::Shape::Box,
    }
}

pub(super) fn gallery(page: &mut Page, aligned: &Alignment<'_>, pictures: PictureSource<'_>, frames: &[GalleryFrame]) {
    let mut drawn = vec![None; frames.len()];
    if !frames.is_empty() {
        pictures.visit(&frames.iter().map(|one| aligned.identities(one.frame)).collect::<Vec<_>>(), |at, picture| {
            drawn[at] = Some(frames[at].render(Some(&picture), [picture.width(), picture.height()].map(f64::from)));
        });
    }
    if drawn.contains(&None) {
        let note = "some pictures were not found, and the report has their boxes on grey: give the frames as INPUT";
        tracing::warn!("{note}");
        page.notes(&[note.into()]);
    }
    page.group("gallery", |page| {
        for (shown, jpeg) in frames.iter().zip(drawn) {
            let size = aligned.size(shown.frame).map_or(shown.extent(), |size| size.map(|side| f64::from(side.max(1))));
            let details = shown.details.iter().filter(|line| !line.is_empty());
            let details: String = details.map(|line| format!("<br><small>{}</small>", Escaped(line))).collect();
            page.markup(format_args!(
                "<figure><img alt=\"{name}\" src=\"data:image/jpeg;base64,{}\"><figcaption><b>{name}</b> {}{details}</figcaption></figure>",
                jpeg.unwrap_or_else(|| shown.render(None, size)),
                Escaped(&shown.caption),
                name = Escaped(&aligned.best_known(shown.frame).identity.name()),
            ));
        }
    });
}
