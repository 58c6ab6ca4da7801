//! The shapes that reshaping, slicing and joining give, whether their input is a constant or not.

use super::array::{Array, axis, lengths, volume};
use super::proto::NodeDef;
use super::refusal::{Result, damaged, unsupported};

/// Operators that keep the order of the elements. The last two are the ends of a loop over one frame.
pub(super) const RESHAPING: &str = "Reshape ExpandDims Squeeze TensorArrayReadV3 TensorArrayGatherV3";
pub(super) const SLICING: &str = "Slice StridedSlice";

/// The constant at `place` of a node's `arguments`.
pub(super) fn argument<'a>(arguments: &[&'a Array], place: usize) -> Result<&'a Array> {
    arguments.get(place).copied().map_or_else(|| damaged("it has too few inputs"), Ok)
}

/// The result of one of [`RESHAPING`], or of unpacking a batch of one frame. `arguments` are the inputs after the first.
pub(super) fn reshaped(node: &NodeDef, before: &[usize], arguments: &[&Array]) -> Result<Vec<usize>> {
    let mut dims = before.to_vec();
    match node.op.as_str() {
        "Reshape" => {
            let mut target = argument(arguments, 0)?.ints()?;
            if let Some(open) = target.iter().position(|&length| length == -1) {
                target[open] = 1;
                target[open] = (volume(before)? / volume(&lengths(&target)?)?.max(1)) as i64;
            }
            dims = lengths(&target)?;
        }
        "ExpandDims" => dims.insert(axis(argument(arguments, 0)?.scalar()? as i64, before.len() + 1)?, 1),
        "TensorArrayGatherV3" => dims.insert(0, 1),
        "Unpack" if node.int("axis").unwrap_or(0) != 0 || before.first() != Some(&1) => {
            return unsupported("only the frames of a batch can be unpacked");
        }
        "TensorArrayReadV3" | "Unpack" => dims = before.iter().skip(1).copied().collect(),
        _ => {
            let named = node.ints("squeeze_dims")?.into_iter().map(|index| axis(index, before.len()));
            let named = named.collect::<Result<Vec<_>>>()?;
            let stays = |at: &usize| if named.is_empty() { before[*at] != 1 } else { !named.contains(at) };
            dims = (0..before.len()).filter(stays).map(|at| before[at]).collect();
        }
    }
    if volume(&dims)? != volume(before)? {
        return damaged(format!("{before:?} cannot become {dims:?}"));
    }
    Ok(dims)
}

/// What a slice keeps of one axis.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Cut {
    pub start: i64,
    pub step: i64,
    pub count: usize,
}

impl Cut {
    pub(super) fn whole(count: usize) -> Self {
        Self { start: 0, step: 1, count }
    }

    /// `count` elements from `start`, of an axis of `length`.
    pub(super) fn range(start: i64, count: i64, length: usize) -> Result<Self> {
        if start < 0 || count < 0 || start + count > length as i64 {
            return damaged(format!("it takes {count} elements from {start}, of {length}"));
        }
        Ok(Self { start, step: 1, count: count as usize })
    }
}

/// For one of [`SLICING`], the cut of each axis and the shape of the result.
pub(super) fn sliced(node: &NodeDef, before: &[usize], arguments: &[&Array]) -> Result<(Vec<Cut>, Vec<usize>)> {
    let (begins, ends) = (argument(arguments, 0)?.ints()?, argument(arguments, 1)?.ints()?);
    let is_plain = node.op == "Slice";
    let steps = if is_plain { vec![1; before.len()] } else { argument(arguments, 2)?.ints()? };
    let misfit = || damaged(format!("it cuts {before:?} from {begins:?} to {ends:?} by {steps:?}"));
    if begins.len() != steps.len() || ends.len() != steps.len() || steps.contains(&0) {
        return misfit();
    }
    let [open_begin, open_end, ellipsis, new_axis, shrink] =
        ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"]
            .map(|key| node.int(key).unwrap_or(0));
    let (mut cuts, mut dims) = (Vec::new(), Vec::new());
    let keep_until = |end: usize, cuts: &mut Vec<Cut>, dims: &mut Vec<usize>| {
        for &length in before.get(cuts.len()..end).unwrap_or_default() {
            cuts.push(Cut::whole(length));
            dims.push(length);
        }
    };
    for (place, &step) in steps.iter().enumerate() {
        let has = |mask: i64| mask >> place & 1 == 1;
        if has(ellipsis) {
            let later = (place + 1..steps.len()).filter(|later| new_axis >> later & 1 == 0).count();
            keep_until(before.len().saturating_sub(later), &mut cuts, &mut dims);
            continue;
        }
        if has(new_axis) {
            dims.push(1);
            continue;
        }
        let Some(&length) = before.get(cuts.len()) else { return misfit() };
        let (size, begin, end) = (length as i64, begins[place], ends[place]);
        let wrapped = |index: i64| if index < 0 { index + size } else { index };
        let cut = if is_plain {
            Cut::range(begin, if end == -1 { size - begin } else { end }, length)?
        } else if has(shrink) {
            Cut::range(wrapped(begin), 1, length)?
        } else {
            let (low, high) = if step > 0 { (0, size) } else { (-1, size - 1) };
            let (first, last) = if step > 0 { (low, high) } else { (high, low) };
            let start = if has(open_begin) { first } else { wrapped(begin).clamp(low, high) };
            let stop = if has(open_end) { last } else { wrapped(end).clamp(low, high) };
            Cut { start, step, count: ((stop - start + step - step.signum()) / step).max(0) as usize }
        };
        cuts.push(cut);
        dims.extend((is_plain || !has(shrink)).then_some(cut.count));
    }
    keep_until(before.len(), &mut cuts, &mut dims);
    Ok((cuts, dims))
}

/// The axis along which tensors of these shapes are joined, and the shape of the result.
pub(super) fn joined(parts: &[&[usize]], index: i64) -> Result<(usize, Vec<usize>)> {
    let Some(first) = parts.first() else { return unsupported("it joins nothing") };
    let axis = axis(index, first.len())?;
    let fits = |dims: &[usize]| {
        dims.len() == first.len() && dims[..axis] == first[..axis] && dims[axis + 1..] == first[axis + 1..]
    };
    if let Some(other) = parts.iter().find(|dims| !fits(dims)) {
        return damaged(format!("the shapes {first:?} and {other:?} do not fit together"));
    }
    let mut dims = first.to_vec();
    dims[axis] = parts.iter().map(|dims| dims[axis]).sum();
    volume(&dims).map(|_| (axis, dims))
}
