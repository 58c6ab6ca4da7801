//! Finds an SSD's class predictions, and what the graph does to make scores of them.

use std::rc::Rc;

use super::evaluate::Evaluator;
use super::graph::{Graph, Port};
use super::layers::Value;
use super::network::Planes;
use super::refusal::{Result, unsupported};
use super::shapes::{self, Cut, RESHAPING, SLICING};
use crate::base::limits;
use crate::onnx::among;

/// The operators that a prediction head may end in.
const HEAD_ENDS: &str = "Conv2D DepthwiseConv2dNative BiasAdd Add AddV2 FusedBatchNorm FusedBatchNormV2 \
    FusedBatchNormV3 FakeQuantWithMinMaxVars Sigmoid";
/// The operators between the joined heads and the NMS.
const TAIL: &str = "Reshape ExpandDims Squeeze Mul RealDiv Div Sigmoid Softmax Slice StridedSlice";
/// The operators that take scores into the NMS.
const HANDOVER: &str = "TensorArrayScatterV3 Unpack CombinedNonMaxSuppression TFLite_Detection_PostProcess";

/// What happens to each box's row of predictions.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Step {
    Scale(f64),
    Sigmoid,
    Softmax,
    DropBackground,
}

impl Step {
    pub(super) fn is_activation(&self) -> bool {
        matches!(self, Self::Sigmoid | Self::Softmax)
    }
}

pub(super) struct Scores {
    /// One for each scale.
    pub maps: Rc<[Planes]>,
    /// The length of a box's row.
    pub fields: usize,
    pub steps: Vec<Step>,
    /// Whether each head has a sigmoid of its own.
    pub are_probabilities: bool,
}

/// The last operator of the head that `port` is the reshaped result of, if it is one.
fn head_end(graph: &Graph, port: Port) -> Option<&str> {
    // Reshapes, a sigmoid, a bias and a spelt-out batch norm take fewer steps than this.
    const MAX_STEPS: usize = 8;
    let way_back = std::iter::successors(Some(port), |port| graph.inputs(port.node).first().copied());
    let mut ops = way_back.take(MAX_STEPS).map(|port| graph.op(port.node));
    let end = ops.clone().find(|op| *op != "Reshape").filter(|op| among(op, HEAD_ENDS));
    end.filter(|_| graph.op(port.node) == "Reshape" && ops.any(|op| among(op, "Conv2D DepthwiseConv2dNative")))
}

/// The reshaped heads that `node` joins, or `node` itself if it is one.
fn heads(graph: &Graph, node: usize) -> Vec<Port> {
    match (graph.op(node), graph.inputs(node)) {
        ("ConcatV2", [parts @ .., _]) => parts.into(),
        _ => vec![Port::first(node)],
    }
}

/// The predictions for `count` boxes, whose encodings come from the feature maps `encodings`.
pub(super) fn find(evaluator: &mut Evaluator<'_>, count: usize, encodings: &[Planes]) -> Result<Scores> {
    let (graph, mut found) = (evaluator.graph, Vec::new());
    for node in graph.all(if encodings.len() > 1 { "ConcatV2" } else { "Reshape" }) {
        let heads = heads(graph, node);
        if heads.len() != encodings.len() || !heads.iter().all(|&head| head_end(graph, head).is_some()) {
            continue;
        }
        let Value::Features { maps, dims } = evaluator.value(Port::first(node))? else { continue };
        let is_boxes = maps.iter().zip(encodings).all(|(own, other)| own.is_same(other));
        if let ([1, rows, fields] | [1, rows, 1, fields], false) = (&dims[..], is_boxes)
            && *rows == count
        {
            let are_probabilities = heads.iter().all(|&head| head_end(graph, head) == Some("Sigmoid"));
            found.push((node, Scores { maps, fields: *fields, steps: Vec::new(), are_probabilities }));
        }
    }
    let (node, mut scores) = match found.pop() {
        Some(only) if found.is_empty() => only,
        None => {
            return unsupported(format!("no heads give a row of class scores for each of its {count} boxes"));
        }
        Some(_) => return unsupported("more than one set of heads could give its class scores"),
    };
    scores.steps = steps_after(evaluator, Port::first(node), scores.fields)?;
    Ok(scores)
}

/// The steps on the longest way from `start`. Shorter ways lead to extra outputs, such as the raw scores.
fn steps_after(evaluator: &mut Evaluator<'_>, start: Port, fields: usize) -> Result<Vec<Step>> {
    let (graph, mut longest) = (evaluator.graph, Vec::new());
    let mut open = vec![(start, Vec::new(), 0)];
    while let Some((port, steps, depth)) = open.pop() {
        limits::NESTING.check(depth)?;
        evaluator.budget.spend(graph.readers(port).len())?;
        let readers = graph.readers(port).iter().filter(|&&reader| among(graph.op(reader), TAIL));
        for &reader in readers.filter(|&&reader| graph.inputs(reader)[0] == port) {
            evaluator.budget.spend(limits::NESTING.max() as usize)?;
            let left = fields - usize::from(steps.contains(&Step::DropBackground));
            let step = step(evaluator, reader, left);
            let step = step.map_err(|refusal| refusal.at(graph.describe(reader)))?;
            open.push((Port::first(reader), steps.iter().copied().chain(step).collect(), depth + 1));
        }
        // Once the scores are whole, all that reads them belongs to the NMS.
        let is_whole = steps.contains(&Step::DropBackground) && steps.iter().any(Step::is_activation);
        let is_known = |&reader: &usize| {
            let op = graph.op(reader);
            among(op, HANDOVER) && graph.nodes[reader].int("axis").unwrap_or(0) == 0
                || among(op, TAIL) && graph.inputs(reader)[0] == port
        };
        if let Some(&other) = graph.readers(port).iter().find(|reader| !is_whole && !is_known(reader)) {
            return unsupported(format!("{}: it is not supported on class scores", graph.describe(other)));
        }
        if steps.starts_with(&longest) {
            longest = steps;
        } else if !longest.starts_with(&steps) {
            return unsupported("its class predictions are made into scores in more than one way");
        }
    }
    Ok(longest)
}

/// What `node` does to its first input, which has rows of `fields` numbers.
fn step(evaluator: &mut Evaluator<'_>, node: usize, fields: usize) -> Result<Option<Step>> {
    let (graph, op) = (evaluator.graph, evaluator.graph.op(node));
    let input = evaluator.value(graph.inputs(node)[0])?;
    let dims = input.dims()?;
    if among(op, RESHAPING) {
        return Ok(None);
    }
    evaluator.budget.spend(graph.inputs(node).len())?;
    let arguments = graph.inputs(node)[1..].iter().map(|&port| evaluator.constant(port));
    let arguments = arguments.collect::<Result<Vec<_>>>()?;
    let arguments: Vec<_> = arguments.iter().collect();
    let has_rows = dims.last() == Some(&fields);
    Ok(Some(match (op, &arguments[..]) {
        ("Sigmoid", []) => Step::Sigmoid,
        ("Softmax", []) if has_rows => Step::Softmax,
        ("Mul", [factor]) if factor.len() == 1 => Step::Scale(factor.get(0)),
        ("RealDiv" | "Div", [divisor]) if divisor.len() == 1 => Step::Scale(divisor.get(0).recip()),
        _ if among(op, SLICING) && has_rows && fields > 1 => {
            let mut expected: Vec<_> = dims.iter().copied().map(Cut::whole).collect();
            expected[dims.len() - 1] = Cut { start: 1, step: 1, count: fields - 1 };
            if shapes::sliced(&graph.nodes[node], dims, &arguments)?.0 != expected {
                return unsupported("it cuts more from the scores than a background class");
            }
            Step::DropBackground
        }
        _ => return unsupported("it is not supported on class scores"),
    }))
}
