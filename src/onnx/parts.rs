//! Reading and making the small parts of a graph: tensors, attributes, nodes and declared types.

use bytemuck::pod_collect_to_vec;
use half::f16;
use half::slice::HalfFloatSliceExt;
use prost::bytes::Bytes;

use super::proto::{Attribute, Dimension, GraphProto, Node, Shape, Tensor, TensorType, Type, ValueInfo, elem};

/// The number of elements in a shape; `None` for a negative dimension or an overflow.
pub(crate) fn volume(dims: &[i64]) -> Option<i64> {
    dims.iter().try_fold(1i64, |total, &dim| total.checked_mul(dim).filter(|_| dim >= 0))
}

/// Lends a vector's memory as bytes. ONNX is little-endian, as is every machine that TensorRT runs on.
struct Owner<T>(Vec<T>);

impl<T: bytemuck::Pod> AsRef<[u8]> for Owner<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl Tensor {
    pub(super) fn raw<T: bytemuck::Pod + Send>(name: &str, data_type: i32, dims: &[i64], values: Vec<T>) -> Self {
        let raw_data = Bytes::from_owner(Owner(values));
        Self { name: name.into(), dims: dims.to_vec(), data_type, raw_data, ..Self::default() }
    }

    pub(crate) fn from_f32(name: &str, dims: &[i64], values: Vec<f32>) -> Self {
        Self::raw(name, elem::F32, dims, values)
    }

    pub(crate) fn from_i64(name: &str, values: &[i64]) -> Self {
        Self::raw(name, elem::I64, &[values.len() as i64], values.to_vec())
    }

    /// The values of an fp32 or fp16 tensor.
    pub(crate) fn floats(&self) -> Option<Vec<f32>> {
        match (self.data_type, self.raw_data.is_empty()) {
            (elem::F32, true) => Some(self.float_data.clone()),
            (elem::F32, false) => Some(pod_collect_to_vec(&self.raw_data)),
            (elem::F16, true) => Some(self.int32_data.iter().map(|&b| f16::from_bits(b as u16).to_f32()).collect()),
            (elem::F16, false) => Some(pod_collect_to_vec::<u8, f16>(&self.raw_data).to_f32_vec()),
            _ => None,
        }
    }

    /// The values of a tensor of any type that shape arithmetic uses.
    pub(crate) fn numbers(&self) -> Option<Vec<f64>> {
        let raw = &self.raw_data;
        Some(match (self.data_type, raw.is_empty()) {
            (elem::I64, true) => self.int64_data.iter().map(|&v| v as f64).collect(),
            (elem::I64, false) => pod_collect_to_vec::<u8, i64>(raw).iter().map(|&v| v as f64).collect(),
            (elem::I32 | elem::BOOL, true) => self.int32_data.iter().map(|&v| v.into()).collect(),
            (elem::I32, false) => pod_collect_to_vec::<u8, i32>(raw).iter().map(|&v| v.into()).collect(),
            (elem::BOOL, false) => raw.iter().map(|&v| v.into()).collect(),
            (elem::F64, true) => self.double_data.clone(),
            (elem::F64, false) => pod_collect_to_vec(raw),
            _ => self.floats()?.into_iter().map(f64::from).collect(),
        })
    }

    /// The same floats as `data_type`, which is fp32 or fp16.
    pub(crate) fn converted(&self, name: &str, data_type: i32) -> Option<Self> {
        let values = self.floats()?;
        if data_type == elem::F32 {
            return Some(Self::from_f32(name, &self.dims, values));
        }
        let mut halves = vec![f16::ZERO; values.len()];
        halves.convert_from_f32_slice(&values);
        Some(Self::raw(name, elem::F16, &self.dims, halves))
    }
}

impl Attribute {
    fn new(name: &str, kind: i32) -> Self {
        Self { name: name.into(), kind, ..Self::default() }
    }

    pub(crate) fn float(name: &str, value: f32) -> Self {
        Self { f: Some(value), ..Self::new(name, 1) }
    }

    pub(crate) fn int(name: &str, value: i64) -> Self {
        Self { i: Some(value), ..Self::new(name, 2) }
    }

    pub(crate) fn text(name: &str, value: &'static str) -> Self {
        Self { s: Some(Bytes::from_static(value.as_bytes())), ..Self::new(name, 3) }
    }

    pub(crate) fn float_list(name: &str, values: &[f32]) -> Self {
        Self { floats: values.to_vec(), ..Self::new(name, 6) }
    }

    pub(crate) fn int_list(name: &str, values: &[i64]) -> Self {
        Self { ints: values.to_vec(), ..Self::new(name, 7) }
    }
}

impl Node {
    /// A node of the standard domain, named after its one output.
    pub(crate) fn new(op: &str, inputs: &[&str], output: &str, attribute: Vec<Attribute>) -> Self {
        Self {
            input: inputs.iter().map(|&name| name.into()).collect(),
            output: vec![output.into()],
            name: output.into(),
            op_type: op.into(),
            attribute,
            ..Self::default()
        }
    }

    /// The operator's name, or "" for one of another domain, whose meaning we do not know.
    pub(crate) fn op(&self) -> &str {
        if matches!(self.domain.as_str(), "" | "ai.onnx") { &self.op_type } else { "" }
    }

    /// The name of an input; "" where it is left out.
    pub(crate) fn source(&self, index: usize) -> &str {
        self.input.get(index).map_or("", String::as_str)
    }

    /// The name of the first output.
    pub(crate) fn result(&self) -> &str {
        self.output.first().map_or("", String::as_str)
    }

    /// The inputs whose values matter, which leaves out those that are only measured.
    pub(crate) fn data_reads(&self) -> Vec<&str> {
        if matches!(self.op(), "Shape" | "Size") { Vec::new() } else { self.reads() }
    }

    pub(crate) fn attr(&self, name: &str) -> Option<&Attribute> {
        self.attribute.iter().find(|attribute| attribute.name == name)
    }

    pub(crate) fn int(&self, name: &str) -> Option<i64> {
        self.attr(name).map(|attribute| attribute.i.or(attribute.ints.first().copied()).unwrap_or(0))
    }

    pub(crate) fn text(&self, name: &str) -> &[u8] {
        self.attr(name).and_then(|attribute| attribute.s.as_deref()).unwrap_or_default()
    }

    pub(crate) fn subgraphs(&self) -> impl Iterator<Item = &GraphProto> {
        self.attribute.iter().flat_map(|a| a.g.as_deref().into_iter().chain(&a.graphs))
    }

    pub(crate) fn subgraphs_mut(&mut self) -> impl Iterator<Item = &mut GraphProto> {
        self.attribute.iter_mut().flat_map(|a| a.g.as_deref_mut().into_iter().chain(&mut a.graphs))
    }

    /// Every name that the node reads, also from inside the bodies of `If` and `Loop`.
    pub(crate) fn reads(&self) -> Vec<&str> {
        let inner = self.subgraphs().flat_map(|body| &body.node).flat_map(Self::reads);
        self.input.iter().map(String::as_str).filter(|name| !name.is_empty()).chain(inner).collect()
    }

    /// Lets `rename` change each name that [`Self::reads`] lists.
    pub(crate) fn rename_reads(&mut self, rename: &mut dyn FnMut(&mut String)) {
        self.input.iter_mut().for_each(&mut *rename);
        for node in self.subgraphs_mut().flat_map(|body| &mut body.node) {
            node.rename_reads(rename);
        }
    }
}

impl GraphProto {
    /// Visits this graph and every graph nested in it.
    pub(crate) fn each_graph(&mut self, visit: &mut dyn FnMut(&mut Self)) {
        visit(self);
        for body in self.node.iter_mut().flat_map(Node::subgraphs_mut) {
            body.each_graph(visit);
        }
    }

    /// The weights of this graph alone, and the tensors that its nodes hold as attributes.
    pub(crate) fn tensors_mut(&mut self) -> impl Iterator<Item = &mut Tensor> {
        let attributes = self.node.iter_mut().flat_map(|node| &mut node.attribute);
        self.initializer.iter_mut().chain(attributes.flat_map(|a| a.t.as_deref_mut().into_iter().chain(&mut a.tensors)))
    }
}

impl ValueInfo {
    /// A tensor's declaration. An open first dimension is called `batch`; other open ones have no name.
    pub(crate) fn new(name: &str, elem_type: i32, dims: Option<&[Option<i64>]>) -> Self {
        let dimension = |(axis, &value): (usize, &Option<i64>)| Dimension {
            value,
            param: (value.is_none() && axis == 0).then(|| "batch".into()),
        };
        let shape = dims.map(|dims| Shape { dim: dims.iter().enumerate().map(dimension).collect() });
        let tensor = Some(TensorType { elem_type, shape });
        Self { name: name.into(), kind: Some(Type { tensor, ..Type::default() }) }
    }

    fn tensor(&self) -> Option<&TensorType> {
        self.kind.as_ref()?.tensor.as_ref()
    }

    pub(crate) fn elem(&self) -> i32 {
        self.tensor().map_or(elem::UNKNOWN, |tensor| tensor.elem_type)
    }

    pub(crate) fn set_elem(&mut self, elem_type: i32) {
        if let Some(tensor) = self.kind.as_mut().and_then(|kind| kind.tensor.as_mut()) {
            tensor.elem_type = elem_type;
        }
    }

    /// The declared dimensions. Exporters write an open one as a name, as nothing, as 0 or as -1.
    pub(crate) fn dims(&self) -> Option<Vec<Option<i64>>> {
        Some(self.tensor()?.shape.as_ref()?.dim.iter().map(|dim| dim.value.filter(|&v| v > 0)).collect())
    }

    pub(crate) fn set_dims(&mut self, dims: &[Option<i64>]) {
        *self = Self::new(&self.name, self.elem(), Some(dims));
    }
}
