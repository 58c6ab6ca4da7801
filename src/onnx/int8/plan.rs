//! Writes the Q/DQ nodes: symmetric int8, with one scale for an activation and one for each channel of a weight.

use std::collections::{BTreeSet, HashMap};

use super::placement::{self, Layer, Operand};
use super::{DEQUANTIZE, QUANTIZE};
use crate::onnx::parts::volume;
use crate::onnx::proto::{Attribute, GraphProto, Node, Tensor, ValueInfo, elem};
use crate::onnx::tensor::Precision;
use crate::onnx::{Graph, prune};
use crate::{Error, Result};

/// The integer that the largest value of a range becomes.
const FULL_SCALE: f32 = 127.0;
/// TensorRT needs every scale to be above zero, also that of a channel whose weights are all zero.
const MIN_RANGE: f32 = 1e-6;
const INTEGER_OPERATORS: &str = "ConvInteger DequantizeLinear DynamicQuantizeLinear MatMulInteger QLinearConv \
    QLinearMatMul QuantizeLinear";

/// A float graph, and how it can be quantised.
pub(crate) struct Plan {
    graph: Graph,
    layers: Vec<Layer>,
    /// The tensors that are quantised when every layer is.
    activations: Vec<String>,
    /// For each activation, the group whose scale it shares.
    groups: Vec<usize>,
}

impl Plan {
    /// The error says why the graph cannot be quantised.
    pub fn new(source: &Graph) -> Result<Self> {
        if source.flow().contains(INTEGER_OPERATORS) {
            return Err(Error::Invalid(
                "this model is quantised already\n  give the float model that it was made from".into(),
            ));
        }
        let graph = source.to_precision_with_boundary(Precision::Fp32)?.at_opset_13()?;
        let layers = placement::layers(&graph.0.graph);
        if layers.is_empty() {
            return Err(Error::Invalid(
                "the graph has no convolution or matrix product with fixed weights, so nothing can be quantised".into(),
            ));
        }
        let is_broken = |layer: &&Layer| layer.weights.floats().is_none_or(|all| all.iter().any(|v| !v.is_finite()));
        if let Some(Layer { name, .. }) = layers.iter().find(is_broken) {
            return Err(Error::Invalid(format!(
                "some weights of `{name}` are not finite numbers; training may have diverged"
            )));
        }
        let operands = layers.iter().flat_map(|layer| &layer.operands);
        let activations: BTreeSet<&str> = operands.map(|operand| operand.tensor(&graph.0.graph)).collect();
        let activations: Vec<String> = activations.into_iter().map(String::from).collect();
        let groups = placement::scale_groups(&graph.0.graph, &activations);
        Ok(Self { graph, layers, activations, groups })
    }

    /// The layers that can run in int8, in running order.
    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// The float graph, with one output for each activation whose range [`Self::quantise`] needs, in that order.
    pub fn probe(&self) -> Graph {
        let mut probe = self.graph.single();
        let graph = &mut probe.0.graph;
        graph.output = self.activations.iter().map(|name| ValueInfo::new(name, elem::F32, None)).collect();
        prune(graph);
        probe
    }

    /// The Q/DQ graph. `ranges` has the largest magnitude that each output of [`Self::probe`] must keep, and
    /// `is_int8` says of each layer whether it runs in int8.
    pub fn quantise(&self, ranges: &[f32], is_int8: &[bool]) -> Graph {
        let mut widest = vec![MIN_RANGE; self.groups.len()];
        for (&group, &range) in self.groups.iter().zip(ranges) {
            widest[group] = widest[group].max(range);
        }
        let scales = self.groups.iter().map(|&group| widest[group] / FULL_SCALE);
        let scales: HashMap<&str, f32> = self.activations.iter().map(String::as_str).zip(scales).collect();

        let mut quantised = self.graph.clone();
        let graph = &mut quantised.0.graph;
        let mut pairs: Vec<Vec<Node>> = vec![Vec::new(); graph.node.len()];
        for (layer, _) in self.layers.iter().zip(is_int8).filter(|(_, is_int8)| **is_int8) {
            for &operand in &layer.operands {
                let scale = scales[operand.tensor(&self.graph.0.graph)];
                pairs[operand.node].extend(pair(graph, operand, vec![scale], None));
            }
            // TensorRT 8 takes only float weights behind a Q, and none that two layers share.
            let name = format!("{}/weights", layer.name);
            graph.initializer.push(Tensor { name: name.clone(), ..layer.weights.clone() });
            graph.node[layer.node].input[1] = name;
            let weights = Operand { node: layer.node, input: 1 };
            pairs[layer.node].extend(pair(graph, weights, channel_scales(layer), Some(layer.channel_axis)));
        }
        let nodes = pairs.into_iter().zip(std::mem::take(&mut graph.node));
        graph.node = nodes.flat_map(|(pairs, node)| pairs.into_iter().chain([node])).collect();
        prune(graph);
        quantised
    }
}

fn channel_scales(layer: &Layer) -> Vec<f32> {
    let (dims, weights) = (&layer.weights.dims, layer.weights.floats().unwrap_or_default());
    let mut ranges = vec![MIN_RANGE; dims[layer.channel_axis] as usize];
    let run = volume(&dims[layer.channel_axis + 1..]).unwrap_or(1) as usize;
    for (run, channel) in weights.chunks(run).zip((0..ranges.len()).cycle()) {
        ranges[channel] = run.iter().fold(ranges[channel], |range, weight| range.max(weight.abs()));
    }
    ranges.into_iter().map(|range| range / FULL_SCALE).collect()
}

/// Makes `operand` read through a Q and a DQ of its own. The caller puts them before its node.
fn pair(graph: &mut GraphProto, operand: Operand, scales: Vec<f32>, axis: Option<usize>) -> [Node; 2] {
    let reader = &mut graph.node[operand.node];
    let [scale, zero, integers, rounded] =
        ["scale", "zero", "int8", "rounded"].map(|part| format!("{}/input_{}/{part}", reader.result(), operand.input));
    let input = std::mem::replace(&mut reader.input[operand.input], rounded.clone());
    let dims: Vec<i64> = axis.iter().map(|_| scales.len() as i64).collect();
    graph.initializer.push(Tensor::raw(&zero, elem::I8, &dims, vec![0i8; scales.len()]));
    graph.initializer.push(Tensor::from_f32(&scale, &dims, scales));
    let attributes: Vec<_> = axis.iter().map(|&axis| Attribute::int("axis", axis as i64)).collect();
    [
        Node::new(QUANTIZE, &[&input, &scale, &zero], &integers, attributes.clone()),
        Node::new(DEQUANTIZE, &[&integers, &scale, &zero], &rounded, attributes),
    ]
}
