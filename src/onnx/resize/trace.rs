//! Follows the input's rows and columns through a graph, to learn which axes of each tensor grow with it.

use std::collections::HashMap;

use super::factor::{Axis, Factor, Size, fixed, follows_size, length, regrouped};
use crate::onnx::Flow;
use crate::onnx::infer::Facts;
use crate::onnx::proto::Node;
use crate::onnx::shapes::{self, BROADCASTING, SAME_AS_INPUT, among};

/// Operators that turn a grid into a finer or a coarser one, or keep it.
const WINDOWS: &str =
    "AveragePool Conv ConvInteger ConvTranspose DepthToSpace MaxPool Resize Slice SpaceToDepth Split Upsample";
/// No head has more grids.
const MOST_JOINED: usize = 64;

pub(super) struct Trace<'a> {
    pub flow: &'a Flow<'a>,
    pub facts: &'a Facts,
    /// The size at which `facts` hold.
    pub size: Size,
    /// The tensors that have an axis which grows with the input.
    axes: HashMap<&'a str, Vec<Axis>>,
}

impl<'a> Trace<'a> {
    pub fn new(flow: &'a Flow<'a>, facts: &'a Facts, size: Size, input: &'a str, axes: Vec<Axis>) -> Self {
        Self { flow, facts, size, axes: HashMap::from([(input, axes)]) }
    }

    pub fn grows(&self, name: &str) -> bool {
        self.axes.contains_key(name)
    }

    pub fn axes(&self, name: &str) -> Option<Vec<Axis>> {
        let all_fixed = || Some(self.facts.shape(name)?.iter().copied().map(fixed).collect());
        self.axes.get(name).cloned().or_else(all_fixed)
    }

    /// The shape that a tensor will have when the input has this `size`.
    pub fn shape_at(&self, name: &str, size: Size) -> Option<Vec<i64>> {
        Some(self.axes(name)?.iter().map(|axis| length(axis, size)).collect())
    }

    /// The factors of every tensor that grows.
    pub fn factors(&self) -> impl Iterator<Item = &Factor> {
        self.axes.values().flatten().flatten()
    }

    pub fn largest_stride(&self) -> i64 {
        let stride = |factor: &Factor| if let Factor::Cells { stride, .. } = factor { *stride } else { 1 };
        self.factors().map(stride).max().unwrap_or(1)
    }

    /// Takes in the next node. `None` if its results at another size cannot be foreseen.
    pub fn follow(&mut self, node: &'a Node) -> Option<()> {
        if node.data_reads().iter().any(|name| self.grows(name)) {
            for name in node.output.iter().filter(|name| !name.is_empty()) {
                let axes = self.result(node, self.facts.shape(name).filter(|shape| !shape.contains(&0))?)?;
                if axes.iter().any(|axis| follows_size(axis)) {
                    self.axes.insert(name, axes);
                }
            }
        }
        Some(())
    }

    /// The axes of the one of `node`'s results that has this `shape`.
    fn result(&self, node: &Node, shape: &[i64]) -> Option<Vec<Axis>> {
        let operand = |index| self.axes(node.source(index));
        let mut axes = operand(0)?;
        let axis_or = |default| shapes::axis(node.int("axis").unwrap_or(default), axes.len());
        let alone = node.input.iter().skip(1).all(|name| !self.grows(name));
        let result = match node.op() {
            op if among(op, BROADCASTING) => {
                let growing = node.input.iter().filter_map(|name| self.axes.get(name.as_str()));
                broadcast(growing.map(Vec::as_slice), shape)?
            }
            "MatMul" => {
                let other = operand(1)?;
                let ((outer, [rows, inner]), (other_outer, [other_inner, columns])) =
                    (axes.split_last_chunk()?, other.split_last_chunk()?);
                let outer = broadcast([outer, other_outer], shape.split_last_chunk::<2>()?.0)?;
                (inner == other_inner).then(|| [outer, vec![rows.clone(), columns.clone()]].concat())?
            }
            "Concat" => self.joined(node, axis_or(0)?, shape)?,
            "GatherElements" if self.flow.is_live(node.source(1)) => operand(1)?,
            _ if !alone => return None,
            "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" => regrouped(&axes, shape, self.size)?,
            "Transpose" => shapes::permutation(node, self.facts)?.iter().map(|&at| axes[at].clone()).collect(),
            "Gather" if !follows_size(&axes[axis_or(0)?]) => {
                [&axes[..axis_or(0)?], &operand(1)?, &axes[axis_or(0)? + 1..]].concat()
            }
            "TopK" => {
                let at = axis_or(-1)?;
                axes[at] = fixed(*shape.get(at)?);
                axes
            }
            "GlobalAveragePool" | "GlobalMaxPool" => shape.iter().copied().map(fixed).collect(),
            op if op.starts_with("Reduce") || among(op, "ArgMax ArgMin") => {
                shapes::reduced(node, self.facts, &axes, Axis::new())?
            }
            op if op.starts_with("Conv") && follows_size(axes.get(1)?) => return None,
            op if among(op, WINDOWS) => {
                let each = axes.into_iter().zip(shape);
                each.map(|(axis, &length)| self.rescaled(axis, length)).collect::<Option<_>>()?
            }
            // Its other two results are single numbers.
            "DynamicQuantizeLinear" => axes.into_iter().take(shape.len()).collect(),
            // A scatter's indices name the cells of one size.
            op if among(op, SAME_AS_INPUT) && !op.starts_with("Scatter") => axes,
            _ => return None,
        };
        result.iter().map(|axis| length(axis, self.size)).eq(shape.iter().copied()).then_some(result)
    }

    /// What is left of `axis` by an operator that gives it the length `after`.
    fn rescaled(&self, axis: Axis, after: i64) -> Option<Axis> {
        match axis[..] {
            _ if length(&axis, self.size) == after => Some(axis),
            // A grid of one cell would not show how its constants go on.
            [Factor::Cells { along, .. }] if after > 1 && self.size[along] % after == 0 => {
                Some(vec![Factor::Cells { along, stride: self.size[along] / after }])
            }
            _ => (!follows_size(&axis)).then(|| fixed(after)),
        }
    }

    /// The axes of a `Concat` along the axis `at`.
    fn joined(&self, node: &Node, at: usize, shape: &[i64]) -> Option<Vec<Axis>> {
        let mut operands: Vec<_> = node.input.iter().map(|name| self.axes(name)).collect::<Option<_>>()?;
        let parts: Vec<Axis> =
            operands.iter_mut().map(|axes| axes.get_mut(at).map(std::mem::take)).collect::<Option<_>>()?;
        let mut axes = operands.pop().filter(|last| operands.iter().all(|other| other == last))?;
        let is_nested = parts.iter().flatten().any(|factor| matches!(factor, Factor::Joined(_)));
        axes[at] = match parts.iter().any(|part| follows_size(part)) {
            true if is_nested || parts.len() > MOST_JOINED => return None,
            true => vec![Factor::Joined(parts.into())],
            false => fixed(*shape.get(at)?),
        };
        Some(axes)
    }
}

/// The axes of a result of this `shape`, to which the `operands` are broadcast. `None` where they disagree.
fn broadcast<'a>(operands: impl IntoIterator<Item = &'a [Axis]>, shape: &[i64]) -> Option<Vec<Axis>> {
    let mut result = vec![Axis::new(); shape.len()];
    for axes in operands {
        for (joint, own) in result.iter_mut().rev().zip(axes.iter().rev()).filter(|(_, own)| !own.is_empty()) {
            if !joint.is_empty() && joint != own {
                return None;
            }
            joint.clone_from(own);
        }
    }
    let complete = |(axis, &length): (Axis, &i64)| if axis.is_empty() { fixed(length) } else { axis };
    Some(result.into_iter().zip(shape).map(complete).collect())
}
