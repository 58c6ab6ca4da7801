//! The operators that reshape, join, cut and repeat tensors.

use super::codes::Code::{PACK, SPLIT, SPLIT_V, TILE, UNPACK};
use super::converter::{Converter, check_shape, invalid};
use super::schema::{Kind, Operator};
use super::value::{Value, broadcast, common_order, ordered};
use crate::Result;
use crate::onnx::parts::volume;

/// What a slice keeps of one axis.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    pub axis: usize,
    pub start: i64,
    pub step: i64,
    pub count: i64,
}

impl Converter<'_> {
    /// `value` in the shape that the file gives to a result of `operator`.
    fn in_declared_shape(&mut self, value: Value, operator: &Operator<'_>, place: usize) -> Result<Value> {
        let shape = &self.network.tensor(&operator.outputs, place)?.shape;
        check_shape(shape)?;
        if volume(shape) != volume(&value.shape) {
            return invalid(format!(
                "it cannot give {:?} the shape {shape:?}\n  export the model with fixed shapes",
                value.shape
            ));
        }
        Ok(value.reshaped(&mut self.graph, shape))
    }

    pub(super) fn reshape(&mut self, operator: &Operator<'_>) -> Result<Value> {
        if let Some((source, factor)) = self.stacked_copies(operator) {
            return self.upsample(&source, factor);
        }
        let value = self.read(&operator.inputs, 0)?;
        self.in_declared_shape(value, operator, 0)
    }

    /// The Object Detection API upsamples one axis at a time: it packs copies of a picture behind that axis, and
    /// merges the two. This gives the copies, and the factors of the height and the width.
    fn stacked_copies(&self, reshape: &Operator<'_>) -> Option<(Vec<i64>, [i64; 2])> {
        let pack = self.before(reshape, PACK)?;
        let &[1, rows, columns, channels] = &self.computed(&pack.inputs, 0)?.shape[..] else { return None };
        let factor = match (pack.option::<i32>(1, 0).ok()?, pack.inputs.len() as i64) {
            (2, copies) => [copies, 1],
            (3, copies) => [1, copies],
            _ => return None,
        };
        let merged = [1, rows * factor[0], columns * factor[1], channels];
        let is_upsampling = pack.inputs.iter().all(|&index| index == pack.inputs[0])
            && self.network.tensor(&reshape.outputs, 0).ok()?.shape == merged;
        is_upsampling.then(|| (vec![pack.inputs[0]], factor))
    }

    pub(super) fn transpose(&mut self, operator: &Operator<'_>) -> Result<Value> {
        let value = self.read(&operator.inputs, 0)?;
        let stated = self.numbers(operator, 1, value.shape.len())?;
        let axes = stated.iter().map(|&index| value.axis(index)).collect::<Result<Vec<_>>>()?;
        if !(0..axes.len()).all(|axis| axes.contains(&axis)) {
            return invalid(format!("{stated:?} is not an order of axes"));
        }
        Ok(value.transposed(&axes))
    }

    /// Joins tensors along one of their axes, or packs them along a new one.
    pub(super) fn join(&mut self, operator: &Operator<'_>) -> Result<Value> {
        let (inputs, packs) = (&operator.inputs, operator.code == Some(PACK));
        let parts = (0..inputs.len().max(1)).map(|place| self.read(inputs, place));
        let mut parts = parts.collect::<Result<Vec<_>>>()?;
        let stated = operator.option::<i32>(packs.into(), 0)?;
        let axis = parts[0].clone().with_rank(parts[0].shape.len() + usize::from(packs)).axis(stated)?;
        let others = |part: &Value| {
            let dims = part.shape.iter().enumerate().filter(|(own, _)| packs || *own != axis);
            (part.shape.len(), dims.map(|(_, &dim)| dim).collect::<Vec<_>>())
        };
        if let Some(odd) = parts.iter().find(|part| others(part) != others(&parts[0])) {
            return invalid(format!("it cannot join {:?} and {:?} along axis {axis}", parts[0].shape, odd.shape));
        }
        if packs {
            parts = parts.into_iter().map(|part| part.with_axis(axis)).collect();
        }
        let mut shape = parts[0].shape.clone();
        shape[axis] = parts.iter().map(|part| part.shape[axis]).sum();
        let order = common_order(parts.iter(), &shape);
        let (kind, per_frame) = (parts[0].kind, parts.iter().any(|part| part.per_frame));
        let aligned = |part: Value| match part.arranged(&mut self.graph, &order) {
            part if per_frame => part.for_each_frame(&mut self.graph).name,
            part => part.name,
        };
        let names: Vec<_> = parts.into_iter().map(aligned).collect();
        // The axis is in `order` unless there is only one part, which is not joined to anything.
        let place = order.iter().position(|&own| own == axis).map_or(0, |place| place as i64 + 1);
        Ok(Value { name: self.graph.concat(&names, place), shape, order, kind, per_frame })
    }

    pub(super) fn cut(&mut self, mut value: Value, cuts: &[Cut]) -> Result<Value> {
        let mut lists: [Vec<i64>; 4] = Default::default();
        for &Cut { axis, start, step, count } in cuts {
            let (size, last) = (value.shape[axis], start + (count - 1) * step);
            if count < 1 || !(0..size).contains(&start) || !(0..size).contains(&last) {
                return invalid(format!("it takes {count} entries from {start} on, of an axis that has {size}"));
            }
            if count < size || last < start {
                // A negative end would count from the back.
                let end = Some(last + step.signum()).filter(|&end| end >= 0).unwrap_or(-size - 1);
                let entries = [start, end, value.place(&mut self.graph, axis), step];
                lists.iter_mut().zip(entries).for_each(|(list, entry)| list.push(entry));
            }
        }
        if !lists[0].is_empty() {
            let [starts, ends, axes, steps] = lists.map(|list| self.graph.ints(&list));
            value.name = self.graph.op("Slice", &[&value.name, &starts, &ends, &axes, &steps]);
        }
        cuts.iter().for_each(|cut| value.shape[cut.axis] = cut.count);
        Ok(value)
    }

    pub(super) fn split(&mut self, operator: &Operator<'_>) -> Result<Vec<Value>> {
        let (source, axis) = match operator.code {
            Some(SPLIT) => (1, self.numbers(operator, 0, 1)?[0]),
            Some(SPLIT_V) => (0, self.numbers(operator, 2, 1)?[0]),
            _ => (0, operator.option::<i32>(1, 0)?),
        };
        let (whole, unpacks) = (self.read(&operator.inputs, source)?, operator.code == Some(UNPACK));
        let (axis, mut start, mut parts) = (whole.axis(axis)?, 0, Vec::new());
        for place in 0..operator.outputs.len() {
            let declared = &self.network.tensor(&operator.outputs, place)?.shape;
            let count = if unpacks { 1 } else { declared.get(axis).copied().unwrap_or(0) };
            let part = self.cut(whole.clone(), &[Cut { axis, start, step: 1, count }])?;
            parts.push(if unpacks { self.in_declared_shape(part, operator, place)? } else { part });
            start += count;
        }
        Ok(parts)
    }

    pub(super) fn slice(&mut self, operator: &Operator<'_>) -> Result<Value> {
        let value = self.read(&operator.inputs, 0)?;
        let rank = value.shape.len();
        let (starts, sizes) = (self.numbers(operator, 1, rank)?, self.numbers(operator, 2, rank)?);
        let cut = |axis: usize| {
            let count = if sizes[axis] == -1 { value.shape[axis] - starts[axis] } else { sizes[axis] };
            Cut { axis, start: starts[axis], step: 1, count }
        };
        let cuts: Vec<_> = (0..rank).map(cut).collect();
        self.cut(value, &cuts)
    }

    /// NumPy's indexing. Each mask has a bit for each entry between the brackets.
    pub(super) fn strided_slice(&mut self, operator: &Operator<'_>) -> Result<Value> {
        let value = self.read(&operator.inputs, 0)?;
        let begins = self.constant(&operator.inputs, 1)?.ints()?;
        let (ends, steps) = (self.numbers(operator, 2, begins.len())?, self.numbers(operator, 3, begins.len())?);
        let mask = |place| operator.option::<i32>(place, 0);
        let [open_begin, open_end, ellipsis, new_axis, single] = [mask(0)?, mask(1)?, mask(2)?, mask(3)?, mask(4)?];
        let has = |mask: i64, entry: usize| entry < 32 && mask >> entry & 1 == 1;
        let (mut axis, mut cuts) = (0, Vec::new());
        for (entry, &step) in steps.iter().enumerate() {
            if has(ellipsis, entry) && ellipsis.count_ones() == 1 {
                let later = (entry + 1..steps.len()).filter(|&entry| !has(new_axis, entry)).count();
                axis = value.shape.len().saturating_sub(later).max(axis);
                continue;
            }
            if has(new_axis, entry) {
                continue;
            }
            let Some(&size) = value.shape.get(axis).filter(|_| step != 0 && !has(ellipsis, entry)) else {
                return invalid(format!("its entry {entry} does not fit the shape {:?}", value.shape));
            };
            let step = if has(single, entry) { 1 } else { step };
            let [first, beyond] = if step > 0 { [0, size] } else { [size - 1, -1] };
            let inside =
                |index: i64| (if index < 0 { index + size } else { index }).clamp(first.min(beyond), first.max(beyond));
            let start = if has(open_begin, entry) { first } else { inside(begins[entry]) };
            let end = match (has(single, entry), has(open_end, entry), operator.flag(5)?) {
                (true, ..) => start + 1,
                (_, true, _) => beyond,
                (.., true) => inside(start + ends[entry]),
                _ => inside(ends[entry]),
            };
            cuts.push(Cut { axis, start, step, count: (end - start + step - step.signum()) / step });
            axis += 1;
        }
        let part = self.cut(value, &cuts)?;
        if new_axis | single == 0 { Ok(part) } else { self.in_declared_shape(part, operator, 0) }
    }

    pub(super) fn pad(&mut self, operator: &Operator<'_>) -> Result<Value> {
        let mut value = self.read(&operator.inputs, 0)?;
        let pads = self.numbers(operator, 1, 2 * value.shape.len())?;
        if pads.iter().any(|&pad| pad < 0) {
            return invalid(format!("its padding {pads:?} is negative"));
        }
        for (axis, _) in pads.chunks(2).enumerate().filter(|(_, pair)| *pair != [0, 0]) {
            value.place(&mut self.graph, axis);
        }
        let side = |side: usize| {
            [0].into_iter().chain(value.order.iter().map(|axis| pads[2 * axis + side])).collect::<Vec<_>>()
        };
        let mut inputs = vec![value.name.clone(), self.graph.ints(&[side(0), side(1)].concat())];
        if operator.inputs.len() > 2 {
            let filler = self.constant(&operator.inputs, 2)?;
            if volume(&filler.shape) != Some(1) {
                return invalid(format!("it pads with a tensor of the shape {:?}", filler.shape));
            }
            inputs.push(self.store(filler, &[])?);
        }
        value.name = self.graph.op("Pad", &inputs.iter().map(String::as_str).collect::<Vec<_>>());
        value.shape.iter_mut().zip(pads.chunks(2)).for_each(|(dim, pair)| *dim += pair[0] + pair[1]);
        Ok(value)
    }

    /// Repeats each axis by its entry of `times`.
    pub(super) fn repeat(&mut self, mut value: Value, times: &[i64]) -> Value {
        if times.iter().all(|&count| count == 1) {
            return value;
        }
        for axis in (0..times.len()).filter(|&axis| times[axis] != 1) {
            value.place(&mut self.graph, axis);
        }
        let repeats = self.graph.ints(&[&[1], &ordered(times, &value.order)[..]].concat());
        value.name = self.graph.op("Tile", &[&value.name, &repeats]);
        value.shape.iter_mut().zip(times).for_each(|(dim, count)| *dim *= count);
        value
    }

    pub(super) fn tile(&mut self, operator: &Operator<'_>) -> Result<Value> {
        let wanted = &self.network.tensor(&operator.outputs, 0)?.shape;
        let value = self.read_with_rank(&operator.inputs, 0, wanted.len())?;
        let times = match operator.code {
            Some(TILE) => self.numbers(operator, 1, value.shape.len())?,
            _ if broadcast(&[wanted, &value.shape])? != *wanted => {
                return invalid(format!("it cannot widen {:?} to {wanted:?}", value.shape));
            }
            _ => wanted.iter().zip(&value.shape).map(|(wanted, own)| wanted / own).collect(),
        };
        Ok(self.repeat(value, &times))
    }

    pub(super) fn shape(&mut self, operator: &Operator<'_>) -> Result<Value> {
        let dims = self.read(&operator.inputs, 0)?.shape;
        let shape = vec![dims.len() as i64];
        let name = self.graph.shaped_ints(&[1, shape[0]], dims);
        Ok(Value { name, shape, order: vec![0], kind: Kind::Whole, per_frame: false })
    }
}
