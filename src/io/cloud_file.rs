//! Reads point clouds from files: PCL's `.pcd`, and the bare floats of KITTI's and nuScenes' `.bin`.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Once;

use super::bag::extension_is;
use super::messages::{PointCloud2, PointField};
use crate::base::{files, limits};
use crate::data::cloud::{Cloud, Field, Layout};
use crate::{Error, Result};

pub(crate) const NOT_A_CLOUD: &str = "a lidar model reads .pcd and .bin files and bags, and this is none of them";

pub(crate) fn is_cloud_file(path: &Path) -> bool {
    extension_is(path, &["pcd", "bin"])
}

pub(crate) fn open(path: &Path) -> Result<Cloud> {
    let bytes = files::read(path, limits::MESSAGE_BYTES)?;
    let cloud = match files::failed_download(&bytes) {
        Some(problem) => Err(invalid(problem)),
        None if extension_is(path, &["pcd"]) => pcd(&bytes),
        None => bare_floats(bytes),
    };
    cloud.map_err(|error| error.in_file(path))
}

fn invalid(problem: impl Into<String>) -> Error {
    Error::Invalid(problem.into())
}

/// Nothing in such a file says how long a point is. nuScenes' fifth float is the number of the laser, and in KITTI's
/// files of four, every fifth float is never always whole.
fn bare_floats(bytes: Vec<u8>) -> Result<Cloud> {
    static SAID: Once = Once::new();
    let numbers = || bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
    let is_laser = |number: f32| number.fract() == 0.0 && (0.0..256.0).contains(&number);
    let has_lasers = bytes.len().is_multiple_of(20)
        && numbers().skip(4).step_by(5).all(is_laser)
        && (!bytes.len().is_multiple_of(16) || numbers().step_by(5).any(|x| x.fract() != 0.0));
    let floats = match has_lasers {
        true => 5,
        false if bytes.len().is_multiple_of(16) => 4,
        false => {
            return Err(invalid(format!(
                "its {} bytes are not whole points of four floats, as KITTI's are",
                bytes.len()
            )));
        }
    };
    if has_lasers {
        SAID.call_once(|| {
            tracing::info!("reading points of five floats, as nuScenes has, where each fifth is a laser's number")
        });
    }
    let layout = Layout::of_floats(bytes.len() / 4 / floats, floats as u32)?;
    Cloud::new(bytes, layout)
}

/// Each line's words by its first, up to the line `DATA`. `rest` is left at the data.
fn header<'a>(rest: &mut &'a [u8]) -> Result<HashMap<&'a str, Vec<&'a str>>> {
    let mut lines = HashMap::new();
    while !lines.contains_key("DATA") {
        let line = memchr::memchr(b'\n', rest).and_then(|end| rest.split_off(..=end)).filter(|_| lines.len() < 100);
        let line = line.ok_or_else(|| invalid("this is not a PCD file: no header ends in a line `DATA`"))?;
        let mut words = str::from_utf8(line).unwrap_or("#").split_whitespace();
        lines.extend(words.next().map(|first| (first, words.collect())));
    }
    Ok(lines)
}

fn pcd(mut data: &[u8]) -> Result<Cloud> {
    let lines = header(&mut data)?;
    let word = |line: &str, at: usize| {
        lines
            .get(line)
            .and_then(|words| words.get(at))
            .ok_or_else(|| invalid(format!("its header's `{line}` is missing or short")))
    };
    let number = |line: &str, at: usize| {
        let text = word(line, at)?;
        text.parse::<u32>()
            .map_err(|_| invalid(format!("its header's `{line}` has `{text:.32}`, which is not a count")))
    };
    // A span is a field's first byte in a point, its bytes there, and its first column in a line of text.
    let (mut fields, mut spans, mut step, mut columns) = (Vec::new(), Vec::new(), 0, 0);
    for (at, name) in lines.get("FIELDS").into_iter().flatten().enumerate() {
        let (size, count) = (number("SIZE", at)?, if lines.contains_key("COUNT") { number("COUNT", at)? } else { 1 });
        let kinds = [("I", 1), ("U", 1), ("I", 2), ("U", 2), ("I", 4), ("U", 4), ("F", 4), ("F", 8)];
        let stated = (*word("TYPE", at)?, size);
        let datatype = kinds.iter().position(|kind| *kind == stated).map_or(0, |index| index as u8 + 1);
        let bytes = u64::from(size.max(1)) * u64::from(count);
        limits::POINT_BYTES.check(step as u64 + bytes)?;
        fields.extend((count > 0).then(|| PointField { name: (*name).into(), offset: step as u32, datatype, count }));
        spans.push((step, bytes as usize, columns));
        (step, columns) = (step + bytes as usize, columns + count as usize);
    }
    let count = u64::from(number("WIDTH", 0)?) * u64::from(number("HEIGHT", 0)?);
    limits::POINTS.check(count)?;
    let (count, length) = (count as usize, count as usize * step);
    limits::MESSAGE_BYTES.check(length)?;
    let message =
        PointCloud2 { width: count as u32, height: 1, fields, point_step: step as u32, ..PointCloud2::default() };
    let layout = message.layout()?;
    match *word("DATA", 0)? {
        "binary" => Cloud::new(data.to_vec(), layout),
        "binary_compressed" => {
            let sizes =
                data.split_off(..8).map(|sizes| [0, 1].map(|at| u32::from_le_bytes(sizes.as_chunks().0[at]) as usize));
            let packed = sizes.filter(|sizes| sizes[1] == length).and_then(|sizes| data.get(..sizes[0]));
            let unpacked = packed.and_then(|packed| unpack_lzf(packed, length));
            let unpacked = unpacked.ok_or_else(|| invalid("its compressed points are cut off or damaged"))?;
            // There each field's values lie together.
            let mut points = vec![0; length];
            for &(offset, bytes, _) in spans.iter().filter(|(_, bytes, _)| *bytes > 0) {
                let values = unpacked[offset * count..].chunks_exact(bytes);
                points
                    .chunks_exact_mut(step)
                    .zip(values)
                    .for_each(|(point, value)| point[offset..][..bytes].copy_from_slice(value));
            }
            Cloud::new(points, layout)
        }
        "ascii" => {
            let column = |field: Field| {
                spans.iter().rfind(|span| field.bytes().is_some() && span.0 == field.offset as usize).map(|span| span.2)
            };
            text_points(&String::from_utf8_lossy(data), layout.fields.map(column), count)
        }
        other => Err(invalid(format!("its DATA is `{other:.32}`, not ascii, binary or binary_compressed"))),
    }
}

/// LZF is a series of runs that are either spelt out or repeat earlier bytes. They must come to this `length`.
fn unpack_lzf(mut packed: &[u8], length: usize) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(&lead) = packed.split_off_first().filter(|_| bytes.len() <= length) {
        let (mut count, low) = (usize::from(lead >> 5), usize::from(lead & 31));
        if count == 0 {
            bytes.extend_from_slice(packed.split_off(..=low)?);
            continue;
        }
        count += if count == 7 { usize::from(*packed.split_off_first()?) } else { 0 };
        let start = bytes.len().checked_sub((low << 8) + usize::from(*packed.split_off_first()?) + 1)?;
        (start..start + count + 2).for_each(|at| bytes.push(bytes[at]));
    }
    (bytes.len() == length).then_some(bytes)
}

/// `columns` are the places in a line of x, y, z and the intensity.
fn text_points(text: &str, columns: [Option<usize>; 4], count: usize) -> Result<Cloud> {
    let point = |(number, line): (usize, &str)| {
        let read = |column: Option<usize>| column.map_or(Some(0.0), |at| line.split_whitespace().nth(at)?.parse().ok());
        match columns.map(read) {
            [Some(x), Some(y), Some(z), Some(intensity)] => Ok([x, y, z, intensity]),
            _ => Err(invalid(format!("its point {number} is cut off, or holds a word that is no number"))),
        }
    };
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    let points: Vec<_> = lines.take(count + 1).enumerate().map(point).collect::<Result<_>>()?;
    if points.len() != count {
        let found = if points.len() < count { "fewer" } else { "more" };
        return Err(invalid(format!("its header states {count} points, and it has {found}")));
    }
    Cloud::of_points(&points).map(|cloud| if columns[3].is_some() { cloud } else { cloud.without_intensity() })
}

#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_cloud_file(data: &[u8]) {
    for cloud in [pcd(data), bare_floats(data.to_vec())].into_iter().flatten() {
        (0..cloud.layout().count).for_each(|index| _ = cloud.point(index));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    proptest! {
        #![proptest_config(crate::data::frame::testing::config(3000))]

        #[test]
        fn changed_files_never_panic(
            form in prop::sample::select(&["ascii\n1 2 3 4 5\n", "binary\n123456789012345", "binary_compressed\n\x0f\0\0\0\x0e\0\0\0\x0d12345678901234"]),
            changes in prop::collection::vec((any::<Index>(), prop::sample::select(&b"0189 \nFUx\xe0"[..])), 0..3),
        ) {
            let header = "FIELDS x y z intensity\nSIZE 4 4 4 1\nTYPE F F F U\nCOUNT 1 1 1 2\nWIDTH 1\nHEIGHT 1\nDATA ";
            let mut file = [header, form].concat().into_bytes();
            prop_assert!(super::pcd(&file).is_ok());
            changes.iter().for_each(|(at, byte)| *at.get_mut(&mut file) = *byte);
            super::fuzz_cloud_file(&file);
        }
    }
}
