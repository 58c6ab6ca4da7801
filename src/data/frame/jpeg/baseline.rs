//! The layout of the JPEGs that cameras write. Only these are decoded on the GPU, since only these can be checked there.

use std::ops::Range;

const BASELINE: u8 = 0xc0;
const HUFFMAN_TABLES: u8 = 0xc4;
const FIRST_RESTART: u8 = 0xd0;
const END_OF_IMAGE: u8 = 0xd9;
const START_OF_SCAN: u8 = 0xda;
const QUANTISATION_TABLES: u8 = 0xdb;
const RESTART_INTERVAL: u8 = 0xdd;
const ADOBE: u8 = 0xee;
const COMMENT: u8 = 0xfe;
const MOST_BLOCKS_IN_A_UNIT: u8 = 10;

/// A JPEG of 8-bit grey or YCbCr in one scan, which carries all of its own tables.
pub(crate) struct Baseline<'a> {
    /// The width and the height.
    pub size: [u32; 2],
    /// For each component, its blocks across and down in one unit of the scan.
    pub sampling: Vec<[u8; 2]>,
    /// For each component, the codes of a block's first coefficient and of the others.
    pub codes: Vec<[Code<'a>; 2]>,
    /// The units between two restart markers, or 0 if it has none.
    interval: u32,
    data: &'a [u8],
}

/// A Huffman code.
#[derive(Clone, Copy)]
pub(crate) struct Code<'a> {
    /// The number of words of each length from 1 to 16, which fit in those lengths.
    pub counts: &'a [u8; 16],
    /// At most 256, in the order of their words.
    pub symbols: &'a [u8],
}

/// The coded data between two markers.
#[derive(Debug, PartialEq)]
pub(crate) struct Run {
    pub bytes: Range<usize>,
    pub units: u32,
}

impl<'a> Code<'a> {
    fn split_off(bytes: &mut &'a [u8]) -> Option<Self> {
        let counts: &[u8; 16] = bytes.split_off(..16)?.first_chunk()?;
        let room: u32 = counts.iter().zip((0..16).rev()).map(|(&count, free)| u32::from(count) << free).sum();
        let symbols = bytes.split_off(..counts.iter().map(|&count| usize::from(count)).sum::<usize>())?;
        (room < 1 << 16 && symbols.len() <= 256).then_some(Self { counts, symbols })
    }
}

/// The marker and the body of the segment that `rest` begins with.
fn segment<'a>(rest: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let &[0xff, marker, high, low] = rest.first_chunk()? else { return None };
    Some((marker, rest.split_off(..2 + usize::from(u16::from_be_bytes([high, low])))?.get(4..)?))
}

impl<'a> Baseline<'a> {
    /// `None` for any other kind of file, and for headers that are in any way unusual.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        // Drivers may pad their frames with zeros.
        let bytes = &bytes[..=bytes.iter().rposition(|&byte| byte != 0)?];
        let mut rest = bytes.strip_prefix(&[0xff, 0xd8]).filter(|rest| rest.ends_with(&[0xff, END_OF_IMAGE]))?;
        let (mut frame, mut tables, mut interval) = (None, [[None; 4]; 2], 0);
        let mut quantisers = Vec::new();
        let scan = loop {
            match segment(&mut rest)? {
                (START_OF_SCAN, body) => break body,
                (BASELINE, body) if frame.is_none() => frame = Some(body),
                (HUFFMAN_TABLES, mut body) => {
                    while let Some(&name) = body.split_off_first() {
                        let table = tables.get_mut(usize::from(name >> 4))?.get_mut(usize::from(name & 15))?;
                        *table = Some(Code::split_off(&mut body)?);
                    }
                }
                (RESTART_INTERVAL, &[high, low]) => interval = u16::from_be_bytes([high, low]).into(),
                // Its colours are then not YCbCr, and nvJPEG would convert them all the same.
                (ADOBE, body) if body.get(11) != Some(&1) => return None,
                (QUANTISATION_TABLES, body) if body.len() % 65 == 0 => quantisers.extend(body.iter().step_by(65)),
                (0xe0..=0xef | COMMENT, _) => {}
                _ => return None,
            }
        };
        let (&[8, ref sides @ .., count @ (1 | 3)], components) = frame?.split_first_chunk::<6>()? else {
            return None;
        };
        let [chosen @ .., 0, 63, 0] = scan.strip_prefix(&[count])? else { return None };
        if quantisers.iter().any(|&name: &u8| name > 3) {
            return None;
        }
        let (components, chosen) = (components.as_chunks::<3>().0, chosen.as_chunks::<2>().0);
        if [components.len(), chosen.len()] != [usize::from(count); 2] || components[0][0] == b'R' {
            return None;
        }
        let (mut sampling, mut codes) = (Vec::new(), Vec::new());
        for (&[name, blocks, quantiser], &[same_name, which]) in components.iter().zip(chosen) {
            let blocks = if count == 1 { [1, 1] } else { [blocks >> 4, blocks & 15] };
            // In place of a table that is missing, nvJPEG takes some other without a word.
            if name != same_name
                || !quantisers.contains(&quantiser)
                || !blocks.iter().all(|count| (1..=4).contains(count))
            {
                return None;
            }
            let table = |kind: usize, index: u8| *tables[kind].get(usize::from(index))?;
            sampling.push(blocks);
            codes.push([table(0, which >> 4)?, table(1, which & 15)?]);
        }
        let size = [2, 0].map(|at| u16::from_be_bytes([sides[at], sides[at + 1]]).into());
        let blocks: u8 = sampling.iter().map(|[across, down]| across * down).sum();
        (blocks <= MOST_BLOCKS_IN_A_UNIT).then_some(Self { size, sampling, codes, interval, data: rest })
    }

    fn units(&self) -> u32 {
        let along = |axis: usize| {
            let blocks = self.sampling.iter().fold(1, |most, blocks| blocks[axis].max(most));
            self.size[axis].div_ceil(8 * u32::from(blocks))
        };
        along(0) * along(1)
    }

    /// The number of runs that its data should have.
    pub fn run_count(&self) -> usize {
        if self.interval == 0 { 1 } else { self.units().div_ceil(self.interval) as usize }
    }

    /// Copies the coded data into `plain`, less its markers and the zero that follows each 0xff, and lists its runs.
    /// `None` if the markers are not those that the picture needs. `plain` must be as long as the file.
    pub fn runs(&self, plain: &mut [u8]) -> Option<Vec<Run>> {
        let (mut left, mut rest) = (self.units(), self.data);
        let (mut runs, mut start, mut end) = (Vec::new(), 0, 0);
        while left > 0 {
            let part = rest.split_off(..=memchr::memchr(0xff, rest)?)?;
            plain.get_mut(end..end + part.len())?.copy_from_slice(part);
            end += part.len();
            let marker = *rest.split_off_first()?;
            if marker != 0 {
                let units = if self.interval == 0 { left } else { self.interval.min(left) };
                (left, end) = (left - units, end - 1);
                if marker != if left == 0 { END_OF_IMAGE } else { FIRST_RESTART + (runs.len() % 8) as u8 } {
                    return None;
                }
                runs.push(Run { bytes: std::mem::replace(&mut start, end)..end, units });
            }
        }
        Some(runs)
    }
}

#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_jpeg(data: &[u8]) {
    _ = Baseline::parse(data).map(|jpeg| jpeg.runs(&mut vec![0; data.len()]));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;
    use crate::base::seeded::Random;

    fn noise() -> Vec<u8> {
        let picture = image::RgbImage::from_raw(41, 23, Random::new(1).bytes(41 * 23 * 3));
        super::super::encode(&picture.unwrap(), 90).unwrap()
    }

    #[test]
    fn data_is_one_run_of_all_units_without_its_stuffing() {
        let padded = [noise(), vec![0; 9]].concat();
        let (jpeg, mut plain) = (Baseline::parse(&padded).unwrap(), vec![0; padded.len()]);
        let stuffed = jpeg.data.windows(2).filter(|pair| *pair == [0xff, 0]).count();
        assert!(stuffed > 0 && jpeg.size == [41, 23] && jpeg.sampling == [[1, 1]; 3]);
        let expected = Run { bytes: 0..jpeg.data.len() - stuffed - 2, units: 6 * 3 };
        assert_eq!(jpeg.runs(&mut plain), Some(vec![expected]));
    }

    #[test]
    fn file_that_a_gpu_would_misread_is_left_out() {
        let whole = noise();
        let adobe_rgb = [&whole[..2], b"\xff\xee\0\x0eAdobe\0d\0\0\0\0\0", &whole[2..]].concat();
        assert!(Baseline::parse(&adobe_rgb).is_none() && Baseline::parse(&whole[..whole.len() - 1]).is_none());
        let tables = memchr::memmem::find(&whole, b"\xff\xdb").unwrap();
        assert!(Baseline::parse(&[&whole[..tables], &whole[tables + 69..]].concat()).is_none());
        let restarts = [&whole[..2], b"\xff\xdd\0\x04\0\x06", &whole[2..]].concat();
        assert_eq!(Baseline::parse(&restarts).unwrap().runs(&mut vec![0; restarts.len()]), None);
    }

    proptest! {
        #![proptest_config(crate::data::frame::testing::config(2000))]

        #[test]
        fn changed_headers_never_panic(changes in prop::collection::vec(any::<(Index, u8)>(), 1..4)) {
            let mut jpeg = noise();
            changes.iter().for_each(|(at, byte)| jpeg[at.index(640)] = *byte);
            fuzz_jpeg(&jpeg);
        }
    }
}
