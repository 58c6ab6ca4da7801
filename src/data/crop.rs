//! A part of a frame, turned upright, and the way between its pixels and the frame's.

use super::detection::{Mask, OrientedBox, SourceBox, Window};

/// The clockwise turn that makes a camera's picture upright.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
pub enum Rotation {
    /// The picture is upright already.
    #[default]
    None,
    /// 90 degrees.
    Quarter,
    /// 180 degrees.
    Half,
    /// 270 degrees.
    ThreeQuarters,
}

impl Rotation {
    pub(crate) const ALL: [Self; 4] = [Self::None, Self::Quarter, Self::Half, Self::ThreeQuarters];

    /// The turn in degrees.
    pub fn degrees(self) -> u32 {
        self as u32 * 90
    }

    pub(crate) fn is_sideways(self) -> bool {
        matches!(self, Self::Quarter | Self::ThreeQuarters)
    }

    /// Takes a pair of x and y from the frame's axes to the upright ones, or back.
    pub(crate) fn swap<T>(self, [x, y]: [T; 2]) -> [T; 2] {
        if self.is_sideways() { [y, x] } else { [x, y] }
    }

    /// For the frame's x and y, whether the upright picture runs against it.
    pub(crate) fn reverses(self) -> [bool; 2] {
        [matches!(self, Self::Half | Self::ThreeQuarters), matches!(self, Self::Quarter | Self::Half)]
    }

    /// A direction in the upright picture, in the frame's axes.
    pub(crate) fn direction_in_frame(self, direction: [f64; 2]) -> [f64; 2] {
        let (along, reverses) = (self.swap(direction), self.reverses());
        [0, 1].map(|axis| if reverses[axis] { -along[axis] } else { along[axis] })
    }
}

/// The picture that a network sees of a frame. Its own pixels are called upright, and the frame's are the source's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Crop {
    /// The frame's width and height.
    pub frame: [u32; 2],
    /// It lies inside the frame, and has at least one pixel.
    pub window: Window,
    pub rotation: Rotation,
}

impl Crop {
    /// The frame as it is.
    pub fn whole(frame @ [width, height]: [u32; 2]) -> Self {
        Self { frame, window: Window { left: 0, top: 0, width, height }, rotation: Rotation::None }
    }

    /// The upright width and height.
    pub fn size(&self) -> [u32; 2] {
        self.rotation.swap([self.window.width, self.window.height])
    }

    /// The source's column and row of the upright picture's first pixel.
    pub fn first_pixel(&self) -> [u32; 2] {
        let (corner, reverses) = (self.corner(), self.rotation.reverses());
        [0, 1].map(|axis| corner[axis] - u32::from(reverses[axis]))
    }

    /// The point of the source that is the upright picture's top left corner.
    fn corner(&self) -> [u32; 2] {
        let (Window { left, top, width, height }, [x, y]) = (self.window, self.rotation.reverses());
        [left + width * u32::from(x), top + height * u32::from(y)]
    }

    pub fn point_to_source(&self, upright: [f64; 2]) -> [f64; 2] {
        let (corner, step) = (self.corner(), self.rotation.direction_in_frame(upright));
        [0, 1].map(|axis| f64::from(corner[axis]) + step[axis])
    }

    pub fn point_to_upright(&self, source: [f64; 2]) -> [f64; 2] {
        let (corner, reverses) = (self.corner().map(f64::from), self.rotation.reverses());
        let along = |axis: usize| (source[axis] - corner[axis]) * if reverses[axis] { -1.0 } else { 1.0 };
        self.rotation.swap([along(0), along(1)])
    }

    pub fn box_to_source(&self, upright: &SourceBox) -> SourceBox {
        moved(upright, |point| self.point_to_source(point), self.rotation.reverses())
    }

    pub fn box_to_upright(&self, source: &SourceBox) -> SourceBox {
        moved(source, |point| self.point_to_upright(point), self.rotation.swap(self.rotation.reverses()))
    }

    /// Whether the object in this box of the source may go on beyond the upright picture's left, top, right and bottom.
    pub fn cut_edges(&self, source: &SourceBox) -> [bool; 4] {
        self.box_to_upright(source).cut_edges(&Self::whole(self.size()).window.bounds())
    }

    pub fn oriented_to_source(&self, upright: OrientedBox) -> OrientedBox {
        let centre = self.point_to_source(upright.centre.map(f64::from)).map(|position| position as f32);
        // A box with a quarter turn more is the same box with its sides swapped.
        let [width, height] = self.rotation.swap([upright.width, upright.height]);
        OrientedBox { centre, width, height, ..upright }
    }

    /// The mask whose upright pixels are the `packed` words of `window`. It takes `words` for its memory.
    pub fn mask_to_source(&self, window: Window, packed: &[u32], mut words: Vec<u32>) -> Mask {
        let source = Window::inside(&self.box_to_source(&window.bounds()), self.frame);
        words.clear();
        if self.rotation == Rotation::None {
            words.extend_from_slice(packed);
        } else {
            let (first, reverses) = (self.first_pixel(), self.rotation.reverses());
            words.resize(source.words(), 0);
            for pixel in window.set_pixels(packed) {
                let along = self.rotation.swap(pixel);
                let [x, y] = [0, 1]
                    .map(|axis| if reverses[axis] { first[axis] - along[axis] } else { first[axis] + along[axis] });
                source.set(&mut words, x, y);
            }
        }
        Mask::packed(self.frame, source, words)
    }
}

/// Moves both corners, which change places along each axis that is `reversed` afterwards.
fn moved(bounds: &SourceBox, to: impl Fn([f64; 2]) -> [f64; 2], reversed: [bool; 2]) -> SourceBox {
    let [left, top, right, bottom] = bounds.corners().map(f64::from);
    let corners = [to([left, top]), to([right, bottom])];
    [0, 1, 2, 3].map(|edge| corners[(edge / 2) ^ usize::from(reversed[edge % 2])][edge % 2] as f32).into()
}

#[cfg(test)]
mod tests {
    use image::{GrayImage, Luma, imageops};

    use super::*;

    #[test]
    fn boxes_and_masks_land_where_turning_a_picture_puts_them() {
        let (window, object) = (Window { left: 3, top: 2, width: 50, height: 41 }, [9.0, 5.0, 45.0, 12.0].into());
        let mask = Mask::from_fn([60, 44], &object, |x, y| (x * x + y) % 3 != 0);
        let picture = GrayImage::from_fn(60, 44, |x, y| Luma([mask.contains(x, y).into()]));
        let part = imageops::crop_imm(&picture, 3, 2, 50, 41).to_image();
        let turned = [imageops::rotate90(&part), imageops::rotate180(&part), imageops::rotate270(&part)];
        for (rotation, upright) in Rotation::ALL.into_iter().zip([part].into_iter().chain(turned)) {
            let crop = Crop { frame: [60, 44], window, rotation };
            assert_eq!(crop.size(), [upright.width(), upright.height()]);
            let seen = Window::inside(&crop.box_to_upright(&object), crop.size());
            let packed: Vec<_> = seen.pack(|x, y| upright[(x, y)] == Luma([1])).collect();
            assert_eq!(crop.mask_to_source(seen, &packed, vec![7; 3]), mask, "{rotation:?}");
            assert_eq!(crop.box_to_source(&crop.box_to_upright(&object)), object);
        }
    }
}
