//! Depth images, and a robust depth for a part of one.

use std::borrow::Cow;
use std::fmt;

use super::Unlocated;
use crate::base::statistics::percentile;
use crate::io::messages::Image;

/// A first look at a box reads at most this many pixels each way.
const GRID: usize = 48;
/// Fewer valid pixels than this are not trusted while there is more of the box to look at.
const ENOUGH: usize = 8;
/// The median absolute deviation of a normal distribution, in standard deviations.
const MAD_PER_SIGMA: f64 = 0.6745;

/// How a depth image stores the distance along the optical axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DepthEncoding {
    /// `16UC1`. Zero and 65535 are holes.
    Millimetres16,
    /// `32FC1`. Zero, negative numbers, NaN and infinity are holes.
    Metres32,
}

impl DepthEncoding {
    fn bytes(self) -> usize {
        match self {
            Self::Millimetres16 => 2,
            Self::Metres32 => 4,
        }
    }
}

/// A depth image that is aligned with the colour image: it shows the same view, at any resolution.
#[derive(Clone)]
pub struct DepthImage<'a> {
    data: Cow<'a, [u8]>,
    width: usize,
    height: usize,
    stride: usize,
    encoding: DepthEncoding,
    big_endian: bool,
}

/// The depth of an object and its standard deviation, in metres.
pub(super) struct Sample {
    pub(super) depth: f64,
    pub(super) spread: f64,
}

impl<'a> DepthImage<'a> {
    /// Borrows little-endian pixels whose rows are `stride` bytes apart.
    pub fn new(
        data: &'a [u8],
        width: u32,
        height: u32,
        stride: usize,
        encoding: DepthEncoding,
    ) -> Result<Self, Unlocated> {
        let (width, height) = (width as usize, height as usize);
        let row = width.saturating_mul(encoding.bytes());
        let needed = stride.saturating_mul(height.saturating_sub(1)).saturating_add(row);
        let problem = if width == 0 || height == 0 {
            "has no pixels".to_owned()
        } else if stride < row {
            format!("has a step of {stride} bytes, and a row takes {row}")
        } else if let Some(data) = data.get(..needed) {
            return Ok(Self { data: data.into(), width, height, stride, encoding, big_endian: false });
        } else {
            format!("has {} bytes, and needs {needed}", data.len())
        };
        Err(Unlocated::BadDepthImage(format!("the {width}x{height} depth image {problem}")))
    }

    /// Copies the pixels of a message.
    pub(super) fn from_message(image: &Image<'_>) -> Result<DepthImage<'static>, Unlocated> {
        let encoding = match image.encoding.to_ascii_lowercase().as_str() {
            "16uc1" | "mono16" => DepthEncoding::Millimetres16,
            "32fc1" => DepthEncoding::Metres32,
            _ => {
                let problem = format!("the depth image is `{:.32}`, not 16UC1 or 32FC1", image.encoding);
                return Err(Unlocated::BadDepthImage(problem));
            }
        };
        let DepthImage { data, width, height, stride, .. } =
            DepthImage::new(image.data, image.width, image.height, image.step as usize, encoding)?;
        let big_endian = image.is_bigendian != 0;
        Ok(DepthImage { data: data.into_owned().into(), width, height, stride, encoding, big_endian })
    }

    pub(super) fn size(&self) -> (u32, u32) {
        (self.width as u32, self.height as u32)
    }

    pub(super) fn bytes(&self) -> usize {
        self.data.len()
    }

    fn metres(&self, x: usize, y: usize) -> Option<f64> {
        let pixel = self.data.get(y * self.stride + x * self.encoding.bytes()..)?;
        let metres = match self.encoding {
            DepthEncoding::Millimetres16 => {
                let read = if self.big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
                f64::from(Some(read(*pixel.first_chunk()?)).filter(|mm| *mm != u16::MAX)?) / 1000.0
            }
            DepthEncoding::Metres32 => {
                let read = if self.big_endian { f32::from_be_bytes } else { f32::from_le_bytes };
                f64::from(read(*pixel.first_chunk()?))
            }
        };
        (metres > 0.0 && metres.is_finite()).then_some(metres)
    }

    /// The median depth in a box whose corners are fractions of the image.
    ///
    /// The middle half of a box is mostly object, so it is read first: on a grid, then pixel by pixel, as
    /// sparse depth from a lidar needs. Only where that is all holes does the rest of the box count.
    pub(super) fn sample(&self, area: [f64; 4]) -> Option<Sample> {
        self.median(area, &[(0.25, GRID), (0.25, usize::MAX), (0.125, usize::MAX), (0.0, usize::MAX)], |_, _| true)
    }

    /// The median depth of the pixels in such a box whose centres, also as fractions, are on the object.
    pub(super) fn sample_where(&self, area: [f64; 4], is_object: impl Fn(f64, f64) -> bool) -> Option<Sample> {
        self.median(area, &[(0.0, GRID), (0.0, usize::MAX)], is_object)
    }

    /// The median depth of the 3x3 pixels around a point, or of 5x5 where those have holes.
    pub(super) fn sample_around(&self, x: f64, y: f64) -> Option<Sample> {
        let (across, down) = (2.0 / self.width as f64, 2.0 / self.height as f64);
        self.median([x - across, y - down, x + across, y + down], &[(0.25, GRID), (0.0, GRID)], |_, _| true)
    }

    /// Takes `looks` until one finds enough depths. Each has a margin to leave out, and the most pixels each way.
    fn median(
        &self,
        [left, top, right, bottom]: [f64; 4],
        looks: &[(f64, usize)],
        is_object: impl Fn(f64, f64) -> bool,
    ) -> Option<Sample> {
        let mut depths = Vec::new();
        let centre = |pixel: usize, size: usize| (pixel as f64 + 0.5) / size as f64;
        for &(margin, most) in looks {
            let pixels = |from: f64, to: f64, size: usize| {
                let inset = (to - from) * margin;
                let first = ((from + inset) * size as f64).floor() as usize;
                let end = (((to - inset) * size as f64).ceil() as usize).min(size);
                (first..end).step_by(end.saturating_sub(first).div_ceil(most).max(1))
            };
            depths.clear();
            for y in pixels(top, bottom, self.height) {
                let columns = pixels(left, right, self.width);
                let columns = columns.filter(|&x| is_object(centre(x, self.width), centre(y, self.height)));
                depths.extend(columns.filter_map(|x| self.metres(x, y)));
            }
            if depths.len() >= ENOUGH {
                break;
            }
        }
        // The percentile is one of the depths, and so never a mean of the object and its background.
        let depth = percentile(&mut depths, 50)?;
        depths.iter_mut().for_each(|other| *other = (*other - depth).abs());
        Some(Sample { depth, spread: percentile(&mut depths, 50)? / MAD_PER_SIGMA })
    }
}

impl fmt::Debug for DepthImage<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DepthImage({}x{}, {:?})", self.width, self.height, self.encoding)
    }
}
