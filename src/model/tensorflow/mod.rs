//! Imports an SSD that TensorFlow's Object Detection API exported as a frozen graph.
//!
//! Its preprocessing becomes the input's recipe, and its post-processing becomes our own head. Every part is found
//! by what it computes, since the names of the nodes differ from one export to the next.

mod array;
mod boxes;
mod evaluate;
mod fold;
mod graph;
mod layers;
mod network;
mod proto;
mod refusal;
mod scores;
mod shapes;

use std::path::Path;

use super::family::Family;
use super::layout::ScoreActivation;
use super::manifest::Manifest;
use super::numbers::Numbers;
use super::{Imported, conversion};
use crate::onnx::among;
use crate::onnx::proto::Attribute;
use crate::{Error, Result};
use array::Budget;
use boxes::Decoder;
use evaluate::Evaluator;
use graph::Graph;
use layers::Value;
use network::{Affine, Network, Planes};
use refusal::{Refusal, unsupported};
use scores::{Scores, Step};

/// `path` only goes into the commands that an error offers.
pub(super) fn import(bytes: Vec<u8>, path: &Path) -> Result<Imported> {
    let budget = Budget::new(bytes.len());
    let graph = Graph::parse(bytes.into())
        .map_err(|(Refusal::Unusable(problem) | Refusal::Unsupported(problem))| Error::Invalid(problem))?;
    if graph.nodes.is_empty() {
        return Err(Error::Invalid("this is not a TensorFlow graph: it has no nodes".into()));
    }
    if graph.all("Variable VariableV2 VarHandleOp").next().is_some() {
        return Err(Error::Invalid(
            "this TensorFlow graph is not frozen: its weights lie in a checkpoint\n  give the frozen_inference_graph.pb \
             that the Object Detection API exports from that checkpoint"
                .into(),
        ));
    }
    let imported = match Decoder::all(&graph)[..] {
        [decoder] if graph.all("CropAndResize").next().is_none() => {
            import_ssd(Evaluator::new(&graph, &budget), decoder)
        }
        [] => unsupported("this TensorFlow graph is not an SSD: it decodes no boxes against anchors"),
        _ => unsupported("this TensorFlow graph is not an SSD: it has two stages, as Faster R-CNN has"),
    };
    imported.map_err(|refusal| match refusal {
        Refusal::Unusable(problem) => Error::Invalid(problem),
        Refusal::Unsupported(problem) => Error::Invalid(format!("{problem}\n  {}", way_forward(&graph, path))),
    })
}

/// What to do with a sound graph that we cannot import. Only one that holds its NMS gives boxes once it is converted.
fn way_forward(graph: &Graph, path: &Path) -> String {
    const API_OUTPUTS: [&str; 4] = ["detection_boxes", "detection_classes", "detection_scores", "num_detections"];
    let name = |node: usize| graph::printable(&graph.nodes[node].name);
    let inputs: Vec<_> = graph.all("Placeholder").take(2).collect();
    let takes_picture =
        |&input: &usize| matches!(graph.nodes[input].data_type("dtype"), Some(proto::UINT8 | proto::FLOAT));
    match inputs[..] {
        [input] if graph.has_nms() && takes_picture(&input) => {
            let outputs: Vec<String> =
                if API_OUTPUTS.iter().all(|name| graph.nodes.iter().any(|node| node.name == *name)) {
                    API_OUTPUTS.map(String::from).into()
                } else {
                    let ends =
                        graph.ends.iter().filter(|&&node| !among(graph.op(node), "Const NoOp Assert Placeholder"));
                    ends.take(8).map(|&node| name(node)).collect()
                };
            format!("convert it to ONNX:\n  {}", conversion::of_graph(path, &name(input), &outputs))
        }
        _ if graph.has_nms() => "export it again with one picture as its input (`--input_type image_tensor`)".into(),
        _ => "a classifier finds no boxes, so give a detection model; export a detector of another kind to ONNX, \
              from the project that trained it"
            .into(),
    }
}

fn import_ssd(mut evaluator: Evaluator<'_>, decoder: Decoder) -> refusal::Result<Imported> {
    let boxes = decoder.read(&mut evaluator)?;
    let Value::Features { maps: encodings, .. } = evaluator.value(boxes.encodings)? else {
        return unsupported("its box encodings do not come straight from its heads");
    };
    let scores = scores::find(&mut evaluator, boxes.priors.len(), &encodings)?;
    let Evaluator { graph, mut network, budget, .. } = evaluator;
    let (mut stated, mut notes) = (Manifest { head: Some(Family::SsdRaw), ..Manifest::default() }, Vec::new());

    for (place, map) in encodings.iter().enumerate() {
        let rows = write_rows(&mut network, map, 4)?;
        network.onnx.output(&rows, &format!("boxes_{place}"));
    }
    stated.score_activation = write_scores(&mut network, &scores, budget)?;
    if stated.score_activation.is_none() {
        notes.push("scores: the graph gives logits, so a sigmoid is assumed".into());
    }
    stated.classes = match decoder {
        Decoder::PostProcess(node) => graph.nodes[node].int("num_classes").map(|classes| classes as usize),
        _ if scores.steps.contains(&Step::DropBackground) => Some(scores.fields - 1),
        _ => graph.has_nms().then_some(scores.fields),
    };
    if stated.classes.is_none() {
        notes.push("background: the graph does not show one, so the first class is assumed to be it".into());
    }
    stated.priors = Some(boxes.priors.iter().map(|prior| Numbers(prior.into())).collect());
    stated.box_scales = Some(Numbers(boxes.scales.into()));
    if let Some(steps) = network.picture.and_then(|picture| picture.normalisation) {
        state_normalisation(&steps, &mut stated)?;
    }
    let mut imported = Imported::new(network.onnx.finish()?, stated, "a frozen TensorFlow SSD".into());
    notes.push("the graph's own NMS is replaced by score_threshold, iou_threshold and max_detections".into());
    imported.notes.extend(notes);
    Ok(imported)
}

/// One head as `[N, boxes, fields]`.
fn write_rows(network: &mut Network<'_>, map: &Planes, fields: usize) -> refusal::Result<String> {
    let (planes, length) = (network.write(map)?, map.shape.iter().product::<usize>());
    if !length.is_multiple_of(fields) {
        return unsupported(format!("a head of {:?} does not hold rows of {fields}", map.shape));
    }
    let turned = network.onnx.transpose(&planes, &[0, 2, 3, 1]);
    Ok(network.onnx.reshape(&turned, &[(length / fields) as i64, fields as i64]))
}

/// Adds an output for each scale, and gives the activation that is left to the head. `None` is for bare logits.
fn write_scores(
    network: &mut Network<'_>,
    scores: &Scores,
    budget: &Budget,
) -> refusal::Result<Option<ScoreActivation>> {
    let (before, after) =
        scores.steps.split_at(scores.steps.iter().position(Step::is_activation).unwrap_or(scores.steps.len()));
    let drops = scores.steps.iter().filter(|step| **step == Step::DropBackground).count();
    if drops > 1 || after.iter().skip(1).any(|step| *step != Step::DropBackground) {
        return unsupported(format!("its scores are made by {:?}, which is not supported", scores.steps));
    }
    let gain = before.iter().map(|step| if let Step::Scale(gain) = step { *gain } else { 1.0 }).product();
    for (place, map) in scores.maps.iter().enumerate() {
        let mut rows = write_rows(network, &map.then(budget, |_| Affine { gain, offset: 0.0 })?, scores.fields)?;
        if after.first() == Some(&Step::Softmax) {
            // Early exports drop the background before the softmax.
            if before.contains(&Step::DropBackground) {
                let [start, end, axis] = [1, scores.fields as i64, 2].map(|value| network.onnx.ints(&[value]));
                rows = network.onnx.op("Slice", &[&rows, &start, &end, &axis]);
            }
            rows = network.onnx.node("Softmax", &[&rows], vec![Attribute::int("axis", 2)]);
        }
        network.onnx.output(&rows, &format!("scores_{place}"));
    }
    Ok(match after.first() {
        Some(Step::Sigmoid) => Some(ScoreActivation::Sigmoid),
        Some(_) => Some(ScoreActivation::None),
        None => scores.are_probabilities.then_some(ScoreActivation::None),
    })
}

fn state_normalisation(channels: &[Affine], stated: &mut Manifest) -> refusal::Result<()> {
    if !channels.iter().all(|step| step.gain.is_normal() && step.gain > 0.0 && step.offset.is_finite()) {
        return unsupported("its normalisation of the picture is not (pixel - mean) / std");
    }
    // The graph holds 2 / 255 as a float, from which 127.5 comes back only to six digits.
    let rounded = |value: f64| format!("{value:.5e}").parse().unwrap_or(value as f32);
    let each = |part: fn(&Affine) -> f64| Some(Numbers(channels.iter().map(part).map(rounded).collect()));
    (stated.input.mean, stated.input.std) =
        (each(|step| 0.0 - step.offset / step.gain), each(|step| step.gain.recip()));
    stated.input.resize = Some(super::preprocess::Resize::Stretch);
    Ok(())
}

/// Completes an ONNX file that tf2onnx made from one of the API's detectors. tf2onnx loses every length in a loop,
/// even that a box has four numbers.
pub(super) fn declare_boxes(graph: &mut crate::onnx::Graph) {
    for output in &mut graph.0.graph.output {
        if let (Some(&[batch, count, None]), "detection_boxes") =
            (output.dims().as_deref(), output.name.trim_end_matches(":0"))
        {
            output.set_dims(&[batch, count, Some(4)]);
        }
    }
}

/// Reads `data` as a frozen graph.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_graphdef(data: &[u8]) {
    let _ = import(data.into(), "fuzz.pb".as_ref()).and_then(Imported::finish_alone);
}
