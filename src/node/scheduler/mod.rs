//! Decides which frames run, wait or are dropped, and counts every one: a state machine with no I/O.

use std::collections::VecDeque;

/// What becomes of a camera's frames while the detector is busy.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Policy {
    /// The newest frame replaces the one that waits.
    Latest,
    /// Frames wait in order; beyond `capacity` the oldest is dropped.
    All { capacity: usize },
}

/// How a frame that was started has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FrameOutcome {
    Processed,
    Rejected,
}

/// What has become of one camera's frames.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct FrameCounts {
    pub received: u64,
    pub processed: u64,
    pub dropped: u64,
    pub rejected: u64,
}

/// A frame on its way in: `E` must be decoded first, `F` can run.
pub(crate) enum Arrival<E, F> {
    Encoded(E),
    Ready(F),
}

struct CameraQueue<E, F> {
    encoded: VecDeque<E>,
    decoding: usize,
    ready: VecDeque<F>,
    running: usize,
    counts: FrameCounts,
}

/// The waiting frames of all cameras. Cameras take turns, and none waits for another's frame.
pub(crate) struct Scheduler<E, F> {
    cameras: Vec<CameraQueue<E, F>>,
    policy: Policy,
    max_batch: usize,
    /// The camera whose turn is next.
    turn: usize,
    enabled: bool,
}

impl<E, F> Scheduler<E, F> {
    pub fn new(cameras: usize, policy: Policy) -> Self {
        let camera = |_| CameraQueue {
            encoded: VecDeque::new(),
            decoding: 0,
            ready: VecDeque::new(),
            running: 0,
            counts: FrameCounts::default(),
        };
        Self { cameras: (0..cameras).map(camera).collect(), policy, max_batch: 1, turn: 0, enabled: true }
    }

    pub fn set_max_batch(&mut self, max_batch: usize) {
        self.max_batch = max_batch.max(1);
    }

    pub fn counts(&self, camera: usize) -> FrameCounts {
        self.cameras[camera].counts
    }

    /// The frames that were received and have no outcome yet.
    pub fn pending(&self, camera: usize) -> usize {
        let camera = &self.cameras[camera];
        camera.encoded.len() + camera.decoding + camera.ready.len() + camera.running
    }

    pub fn enabled(&self) -> bool {
        self.enabled
    }

    /// While disabled, frames that wait or arrive are dropped. Those that run still finish.
    pub fn set_enabled(&mut self, enabled: bool) {
        self.enabled = enabled;
        if !enabled {
            (0..self.cameras.len()).for_each(|camera| self.drop_waiting(camera));
        }
    }

    pub fn drop_waiting(&mut self, camera: usize) {
        let camera = &mut self.cameras[camera];
        camera.counts.dropped += (camera.encoded.len() + camera.ready.len()) as u64;
        camera.encoded.clear();
        camera.ready.clear();
    }

    /// Counts a frame that its camera's settings leave out.
    pub fn skip(&mut self, camera: usize) {
        let counts = &mut self.cameras[camera].counts;
        counts.received += 1;
        counts.dropped += 1;
    }

    /// Takes a frame in. Returns the frame that is dropped for it, to be freed outside any lock.
    pub fn arrive(&mut self, camera: usize, frame: Arrival<E, F>) -> Option<Arrival<E, F>> {
        let camera = &mut self.cameras[camera];
        camera.counts.received += 1;
        if !self.enabled {
            camera.counts.dropped += 1;
            return Some(frame);
        }
        match frame {
            Arrival::Encoded(frame) => camera.encoded.push_back(frame),
            Arrival::Ready(frame) => camera.ready.push_back(frame),
        }
        let (encoded, ready) = (camera.encoded.len(), camera.ready.len());
        let dropped = match self.policy {
            // A decoded frame stays until the next one is decoded, or a fast camera would starve itself.
            Policy::Latest if encoded > 1 => camera.encoded.pop_front().map(Arrival::Encoded),
            Policy::Latest if ready > 1 => camera.ready.pop_front().map(Arrival::Ready),
            Policy::All { capacity } if encoded + ready > capacity => match camera.ready.pop_front() {
                Some(frame) => Some(Arrival::Ready(frame)),
                None => camera.encoded.pop_front().map(Arrival::Encoded),
            },
            _ => None,
        };
        camera.counts.dropped += u64::from(dropped.is_some());
        dropped
    }

    /// Counts a frame that is unusable on arrival. It displaces nothing.
    pub fn reject(&mut self, camera: usize) {
        let counts = &mut self.cameras[camera].counts;
        counts.received += 1;
        counts.rejected += 1;
    }

    /// The camera's next frame to decode. A backlog stays compressed until shortly before it runs.
    pub fn start_decoding(&mut self, camera: usize) -> Option<E> {
        let camera = &mut self.cameras[camera];
        if camera.decoding > 0 || camera.ready.len() > self.max_batch {
            return None;
        }
        let frame = camera.encoded.pop_front()?;
        camera.decoding += 1;
        Some(frame)
    }

    /// Ends [`Self::start_decoding`]; `None` rejects the frame. Returns a frame that is dropped.
    pub fn finish_decoding(&mut self, camera: usize, frame: Option<F>) -> Option<F> {
        let camera = &mut self.cameras[camera];
        camera.decoding -= 1;
        let Some(frame) = frame else {
            camera.counts.rejected += 1;
            return None;
        };
        camera.ready.push_back(frame);
        let replaces = self.policy == Policy::Latest && camera.ready.len() > 1;
        let dropped = if replaces || !self.enabled { camera.ready.pop_front() } else { None };
        camera.counts.dropped += u64::from(dropped.is_some());
        dropped
    }

    /// Appends the frames that run next, with their cameras, to the empty `batch`: all that are ready,
    /// up to the batch size, one camera after another.
    pub fn start_batch(&mut self, batch: &mut Vec<(usize, F)>) {
        if self.lone_camera_is_running() {
            return;
        }
        let (mut index, mut passed_over) = (self.turn, 0);
        while batch.len() < self.max_batch && passed_over < self.cameras.len() {
            let next = (index + 1) % self.cameras.len();
            let camera = &mut self.cameras[index];
            match camera.ready.pop_front() {
                Some(frame) => {
                    camera.running += 1;
                    batch.push((index, frame));
                    (self.turn, passed_over) = (next, 0);
                }
                None => passed_over += 1,
            }
            index = next;
        }
    }

    /// Ends one frame of a batch.
    pub fn finish(&mut self, camera: usize, outcome: FrameOutcome) {
        let camera = &mut self.cameras[camera];
        camera.running -= 1;
        match outcome {
            FrameOutcome::Processed => camera.counts.processed += 1,
            FrameOutcome::Rejected => camera.counts.rejected += 1,
        }
    }

    /// Whether only one camera has frames, and one of them is running. Its next frame then stays in the queue:
    /// once submitted it would wait just as long, and a newer frame could no longer replace it.
    fn lone_camera_is_running(&self) -> bool {
        let mut active = self.cameras.iter().filter(|camera| camera.running + camera.ready.len() > 0);
        self.policy == Policy::Latest
            && matches!((active.next(), active.next()), (Some(camera), None) if camera.running > 0)
    }
}

#[cfg(test)]
mod tests;
