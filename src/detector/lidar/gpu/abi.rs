//! The structs that the kernels read. Each mirrors the one of the same name under `kernels/lidar`.

use bytemuck::{Pod, Zeroable};

use crate::base::limits;
use crate::data::cloud::Layout;
use crate::detector::backend::gpu::abi::Job;
use crate::detector::rules::ClassRule;

const SWEEPS: usize = limits::PAST_SWEEPS.max() as usize + 1;
const BANDS: usize = limits::DISTANCE_BANDS.max() as usize;
const CLASSES: usize = limits::LIDAR_CLASSES.max() as usize;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Sweep {
    pub bytes: u64,
    pub layout: Layout,
    pub pose: [[f64; 4]; 3],
    pub lag: f32,
    pub first: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct SweepJob {
    pub nms: Job,
    pub rule: ClassRule,
    pub sweep_count: u32,
    pub point_count: u32,
    pub sweeps: [Sweep; SWEEPS],
    pub scores: [f32; BANDS * CLASSES],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Floats {
    pub values: u64,
    pub data_type: i32,
    pub channels: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Pillars {
    pub points: u64,
    pub point_cells: u64,
    pub cell_counts: u64,
    pub column_counts: u64,
    pub cell_pillars: u64,
    pub pillar_cells: u64,
    pub listed: u64,
    pub pillar_lists: u64,
    pub listed_count: u64,
    pub count: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Maps {
    pub of: [Floats; 6],
    pub bands: [f32; BANDS],
    pub yaw_norms: [f32; CLASSES],
    pub band_count: u32,
    pub has_variance: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Counts {
    pub peaks: u32,
    pub occupied_cells: u32,
}
