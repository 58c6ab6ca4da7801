//! A camera's picture in the buffer that it came in: the middleware's, a bag's or a decoder's.

use std::path::PathBuf;

use image::RgbImage;

use crate::data::frame::Memory;
use crate::{Frame, Image, Result};

/// Owns a `sensor_msgs/Image`.
pub(crate) trait RawMessage: Send + Sync {
    /// The pixels, not copied, if they are usable.
    fn frame(&self) -> Result<Frame<'_>>;
}

/// Owns a `sensor_msgs/CompressedImage`.
pub(crate) trait CompressedMessage: Send + Sync {
    /// The JPEG or PNG.
    fn bytes(&self) -> Result<&[u8]>;
}

/// Pixels that are ready for a detector, with what they were decoded from.
pub(crate) enum Picture {
    File(Image, PathBuf),
    /// A video's frame.
    Pixels(Image),
    Raw(Box<dyn RawMessage>),
    Compressed(Image, Box<dyn CompressedMessage>),
}

impl Picture {
    /// Refuses a message whose pixels are not all there, or are in an unknown encoding.
    pub fn raw(message: impl RawMessage + 'static) -> Result<Self> {
        message.frame()?;
        Ok(Self::Raw(Box::new(message)))
    }

    pub fn decompressed(
        message: Box<dyn CompressedMessage>,
        decompress: impl Fn(&[u8]) -> Result<Image>,
    ) -> Result<Self> {
        Ok(Self::Compressed(decompress(message.bytes()?)?, message))
    }

    /// The pixels, for a detector. They may be on the GPU.
    pub fn frame(&self) -> Result<Frame<'_>> {
        match self {
            Self::File(image, _) | Self::Pixels(image) | Self::Compressed(image, _) => Ok(image.frame()),
            Self::Raw(message) => message.frame(),
        }
    }

    /// A copy to draw on. A picture that was decoded onto the GPU is decoded again.
    pub fn to_rgb(&self) -> Result<RgbImage> {
        let frame = self.frame()?;
        match (frame.memory(), self) {
            (Memory::Device(_), Self::File(_, path)) => Image::open(path)?.frame().to_rgb(),
            (Memory::Device(_), Self::Compressed(_, message)) => Image::decode(message.bytes()?)?.frame().to_rgb(),
            _ => frame.to_rgb(),
        }
    }

    /// The JPEG or PNG of a `CompressedImage`.
    pub fn compressed(&self) -> Option<&[u8]> {
        match self {
            Self::Compressed(_, message) => message.bytes().ok(),
            _ => None,
        }
    }
}
