//! Computes the operators whose inputs are all constants: anchors, shapes, and spelt-out batch norms.

use super::array::{Array, Budget, Kind, Run, axis, broadcast, lengths};
use super::proto::{self, NodeDef};
use super::refusal::{Result, damaged, unsupported};
use super::shapes::{self, Cut, RESHAPING, SLICING, argument};
use crate::onnx::among;

/// The result number `output` of `node`.
pub(super) fn fold(node: &NodeDef, output: usize, inputs: &[&Array], budget: &Budget) -> Result<Array> {
    let (x, op) = (argument(inputs, 0)?, node.op.as_str());
    let map =
        |kind, function: &dyn Fn(f64) -> f64| Array::from_fn(x.dims().into(), kind, budget, |at| function(x.get(at)));
    if let Some(function) = unary(op) {
        return map(x.kind, &function);
    }
    if let Some(function) = binary(op) {
        let y = argument(inputs, 1)?;
        let dims = broadcast(x.dims(), y.dims())?;
        let (a, b) = (x.stretched(&dims, budget)?, y.stretched(&dims, budget)?);
        return Array::from_fn(dims, x.kind, budget, |at| function(a.get(at), b.get(at)));
    }
    match op {
        _ if among(op, RESHAPING) => x.reshaped(shapes::reshaped(node, x.dims(), &inputs[1..])?),
        _ if among(op, SLICING) => {
            let (cuts, dims) = shapes::sliced(node, x.dims(), &inputs[1..])?;
            slice(x, &cuts, dims, budget)
        }
        "Cast" => match node.data_type("DstT") {
            Some(proto::FLOAT) => map(Kind::Float, &|value| value),
            Some(proto::INT32 | proto::INT64) => map(Kind::Whole, &f64::trunc),
            _ => unsupported("only casts to float, int32 and int64 are supported"),
        },
        "FakeQuantWithMinMaxVars" => {
            let Levels { low, high, step } = Levels::of(node, &inputs[1..])?;
            map(Kind::Float, &|value| ((value.clamp(low, high) - low) / step + 0.5).floor() * step + low)
        }
        "Fill" => {
            let (filler, dims) = (argument(inputs, 1)?, lengths(&x.ints()?)?);
            let value = filler.scalar()?;
            Array::from_fn(dims, filler.kind, budget, |_| value)
        }
        "Range" => {
            let (start, end, step) = (x.scalar()?, argument(inputs, 1)?.scalar()?, argument(inputs, 2)?.scalar()?);
            let count = ((end - start) / step).ceil() as usize;
            Array::from_fn(vec![count], x.kind, budget, |at| start + at as f64 * step)
        }
        "Tile" | "Transpose" => rearrange(op, x, &argument(inputs, 1)?.ints()?, budget),
        "Unpack" => {
            let along = axis(node.int("axis").unwrap_or(0), x.dims().len())?;
            let part = share(x, along, output, x.dims()[along], budget)?;
            part.reshaped([&x.dims()[..along], &x.dims()[along + 1..]].concat())
        }
        "Split" => {
            let (whole, parts) = (argument(inputs, 1)?, node.int("num_split").unwrap_or(0).max(0));
            share(whole, axis(x.scalar()? as i64, whole.dims().len())?, output, parts as usize, budget)
        }
        "Pack" => {
            let along = axis(node.int("axis").unwrap_or(0), x.dims().len() + 1)?;
            let widen = |part: &&Array| {
                let (before, after) = part.dims().split_at(along.min(part.dims().len()));
                part.reshaped([before, &[1], after].concat())
            };
            concat(&inputs.iter().map(widen).collect::<Result<Vec<_>>>()?, along as i64, budget)
        }
        "ConcatV2" => {
            let parts: Vec<_> = inputs[..inputs.len() - 1].iter().map(|&part| part.clone()).collect();
            concat(&parts, inputs[inputs.len() - 1].scalar()? as i64, budget)
        }
        _ => unsupported("this operator is not supported"),
    }
}

fn unary(op: &str) -> Option<fn(f64) -> f64> {
    Some(match op {
        "Sqrt" => f64::sqrt,
        "Rsqrt" => |x| x.sqrt().recip(),
        "Reciprocal" => f64::recip,
        "Square" => |x| x * x,
        "Neg" => |x| -x,
        "Floor" => f64::floor,
        "Ceil" => f64::ceil,
        "ZerosLike" => |_| 0.0,
        "OnesLike" => |_| 1.0,
        _ => return None,
    })
}

fn binary(op: &str) -> Option<fn(f64, f64) -> f64> {
    Some(match op {
        "Add" | "AddV2" => |a, b| a + b,
        "Sub" => |a, b| a - b,
        "Mul" => |a, b| a * b,
        "RealDiv" | "Div" => |a, b| a / b,
        "FloorDiv" => |a, b| (a / b).floor(),
        "FloorMod" => |a, b| a - (a / b).floor() * b,
        "Minimum" => f64::min,
        "Maximum" => f64::max,
        "Pow" => f64::powf,
        _ => return None,
    })
}

fn slice(x: &Array, cuts: &[Cut], dims: Vec<usize>, budget: &Budget) -> Result<Array> {
    let (mut runs, mut start) = (x.runs(), 0);
    for (run, cut) in runs.iter_mut().zip(cuts) {
        start += cut.start as isize * run.stride;
        *run = Run { count: cut.count, stride: cut.step as isize * run.stride };
    }
    x.gather(start, &runs, dims, budget)
}

/// Part `index` of `parts` equal ones along an axis.
fn share(x: &Array, along: usize, index: usize, parts: usize, budget: &Budget) -> Result<Array> {
    let length = x.dims()[along];
    if index >= parts || !length.is_multiple_of(parts) {
        return damaged(format!("{length} elements have no part {index} of {parts}"));
    }
    let mut cuts: Vec<_> = x.dims().iter().copied().map(Cut::whole).collect();
    cuts[along] = Cut { start: (index * (length / parts)) as i64, step: 1, count: length / parts };
    slice(x, &cuts, cuts.iter().map(|cut| cut.count).collect(), budget)
}

/// A `Tile` by the multiples in `list`, or a `Transpose` to that order.
fn rearrange(op: &str, x: &Array, list: &[i64], budget: &Budget) -> Result<Array> {
    let (own, list) = (x.runs(), lengths(list)?);
    let is_order = (0..own.len()).all(|axis| list.contains(&axis));
    if list.len() != own.len() || (op == "Transpose" && !is_order) {
        return damaged(format!("{list:?} does not fit the shape {:?}", x.dims()));
    }
    if op == "Transpose" {
        let runs: Vec<_> = list.iter().map(|&axis| own[axis]).collect();
        return x.gather(0, &runs, runs.iter().map(|run| run.count).collect(), budget);
    }
    let runs: Vec<_> = own.iter().zip(&list).flat_map(|(&run, &count)| [Run { count, stride: 0 }, run]).collect();
    x.gather(0, &runs, own.iter().zip(&list).map(|(run, times)| run.count * times).collect(), budget)
}

fn concat(parts: &[Array], along: i64, budget: &Budget) -> Result<Array> {
    let (along, dims) = shapes::joined(&parts.iter().map(Array::dims).collect::<Vec<_>>(), along)?;
    Array::concat(parts, along, dims, budget)
}

/// The values that quantisation-aware training rounds to.
pub(super) struct Levels {
    pub low: f64,
    pub high: f64,
    step: f64,
}

impl Levels {
    /// The stated range is moved a little, so that zero is one of the levels.
    pub(super) fn of(node: &NodeDef, range: &[&Array]) -> Result<Self> {
        let (min, max) = (argument(range, 0)?.scalar()?, argument(range, 1)?.scalar()?);
        let bits = node.int("num_bits").unwrap_or(8);
        if !(2..=16).contains(&bits) || !(max - min).is_finite() || min >= max {
            return damaged(format!("it quantises {min} to {max} with {bits} bits"));
        }
        let steps = (1 << bits) as f32 - if node.flag("narrow_range") == Some(true) { 2.0 } else { 1.0 };
        // A symmetric range lies on a tie, so this is computed in TensorFlow's own precision.
        let step = (max as f32 - min as f32) / steps;
        let below = (-min as f32 / step).round().max(0.0).min(steps);
        if !step.is_normal() {
            return damaged(format!("it quantises in steps of {step}"));
        }
        Ok(Self { low: (-below * step).into(), high: ((steps - below) * step).into(), step: step.into() })
    }
}
