//! Decodes frames on several threads, a bounded number ahead, and yields them in their order.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use crate::base::threads;
use crate::data::SensorKind;
use crate::data::cloud::Cloud;
use crate::detector::any::Facts;
use crate::io::media::{Media, Origin, StoredFrame};
use crate::io::picture::Picture;
use crate::perception::throttle::Throttle;
use crate::settings::Backend;
use crate::{Decoder, Result};

/// More threads than this only hold more frames in memory.
const MAX_THREADS: usize = 24;

pub(super) enum Unpacked {
    Picture(Picture),
    Cloud(Cloud),
}

/// `None` for a frame that its camera's settings leave out.
type Item = Result<Option<(Origin, Unpacked)>>;
/// Where one frame's result will arrive.
type PendingResult = Receiver<thread::Result<Item>>;
type DecodeJob = (Result<Option<StoredFrame>>, mpsc::SyncSender<thread::Result<Item>>);

pub(super) struct Decoded {
    results: Option<Receiver<PendingResult>>,
    threads: Vec<JoinHandle<()>>,
}

fn decoding_threads(detector: &Facts) -> usize {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    match detector.backend {
        // The network uses every core and takes far longer than decoding, so more decoders would only slow it.
        Backend::Cpu => cores.div_ceil(8),
        _ => cores.saturating_sub(1).clamp(1, MAX_THREADS).max(detector.decoder.hardware_threads()),
    }
}

/// `throttles` has one for each of the sequences.
pub(super) fn in_parallel(
    media: Media,
    mut throttles: Vec<Throttle>,
    detector: &Facts,
    kind: SensorKind,
) -> Result<Decoded> {
    let workers = decoding_threads(detector);
    let (results_in, results) = mpsc::sync_channel(workers + detector.max_batch);
    let (jobs_in, jobs) = mpsc::channel::<DecodeJob>();
    let jobs = Arc::new(Mutex::new(jobs));
    let mut decoded = Decoded { results: Some(results), threads: Vec::new() };
    decoded.spawn("read", move || {
        let mut runs = |StoredFrame { origin, .. }: &StoredFrame| {
            throttles[origin.sequence].admits(origin.time_ns, origin.key.topic.as_ref().unwrap_or(&origin.key.source))
        };
        for input in media.map(|input| input.map(|frame| Some(frame).filter(&mut runs))) {
            let (result, pending) = mpsc::sync_channel(1);
            if results_in.send(pending).is_err() || jobs_in.send((input, result)).is_err() {
                return;
            }
        }
    })?;
    for _ in 0..workers {
        let (jobs, decoder) = (jobs.clone(), detector.decoder.clone());
        decoded.spawn("decode", move || work(&jobs, &decoder, kind))?;
    }
    Ok(decoded)
}

fn work(jobs: &Mutex<Receiver<DecodeJob>>, decoder: &Decoder, kind: SensorKind) {
    let unpack = |frame: StoredFrame| match kind {
        SensorKind::Camera => {
            frame.decode(|bytes| decoder.decode(bytes)).map(|(origin, own)| (origin, Unpacked::Picture(own)))
        }
        SensorKind::Lidar => frame.into_cloud().map(|(origin, own)| (origin, Unpacked::Cloud(own))),
    };
    let next = || jobs.lock().ok()?.recv().ok();
    while let Some((input, result)) = next() {
        let decode = || input?.map(unpack).transpose();
        // Nobody waits for it once the run has ended.
        let _ = result.send(catch_unwind(AssertUnwindSafe(decode)));
    }
}

impl Decoded {
    fn spawn(&mut self, name: &str, body: impl FnOnce() + Send + 'static) -> Result<()> {
        self.threads.push(threads::spawn(name, body)?);
        Ok(())
    }
}

impl Iterator for Decoded {
    type Item = Item;

    /// A panic on another thread is raised again here, so that it is not mistaken for the end of the input.
    fn next(&mut self) -> Option<Item> {
        let result = match self.results.as_ref()?.recv() {
            Ok(pending) => pending.recv().ok()?.map(Some),
            Err(_) => self.threads.drain(..).try_for_each(JoinHandle::join).map(|()| None),
        };
        result.unwrap_or_else(|panic| resume_unwind(panic))
    }
}

impl Drop for Decoded {
    /// No thread may still be in the GPU's decoder when the process exits.
    fn drop(&mut self) {
        self.results = None;
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
