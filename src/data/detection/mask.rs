//! The pixels of one object, as a bit for each pixel of its box.

use std::fmt;

use super::bounds::SourceBox;

/// A rectangle of whole pixels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Window {
    pub left: u32,
    pub top: u32,
    pub width: u32,
    pub height: u32,
}

impl Window {
    /// The pixels of an image of `size` for which left ≤ x < right and top ≤ y < bottom.
    pub fn inside(bounds: &SourceBox, size: [u32; 2]) -> Self {
        let corners = bounds.corners();
        let [left, top, right, bottom] = [0, 1, 2, 3].map(|at| (corners[at].ceil() as u32).min(size[at % 2]));
        Self { left, top, width: right.saturating_sub(left), height: bottom.saturating_sub(top) }
    }

    pub fn bounds(&self) -> SourceBox {
        [self.left, self.top, self.left + self.width, self.top + self.height].map(|edge| edge as f32).into()
    }

    /// Each row of bits starts a new word.
    pub fn row_words(&self) -> usize {
        self.width.div_ceil(u32::BITS) as usize
    }

    pub fn words(&self) -> usize {
        self.row_words() * self.height as usize
    }

    /// The words of the pixels for which `is_set(x, y)`. A word's lowest bit is its leftmost pixel.
    pub fn pack(self, is_set: impl Fn(u32, u32) -> bool) -> impl Iterator<Item = u32> {
        (0..self.words()).map(move |at| {
            let (row, first) = ((at / self.row_words()) as u32, (at % self.row_words()) as u32 * u32::BITS);
            let bit = |bit: u32| u32::from(is_set(self.left + first + bit, self.top + row)) << bit;
            (0..u32::BITS.min(self.width - first)).map(bit).sum()
        })
    }

    /// The pixels that are set in its packed `words`, as x and y, row by row.
    pub fn set_pixels(self, words: &[u32]) -> impl Iterator<Item = [u32; 2]> {
        let rows = words.chunks(self.row_words().max(1)).zip(self.top..);
        rows.flat_map(move |(row, y)| set_bits(row.iter().copied()).map(move |column| [self.left + column, y]))
    }

    /// Sets one of its pixels in its packed `words`.
    pub fn set(&self, words: &mut [u32], x: u32, y: u32) {
        let (column, row) = (x - self.left, (y - self.top) as usize);
        words[row * self.row_words() + (column / u32::BITS) as usize] |= 1 << (column % u32::BITS);
    }
}

/// Which pixels of the source image belong to one object. The masks of two objects may overlap.
#[derive(Clone, PartialEq, Eq)]
pub struct Mask {
    size: [u32; 2],
    window: Window,
    words: Vec<u32>,
}

impl Mask {
    /// The pixels inside `bounds` for which `is_set(x, y)`, in an image of `size`, as width and height.
    pub fn from_fn(size: [u32; 2], bounds: &SourceBox, is_set: impl Fn(u32, u32) -> bool) -> Self {
        let window = Window::inside(bounds, size);
        Self::packed(size, window, window.pack(is_set).collect())
    }

    /// `words` are those of [`Window::pack`].
    pub(crate) fn packed(size: [u32; 2], window: Window, words: Vec<u32>) -> Self {
        Self { size, window, words }
    }

    /// The pixels of either.
    pub(crate) fn union(a: &Self, b: &Self) -> Self {
        let window = Window::inside(&a.window.bounds().union(&b.window.bounds()), a.size);
        let mut words = vec![0; window.words()];
        a.pixels().chain(b.pixels()).for_each(|[x, y]| window.set(&mut words, x, y));
        Self::packed(a.size, window, words)
    }

    /// Its memory, to be used again.
    pub(crate) fn into_words(self) -> Vec<u32> {
        self.words
    }

    /// The width and height of the image.
    pub fn size(&self) -> [u32; 2] {
        self.size
    }

    /// Whether the pixel in column `x` and row `y` belongs to the object.
    pub fn contains(&self, x: u32, y: u32) -> bool {
        let (column, row) = (x.wrapping_sub(self.window.left), y.wrapping_sub(self.window.top));
        column < self.window.width
            && row < self.window.height
            && self.row(row)[(column / u32::BITS) as usize] >> (column % u32::BITS) & 1 == 1
    }

    /// The number of its pixels. It may be 0.
    pub fn area(&self) -> u64 {
        self.words.iter().map(|word| u64::from(word.count_ones())).sum()
    }

    /// Its pixels as x and y, row by row.
    pub fn pixels(&self) -> impl Iterator<Item = [u32; 2]> {
        self.window.set_pixels(&self.words)
    }

    /// Each pixel that differs from the one above it, as x and y. All around the image is background, so y may
    /// be the image's height.
    pub(super) fn changes_downwards(&self) -> impl Iterator<Item = [u32; 2]> {
        let Window { left, top, height, .. } = self.window;
        let word = move |row: u32, at: usize| if row < height { self.row(row)[at] } else { 0 };
        (0..=height).flat_map(move |row| {
            let changed = (0..self.window.row_words()).map(move |at| word(row, at) ^ word(row.wrapping_sub(1), at));
            set_bits(changed).map(move |column| [left + column, top + row])
        })
    }

    fn row(&self, row: u32) -> &[u32] {
        &self.words[row as usize * self.window.row_words()..][..self.window.row_words()]
    }
}

/// The place of each set bit in a row of words.
fn set_bits(words: impl Iterator<Item = u32>) -> impl Iterator<Item = u32> {
    words.zip(0..).flat_map(|(mut word, at)| {
        std::iter::from_fn(move || {
            let lowest = word.trailing_zeros();
            word &= word.checked_sub(1)?;
            Some(at * u32::BITS + lowest)
        })
    })
}

impl fmt::Debug for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Mask({} of {}x{} pixels)", self.area(), self.size[0], self.size[1])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mask_holds_the_chosen_pixels_that_are_inside_both_box_and_image() {
        let is_set = |x: u32, y: u32| (x + 2 * y).is_multiple_of(3);
        let mask = Mask::from_fn([70, 9], &[1.2, -4.0, 90.0, 5.0].into(), is_set);
        let all = (0..12).flat_map(|y| (0..80).map(move |x| [x, y]));
        let expected: Vec<_> = all.clone().filter(|&[x, y]| (2..70).contains(&x) && y < 5 && is_set(x, y)).collect();
        assert_eq!(mask.pixels().collect::<Vec<_>>(), expected);
        assert_eq!(all.filter(|&[x, y]| mask.contains(x, y)).collect::<Vec<_>>(), expected);
        assert_eq!(mask.area(), expected.len() as u64);
    }

    #[test]
    fn box_with_no_whole_pixel_gives_an_empty_mask() {
        for corners in [[3.1, 1.0, 3.9, 8.0], [8.0, 8.0, 2.0, 2.0], [f32::NAN; 4]] {
            let mask = Mask::from_fn([10, 10], &corners.into(), |_, _| true);
            assert_eq!((mask.area(), mask.pixels().count(), mask.contains(3, 3)), (0, 0, false));
        }
    }
}
