//! Keeps a camera's latest depth images or sweeps, and says which of them belongs to a frame.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{DepthImage, Unlocated};
use crate::io::messages::Header;

/// The furthest that a scan's stamp may be from its frame's. A lidar at 5 Hz always has a sweep so near.
pub(super) const DEPTH_TOLERANCE_NS: u64 = 25_000_000;
pub(super) const SWEEP_TOLERANCE_NS: u64 = 100_000_000;
/// Where the stamps never agree exactly, a depth image this near is taken without waiting for a nearer.
const NEAR_NS: u64 = 15_000_000;
/// How many scans are kept for frames that are yet to come.
const BACKLOG: usize = 64;
const BACKLOG_BYTES: usize = 256 << 20;

/// The ranges that a sensor measured at one time.
#[derive(Debug)]
pub(super) enum Ranges {
    Depth(Result<DepthImage<'static>, Unlocated>),
    Points(Arc<Vec<[f32; 3]>>),
}

#[derive(Debug)]
pub(super) struct Scan {
    pub header: Header,
    pub ranges: Ranges,
    /// The stamp of the last frame that it served.
    served_ns: Option<i64>,
}

impl Scan {
    fn stamp_ns(&self) -> i64 {
        self.header.stamp.ns()
    }

    fn bytes(&self) -> usize {
        match &self.ranges {
            Ranges::Depth(image) => image.as_ref().map_or(0, DepthImage::bytes),
            Ranges::Points(points) => size_of_val(points.as_slice()),
        }
    }
}

/// The scans of one topic, in the order of their stamps.
#[derive(Debug, Default)]
pub(super) struct Scans {
    scans: VecDeque<Scan>,
    /// Whether the last pair had the very same stamp, so that the next is worth waiting for.
    synchronised: bool,
    /// The least time from one scan to the next.
    period_ns: Option<u64>,
    /// Whether the scans' time has jumped back, and the frames' has yet to.
    has_jumped: bool,
}

impl Scans {
    /// `last_frame_ns` is the stamp of the camera's latest frame.
    pub fn push(&mut self, header: Header, ranges: Ranges, last_frame_ns: Option<i64>) {
        let scan = Scan { header, ranges, served_ns: None };
        match self.scans.back().map(|newest| scan.stamp_ns() - newest.stamp_ns()) {
            Some(..0) => *self = Self { has_jumped: true, ..Self::default() },
            Some(0) => drop(self.scans.pop_back()),
            Some(step) => self.period_ns = Some(self.period_ns.unwrap_or(u64::MAX).min(step as u64)),
            None => {}
        }
        self.synchronised |= last_frame_ns == Some(scan.stamp_ns());
        self.scans.push_back(scan);
        let is_full = |scans: &VecDeque<Scan>| scans.iter().map(Scan::bytes).sum::<usize>() > BACKLOG_BYTES;
        while self.scans.len() > BACKLOG || (self.scans.len() > 1 && is_full(&self.scans)) {
            self.scans.pop_front();
        }
    }

    /// Takes the news that the frames' time has jumped back, and forgets the scans from before that.
    pub fn restart(&mut self) {
        if !std::mem::take(&mut self.has_jumped) {
            *self = Self::default();
        }
    }

    /// The scan for a frame. Where the stamps stand still they cannot show its age, so it serves only one.
    pub fn nearest(&self, stamp_ns: i64) -> Option<&Scan> {
        let gap = |scan: &&Scan| scan.stamp_ns().abs_diff(stamp_ns);
        let nearest = self.scans.iter().min_by_key(gap)?;
        let tolerance = match nearest.ranges {
            Ranges::Depth(_) => DEPTH_TOLERANCE_NS,
            Ranges::Points(_) => SWEEP_TOLERANCE_NS,
        };
        (gap(&nearest) <= tolerance && nearest.served_ns != Some(stamp_ns)).then_some(nearest)
    }

    /// Whether a frame that has this stamp has had its scan already.
    pub fn has_served(&self, stamp_ns: i64) -> bool {
        self.scans.iter().any(|scan| scan.served_ns == Some(stamp_ns))
    }

    /// Whether a frame has a scan, and no nearer one is worth waiting for.
    pub fn is_settled(&self, stamp_ns: i64) -> bool {
        self.nearest(stamp_ns).is_some_and(|nearest| {
            let gap = nearest.stamp_ns().abs_diff(stamp_ns);
            let is_near = match nearest.ranges {
                Ranges::Depth(_) => !self.synchronised && gap <= NEAR_NS,
                // Less than half of the period, since a lidar's rate wavers.
                Ranges::Points(_) => self.period_ns.is_some_and(|period| gap <= period / 5 * 2),
            };
            is_near || self.scans.back().is_some_and(|newest| newest.stamp_ns() >= stamp_ns)
        })
    }

    /// Notes that a frame has had its scan, and drops the older ones.
    pub fn serve(&mut self, stamp_ns: i64) {
        let Some(paired) = self.nearest(stamp_ns).map(Scan::stamp_ns) else { return };
        self.scans.retain(|scan| scan.stamp_ns() >= paired);
        self.scans[0].served_ns = Some(stamp_ns);
        (self.synchronised, self.has_jumped) = (paired == stamp_ns, false);
    }
}
