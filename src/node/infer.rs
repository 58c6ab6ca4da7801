//! The thread that opens the detector and feeds the pipeline, and those that decode for it.

use std::time::Instant;

use super::scheduler::FrameOutcome;
use super::shared::{CompressedFrame, Event, OpenDetector, ReadyFrame, Shared, SharedState};
use super::state::State;
use crate::detector::build_engine;
use crate::gpu::tensorrt::{Listener, Progress};
use crate::io::picture::Picture;
use crate::perception::pipeline::Pipeline;
use crate::perception::positions::Boxes;
use crate::perception::sink::{Input, Rejected, Sink};
use crate::perception::track::TrackIds;
use crate::settings::Backend;
use crate::{Detector, Error, Model, Result, Settings};

/// Opens the detector each time that the state becomes `Loading`, and serves frames until the node stops.
/// `locate` takes the boxes that need positions.
pub(super) fn run(
    shared: &Shared,
    mut sink: impl Sink<Tag = Instant>,
    locate: impl Fn(Boxes<Instant>),
) -> Result<()> {
    let ids = TrackIds::default();
    let to_open =
        |locked: &mut SharedState| (locked.state == State::Loading).then(|| locked.settings.clone());
    while let Some(settings) = shared.wait_for(&shared.work, to_open) {
        let model = Model::from_settings(&settings)?;
        shared.lock().labels = Some(model.labels().to_vec());
        shared.enter(State::Building("opening the back end".into()));
        let progress = |progress: &Progress| shared.enter(State::Building(progress.to_string()));
        if settings.build_only {
            return build_only(model, &settings, &progress).map(|()| shared.tell(Event::Built));
        }
        let detector = Detector::with_progress(model, &settings, &progress)?;
        keep_freed_frames();
        let mut pipeline = Pipeline::new(detector, &shared.rig, &settings, &ids);
        sink.describe(pipeline.description())?;
        share(shared, pipeline.detector());
        if let Err(fault) = serve(shared, &mut pipeline, &mut sink, &locate) {
            // Freeing an engine on a GPU that has failed can hang or abort, and the fault is yet to be reported.
            std::mem::forget(pipeline);
            return Err(fault);
        }
        let closed = shared.lock().detector.take();
        drop((closed, pipeline));
    }
    Ok(())
}

/// Builds as `trt_detector build` does, which some TensorRTs can with no GPU. Where the node would need no
/// engine, it only checks that the node would start.
fn build_only(model: Model, settings: &Settings, progress: Listener<'_>) -> Result<()> {
    if settings.backends.starts_with(&[Backend::TensorRt]) {
        match build_engine(&model, settings, progress) {
            Ok(Some(built)) => {
                return built.path.map(|path| tracing::info!("the engine is {}", path.display()));
            }
            Ok(None) => {}
            // The detector says what is missing, and tries the next back end.
            Err(Error::Missing { .. }) if settings.backends.len() > 1 => {}
            Err(error) => return Err(error),
        }
    }
    let backend = Detector::with_progress(model, settings, progress)?.backend();
    tracing::info!("the model loads on {backend}, and there is no engine to build");
    Ok(())
}

/// The middleware allocates each frame anew. Left alone, glibc returns that memory to the system each
/// time, and every page of the next frame then faults.
fn keep_freed_frames() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `mallopt` takes the allocator's own lock, and only sets two thresholds.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 20);
    }
}

/// Tells the other threads that `detector` is open.
fn share(shared: &Shared, detector: &Detector) {
    let mut locked = shared.lock();
    locked.scheduler.set_max_batch(detector.max_batch());
    locked.detector = Some(OpenDetector {
        backend: detector.backend(),
        description: detector.description(),
        max_batch: detector.max_batch(),
        fallbacks: detector.fallbacks().to_vec(),
        decoder: detector.decoder(),
    });
    drop(locked);
    shared.enter(State::Ready);
}

/// What the inference thread does next.
enum Step {
    Configure(Box<Settings>),
    Submit(Vec<ReadyFrame>),
    Collect,
    Close,
}

fn next_step(locked: &mut SharedState, is_idle: bool, must_collect: bool) -> Option<Step> {
    if locked.state == State::Loading {
        return Some(if is_idle { Step::Close } else { Step::Collect });
    }
    if std::mem::take(&mut locked.settings_changed) {
        return Some(Step::Configure(Box::new(locked.settings.clone())));
    }
    let mut batch = Vec::new();
    if !must_collect {
        locked.scheduler.start_batch(&mut batch);
    }
    if batch.is_empty() {
        return (!is_idle).then_some(Step::Collect);
    }
    locked.batches.started += 1;
    Some(Step::Submit(batch.into_iter().map(|(_, frame)| frame).collect()))
}

/// Runs batches until the node stops, or wants its detector opened again.
fn serve<S: Sink<Tag = Instant>>(
    shared: &Shared,
    pipeline: &mut Pipeline<Instant>,
    sink: &mut S,
    locate: &impl Fn(Boxes<Instant>),
) -> Result<()> {
    loop {
        let (is_idle, must_collect) = (pipeline.is_idle(), pipeline.must_collect());
        match shared.wait_for(&shared.work, |locked| next_step(locked, is_idle, must_collect)) {
            None | Some(Step::Close) => return Ok(()),
            Some(Step::Configure(settings)) => {
                pipeline.configure(&settings)?;
                sink.describe(pipeline.description())?;
            }
            Some(Step::Submit(batch)) => submit(shared, pipeline, batch, sink)?,
            Some(Step::Collect) => {
                pipeline.collect(sink, |_, boxes| {
                    locate(boxes);
                    Ok(())
                })?;
                shared.lock().batches.ended += 1;
            }
        }
    }
}

fn submit(
    shared: &Shared,
    pipeline: &mut Pipeline<Instant>,
    batch: Vec<ReadyFrame>,
    sink: &impl Sink,
) -> Result<()> {
    let sensors: Vec<usize> = batch.iter().map(|frame| frame.sensor).collect();
    let rejected = pipeline.submit(batch, sink)?;
    // With `queue: all`, a decoder waits for room.
    sensors.iter().for_each(|&sensor| shared.decoding[sensor].notify_one());
    if let Some(Rejected { frames, reason }) = rejected {
        for Input { sensor, .. } in frames {
            shared.note_rejection(sensor, &reason);
            shared.lock().scheduler.finish(sensor, FrameOutcome::Rejected);
        }
        shared.lock().batches.ended += 1;
    }
    Ok(())
}

/// Decodes one sensor's compressed frames, while there is a detector, until the node stops.
pub(super) fn decode(shared: &Shared, sensor: usize) -> Result<()> {
    let next = |locked: &mut SharedState| {
        Some((locked.detector.as_ref()?.decoder.clone(), locked.scheduler.start_decoding(sensor)?))
    };
    while let Some((decoder, frame)) = shared.wait_for(&shared.decoding[sensor], next) {
        let CompressedFrame { header, arrived, message } = frame;
        let ready = match Picture::decompressed(message, |bytes| decoder.decode(bytes)) {
            Ok(picture) => Some(Input::stamped(sensor, header, picture, arrived)),
            Err(error @ Error::Cuda { .. }) => return Err(error),
            Err(error) => {
                shared.note_rejection(sensor, &error);
                None
            }
        };
        let dropped = shared.lock().scheduler.finish_decoding(sensor, ready);
        shared.work.notify_one();
        drop(dropped);
    }
    Ok(())
}

#[cfg(test)]
mod needs_onnxruntime {
    use std::time::Duration;

    use super::super::scheduler::Arrival;
    use super::*;
    use crate::perception::testing::{Collector, input, rig, settings};
    use crate::settings::Queue;

    #[test]
    #[ignore = "needs ONNX Runtime"]
    fn detector_is_dropped_and_opened_again_and_uses_no_track_id_twice() -> Result<()> {
        let (events, _) = tokio::sync::mpsc::unbounded_channel();
        let shared = Shared::new(rig(), Settings { queue: Queue::All, ..settings() }, false, events);
        let results = Collector::default();
        let sink = results.clone();
        shared.spawn("infer", move |shared| run(shared, sink, drop))?;
        let wait_until = |condition: &dyn Fn() -> bool| {
            let mut naps = (0..60_000).map(|_| std::thread::sleep(Duration::from_millis(1)));
            assert!(naps.any(|()| condition()), "the state is {:?}", shared.lock().state.clone());
        };
        let detect = |number: usize| {
            shared.lock().scheduler.arrive(0, Arrival::Ready(input(number as i64, Instant::now())));
            shared.work.notify_one();
            wait_until(&|| results.track_ids().len() > number);
        };

        (0..2).for_each(detect);
        // The open detector is not told of this, so only a new one can have it.
        shared.lock().settings.max_detections = 1;
        shared.enter(State::Loading);
        detect(2);
        assert_eq!(results.track_ids(), [vec![1, 2], vec![1, 2], vec![3]]);

        shared.enter(State::Stopping);
        wait_until(&|| shared.running_threads().is_empty());
        assert!(shared.lock().detector.is_none());
        Ok(())
    }
}
