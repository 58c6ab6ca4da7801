//! The output shapes of the ONNX operators that vision networks use.

use super::facts::{Facts, MAX_DIMENSION};
use super::parts::volume;
use super::proto::Node;

pub(super) const SAME_AS_INPUT: &str = "Abs BatchNormalization Cast CastLike Ceil Celu Clip Cos CumSum DequantizeLinear Dropout \
    Elu Erf Exp Floor Gelu GroupNormalization HardSigmoid HardSwish Identity InstanceNormalization IsInf IsNaN \
    LayerNormalization LeakyRelu Log LogSoftmax LpNormalization LRN Mish Neg Not PRelu QuantizeLinear Reciprocal \
    Relu RMSNormalization Round ScatterElements ScatterND Selu Sigmoid Sign Sin Softmax Softplus Softsign Sqrt \
    Swish Tanh Trilu";
pub(super) const BROADCASTING: &str =
    "Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or Pow Sub Sum Where Xor";

/// Whether `op` is one of the words of `list`.
pub(crate) fn among(op: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|word| word == op)
}

/// An index that may count from the end.
pub(super) fn axis(index: i64, rank: usize) -> Option<usize> {
    usize::try_from(if index < 0 { index + rank as i64 } else { index }).ok().filter(|&axis| axis < rank)
}

/// A list that older opsets give as an attribute and newer ones as an input. Empty where it is left out.
fn list(node: &Node, facts: &Facts, attribute: &str, input: usize) -> Option<Vec<i64>> {
    match (node.attr(attribute), node.source(input)) {
        (Some(found), _) => Some(found.ints.iter().map(|v| (*v).clamp(-MAX_DIMENSION, MAX_DIMENSION)).collect()),
        (None, "") => Some(Vec::new()),
        (None, name) => facts.ints(name),
    }
}

fn axes(list: &[i64], rank: usize) -> Option<Vec<usize>> {
    list.iter().map(|&index| axis(index, rank)).collect()
}

fn broadcast(a: &[i64], b: &[i64]) -> Option<Vec<i64>> {
    let dim = |shape: &[i64], back: usize| shape.len().checked_sub(back + 1).map_or(1, |axis| shape[axis]);
    let joined = |back| match (dim(a, back), dim(b, back)) {
        (1, other) | (other, 1) => Some(other),
        (a, b) => (a == b).then_some(a),
    };
    (0..a.len().max(b.len())).rev().map(joined).collect()
}

/// The dimensions that a `Shape` node gives.
pub(super) fn shape_part<'a>(node: &Node, facts: &'a Facts) -> Option<&'a [i64]> {
    let shape = facts.shape(node.source(0))?;
    let rank = shape.len() as i64;
    let place = |index: i64| (if index < 0 { index + rank } else { index }).clamp(0, rank) as usize;
    shape.get(place(node.int("start").unwrap_or(0))..place(node.int("end").unwrap_or(rank)))
}

/// What a `Slice` keeps of one axis.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    pub start: i64,
    pub step: i64,
    pub count: i64,
}

pub(super) fn cuts(node: &Node, facts: &Facts) -> Option<Vec<Cut>> {
    let shape = facts.shape(node.source(0))?;
    let (starts, ends) = (list(node, facts, "starts", 1)?, list(node, facts, "ends", 2)?);
    let (axes, steps) = (list(node, facts, "axes", 3)?, list(node, facts, "steps", 4)?);
    let mut cuts: Vec<Cut> = shape.iter().map(|&count| Cut { start: 0, step: 1, count }).collect();
    for (at, (&start, &end)) in starts.iter().zip(&ends).enumerate() {
        let axis = axis(axes.get(at).copied().unwrap_or(at as i64), shape.len())?;
        let (size, step) = (shape[axis], steps.get(at).copied().unwrap_or(1));
        let low = if step < 0 { -1 } else { 0 };
        let place = |index: i64| (if index < 0 { index + size } else { index }).clamp(low, size + low);
        let count = (place(end) - place(start) + step - step.signum()).checked_div(step)?.max(0);
        cuts[axis] = Cut { start: place(start), step, count };
    }
    Some(cuts)
}

/// Convolutions and poolings: `channels` by the positions of a window of size `kernel`.
fn windows(node: &Node, facts: &Facts, channels: i64, kernel: &[i64]) -> Option<Vec<i64>> {
    let input = facts.shape(node.source(0))?;
    let each = |name, at: usize, default| list(node, facts, name, usize::MAX)?.get(at).copied().or(Some(default));
    let mut shape = vec![*input.first()?, channels];
    for (at, (&size, &extent)) in input.get(2..)?.iter().zip(kernel).enumerate() {
        let stride = each("strides", at, 1).filter(|&stride| stride > 0)?;
        let reach = (extent - 1) * each("dilations", at, 1)? + 1;
        let padding = each("pads", at, 0)? + each("pads", at + kernel.len(), 0)?;
        shape.push(if node.op() == "ConvTranspose" {
            ((size - 1) * stride - padding + each("output_padding", at, 0)?).checked_add(reach)?
        } else if node.text("auto_pad").starts_with(b"SAME") {
            (size + stride - 1) / stride
        } else {
            let rounding = if node.int("ceil_mode") == Some(1) { stride - 1 } else { 0 };
            (size + padding - reach + rounding).div_euclid(stride) + 1
        });
    }
    Some(shape)
}

fn reshaped(node: &Node, input: &[i64], mut target: Vec<i64>) -> Option<Vec<i64>> {
    for (axis, dim) in target.iter_mut().enumerate() {
        if *dim == 0 && node.int("allowzero") != Some(1) {
            *dim = *input.get(axis)?;
        }
    }
    if let Some(open) = target.iter().position(|&dim| dim == -1) {
        target[open] = 1;
        target[open] = volume(input)?.checked_div(volume(&target)?)?;
    }
    (volume(&target) == volume(input)).then_some(target)
}

fn matmul(a: &[i64], b: &[i64]) -> Option<Vec<i64>> {
    let (a_outer, b_outer) = (a.len().saturating_sub(2), b.len().saturating_sub(2));
    let mut shape = broadcast(&a[..a_outer], &b[..b_outer])?;
    shape.extend((a.len() > 1).then(|| a[a_outer]));
    shape.extend((b.len() > 1).then(|| b[b_outer + 1]));
    Some(shape)
}

fn resized(node: &Node, facts: &Facts, input: &[i64]) -> Option<Vec<i64>> {
    if node.attr("axes").is_some() {
        return None;
    }
    if !node.source(3).is_empty() {
        return facts.ints(node.source(3));
    }
    let scales = facts.values(node.input.last()?).filter(|scales| scales.len() == input.len())?;
    Some(input.iter().zip(scales).map(|(&dim, scale)| (dim as f64 * scale) as i64).collect())
}

/// What a reduction, `ArgMax` or `ArgMin` leaves of its input's axes. `one` stands for an axis of length 1.
pub(super) fn reduced<T: Clone>(node: &Node, facts: &Facts, input: &[T], one: T) -> Option<Vec<T>> {
    let stated = match node.op().starts_with("Arg") {
        true => vec![node.int("axis").unwrap_or(0)],
        false => list(node, facts, "axes", 1)?,
    };
    let (gone, kept) = (axes(&stated, input.len())?, (node.int("keepdims") != Some(0)).then_some(&one));
    let left = |(axis, own)| if gone.is_empty() || gone.contains(&axis) { kept } else { Some(own) };
    Some(input.iter().enumerate().filter_map(left).cloned().collect())
}

/// For each axis of a `Transpose`'s result, the axis of its input.
pub(super) fn permutation(node: &Node, facts: &Facts) -> Option<Vec<usize>> {
    let rank = facts.shape(node.source(0))?.len();
    match node.attr("perm") {
        None => Some((0..rank).rev().collect()),
        Some(_) => axes(&list(node, facts, "perm", usize::MAX)?, rank),
    }
}

/// The shapes of a node's leading outputs, or `None` where they are unknown or its inputs do not fit together.
pub(super) fn of_outputs(node: &Node, facts: &Facts) -> Option<Vec<Vec<i64>>> {
    let shape = |index| facts.shape(node.source(index));
    let ints = |index| facts.ints(node.source(index));
    let list = |attribute, input| list(node, facts, attribute, input);
    let x = shape(0)?;
    let axis_or = |default| axis(node.int("axis").unwrap_or(default), x.len());
    let with = |axis: usize, dim: i64| [&x[..axis], &[dim], &x[axis + 1..]].concat();
    let only = match node.op() {
        "Split" => {
            let (axis, parts) = (axis_or(0)?, node.output.len().max(1) as i64);
            let (stated, even) = (list("split", 1)?, (x[axis] + parts - 1) / parts);
            let size = |at: i64| stated.get(at as usize).copied().unwrap_or(even.min(x[axis] - at * even));
            return Some((0..parts).map(|at| with(axis, size(at))).collect());
        }
        "TopK" => {
            let count = node.int("k").or_else(|| ints(1)?.first().copied())?;
            return Some(vec![with(axis_or(-1)?, count); 2]);
        }
        "DynamicQuantizeLinear" => return Some(vec![x.to_vec(), vec![], vec![]]),
        "Conv" | "ConvInteger" => windows(node, facts, *shape(1)?.first()?, shape(1)?.get(2..)?)?,
        "ConvTranspose" if node.attr("output_shape").is_none() => {
            let channels = shape(1)?.get(1)?.checked_mul(node.int("group").unwrap_or(1))?;
            windows(node, facts, channels, shape(1)?.get(2..)?)?
        }
        "MaxPool" | "AveragePool" => windows(node, facts, *x.get(1)?, &list("kernel_shape", usize::MAX)?)?,
        "GlobalAveragePool" | "GlobalMaxPool" => [x.get(..2)?, &vec![1; x.len() - 2]].concat(),
        "MatMul" | "MatMulInteger" => matmul(x, shape(1)?)?,
        "Gemm" => {
            let flipped = |name| usize::from(node.int(name) == Some(1));
            vec![*x.get(flipped("transA"))?, *shape(1)?.get(1 - flipped("transB"))?]
        }
        "Reshape" => reshaped(node, x, ints(1)?)?,
        "Flatten" => {
            let (outer, inner) = x.split_at(axis_or(1).unwrap_or(x.len()));
            vec![volume(outer)?, volume(inner)?]
        }
        "Transpose" => permutation(node, facts)?.into_iter().map(|axis| x[axis]).collect(),
        "Squeeze" => {
            let gone = axes(&list("axes", 1)?, x.len())?;
            if gone.iter().any(|&axis| x[axis] != 1) {
                return None;
            }
            let stays = |&axis: &usize| if gone.is_empty() { x[axis] != 1 } else { !gone.contains(&axis) };
            (0..x.len()).filter(stays).map(|axis| x[axis]).collect()
        }
        "Unsqueeze" => {
            let added = list("axes", 1).filter(|added| added.len() <= 8)?;
            let (rank, mut old) = (x.len() + added.len(), x.iter().copied());
            let added = axes(&added, rank)?;
            (0..rank).map(|axis| if added.contains(&axis) { Some(1) } else { old.next() }).collect::<Option<_>>()?
        }
        "Concat" => {
            let axis = axis_or(0)?;
            let size = |index| {
                let other = shape(index)?;
                other.get(axis).copied().filter(|&size| other == with(axis, size))
            };
            with(axis, (0..node.input.len()).map(size).sum::<Option<i64>>()?)
        }
        "Slice" => cuts(node, facts)?.iter().map(|cut| cut.count).collect(),
        "Gather" => [&x[..axis_or(0)?], shape(1)?, &x[axis_or(0)? + 1..]].concat(),
        "GatherElements" => shape(1)?.to_vec(),
        "GatherND" => {
            let (&depth, outer) = shape(1)?.split_last()?;
            let skipped = depth.checked_add(node.int("batch_dims").unwrap_or(0))?;
            [outer, x.get(usize::try_from(skipped).ok()?..)?].concat()
        }
        "Shape" => vec![shape_part(node, facts)?.len() as i64],
        "ConstantOfShape" => ints(0)?,
        "Range" => {
            let value = |index| facts.values(node.source(index))?.first().copied();
            vec![((value(1)? - value(0)?) / value(2)?).ceil().max(0.0) as i64]
        }
        "Expand" => broadcast(x, &ints(1)?)?,
        "Tile" => x.iter().zip(ints(1)?).map(|(dim, times)| dim * times).collect(),
        "Pad" if node.source(3).is_empty() => {
            let pads = list("pads", 1).filter(|pads| pads.len() == 2 * x.len())?;
            x.iter().enumerate().map(|(axis, dim)| dim + pads[axis] + pads[axis + x.len()]).collect()
        }
        "Resize" | "Upsample" => resized(node, facts, x)?,
        "GridSample" => [x.get(..2)?, shape(1)?.get(1..3)?].concat(),
        "SpaceToDepth" | "DepthToSpace" => {
            let (&[n, c, h, w], b) = (x, node.int("blocksize").filter(|b| (1..=1024).contains(b))?) else {
                return None;
            };
            if node.op() == "SpaceToDepth" {
                vec![n, c * b * b, h / b, w / b]
            } else {
                vec![n, c / (b * b), h * b, w * b]
            }
        }
        op if op.starts_with("Reduce") || among(op, "ArgMax ArgMin") => reduced(node, facts, x, 1)?,
        op if among(op, SAME_AS_INPUT) => x.to_vec(),
        op if among(op, BROADCASTING) => {
            (1..node.input.len()).try_fold(x.to_vec(), |joined, index| broadcast(&joined, shape(index)?))?
        }
        _ => return None,
    };
    Some(vec![only])
}
