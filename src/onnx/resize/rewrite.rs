//! Makes the constants that a node needs at the new size, and refuses those that cannot be made.

use std::collections::HashSet;

use super::factor::{Axis, Factor, Size, follows_size, length};
use super::trace::Trace;
use super::{grid, tied};
use crate::base::limits;
use crate::onnx::proto::{Node, Tensor};
use crate::onnx::shapes::{self, BROADCASTING, among};
use crate::{Error, Result};

pub(super) struct Rewriter<'a> {
    trace: &'a Trace<'a>,
    to: Size,
    /// The results of shape arithmetic, which follow the size by themselves.
    measured: HashSet<&'a str>,
    /// Numbers that would be wrong at the new size: a side that changes, and the number of cells in all grids.
    outdated: HashSet<i64>,
    grid_values: i64,
}

impl<'a> Rewriter<'a> {
    pub fn new(trace: &'a Trace<'a>, to: Size) -> Self {
        let sides = trace.size.into_iter().zip(to).filter(|(old, new)| old != new).map(|(old, _)| old);
        let lists = trace.factors().filter(|factor| matches!(factor, Factor::Joined(_)));
        let outdated = sides.chain(lists.map(|list| list.length(trace.size))).collect();
        Self { trace, to, measured: HashSet::new(), outdated, grid_values: 0 }
    }

    /// Takes in the next node, and gives the inputs of it that must be replaced, each with its index.
    pub fn new_inputs(&mut self, node: &'a Node) -> Result<Vec<(usize, Tensor)>> {
        let trace = self.trace;
        if !trace.flow.is_live(node.result()) {
            if node.op() == "Shape" || node.input.iter().any(|name| self.measured.contains(name.as_str())) {
                self.measured.extend(node.output.iter().map(String::as_str));
            }
            return Ok(Vec::new());
        }
        self.check_numbers(node)?;
        let shape = trace.shape_at(node.result(), self.to).ok_or_else(|| tied(node))?;
        match node.op() {
            "TopK" => self.check_enough_boxes(node, &shape).map(|()| Vec::new()),
            _ if !trace.grows(node.result()) => Ok(Vec::new()),
            // The first axis is left open, since the batch may be.
            "Reshape" => Ok(vec![(1, Tensor::from_i64("", &[&[-1], &shape[1..]].concat()))]),
            "Resize" if trace.flow.constant(node.source(3)).is_some() => Ok(vec![(3, Tensor::from_i64("", &shape))]),
            op if among(op, BROADCASTING) => {
                let grids = (0..node.input.len()).filter_map(|index| Some((index, self.grid_axes(node, index)?)));
                let grids: Vec<_> = grids.collect();
                grids.into_iter().map(|(index, axes)| Ok((index, self.regrid(node, index, &axes)?))).collect()
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Refuses arithmetic with a number that stands for the old size, as when boxes are clipped or made fractions.
    fn check_numbers(&self, node: &Node) -> Result<()> {
        let clips = among(node.op(), "Clip Min");
        if !clips && !among(node.op(), BROADCASTING) {
            return Ok(());
        }
        let constants = node.input.iter().filter(|name| !self.measured.contains(name.as_str()));
        let operands = constants.filter_map(|name| self.trace.facts.values(name)).flatten().copied();
        let mut numbers = operands.chain(node.attribute.iter().filter_map(|own| own.f.map(f64::from)));
        let is_size = |size: f64| size.fract() == 0.0 && self.outdated.contains(&(size as i64));
        // It may have been rounded to fp16.
        let is_reciprocal = |number: f64| {
            let size = number.recip().round();
            is_size(size) && (number * size - 1.0).abs() < 1e-3
        };
        match numbers.find(|&number| is_size(number) || (clips && is_size(number + 1.0)) || is_reciprocal(number)) {
            None => Ok(()),
            Some(number) => Err(Error::Invalid(format!(
                "the {} `{}` computes with {}, which belongs to the old size",
                node.op_type,
                node.result(),
                number as f32
            ))),
        }
    }

    /// Refuses a `TopK`, whose result has the shape `kept`, that would have too little to choose from.
    fn check_enough_boxes(&self, node: &Node, kept: &[i64]) -> Result<()> {
        let offered = self.trace.shape_at(node.source(0), self.to).unwrap_or_default();
        let axis = shapes::axis(node.int("axis").unwrap_or(-1), offered.len());
        match axis.and_then(|axis| Some((*kept.get(axis)?, offered[axis]))).ok_or_else(|| tied(node))? {
            (kept, offered) if kept > offered => {
                Err(Error::Invalid(format!("it keeps its {kept} best boxes, and would have only {offered}")))
            }
            _ => Ok(()),
        }
    }

    /// The axes of the input `index`, if that has a value for each cell and does not follow the size by itself.
    fn grid_axes(&self, node: &Node, index: usize) -> Option<Vec<Axis>> {
        let operand = node.source(index);
        let (axes, shape) = (self.trace.axes(node.result())?, self.trace.facts.shape(operand)?);
        let last = axes.get(axes.len().checked_sub(shape.len())?..)?.iter().zip(shape);
        let own: Vec<_> = last.map(|(axis, &length)| if length == 1 { Axis::new() } else { axis.clone() }).collect();
        let follows_by_itself = self.trace.grows(operand) || self.measured.contains(operand);
        (!follows_by_itself && own.iter().any(|axis| follows_size(axis))).then_some(own)
    }

    /// The input `index`, which has these `axes`, at the new size.
    fn regrid(&mut self, node: &Node, index: usize, axes: &[Axis]) -> Result<Tensor> {
        let (operand, factors, from) = (node.source(index), axes.concat(), self.trace.size);
        let values = length(&factors, from).max(length(&factors, self.to));
        self.grid_values = self.grid_values.saturating_add(values);
        limits::GRID_VALUES.check(self.grid_values)?;
        let shape: Vec<i64> = axes.iter().map(|axis| length(axis, self.to)).collect();
        let made = self.trace.flow.constant(operand).and_then(|old| {
            let values = grid::regridded(&old.floats()?, &factors, from, self.to)?;
            Tensor::from_f32("", &shape, values).converted("", old.data_type)
        });
        made.ok_or_else(|| Error::Invalid(format!("{}, since `{operand}` is no regular grid", tied(node))))
    }
}
