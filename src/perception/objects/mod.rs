//! Follows objects in the fixed frame, over all sensors.
//!
//! Each frame updates the list as it comes, so no sensor waits for another. The list's time is the newest stamp
//! so far, and a frame that is a little older is taken at its own time.

mod filter;
mod sighting;
#[cfg(test)]
mod tests;
mod track;

use std::collections::HashMap;

use super::locate::Unlocated;
use super::track::Assignment;
use super::transforms::JUMP_NS;
use crate::base::limits;
use crate::data::object::Object;
use crate::settings::ClassSizes;
pub(crate) use sighting::{Side, Sighting};
use sighting::{may_be_confused, shape_noise};
use track::{Track, measurement};

/// How long a hidden object stays in the list, if it was followed for that long, and how long it keeps its id.
const COAST_NS: i64 = 1_000_000_000;
const MEMORY_NS: i64 = 2_000_000_000;
/// How much older than the list a frame may be.
const LATEST_NS: i64 = 1_000_000_000;

/// What a pair is worth before its cost is taken off, and what any pair within the gate is worth at least.
const PAIR_GAIN: f64 = 25.0;
const LEAST_GAIN: f64 = 0.01;
/// The largest squared Mahalanobis distance, over position and velocity, of two tracks of one object.
const SAME_OBJECT: f64 = 12.6;

pub(crate) struct Objects {
    sizes: ClassSizes,
    /// The oldest first.
    tracks: Vec<Track>,
    last_id: u64,
    /// The time of the list.
    now_ns: Option<i64>,
    /// The last stamp of each sensor.
    stamps: HashMap<usize, i64>,
    /// The first stamp that was too old, since the last one that was not.
    refused_since_ns: Option<i64>,
    assignment: Assignment,
}

impl Objects {
    pub fn new(sizes: ClassSizes) -> Self {
        Self {
            sizes,
            tracks: Vec::new(),
            last_id: 0,
            now_ns: None,
            stamps: HashMap::new(),
            refused_since_ns: None,
            assignment: Assignment::default(),
        }
    }

    /// Ends all tracks. Their ids are not given again.
    pub fn restart(&mut self) {
        (self.now_ns, self.refused_since_ns) = (None, None);
        self.tracks.clear();
    }

    /// Takes all that `sensor` saw at one time, and gives the stamp of the list.
    pub fn update(&mut self, sensor: usize, stamp_ns: i64, sightings: &[Sighting]) -> Result<i64, Unlocated> {
        let now_ns = self.advance(sensor, stamp_ns)?;
        let (seen, age) = ((sensor, stamp_ns), seconds(now_ns - stamp_ns));
        let Self { tracks, sizes, assignment, .. } = self;

        let pairs = assignment.solve(tracks.len(), sightings.len(), |row| {
            let (track, sizes) = (&tracks[row], &*sizes);
            let alike =
                sightings.iter().enumerate().filter(|(_, one)| may_be_confused(&track.cuboid.label, one.label()));
            alike.filter_map(move |(column, sighting)| {
                let cost = track.filter.cost(&measurement(&track.read(sighting, sizes), age))?;
                Some((column, (PAIR_GAIN - cost).max(LEAST_GAIN)))
            })
        });
        let mut unpaired: Vec<_> = sightings.iter().map(Some).collect();
        for (row, column) in pairs.collect::<Vec<_>>() {
            tracks[row].correct(&sightings[column], sizes, seen, age);
            unpaired[column] = None;
        }
        // What is not confirmed does not coast: it goes once each sensor that saw it has missed it.
        for track in tracks.iter_mut().filter(|track| !track.is_confirmed()) {
            track.seen.retain(|&(by, at_ns)| by != sensor || at_ns == stamp_ns);
        }
        tracks.retain(|track| !track.seen.is_empty());

        for sighting in unpaired.into_iter().flatten() {
            let cuboid = sighting.cuboid(&sighting.label().class, sizes);
            // A detector may draw a second box on a part of an object.
            if tracks.iter().any(|track| track.seen.contains(&seen) && track.overlaps(&cuboid)) {
                continue;
            }
            if limits::OBJECTS.check(tracks.len() + 1).is_err() {
                // The hidden make room for the seen.
                let hidden = tracks.iter().position(|track| track.last_seen_ns() < stamp_ns);
                tracks.remove(hidden.ok_or(Unlocated::TooManyObjects)?);
            }
            self.last_id += 1;
            tracks.push(Track::new(self.last_id, cuboid, seen, age));
        }
        self.merge(now_ns);
        Ok(now_ns)
    }

    /// The objects that are seen or coasting, in the order of their ids.
    pub fn list(&self) -> Vec<Object> {
        let is_listed = |track: &&Track| {
            let unseen_ns = self.now_ns.unwrap_or_default() - track.last_seen_ns();
            let is_in_a_last_frame = track.seen.iter().any(|(sensor, at_ns)| self.stamps.get(sensor) == Some(at_ns));
            unseen_ns <= COAST_NS && (is_in_a_last_frame || unseen_ns <= track.last_seen_ns() - track.first_seen_ns)
        };
        self.tracks.iter().filter(is_listed).map(Track::object).collect()
    }

    /// Moves the tracks on to `stamp_ns` if that is later than the list, and gives the list's time.
    fn advance(&mut self, sensor: usize, stamp_ns: i64) -> Result<i64, Unlocated> {
        let (last_ns, now_ns) = (self.stamps.insert(sensor, stamp_ns), self.now_ns.unwrap_or(stamp_ns));
        if last_ns == Some(stamp_ns) && self.now_ns.is_some() {
            return Err(Unlocated::TimeStandsStill);
        }
        if last_ns.is_some_and(|last_ns| stamp_ns < last_ns.min(now_ns) - JUMP_NS) {
            self.restart();
        } else if stamp_ns < now_ns - LATEST_NS {
            // If the sensor that was ahead has fallen silent, the list goes on in this one's time.
            if stamp_ns - *self.refused_since_ns.get_or_insert(stamp_ns) < LATEST_NS {
                return Err(Unlocated::BehindOthers);
            }
            self.restart();
        }
        let before_ns = self.now_ns.unwrap_or(stamp_ns);
        let now_ns = before_ns.max(stamp_ns);
        (self.now_ns, self.refused_since_ns) = (Some(now_ns), None);
        self.tracks.retain(|track| now_ns - track.last_seen_ns() <= MEMORY_NS);
        self.tracks.iter_mut().for_each(|track| track.filter.predict(seconds(now_ns - before_ns)));
        Ok(now_ns)
    }

    /// Two sensors that once disagreed may each keep a track of one object. The older track takes over the younger.
    fn merge(&mut self, now_ns: i64) {
        // A sensor that has lately seen both has told them apart.
        let is_same = |old: &Track, young: &Track| {
            let sensors = |track| Track::seen_since(track, now_ns - COAST_NS);
            [old, young].iter().all(|track| track.is_confirmed() && sensors(track).next().is_some())
                && sensors(old).all(|sensor| sensors(young).all(|other| other != sensor))
                && may_be_confused(&old.cuboid.label, &young.cuboid.label)
                && old.filter.distance(&young.filter, shape_noise(old.cuboid.size)) <= SAME_OBJECT
        };
        for young in (1..self.tracks.len()).rev() {
            if let Some(old) = self.tracks[..young].iter().position(|old| is_same(old, &self.tracks[young])) {
                let seen = self.tracks.remove(young).seen;
                self.tracks[old].seen.extend(seen);
            }
        }
    }
}

fn seconds(ns: i64) -> f64 {
    ns as f64 * 1e-9
}
