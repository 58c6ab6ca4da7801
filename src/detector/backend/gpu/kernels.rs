//! Our own kernels before and after the engine, with the device memory that they work in.

use std::sync::Arc;

use bytemuck::Zeroable;

use super::abi::{self, Batch};
use super::extras::ExtraKernels;
use super::mailbox::Mailbox;
use crate::Result;
use crate::base::limits;
use crate::detector::reference::{Candidate, Labelling, MAX_CANDIDATES};
use crate::gpu::cuda::{Buffer, Device, Kernel, Module, Stream, nvrtc};
use crate::gpu::runtime::{self, Library};
use crate::gpu::sources::carried;
use crate::gpu::tensorrt::EngineCache;
use crate::model::head::{Head, Prior};
use crate::model::preprocess::Preprocess;

/// Source files that make one translation unit in their order, each with its path.
pub(crate) type Unit = &'static [(&'static str, &'static str)];

pub(super) const CAMERA: Unit =
    carried!["numbers.cuh", "job.cuh", "preprocess.cu", "decode.cu", "nms.cu", "oriented.cu", "extras.cu"];

pub(crate) const NMS_THREADS: u32 = 1024;

/// The translation unit, with each file's name for the compiler's messages.
pub(crate) fn source(unit: Unit) -> String {
    unit.iter().map(|(path, text)| format!("#line 1 \"{path}\"\n{text}")).collect()
}

/// The kernels, compiled for `device`.
pub(crate) fn compile(unit: Unit, device: &Device, cache: &EngineCache) -> Result<Arc<Module>> {
    let source = source(unit);
    let gpu = device.gpu();
    let target = format!("({}, {}) {}", gpu.capability.0, gpu.capability.1, gpu.driver);
    let compile = || nvrtc::compile(&runtime::find(Library::Nvrtc)?, &source, gpu.capability);
    Module::load(device, &cache.remember(&[source.as_bytes(), target.as_bytes()], "cubin", compile)?)
}

/// Each method enqueues one step for a batch of up to `frames` frames, and may be captured. The job says
/// how many of them are real.
pub(super) struct Kernels {
    stream: Stream,
    begin: Kernel,
    preprocess: Kernel,
    decode: Kernel,
    nms: Kernel,
    job: Buffer,
    recipe: abi::Recipe,
    parts: Buffer,
    /// The most boxes in one part, and the number of parts.
    decode_threads: [u32; 2],
    candidates: abi::Candidates,
    kept: Buffer,
    kept_counts: Buffer,
    extras: Option<ExtraKernels>,
    needs_nms: bool,
    /// Memory that the kernels know only by its address.
    _addressed: Vec<Buffer>,
}

impl Kernels {
    /// # Safety
    /// The tensors of `batch` must stay as they are for as long as these kernels run, and the input must
    /// have the recipe's shape.
    pub unsafe fn new(
        module: &Arc<Module>,
        stream: &Stream,
        recipe: &Preprocess,
        head: &Head,
        labelling: Labelling,
        batch: Batch<'_>,
    ) -> Result<Self> {
        let (box_count, fan) = (head.boxes(), if labelling == Labelling::Every { head.classes } else { 1 });
        limits::BOXES.check(box_count)?;
        limits::TENSOR_ELEMENTS.check(box_count * fan)?;
        let for_each_frame = |bytes: usize| Buffer::new(stream, bytes * batch.frames);
        let keys = for_each_frame(box_count * fan * size_of::<u64>())?;
        let (counts, boxes) = (for_each_frame(size_of::<u32>())?, for_each_frame(box_count * size_of::<Candidate>())?);
        let candidates = abi::Candidates {
            keys: keys.address(),
            counts: counts.address(),
            boxes: boxes.address(),
            box_count: box_count as u32,
            fan: fan as u32,
        };

        let (mut addressed, mut parts, mut first_box) = (vec![keys, counts, boxes], Vec::new(), 0);
        for part in &head.parts {
            let mut lowered = abi::Part::new(part, head.classes, batch)?;
            lowered.first_box = first_box;
            first_box += part.count as u32;
            if let Some(priors) = part.coding.priors() {
                let mut priors = priors.to_vec();
                priors.resize(part.count, Prior { origin: [f32::NAN; 2], ..Prior::zeroed() });
                let priors = Buffer::holding(stream, bytemuck::cast_slice(&priors))?;
                lowered.priors = priors.address();
                addressed.push(priors);
            }
            parts.push(lowered);
        }
        let kept = for_each_frame(Mailbox::CAPACITY * size_of::<Candidate>())?;
        let kept_counts = for_each_frame(size_of::<u32>())?;
        let extras = head.extra.as_ref().map(|extra| {
            ExtraKernels::new(module, stream, (head, extra), batch, candidates, [kept.address(), kept_counts.address()])
        });
        Ok(Self {
            stream: stream.clone(),
            begin: module.kernel(c"begin")?,
            preprocess: module.kernel(c"preprocess")?,
            decode: module.kernel(c"decode")?,
            nms: module.kernel(c"nms")?,
            job: Buffer::new(stream, Mailbox::job_bytes(batch.frames, head.classes))?,
            recipe: abi::Recipe::new(recipe, batch.tensor(&recipe.input)?)?,
            parts: Buffer::holding(stream, bytemuck::cast_slice(&parts))?,
            decode_threads: [head.parts.iter().map(|part| part.count as u32).max().unwrap_or(0), parts.len() as u32],
            candidates,
            kept,
            kept_counts,
            extras: extras.transpose()?,
            needs_nms: head.needs_nms,
            _addressed: addressed,
        })
    }

    /// Takes the job out of `mailbox`, and fills the network's input.
    ///
    /// # Safety
    /// The mailbox must be for the same batch and classes, and its frames must point to their pixels.
    pub unsafe fn preprocess(&self, mailbox: &Mailbox, frames: usize) -> Result<()> {
        let (from, job, words) =
            (mailbox.job_address(), self.job.address(), (mailbox.bytes_read(frames) / size_of::<u64>()) as u32);
        let threads = [self.recipe.width, self.recipe.height, frames as u32];
        // SAFETY: the arguments are those of the kernels. The caller vouches for the mailbox and its frames, and
        // the caller of `new` for the input tensor.
        unsafe {
            let arguments = [Kernel::argument(&from), Kernel::argument(&job), Kernel::argument(&words)];
            self.begin.launch(&self.stream, [words, 1, 1], [256, 1, 1], &arguments)?;
            self.preprocess.launch(
                &self.stream,
                threads,
                [64, 4, 1],
                &[Kernel::argument(&job), Kernel::argument(&self.recipe)],
            )
        }
    }

    /// Decodes the network's outputs, suppresses, and leaves the results in `mailbox`.
    ///
    /// # Safety
    /// The mailbox must be for the same batch and head.
    pub unsafe fn postprocess(&self, mailbox: &Mailbox, frames: usize) -> Result<()> {
        let (job, parts, frames) = (self.job.address(), self.parts.address(), frames as u32);
        let [boxes, part_count] = self.decode_threads;
        let arguments = [Kernel::argument(&job), Kernel::argument(&parts), Kernel::argument(&self.candidates)];
        // SAFETY: the arguments are those of the kernel, and `new` checked that every view stays inside its tensor.
        unsafe { self.decode.launch(&self.stream, [boxes, part_count, frames], [64, 1, 1], &arguments) }?;

        // SAFETY: the job is the mailbox's, and the candidates are those that the extras were made with.
        let survivors = self.extras.as_ref().map(|extras| unsafe { extras.before_nms(job, self.candidates, frames) });
        let (survivors, (result_counts, results)) = (survivors.transpose()?.flatten(), mailbox.result_addresses());
        let suppression = abi::Suppression {
            kept: self.kept.address(),
            results,
            result_counts,
            kept_counts: self.kept_counts.address(),
            decoded_counts: self.candidates.counts,
            capacity: Mailbox::CAPACITY as u32,
            max_candidates: MAX_CANDIDATES as u32,
            needs_nms: self.needs_nms.into(),
            only_sorts: survivors.is_some().into(),
        };
        let candidates = survivors.unwrap_or(self.candidates);
        let arguments = [Kernel::argument(&job), Kernel::argument(&candidates), Kernel::argument(&suppression)];
        // SAFETY: the arguments are those of the kernels, and the caller vouches for the mailbox and so for its rooms.
        unsafe {
            self.nms.launch(&self.stream, [NMS_THREADS * frames, 1, 1], [NMS_THREADS, 1, 1], &arguments)?;
            self.extras.iter().try_for_each(|extras| extras.after_nms(job, frames))
        }
    }
}
