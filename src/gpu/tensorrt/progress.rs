//! Keeps a long start-up from being silent.

use std::fmt;
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

/// What start-up is busy with. `Display` gives one line for people.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The task, and TensorRT's own step of it where there is one.
    pub phase: String,
    /// The time since the task began.
    pub elapsed: Duration,
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {} s so far", self.phase, self.elapsed.as_secs())
    }
}

pub(crate) type Listener<'a> = &'a (dyn Fn(&Progress) + Sync);

/// Runs `work`, telling `listener` of `task` each second and the log every five. `work` may name its step.
pub(crate) fn with_heartbeat<T>(task: &str, listener: Listener<'_>, work: impl FnOnce(&Mutex<String>) -> T) -> T {
    let (start, step) = (Instant::now(), Mutex::new(String::new()));
    let progress = || {
        let step = step.lock().map(|step| step.clone()).unwrap_or_default();
        Progress {
            phase: if step.is_empty() { task.into() } else { format!("{task} ({step})") },
            elapsed: start.elapsed(),
        }
    };
    listener(&progress());
    let (working, finished) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let beat = move || {
            for second in
                (1..).take_while(|_| finished.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout))
            {
                listener(&progress());
                if second % 5 == 0 {
                    tracing::info!("{}", progress());
                }
            }
        };
        if let Err(error) = std::thread::Builder::new().spawn_scoped(scope, beat) {
            tracing::warn!("progress cannot be shown while {task}: {error}");
        }
        let _working = working;
        work(&step)
    })
}
