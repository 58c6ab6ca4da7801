//! Writes and reads JPEGs. One that has lost data is refused, where most decoders make up the rest in silence.

pub(crate) mod baseline;

use std::io::Cursor;

use image::codecs::jpeg::JpegEncoder;
use image::metadata::Orientation;
use image::{ColorType, ImageDecoder, ImageError, ImageFormat, ImageResult, RgbImage};
use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::{Error, Result};

pub(crate) fn encode(picture: &RgbImage, quality: u8) -> Result<Vec<u8>> {
    let mut jpeg = Vec::new();
    let encoded = JpegEncoder::new_with_quality(&mut jpeg, quality).encode_image(picture);
    encoded.map(|()| jpeg).map_err(|error| Error::Invalid(format!("cannot make a JPEG: {error}")))
}

/// Whether an end-of-image marker follows the first scan. Segments before that scan may hold a
/// thumbnail with a marker of its own, and cameras and phones append padding and other data.
pub(super) fn has_its_end(bytes: &[u8]) -> bool {
    let mut at = 2;
    while let Some(&[first, marker, high, low]) = bytes.get(at..at + 4) {
        match (first, marker) {
            (0xff, 0xda) => return bytes[at..].windows(2).rev().any(|pair| pair == [0xff, 0xd9]),
            (0xff, 0xc0..=0xfe) => at += 2 + usize::from(u16::from_be_bytes([high, low])),
            _ => at += 1,
        }
    }
    false
}

/// Whether `bytes` are a JPEG whose EXIF data asks for no turn.
pub(crate) fn is_upright(bytes: &[u8]) -> bool {
    matches!(StrictDecoder::new(bytes).and_then(|mut jpeg| jpeg.orientation()), Ok(Orientation::NoTransforms))
}

/// It is lenient with the headers, which many cameras write carelessly, and strict with the pixels.
pub(super) struct StrictDecoder<'a> {
    decoder: JpegDecoder<Cursor<&'a [u8]>>,
    is_grey: bool,
}

fn failed(problem: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> ImageError {
    ImageError::Decoding(image::error::DecodingError::new(ImageFormat::Jpeg.into(), problem))
}

impl<'a> StrictDecoder<'a> {
    pub fn new(bytes: &'a [u8]) -> ImageResult<Self> {
        let options = DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX);
        let mut decoder = JpegDecoder::new_with_options(Cursor::new(bytes), options.set_strict_mode(false));
        decoder.decode_headers().map_err(failed)?;
        let is_grey = decoder.input_colorspace() == Some(ColorSpace::Luma);
        let colours = if is_grey { ColorSpace::Luma } else { ColorSpace::RGB };
        decoder.set_options(options.set_strict_mode(true).jpeg_set_out_colorspace(colours));
        Ok(Self { decoder, is_grey })
    }
}

impl ImageDecoder for StrictDecoder<'_> {
    fn dimensions(&self) -> (u32, u32) {
        self.decoder.info().map_or((0, 0), |info| (info.width.into(), info.height.into()))
    }

    fn color_type(&self) -> ColorType {
        if self.is_grey { ColorType::L8 } else { ColorType::Rgb8 }
    }

    fn orientation(&mut self) -> ImageResult<Orientation> {
        let stated = self.decoder.exif().and_then(|exif| Orientation::from_exif_chunk(exif));
        Ok(stated.unwrap_or(Orientation::NoTransforms))
    }

    fn read_image(mut self, pixels: &mut [u8]) -> ImageResult<()> {
        let damaged = |cause: DecodeErrors| failed(format!("it is damaged: {}", cause.to_string().trim()));
        self.decoder.decode_into(pixels).map_err(damaged)
    }

    fn read_image_boxed(self: Box<Self>, pixels: &mut [u8]) -> ImageResult<()> {
        (*self).read_image(pixels)
    }
}
