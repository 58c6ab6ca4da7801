//! An engine with its tensors, a context for each batch size, and the plugins that run behind it.

use super::abi::Batch;
use crate::gpu::cuda::Stream;
use crate::gpu::tensorrt::{Context, DataType, Engine, PluginRunner, Tensor, TensorRt};
use crate::model::plugins::{Plugin, PluginLayer};
use crate::model::preprocess::Preprocess;
use crate::{Error, Result};

/// The engine at one batch size. A captured graph depends on its context's shapes, so each has its own.
struct Pass {
    frames: usize,
    context: Context,
    plugins: Vec<PluginRunner>,
}

pub(super) struct Network {
    /// By rising size.
    passes: Vec<Pass>,
    /// Sized for the last pass.
    tensors: Vec<(String, Tensor)>,
    engine: Engine,
    stream: Stream,
}

/// For each of `sizes` that the engine can hold, the smallest batch that holds it, and a profile with that batch.
fn batches(engine: &Engine, input: &str, sizes: &[usize]) -> Vec<(usize, usize)> {
    let axis = |profile: &crate::gpu::tensorrt::Profile| {
        let [min, _, max] = profile.range(input)?.map(|shape| shape.first().map_or(0, |&batch| batch as usize));
        Some((min, max))
    };
    let ranges: Vec<_> =
        engine.profiles().iter().map(axis).enumerate().filter_map(|(index, range)| Some((index, range?))).collect();
    let most = ranges.iter().map(|(_, (_, max))| *max).max().unwrap_or(0);
    let holding = |size: usize| {
        ranges.iter().filter(|(_, (_, max))| size <= *max).map(|&(profile, (min, _))| (size.max(min), profile)).min()
    };
    let mut batches: Vec<_> = sizes.iter().filter_map(|&size| holding(size.min(most).max(1))).collect();
    batches.dedup();
    batches
}

impl Network {
    /// Prepares batches of each of the rising `sizes`, or as near to them as the engine allows.
    pub fn new(
        tensorrt: &TensorRt,
        engine: Engine,
        stream: &Stream,
        recipe: &Preprocess,
        layers: &[PluginLayer],
        sizes: &[usize],
    ) -> Result<Self> {
        let shape_of = |name: &str, frames: usize| match name {
            _ if name == recipe.input => Ok(recipe.shape(frames).to_vec()),
            _ if Some(name) == recipe.size_input.as_deref() => Ok(vec![frames as i64, 2]),
            _ => Err(Error::Tensor {
                name: name.into(),
                problem: "it is an input, but not the image or its size".into(),
            }),
        };
        let (scratch, mut passes) = (engine.scratch(stream)?, Vec::new());
        for (frames, profile) in batches(&engine, &recipe.input, sizes) {
            let mut context = engine.context_with_scratch(profile, stream, scratch.clone())?;
            engine
                .inputs()
                .iter()
                .try_for_each(|input| context.set_shape(&input.name, &shape_of(&input.name, frames)?))?;
            passes.push(Pass { frames, context, plugins: Vec::new() });
        }
        let largest = passes.last().ok_or_else(|| Error::Tensor {
            name: recipe.input.clone(),
            problem: "the engine has no such input".into(),
        })?;

        let (mut tensors, frames) = (Vec::new(), largest.frames);
        for info in engine.inputs().iter().chain(engine.outputs()) {
            let mut tensor = Tensor::zeros(stream, info.data_type, &largest.context.shape(&info.name)?)?;
            if Some(&info.name) == recipe.size_input.as_ref() {
                tensor
                    .write_bytes(&info.data_type.narrow(&[recipe.width as f32, recipe.height as f32].repeat(frames)))?;
            }
            tensors.push((info.name.clone(), tensor));
        }
        for pass in &mut passes {
            tensors.iter().try_for_each(|(name, tensor)| pass.context.bind(name, tensor.address()))?;
        }

        for layer in layers {
            let output = output_of(layer, Batch { tensors: &tensors, frames }, stream)?;
            tensors.push((layer.output.clone(), output));
            let (batch, library) = (Batch { tensors: &tensors, frames }, tensorrt.own_plugins()?);
            let names = layer.inputs.iter().chain([&layer.output]);
            let bound = names.map(|name| Ok((name.as_str(), batch.tensor(name)?))).collect::<Result<Vec<_>>>()?;
            for pass in &mut passes {
                let mut plugin = library.create(layer.plugin.identity(), &layer.plugin.fields())?;
                plugin.bind(&bound, pass.frames)?;
                pass.plugins.push(plugin);
            }
        }
        Ok(Self { passes, tensors, engine, stream: stream.clone() })
    }

    /// The batch size of each pass.
    pub fn sizes(&self) -> impl Iterator<Item = usize> {
        self.passes.iter().map(|pass| pass.frames)
    }

    pub fn batch(&self) -> Batch<'_> {
        Batch { tensors: &self.tensors, frames: self.sizes().last().unwrap_or(1) }
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    pub fn run_engine(&mut self, pass: usize) -> Result<()> {
        // SAFETY: the tensors are ours, never change, and are sized for the largest pass.
        unsafe { self.passes[pass].context.run() }
    }

    pub fn run_plugins(&mut self, pass: usize) -> Result<()> {
        // SAFETY: each plugin is bound to tensors that are ours, never change, and hold this pass's batch.
        self.passes[pass].plugins.iter_mut().try_for_each(|plugin| unsafe { plugin.enqueue(&self.stream) })
    }
}

/// A tensor for the layer's output. The plugin checks its shape against the inputs when it runs.
fn output_of(layer: &PluginLayer, batch: Batch<'_>, stream: &Stream) -> Result<Tensor> {
    let inputs = layer.inputs.iter().map(|name| batch.tensor(name)).collect::<Result<Vec<_>>>()?;
    let first = inputs
        .first()
        .ok_or_else(|| Error::Tensor { name: layer.output.clone(), problem: "its plugin has no input".into() })?;
    let elements: i64 = inputs.iter().map(|input| input.shape().iter().skip(1).product::<i64>()).sum();
    let flat = |elements| [batch.frames as i64, elements, 1, 1];
    match layer.plugin {
        Plugin::Yolo { classes, .. } => {
            Tensor::zeros(stream, DataType::F32, &flat(elements / (5 + i64::from(classes)) * 7))
        }
        Plugin::YoloV3 { .. } => Tensor::zeros(stream, first.data_type(), first.shape()),
        Plugin::FlattenConcat => Tensor::zeros(stream, first.data_type(), &flat(elements)),
    }
}
