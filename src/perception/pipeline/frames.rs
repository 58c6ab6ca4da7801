//! Detects and tracks in batches of frames, and publishes their `detections`.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use crate::base::choice::hint;
use crate::data::crop::Crop;
use crate::detector::CameraId;
use crate::detector::backend::IN_FLIGHT;
use crate::io::messages;
use crate::io::picture::Picture;
use crate::perception::keypoints::Poses;
use crate::perception::locate::Method;
use crate::perception::positions::{Boxes, ToLocate};
use crate::perception::rig::Rig;
use crate::perception::sink::{Detected, Input, Output, Reading, Rejected, Sink};
use crate::perception::track::{TrackIds, Tracker};
use crate::settings::ClassId;
use crate::{Detection, Detector, Error, Result, Rules, Settings, Task};

pub(super) struct Frames<T> {
    /// It is dropped before `in_flight`, since it may still be reading those frames.
    pub detector: Detector,
    in_flight: VecDeque<Batch<T>>,
    sensors: Vec<SensorState>,
    class_id: ClassId,
    /// No other pipeline has it.
    serial: u64,
}

struct SensorState {
    camera: CameraId,
    tracker: Option<Tracker>,
    locates: Option<Method>,
    has_rois: bool,
}

struct Batch<T> {
    frames: Vec<Submitted<T>>,
    task: Task,
    submitting: Duration,
}

struct Submitted<T> {
    input: Input<T, Picture>,
    /// The part of it that is looked at.
    region: Crop,
    rules: Arc<Rules>,
}

impl<T: Clone> Frames<T> {
    pub fn new(detector: Detector, rig: &Rig, settings: &Settings, ids: &TrackIds, serial: u64) -> Self {
        let sensors = rig.sensors.iter().map(|sensor| SensorState {
            camera: detector.camera(&sensor.name),
            tracker: settings.tracking.then(|| Tracker::new(ids)),
            locates: sensor.locating.as_ref().map(|locating| locating.placing.method),
            has_rois: sensor.autoware,
        });
        warn_of_unknown_sizes(rig, detector.rules());
        Self {
            in_flight: VecDeque::with_capacity(IN_FLIGHT),
            sensors: sensors.collect(),
            class_id: settings.class_id,
            serial,
            detector,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }

    pub fn must_collect(&self) -> bool {
        self.in_flight.len() == IN_FLIGHT || self.detector.is_done()
    }

    pub fn submit(&mut self, frames: Vec<Input<T>>, sink: &impl Sink) -> Result<Vec<Rejected<T>>> {
        let started = Instant::now();
        let wants_masks = |&Input { sensor, .. }: &Input<T>| {
            self.sensors[sensor].locates.is_some_and(Method::uses_masks) || sink.wants_masks(sensor)
        };
        let task = match self.detector.task() {
            Task::Segment if !frames.iter().any(wants_masks) => Task::Detect,
            task => task,
        };
        self.detector.make_masks(task == Task::Segment);
        let (mut accepted, mut rejected) = (Vec::with_capacity(frames.len()), Vec::new());
        for input in frames {
            let camera = self.sensors[input.sensor].camera;
            let (input, Reading::Picture(picture)) = input.split() else {
                return Err(Error::Usage("a camera's model takes no point clouds".into()));
            };
            match picture.frame().and_then(|frame| self.detector.region(&frame, camera)) {
                Ok(region) => accepted.push(Submitted {
                    input: input.with(picture),
                    region,
                    rules: self.detector.rules_of(camera),
                }),
                Err(reason) => rejected.push(Rejected { input, reason }),
            }
        }
        if !accepted.is_empty() {
            let pixels = accepted.iter().map(|one| one.input.reading.frame()).collect::<Result<Vec<_>>>()?;
            let camera = |index: usize| self.sensors[accepted[index].input.sensor].camera;
            // SAFETY: `in_flight` keeps the pictures until they are collected, and is dropped after the detector.
            unsafe { self.detector.submit_from(&pixels, camera) }?;
            self.in_flight.push_back(Batch { frames: accepted, task, submitting: started.elapsed() });
        }
        Ok(rejected)
    }

    pub fn collect<S: Sink<Tag = T>>(
        &mut self,
        sink: &mut S,
        mut locate: impl FnMut(&mut S, ToLocate<T>) -> Result<()>,
    ) -> Result<usize> {
        if self.is_idle() {
            return Ok(0);
        }
        let (started, mut found) = (Instant::now(), Vec::<Vec<Detection>>::new());
        self.detector.collect(&mut found)?;
        let Some(Batch { frames, task, submitting }) = self.in_flight.pop_front() else {
            return Ok(0);
        };
        let (count, latency) = (frames.len(), (submitting + started.elapsed()) / frames.len() as u32);

        for (Submitted { input, rules, .. }, detections) in frames.iter().zip(&mut found) {
            if let Some(tracker) = &mut self.sensors[input.sensor].tracker {
                tracker.update(input.time_ns, detections, |detection| rules.publishes(detection));
            }
            let message = || messages::detections_2d(&input.header, detections, self.class_id);
            sink.publish(input.sensor, Output::Detections, &input.tag, message)?;
        }
        // Every sensor's 2D result is out before any of the slower outputs is begun.
        for (index, (Submitted { input, region, .. }, detections)) in frames.into_iter().zip(found).enumerate() {
            let (locates, size) = (self.sensors[input.sensor].locates, region.frame.into());
            // With depth, the keypoints wait for their metres.
            if locates != Some(Method::Depth) {
                let poses = Poses { header: &input.header, task, detections: &detections, metres: &[] };
                poses.publish(input.sensor, &input.tag, sink)?;
            }
            if self.sensors[input.sensor].has_rois {
                let message = || messages::autoware::rois(&input.header, size, &detections);
                sink.publish(input.sensor, Output::Rois, &input.tag, message)?;
            }
            let (sender, ranges) = locates.map(|_| mpsc::channel()).unzip();
            if let Some(ranges) = sender {
                let (sensor, header, tag) = (input.sensor, input.header.clone(), input.tag.clone());
                let (detections, pipeline) = (detections.clone(), self.serial);
                locate(
                    sink,
                    ToLocate::Boxes(Boxes { sensor, header, region, detections, task, pipeline, tag, ranges }),
                )?;
            }
            sink.detected(Detected {
                input,
                size,
                detections,
                task,
                latency,
                impossible: self.detector.impossible(index),
                ranges: ranges.map(Mutex::new),
            })?;
        }
        Ok(count)
    }
}

fn warn_of_unknown_sizes(rig: &Rig, rules: &Rules) {
    let classes = || rules.labels().map(|(_, name)| name);
    for name in rig.placings().take(1).flat_map(|placing| placing.sizes.named()) {
        if !classes().any(|class| class.eq_ignore_ascii_case(name)) {
            tracing::warn!("class_sizes: the model reports no class `{name}`{}", hint(name, classes()));
        }
    }
}

#[cfg(test)]
mod needs_onnxruntime {
    use super::*;
    use crate::Model;
    use crate::perception::testing::{Collector, input, rig, settings};

    #[test]
    #[ignore = "needs ONNX Runtime"]
    fn batch_in_flight_keeps_the_thresholds_that_it_was_submitted_with() -> Result<()> {
        let (mut settings, mut sink) = (settings(), Collector::default());
        let detector = Detector::new(Model::from_settings(&settings)?, &settings)?;
        let mut pipeline = Frames::new(detector, &rig(), &settings, &TrackIds::default(), 0);
        assert!(pipeline.submit(vec![input(0, ())], &sink)?.is_empty());
        settings.score_threshold = 0.8;
        pipeline.detector.configure(&settings)?;
        assert_eq!(pipeline.collect(&mut sink, |_, _| Ok(()))?, 1);
        // The picture holds boxes that score 0.9 and 0.7.
        assert_eq!(sink.track_ids(), [[1, 2]]);
        Ok(())
    }
}

#[cfg(test)]
mod needs_testdata {
    use std::path::PathBuf;

    use super::*;
    use crate::perception::names::Names;
    use crate::perception::testing::{input, settings};
    use crate::settings::Locate;
    use crate::{Image, Model};

    /// Keeps, for each detection of the last frame, whether it has a mask.
    struct Viewer {
        wants_masks: bool,
        has_masks: Vec<bool>,
    }

    impl Sink for Viewer {
        type Tag = ();

        fn wants_masks(&self, _: usize) -> bool {
            self.wants_masks
        }

        fn detected(&mut self, frame: Detected<()>) -> Result<()> {
            self.has_masks = frame.detections.iter().map(|found| found.mask.is_some()).collect();
            Ok(())
        }
    }

    #[test]
    #[ignore = "needs the test data and ONNX Runtime"]
    fn masks_are_made_only_while_the_sink_or_the_positions_use_them() -> Result<()> {
        let testdata = PathBuf::from(std::env::var_os("TRT_DETECTOR_TESTDATA").unwrap());
        let model = testdata.join("tasks/models/yolov8n-seg.onnx");
        let photo = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/poses.webp");
        for (locate, positions_use_masks) in [(Locate::None, false), (Locate::Depth, true)] {
            let settings = Settings { model: model.clone(), locate, ..settings() };
            let detector = Detector::new(Model::from_settings(&settings)?, &settings)?;
            let rig = Rig::of_node(&settings, &Names::new("detector", "", Vec::new()))?;
            let mut pipeline = Frames::new(detector, &rig, &settings, &TrackIds::default(), 0);
            for wants_masks in [false, true, false] {
                let mut sink = Viewer { wants_masks, has_masks: Vec::new() };
                let frame = input(0, ()).with(Reading::Picture(Picture::Pixels(Image::open(photo)?)));
                assert!(pipeline.submit(vec![frame], &sink)?.is_empty());
                pipeline.collect(&mut sink, |_, _| Ok(()))?;
                let expected = vec![wants_masks || positions_use_masks; sink.has_masks.len().max(1)];
                assert_eq!(sink.has_masks, expected, "with {locate:?}");
            }
        }
        Ok(())
    }
}
