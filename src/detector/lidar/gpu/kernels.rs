//! Our own kernels around the two engines, with the memory that they work in.

use std::ffi::c_void;
use std::mem::offset_of;

use bytemuck::Zeroable;

use super::super::peaks::{MOST_PEAKS, Peak};
use super::super::pillars::within;
use super::abi::{Counts, Floats, Maps, Pillars, Sweep, SweepJob};
use crate::data::cloud::Layout;
use crate::data::sweeps::PosedSweep;
use crate::detector::backend::gpu::Copier;
use crate::detector::backend::gpu::abi::{Candidates, Job, Suppression};
use crate::detector::backend::gpu::kernels::{self, NMS_THREADS, Unit};
use crate::detector::backend::gpu::staging::Staging;
use crate::detector::reference::{Candidate, MAX_CANDIDATES};
use crate::gpu::cuda::{Buffer, Kernel, PinnedBuffer, Stream};
use crate::gpu::sources::carried;
use crate::gpu::tensorrt::{EngineCache, Tensor};
use crate::model::centerpoint::{Decoding, Grid, MAPS};
use crate::{Error, Result};

pub(super) const UNIT: Unit = carried!["numbers.cuh", "job.cuh", "nms.cu", "lidar/pillars.cu", "lidar/peaks.cu"];

const BLOCK: u32 = 256;
/// The threads of a kernel that loops over points or pillars, whose number a captured graph cannot know.
const LOOPING: u32 = 1 << 18;
/// The room for the sweeps' bytes at first: a quarter of a million points of 32 bytes.
const FIRST_BYTES: usize = 8 << 20;

/// The tensors that the engines are bound to.
pub(super) struct Tensors {
    pub features: Tensor,
    pub encoded: Tensor,
    pub canvas: Tensor,
    pub maps: Vec<Tensor>,
}

fn floats(tensor: &Tensor, channels: usize) -> Floats {
    Floats { values: tensor.address(), data_type: tensor.data_type().code(), channels: channels as u32 }
}

/// `pillars`, `scatter` and `peaks` each enqueue one step, and may be captured.
pub(super) struct LidarKernels {
    stream: Stream,
    /// In the order in which they run.
    kernels: [Kernel; 9],
    pub tensors: Tensors,
    grid: Grid,
    max_points: u32,
    staging: Staging,
    copier: Copier,
    posted: PinnedBuffer,
    job: u64,
    work: Pillars,
    maps: Maps,
    candidates: Candidates,
    suppression: Suppression,
    /// [`Counts`], and then the peaks.
    results: PinnedBuffer,
    /// Memory that the kernels know only by its address.
    _addressed: Vec<Buffer>,
}

impl LidarKernels {
    /// `tensors` must be of floats, in the shapes that `grid` and `decoding` call for.
    pub fn new(
        stream: &Stream,
        cache: &EngineCache,
        tensors: Tensors,
        (grid, max_points): (Grid, u32),
        decoding: &Decoding,
    ) -> Result<Self> {
        let (module, mut addressed) = (kernels::compile(UNIT, stream.device(), cache)?, Vec::new());
        let kernel = |name| module.kernel(name);
        let mut room = |count: u32, bytes: usize| {
            let buffer = Buffer::new(stream, count as usize * bytes)?;
            let address = buffer.address();
            addressed.push(buffer);
            Ok::<_, Error>(address)
        };
        let (cells, map_cells) = (grid.cells.iter().product(), grid.map_cells().iter().product());
        let work = Pillars {
            points: room(max_points, 16)?,
            point_cells: room(max_points, 4)?,
            cell_counts: room(cells, 4)?,
            column_counts: room(grid.cells[0], 4)?,
            cell_pillars: room(cells, 4)?,
            pillar_cells: room(grid.max_pillars, 4)?,
            listed: room(max_points, 4)?,
            pillar_lists: room(grid.max_pillars, 8)?,
            listed_count: room(1, 4)?,
            count: room(1, 4)?,
        };
        let (keys, boxes) = (room(map_cells, 8)?, room(map_cells, size_of::<Candidate>())?);
        let candidates = Candidates { keys, counts: room(1, 4)?, boxes, box_count: map_cells, fan: 1 };
        let (kept, kept_counts) = (room(MOST_PEAKS as u32, size_of::<Candidate>())?, room(1, 4)?);
        let suppression = Suppression {
            kept,
            results: room(MOST_PEAKS as u32, size_of::<Candidate>())?,
            result_counts: kept_counts,
            kept_counts,
            decoded_counts: candidates.counts,
            capacity: MOST_PEAKS as u32,
            max_candidates: MAX_CANDIDATES as u32,
            needs_nms: 1,
            only_sorts: 0,
        };
        let job = room(1, size_of::<SweepJob>())?;

        let (band_count, has_variance) = (decoding.bands.len() as u32, decoding.has_variance.into());
        let mut maps = Maps { band_count, has_variance, ..Maps::zeroed() };
        let channels = [decoding.yaw_norms.len()].into_iter().chain(MAPS.map(|(_, channels)| channels));
        for ((slot, tensor), channels) in maps.of.iter_mut().zip(&tensors.maps).zip(channels) {
            *slot = floats(tensor, channels);
        }
        maps.bands[..decoding.bands.len()].copy_from_slice(&decoding.bands);
        maps.yaw_norms[..decoding.yaw_norms.len()].copy_from_slice(&decoding.yaw_norms);

        let mut posted = PinnedBuffer::on(stream.device(), size_of::<SweepJob>())?;
        let first: &mut SweepJob = bytemuck::from_bytes_mut(&mut posted);
        first.scores.fill(f32::INFINITY);
        first.nms = Job {
            frames: 1,
            max_detections: MOST_PEAKS as u32,
            class_agnostic: 1,
            iou_threshold: decoding.circle_radius,
            rules_offset: offset_of!(SweepJob, rule) as u32,
            ..Job::zeroed()
        };
        Ok(Self {
            stream: stream.clone(),
            kernels: [
                kernel(c"begin")?,
                kernel(c"mark_cells")?,
                kernel(c"number_pillars")?,
                kernel(c"list_points")?,
                kernel(c"fill_features")?,
                kernel(c"scatter")?,
                kernel(c"find_candidates")?,
                kernel(c"nms")?,
                kernel(c"gather_peaks")?,
            ],
            staging: Staging::new(stream, FIRST_BYTES)?,
            copier: Copier::new(),
            results: PinnedBuffer::on(stream.device(), size_of::<Counts>() + MOST_PEAKS * size_of::<Peak>())?,
            _addressed: addressed,
            tensors,
            grid,
            max_points,
            posted,
            job,
            work,
            maps,
            candidates,
            suppression,
        })
    }

    /// Uploads the sweeps as they are packed, and writes the job. No step may be running.
    pub fn post(&mut self, sweeps: &[PosedSweep], scores: &[f32]) -> Result<()> {
        let job: &mut SweepJob = bytemuck::from_bytes_mut(&mut self.posted);
        (job.sweep_count, job.point_count) = (0, 0);
        let taken = within(sweeps, self.max_points).filter(|(_, count)| *count > 0);
        let runs = taken.clone().map(|(PosedSweep { cloud, .. }, count)| {
            &cloud.bytes()[..Layout { count, ..*cloud.layout() }.byte_length()]
        });
        let addresses = self.staging.send_whole(runs, &mut self.copier, &self.stream)?;
        for (((sweep, points), bytes), slot) in taken.zip(addresses).zip(&mut job.sweeps) {
            let first = job.point_count;
            *slot = Sweep { bytes, layout: *sweep.cloud.layout(), pose: sweep.rows(), lag: sweep.lag, first };
            (job.sweep_count, job.point_count) = (job.sweep_count + 1, first + points);
        }
        job.scores[..scores.len()].copy_from_slice(scores);
        Ok(())
    }

    /// # Safety
    /// `arguments` must be those of the kernel with this `index`.
    unsafe fn launch(&self, index: usize, threads: u32, arguments: &[*const c_void]) -> Result<()> {
        // SAFETY: the caller vouches for the arguments, and all memory that they can name is ours.
        unsafe { self.kernels[index].launch(&self.stream, [threads, 1, 1], [BLOCK, 1, 1], arguments) }
    }

    /// Takes the posted job, and fills the encoder's input.
    pub fn pillars(&self) -> Result<()> {
        let (from, words) = (self.posted.address(), (size_of::<SweepJob>() / size_of::<u64>()) as u32);
        let [job, grid, work] =
            [Kernel::argument(&self.job), Kernel::argument(&self.grid), Kernel::argument(&self.work)];
        let features = floats(&self.tensors.features, 0);
        // SAFETY: these are the kernels' arguments, and a job names only sweeps that are staged whole.
        unsafe {
            self.launch(0, words, &[Kernel::argument(&from), job, Kernel::argument(&words)])?;
            self.launch(1, LOOPING, &[job, grid, work])?;
            self.launch(2, self.grid.cells[0] * BLOCK, &[grid, work])?;
            self.launch(3, LOOPING, &[job, grid, work])?;
            self.launch(4, LOOPING, &[job, grid, work, Kernel::argument(&features)])
        }
    }

    /// Fills the head's input from the encoder's output.
    pub fn scatter(&self) -> Result<()> {
        let Tensors { encoded, canvas, .. } = &self.tensors;
        let [encoded, canvas] = [encoded, canvas].map(|tensor| floats(tensor, canvas.shape()[1] as usize));
        let [grid, work] = [Kernel::argument(&self.grid), Kernel::argument(&self.work)];
        // SAFETY: these are the kernel's arguments.
        unsafe {
            self.launch(
                5,
                self.grid.cells.iter().product(),
                &[grid, work, Kernel::argument(&encoded), Kernel::argument(&canvas)],
            )
        }
    }

    /// Decodes the head's maps, suppresses, and leaves the peaks for [`Self::results`].
    pub fn peaks(&self) -> Result<()> {
        let (cells, results) = (self.candidates.box_count, self.results.address());
        let [job, maps] = [Kernel::argument(&self.job), Kernel::argument(&self.maps)];
        let [candidates, kept] = [Kernel::argument(&self.candidates), Kernel::argument(&self.suppression)];
        let gathered = [maps, Kernel::argument(&cells), kept, Kernel::argument(&self.work), Kernel::argument(&results)];
        // SAFETY: these are the kernels' arguments.
        unsafe {
            self.launch(6, cells, &[job, Kernel::argument(&self.grid), maps, candidates])?;
            self.kernels[7].launch(&self.stream, [NMS_THREADS, 1, 1], [NMS_THREADS, 1, 1], &[job, candidates, kept])?;
            self.launch(8, (MOST_PEAKS * size_of::<Peak>() / 4) as u32, &gathered)
        }
    }

    /// The number of occupied cells and the peaks, once the steps have ended.
    pub fn results(&self) -> (usize, &[Peak]) {
        let (counts, peaks) = self.results.split_at(size_of::<Counts>());
        let counts: &Counts = bytemuck::from_bytes(counts);
        (counts.occupied_cells as usize, &bytemuck::cast_slice(peaks)[..MOST_PEAKS.min(counts.peaks as usize)])
    }
}
