//! Memory on the device, and pinned memory on the host.

use std::ffi::c_void;
use std::ops::{Deref, DerefMut};
use std::ptr;

use cudarc::driver::sys::{self, CUmemorytype, CUpointer_attribute};

use super::{Device, Stream, check};
use crate::Result;

/// Device memory that starts as zeros.
pub(crate) struct Buffer {
    address: u64,
    bytes: usize,
    device: Device,
}

impl Buffer {
    pub fn new(stream: &Stream, bytes: usize) -> Result<Self> {
        let (device, mut address) = (stream.device().clone(), 0);
        device.bind()?;
        // SAFETY: the pointer is valid. CUDA refuses an empty allocation, and TensorRT a null address.
        check("allocate GPU memory", unsafe { sys::cuMemAlloc_v2(&mut address, bytes.max(1)) })?;
        let buffer = Self { address, bytes, device };
        buffer.clear(stream).map(|()| buffer)
    }

    /// Fills it with zeros, after the work that is on `stream`, and waits.
    pub fn clear(&self, stream: &Stream) -> Result<()> {
        self.device.bind()?;
        // SAFETY: the range is this buffer's own.
        check("clear GPU memory", unsafe { sys::cuMemsetD8Async(self.address, 0, self.bytes, stream.raw()) })?;
        stream.synchronize()
    }

    pub fn holding(stream: &Stream, bytes: &[u8]) -> Result<Self> {
        let buffer = Self::new(stream, bytes.len())?;
        buffer.write(stream, bytes).map(|()| buffer)
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn len(&self) -> usize {
        self.bytes
    }

    /// Overwrites the start of the buffer, after the work that is on `stream`, and waits.
    pub fn write(&self, stream: &Stream, bytes: &[u8]) -> Result<()> {
        self.device.bind()?;
        // SAFETY: both ranges are long enough, and outlive the wait.
        unsafe { stream.copy(self.address, bytes.as_ptr() as u64, bytes.len().min(self.bytes)) }?;
        stream.synchronize()
    }

    /// Reads the start of the buffer, after the work that is on `stream`.
    pub fn read(&self, stream: &Stream, bytes: &mut [u8]) -> Result<()> {
        self.device.bind()?;
        // SAFETY: both ranges are long enough, and outlive the wait.
        unsafe { stream.copy(bytes.as_mut_ptr() as u64, self.address, bytes.len().min(self.bytes)) }?;
        stream.synchronize()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the allocation is ours, and no work uses it any more.
        self.device.release(|| _ = unsafe { sys::cuMemFree_v2(self.address) });
    }
}

/// Page-locked host memory, which the GPU reads with no copy on the CPU. Have a camera or a decoder write
/// into one, and make the [`Frame`](crate::Frame) from it as from any slice.
pub struct PinnedBuffer {
    host: *mut u8,
    address: u64,
    bytes: usize,
    device: Device,
}

// SAFETY: it owns its memory, as a `Vec` does.
unsafe impl Send for PinnedBuffer {}
// SAFETY: a shared reference only reads.
unsafe impl Sync for PinnedBuffer {}

impl PinnedBuffer {
    /// `bytes` zeros, for the CUDA device with the index `device`.
    pub fn new(device: usize, bytes: usize) -> Result<Self> {
        Self::on(&Device::open(device)?, bytes)
    }

    pub(crate) fn on(device: &Device, bytes: usize) -> Result<Self> {
        device.bind()?;
        let mut host = ptr::null_mut();
        let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
        // SAFETY: the pointer is valid.
        check("allocate pinned memory", unsafe { sys::cuMemHostAlloc(&mut host, bytes.max(1), flags) })?;
        let mut buffer = Self { host: host.cast(), address: 0, bytes, device: device.clone() };
        // SAFETY: the range was just allocated, and mapped.
        check("map pinned memory", unsafe {
            buffer.host.write_bytes(0, bytes);
            sys::cuMemHostGetDevicePointer_v2(&mut buffer.address, host, 0)
        })?;
        Ok(buffer)
    }

    /// For reading while the GPU writes, which no slice allows.
    pub(crate) fn host(&self) -> *mut u8 {
        self.host
    }

    /// Where kernels find it.
    pub(crate) fn address(&self) -> u64 {
        self.address
    }
}

impl Deref for PinnedBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the memory is ours, and initialised.
        unsafe { std::slice::from_raw_parts(self.host, self.bytes) }
    }
}

impl DerefMut for PinnedBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: the memory is ours, and initialised.
        unsafe { std::slice::from_raw_parts_mut(self.host, self.bytes) }
    }
}

impl std::fmt::Debug for PinnedBuffer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "PinnedBuffer({} bytes)", self.bytes)
    }
}

impl Drop for PinnedBuffer {
    fn drop(&mut self) {
        // SAFETY: the allocation is ours, and no work uses it any more.
        self.device.release(|| _ = unsafe { sys::cuMemFreeHost(self.host.cast()) });
    }
}

/// Where the bound device finds `bytes`, if they all lie in one range of pinned memory, whoever pinned it.
pub(crate) fn pinned_address(bytes: &[u8]) -> Option<u64> {
    let (mut kind, mut address, mut start, mut size) = (0u32, 0u64, 0u64, 0usize);
    let mut wanted = [
        CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
        CUpointer_attribute::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CUpointer_attribute::CU_POINTER_ATTRIBUTE_RANGE_SIZE,
    ];
    let mut answers: [*mut c_void; 4] =
        [(&raw mut kind).cast(), (&raw mut address).cast(), (&raw mut start).cast(), (&raw mut size).cast()];
    let first = bytes.as_ptr() as u64;
    // SAFETY: each answer has its attribute's type. Memory that CUDA does not know is not an error here.
    unsafe { sys::cuPointerGetAttributes(4, wanted.as_mut_ptr(), answers.as_mut_ptr(), first) }.result().ok()?;
    let inside = start <= first && first + bytes.len() as u64 <= start + size as u64;
    (kind == CUmemorytype::CU_MEMORYTYPE_HOST as u32 && address != 0 && inside).then_some(address)
}
