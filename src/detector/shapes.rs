//! Seeded pictures of overlapping shapes. They have the edges, shading and range of sizes of a photo, so a
//! network responds to them with ordinary numbers, as it does not to noise.

use fastrand::Rng;

use crate::{Encoding, Image, Result};

const SHAPES: usize = 60;
/// The most that grain adds to a sample, or takes from it.
const GRAIN: i8 = 4;
/// One sample in this many differs in a nudged picture.
const NUDGED_ONE_IN: u8 = 8;

pub(super) fn seeded(seed: u64, size: [u32; 2]) -> Result<Image> {
    image(samples(seed, size), size)
}

/// The picture of [`seeded`], with a few samples changed by one level.
pub(super) fn nudged(seed: u64, size: [u32; 2]) -> Result<Image> {
    let (mut samples, mut random) = (samples(seed, size), Rng::with_seed(!seed));
    samples.iter_mut().for_each(|sample| *sample ^= u8::from(random.u8(..NUDGED_ONE_IN) == 0));
    image(samples, size)
}

fn image(samples: Vec<u8>, [width, height]: [u32; 2]) -> Result<Image> {
    Image::new(samples, width, height, Encoding::Rgb8.row_bytes(width), Encoding::Rgb8)
}

/// Shaded rectangles and ellipses in turn, each smaller than the last, under a fine grain.
fn samples(seed: u64, size: [u32; 2]) -> Vec<u8> {
    let (mut random, size) = (Rng::with_seed(seed), size.map(|side| side as usize));
    let mut pixels = vec![[114; 3]; size[0] * size[1]];
    for shape in 0..SHAPES {
        let mut between = |low: f32, high: f32| low + (high - low) * random.f32();
        let reach = 0.5 / (1.0 + 0.7 * shape as f32).sqrt();
        let centre = size.map(|side| between(0.0, side as f32));
        let radius = size.map(|side| between(0.25, 1.0) * reach * side as f32);
        let (grey, slope) = (between(30.0, 200.0), [(); 2].map(|()| between(-30.0, 30.0)));
        let colour = [(); 3].map(|()| grey + between(-50.0, 50.0));
        // Each covered position along an axis, and its place in the shape from -1 to 1.
        let covered = |axis: usize| {
            let places = (0..size[axis]).map(move |at| (at, (at as f32 + 0.5 - centre[axis]) / radius[axis]));
            places.filter(|(_, place)| place.abs() < 1.0)
        };
        for (y, down) in covered(1) {
            for (x, across) in covered(0).filter(|(_, across)| shape % 2 == 0 || across * across + down * down < 1.0) {
                pixels[y * size[0] + x] = colour.map(|level| (level + across * slope[0] + down * slope[1]) as u8);
            }
        }
    }
    pixels.as_flattened().iter().map(|sample| sample.saturating_add_signed(random.i8(-GRAIN..=GRAIN))).collect()
}
