//! Compiled kernels, and their launch.

use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::Arc;

use bytemuck::Pod;
use cudarc::driver::sys;

use super::stream::handle;
use super::{Device, Stream, check};
use crate::Result;

handle!(
    /// A cubin, loaded on a device.
    pub(crate) Module(sys::CUmodule), sys::cuModuleUnload
);

/// One `__global__` function.
pub(crate) struct Kernel {
    raw: sys::CUfunction,
    _module: Arc<Module>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Kernel {}
// SAFETY: a launch only reads the handle.
unsafe impl Sync for Kernel {}

impl Module {
    pub fn load(device: &Device, cubin: &[u8]) -> Result<Arc<Self>> {
        device.bind()?;
        let mut raw = ptr::null_mut();
        // SAFETY: a cubin states its own length, and this one is whole: it is fresh or has passed a checksum.
        check("load the kernels", unsafe { sys::cuModuleLoadData(&mut raw, cubin.as_ptr().cast()) })?;
        Ok(Arc::new(Self { raw, device: device.clone() }))
    }

    pub fn kernel(self: &Arc<Self>, name: &CStr) -> Result<Kernel> {
        let mut raw = ptr::null_mut();
        // SAFETY: the pointers are valid.
        check("find a kernel", unsafe { sys::cuModuleGetFunction(&mut raw, self.raw, name.as_ptr()) })?;
        Ok(Kernel { raw, _module: self.clone() })
    }
}

impl Kernel {
    /// Where [`Self::launch`] finds one argument.
    pub fn argument<T: Pod>(value: &T) -> *const c_void {
        ptr::from_ref(value).cast()
    }

    /// Runs at least `threads` threads along each axis, in blocks of `block`.
    ///
    /// # Safety
    /// `arguments` must be the kernel's own, and the memory that they name valid until it has run.
    pub unsafe fn launch(
        &self,
        stream: &Stream,
        threads: [u32; 3],
        block: [u32; 3],
        arguments: &[*const c_void],
    ) -> Result<()> {
        let [x, y, z] = [0, 1, 2].map(|axis| threads[axis].div_ceil(block[axis]).max(1));
        let arguments = arguments.as_ptr().cast_mut().cast();
        // SAFETY: the caller vouches for the arguments, which the driver only reads.
        check("launch a kernel", unsafe {
            sys::cuLaunchKernel(
                self.raw,
                x,
                y,
                z,
                block[0],
                block[1],
                block[2],
                0,
                stream.raw(),
                arguments,
                ptr::null_mut(),
            )
        })
    }
}
