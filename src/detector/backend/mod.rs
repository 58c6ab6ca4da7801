//! The back ends that run a network: TensorRT on the GPU, and ONNX Runtime on the CPU.

mod check;
pub(crate) mod cpu;
mod cross_check;
pub(crate) mod gpu;
mod request;
mod runner;

pub(crate) use crate::gpu::cuda::gpus;
use gpu::{GpuOptions, JpegDecoder};
use request::frame_by_frame;
pub(crate) use request::{BatchSizes, Refusal, Request, Workload, first_that_opens};
pub(crate) use runner::{BatchItem, IN_FLIGHT, Lifetime, Runner, Stages, median_time};

/// A runner that is ready for its first frame.
pub(crate) struct Opened {
    pub runner: Box<dyn Runner>,
    /// The largest batch that was shown to give the results of single frames.
    pub max_batch: usize,
    /// Each thing that runs another way than was asked for, and why.
    pub fallbacks: Vec<String>,
    pub jpeg: Option<JpegDecoder>,
}

pub(crate) fn open_gpu(request: &Request<'_>, options: &GpuOptions) -> Result<Opened, Refusal> {
    let mut fallbacks = Vec::new();
    let (runner, jpeg) = gpu::open(request, options, &mut fallbacks)?;
    Opened::checked(request, runner, fallbacks, Some(jpeg))
}

pub(crate) fn open_cpu(request: &Request<'_>) -> Result<Opened, Refusal> {
    let mut fallbacks = Vec::new();
    let runner = cpu::CpuRunner::new(request, &mut fallbacks).map_err(Refusal::Backend)?;
    Opened::checked(request, Box::new(runner), fallbacks, None)
}

impl Opened {
    /// Limits the runner to single frames, unless its batches give the same results.
    fn checked(
        request: &Request<'_>,
        mut runner: Box<dyn Runner>,
        mut fallbacks: Vec<String>,
        jpeg: Option<JpegDecoder>,
    ) -> Result<Self, Refusal> {
        let mut max_batch = runner.max_batch();
        if max_batch > 1
            && let Some(reason) = check::batch_fault(runner.as_mut(), &request.model.head).map_err(Refusal::Backend)?
        {
            fallbacks.push(frame_by_frame(&reason));
            max_batch = 1;
        }
        Ok(Self { runner, max_batch, fallbacks, jpeg })
    }
}
