//! What a set of results was made from, so that it can be made again.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::base::{files, limits};
use crate::detector::any::AnyModel;
use crate::io::bag::extension_is;
use crate::{Result, Settings};

#[derive(Debug, Clone, Default, serde::Serialize)]
pub(super) struct Provenance {
    /// The SHA-256 of each of a model's files, or of a file of labels or detections. Bags and folders have none.
    pub sha256: BTreeMap<String, String>,
    /// Those that are not at their defaults.
    pub settings: BTreeMap<String, String>,
    /// The hashes of a model's network alone, without its manifest. Empty for stored results.
    #[serde(skip)]
    network: Vec<String>,
}

impl Provenance {
    pub fn of_model(model: &AnyModel, settings: &Settings) -> Result<Self> {
        let mut own = Self { settings: settings.changed(), ..Self::default() };
        for file in model.files() {
            let hash = own.add_file(file, &files::read(file, limits::MODEL_BYTES)?);
            own.network.extend((!extension_is(file, &["yaml", "yml"])).then_some(hash));
        }
        Ok(own)
    }

    /// Returns the file's hash.
    pub fn add_file(&mut self, path: impl Into<PathBuf>, bytes: &[u8]) -> String {
        let hash = files::sha256(bytes);
        self.sha256.insert(path.into().display().to_string(), hash.clone());
        hash
    }

    /// Whether both come from one network, whatever their settings are.
    pub fn is_same_model(&self, other: &Self) -> bool {
        !self.network.is_empty() && self.network == other.network
    }
}
