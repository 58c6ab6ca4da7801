//! Frames with boxes drawn on them, embedded in the page.

use base64::prelude::{BASE64_STANDARD, Engine};
use image::codecs::jpeg::JpegEncoder;
use image::{Rgb, RgbImage, imageops};

use super::super::assessment::Alignment;
use super::super::pictures::PictureSource;
use super::super::set::Object;
use super::html::{Escaped, Page};
use crate::perception::draw::{Mark, Shape, draw};

/// The longer side of each picture.
const SIDE: f64 = 720.0;
const JPEG_QUALITY: u8 = 82;

/// A frame to show, and on it each box with its label and colour.
pub(super) struct GalleryFrame {
    pub frame: usize,
    pub caption: String,
    pub boxes: Vec<(Object, String, [u8; 3])>,
}

impl GalleryFrame {
    /// Where nothing says how large the frame is, its boxes do.
    fn extent(&self) -> [f64; 2] {
        [0, 1].map(|axis| {
            self.boxes.iter().map(|(one, ..)| one.rect.0[axis] + one.rect.0[axis + 2]).fold(1.0, f64::max)
        })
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
            let [left, top, width, height] = object.rect.0.map(|length| (length * scale) as f32);
            Mark {
                bounds: [left, top, left + width, top + height].into(),
                shape: Shape::Box,
                label: label.clone(),
                colour: *colour,
            }
        };
        draw(&mut canvas, &self.boxes.iter().map(mark).collect::<Vec<_>>());
        let mut jpeg = Vec::new();
        // Only a size beyond JPEG's own limit could fail, and memory takes any write.
        let _ = canvas.write_with_encoder(JpegEncoder::new_with_quality(&mut jpeg, JPEG_QUALITY));
        BASE64_STANDARD.encode(jpeg)
    }
}

pub(super) fn gallery(
    page: &mut Page,
    aligned: &Alignment<'_>,
    pictures: PictureSource<'_>,
    frames: &[GalleryFrame],
) {
    let mut drawn = vec![None; frames.len()];
    if !frames.is_empty() {
        pictures.visit(
            &frames.iter().map(|one| aligned.identities(one.frame)).collect::<Vec<_>>(),
            |at, picture| {
                drawn[at] = Some(
                    frames[at].render(Some(&picture), [picture.width(), picture.height()].map(f64::from)),
                );
            },
        );
    }
    if drawn.contains(&None) {
        let note =
            "some pictures were not found, and the report has their boxes on grey: give the frames as INPUT";
        tracing::warn!("{note}");
        page.notes(&[note.into()]);
    }
    page.group("gallery", |page| {
        for (shown, jpeg) in frames.iter().zip(drawn) {
            let size = aligned.size(shown.frame).map_or(shown.extent(), |size| size.map(|side| f64::from(side.max(1))));
            page.markup(format_args!(
                "<figure><img alt=\"{name}\" src=\"data:image/jpeg;base64,{}\"><figcaption><b>{name}</b> {}</figcaption></figure>",
                jpeg.unwrap_or_else(|| shown.render(None, size)),
                Escaped(&shown.caption),
                name = Escaped(&aligned.best_known(shown.frame).identity.name()),
            ));
        }
    });
}
