//! Picks a bounded number of frames, evenly over the inputs, and sets some aside for `quantize` to compare on.
//!
//! The inputs are read once for each use, so memory does not grow with their length.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::progress::{Stage, without_log};
use crate::io::media::{Media, Selection};
use crate::io::picture::Picture;
use crate::{Error, Image, Result};

/// One of this many picked frames is set aside.
const FRAMES_PER_COMPARED: usize = 5;
/// A camera whose every frame is bad would bury all else.
const MAX_WARNINGS: u64 = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Calibrating,
    Comparing,
    Ranking,
}

pub(crate) struct Sample<'a> {
    inputs: &'a [PathBuf],
    selection: &'a Selection,
    /// The inputs as they were opened, until they are first read.
    unread: Option<Media>,
    /// By the frame's place among all frames.
    picks: BTreeMap<u64, Purpose>,
    /// Picked frames, and parts of inputs, that could not be read.
    pub rejected: u64,
}

impl<'a> Sample<'a> {
    /// `media` is `inputs`, opened with `selection`.
    pub fn new(media: Media, inputs: &'a [PathBuf], selection: &'a Selection, most: u64) -> Result<Self> {
        let total = match media.total() {
            Some(total) => total,
            None => {
                tracing::info!("counting the frames");
                without_log(|| Media::open(inputs, selection))?.flatten().count() as u64
            }
        };
        Ok(Self { inputs, selection, unread: Some(media), picks: pick(total, most), rejected: 0 })
    }

    /// All the picked frames, in memory.
    pub(super) fn decode_all(&mut self) -> Result<Vec<Picture>> {
        self.picks.values_mut().for_each(|purpose| *purpose = Purpose::Ranking);
        let mut pictures = Vec::new();
        self.read(Purpose::Ranking, |picture| {
            pictures.push(picture);
            Ok(())
        })?;
        Ok(pictures)
    }

    pub(super) fn count(&self, purpose: Purpose) -> usize {
        self.picks.values().filter(|&&own| own == purpose).count()
    }

    /// Gives `each` the frames that were picked for `purpose`, in order.
    pub(super) fn read(&mut self, purpose: Purpose, mut each: impl FnMut(Picture) -> Result<()>) -> Result<()> {
        let is_first_reading = self.unread.is_some();
        let media = self.unread.take().map_or_else(|| without_log(|| Media::open(self.inputs, self.selection)), Ok)?;
        let doing = match purpose {
            Purpose::Calibrating => "calibrating",
            Purpose::Comparing => "comparing with the original",
            Purpose::Ranking => "trying recipes",
        };
        let count = self.count(purpose);
        let mut stage = Stage::start(format!("{doing} on {count} frames"), count);
        let mut places = 0..;
        for input in media {
            let decoded = match input {
                Ok(input) if places.next().and_then(|place| self.picks.get(&place)) == Some(&purpose) => {
                    stage.advance();
                    input.decode(Image::decode)
                }
                Err(error) if is_first_reading => Err(error),
                _ => continue,
            };
            match decoded {
                Ok((_, picture)) => each(picture)?,
                Err(error @ Error::Missing { .. }) => return Err(error),
                Err(error) => {
                    self.rejected += 1;
                    if self.rejected <= MAX_WARNINGS {
                        stage.suspend(|| tracing::warn!("{error}"));
                    }
                }
            }
        }
        Ok(())
    }
}

/// One frame from each of up to `most` equal stretches of `total` frames. Both choices are seeded and not regular,
/// since a regular step through a bag whose cameras take turns can land on one camera alone.
fn pick(total: u64, most: u64) -> BTreeMap<u64, Purpose> {
    let (count, mut random) = (total.min(most), fastrand::Rng::with_seed(0));
    let start = |stretch: u64| (u128::from(stretch) * u128::from(total) / u128::from(count)) as u64;
    let mut within = |stretch: u64| random.u64(start(stretch)..start(stretch + 1));
    let mut picks: Vec<_> = (0..count).map(|stretch| (within(stretch), Purpose::Calibrating)).collect();
    for run in picks.chunks_mut(FRAMES_PER_COMPARED).filter(|run| run.len() > 1) {
        run[random.usize(..run.len())].1 = Purpose::Comparing;
    }
    picks.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places(picks: &BTreeMap<u64, Purpose>, purpose: Purpose) -> Vec<u64> {
        picks.iter().filter(|(_, own)| **own == purpose).map(|(place, _)| *place).collect()
    }

    #[test]
    fn long_input_gives_one_frame_from_each_stretch() {
        for total in [200_000, u64::MAX / 200 * 200] {
            let stretches: Vec<u64> = pick(total, 200).keys().map(|place| place / (total / 200)).collect();
            assert_eq!(stretches, Vec::from_iter(0..200));
        }
    }

    #[test]
    fn short_input_is_used_whole_and_a_fifth_is_set_aside() {
        for (total, compared) in [(0, 0), (1, 0), (2, 1), (6, 1), (50, 10)] {
            let picks = pick(total, 200);
            assert_eq!((picks.len() as u64, places(&picks, Purpose::Comparing).len()), (total, compared));
        }
    }

    #[test]
    fn cameras_that_take_turns_all_serve_both_purposes() {
        for (cameras, total) in [(2, 400), (4, 80_000), (5, 200)] {
            for purpose in [Purpose::Calibrating, Purpose::Comparing] {
                let places = places(&pick(total, 200), purpose);
                assert!((0..cameras).all(|camera| places.iter().any(|place| place % cameras == camera)));
            }
        }
    }
}
