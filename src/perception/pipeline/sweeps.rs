//! Detects in a lidar's sweeps, one at a time, and publishes their `detections_3d`.

use std::time::{Duration, Instant};

use super::super::palette;
use super::super::positions::{Solids, ToLocate};
use super::super::rig::{Rig, Sensor};
use super::super::sink::{Input, Output, Reading, Rejected, Scanned, Sink};
use super::super::stack::Stack;
use crate::detector::lidar::{Found, LidarDetector};
use crate::io::messages::{self, autoware, markers};
use crate::settings::ClassId;
use crate::{Error, Result};

pub(super) struct Sweeps<T> {
    pub detector: LidarDetector,
    /// The work is done in `submit`, and its result waits here.
    pub done: Option<(Input<T, Stack>, Found, Duration)>,
    sensors: Vec<Sensor>,
    class_id: ClassId,
    serial: u64,
}

impl<T: Clone> Sweeps<T> {
    pub fn new(detector: LidarDetector, rig: &Rig, class_id: ClassId, serial: u64) -> Self {
        Self { detector, done: None, sensors: rig.sensors.clone(), class_id, serial }
    }

    pub fn submit(&mut self, inputs: Vec<Input<T>>) -> Result<Vec<Rejected<T>>> {
        let mut rejected = Vec::new();
        for input in inputs {
            let (input, reading) = input.split();
            let (Reading::Sweeps(stack), None) = (reading, &self.done) else {
                return Err(Error::Usage("a lidar model takes point clouds, one at a time".into()));
            };
            let started = Instant::now();
            match self.detector.detect(&stack.sweeps, &self.sensors[input.sensor].name) {
                Ok(found) => self.done = Some((input.with(*stack), found, started.elapsed())),
                Err(reason @ Error::Frame(_)) => rejected.push(Rejected { input, reason }),
                Err(fault) => return Err(fault),
            }
        }
        Ok(rejected)
    }

    pub fn collect<S: Sink<Tag = T>>(
        &mut self,
        sink: &mut S,
        mut locate: impl FnMut(&mut S, ToLocate<T>) -> Result<()>,
    ) -> Result<usize> {
        let Some((input, mut found, latency)) = self.done.take() else { return Ok(0) };
        let Input { sensor, tag, reading: Stack { sweeps, output, fixed, warnings }, .. } = &input;
        let Sensor { scanning, autoware: has_autoware, .. } = &self.sensors[*sensor];
        if let Some(most) = scanning.as_ref().and_then(|scanning| scanning.max_range) {
            found.boxes.retain(|one| (one.cuboid.centre - sweeps[0].pose.translation.vector).norm() <= most);
        }
        let (header, boxes) =
            (&output.header, found.boxes.iter().map(|one| one.moved(&output.pose)).collect::<Vec<_>>());
        sink.publish(*sensor, Output::Detections3d, tag, || messages::objects::found(header, &boxes, self.class_id))?;
        if *has_autoware {
            sink.publish(*sensor, Output::AutowareDetected, tag, || autoware::measured(header, &boxes))?;
        }
        // With a fixed frame, the markers are those of the objects.
        if scanning.as_ref().is_some_and(|scanning| scanning.fixed_frame.is_none()) {
            sink.publish(*sensor, Output::Markers, tag, || markers::of_boxes(header, &boxes, palette::colour))?;
        }
        let in_fixed = fixed
            .as_ref()
            .map(|fixed| (fixed.header.clone(), found.boxes.iter().map(|one| one.moved(&fixed.pose).cuboid).collect()));
        let (left_out, model) = (found.left_out, &self.detector.model);
        let warnings = warnings.iter().cloned().chain(left_out.warnings(model)).collect();
        locate(
            sink,
            ToLocate::Solids(Solids {
                sensor: *sensor,
                in_fixed,
                warnings,
                left_out,
                pipeline: self.serial,
                tag: tag.clone(),
            }),
        )?;
        sink.scanned(Scanned { input, boxes, pillars: found.pillars, left_out, grid: model.grid, latency }).map(|()| 1)
    }
}
