//! Checks on the GPU that a JPEG has lost no data. The structs mirror those of `kernels/jpeg.cu`.
//!
//! nvJPEG reports no such loss. Where the data runs out, the GPU's own decoder leaves pixels of an earlier picture.

use bytemuck::{Pod, Zeroable};

use super::super::kernels::{self, Unit};
use crate::Result;
use crate::data::frame::jpeg::baseline::{self, Baseline};
use crate::gpu::cuda::{Buffer, Device, Kernel, PinnedBuffer, Stream};
use crate::gpu::sources::carried;
use crate::gpu::tensorrt::EngineCache;

pub(crate) const UNIT: Unit = carried!["numbers.cuh", "jpeg.cu"];

/// The most pictures that one launch checks.
pub(super) const MOST_SCANS: usize = 32;
const READERS: usize = 512;
const QUICK_BITS: usize = 10;
/// Readers seldom fall into step within a shorter piece.
const LEAST_PIECE_BYTES: usize = 256;
/// The kernel reads up to three words beyond the data.
const PADDING: usize = 12;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Code {
    pub limits: [u32; 16],
    pub offsets: [i32; 16],
    pub quick: [u16; 1 << QUICK_BITS],
    pub symbols: [u8; 256],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Piece {
    pub start: u32,
    pub end: u32,
    pub run_end: u32,
    pub run_blocks: u32,
    pub entered: u64,
    pub left: u64,
    pub blocks: u32,
    pub has_fault: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Scan {
    pub is_whole: u64,
    pub pieces_offset: u32,
    pub piece_count: u32,
    pub unit_blocks: u32,
    pub components: u32,
    pub codes: [[Code; 2]; 3],
}

impl Code {
    fn new(stated: &baseline::Code<'_>) -> Self {
        let (mut code, mut word, mut symbol) = (Self::zeroed(), 0, 0);
        code.symbols[..stated.symbols.len()].copy_from_slice(stated.symbols);
        for (length, &count) in (1..).zip(stated.counts) {
            code.offsets[length - 1] = symbol as i32 - word as i32;
            for _ in 0..count {
                if let Some(free) = QUICK_BITS.checked_sub(length) {
                    code.quick[word << free..][..1 << free]
                        .fill((length << 8) as u16 | u16::from(code.symbols[symbol]));
                }
                (word, symbol) = (word + 1, symbol + 1);
            }
            code.limits[length - 1] = (word << (16 - length)) as u32;
            word *= 2;
        }
        code
    }
}

/// The memory for one picture's check. The kernel's verdict overwrites the first word of `staged`.
pub(super) struct ScanMemory {
    staged: PinnedBuffer,
    on_device: Buffer,
}

/// A check that is written down, and can be launched for as long as its memory lives.
#[derive(Clone, Copy)]
pub(super) struct Staged {
    from: u64,
    to: u64,
    bytes: usize,
}

impl ScanMemory {
    /// The bytes that are enough for `jpeg`, whose file has this `length`.
    pub fn needed(jpeg: &Baseline<'_>, length: usize) -> usize {
        let pieces = jpeg.run_count().min(length) + READERS;
        size_of::<Scan>() + (length + PADDING).next_multiple_of(8) + pieces * size_of::<Piece>()
    }

    /// It has room to spare, since a camera's JPEGs vary in length.
    pub fn new(stream: &Stream, bytes: usize) -> Result<Self> {
        let bytes = 2 * bytes.next_power_of_two();
        Ok(Self { staged: PinnedBuffer::on(stream.device(), bytes)?, on_device: Buffer::new(stream, bytes)? })
    }

    pub fn len(&self) -> usize {
        self.staged.len()
    }

    /// `None` for a JPEG whose markers already show that it is damaged.
    pub fn stage(&mut self, jpeg: &Baseline<'_>) -> Option<Staged> {
        let mut scan = Scan { is_whole: self.staged.address(), ..Scan::zeroed() };
        for (component, (codes, &[across, down])) in jpeg.codes.iter().zip(&jpeg.sampling).enumerate() {
            scan.codes[component] = codes.each_ref().map(Code::new);
            for _ in 0..across * down {
                scan.components |= (component as u32) << (2 * scan.unit_blocks);
                scan.unit_blocks += 1;
            }
        }
        let runs = jpeg.runs(&mut self.staged[size_of::<Scan>()..])?;
        let length = runs.last()?.bytes.end;
        let (offset, step) = (
            size_of::<Scan>() + (length + PADDING).next_multiple_of(8),
            length.div_ceil(READERS).max(LEAST_PIECE_BYTES),
        );
        let mut slots = self.staged[offset..].chunks_exact_mut(size_of::<Piece>());
        for run in runs {
            let mut run_blocks = Some(run.units * scan.unit_blocks);
            for start in run.bytes.clone().step_by(step) {
                let [start, end, run_end] =
                    [start, run.bytes.end.min(start + step), run.bytes.end].map(|byte| 8 * byte as u32);
                let piece =
                    Piece { start, end, run_end, run_blocks: run_blocks.take().unwrap_or(0), ..Piece::zeroed() };
                slots.next()?.copy_from_slice(bytemuck::bytes_of(&piece));
                scan.piece_count += 1;
            }
            if run_blocks.is_some() {
                return None;
            }
        }
        scan.pieces_offset = offset as u32;
        self.staged[..size_of::<Scan>()].copy_from_slice(bytemuck::bytes_of(&scan));
        let bytes = offset + scan.piece_count as usize * size_of::<Piece>();
        Some(Staged { from: self.staged.as_ptr() as u64, to: self.on_device.address(), bytes })
    }

    /// The verdict, once the check has ended. Until then that word is part of an address, and so is even.
    pub fn is_whole(&self) -> bool {
        self.staged.starts_with(&1u32.to_ne_bytes())
    }
}

pub(super) struct Checker(Kernel);

impl Checker {
    pub fn new(device: &Device, cache: &EngineCache) -> Result<Self> {
        kernels::compile(UNIT, device, cache)?.kernel(c"check_jpeg").map(Self)
    }

    /// Enqueues up to [`MOST_SCANS`] checks.
    ///
    /// # Safety
    /// Their memory must not be touched until they have run.
    pub unsafe fn launch(&self, checks: impl Iterator<Item = Staged>, stream: &Stream) -> Result<()> {
        let (mut scans, mut count) = ([0u64; MOST_SCANS], 0);
        for (Staged { from, to, bytes }, scan) in checks.zip(&mut scans) {
            // SAFETY: both buffers hold these bytes, and the caller keeps them.
            unsafe { stream.copy(to, from, bytes) }?;
            (*scan, count) = (to, count + 1);
        }
        let readers = READERS as u32;
        // SAFETY: this is the kernel's argument, and it has a block of threads for each scan that was uploaded.
        unsafe { self.0.launch(stream, [count * readers, 1, 1], [readers, 1, 1], &[Kernel::argument(&scans)]) }
    }
}
