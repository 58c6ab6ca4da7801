//! Works out what a node gives for one frame, from the nodes that it needs. No other node is looked at.

use std::collections::{HashMap, HashSet};

use super::array::{Array, Budget, Kind, lengths, volume};
use super::fold::fold;
use super::graph::{Graph, MEASURING, Port};
use super::layers::{self, Layer, Value};
use super::network::{Network, Planes};
use super::proto::{self, NodeDef};
use super::refusal::{Result, damaged, unsupported};
use crate::onnx::among;

/// What remembering one result or following one link counts for, in values.
const STEP_COST: usize = 16;

pub(super) struct Evaluator<'a> {
    pub graph: &'a Graph,
    pub network: Network<'a>,
    pub budget: &'a Budget,
    known: HashMap<Port, Value>,
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(graph: &'a Graph, budget: &'a Budget) -> Self {
        Self { graph, network: Network::new(budget), budget, known: HashMap::new() }
    }

    pub(super) fn value(&mut self, wanted: Port) -> Result<Value> {
        // A graph may be as deep as it has nodes, so this keeps its own stack.
        let (mut stack, mut begun) = (vec![wanted], HashSet::new());
        while let Some(&port) = stack.last() {
            if self.known.contains_key(&port) {
                stack.pop();
                continue;
            }
            let here = |refusal: super::refusal::Refusal| refusal.at(self.graph.describe(port.node));
            let sources = self.sources(port.node).map_err(here)?;
            self.budget.spend(STEP_COST * (1 + sources.len()))?;
            if sources.iter().all(|source| self.known.contains_key(source)) {
                let value = self.compute(port, &sources).map_err(here)?;
                self.known.insert(port, value);
            } else if begun.insert(port) {
                stack.extend(sources.iter().rev());
            } else {
                return damaged("it depends on itself").map_err(here);
            }
        }
        Ok(self.known[&wanted].clone())
    }

    pub(super) fn constant(&mut self, port: Port) -> Result<Array> {
        self.value(port)?.constant().cloned().map_err(|refusal| refusal.at(self.graph.describe(port.node)))
    }

    /// What `node` is computed from. A `map_fn` over the batch is followed through its body, once.
    fn sources(&self, node: usize) -> Result<Vec<Port>> {
        let (graph, port) = (self.graph, Port::first(node));
        let source = match graph.op(node) {
            "TensorArrayReadV3" => graph
                .behind(port, "TensorArrayReadV3", 2)
                .and_then(|flow| graph.behind(flow, "TensorArrayScatterV3", 2)),
            "TensorArrayGatherV3" => {
                let way_in = [("TensorArrayGatherV3", 2), ("Exit", 0), ("Switch", 0), ("Merge", 1)];
                let way_in = way_in.into_iter().chain([("NextIteration", 0), ("TensorArrayWriteV3", 2)]);
                way_in.into_iter().try_fold(port, |port, (op, place)| graph.behind(port, op, place))
            }
            "Switch" | "Merge" | "Exit" | "NextIteration" => None,
            _ => return Ok(graph.inputs(node).into()),
        };
        source.map_or_else(|| unsupported("only a loop over the frames of a batch is supported"), |port| Ok(vec![port]))
    }

    fn compute(&mut self, port: Port, sources: &[Port]) -> Result<Value> {
        let (node, budget) = (&self.graph.nodes[port.node], self.budget);
        let inputs: Vec<Value> = sources.iter().map(|source| self.known[source].clone()).collect();
        let is_live = |value: &Value| !matches!(value, Value::Constant(_));
        let shared = |(&source, value): (&Port, &Value)| is_live(value) && self.graph.readers(source).len() > 1;
        let shares_input = sources.iter().zip(&inputs).any(shared);
        match (node.op.as_str(), inputs.first()) {
            (op, _) if port.output > 0 && !among(op, "Unpack Split") => {
                unsupported(format!("its result {} is not supported", port.output))
            }
            ("Const", _) => node.tensor(budget).map(Value::Constant),
            ("Placeholder", _) => picture(node),
            (_, None) => unsupported("this operator is not supported"),
            (op, Some(x)) if among(op, MEASURING) => measure(op, x.dims()?, budget).map(Value::Constant),
            _ if !inputs.iter().any(is_live) => {
                fold(node, port.output, &layers::constants(&inputs)?, budget).map(Value::Constant)
            }
            ("Pack", Some(x)) if sources.iter().all(|source| *source == sources[0]) => {
                layers::stack_copies(&mut self.network, node, x, sources.len())
            }
            _ => Layer { node, inputs: &inputs, shares_input, network: &mut self.network, budget }.convert(),
        }
    }
}

/// One of [`MEASURING`].
fn measure(op: &str, dims: &[usize], budget: &Budget) -> Result<Array> {
    if op == "Shape" {
        return Array::from_fn(vec![dims.len()], Kind::Whole, budget, |axis| dims[axis] as f64);
    }
    let number = if op == "Rank" { dims.len() } else { volume(dims)? };
    Array::from_fn(Vec::new(), Kind::Whole, budget, |_| number as f64)
}

fn picture(placeholder: &NodeDef) -> Result<Value> {
    let holds_pixels = match placeholder.data_type("dtype") {
        Some(proto::UINT8) => true,
        Some(proto::FLOAT) => false,
        _ => return unsupported("the input must be a picture of uint8 or float"),
    };
    match placeholder.shape()?[..] {
        [_, height @ 1..=i64::MAX, width @ 1..=i64::MAX, channels @ (1 | 3)] => {
            let size = lengths(&[height, width])?;
            Value::of(Planes::picture([size[0], size[1], channels as usize], holds_pixels))
        }
        [_, _, _, 1] => Ok(Value::Frame(Planes::picture([1, 1, 1], holds_pixels))),
        [] | [_, _, _, 3 | -1] => Ok(Value::Frame(Planes::picture([1, 1, 3], holds_pixels))),
        ref other => unsupported(format!("expected [batch, height, width, 3], found {other:?}")),
    }
}
