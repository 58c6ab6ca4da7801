//! Builds the fp32 graph of an imported model, node by node. Its batch axis is dynamic.

use super::Graph;
use super::proto::{Attribute, GraphProto, ModelProto, Node, Opset, Tensor, ValueInfo, elem};
use crate::Result;

/// The name of the image input of every imported model.
pub(crate) const INPUT: &str = "images";
/// The first operator set with `LayerNormalization`. TensorRT 8.6 and ONNX Runtime 1.13 read it.
const OPSET: i64 = 17;

/// How a window moves over a picture. Each pair is y, then x.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Window {
    pub kernel: [i64; 2],
    pub stride: [i64; 2],
    pub dilation: [i64; 2],
    /// Top, left, bottom, right.
    pub pads: [i64; 4],
}

impl Window {
    /// A square window with the same padding all round.
    pub(crate) fn square(kernel: i64, stride: i64, pad: i64) -> Self {
        Self { kernel: [kernel; 2], stride: [stride; 2], dilation: [1; 2], pads: [pad; 4] }
    }

    /// The rows and columns that a window covers.
    pub(crate) fn reach(&self, axis: usize) -> i64 {
        (self.kernel[axis] - 1) * self.dilation[axis] + 1
    }

    /// With TensorFlow's SAME padding for a picture of `size`. An odd pixel goes to the bottom and the right.
    pub(crate) fn padded_to_cover(mut self, size: [i64; 2]) -> Self {
        for (axis, side) in size.into_iter().enumerate() {
            let total = ((side - 1) / self.stride[axis] * self.stride[axis] + self.reach(axis) - side).max(0);
            (self.pads[axis], self.pads[axis + 2]) = (total / 2, total - total / 2);
        }
        self
    }

    /// The height and width of the result; 0 or less where the window does not fit.
    pub(crate) fn positions(&self, size: [i64; 2]) -> [i64; 2] {
        let padded = |axis: usize| size[axis] + self.pads[axis] + self.pads[axis + 2];
        [0, 1].map(|axis| (padded(axis) - self.reach(axis)).div_euclid(self.stride[axis]) + 1)
    }

    fn attributes(&self) -> Vec<Attribute> {
        let mut lists = vec![("kernel_shape", &self.kernel[..]), ("strides", &self.stride), ("pads", &self.pads)];
        lists.extend((self.dilation != [1; 2]).then_some(("dilations", &self.dilation[..])));
        lists.into_iter().map(|(name, values)| Attribute::int_list(name, values)).collect()
    }
}

/// The weights of a convolution, as `[filters, channels / groups, rows, columns]`, and a bias for each filter.
pub(crate) struct Filters {
    pub weights: Vec<f32>,
    pub bias: Vec<f32>,
    pub groups: i64,
}

impl Filters {
    /// Folds in a batch norm whose offset is already in `bias`.
    pub(crate) fn fold_batch_norm(&mut self, scale: &[f32], mean: &[f32], variance: &[f32]) {
        let each = (self.weights.len() / self.bias.len().max(1)).max(1);
        let norms = scale.iter().zip(mean).zip(variance);
        for ((filter, bias), ((scale, mean), variance)) in self.weights.chunks_mut(each).zip(&mut self.bias).zip(norms)
        {
            let gain = scale / (variance + 1e-5).sqrt();
            filter.iter_mut().for_each(|weight| *weight *= gain);
            *bias -= mean * gain;
        }
    }
}

/// Each method adds nodes and returns the name of their result.
pub(crate) struct Builder(GraphProto);

impl Builder {
    /// Starts with [`INPUT`], of `[channels, height, width]` for each frame.
    pub(crate) fn new(name: &str, shape: [i64; 3]) -> Self {
        let dims = [None, Some(shape[0]), Some(shape[1]), Some(shape[2])];
        let input = vec![ValueInfo::new(INPUT, elem::F32, Some(&dims))];
        Self(GraphProto { name: name.into(), input, ..GraphProto::default() })
    }

    pub(crate) fn floats(&mut self, dims: &[i64], values: Vec<f32>) -> String {
        let name = format!("weights_{}", self.0.initializer.len());
        self.0.initializer.push(Tensor::from_f32(&name, dims, values));
        name
    }

    pub(crate) fn ints(&mut self, values: &[i64]) -> String {
        self.shaped_ints(&[values.len() as i64], values.into())
    }

    pub(crate) fn shaped_ints(&mut self, dims: &[i64], values: Vec<i64>) -> String {
        let name = format!("indices_{}", self.0.initializer.len());
        self.0.initializer.push(Tensor::raw(&name, elem::I64, dims, values));
        name
    }

    pub(crate) fn node(&mut self, op: &str, inputs: &[&str], attributes: Vec<Attribute>) -> String {
        let name = format!("{op}_{}", self.0.node.len());
        self.0.node.push(Node::new(op, inputs, &name, attributes));
        name
    }

    pub(crate) fn op(&mut self, op: &str, inputs: &[&str]) -> String {
        self.node(op, inputs, Vec::new())
    }

    pub(crate) fn conv(&mut self, input: &str, filters: Filters, window: &Window) -> String {
        let (count, [rows, columns]) = (filters.bias.len() as i64, window.kernel);
        let depth = filters.weights.len() as i64 / (count * rows * columns).max(1);
        let weights = self.floats(&[count, depth, rows, columns], filters.weights);
        let bias = self.floats(&[count], filters.bias);
        let attributes = [window.attributes(), vec![Attribute::int("group", filters.groups)]].concat();
        self.node("Conv", &[input, &weights, &bias], attributes)
    }

    /// `MaxPool` or `AveragePool`. Padding takes no part in either.
    pub(crate) fn pool(&mut self, op: &str, input: &str, window: &Window) -> String {
        self.node(op, &[input], window.attributes())
    }

    /// Repeats each pixel `factor` times down and across.
    pub(crate) fn upsample(&mut self, input: &str, factor: [i64; 2]) -> String {
        let scales = self.floats(&[4], vec![1.0, 1.0, factor[0] as f32, factor[1] as f32]);
        let modes = [("mode", "nearest"), ("coordinate_transformation_mode", "asymmetric"), ("nearest_mode", "floor")];
        self.node("Resize", &[input, "", &scales], modes.map(|(name, mode)| Attribute::text(name, mode)).into())
    }

    pub(crate) fn clip(&mut self, input: &str, low: f32, high: f32) -> String {
        let [low, high] = [low, high].map(|bound| self.floats(&[], vec![bound]));
        self.op("Clip", &[input, &low, &high])
    }

    /// Gives each frame the shape `dims`.
    pub(crate) fn reshape(&mut self, input: &str, dims: &[i64]) -> String {
        let target = self.ints(&[&[0], dims].concat());
        self.op("Reshape", &[input, &target])
    }

    pub(crate) fn transpose(&mut self, input: &str, order: &[i64]) -> String {
        self.node("Transpose", &[input], vec![Attribute::int_list("perm", order)])
    }

    /// The channels `start..end`.
    pub(crate) fn channels(&mut self, input: &str, start: i64, end: i64) -> String {
        let [start, end, axis] = [start, end, 1].map(|value| self.ints(&[value]));
        self.op("Slice", &[input, &start, &end, &axis])
    }

    pub(crate) fn concat(&mut self, inputs: &[String], axis: i64) -> String {
        match inputs {
            [only] => only.clone(),
            _ => {
                let inputs: Vec<&str> = inputs.iter().map(String::as_str).collect();
                self.node("Concat", &inputs, vec![Attribute::int("axis", axis)])
            }
        }
    }

    /// The `count` largest values along `axis`, largest first, and their indices.
    pub(crate) fn top_k(&mut self, input: &str, count: i64, axis: i64) -> [String; 2] {
        let (count, values) = (self.ints(&[count]), format!("TopK_{}", self.0.node.len()));
        let mut node = Node::new("TopK", &[input, &count], &values, vec![Attribute::int("axis", axis)]);
        let indices = format!("{values}_indices");
        node.output.push(indices.clone());
        self.0.node.push(node);
        [values, indices]
    }

    /// Whether a tensor of the graph has this name.
    pub(crate) fn has(&self, name: &str) -> bool {
        let results = self.0.node.iter().flat_map(|node| &node.output);
        name == INPUT || results.chain(self.0.initializer.iter().map(|tensor| &tensor.name)).any(|own| own == name)
    }

    pub(crate) fn output(&mut self, value: &str, name: &str) {
        self.0.node.push(Node::new("Identity", &[value], name, Vec::new()));
        self.0.output.push(ValueInfo::new(name, elem::F32, None));
    }

    pub(crate) fn finish(mut self) -> Result<Graph> {
        super::prune(&mut self.0);
        let mut graph = Graph(ModelProto {
            ir_version: 8,
            producer_name: env!("CARGO_PKG_NAME").into(),
            opset_import: vec![Opset { domain: String::new(), version: OPSET }],
            graph: self.0,
            ..ModelProto::default()
        });
        graph.settle()?;
        Ok(graph)
    }
}
