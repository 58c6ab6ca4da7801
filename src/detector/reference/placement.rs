//! Where a picture lies in the network's input, and the way back.

use super::NetworkBox;
use crate::data::crop::Crop;
use crate::model::preprocess::{Preprocess, Resize};
use crate::{OrientedBox, SourceBox};

/// A picture's place in the network's input. Each pair is x, then y.
///
/// The picture is a crop of a frame, and is called the source here. Only [`Self::frame_tap`] gives the frame's pixels.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Placement {
    pub crop: Crop,
    /// The crop's upright size.
    pub source: [u32; 2],
    /// The picture's size after resizing.
    pub size: [u32; 2],
    /// The padding at the left and the top.
    pub offset: [u32; 2],
    /// Network pixels for each source pixel, before `size` was rounded. Upright boxes go back by this.
    pub scale: [f64; 2],
}

/// The two source pixels under one resized pixel, along one axis.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Tap {
    pub first: usize,
    /// The same as `first` where it has no weight, so that it need not be read.
    pub second: usize,
    /// The weight of `second`.
    pub weight: f32,
}

impl Placement {
    pub fn new(recipe: &Preprocess, crop: Crop) -> Self {
        let (network, source) = ([recipe.width, recipe.height], crop.size());
        let ratios = [0, 1].map(|axis| f64::from(network[axis]) / f64::from(source[axis]));
        let (tight, ratio) = if ratios[0] < ratios[1] { (0, ratios[0]) } else { (1, ratios[1]) };
        let size = [0, 1].map(|axis| {
            let exact = f64::from(source[axis]) * ratio;
            let side = match recipe.resize {
                Resize::Stretch => network[axis],
                Resize::Letterbox => exact.round_ties_even() as u32,
                Resize::LetterboxTopLeft => exact as u32,
                Resize::LetterboxDarknet => source[axis] * network[tight] / source[tight],
            };
            side.clamp(1, network[axis])
        });
        let centred = recipe.resize != Resize::LetterboxTopLeft;
        let offset = [0, 1].map(|axis| if centred { (network[axis] - size[axis]) / 2 } else { 0 });
        Self { crop, source, size, offset, scale: if recipe.resize == Resize::Stretch { ratios } else { [ratio; 2] } }
    }

    /// The tap of resized pixel `at` along `axis`. It is worked out in whole numbers, so that the host,
    /// which stages only the rows that are read, and the kernel that reads them always agree.
    fn tap(&self, axis: usize, at: u32) -> Tap {
        let (source, size) = (self.source[axis], self.size[axis]);
        let position = ((2 * at + 1) * source).saturating_sub(size).min((source - 1) * 2 * size);
        let (first, rest) = ((position / (2 * size)) as usize, position % (2 * size));
        Tap { first, second: first + usize::from(rest > 0), weight: rest as f32 / (2 * size) as f32 }
    }

    /// The resized picture's lengths along the frame's x and y.
    pub fn frame_lengths(&self) -> [u32; 2] {
        self.crop.rotation.swap(self.size)
    }

    /// The frame's two columns (`axis` 0) or rows (1) under the resized pixel `at` along that axis of the frame.
    pub fn frame_tap(&self, axis: usize, at: u32) -> Tap {
        let (rotation, start) = (self.crop.rotation, self.crop.first_pixel()[axis] as usize);
        let Tap { first, second, weight } = self.tap(rotation.swap([0, 1])[axis], at);
        let in_frame = |index: usize| if rotation.reverses()[axis] { start - index } else { start + index };
        Tap { first: in_frame(first), second: in_frame(second), weight }
    }

    /// The box in source pixels, clipped to the picture.
    pub fn to_source(self, NetworkBox(corners): NetworkBox) -> SourceBox {
        SourceBox::from([0, 1, 2, 3].map(|corner| {
            let axis = corner % 2;
            let position = (f64::from(corners[corner]) - f64::from(self.offset[axis])) / self.scale[axis];
            position.clamp(0.0, self.source[axis].into()) as f32
        }))
    }

    /// The point in source pixels, not clipped.
    pub fn point_to_source(&self, point: [f32; 2]) -> [f32; 2] {
        [0, 1].map(|axis| (point[axis] - self.offset[axis] as f32) * self.enlargement(axis))
    }

    /// The box, turned by `angle` about its centre, in source pixels. `None` unless it has a finite, positive size.
    ///
    /// Where the resize changed the picture's shape, the box keeps its area and the direction of its width.
    pub fn turned_to_source(
        &self,
        NetworkBox([left, top, right, bottom]): NetworkBox,
        angle: f32,
    ) -> Option<OrientedBox> {
        let [across, down] = [0, 1].map(|axis| self.enlargement(axis));
        // Most resizes keep the shape, and a crowded frame has too many boxes for needless trigonometry.
        let (stretch, angle) = if across == down {
            (across, angle)
        } else {
            let (x, y) = (angle.cos() * across, angle.sin() * down);
            (x.hypot(y), y.atan2(x))
        };
        let turned = OrientedBox {
            centre: self.point_to_source([(left + right) / 2.0, (top + bottom) / 2.0]),
            width: (right - left) * stretch,
            height: (bottom - top) * across * down / stretch,
            angle,
        };
        // No corner lies farther out than this sum.
        let is_finite = turned.numbers().iter().map(|number| number.abs()).sum::<f32>().is_finite();
        (is_finite && turned.width > 0.0 && turned.height > 0.0).then(|| turned.regularised())
    }

    /// Source pixels for each network pixel, as the resize really had them.
    fn enlargement(&self, axis: usize) -> f32 {
        self.source[axis] as f32 / self.size[axis] as f32
    }
}
