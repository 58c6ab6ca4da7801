//! Brings frames to where the preprocess kernel can read them, moving as few bytes as it can.

use std::ops::Range;

use super::abi;
use super::copier::{Copier, Task, pitch};
use super::rows::{RowList, SpacedRows, evenly_spaced};
use super::staging::{ALIGNMENT, Staging, TASK_BYTES};
use crate::data::frame::Memory;
use crate::detector::backend::runner::{BatchItem, Lifetime};
use crate::detector::reference::Placement;
use crate::gpu::cuda::{self, Stream};
use crate::model::preprocess::Preprocess;
use crate::{Frame, Result};

/// How one frame gets to the GPU.
enum Route {
    /// The kernel reads it where it is.
    InPlace(u64),
    /// The GPU fetches it from the device address `from`: whole, or only evenly spaced rows.
    Fetched { from: u64, spaced: Option<SpacedRows> },
    /// The rows that are read are packed into pinned memory behind a table of them, and uploaded.
    Staged { from: *const u8, rows: [Range<usize>; 2] },
}

/// How one frame is uploaded, and the memory that this takes.
struct Transfer {
    /// The places of its items in the batch.
    items: Range<usize>,
    route: Route,
    bytes: usize,
}

/// Uploads one batch after another. Its vectors are cleared for each, and kept so that nothing is allocated.
pub(super) struct Uploader {
    recipe: Preprocess,
    /// Whether kernels read host memory as fast as their own, so that nothing needs uploading.
    shared_memory: bool,
    copier: Copier,
    placements: Vec<Placement>,
    transfers: Vec<Transfer>,
    rows: RowList,
    frames: Vec<abi::Frame>,
}

// SAFETY: the pointers that it keeps from one call are never used in another.
unsafe impl Send for Uploader {}

impl Uploader {
    pub fn new(recipe: &Preprocess, shared_memory: bool) -> Self {
        let (placements, transfers, rows, frames) = Default::default();
        Self { recipe: recipe.clone(), shared_memory, copier: Copier::new(), placements, transfers, rows, frames }
    }

    /// Enqueues the copies on `stream`, and says where the kernel will find each item, and whether the
    /// stream still reads any of `frames`. No work that uses `pixels` may be in flight.
    pub fn upload(
        &mut self,
        frames: &[Frame<'_>],
        items: &[BatchItem],
        lifetime: Lifetime,
        pixels: &mut Staging,
        stream: &Stream,
    ) -> Result<(&[abi::Frame], bool)> {
        self.rows.listed.clear();
        self.placements.clear();
        self.transfers.clear();
        for own in items.chunk_by(|a, b| a.frame == b.frame) {
            let first = self.placements.len();
            self.placements.extend(own.iter().map(|item| Placement::new(&self.recipe, item.crop)));
            let transfer = self.plan(&frames[own[0].frame], first..self.placements.len(), lifetime);
            self.transfers.push(transfer);
        }
        let bytes: usize = self.transfers.iter().map(|transfer| transfer.bytes).sum();
        pixels.begin(bytes, stream)?;

        // Staged frames fill the memory from its start with no gaps, and fetched ones from its end.
        let (mut low, mut high) = (0, bytes);
        let (host, device) = (pixels.staged.as_mut_ptr(), pixels.on_device.address());
        let staged_at = pixels.address(self.shared_memory);
        self.frames.clear();
        for Transfer { items: own, route, bytes } in &self.transfers {
            let frame = &frames[items[own.start].frame];
            let described = match route {
                Route::InPlace(address) => abi::Frame::new(frame, *address),
                Route::Fetched { from, spaced } => {
                    high -= bytes;
                    // SAFETY: `pixels` has room for every transfer, and the caller is told that the frame is being read.
                    unsafe { fetch(frame, *from, *spaced, device + high as u64, stream) }?
                }
                Route::Staged { from, rows } => {
                    let mut described = abi::Frame::new(frame, staged_at + low as u64);
                    described.rows = described.pixels;
                    // SAFETY: `pixels` has room for every transfer.
                    unsafe {
                        stage(
                            frame,
                            *from,
                            rows.clone().map(|rows| &self.rows.listed[rows]),
                            host.add(low),
                            &mut pixels.tasks,
                        )
                    };
                    low += bytes;
                    described
                }
            };
            self.frames.extend(self.placements[own.clone()].iter().map(|placement| described.placed(placement)));
        }

        // SAFETY: the tasks read `frames` and `self.rows`, and write separate parts of `pixels`.
        unsafe { pixels.send(&mut self.copier, self.shared_memory, stream) }?;
        Ok((&self.frames, high < bytes))
    }

    fn plan(&mut self, frame: &Frame<'_>, items: Range<usize>, lifetime: Lifetime) -> Transfer {
        let (address, readable, host) = match frame.memory() {
            Memory::Device(address) => (Some(address), true, std::ptr::null()),
            Memory::Host(bytes) => {
                (cuda::pinned_address(&bytes[..frame.byte_length()]), self.shared_memory, bytes.as_ptr())
            }
        };
        if let Some(address) = address.filter(|_| readable && lifetime == Lifetime::UntilCollected) {
            return Transfer { items, route: Route::InPlace(address), bytes: 0 };
        }
        let rows = self.rows.add(frame, &self.placements[items.clone()]);
        let (main, chroma) = (frame.main_plane(), frame.chroma_plane());
        let (route, bytes) = match address {
            Some(from) => {
                let spaced = evenly_spaced(&self.rows.listed[rows[0].clone()]).filter(|_| chroma.is_none());
                (
                    Route::Fetched { from, spaced },
                    spaced.map_or(frame.byte_length(), |spaced| spaced.count * main.row_bytes),
                )
            }
            None => {
                let packed = rows[0].len() * pitch(main.row_bytes)
                    + chroma.map_or(0, |chroma| rows[1].len() * pitch(chroma.row_bytes));
                (Route::Staged { from: host, rows }, table_bytes(frame) + packed)
            }
        };
        Transfer { items, route, bytes: bytes.next_multiple_of(ALIGNMENT) }
    }
}

fn table_bytes(frame: &Frame<'_>) -> usize {
    let rows = frame.main_plane().rows + frame.chroma_plane().map_or(0, |chroma| chroma.rows);
    (rows * size_of::<u32>()).next_multiple_of(ALIGNMENT)
}

/// Writes the table at `to`, and adds the tasks that pack the rows behind it.
///
/// # Safety
/// `to` must be aligned, with room for the table and the rows.
unsafe fn stage(frame: &Frame<'_>, from: *const u8, rows: [&[u32]; 2], to: *mut u8, tasks: &mut Vec<Task>) {
    let (mut offset, mut table) = (table_bytes(frame), to.cast::<u32>());
    for (plane, rows) in [Some(frame.main_plane()), frame.chroma_plane()].into_iter().flatten().zip(rows) {
        let (stride, row_bytes) = (plane.stride, plane.row_bytes);
        for rows in rows.chunks(TASK_BYTES.div_ceil(row_bytes)) {
            tasks.push(Task {
                from: from.wrapping_add(plane.offset),
                stride,
                rows,
                to: to.wrapping_add(offset),
                row_bytes,
            });
            for &row in rows {
                // SAFETY: the table has an entry for each row of each plane.
                unsafe { table.add(row as usize).write(offset as u32) };
                offset += pitch(row_bytes);
            }
        }
        table = table.wrapping_add(plane.rows);
    }
}

/// # Safety
/// `from` must hold the frame until the copy has run, and `to` have room for what is copied.
unsafe fn fetch(
    frame: &Frame<'_>,
    from: u64,
    spaced: Option<SpacedRows>,
    to: u64,
    stream: &Stream,
) -> Result<abi::Frame> {
    let (mut described, plane) = (abi::Frame::new(frame, to), frame.main_plane());
    // SAFETY: the copies read only rows of the frame at `from`, and the caller vouches for the room at `to`.
    unsafe {
        match spaced {
            None => stream.copy(to, from, frame.byte_length())?,
            Some(SpacedRows { first, step, count }) => {
                stream.copy_rows(
                    to,
                    from + (first * plane.stride) as u64,
                    plane.row_bytes,
                    step * plane.stride,
                    count,
                )?;
                (described.stride, described.row_step) = (plane.row_bytes as u32, step as u32);
            }
        }
    }
    Ok(described)
}
