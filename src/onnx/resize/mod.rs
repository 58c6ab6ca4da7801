//! Rewrites a graph that was exported for one input size, so that it takes another.
//!
//! A convolutional network takes any size. An export only holds its size in the targets of reshapes, and in constants
//! with a value for each cell. Those are made anew, and a graph that depends on its size in any other way is refused.

mod factor;
mod grid;
mod rewrite;
mod trace;

use super::infer::Facts;
use super::proto::{Node, ValueInfo};
use super::{Graph, prune};
use crate::base::limits;
use crate::{Error, Result};
use factor::{Axis, Factor, fixed};
use rewrite::Rewriter;
use trace::Trace;

impl Graph {
    /// The graph for an `input` whose width and height, which are its axes `sides`, are `size`.
    /// The error says why that cannot be.
    pub fn resized(&self, input: &str, sides: [usize; 2], size: [u32; 2]) -> Result<Self> {
        let (source, flow, facts) = (&self.0.graph, self.flow(), Facts::infer(&self.0.graph, 1));
        limits::TENSOR_ELEMENTS.check(facts.largest().map_or(0, |(_, elements)| elements))?;
        let shape = facts.shape(input).ok_or_else(|| Error::Invalid("only some of its axes are fixed".into()))?;
        let (from, to) = (sides.map(|axis| shape[axis]), size.map(i64::from));
        let mut axes: Vec<Axis> = shape.iter().copied().map(fixed).collect();
        (0..2).for_each(|along| axes[sides[along]] = vec![Factor::Cells { along, stride: 1 }]);

        let mut trace = Trace::new(&flow, &facts, from, input, axes);
        source.node.iter().try_for_each(|node| trace.follow(node).ok_or_else(|| tied(node)))?;
        let stride = trace.largest_stride();
        if to.iter().any(|side| side % stride != 0) {
            return Err(Error::Invalid(format!("the width and height must be multiples of its stride, {stride}")));
        }

        let (mut resized, mut rewriter) = (self.clone(), Rewriter::new(&trace, to));
        resized.fix_input(input, &trace.shape_at(input, to).unwrap_or_default());
        let graph = &mut resized.0.graph;
        for (old, new) in source.node.iter().zip(&mut graph.node) {
            for (index, mut constant) in rewriter.new_inputs(old)? {
                constant.name = format!("{}/resized/{index}", old.result());
                new.input.get_mut(index).ok_or_else(|| tied(old))?.clone_from(&constant.name);
                graph.initializer.push(constant);
            }
        }
        graph.value_info.clear();
        graph.output.iter_mut().for_each(|output| *output = ValueInfo::new(&output.name, output.elem(), None));
        prune(graph);

        // Shapes that are worked out afresh must be the ones that the trace foresaw.
        let found = Facts::infer(graph, 1);
        let differs = |name: &String| flow.is_live(name) && found.shape(name) != trace.shape_at(name, to).as_deref();
        if let Some(node) = graph.node.iter().find(|node| node.output.iter().any(differs)) {
            return Err(tied(node));
        }
        // Ultralytics notes the height first.
        let notes = resized.0.metadata_props.iter_mut().filter(|entry| entry.key == "imgsz");
        notes.for_each(|entry| entry.value = format!("[{}, {}]", to[1], to[0]));
        Ok(resized)
    }
}

fn tied(node: &Node) -> Error {
    Error::Invalid(format!("the {} `{}` cannot be carried over to that size", node.op_type, node.result()))
}
