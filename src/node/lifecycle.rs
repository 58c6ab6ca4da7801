//! `detector_node` from its command line to its exit: starts the threads, reports, and stops them.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::arguments::{Arguments, GivenParameter};
use super::diagnostics::Reporter;
use super::log::{self, Logger, Warnings};
use super::picture_node::PictureNode;
use super::positions::LocatorQueue;
use super::publishers::{NodeSink, SensorTopics};
use super::ros::{create_node, failed};
use super::shared::{Batches, Event, ModelChoice, Shared};
use super::state::State;
use super::{infer, load, managed, parameters, receive, sweeps};
use crate::base::terminal;
use crate::perception::names::Names;
use crate::perception::rig::{Rig, Sensor};
use crate::settings::Transport;
use crate::settings::file::NODE_NAME;
use crate::{Error, Result, Settings};

const HELP: &str = "\
Detects objects in camera images, and publishes vision_msgs/Detection2DArray.
With a lidar model it reads point clouds, and publishes vision_msgs/Detection3DArray.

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
    let (logger, warnings) = match Logger::start() {
        Ok(started) => started,
        Err(error) => return terminal::exit_code(Err(error)),
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let mut started = None;
    let result = runtime
        .map_err(|error| Error::Invalid(format!("cannot start the event loop: {error}")))
        .and_then(|runtime| runtime.block_on(run(&mut started, warnings)));
    let code = result.unwrap_or_else(|error| report(&error));
    let has_stopped = started.is_none_or(|shared| stop(&shared));
    logger.flush();
    if !has_stopped {
        // SAFETY: it ends the process. A library's exit handlers must not run under a thread that is
        // still inside that library.
        unsafe { libc::_exit(code.into()) }
    }
    ExitCode::from(code)
}

/// Logs the error that ends the node, and gives its exit code.
fn report(error: &Error) -> u8 {
    terminal::code_after(error, || tracing::error!("{error}"))
}

/// Whether every thread has ended. A download or an engine build cannot be interrupted, and is not waited for.
fn stop(shared: &Shared) -> bool {
    let deadline = Instant::now() + GRACE;
    shared.enter(State::Stopping);
    let is_awaited = |name: &String| name != "load" || shared.lock().opening.is_none();
    while Instant::now() < deadline && shared.running_threads().iter().any(is_awaited) {
        std::thread::sleep(Duration::from_millis(5));
    }
    shared.running_threads().is_empty()
}

/// Gives the exit code, or an error that has not been reported.
async fn run(started: &mut Option<Arc<Shared>>, warnings: Warnings) -> Result<u8> {
    let listen = |kind| signal(kind).map_err(|error| Error::Invalid(format!("cannot handle signals: {error}")));
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let arguments = Arguments::from_environment()?;
    match arguments.own.get(1).map(String::as_str) {
        None => {}
        Some("-h" | "--help") => return terminal::print(HELP).map(|()| 0),
        Some("-V" | "--version") => {
            return terminal::print(concat!("detector_node ", env!("CARGO_PKG_VERSION"))).map(|()| 0);
        }
        Some(word) => return Err(Error::Usage(format!("unexpected argument `{word}`\n\n{HELP}"))),
    }

    let (mut node, names) = create_node(NODE_NAME, &arguments)?;
    let (settings, use_sim_time) = settings(arguments.parameters(&names)?)?;
    let (sender, mut events) = mpsc::unbounded_channel();
    let shared = Shared::new(Rig::of_node(&settings, &names)?, settings, use_sim_time, sender)?;
    let shared = &*started.insert(shared);

    if !shared.rig.sensors.iter().any(Sensor::has_positions) {
        let settings = &shared.lock().settings;
        let frames = [("target_frame", &settings.target_frame), ("fixed_frame", &settings.fixed_frame)];
        for (name, _) in frames.into_iter().filter(|(_, frame)| frame.is_some()) {
            tracing::warn!("{name} does nothing without locate");
        }
    }

    let picture_node =
        node.namespace().and_then(|namespace| PictureNode::new(&names.node, &namespace, arguments.enclave.as_deref()));
    let picture_node = picture_node.map_err(failed("create the node for the pictures"))?;
    let (reporter, parameters) = (Reporter::new(&mut node)?, parameters::Server::new(shared, &mut node)?);
    let mut services = parameters::serve(&parameters, &mut node)?;
    if shared.lock().state == State::Unconfigured {
        services.extend(managed::serve(shared, &mut node)?);
    }
    if !arguments.disables_rosout {
        tokio::spawn(log::publish(&mut node, warnings)?);
    }
    let locator = start_workers(shared, (&mut node, &picture_node), &names)?;
    shared.spawn("receive", move |shared| receive::run(shared, node, &locator))?;

    let ended = tokio::select! {
        biased;
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
        ended = supervise(shared, &reporter, &parameters, &mut events) => ended,
        // The services end only if the receiving thread has failed, and `supervise` then reports that.
        () = async { drop(futures::future::join_all(services).await); std::future::pending().await } => Ok(()),
    };
    let Err(fault) = ended else { return Ok(0) };
    let code = report(&fault);
    shared.enter(State::Failed(fault.to_string()));
    for _ in 0..2 {
        reporter.publish(shared);
        tokio::time::sleep(FAULT_REPORT_TIME / 2).await;
    }
    Ok(code)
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
fn start_workers(
    shared: &Arc<Shared>,
    (node, picture_node): (&mut r2r::Node, &PictureNode),
    names: &Names,
) -> Result<LocatorQueue> {
    let history = shared.lock().settings.queue_size.clamp(10, 1000);
    let topics = SensorTopics::advertise((node, picture_node), names, shared, history)?;
    let sink = NodeSink::new(shared, node, names, topics.clone())?;
    let locator = LocatorQueue::start(shared, topics)?;
    let queue = locator.clone();
    shared.spawn("load", load::run)?;
    shared.spawn("infer", move |shared| infer::run(shared, sink, |boxes| queue.send_found(shared, boxes)))?;
    for (index, sensor) in shared.rig.sensors.iter().enumerate() {
        if let Some(scanning) = sensor.scanning.clone() {
            let tree = locator.tree.clone();
            shared.spawn("stack", move |shared| sweeps::stack(shared, index, scanning, &tree))?;
        } else if sensor.transport == Transport::Compressed {
            shared.spawn("decode", move |shared| infer::decode(shared, index))?;
        }
    }
    Ok(locator)
}

/// Publishes the diagnostics until there is a fault, or `build_only` is done.
async fn supervise(
    shared: &Shared,
    reporter: &Reporter,
    parameters: &parameters::Server,
    events: &mut UnboundedReceiver<Event>,
) -> Result<()> {
    let mut timer = tokio::time::interval(TICK);
    timer.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let (mut ticks, mut stalled_ticks, mut last_batches) = (0, 0, Batches::default());
    loop {
        tokio::select! {
            event = events.recv() => match event {
                Some(Event::Changed) => reporter.publish(shared),
                Some(Event::ModelKept) => parameters.publish_event(ModelChoice::NAMES),
                Some(Event::Fault(error)) => return Err(error),
                Some(Event::Built) | None => return Ok(()),
            },
            _ = timer.tick() => {
                let (batches, is_passing) = { let locked = shared.lock(); (locked.batches, locked.state.is_passing()) };
                stalled_ticks = if batches.started > batches.ended && batches == last_batches { stalled_ticks + 1 } else { 0 };
                (ticks, last_batches) = (ticks + 1, batches);
                if stalled_ticks > STALL_SECONDS * TICKS_A_SECOND {
                    return Err(Error::Invalid(format!("the back end has not finished a batch in {STALL_SECONDS} s")));
                }
                if is_passing || ticks % TICKS_A_SECOND == 0 {
                    reporter.publish(shared);
                }
            }
        }
    }
}
