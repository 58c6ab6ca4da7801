//! What the node's threads share, under one lock that is never held for long.

use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedSender;

use super::health::{Health, Trouble};
use super::scheduler::{Policy, Scheduler};
use super::state::State;
use crate::base::threads::{lock, panic_text};
use crate::data::cloud::Cloud;
use crate::detector::any::{AnyDetector, Facts};
use crate::io::messages::Header;
use crate::io::picture::CompressedMessage;
use crate::perception::rig::Rig;
use crate::perception::sink::Input;
use crate::perception::throttle::Throttle;
use crate::settings::Queue;
use crate::{Error, Result, Settings};

/// A frame that can run, tagged with the time at which it arrived.
pub(super) type ReadyFrame = Input<Instant>;

/// A frame that must be decoded first, or a sweep that must get its transforms.
pub(super) struct PackedFrame {
    pub header: Header,
    pub arrived: Instant,
    pub message: Packed,
}

pub(super) enum Packed {
    Picture(Box<dyn CompressedMessage>),
    Cloud(Cloud),
}

/// The settings that say which model runs. A change to them loads another.
#[derive(Clone, PartialEq)]
pub(super) struct ModelChoice {
    pub model: PathBuf,
    pub labels: Option<PathBuf>,
}

impl ModelChoice {
    pub const NAMES: [&str; 2] = ["model", "labels"];

    pub fn of(settings: &Settings) -> Self {
        Self { model: settings.model.clone(), labels: settings.labels.clone() }
    }

    pub fn apply_to(self, settings: &mut Settings) {
        (settings.model, settings.labels) = (self.model, self.labels);
    }
}

/// What the other threads need of the detector, which only the inference thread holds.
pub(super) struct OpenDetector {
    pub choice: ModelChoice,
    pub facts: Facts,
}

/// What the main thread must know at once.
pub(super) enum Event {
    /// The diagnostics have news.
    Changed,
    /// Another model could not be loaded, and the parameters name the running one again.
    ModelKept,
    /// `build_only` is done.
    Built,
    Fault(Error),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Batches {
    pub started: u64,
    pub ended: u64,
}

pub(super) struct SharedState {
    pub state: State,
    pub detector: Option<OpenDetector>,
    /// That detector and its settings, until the inference thread takes them.
    pub handed_over: Option<(AnyDetector, Settings)>,
    /// What is left of old detectors. Freeing it takes time, and so is left to the loading thread.
    pub retired: Vec<Box<dyn Send>>,
    /// What the loading thread is busy with, while it opens a detector.
    pub opening: Option<String>,
    /// Why the latest configuring, or change of model, failed.
    pub failure: Option<String>,
    /// The model's classes, once it has been read.
    pub labels: Option<Vec<String>>,
    pub scheduler: Scheduler<PackedFrame, ReadyFrame>,
    /// For each sensor.
    pub health: Vec<Health>,
    pub throttles: Vec<Throttle>,
    pub batches: Batches,
    /// The settings in force, and whether the pipeline has yet to take them.
    pub settings: Settings,
    pub settings_changed: bool,
    pub use_sim_time: bool,
}

pub(super) struct Shared {
    pub rig: Rig,
    pub policy: Policy,
    /// How long a topic may be silent.
    pub timeout: Duration,
    locked: Mutex<SharedState>,
    /// Wakes the inference thread.
    pub work: Condvar,
    /// Wakes the loading thread.
    pub loading: Condvar,
    /// Wakes a sensor's decoding thread.
    pub decoding: Vec<Condvar>,
    /// Set while a managed node is not active.
    is_muted: AtomicBool,
    events: UnboundedSender<Event>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Shared {
    pub fn new(rig: Rig, settings: Settings, use_sim_time: bool, events: UnboundedSender<Event>) -> Result<Arc<Self>> {
        let policy = match settings.queue {
            Queue::Latest => Policy::Latest,
            Queue::All => Policy::All { capacity: settings.queue_size },
        };
        Ok(Arc::new(Self {
            policy,
            timeout: Duration::from_secs_f64(settings.camera_timeout_s),
            locked: Mutex::new(SharedState {
                state: if settings.managed && !settings.build_only { State::Unconfigured } else { State::Loading },
                detector: None,
                handed_over: None,
                retired: Vec::new(),
                opening: None,
                failure: None,
                labels: None,
                scheduler: Scheduler::new(rig.sensors.len(), policy),
                health: rig.sensors.iter().map(|_| Health::default()).collect(),
                throttles: rig.throttles(&settings)?,
                batches: Batches::default(),
                settings,
                settings_changed: false,
                use_sim_time,
            }),
            work: Condvar::new(),
            loading: Condvar::new(),
            is_muted: AtomicBool::new(false),
            decoding: rig.sensors.iter().map(|_| Condvar::new()).collect(),
            rig,
            events,
            threads: Mutex::default(),
        }))
    }

    pub fn lock(&self) -> MutexGuard<'_, SharedState> {
        lock(&self.locked)
    }

    /// Moves to `next` if the present state allows it, and tells every thread.
    pub fn enter(&self, next: State) {
        let mut locked = self.lock();
        if locked.state.advance(next) {
            match locked.state {
                State::Inactive => self.is_muted.store(true, Ordering::Relaxed),
                State::Ready => self.is_muted.store(false, Ordering::Relaxed),
                _ => {}
            }
            drop(locked);
            self.announce();
        }
    }

    /// Has every thread look at the shared state again.
    pub fn announce(&self) {
        self.decoding.iter().chain([&self.work, &self.loading]).for_each(Condvar::notify_all);
        self.tell(Event::Changed);
    }

    /// Whether results that are still on their way must be held back.
    pub fn is_muted(&self) -> bool {
        self.is_muted.load(Ordering::Relaxed)
    }

    /// Sleeps on `signal` until `found` gives something. `None` once the node stops.
    pub fn wait_for<T>(&self, signal: &Condvar, mut found: impl FnMut(&mut SharedState) -> Option<T>) -> Option<T> {
        let mut locked = self.lock();
        while locked.state != State::Stopping {
            if let Some(found) = found(&mut locked) {
                return Some(found);
            }
            locked = signal.wait(locked).unwrap_or_else(PoisonError::into_inner);
        }
        None
    }

    pub fn tell(&self, event: Event) {
        // The main thread stops listening only to exit.
        let _ = self.events.send(event);
    }

    /// Puts a sensor's trouble into the diagnostics, and into the log unless it was just there.
    pub fn note(&self, sensor: usize, trouble: Trouble, text: &str) {
        let is_news = self.lock().health[sensor].note(trouble, text, Instant::now());
        if is_news {
            tracing::warn!("{}: {text}", self.rig.sensors[sensor].input.resolved);
        }
    }

    pub fn note_rejection(&self, sensor: usize, error: &Error) {
        self.note(sensor, Trouble::Rejected, &format!("rejected a frame: {error}"));
    }

    /// Gives the scheduler what has become of the sensor's [`PackedFrame`].
    pub fn finish_decoding(&self, sensor: usize, outcome: Result<ReadyFrame>) {
        let ready = outcome.inspect_err(|error| self.note_rejection(sensor, error)).ok();
        let dropped = self.lock().scheduler.finish_decoding(sensor, ready);
        self.work.notify_one();
        drop(dropped);
    }

    /// Starts a thread. Its error or panic is a fault, which ends the node.
    pub fn spawn(
        self: &Arc<Self>,
        name: &'static str,
        run: impl FnOnce(&Self) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let shared = Arc::clone(self);
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            let broke =
                |payload: Box<_>| Err(Error::Invalid(format!("the {name} thread broke: {}", panic_text(&*payload))));
            if let Err(error) = panic::catch_unwind(AssertUnwindSafe(|| run(&shared))).unwrap_or_else(broke) {
                shared.tell(Event::Fault(error));
            }
        });
        let thread = thread.map_err(|error| Error::Invalid(format!("cannot start the {name} thread: {error}")))?;
        lock(&self.threads).push(thread);
        Ok(())
    }

    /// The names of the threads that have not ended.
    pub fn running_threads(&self) -> Vec<String> {
        let threads = lock(&self.threads);
        let running = threads.iter().filter(|thread| !thread.is_finished());
        running.filter_map(|thread| Some(thread.thread().name()?.into())).collect()
    }
}
