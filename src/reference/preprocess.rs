//! Resizes, reorders and normalises a frame. `kernels/preprocess.cu` is its twin.

use super::{Placement, Tap};
use crate::model::preprocess::{Layout, Order, Preprocess};
use crate::{Frame, Result};

/// Fills `input`, which has `recipe.elements()` elements.
pub(crate) fn preprocess(frame: &Frame<'_>, recipe: &Preprocess, input: &mut [f32]) -> Result<()> {
    let placement = Placement::new(recipe, [frame.width(), frame.height()]);
    let mut rows = Rows::new(frame, &placement)?;
    let (width, height, channels) = (recipe.width as usize, recipe.height as usize, recipe.channels());
    let mut line = vec![[0.0; 3]; width];
    for y in 0..height {
        line.fill([recipe.pad; 3]);
        if let Some(at) = (y as u32).checked_sub(placement.offset[1]).filter(|&at| at < placement.size[1]) {
            rows.blend(placement.tap(1, at), &mut line[placement.offset[0] as usize..]);
        }
        for channel in 0..channels {
            let weights = recipe.order.weights(channel);
            let (mean, gain) = (recipe.mean[channel], 1.0 / recipe.std[channel]);
            let value =
                |[r, g, b]: &[f32; 3]| (r * weights[0] + g * weights[1] + b * weights[2] - mean) * gain;
            let store = |(element, pixel): (&mut f32, _)| *element = value(pixel);
            match recipe.layout {
                Layout::Nchw => input[(channel * height + y) * width..].iter_mut().zip(&line).for_each(store),
                Layout::Nhwc => input[y * width * channels + channel..]
                    .iter_mut()
                    .step_by(channels)
                    .zip(&line)
                    .for_each(store),
            }
        }
    }
    Ok(())
}

impl Order {
    /// How much of red, green and blue goes into the network's channel `channel`.
    pub(crate) fn weights(self, channel: usize) -> [f32; 3] {
        let only = |colour| [0, 1, 2].map(|other| if other == colour { 1.0 } else { 0.0 });
        match self {
            Self::Rgb => only(channel),
            Self::Bgr => only(2 - channel),
            Self::Luma => [0.299, 0.587, 0.114],
        }
    }
}

/// The last even and the last odd source row that were read, resized along x.
struct Rows<'a> {
    frame: &'a Frame<'a>,
    bytes: &'a [u8],
    taps: Vec<Tap>,
    converted: Vec<[u8; 3]>,
    resized: [(Option<usize>, Vec<[f32; 3]>); 2],
}

impl<'a> Rows<'a> {
    fn new(frame: &'a Frame<'a>, placement: &Placement) -> Result<Self> {
        let taps: Vec<_> = (0..placement.size[0]).map(|at| placement.tap(0, at)).collect();
        let resized = [(); 2].map(|()| (None, vec![[0.0; 3]; taps.len()]));
        Ok(Self {
            frame,
            bytes: frame.host_bytes()?,
            taps,
            converted: vec![[0; 3]; frame.width() as usize],
            resized,
        })
    }

    fn blend(&mut self, tap: Tap, out: &mut [[f32; 3]]) {
        self.load(tap.first);
        self.load(tap.second);
        let [upper, lower] = [tap.first, tap.second].map(|y| self.resized[y % 2].1.as_flattened());
        for ((out, upper), lower) in out.as_flattened_mut().iter_mut().zip(upper).zip(lower) {
            *out = upper + (lower - upper) * tap.weight;
        }
    }

    fn load(&mut self, y: usize) {
        let (held, resized) = &mut self.resized[y % 2];
        if held.replace(y) == Some(y) {
            return;
        }
        self.frame.convert_row(self.bytes, y, &mut self.converted);
        for (out, tap) in resized.iter_mut().zip(&self.taps) {
            let (left, right) = (self.converted[tap.first], self.converted[tap.second]);
            for channel in 0..3 {
                let (left, right) = (f32::from(left[channel]), f32::from(right[channel]));
                out[channel] = left + (right - left) * tap.weight;
            }
        }
    }
}
