//! The calls of nvJPEG that we make.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr;
use std::sync::Arc;

use crate::Error;
use crate::base::dynamic::c_library;
use crate::gpu::cuda::{Device, Stream};
use crate::gpu::runtime::{self, Library};

type Raw = *mut c_void;

#[repr(C)]
struct Planes {
    addresses: [u64; 4],
    pitches: [usize; 4],
}

c_library! {
    struct Calls {
        fn nvjpegCreateEx(c_int, *const c_void, *const c_void, c_uint, *mut Raw) -> c_int;
        fn nvjpegDestroy(Raw) -> c_int;
        fn nvjpegJpegStateCreate(Raw, *mut Raw) -> c_int;
        fn nvjpegJpegStateDestroy(Raw) -> c_int;
        fn nvjpegDecode(Raw, Raw, *const u8, usize, c_int, *mut Planes, Raw) -> c_int;
        fn nvjpegDecodeBatchedInitialize(Raw, Raw, c_int, c_int, c_int) -> c_int;
        fn nvjpegDecodeBatched(Raw, Raw, *const *const u8, *const usize, *mut Planes, Raw) -> c_int;
    }
}

c_library! {
    /// Older versions lack it, and serve without the GPU's own decoder.
    struct HardwareCalls {
        fn nvjpegGetHardwareDecoderInfo(Raw, *mut c_uint, *mut c_uint) -> c_int;
    }
}

const INTERLEAVED_RGB: c_int = 5;
/// Interpolates chroma as libjpeg, and so OpenCV, does.
const SMOOTH_CHROMA: c_uint = 1 << 5;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    /// nvJPEG declined, and another decoder may still succeed.
    #[error("nvJPEG failed with status {0}")]
    Status(c_int),
    #[error(transparent)]
    Other(#[from] Error),
}

fn check(status: c_int) -> Result<(), Failure> {
    if status == 0 { Ok(()) } else { Err(Failure::Status(status)) }
}

/// The numbers are nvJPEG's.
#[derive(Clone, Copy)]
pub(super) enum Method {
    /// The CPU reads the Huffman codes, and kernels do the rest.
    Kernels = 1,
    /// The GPU's own decoder.
    Hardware = 3,
}

/// One JPEG, and the device memory for its unpadded `rgb8`.
#[derive(Clone, Copy)]
pub(super) struct Decoding {
    pub bytes: *const [u8],
    pub pixels: u64,
    pub width: u32,
}

// SAFETY: it only names memory, for which the caller of each `unsafe` use vouches.
unsafe impl Send for Decoding {}

impl Decoding {
    fn planes(&self) -> Planes {
        Planes { addresses: [self.pixels, 0, 0, 0], pitches: [self.width as usize * 3, 0, 0, 0] }
    }
}

/// nvJPEG, started on one device.
pub(super) struct Handle {
    calls: Calls,
    raw: Raw,
    device: Device,
}

// SAFETY: nvJPEG's handle is for any thread.
unsafe impl Send for Handle {}
// SAFETY: nvJPEG's handle may be shared.
unsafe impl Sync for Handle {}

impl Handle {
    pub fn new(device: &Device, method: Method) -> Result<Arc<Self>, Failure> {
        device.bind()?;
        let mut raw = ptr::null_mut();
        // SAFETY: the library is nvJPEG, and null asks for its own allocators.
        let calls = unsafe {
            let calls = Calls::load(&runtime::find(Library::NvJpeg)?)?;
            let create = || (calls.nvjpegCreateEx)(method as c_int, ptr::null(), ptr::null(), SMOOTH_CHROMA, &mut raw);
            check(device.between_captures(create))?;
            calls
        };
        Ok(Arc::new(Self { calls, raw, device: device.clone() }))
    }

    /// How many pictures the GPU's own decoder works on at once.
    pub fn hardware_lanes(&self) -> Result<usize, Failure> {
        let (mut engines, mut cores) = (0, 0);
        // SAFETY: the library is nvJPEG, and the pointers are valid.
        check(unsafe {
            let calls = HardwareCalls::load(&runtime::find(Library::NvJpeg)?)?;
            (calls.nvjpegGetHardwareDecoderInfo)(self.raw, &mut engines, &mut cores)
        })?;
        Ok(engines as usize * cores as usize)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and its states, which each hold it, are gone.
        self.device.release(|| _ = unsafe { (self.calls.nvjpegDestroy)(self.raw) });
    }
}

/// What nvJPEG keeps from one picture to the next, with the stream that it works on.
pub(super) struct State {
    handle: Arc<Handle>,
    raw: Raw,
    pub stream: Stream,
    /// The size of batch that it is set up for.
    batch: usize,
}

// SAFETY: a state may be used from any thread, by one at a time.
unsafe impl Send for State {}

impl State {
    pub fn new(handle: &Arc<Handle>) -> Result<Self, Failure> {
        let (stream, mut raw) = (Stream::on(&handle.device)?, ptr::null_mut());
        // SAFETY: the pointers are valid.
        let create = || unsafe { (handle.calls.nvjpegJpegStateCreate)(handle.raw, &mut raw) };
        check(handle.device.between_captures(create))?;
        Ok(Self { handle: handle.clone(), raw, stream, batch: 0 })
    }

    /// # Safety
    /// The memory of `one` must be valid, with room for its picture, until the stream's work has ended.
    pub unsafe fn decode(&mut self, one: Decoding) -> Result<(), Failure> {
        let (Handle { calls, raw, .. }, stream) = (&*self.handle, self.stream.as_ptr());
        // SAFETY: the state is this thread's, and the caller vouches for the memory.
        check(unsafe {
            (calls.nvjpegDecode)(
                *raw,
                self.raw,
                one.bytes.cast(),
                one.bytes.len(),
                INTERLEAVED_RGB,
                &mut one.planes(),
                stream,
            )
        })
    }

    /// # Safety
    /// As for [`Self::decode`]. If its last batch was of another size or failed, that batch's work must have ended.
    pub unsafe fn decode_batch(&mut self, batch: &[Decoding]) -> Result<(), Failure> {
        let (Handle { calls, raw, .. }, stream) = (&*self.handle, self.stream.as_ptr());
        let (starts, lengths): (Vec<*const u8>, Vec<usize>) =
            batch.iter().map(|one| (one.bytes.cast::<u8>(), one.bytes.len())).unzip();
        let mut planes: Vec<_> = batch.iter().map(Decoding::planes).collect();
        // SAFETY: the state is this thread's, each list is as long as the batch, and the caller vouches for the memory.
        unsafe {
            if std::mem::take(&mut self.batch) != batch.len() {
                check((calls.nvjpegDecodeBatchedInitialize)(*raw, self.raw, batch.len() as c_int, 1, INTERLEAVED_RGB))?;
            }
            check((calls.nvjpegDecodeBatched)(
                *raw,
                self.raw,
                starts.as_ptr(),
                lengths.as_ptr(),
                planes.as_mut_ptr(),
                stream,
            ))?;
        }
        self.batch = batch.len();
        Ok(())
    }
}

impl Drop for State {
    fn drop(&mut self) {
        // SAFETY: the state is ours, and its work has ended.
        self.handle.device.release(|| _ = unsafe { (self.handle.calls.nvjpegJpegStateDestroy)(self.raw) });
    }
}
