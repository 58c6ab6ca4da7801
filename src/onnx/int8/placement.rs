//! Decides which layers can run in int8, where their Q/DQ pairs go, and which pairs share a scale.
//!
//! TensorRT runs a layer in int8 when a DQ feeds each of its inputs, and makes the layer write int8 when it can move
//! a Q back to it. It moves a Q through operators that only move values, and merges the Qs that meet if their scales
//! are equal. So a pair goes on each input of a layer and never on its output, and all tensors that such operators
//! link share one scale. Any other scale would cost a conversion between two layers.

use std::collections::{HashMap, HashSet};

use crate::onnx::infer::Facts;
use crate::onnx::parts::volume;
use crate::onnx::proto::{GraphProto, Node, Tensor, elem};
use crate::onnx::{Flow, among};

/// Operators whose result is the same whether they run before or after quantisation.
const MOVING: &str = "Concat DepthToSpace Flatten Identity MaxPool Reshape Slice SpaceToDepth Split Squeeze Transpose \
    Unsqueeze";
/// What activation functions are made of. TensorRT fuses them into the layer before.
const POINTWISE: &str =
    "BatchNormalization Clip HardSigmoid HardSwish LeakyRelu Mish Mul PRelu Relu Sigmoid Softplus Tanh";
/// A product with shorter rows gains nothing, and is more likely box arithmetic than a learnt layer.
const MIN_ROW_LENGTH: i64 = 16;

/// One input of one node, by their indices.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Operand {
    pub node: usize,
    pub input: usize,
}

impl Operand {
    pub(super) fn tensor(self, graph: &GraphProto) -> &str {
        graph.node[self.node].source(self.input)
    }
}

/// A convolution or a matrix product with fixed weights, which can run in int8.
#[derive(Debug, Clone)]
pub(crate) struct Layer {
    /// The name of its result.
    pub name: String,
    /// Its multiplications for one frame, or its number of weights where its shape is unknown.
    pub work: f64,
    pub(super) node: usize,
    pub(super) weights: Tensor,
    /// The axis of the weights that counts the result's channels.
    pub(super) channel_axis: usize,
    /// Its own input, and those of a residual sum or an average that follows it.
    pub(super) operands: Vec<Operand>,
}

/// In running order.
pub(super) fn layers(graph: &GraphProto) -> Vec<Layer> {
    let (flow, facts) = (Flow::new(graph), Facts::infer(graph, 1));
    let mut layers: Vec<Layer> = (0..graph.node.len()).filter_map(|at| layer(graph, at, &flow, &facts)).collect();
    let computed_by = last_convolutions(graph, &layers, &flow, &facts);

    // The tensors that an int8 layer reads, perhaps after they are moved or activated.
    let mut wanted: HashSet<&str> = layers.iter().map(|layer| layer.operands[0].tensor(graph)).collect();
    for (at, node) in graph.node.iter().enumerate().rev() {
        if !node.output.iter().any(|name| wanted.contains(name.as_str())) {
            continue;
        }
        if among(node.op(), POINTWISE) {
            wanted.insert(node.source(0));
        }
        wanted.extend(moved_inputs(node));
        let inputs = match node.op() {
            "AveragePool" | "GlobalAveragePool" => 0..1,
            "Add" if is_residual(node, &flow, &facts) => 0..2,
            _ => continue,
        };
        // The layer that runs last computes the branch, and the other input skips it.
        let before = inputs.clone().filter_map(|input| Some((*computed_by.get(node.source(input))?, input)));
        let Some((layer, branch)) = before.max() else { continue };
        // A sum that directly follows a convolution becomes part of it, unless a pair lies between them.
        let is_fused = node.op() == "Add"
            && flow.producer(node.source(branch)).is_some_and(|last| among(last.op(), "Conv BatchNormalization"));
        for input in inputs.filter(|&input| !(is_fused && input == branch)) {
            layers[layer].operands.push(Operand { node: at, input });
            wanted.insert(node.source(input));
        }
    }
    layers
}

/// For each tensor that is a convolution's result, perhaps activated or added to another, the index of that layer.
fn last_convolutions<'a>(
    graph: &'a GraphProto,
    layers: &[Layer],
    flow: &Flow<'_>,
    facts: &Facts,
) -> HashMap<&'a str, usize> {
    let nodes = layers.iter().map(|layer| &graph.node[layer.node]).zip(0..);
    let mut computed_by: HashMap<&str, usize> =
        nodes.filter(|(node, _)| node.op() == "Conv").map(|(node, layer)| (node.result(), layer)).collect();
    for node in &graph.node {
        if among(node.op(), POINTWISE) || node.op() == "Add" && is_residual(node, flow, facts) {
            let last = node.input.iter().filter_map(|name| computed_by.get(name.as_str()).copied()).max();
            computed_by.extend(last.map(|layer| (node.result(), layer)));
        }
    }
    computed_by
}

fn layer(graph: &GraphProto, at: usize, flow: &Flow<'_>, facts: &Facts) -> Option<Layer> {
    let node = &graph.node[at];
    let weights = flow.constant(flow.before_casts(node.source(1)))?;
    let channel_axis = match (node.op(), &weights.dims[..]) {
        ("Conv", [_, _, _, _]) => 0,
        ("ConvTranspose", [_, _, _, _]) if node.int("group").unwrap_or(1) == 1 => 1,
        ("Gemm", &[_, row]) if node.int("transB") == Some(1) => (row >= MIN_ROW_LENGTH).then_some(0)?,
        ("Gemm" | "MatMul", &[row, _]) if row >= MIN_ROW_LENGTH => 1,
        _ => return None,
    };
    let count = volume(&weights.dims).filter(|&count| count > 0)? as f64;
    if weights.data_type != elem::F32 || !flow.is_live(node.source(0)) || !flow.is_heavy(node) {
        return None;
    }
    let positions = facts.shape(node.result()).and_then(volume).map(|all| all / weights.dims[channel_axis]);
    Some(Layer {
        name: node.result().into(),
        work: count * positions.unwrap_or(1).max(1) as f64,
        node: at,
        weights: weights.clone(),
        channel_axis,
        operands: vec![Operand { node: at, input: 0 }],
    })
}

/// Whether a node adds two feature maps of one shape.
fn is_residual(add: &Node, flow: &Flow<'_>, facts: &Facts) -> bool {
    let [first, second] = [0, 1].map(|input| facts.shape(add.source(input)));
    add.input.iter().all(|name| flow.is_live(name)) && first == second && first.is_some_and(|shape| shape.len() == 4)
}

/// The inputs whose values a node only moves. None for any other node.
fn moved_inputs(node: &Node) -> Vec<&str> {
    match node.op() {
        "Concat" => node.reads(),
        "Resize" if matches!(node.text("mode"), b"" | b"nearest") => vec![node.source(0)],
        op if among(op, MOVING) => vec![node.source(0)],
        _ => Vec::new(),
    }
}

/// For each of the `quantised` tensors a number, which is equal for those that must share a scale.
pub(super) fn scale_groups(graph: &GraphProto, quantised: &[String]) -> Vec<usize> {
    // Each tensor starts as a group of its own. A merged group points to the one that it joined.
    let mut joined: Vec<usize> = (0..quantised.len()).collect();
    let root = |joined: &[usize], mut group: usize| {
        while joined[group] != group {
            group = joined[group];
        }
        group
    };
    let mut groups: HashMap<&str, usize> = quantised.iter().map(String::as_str).zip(0..).collect();
    for node in graph.node.iter().rev() {
        let after: Vec<usize> = node.output.iter().filter_map(|name| groups.get(name.as_str()).copied()).collect();
        for input in moved_inputs(node) {
            for &group in &after {
                let own = *groups.entry(input).or_insert(group);
                let (own, group) = (root(&joined, own), root(&joined, group));
                joined[own.max(group)] = own.min(group);
            }
        }
    }
    (0..quantised.len()).map(|group| root(&joined, group)).collect()
}
