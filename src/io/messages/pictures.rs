//! Image messages as frames, and pictures as image messages.

use super::{CompressedImage, CompressedVideo, FFMPEGPacket, Image, Message, decode};
use crate::{Encoding, Error, Frame, Result};

impl<'a> Image<'a> {
    /// A message that borrows `picture`.
    #[cfg(any(test, feature = "ros"))]
    pub(crate) fn rgb8(header: super::Header, picture: &'a image::RgbImage) -> Self {
        let (width, height) = picture.dimensions();
        let encoding = Encoding::Rgb8.name().to_owned();
        Self { header, height, width, encoding, is_bigendian: 0, step: width * 3, data: picture.as_raw() }
    }

    /// A message that borrows the pixels of `frame`, which must be in host memory.
    pub(crate) fn of_frame(header: super::Header, frame: &Frame<'a>) -> Result<Self> {
        Ok(Self {
            header,
            height: frame.height(),
            width: frame.width(),
            encoding: frame.encoding().name().into(),
            is_bigendian: frame.is_big_endian().into(),
            step: frame.stride() as u32,
            data: frame.host_bytes()?,
        })
    }

    /// The pixels, not copied, if the encoding is known and they are all there.
    pub(crate) fn frame(&self) -> Result<Frame<'a>> {
        let frame = Frame::new(self.data, self.width, self.height, self.step as usize, self.encoding.parse()?)?;
        Ok(frame.with_big_endian(self.is_bigendian != 0))
    }

    pub(crate) fn is_depth(&self) -> bool {
        Encoding::is_depth(&self.encoding)
    }
}

impl<'a> CompressedImage<'a> {
    /// The first word of `format` is the encoding before compression.
    pub(crate) fn is_depth(&self) -> bool {
        self.format.contains("compressedDepth") || self.format.split(';').next().is_some_and(Encoding::is_depth)
    }

    /// The bytes to decode. They tell their codec themselves: `format` is too often empty or wrong.
    pub(crate) fn picture(&self) -> Result<&'a [u8]> {
        if self.is_depth() {
            return Err(Error::Frame(format!(
                "the format `{:.64}` holds depth, not a picture\n  use the camera's colour topic, not compressedDepth",
                self.format
            )));
        }
        Ok(self.data)
    }
}

/// Whether messages of this type always hold video. A `CompressedImage` may too.
pub(crate) fn is_video(message_type: &str) -> bool {
    [FFMPEGPacket::TYPE, CompressedVideo::TYPE].contains(&message_type)
}

/// The format that a message of video states, and its packet.
pub(crate) fn video_packet<'a>(message_type: &str, cdr: &'a [u8]) -> Result<(String, &'a [u8])> {
    match message_type {
        FFMPEGPacket::TYPE => decode(cdr).map(|FFMPEGPacket { encoding, data, .. }| (encoding, data)),
        CompressedVideo::TYPE => decode(cdr).map(|CompressedVideo { format, data, .. }| (format, data)),
        _ => decode(cdr).map(|CompressedImage { format, data, .. }| (format, data)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compressed_depth_is_refused_by_name_and_any_other_format_passes() {
        let with = |format: &str| CompressedImage { header: Default::default(), format: format.into(), data: b"x" };
        for format in ["", "jpg", "rgb8; jpeg compressed bgr8"] {
            assert_eq!(with(format).picture().unwrap(), b"x");
        }
        for format in ["16UC1; compressedDepth png", "16UC1; png compressed"] {
            assert!(with(format).picture().unwrap_err().to_string().contains(format));
        }
    }

    #[test]
    fn sixteen_bit_samples_follow_is_bigendian() {
        let picture = image::RgbImage::new(1, 1);
        let base =
            Image { encoding: "mono16".into(), step: 2, data: &[0xff, 0], ..Image::rgb8(Default::default(), &picture) };
        let grey = |is_bigendian| Image { is_bigendian, ..base.clone() }.frame().unwrap().to_rgb().unwrap().as_raw()[0];
        assert_eq!((grey(0), grey(1)), (1, 254));
    }
}
