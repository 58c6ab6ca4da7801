//! Turns TFLite's operators into ONNX nodes in float, one after the other.

use std::collections::HashMap;

use super::codes::Code::{self, *};
use super::schema::{Kind, Operator, Subgraph, Tensor};
use super::value::{PICTURE, Value, ordered, plain};
use crate::base::limits;
use crate::onnx::builder::{Builder, INPUT};
use crate::onnx::parts::volume;
use crate::onnx::proto::{Attribute, elem};
use crate::{Error, Result};

pub(super) struct Converter<'a> {
    pub network: &'a Subgraph<'a>,
    pub graph: Builder,
    /// The results so far, by the index of their tensor.
    values: HashMap<i64, Value>,
    producers: HashMap<i64, &'a Operator<'a>>,
    /// The constants that a `DEQUANTIZE` widens, by the index of its result.
    widened: HashMap<i64, &'a Tensor<'a>>,
    /// The size of the constants in the graph.
    bytes: usize,
}

pub(super) fn invalid<T>(problem: impl Into<String>) -> Result<T> {
    Err(Error::Invalid(problem.into()))
}

/// Refuses a shape that is empty or over a limit.
pub(super) fn check_shape(shape: &[i64]) -> Result<()> {
    limits::AXES.check(shape.len())?;
    if shape.iter().any(|&dim| dim < 1) {
        return invalid(format!("a tensor of the shape {shape:?} is empty"));
    }
    limits::TENSOR_ELEMENTS.check(volume(shape).unwrap_or(i64::MAX))
}

impl<'a> Converter<'a> {
    pub(super) fn new(network: &'a Subgraph<'a>) -> Result<Self> {
        let input = Self::input(network)?;
        let sides = ordered(&input.shape, &input.order);
        let mut widened = HashMap::new();
        for operator in network.operators.iter().filter(|operator| operator.code == Some(DEQUANTIZE)) {
            let source = network.tensor(&operator.inputs, 0)?;
            widened.extend(operator.outputs.first().filter(|_| !source.data.is_empty()).map(|&index| (index, source)));
        }
        let (graph, values) =
            (Builder::new("tflite", [sides[0], sides[1], sides[2]]), [(network.inputs[0], input)].into());
        let mut converter = Self { network, graph, values, producers: HashMap::new(), widened, bytes: 0 };
        // Any number of operators may share one buffer, and each gets its own copy.
        let reads = network
            .operators
            .iter()
            .flat_map(|operator| (0..operator.inputs.len()).map(|place| (&operator.inputs, place)));
        let constants = reads.filter_map(|(inputs, place)| converter.constant(inputs, place).ok());
        converter.reserve(constants.map(Tensor::converted_bytes).sum())?;
        Ok(converter)
    }

    /// TensorFlow's converter puts the channels last, and PyTorch's leaves them first.
    fn input(network: &Subgraph<'_>) -> Result<Value> {
        let shape = network.tensor(&network.inputs, 0)?.shape.clone();
        let order = match (&shape[..], network.inputs.len()) {
            ([1, 1 | 3, (2..), (4..)], 1) => plain(&shape),
            ([1, (2..), (2..), (1..)], 1) => PICTURE.into(),
            (_, count) => {
                return invalid(format!(
                    "expected one input of [1, height, width, channels] or [1, channels, height, width], and found \
                     {count}, beginning with {shape:?}\n  export the model for one picture of a fixed size"
                ));
            }
        };
        Ok(Value { name: INPUT.into(), shape, order, kind: Kind::Real, per_frame: true })
    }

    /// Counts the bytes of constants that are about to be made.
    pub(super) fn reserve(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes;
        limits::MODEL_BYTES.check(self.bytes)
    }

    /// The tensor at `place` of `list`, or the constant that it is widened from.
    pub(super) fn constant(&self, list: &[i64], place: usize) -> Result<&'a Tensor<'a>> {
        let widened = list.get(place).and_then(|index| self.widened.get(index));
        widened.map_or_else(|| self.network.tensor(list, place), |tensor| Ok(*tensor))
    }

    /// The `count` whole numbers of a constant operand.
    pub(super) fn numbers(&self, operator: &Operator<'_>, place: usize, count: usize) -> Result<Vec<i64>> {
        match self.constant(&operator.inputs, place)?.ints()? {
            numbers if numbers.len() == count => Ok(numbers),
            numbers => invalid(format!("its operand {place} has {} numbers, and needs {count}", numbers.len())),
        }
    }

    /// The result of an earlier operator.
    pub(super) fn computed(&self, list: &[i64], place: usize) -> Option<&Value> {
        self.values.get(list.get(place)?)
    }

    /// The operator that computed the first operand of `operator`, if it is a `code`.
    pub(super) fn before(&self, operator: &Operator<'_>, code: Code) -> Option<&'a Operator<'a>> {
        self.producers.get(operator.inputs.first()?).copied().filter(|before| before.code == Some(code))
    }

    /// The tensor at `place` of `list`. A constant is added to the graph.
    pub(super) fn read(&mut self, list: &[i64], place: usize) -> Result<Value> {
        self.read_with_rank(list, place, 0)
    }

    /// As `read`, with new first axes up to `rank`.
    pub(super) fn read_with_rank(&mut self, list: &[i64], place: usize, rank: usize) -> Result<Value> {
        if let Some(value) = self.computed(list, place) {
            return Ok(value.clone().with_rank(rank));
        }
        let tensor = self.constant(list, place)?;
        let shape = [&vec![1; rank.saturating_sub(tensor.shape.len())], &tensor.shape[..]].concat();
        let order = plain(&shape);
        let name = self.store(tensor, &[&[1], &ordered(&shape, &order)[..]].concat())?;
        Ok(Value { name, shape, order, kind: tensor.kind(), per_frame: false })
    }

    /// Adds a constant to the graph, in the ONNX shape `dims`.
    pub(super) fn store(&mut self, tensor: &Tensor<'_>, dims: &[i64]) -> Result<String> {
        check_shape(&tensor.shape)?;
        Ok(match tensor.kind() {
            Kind::Real => self.graph.floats(dims, tensor.floats()?),
            Kind::Whole => self.graph.shaped_ints(dims, tensor.ints()?),
            Kind::Truth => {
                let numbers = self.graph.shaped_ints(dims, tensor.ints()?);
                self.cast(&numbers, Kind::Truth)
            }
        })
    }

    pub(super) fn cast(&mut self, name: &str, kind: Kind) -> String {
        let to = match kind {
            Kind::Real => elem::F32,
            Kind::Whole => elem::I64,
            Kind::Truth => elem::BOOL,
        };
        self.graph.node("Cast", &[name], vec![Attribute::int("to", to.into())])
    }

    /// The name of a tensor in float, with its axes in TFLite's order.
    pub(super) fn read_output(&mut self, list: &[i64], place: usize) -> Result<String> {
        let value = self.read(list, place)?.in_plain_order(&mut self.graph).for_each_frame(&mut self.graph);
        Ok(if value.kind == Kind::Real { value.name } else { self.cast(&value.name, Kind::Real) })
    }

    /// Converts the first `count` operators.
    pub(super) fn convert(&mut self, count: usize) -> Result<()> {
        let network = self.network;
        for (index, operator) in network.operators.iter().enumerate().take(count) {
            self.define(operator)
                .map_err(|error| Error::Invalid(format!("operator {index} ({}): {error}", operator.name())))?;
        }
        Ok(())
    }

    fn define(&mut self, operator: &'a Operator<'a>) -> Result<()> {
        if operator.outputs.first().is_some_and(|index| self.widened.contains_key(index)) {
            return Ok(());
        }
        for (place, value) in self.results(operator)?.into_iter().enumerate() {
            check_shape(&value.shape)?;
            let declared = &self.network.tensor(&operator.outputs, place)?.shape;
            if !declared.is_empty() && *declared != value.shape {
                return invalid(format!(
                    "its result has the shape {:?}, and the file says {declared:?}\n  export the model with fixed shapes",
                    value.shape
                ));
            }
            self.values.insert(operator.outputs[place], value);
            self.producers.insert(operator.outputs[place], operator);
        }
        Ok(())
    }

    fn results(&mut self, operator: &Operator<'a>) -> Result<Vec<Value>> {
        let code = operator.code.unwrap_or(CUSTOM);
        let value = match code {
            CONV_2D | DEPTHWISE_CONV_2D => self.convolution(operator)?,
            TRANSPOSE_CONV => self.transposed_convolution(operator)?,
            MAX_POOL_2D => self.pooling(operator, "MaxPool")?,
            AVERAGE_POOL_2D => self.pooling(operator, "AveragePool")?,
            RESIZE_NEAREST_NEIGHBOR => self.resize_nearest(operator)?,
            RESIZE_BILINEAR => self.resize_bilinear(operator)?,

            RESHAPE | SQUEEZE | EXPAND_DIMS => self.reshape(operator)?,
            TRANSPOSE => self.transpose(operator)?,
            CONCATENATION | PACK => self.join(operator)?,
            SPLIT | SPLIT_V | UNPACK => return self.split(operator),
            SLICE => self.slice(operator)?,
            STRIDED_SLICE => self.strided_slice(operator)?,
            PAD | PADV2 => self.pad(operator)?,
            TILE | BROADCAST_TO => self.tile(operator)?,
            SHAPE => self.shape(operator)?,

            GATHER => self.gather(operator)?,
            GATHER_ND => self.gather_nd(operator)?,
            TOPK_V2 => return self.top_k(operator),
            ARG_MAX => self.reduce(operator, "ArgMax")?,
            REDUCE_MAX => self.reduce(operator, "ReduceMax")?,
            REDUCE_MIN => self.reduce(operator, "ReduceMin")?,
            MEAN => self.reduce(operator, "ReduceMean")?,
            SUM => self.reduce(operator, "ReduceSum")?,

            BATCH_MATMUL => self.batch_matmul(operator)?,
            FULLY_CONNECTED => self.fully_connected(operator)?,
            QUANTIZE | DEQUANTIZE | RELU | RELU6 | RELU_N1_TO_1 => self.read(&operator.inputs, 0)?,
            NON_MAX_SUPPRESSION_V4 | NON_MAX_SUPPRESSION_V5 | WHERE => {
                return invalid(
                    "the graph picks its own boxes, in a way that is not supported\n  export the model without NMS",
                );
            }
            _ => self.elementwise(operator, code)?,
        };
        let fused = |place| operator.option::<i8>(place, 0);
        let activation = match code {
            ADD | SUB | MUL | DIV | FULLY_CONNECTED => fused(0)?,
            CONCATENATION if fused(1)? != 0 => fused(1)?,
            CONV_2D | TRANSPOSE_CONV => fused(3)?,
            DEPTHWISE_CONV_2D => fused(4)?,
            MAX_POOL_2D | AVERAGE_POOL_2D => fused(5)?,
            BATCH_MATMUL => 0,
            RELU => 1,
            RELU_N1_TO_1 => 2,
            RELU6 => 3,
            _ => return Ok(vec![value]),
        };
        let name = self.activate(&value.name, activation, self.network.tensor(&operator.outputs, 0)?)?;
        Ok(vec![Value { name, ..value }])
    }

    /// Applies a fused activation, and the range of a quantised result: most ReLU6s exist only as that range.
    fn activate(&mut self, x: &str, activation: i64, result: &Tensor<'_>) -> Result<String> {
        let [low, high] = match activation {
            0 => [f32::MIN, f32::MAX],
            1 => [0.0, f32::MAX],
            2 => [-1.0, 1.0],
            3 => [0.0, 6.0],
            _ => return invalid(format!("its fused activation {activation} is not supported")),
        };
        Ok(match (result.range(), activation) {
            (None, 0) => x.into(),
            (None, 1) => self.graph.op("Relu", &[x]),
            (range, _) => {
                let [least, most] = range.unwrap_or([low, high]);
                self.graph.clip(x, low.max(least), high.min(most))
            }
        })
    }
}
