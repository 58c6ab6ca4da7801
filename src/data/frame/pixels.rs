//! Converts each encoding to 8-bit RGB as OpenCV does. `kernels/preprocess.cu` is its twin.

use super::{Arrangement, Frame};

impl Frame<'_> {
    /// Fills `out` with row `y`. `bytes` are the frame's own.
    pub(crate) fn convert_row(&self, bytes: &[u8], y: usize, out: &mut [[u8; 3]]) {
        match self.encoding.sample_bytes() {
            _ if self.encoding == super::Encoding::Rgb8 => {
                out.as_flattened_mut().copy_from_slice(self.main_plane().row(bytes, y));
            }
            1 => self.convert_samples(bytes, y, out, |row, at| row[at].into(), |value| value as u8),
            _ => self.convert_wide_row(bytes, y, out, |value| ((value + 128) / 257) as u8),
        }
    }

    /// The same for 16-bit samples, each of which goes through `store`.
    pub(super) fn convert_wide_row<T: From<u8>>(
        &self,
        bytes: &[u8],
        y: usize,
        out: &mut [[T; 3]],
        store: impl Fn(u32) -> T,
    ) {
        let high = usize::from(!self.big_endian);
        let sample = |row: &[u8], at: usize| u32::from(row[2 * at + high]) << 8 | u32::from(row[2 * at + 1 - high]);
        self.convert_samples(bytes, y, out, sample, store);
    }

    fn convert_samples<T: From<u8>>(
        &self,
        bytes: &[u8],
        y: usize,
        out: &mut [[T; 3]],
        sample: impl Fn(&[u8], usize) -> u32,
        store: impl Fn(u32) -> T,
    ) {
        let plane = self.main_plane();
        let row = plane.row(bytes, y);
        let pixels = out.iter_mut().enumerate();
        match self.encoding.arrangement() {
            Arrangement::Packed { channels, rgb } => {
                pixels.for_each(|(x, pixel)| *pixel = rgb.map(|at| store(sample(row, x * channels + at))));
            }
            Arrangement::Yuv422 { luma } => pixels.for_each(|(x, pixel)| {
                let pair = &row[x / 2 * 4..][..4];
                *pixel = yuv_to_rgb(pair[x % 2 * 2 + luma], pair[1 - luma], pair[3 - luma]).map(T::from);
            }),
            Arrangement::SemiPlanar { u, shift } => {
                let chroma = self.chroma_plane().unwrap_or(plane).row(bytes, y >> shift);
                pixels.for_each(|(x, pixel)| {
                    let pair = &chroma[(x >> shift) * 2..][..2];
                    *pixel = yuv_to_rgb(row[x], pair[u], pair[1 - u]).map(T::from);
                });
            }
            Arrangement::Bayer { red } => {
                // The outermost pixels repeat their inner neighbours.
                let y = y.clamp(1, plane.rows - 2);
                let [above, row, below] = [y - 1, y, y + 1].map(|y| plane.row(bytes, y));
                pixels.for_each(|(x, pixel)| {
                    let x = x.clamp(1, self.width as usize - 2);
                    let sides = |row| sample(row, x - 1) + sample(row, x + 1);
                    let (own, across, along) = (sample(row, x), sides(row), sample(above, x) + sample(below, x));
                    let (cross, corners) = ((across + along + 2) / 4, (sides(above) + sides(below) + 2) / 4);
                    let rgb = match (x % 2 == red[0], y % 2 == red[1]) {
                        (true, true) => [own, cross, corners],
                        (false, false) => [corners, cross, own],
                        (false, true) => [across.div_ceil(2), own, along.div_ceil(2)],
                        (true, false) => [along.div_ceil(2), own, across.div_ceil(2)],
                    };
                    *pixel = rgb.map(&store);
                });
            }
        }
    }
}

/// BT.601 in limited range, in thousandths.
fn yuv_to_rgb(y: u8, u: u8, v: u8) -> [u8; 3] {
    let (y, u, v) = (1164 * (i32::from(y) - 16).max(0), i32::from(u) - 128, i32::from(v) - 128);
    [y + 1596 * v, y - 391 * u - 813 * v, y + 2018 * u].map(|value| ((value + 500) / 1000).clamp(0, 255) as u8)
}
