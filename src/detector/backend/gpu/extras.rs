//! The kernels around NMS for a head that has keypoints, angles or masks, with the device memory that they work in.

use std::sync::Arc;

use bytemuck::Zeroable;

use super::abi::{self, Batch};
use super::mailbox::Mailbox;
use super::rooms::MASK_CHUNK;
use crate::Result;
use crate::detector::reference::{MAX_CANDIDATES, MaskPlace};
use crate::gpu::cuda::{Buffer, Kernel, Module, Stream};
use crate::model::head::{Activation, Extra, Head, Meaning};

/// Each kernel loops over its work, so these only have to be enough threads to fill a GPU.
const JUDGING_THREADS: u32 = 1 << 17;
const GATHERING_THREADS: u32 = 1 << 10;
const DRAWING_THREADS: u32 = 1 << 16;
const BLOCK: [u32; 3] = [MASK_CHUNK as u32, 1, 1];
const JUDGING_BLOCK: [u32; 3] = [1024, 1, 1];

/// Takes the place of greedy suppression for oriented boxes.
struct Judge {
    kernel: Kernel,
    rivalry: abi::Rivalry,
    /// The candidates that it leaves.
    survivors: abi::Candidates,
}

pub(super) struct ExtraKernels {
    stream: Stream,
    judge: Option<Judge>,
    /// The kernels after NMS, each with its number of threads for a frame.
    after: Vec<(Kernel, u32)>,
    extras: abi::Extras,
    /// Memory that the kernels know only by its address.
    _addressed: Vec<Buffer>,
}

impl ExtraKernels {
    /// `decode` leaves its work in `candidates`, and NMS its boxes and their counts at the addresses `kept`.
    pub fn new(
        module: &Arc<Module>,
        stream: &Stream,
        (head, Extra { view, meaning }): (&Head, &Extra),
        batch: Batch<'_>,
        candidates: abi::Candidates,
        [kept, kept_counts]: [u64; 2],
    ) -> Result<Self> {
        let mut addressed = Vec::new();
        let mut for_each_frame = |bytes: usize| {
            Buffer::new(stream, bytes * batch.frames).map(|buffer| {
                let address = buffer.address();
                addressed.push(buffer);
                address
            })
        };
        let numbers = batch.view(view, Activation::None, head.boxes(), meaning.fields())?;
        let (capacity, fields) = (Mailbox::CAPACITY as u32, meaning.fields() as u32);
        let mut extras = abi::Extras { numbers, kept, kept_counts, capacity, fields, ..Zeroable::zeroed() };
        let (mut judge, mut after) = (None, vec![(module.kernel(c"gather")?, GATHERING_THREADS)]);
        match meaning {
            Meaning::Keypoints(_) => {}
            Meaning::Angle => {
                let keys = for_each_frame((candidates.box_count * candidates.fan) as usize * size_of::<u64>())?;
                judge = Some(Judge {
                    kernel: module.kernel(c"suppress_oriented")?,
                    rivalry: abi::Rivalry {
                        angles: numbers,
                        max_candidates: MAX_CANDIDATES as u32,
                        needs_nms: head.needs_nms.into(),
                    },
                    survivors: abi::Candidates { keys, counts: for_each_frame(size_of::<u32>())?, ..candidates },
                });
            }
            Meaning::MaskWeights(prototypes) => {
                let cells = prototypes.grid[0] * prototypes.grid[1];
                extras.prototypes = batch.view(&prototypes.view, Activation::None, cells, prototypes.count)?;
                extras.places = for_each_frame(Mailbox::CAPACITY * size_of::<MaskPlace>())?;
                extras.ends = for_each_frame(size_of::<u32>())?;
                (extras.grid, extras.density) = (prototypes.grid.map(|side| side as u32), prototypes.density);
                after =
                    vec![(module.kernel(c"place_masks")?, BLOCK[0]), (module.kernel(c"draw_masks")?, DRAWING_THREADS)];
            }
        }
        Ok(Self { stream: stream.clone(), judge, after, extras, _addressed: addressed })
    }

    /// Suppresses oriented boxes, and returns the candidates that stay. `None` for upright boxes.
    ///
    /// # Safety
    /// `job` must be the address of a job for at most `frames` frames, and `candidates` those given to `new`.
    pub unsafe fn before_nms(
        &self,
        job: u64,
        candidates: abi::Candidates,
        frames: u32,
    ) -> Result<Option<abi::Candidates>> {
        let Some(Judge { kernel, rivalry, survivors }) = &self.judge else { return Ok(None) };
        let arguments = [
            Kernel::argument(&job),
            Kernel::argument(&candidates),
            Kernel::argument(survivors),
            Kernel::argument(rivalry),
        ];
        // SAFETY: the arguments are those of the kernel, and `new` checked that the angles stay inside their tensor.
        unsafe { kernel.launch(&self.stream, [JUDGING_THREADS, 1, frames], JUDGING_BLOCK, &arguments) }?;
        Ok(Some(*survivors))
    }

    /// Fills the job's rooms.
    ///
    /// # Safety
    /// `job` must be the address of a job for at most `frames` frames, whose rooms are prepared for its boxes.
    pub unsafe fn after_nms(&self, job: u64, frames: u32) -> Result<()> {
        let arguments = [Kernel::argument(&job), Kernel::argument(&self.extras)];
        // SAFETY: the arguments are those of each kernel, and `new` checked that every view stays inside its tensor.
        let launch = |(kernel, threads): &(Kernel, u32)| unsafe {
            kernel.launch(&self.stream, [*threads, 1, frames], BLOCK, &arguments)
        };
        self.after.iter().try_for_each(launch)
    }
}
