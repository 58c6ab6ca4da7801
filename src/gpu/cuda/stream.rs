//! Streams, events and graphs.

use std::ptr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cudarc::driver::sys::{self, CUevent_flags, CUmemorytype, CUresult, CUstream_flags, CUstreamCaptureMode};

use super::{Device, check};
use crate::{Error, Result};

/// Declares a CUDA handle that is destroyed when dropped.
macro_rules! handle {
    ($(#[$doc:meta])* $visibility:vis $name:ident($raw:ty), $destroy:path) => {
        $(#[$doc])*
        $visibility struct $name {
            raw: $raw,
            device: Device,
        }

        // SAFETY: the driver's handles may be used from any thread.
        unsafe impl Send for $name {}
        // SAFETY: the driver serialises calls on one handle.
        unsafe impl Sync for $name {}

        impl Drop for $name {
            fn drop(&mut self) {
                // SAFETY: the handle is ours, and no work uses it any more.
                self.device.release(|| _ = unsafe { $destroy(self.raw) });
            }
        }
    };
}
pub(super) use handle;

handle!(OwnedStream(sys::CUstream), sys::cuStreamDestroy_v2);
handle!(
    /// A point in a stream's work.
    pub(crate) Event(sys::CUevent), sys::cuEventDestroy_v2
);
handle!(
    /// Captured work, ready to launch.
    pub(crate) Graph(sys::CUgraphExec), sys::cuGraphExecDestroy
);

/// A queue of work on one GPU, which runs in order. Clones are the same queue.
#[derive(Clone)]
pub struct Stream(Arc<OwnedStream>);

impl Stream {
    /// A new stream on the CUDA device with the index `device`.
    pub fn new(device: usize) -> Result<Self> {
        Self::on(&Device::open(device)?)
    }

    pub(crate) fn on(device: &Device) -> Result<Self> {
        device.bind()?;
        let mut raw = ptr::null_mut();
        // SAFETY: the pointer is valid.
        check("create a stream", unsafe {
            sys::cuStreamCreate(&mut raw, CUstream_flags::CU_STREAM_NON_BLOCKING as u32)
        })?;
        Ok(Self(Arc::new(OwnedStream { raw, device: device.clone() })))
    }

    /// Waits for all work on the stream.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle is valid.
        check("finish its work", unsafe { sys::cuStreamSynchronize(self.raw()) })
    }

    /// The `cudaStream_t`, for launching kernels of your own in the device's primary context.
    pub fn as_ptr(&self) -> *mut std::ffi::c_void {
        self.raw().cast()
    }

    pub(crate) fn raw(&self) -> sys::CUstream {
        self.0.raw
    }

    pub(crate) fn device(&self) -> &Device {
        &self.0.device
    }

    /// Copies between any two addresses, on the host or the device.
    ///
    /// # Safety
    /// Both ranges must be valid until the copy has run.
    pub(crate) unsafe fn copy(&self, to: u64, from: u64, bytes: usize) -> Result<()> {
        // SAFETY: the stream is alive, and the caller keeps both ranges valid.
        check("copy memory", unsafe { sys::cuMemcpyAsync(to, from, bytes, self.raw()) })
    }

    /// Packs `rows` rows that lie `stride` apart.
    ///
    /// # Safety
    /// As for [`Self::copy`].
    pub(crate) unsafe fn copy_rows(
        &self,
        to: u64,
        from: u64,
        row_bytes: usize,
        stride: usize,
        rows: usize,
    ) -> Result<()> {
        let copy = sys::CUDA_MEMCPY2D {
            srcXInBytes: 0,
            srcY: 0,
            srcMemoryType: CUmemorytype::CU_MEMORYTYPE_UNIFIED,
            srcHost: ptr::null(),
            srcDevice: from,
            srcArray: ptr::null_mut(),
            srcPitch: stride,
            dstXInBytes: 0,
            dstY: 0,
            dstMemoryType: CUmemorytype::CU_MEMORYTYPE_DEVICE,
            dstHost: ptr::null_mut(),
            dstDevice: to,
            dstArray: ptr::null_mut(),
            dstPitch: row_bytes,
            WidthInBytes: row_bytes,
            Height: rows,
        };
        // SAFETY: `copy` outlives the call, and the caller keeps both ranges valid.
        check("copy rows", unsafe { sys::cuMemcpy2DAsync_v2(&copy, self.raw()) })
    }

    /// Makes later work on this stream wait for `event`.
    pub(crate) fn wait_for(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are valid.
        check("order two streams", unsafe { sys::cuStreamWaitEvent(self.raw(), event.raw, 0) })
    }

    /// Records the work that `enqueue` puts on this stream, without running it. It must free nothing.
    pub(crate) fn capture(&self, enqueue: impl FnOnce() -> Result<()>) -> Result<Graph> {
        let (mut graph, mut raw) = (ptr::null_mut(), ptr::null_mut());
        let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        let _capturing = super::CAPTURES.read();
        // SAFETY: the handle is valid, and the capture is always ended below.
        check("capture a graph", unsafe { sys::cuStreamBeginCapture_v2(self.raw(), mode) })?;
        let enqueued = enqueue();
        // SAFETY: the pointers are valid, and `graph` is destroyed only if it was made.
        unsafe {
            let captured = enqueued.and(check("capture a graph", sys::cuStreamEndCapture(self.raw(), &mut graph)));
            let made =
                captured.and_then(|()| check("prepare a graph", sys::cuGraphInstantiateWithFlags(&mut raw, graph, 0)));
            if !graph.is_null() {
                _ = sys::cuGraphDestroy(graph);
            }
            made.map(|()| Graph { raw, device: self.device().clone() })
        }
    }
}

impl PartialEq for Stream {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl std::fmt::Debug for Stream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Stream({})", self.device().gpu().name)
    }
}

impl Graph {
    /// # Safety
    /// All memory that the captured work uses must be valid until it has run.
    pub unsafe fn launch(&self, stream: &Stream) -> Result<()> {
        // SAFETY: both handles are valid, and the caller keeps the graph's memory valid.
        check("launch a graph", unsafe { sys::cuGraphLaunch(self.raw, stream.raw()) })
    }
}

/// What a thread that works with the GPU saves first.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Priority {
    #[default]
    Latency,
    CpuTime,
}

impl Event {
    /// A sleeping thread wakes some tens of microseconds late, and a slow network should not cost a core.
    const SPIN: Duration = Duration::from_millis(2);
    const NAP: Duration = Duration::from_micros(30);
    const PATIENCE: Duration = Duration::from_secs(60);

    pub fn new(device: &Device) -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: the pointer is valid.
        check("create an event", unsafe {
            sys::cuEventCreate(&mut raw, CUevent_flags::CU_EVENT_DISABLE_TIMING as u32)
        })?;
        Ok(Self { raw, device: device.clone() })
    }

    pub fn record(&self, stream: &Stream) -> Result<()> {
        // SAFETY: both handles are valid.
        check("record an event", unsafe { sys::cuEventRecord(self.raw, stream.raw()) })
    }

    pub fn has_passed(&self) -> Result<bool> {
        // SAFETY: the handle is valid.
        match unsafe { sys::cuEventQuery(self.raw) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            status => check("finish its work", status).map(|()| true),
        }
    }

    /// Waits for the work before the event, but not for a GPU that has stopped.
    pub fn wait(&self, priority: Priority) -> Result<()> {
        self.wait_unless(priority, || self.has_passed())
    }

    /// As [`Self::wait`], for work that shows its end sooner than the event does.
    pub fn wait_unless(&self, priority: Priority, ended: impl Fn() -> Result<bool>) -> Result<()> {
        let start = Instant::now();
        while !ended()? {
            match start.elapsed() {
                waited if priority == Priority::Latency && waited < Self::SPIN => std::hint::spin_loop(),
                _ if self.has_passed()? => break,
                waited if waited < Self::PATIENCE => std::thread::sleep(Self::NAP),
                waited => {
                    self.device.abandon();
                    let message = format!("the GPU has not answered for {} s", waited.as_secs());
                    return Err(Error::Cuda { action: "finish its work", message });
                }
            }
        }
        Ok(())
    }
}
