//! The picture whose black parts hide what is of no interest, such as the robot's own body.

use std::path::{Path, PathBuf};

use image::Pixel;

use crate::{Error, Image, Result, SourceBox};

/// A pixel that is darker than this is black. So a mask may be a JPEG, or have soft edges.
const MID_GREY: u8 = 128;

pub(super) struct IgnoreMask {
    pub path: PathBuf,
    size: [u32; 2],
    /// For each corner between pixels, row by row, the number of black pixels that lie above it and to its left.
    sums: Vec<u32>,
}

impl IgnoreMask {
    pub fn open(path: &Path) -> Result<Self> {
        let image = Image::open(path).map_err(|error| Error::Invalid(format!("ignore_mask: {error}")))?;
        let picture = image.frame().to_rgb()?;
        let (size, stride) = (image.frame().size(), picture.width() as usize + 1);
        let mut sums = vec![0; stride];
        for row in picture.rows() {
            let mut in_row = 0;
            sums.push(0);
            for pixel in row {
                in_row += u32::from(pixel.to_luma()[0] < MID_GREY);
                sums.push(sums[sums.len() - stride] + in_row);
            }
        }
        if sums.last() == Some(&(size[0] * size[1])) {
            let problem = "this ignore_mask is all black, and would drop every box\n  make what is of interest white";
            return Err(Error::file(path, problem));
        }
        Ok(Self { path: path.into(), size, sums })
    }

    /// Refuses a frame of another shape. The mask may be smaller or larger, to within one of its pixels.
    pub fn check(&self, [width, height]: [u32; 2]) -> Result<()> {
        let [own_width, own_height] = self.size;
        if (own_width * height).abs_diff(own_height * width) <= width.max(height) {
            return Ok(());
        }
        Err(Error::Frame(format!(
            "the frame is {width}x{height}, and the ignore_mask {} has another shape: {own_width}x{own_height}\n  \
             draw it on a frame as it is sent, before any rotation or roi",
            self.path.display()
        )))
    }

    /// How much of the box, as far as it is inside a frame of this size, lies on black.
    pub fn black_share(&self, bounds: &SourceBox, frame: [u32; 2]) -> f64 {
        let [left, top, right, bottom] = [0, 1, 2, 3].map(|edge| {
            let fraction = f64::from(bounds.corners()[edge]) / f64::from(frame[edge % 2]);
            fraction.clamp(0.0, 1.0) * f64::from(self.size[edge % 2])
        });
        let black = self.sum(right, bottom) - self.sum(left, bottom) - self.sum(right, top) + self.sum(left, top);
        black / ((right - left) * (bottom - top))
    }

    /// The black area above and to the left of any point. Within a pixel it is bilinear.
    fn sum(&self, x: f64, y: f64) -> f64 {
        let (column, row) = ((x as u32).min(self.size[0] - 1), (y as u32).min(self.size[1] - 1));
        let at = |column: u32, row: u32| f64::from(self.sums[(row * (self.size[0] + 1) + column) as usize]);
        let along = |row: u32| at(column, row) + (at(column + 1, row) - at(column, row)) * (x - f64::from(column));
        along(row) + (along(row + 1) - along(row)) * (y - f64::from(row))
    }
}
