//! Lets a graph state that it must not be used without the manifest that was written beside it.
//!
//! Nothing in a graph says how its input is prepared, and a wrong guess gives wrong results and no error.

use std::path::Path;

use super::Graph;
use super::proto::Entry;
use crate::base::{files, limits};
use crate::{Error, Result};

/// The key in the model's metadata.
const NEEDS_MANIFEST: &str = "trt_detector.needs_manifest";

impl Graph {
    /// Makes [`Graph::open`] refuse this graph's file unless its manifest lies beside it.
    pub fn require_manifest(&mut self) {
        self.0.metadata_props.push(Entry { key: NEEDS_MANIFEST.into(), value: "true".into() });
    }

    /// `path` is the file that the graph was read from.
    pub(super) fn check_manifest(&self, path: &Path) -> Result<()> {
        let (manifest, name) = (path.with_extension("yaml"), path.file_name().unwrap_or_default().to_string_lossy());
        let names_it = || {
            let text = files::read_text(&manifest, limits::TEXT_BYTES).ok()?;
            let keys: serde_yaml::Value = serde_yaml::from_str(&text).ok()?;
            Path::new(keys.get("model")?.as_str()?).ends_with(&*name).then_some(())
        };
        if !self.metadata().contains_key(NEEDS_MANIFEST) || names_it().is_some() {
            return Ok(());
        }
        Err(Error::file(
            path,
            format!(
                "this model cannot be used without the manifest that was written with it\n  keep that manifest as {}, \
             with the line `model: {name}`",
                manifest.display()
            ),
        ))
    }
}
