//! Tells glibc's allocator which freed memory to keep for the next frame, and when to give it back to the system.

/// So much free memory stays at the end of each thread's heap.
#[cfg(target_env = "gnu")]
const KEPT_BYTES: libc::c_int = 128 << 20;

/// The middleware allocates each frame anew. Left alone, glibc returns that memory to the system each
/// time, and every page of the next frame then faults.
pub(super) fn keep_freed_frames() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `mallopt` takes the allocator's own lock, and only sets its options.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, KEPT_BYTES);
        // A small block in a fast bin would keep the free memory before it from joining the heap's end.
        libc::mallopt(libc::M_MXFAST, 0);
    }
}

/// Drops `unwanted`, and gives back all that is then free. Otherwise glibc would keep all that a model has taken.
///
/// `malloc_trim` leaves the end of every heap but the main thread's. That end shrinks only when a large block of its heap
/// is freed, so nothing is kept meanwhile.
pub(super) fn give_back(unwanted: impl Sized) {
    #[cfg(target_env = "gnu")]
    // SAFETY: `mallopt` takes the allocator's own lock, and only sets a threshold.
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, 0);
    }
    drop(unwanted);
    // This block is of the calling thread's heap, which has held all that opening a model needs for a moment.
    drop(std::hint::black_box(Vec::<u8>::with_capacity(1 << 17)));
    #[cfg(target_env = "gnu")]
    // SAFETY: both take the allocator's own locks, and touch only free memory and a threshold.
    unsafe {
        libc::malloc_trim(0);
        libc::mallopt(libc::M_TRIM_THRESHOLD, KEPT_BYTES);
    }
}
