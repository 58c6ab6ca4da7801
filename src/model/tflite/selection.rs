//! The operators that reduce an axis, or pick from it. End-to-end YOLOs choose their boxes with them.

use super::converter::{Converter, check_shape, invalid};
use super::movement::Cut;
use super::schema::{Kind, Operator};
use super::value::Value;
use crate::Result;
use crate::onnx::proto::Attribute;

/// The elements of a part of a shape that has been checked.
fn count(dims: &[i64]) -> i64 {
    dims.iter().product()
}

impl Converter<'_> {
    pub(super) fn reduce(&mut self, operator: &Operator<'_>, op: &str) -> Result<Value> {
        let mut value = self.read(&operator.inputs, 0)?;
        let stated = self.constant(&operator.inputs, 1)?.ints()?;
        let mut axes = stated.iter().map(|&index| value.axis(index)).collect::<Result<Vec<_>>>()?;
        axes.sort_unstable();
        axes.dedup();
        let places: Vec<i64> = axes.iter().map(|&axis| value.place(&mut self.graph, axis)).collect();
        let Some(&first) = places.first() else { return Ok(value) };
        let keeps = op != "ArgMax" && operator.flag(0)?;
        let (x, keep) = (value.name.as_str(), Attribute::int("keepdims", keeps.into()));
        value.name = match op {
            "ArgMax" => {
                value.kind = Kind::Whole;
                self.graph.node(op, &[x], vec![Attribute::int("axis", first), keep])
            }
            "ReduceSum" => {
                let places = self.graph.ints(&places);
                self.graph.node(op, &[x, &places], vec![keep])
            }
            _ => self.graph.node(op, &[x], vec![Attribute::int_list("axes", &places), keep]),
        };
        axes.iter().for_each(|&axis| value.shape[axis] = 1);
        Ok(axes.into_iter().rev().filter(|_| !keeps).fold(value, Value::without_axis))
    }

    pub(super) fn top_k(&mut self, operator: &Operator<'_>) -> Result<Vec<Value>> {
        let (mut value, wanted) = (self.read(&operator.inputs, 0)?, self.numbers(operator, 1, 1)?[0]);
        let axis = value.axis(-1)?;
        if wanted > value.shape[axis] {
            return invalid(format!("it takes the best {wanted} of {}", value.shape[axis]));
        }
        let place = value.place(&mut self.graph, axis);
        let [best, indices] = self.graph.top_k(&value.name, wanted, place);
        value.shape[axis] = wanted;
        Ok(vec![value.named(best), Value { name: indices, kind: Kind::Whole, ..value }])
    }

    pub(super) fn gather(&mut self, operator: &Operator<'_>) -> Result<Value> {
        let (table, indices) = (self.read(&operator.inputs, 0)?, self.read(&operator.inputs, 1)?);
        let (axis, shared) = (table.axis(operator.option::<i32>(0, 0)?)?, operator.option::<i32>(1, 0)?);
        let shared = if shared < 0 { indices.axis(shared)? } else { shared as usize };
        if shared > axis || indices.shape.get(..shared) != table.shape.get(..shared) {
            return invalid(format!("{:?} and {:?} do not share {shared} axes", table.shape, indices.shape));
        }
        let dims = &table.shape;
        let shape = [&dims[..axis], &indices.shape[shared..], &dims[axis + 1..]].concat();
        let groups = [count(&dims[..shared]), count(&dims[shared..axis]), dims[axis], count(&dims[axis + 1..])];
        self.pick(table, groups, indices, &shape)
    }

    /// Each row of the indices names a place in the first axes of the table. They are counted as one axis.
    pub(super) fn gather_nd(&mut self, operator: &Operator<'_>) -> Result<Value> {
        let (table, rows) = (self.read(&operator.inputs, 0)?, self.read(&operator.inputs, 1)?);
        let axis = rows.axis(-1)?;
        let Some((named, rest)) = table.shape.split_at_checked(rows.shape[axis] as usize) else {
            return invalid(format!("its indices {:?} do not fit {:?}", rows.shape, table.shape));
        };
        let mut index = self.cut(rows.clone(), &[Cut { axis, start: 0, step: 1, count: 1 }])?;
        for (start, &size) in (0..).zip(named).skip(1) {
            let column = self.cut(rows.clone(), &[Cut { axis, start, step: 1, count: 1 }])?;
            let size = self.graph.shaped_ints(&[], vec![size]);
            let scaled = self.graph.op("Mul", &[&index.name, &size]);
            index.name = self.graph.op("Add", &[&scaled, &column.name]);
        }
        let (shape, groups) = ([&rows.shape[..axis], rest].concat(), [1, 1, count(named), count(rest)]);
        self.pick(table, groups, index, &shape)
    }

    /// Reads `table` as `[lists, outer, entries, inner]`, and takes the entries that each list's indices name.
    fn pick(&mut self, table: Value, groups: [i64; 4], indices: Value, shape: &[i64]) -> Result<Value> {
        check_shape(shape)?;
        let [lists, outer, _, inner] = groups;
        let picks = count(&indices.shape) / lists;
        let order: Vec<usize> = (0..4).filter(|&axis| axis == 2 || groups[axis] != 1).collect();
        let mut table = table.reshaped(&mut self.graph, &groups).arranged(&mut self.graph, &order);
        let axis = vec![Attribute::int("axis", table.place(&mut self.graph, 2))];
        let indices = indices.reshaped(&mut self.graph, &[lists, 1, picks, 1]);
        if lists == 1 && !indices.per_frame {
            let flat = self.graph.ints(&[picks]);
            let flat = self.graph.op("Reshape", &[&indices.name, &flat]);
            table.name = self.graph.node("Gather", &[&table.name, &flat], axis);
        } else {
            let indices = indices.arranged(&mut self.graph, &order).for_each_frame(&mut self.graph);
            let indices = self.repeat(indices, &[1, outer, 1, inner]);
            table = table.for_each_frame(&mut self.graph);
            table.name = self.graph.node("GatherElements", &[&table.name, &indices.name], axis);
        }
        table.shape[2] = picks;
        Ok(table.reshaped(&mut self.graph, shape))
    }
}
