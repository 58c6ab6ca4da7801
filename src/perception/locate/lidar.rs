//! Tells an object's returns from the others in its box, and so finds its range.
//!
//! A box holds layers at several ranges: what stands in front, the object, and the background. The object's is
//! the layer that fills the box, that ends where the box ends, and at whose range the box has its class's height.

use nalgebra::Vector3;

use super::sweep::{RANGES, Return, Returns, Sweep};
use super::{Camera, Position, Unlocated};
use crate::base::statistics::percentile;
use crate::settings::ClassSizes;
use crate::{Detection, SourceBox};

/// Ranges are counted in bins of about 1%, which are the leading bits of an `f32`.
const BIN_SHIFT: u32 = 17;
const FIRST_BIN: u32 = RANGES.start.to_bits() >> BIN_SHIFT;
const BINS: usize = ((RANGES.end.to_bits() >> BIN_SHIFT) - FIRST_BIN) as usize;

/// A layer's depth, as a share of the object's diagonal, and the least in metres.
const LAYER_SHARE: f32 = 0.3;
const LEAST_LAYER: f32 = 0.5;
/// The surroundings of a box lie between these multiples of its size. The gap allows for a box that is too tight.
const SURROUNDINGS: std::ops::Range<f32> = 1.1..2.0;
/// How much more the top of a box counts than its middle, since what stands in front mostly hides the foot.
const TOP_WEIGHT: f32 = 0.7;
/// The standard deviation of the logarithm of an object's height over its class's.
const HEIGHT_NOISE: f32 = 0.25;
/// What a layer keeps of its score however wrong its height is: the object may be a child, or half hidden.
const ANY_HEIGHT: f32 = 0.1;
/// A layer that scores more than this share of the best casts doubt on it.
const RIVAL_SHARE: f32 = 0.3;
/// The least standard deviation of a range, in metres and as a share of it.
const LEAST_NOISE: f32 = 0.05;
const RANGE_NOISE: f32 = 0.01;

fn bin(range: f32) -> usize {
    ((range.to_bits() >> BIN_SHIFT).saturating_sub(FIRST_BIN) as usize).min(BINS - 1)
}

fn start_of(bin: usize) -> f32 {
    f32::from_bits((bin as u32 + FIRST_BIN) << BIN_SHIFT)
}

/// The returns of one bin, or of one layer.
#[derive(Clone, Copy, Default)]
struct Tally {
    inside: u32,
    /// Of those inside, by how likely their places are to be on the object.
    weight: f32,
    around: u32,
}

/// What is known of an object before its returns are looked at.
struct Expected {
    /// The box's width and height at a range of one metre.
    extent: [f32; 2],
    size: Option<[f64; 3]>,
    /// Whether the image's edge hides its top or its foot, so that it may be nearer than its box suggests.
    is_cut_off: bool,
}

impl Expected {
    fn layer_depth(&self, range: f32) -> f32 {
        let diagonal = self.size.map_or(self.extent[0] * range, |[length, width, _]| length.hypot(width) as f32);
        (LAYER_SHARE * diagonal).max(LEAST_LAYER)
    }

    fn range_by_height(&self) -> Option<f32> {
        self.size.map(|[_, _, height]| height as f32 / self.extent[1]).filter(|range| range.is_finite())
    }

    fn likelihood(&self, range: f32) -> f32 {
        let Some(by_height) = self.range_by_height() else { return 1.0 };
        let excess = (range / by_height).ln() / HEIGHT_NOISE;
        let excess = if self.is_cut_off { excess.max(0.0) } else { excess };
        ANY_HEIGHT + (-excess * excess / 2.0).exp()
    }
}

struct Layer {
    bins: std::ops::Range<usize>,
    score: f32,
}

/// The returns in and around one box. It keeps its buffers from box to box.
struct Histogram {
    bins: [Tally; BINS],
    /// The range of each return inside.
    ranges: Vec<f32>,
    layers: Vec<Layer>,
}

impl Histogram {
    /// `downward` is the direction in the image that is down in the world.
    fn count(&mut self, found: &Detection, returns: &Returns, downward: [f32; 2]) {
        self.bins.fill(Tally::default());
        self.ranges.clear();
        let [middle_x, middle_y] = found.bounds.centre();
        let (half_x, half_y) = (found.bounds.width() / 2.0, found.bounds.height() / 2.0);
        let (reach_x, reach_y) = (half_x * SURROUNDINGS.end, half_y * SURROUNDINGS.end);
        let (per_x, per_y) = (half_x.recip(), half_y.recip());
        for row in returns.near([middle_x - reach_x, middle_y - reach_y, middle_x + reach_x, middle_y + reach_y]) {
            for &Return { x, y, range } in row {
                let (across, down) = ((x - middle_x) * per_x, (y - middle_y) * per_y);
                let (out, tally) = (across.abs().max(down.abs()), &mut self.bins[bin(range)]);
                if out >= 1.0 {
                    tally.around += u32::from(SURROUNDINGS.contains(&out));
                    continue;
                }
                tally.weight += match (&found.mask, &found.oriented) {
                    (Some(mask), _) if mask.contains(x as u32, y as u32) => 1.0,
                    (None, Some(turned)) if turned.contains(x, y) => 1.0,
                    (None, None) => {
                        let low = across * downward[0] + down * downward[1];
                        (1.0 - across * across) * (1.0 - down * down) * (1.0 - TOP_WEIGHT * low)
                    }
                    _ => continue,
                };
                tally.inside += 1;
                self.ranges.push(range);
            }
        }
    }

    /// Scores the layer that begins at each bin that has a return.
    fn find_layers(&mut self, expected: &Expected) {
        self.layers.clear();
        for first in (0..BINS).filter(|&first| self.bins[first].inside > 0) {
            let (near, depth) = (start_of(first), expected.layer_depth(start_of(first)));
            let bins = first..bin(near + depth) + 1;
            let Tally { inside, weight, around } = self.bins[bins.clone()].iter().fold(Tally::default(), |a, b| {
                Tally { inside: a.inside + b.inside, weight: a.weight + b.weight, around: a.around + b.around }
            });
            // A wall, a hedge or a pole goes on outside the box.
            let contained = inside as f32 / (inside + 2 * around) as f32;
            let score = weight * contained.powi(2) * expected.likelihood(near + depth / 2.0);
            self.layers.push(Layer { bins, score });
        }
    }

    /// The median range of the best layer, and its standard deviation.
    fn range(&mut self) -> Option<(f32, f32)> {
        let by_score = |a: &&Layer, b: &&Layer| a.score.total_cmp(&b.score);
        let best = self.layers.iter().max_by(by_score)?;
        self.ranges.retain(|range| best.bins.contains(&bin(*range)));
        let range = percentile(&mut self.ranges, 50)?;
        let variance = self.ranges.iter().map(|other| f64::from(other - range).powi(2)).sum::<f64>();
        let spread = (variance / self.ranges.len() as f64).sqrt() as f32;

        let apart = |layer: &&Layer| layer.bins.end <= best.bins.start || layer.bins.start >= best.bins.end;
        let rival = self.layers.iter().filter(apart).max_by(by_score);
        let doubt = rival.filter(|rival| rival.score > RIVAL_SHARE * best.score).map_or(0.0, |rival| {
            (start_of(rival.bins.start) - start_of(best.bins.start)) * rival.score / (rival.score + best.score)
        });
        Some((range, spread.hypot(doubt).max(LEAST_NOISE).max(RANGE_NOISE * range)))
    }
}

/// A box and its best layer.
struct Measured {
    bounds: SourceBox,
    /// The same in the upright picture.
    upright: SourceBox,
    ray: Vector3<f64>,
    range: f32,
    deviation: f32,
    expected: Expected,
}

impl Measured {
    /// A lidar may not see past an object that the camera does see past. A box that lies mostly within a nearer one
    /// and has its range may then have no returns of its own. This is how much further away its height then puts it.
    fn doubt_behind(&self, other: &Self) -> f32 {
        let (own, front) = (&self.upright, &other.upright);
        let shared = own.intersection(front);
        let covered = shared.width().max(0.0) * shared.height().max(0.0);
        let is_hidden = covered > own.width() * own.height() / 2.0
            && front.bottom > own.bottom
            && (self.range - other.range).abs() < self.expected.layer_depth(self.range);
        let by_height = self.expected.range_by_height().filter(|_| is_hidden && !self.expected.is_cut_off);
        by_height.map_or(0.0, |range| range - self.range)
    }
}

impl Camera {
    /// Puts each object on the ray through its box's centre, at the median range of its own returns.
    ///
    /// Where a detection has a mask or an oriented box, only the returns inside that count.
    pub fn locate_in_sweep(
        &self,
        detections: &[Detection],
        sweep: &Sweep<'_>,
        sizes: &ClassSizes,
    ) -> Vec<Result<Position, Unlocated>> {
        if detections.is_empty() {
            return Vec::new();
        }
        let returns = sweep.project(self);
        let downward = self.region.rotation.direction_in_frame([0.0, 1.0]).map(|part| part as f32);
        let mut histogram = Histogram { bins: [Tally::default(); BINS], ranges: Vec::new(), layers: Vec::new() };
        let measure = |found: &Detection| {
            let [x, y] = found.bounds.centre().map(f64::from);
            let (ray, [_, top, _, bottom]) = (self.ray(x, y)?, self.region.cut_edges(&found.bounds));
            let extent = self.extent(&found.bounds, ray)?.map(|side| side as f32);
            let expected = Expected { extent, size: sizes.get(&found.class), is_cut_off: top || bottom };
            histogram.count(found, &returns, downward);
            histogram.find_layers(&expected);
            let (range, deviation) = histogram.range().ok_or(Unlocated::NoReturns)?;
            let upright = self.region.box_to_upright(&found.bounds);
            Ok(Measured { bounds: found.bounds, upright, ray, range, deviation, expected })
        };
        let all: Vec<Result<_, Unlocated>> = detections.iter().map(measure).collect();
        let locate = |one: &Result<Measured, Unlocated>| {
            let one = one.as_ref().map_err(Clone::clone)?;
            let deviation = all.iter().flatten().map(|other| one.doubt_behind(other)).fold(one.deviation, f32::max);
            self.on_ray(&one.bounds, one.ray * f64::from(one.range), deviation.into())
        };
        all.iter().map(locate).collect()
    }
}
