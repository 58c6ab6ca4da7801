//! Small recipes and rules for tests.

use crate::data::crop::{Crop, Rotation};
use crate::data::detection::Window;
use crate::model::preprocess::{Layout, Order, Preprocess, Resize};
use crate::settings::Value;
use crate::{Frame, Rules, Settings};

/// RGB planes from 0 to 1.
pub(crate) fn recipe(width: u32, height: u32, resize: Resize) -> Preprocess {
    let (input, order, layout) = ("images".into(), Order::Rgb, Layout::Nchw);
    Preprocess {
        input,
        size_input: None,
        width,
        height,
        resize,
        pad: 114.0,
        order,
        layout,
        mean: [0.0; 3],
        std: [255.0; 3],
    }
}

pub(crate) fn preprocessed(frame: &Frame<'_>, recipe: &Preprocess) -> Vec<f32> {
    cropped(frame, Crop::whole(frame.size()), recipe)
}

pub(crate) fn cropped(frame: &Frame<'_>, crop: Crop, recipe: &Preprocess) -> Vec<f32> {
    let mut input = vec![f32::NAN; recipe.elements()];
    super::preprocess(frame, crop, recipe, &mut input).unwrap();
    input
}

/// Any part of a frame of this size, with any turn.
pub(crate) fn seeded_crop(frame: [u32; 2], seed: u64) -> Crop {
    let mut random = fastrand::Rng::with_seed(seed);
    let [left, top] = frame.map(|side| random.u32(..side));
    let [width, height] = [frame[0] - left, frame[1] - top].map(|room| random.u32(1..=room));
    Crop { frame, window: Window { left, top, width, height }, rotation: Rotation::ALL[random.usize(..4)] }
}

/// The default settings with `changes`, for classes that are named by their numbers.
pub(crate) fn rules(classes: usize, changes: &[(&str, Value)]) -> Rules {
    let mut settings = Settings::default();
    changes.iter().for_each(|(name, value)| settings.set(name, value).unwrap());
    Rules::new(&(0..classes).map(|class| class.to_string()).collect::<Vec<_>>(), &settings).unwrap()
}
