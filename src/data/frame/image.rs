//! Pictures that own their pixels, and the decoding of JPEG, PNG and other picture files.

use std::fmt;
use std::io::{Cursor, ErrorKind};
use std::path::Path;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};
use tiff::tags::Tag;

use super::{Encoding, Frame, Memory, VideoCodec, check_size, jpeg};
use crate::base::{files, limits};
use crate::{Error, Result};

/// Pixels that a GPU decoder left on the device.
pub(crate) trait DevicePixels: Send + Sync {
    fn address(&self) -> u64;
}

enum Pixels {
    Host(Vec<u8>),
    Device(Box<dyn DevicePixels>),
}

/// A picture that owns its pixels.
pub struct Image {
    pixels: Pixels,
    /// The geometry. Its memory is not used.
    shape: Frame<'static>,
}

/// The format of a compressed picture, told by its first bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Codec(ImageFormat);

impl Codec {
    /// Also refuses a JPEG that was cut off, which decoders would pad with grey in silence.
    fn of(bytes: &[u8]) -> Result<Self> {
        let Ok(format) = image::guess_format(bytes) else {
            return Err(Error::Frame(match VideoCodec::of(bytes) {
                Some(codec) => format!(
                    "this is {codec} video, and no picture\n  republish it with a decoder such as \
                     isaac_ros_h264_decoder, and subscribe to that node's images; `replay` reads such video from a bag"
                ),
                None => {
                    files::failed_download(bytes).unwrap_or("this is not a JPEG, PNG or other known picture").into()
                }
            }));
        };
        if format == ImageFormat::Jpeg && !jpeg::has_its_end(bytes) {
            return Err(Error::Frame(format!("the JPEG is truncated: it ends after {} bytes", bytes.len())));
        }
        Ok(Self(format))
    }
}

impl Image {
    /// Takes ownership of raw pixels. The arguments are those of [`Frame::new`].
    pub fn new(pixels: Vec<u8>, width: u32, height: u32, stride: usize, encoding: Encoding) -> Result<Self> {
        let shape = Frame { memory: Memory::Host(&[]), ..Frame::new(&pixels, width, height, stride, encoding)? };
        Ok(Self { pixels: Pixels::Host(pixels), shape })
    }

    /// Unpadded `rgb8` on the GPU with the index `gpu`.
    pub(crate) fn on_device(pixels: Box<dyn DevicePixels>, gpu: usize, width: u32, height: u32) -> Result<Self> {
        let stride = Encoding::Rgb8.row_bytes(width);
        // SAFETY: only the geometry is kept, and `frame` ties the address to `pixels`.
        let shape = unsafe { Frame::on_device(0, stride * height as usize, width, height, stride, Encoding::Rgb8) }?;
        Ok(Self { pixels: Pixels::Device(pixels), shape: Frame { gpu: Some(gpu), ..shape } })
    }

    /// See [`Frame::with_big_endian`].
    #[must_use]
    pub fn with_big_endian(self, big_endian: bool) -> Self {
        Self { shape: self.shape.with_big_endian(big_endian), ..self }
    }

    /// Reads a picture file, and turns it upright by its EXIF orientation.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path.as_ref(), Self::decode)
    }

    /// The same, where `decode` reads a JPEG that needs no turn.
    pub(crate) fn open_with(path: &Path, decode: impl Fn(&[u8]) -> Result<Self>) -> Result<Self> {
        let bytes = files::read(path, limits::MESSAGE_BYTES)?;
        let decoded = match jpeg::is_upright(&bytes) {
            true => decode(&bytes),
            false => Self::decode_turned(&bytes, |decoder| decoder.orientation().ok()),
        };
        decoded.map_err(|error| error.in_file(path))
    }

    /// Decodes the data of a `CompressedImage`. EXIF orientation is not applied, so that boxes
    /// stay in the camera's own pixels.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        Self::decode_turned(bytes, |_| None)
    }

    fn decode_turned(bytes: &[u8], turn: fn(&mut dyn ImageDecoder) -> Option<Orientation>) -> Result<Self> {
        let picture = decode_picture(bytes, turn)?;
        let (width, height) = (picture.width(), picture.height());
        let (pixels, encoding) = match picture {
            DynamicImage::ImageLuma8(grey) => (grey.into_raw(), Encoding::Mono8),
            DynamicImage::ImageRgba8(rgba) => (rgba.into_raw(), Encoding::Rgba8),
            other => (other.into_rgb8().into_raw(), Encoding::Rgb8),
        };
        Self::new(pixels, width, height, encoding.row_bytes(width), encoding)
    }

    /// Borrows the pixels.
    pub fn frame(&self) -> Frame<'_> {
        let memory = match &self.pixels {
            Pixels::Host(bytes) => Memory::Host(bytes),
            Pixels::Device(pixels) => Memory::Device(pixels.address()),
        };
        Frame { memory, ..self.shape }
    }
}

/// The picture with the samples that its file holds, turned as `turn` says.
pub(crate) fn decode_picture(
    bytes: &[u8],
    turn: fn(&mut dyn ImageDecoder) -> Option<Orientation>,
) -> Result<DynamicImage> {
    let Codec(format) = Codec::of(bytes)?;
    let refuse = |error: &dyn fmt::Display| {
        Error::Frame(format!("cannot decode the {}: {error}", format!("{format:?}").to_uppercase()))
    };
    let failed = |error: ImageError| match error {
        ImageError::IoError(cause) if cause.kind() == ErrorKind::UnexpectedEof => {
            refuse(&format!("it is truncated, and ends after {} bytes", bytes.len()))
        }
        ImageError::Unsupported(cause) if format == ImageFormat::Tiff => refuse(&tiff_refusal(bytes, &cause)),
        other => refuse(&other),
    };
    // The PNG decoder has limits of its own, whose errors do not give the size.
    if let (ImageFormat::Png, [_, _, _, _, width, height, ..]) = (format, bytes.as_chunks().0) {
        check_size(u32::from_be_bytes(*width), u32::from_be_bytes(*height)).map_err(|e| refuse(&e))?;
    }
    let mut decoder: Box<dyn ImageDecoder> = match format {
        ImageFormat::Jpeg => Box::new(jpeg::StrictDecoder::new(bytes).map_err(failed)?),
        _ => Box::new(ImageReader::with_format(Cursor::new(bytes), format).into_decoder().map_err(failed)?),
    };
    let (width, height) = decoder.dimensions();
    check_size(width, height).and(limits::MESSAGE_BYTES.check(decoder.total_bytes())).map_err(|e| refuse(&e))?;
    let orientation = turn(&mut decoder);
    let mut picture = DynamicImage::from_decoder(decoder).map_err(failed)?;
    picture.apply_orientation(orientation.unwrap_or(Orientation::NoTransforms));
    Ok(picture)
}

/// Names the kind of a TIFF that is not read. The decoder's own word for most of them is `Unknown`.
fn tiff_refusal(bytes: &[u8], cause: &dyn fmt::Display) -> String {
    let mut tags = tiff::decoder::Decoder::new(Cursor::new(bytes)).ok();
    let mut tag = |tag| tags.as_mut()?.get_tag_u16_vec(tag).ok()?.first().copied();
    let kind = match (tag(Tag::PhotometricInterpretation), tag(Tag::SamplesPerPixel), tag(Tag::BitsPerSample)) {
        (Some(3), ..) => "has a palette".into(),
        (Some(6), ..) => "is in YCbCr".into(),
        (Some(8..=10), ..) => "is in Lab colours".into(),
        (Some(0 | 1), Some(2), _) => "is grey with transparency".into(),
        (.., Some(bits)) if ![1, 8, 16].contains(&bits) => format!("has samples of {bits} bits"),
        _ => format!("is of another kind ({cause})"),
    };
    format!("one that {kind} is not read\n  save it as a PNG, or as an RGB or grey TIFF of 8 or 16 bits")
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Image").field(&self.shape).finish()
    }
}
