//! The pinned memory through which one batch's job reaches the GPU, and its results come back.

use std::sync::atomic::{AtomicU32, Ordering};

use super::abi;
use super::rooms::{self, Rooms};
use crate::base::limits;
use crate::detector::backend::runner::BatchItem;
use crate::detector::reference::{Candidate, Kept};
use crate::detector::rules::ClassRule;
use crate::gpu::cuda::{Device, PinnedBuffer};
use crate::model::head::Head;
use crate::{Error, Result, Rules};

/// Kernels read and write it directly, so while its batch is in flight only `is_answered` may be called.
pub(super) struct Mailbox {
    /// An [`abi::Job`], a frame for each of the batch, and each frame's class rules.
    job: PinnedBuffer,
    /// A count for each frame, and then each frame's boxes.
    results: PinnedBuffer,
    /// For a head that gives more than boxes.
    rooms: Option<Rooms>,
    frames: usize,
    classes: usize,
    /// The number of frames in the job.
    posted: usize,
    makes_masks: bool,
}

/// A frame's count until its boxes have arrived.
const PENDING: u32 = u32::MAX;

impl Mailbox {
    /// The room for one frame's boxes. It is the limit of `max_detections`, so changing that needs no new graph.
    pub const CAPACITY: usize = limits::DETECTIONS.max() as usize;

    pub fn new(device: &Device, frames: usize, head: &Head) -> Result<Self> {
        let results = PinnedBuffer::on(device, frames * (size_of::<u32>() + Self::CAPACITY * size_of::<Candidate>()))?;
        Ok(Self {
            job: PinnedBuffer::on(device, Self::job_bytes(frames, head.classes))?,
            results,
            rooms: head.meaning().map(|meaning| Rooms::new(device, frames, meaning)).transpose()?,
            frames,
            classes: head.classes,
            posted: 0,
            makes_masks: false,
        })
    }

    fn rules_offset(frames: usize) -> usize {
        size_of::<abi::Job>() + frames * size_of::<abi::Frame>()
    }

    fn rules_bytes(frames: usize, classes: usize) -> usize {
        frames * (classes + 1) * size_of::<ClassRule>()
    }

    pub fn job_bytes(frames: usize, classes: usize) -> usize {
        Self::rules_offset(frames) + Self::rules_bytes(frames, classes)
    }

    /// How much of the job a batch of `frames` reads.
    pub fn bytes_read(&self, frames: usize) -> usize {
        Self::rules_offset(self.frames) + Self::rules_bytes(frames.min(self.frames), self.classes)
    }

    pub fn job_address(&self) -> u64 {
        self.job.address()
    }

    /// The device addresses of the counts and of the boxes.
    pub fn result_addresses(&self) -> (u64, u64) {
        (self.results.address(), self.results.address() + (self.frames * size_of::<u32>()) as u64)
    }

    /// Writes the job. `frames` has the pixels of each of `items`.
    pub fn post(&mut self, frames: &[abi::Frame], items: &[BatchItem]) -> Result<()> {
        let (rules_offset, all) = (Self::rules_offset(self.frames), items.iter().map(|item| &*item.rules));
        self.posted = frames.len().min(self.frames);
        self.makes_masks = all.clone().any(|rules| rules.makes_masks);
        let max_detections = all.clone().map(|rules| rules.max_detections).max().unwrap_or(0).min(Self::CAPACITY);
        self.rooms.iter_mut().try_for_each(|rooms| rooms.prepare_for(max_detections))?;
        let job = abi::Job {
            frames: self.posted as u32,
            max_detections: max_detections as u32,
            class_agnostic: all.clone().any(|rules| rules.class_agnostic).into(),
            classes: self.classes as u32,
            iou_threshold: items.first().map_or(0.0, |item| item.rules.iou_threshold),
            lowest_threshold: all.clone().map(Rules::lowest_threshold).fold(f32::INFINITY, f32::min),
            rules_offset: rules_offset as u32,
            makes_masks: self.makes_masks.into(),
            rooms: 0,
            room_words: 0,
        };
        let (header, rest) = self.job.split_at_mut(size_of::<abi::Job>());
        let (slots, tables) = rest.split_at_mut(rules_offset - header.len());
        header.copy_from_slice(bytemuck::bytes_of(&job));
        bytemuck::cast_slice_mut(slots).iter_mut().zip(frames).for_each(|(slot, frame)| *slot = *frame);
        for (table, rules) in bytemuck::cast_slice_mut(tables).chunks_mut(self.classes + 1).zip(all) {
            table.iter_mut().zip(0..).for_each(|(slot, class)| *slot = rules.rule(class));
        }
        self.await_results();
        Ok(())
    }

    /// Tells the job where the rooms are, and marks its results as not yet there.
    fn await_results(&mut self) {
        if let Some(rooms) = &self.rooms {
            let job: &mut abi::Job = bytemuck::from_bytes_mut(&mut self.job[..size_of::<abi::Job>()]);
            (job.rooms, job.room_words) = (rooms.address(), rooms.words() as u64);
        }
        self.counts().iter().for_each(|count| count.store(PENDING, Ordering::Relaxed));
    }

    /// Makes room for masks that did not fit, once the GPU has ended the job. If it had to, the job must run again.
    pub fn grow_for_masks(&mut self) -> Result<bool> {
        let needed = self.kept().try_fold(0, |most, kept| kept.map(|kept| rooms::words_needed(kept).max(most)))?;
        let Some(rooms) = self.rooms.as_mut().filter(|rooms| rooms.words() < needed) else {
            return Ok(false);
        };
        rooms.grow_to(needed)?;
        self.await_results();
        Ok(true)
    }

    /// The rooms, if this job fills them.
    fn filled_rooms(&self) -> Option<&Rooms> {
        self.rooms.as_ref().filter(|rooms| self.makes_masks || !rooms.hold_masks())
    }

    fn counts(&self) -> &[AtomicU32] {
        // SAFETY: the buffer is aligned and starts with the counts, which the host only touches through this.
        unsafe { std::slice::from_raw_parts(self.results.host().cast(), self.posted) }
    }

    /// Whether the counts come last. Otherwise only the job's end shows that its results have arrived.
    pub fn ends_with_the_counts(&self) -> bool {
        self.filled_rooms().is_none()
    }

    /// Whether every frame's results are known to have arrived.
    pub fn is_answered(&self) -> bool {
        self.ends_with_the_counts() && self.counts().iter().all(|count| count.load(Ordering::Acquire) != PENDING)
    }

    /// Each frame's results, once the job is answered or has ended.
    pub fn kept(&self) -> impl Iterator<Item = Result<Kept<'_>>> {
        let lists = bytemuck::cast_slice(&self.results[self.frames * size_of::<u32>()..]).chunks(Self::CAPACITY);
        lists.zip(self.counts()).enumerate().map(|(frame, (list, count))| {
            let boxes = delivered(list, count.load(Ordering::Acquire))?;
            Ok(self.filled_rooms().map_or(Kept { boxes, ..Kept::default() }, |rooms| rooms.read(frame, boxes)))
        })
    }
}

/// The first `count` boxes of `room`. A count that the GPU never wrote must not read as a frame with no objects.
fn delivered(room: &[Candidate], count: u32) -> Result<&[Candidate]> {
    room.get(..count as usize).ok_or_else(|| Error::Cuda {
        action: "deliver a frame's boxes",
        message: match count {
            PENDING => "the batch ended, and their count was not written".into(),
            _ => format!("their count is {count}, and there is room for {}", room.len()),
        },
    })
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;

    #[test]
    fn count_that_is_pending_or_too_large_is_an_error() {
        let room = [Candidate::zeroed(); 4];
        assert_eq!([0, 4].map(|count| delivered(&room, count).unwrap().len()), [0, 4]);
        for (count, cause) in [(PENDING, "was not written"), (5, "room for 4")] {
            let error = delivered(&room, count).unwrap_err();
            assert!(matches!(error, Error::Cuda { .. }) && error.to_string().contains(cause), "{error}");
        }
    }
}
