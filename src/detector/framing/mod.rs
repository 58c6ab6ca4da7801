//! What is looked at in a camera's frames: `rotation`, `roi`, `tiles` and `ignore_mask`.

mod ignored;
mod pieces;
mod seams;

use std::path::Path;
use std::sync::Arc;

use crate::data::crop::{Crop, Rotation};
use crate::data::detection::Window;
use crate::{Detection, Error, Result, Settings};
use ignored::IgnoreMask;
pub(super) use seams::Joiner;

/// The share of a tile's side that it has in common with the next tile.
const OVERLAP: f64 = 0.2;

pub(super) struct Framing {
    rotation: Rotation,
    roi: Option<Window>,
    /// Columns and rows.
    tiles: Option<[u32; 2]>,
    ignored: Option<Arc<IgnoreMask>>,
}

impl Framing {
    /// `settings` must be valid. A mask that one of the `others` has read is not read again.
    pub fn new(settings: &Settings, others: &[Self]) -> Result<Self> {
        let open = |path: &Path| {
            let known = others.iter().flat_map(|other| &other.ignored).find(|mask| mask.path == path);
            known.cloned().map_or_else(|| IgnoreMask::open(path).map(Arc::new), Ok)
        };
        Ok(Self {
            rotation: settings.rotation,
            roi: settings.roi.map(|[left, top, width, height]| Window { left, top, width, height }),
            tiles: settings.tiles.filter(|_| settings.crops() > 1),
            ignored: settings.ignore_mask.as_deref().map(open).transpose()?,
        })
    }

    /// All that is looked at in a frame of this size, if the settings fit such a frame.
    pub fn region(&self, frame @ [width, height]: [u32; 2]) -> Result<Crop> {
        let window = self.roi.unwrap_or(Crop::whole(frame).window);
        if window.left + window.width > width || window.top + window.height > height {
            let roi = [window.left, window.top, window.width, window.height];
            return Err(Error::Frame(format!(
                "the roi {roi:?} leaves the {width}x{height} frame\n  give its x, y, width and height in the frame as \
                 it is sent, before any rotation"
            )));
        }
        self.ignored.iter().try_for_each(|mask| mask.check(frame))?;
        Ok(Crop { frame, window, rotation: self.rotation })
    }

    /// The `region` itself, and then its tiles row by row.
    pub fn crops(&self, region: Crop) -> impl Iterator<Item = Crop> + use<> {
        let ([columns, rows], whole) = (self.tiles.unwrap_or_default(), region.window);
        let tile = move |index: u32| {
            let (left, width) = stretch(whole.width, columns, index % columns);
            let (top, height) = stretch(whole.height, rows, index / columns);
            Crop { window: Window { left: whole.left + left, top: whole.top + top, width, height }, ..region }
        };
        [region].into_iter().chain((0..columns * rows).map(tile))
    }

    pub fn ignores(&self, found: &Detection, frame: [u32; 2]) -> bool {
        self.ignored.as_ref().is_some_and(|mask| mask.black_share(&found.bounds, frame) > 0.5)
    }
}

/// The start and the length of one of `count` equal, overlapping stretches that cover `length`.
fn stretch(length: u32, count: u32, index: u32) -> (u32, u32) {
    let side = (f64::from(length) / (f64::from(count) - f64::from(count - 1) * OVERLAP)).ceil() as u32;
    ((length - side) * index / (count - 1).max(1), side)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cameras_share_a_mask_only_if_they_name_the_same_file() -> Result<()> {
        let folder = tempfile::tempdir().unwrap();
        let [shared, own] = ["shared.png", "own.png"].map(|name| {
            let path = folder.path().join(name);
            image::GrayImage::from_pixel(4, 4, [255].into()).save(&path).unwrap();
            Settings { ignore_mask: Some(path), ..Settings::default() }
        });
        let first = [Framing::new(&shared, &[])?];
        let is_shared = |other: Framing| Arc::ptr_eq(first[0].ignored.as_ref().unwrap(), &other.ignored.unwrap());
        assert!(is_shared(Framing::new(&shared, &first)?) && !is_shared(Framing::new(&own, &first)?));
        Ok(())
    }

    #[test]
    fn tiles_cover_any_length_and_overlap_by_a_fifth() {
        for (length, count) in (1..400).chain([3840, 32_768]).flat_map(|length| (1..64).map(move |n| (length, n))) {
            let tiles: Vec<_> = (0..count).map(|index| stretch(length, count, index)).collect();
            let (last, side) = tiles[tiles.len() - 1];
            assert_eq!((tiles[0].0, last + side), (0, length));
            for pair in tiles.windows(2) {
                let shared = f64::from(pair[0].0 + side - pair[1].0);
                assert!((shared - f64::from(side) / 5.0).abs() <= 3.0, "{count} tiles of {length}: {pair:?}");
            }
        }
    }
}
