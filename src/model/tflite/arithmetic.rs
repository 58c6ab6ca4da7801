//! The operators that work element by element, and matrix products.

use super::codes::Code::{self, *};
use super::converter::{Converter, check_shape, invalid};
use super::schema::{Kind, Operator};
use super::value::{Value, broadcast, common_order, plain};
use crate::Result;
use crate::onnx::proto::Attribute;

/// The ONNX operator that does the same, and the number of its operands.
fn twin(code: Code) -> Option<(&'static str, usize)> {
    Some(match code {
        ABS => ("Abs", 1),
        EXP => ("Exp", 1),
        FLOOR => ("Floor", 1),
        HARD_SWISH => ("HardSwish", 1),
        LOG => ("Log", 1),
        LOGICAL_NOT => ("Not", 1),
        LOGISTIC => ("Sigmoid", 1),
        NEG => ("Neg", 1),
        SIGN => ("Sign", 1),
        SQRT => ("Sqrt", 1),
        TANH => ("Tanh", 1),
        ADD => ("Add", 2),
        EQUAL => ("Equal", 2),
        GREATER => ("Greater", 2),
        GREATER_EQUAL => ("GreaterOrEqual", 2),
        LESS => ("Less", 2),
        LESS_EQUAL => ("LessOrEqual", 2),
        LOGICAL_AND => ("And", 2),
        LOGICAL_OR => ("Or", 2),
        MAXIMUM => ("Max", 2),
        MINIMUM => ("Min", 2),
        MUL => ("Mul", 2),
        POW => ("Pow", 2),
        PRELU => ("PRelu", 2),
        SUB => ("Sub", 2),
        SELECT | SELECT_V2 => ("Where", 3),
        _ => return None,
    })
}

impl Converter<'_> {
    /// The names of the first `count` operands in one order, and their result but for its name.
    fn operands(&mut self, inputs: &[i64], count: usize) -> Result<(Vec<String>, Value)> {
        let mut shapes = Vec::new();
        for place in 0..count {
            let stored = &self.constant(inputs, place)?.shape;
            shapes.push(&self.computed(inputs, place).map_or(stored, |value| &value.shape)[..]);
        }
        let shape = broadcast(&shapes)?;
        check_shape(&shape)?;
        let computed: Vec<_> = (0..count).filter_map(|place| self.computed(inputs, place)).collect();
        let order = common_order(computed.iter().copied(), &shape);
        let per_frame = computed.iter().any(|value| value.per_frame);
        // In TFLite's order, a constant broadcasts as it is.
        let as_stored = order == plain(&shape) && !computed.is_empty();
        let (mut names, mut kind) = (Vec::new(), Kind::Real);
        for place in 0..count {
            if as_stored && self.computed(inputs, place).is_none() {
                let tensor = self.constant(inputs, place)?;
                names.push(self.store(tensor, &tensor.shape)?);
                kind = tensor.kind();
            } else {
                let value = self.read_with_rank(inputs, place, shape.len())?.arranged(&mut self.graph, &order);
                names.push(value.name);
                kind = value.kind;
            }
        }
        Ok((names, Value { name: String::new(), shape, order, kind, per_frame }))
    }

    pub(super) fn elementwise(&mut self, operator: &Operator<'_>, code: Code) -> Result<Value> {
        let (op, count) = match (twin(code), code) {
            (Some(twin), _) => twin,
            (_, CAST | LEAKY_RELU | RELU_0_TO_1 | RSQRT | SOFTMAX | SQUARE) => ("", 1),
            (_, DIV | FLOOR_DIV | FLOOR_MOD | NOT_EQUAL | SQUARED_DIFFERENCE) => ("", 2),
            (_, ADD_N) => ("Sum", operator.inputs.len().max(1)),
            _ => {
                return invalid(
                    "it is not supported\n  export the model as ONNX from the framework that it was trained in",
                );
            }
        };
        let (names, mut result) = self.operands(&operator.inputs, count)?;
        let (names, declared): (Vec<&str>, _) =
            (names.iter().map(String::as_str).collect(), self.network.tensor(&operator.outputs, 0)?);
        if code == SELECT && self.network.tensor(&operator.inputs, 0)?.shape.len() == 1 && result.shape.len() > 1 {
            return invalid("it selects whole rows, which is not supported");
        }
        let (graph, x) = (&mut self.graph, names[0]);
        result.name = match code {
            CAST => {
                let is_quantised = self.network.tensor(&operator.inputs, 0)?.quantisation(0).is_some();
                if is_quantised || (declared.kind() == Kind::Real && !declared.is_float()) {
                    return invalid("it casts to or from a quantised or short integer, which is not supported");
                }
                if result.kind == declared.kind() { x.into() } else { self.cast(x, declared.kind()) }
            }
            DIV | FLOOR_DIV | FLOOR_MOD => self.divide(operator, code, [x, names[1]], result.kind)?,
            LEAKY_RELU => graph.node("LeakyRelu", &[x], vec![Attribute::float("alpha", operator.factor()?)]),
            RELU_0_TO_1 => graph.clip(x, 0.0, 1.0),
            SQUARE => graph.op("Mul", &[x, x]),
            SQUARED_DIFFERENCE => {
                let difference = graph.op("Sub", &names);
                graph.op("Mul", &[&difference, &difference])
            }
            NOT_EQUAL | RSQRT => {
                let [first, second] = if code == RSQRT { ["Sqrt", "Reciprocal"] } else { ["Equal", "Not"] };
                let between = graph.op(first, &names);
                graph.op(second, &[&between])
            }
            SOFTMAX => {
                result.name = x.into();
                if operator.factor()? != 1.0 {
                    let beta = graph.floats(&[], vec![operator.factor()?]);
                    result.name = graph.op("Mul", &[x, &beta]);
                }
                let axis = result.axis(-1)?;
                let axis = Attribute::int("axis", result.place(graph, axis));
                graph.node("Softmax", &[&result.name], vec![axis])
            }
            _ => graph.op(op, &names),
        };
        Ok(Value { kind: declared.kind(), ..result })
    }

    fn divide(&mut self, operator: &Operator<'_>, code: Code, [x, y]: [&str; 2], kind: Kind) -> Result<String> {
        // A whole number that is divided by 0 would end the process.
        let divisors = || self.constant(&operator.inputs, 1)?.ints();
        if kind != Kind::Real && !divisors().is_ok_and(|all| all.iter().all(|&divisor| divisor > 0)) {
            return invalid("it divides whole numbers by other than a constant above 0");
        }
        let graph = &mut self.graph;
        Ok(match (code, kind) {
            (DIV, _) => graph.op("Div", &[x, y]),
            (_, Kind::Real) => {
                let quotient = graph.op("Div", &[x, y]);
                let times = graph.op("Floor", &[&quotient]);
                if code == FLOOR_DIV {
                    return Ok(times);
                }
                let multiple = graph.op("Mul", &[&times, y]);
                graph.op("Sub", &[x, &multiple])
            }
            (FLOOR_MOD, _) => graph.op("Mod", &[x, y]),
            _ => {
                let rest = graph.op("Mod", &[x, y]);
                let multiple = graph.op("Sub", &[x, &rest]);
                graph.op("Div", &[&multiple, y])
            }
        })
    }

    /// The product of two stacks of matrices, each of which is first transposed if its flag is set.
    fn product(&mut self, factors: [(Value, bool); 2]) -> Result<Value> {
        let rank = factors.iter().map(|(value, _)| value.shape.len()).max().unwrap_or(0).max(2);
        let [a, b] = factors.map(|(value, flipped)| {
            let mut axes: Vec<usize> = (0..rank).collect();
            axes[rank - 2..].rotate_left(flipped.into());
            value.with_rank(rank).transposed(&axes)
        });
        if a.shape[rank - 1] != b.shape[rank - 2] {
            return invalid(format!("it cannot multiply {:?} by {:?}", a.shape, b.shape));
        }
        let mut shape = broadcast(&[&a.shape[..rank - 2], &b.shape[..rank - 2]])?;
        shape.extend([a.shape[rank - 2], b.shape[rank - 1]]);
        let order: Vec<usize> = (0..rank).filter(|&axis| axis >= rank - 2 || shape[axis] != 1).collect();
        let [a, b] = [a, b].map(|value| value.arranged(&mut self.graph, &order));
        let name = self.graph.op("MatMul", &[&a.name, &b.name]);
        Ok(Value { name, shape, per_frame: a.per_frame || b.per_frame, ..a })
    }

    pub(super) fn batch_matmul(&mut self, operator: &Operator<'_>) -> Result<Value> {
        let (a, b) = (self.read(&operator.inputs, 0)?, self.read(&operator.inputs, 1)?);
        self.product([(a, operator.flag(0)?), (b, operator.flag(1)?)])
    }

    /// Converters also spell out attention with this operator, so its weights need not be a constant.
    pub(super) fn fully_connected(&mut self, operator: &Operator<'_>) -> Result<Value> {
        let (mut x, weights) = (self.read(&operator.inputs, 0)?, self.read(&operator.inputs, 1)?);
        let elements: i64 = x.shape.iter().product();
        let (&[_, depth], 0) = (&weights.shape[..], operator.option::<i8>(1, 0)?) else {
            return invalid(format!("its weights {:?} are shuffled, or are not a matrix", weights.shape));
        };
        if elements % depth != 0 {
            return invalid(format!("its weights {:?} do not fit {:?}", weights.shape, x.shape));
        }
        if !operator.flag(2)? && x.shape != [elements / depth, depth] {
            x = x.reshaped(&mut self.graph, &[elements / depth, depth]);
        }
        let mut result = self.product([(x, false), (weights, true)])?;
        if operator.inputs.get(2).is_some_and(|&index| index >= 0) {
            let bias = self.constant(&operator.inputs, 2)?;
            if bias.shape[..] != result.shape[result.shape.len() - 1..] {
                return invalid(format!("its bias {:?} does not fit {:?}", bias.shape, result.shape));
            }
            let bias = self.graph.floats(&bias.shape, bias.floats()?);
            result.name = self.graph.op("Add", &[&result.name, &bias]);
        }
        Ok(result)
    }
}
