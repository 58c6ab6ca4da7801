//! Has the middleware put raw frames into pinned memory, from which the GPU takes them with no copy on the CPU.
//!
//! ROS allocates a message's pixels with whatever `rcutils_get_default_allocator` gives, and Jazzy has no call that
//! sets it. So the node's executable defines that function as [`allocator`]. All but the large blocks of the thread
//! that takes messages come from the C library, as they do in rcutils' own.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::Mutex;

use crate::PinnedBuffer;
use crate::base::threads::lock;

pub type Allocator = r2r_rcl::rcutils_allocator_t;

/// A smaller frame is copied in no time.
const LEAST_BYTES: usize = 256 << 10;
/// Pinned memory cannot be swapped out. Frames that would take more go to ordinary memory, and are staged.
const MOST_BYTES: usize = 128 << 20;

struct Pool {
    /// The index of the GPU that wants frames, if one does.
    gpu: Option<usize>,
    idle: Vec<PinnedBuffer>,
    lent: Vec<PinnedBuffer>,
}

/// No buffer is made or freed under this lock, since either may wait for the GPU.
static POOL: Mutex<Pool> = Mutex::new(Pool { gpu: None, idle: Vec::new(), lent: Vec::new() });

thread_local! {
    static TAKES_MESSAGES: Cell<bool> = const { Cell::new(false) };
}

/// Marks the calling thread as the one that takes messages.
pub(super) fn serve_this_thread() {
    TAKES_MESSAGES.set(true);
}

/// Pins frames for this `gpu` from now on, or no longer.
pub(super) fn pin_for(gpu: Option<usize>) {
    let mut pool = lock(&POOL);
    pool.gpu = gpu;
    let _unwanted = gpu.is_none().then(|| std::mem::take(&mut pool.idle));
    drop(pool);
}

fn lend(bytes: usize) -> Option<*mut c_void> {
    let mut pool = lock(&POOL);
    let (gpu, spare) = (pool.gpu?, pool.idle.pop());
    let held: usize = pool.idle.iter().chain(&pool.lent).map(|buffer| buffer.len()).sum();
    drop(pool);
    // A spare that is too small is replaced.
    let buffer = match spare {
        Some(spare) if spare.len() >= bytes => spare,
        _ if bytes > MOST_BYTES.saturating_sub(held) => {
            lock(&POOL).idle.extend(spare);
            return None;
        }
        _ => {
            tracing::debug!("pinning {bytes} bytes for a frame");
            let give_up = |error: &_| {
                tracing::warn!("frames are staged from ordinary memory: {error}");
                pin_for(None);
            };
            PinnedBuffer::new(gpu, bytes).inspect_err(give_up).ok()?
        }
    };
    let start = buffer.host().cast();
    lock(&POOL).lent.push(buffer);
    Some(start)
}

/// The buffer that begins at `start`, if it is one of ours.
fn take_back(start: *mut c_void) -> Option<PinnedBuffer> {
    lock(&POOL).lent.extract_if(.., |buffer| buffer.host() == start.cast()).next()
}

fn keep(buffer: PinnedBuffer) {
    let mut pool = lock(&POOL);
    if pool.gpu.is_some() {
        pool.idle.push(buffer);
    }
}

unsafe extern "C" fn allocate(bytes: usize, _: *mut c_void) -> *mut c_void {
    let pinned = if bytes >= LEAST_BYTES && TAKES_MESSAGES.get() { lend(bytes) } else { None };
    // SAFETY: `malloc` takes any size.
    pinned.unwrap_or_else(|| unsafe { libc::malloc(bytes) })
}

unsafe extern "C" fn zero_allocate(count: usize, bytes: usize, _: *mut c_void) -> *mut c_void {
    // SAFETY: `calloc` takes any sizes.
    unsafe { libc::calloc(count, bytes) }
}

unsafe extern "C" fn deallocate(start: *mut c_void, _: *mut c_void) {
    // SAFETY: a block that is not ours is the C library's.
    take_back(start).map_or_else(|| unsafe { libc::free(start) }, keep)
}

unsafe extern "C" fn reallocate(start: *mut c_void, bytes: usize, _: *mut c_void) -> *mut c_void {
    // SAFETY: a block that is not ours is the C library's, and the copy stays within both blocks.
    unsafe {
        let Some(buffer) = take_back(start) else { return libc::realloc(start, bytes) };
        let moved = libc::malloc(bytes);
        if moved.is_null() {
            lock(&POOL).lent.push(buffer);
        } else {
            moved.copy_from_nonoverlapping(start, bytes.min(buffer.len()));
            keep(buffer);
        }
        moved
    }
}

pub fn allocator() -> Allocator {
    Allocator {
        allocate: Some(allocate),
        deallocate: Some(deallocate),
        reallocate: Some(reallocate),
        zero_allocate: Some(zero_allocate),
        state: std::ptr::null_mut(),
    }
}

#[cfg(test)]
mod needs_gpu {
    use std::ptr::null_mut;

    use super::*;
    use crate::gpu::cuda::pinned_address;

    #[test]
    #[ignore = "needs a GPU"]
    fn large_blocks_are_pinned_up_to_the_limit_and_keep_their_bytes_when_they_grow() {
        const FRAME: usize = MOST_BYTES / 4;
        serve_this_thread();
        pin_for(Some(0));
        // SAFETY: each block is used within its size, and freed once.
        unsafe {
            let blocks = [FRAME, 99, FRAME, FRAME, FRAME, FRAME].map(|bytes| allocate(bytes, null_mut()));
            let is_pinned = |start: *mut c_void| {
                start.write_bytes(7, 99);
                pinned_address(std::slice::from_raw_parts(start.cast(), 99)).is_some()
            };
            assert_eq!(blocks.map(is_pinned), [true, false, true, true, true, false]);
            let grown = reallocate(blocks[0], 2 * FRAME, null_mut());
            assert_eq!(std::slice::from_raw_parts(grown.cast::<u8>(), 99), [7; 99]);
            assert_eq!(allocate(LEAST_BYTES, null_mut()), blocks[0]);
            pin_for(None);
            blocks.into_iter().chain([grown]).for_each(|start| deallocate(start, null_mut()));
        }
        let pool = lock(&POOL);
        assert!(pool.idle.is_empty() && pool.lent.is_empty());
    }
}
