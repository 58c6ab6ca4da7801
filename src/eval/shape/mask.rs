//! The areas of masks, and the pixels that COCO takes a polygon to cover.

use super::Point;
use crate::base::limits;
use crate::data::detection::Rle;
use crate::{Error, Result};

/// COCO rounds a polygon's edges to a grid that is this many times finer than the pixels.
const FINE: i64 = 5;
/// The most times that the polygons of one file may cross a column of pixels. Each crossing takes memory.
const MOST_CROSSINGS: u64 = 1 << 28;

pub fn area(mask: &Rle) -> u64 {
    mask.runs().iter().map(|[start, end]| u64::from(end - start)).sum()
}

/// The number of pixels that are in both. Masks of pictures that differ in size share none.
pub fn shared_area(a: &Rle, b: &Rle) -> u64 {
    let (mut runs, mut shared) = ([a.runs(), b.runs()], 0);
    while let ([one, ..], [other, ..]) = (runs[0], runs[1]) {
        shared += u64::from(one[1].min(other[1]).saturating_sub(one[0].max(other[0])));
        let first_to_end = usize::from(other[1] < one[1]);
        runs[first_to_end] = &runs[first_to_end][1..];
    }
    if a.size() == b.size() { shared } else { 0 }
}

/// Two opposite corners of the box around each run.
pub(super) fn extremes(mask: &Rle) -> Vec<Point> {
    let height = mask.size()[1];
    let around = |&[start, end]: &[u32; 2]| {
        let (left, right) = (start / height, (end - 1) / height + 1);
        let (top, bottom) = if right == left + 1 { (start % height, (end - 1) % height + 1) } else { (0, height) };
        [[left, top], [right, bottom]].map(|corner| corner.map(f64::from))
    };
    mask.runs().iter().flat_map(around).collect()
}

/// Turns the polygons of one file into masks, with the very pixels that pycocotools gives them.
#[derive(Default)]
pub struct Filler {
    crossings: u64,
}

impl Filler {
    /// The pixels that any of `polygons` covers, in a picture of `size`, as width and height.
    pub fn fill(&mut self, polygons: &[Vec<Point>], size: [u32; 2]) -> Result<Rle> {
        limits::IMAGE_SIDE.check(size[0].max(size[1]))?;
        limits::IMAGE_PIXELS.check(size[0] * size[1])?;
        let mut runs = Vec::new();
        for polygon in polygons {
            let fine = |point: &Point| point.map(|axis| i64::from((axis * FINE as f64 + 0.5) as i32));
            let corners: Vec<_> = polygon.iter().map(fine).collect();
            let edges = corners.iter().zip(corners.iter().cycle().skip(1));
            let changes: Vec<u32> = (edges.flat_map(|(&from, &to)| crossings(from, to, size)))
                .take((MOST_CROSSINGS + 1 - self.crossings) as usize)
                .collect();
            self.crossings += changes.len() as u64;
            if self.crossings > MOST_CROSSINGS {
                return Err(Error::Invalid(format!("its polygons are over {MOST_CROSSINGS} pixels wide in all")));
            }
            runs.extend_from_slice(Rle::from_changes(size, changes).runs());
        }
        runs.sort_unstable();
        runs.dedup_by(|next, joined| {
            let touches = next[0] <= joined[1];
            joined[1] = if touches { joined[1].max(next[1]) } else { joined[1] };
            touches
        });
        Ok(Rle::from_changes(size, runs.into_flattened()))
    }
}

/// For each column of pixels whose middle the edge crosses, the first pixel below the edge.
fn crossings(from: [i64; 2], to: [i64; 2], [width, height]: [u32; 2]) -> impl Iterator<Item = u32> {
    // The edge is rounded along its longer axis, starting from its lower end on that axis.
    let long = usize::from((to[1] - from[1]).abs() > (to[0] - from[0]).abs());
    let (start, end) = if from[long] <= to[long] { (from, to) } else { (to, from) };
    let length = end[long] - start[long];
    let slope = (end[1 - long] - start[1 - long]) as f64 / length as f64;
    let across = move |step: i64| (start[1 - long] as f64 + slope * step as f64 + 0.5) as i64;
    // A pixel's middle lies just after its third fine column or row.
    let first_after = |fine: i64, most: u32| (fine + FINE / 2).div_euclid(FINE).clamp(0, most.into());
    (first_after(from[0].min(to[0]), width)..first_after(from[0].max(to[0]), width)).map(move |column| {
        let middle = column * FINE + FINE / 2;
        let fine_row = match long {
            0 => across(middle - start[0]).min(across(middle + 1 - start[0])),
            _ => start[1] + last_step(length, |step| (across(step) > middle) == (start[0] > middle)),
        };
        (column * i64::from(height) + first_after(fine_row, height)) as u32
    })
}

/// The last step that `holds`, given that step 0 does, step `length` does not, and it changes only once.
fn last_step(length: i64, holds: impl Fn(i64) -> bool) -> i64 {
    let (mut low, mut high) = (0, length);
    while high - low > 1 {
        let middle = low.midpoint(high);
        *(if holds(middle) { &mut low } else { &mut high }) = middle;
    }
    low
}
