//! Reads a ready TensorRT engine, and the JSON header that Ultralytics' exporter puts before it.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::{Imported, Network, Options, Plan};
use crate::base::{files, limits};
use crate::{Error, Result};

pub(super) fn import(path: &Path, options: &Options<'_>) -> Result<Imported> {
    let mut plan = files::read(path, limits::MODEL_BYTES)?;
    let (length, metadata) = header(&plan).unwrap_or_default();
    plan.drain(..length);
    let signature = (options.read_engine)(&plan).map_err(|error| match error {
        Error::Missing { .. } => Error::file(path, format!("an engine runs only on TensorRT: {error}")),
        _ => Error::file(
            path,
            format!(
                "{error}\n  the file is damaged, or was built by another TensorRT or for another GPU\n  give the ONNX \
             file in its place, and an engine is built for this machine"
            ),
        ),
    })?;
    let notes = vec![format!("format: a TensorRT engine{}", if length > 0 { " with Ultralytics' header" } else { "" })];
    Ok(Imported {
        files: Vec::new(),
        network: Network::Engine(Plan(plan)),
        signature,
        stated: Default::default(),
        metadata,
        notes,
    })
}

/// The header's size in bytes, and its entries in the form that they have in an ONNX file.
fn header(bytes: &[u8]) -> Option<(usize, BTreeMap<String, String>)> {
    let (length, rest) = bytes.split_first_chunk()?;
    let length = u32::from_le_bytes(*length) as usize;
    limits::TEXT_BYTES.check(length).ok()?;
    let entries: BTreeMap<String, Value> = serde_json::from_slice(rest.get(..length)?).ok()?;
    let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    Some((4 + length, entries.into_iter().map(|(key, value)| (key, text(value))).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ultralytics_header_is_told_from_a_plan() {
        let json = br#"{"task": "detect", "imgsz": [384, 640], "names": {"0": "gate", "1": "cone"}}"#;
        let file = [&(json.len() as u32).to_le_bytes()[..], json, b"ftrt"].concat();
        let (length, metadata) = header(&file).unwrap();
        assert_eq!(&file[length..], b"ftrt");
        assert_eq!((&*metadata["task"], &*metadata["imgsz"]), ("detect", "[384,640]"));
        assert_eq!(crate::model::labels::from_metadata(&metadata["names"]).unwrap(), ["gate", "cone"]);
        assert_eq!(header(&file[length..]), None);
        assert_eq!(header(&file[..length - 1]), None);
    }
}
