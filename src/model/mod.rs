//! Turns model files of every format into one form: a network, its preprocessing, its head and its labels.

mod graph;
pub(crate) mod head;
pub(crate) mod plugins;
pub(crate) mod preprocess;
pub(crate) mod tensor;

use std::path::{Path, PathBuf};

use crate::{Error, Result};
pub(crate) use graph::Graph;
use head::Head;
use plugins::PluginStage;
use preprocess::Preprocess;
use tensor::Signature;

/// A detection network with all that is needed to feed it and to read its answer.
#[derive(Debug, Clone)]
pub struct Model {
    /// The path or hub name that it was opened by.
    pub(crate) source: String,
    pub(crate) network: Network,
    pub(crate) preprocess: Preprocess,
    /// Reads the network's own outputs.
    pub(crate) head: Head,
    pub(crate) plugins: Option<PluginStage>,
    /// One for each class.
    pub(crate) labels: Vec<String>,
}

#[derive(Debug, Clone)]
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
}

impl Model {
    /// Logs what was taken for the model, and why.
    pub(crate) fn load(source: &Path, _options: &Options<'_>) -> Result<Self> {
        Err(Error::file(source, "unknown kind of model"))
    }

    /// The name of each class, by its index.
    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    /// The width and height of the network's input.
    pub fn input_size(&self) -> [u32; 2] {
        [self.preprocess.width, self.preprocess.height]
    }

    /// The text of a manifest that describes this model for the engine or graph file `file_name` beside it.
    pub(crate) fn manifest_for(&self, _file_name: &str) -> Result<String> {
        Err(Error::Invalid("no manifest".into()))
    }
}
