//! The operators that read something which depends on the picture.

use std::rc::Rc;

use super::array::{Array, Budget, axis, broadcast, lengths, volume};
use super::fold::Levels;
use super::network::{Affine, Network, Planes};
use super::proto::{self, NodeDef};
use super::refusal::{Result, damaged, unsupported};
use super::shapes::{self, RESHAPING, SLICING, argument};
use crate::onnx::among;

const ARITHMETIC: &str = "Add AddV2 BiasAdd Sub Mul RealDiv Div";

/// What a node gives for a batch of one frame.
#[derive(Clone)]
pub(super) enum Value {
    Constant(Array),
    /// The picture, while its height and width are open. They are taken for 1.
    Frame(Planes),
    /// The elements of feature maps in NHWC order, one map after the other, in the shape `dims`.
    Features {
        maps: Rc<[Planes]>,
        dims: Vec<usize>,
    },
    /// Arithmetic on what is no longer a feature map, as in the post-processing. Only its shape is followed.
    Opaque(Vec<usize>),
}

impl Value {
    pub(super) fn of(planes: Planes) -> Result<Self> {
        if volume(&planes.shape)? == 0 {
            return damaged(format!("its result has the shape {:?}", planes.shape));
        }
        Ok(Self::Features { dims: [&[1], &planes.shape[..]].concat(), maps: Rc::new([planes]) })
    }

    pub(super) fn dims(&self) -> Result<&[usize]> {
        match self {
            Self::Constant(array) => Ok(array.dims()),
            Self::Features { dims, .. } | Self::Opaque(dims) => Ok(dims),
            Self::Frame(_) => unsupported("it reads the picture before that is resized to a fixed size"),
        }
    }

    pub(super) fn constant(&self) -> Result<&Array> {
        match self {
            Self::Constant(array) => Ok(array),
            _ => unsupported("an input that must be constant depends on the picture"),
        }
    }

    /// The one feature map that this is, in any shape.
    fn only_map(&self) -> Option<&Planes> {
        match self {
            Self::Frame(planes) => Some(planes),
            Self::Features { maps, .. } if maps.len() == 1 => maps.first(),
            _ => None,
        }
    }

    /// The one feature map that this is, in its own shape.
    fn planes(&self) -> Result<&Planes> {
        match (self.dims()?, self.only_map()) {
            ([1, shape @ ..], Some(planes)) if shape == planes.shape => Ok(planes),
            (dims, _) => unsupported(format!("its input of {dims:?} does not come straight from a supported layer")),
        }
    }

    /// The same shape, with other values.
    fn with(&self, planes: Planes) -> Self {
        match self {
            Self::Features { dims, .. } => Self::Features { maps: Rc::new([planes]), dims: dims.clone() },
            _ => Self::Frame(planes),
        }
    }
}

pub(super) fn constants(values: &[Value]) -> Result<Vec<&Array>> {
    values.iter().map(Value::constant).collect()
}

/// One node, with at least one input.
pub(super) struct Layer<'a, 'n> {
    pub node: &'a NodeDef,
    pub inputs: &'a [Value],
    /// Whether other nodes read the same feature map, so that this one cannot be folded into it.
    pub shares_input: bool,
    pub network: &'a mut Network<'n>,
    pub budget: &'a Budget,
}

impl Layer<'_, '_> {
    pub(super) fn convert(mut self) -> Result<Value> {
        let (node, op, inputs) = (self.node, self.node.op.as_str(), self.inputs);
        let (x, arguments) = (&inputs[0], || constants(&inputs[1..]));
        if node.text("data_format").is_some_and(|format| format != b"NHWC") {
            return unsupported("only the NHWC layout is supported");
        }
        match (op, x) {
            (_, Value::Frame(_)) if among(op, RESHAPING) && op != "Reshape" => Ok(x.clone()),
            _ if among(op, RESHAPING) || op == "Unpack" => {
                let dims = shapes::reshaped(node, x.dims()?, &arguments()?)?;
                Ok(match x {
                    Value::Features { maps, .. } => Value::Features { maps: maps.clone(), dims },
                    _ => Value::Opaque(dims),
                })
            }
            _ if among(op, SLICING) => Ok(Value::Opaque(shapes::sliced(node, x.dims()?, &arguments()?)?.1)),
            _ if among(op, ARITHMETIC) || op == "AddN" => self.arithmetic(),
            ("Cast", _) if node.data_type("DstT") == Some(proto::FLOAT) => Ok(x.clone()),
            ("Sigmoid", Value::Features { maps, .. }) if maps.len() == 1 => {
                Ok(x.with(self.network.apply(op, &[&maps[0]], maps[0].shape)?))
            }
            ("Sigmoid" | "Softmax", _) => Ok(Value::Opaque(x.dims()?.into())),
            ("ConcatV2", _) => self.concat(),
            ("Pack", _) => unsupported("only a stack of copies of one feature map is supported"),
            ("ResizeBilinear" | "ResizeNearestNeighbor", _) => self.resize(),
            _ => Value::of(self.on_planes()?),
        }
    }

    /// The operators that take one feature map, and constants.
    fn on_planes(&mut self) -> Result<Planes> {
        let (node, op, inputs) = (self.node, self.node.op.as_str(), self.inputs);
        let (x, arguments) = (|| inputs[0].planes(), || constants(&inputs[1..]));
        match op {
            "Conv2D" | "DepthwiseConv2dNative" => self.network.convolution(node, x()?, argument(&arguments()?, 0)?),
            "FusedBatchNorm" | "FusedBatchNormV2" | "FusedBatchNormV3" => self.batch_norm(x()?, &arguments()?),
            "MaxPool" | "AvgPool" => self.network.pool(node, x()?),
            "Relu" => self.network.apply(op, &[x()?], x()?.shape),
            "Relu6" => self.network.clip(x()?, 0.0, 6.0),
            "FakeQuantWithMinMaxVars" => {
                let levels = Levels::of(node, &arguments()?)?;
                self.network.clip(x()?, levels.low as f32, levels.high as f32)
            }
            "Pad" => match lengths(&argument(&arguments()?, 0)?.ints()?)?[..] {
                [0, 0, top, bottom, left, right, 0, 0] => self.network.pad(x()?, [top, left, bottom, right]),
                _ => unsupported("only the height and the width can be padded"),
            },
            "Mean" if argument(&arguments()?, 0)?.ints()? == [1, 2] && node.flag("keep_dims") == Some(true) => {
                self.network.apply("GlobalAveragePool", &[x()?], [1, 1, x()?.shape[2]])
            }
            _ => unsupported("this operator is not supported"),
        }
    }

    fn affine(&mut self, x: &Planes, step: impl Fn(usize) -> Affine) -> Result<Planes> {
        if self.shares_input && !x.is_picture() {
            return self.network.settled(x)?.then(self.budget, step);
        }
        x.then(self.budget, step)
    }

    fn batch_norm(&mut self, x: &Planes, arguments: &[&Array]) -> Result<Planes> {
        if self.node.flag("is_training") != Some(false) {
            return unsupported("it is in training mode");
        }
        let (&[scale, offset, mean, variance], true) =
            (arguments, arguments.iter().all(|array| array.len() == x.shape[2]))
        else {
            return damaged(format!("it lacks four numbers for each of {} channels", x.shape[2]));
        };
        let epsilon = f64::from(self.node.float("epsilon").unwrap_or(1e-4));
        self.affine(x, |at| {
            let gain = scale.get(at) / (variance.get(at) + epsilon).sqrt();
            Affine { gain, offset: offset.get(at) - mean.get(at) * gain }
        })
    }

    fn arithmetic(&mut self) -> Result<Value> {
        let op = match self.node.op.as_str() {
            op @ ("Sub" | "Mul") => op,
            "RealDiv" | "Div" => "Div",
            _ => "Add",
        };
        match self.inputs {
            [x, Value::Constant(constant)] => self.with_constant(op, x, constant),
            [Value::Constant(constant), x] if among(op, "Add Mul") => self.with_constant(op, x, constant),
            [first, others @ ..] => {
                let mut result = first.planes()?.clone();
                for other in others {
                    let dims = broadcast(&result.shape, &other.planes()?.shape)?;
                    result = self.network.apply(op, &[&result, other.planes()?], [dims[0], dims[1], dims[2]])?;
                }
                Value::of(result)
            }
            [] => damaged("it has no input"),
        }
    }

    fn with_constant(&mut self, op: &str, x: &Value, constant: &Array) -> Result<Value> {
        if let Some(planes) = x.only_map() {
            let channels = planes.shape[2];
            let own = x.dims().unwrap_or(&[1, 1, 1, channels]).to_vec();
            let by_channel = [own.last(), constant.dims().last(), Some(&constant.len())] == [Some(&channels); 3];
            if (constant.len() == 1 || by_channel) && constant.dims().len() <= own.len() {
                let step = |channel| match (op, constant.get(channel % constant.len())) {
                    ("Add", offset) => Affine { gain: 1.0, offset },
                    ("Sub", offset) => Affine { gain: 1.0, offset: -offset },
                    ("Mul", gain) => Affine { gain, offset: 0.0 },
                    (_, divisor) => Affine { gain: divisor.recip(), offset: 0.0 },
                };
                return Ok(x.with(self.affine(planes, step)?));
            }
        }
        let dims = broadcast(x.dims()?, constant.dims())?;
        self.budget.spend(constant.len())?;
        if op == "Mul" && dims.len() == x.dims()?.len() && constant.values().all(|value| value == 1.0) {
            return repeat(self.network, x, x.dims()?, dims);
        }
        volume(&dims).map(|_| Value::Opaque(dims))
    }

    fn concat(&mut self) -> Result<Value> {
        let (parts, index) = self.inputs.split_at(self.inputs.len() - 1);
        let shapes = parts.iter().map(Value::dims).collect::<Result<Vec<_>>>()?;
        let (along, dims) = shapes::joined(&shapes, index[0].constant()?.scalar()? as i64)?;
        // Along the first axis that is longer than 1, each part follows the one before.
        let is_in_sequence = dims[..along].iter().all(|&length| length == 1);
        match (parts, &dims[..]) {
            (_, &[1, height, width, channels]) if along == 3 => {
                let names = parts.iter().map(|part| Ok(self.network.write(part.planes()?)?.to_string()));
                let names = names.collect::<Result<Vec<_>>>()?;
                Value::of(Planes::tensor(self.network.onnx.concat(&names, 1), [height, width, channels]))
            }
            // The Object Detection API pads a picture to a multiple in this way.
            ([x, Value::Constant(zeros)], [1, _, _, _]) if along > 0 => {
                self.budget.spend(zeros.len())?;
                if zeros.values().any(|value| value != 0.0) {
                    return unsupported("only zeros can be joined to a feature map");
                }
                let mut pads = [0; 4];
                pads[1 + along] = zeros.dims()[along];
                Value::of(self.network.pad(x.planes()?, pads)?)
            }
            _ => {
                let mut all = Vec::new();
                for part in parts {
                    let (Value::Features { maps, .. }, true) = (part, is_in_sequence) else {
                        return Ok(Value::Opaque(dims));
                    };
                    self.budget.spend(maps.len() * size_of::<Planes>())?;
                    all.extend(maps.iter().cloned());
                }
                Ok(Value::Features { maps: all.into(), dims })
            }
        }
    }

    fn resize(&mut self) -> Result<Value> {
        let size = argument(&constants(&self.inputs[1..])?, 0)?.ints()?;
        let [height, width] = lengths(&size)?[..] else { return damaged(format!("it resizes to {size:?}")) };
        let (x, is_bilinear) = (&self.inputs[0], self.node.op == "ResizeBilinear");
        if let Some(picture) = x.only_map().filter(|planes| planes.is_picture() && is_bilinear) {
            return Value::of(picture.resized([height, width]));
        }
        let planes = x.planes()?;
        let [rows, columns, _] = planes.shape;
        if is_bilinear || height % rows + width % columns > 0 || self.node.flag("align_corners") == Some(true) {
            return unsupported("a feature map can only be resized by repeating each pixel alike");
        }
        Value::of(self.network.repeat(planes, [height / rows, width / columns])?)
    }
}

/// A `Pack` of `count` copies of `x`.
pub(super) fn stack_copies(network: &mut Network<'_>, node: &NodeDef, x: &Value, count: usize) -> Result<Value> {
    let own = x.dims()?;
    let (outer, inner) = own.split_at(axis(node.int("axis").unwrap_or(0), own.len() + 1)?);
    repeat(network, x, &[outer, &[1], inner].concat(), [outer, &[count], inner].concat())
}

/// `x` in the shape `before`, with axes of length 1 repeated to give `dims`. Feature pyramids upsample in this way.
fn repeat(network: &mut Network<'_>, x: &Value, before: &[usize], dims: Vec<usize>) -> Result<Value> {
    let (Some(mut planes), 1..) = (x.only_map().cloned(), volume(&dims)?) else {
        return Ok(Value::Opaque(dims));
    };
    for along in (0..dims.len()).rev().filter(|&along| before[along] != dims[along]) {
        let ([_, width, channels], block) = (planes.shape, dims[along + 1..].iter().product::<usize>());
        planes = match block {
            _ if block == channels => network.repeat(&planes, [1, dims[along]])?,
            _ if block == width * channels => network.repeat(&planes, [dims[along], 1])?,
            _ => return Ok(Value::Opaque(dims)),
        };
    }
    Ok(Value::Features { maps: Rc::new([planes]), dims })
}
