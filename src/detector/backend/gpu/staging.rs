//! The way from ordinary memory to the GPU: a copy to pinned memory, each part of which is uploaded once it is ready.

use super::copier::{Copier, Task};
use crate::Result;
use crate::gpu::cuda::{Buffer, PinnedBuffer, Stream};

/// The bytes in one task: few enough to share evenly among threads.
pub(super) const TASK_BYTES: usize = 64 << 10;
/// The bytes that are worth an upload of their own.
const UPLOAD_BYTES: usize = 256 << 10;
pub(super) const ALIGNMENT: usize = 256;

/// The memory for one batch. It grows to the largest, and then stays.
pub(crate) struct Staging {
    pub(super) staged: PinnedBuffer,
    pub(super) on_device: Buffer,
    /// The copies into `staged` that [`Self::send`] makes, in the order of their places.
    pub(super) tasks: Vec<Task>,
}

impl Staging {
    pub fn new(stream: &Stream, bytes: usize) -> Result<Self> {
        let staged = PinnedBuffer::on(stream.device(), bytes)?;
        Ok(Self { staged, on_device: Buffer::new(stream, bytes)?, tasks: Vec::new() })
    }

    /// Begins a batch of so many bytes. No work that uses its memory may be in flight.
    pub(super) fn begin(&mut self, bytes: usize, stream: &Stream) -> Result<()> {
        if bytes > self.staged.len() {
            *self = Self::new(stream, bytes + bytes / 2)?;
        }
        self.tasks.clear();
        Ok(())
    }

    /// Where kernels find what is staged. With `shared_memory` they read host memory as fast as their own.
    pub(super) fn address(&self, shared_memory: bool) -> u64 {
        if shared_memory { self.staged.address() } else { self.on_device.address() }
    }

    /// Runs the tasks, and enqueues the uploads.
    ///
    /// # Safety
    /// The memory that the tasks read must be valid, and they must write separate parts of `staged`.
    pub(super) unsafe fn send(&self, copier: &mut Copier, shared_memory: bool, stream: &Stream) -> Result<()> {
        let (host, very_end) = (self.staged.host() as usize, self.tasks.last().map(Task::end));
        let (mut sent, mut outcome) = (0, Ok(()));
        // SAFETY: the caller vouches for the tasks, and this memory is not freed before the device has finished.
        unsafe {
            copier.run(&self.tasks, |last| {
                let end = last.end() - host;
                if (end - sent >= UPLOAD_BYTES || Some(last.end()) == very_end) && outcome.is_ok() && !shared_memory {
                    outcome = stream.copy(self.on_device.address() + sent as u64, (host + sent) as u64, end - sent);
                    sent = end;
                }
            });
        }
        outcome
    }

    /// Sends each of `runs` as it is, and gives their addresses. No work that uses its memory may be in flight.
    pub fn send_whole<'a, Runs: Iterator<Item = &'a [u8]> + Clone>(
        &mut self,
        runs: Runs,
        copier: &mut Copier,
        stream: &Stream,
    ) -> Result<impl Iterator<Item = u64> + use<'a, Runs>> {
        let room = |run: &[u8]| run.len().next_multiple_of(ALIGNMENT);
        let offsets = runs.clone().scan(0, move |end, run| Some(std::mem::replace(end, *end + room(run))));
        self.begin(runs.clone().map(room).sum(), stream)?;
        for (run, offset) in runs.zip(offsets.clone()) {
            for (part, offset) in run.chunks(TASK_BYTES).zip((offset..).step_by(TASK_BYTES)) {
                let to = self.staged.host().wrapping_add(offset);
                self.tasks.push(Task { from: part.as_ptr(), stride: 0, rows: &[0], to, row_bytes: part.len() });
            }
        }
        let shared_memory = stream.device().gpu().integrated;
        // SAFETY: the runs outlive this call, and each has room of its own.
        unsafe { self.send(copier, shared_memory, stream) }?;
        let start = self.address(shared_memory);
        Ok(offsets.map(move |offset| start + offset as u64))
    }
}
