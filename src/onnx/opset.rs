//! Raises a graph to opset 13, the first that has a quantisation scale for each channel.

use super::infer::Facts;
use super::proto::{Attribute, GraphProto, Node, Tensor};
use super::{Graph, prune};
use crate::{Error, Result};

const OLDEST: i64 = 9;
const TARGET: i64 = 13;
/// The version of the file format that came with opset 13.
const TARGET_IR_VERSION: i64 = 7;

impl Graph {
    /// The same network at opset 13. A graph of that opset or a later one is left as it is.
    pub(super) fn at_opset_13(&self) -> Result<Self> {
        let (opset, mut raised) = (self.opset(), self.clone());
        if opset >= TARGET {
            return Ok(raised);
        }
        if opset < OLDEST {
            return Err(Error::Invalid(format!(
                "the graph has opset {opset}, and {OLDEST} is the oldest that can be quantised\n  export it with opset \
                 {TARGET} or later"
            )));
        }
        let facts = Facts::infer(&self.0.graph, 1);
        raised.0.graph.each_graph(&mut |graph| {
            for node in std::mem::take(&mut graph.node) {
                let node = Raising { node, graph, opset }.run(&facts);
                graph.node.push(node);
            }
        });
        prune(&mut raised.0.graph);
        raised.0.ir_version = raised.0.ir_version.max(TARGET_IR_VERSION);
        for standard in raised.0.opset_import.iter_mut().filter(|set| matches!(&*set.domain, "" | "ai.onnx")) {
            standard.version = TARGET;
        }
        Ok(raised)
    }
}

/// One node of the old `opset`. The constants and nodes that it comes to need are added to `graph`.
struct Raising<'a> {
    node: Node,
    graph: &'a mut GraphProto,
    opset: i64,
}

impl Raising<'_> {
    fn run(mut self, facts: &Facts) -> Node {
        let op = self.node.op().to_owned();
        match (op.as_str(), self.opset) {
            ("Squeeze" | "Unsqueeze" | "ReduceSum", _) => self.make_inputs(&["axes"]),
            ("Split", _) => self.make_inputs(&["split"]),
            ("Clip", ..11) => self.make_inputs(&["min", "max"]),
            ("Pad", ..11) => self.make_inputs(&["pads", "value"]),
            ("Slice", ..10) => self.make_inputs(&["starts", "ends", "axes"]),
            ("TopK", ..10) => self.make_inputs(&["k"]),
            ("Dropout", ..12) => self.make_inputs(&["ratio"]),
            ("Scatter", _) => self.node.op_type = "ScatterElements".into(),
            ("Upsample" | "Resize", ..11) => self.state_resize_modes(),
            // What was left out had to be an empty tensor, and must now be an empty name.
            ("Resize", _) => {
                let is_empty = |name: &&mut String| facts.shape(name) == Some(&[0]);
                self.node.input.iter_mut().skip(1).filter(is_empty).for_each(String::clear);
            }
            ("Softmax" | "LogSoftmax" | "Hardmax", _) => self.flatten_softmax(facts),
            _ => {}
        }
        self.node
    }

    fn take_attribute(&mut self, name: &str) -> Option<Attribute> {
        self.node.attribute.extract_if(.., |attribute| attribute.name == name).next()
    }

    /// Turns attributes into the inputs that follow the first.
    fn make_inputs(&mut self, attributes: &[&str]) {
        for attribute in attributes {
            let name = format!("{}/{attribute}", self.node.result());
            let tensor = self.take_attribute(attribute).map(|stated| match (stated.f, stated.i) {
                (Some(value), _) => Tensor::from_f32(&name, &[], vec![value]),
                (_, Some(value)) => Tensor::from_i64(&name, &[value]),
                _ => Tensor::from_i64(&name, &stated.ints),
            });
            self.node.input.push(if tensor.is_some() { name } else { String::new() });
            self.graph.initializer.extend(tensor);
        }
        while self.node.input.pop_if(|name| name.is_empty()).is_some() {}
    }

    /// The only way of sampling that the old operators had is no longer the default.
    fn state_resize_modes(&mut self) {
        self.node.op_type = "Resize".into();
        self.node.input.insert(1.min(self.node.input.len()), String::new());
        let modes = [("coordinate_transformation_mode", "asymmetric"), ("nearest_mode", "floor")];
        self.node.attribute.extend(modes.map(|(name, mode)| Attribute::text(name, mode)));
    }

    /// The old operators ran over all axes from `axis` on, and the new ones run over that axis alone.
    fn flatten_softmax(&mut self, facts: &Facts) {
        let axis = self.node.int("axis").unwrap_or(1);
        let (input, result) = (self.node.source(0).to_owned(), self.node.result().to_owned());
        let rank = facts.shape(&input).map(|shape| shape.len() as i64);
        if axis == -1 || rank == Some(axis + 1) {
            return;
        }
        let [shape, rows, normalised] = ["shape", "rows", "normalised"].map(|part| format!("{result}/{part}"));
        self.graph.node.extend([
            Node::new("Shape", &[&input], &shape, Vec::new()),
            Node::new("Flatten", &[&input], &rows, vec![Attribute::int("axis", axis)]),
            Node::new(&self.node.op_type, &[&rows], &normalised, Vec::new()),
        ]);
        self.node = Node::new("Reshape", &[&normalised, &shape], &result, Vec::new());
    }
}
