//! One object over time: its motion, its class, its size and its direction.

use nalgebra::{Complex, Matrix3};

use super::filter::{Filter, Measurement};
use super::sighting::{Sighting, may_be_confused, shape_noise};
use crate::data::object::{Cuboid, Motion, Object};
use crate::perception::track::{ALWAYS_CONFIRMED_AFTER, LEAST_EVIDENCE};
use crate::settings::ClassSizes;

/// An object is confirmed as a track in a picture is, but by no fewer sightings than this.
const LEAST_SIGHTINGS: u32 = 3;
/// The share that each new sighting has in an object's score, size and direction.
const BLEND: f64 = 0.3;
/// Another class takes over once its scores have outweighed the present one's, which count up to this.
const MOST_LEAD: f32 = 3.0;
/// The least distance between the centres of two objects, as a share of their width.
const CROWDED: f64 = 0.7;
/// An object is moving if its speed is over this, in metres a second, and over two standard deviations.
const LEAST_SPEED: f64 = 0.7;
/// It is still if it is slower than that, and the standard deviation of its speed is under this.
const SURE_SPEED: f64 = 1.5;

pub(super) struct Track {
    pub id: u64,
    pub filter: Filter,
    /// Its label and its size. The filter has the centre.
    pub cuboid: Cuboid,
    sightings: u32,
    /// The sum of their scores cubed.
    evidence: f32,
    /// Each sensor that has seen it, and the stamp at which that last did.
    pub seen: Vec<(usize, i64)>,
    pub first_seen_ns: i64,
    lead: f32,
    /// The mean of unit numbers at twice its yaw, so that opposite directions agree.
    axis: Complex<f64>,
}

pub(super) fn measurement(cuboid: &Cuboid, age: f64) -> Measurement {
    Measurement { position: cuboid.centre, covariance: cuboid.covariance, age }
}

fn axis(yaw: f64) -> Complex<f64> {
    Complex::new((2.0 * yaw).cos(), (2.0 * yaw).sin())
}

impl Track {
    /// `seen` is the sensor and its stamp, which is `age` seconds before the present.
    pub fn new(id: u64, cuboid: Cuboid, seen: (usize, i64), age: f64) -> Self {
        let (filter, lead, axis) = (Filter::new(&measurement(&cuboid, age)), cuboid.label.score, axis(cuboid.yaw));
        Self {
            id,
            filter,
            cuboid,
            sightings: 1,
            evidence: lead.powi(3),
            seen: vec![seen],
            first_seen_ns: seen.1,
            lead,
            axis,
        }
    }

    pub fn is_confirmed(&self) -> bool {
        (self.sightings >= LEAST_SIGHTINGS && self.evidence >= LEAST_EVIDENCE)
            || self.sightings >= ALWAYS_CONFIRMED_AFTER
    }

    /// The sensors that have seen it at this stamp or later.
    pub fn seen_since(&self, stamp_ns: i64) -> impl Iterator<Item = usize> {
        self.seen.iter().filter(move |(_, at_ns)| *at_ns >= stamp_ns).map(|(sensor, _)| *sensor)
    }

    pub fn last_seen_ns(&self) -> i64 {
        self.seen.iter().map(|(_, stamp_ns)| *stamp_ns).max().unwrap_or(i64::MIN)
    }

    /// Whether there is no room for both it and `other`, which must then be the same object.
    pub fn overlaps(&self, other: &Cuboid) -> bool {
        let [length, width, _] = self.cuboid.size;
        (self.filter.position().0 - other.centre).norm() < CROWDED * length.min(width)
            && may_be_confused(&self.cuboid.label, &other.label)
    }

    /// The sighting as an object of this track's class, so that a class that wavers does not move the centre.
    pub fn read(&self, sighting: &Sighting, sizes: &ClassSizes) -> Cuboid {
        sighting.cuboid(&self.cuboid.label.class, sizes)
    }

    pub fn correct(&mut self, sighting: &Sighting, sizes: &ClassSizes, seen: (usize, i64), age: f64) {
        let (found, label) = (self.read(sighting, sizes), sighting.label());
        self.filter.correct(&measurement(&found, age));
        self.sightings = self.sightings.saturating_add(1);
        self.evidence += label.score.powi(3);
        self.seen.retain(|(sensor, _)| *sensor != seen.0);
        self.seen.push(seen);

        let own = &mut self.cuboid;
        own.label.score += BLEND as f32 * (label.score - own.label.score);
        if sighting.is_whole() {
            own.size.iter_mut().zip(found.size).for_each(|(side, found)| *side += BLEND * (found - *side));
            self.axis += (axis(found.yaw) - self.axis) * BLEND / 2.0;
        }
        let vote = if label.class_index == own.label.class_index { label.score } else { -label.score };
        self.lead = (self.lead + vote).min(MOST_LEAD);
        if self.lead < 0.0 {
            (*own, self.lead) = (sighting.cuboid(&label.class, sizes), -self.lead);
            self.filter.shift(own.centre - found.centre);
        }
        if self.motion() == Motion::Moving {
            let (velocity, _) = self.filter.velocity();
            self.axis = axis(velocity.y.atan2(velocity.x));
        }
    }

    fn motion(&self) -> Motion {
        let (velocity, covariance) = self.filter.velocity();
        let (speed, deviation) = (velocity.xy().norm(), covariance.m11.max(covariance.m22).sqrt());
        match speed > LEAST_SPEED {
            true if speed > 2.0 * deviation => Motion::Moving,
            false if deviation < SURE_SPEED => Motion::Still,
            _ => Motion::Unknown,
        }
    }

    pub fn object(&self) -> Object {
        let ((centre, covariance), (velocity, velocity_covariance)) = (self.filter.position(), self.filter.velocity());
        let motion = self.motion();
        let yaw = match motion {
            Motion::Moving => velocity.y.atan2(velocity.x),
            Motion::Still | Motion::Unknown => self.axis.im.atan2(self.axis.re) / 2.0,
        };
        // The filter takes each sighting's error for a new one, but that of the class's size stays.
        let covariance = covariance + Matrix3::from_diagonal(&shape_noise(self.cuboid.size).map(|side| side * side));
        let cuboid = Cuboid { centre, covariance, yaw, ..self.cuboid.clone() };
        Object { id: self.id, cuboid, velocity, velocity_covariance, motion }
    }
}
