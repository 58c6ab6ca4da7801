//! What exporters pack into a TFLite file beside its graph: TFLite's own metadata, and a zip archive at its end.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};

use serde_json::Value;

use super::schema::{Subgraph, Table};
use crate::base::{files, limits, yaml};
use crate::model::labels;
use crate::{Error, Result};

/// `NormalizationOptions` in the union of a `ProcessUnit`.
const NORMALISATION: u8 = 1;
/// `TENSOR_AXIS_LABELS` and `TENSOR_VALUE_LABELS`, as the type of an `AssociatedFile`.
const LABELS: [i8; 2] = [2, 3];

#[derive(Default)]
pub(super) struct Packed {
    /// The input's mean and standard deviation, for pixels of 0 to 255.
    pub normalisation: Option<[Vec<f32>; 2]>,
    pub labels: Option<Vec<String>>,
    /// The notes of Ultralytics' exporters, in the form that they have in an ONNX file.
    pub metadata: BTreeMap<String, String>,
}

impl Packed {
    /// The network runs without any of this, so a part that cannot be read gives only a warning.
    pub(super) fn read(bytes: &[u8], network: &Subgraph<'_>) -> Self {
        let mut packed = Self::default();
        let label_file = packed.read_description(network.description).unwrap_or_else(|error| {
            tracing::warn!("the model's TFLite metadata is left out: {error}");
            None
        });
        if let Err(error) = packed.read_archive(bytes, label_file.as_deref()) {
            tracing::warn!("the names that are packed into the model are left out: {error}");
        }
        packed
    }

    /// Takes the normalisation, and gives the name of the file of labels.
    fn read_description(&mut self, bytes: &[u8]) -> Result<Option<String>> {
        if bytes.is_empty() {
            return Ok(None);
        }
        let Some(&graph) = Table::root(bytes)?.tables(3)?.first() else { return Ok(None) };
        let units = graph.tables(2)?.first().map(|input| input.tables(4)).transpose()?;
        for unit in units.unwrap_or_default() {
            if let (Some(NORMALISATION), Some(options)) = (unit.get::<u8>(0)?, unit.table(1)?) {
                let floats = |place| match options.list(place, 4)?.as_chunks().0 {
                    list @ ([_] | [_, _, _]) if list.iter().all(|&x| f32::from_le_bytes(x).is_finite()) => {
                        Ok(list.iter().copied().map(f32::from_le_bytes).collect())
                    }
                    _ => Err(Error::Invalid("its mean and std need 1 or 3 numbers each".into())),
                };
                let [mean, std]: [Vec<f32>; 2] = [floats(0)?, floats(1)?];
                if std.iter().any(|&std| std <= 0.0) || std.iter().chain(&mean).all(|&value| value < 1.0) {
                    return Err(Error::Invalid(format!(
                        "its mean {mean:?} and std {std:?} are not for pixels of 0 to 255"
                    )));
                }
                self.normalisation = Some([mean, std]);
            }
        }
        // A detector has four outputs at most.
        for output in graph.tables(3)?.into_iter().take(4) {
            for file in output.tables(6)? {
                if file.get::<i8>(2)?.is_some_and(|kind| LABELS.contains(&kind)) {
                    return Ok(Some(String::from_utf8_lossy(file.list(0, 1)?).into()));
                }
            }
        }
        Ok(None)
    }

    /// Reads `label_file`, or else the first entry. Ultralytics' notes stand where a list of labels would.
    fn read_archive(&mut self, bytes: &[u8], label_file: Option<&str>) -> Result<()> {
        // Without this check, the whole of a model that has no archive would be searched for one.
        if !bytes.last_chunk::<22>().is_some_and(|end| end.starts_with(b"PK\x05\x06")) {
            return Ok(());
        }
        let damaged = |error: &dyn std::error::Error| Error::Invalid(format!("its archive is damaged ({error})"));
        let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(|error| damaged(&error))?;
        let named = [Some("metadata.json"), label_file].into_iter().flatten();
        let index = named.filter_map(|name| archive.index_for_name(name)).next().unwrap_or(0);
        let (entry, mut text) = (archive.by_index(index).map_err(|error| damaged(&error))?, Vec::new());
        entry.take(limits::TEXT_BYTES.max() + 1).read_to_end(&mut text).map_err(|error| damaged(&error))?;
        limits::TEXT_BYTES.check(text.len())?;
        let text = files::text_of("the model's own list of labels".as_ref(), &text);
        match exporter_notes(&text) {
            Some(notes) => self.metadata = notes,
            None => self.labels = Some(labels::parse(&text)?),
        }
        Ok(())
    }
}

/// JSON, or in older files a Python dictionary, which YAML reads. Every version states the stride.
fn exporter_notes(text: &str) -> Option<BTreeMap<String, String>> {
    limits::YAML_VALUES.check(text.matches(',').count()).ok()?;
    let entries: BTreeMap<String, Value> = serde_json::from_str(text)
        .ok()
        .or_else(|| yaml::parse(text).or_else(|_| yaml::parse(&text.replace("\\'", "''"))).ok())?;
    let plain = |value: Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    entries.contains_key("stride").then(|| entries.into_iter().map(|(key, value)| (key, plain(value))).collect())
}
