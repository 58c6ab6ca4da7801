//! Imports a TFLite detector, float or quantised, as a graph in float that takes any batch.

mod arithmetic;
mod codes;
mod converter;
mod movement;
mod options;
mod packed;
mod scaling;
mod schema;
mod selection;
mod ssd;
mod value;
mod windows;

use super::Imported;
use super::labels::Labels;
use super::manifest::Manifest;
use super::numbers::Numbers;
use crate::base::limits;
use crate::onnx::proto::Entry;
use crate::{Error, Result};
use converter::Converter;
use packed::Packed;
use scaling::StatedScaling;
use schema::Subgraph;

const EDGE_TPU: &[u8] = b"edgetpu-custom-op";

pub(super) fn import(bytes: &[u8]) -> Result<Imported> {
    let network = Subgraph::parse(bytes)?;
    let find = |name: &[u8]| network.operators.iter().position(|operator| operator.custom_name == name);
    if find(EDGE_TPU).is_some() {
        return Err(Error::Invalid(
            "this file is compiled for Coral's Edge TPU, and only that chip can read its weights\n  give the .tflite \
             that it was compiled from, which usually has the same name without `_edgetpu`"
                .into(),
        ));
    }
    let (mut converter, post_process) = (Converter::new(&network)?, find(ssd::POST_PROCESS));
    converter.convert(post_process.unwrap_or(network.operators.len()))?;
    let mut stated = match post_process {
        Some(last) => ssd::read_head(&mut converter, last)?,
        None => end_in_own_outputs(&mut converter).map(|()| Manifest::default())?,
    };
    let (input, packed) = (network.tensor(&network.inputs, 0)?, Packed::read(bytes, &network));
    let scaling = StatedScaling::find(&network, input, &packed, post_process.is_some());
    let mut notes = Vec::new();
    if let Some(StatedScaling { mean, std, why }) = scaling {
        (stated.input.mean, stated.input.std) = (Some(Numbers(mean)), Some(Numbers(std)));
        notes.push(format!("scaling: {why}, unless a manifest states another"));
    }
    stated.labels = packed.labels.map(Labels::Names);
    let mut graph = converter.graph.finish()?;
    let is_quantised = network.tensors.iter().any(|tensor| tensor.quantisation(0).is_some());
    let precision = if is_quantised { "quantised, run in float" } else { "in float" };
    let format = if post_process.is_some() {
        notes.push("the file's NMS options are replaced by score_threshold, iou_threshold and max_detections".into());
        format!("TFLite SSD, {precision}")
    } else {
        graph.0.metadata_props = packed.metadata.into_iter().map(|(key, value)| Entry { key, value }).collect();
        format!("a TFLite file, {precision}")
    };
    let mut imported = Imported::new(graph, stated, format);
    imported.notes.extend(notes);
    Ok(imported)
}

/// Each output keeps its name, unless it has none or the graph already uses it.
fn end_in_own_outputs(converter: &mut Converter<'_>) -> Result<()> {
    let network = converter.network;
    limits::TFLITE_OUTPUTS.check(network.outputs.len())?;
    let values = (0..network.outputs.len().max(1)).map(|place| converter.read_output(&network.outputs, place));
    for (place, value) in values.collect::<Result<Vec<_>>>()?.iter().enumerate() {
        let own = String::from_utf8_lossy(network.tensor(&network.outputs, place)?.name);
        let mut name: String = own.chars().filter(|letter| !letter.is_control()).take(200).collect();
        while name.is_empty() || converter.graph.has(&name) {
            name += &format!("output{place}");
        }
        converter.graph.output(value, &name);
    }
    Ok(())
}

/// Reads `data` as a TFLite file.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_tflite(data: &[u8]) {
    let _ = import(data).and_then(Imported::finish_alone);
}
