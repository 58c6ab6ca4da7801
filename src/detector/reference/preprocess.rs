//! Crops, turns, resizes, reorders and normalises a frame. `kernels/preprocess.cu` is its twin.

use super::{Placement, Tap};
use crate::data::crop::Crop;
use crate::model::preprocess::{Layout, Order, Preprocess};
use crate::{Frame, Result};

/// A row's red, green and blue. Kept apart, they let the compiler vectorise the loops over them.
type Planes = [Vec<f32>; 3];

fn planes(width: usize) -> Planes {
    [(); 3].map(|()| vec![0.0; width])
}

/// Fills `input`, which has `recipe.elements()` elements, with one `crop` of `frame`.
pub(crate) fn preprocess(frame: &Frame<'_>, crop: Crop, recipe: &Preprocess, input: &mut [f32]) -> Result<()> {
    let placement = Placement::new(recipe, crop);
    let mut rows = Rows::new(frame, &placement)?;
    let (width, height, channels) = (recipe.width as usize, recipe.height as usize, recipe.channels());
    let (steps, channel_step) = match recipe.layout {
        Layout::Nchw => ([1, width], width * height),
        Layout::Nhwc => ([channels, width * channels], 1),
    };
    // The input is filled in lines that lie along the frame's rows. For a camera on its side, those are its columns.
    let ([length, lines], [step, line_step]) = (crop.rotation.swap([width, height]), crop.rotation.swap(steps));
    let ([start, first_line], mut line) = (crop.rotation.swap(placement.offset), planes(length));
    for index in 0..lines {
        line.iter_mut().for_each(|plane| plane.fill(recipe.pad));
        if let Some(at) = (index as u32).checked_sub(first_line).filter(|&at| at < placement.frame_lengths()[1]) {
            rows.blend(placement.frame_tap(1, at), &mut line, start as usize);
        }
        let [red, green, blue] = &line;
        for channel in 0..channels {
            let weights = recipe.order.weights(channel);
            let (mean, gain) = (recipe.mean[channel], 1.0 / recipe.std[channel]);
            let values = (red.iter().zip(green).zip(blue))
                .map(|((r, g), b)| (r * weights[0] + g * weights[1] + b * weights[2] - mean) * gain);
            let elements = input[channel * channel_step + index * line_step..].iter_mut();
            let store = |(element, value): (&mut f32, f32)| *element = value;
            match step {
                // This one can be vectorised.
                1 => elements.zip(values).for_each(store),
                _ => elements.step_by(step).zip(values).for_each(store),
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
    resized: [(Option<usize>, Planes); 2],
}

impl<'a> Rows<'a> {
    fn new(frame: &'a Frame<'a>, placement: &Placement) -> Result<Self> {
        let taps: Vec<_> = (0..placement.frame_lengths()[0]).map(|at| placement.frame_tap(0, at)).collect();
        let resized = [(); 2].map(|()| (None, planes(taps.len())));
        Ok(Self { frame, bytes: frame.host_bytes()?, taps, converted: vec![[0; 3]; frame.width() as usize], resized })
    }

    fn blend(&mut self, tap: Tap, line: &mut Planes, left: usize) {
        self.load(tap.first);
        self.load(tap.second);
        let [upper, lower] = [tap.first, tap.second].map(|y| &self.resized[y % 2].1);
        for ((plane, upper), lower) in line.iter_mut().zip(upper).zip(lower) {
            for ((out, upper), lower) in plane[left..].iter_mut().zip(upper).zip(lower) {
                *out = upper + (lower - upper) * tap.weight;
            }
        }
    }

    fn load(&mut self, y: usize) {
        let (held, [red, green, blue]) = &mut self.resized[y % 2];
        if held.replace(y) == Some(y) {
            return;
        }
        self.frame.convert_row(self.bytes, y, &mut self.converted);
        for (((red, green), blue), tap) in red.iter_mut().zip(green).zip(blue).zip(&self.taps) {
            let (left, right) = (self.converted[tap.first], self.converted[tap.second]);
            let mix = |channel: usize| {
                let (left, right) = (f32::from(left[channel]), f32::from(right[channel]));
                left + (right - left) * tap.weight
            };
            (*red, *green, *blue) = (mix(0), mix(1), mix(2));
        }
    }
}
