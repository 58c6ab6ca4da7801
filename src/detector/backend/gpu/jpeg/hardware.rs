//! Gathers the JPEGs of all threads into batches for the GPU's own decoder.
//!
//! There is no thread of its own, so a lone picture changes none. One of the callers drives the decoder for all, until
//! its own picture is done, and then another takes over. A picture's pixels do not depend on the batch that it was in.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::check::{Checker, MOST_SCANS, Staged};
use super::nvjpeg::{Decoding, Failure, Handle, Method, State};
use crate::base::threads::lock;
use crate::data::frame::jpeg::baseline::Baseline;
use crate::gpu::cuda::{Device, Event, Priority, Stream};
use crate::{Error, Result};

/// The batches that run at once, so that the decoder never waits for the host.
const IN_FLIGHT: usize = 2;
const LONGEST_SIDE: u32 = 16_384;

struct Ticket {
    number: u64,
    decoding: Decoding,
    check: Staged,
    /// Set once a batch with it has been refused, which any one picture can cause.
    goes_alone: bool,
}

#[derive(Default)]
struct Queue {
    last_number: u64,
    waiting: VecDeque<Ticket>,
    ended: HashMap<u64, Result<(), Failure>>,
    /// `None` while a thread drives.
    driver: Option<Driver>,
}

struct Driver {
    state: State,
    decoded: Event,
    /// Each batch that runs, with its tickets' numbers. Oldest first.
    running: VecDeque<(Arc<Track>, Vec<u64>)>,
    /// The batches take these in turn.
    tracks: [Arc<Track>; IN_FLIGHT],
}

/// Where a batch is checked, so that the check holds up neither the decoder nor that of another batch.
struct Track {
    stream: Stream,
    /// It passes once the batch is both checked and decoded.
    end: Event,
}

pub(super) struct Hardware {
    queue: Mutex<Queue>,
    news: Condvar,
    /// The pictures in a full batch: one for each lane of the decoder.
    full: usize,
}

impl Hardware {
    /// `None` on a GPU that has no such decoder.
    pub fn open(device: &Device) -> Result<Option<Self>, Failure> {
        let found = Handle::new(device, Method::Hardware).and_then(|handle| Ok((handle.hardware_lanes()?, handle)));
        let Ok((lanes @ 1.., handle)) = found.inspect_err(|reason| tracing::debug!("no JPEG hardware: {reason}"))
        else {
            return Ok(None);
        };
        let track = || Ok::<_, Error>(Arc::new(Track { stream: Stream::on(device)?, end: Event::new(device)? }));
        let driver = Driver {
            state: State::new(&handle)?,
            decoded: Event::new(device)?,
            running: VecDeque::new(),
            tracks: [track()?, track()?],
        };
        let queue = Mutex::new(Queue { driver: Some(driver), ..Queue::default() });
        Ok(Some(Self { queue, news: Condvar::new(), full: lanes.min(MOST_SCANS) }))
    }

    /// Whether `jpeg` is grey, 4:4:4, 4:2:2, 4:4:0 or 4:2:0, and not too large.
    pub fn takes(jpeg: &Baseline<'_>) -> bool {
        let is_usual = matches!(jpeg.sampling[..], [_] | [[1 | 2, 1 | 2], [1, 1], [1, 1]]);
        is_usual && jpeg.size.iter().all(|&side| side <= LONGEST_SIDE)
    }

    /// The callers that keep it busy: those of the batches that run, of the next, and of the last.
    pub fn threads(&self) -> usize {
        self.full * (IN_FLIGHT + 2)
    }

    /// Decodes and checks one picture, and waits for both.
    ///
    /// # Safety
    /// The memory that `decoding` and `check` name must be valid during the call.
    pub unsafe fn decode(&self, decoding: Decoding, check: Staged, checker: &Checker) -> Result<(), Failure> {
        let mut queue = lock(&self.queue);
        queue.last_number += 1;
        let number = queue.last_number;
        queue.waiting.push_back(Ticket { number, decoding, check, goes_alone: false });
        loop {
            if let Some(outcome) = queue.ended.remove(&number) {
                return outcome;
            }
            let Some(mut driver) = queue.driver.take() else {
                queue = self.news.wait(queue).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            drop(queue);
            let ended = self.drive(&mut driver, checker);
            queue = lock(&self.queue);
            match ended {
                Ok(ended) => queue.ended.extend(ended),
                Err(error) => queue.fail(&mut driver, &error),
            }
            queue.driver = Some(driver);
            self.news.notify_all();
        }
    }

    /// Starts batches as they become due, until some pictures have ended.
    fn drive(&self, driver: &mut Driver, checker: &Checker) -> Result<Vec<(u64, Result<(), Failure>)>> {
        loop {
            let due = lock(&self.queue).due(driver, self.full);
            if due > 0 {
                let mut batch: Vec<_> = lock(&self.queue).waiting.drain(..due).collect();
                match (driver.start(&batch, checker)?, &batch[..]) {
                    (None, _) => {}
                    (Some(refusal), [only]) => return Ok(vec![(only.number, Err(refusal))]),
                    (Some(_), _) => {
                        let mut queue = lock(&self.queue);
                        batch
                            .drain(..)
                            .rev()
                            .for_each(|ticket| queue.waiting.push_front(Ticket { goes_alone: true, ..ticket }));
                    }
                }
            } else if let Some((track, _)) = driver.running.front() {
                let end = &track.end;
                end.wait_unless(Priority::CpuTime, || Ok(lock(&self.queue).due(driver, self.full) > 0))?;
                if end.has_passed()? {
                    let numbers = driver.running.pop_front().into_iter().flat_map(|(_, numbers)| numbers);
                    return Ok(numbers.map(|number| (number, Ok(()))).collect());
                }
            }
        }
    }
}

impl Queue {
    /// How many of the waiting pictures should start now. A batch that is not full would waste lanes, and so starts
    /// only on an idle decoder.
    fn due(&self, driver: &Driver, full: usize) -> usize {
        let together = self.waiting.iter().take(full).take_while(|ticket| !ticket.goes_alone).count();
        match driver.running.back() {
            None => together.max(1).min(self.waiting.len()),
            Some((_, last)) if driver.running.len() < IN_FLIGHT && last.len() == full && together == full => full,
            Some(_) => 0,
        }
    }

    /// Gives a fault of the GPU to every caller.
    fn fail(&mut self, driver: &mut Driver, error: &Error) {
        let running = driver.running.drain(..).flat_map(|(_, numbers)| numbers);
        for number in running.chain(self.waiting.drain(..).map(|ticket| ticket.number)) {
            self.ended.insert(number, Err(Error::Cuda { action: "decode a JPEG", message: error.to_string() }.into()));
        }
    }
}

impl Driver {
    /// Gives nvJPEG's refusal, if there is one. Nothing of `batch` then runs.
    fn start(&mut self, batch: &[Ticket], checker: &Checker) -> Result<Option<Failure>> {
        self.tracks.rotate_left(1);
        let track = &self.tracks[0];
        self.running.push_back((track.clone(), batch.iter().map(|ticket| ticket.number).collect()));
        let decodings: Vec<_> = batch.iter().map(|ticket| ticket.decoding).collect();
        // SAFETY: each ticket's caller waits for its end. `Queue::due` changes the size only on an idle decoder.
        if let Err(refusal) = unsafe { self.state.decode_batch(&decodings) } {
            self.state.stream.synchronize()?;
            self.running.pop_back();
            return Ok(Some(refusal));
        }
        // SAFETY: each ticket's caller waits for its end, which comes after the check.
        unsafe { checker.launch(batch.iter().map(|ticket| ticket.check), &track.stream) }?;
        self.decoded.record(&self.state.stream)?;
        track.stream.wait_for(&self.decoded)?;
        track.end.record(&track.stream).map(|()| None)
    }
}
