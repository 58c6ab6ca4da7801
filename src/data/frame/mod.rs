//! Borrowed pixels with their size, stride and encoding.

mod encoding;
mod image;
pub(crate) mod jpeg;
mod packet;
mod pixels;
#[cfg(test)]
pub(crate) mod testing;

use std::fmt;

pub use self::image::Image;
pub(crate) use self::image::{DevicePixels, decode_picture};
use crate::base::limits;
use crate::{Error, Result};
pub(crate) use encoding::Arrangement;
pub use encoding::Encoding;
pub(crate) use packet::VideoCodec;

/// The time between frames that have no stamps of their own, such as the pictures of a folder.
pub const NOMINAL_PERIOD_NS: i64 = 100_000_000;

/// Where a frame's bytes are.
#[derive(Clone, Copy)]
pub(crate) enum Memory<'a> {
    Host(&'a [u8]),
    /// A CUDA device address.
    Device(u64),
}

/// A run of equally spaced rows in a frame's bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Plane {
    pub offset: usize,
    pub stride: usize,
    pub row_bytes: usize,
    pub rows: usize,
}

impl Plane {
    /// The offset just past the last pixel. The last row needs no padding.
    fn end(&self) -> usize {
        self.offset + self.stride * (self.rows - 1) + self.row_bytes
    }

    pub fn row<'a>(&self, bytes: &'a [u8], row: usize) -> &'a [u8] {
        &bytes[self.offset + row * self.stride..][..self.row_bytes]
    }
}

/// One camera image, borrowed. It is known to be whole, so nothing that takes a `Frame` rejects it.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    memory: Memory<'a>,
    width: u32,
    height: u32,
    stride: usize,
    encoding: Encoding,
    big_endian: bool,
    /// The index of the GPU that holds the pixels, for a picture that one of our decoders left there.
    gpu: Option<usize>,
}

impl<'a> Frame<'a> {
    /// A frame in host memory. `stride` is the distance between rows in bytes, `step` in ROS.
    pub fn new(pixels: &'a [u8], width: u32, height: u32, stride: usize, encoding: Encoding) -> Result<Self> {
        Self { memory: Memory::Host(pixels), width, height, stride, encoding, big_endian: false, gpu: None }
            .checked(pixels.len())
    }

    /// A frame of `length` bytes that is already on the GPU, at the CUDA device address `address`.
    ///
    /// # Safety
    /// The bytes must be in the primary context of the detector's device, fully written, and stay
    /// allocated and unchanged until the frame's detections have been collected.
    pub unsafe fn on_device(
        address: u64,
        length: usize,
        width: u32,
        height: u32,
        stride: usize,
        encoding: Encoding,
    ) -> Result<Self> {
        Self { memory: Memory::Device(address), width, height, stride, encoding, big_endian: false, gpu: None }
            .checked(length)
    }

    /// States the byte order of 16-bit samples, as `is_bigendian` does in ROS. The default is little-endian.
    #[must_use]
    pub fn with_big_endian(self, big_endian: bool) -> Self {
        Self { big_endian, ..self }
    }

    fn checked(self, length: usize) -> Result<Self> {
        let Self { width, height, stride, encoding, .. } = self;
        let refuse = |problem: String| Err(Error::Frame(format!("a {width}x{height} {encoding} frame {problem}")));
        if let Err(error) = check_size(width, height).and(limits::MESSAGE_BYTES.check(stride)) {
            return refuse(format!("is too large: {error}"));
        }
        if width == 0 || height == 0 {
            return refuse("has no pixels".into());
        }
        if matches!(encoding.arrangement(), Arrangement::Bayer { .. }) && width.min(height) < 3 {
            return refuse("is too small to demosaic: the least is 3x3".into());
        }
        let row_bytes = encoding.row_bytes(width);
        if stride < row_bytes {
            return refuse(format!("has rows of {row_bytes} bytes, but a step of only {stride}"));
        }
        let needed = self.byte_length();
        if length < needed {
            return refuse(format!("with step {stride} is too short: it needs {needed} bytes and has {length}"));
        }
        match limits::MESSAGE_BYTES.check(needed) {
            Ok(()) => Ok(self),
            Err(error) => refuse(format!("is too large: {error}")),
        }
    }

    /// The width in pixels.
    pub fn width(&self) -> u32 {
        self.width
    }

    /// The height in pixels.
    pub fn height(&self) -> u32 {
        self.height
    }

    pub(crate) fn size(&self) -> [u32; 2] {
        [self.width, self.height]
    }

    /// The pixel encoding.
    pub fn encoding(&self) -> Encoding {
        self.encoding
    }

    /// The distance between rows, in bytes.
    pub fn stride(&self) -> usize {
        self.stride
    }

    pub(crate) fn is_big_endian(&self) -> bool {
        self.big_endian
    }

    pub(crate) fn memory(&self) -> Memory<'a> {
        self.memory
    }

    /// Refuses a frame that is known to be on another GPU than `device`, whose kernels could not read it.
    pub(crate) fn check_gpu(&self, device: usize) -> Result<()> {
        match self.gpu {
            Some(own) if own != device => Err(Error::Frame(format!(
                "the picture was decoded on GPU {own}, and the detector runs on GPU {device}\n  decode it with \
                 this detector's own `decoder()`, or with `Image::decode`"
            ))),
            _ => Ok(()),
        }
    }

    /// The bytes from the first pixel to the last, unless they are on the GPU.
    pub(crate) fn host_bytes(&self) -> Result<&'a [u8]> {
        match self.memory {
            Memory::Host(bytes) => Ok(&bytes[..self.byte_length()]),
            Memory::Device(_) => Err(Error::Frame("a frame in GPU memory cannot be read on the CPU".into())),
        }
    }

    pub(crate) fn byte_length(&self) -> usize {
        self.chroma_plane().unwrap_or(self.main_plane()).end()
    }

    pub(crate) fn main_plane(&self) -> Plane {
        let row_bytes = self.encoding.row_bytes(self.width);
        Plane { offset: 0, stride: self.stride, row_bytes, rows: self.height as usize }
    }

    pub(crate) fn chroma_plane(&self) -> Option<Plane> {
        let Arrangement::SemiPlanar { shift, .. } = self.encoding.arrangement() else { return None };
        let main = self.main_plane();
        Some(Plane {
            offset: main.stride * main.rows,
            stride: (main.stride * 2) >> shift,
            row_bytes: (main.row_bytes * 2) >> shift,
            rows: main.rows.div_ceil(1 << shift),
        })
    }

    /// Converts the whole frame to `rgb8` with no padding, as for drawing on it.
    pub fn to_rgb(&self) -> Result<::image::RgbImage> {
        let bytes = self.host_bytes()?;
        let mut rgb = ::image::RgbImage::new(self.width, self.height);
        for (y, row) in rgb.chunks_exact_mut(self.width as usize * 3).enumerate() {
            self.convert_row(bytes, y, row.as_chunks_mut().0);
        }
        Ok(rgb)
    }

    /// The frame as a picture file holds it: as [`Frame::to_rgb`], but 16-bit samples keep all their bits.
    pub(crate) fn to_picture(self) -> Result<::image::DynamicImage> {
        if self.encoding.sample_bytes() == 1 {
            return Ok(self.to_rgb()?.into());
        }
        let bytes = self.host_bytes()?;
        let mut rgb = ::image::ImageBuffer::<::image::Rgb<u16>, _>::new(self.width, self.height);
        for (y, row) in rgb.chunks_exact_mut(self.width as usize * 3).enumerate() {
            self.convert_wide_row(bytes, y, row.as_chunks_mut().0, |value| value as u16);
        }
        let grey = |x, y| ::image::Luma([rgb.get_pixel(x, y)[0]]);
        Ok(match self.encoding {
            Encoding::Mono16 => ::image::ImageBuffer::from_fn(self.width, self.height, grey).into(),
            _ => rgb.into(),
        })
    }
}

pub(crate) fn check_size<T: Into<u64>>(width: T, height: T) -> Result<()> {
    let (width, height) = (width.into(), height.into());
    limits::IMAGE_SIDE.check(width.max(height))?;
    limits::IMAGE_PIXELS.check(width * height)
}

impl fmt::Debug for Frame<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Frame({}x{} {}, stride {})", self.width, self.height, self.encoding, self.stride)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::testing::Seeded;
    use super::*;

    #[test]
    fn bad_frames_are_refused_with_the_cause() {
        let refusal = |width, height, stride| Frame::new(&[0; 47], width, height, stride, Encoding::Rgb8);
        for (frame, cause) in [
            (refusal(4, 4, 12), "needs 48 bytes and has 47"),
            (refusal(4, 2, 11), "step of only 11"),
            (refusal(0, 2, 12), "no pixels"),
            (refusal(40_000, 1, 120_000), "over the limit of 32768"),
            (refusal(30_000, 30_000, 90_000), "number of pixels"),
            (refusal(1, 3, usize::MAX), "too large"),
        ] {
            let error = frame.unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    proptest! {
        #![proptest_config(crate::data::frame::testing::config(400))]

        #[test]
        fn row_padding_never_changes_the_picture(
            encoding in prop::sample::select(Encoding::ALL), width in 3..40u32, height in 3..20u32,
            padding in 1..9usize, seed: u64,
        ) {
            let padded = Seeded::new(encoding, width, height, padding, seed);
            let frame = padded.frame();
            let planes = [Some(frame.main_plane()), frame.chroma_plane()];
            let rows = planes.into_iter().flatten().flat_map(|plane| (0..plane.rows).map(move |row| (plane, row)));
            let tight: Vec<u8> = rows.flat_map(|(plane, row)| plane.row(&padded.bytes, row)).copied().collect();
            let stride = encoding.row_bytes(width);
            let unpadded = Frame::new(&tight, width, height, stride, encoding)?.with_big_endian(frame.big_endian);
            prop_assert_eq!(unpadded.to_rgb()?, frame.to_rgb()?);
            prop_assert!(Frame::new(&tight[1..], width, height, stride, encoding).is_err());
        }
    }
}
