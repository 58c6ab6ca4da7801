//! The node's log. Lines wait in bounded queues, so that a reader who stalls holds no frame up.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use r2r::QosProfile;
use r2r::rcl_interfaces::msg::Log;
use tracing::{Level, Metadata};
use tracing_subscriber::fmt::MakeWriter;

use super::ros::{Clock, failed, keep_last};
use crate::base::terminal;
use crate::{Error, Result};

/// The most lines that wait in each queue, and the history of `/rosout` in any node.
const BACKLOG: usize = 1000;
/// How long `/rosout` keeps a line for a subscriber that comes later, as in any node.
const LIFESPAN: Duration = Duration::from_secs(10);
/// How long the last lines get to reach standard error.
const FLUSH_TIME: Duration = Duration::from_secs(1);

enum Queued {
    Line(Vec<u8>),
    /// It is dropped once the lines before it are written.
    Flush(#[expect(dead_code, reason = "dropping it is the signal")] mpsc::Sender<()>),
}

/// The way into both queues.
#[derive(Clone)]
pub(super) struct Logger {
    stderr: SyncSender<Queued>,
    rosout: tokio::sync::mpsc::Sender<Log>,
    /// The lines that have found standard error's queue full since it was last written to.
    lost: Arc<AtomicU64>,
}

/// The warnings and errors that wait for [`publish`].
pub(super) type Warnings = tokio::sync::mpsc::Receiver<Log>;

impl Logger {
    /// Takes all `tracing` events from now on.
    pub fn start() -> Result<(Self, Warnings)> {
        let ((stderr, lines), (rosout, warnings)) = (mpsc::sync_channel(BACKLOG), tokio::sync::mpsc::channel(BACKLOG));
        let logger = Self { stderr, rosout, lost: Arc::default() };
        let lost = Arc::clone(&logger.lost);
        // There is nowhere to report a failure to write.
        let write = move |line: &[u8]| {
            let _ = io::stderr().write_all(line);
            if let count @ 1.. = lost.swap(0, Ordering::Relaxed) {
                let _ = writeln!(io::stderr(), "warning: {count} lines of this log were lost while it was not read");
            }
        };
        let serve = move || {
            for queued in lines {
                if let Queued::Line(line) = queued {
                    write(&line);
                }
            }
        };
        let thread = std::thread::Builder::new().name("log".into()).spawn(serve);
        thread.map_err(|error| Error::Invalid(format!("cannot start the log thread: {error}")))?;
        terminal::start_logging_to(logger.clone());
        Ok((logger, warnings))
    }

    /// Waits, though not for ever, until the lines so far are on standard error.
    pub fn flush(&self) {
        let (flush, flushed) = mpsc::channel();
        if self.stderr.try_send(Queued::Flush(flush)).is_ok() {
            let _ = flushed.recv_timeout(FLUSH_TIME);
        }
    }
}

/// Takes the text of one event.
pub(super) struct EventWriter<'a> {
    logger: &'a Logger,
    /// The level that it has in `/rosout`, if it goes there.
    level: Option<u8>,
}

impl<'a> MakeWriter<'a> for Logger {
    type Writer = EventWriter<'a>;

    fn make_writer(&'a self) -> EventWriter<'a> {
        EventWriter { logger: self, level: None }
    }

    fn make_writer_for(&'a self, event: &Metadata<'_>) -> EventWriter<'a> {
        let levels = [(Level::WARN, Log::WARN as u8), (Level::ERROR, Log::ERROR as u8)];
        let level = levels.into_iter().find_map(|(own, in_ros)| (own == *event.level()).then_some(in_ros));
        EventWriter { logger: self, level }
    }
}

impl Write for EventWriter<'_> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.logger.stderr.try_send(Queued::Line(line.to_vec())).is_err() {
            self.logger.lost.fetch_add(1, Ordering::Relaxed);
        }
        // The line begins with its level. r2r panics on a NUL, which a file or a message can put into a text.
        if let (Some(level), Some((_, text))) = (self.level, String::from_utf8_lossy(line).split_once(": ")) {
            let _ =
                self.logger.rosout.try_send(Log { level, msg: text.trim_end().replace('\0', "\\0"), ..Log::default() });
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Advertises `/rosout`. The future publishes `warnings` there for ever.
pub(super) fn publish(node: &mut r2r::Node, mut warnings: Warnings) -> Result<impl Future<Output = ()> + use<>> {
    let qos = QosProfile { lifespan: LIFESPAN, ..keep_last(BACKLOG).transient_local() };
    let publisher = node.create_publisher("/rosout", qos).map_err(failed("advertise /rosout"))?;
    let (name, clock) = (node.logger().to_owned(), Clock::of(node));
    Ok(async move {
        while let Some(log) = warnings.recv().await {
            // A warning of the failure would come back here.
            let _ = publisher.publish(&Log { stamp: clock.now(), name: name.clone(), ..log });
        }
    })
}
