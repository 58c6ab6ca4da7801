//! The GPU back end: an upload, and then one CUDA graph from points to peaks, with both engines in it.

mod abi;
mod kernels;
#[cfg(test)]
mod needs_gpu;
#[cfg(test)]
mod needs_tensorrt;

use std::path::PathBuf;
use std::time::Instant;

use super::peaks::Peak;
use super::runner::SweepRunner;
use crate::data::sweeps::PosedSweep;
use crate::detector::backend::gpu::{GpuOptions, capture_or_warn, not_checked, time_step};
use crate::detector::backend::{Refusal, Stages, median_time};
use crate::gpu::cuda::{Event, Graph, Priority, Stream};
use crate::gpu::tensorrt::{BuildOptions, Cached, Context, Engine, Listener, Onnx, Tensor, with_heartbeat};
use crate::model::centerpoint::{CenterPoint, Expected};
use crate::{Error, Result};
use kernels::{LidarKernels, Tensors};

type Step = fn(&mut GpuSweepRunner) -> Result<()>;

const STEPS: [(&str, Step); 5] = [
    ("pillars", |runner| runner.kernels.pillars()),
    // SAFETY: the context is bound to the kernels' tensors, which never change.
    ("encoder", |runner| unsafe { runner.encoder.run() }),
    ("scatter", |runner| runner.kernels.scatter()),
    // SAFETY: the context is bound to the kernels' tensors, which never change.
    ("head", |runner| unsafe { runner.head.run() }),
    ("decode and NMS", |runner| runner.kernels.peaks()),
];

pub(super) struct GpuSweepRunner {
    /// `None` for engines that cannot be captured.
    graph: Option<Graph>,
    encoder: Context,
    head: Context,
    kernels: LidarKernels,
    stream: Stream,
    done: Event,
    priority: Priority,
    description: String,
}

pub(super) fn open(
    model: &CenterPoint,
    options: &GpuOptions,
    priority: Priority,
    progress: Listener<'_>,
) -> Result<GpuSweepRunner, Refusal> {
    let stream = options.stream()?;
    let cached = engines(model, options, Some(&stream), progress)?;
    start(model, &cached, (&stream, options, priority), progress)
}

/// With a GPU the engines are also run, which caches their kernels.
pub(super) fn build(
    model: &CenterPoint,
    options: &GpuOptions,
    progress: Listener<'_>,
) -> Result<Vec<PathBuf>, Refusal> {
    let stream = options.stream_for_building()?;
    let cached = engines(model, options, stream.as_ref(), progress)?;
    if let Some(stream) = &stream {
        start(model, &cached, (stream, options, Priority::CpuTime), progress)?;
    }
    cached.into_iter().map(|one| one.path).collect::<Result<_>>().map_err(Refusal::Backend)
}

/// The encoder's and the head's. The number of pillars stays on the GPU, so the encoder always runs on the most.
fn engines(
    model: &CenterPoint,
    options: &GpuOptions,
    stream: Option<&Stream>,
    progress: Listener<'_>,
) -> Result<[Cached; 2], Refusal> {
    let (tensorrt, features) = (options.load_tensorrt()?, &model.shapes.features);
    let obtain =
        |graph| options.obtain(&tensorrt, &Onnx { graph, flexible_types: true }, BuildOptions::new(), stream, progress);
    Ok([obtain(model.encoder.with_input_shape(&features.name, &features.shape()))?, obtain(model.head.clone())?])
}

fn start(
    model: &CenterPoint,
    cached: &[Cached; 2],
    (stream, options, priority): (&Stream, &GpuOptions, Priority),
    progress: Listener<'_>,
) -> Result<GpuSweepRunner, Refusal> {
    let [Some(encoder), Some(head)] = cached.each_ref().map(|one| one.engine.as_ref()) else {
        return Err(Refusal::Backend(Error::Invalid("the engines were not loaded".into())));
    };
    let description =
        format!("{}, {}, {}", options.load_tensorrt()?.version(), options.precision, stream.device().gpu().name);
    not_checked(&"that is done for cameras' models only");
    let started = with_heartbeat("compiling and warming the kernels", progress, |_| {
        let (shapes, mut contexts) = (&model.shapes, [encoder.context(stream)?, head.context(stream)?]);
        let mut bound =
            |index: usize, expected: &Expected| bind([encoder, head][index], &mut contexts[index], expected, stream);
        let tensors = Tensors {
            features: bound(0, &shapes.features)?,
            encoded: bound(0, &shapes.encoded)?,
            canvas: bound(1, &shapes.canvas)?,
            maps: shapes.maps.iter().map(|map| bound(1, map)).collect::<Result<_>>()?,
        };
        let kernels =
            LidarKernels::new(stream, &options.cache(), tensors, (model.grid, model.max_points), &model.decoding)?;
        let ([first, second], done) = (contexts, Event::new(stream.device())?);
        let mut runner = GpuSweepRunner {
            graph: None,
            encoder: first,
            head: second,
            kernels,
            stream: stream.clone(),
            done,
            priority,
            description,
        };
        runner.launch_and_wait()?;
        [encoder, head].iter().for_each(|engine| engine.save_kernels());
        runner.graph = capture_or_warn(|| stream.capture(|| runner.enqueue()));
        runner.launch_and_wait().map(|()| runner)
    });
    started.map_err(Refusal::Engine)
}

/// A new tensor, bound to the engine's own of that name, which must be as `expected`.
fn bind(engine: &Engine, context: &mut Context, expected: &Expected, stream: &Stream) -> Result<Tensor> {
    let (name, shape) = (&expected.name, context.shape(&expected.name)?);
    expected.check(if shape.is_empty() { &[1] } else { &shape })?;
    let info = engine.inputs().iter().chain(engine.outputs()).find(|info| info.name == *name);
    let missing = || Error::Tensor { name: name.clone(), problem: "the engine has no such tensor".into() };
    let tensor = Tensor::zeros(stream, info.ok_or_else(missing)?.data_type, &shape)?;
    context.bind(name, tensor.address()).map(|()| tensor)
}

impl GpuSweepRunner {
    fn enqueue(&mut self) -> Result<()> {
        STEPS.iter().try_for_each(|(_, step)| step(self))
    }

    fn launch_and_wait(&mut self) -> Result<()> {
        match &self.graph {
            // SAFETY: the graph uses only our own memory.
            Some(graph) => unsafe { graph.launch(&self.stream) }?,
            None => self.enqueue()?,
        }
        self.done.record(&self.stream)?;
        self.done.wait(self.priority)
    }
}

impl SweepRunner for GpuSweepRunner {
    fn description(&self) -> String {
        self.description.clone()
    }

    fn run(&mut self, sweeps: &[PosedSweep], scores: &[f32]) -> Result<(usize, &[Peak])> {
        self.stream.device().bind()?;
        self.kernels.post(sweeps, scores)?;
        self.launch_and_wait().map(|()| self.kernels.results())
    }

    fn stages(&mut self, sweeps: &[PosedSweep], scores: &[f32]) -> Result<Stages> {
        self.run(sweeps, scores)?;
        let stream = self.stream.clone();
        let upload = median_time(|| {
            let start = Instant::now();
            self.kernels.post(sweeps, scores).and_then(|()| stream.synchronize()).map(|()| start.elapsed())
        })?;
        let steps = STEPS.into_iter().map(|(name, step)| Ok((name, time_step(&stream, || step(self))?)));
        [Ok(("upload", upload))].into_iter().chain(steps).collect()
    }
}
