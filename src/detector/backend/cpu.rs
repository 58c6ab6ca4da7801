//! The CPU back end: the plain Rust reference around ONNX Runtime.

use std::collections::VecDeque;
use std::sync::OnceLock;
use std::time::Instant;

use ort::environment::Environment;
use ort::logging::LogLevel;
use ort::memory::Allocator;
use ort::session::builder::SessionBuilder;
use ort::session::{Session, SessionInputValue};
use ort::value::{DynTensor, DynTensorValueType, DynValue, TensorElementType, TensorRef};

use super::request::{Request, frame_by_frame};
use super::runner::{BatchItem, Lifetime, RawOutputs, Runner, Stages, median_time};
use crate::detector::reference::{self, Kept, Labelling, Placement, Results};
use crate::gpu::runtime::{self, Library};
use crate::model::Network;
use crate::model::head::Head;
use crate::model::preprocess::Preprocess;
use crate::onnx::Graph;
use crate::onnx::tensor::{DataType, Precision};
use crate::{Error, Frame, Result, Rules};

pub(super) struct CpuRunner {
    session: Session,
    recipe: Preprocess,
    head: Head,
    labelling: Labelling,
    max_batch: usize,
    /// The batch that a graph with a fixed first axis demands.
    fixed_batch: Option<usize>,
    input: Vec<f32>,
    finished: VecDeque<Vec<Results>>,
}

pub(crate) fn failed<E: std::fmt::Display>(action: &'static str) -> impl FnOnce(E) -> Error {
    move |error| Error::OnnxRuntime { action, message: error.to_string() }
}

pub(crate) fn environment() -> Result<&'static Environment> {
    static ENVIRONMENT: OnceLock<Result<Environment, String>> = OnceLock::new();
    let path = runtime::find(Library::OnnxRuntime)?;
    let loaded = ENVIRONMENT.get_or_init(|| {
        let builder = ort::init_from(&path).map_err(|error| format!("{}: {error}", path.display()))?;
        let environment = builder.with_telemetry(false).build().map_err(|error| error.to_string())?;
        // Errors come back as results, so logging them would say them twice.
        environment.set_log_level(LogLevel::Fatal);
        Ok(environment)
    });
    loaded.as_ref().map_err(failed("load"))
}

pub(crate) fn builder(environment: &Environment) -> Result<SessionBuilder> {
    // ONNX Runtime's default number of threads ignores a container's CPU limit.
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let builder = Session::builder(environment).map_err(failed("start"))?;
    builder.with_intra_threads(threads).map_err(failed("start"))
}

pub(crate) fn session(mut builder: SessionBuilder, graph: &Graph) -> Result<Session> {
    builder.commit_from_memory(&graph.to_bytes()).map_err(failed("load the model"))
}

const TYPES: [(TensorElementType, DataType); 7] = [
    (TensorElementType::Float32, DataType::F32),
    (TensorElementType::Float16, DataType::F16),
    (TensorElementType::Uint8, DataType::U8),
    (TensorElementType::Int8, DataType::I8),
    (TensorElementType::Int32, DataType::I32),
    (TensorElementType::Int64, DataType::I64),
    (TensorElementType::Bool, DataType::Bool),
];

fn data_type(name: &str, element: Option<TensorElementType>) -> Result<(TensorElementType, DataType)> {
    TYPES.into_iter().find(|(own, _)| Some(*own) == element).ok_or_else(|| Error::Tensor {
        name: name.into(),
        problem: "it is missing, or its element type is not supported".into(),
    })
}

impl CpuRunner {
    pub fn new(request: &Request<'_>, fallbacks: &mut Vec<String>) -> Result<Self> {
        let model = request.model;
        let Network::Graph(graph) = &model.network else {
            return Err(Error::file(
                &model.source,
                "an engine runs only on TensorRT\n  give the model that it was built from",
            ));
        };
        let environment = environment()?;
        let graph = graph.to_precision_with_boundary(Precision::Fp32)?;
        let batched =
            (request.max_batch > 1).then(|| graph.batchable().and_then(|graph| session(builder(environment)?, &graph)));
        let batched = batched.and_then(|result| result.map_err(|reason| fallbacks.push(frame_by_frame(&reason))).ok());
        let max_batch = if batched.is_some() { request.max_batch } else { 1 };
        let session = batched.map_or_else(|| session(builder(environment)?, &graph.single()), Ok)?;
        Ok(Self::with_session(session, request, max_batch))
    }

    /// A runner for single frames that computes `graph` in fp32 just as it is written, to check others against.
    /// ONNX Runtime's own int8 kernels are not used, since they saturate on some processors.
    pub fn literal(graph: &Graph, request: &Request<'_>) -> Result<Self> {
        if let Some(operator) = graph.custom_operators().first() {
            let message = format!("it has no operator {operator}");
            return Err(Error::OnnxRuntime { action: "load the model", message });
        }
        let builder = builder(environment()?)?.with_quant_qdq(false).map_err(failed("start"))?;
        let graph = graph.to_precision_with_boundary(Precision::Fp32)?.single();
        Ok(Self::with_session(session(builder, &graph)?, request, 1))
    }

    fn with_session(session: Session, request: &Request<'_>, max_batch: usize) -> Self {
        let model = request.model;
        let image = session.inputs().iter().find(|input| input.name() == model.preprocess.input);
        let first_axis = image.and_then(|input| input.dtype().tensor_shape()?.first().copied());
        Self {
            fixed_batch: first_axis.filter(|&batch| batch > 0).map(|batch| batch as usize),
            session,
            recipe: model.preprocess.clone(),
            head: model.head.clone(),
            labelling: request.labelling(),
            max_batch,
            input: Vec::new(),
            finished: VecDeque::new(),
        }
    }

    /// Runs the network, and shows `each` every item's place in the input and its share of the outputs.
    fn run(
        &mut self,
        frames: &[Frame<'_>],
        items: &[BatchItem],
        mut each: impl FnMut(&Head, &Rules, &Placement, &reference::Outputs<'_>) -> Result<()>,
    ) -> Result<()> {
        let (recipe, batch) = (&self.recipe, self.fixed_batch.unwrap_or(items.len()));
        self.input.resize(batch * recipe.elements(), 0.0);
        for (item, input) in items.iter().zip(self.input.chunks_mut(recipe.elements())) {
            reference::preprocess(&frames[item.frame], item.crop, recipe, input)?;
        }
        let sizes = [recipe.width as f32, recipe.height as f32].repeat(batch);
        let mut inputs = vec![tensor(&self.session, &recipe.input, &recipe.shape(batch), &self.input)?];
        if let Some(name) = &recipe.size_input {
            inputs.push(tensor(&self.session, name, &[batch as i64, 2], &sizes)?);
        }

        let outputs = self.session.run(inputs).map_err(failed("run the model"))?;
        let names = self.head.outputs();
        let values = names.iter().map(|&name| values(name, outputs.get(name))).collect::<Result<Vec<_>>>()?;
        items.iter().enumerate().try_for_each(|(at, item)| {
            let share = |values: &'_ [f32]| at * (values.len() / batch)..(at + 1) * (values.len() / batch);
            let shares: Vec<_> =
                names.iter().zip(&values).map(|(&name, values)| (name, &values[share(values)])).collect();
            each(&self.head, &item.rules, &Placement::new(recipe, item.crop), &shares)
        })
    }
}

/// `values` as the input `name`, in that input's own element type.
pub(crate) fn tensor<'a>(
    session: &Session,
    name: &'a str,
    shape: &[i64],
    values: &'a [f32],
) -> Result<(&'a str, SessionInputValue<'a>)> {
    let input = session.inputs().iter().find(|input| input.name() == name);
    let (element, data_type) = data_type(name, input.and_then(|input| input.dtype().tensor_type()))?;
    if data_type == DataType::F32 {
        return Ok((
            name,
            TensorRef::from_array_view((shape.to_vec(), values)).map_err(failed("take the input"))?.into(),
        ));
    }
    let bytes = data_type.narrow(values);
    let mut tensor =
        DynTensor::new(&Allocator::default(), element, shape.to_vec()).map_err(failed("take the input"))?;
    // SAFETY: the tensor is in host memory, and has one element of this type for each of `values`.
    unsafe { tensor.data_ptr_mut().cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    Ok((name, tensor.into()))
}

pub(crate) fn values<'a>(name: &str, output: Option<&'a DynValue>) -> Result<std::borrow::Cow<'a, [f32]>> {
    let (_, data_type) = data_type(name, output.and_then(|output| output.dtype().tensor_type()))?;
    let count = output.map_or(0, |output| output.shape().num_elements());
    let Some(output) = output.filter(|_| count > 0) else { return Ok(Vec::new().into()) };
    if data_type == DataType::F32 {
        return Ok(output.try_extract_tensor::<f32>().map_err(failed("give an output"))?.1.into());
    }
    let output = output.view().downcast::<DynTensorValueType>().map_err(failed("give an output"))?;
    // SAFETY: the output is a tensor in host memory with `count` elements of this type.
    let bytes = unsafe { std::slice::from_raw_parts(output.data_ptr().cast::<u8>(), count * data_type.bytes()) };
    Ok(data_type.widen(bytes).into())
}

impl Runner for CpuRunner {
    fn description(&self) -> String {
        "ONNX Runtime, fp32".into()
    }

    fn max_batch(&self) -> usize {
        self.max_batch
    }

    fn submit(&mut self, frames: &[Frame<'_>], items: &[BatchItem], _: Lifetime) -> Result<()> {
        let (mut batch, labelling) = (Vec::with_capacity(items.len()), self.labelling);
        self.run(frames, items, |head, rules, placement, outputs| {
            Results::of(head, outputs, rules, labelling, placement).map(|results| batch.push(results))
        })?;
        self.finished.push_back(batch);
        Ok(())
    }

    fn has_done(&self, _: usize) -> bool {
        true
    }

    fn collect(&mut self, each: &mut dyn FnMut(usize, Kept<'_>)) -> Result<()> {
        self.finished.pop_front().iter().flatten().enumerate().for_each(|(frame, results)| each(frame, results.kept()));
        Ok(())
    }

    fn raw_outputs(&mut self, frames: &[Frame<'_>]) -> Result<RawOutputs> {
        let mut raw = Vec::new();
        self.run(frames, &BatchItem::wholes(frames, Rules::none()), |_, _, _, outputs| {
            raw.push(outputs.iter().map(|(_, values)| values.to_vec()).collect());
            Ok(())
        })?;
        Ok(raw)
    }

    fn stages(&mut self, frame: &Frame<'_>, item: &BatchItem) -> Result<Stages> {
        let mut input = vec![0.0; self.recipe.elements()];
        let preprocess = median_time(|| {
            let start = Instant::now();
            reference::preprocess(frame, item.crop, &self.recipe, &mut input).map(|()| start.elapsed())
        })?;
        let (labelling, mut postprocess) = (self.labelling, Default::default());
        let until_outputs = median_time(|| {
            let (start, mut time) = (Instant::now(), Default::default());
            self.run(std::slice::from_ref(frame), std::slice::from_ref(item), |head, rules, placement, outputs| {
                time = start.elapsed();
                Results::of(head, outputs, rules, labelling, placement).map(|_| postprocess = start.elapsed() - time)
            })?;
            Ok(time)
        })?;
        let network = until_outputs.saturating_sub(preprocess);
        Ok(vec![("preprocess", preprocess), ("network", network), ("decode and NMS", postprocess)])
    }
}
