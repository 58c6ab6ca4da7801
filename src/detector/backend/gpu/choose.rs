//! Chooses the engine for a model: quantised or not, batched or not, with its plugins inside or behind.

use super::network::Network;
use super::options::GpuOptions;
use super::runner::GpuRunner;
use super::{kernels, verdict};
use crate::detector::backend::check;
use crate::detector::backend::request::{BatchSizes, Refusal, Request, frame_by_frame};
use crate::detector::backend::runner::Runner;
use crate::gpu::tensorrt::{BuildOptions, Cached, Engine, Onnx, Precision, Profile, Stream, TensorRt, with_heartbeat};
use crate::model;
use crate::model::head::Head;
use crate::model::plugins::{PluginLayer, PluginStage, nodes};
use crate::onnx::Graph;
use crate::onnx::proto::elem;
use crate::settings::PluginPlacement;
use crate::{Error, Result};

/// An engine, and its runner where there is a GPU.
type Choice = (Cached, Option<GpuRunner>);

/// What follows the engine.
struct Tail<'a> {
    /// The plugins that run behind it.
    layers: &'a [PluginLayer],
    head: &'a Head,
    /// Ends the back end's description.
    note: String,
}

pub(super) struct Chooser<'a> {
    request: &'a Request<'a>,
    options: &'a GpuOptions,
    tensorrt: TensorRt,
    stream: Option<Stream>,
}

impl<'a> Chooser<'a> {
    /// With no `stream`, engines are built and not run.
    pub fn new(request: &'a Request<'a>, options: &'a GpuOptions, stream: Option<Stream>) -> Result<Self, Refusal> {
        Ok(Self { request, options, tensorrt: options.load_tensorrt()?, stream })
    }

    pub fn choose(&self, fallbacks: &mut Vec<String>) -> Result<Choice, Refusal> {
        let graph = match &self.request.model.network {
            model::Network::Graph(graph) => graph,
            model::Network::Engine(plan) => {
                return self.users_engine(&plan.0, fallbacks).map_err(Refusal::Backend);
            }
        };
        if let ([operator, ..], false) = (&graph.custom_operators()[..], self.tensorrt.has_plugin_layers()) {
            let message =
                format!("the operator {operator} needs a plugin layer, and {} has none", self.tensorrt.version());
            return Err(Refusal::Backend(Error::TensorRt { action: "build the engine", message }));
        }
        if self.options.precision == Precision::Fp32 && self.tensorrt.is_rtx() && !self.tensorrt.forbids_tf32() {
            tracing::info!("TensorRT for RTX rounds fp32 products to TF32, unless NVIDIA_TF32_OVERRIDE=0 is set");
        }
        if graph.is_quantised() { self.choose_quantised(graph, fallbacks) } else { self.choose_batch(graph, fallbacks) }
    }

    /// The graph as it is if that gives an engine, and else the graph in float.
    fn choose_quantised(&self, graph: &Graph, fallbacks: &mut Vec<String>) -> Result<Choice, Refusal> {
        // A TensorRT that builds no int8 convolution still builds some Q/DQ graphs, and one may be in the cache.
        let builds_int8 = self.tensorrt.builds_int8();
        let options = GpuOptions { allow_build: self.options.allow_build && builds_int8, ..self.options.clone() };
        let as_it_is = Chooser { options: &options, stream: self.stream.clone(), ..*self };
        let mut its_fallbacks = Vec::new();
        let reason = match as_it_is.choose_batch(graph, &mut its_fallbacks) {
            Err(Refusal::Engine(error)) => error.to_string(),
            Err(Refusal::Setting(_)) if !builds_int8 => {
                format!("{} cannot build int8", self.tensorrt.version())
            }
            Err(Refusal::Setting(_)) if !options.allow_build => "the cache has no int8 engine for it".into(),
            settled => {
                fallbacks.append(&mut its_fallbacks);
                return settled;
            }
        };
        match graph.without_quantisation() {
            Ok(float) => {
                fallbacks.push(format!("the quantised model runs in {}: {reason}", self.options.precision));
                self.choose_batch(&float, fallbacks)
            }
            Err(error) if builds_int8 => {
                Err(Refusal::Backend(Error::Invalid(format!("{reason}\n  nor can it run in float: {error}"))))
            }
            Err(_) => self.choose_batch(graph, fallbacks),
        }
    }

    /// An engine for batches if they are wanted and possible, and else one for single frames.
    fn choose_batch(&self, graph: &Graph, fallbacks: &mut Vec<String>) -> Result<Choice, Refusal> {
        let max_batch = self.request.max_batch;
        if max_batch > 1 {
            let batchable = graph.batchable().map_err(Refusal::Engine);
            match batchable.and_then(|graph| self.place_plugins(graph, max_batch, fallbacks)) {
                Err(Refusal::Engine(reason)) => fallbacks.push(frame_by_frame(&reason)),
                settled => return settled,
            }
        }
        self.place_plugins(graph.single(), 1, fallbacks)
    }

    fn users_engine(&self, plan: &[u8], fallbacks: &mut Vec<String>) -> Result<Choice> {
        verdict::not_checked(&"it came with no graph");
        let load = |stream: &Stream| self.options.cache().load_plan(&self.tensorrt, plan, stream.device());
        let engine = self.stream.as_ref().map(load).transpose()?;
        let tail = self.plugin_stage().map_or_else(|| self.without_plugins(), behind);
        let runner = self.start(engine.clone(), tail, "the engine's own precision")?;
        if self.request.max_batch > 1 && runner.as_ref().is_some_and(|runner| runner.max_batch() == 1) {
            fallbacks.push(frame_by_frame(&"the engine was built for batches of 1"));
        }
        Ok((Cached { plan: plan.into(), engine, path: Ok(self.request.model.source.clone().into()) }, runner))
    }

    fn plugin_stage(&self) -> Option<&'a PluginStage> {
        self.request.model.plugin_stage(self.request.multi_label)
    }

    fn without_plugins(&self) -> Tail<'a> {
        Tail { layers: &[], head: &self.request.model.head, note: String::new() }
    }

    fn place_plugins(&self, graph: Graph, max_batch: usize, fallbacks: &mut Vec<String>) -> Result<Choice, Refusal> {
        let Some(stage) = self.plugin_stage() else {
            return self.checked(&graph, self.obtain(graph.clone(), max_batch, self.without_plugins())?);
        };
        let no_layers = format!("{} has no plugin layers", self.tensorrt.version());
        match (self.options.plugins, self.tensorrt.has_plugin_layers()) {
            (PluginPlacement::Inside, false) => {
                let message = format!("plugins: `inside` is not possible, as {no_layers}");
                return Err(Refusal::Setting(Error::Usage(message)));
            }
            (PluginPlacement::Inside, true) => {
                return self
                    .inside(&graph, max_batch, stage)
                    .map_err(|error| Refusal::Setting(Error::Usage(format!("plugins: `inside` failed: {error}"))));
            }
            (PluginPlacement::Auto, true) => match self.inside(&graph, max_batch, stage) {
                Ok(choice) => return Ok(choice),
                Err(reason) => fallbacks.push(format!("the plugins run behind the engine, not inside it: {reason}")),
            },
            (PluginPlacement::Auto, false) => {
                tracing::info!("the plugins run behind the engine, as {no_layers}")
            }
            (PluginPlacement::Behind, _) => {}
        }
        self.checked(&graph, self.obtain(graph.clone(), max_batch, behind(stage))?)
    }

    /// Refuses an engine that does not give the boxes of `graph`.
    fn checked(&self, graph: &Graph, (cached, mut runner): Choice) -> Result<Choice, Refusal> {
        match &mut runner {
            Some(runner) => verdict::require_agreement(self.request, graph, &cached, runner)?,
            None => verdict::not_checked(&"that waits until it runs on a GPU"),
        }
        Ok((cached, runner))
    }

    /// Each new engine with plugins inside is checked once against the same plugins behind.
    fn inside(&self, graph: &Graph, max_batch: usize, stage: &'a PluginStage) -> Result<Choice> {
        let tail = Tail { layers: &[], head: &stage.head, note: format!(", {} inside the engine", names(stage)) };
        let (cached, mut runner) =
            self.obtain(nodes::append(graph, stage)?, max_batch, tail).map_err(Refusal::into_error)?;
        let verdict = self.options.cache().remember(&[&cached.plan], "verdict", || {
            let trusted = self.obtain(graph.clone(), max_batch, behind(stage)).map_err(Refusal::into_error)?;
            let same = match (trusted, &mut runner) {
                ((_, Some(mut trusted)), Some(runner)) => {
                    check::same_outputs(&mut trusted, runner, &self.request.model.head)?
                }
                _ => false,
            };
            Ok(vec![same.into()])
        })?;
        match verdict[..] {
            [1] => self.checked(graph, (cached, runner)).map_err(Refusal::into_error),
            _ => Err(Error::Invalid("on seeded frames they give other outputs inside than behind".into())),
        }
    }

    fn obtain(&self, graph: Graph, max_batch: usize, tail: Tail<'_>) -> Result<Choice, Refusal> {
        let mut options = BuildOptions::new();
        if max_batch > 1 {
            // A profile of its own keeps a lone frame as quick as in an engine for one.
            options = options.profile(self.profile(1, 1)).profile(self.profile(2, max_batch));
        }
        let arithmetic = arithmetic(&graph, self.options.precision);
        let onnx = Onnx { graph, flexible_types: true };
        let cached =
            self.options.obtain(&self.tensorrt, &onnx, options, self.stream.as_ref(), self.request.progress)?;
        let runner = self.start(cached.engine.clone(), tail, &arithmetic);
        Ok((cached, runner.map_err(Refusal::Engine)?))
    }

    fn profile(&self, least: usize, most: usize) -> Profile {
        let recipe = &self.request.model.preprocess;
        let image = Profile::new().input(&recipe.input, &recipe.shape(least), &recipe.shape(most), &recipe.shape(most));
        let [least, most] = [least, most].map(|batch| [batch as i64, 2]);
        recipe.size_input.iter().fold(image, |profile, name| profile.input(name, &least, &most, &most))
    }

    fn start(&self, engine: Option<Engine>, tail: Tail<'_>, arithmetic: &str) -> Result<Option<GpuRunner>> {
        let (Some(engine), Some(stream), request) = (engine, &self.stream, self.request) else {
            return Ok(None);
        };
        let description =
            format!("{}, {arithmetic}, {}{}", self.tensorrt.version(), stream.device().gpu().name, tail.note);
        with_heartbeat("compiling and warming the kernels", request.progress, |_| {
            let module = kernels::compile(kernels::CAMERA, stream.device(), &self.options.cache())?;
            let sizes = batch_sizes(request.max_batch, request.workload.sizes);
            let network = Network::new(&self.tensorrt, engine, stream, &request.model.preprocess, tail.layers, &sizes)?;
            GpuRunner::new(request, &module, stream, network, tail.head, description).map(Some)
        })
    }
}

/// What an engine that is built from `graph` computes in, for people.
fn arithmetic(graph: &Graph, precision: Precision) -> String {
    let has_int8 = || graph.0.graph.initializer.iter().any(|tensor| matches!(tensor.data_type, elem::I8 | elem::U8));
    match graph.is_quantised() {
        true if has_int8() => "int8".into(),
        true => "quantised".into(),
        false => precision.to_string(),
    }
}

fn behind(stage: &PluginStage) -> Tail<'_> {
    Tail { layers: &stage.layers, head: &stage.head, note: format!(", {} behind the engine", names(stage)) }
}

fn names(stage: &PluginStage) -> String {
    let mut names: Vec<_> = stage.layers.iter().map(|layer| layer.plugin.identity().0).collect();
    names.dedup();
    names.join(" and ")
}

/// Each size costs start-up time and memory, so above four a batch is padded by up to a half.
fn batch_sizes(max_batch: usize, sizes: BatchSizes) -> Vec<usize> {
    let has_graph = |size: &usize| *size == 1 || (sizes == BatchSizes::Any && size >> size.trailing_zeros() <= 3);
    (1..max_batch).filter(has_graph).chain([max_batch]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_batch_is_padded_by_more_than_a_half() {
        assert_eq!(batch_sizes(20, BatchSizes::Any), [1, 2, 3, 4, 6, 8, 12, 16, 20]);
        assert_eq!(batch_sizes(8, BatchSizes::MostlyFull), [1, 8]);
        assert_eq!(batch_sizes(1, BatchSizes::Any), [1]);
    }
}
