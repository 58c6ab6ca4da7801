//! Fixes a graph's batch axis at 1, or opens that of a graph that was traced with one frame.

use super::flow::Flow;
use super::infer::Facts;
use super::proto::{Attribute, GraphProto, Node, Tensor, ValueInfo};
use super::{Graph, has_open_batch, prune};
use crate::{Error, Result};

impl Graph {
    /// Fixes a dynamic first axis of each input at 1. A fixed batch is left as it is.
    pub fn single(&self) -> Self {
        let mut single = self.clone();
        let graph = &mut single.0.graph;
        if graph.input.iter().any(has_open_batch) {
            graph.input.iter_mut().filter(|input| has_open_batch(input)).for_each(|input| set_batch(input, Some(1)));
            let facts = Facts::infer(graph, 1);
            for output in graph.output.iter_mut().filter(|output| has_open_batch(output)) {
                set_batch(output, facts.shape(&output.name).and_then(|shape| shape.first().copied()));
            }
        }
        single
    }

    /// Makes the first axis of each input and output dynamic. The error says why that cannot be.
    /// The caller still checks a batch against single frames.
    pub fn batchable(&self) -> Result<Self> {
        let refuse = |why: String| Err(Error::Invalid(format!("{why}; export it with a dynamic batch")));
        let (source, flow) = (&self.0.graph, self.flow());
        if flow.contains("DynamicQuantizeLinear") {
            return Err(Error::Invalid("dynamic quantisation would let the frames of a batch alter each other".into()));
        }
        // Exporters trace it with one frame even under a dynamic batch, and no seeded picture has boxes to show that.
        if flow.contains("NonMaxSuppression") {
            return Err(Error::Invalid(
                "the graph holds an NMS, which may serve only the first frame; export it without NMS".into(),
            ));
        }
        if source.input.iter().all(has_open_batch) {
            return Ok(self.clone());
        }
        let one = Facts::infer(source, 1);
        let ends = || source.input.iter().chain(&source.output).map(|info| info.name.as_str());
        if let Some(name) = ends().find(|name| one.shape(name).and_then(<[i64]>::first) != Some(&1)) {
            return refuse(format!("the first axis of `{name}` is not a batch of 1"));
        }

        let mut graph = GraphProto { node: Vec::new(), value_info: Vec::new(), ..source.clone() };
        for node in &source.node {
            let opened = flow.is_live(node.source(0)).then(|| open(node, &flow, &one, &mut graph)).flatten();
            graph.node.push(opened.unwrap_or_else(|| node.clone()));
        }
        graph.input.iter_mut().chain(&mut graph.output).for_each(|info| set_batch(info, None));
        prune(&mut graph);

        let three = Facts::infer(&graph, 3);
        let follows =
            |name: &str| one.shape(name).zip(three.shape(name)).is_some_and(|(a, b)| [&[3], &a[1..]].concat() == b);
        if let Some(name) = ends().find(|name| !follows(name)) {
            let stuck = graph.node.iter().find(|node| three.shape(node.result()).is_none());
            let place = stuck.map_or(format!("`{name}`"), |node| format!("the {} `{}`", node.op_type, node.result()));
            return refuse(format!("the graph was traced with one frame, and {place} takes no more"));
        }
        Ok(Self(super::ModelProto { graph, ..self.0.clone() }))
    }
}

fn set_batch(info: &mut ValueInfo, batch: Option<i64>) {
    if let Some(mut dims) = info.dims().filter(|dims| !dims.is_empty()) {
        dims[0] = batch;
        info.set_dims(&dims);
    }
}

/// The node without its built-in batch of 1, if it has one. What else that needs is added to `graph`.
fn open(node: &Node, flow: &Flow<'_>, facts: &Facts, graph: &mut GraphProto) -> Option<Node> {
    let (before, after) = (facts.shape(node.source(0))?, facts.shape(node.result())?);
    let extra = format!("{}/batched", node.result());
    match node.op() {
        "Reshape" if !flow.is_live(node.source(1)) && !after.is_empty() && !after.contains(&0) => {
            let first = if before.first() == Some(&1) && after[0] == 1 { 0 } else { -1 };
            graph.initializer.push(Tensor::from_i64(&extra, &[&[first], &after[1..]].concat()));
            Some(Node::new("Reshape", &[node.source(0), &extra], node.result(), Vec::new()))
        }
        "Resize" if flow.constant(node.source(3)).is_some() && before.len() == after.len() => {
            let whole =
                |(before, after): (&i64, &i64)| (after.checked_rem(*before)? == 0).then(|| (after / before) as f32);
            let scales: Vec<f32> = before.iter().zip(after).map(whole).collect::<Option<_>>()?;
            graph.initializer.push(Tensor::from_f32(&extra, &[scales.len() as i64], scales));
            Some(Node { input: vec![node.source(0).into(), node.source(1).into(), extra], ..node.clone() })
        }
        // Ultralytics picks `index[arange(batch), chosen]`, and tracing one frame folds the `arange` away.
        "Gather" if node.int("axis").unwrap_or(0) == 0 && matches!(facts.shape(node.source(1))?, [1, _]) => {
            let flatten = flow.producer(node.source(0)).filter(|before| before.op() == "Flatten")?;
            if !matches!((facts.shape(flatten.source(0))?, before), ([1, _, 1], [_, 1])) {
                return None;
            }
            let target = format!("{extra}/shape");
            graph.initializer.push(Tensor::from_i64(&target, &[0, 0, 1]));
            graph.node.push(Node::new("Reshape", &[node.source(1), &target], &extra, Vec::new()));
            let axis = vec![Attribute::int("axis", 1)];
            Some(Node::new("GatherElements", &[flatten.source(0), &extra], node.result(), axis))
        }
        _ => None,
    }
}
