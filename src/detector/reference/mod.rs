//! Preprocessing, decoding, NMS and masks in plain Rust. The CPU back end runs them, and each CUDA kernel is
//! tested against them.

mod decode;
mod extras;
mod nms;
mod oriented;
mod placement;
mod preprocess;
mod results;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;

pub(crate) use decode::{Fields, Outputs, activate, decode};
pub(crate) use extras::MaskPlace;
pub(crate) use nms::{MAX_CANDIDATES, keep_best};
pub(crate) use placement::{Placement, Tap};
pub(crate) use preprocess::preprocess;
pub(crate) use results::{Kept, Results};

/// A box in the pixels of the network's input: left, top, right, bottom.
#[derive(Debug, Clone, Copy, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(crate) struct NetworkBox(pub [f32; 4]);

/// A box with one of the model's own classes. Every number in it is finite.
#[derive(Debug, Clone, Copy, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Candidate {
    pub bounds: NetworkBox,
    pub score: f32,
    pub class: u32,
    /// The box's place among all the boxes of the head, counted through its parts in order. Our plugins keep
    /// that order, so it is the same with and without them. Where the network itself sorts or suppresses, it is
    /// the place in the list that the network puts out.
    pub row: u32,
}

/// Which classes of a box become candidates.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Labelling {
    Best,
    Every,
}
