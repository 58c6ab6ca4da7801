//! COCO's run-length form of a mask, as files store it.

use serde::{Deserialize, Serialize};

use super::mask::Mask;
use crate::base::limits;
use crate::{Error, Result};

/// A mask as runs of pixels. Pixels are counted down each column, and then from left to right.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub(crate) struct Rle {
    /// The image's width and height.
    size: [u32; 2],
    /// Where the object begins, ends, begins again and so on. They rise, and their number is even.
    edges: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    /// The height comes first.
    size: [u32; 2],
    counts: Counts,
}

/// The lengths of the runs. The first is of background, and may be 0.
#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a mask's `counts` must be a text or a list of whole numbers")]
enum Counts {
    Compressed(String),
    Plain(Vec<i64>),
}

impl Rle {
    /// The mask that changes between background and object at each of `changes`. Two at one pixel cancel.
    pub fn from_changes(size: [u32; 2], mut changes: Vec<u32>) -> Self {
        changes.sort_unstable();
        let odd = changes.chunk_by(u32::eq).filter(|same| same.len() % 2 == 1);
        let (mut edges, end): (Vec<u32>, _) = (odd.map(|same| same[0]).collect(), size[0] * size[1]);
        edges.retain(|&edge| edge < end);
        edges.extend((edges.len() % 2 == 1).then_some(end));
        Self { size, edges }
    }

    pub fn size(&self) -> [u32; 2] {
        self.size
    }

    /// The start and the end of each run of the object.
    pub fn runs(&self) -> &[[u32; 2]] {
        self.edges.as_chunks().0
    }

    pub fn contains(&self, x: u32, y: u32) -> bool {
        self.edges.partition_point(|&edge| edge <= x * self.size[1] + y) % 2 == 1
    }
}

impl From<&Mask> for Rle {
    fn from(mask: &Mask) -> Self {
        let size = mask.size();
        Self::from_changes(size, mask.changes_downwards().map(|[x, y]| x * size[1] + y).collect())
    }
}

impl From<Rle> for Stored {
    fn from(Rle { size: [width, height], mut edges }: Rle) -> Self {
        edges.extend((edges.last() != Some(&(width * height))).then_some(width * height));
        let starts = [0].into_iter().chain(edges.iter().copied());
        let lengths: Vec<i64> = edges.iter().zip(starts).map(|(end, start)| i64::from(end - start)).collect();
        Self { size: [height, width], counts: Counts::Compressed(compress(&lengths)) }
    }
}

impl TryFrom<Stored> for Rle {
    type Error = Error;

    fn try_from(Stored { size: [height, width], counts }: Stored) -> Result<Self> {
        limits::IMAGE_SIDE.check(width.max(height))?;
        limits::IMAGE_PIXELS.check(width * height)?;
        let lengths = match counts {
            Counts::Plain(lengths) => Some(lengths),
            Counts::Compressed(text) => decompress(&text),
        };
        let mut end = 0u32;
        let mut advance = |length: i64| {
            end = end.checked_add(length.try_into().ok()?)?;
            Some(end)
        };
        match lengths.and_then(|lengths| lengths.into_iter().map(&mut advance).collect()) {
            Some(changes) if end == width * height => Ok(Self::from_changes([width, height], changes)),
            _ => Err(Error::Invalid(format!(
                "a mask's `counts` are not the runs of {height} by {width} pixels that its `size` says"
            ))),
        }
    }
}

/// From the fourth on, a length is stored as its difference from the last run of its own kind.
fn predicted(lengths: &[i64], at: usize) -> i64 {
    if at > 2 { lengths[at - 2] } else { 0 }
}

/// Each number takes five bits a character, lowest first, with its sign in the last of them. A sixth bit says that
/// more follow, and the characters start at `0`.
fn compress(lengths: &[i64]) -> String {
    let mut text = String::new();
    for (at, length) in lengths.iter().enumerate() {
        let mut rest = length - predicted(lengths, at);
        while !(-16..16).contains(&rest) {
            text.push(char::from(b'0' + 32 + (rest & 31) as u8));
            rest >>= 5;
        }
        text.push(char::from(b'0' + (rest & 31) as u8));
    }
    text
}

fn decompress(text: &str) -> Option<Vec<i64>> {
    const MOST_CHARACTERS: usize = 7;
    let mut lengths = Vec::new();
    for number in text.as_bytes().split_inclusive(|&character| character < b'0' + 32) {
        let (last, lower) = number.split_last()?;
        if !(b'0'..b'0' + 32).contains(last)
            || lower.iter().any(|&other| other >= b'0' + 64)
            || number.len() > MOST_CHARACTERS
        {
            return None;
        }
        let top = (i64::from(last - b'0') ^ 16) - 16;
        let stored = lower.iter().rfold(top, |high, low| high << 5 | i64::from((low - b'0') & 31));
        lengths.push(stored.checked_add(predicted(&lengths, lengths.len()))?);
    }
    Some(lengths)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(json: &str) -> serde_json::Result<Rle> {
        serde_json::from_str(json)
    }

    #[test]
    fn mask_is_written_as_pycocotools_writes_it() {
        let all = [0.0, 0.0, 40.0, 50.0].into();
        let wedge = Mask::from_fn([40, 50], &all, |x, y| (3..7).contains(&x) && y > 9 * (x - 3));
        let (empty, full) = (Mask::from_fn([40, 50], &all, |_, _| false), Mask::from_fn([40, 50], &all, |_, _| true));
        for (mask, counts) in [(wedge, "g4a1:G9G9Gfb1"), (empty, "`n1"), (full, "0`n1")] {
            let json = format!(r#"{{"size":[50,40],"counts":"{counts}"}}"#);
            assert_eq!(serde_json::to_string(&Rle::from(&mask)).unwrap(), json);
            assert_eq!(read(&json).unwrap(), Rle::from(&mask));
        }
    }

    #[test]
    fn plain_counts_are_read_and_empty_runs_are_joined() {
        assert_eq!(read(r#"{"size":[2,3],"counts":[1,1,0,2,2]}"#).unwrap().runs(), [[1, 4]]);
    }

    #[test]
    fn counts_that_do_not_fill_the_size_are_refused() {
        for counts in ["[1,2]", "[7,-1]", "[4294967295,7]", r#""7""#, r#""V""#, r#""6~""#, r#""oooooooooooooo0""#] {
            let error = read(&format!(r#"{{"size":[2,3],"counts":{counts}}}"#)).unwrap_err().to_string();
            assert!(error.contains("2 by 3 pixels"), "{counts}: {error}");
        }
        assert!(read(r#"{"size":[30000,30000],"counts":[]}"#).unwrap_err().to_string().contains("limit"));
    }

    proptest! {
        #![proptest_config(crate::data::frame::testing::config(100))]

        #[test]
        fn runs_hold_the_mask_s_pixels_also_after_a_file(
            width in 1..70u32, height in 1..9u32, bits: [u64; 9], corners in prop::array::uniform4(-9.0..70.0f32),
        ) {
            let mask = Mask::from_fn([width, height], &corners.into(), |x, y| bits[y as usize] >> (x % 64) & 1 == 1);
            let runs = read(&serde_json::to_string(&Rle::from(&mask)).unwrap()).unwrap();
            prop_assert!((0..width).all(|x| (0..height).all(|y| runs.contains(x, y) == mask.contains(x, y))));
        }
    }
}
