//! What the node's threads share, under one lock that is never held for long.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use tokio::sync::mpsc::UnboundedSender;

use super::cameras::Camera;
use super::health::{Health, Trouble};
use super::received::Shot;
use super::ros::panic_text;
use super::scheduler::{Policy, Scheduler};
use crate::settings::{Backend, Queue};
use crate::{Error, Result, Settings};

/// What a detector that is ready says of itself.
#[derive(Debug, Clone)]
pub(super) struct Ready {
    pub backend: Backend,
    pub description: String,
    pub max_batch: usize,
    pub fallbacks: Vec<String>,
}

/// What the main thread must know at once.
pub(super) enum Event {
    /// The diagnostics have news.
    Changed,
    /// `build_only` is done.
    Built,
    Fault(Error),
}

pub(super) struct Board {
    pub scheduler: Scheduler<Shot, Shot>,
    pub health: Vec<Health>,
    /// The settings in force, and whether the detector has yet to take them.
    pub settings: Settings,
    pub settings_changed: bool,
    pub use_sim_time: bool,
    /// The model's classes, once it has been read.
    pub labels: Option<Vec<String>>,
    /// What start-up is busy with, once the model has been read.
    pub progress: Option<String>,
    pub ready: Option<Ready>,
    pub subscribed: bool,
    /// The batches that were submitted, and those that were collected.
    pub batches: [u64; 2],
    pub stopping: bool,
}

pub(super) struct Hub {
    pub cameras: Vec<Camera>,
    board: Mutex<Board>,
    /// Wakes the inference thread.
    pub work: Condvar,
    /// Wakes a camera's decoding thread.
    pub decoding: Vec<Condvar>,
    events: UnboundedSender<Event>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

/// A thread that panicked has reported a fault, and the others must still be able to stop.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn policy(settings: &Settings) -> Policy {
    match settings.queue {
        Queue::Latest => Policy::Latest,
        Queue::All => Policy::All { capacity: settings.queue_size },
    }
}

impl Hub {
    pub fn new(
        cameras: Vec<Camera>,
        settings: Settings,
        use_sim_time: bool,
        events: UnboundedSender<Event>,
    ) -> Arc<Self> {
        let board = Board {
            scheduler: Scheduler::new(cameras.len(), policy(&settings)),
            health: cameras.iter().map(|_| Health::default()).collect(),
            settings,
            settings_changed: false,
            use_sim_time,
            labels: None,
            progress: None,
            ready: None,
            subscribed: false,
            batches: [0, 0],
            stopping: false,
        };
        let decoding = cameras.iter().map(|_| Condvar::new()).collect();
        Arc::new(Self {
            cameras,
            board: Mutex::new(board),
            work: Condvar::new(),
            decoding,
            events,
            threads: Mutex::default(),
        })
    }

    pub fn board(&self) -> MutexGuard<'_, Board> {
        lock(&self.board)
    }

    /// Sleeps on `signal` until `found` gives something. `None` once the node stops.
    pub fn wait_for<T>(&self, signal: &Condvar, mut found: impl FnMut(&mut Board) -> Option<T>) -> Option<T> {
        let mut board = self.board();
        while !board.stopping {
            if let Some(found) = found(&mut board) {
                return Some(found);
            }
            board = signal.wait(board).unwrap_or_else(PoisonError::into_inner);
        }
        None
    }

    pub fn tell(&self, event: Event) {
        // The main thread stops listening only to exit.
        let _ = self.events.send(event);
    }

    /// Puts a camera's trouble into the diagnostics, and into the log unless it was just there.
    pub fn note(&self, camera: usize, trouble: Trouble, text: &str) {
        let is_news = self.board().health[camera].note(trouble, text, Instant::now());
        if is_news {
            tracing::warn!("{}: {text}", self.cameras[camera].image.resolved);
        }
    }

    pub fn note_rejection(&self, camera: usize, error: &Error) {
        self.note(camera, Trouble::Rejected, &format!("rejected a frame: {error}"));
    }

    /// Starts a thread. Its error or panic is a fault, which ends the node.
    pub fn spawn(
        self: &Arc<Self>,
        name: &'static str,
        run: impl FnOnce(&Arc<Self>) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let hub = Arc::clone(self);
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            let broke = |payload: Box<_>| {
                Err(Error::Invalid(format!("the {name} thread broke: {}", panic_text(&*payload))))
            };
            if let Err(error) = panic::catch_unwind(AssertUnwindSafe(|| run(&hub))).unwrap_or_else(broke) {
                hub.tell(Event::Fault(error));
            }
        });
        lock(&self.threads).push(
            thread.map_err(|error| Error::Invalid(format!("cannot start the {name} thread: {error}")))?,
        );
        Ok(())
    }

    /// Asks every thread to end.
    pub fn stop(&self) {
        self.board().stopping = true;
        self.decoding.iter().chain([&self.work]).for_each(Condvar::notify_all);
    }

    /// The names of the threads that have not ended.
    pub fn running_threads(&self) -> Vec<String> {
        let threads = lock(&self.threads);
        threads
            .iter()
            .filter(|thread| !thread.is_finished())
            .filter_map(|thread| Some(thread.thread().name()?.into()))
            .collect()
    }
}
