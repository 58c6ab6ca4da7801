//! From peaks to the boxes that are reported, for both back ends: sizes, overlaps, remapping and the class settings.

use std::f64::consts::FRAC_PI_2;

use nalgebra::{Matrix3, Vector3};

use super::peaks::Peak;
use crate::data::object::{Box3d, Cuboid, Label};
use crate::data::quadrilateral::shared_area;
use crate::data::road_user::RoadUser;
use crate::model::centerpoint::{CenterPoint, Decoding};
use crate::{Result, Rules, Settings};

/// Stands among the thresholds for one that the user has not set.
const THE_MODELS: f32 = -1.0;

/// One sensor's class settings, laid over the model's own thresholds.
pub(super) struct LidarRules {
    pub rules: Rules,
    /// For each band of distance in turn, the least score with which each of the network's classes can be reported.
    pub scores: Vec<f32>,
    is_pedestrian: Vec<bool>,
}

impl LidarRules {
    pub fn new(model: &CenterPoint, settings: &Settings) -> Result<Self> {
        let default = settings.lidar_threshold().map_or(THE_MODELS, |threshold| threshold as f32);
        let plain = Settings { tracking: false, ignore_mask: None, ..settings.clone() };
        let mut own = Self {
            rules: Rules::with_threshold(&model.labels, &plain, default)?,
            scores: Vec::new(),
            is_pedestrian: model.labels.iter().map(|name| RoadUser::of(name) == Some(RoadUser::Pedestrian)).collect(),
        };
        let decoding = &model.decoding;
        for band in 0..decoding.bands.len() {
            for found in 0..decoding.yaw_norms.len() {
                let remapped = decoding.remappings.iter().filter(|one| one.from == found).map(|one| one.to);
                let least = remapped.chain([found]).map(|class| own.least_score(decoding, band, found, class));
                own.scores.push(least.fold(f32::INFINITY, f32::min));
            }
        }
        Ok(own)
    }

    /// The model's thresholds are for the class that it `found`, and the user's for the one that is `reported`.
    fn least_score(&self, decoding: &Decoding, band: usize, found: usize, reported: usize) -> f32 {
        match self.rules.rule(reported as u32).threshold {
            THE_MODELS => decoding.scores[band][found],
            threshold => threshold,
        }
    }

    /// The best boxes among `peaks`, which are in the order of their scores.
    pub fn boxes(&self, peaks: &[Peak], model: &CenterPoint) -> Vec<Box3d> {
        let decoding = &model.decoding;
        let (mut better, mut kept) = (Vec::<Footprint>::with_capacity(peaks.len()), Vec::new());
        for peak in peaks {
            if kept.len() == self.rules.max_reported {
                break;
            }
            let Some(mut found) = self.decode(peak, model) else { continue };
            let (class, own) =
                (peak.class as usize, Footprint::of(&found.cuboid, self.is_pedestrian[peak.class as usize]));
            // As in Autoware, a box that is dropped still drops others.
            let is_hidden = better.iter().any(|other| other.is_near(&own) && other.hides(&own, decoding));
            let fitting = decoding.remappings.iter().find(|one| one.from == class && one.area.contains(&own.area));
            let reported = fitting.map_or(class, |one| one.to);
            let distance = (peak.place[0].powi(2) + peak.place[1].powi(2)).sqrt();
            let band = decoding.bands.iter().position(|&end| distance < end);
            if !is_hidden && band.is_some_and(|band| peak.score >= self.least_score(decoding, band, class, reported)) {
                found.cuboid.label = self.label(reported as u32, peak.score);
                kept.push(found);
            }
            better.push(own);
        }
        kept
    }

    fn label(&self, class: u32, score: f32) -> Label {
        Label { class_index: self.rules.rule(class).merged, class: self.rules.name(class), score }
    }

    /// `None` where the network has given something that is no finite number.
    fn decode(&self, peak: &Peak, model: &CenterPoint) -> Option<Box3d> {
        let (Decoding { has_variance, has_twist, .. }, grid) = (&model.decoding, &model.grid);
        let [_, _, z, width, length, height, sine, cosine, vx, vy] = peak.values.map(f64::from);
        let variance = |at: usize| if *has_variance { f64::from(peak.log_variances[at]).exp() } else { 0.0 };
        let cell = |axis: usize| f64::from(grid.pillar[axis]) * f64::from(grid.downsample);
        let (size, yaw) = ([length, width, height].map(f64::exp), -sine.atan2(cosine) - FRAC_PI_2);
        let spread = Vector3::new(cell(0) * variance(0), cell(1) * variance(1), variance(2));
        let norm = (sine * sine + cosine * cosine).powi(2).max(f64::MIN_POSITIVE);
        let yaw_variance = (cosine * cosine * variance(6) + sine * sine * variance(7)) / norm;
        let velocity = [Vector3::new(vx, vy, 0.0), Vector3::new(variance(8), variance(9), 0.0)];
        let moving = velocity.iter().flatten().filter(|_| *has_twist);
        let is_finite = [z, yaw, yaw_variance]
            .iter()
            .chain(&size)
            .chain(&spread)
            .chain(moving)
            .all(|&number| (number as f32).is_finite());
        let centre = Vector3::new(peak.place[0].into(), peak.place[1].into(), z);
        is_finite.then(|| Box3d {
            cuboid: Cuboid {
                label: self.label(peak.class, peak.score),
                centre,
                covariance: Matrix3::from_diagonal(&spread),
                size,
                yaw,
            },
            yaw_variance,
            velocity: has_twist.then(|| (velocity[0], Matrix3::from_diagonal(&velocity[1]))),
        })
    }
}

/// A box from above.
struct Footprint {
    corners: [[f64; 2]; 4],
    centre: [f64; 2],
    /// How far it reaches from its centre along x and y.
    reach: [f64; 2],
    area: f64,
    is_pedestrian: bool,
}

impl Footprint {
    fn of(cuboid: &Cuboid, is_pedestrian: bool) -> Self {
        let (corners, centre): (_, [f64; 2]) = (cuboid.footprint(), cuboid.centre.xy().into());
        let reach = [0, 1].map(|axis| corners.iter().fold(0.0, |most, at| f64::max(most, at[axis] - centre[axis])));
        Self { corners, centre, reach, area: cuboid.size[0] * cuboid.size[1], is_pedestrian }
    }

    /// How far the upright rectangles around the two overlap along `axis`, unless one holds the other.
    fn overlap(&self, other: &Self, axis: usize) -> f64 {
        self.reach[axis] + other.reach[axis] - (self.centre[axis] - other.centre[axis]).abs()
    }

    /// A pedestrian may stand beside a vehicle, so neither hides the other.
    fn is_near(&self, other: &Self) -> bool {
        (self.overlap(other, 0) > 0.0) & (self.overlap(other, 1) > 0.0) & (self.is_pedestrian == other.is_pedestrian)
    }

    fn hides(&self, other: &Self, decoding: &Decoding) -> bool {
        let [x, y] = [0, 1].map(|axis| self.centre[axis] - other.centre[axis]);
        let is_enough = |shared: f64| shared > decoding.iou_threshold * (self.area + other.area - shared);
        x * x + y * y <= decoding.iou_reach.powi(2)
            && is_enough((self.overlap(other, 0) * self.overlap(other, 1)).min(self.area.min(other.area)))
            && is_enough(shared_area(&self.corners, &other.corners))
    }
}
