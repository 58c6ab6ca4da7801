//! Converts a graph between fp32 and fp16. TensorRT's networks are strongly typed, so the graph decides.
//!
//! Convolutions and matrix products run in fp16. What follows them stays in fp16 while it is safe there.
//! These keep fp32: norms, powers, sums and other operators that can overflow; all arithmetic between the last
//! weights and an output or a sampling grid; and whatever reads a constant that fp16 cannot hold. A result
//! in fp32 stays so until the next convolution or product, so each fp32 island costs one cast in and one out.

use std::collections::{HashMap, HashSet};

use half::f16;

use super::flow::{EXACT, Flow};
use super::infer::Facts;
use super::proto::{Attribute, GraphProto, Node, Tensor, elem};
use super::{Graph, among, prune};
use crate::Result;
use crate::onnx::tensor::Precision;

/// Arithmetic whose results stay about as large as its inputs.
const SAFE: &str = "Abs Add AveragePool BatchNormalization Div Elu Erf Gelu GlobalAveragePool GlobalMaxPool \
    HardSigmoid HardSwish LeakyRelu Max Min Mish Mul Neg PRelu ReduceMax ReduceMin Resize Selu Sigmoid Softmax \
    Softplus Sub Sum Tanh Upsample Where";
const QUANTISING: &str = "QuantizeLinear DequantizeLinear DynamicQuantizeLinear";

impl Graph {
    /// Raised whenever `to_precision` gives another graph than before: engines are cached under it.
    pub const CONVERSION_VERSION: u32 = 1;

    /// Keeps the types of all inputs and outputs.
    pub fn to_precision(&self, precision: Precision) -> Result<Self> {
        let mut converted = self.converted(precision, false);
        restore_boundary(&mut converted.0.graph, &self.0.graph);
        Ok(converted)
    }

    /// As `to_precision`, but a float image input, and outputs that lose nothing by it, take the new type.
    pub fn to_precision_with_boundary(&self, precision: Precision) -> Result<Self> {
        Ok(self.converted(precision, true))
    }

    /// A graph in fp16 is widened first, since exporters narrow its norms and box arithmetic too. One that is
    /// quantised, or has no product, is not narrowed.
    fn converted(&self, precision: Precision, boundary_too: bool) -> Self {
        let mut wide = self.clone();
        // A plugin may take no other type than the one that it was exported with.
        if precision == Precision::Fp32 || self.custom_operators().is_empty() {
            wide.0.graph.each_graph(&mut widen);
        }
        if precision == Precision::Fp32 {
            return wide;
        }
        let (flow, facts) = (wide.flow(), Facts::infer(&wide.0.graph, 1));
        let gains = |node: &Node| flow.is_heavy(node) && facts.elem(node.source(0)) == elem::F32;
        if !wide.0.graph.node.iter().any(gains) || flow.contains(QUANTISING) {
            return self.clone();
        }
        wide.0.graph = Narrowing::new(&wide.with_expectations_as_sums()).run(boundary_too);
        wide
    }

    /// YOLOv8 takes the mean of each box distribution with a 1x1 convolution to one channel. As a product and
    /// a sum it can fuse with the softmax before it, and is not rounded to TF32.
    fn with_expectations_as_sums(&self) -> GraphProto {
        let flow = self.flow();
        let mut graph = GraphProto { node: Vec::new(), ..self.0.graph.clone() };
        for node in &self.0.graph.node {
            let all = |name, value| node.attr(name).is_none_or(|list| list.ints.iter().all(|&v| v == value));
            let pointwise = flow.constant(node.source(1)).is_some_and(|w| matches!(w.dims[..], [1, _, 1, 1]));
            let plain = node.op() == "Conv" && node.source(2).is_empty() && all("strides", 1) && all("pads", 0);
            if !(plain && pointwise && flow.is_expectation(node)) {
                graph.node.push(node.clone());
                continue;
            }
            let (terms, axes) = (format!("{}/terms", node.result()), format!("{}/axes", node.result()));
            graph.node.push(Node::new("Mul", &[node.source(0), node.source(1)], &terms, Vec::new()));
            graph.node.push(if self.opset() < 13 {
                Node::new("ReduceSum", &[&terms], node.result(), vec![Attribute::int_list("axes", &[1])])
            } else {
                graph.initializer.push(Tensor::from_i64(&axes, &[1]));
                Node::new("ReduceSum", &[&terms, &axes], node.result(), Vec::new())
            });
        }
        graph
    }
}

fn cast(from: &str, to: &str, elem: i32) -> Node {
    Node::new("Cast", &[from], to, vec![Attribute::int("to", elem.into())])
}

/// Turns everything that is fp16 into fp32.
fn widen(graph: &mut GraphProto) {
    for tensor in graph.tensors_mut().filter(|tensor| tensor.data_type == elem::F16) {
        if let Some(wide) = tensor.converted(&tensor.name, elem::F32) {
            *tensor = wide;
        }
    }
    let declared = graph.input.iter_mut().chain(&mut graph.output).chain(&mut graph.value_info);
    declared.filter(|info| info.elem() == elem::F16).for_each(|info| info.set_elem(elem::F32));
    let types = graph.node.iter_mut().flat_map(|node| &mut node.attribute);
    for attribute in types.filter(|a| among(&a.name, "to dtype") && a.i == Some(elem::F16.into())) {
        attribute.i = Some(elem::F32.into());
    }
}

/// Adds casts wherever an input or output no longer has its `original` type.
fn restore_boundary(graph: &mut GraphProto, original: &GraphProto) {
    let inputs = graph.input.len();
    let pairs = graph.input.iter().chain(&graph.output).zip(original.input.iter().chain(&original.output));
    for (index, (now, before)) in pairs.enumerate().filter(|(_, (now, before))| now.elem() != before.elem()) {
        let inner = format!("{}/inner", now.name);
        let mut rename = |name: &mut String| {
            if *name == now.name {
                name.clone_from(&inner);
            }
        };
        for node in &mut graph.node {
            node.rename_reads(&mut rename);
            node.output.iter_mut().for_each(&mut rename);
        }
        graph.initializer.iter_mut().for_each(|tensor| rename(&mut tensor.name));
        graph.value_info.retain(|info| info.name != now.name);
        if index < inputs {
            graph.node.insert(0, cast(&now.name, &inner, now.elem()));
        } else {
            graph.node.push(cast(&inner, &now.name, before.elem()));
        }
    }
    (graph.input, graph.output) = (original.input.clone(), original.output.clone());
}

/// One pass over a graph in fp32. Every tensor keeps its name; a copy in the other type gets a suffix.
struct Narrowing<'a> {
    source: &'a GraphProto,
    flow: Flow<'a>,
    facts: Facts,
    /// The results of the nodes whose arithmetic gives boxes, scores or sampling positions.
    precise: HashSet<&'a str>,
    /// Constants, and what is computed from them alone, beyond fp16's largest number.
    huge: HashSet<&'a str>,
    /// Constants that fp16 would round to zero or nearly, such as an epsilon.
    tiny: HashSet<&'a str>,
    halved: HashSet<&'a str>,
    copies: HashMap<&'a str, String>,
    result: GraphProto,
}

impl<'a> Narrowing<'a> {
    fn new(source: &'a GraphProto) -> Self {
        let flow = Flow::new(source);
        let grids = source.node.iter().filter(|node| node.op() == "GridSample").map(|node| node.source(1));
        let ends = source.output.iter().map(|output| output.name.as_str()).chain(grids);
        let precise = flow.tail(ends).into_iter().map(Node::result).collect();
        let (mut huge, mut tiny) = (HashSet::new(), HashSet::new());
        for tensor in &source.initializer {
            let peak = tensor.floats().unwrap_or_default().iter().fold(0.0, |peak, value| value.abs().max(peak));
            huge.extend((peak > f16::MAX.to_f32()).then_some(tensor.name.as_str()));
            tiny.extend((peak > 0.0 && peak < f16::MIN_POSITIVE.to_f32()).then_some(tensor.name.as_str()));
        }
        let facts = Facts::infer(source, 1);
        for node in source.node.iter().filter(|node| !flow.is_live(node.result())) {
            let computed = facts.values(node.result()).unwrap_or_default();
            if computed.iter().any(|value| value.abs() > f16::MAX.to_f64())
                || node.data_reads().iter().any(|name| huge.contains(name) && facts.elem(name) == elem::F32)
            {
                huge.extend(node.output.iter().map(String::as_str));
            }
        }
        let result = GraphProto { node: Vec::new(), value_info: Vec::new(), ..source.clone() };
        Self { source, flow, facts, precise, huge, tiny, halved: HashSet::new(), copies: HashMap::new(), result }
    }

    fn run(mut self, narrow_images: bool) -> GraphProto {
        let images = self.source.input.iter().filter(|input| {
            narrow_images && input.elem() == elem::F32 && input.dims().is_some_and(|dims| dims.len() == 4)
        });
        self.halved.extend(images.map(|input| input.name.as_str()));
        for node in &self.source.node {
            self.convert(node);
        }
        for info in self.result.input.iter_mut().chain(&mut self.result.output) {
            if self.halved.contains(info.name.as_str()) {
                info.set_elem(elem::F16);
            }
        }
        // ONNX Runtime and TensorRT cannot type the results of an unknown operator by themselves.
        let foreign = self.source.node.iter().filter(|node| node.op().is_empty()).flat_map(|node| &node.output);
        let foreign: HashSet<_> = foreign.collect();
        self.result.value_info.extend(self.source.value_info.iter().filter(|i| foreign.contains(&i.name)).cloned());
        prune(&mut self.result);
        self.result
    }

    /// The fp32 inputs that share the node's own type. The scales of a resize are always fp32.
    fn operands(&self, node: &'a Node) -> Vec<&'a str> {
        let mut operands = match node.op() {
            "Shape" | "Size" | "Cast" => Vec::new(),
            "Resize" | "Upsample" => vec![node.source(0)],
            _ => node.reads(),
        };
        operands.retain(|name| self.facts.elem(name) == elem::F32);
        operands
    }

    fn runs_in_fp16(&self, node: &Node, operands: &[&str]) -> bool {
        let (live, fixed): (Vec<&str>, Vec<&str>) = operands.iter().partition(|name| self.flow.is_live(name));
        let typed = node.reads().iter().all(|name| self.facts.elem(name) != elem::UNKNOWN);
        if live.is_empty() || !typed || fixed.iter().any(|name| self.huge.contains(name)) {
            return false;
        }
        if self.flow.is_heavy(node) {
            return true;
        }
        if !live.iter().all(|name| self.halved.contains(name)) || fixed.iter().any(|name| self.tiny.contains(name)) {
            return false;
        }
        match node.op() {
            op if self.precise.contains(node.result()) => among(op, EXACT) && (fixed.is_empty() || op == "Clip"),
            "Mul" => node.source(0) != node.source(1),
            "Div" => !self.flow.is_live(node.source(1)),
            op => among(op, EXACT) || among(op, SAFE),
        }
    }

    fn convert(&mut self, node: &'a Node) {
        let operands = self.operands(node);
        let half = self.runs_in_fp16(node, &operands);
        let mut converted = node.clone();
        for name in operands {
            if self.halved.contains(name) != half {
                let copy = self.copy(name, if half { elem::F16 } else { elem::F32 });
                converted.rename_reads(&mut |read| {
                    if read == name {
                        read.clone_from(&copy);
                    }
                });
            }
        }
        if half {
            let floats = node.output.iter().filter(|name| self.facts.elem(name) == elem::F32);
            self.halved.extend(floats.map(String::as_str));
        }
        self.result.node.push(converted);
    }

    /// The name of the tensor's copy in the other type, which is made on first use.
    fn copy(&mut self, name: &'a str, elem: i32) -> String {
        let made = self.copies.entry(name).or_insert_with(|| {
            let copy = format!("{name}/{}", if elem == elem::F16 { "fp16" } else { "fp32" });
            match self.flow.constant(name).and_then(|tensor| tensor.converted(&copy, elem)) {
                Some(tensor) => self.result.initializer.push(tensor),
                None => self.result.node.push(cast(name, &copy, elem)),
            }
            copy
        });
        made.clone()
    }
}
