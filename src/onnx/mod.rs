//! An ONNX graph in memory, and the rewrites that the back ends ask for.

mod batch;
pub(crate) mod builder;
mod census;
mod companion;
mod facts;
mod flow;
mod grid_sample;
pub(crate) mod infer;
pub(crate) mod int8;
mod kernel_shape;
mod opset;
pub(crate) mod parts;
mod precision;
pub(crate) mod proto;
mod read;
mod resize;
mod shapes;
pub(crate) mod tensor;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use prost::Message;

use crate::base::limits;
use crate::{Error, Result};
pub(crate) use flow::Flow;
use infer::Facts;
use proto::{GraphProto, ModelProto, ValueInfo, elem};
pub(crate) use shapes::among;
use tensor::{DataType, Signature, TensorInfo};

/// An ONNX model that holds all of its weights, with its nodes in running order.
#[derive(Debug, Clone)]
pub(crate) struct Graph(pub ModelProto);

impl Graph {
    /// The same graph always gives the same bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.encode_to_vec()
    }

    pub fn signature(&self) -> Result<Signature> {
        let outputs = self.0.graph.output.iter().map(tensor_info).collect::<Result<_>>()?;
        Ok(Signature { inputs: self.inputs()?, outputs })
    }

    pub fn inputs(&self) -> Result<Vec<TensorInfo>> {
        self.0.graph.input.iter().map(tensor_info).collect()
    }

    /// The operators that are not ONNX's own, such as a user's plugins.
    pub fn custom_operators(&self) -> Vec<String> {
        let custom = self.0.graph.node.iter().filter(|node| {
            node.op().is_empty() || node.op_type.ends_with("_TRT") || node.attr("plugin_version").is_some()
        });
        custom.map(|node| node.op_type.clone()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn metadata(&self) -> BTreeMap<String, String> {
        self.0.metadata_props.iter().map(|entry| (entry.key.clone(), entry.value.clone())).collect()
    }

    /// Whether this graph holds the largest weight of `other`, as a copy or an export of it does.
    pub fn has_weights_of(&self, other: &Self) -> bool {
        let largest = other.0.graph.initializer.iter().max_by_key(|tensor| parts::volume(&tensor.dims));
        largest.is_some_and(|largest| self.0.graph.initializer.contains(largest))
    }

    pub fn flow(&self) -> Flow<'_> {
        Flow::new(&self.0.graph)
    }

    /// One line on the graph's size.
    pub fn summary(&self) -> String {
        let graph = &self.0.graph;
        let weights: i64 = graph.initializer.iter().filter_map(|tensor| parts::volume(&tensor.dims)).sum();
        format!("ONNX opset {}, {} nodes, {weights} weights", self.opset(), graph.node.len())
    }

    fn opset(&self) -> i64 {
        let standard = self.0.opset_import.iter().find(|opset| matches!(opset.domain.as_str(), "" | "ai.onnx"));
        standard.map_or(0, |opset| opset.version)
    }

    /// Gives every axis of an input but the first the length that it has in `shape`.
    pub fn fix_input(&mut self, name: &str, shape: &[i64]) {
        for input in self.0.graph.input.iter_mut().filter(|input| input.name == name) {
            let batch = input.dims().and_then(|dims| *dims.first()?);
            let dims: Vec<_> = [batch].into_iter().chain(shape.iter().skip(1).copied().map(Some)).collect();
            input.set_dims(&dims);
        }
    }

    /// A copy in which the input `name` has this `shape`.
    pub fn with_input_shape(&self, name: &str, shape: &[i64]) -> Self {
        let (mut fixed, dims) = (self.clone(), shape.iter().copied().map(Some).collect::<Vec<_>>());
        fixed.0.graph.input.iter_mut().filter(|input| input.name == name).for_each(|input| input.set_dims(&dims));
        fixed
    }

    /// Declares each output as it follows from the inputs, and checks the size of every tensor on the way.
    pub fn settle(&mut self) -> Result<()> {
        let graph = &mut self.0.graph;
        let facts = Facts::infer(graph, 1);
        if let Some((name, size)) = facts.largest() {
            limits::TENSOR_ELEMENTS.check(size).map_err(|error| Error::Invalid(format!("`{name}`: {error}")))?;
        }
        let batched = graph.input.iter().any(has_open_batch);
        for output in &mut graph.output {
            let known = facts.shape(&output.name).map(|shape| shape.iter().copied().map(Some).collect());
            let mut dims: Option<Vec<_>> = known.or_else(|| output.dims());
            if let Some([first @ Some(1), ..]) = dims.as_deref_mut().filter(|_| batched) {
                *first = None;
            }
            if facts.elem(&output.name) != elem::UNKNOWN {
                *output = ValueInfo::new(&output.name, facts.elem(&output.name), dims.as_deref());
            }
        }
        Ok(())
    }

    /// The first node that joins tensors whose shapes are known and do not fit together.
    pub fn misfit(&self) -> Option<&str> {
        let facts = Facts::infer(&self.0.graph, 1);
        let mut joins = self.0.graph.node.iter().filter(|node| among(node.op(), "Add Concat"));
        let known = |name: &String| facts.shape(name).is_some();
        joins.find(|node| node.input.iter().all(known) && !node.output.iter().all(known)).map(proto::Node::result)
    }

    /// Drops the outputs that are not in `wanted`, and all that only they need.
    pub fn keep_outputs(&mut self, wanted: &[&str]) {
        self.0.graph.output.retain(|output| wanted.contains(&output.name.as_str()));
        prune(&mut self.0.graph);
    }
}

fn has_open_batch(info: &ValueInfo) -> bool {
    info.dims().is_some_and(|dims| dims.first() == Some(&None))
}

/// Removes the nodes, weights and declarations that no output needs.
pub(crate) fn prune(graph: &mut GraphProto) {
    let mut needed: HashSet<String> = graph.output.iter().map(|output| output.name.clone()).collect();
    for node in graph.node.iter().rev() {
        if node.output.iter().any(|name| needed.contains(name)) {
            needed.extend(node.reads().into_iter().map(String::from));
        }
    }
    graph.node.retain(|node| node.output.iter().any(|name| needed.contains(name)));
    graph.initializer.retain(|tensor| needed.contains(&tensor.name));
    graph.value_info.retain(|info| needed.contains(&info.name));
}

fn tensor_info(info: &ValueInfo) -> Result<TensorInfo> {
    let data_type = match info.elem() {
        elem::F32 => DataType::F32,
        elem::F16 => DataType::F16,
        elem::U8 => DataType::U8,
        elem::I8 => DataType::I8,
        elem::I32 => DataType::I32,
        elem::I64 => DataType::I64,
        elem::BOOL => DataType::Bool,
        other => {
            return Err(Error::Invalid(format!(
                "`{}` has the ONNX element type {other}\n  inputs and outputs must be tensors of float32, float16, \
                 uint8, int8, int32, int64 or bool",
                info.name
            )));
        }
    };
    let shape = info.dims().unwrap_or_default().into_iter().map(|dim| dim.unwrap_or(-1)).collect();
    Ok(TensorInfo { name: info.name.clone(), data_type, shape })
}
