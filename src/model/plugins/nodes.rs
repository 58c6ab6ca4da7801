//! Our plugins as ONNX nodes: written for TensorRT's parser, and taken out of files that name them.

use std::collections::HashSet;

use super::{Plugin, PluginLayer, PluginStage};
use crate::gpu::tensorrt::Field;
use crate::onnx::infer::Facts;
use crate::onnx::parts::volume;
use crate::onnx::proto::{Attribute, Node, Opset, Tensor, ValueInfo, elem};
use crate::onnx::{Graph, prune};
use crate::{Error, Result};

/// TensorRT's parser looks any unknown operator up among the plugins; this domain tells other tools as much.
const DOMAIN: &str = "trt.plugins";

/// Appends the stage's layers as nodes. The outputs are the tensors that the stage's head reads.
pub(crate) fn append(network: &Graph, stage: &PluginStage) -> Result<Graph> {
    let mut extended = network.clone();
    let graph = &mut extended.0.graph;
    for layer in &stage.layers {
        let inputs = layer.inputs.iter().map(|name| {
            let found = graph.output.iter().find(|output| output.name == *name);
            found.ok_or_else(|| Error::Invalid(format!("the graph has no output `{name}` for a plugin")))
        });
        let declared = declare(layer, &inputs.collect::<Result<Vec<_>>>()?)
            .ok_or_else(|| Error::Invalid(format!("the shape of `{}` is unknown", layer.output)))?;
        graph.output.push(declared);
        graph.node.push(to_node(layer));
    }
    let wanted = stage.head.outputs();
    graph.output.retain(|output| wanted.contains(&output.name.as_str()));
    if extended.0.opset_import.iter().all(|opset| opset.domain != DOMAIN) {
        extended.0.opset_import.push(Opset { domain: DOMAIN.into(), version: 1 });
    }
    Ok(extended)
}

/// Concatenates outputs of the shape `[N, length, 1, 1]` into one.
pub(crate) fn join_outputs(network: &mut Graph, name: &str) {
    let graph = &mut network.0.graph;
    let parts = std::mem::take(&mut graph.output);
    let names: Vec<&str> = parts.iter().map(|part| part.name.as_str()).collect();
    graph.node.push(Node::new("Concat", &names, name, vec![Attribute::int("axis", 1)]));
    let joined = PluginLayer { plugin: Plugin::FlattenConcat, inputs: Vec::new(), output: name.into() };
    graph.output.extend(declare(&joined, &parts.iter().collect::<Vec<_>>()));
    graph.value_info.extend(parts);
}

/// Takes out our plugins. YOLO layers must end the graph, perhaps through a concatenation: their inputs become
/// its outputs, and they are returned in that order. So are `FlattenConcat_TRT` layers at the end, if `unjoin`;
/// any other becomes ordinary operators.
pub(crate) fn remove(network: &mut Graph, unjoin: bool) -> Result<Vec<PluginLayer>> {
    let (flow, mut removed, mut outputs) = (network.flow(), Vec::new(), Vec::new());
    for output in &network.0.graph.output {
        let last = flow.producer(&output.name);
        let ends: Vec<_> = match last {
            Some(join) if join.op() == "Concat" => join.input.iter().map(|name| flow.producer(name)).collect(),
            _ => vec![last],
        };
        let layers = ends.into_iter().map(|node| node.map_or(Ok(None), from_node));
        let layers = layers.collect::<Result<Option<Vec<_>>>>()?.unwrap_or_default();
        if layers.is_empty() || layers.iter().any(|layer| layer.plugin == Plugin::FlattenConcat && !unjoin) {
            outputs.push(output.clone());
            continue;
        }
        let inputs = layers.iter().flat_map(|layer| &layer.inputs);
        outputs.extend(inputs.map(|name| ValueInfo::new(name, elem::UNKNOWN, None)));
        removed.extend(layers);
    }
    let graph = &mut network.0.graph;
    if !removed.is_empty() {
        // Where inference cannot reach an input, the file's own declaration may.
        for output in &mut outputs {
            if let Some(declared) = graph.value_info.iter().find(|info| info.name == output.name) {
                *output = declared.clone();
            }
        }
        let mut seen = HashSet::new();
        outputs.retain(|output| seen.insert(output.name.clone()));
        graph.output = outputs;
        prune(graph);
    }
    let (facts, old) = (Facts::infer(graph, 1), std::mem::take(&mut graph.node));
    for node in old {
        match from_node(&node)? {
            None => graph.node.push(node),
            Some(PluginLayer { plugin: Plugin::FlattenConcat, inputs, output }) => {
                let (shape, flat) = (format!("{output}/shape"), |at| format!("{output}/{at}"));
                let lengths = inputs.iter().map(|name| volume(facts.shape(name)?.get(1..)?));
                let lengths: Vec<i64> = lengths.map(|length| length.unwrap_or(-1)).collect();
                for (at, (input, length)) in inputs.iter().zip(lengths).enumerate() {
                    let shape = format!("{shape}{at}");
                    graph.initializer.push(Tensor::from_i64(&shape, &[0, length, 1, 1]));
                    graph.node.push(Node::new("Reshape", &[input, &shape], &flat(at), Vec::new()));
                }
                let join = Node::new("Concat", &[], &output, vec![Attribute::int("axis", 1)]);
                graph.node.push(Node { input: (0..inputs.len()).map(flat).collect(), ..join });
            }
            Some(_) => {
                return Err(Error::Invalid(format!(
                    "other nodes follow the {} `{}`\n  it must end the graph, alone or through one Concat",
                    node.op_type,
                    node.result()
                )));
            }
        }
    }
    if graph.node.iter().all(|node| node.domain != DOMAIN) {
        network.0.opset_import.retain(|opset| opset.domain != DOMAIN);
    }
    Ok(removed)
}

/// The type and shape of a layer's output.
fn declare(layer: &PluginLayer, inputs: &[&ValueInfo]) -> Option<ValueInfo> {
    let (first, dims) = (inputs.first()?, inputs.first()?.dims()?);
    let length = |info: &&ValueInfo| info.dims()?.into_iter().skip(1).product::<Option<i64>>();
    let total: i64 = inputs.iter().map(length).sum::<Option<_>>()?;
    let (elem, length) = match layer.plugin {
        Plugin::YoloV3 { .. } => return Some(ValueInfo::new(&layer.output, first.elem(), Some(&dims))),
        Plugin::Yolo { classes, .. } => (elem::F32, total / (i64::from(classes) + 5) * 7),
        Plugin::FlattenConcat => (first.elem(), total),
    };
    Some(ValueInfo::new(&layer.output, elem, Some(&[*dims.first()?, Some(length), Some(1), Some(1)])))
}

fn to_node(layer: &PluginLayer) -> Node {
    let (name, version) = layer.plugin.identity();
    let fields = layer.plugin.fields().into_iter().map(|(name, field)| match field {
        Field::Int(value) => Attribute::int(name, value.into()),
        Field::Float(value) => Attribute::float(name, value),
        Field::Floats(values) => Attribute::float_list(name, &values),
    });
    let attributes =
        fields.chain([Attribute::text("plugin_version", version), Attribute::text("plugin_namespace", "")]);
    let node = Node::new(name, &[], &layer.output, attributes.collect());
    Node { input: layer.inputs.clone(), domain: DOMAIN.into(), ..node }
}

/// The layer that a node stands for, if it names one of our plugins.
fn from_node(node: &Node) -> Result<Option<PluginLayer>> {
    let invalid = |problem: String| Error::Invalid(format!("the {} `{}` {problem}", node.op_type, node.result()));
    let int = |name| {
        let value = node.int(name).and_then(|value| i32::try_from(value).ok()).filter(|&value| value > 0);
        value.ok_or_else(|| invalid(format!("needs a positive integer attribute `{name}`")))
    };
    let floats = |name| {
        let attribute = node.attr(name)?;
        let whole = attribute.i.iter().chain(&attribute.ints).map(|&value| value as f32);
        let listed = attribute.t.as_ref().and_then(|tensor| tensor.floats()).unwrap_or_default();
        Some(attribute.f.into_iter().chain(attribute.floats.iter().copied()).chain(whole).chain(listed).collect())
    };
    let plugin = match node.op_type.as_str() {
        "FlattenConcat_TRT" if node.int("axis").unwrap_or(1) != 1 || node.int("ignoreBatch").unwrap_or(0) != 0 => {
            return Err(invalid("must keep the batch and join along axis 1".into()));
        }
        "FlattenConcat_TRT" => Plugin::FlattenConcat,
        // The original has no fields, and the anchors and the shape imply ours.
        "YoloLayerV3_TRT" => {
            let [boxes, classes, grid_size] = ["numBoxes", "numClasses", "gridSize"].map(|name| int(name).unwrap_or(0));
            Plugin::YoloV3 { boxes, classes, grid_size }
        }
        "YoloLayer_TRT" if node.attr("yoloWidth").is_none() => {
            return Err(invalid(
                "has no `yoloWidth`: it may be DeepStream-Yolo's plugin of the same name\n  give the cfg and \
                 weights instead"
                    .into(),
            ));
        }
        "YoloLayer_TRT" => {
            let (anchors, count): (Vec<f32>, _) = (floats("anchors").unwrap_or_default(), int("numAnchors")?);
            if anchors.len() != 2 * count as usize {
                return Err(invalid(format!("has numAnchors={count} and {} numbers in `anchors`", anchors.len())));
            }
            Plugin::Yolo {
                grid: [int("yoloWidth")?, int("yoloHeight")?],
                stride: int("inputMultiplier")?,
                classes: int("numClasses")?,
                new_coords: node.int("newCoords").unwrap_or(0) != 0,
                anchors,
                scale_xy: floats("scaleXY").and_then(|values: Vec<f32>| values.first().copied()).unwrap_or(1.0),
            }
        }
        _ => return Ok(None),
    };
    if node.input.is_empty() || (node.input.len() > 1 && plugin != Plugin::FlattenConcat) {
        return Err(invalid(format!("has {} inputs", node.input.len())));
    }
    Ok(Some(PluginLayer { plugin, inputs: node.input.clone(), output: node.result().into() }))
}
