//! Works out each tensor's type and shape for one batch size, following shape arithmetic where it is small.
//!
//! What cannot be worked out stays unknown; nothing here fails.

use std::collections::HashMap;

use super::facts::Fact;
pub(crate) use super::facts::Facts;
use super::parts::volume;
use super::proto::{GraphProto, Node, Tensor, ValueInfo, elem};
use super::shapes;

impl Facts {
    /// Infers with `batch` in place of each input's open first dimension.
    pub(crate) fn infer(graph: &GraphProto, batch: i64) -> Self {
        let mut facts = Self::default();
        for input in &graph.input {
            let sized = |(axis, dim): (usize, Option<i64>)| dim.or((axis == 0).then_some(batch));
            let shape = input.dims().and_then(|dims| dims.into_iter().enumerate().map(sized).collect());
            facts.insert(&input.name, Fact::new(input.elem(), shape, || None));
        }
        graph.initializer.iter().for_each(|tensor| facts.insert(&tensor.name, Fact::of(tensor)));
        let declared: HashMap<&str, &ValueInfo> =
            graph.value_info.iter().chain(&graph.output).map(|info| (info.name.as_str(), info)).collect();
        for node in &graph.node {
            let mut shapes = shapes::of_outputs(node, &facts).unwrap_or_default().into_iter();
            for (index, name) in node.output.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
                let declared = declared.get(name.as_str());
                let elem = match facts.output_elem(node, index) {
                    elem::UNKNOWN => declared.map_or(elem::UNKNOWN, |info| info.elem()),
                    known => known,
                };
                // Declarations were written for the exported batch, so they say nothing of another.
                let stated = || declared.filter(|_| batch == 1)?.dims()?.into_iter().collect();
                let fact = Fact::new(elem, shapes.next().or_else(stated), || facts.output_values(node));
                facts.insert(name, fact);
            }
        }
        facts
    }

    fn output_elem(&self, node: &Node, index: usize) -> i32 {
        let input = |index| self.elem(node.source(index));
        let attribute = |name| node.int(name).map(|value| value as i32);
        match (node.op(), index) {
            ("" | "If" | "Loop" | "Scan" | "Constant", _) => elem::UNKNOWN,
            (op, _) if op.contains("Sequence") || op.starts_with("Optional") || op.starts_with("Random") => {
                elem::UNKNOWN
            }
            ("Cast", _) => attribute("to").unwrap_or(elem::UNKNOWN),
            ("EyeLike", _) => attribute("dtype").unwrap_or(input(0)),
            ("Shape" | "Size" | "ArgMax" | "ArgMin" | "NonZero" | "NonMaxSuppression", _)
            | ("TopK" | "MaxPool" | "Unique", 1..) => elem::I64,
            ("Equal" | "Less" | "Greater" | "LessOrEqual" | "GreaterOrEqual" | "IsNaN" | "IsInf", _)
            | ("Dropout", 1) => elem::BOOL,
            ("ConstantOfShape", _) => fill(node).map_or(elem::F32, |tensor| tensor.data_type),
            ("Where" | "CastLike" | "DequantizeLinear", _) => input(1),
            ("OneHot", _) => input(2),
            ("ConvInteger" | "MatMulInteger", _) => elem::I32,
            ("DynamicQuantizeLinear", 1) => elem::F32,
            ("QuantizeLinear", _) if !node.source(2).is_empty() => input(2),
            ("QuantizeLinear" | "DynamicQuantizeLinear", _) => elem::U8,
            _ => input(0),
        }
    }

    fn output_values(&self, node: &Node) -> Option<Vec<f64>> {
        let input = |index| self.values(node.source(index));
        let flat = |index| self.shape(node.source(index)).is_some_and(|shape| shape.len() <= 1);
        let whole = |elem| matches!(elem, elem::I32 | elem::I64);
        let map = |f: fn(f64) -> f64| Some(input(0)?.iter().copied().map(f).collect());
        let zip = |f: &dyn Fn(&[f64]) -> f64| {
            let all = (0..node.input.len()).map(|i| input(i).filter(|v| flat(i) && !v.is_empty()));
            let all: Vec<&[f64]> = all.collect::<Option<_>>().filter(|all: &Vec<_>| all.len() >= 2)?;
            let count = all.iter().map(|values| values.len()).max()?;
            Some((0..count).map(|at| f(&all.iter().map(|v| v[at % v.len()]).collect::<Vec<_>>())).collect())
        };
        match node.op() {
            "Shape" => Some(shapes::shape_part(node, self)?.iter().map(|&dim| dim as f64).collect()),
            "Cast" if whole(node.int("to")? as i32) => map(f64::trunc),
            "Identity" | "Cast" | "Reshape" | "Squeeze" | "Unsqueeze" | "Flatten" => map(|value| value),
            "Floor" => map(f64::floor),
            "Ceil" => map(f64::ceil),
            "Sqrt" => map(f64::sqrt),
            "Neg" => map(|value| -value),
            "Add" => zip(&|v| v[0] + v[1]),
            "Sub" => zip(&|v| v[0] - v[1]),
            "Mul" => zip(&|v| v[0] * v[1]),
            "Div" if whole(self.elem(node.source(0))) => zip(&|v| (v[0] / v[1]).trunc()),
            "Div" => zip(&|v| v[0] / v[1]),
            "Mod" => zip(&|v| v[0].rem_euclid(v[1])),
            "Min" => zip(&|v| v.iter().copied().fold(f64::INFINITY, f64::min)),
            "Max" => zip(&|v| v.iter().copied().fold(f64::NEG_INFINITY, f64::max)),
            "Equal" => zip(&|v| f64::from(v[0] == v[1])),
            "Where" if node.input.len() == 3 => zip(&|v| if v[0] != 0.0 { v[1] } else { v[2] }),
            "ConstantOfShape" => {
                let value = fill(node).map_or(Some(0.0), |tensor| tensor.numbers()?.first().copied())?;
                Some(vec![value; volume(&self.ints(node.source(0))?)? as usize])
            }
            "Concat" if flat(0) => Some((0..node.input.len()).map(input).collect::<Option<Vec<_>>>()?.concat()),
            "Gather" if flat(0) => {
                let values = input(0)?;
                let pick = |&index: &i64| Some(values[shapes::axis(index, values.len())?]);
                self.ints(node.source(1))?.iter().map(pick).collect()
            }
            "Slice" if flat(0) => {
                let (values, cut) = (input(0)?, *shapes::cuts(node, self)?.first()?);
                (0..cut.count).map(|at| values.get((cut.start + at * cut.step) as usize).copied()).collect()
            }
            _ => None,
        }
    }
}

fn fill(node: &Node) -> Option<&Tensor> {
    node.attr("value")?.t.as_deref()
}
