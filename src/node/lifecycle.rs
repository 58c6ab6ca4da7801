//! `detector_node` from its command line to its exit: starts the threads, reports, and stops them.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::arguments::{Arguments, GivenParameter};
use super::diagnostics::Reporter;
use super::positions::{LocatorQueue, Queued};
use super::publishers::{NodeSink, SensorTopics};
use super::ros::create_node;
use super::shared::{Batches, Event, Shared};
use super::state::State;
use super::{infer, parameters, receive};
use crate::base::terminal::{self, Outcome};
use crate::perception::names::Names;
use crate::perception::rig::Rig;
use crate::settings::Transport;
use crate::settings::file::NODE_NAME;
use crate::{Error, Result, Settings};

const HELP: &str = "\
Detects objects in camera images, and publishes vision_msgs/Detection2DArray.

Usage: detector_node [--ros-args [-p NAME:=VALUE]... [-r FROM:=TO]... [--params-file FILE]...]

Example: detector_node --ros-args -p model:=yolov8n.onnx -r image:=/camera/image_raw

`ros2 param list` and `ros2 param describe` show the parameters; so does docs/parameters.md.";

/// Diagnostics go out at every tick during start-up, and then once a second.
const TICK: Duration = Duration::from_millis(250);
const TICKS_A_SECOND: u64 = 4;
/// A batch that takes this long will never end. Counted in ticks, so that a suspended process is not blamed.
const STALL_SECONDS: u64 = 120;
/// The time that subscribers get to receive the report of a fault.
const FAULT_REPORT_TIME: Duration = Duration::from_millis(500);
/// The time that the threads get to end.
const GRACE: Duration = Duration::from_secs(3);

/// Runs `detector_node`.
pub fn main() -> ExitCode {
    terminal::start_logging();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let mut started = None;
    let result = runtime
        .map_err(|error| Error::Invalid(format!("cannot start the event loop: {error}")))
        .and_then(|runtime| runtime.block_on(run(&mut started)));
    let code = terminal::exit_code(result.map(|()| Outcome::Done));
    if started.is_some_and(|shared| !stop(&shared)) {
        let status = (0..=u8::MAX).find(|&status| ExitCode::from(status) == code).unwrap_or(1);
        // SAFETY: it ends the process. A library's exit handlers must not run under a thread that is
        // still inside that library.
        unsafe { libc::_exit(status.into()) }
    }
    code
}

/// Whether every thread has ended. A download or an engine build cannot be interrupted, and is not waited for.
fn stop(shared: &Shared) -> bool {
    let (deadline, is_ready) = (Instant::now() + GRACE, shared.lock().detector.is_some());
    shared.enter(State::Stopping);
    while Instant::now() < deadline
        && shared.running_threads().iter().any(|name| is_ready || name == "receive")
    {
        std::thread::sleep(Duration::from_millis(5));
    }
    shared.running_threads().is_empty()
}

async fn run(started: &mut Option<Arc<Shared>>) -> Result<()> {
    let listen =
        |kind| signal(kind).map_err(|error| Error::Invalid(format!("cannot handle signals: {error}")));
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let arguments = Arguments::from_environment()?;
    match arguments.own.get(1).map(String::as_str) {
        None => {}
        Some("-h" | "--help") => return terminal::print(HELP),
        Some("-V" | "--version") => {
            return terminal::print(concat!("detector_node ", env!("CARGO_PKG_VERSION")));
        }
        Some(word) => return Err(Error::Usage(format!("unexpected argument `{word}`\n\n{HELP}"))),
    }

    let (mut node, names) = create_node(NODE_NAME, &arguments)?;
    let (settings, use_sim_time) = settings(arguments.parameters(&names)?)?;
    let (sender, mut events) = mpsc::unbounded_channel();
    let shared = Shared::new(Rig::of_node(&settings, &names)?, settings, use_sim_time, sender);
    let shared = &*started.insert(shared);

    if shared.rig.placings().next().is_none() {
        let settings = &shared.lock().settings;
        let frames = [("target_frame", &settings.target_frame), ("fixed_frame", &settings.fixed_frame)];
        for (name, _) in frames.into_iter().filter(|(_, frame)| frame.is_some()) {
            tracing::warn!("{name} does nothing without locate");
        }
    }

    let reporter = Reporter::new(&mut node)?;
    let locator = start_workers(shared, &mut node, &names)?;
    let services = futures::future::join_all(parameters::serve(shared, &mut node)?);
    shared.spawn("receive", move |shared| receive::run(shared, node, &locator))?;

    let ended = tokio::select! {
        biased;
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
        ended = supervise(shared, &reporter, &mut events) => ended,
        // The services end only if the receiving thread has failed, and `supervise` then reports that.
        () = async { drop(services.await); std::future::pending().await } => Ok(()),
    };
    if let Err(fault) = &ended {
        shared.enter(State::Failed(fault.to_string()));
        for _ in 0..2 {
            reporter.publish(shared);
            tokio::time::sleep(FAULT_REPORT_TIME / 2).await;
        }
    }
    ended
}

fn settings(given: Vec<GivenParameter>) -> Result<(Settings, bool)> {
    let (mut settings, mut use_sim_time) = (Settings::default(), false);
    for GivenParameter { name, value, file } in given {
        parameters::assign(&mut settings, &mut use_sim_time, &name, &value).map_err(|error| match file {
            Some(path) => Error::Usage(format!("{}: {error}", path.display())),
            None => error,
        })?;
    }
    Ok((settings, use_sim_time))
}

/// Starts the threads that turn frames into results, and returns the way to the one that locates.
fn start_workers(shared: &Arc<Shared>, node: &mut r2r::Node, names: &Names) -> Result<LocatorQueue> {
    let history = shared.lock().settings.queue_size.clamp(10, 1000);
    let topics = SensorTopics::advertise(node, shared, history)?;
    let sink = NodeSink::new(shared, node, names, topics.clone())?;
    let locator = LocatorQueue::start(shared, topics)?;
    let queue = locator.clone();
    shared.spawn("infer", move |shared| {
        infer::run(shared, sink, |boxes| queue.send(shared, boxes.sensor, Queued::Boxes(boxes)))
    })?;
    for (index, sensor) in shared.rig.sensors.iter().enumerate() {
        if sensor.transport == Transport::Compressed {
            shared.spawn("decode", move |shared| infer::decode(shared, index))?;
        }
    }
    Ok(locator)
}

/// Publishes the diagnostics until there is a fault, or `build_only` is done.
async fn supervise(
    shared: &Shared,
    reporter: &Reporter,
    events: &mut UnboundedReceiver<Event>,
) -> Result<()> {
    let mut timer = tokio::time::interval(TICK);
    timer.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let (mut ticks, mut stalled_ticks, mut last_batches) = (0, 0, Batches::default());
    loop {
        tokio::select! {
            event = events.recv() => match event {
                Some(Event::Changed) => reporter.publish(shared),
                Some(Event::Fault(error)) => return Err(error),
                Some(Event::Built) | None => return Ok(()),
            },
            _ = timer.tick() => {
                let (batches, is_running) = { let locked = shared.lock(); (locked.batches, locked.state == State::Running) };
                stalled_ticks = if batches.started > batches.ended && batches == last_batches { stalled_ticks + 1 } else { 0 };
                (ticks, last_batches) = (ticks + 1, batches);
                if stalled_ticks > STALL_SECONDS * TICKS_A_SECOND {
                    return Err(Error::Invalid(format!("the back end has not finished a batch in {STALL_SECONDS} s")));
                }
                if !is_running || ticks % TICKS_A_SECOND == 0 {
                    reporter.publish(shared);
                }
            }
        }
    }
}
