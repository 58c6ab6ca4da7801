//! What every binary shares at the terminal: the log, results on stdout, and exit codes.

use std::fmt;
use std::io::{self, Write};
use std::process::ExitCode;

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::{FormatEvent, FormatFields, Writer};
use tracing_subscriber::fmt::{FmtContext, MakeWriter};
use tracing_subscriber::registry::LookupSpan;

use crate::{Error, Result};

/// How a command ended that ran to its end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Done = 0,
    /// It has already said why.
    Failed = 1,
    SomeInputRejected = 3,
    GateFailed = 4,
}

/// Prints the error, if there is one.
pub(crate) fn exit_code(result: Result<Outcome>) -> ExitCode {
    ExitCode::from(match result {
        Ok(outcome) => outcome as u8,
        // There is nowhere left to report a failure to write this.
        Err(error) => code_after(&error, || drop(writeln!(io::stderr(), "error: {error}"))),
    })
}

/// The exit code after `error`. It calls `report`, unless a reader closed our stdout: that one has all that it wanted.
pub(crate) fn code_after(error: &Error, report: impl FnOnce()) -> u8 {
    if matches!(error, Error::OutputClosed) {
        return 0;
    }
    report();
    if matches!(error, Error::Usage(_)) { 2 } else { 1 }
}

/// Writes results. A reader that has closed the pipe is no error, so the command still ends with its own exit code.
pub(crate) fn print(text: impl fmt::Display) -> Result<()> {
    match print_streamed(text) {
        Err(Error::OutputClosed) => Ok(()),
        printed => printed,
    }
}

/// Writes one line of many, and says when nobody reads them any more. Unlike `println!`, it never panics.
pub(crate) fn print_streamed(line: impl fmt::Display) -> Result<()> {
    writeln!(io::stdout().lock(), "{line}").map_err(|cause| match cause.kind() {
        io::ErrorKind::BrokenPipe => Error::OutputClosed,
        _ => Error::io("write to", "standard output")(cause),
    })
}

/// Sends `tracing` events to stderr, from the level in `TRT_DETECTOR_LOG`, or else from `info`.
pub(crate) fn start_logging() {
    start_logging_to(io::stderr);
}

/// The same to another `writer`, which gets each event in one piece.
pub(crate) fn start_logging_to(writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static) {
    let asked = std::env::var("TRT_DETECTOR_LOG").ok();
    let level = asked.as_deref().map(str::parse::<Level>);
    let builder = tracing_subscriber::fmt().with_writer(writer).log_internal_errors(false);
    let builder = builder.with_max_level(*level.as_ref().and_then(|level| level.as_ref().ok()).unwrap_or(&Level::INFO));
    // A program that embeds us may have its own subscriber.
    let _ = builder.event_format(Plain).try_init();
    if let Some(Err(_)) = level {
        tracing::warn!("TRT_DETECTOR_LOG is not one of error, warn, info, debug, trace: using info");
    }
}

/// `warning: the message`, with no prefix at the level `info`.
struct Plain;

impl<S, N> FormatEvent<S, N> for Plain
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, context: &FmtContext<'_, S, N>, mut writer: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        writer.write_str(match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            Level::INFO => "",
            _ => "debug: ",
        })?;
        context.format_fields(writer.by_ref(), event)?;
        writeln!(writer)
    }
}
