//! Unpacks the depth that `image_transport` has compressed: as PNG or RVL, and for floats as inverse depth.

use image::{DynamicImage, ImageFormat};

use super::{CompressedImage, Image};
use crate::data::frame::{check_size, decode_picture};
use crate::{Error, Result};

/// Before the picture, `compressedDepth` has an unused code and the two floats that undo its inversion.
const HEADER_BYTES: usize = 12;

/// The samples, the width and the height.
type Samples = (Vec<u16>, u32, u32);

impl CompressedImage<'_> {
    /// The depth image as it was before compression. Its pixels are put into `room`.
    pub(crate) fn depth<'a>(&self, room: &'a mut Vec<u8>) -> Result<Image<'a>> {
        let encoding = self.format.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        let (header, packed) = match self.data.split_first_chunk::<HEADER_BYTES>() {
            Some((header, packed)) if !is_png(self.data) => (Some(header), packed),
            _ => (None, self.data),
        };
        let (samples, width, height) = match () {
            () if is_png(packed) => png(packed)?,
            () if self.format.ends_with("rvl") => rvl(packed)?,
            () => return Err(self.not_depth()),
        };
        let (encoding, step) = match (&*encoding, header) {
            ("32fc1", Some(header)) => {
                let [scale, offset] = [1, 2].map(|at| f32::from_le_bytes(header.as_chunks().0[at]));
                let metres = |&sample: &u16| if sample == 0 { f32::NAN } else { scale / (f32::from(sample) - offset) };
                *room = samples.iter().map(metres).flat_map(f32::to_le_bytes).collect();
                ("32FC1", width * 4)
            }
            ("16uc1" | "mono16", _) => {
                *room = samples.into_iter().flat_map(u16::to_le_bytes).collect();
                ("16UC1", width * 2)
            }
            _ => return Err(self.not_depth()),
        };
        let (header, encoding) = (self.header.clone(), encoding.into());
        Ok(Image { header, height, width, encoding, is_bigendian: 0, step, data: room })
    }

    fn not_depth(&self) -> Error {
        Error::Frame(format!("the depth is `{:.64}`, and not 16UC1 or 32FC1 in a PNG or RVL", self.format))
    }
}

fn is_png(bytes: &[u8]) -> bool {
    image::guess_format(bytes).is_ok_and(|format| format == ImageFormat::Png)
}

fn png(bytes: &[u8]) -> Result<Samples> {
    let DynamicImage::ImageLuma16(grey) = decode_picture(bytes, |_| None)? else {
        return Err(Error::Frame("the PNG of the depth does not hold one channel of 16 bits".into()));
    };
    let (width, height) = grey.dimensions();
    Ok((grey.into_raw(), width, height))
}

/// RVL is the size, and then in turn a number of holes, a number of depths, and each depth's step from the last. A number
/// has three bits in each half byte, the lowest first, and a fourth that says whether more follow.
fn rvl(bytes: &[u8]) -> Result<Samples> {
    let damaged = || Error::Frame("the RVL of the depth is cut off or damaged".into());
    let mut words = bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word));
    let (width, height) = words.next().zip(words.next()).ok_or_else(damaged)?;
    check_size(width, height)?;
    let mut halves = words.flat_map(|word| (0..8).rev().map(move |at| (word >> (4 * at)) as usize & 0xf));
    let mut number = || {
        let mut value = 0;
        for (at, half) in halves.by_ref().take(10).enumerate() {
            value |= (half & 7) << (3 * at);
            if half < 8 {
                return Ok(value);
            }
        }
        Err(damaged())
    };
    let (total, mut samples, mut last) = (width as usize * height as usize, Vec::new(), 0u16);
    while samples.len() < total {
        let (holes, depths) = (number()?, number()?);
        if holes + depths > total - samples.len() {
            return Err(damaged());
        }
        samples.resize(samples.len() + holes, 0);
        for _ in 0..depths {
            // The lowest bit is the step's sign.
            let step = number()?;
            last = last.wrapping_add((step >> 1) as u16 ^ (step as u16 & 1).wrapping_neg());
            samples.push(last);
        }
    }
    Ok((samples, width, height))
}
