//! Copies rows on several threads, and says which are done, in order, so that their upload can start.
//!
//! The calling thread copies too, and never waits for a helper to wake: with a short job, or a busy
//! machine, it simply does more itself. Idle helpers sleep. A general thread pool would allocate for each
//! task, and make the caller wait for every thread that it woke.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use crate::base::threads;

/// The bytes in a line of the processor's cache.
const LINE: usize = 64;

/// The distance between packed rows.
pub(super) fn pitch(row_bytes: usize) -> usize {
    row_bytes.next_multiple_of(LINE)
}

/// Packs some rows of a plane.
#[derive(Clone, Copy)]
pub(super) struct Task {
    pub from: *const u8,
    pub stride: usize,
    /// The indices of the rows.
    pub rows: *const [u32],
    /// Aligned to 16 bytes.
    pub to: *mut u8,
    pub row_bytes: usize,
}

// SAFETY: `Copier::run` keeps the memory valid, and gives each task to one thread.
unsafe impl Send for Task {}

impl Task {
    /// # Safety
    /// The memory that it points to must be valid, and no other thread may use the bytes that it writes.
    unsafe fn run(self) {
        // SAFETY: the caller vouches for the memory, and each row's place in `to` is aligned, as the pitch is.
        unsafe {
            let (rows, start) = (&*self.rows, |&row: &u32| self.from.add(row as usize * self.stride));
            for (index, row) in rows.iter().enumerate() {
                let to = self.to.add(index * pitch(self.row_bytes));
                copy_row(to, start(row), self.row_bytes, rows.get(index + 1).map(start));
            }
        }
    }

    /// The address just past its last row.
    pub fn end(&self) -> usize {
        self.to as usize + self.rows.len() * pitch(self.row_bytes)
    }
}

/// Writes past the processor's caches, from which the GPU would read more slowly, and meanwhile fetches
/// the `next` row, which the processor cannot foresee. The last row waits for all of the writes.
///
/// # Safety
/// Both ranges must be valid, and `to` aligned to 16 bytes.
#[cfg(target_arch = "x86_64")]
unsafe fn copy_row(to: *mut u8, from: *const u8, bytes: usize, next: Option<*const u8>) {
    use std::arch::x86_64::{_MM_HINT_T1, _mm_loadu_si128, _mm_prefetch, _mm_sfence, _mm_stream_si128};
    let whole = bytes / LINE * LINE;
    // SAFETY: every access is within `bytes` of the two valid pointers, and the streamed stores are aligned.
    // A prefetch reads nothing.
    unsafe {
        for line in (0..whole).step_by(LINE) {
            _mm_prefetch::<_MM_HINT_T1>(next.unwrap_or(from).add(line).cast());
            for at in [line, line + 16, line + 32, line + 48] {
                _mm_stream_si128(to.add(at).cast(), _mm_loadu_si128(from.add(at).cast()));
            }
        }
        to.add(whole).copy_from_nonoverlapping(from.add(whole), bytes - whole);
        if next.is_none() {
            _mm_sfence();
        }
    }
}

/// # Safety
/// Both ranges must be valid.
#[cfg(not(target_arch = "x86_64"))]
unsafe fn copy_row(to: *mut u8, from: *const u8, bytes: usize, _next: Option<*const u8>) {
    // SAFETY: the caller vouches for both ranges, and a frame never overlaps the staging memory.
    unsafe { to.copy_from_nonoverlapping(from, bytes) }
}

#[derive(Default)]
struct Queue {
    tasks: Vec<Task>,
    done: Vec<bool>,
    next: usize,
    closed: bool,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    work: Condvar,
    /// How many tasks, from the first on, are all done.
    done_in_order: AtomicUsize,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Queue> {
        threads::lock(&self.queue)
    }

    /// Runs the next task, if there is one.
    fn work_once(&self) -> bool {
        let mut queue = self.lock();
        let index = queue.next;
        let Some(&task) = queue.tasks.get(index) else { return false };
        queue.next += 1;
        drop(queue);
        // SAFETY: `Copier::run` does not return before the task is marked as done.
        unsafe { task.run() };
        let mut queue = self.lock();
        queue.done[index] = true;
        let known = self.done_in_order.load(Ordering::Relaxed);
        let more = queue.done[known..].iter().take_while(|&&done| done).count();
        self.done_in_order.store(known + more, Ordering::Release);
        true
    }

    fn serve(&self) {
        loop {
            let idle = |queue: &mut Queue| queue.next == queue.tasks.len() && !queue.closed;
            if self.work.wait_while(self.lock(), idle).unwrap_or_else(PoisonError::into_inner).closed {
                return;
            }
            while self.work_once() {}
        }
    }
}

pub(crate) struct Copier {
    shared: Arc<Shared>,
    helpers: Vec<JoinHandle<()>>,
}

impl Copier {
    /// More threads than this wait for the memory bus.
    const MOST_HELPERS: usize = 7;

    pub fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self::with_helpers((cores / 2).min(Self::MOST_HELPERS))
    }

    /// A helper that cannot be started is done without.
    fn with_helpers(count: usize) -> Self {
        let shared = Arc::new(Shared::default());
        let spawn = |_| {
            let shared = shared.clone();
            std::thread::Builder::new().name("frame copier".into()).spawn(move || shared.serve()).ok()
        };
        Self { helpers: (0..count).filter_map(spawn).collect(), shared }
    }

    /// Runs all tasks. Whenever more of the first ones are done, it shows `done` the last of those.
    ///
    /// # Safety
    /// Each task's memory must be valid during the call, no two may write the same bytes, and `done` must not panic.
    pub(super) unsafe fn run(&mut self, tasks: &[Task], mut done: impl FnMut(&Task)) {
        let shared = &*self.shared;
        let mut queue = shared.lock();
        tasks.clone_into(&mut queue.tasks);
        queue.done.clear();
        queue.done.resize(tasks.len(), false);
        queue.next = 0;
        shared.done_in_order.store(0, Ordering::Relaxed);
        drop(queue);
        if tasks.len() > 2 {
            shared.work.notify_all();
        }

        let (mut shown, mut more_to_take) = (0, true);
        while shown < tasks.len() {
            more_to_take = more_to_take && shared.work_once();
            match shared.done_in_order.load(Ordering::Acquire) {
                count if count > shown => {
                    done(&tasks[count - 1]);
                    shown = count;
                }
                _ if !more_to_take => std::thread::yield_now(),
                _ => {}
            }
        }
    }
}

impl Drop for Copier {
    fn drop(&mut self) {
        self.shared.lock().closed = true;
        self.shared.work.notify_all();
        self.helpers.drain(..).for_each(|helper| _ = helper.join());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::seeded::Random;

    #[test]
    fn rows_are_packed_before_they_are_reported() {
        let (stride, row_bytes) = (1000, 900);
        let rows: Vec<u32> = (0..200).map(|row| row * 3 + 1).collect();
        for helpers in [0, 3] {
            let mut copier = Copier::with_helpers(helpers);
            for seed in 0..50 {
                let source = Random::new(seed).bytes(stride * 600);
                let padded = |&row: &u32| [&source[row as usize * stride..][..row_bytes], &[0; 60]].concat();
                let expected: Vec<u8> = rows.iter().flat_map(padded).collect();
                let mut packed = vec![0u128; expected.len() / 16];
                let (to, size) = (packed.as_mut_ptr().cast::<u8>(), seed as usize + 1);
                let task = |(index, rows): (usize, &[u32])| Task {
                    from: source.as_ptr(),
                    stride,
                    rows,
                    to: to.wrapping_add(index * size * pitch(row_bytes)),
                    row_bytes,
                };
                let tasks: Vec<_> = rows.chunks(size).enumerate().map(task).collect();
                let mut seen = Vec::new();
                // SAFETY: the tasks tile `packed`, and only its finished part is read.
                unsafe {
                    copier.run(&tasks, |last| {
                        seen.extend_from_slice(std::slice::from_raw_parts(
                            to.add(seen.len()),
                            last.end() - to as usize - seen.len(),
                        ));
                    });
                }
                assert!(seen == expected, "{helpers} helpers, seed {seed}");
            }
        }
    }
}
