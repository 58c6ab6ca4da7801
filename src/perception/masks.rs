//! Publishes a frame's masks as one picture, in which each pixel holds the number of its detection.

use std::cell::LazyCell;

use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{ExtendedColorType, ImageEncoder};

use super::sink::{Detected, Output, Sink};
use crate::io::messages::{CompressedImage, Image};
use crate::{Detection, Encoding, Result, Task};

/// Gives `sink` the frame's `masks` and `masks/compressed`, if masks were made for it. For a large frame this takes
/// milliseconds, so the node calls it on a thread of its own.
pub(crate) fn publish<S: Sink>(frame: &Detected<S::Tag>, sink: &mut S) -> Result<()> {
    if frame.task != Task::Segment {
        return Ok(());
    }
    let (input, (width, height)) = (&frame.input, frame.size);
    let numbers = LazyCell::new(|| numbers(frame.size, &frame.detections));
    sink.publish(input.sensor, Output::Masks, &input.tag, || Image {
        header: input.header.clone(),
        height,
        width,
        encoding: Encoding::Mono16.name().into(),
        is_bigendian: cfg!(target_endian = "big").into(),
        step: width * 2,
        data: bytemuck::cast_slice(&numbers),
    })?;
    let png = LazyCell::new(|| png(frame.size, &numbers));
    sink.publish(input.sensor, Output::MasksCompressed, &input.tag, || CompressedImage {
        header: input.header.clone(),
        format: "mono16; png compressed mono16".into(),
        data: &png,
    })
}

/// 0 is background, and i + 1 is detection i. Where masks overlap, the earlier detection wins.
fn numbers((width, height): (u32, u32), detections: &[Detection]) -> Vec<u16> {
    let mut numbers = vec![0; width as usize * height as usize];
    // `limits::DETECTIONS` keeps each number within 16 bits.
    for (index, found) in detections.iter().enumerate().rev() {
        let pixels = found.mask.iter().flat_map(|mask| mask.pixels());
        pixels.for_each(|[x, y]| numbers[(y * width + x) as usize] = index as u16 + 1);
    }
    numbers
}

fn png((width, height): (u32, u32), numbers: &[u16]) -> Vec<u8> {
    let mut png = Vec::new();
    PngEncoder::new_with_quality(&mut png, CompressionType::Fast, FilterType::Up)
        .write_image(bytemuck::cast_slice(numbers), width, height, ExtendedColorType::L16)
        .expect("a Vec takes any write, and PNG any size that a frame may have");
    png
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Mask;

    #[test]
    fn earlier_detection_wins_where_masks_overlap() {
        let covering = |corners: [f32; 4]| Detection {
            mask: Some(Mask::from_fn([4, 2], &corners.into(), |_, _| true)),
            ..Detection::new(0, "", 1.0, corners.into())
        };
        let found = [covering([1.0, 0.0, 3.0, 1.0]), covering([2.0, 0.0, 4.0, 2.0])];
        assert_eq!(numbers((4, 2), &found), [0, 1, 1, 2, 0, 0, 2, 2]);
    }
}
