//! The thread that opens detectors and frees them, so that frames never wait for either.

use super::memory::{give_back, keep_freed_frames};
use super::pinned::pin_for;
use super::shared::{Event, ModelChoice, OpenDetector, Shared, SharedState};
use super::state::State;
use crate::data::SensorKind;
use crate::detector::any::{AnyDetector, AnyModel, sensor_kind};
use crate::detector::backend::Workload;
use crate::gpu::cuda::Priority;
use crate::gpu::tensorrt::{Listener, Progress};
use crate::settings::{Backend, Transport};
use crate::{Error, Result, Settings};

enum Task {
    Open(Box<Settings>),
    Free(Vec<Box<dyn Send>>),
    EndClosing,
}

fn next_task(locked: &mut SharedState) -> Option<Task> {
    if !locked.retired.is_empty() {
        return Some(Task::Free(std::mem::take(&mut locked.retired)));
    }
    let is_wanted = match (&locked.state, &locked.detector) {
        (State::Closing, detector) => return detector.is_none().then_some(Task::EndClosing),
        (State::Failed(_), _) => false,
        (state, None) => *state == State::Loading,
        (_, Some(open)) => locked.handed_over.is_none() && open.choice != ModelChoice::of(&locked.settings),
    };
    is_wanted.then(|| {
        (locked.opening, locked.failure) = (Some("reading the model".into()), None);
        Task::Open(Box::new(locked.settings.clone()))
    })
}

/// Opens a detector when the state becomes `Loading`, and another whenever the settings name another model.
pub(super) fn run(shared: &Shared) -> Result<()> {
    keep_freed_frames();
    while let Some(task) = shared.wait_for(&shared.loading, next_task) {
        match task {
            Task::Open(settings) if settings.build_only => {
                return build_only(shared, &settings).map(|()| shared.tell(Event::Built));
            }
            Task::Open(settings) => {
                let choice = ModelChoice::of(&settings);
                let outcome = open(shared, &settings).and_then(|detector| hand_over(shared, detector, &choice));
                shared.lock().opening = None;
                outcome.or_else(|error| give_up(shared, &choice, error))?;
                shared.announce();
                give_back(settings);
            }
            Task::Free(retired) => give_back(retired),
            Task::EndClosing => {
                let mut locked = shared.lock();
                (locked.labels, locked.failure) = (None, None);
                drop(locked);
                pin_for(None);
                shared.enter(State::Unconfigured);
            }
        }
    }
    Ok(())
}

fn report(shared: &Shared, doing: String) {
    shared.lock().opening = Some(doing.clone());
    shared.enter(State::Building(doing));
}

fn read_model(shared: &Shared, settings: &Settings) -> Result<AnyModel> {
    let (kind, own) = (sensor_kind(settings), shared.rig.kind());
    let model = AnyModel::from_settings(settings)?;
    if kind != own {
        let model = settings.model.display();
        return Err(Error::Usage(format!(
            "{model} is a {kind} model, and the node was started for a {own}: restart it"
        )));
    }
    shared.lock().labels.get_or_insert_with(|| model.labels().to_vec());
    report(shared, "opening the back end".into());
    Ok(model)
}

fn open(shared: &Shared, settings: &Settings) -> Result<AnyDetector> {
    let progress = |progress: &Progress| report(shared, progress.to_string());
    let is_compressed = shared.rig.sensors.iter().any(|sensor| sensor.transport == Transport::Compressed);
    // A change of model keeps the running decoder.
    let has_jpegs = is_compressed && shared.lock().detector.is_none();
    let workload = Workload { priority: Priority::CpuTime, has_jpegs, ..Workload::default() };
    read_model(shared, settings)?.open(settings, workload, &progress)
}

/// Makes `detector` the one that runs the next batch, unless it is no longer wanted.
fn hand_over(shared: &Shared, mut detector: AnyDetector, choice: &ModelChoice) -> Result<()> {
    let mut locked = shared.lock();
    let is_change = locked.detector.is_some();
    if locked.state == State::Closing || (is_change && *choice != ModelChoice::of(&locked.settings)) {
        locked.retired.push(Box::new(detector));
        return Ok(());
    }
    // The thresholds may have changed meanwhile.
    let mut settings = locked.settings.clone();
    if let Err(error) = detector.configure(&settings) {
        locked.retired.push(Box::new(detector));
        return Err(error);
    }
    choice.clone().apply_to(&mut settings);
    // A new decoder would keep its first frame waiting while it starts.
    let (old, mut facts) = (locked.detector.take(), detector.facts());
    if let Some(running) = old.as_ref().filter(|old| old.facts.backend == facts.backend) {
        facts.decoder = running.facts.decoder.clone();
    }
    locked.retired.push(Box::new(old));
    locked.scheduler.set_max_batch(facts.max_batch);
    locked.labels = Some(facts.labels.clone());
    let has_raw_frames = shared.rig.kind() == SensorKind::Camera
        && shared.rig.sensors.iter().any(|sensor| sensor.transport == Transport::Raw);
    let gpu = (has_raw_frames && facts.backend == Backend::TensorRt).then_some(settings.device);
    locked.detector = Some(OpenDetector { choice: choice.clone(), facts });
    let first_state = if settings.managed { State::Inactive } else { State::Ready };
    locked.handed_over = Some((detector, settings));
    drop(locked);
    pin_for(gpu);
    match is_change {
        true => tracing::info!("the model is now {}", choice.model.display()),
        false => shared.enter(first_state),
    }
    Ok(())
}

/// Reports that `choice` cannot be opened. Only a node that has neither another detector nor a manager ends for that.
fn give_up(shared: &Shared, choice: &ModelChoice, error: Error) -> Result<()> {
    let mut locked = shared.lock();
    let failure = match locked.detector.as_ref().map(|open| open.choice.clone()) {
        None if !locked.settings.managed => return Err(error),
        None if locked.state == State::Closing => return Ok(()),
        None => {
            locked.labels = None;
            format!("configuring failed: {error}")
        }
        Some(running) => {
            if *choice == ModelChoice::of(&locked.settings) {
                running.apply_to(&mut locked.settings);
                shared.tell(Event::ModelKept);
            }
            format!("the model stays, as the change to {} failed: {error}", choice.model.display())
        }
    };
    locked.failure = Some(failure.clone());
    let was_configuring = locked.detector.is_none();
    drop(locked);
    tracing::error!("{failure}");
    if was_configuring {
        shared.enter(State::Unconfigured);
    }
    Ok(())
}

/// Builds as `trt_detector build` does, which some TensorRTs can with no GPU. Where the node would need no
/// engine, it only checks that the node would start.
fn build_only(shared: &Shared, settings: &Settings) -> Result<()> {
    let model = read_model(shared, settings)?;
    let progress: Listener<'_> = &|progress| report(shared, progress.to_string());
    if settings.backends.starts_with(&[Backend::TensorRt]) {
        match model.build(settings, progress) {
            Ok(paths) if paths.is_empty() => {}
            Ok(paths) => {
                paths.iter().for_each(|path| tracing::info!("the engine is {}", path.display()));
                return Ok(());
            }
            // The detector says what is missing, and tries the next back end.
            Err(Error::Missing { .. }) if settings.backends.len() > 1 => {}
            Err(error) => return Err(error),
        }
    }
    let backend = model.open(settings, Workload::default(), progress)?.facts().backend;
    tracing::info!("the model loads on {backend}, and there is no engine to build");
    Ok(())
}
