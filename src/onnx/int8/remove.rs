//! Turns a Q/DQ graph, ours or another tool's, back into a float one.

use std::collections::HashMap;

use super::{DEQUANTIZE, QUANTIZE};
use crate::onnx::parts::volume;
use crate::onnx::proto::{Attribute, GraphProto, Node, Tensor, elem};
use crate::onnx::{Flow, Graph, prune, shapes};
use crate::{Error, Result};

impl Graph {
    /// The graph in float: each weight has the value that its integer stands for, and activations are no longer
    /// rounded. The error names a node that cannot be taken out. A graph with no Q/DQ nodes keeps its bytes.
    pub fn without_quantisation(&self) -> Result<Self> {
        if !self.is_quantised() {
            return Ok(self.clone());
        }
        let (flow, source) = (self.flow(), &self.0.graph);
        let mut graph = GraphProto { node: Vec::new(), ..source.clone() };
        let mut unrounded: HashMap<&str, String> = HashMap::new();
        for node in &source.node {
            let mut kept = match (node.op() == DEQUANTIZE).then(|| in_float(node, &flow)).flatten() {
                None => node.clone(),
                Some(Float::Weights(tensor)) => {
                    graph.initializer.push(*tensor);
                    continue;
                }
                Some(Float::Clipped { input, bounds }) => clip(input, node.result(), *bounds, self, &mut graph),
                Some(Float::Same(input)) if source.output.iter().any(|info| info.name == node.result()) => {
                    Node::new("Identity", &[input], node.result(), Vec::new())
                }
                Some(Float::Same(input)) => {
                    unrounded.insert(node.result(), unrounded.get(input).map_or(input, String::as_str).into());
                    continue;
                }
            };
            kept.rename_reads(&mut |name| {
                if let Some(original) = unrounded.get(name.as_str()) {
                    name.clone_from(original);
                }
            });
            graph.node.push(kept);
        }
        graph.value_info.retain(|info| !unrounded.contains_key(info.name.as_str()));
        prune(&mut graph);
        if let Some(node) = graph.node.iter().find(|node| [QUANTIZE, DEQUANTIZE].contains(&node.op())) {
            return Err(Error::Invalid(format!(
                "the {} `{}` cannot be turned back into float: it is neither a weight nor half of a Q/DQ pair, with \
                 fixed scales to 8 or 32 bits",
                node.op_type,
                node.result()
            )));
        }
        let mut float = self.clone();
        float.0.graph = graph;
        Ok(float)
    }
}

/// What takes the place of a `DequantizeLinear`.
enum Float<'a> {
    Weights(Box<Tensor>),
    /// The tensor that was quantised.
    Same(&'a str),
    /// The same, within the lowest and the highest value that the integers stand for.
    Clipped {
        input: &'a str,
        bounds: Box<[Tensor; 2]>,
    },
}

fn in_float<'a>(dequantize: &Node, flow: &Flow<'a>) -> Option<Float<'a>> {
    let coding = Coding::of(dequantize, flow)?;
    let typed = |name: &str, dims: &[i64], values| Tensor::from_f32(name, dims, values).converted(name, coding.float);
    let weights = |dims: &[i64], integers| typed(dequantize.result(), dims, coding.decode(dims, integers)?);
    let stored = flow.before_casts(dequantize.source(0));
    if let Some(tensor) = flow.constant(stored) {
        return weights(&tensor.dims, integers(tensor)?).map(|tensor| Float::Weights(tensor.into()));
    }
    let quantize = flow.producer(stored).filter(|node| node.op() == QUANTIZE)?;
    let (input, encoding) = (quantize.source(0), Coding::of(quantize, flow)?);
    if let Some(tensor) = flow.constant(flow.before_casts(input)) {
        return weights(&tensor.dims, encoding.encode(&tensor.dims, tensor.floats()?)?)
            .map(|tensor| Float::Weights(tensor.into()));
    }
    if (&encoding.scales, &encoding.zeros) != (&coding.scales, &coding.zeros) {
        return None;
    }
    // ONNX Runtime's and TFLite's quantisers delete a ReLU or ReLU6 whose work the saturation does.
    let [lowest, highest] = encoding.limits?;
    match (&coding.scales[..], &coding.zeros[..]) {
        (&[scale], &[zero]) if zero == lowest => {
            let bound = |end, value| typed(&format!("{}/{end}", dequantize.result()), &[], vec![value]);
            let bounds = Box::new([bound("low", 0.0)?, bound("high", (highest - zero) * scale)?]);
            Some(Float::Clipped { input, bounds })
        }
        _ => Some(Float::Same(input)),
    }
}

fn clip(input: &str, output: &str, bounds: [Tensor; 2], source: &Graph, graph: &mut GraphProto) -> Node {
    if source.opset() < 11 {
        let stated = ["min", "max"].into_iter().zip(bounds.iter().filter_map(Tensor::floats).flatten());
        return Node::new("Clip", &[input], output, stated.map(|(name, v)| Attribute::float(name, v)).collect());
    }
    let node = Node::new("Clip", &[input, &bounds[0].name, &bounds[1].name], output, Vec::new());
    graph.initializer.extend(bounds);
    node
}

/// How a Q or DQ node relates integers to floats: value = (integer - zero) * scale.
struct Coding {
    /// One for the whole tensor, or one for each index of `axis`.
    scales: Vec<f32>,
    zeros: Vec<f32>,
    axis: i64,
    /// The element type of the floats.
    float: i32,
    /// The lowest and the highest integer, if they have 8 bits.
    limits: Option<[f32; 2]>,
}

impl Coding {
    fn of(node: &Node, flow: &Flow<'_>) -> Option<Self> {
        let scale = flow.constant(flow.before_casts(node.source(1)))?;
        let scales = scale.floats().filter(|scales| !scales.is_empty())?;
        let (zeros, integer) = match node.source(2) {
            "" => (vec![0.0; scales.len()], node.int("output_dtype").map_or(elem::U8, |stated| stated as i32)),
            name => zero_points(name, scales.len(), flow)?,
        };
        let limits = match integer {
            elem::U8 => Some([0.0, 255.0]),
            elem::I8 => Some([-128.0, 127.0]),
            _ => None,
        };
        let float = cast_type(node.source(1), flow).unwrap_or(scale.data_type);
        let coding = Self { scales, zeros, axis: node.int("axis").unwrap_or(1), float, limits };
        (node.int("block_size").unwrap_or(0) == 0 && coding.zeros.len() == coding.scales.len()).then_some(coding)
    }

    /// Replaces each value of a tensor of shape `dims` with `convert(value, scale, zero)`.
    fn map(&self, dims: &[i64], mut values: Vec<f32>, convert: impl Fn(f32, f32, f32) -> f32) -> Option<Vec<f32>> {
        let mut run = values.len();
        if self.scales.len() > 1 {
            let axis = shapes::axis(self.axis, dims.len()).filter(|&at| dims[at] == self.scales.len() as i64)?;
            run = volume(&dims[axis + 1..])? as usize;
        }
        let channels = self.scales.iter().zip(&self.zeros).cycle();
        for (run, (&scale, &zero)) in values.chunks_mut(run.max(1)).zip(channels) {
            run.iter_mut().for_each(|value| *value = convert(*value, scale, zero));
        }
        (volume(dims)? == values.len() as i64).then_some(values)
    }

    fn encode(&self, dims: &[i64], values: Vec<f32>) -> Option<Vec<f32>> {
        let [lowest, highest] = self.limits?;
        self.map(dims, values, |value, scale, zero| ((value / scale).round_ties_even() + zero).clamp(lowest, highest))
    }

    fn decode(&self, dims: &[i64], integers: Vec<f32>) -> Option<Vec<f32>> {
        self.map(dims, integers, |integer, scale, zero| (integer - zero) * scale)
    }
}

/// The `count` zero points in the tensor `name`, and their element type. PyTorch may fill and cast them.
fn zero_points(name: &str, count: usize, flow: &Flow<'_>) -> Option<(Vec<f32>, i32)> {
    let stored = flow.before_casts(name);
    let (zeros, stored_type) = match flow.constant(stored) {
        Some(tensor) => (integers(tensor)?, tensor.data_type),
        None => {
            let fill = flow.producer(stored).filter(|node| node.op() == "ConstantOfShape")?;
            let value = fill.attr("value")?.t.as_deref()?;
            (vec![*integers(value)?.first()?; count], value.data_type)
        }
    };
    Some((zeros, cast_type(name, flow).unwrap_or(stored_type)))
}

/// The element type of a tensor that a `Cast` writes.
fn cast_type(name: &str, flow: &Flow<'_>) -> Option<i32> {
    flow.producer(name).filter(|node| node.op() == "Cast")?.int("to").map(|to| to as i32)
}

fn integers(tensor: &Tensor) -> Option<Vec<f32>> {
    let raw = tensor.raw_data.iter();
    Some(match (tensor.data_type, tensor.raw_data.is_empty()) {
        (elem::I8 | elem::U8, true) => tensor.int32_data.iter().map(|&value| value as f32).collect(),
        (elem::I8, false) => raw.map(|&byte| f32::from(byte as i8)).collect(),
        (elem::U8, false) => raw.map(|&byte| f32::from(byte)).collect(),
        _ => tensor.numbers()?.into_iter().map(|value| value as f32).collect(),
    })
}
