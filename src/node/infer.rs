//! The thread that feeds the pipeline, and those that decode for it.

use std::time::Instant;

use super::scheduler::FrameOutcome;
use super::shared::{Packed, PackedFrame, ReadyFrame, Shared, SharedState};
use super::state::State;
use crate::io::picture::Picture;
use crate::perception::pipeline::Pipeline;
use crate::perception::positions::ToLocate;
use crate::perception::sink::{Input, Reading, Rejected, Sink};
use crate::perception::track::TrackIds;
use crate::{Error, Result, Settings};

/// Serves frames with each detector that it is handed, until the node stops. `locate` takes the boxes that need
/// positions.
pub(super) fn run(
    shared: &Shared,
    mut sink: impl Sink<Tag = Instant>,
    locate: impl Fn(ToLocate<Instant>),
) -> Result<()> {
    let ids = TrackIds::default();
    while let Some((detector, settings)) = shared.wait_for(&shared.work, |locked| locked.handed_over.take()) {
        let mut pipeline = Pipeline::new(detector, &shared.rig, &settings, &ids);
        sink.describe(pipeline.description())?;
        if let Err(fault) = serve(shared, &mut pipeline, &mut sink, &locate) {
            // Freeing an engine on a GPU that has failed can hang or abort, and the fault is yet to be reported.
            std::mem::forget(pipeline);
            return Err(fault);
        }
        let mut locked = shared.lock();
        if locked.state == State::Stopping {
            break;
        }
        let closed = if locked.handed_over.is_none() { locked.detector.take() } else { None };
        locked.retired.push(Box::new((closed, pipeline)));
        shared.loading.notify_one();
    }
    Ok(())
}

/// What the inference thread does next.
enum Step {
    Configure(Box<Settings>),
    Submit(Vec<ReadyFrame>),
    Collect,
    Retire,
}

fn next_step(locked: &mut SharedState, is_idle: bool, must_collect: bool) -> Option<Step> {
    // From now on the settings are checked against the new model's classes, and so are not for this one.
    if locked.handed_over.is_some() || locked.state == State::Closing {
        return Some(if is_idle { Step::Retire } else { Step::Collect });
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

/// Runs batches until the node stops, or has no more use for this detector.
fn serve<S: Sink<Tag = Instant>>(
    shared: &Shared,
    pipeline: &mut Pipeline<Instant>,
    sink: &mut S,
    locate: &impl Fn(ToLocate<Instant>),
) -> Result<()> {
    loop {
        let (is_idle, must_collect) = (pipeline.is_idle(), pipeline.must_collect());
        match shared.wait_for(&shared.work, |locked| next_step(locked, is_idle, must_collect)) {
            None | Some(Step::Retire) => return Ok(()),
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

fn submit(shared: &Shared, pipeline: &mut Pipeline<Instant>, batch: Vec<ReadyFrame>, sink: &impl Sink) -> Result<()> {
    let sensors: Vec<usize> = batch.iter().map(|frame| frame.sensor).collect();
    let rejected = pipeline.submit(batch, sink)?;
    // With `queue: all`, a decoder waits for room.
    sensors.iter().for_each(|&sensor| shared.decoding[sensor].notify_one());
    if rejected.len() == sensors.len() {
        shared.lock().batches.ended += 1;
    }
    for Rejected { input: Input { sensor, .. }, reason } in rejected {
        shared.note_rejection(sensor, &reason);
        shared.lock().scheduler.finish(sensor, FrameOutcome::Rejected);
    }
    Ok(())
}

/// Decodes one sensor's compressed frames, while there is a detector, until the node stops.
pub(super) fn decode(shared: &Shared, sensor: usize) -> Result<()> {
    let next = |locked: &mut SharedState| {
        Some((locked.detector.as_ref()?.facts.decoder.clone(), locked.scheduler.start_decoding(sensor)?))
    };
    while let Some((decoder, frame)) = shared.wait_for(&shared.decoding[sensor], next) {
        let PackedFrame { header, arrived, message: Packed::Picture(message) } = frame else { continue };
        match Picture::decompressed(message, |bytes| decoder.decode(bytes)) {
            Err(error @ Error::Cuda { .. }) => return Err(error),
            picture => shared.finish_decoding(
                sensor,
                picture.map(|picture| Input::stamped(sensor, header, Reading::Picture(picture), arrived)),
            ),
        }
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
    fn detector_is_replaced_and_uses_no_track_id_twice() -> Result<()> {
        let (events, _) = tokio::sync::mpsc::unbounded_channel();
        let shared = Shared::new(rig(), Settings { queue: Queue::All, ..settings() }, false, events)?;
        shared.spawn("load", super::super::load::run)?;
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
        let other = settings().model.with_file_name("../0.1.0/manifest.yaml");
        shared.lock().settings.model.clone_from(&other);
        shared.announce();
        wait_until(&|| shared.lock().detector.as_ref().is_some_and(|open| open.choice.model == other));
        detect(2);
        assert_eq!(results.track_ids(), [vec![1, 2], vec![1, 2], vec![3]]);

        shared.enter(State::Stopping);
        wait_until(&|| shared.running_threads().is_empty());
        Ok(())
    }
}
