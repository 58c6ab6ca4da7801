//! Makes the outputs that are as large as a frame, `annotated` and `masks`, each on a thread of its own.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Instant;

use super::scheduler::{Arrival, FrameOutcome, Policy, Scheduler};
use super::shared::Shared;
use crate::Result;
use crate::base::threads::lock;
use crate::perception::sink::Detected;

/// The most frames of one camera that wait with `queue: all`.
const BACKLOG: usize = 16;

/// The frames that wait. `None` once no more will come.
type Waiting = Option<Scheduler<(), Arc<Detected<Instant>>>>;

/// How many pictures a topic keeps for its subscribers.
pub(super) fn depth(policy: Policy) -> usize {
    if policy == Policy::Latest { 2 } else { BACKLOG }
}

/// The inference thread's way to one such thread, which ends when this is dropped.
pub(super) struct PictureQueue(Arc<(Mutex<Waiting>, Condvar)>);

impl PictureQueue {
    /// Starts the thread `name`, which calls `publish` for the frames that it has time for.
    pub fn start(
        shared: &Arc<Shared>,
        name: &'static str,
        mut publish: impl FnMut(&Detected<Instant>) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let policy = if shared.policy == Policy::Latest { Policy::Latest } else { Policy::All { capacity: BACKLOG } };
        let scheduler = Scheduler::new(shared.rig.sensors.len(), policy);
        let queue = Self(Arc::new((Mutex::new(Some(scheduler)), Condvar::new())));
        let waiting = Arc::clone(&queue.0);
        shared.spawn(name, move |_| {
            while let Some(frame) = next(&waiting.0, &waiting.1) {
                publish(&frame).unwrap_or_else(|error| tracing::warn!("{name}: a frame is left out: {error}"));
            }
            Ok(())
        })?;
        Ok(queue)
    }

    /// Never blocks.
    pub fn offer(&self, frame: &Arc<Detected<Instant>>) {
        let (waiting, signal) = &*self.0;
        let arrival = Arrival::Ready(Arc::clone(frame));
        let replaced = lock(waiting).as_mut().map(|waiting| waiting.arrive(frame.input.sensor, arrival));
        signal.notify_one();
        drop(replaced);
    }
}

impl Drop for PictureQueue {
    fn drop(&mut self) {
        *lock(&self.0.0) = None;
        self.0.1.notify_one();
    }
}

fn next(waiting: &Mutex<Waiting>, signal: &Condvar) -> Option<Arc<Detected<Instant>>> {
    let (mut guard, mut batch) = (lock(waiting), Vec::new());
    loop {
        let scheduler = guard.as_mut()?;
        scheduler.start_batch(&mut batch);
        if let Some((sensor, frame)) = batch.pop() {
            scheduler.finish(sensor, FrameOutcome::Processed);
            return Some(frame);
        }
        guard = signal.wait(guard).unwrap_or_else(PoisonError::into_inner);
    }
}
