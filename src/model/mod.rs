//! Turns model files of every format into one form: a network, its preprocessing, its head and its labels.
//!
//! An importer gives a network, and a manifest with what the file says about itself. The user's manifest and
//! settings override that. The rest is recognised from the network and tried on it, with a note on why.

pub(crate) mod centerpoint;
mod conversion;
mod darknet;
mod detr;
pub(crate) mod draft;
mod engine;
pub(crate) mod family;
pub(crate) mod head;
pub(crate) mod heads;
mod hub;
pub(crate) mod input;
mod kind;
pub(crate) mod labels;
pub(crate) mod layout;
pub(crate) mod manifest;
mod numbers;
mod open;
pub(crate) mod plugins;
pub(crate) mod preprocess;
mod report;
pub(crate) mod scaling;
mod tensorflow;
#[cfg(test)]
mod tests;
mod tflite;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::data::detection::Task;
use crate::onnx::Graph;
use crate::onnx::tensor::{DataType, Signature};
use family::Family;
use head::Head;
use manifest::Manifest;
use numbers::Numbers;
use plugins::{Plugin, PluginStage};
use preprocess::{Order, Preprocess, Resize};
use scaling::Scaling;
#[cfg(any(test, fuzzing))]
pub(crate) use {
    darknet::{fuzz_cfg, fuzz_weights},
    labels::fuzz_labels,
    open::{fuzz_manifest, fuzz_onnx},
    tensorflow::fuzz_graphdef,
    tflite::fuzz_tflite,
};

/// A detection network with all that is needed to feed it and to read its answer.
#[derive(Debug, Clone)]
pub struct Model {
    /// The path or hub name that it was opened by.
    pub(crate) source: String,
    /// The file or hub name of the network itself, which differs where `source` is a manifest.
    pub(crate) file: PathBuf,
    /// The local files that the network was read from, and its manifest.
    pub(crate) files: Vec<PathBuf>,
    pub(crate) network: Network,
    pub(crate) preprocess: Preprocess,
    input_type: DataType,
    /// Reads the network's own outputs.
    pub(crate) head: Head,
    pub(crate) plugins: Option<PluginStage>,
    /// One for each class.
    pub(crate) labels: Vec<String>,
    /// All of the above as a manifest that leaves nothing to be recognised.
    resolved: Manifest,
    /// What the user's manifest and settings state.
    given: Manifest,
    /// What was taken and why, a line for each topic.
    notes: Vec<String>,
}

#[derive(Debug, Clone)]
#[expect(clippy::large_enum_variant, reason = "there is one for each model")]
pub(crate) enum Network {
    /// Every input axis is fixed, except perhaps the batch.
    Graph(Graph),
    /// A user's own engine, without any header before the plan.
    Engine(Plan),
}

/// A serialised TensorRT engine.
#[derive(Clone)]
pub(crate) struct Plan(pub Vec<u8>);

impl std::fmt::Debug for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Plan({} bytes)", self.0.len())
    }
}

/// What the user's settings say about a model.
pub(crate) struct Options<'a> {
    pub labels: Option<PathBuf>,
    /// Width and height.
    pub input_size: Option<[u32; 2]>,
    /// Asks TensorRT for the inputs and outputs of a plan. Axes that its first profile lets vary have
    /// that profile's optimum, except the batch, which is then -1.
    pub read_engine: &'a dyn Fn(&[u8]) -> Result<Signature>,
    pub judge: draft::Judge<'a>,
}

/// What an importer makes of a file.
#[derive(Clone)]
struct Imported {
    network: Network,
    /// An engine's inputs and outputs. A graph knows its own.
    signature: Signature,
    /// What the file says of itself.
    stated: Manifest,
    /// The exporter's notes, as Ultralytics writes them.
    metadata: BTreeMap<String, String>,
    notes: Vec<String>,
    /// The files that it was read from, where that is more than the one that was named, or another.
    files: Vec<PathBuf>,
}

impl Imported {
    fn new(graph: Graph, stated: Manifest, format: String) -> Self {
        let (metadata, notes) = (graph.metadata(), vec![format!("format: {format}; {}", graph.summary())]);
        Self {
            network: Network::Graph(graph),
            signature: Signature::default(),
            stated,
            metadata,
            notes,
            files: Vec::new(),
        }
    }
}

impl Model {
    /// Logs what was taken for the model, and why.
    pub(crate) fn load(source: &Path, options: &Options<'_>) -> Result<Self> {
        let model = open::open(source, options)?;
        tracing::info!("{}", model.summary().replace('\n', "\n  "));
        Ok(model)
    }

    /// The name of each class, by its index.
    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    /// What it gives for each object.
    pub fn task(&self) -> Task {
        self.head.task()
    }

    /// The width and height of the network's input.
    pub fn input_size(&self) -> [u32; 2] {
        [self.preprocess.width, self.preprocess.height]
    }

    /// The text of a manifest that describes this model for the engine or graph file `file_name` beside it.
    pub(crate) fn manifest_for(&self, file_name: &str) -> Result<String> {
        Manifest { model: Some(file_name.into()), ..self.resolved.clone() }.to_text()
    }

    /// The text of a manifest, to be kept in `folder`, that states this model's input and keeps what else was `given`.
    pub(crate) fn manifest_with_input(&self, folder: &Path) -> Result<String> {
        let from_folder = |path: &PathBuf| match std::path::absolute(path) {
            Ok(whole) if !hub::is_hub_name(path) => whole.strip_prefix(folder).map_or(whole.clone(), Path::to_owned),
            _ => path.clone(),
        };
        let mut manifest = Manifest { model: Some(from_folder(&self.file)), ..self.given.clone() };
        manifest.weights = manifest.weights.as_ref().map(from_folder);
        if let Some(labels::Labels::File(file)) = &mut manifest.labels {
            *file = from_folder(file);
        }
        Manifest { input: self.resolved.input.clone(), ..manifest }.to_text()
    }

    /// As `manifest_for`, for an engine that was built from this model and ends in the plugins `inside`, if any.
    pub(crate) fn manifest_for_engine(&self, file_name: &str, inside: Option<&PluginStage>) -> Result<String> {
        let mut manifest = Manifest { model: Some(file_name.into()), ..self.resolved.clone() };
        match inside.and_then(|stage| stage.layers.first()).map(|layer| &layer.plugin) {
            Some(Plugin::Yolo { .. }) => manifest.head = Some(Family::YoloLayer),
            Some(Plugin::YoloV3 { .. }) => manifest.head = Some(Family::YoloLayerV3),
            Some(Plugin::FlattenConcat) | None => {}
        }
        // TensorRT 8 lists an engine's outputs in an order of its own, and anchors and priors go by their order.
        let names = match (inside, &self.network) {
            (Some(stage), _) => stage.layers.iter().map(|layer| layer.output.clone()).collect(),
            (None, Network::Graph(graph)) => graph.signature()?.outputs.into_iter().map(|own| own.name).collect(),
            (None, Network::Engine(_)) => Vec::new(),
        };
        manifest.outputs.order = (names.len() > 1).then_some(names);
        manifest.to_text()
    }

    /// Whether the image input is of a floating-point type.
    pub(crate) fn takes_floats(&self) -> bool {
        matches!(self.input_type, DataType::F32 | DataType::F16)
    }

    /// The same model with another resize, colour order and scaling.
    pub(crate) fn with_input(&self, resize: Resize, order: Order, [mean, std]: Scaling) -> Self {
        let mut changed = self.clone();
        changed.preprocess = Preprocess { resize, order, mean, std, ..changed.preprocess };
        let input = &mut changed.resolved.input;
        (input.resize, input.order) = (Some(resize), Some(order));
        (input.mean, input.std) = (Some(Numbers(mean.into())), Some(Numbers(std.into())));
        changed
    }

    /// The model's plugins, unless they would lose the scores that `multi_label` needs.
    pub(crate) fn plugin_stage(&self, multi_label: bool) -> Option<&PluginStage> {
        self.plugins.as_ref().filter(|stage| stage.keeps_all_scores() || !multi_label)
    }
}
