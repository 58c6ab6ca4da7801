//! Finds an SSD's box encodings, anchors and scales, from the nodes that decode them.
//!
//! The Object Detection API unpacks the encodings into ty, tx, th and tw. A centre is then
//! `ty / scale * anchor_height + anchor_y`, and a size `exp(th / scale) * anchor_height`.

use std::collections::BTreeSet;

use super::array::Array;
use super::evaluate::Evaluator;
use super::graph::{Graph, Port};
use super::refusal::{Result, damaged, unsupported};
use crate::base::limits;
use crate::onnx::among;

const SCALING: &str = "Mul RealDiv Div";
/// The most products and quotients in one step of the decoding.
const MAX_FACTORS: usize = 3;

/// The node that decodes boxes.
#[derive(Clone, Copy)]
pub(super) enum Decoder {
    Unpack(usize),
    /// The operator that ends a graph which was exported for TFLite.
    PostProcess(usize),
}

pub(super) struct Boxes {
    pub encodings: Port,
    /// cy, cx, h, w.
    pub priors: Vec<[f32; 4]>,
    /// What ty, tx, th and tw are divided by.
    pub scales: [f32; 4],
}

impl Decoder {
    /// An SSD has one, and a detector of two stages has two.
    pub(super) fn all(graph: &Graph) -> Vec<Self> {
        let unpacking = |exp: usize| {
            let back = |port: &Port| {
                let factors = graph.inputs(port.node).iter().take(2).filter(|_| among(graph.op(port.node), SCALING));
                factors.copied().find(|factor| graph.op(factor.node) != "Const")
            };
            let mut way_back = std::iter::successors(graph.inputs(exp).first().copied(), back).take(1 + MAX_FACTORS);
            way_back.find(|port| graph.op(port.node) == "Unpack" && port.output == 2).map(|port| port.node)
        };
        let unpackings: BTreeSet<usize> = graph.all("Exp").filter_map(unpacking).collect();
        let operators = graph.all("TFLite_Detection_PostProcess").map(Self::PostProcess);
        unpackings.into_iter().map(Self::Unpack).chain(operators).collect()
    }

    pub(super) fn read(self, evaluator: &mut Evaluator<'_>) -> Result<Boxes> {
        let boxes = match self {
            Self::Unpack(node) => from_arithmetic(evaluator, node),
            Self::PostProcess(node) => from_operator(evaluator, node),
        }?;
        let is_sound = |prior: &[f32; 4]| prior.iter().all(|value| value.is_finite());
        if !boxes.priors.iter().all(is_sound) || !boxes.scales.iter().all(|scale| scale.is_normal() && *scale > 0.0) {
            return damaged(format!("its anchors are not finite, or its box scales {:?} not above 0", boxes.scales));
        }
        Ok(boxes)
    }
}

/// The number of boxes in `encodings`.
fn count(evaluator: &mut Evaluator<'_>, encodings: Port) -> Result<usize> {
    match *evaluator.value(encodings)?.dims()? {
        [count @ 1..=usize::MAX, 4] | [1, count @ 1..=usize::MAX, 4] => {
            limits::BOXES.check(count)?;
            Ok(count)
        }
        ref other => unsupported(format!("the box encodings have the shape {other:?}, not 4 numbers a box")),
    }
}

fn from_operator(evaluator: &mut Evaluator<'_>, node: usize) -> Result<Boxes> {
    let graph = evaluator.graph;
    let &[encodings, _, anchors] = graph.inputs(node) else {
        return damaged(format!("{} must have three inputs", graph.describe(node)));
    };
    let (count, anchors) = (count(evaluator, encodings)?, evaluator.constant(anchors)?);
    if anchors.dims() != [count, 4] {
        return damaged(format!("{count} boxes have anchors of the shape {:?}", anchors.dims()));
    }
    let priors = (0..count).map(|row| [0, 1, 2, 3].map(|field| anchors.get(4 * row + field) as f32)).collect();
    let scales = ["y_scale", "x_scale", "h_scale", "w_scale"].map(|key| graph.nodes[node].float(key).unwrap_or(0.0));
    Ok(Boxes { encodings, priors, scales })
}

fn unusual<T>() -> Result<T> {
    unsupported("its boxes are not decoded as the Object Detection API's SSDs decode them")
}

fn from_arithmetic(evaluator: &mut Evaluator<'_>, unpack: usize) -> Result<Boxes> {
    let graph = evaluator.graph;
    let turned = graph.inputs(unpack).first().filter(|_| graph.nodes[unpack].int("axis").unwrap_or(0) == 0);
    let Some([Some(encodings), Some(order)]) =
        turned.map(|&turned| [0, 1].map(|place| graph.behind(turned, "Transpose", place)))
    else {
        return unusual();
    };
    let count = count(evaluator, encodings)?;
    if evaluator.constant(order)?.ints()? != [1, 0] {
        return unusual();
    }
    evaluator.budget.spend(4 * count)?;
    let (mut priors, mut scales) = (vec![[0.0; 4]; count], [0.0; 4]);
    let mut walk = Walk { evaluator, count };
    for axis in 0..2 {
        let (exponents, exp) = walk.factors(Port { node: unpack, output: 2 + axis })?;
        // Half of the size is taken from the centre, and added to it.
        let (halves, half) = walk.factors(Port::first(walk.next(exp, "Exp")?))?;
        walk.next(half, "Sub Add AddV2")?;
        let sizes: Vec<f64> = halves.iter().map(|half| 2.0 * half).collect();
        let (gains, offset) = walk.factors(Port { node: unpack, output: axis })?;
        let centres = walk.operand(walk.next(offset, "Add AddV2")?, offset)?;
        scales[axis] = common_ratio(&sizes, &gains)?;
        scales[2 + axis] = common_ratio(&vec![1.0; count], &exponents)?;
        for (index, prior) in priors.iter_mut().enumerate() {
            (prior[axis], prior[2 + axis]) = (centres.get(index % centres.len()) as f32, sizes[index] as f32);
        }
    }
    Ok(Boxes { encodings, priors, scales })
}

/// The one number by which each of `above` is larger than its partner in `below`.
fn common_ratio(above: &[f64], below: &[f64]) -> Result<f32> {
    let ratio = above.iter().sum::<f64>() / below.iter().sum::<f64>();
    let agrees = |(above, below): (&f64, &f64)| (above - ratio * below).abs() <= 1e-4 * above.abs();
    if above.iter().zip(below).all(agrees) { Ok(ratio as f32) } else { unusual() }
}

/// Follows one of the four encodings through its arithmetic.
struct Walk<'a, 'e> {
    evaluator: &'a mut Evaluator<'e>,
    count: usize,
}

impl Walk<'_, '_> {
    /// The first node that reads `port`, if all of them are among `ops`.
    fn next(&self, port: Port, ops: &str) -> Result<usize> {
        let graph = self.evaluator.graph;
        match graph.readers(port) {
            readers @ &[first, ..] if readers.iter().all(|&reader| among(graph.op(reader), ops)) => Ok(first),
            _ => unusual(),
        }
    }

    /// The constant that `node` combines with `port`: one number, or one for each box.
    fn operand(&mut self, node: usize, port: Port) -> Result<Array> {
        let graph = self.evaluator.graph;
        let operand = match *graph.inputs(node) {
            [first, other] if first == port => self.evaluator.constant(other)?,
            [other, _] if !among(graph.op(node), "RealDiv Div") => self.evaluator.constant(other)?,
            _ => return unusual(),
        };
        if operand.len() == 1 || operand.dims() == [self.count] { Ok(operand) } else { unusual() }
    }

    /// What each box's value is multiplied by after `port`, and the result of that.
    fn factors(&mut self, mut port: Port) -> Result<(Vec<f64>, Port)> {
        let mut factors = vec![1.0; self.count];
        for _ in 0..MAX_FACTORS {
            let Ok(node) = self.next(port, SCALING) else { break };
            let (operand, is_product) = (self.operand(node, port)?, self.evaluator.graph.op(node) == "Mul");
            for (index, factor) in factors.iter_mut().enumerate() {
                let value = operand.get(index % operand.len());
                *factor = if is_product { *factor * value } else { *factor / value };
            }
            port = Port::first(node);
        }
        Ok((factors, port))
    }
}
