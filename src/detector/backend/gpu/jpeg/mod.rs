//! Decodes large JPEGs with nvJPEG, straight into GPU memory.
//!
//! The way is chosen by the GPU and the file, and never by timing, so that every run gives the same boxes.

pub(super) mod check;
mod hardware;
mod nvjpeg;

use std::sync::{Arc, Mutex, OnceLock};

use super::GpuOptions;
use crate::base::limits;
use crate::base::threads::lock;
use crate::data::frame::DevicePixels;
use crate::data::frame::jpeg::baseline::Baseline;
use crate::data::frame::jpeg::encode;
use crate::gpu::cuda::{Buffer, Device, Stream};
use crate::gpu::tensorrt::EngineCache;
use crate::{Image, Result};
use check::{Checker, ScanMemory, Staged};
use hardware::Hardware;
use nvjpeg::{Decoding, Failure, Handle, Method, State};

/// A picture with fewer pixels has little to gain.
const LEAST_PIXELS: u64 = 320 * 240;
/// The check of a longer file could hold the GPU for seconds.
const MOST_BYTES: usize = 16 << 20;

/// Clones share one nvJPEG, which is started for the first JPEG.
#[derive(Clone)]
pub(crate) struct JpegDecoder {
    device: Device,
    /// The index of `device`.
    gpu: usize,
    cache: EngineCache,
    session: Arc<OnceLock<Option<Session>>>,
}

struct Session {
    checker: Checker,
    hardware: Option<Hardware>,
    /// For the JPEGs that the hardware does not take.
    software: Mutex<Option<Arc<Handle>>>,
    /// For clearing new buffers.
    stream: Stream,
    /// Each of these lists has as many as were in use at one time.
    idle_states: Mutex<Vec<State>>,
    spare_scans: Mutex<Vec<ScanMemory>>,
    spare_pixels: Arc<Mutex<Vec<Buffer>>>,
}

impl JpegDecoder {
    pub(super) fn new(device: &Device, options: &GpuOptions) -> Self {
        Self { device: device.clone(), gpu: options.device, cache: options.cache(), session: Arc::default() }
    }

    /// Starts nvJPEG and decodes one picture, so that the first real one does not wait. That one reports any fault.
    pub(super) fn start(&self) {
        _ = encode(&image::RgbImage::new(320, 240), 50).and_then(|jpeg| self.decode(&jpeg));
    }

    pub fn hardware_threads(&self) -> usize {
        let hardware = self.session.get().and_then(|session| session.as_ref()?.hardware.as_ref());
        hardware.map_or(0, Hardware::threads)
    }

    /// `None` leaves the picture to the CPU's decoder, which also decides whether one is damaged.
    pub fn decode(&self, bytes: &[u8]) -> Result<Option<Image>> {
        let is_worth_it = |jpeg: &Baseline<'_>| {
            let pixels = jpeg.size.map(u64::from).iter().product();
            (LEAST_PIXELS..=limits::IMAGE_PIXELS.max()).contains(&pixels) && bytes.len() <= MOST_BYTES
        };
        let Some(jpeg) = Baseline::parse(bytes).filter(is_worth_it) else { return Ok(None) };
        let Some(session) = self.session.get_or_init(|| {
            let session = Session::new(&self.device, &self.cache);
            session.inspect_err(|reason| tracing::info!("JPEGs are decoded on the CPU: {reason}")).ok()
        }) else {
            return Ok(None);
        };
        let [width, height] = jpeg.size;
        let reason = match session.decode(&jpeg, bytes) {
            Ok(Some(pixels)) => return Image::on_device(Box::new(pixels), self.gpu, width, height).map(Some),
            Ok(None) => "it seems to be damaged".into(),
            Err(Failure::Other(error)) => return Err(error),
            Err(refusal @ Failure::Status(_)) => refusal.to_string(),
        };
        tracing::debug!("this JPEG is left to the CPU: {reason}");
        Ok(None)
    }
}

impl Session {
    fn new(device: &Device, cache: &EngineCache) -> Result<Self, Failure> {
        let hardware = Hardware::open(device)?;
        let software = hardware.is_none().then(|| Handle::new(device, Method::Kernels)).transpose()?;
        let (checker, stream) = (Checker::new(device, cache)?, Stream::on(device)?);
        let place = if hardware.is_some() { "on the GPU's own decoder" } else { "with CUDA kernels" };
        tracing::info!("large JPEGs are decoded by nvJPEG, {place}");
        let (idle_states, spare_scans, spare_pixels) = Default::default();
        Ok(Self { checker, hardware, software: Mutex::new(software), stream, idle_states, spare_scans, spare_pixels })
    }

    /// `None` for a picture that has lost data.
    fn decode(&self, jpeg: &Baseline<'_>, bytes: &[u8]) -> Result<Option<Lease>, Failure> {
        self.stream.device().bind()?;
        let ([width, height], needed) = (jpeg.size, ScanMemory::needed(jpeg, bytes.len()));
        let length = width as usize * height as usize * 3;
        // A spare that is too small is replaced.
        let (pixels, scan) = (lock(&self.spare_pixels).pop(), lock(&self.spare_scans).pop());
        let pixels =
            pixels.filter(|spare| spare.len() >= length).map_or_else(|| Buffer::new(&self.stream, length), Ok)?;
        let mut scan =
            scan.filter(|spare| spare.len() >= needed).map_or_else(|| ScanMemory::new(&self.stream, needed), Ok)?;
        let decoding = Decoding { bytes, pixels: pixels.address(), width };
        let lease = Lease { buffer: Some(pixels), spares: self.spare_pixels.clone() };
        // SAFETY: `bytes`, the lease and the scan outlive the call.
        let decoded = scan.stage(jpeg).map(|check| unsafe { self.decode_and_check(jpeg, decoding, check) });
        let is_whole = decoded.is_some() && scan.is_whole();
        lock(&self.spare_scans).push(scan);
        decoded.transpose().map(|_| is_whole.then_some(lease))
    }

    /// # Safety
    /// The memory that `decoding` and `check` name must be valid during the call.
    unsafe fn decode_and_check(&self, jpeg: &Baseline<'_>, decoding: Decoding, check: Staged) -> Result<(), Failure> {
        if let Some(hardware) = self.hardware.as_ref().filter(|_| Hardware::takes(jpeg)) {
            // SAFETY: the caller vouches for the memory.
            return unsafe { hardware.decode(decoding, check, &self.checker) };
        }
        let idle = lock(&self.idle_states).pop();
        let mut state = idle.map_or_else(|| self.new_software_state(), Ok)?;
        // SAFETY: the caller vouches for the memory, and the stream is waited for.
        let decoded = unsafe {
            self.checker.launch([check].into_iter(), &state.stream)?;
            state.decode(decoding)
        };
        state.stream.synchronize()?;
        lock(&self.idle_states).push(state);
        decoded
    }

    fn new_software_state(&self) -> Result<State, Failure> {
        let mut software = lock(&self.software);
        let handle = software.take().map_or_else(|| Handle::new(self.stream.device(), Method::Kernels), Ok)?;
        State::new(software.insert(handle))
    }
}

/// The buffer of a decoded picture. It becomes a spare again when the picture is dropped.
struct Lease {
    buffer: Option<Buffer>,
    spares: Arc<Mutex<Vec<Buffer>>>,
}

impl DevicePixels for Lease {
    fn address(&self) -> u64 {
        self.buffer.as_ref().map_or(0, Buffer::address)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        lock(&self.spares).extend(self.buffer.take());
    }
}
