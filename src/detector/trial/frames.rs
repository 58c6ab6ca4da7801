//! The frames that a network is tried on, and what is known of them.
//!
//! The photo shows the astronaut Eileen Collins. It is NASA's, and in the public domain.

use image::imageops::{self, FilterType};
use image::{Rgb, RgbImage};

use crate::detector::shapes;
use crate::{Encoding, Image, Result};

const PHOTO: &[u8] = include_bytes!("astronaut.jpg");
/// The corners of the person, as fractions of the photo.
const PERSON: [f32; 4] = [0.035, 0.03, 0.715, 1.0];
const GREY: Rgb<u8> = Rgb([114; 3]);

/// For each frame with the photo, its corners as fractions of the frame. Exchanging x and y turns each of the
/// two small ones into the other, so boxes that are read that way miss the photo.
pub(super) const PLACES: [[f32; 4]; 3] = [[0.0, 0.0, 1.0, 1.0], [0.5, 0.0, 1.0, 0.5], [0.0, 0.5, 0.5, 1.0]];
/// The frame that the photo fills, the two where it lies on grey, and the one of seeded shapes.
pub(super) const FILLED: usize = 0;
pub(super) const ON_GREY: [usize; 2] = [1, 2];
pub(super) const SEEDED: usize = 3;
pub(super) const COUNT: usize = 4;

/// All the frames, at the network's own `size`.
pub(super) fn all(size @ [width, height]: [u32; 2]) -> Result<Vec<Image>> {
    let photo = Image::decode(PHOTO)?.frame().to_rgb()?;
    let with_photo = |frame| {
        let [left, top, right, bottom] = photo_in(frame, size).map(|edge| edge as u32);
        let scaled = imageops::resize(&photo, (right - left).max(1), (bottom - top).max(1), FilterType::Triangle);
        let mut canvas = RgbImage::from_pixel(width, height, GREY);
        imageops::replace(&mut canvas, &scaled, left.into(), top.into());
        Image::new(canvas.into_raw(), width, height, Encoding::Rgb8.row_bytes(width), Encoding::Rgb8)
    };
    (0..PLACES.len()).map(with_photo).chain([shapes::seeded(0, size)]).collect()
}

/// The corners of the photo in a frame of `size`.
pub(super) fn photo_in(frame: usize, size: [u32; 2]) -> [f32; 4] {
    [0, 1, 2, 3].map(|edge| PLACES[frame][edge] * size[edge % 2] as f32)
}

/// The corners of the person in it.
pub(super) fn person_in(frame: usize, size: [u32; 2]) -> [f32; 4] {
    let photo = photo_in(frame, size);
    [0, 1, 2, 3].map(|edge| photo[edge % 2] + PERSON[edge] * (photo[edge % 2 + 2] - photo[edge % 2]))
}
