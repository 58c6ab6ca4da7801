//! An ONNX graph in memory.

use std::path::Path;

use super::plugins::PluginStage;
use super::tensor::{Precision, Signature};
use crate::{Error, Result};

/// An ONNX model that holds all of its weights.
#[derive(Debug, Clone)]
pub(crate) struct Graph;

fn absent<T>() -> Result<T> {
    Err(Error::Invalid("no graph".into()))
}

impl Graph {
    /// Raised whenever `to_precision` gives another graph than before: engines are cached under it.
    pub const CONVERSION_VERSION: u32 = 1;

    /// Any ONNX file, with its external data taken in.
    pub fn open(_path: &Path) -> Result<Self> {
        absent()
    }

    pub fn parse(_bytes: &[u8]) -> Result<Self> {
        absent()
    }

    /// The same graph always gives the same bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        Vec::new()
    }

    pub fn signature(&self) -> Result<Signature> {
        absent()
    }

    /// Keeps the types of all inputs and outputs. For any network, not only detectors.
    pub fn to_precision(&self, _precision: Precision) -> Result<Self> {
        absent()
    }

    /// As `to_precision`, but a float image input, and outputs that lose nothing by it, take the new type.
    pub fn to_precision_for_detector(&self, _precision: Precision) -> Result<Self> {
        absent()
    }

    /// Fixes a dynamic first axis of each input at 1. A fixed batch is left as it is.
    pub fn single(&self) -> Self {
        self.clone()
    }

    /// Makes the first axis of each input and output dynamic. The error says why that cannot be.
    /// The caller still checks a batch against single frames.
    pub fn batchable(&self) -> Result<Self> {
        absent()
    }

    /// Appends the stage's layers as nodes. The outputs are the tensors that the stage's head reads.
    pub fn with_plugins(&self, _stage: &PluginStage) -> Result<Self> {
        absent()
    }

    /// The operators that are not ONNX's own, such as a user's plugins.
    pub fn custom_operators(&self) -> Vec<String> {
        Vec::new()
    }
}
