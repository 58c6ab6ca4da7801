//! A safe wrapper around TensorRT.

use crate::model::tensor::Signature;
use crate::{Error, Result};

/// The sources of the bridge and the plugins, by their path under `kernels/`.
pub(crate) const SOURCES: &[(&str, &str)] = &[];

/// What start-up is busy with. `Display` gives one line for people.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The step.
    pub phase: String,
}

impl std::fmt::Display for Progress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.phase)
    }
}

/// The loaded library.
pub struct TensorRt;

impl TensorRt {
    /// Loads it.
    pub fn load() -> Result<Self> {
        Err(Error::Invalid("no TensorRT".into()))
    }

    /// Its flavour and version.
    pub fn version(&self) -> String {
        String::new()
    }

    pub(crate) fn signature_of(&self, _plan: &[u8]) -> Result<Signature> {
        Err(Error::Invalid("no TensorRT".into()))
    }
}
