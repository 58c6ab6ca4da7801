//! Follows objects from frame to frame: ByteTrack's association, on a Kalman filter that steps by the stamps.
//!
//! ```
//! use trt_detector::Detection;
//! use trt_detector::track::{TrackIds, Tracker};
//!
//! let mut tracker = Tracker::new(&TrackIds::default());
//! for (stamp_ns, left) in [(0, 10.0), (100_000_000, 14.0), (400_000_000, 26.0)] {
//!     let mut found = vec![Detection::new(0, "person", 0.9, [left, 20.0, left + 30.0, 100.0].into())];
//!     tracker.update(stamp_ns, &mut found, |detection| detection.score > 0.25);
//!     assert_eq!(found[0].track_id, Some(1));
//! }
//! ```

mod assignment;
mod motion;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::Detection;
use crate::data::detection::iou;
pub use crate::data::frame::NOMINAL_PERIOD_NS;
pub(crate) use assignment::Assignment;
use motion::Motion;

/// Stamps closer than this are repeated or merely count frames: they say nothing of time.
const LEAST_PERIOD_NS: i64 = 100_000;

/// How long a hidden object keeps its id, in seconds and in frames.
const MEMORY: f64 = 2.0;
const MEMORY_FRAMES: u32 = 500;
/// The longest gap between two frames, in seconds, that an object seen in the first of them outlasts.
const LONGEST_GAP: f64 = 5.0;
/// For how many seconds a track may be unseen, and without a strong box, and still take a weak one.
const WEAK_AFTER_UNSEEN: f64 = 0.3;
const WEAK_AFTER_STRONG: f64 = MEMORY;
/// The least mean score, over about so many of its latest strong boxes, for a track to take weak ones. A sure
/// object dips because something covers it, but what hovers about the threshold is mostly clutter.
const SURE_SCORE: f32 = 0.35;
const SURE_BOXES: u32 = 10;

/// A track is confirmed in its second frame in a row or later, once its scores cubed add up to this: two
/// boxes of 0.6, four of 0.5 or seven of 0.4. Clutter that flickers about the threshold never gets there.
pub(super) const LEAST_EVIDENCE: f32 = 0.4;
/// Any track is confirmed after this many frames in a row.
pub(super) const ALWAYS_CONFIRMED_AFTER: u32 = 15;

/// The least IoU of a box with a track's prediction.
const STRONG_IOU: f32 = 0.3;
const WEAK_IOU: f32 = 0.5;
const WIDENED_IOU: f32 = 0.4;
/// A detector that wavers between car and truck draws the same box for both.
const OTHER_CLASS_IOU: f32 = 0.7;

/// The source of track ids, from 1 upwards. Trackers that share one never give the same id.
#[derive(Clone, Debug, Default)]
pub struct TrackIds(Arc<AtomicU64>);

impl TrackIds {
    fn next(&self) -> u64 {
        self.0.fetch_add(1, Ordering::Relaxed) + 1
    }
}

#[derive(Debug)]
struct Track {
    /// Given on confirmation.
    id: Option<u64>,
    class: u32,
    motion: Motion,
    evidence: f32,
    /// How many strong boxes it has had, and the mean score of the latest.
    hits: u32,
    mean_score: f32,
    /// Frames in a row with no box, and the seconds that they took.
    missed: u32,
    unseen: f64,
    /// Seconds from its last strong box to the last frame.
    since_strong: f64,
    matched: bool,
}

/// The rounds of association. Each pairs what the earlier ones left.
#[derive(Clone, Copy, PartialEq)]
enum Round {
    /// Confirmed tracks, hidden ones too, with strong boxes.
    Strong,
    /// Confirmed tracks that were seen just now, with weak boxes.
    Weak,
    /// Unconfirmed tracks with strong boxes.
    Tentative,
    /// Any track with strong boxes, both widened by the filter's uncertainty: for fast objects and long gaps.
    Widened,
}

impl Round {
    fn admits(self, track: &Track) -> bool {
        match self {
            Self::Strong => track.id.is_some(),
            Self::Weak => {
                track.id.is_some()
                    && track.unseen <= WEAK_AFTER_UNSEEN
                    && track.since_strong <= WEAK_AFTER_STRONG
                    && track.mean_score >= SURE_SCORE
            }
            Self::Tentative => track.id.is_none(),
            Self::Widened => true,
        }
    }

    /// What it is worth to pair `track` with a box; 0 where that is not allowed.
    fn gain(self, track: &Track) -> impl Fn(&FreeBox) -> f64 + use<> {
        let (least, margin) = match self {
            Self::Strong | Self::Tentative => (STRONG_IOU, 0.0),
            Self::Weak => (WEAK_IOU, 0.0),
            Self::Widened => (WIDENED_IOU, track.motion.uncertainty()),
        };
        let widen = move |[l, t, r, b]: [f32; 4]| [l - margin, t - margin, r + margin, b + margin];
        let (expected, class) = (widen(track.motion.corners()), track.class);
        let freshness = (-track.unseen / MEMORY).exp();
        move |candidate| match (iou(expected, widen(candidate.corners)), candidate.class == class) {
            (overlap, true) if overlap >= least => f64::from(overlap) * freshness,
            (overlap, false) if overlap >= OTHER_CLASS_IOU && self == Self::Strong => {
                f64::from(overlap) * freshness / 4.0
            }
            _ => 0.0,
        }
    }
}

/// A box that no track has taken yet.
#[derive(Debug)]
struct FreeBox {
    index: usize,
    corners: [f32; 4],
    class: u32,
    taken: bool,
}

/// The tracks of one camera.
#[derive(Debug)]
pub struct Tracker {
    ids: TrackIds,
    tracks: Vec<Track>,
    last_ns: Option<i64>,
    period_ns: i64,
    // Kept between frames only for their memory.
    assignment: Assignment,
    strong: Vec<FreeBox>,
    weak: Vec<FreeBox>,
    pairs: Vec<(usize, usize)>,
}

impl Tracker {
    /// A tracker with no tracks. Give every camera's tracker the same `ids`.
    pub fn new(ids: &TrackIds) -> Self {
        Self {
            ids: ids.clone(),
            tracks: Vec::new(),
            last_ns: None,
            period_ns: NOMINAL_PERIOD_NS,
            assignment: Assignment::default(),
            strong: Vec::new(),
            weak: Vec::new(),
            pairs: Vec::new(),
        }
    }

    /// Takes one frame's boxes, empty frames too, and sets `track_id` on those with a confirmed track.
    ///
    /// `is_strong` says whether a box stands on its own, as [`Rules::publishes`](crate::Rules::publishes)
    /// does. Any other box is removed unless it continues a confirmed track. Nothing else changes.
    ///
    /// A stamp earlier than the last one ends all tracks. A repeated stamp counts as one step like the last.
    pub fn update(&mut self, stamp_ns: i64, detections: &mut Vec<Detection>, is_strong: impl Fn(&Detection) -> bool) {
        let elapsed = self.advance(stamp_ns);
        self.strong.clear();
        self.weak.clear();
        for (index, found) in detections.iter_mut().enumerate() {
            found.track_id = None;
            let (corners, class) = (found.bounds.corners(), found.class_index);
            if corners.iter().all(|edge| edge.is_finite()) && found.score.is_finite() {
                let list = if is_strong(found) { &mut self.strong } else { &mut self.weak };
                list.push(FreeBox { index, corners, class, taken: false });
            }
        }
        let seconds = elapsed.unwrap_or_default();
        self.tracks.iter_mut().for_each(|track| track.matched = false);
        for round in [Round::Strong, Round::Weak, Round::Tentative, Round::Widened] {
            self.associate(round, seconds, detections);
        }

        self.tracks.retain_mut(|track| {
            if !track.matched {
                track.missed += 1;
                track.unseen += seconds;
                track.since_strong += seconds;
                track.motion.hold_size();
            }
            track.matched || (track.id.is_some() && track.missed <= MEMORY_FRAMES)
        });
        for candidate in &self.strong {
            let found = &mut detections[candidate.index];
            // As in ByteTrack, what is there at the start needs no confirmation.
            found.track_id = elapsed.is_none().then(|| self.ids.next());
            self.tracks.push(Track {
                id: found.track_id,
                class: found.class_index,
                motion: Motion::new(&found.bounds),
                evidence: found.score.powi(3),
                hits: 1,
                mean_score: found.score,
                missed: 0,
                unseen: 0.0,
                since_strong: 0.0,
                matched: true,
            });
        }
        detections.retain(|found| found.track_id.is_some() || is_strong(found));
    }

    /// Moves the tracks on to `stamp_ns`. Gives the seconds since the last frame, or `None` at a new start.
    fn advance(&mut self, stamp_ns: i64) -> Option<f64> {
        let gap = self.last_ns.replace(stamp_ns).map(|last| stamp_ns.saturating_sub(last));
        let Some(gap @ 0..) = gap else {
            self.tracks.clear();
            return None;
        };
        let step = if gap >= LEAST_PERIOD_NS { gap } else { self.period_ns };
        self.period_ns = step.min(NOMINAL_PERIOD_NS);
        let seconds = step as f64 * 1e-9;
        self.tracks.retain(|track| track.unseen + seconds <= if track.missed == 0 { LONGEST_GAP } else { MEMORY });
        self.tracks.iter_mut().for_each(|track| track.motion.predict(seconds));
        Some(seconds)
    }

    fn associate(&mut self, round: Round, seconds: f64, detections: &mut [Detection]) {
        let candidates = if round == Round::Weak { &mut self.weak } else { &mut self.strong };
        let (tracks, open) = (&self.tracks, &candidates[..]);
        self.pairs.clear();
        self.pairs.extend(self.assignment.solve(tracks.len(), open.len(), |row| {
            let track = &tracks[row];
            let (gain, open) = (round.gain(track), if !track.matched && round.admits(track) { open } else { &[] });
            open.iter().map(gain).enumerate()
        }));
        for &(row, column) in &self.pairs {
            let (track, found) = (&mut self.tracks[row], &mut detections[candidates[column].index]);
            candidates[column].taken = true;
            track.motion.correct(&found.bounds, found.score);
            (track.class, track.matched, track.missed, track.unseen) = (found.class_index, true, 0, 0.0);
            if round == Round::Weak {
                track.since_strong += seconds;
            } else {
                (track.since_strong, track.hits) = (0.0, track.hits.saturating_add(1));
                track.mean_score += (found.score - track.mean_score) / track.hits.min(SURE_BOXES) as f32;
            }
            if track.id.is_none() {
                track.evidence += found.score.powi(3);
                track.id =
                    (track.evidence >= LEAST_EVIDENCE || track.hits >= ALWAYS_CONFIRMED_AFTER).then(|| self.ids.next());
            }
            found.track_id = track.id;
        }
        candidates.retain(|candidate| !candidate.taken);
    }
}
