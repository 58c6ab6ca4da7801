//! Makes the frames of a benchmark: of one size and encoding, in one kind of memory.

use std::path::PathBuf;

use image::RgbImage;
use image::imageops::FilterType;

use crate::base::seeded::Random;
use crate::base::{limits, size};
use crate::data::frame::Arrangement;
use crate::gpu::cuda::{Buffer, Stream};
use crate::{Encoding, Error, Frame, Image, PinnedBuffer, Result};

/// Several, so that the frame is not always in the processor's nearest caches.
const NOISE_FRAMES: u64 = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Memory {
    /// Ordinary memory, as a ROS message has
    Host,
    /// Page-locked memory
    Pinned,
    /// GPU memory
    Device,
}

pub(super) fn parse_size(text: &str) -> Result<[u32; 2], String> {
    let [width, height] =
        size::parse(text).filter(|sides| !sides.contains(&0)).ok_or("expected a size such as 1280x720")?;
    let checked = limits::IMAGE_SIDE
        .check(width.max(height))
        .and(limits::IMAGE_PIXELS.check(u64::from(width) * u64::from(height)));
    checked.map(|()| [width, height]).map_err(|error| error.to_string())
}

pub(super) fn make(pictures: &[PathBuf], [width, height]: [u32; 2], encoding: Encoding) -> Result<Vec<Image>> {
    let mut all = Vec::new();
    for path in pictures {
        all.push(image::imageops::resize(&Image::open(path)?.frame().to_rgb()?, width, height, FilterType::Triangle));
    }
    if pictures.is_empty() {
        let noise =
            |seed| RgbImage::from_raw(width, height, Random::new(seed).bytes(width as usize * height as usize * 3));
        all.extend((0..NOISE_FRAMES).filter_map(noise));
    }
    all.iter().map(|picture| encode(picture, encoding)).collect()
}

fn encode(picture: &RgbImage, encoding: Encoding) -> Result<Image> {
    let stride = encoding.row_bytes(picture.width());
    let mut bytes = vec![128; stride * picture.height() as usize];
    for (x, y, &image::Rgb(colour)) in picture.enumerate_pixels() {
        let (row, x, y) = (&mut bytes[y as usize * stride..], x as usize, y as usize);
        let mix = |weights: [f32; 3], base: f32| {
            (0..3).fold(base + 0.5, |sum, at| sum + weights[at] * f32::from(colour[at])) as u8
        };
        match (encoding.arrangement(), encoding.sample_bytes()) {
            (Arrangement::Packed { channels: 1, .. }, 1) => row[x] = mix([0.299, 0.587, 0.114], 0.0),
            (Arrangement::Packed { channels, rgb }, 1) => {
                (0..3).for_each(|at| row[x * channels + rgb[at]] = colour[at])
            }
            (Arrangement::Yuv422 { luma }, _) => {
                row[2 * x + luma] = mix([0.257, 0.504, 0.098], 16.0);
                row[2 * x + 1 - luma] = mix([[-0.148, -0.291, 0.439], [0.439, -0.368, -0.071]][x % 2], 128.0);
            }
            (Arrangement::Bayer { red }, 1) => {
                row[x] = colour[usize::from(x % 2 != red[0]) + usize::from(y % 2 != red[1])]
            }
            _ => return Err(Error::Usage(format!("--encoding: bench cannot make {encoding} frames"))),
        }
    }
    Image::new(bytes, picture.width(), picture.height(), stride, encoding)
}

/// Images, with their copies in pinned or GPU memory if either was asked for.
pub(super) struct FrameBuffers {
    images: Vec<Image>,
    pinned: Vec<PinnedBuffer>,
    on_device: Vec<Buffer>,
}

impl FrameBuffers {
    pub fn new(images: Vec<Image>, memory: Memory, device: usize) -> Result<Self> {
        let (mut pinned, mut on_device) = (Vec::new(), Vec::new());
        for image in &images {
            let bytes = image.frame().host_bytes()?;
            match memory {
                Memory::Host => {}
                Memory::Pinned => {
                    let mut buffer = PinnedBuffer::new(device, bytes.len())?;
                    buffer.copy_from_slice(bytes);
                    pinned.push(buffer);
                }
                Memory::Device => on_device.push(Buffer::holding(&Stream::new(device)?, bytes)?),
            }
        }
        Ok(Self { images, pinned, on_device })
    }

    pub fn frames(&self) -> Result<Vec<Frame<'_>>> {
        let frames = self.images.iter().map(Image::frame).enumerate().map(|(index, frame)| {
            let (width, height, stride, encoding) = (frame.width(), frame.height(), frame.stride(), frame.encoding());
            match (self.pinned.get(index), self.on_device.get(index)) {
                (Some(pinned), _) => Frame::new(pinned, width, height, stride, encoding),
                // SAFETY: the buffer holds the whole image, and it lives as long as the frame, which borrows `self`.
                (_, Some(buffer)) => unsafe {
                    Frame::on_device(buffer.address(), buffer.len(), width, height, stride, encoding)
                },
                _ => Ok(frame),
            }
        });
        frames.collect()
    }
}
