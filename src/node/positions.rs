//! The thread that computes 3D positions and objects, and its queue. The 2D results never wait for it.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TrySendError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use r2r::sensor_msgs::msg::{CameraInfo, CompressedImage, Image, PointCloud2};

use super::health::Trouble;
use super::publishers::SensorTopics;
use super::received::Received;
use super::shared::Shared;
use crate::Result;
use crate::base::threads::lock;
use crate::io::messages;
use crate::perception::locate::Unlocated;
use crate::perception::positions::{LocatorInput, Positions, Settled, SharedTree, ToLocate};
use crate::perception::transforms::TfTopic;

/// The most inputs that wait, for each sensor.
const BACKLOG: usize = 64;
/// The most messages of `/tf` that wait. The oldest makes room.
const TF_BACKLOG: usize = 10_000;
/// How often it looks for frames that have waited too long.
const SETTLE_PERIOD: Duration = Duration::from_millis(200);

/// A [`LocatorInput`] that owns its message.
pub(super) enum Queued {
    Calibration(Received<CameraInfo>),
    Depth(Received<Image>),
    CompressedDepth(Received<CompressedImage>),
    Sweep(Received<PointCloud2>),
    Found(ToLocate<Instant>),
}

/// Transforms are small and many, and a static one comes only once. So they wait apart, as CDR.
type WaitingTransforms = Arc<Mutex<VecDeque<(TfTopic, Vec<u8>)>>>;

/// The other threads' way to the locating thread, which ends when the last clone is dropped.
#[derive(Clone)]
pub(super) struct LocatorQueue {
    /// `None` only wakes the thread.
    inputs: SyncSender<Option<(usize, Queued)>>,
    transforms: WaitingTransforms,
    /// What the thread has made of those.
    pub tree: SharedTree,
}

impl LocatorQueue {
    pub fn start(shared: &Arc<Shared>, topics: SensorTopics) -> Result<Self> {
        let sensors = &shared.rig.sensors;
        let (inputs, receiver) = mpsc::sync_channel(BACKLOG * sensors.len());
        let positions = Positions::new(&shared.rig, shared.lock().settings.class_id);
        let queue = Self { inputs, transforms: Arc::default(), tree: positions.tree.clone() };
        if sensors.iter().any(|sensor| sensor.has_positions()) {
            let (waits, transforms) = (vec![Wait::default(); sensors.len()], Arc::clone(&queue.transforms));
            shared.spawn("locate", move |shared| {
                Worker { shared, positions, topics, waits, transforms }.run(&receiver)
            })?;
        }
        Ok(queue)
    }

    /// Never blocks.
    pub fn send(&self, shared: &Shared, sensor: usize, input: Queued) {
        if let Err(TrySendError::Full(_)) = self.inputs.try_send(Some((sensor, input))) {
            let text = "no 3D result: positions are computed more slowly than frames come";
            shared.note(sensor, Trouble::Unlocated, text);
        }
    }

    /// Never blocks.
    pub fn send_found(&self, shared: &Shared, found: ToLocate<Instant>) {
        let sensor = match &found {
            ToLocate::Boxes(boxes) => boxes.sensor,
            ToLocate::Solids(solids) => solids.sensor,
        };
        self.send(shared, sensor, Queued::Found(found));
    }

    /// Never blocks.
    pub fn send_transforms(&self, topic: TfTopic, cdr: Vec<u8>) {
        let mut waiting = lock(&self.transforms);
        if waiting.len() == TF_BACKLOG {
            let oldest = waiting.iter().position(|(topic, _)| *topic == TfTopic::Moving);
            waiting.remove(oldest.unwrap_or(0));
        }
        waiting.push_back((topic, cdr));
        if waiting.len() == 1 {
            // A full queue wakes the thread anyway.
            let _ = self.inputs.try_send(None);
        }
    }
}

/// How long one sensor's frames have been waiting for their calibration, scans or transforms.
#[derive(Clone, Default)]
struct Wait {
    /// When the last boxes came, while some may still wait.
    last_boxes: Option<Instant>,
    /// Since when frames have been waiting with none settled.
    stuck_since: Option<Instant>,
}

struct Worker<'a> {
    shared: &'a Shared,
    positions: Positions<Instant>,
    topics: SensorTopics,
    waits: Vec<Wait>,
    transforms: WaitingTransforms,
}

impl Worker<'_> {
    fn run(mut self, queue: &Receiver<Option<(usize, Queued)>>) -> Result<()> {
        loop {
            let input = match queue.recv_timeout(SETTLE_PERIOD) {
                Ok(input) => input,
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            };
            self.take_transforms()?;
            input.map_or(Ok(()), |(sensor, input)| self.take_queued(sensor, input))?;
            (0..self.waits.len()).try_for_each(|sensor| self.check_waiting(sensor))?;
        }
    }

    fn take_transforms(&mut self) -> Result<()> {
        let waiting = std::mem::take(&mut *lock(&self.transforms));
        for (topic, cdr) in waiting {
            let added = messages::decode(&cdr).and_then(|message| self.positions.add_transforms(&message, topic));
            if let Err(error) = added {
                let text = format!("rejected on {}: {error}", topic.name());
                let users = self.shared.rig.sensors.iter().enumerate().filter(|(_, one)| one.has_positions());
                users.for_each(|(sensor, _)| self.shared.note(sensor, Trouble::BadTransform, &text));
            }
            let settled = self.positions.retry(&mut self.topics)?;
            self.report(settled);
        }
        Ok(())
    }

    fn take_queued(&mut self, sensor: usize, input: Queued) -> Result<()> {
        match input {
            Queued::Calibration(message) => match message.to_message() {
                Ok(info) => self.take(sensor, LocatorInput::Calibration(&info))?,
                Err(error) => self.shared.note(sensor, Trouble::Unlocated, &format!("no 3D result: {error}")),
            },
            Queued::Depth(message) => self.take(sensor, LocatorInput::Depth(&message.view()))?,
            Queued::CompressedDepth(message) => self.take(sensor, LocatorInput::CompressedDepth(&message.view()))?,
            Queued::Sweep(message) => match message.view().points() {
                Ok(points) => self.take(sensor, LocatorInput::Sweep(message.header(), Arc::new(points)))?,
                Err(error) => {
                    self.shared.lock().health[sensor].rejected_sweeps += 1;
                    self.shared.note(sensor, Trouble::RejectedSweep, &format!("rejected a sweep: {error}"));
                }
            },
            Queued::Found(ToLocate::Solids(solids)) => {
                let warnings = self.positions.follow(solids, &mut self.topics)?;
                if !warnings.is_empty() {
                    self.shared.note(sensor, Trouble::Doubt, &warnings.join(" | "));
                }
            }
            Queued::Found(ToLocate::Boxes(boxes)) => {
                self.waits[sensor].last_boxes = Some(Instant::now());
                self.take(sensor, LocatorInput::Boxes(boxes))?;
            }
        }
        Ok(())
    }

    fn take(&mut self, sensor: usize, input: LocatorInput<'_, Instant>) -> Result<()> {
        self.positions.take(sensor, input, &mut self.topics).map(|settled| self.report(settled))
    }

    fn report(&mut self, settled: Settled<Instant>) {
        for (sensor, frame) in settled {
            self.waits[sensor].stuck_since = None;
            let what = if frame.is_published() { "a box has no position" } else { "no 3D result" };
            // What `max_range` leaves out is no fault.
            for problem in frame.problems().filter(|problem| **problem != Unlocated::BeyondRange) {
                self.shared.note(sensor, Trouble::Unlocated, &format!("{what}: {problem}"));
            }
            if let Some(problem) = frame.unfused() {
                self.shared.note(sensor, Trouble::Unfused, &format!("no objects: {problem}"));
            }
            frame.doubt.iter().for_each(|doubt| self.shared.note(sensor, Trouble::Doubt, doubt));
        }
    }

    /// Says what frames wait for, once they have for `camera_timeout_s`, and gives them up if the camera
    /// has stopped too.
    fn check_waiting(&mut self, sensor: usize) -> Result<()> {
        let timeout = self.shared.timeout;
        if self.waits[sensor].last_boxes.take_if(|came| came.elapsed() > timeout).is_some() {
            self.take(sensor, LocatorInput::End)?;
        }
        if let Some(lack) = self.positions.waiting_for(sensor)
            && self.waits[sensor].stuck_since.get_or_insert_with(Instant::now).elapsed() > timeout
        {
            self.shared.note(sensor, Trouble::Unlocated, &format!("no 3D result: {lack}"));
        }
        Ok(())
    }
}
