//! What a back end is asked to run, and the ways in which it can refuse.

use crate::Error;
use crate::detector::reference::Labelling;
use crate::gpu::cuda::Priority;
use crate::gpu::tensorrt::Listener;
use crate::model::Model;
use crate::settings::Backend;

/// The batch sizes that are worth preparing for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum BatchSizes {
    /// Cameras give batches of any size.
    #[default]
    Any,
    /// Files fill every batch but the last.
    MostlyFull,
}

/// What is known beforehand of the frames and of their caller.
#[derive(Clone, Copy, Default)]
pub(crate) struct Workload {
    pub sizes: BatchSizes,
    pub priority: Priority,
    /// Whether JPEGs will come, so that their decoder should be ready for the first.
    pub has_jpegs: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub model: &'a Model,
    /// The setting of that name.
    pub multi_label: bool,
    pub max_batch: usize,
    pub workload: Workload,
    pub progress: Listener<'a>,
}

impl<'a> Request<'a> {
    #[cfg(test)]
    pub fn for_single_frames(model: &'a Model) -> Self {
        Self { model, multi_label: false, max_batch: 1, workload: Workload::default(), progress: &|_| () }
    }

    pub fn labelling(&self) -> Labelling {
        if self.multi_label && self.model.head.allows_multi_label() { Labelling::Every } else { Labelling::Best }
    }
}

/// Why a back end did not open. The variant decides what is tried next, and the caller gets the error in it.
#[derive(Debug)]
pub(crate) enum Refusal {
    /// A setting cannot be met. Running some other way would hide that, so nothing else is tried.
    Setting(Error),
    /// The back end cannot run the model, so the next back end is tried.
    Backend(Error),
    /// One engine cannot be built or started. A simpler one is tried first, and then the next back end.
    Engine(Error),
}

impl Refusal {
    pub fn into_error(self) -> Error {
        let (Self::Setting(error) | Self::Backend(error) | Self::Engine(error)) = self;
        error
    }
}

/// The first of `backends` that `open` does not refuse, what that gave, and why each before it was passed over.
pub(crate) fn first_that_opens<T>(
    backends: &[Backend],
    mut open: impl FnMut(Backend) -> Result<T, Refusal>,
) -> Result<(Backend, T, Vec<String>), Error> {
    let mut passed_over = Vec::new();
    for (&backend, left) in backends.iter().zip((0..backends.len()).rev()) {
        match open(backend) {
            Ok(opened) => return Ok((backend, opened, passed_over)),
            Err(Refusal::Backend(error) | Refusal::Engine(error)) if left > 0 => {
                let reason = format!("cannot use {backend}, so the next back end is tried: {error}");
                tracing::warn!("{reason}");
                passed_over.push(reason);
            }
            Err(refusal) => return Err(refusal.into_error()),
        }
    }
    Err(Error::Usage("backends is empty".into()))
}

/// The warning for a model that cannot run in batches.
pub(crate) fn frame_by_frame(reason: &dyn std::fmt::Display) -> String {
    format!("the model runs frame by frame, not in batches: {reason}")
}
