//! Measures an encoded ONNX model before it is decoded: two bytes on disk can ask for hundreds in memory.

use prost::encoding::decode_varint;

use super::proto::{Attribute, Node, Tensor, ValueInfo};
use crate::base::limits;
use crate::{Error, Result};

/// The messages that hold other messages.
#[derive(Clone, Copy, PartialEq)]
enum Message {
    Model,
    Graph,
    Node,
    Attribute,
    Tensor,
    Declaration,
}

/// What a list entry costs at most, counting the spare room of a growing list.
const ENTRY_BYTES: usize = 96;

#[derive(Default)]
struct Census {
    nodes: usize,
    /// Memory beyond the file's own bytes.
    bytes: usize,
}

/// Refuses a model that is cut short, too deep, or too large once decoded.
pub(super) fn check(bytes: &[u8]) -> Result<()> {
    Census::default().count(bytes, Message::Model, 0)
}

impl Census {
    fn count(&mut self, mut bytes: &[u8], message: Message, depth: usize) -> Result<()> {
        limits::NESTING.check(depth)?;
        let foreign = || Error::Invalid("this is not an ONNX model, or it is damaged".into());
        while !bytes.is_empty() {
            let key = decode_varint(&mut bytes).map_err(|_| foreign())?;
            let length = match key & 7 {
                0 => decode_varint(&mut bytes).map(|_| 0).map_err(|_| foreign())?,
                1 => 8,
                2 => decode_varint(&mut bytes).map_err(|_| foreign())?,
                5 => 4,
                _ => return Err(foreign()),
            };
            let Some((field, rest)) = bytes.split_at_checked(length as usize) else {
                if (message, key >> 3) != (Message::Model, 7) {
                    return Err(foreign());
                }
                let found = bytes.len();
                return Err(Error::Invalid(format!(
                    "the file is truncated: its graph needs {length} bytes, and {found} are there\n  copy or \
                     download it again"
                )));
            };
            bytes = rest;
            let (inner, size) = match (message, key >> 3) {
                _ if key & 7 != 2 => (None, 16),
                (Message::Model, 7) | (Message::Attribute, 6 | 11) => (Some(Message::Graph), size_of::<Node>()),
                (Message::Graph, 1) => (Some(Message::Node), size_of::<Node>()),
                (Message::Node, 5) => (Some(Message::Attribute), size_of::<Attribute>()),
                (Message::Graph, 5) | (Message::Attribute, 5 | 10) => (Some(Message::Tensor), size_of::<Tensor>()),
                (Message::Graph, 11..=13) => (Some(Message::Declaration), size_of::<ValueInfo>()),
                // Types, shapes and dimensions nest through fields 1 and 2, but so do names: count the worst case.
                (Message::Declaration, _) => (None, field.len().saturating_mul(24)),
                // Packed integers, which may take one byte each.
                (Message::Tensor, 1 | 5 | 7 | 11) | (Message::Attribute, 8) => {
                    (None, field.iter().filter(|&&byte| byte < 0x80).count() * 8)
                }
                _ => (None, 0),
            };
            self.nodes += usize::from(inner == Some(Message::Node));
            self.bytes += size + if key & 7 == 2 { size.min(1024) + ENTRY_BYTES } else { 0 };
            limits::LAYERS.check(self.nodes)?;
            limits::DECOMPRESSED_BYTES.check(self.bytes)?;
            if let Some(inner) = inner {
                self.count(field, inner, depth + usize::from(inner == Message::Graph))?;
            }
        }
        Ok(())
    }
}
