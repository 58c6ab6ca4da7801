//! The protobuf messages of a `GraphDef`. Field numbers are the format's own.
//!
//! Two bytes on disk can ask for hundreds in memory, so each list is measured before it is decoded.

use prost::Message;
use prost::bytes::Bytes;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

use super::array::{Array, Budget, Kind};
use super::refusal::{Refusal, Result, damaged, unsupported};
use crate::base::limits;

/// TensorFlow's numbers for element types.
pub(super) const FLOAT: i32 = 1;
const DOUBLE: i32 = 2;
pub(super) const INT32: i32 = 3;
pub(super) const UINT8: i32 = 4;
pub(super) const INT64: i32 = 9;

/// More than any shape or list of strides takes.
const SHORT_LIST_BYTES: usize = 1024;
/// More than any operator has. Each look-up goes through all of a node's attributes.
const MAX_ATTRIBUTES: usize = 64;

#[derive(Message)]
pub(super) struct NodeDef {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub op: String,
    #[prost(string, repeated, tag = "3")]
    pub input: Vec<String>,
    #[prost(message, repeated, tag = "5")]
    pub attr: Vec<Attr>,
}

#[derive(Message)]
pub(super) struct Attr {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(message, required, tag = "2")]
    value: AttrValue,
}

#[derive(Message)]
struct AttrValue {
    #[prost(bytes = "bytes", tag = "1")]
    list: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    text: Bytes,
    #[prost(int64, tag = "3")]
    int: i64,
    #[prost(float, tag = "4")]
    float: f32,
    #[prost(bool, tag = "5")]
    flag: bool,
    #[prost(int32, tag = "6")]
    data_type: i32,
    #[prost(bytes = "bytes", tag = "7")]
    shape: Bytes,
    #[prost(bytes = "bytes", tag = "8")]
    tensor: Bytes,
}

#[derive(Message)]
struct IntList {
    #[prost(int64, repeated, tag = "3")]
    values: Vec<i64>,
}

#[derive(Message)]
struct Shape {
    #[prost(message, repeated, tag = "2")]
    dims: Vec<Dimension>,
}

#[derive(Message)]
struct Dimension {
    #[prost(int64, tag = "1")]
    size: i64,
}

#[derive(Message)]
struct Tensor {
    #[prost(int32, tag = "1")]
    data_type: i32,
    #[prost(bytes = "bytes", tag = "2")]
    shape: Bytes,
    #[prost(bytes = "bytes", tag = "4")]
    content: Bytes,
}

/// The other fields of a tensor, which hold its values where it has no `content`.
#[derive(Message)]
struct TensorLists {
    #[prost(float, repeated, tag = "5")]
    floats: Vec<f32>,
    #[prost(double, repeated, tag = "6")]
    doubles: Vec<f64>,
    #[prost(int32, repeated, tag = "7")]
    ints: Vec<i32>,
    #[prost(int64, repeated, tag = "10")]
    longs: Vec<i64>,
}

/// The nodes of an encoded `GraphDef`.
pub(super) fn nodes(mut bytes: Bytes) -> Result<Vec<NodeDef>> {
    let (mut nodes, mut fields) = (Vec::new(), 0);
    while !bytes.is_empty() {
        let (tag, wire_type) = decode_key(&mut bytes)?;
        if (tag, wire_type) != (1, WireType::LengthDelimited) {
            skip_field(wire_type, tag, &mut bytes, DecodeContext::default())?;
            continue;
        }
        let length = decode_varint(&mut bytes)?;
        if length > bytes.len() as u64 {
            return Err(Refusal::Unusable(format!(
                "the file is truncated, or is not a TensorFlow graph: node {} needs {length} bytes, and {} are \
                 there\n  copy or download it again",
                nodes.len(),
                bytes.len()
            )));
        }
        let node = bytes.split_to(length as usize);
        let mut rest = &node[..];
        while !rest.is_empty() {
            let (tag, wire_type) = decode_key(&mut rest)?;
            skip_field(wire_type, tag, &mut rest, DecodeContext::default())?;
            fields += 1;
            limits::NODE_FIELDS.check(fields)?;
        }
        limits::LAYERS.check(nodes.len() + 1)?;
        let node = NodeDef::decode(node)?;
        if node.attr.len() > MAX_ATTRIBUTES {
            return damaged(format!("node {} has {} attributes", nodes.len(), node.attr.len()));
        }
        nodes.push(node);
    }
    Ok(nodes)
}

fn decode_short<M: Message + Default>(bytes: &Bytes) -> Result<M> {
    if bytes.len() > SHORT_LIST_BYTES {
        return damaged(format!("a shape or a list of attributes takes {} bytes", bytes.len()));
    }
    Ok(M::decode(&bytes[..])?)
}

fn dims(shape: &Bytes) -> Result<Vec<i64>> {
    Ok(decode_short::<Shape>(shape)?.dims.iter().map(|dim| dim.size).collect())
}

impl NodeDef {
    fn value(&self, key: &str) -> Option<&AttrValue> {
        self.attr.iter().find(|attr| attr.key == key).map(|attr| &attr.value)
    }

    pub(super) fn int(&self, key: &str) -> Option<i64> {
        self.value(key).map(|value| value.int)
    }

    pub(super) fn float(&self, key: &str) -> Option<f32> {
        self.value(key).map(|value| value.float)
    }

    pub(super) fn flag(&self, key: &str) -> Option<bool> {
        self.value(key).map(|value| value.flag)
    }

    pub(super) fn text(&self, key: &str) -> Option<&[u8]> {
        self.value(key).map(|value| &value.text[..])
    }

    pub(super) fn data_type(&self, key: &str) -> Option<i32> {
        self.value(key).map(|value| value.data_type)
    }

    /// Empty where the attribute is absent.
    pub(super) fn ints(&self, key: &str) -> Result<Vec<i64>> {
        self.value(key).map_or(Ok(Vec::new()), |value| Ok(decode_short::<IntList>(&value.list)?.values))
    }

    /// The shape that a placeholder declares, with -1 for an open axis. Empty where it declares none.
    pub(super) fn shape(&self) -> Result<Vec<i64>> {
        self.value("shape").map_or(Ok(Vec::new()), |value| dims(&value.shape))
    }

    /// The value of a `Const`.
    pub(super) fn tensor(&self, budget: &Budget) -> Result<Array> {
        let Some(encoded) = self.value("value").map(|value| &value.tensor) else {
            return damaged("it has no value");
        };
        let Tensor { data_type, shape, content } = Tensor::decode(encoded.clone())?;
        let (kind, width) = match data_type {
            FLOAT => (Kind::Float, 4),
            DOUBLE => (Kind::Float, 8),
            INT32 => (Kind::Whole, 4),
            INT64 => (Kind::Whole, 8),
            other => return unsupported(format!("constants of TensorFlow's type {other} are not supported")),
        };
        let dims = super::array::lengths(&dims(&shape)?)?;
        if content.is_empty() {
            budget.spend(4 * encoded.len())?;
            let TensorLists { floats, doubles, ints, longs } = TensorLists::decode(&encoded[..])?;
            // TensorFlow repeats the last of the listed values, and takes none for zeros.
            fn listed<T: Copy + Default>(list: &[T], at: usize) -> T {
                list.get(at).or(list.last()).copied().unwrap_or_default()
            }
            return Array::from_fn(dims, kind, budget, |at| match data_type {
                FLOAT => listed(&floats, at).into(),
                DOUBLE => listed(&doubles, at),
                INT32 => listed(&ints, at).into(),
                _ => listed(&longs, at) as f64,
            });
        }
        let needed = super::array::volume(&dims)? * width;
        if needed != content.len() {
            return damaged(format!("the shape {dims:?} needs {needed} bytes, and {} are there", content.len()));
        }
        let (narrow, wide) = (content.as_chunks::<4>().0, content.as_chunks::<8>().0);
        Array::from_fn(dims, kind, budget, |at| match data_type {
            FLOAT => f32::from_le_bytes(narrow[at]).into(),
            DOUBLE => f64::from_le_bytes(wide[at]),
            INT32 => i32::from_le_bytes(narrow[at]).into(),
            _ => i64::from_le_bytes(wide[at]) as f64,
        })
    }
}
