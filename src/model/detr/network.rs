//! DETR as a graph: a ResNet, a transformer over its last feature map, and a box and logits for each query.

use std::f32::consts::TAU;

use safetensors::{Dtype, SafeTensors};

use crate::base::limits;
use crate::onnx::Graph;
use crate::onnx::builder::{Builder, Filters, INPUT, Window};
use crate::onnx::proto::Attribute;
use crate::onnx::tensor::DataType;
use crate::{Error, Result};

const BACKBONE: &str = "model.backbone.conv_encoder.model";

/// `heads` is the number of attention heads in the encoder and in the decoder.
pub(super) fn build(tensors: &SafeTensors<'_>, heads: [i64; 2], [width, height]: [u32; 2]) -> Result<Graph> {
    let graph = Builder::new("detr", [3, height.into(), width.into()]);
    let mut net = DetrBuilder { tensors, graph, width: 0 };
    let features = net.backbone()?;
    let ([model_width, ..], weights) = net.tensor::<4>("model.input_projection.weight")?;
    let filters = Filters { weights, bias: net.vector("model.input_projection.bias", model_width)?, groups: 1 };
    net.width = model_width;
    if model_width % 4 != 0 || heads.iter().any(|&heads| heads < 1 || model_width % heads != 0) {
        return Err(Error::Invalid(format!(
            "a width of {model_width} cannot be shared among {heads:?} attention heads"
        )));
    }
    let projected = net.graph.conv(&features, filters, &Window::square(1, 1, 0));
    let [columns, rows] = [width, height].map(|side| i64::from(side.div_ceil(32)));
    let flat = net.graph.reshape(&projected, &[model_width, rows * columns]);
    let mut memory = net.graph.transpose(&flat, &[0, 2, 1]);
    limits::TENSOR_ELEMENTS.check(rows * columns * model_width)?;
    let places = net.graph.floats(&[1, rows * columns, model_width], sine_embedding(rows, columns, model_width));

    for layer in net.numbered("model.encoder.layers", "fc1.weight") {
        let placed = net.graph.op("Add", &[&memory, &places]);
        memory = net.attend(&format!("{layer}.self_attn"), &memory, [&placed, &placed, &memory], heads[0])?;
        memory = net.feed_forward(&layer, &memory)?;
    }

    let ([count, _], queries) = net.tensor("model.query_position_embeddings.weight")?;
    let queries = net.graph.floats(&[1, count, queries.len() as i64 / count], queries);
    let mut state = net.zeros_for_each_frame(count)?;
    let keys = net.graph.op("Add", &[&memory, &places]);
    for layer in net.numbered("model.decoder.layers", "fc1.weight") {
        let placed = net.graph.op("Add", &[&state, &queries]);
        state = net.attend(&format!("{layer}.self_attn"), &state, [&placed, &placed, &state], heads[1])?;
        let placed = net.graph.op("Add", &[&state, &queries]);
        state = net.attend(&format!("{layer}.encoder_attn"), &state, [&placed, &keys, &memory], heads[1])?;
        state = net.feed_forward(&layer, &state)?;
    }
    let state = net.layer_norm("model.decoder.layernorm", &state)?;

    let logits = net.linear("class_labels_classifier", &state, 1.0)?;
    net.graph.output(&logits, "logits");
    let mut boxes = state;
    for (layer, activation) in ["Relu", "Relu", "Sigmoid"].into_iter().enumerate() {
        let sum = net.linear(&format!("bbox_predictor.layers.{layer}"), &boxes, 1.0)?;
        boxes = net.graph.op(activation, &[&sum]);
    }
    net.graph.output(&boxes, "pred_boxes");
    net.graph.finish()
}

/// For each cell: sines and cosines of its row, then of its column, each counted from 1 and scaled to one turn.
fn sine_embedding(rows: i64, columns: i64, width: i64) -> Vec<f32> {
    let half = width / 2;
    let waves = move |place: i64, last: i64| {
        let turn = (place + 1) as f32 / (last as f32 + 1e-6) * TAU;
        (0..half).map(move |index| {
            let angle = turn / 10_000f32.powf((index / 2 * 2) as f32 / half as f32);
            if index % 2 == 0 { angle.sin() } else { angle.cos() }
        })
    };
    (0..rows * columns).flat_map(|cell| waves(cell / columns, rows).chain(waves(cell % columns, columns))).collect()
}

struct DetrBuilder<'a> {
    tensors: &'a SafeTensors<'a>,
    graph: Builder,
    /// The length of the transformer's vectors.
    width: i64,
}

impl DetrBuilder<'_> {
    fn has(&self, name: &str) -> bool {
        self.tensors.tensor(name).is_ok()
    }

    /// `prefix.0`, `prefix.1` and so on, as long as they have the tensor `member`.
    fn numbered(&self, prefix: &str, member: &str) -> Vec<String> {
        (0..)
            .map(|index| format!("{prefix}.{index}"))
            .take_while(|name| self.has(&format!("{name}.{member}")))
            .collect()
    }

    fn tensor<const RANK: usize>(&self, name: &str) -> Result<([i64; RANK], Vec<f32>)> {
        let invalid = |problem: String| {
            Error::Invalid(format!(
                "the tensor `{name}` {problem}: these are not the weights of DetrForObjectDetection with a ResNet"
            ))
        };
        let view = self.tensors.tensor(name).map_err(|_| invalid("is missing".into()))?;
        let shape = <[usize; RANK]>::try_from(view.shape()).ok().filter(|shape| !shape.contains(&0));
        let shape = shape.ok_or_else(|| invalid(format!("has the shape {:?}", view.shape())))?;
        let values = match view.dtype() {
            Dtype::F32 => DataType::F32.widen(view.data()),
            Dtype::F16 => DataType::F16.widen(view.data()),
            Dtype::BF16 => {
                view.data().as_chunks().0.iter().map(|&value| half::bf16::from_le_bytes(value).to_f32()).collect()
            }
            other => return Err(invalid(format!("has the type {other}"))),
        };
        Ok((shape.map(|dim| dim as i64), values))
    }

    fn vector(&self, name: &str, length: i64) -> Result<Vec<f32>> {
        match self.tensor(name)? {
            ([found], values) if found == length => Ok(values),
            ([found], _) => Err(Error::Invalid(format!("the tensor `{name}` has {found} values, and needs {length}"))),
        }
    }

    /// A convolution with its batch norm folded in.
    fn conv(&mut self, [conv, norm]: &[String; 2], input: &str, stride: i64) -> Result<String> {
        let ([count, _, size, _], weights) = self.tensor(&format!("{conv}.weight"))?;
        let part = |name| self.vector(&format!("{norm}.{name}"), count);
        let mut filters = Filters { weights, bias: part("bias")?, groups: 1 };
        filters.fold_batch_norm(&part("weight")?, &part("running_mean")?, &part("running_var")?);
        Ok(self.graph.conv(input, filters, &Window::square(size, stride, size / 2)))
    }

    /// A ResNet of any depth, under the names of `timm` or of `transformers` itself.
    fn backbone(&mut self) -> Result<String> {
        let timm = !self.has(&format!("{BACKBONE}.embedder.embedder.convolution.weight"));
        let names = |prefix: &str, of_timm: [&str; 2], own: &str| match timm {
            true => of_timm.map(|name| format!("{prefix}.{name}")),
            false => ["convolution", "normalization"].map(|name| format!("{prefix}.{own}.{name}")),
        };
        let stem = self.conv(&names(BACKBONE, ["conv1", "bn1"], "embedder.embedder"), INPUT, 2)?;
        let stem = self.graph.op("Relu", &[&stem]);
        let mut x = self.graph.pool("MaxPool", &stem, &Window::square(3, 2, 1));
        for stage in 0..4 {
            let blocks = match timm {
                true => self.numbered(&format!("{BACKBONE}.layer{}", stage + 1), "conv1.weight"),
                false => {
                    self.numbered(&format!("{BACKBONE}.encoder.stages.{stage}.layers"), "layer.0.convolution.weight")
                }
            };
            if blocks.is_empty() {
                return Err(Error::Invalid(format!("the backbone is not a ResNet: it has no stage {}", stage + 1)));
            }
            for (index, block) in blocks.iter().enumerate() {
                let stride = if stage > 0 && index == 0 { 2 } else { 1 };
                let step = |at: usize| {
                    names(block, [&format!("conv{}", at + 1), &format!("bn{}", at + 1)], &format!("layer.{at}"))
                };
                let steps = if self.has(&format!("{}.weight", step(2)[0])) { 3 } else { 2 };
                let mut y = x.clone();
                for at in 0..steps {
                    // The first 3x3 convolution takes the stride.
                    y = self.conv(&step(at), &y, if at + 2 == steps { stride } else { 1 })?;
                    if at + 1 < steps {
                        y = self.graph.op("Relu", &[&y]);
                    }
                }
                let shortcut = names(block, ["downsample.0", "downsample.1"], "shortcut");
                if self.has(&format!("{}.weight", shortcut[0])) {
                    x = self.conv(&shortcut, &x, stride)?;
                }
                let sum = self.graph.op("Add", &[&y, &x]);
                x = self.graph.op("Relu", &[&sum]);
            }
        }
        Ok(x)
    }

    /// `gain` times the linear layer `name`.
    fn linear(&mut self, name: &str, input: &str, gain: f32) -> Result<String> {
        let ([outputs, inputs], stored) = self.tensor(&format!("{name}.weight"))?;
        let mut weights = Vec::with_capacity(stored.len());
        for column in 0..inputs as usize {
            weights.extend(stored[column..].iter().step_by(inputs as usize).map(|weight| weight * gain));
        }
        let bias = self.vector(&format!("{name}.bias"), outputs)?.iter().map(|bias| bias * gain).collect();
        let (weights, bias) = (self.graph.floats(&[inputs, outputs], weights), self.graph.floats(&[outputs], bias));
        let product = self.graph.op("MatMul", &[input, &weights]);
        Ok(self.graph.op("Add", &[&product, &bias]))
    }

    fn layer_norm(&mut self, name: &str, input: &str) -> Result<String> {
        let (scale, bias) =
            (self.vector(&format!("{name}.weight"), self.width)?, self.vector(&format!("{name}.bias"), self.width)?);
        let [scale, bias] = [scale, bias].map(|values| self.graph.floats(&[self.width], values));
        Ok(self.graph.node("LayerNormalization", &[input, &scale, &bias], vec![Attribute::float("epsilon", 1e-5)]))
    }

    /// Attention of queries, keys and values, added to `state` and normalised.
    fn attend(&mut self, name: &str, state: &str, [queries, keys, values]: [&str; 3], heads: i64) -> Result<String> {
        let depth = self.width / heads;
        let mut project = |part: &str, input: &str, gain: f32, order: &[i64]| {
            let projected = self.linear(&format!("{name}.{part}_proj"), input, gain)?;
            let split = self.graph.reshape(&projected, &[0, heads, depth]);
            Ok::<_, Error>(self.graph.transpose(&split, order))
        };
        let queries = project("q", queries, (depth as f32).sqrt().recip(), &[0, 2, 1, 3])?;
        let (keys, values) = (project("k", keys, 1.0, &[0, 2, 3, 1])?, project("v", values, 1.0, &[0, 2, 1, 3])?);
        let likeness = self.graph.op("MatMul", &[&queries, &keys]);
        let shares = self.graph.op("Softmax", &[&likeness]);
        let mixed = self.graph.op("MatMul", &[&shares, &values]);
        let mixed = self.graph.transpose(&mixed, &[0, 2, 1, 3]);
        let joined = self.graph.reshape(&mixed, &[0, self.width]);
        let update = self.linear(&format!("{name}.out_proj"), &joined, 1.0)?;
        let sum = self.graph.op("Add", &[state, &update]);
        self.layer_norm(&format!("{name}_layer_norm"), &sum)
    }

    fn feed_forward(&mut self, layer: &str, state: &str) -> Result<String> {
        let hidden = self.linear(&format!("{layer}.fc1"), state, 1.0)?;
        let hidden = self.graph.op("Relu", &[&hidden]);
        let update = self.linear(&format!("{layer}.fc2"), &hidden, 1.0)?;
        let sum = self.graph.op("Add", &[state, &update]);
        self.layer_norm(&format!("{layer}.final_layer_norm"), &sum)
    }

    /// The decoder's first state. It has the real batch, since TensorRT fuses no attention that broadcasts.
    fn zeros_for_each_frame(&mut self, queries: i64) -> Result<String> {
        limits::TENSOR_ELEMENTS.check(queries * self.width)?;
        let (shape, first, rest) =
            (self.graph.op("Shape", &[INPUT]), self.graph.ints(&[0]), self.graph.ints(&[queries, self.width]));
        let batch = self.graph.op("Gather", &[&shape, &first]);
        let (target, zero) = (self.graph.concat(&[batch, rest], 0), self.graph.floats(&[1, 1, 1], vec![0.0]));
        Ok(self.graph.op("Expand", &[&zero, &target]))
    }
}
