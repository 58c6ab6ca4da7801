//! Runs a network on the trial's frames, and keeps all of its outputs.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use ort::session::{RunOptions, Session};

use super::frames;
use crate::data::crop::Crop;
use crate::detector::backend::cpu::{self, failed};
use crate::detector::backend::gpu::{EngineProbe, GpuOptions};
use crate::detector::reference;
use crate::model::Network;
use crate::model::draft::Draft;
use crate::model::preprocess::Preprocess;
use crate::onnx::Graph;
use crate::onnx::parts::volume;
use crate::onnx::proto::Tensor;
use crate::onnx::tensor::{Precision, TensorInfo};
use crate::{Error, Image, Result};

/// A network whose input or outputs have more elements than this is not tried.
const MOST_ELEMENTS: i64 = 1 << 25;
/// The longest that one frame may take on the CPU.
const PATIENCE: Duration = Duration::from_secs(60);
/// The boxes that an NMS keeps of each class once its threshold is taken away.
const BOXES_OF_A_CLASS: i64 = 4;

/// One output for one frame.
pub(super) struct Sample {
    /// With the lengths that it turned out to have.
    pub tensor: TensorInfo,
    pub values: Vec<f32>,
}

/// For each frame, every output.
pub(super) struct Samples(pub Vec<Vec<Sample>>);

impl Samples {
    pub fn of_frame(&self, frame: usize) -> Vec<(&str, &[f32])> {
        self.0[frame].iter().map(|sample| (sample.tensor.name.as_str(), &sample.values[..])).collect()
    }

    /// Whether the outputs depend on the picture at all.
    pub fn respond(&self) -> bool {
        self.of_frame(frames::FILLED) != self.of_frame(frames::SEEDED)
    }

    fn has_an_empty_output(&self) -> bool {
        (0..self.0[0].len()).any(|output| self.0.iter().all(|frame| frame[output].values.is_empty()))
    }
}

enum Loaded {
    Graph(Session),
    Engine(EngineProbe),
}

/// Runs the frames once for each recipe that is asked for.
pub(super) struct Sampler<'a> {
    draft: &'a Draft,
    network: Loaded,
    frames: Vec<Image>,
    taken: Vec<(Preprocess, Samples)>,
}

impl<'a> Sampler<'a> {
    pub fn new(draft: &'a Draft, size: [u32; 2], gpu: &GpuOptions) -> Result<Self> {
        let elements = |tensor: &TensorInfo| volume(&tensor.shape.iter().map(|&axis| axis.max(1)).collect::<Vec<_>>());
        let tensors = draft.signature.inputs.iter().chain(&draft.signature.outputs);
        if tensors.map(|tensor| elements(tensor).unwrap_or(i64::MAX)).fold(0, i64::saturating_add) > MOST_ELEMENTS {
            return Err(Error::Invalid(format!("its input and outputs have over {MOST_ELEMENTS} elements")));
        }
        let network = match &draft.network {
            Network::Graph(graph) => Loaded::Graph(load(graph)?),
            Network::Engine(plan) => Loaded::Engine(EngineProbe::new(gpu, &plan.0)?),
        };
        Ok(Self { draft, network, frames: frames::all(size)?, taken: Vec::new() })
    }

    pub fn samples(&mut self, recipe: &Preprocess) -> Result<&Samples> {
        // The frames have the network's size, so the resize plays no part.
        let is_alike = |own: &Preprocess| (own.order, own.mean, own.std) == (recipe.order, recipe.mean, recipe.std);
        if let Some(index) = self.taken.iter().position(|(own, _)| is_alike(own)) {
            return Ok(&self.taken[index].1);
        }
        let mut samples = self.run(recipe)?;
        // A model for other objects than ours finds none, and an empty list shows nothing of its layout.
        if samples.has_an_empty_output()
            && let Network::Graph(graph) = &self.draft.network
            && let Some(opened) = without_nms_threshold(graph)
        {
            self.network = Loaded::Graph(load(&opened)?);
            samples = self.run(recipe)?;
        }
        self.taken.push((recipe.clone(), samples));
        Ok(&self.taken[self.taken.len() - 1].1)
    }

    fn run(&mut self, recipe: &Preprocess) -> Result<Samples> {
        let (signature, mut pixels) = (&self.draft.signature, vec![0.0; recipe.elements()]);
        let batch = signature.inputs.iter().find(|input| input.name == recipe.input);
        let batch = batch.map_or(1, |input| input.shape[0].max(1) as usize);
        let run = |frame: &Image| {
            reference::preprocess(&frame.frame(), Crop::whole(frame.frame().size()), recipe, &mut pixels)?;
            let mut inputs = vec![(recipe.input.as_str(), recipe.shape(batch).to_vec(), pixels.repeat(batch))];
            let size = [recipe.width as f32, recipe.height as f32].repeat(batch);
            inputs.extend(recipe.size_input.as_deref().map(|name| (name, vec![batch as i64, 2], size)));
            let outputs = match &mut self.network {
                Loaded::Graph(session) => run_graph(session, &inputs, &signature.outputs)?,
                Loaded::Engine(probe) => probe.run(&inputs, &signature.outputs)?,
            };
            let sample = |(declared, (shape, mut values)): (&TensorInfo, (Vec<i64>, Vec<f32>))| {
                values.truncate(values.len() / batch);
                Sample { tensor: TensorInfo { shape, ..declared.clone() }, values }
            };
            Ok(signature.outputs.iter().zip(outputs).map(sample).collect())
        };
        self.frames.iter().map(run).collect::<Result<_>>().map(Samples)
    }
}

fn load(graph: &Graph) -> Result<Session> {
    if let Some(operator) = graph.custom_operators().first() {
        return Err(Error::Invalid(format!("ONNX Runtime has no operator {operator}")));
    }
    cpu::session(cpu::builder(cpu::environment()?)?, &graph.to_precision_with_boundary(Precision::Fp32)?.single())
}

/// The shape and the values of each of `outputs`, given the name, shape and values of each input.
fn run_graph(
    session: &mut Session,
    inputs: &[(&str, Vec<i64>, Vec<f32>)],
    outputs: &[TensorInfo],
) -> Result<Vec<(Vec<i64>, Vec<f32>)>> {
    let inputs = inputs.iter().map(|(name, shape, values)| cpu::tensor(session, name, shape, values));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let (options, (running, ended)) = (RunOptions::new().map_err(failed("start"))?, mpsc::channel::<()>());
    std::thread::scope(|scope| {
        let options = &options;
        scope.spawn(move || {
            (ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout)).then(|| options.terminate())
        });
        let results = session.run_with_options(inputs, options);
        drop(running);
        let results = results.map_err(failed("run the model"))?;
        let read = |TensorInfo { name, .. }: &TensorInfo| {
            let values = cpu::values(name, results.get(name))?.into_owned();
            Ok((results.get(name).map_or(Vec::new(), |result| result.shape().to_vec()), values))
        };
        outputs.iter().map(read).collect()
    })
}

/// The graph with each NMS keeping a few boxes of every class, however low they score. `None` if it has no NMS.
fn without_nms_threshold(graph: &Graph) -> Option<Graph> {
    const LIMIT: &str = "trial/boxes_of_a_class";
    let mut opened = graph.flow().contains("NonMaxSuppression").then(|| graph.clone())?;
    for nms in opened.0.graph.node.iter_mut().filter(|node| node.op() == "NonMaxSuppression") {
        nms.input.truncate(4);
        nms.input.get_mut(2).into_iter().for_each(|limit| *limit = LIMIT.into());
    }
    opened.0.graph.initializer.push(Tensor::from_i64(LIMIT, &[BOXES_OF_A_CLASS]));
    Some(opened)
}
