//! Follows data through a graph: what depends on the inputs, and what lies after the last weights.

use std::collections::{HashMap, HashSet};

use super::among;
use super::parts::volume;
use super::proto::{GraphProto, Node, Tensor};

/// Operators that move or select values, and so lose nothing in any type.
pub(super) const EXACT: &str = "Clip Concat DepthToSpace Expand Flatten Gather GatherElements GatherND Identity \
    MaxPool Pad Relu Reshape Slice SpaceToDepth Split Squeeze Tile Transpose Unsqueeze";
const PRODUCTS: &str = "Conv ConvInteger ConvTranspose Einsum Gemm MatMul MatMulInteger QLinearConv QLinearMatMul";
/// More bins than any box distribution has.
const MAX_BINS: i64 = 64;

/// An index of a graph.
pub(crate) struct Flow<'a> {
    graph: &'a GraphProto,
    producers: HashMap<&'a str, &'a Node>,
    constants: HashMap<&'a str, &'a Tensor>,
    live: HashSet<&'a str>,
    /// For the result of a run of exact operators, the node that computed its values.
    origins: HashMap<&'a str, &'a Node>,
}

impl<'a> Flow<'a> {
    pub(super) fn new(graph: &'a GraphProto) -> Self {
        let mut flow = Self {
            graph,
            producers: HashMap::new(),
            constants: graph.initializer.iter().map(|tensor| (tensor.name.as_str(), tensor)).collect(),
            live: graph.input.iter().map(|input| input.name.as_str()).collect(),
            origins: HashMap::new(),
        };
        for node in &graph.node {
            let outputs = node.output.iter().map(String::as_str).filter(|name| !name.is_empty());
            flow.producers.extend(outputs.clone().map(|name| (name, node)));
            if node.data_reads().iter().any(|name| flow.is_live(name)) {
                flow.live.extend(outputs.clone());
            }
            let origin = if among(node.op(), EXACT) { flow.origin(node.source(0)) } else { Some(node) };
            flow.origins.extend(outputs.filter_map(|name| Some((name, origin?))));
        }
        flow
    }

    /// Whether a tensor depends on the values of the inputs.
    pub(crate) fn is_live(&self, name: &str) -> bool {
        self.live.contains(name)
    }

    /// The node that writes a tensor, or the one whose result is only renamed to it.
    pub(crate) fn producer(&self, name: &str) -> Option<&'a Node> {
        let mut node = *self.producers.get(name)?;
        while let Some(before) = self.producers.get(node.source(0)).filter(|_| node.op() == "Identity") {
            node = before;
        }
        Some(node)
    }

    pub(crate) fn constant(&self, name: &str) -> Option<&'a Tensor> {
        self.constants.get(name).copied()
    }

    /// The tensor of which `name` is only a copy, perhaps in another type.
    pub(super) fn before_casts<'b>(&self, mut name: &'b str) -> &'b str
    where
        'a: 'b,
    {
        while let Some(copy) = self.producers.get(name).filter(|node| among(node.op(), "Cast Identity")) {
            name = copy.source(0);
        }
        name
    }

    /// The node that computed a tensor's values, looking back through operators that only move them.
    pub(crate) fn origin(&self, name: &str) -> Option<&'a Node> {
        self.origins.get(name).copied()
    }

    /// Whether a node takes the mean of a box distribution, as YOLOv8 and D-FINE do: a softmax times a short list.
    pub(super) fn is_expectation(&self, node: &Node) -> bool {
        let bins = self.constant(node.source(1)).and_then(|weights| volume(&weights.dims));
        among(node.op(), PRODUCTS)
            && bins.is_some_and(|bins| bins <= MAX_BINS)
            && self.origin(node.source(0)).is_some_and(|origin| origin.op() == "Softmax")
    }

    /// Whether a node is a convolution or a matrix product, where nearly all of the time goes.
    pub(super) fn is_heavy(&self, node: &Node) -> bool {
        among(node.op(), PRODUCTS) && !self.is_expectation(node)
    }

    /// The live nodes from which `ends` are reached with no heavy node between, last first.
    pub(crate) fn tail(&self, ends: impl IntoIterator<Item = &'a str>) -> Vec<&'a Node> {
        let mut reached: HashSet<&str> = ends.into_iter().collect();
        let mut tail = Vec::new();
        for node in self.graph.node.iter().rev().filter(|node| !self.is_heavy(node)) {
            if node.output.iter().any(|name| self.is_live(name) && reached.contains(name.as_str())) {
                reached.extend(node.data_reads());
                tail.push(node);
            }
        }
        tail
    }

    /// The number of heavy nodes whose results reach `ends` through no other.
    pub(crate) fn last_products(&self, ends: impl IntoIterator<Item = &'a str> + Clone) -> usize {
        let mut read: HashSet<&str> = ends.clone().into_iter().collect();
        read.extend(self.tail(ends).into_iter().flat_map(Node::data_reads));
        self.graph.node.iter().filter(|node| self.is_heavy(node) && read.contains(node.result())).count()
    }

    /// The number of heavy nodes.
    pub(crate) fn products(&self) -> usize {
        self.graph.node.iter().filter(|node| self.is_heavy(node)).count()
    }

    /// Whether one of `operators` comes between the inputs and the first heavy node.
    pub(crate) fn starts_with(&self, operators: &str) -> bool {
        let mut first = self.graph.node.iter().take_while(|node| !self.is_heavy(node));
        first.any(|node| among(node.op(), operators) && self.is_live(node.result()))
    }

    pub(crate) fn contains(&self, operators: &str) -> bool {
        self.graph.node.iter().any(|node| among(node.op(), operators))
    }
}
