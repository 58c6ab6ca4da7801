//! The few CUDA resources that the crate uses, over cudarc's raw driver calls.
//!
//! cudarc's own safe buffers order their use with events, which a captured graph cannot contain and a
//! sub-millisecond frame cannot afford. Each resource here holds its [`Device`], and none panics when dropped.

mod memory;
mod module;
pub(crate) mod nvrtc;
mod stream;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, RwLock};

use cudarc::driver::sys::{self, CUdevice_attribute, CUresult};
use cudarc::driver::{CudaContext, DriverError};

use crate::{Error, Result};
pub use memory::PinnedBuffer;
pub(crate) use memory::{Buffer, pinned_address};
pub(crate) use module::{Kernel, Module};
pub use stream::Stream;
pub(crate) use stream::{Event, Graph, Priority};

/// The oldest driver whose calls we make: JetPack 5's, for CUDA 11.4. cudarc looks each call up when it is
/// first made, and panics if it is missing, so make none that is newer.
const OLDEST_DRIVER: i32 = 11_040;

/// Held for reading by each capture: waiting for the whole device, on any thread, would spoil it.
static CAPTURES: RwLock<()> = RwLock::new(());

fn failed(action: &'static str) -> impl FnOnce(DriverError) -> Error {
    move |error| {
        let words = [error.error_string(), error.error_name()].map(|text| text.unwrap_or(c"?").to_string_lossy());
        Error::Cuda { action, message: format!("{} ({})", words[0], words[1]) }
    }
}

pub(crate) fn check(action: &'static str, status: CUresult) -> Result<()> {
    status.result().map_err(failed(action))
}

/// One CUDA device.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Gpu {
    pub name: String,
    pub capability: (i32, i32),
    pub memory_bytes: usize,
    /// The newest CUDA that the driver supports, as 1000 * major + 10 * minor.
    pub driver: i32,
    /// Whether it shares its memory with the CPU, as on Jetson.
    pub integrated: bool,
}

/// Every CUDA device, or why there is none.
pub(crate) fn gpus() -> Result<Vec<Gpu>> {
    use cudarc::driver::result::{self, device};
    let missing = |what: String, remedy: &str| Error::Missing { what, remedy: remedy.into() };
    // SAFETY: loading NVIDIA's driver library has no preconditions.
    if !unsafe { sys::is_culib_present() } {
        let what = "there is no NVIDIA driver: libcuda.so.1 is not found".into();
        return Err(missing(what, "install one where there is a GPU; in a container, pass `--gpus all`"));
    }
    let mut driver = 0;
    // SAFETY: the library is there, and the pointer is valid.
    let started = unsafe { sys::cuDriverGetVersion(&mut driver) }.result().and_then(|()| result::init());
    started.map_err(|error| missing(failed("find a GPU")(error).to_string(), "check that `nvidia-smi` lists one"))?;
    if driver < OLDEST_DRIVER {
        let what = format!("the NVIDIA driver is for CUDA {}.{}", driver / 1000, driver % 1000 / 10);
        return Err(missing(what, "install one for CUDA 11.4 or later"));
    }
    let describe = |ordinal| {
        let handle = device::get(ordinal)?;
        // SAFETY: the handle came from the driver.
        let (attribute, memory_bytes) =
            unsafe { (|which| device::get_attribute(handle, which), device::total_mem(handle)?) };
        Ok(Gpu {
            name: device::get_name(handle)?,
            capability: (
                attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            ),
            memory_bytes,
            driver,
            integrated: attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0,
        })
    };
    device::get_count().and_then(|count| (0..count).map(describe).collect()).map_err(failed("list the GPUs"))
}

/// A GPU's primary context, which TensorRT and other CUDA code in the process share.
#[derive(Clone)]
pub(crate) struct Device(Arc<Opened>);

struct Opened {
    context: Arc<CudaContext>,
    gpu: Gpu,
    abandoned: AtomicBool,
}

impl Device {
    pub fn open(ordinal: usize) -> Result<Self> {
        let all = gpus()?;
        let gpu = all.get(ordinal).cloned().ok_or_else(|| {
            Error::Usage(format!("device: there is no GPU {ordinal}, as CUDA sees {} and counts from 0", all.len()))
        })?;
        let context = CudaContext::new(ordinal).map_err(failed("open the GPU"))?;
        Ok(Self(Arc::new(Opened { context, gpu, abandoned: AtomicBool::new(false) })))
    }

    pub fn gpu(&self) -> &Gpu {
        &self.0.gpu
    }

    /// Makes this the device of the calling thread's CUDA calls.
    pub fn bind(&self) -> Result<()> {
        self.0.context.bind_to_thread().map_err(failed("use the GPU"))
    }

    /// For `Drop`: frees something once all work that may use it has ended. After a fault of the device
    /// nothing can be freed, and the fault has been reported by the call that met it.
    pub fn release(&self, free: impl FnOnce()) {
        self.between_captures(|| {
            if !self.0.abandoned.load(Ordering::Relaxed) && self.0.context.synchronize().is_ok() {
                free();
            }
        });
    }

    /// Runs a library's `call` that may wait for the whole device. It must drop none of this module's resources.
    pub fn between_captures<T>(&self, call: impl FnOnce() -> T) -> T {
        let _no_capture = CAPTURES.write();
        call()
    }

    /// Gives up on a GPU that has stopped: whatever would wait for it is leaked instead.
    fn abandon(&self) {
        self.0.abandoned.store(true, Ordering::Relaxed);
        std::mem::forget(self.clone());
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.0.context.ordinal() == other.0.context.ordinal()
    }
}
