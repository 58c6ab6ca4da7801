//! Where the axes of a TFLite tensor lie in the ONNX tensor that stands for it.
//!
//! A TFLite file is made for one frame. Each ONNX tensor has an axis of frames in front of TFLite's own, so the
//! graph takes any batch, whatever the file does with its first axis. The other axes lie in any order, and those of
//! length 1 may be left out. So a transposition costs nothing until an operator needs another order.

use super::schema::Kind;
use crate::onnx::builder::{Builder, INPUT};
use crate::{Error, Result};

/// The order in which ONNX's convolutions take TFLite's `[1, height, width, channels]`.
pub(super) const PICTURE: [usize; 3] = [3, 1, 2];

#[derive(Clone)]
pub(super) struct Value {
    /// The ONNX tensor.
    pub name: String,
    /// TFLite's shape.
    pub shape: Vec<i64>,
    /// The axis of `shape` that each ONNX axis after the first holds.
    pub order: Vec<usize>,
    pub kind: Kind,
    /// Whether it has a row for each frame. A constant has one row for all of them.
    pub per_frame: bool,
}

/// TFLite's own order, in which the frames take the place of a first axis of length 1.
pub(super) fn plain(shape: &[i64]) -> Vec<usize> {
    (usize::from(shape.first() == Some(&1))..shape.len()).collect()
}

/// The entries of `list` in `order`.
pub(super) fn ordered(list: &[i64], order: &[usize]) -> Vec<i64> {
    order.iter().map(|&axis| list[axis]).collect()
}

/// An order for a result of `shape` that as few of `operands` as possible must be moved into.
pub(super) fn common_order<'a>(operands: impl Iterator<Item = &'a Value>, shape: &[i64]) -> Vec<usize> {
    let holds_all = |value: &&Value| {
        value.shape.len() == shape.len() && (0..shape.len()).all(|axis| shape[axis] == 1 || value.order.contains(&axis))
    };
    let best = operands.filter(holds_all).min_by_key(|value| value.order != PICTURE);
    best.map_or_else(|| plain(shape), |value| value.order.clone())
}

/// The shape to which all of `shapes` broadcast.
pub(super) fn broadcast(shapes: &[&[i64]]) -> Result<Vec<i64>> {
    let mut joined = vec![1; shapes.iter().map(|shape| shape.len()).max().unwrap_or(0)];
    for shape in shapes {
        for (all, &own) in joined.iter_mut().rev().zip(shape.iter().rev()).filter(|(_, own)| **own != 1) {
            if *all != 1 && *all != own {
                return Err(Error::Invalid(format!("its operands {shapes:?} do not fit together")));
            }
            *all = own;
        }
    }
    Ok(joined)
}

/// The ONNX shape of a tensor that has `dims` for each frame of the batch.
pub(super) fn batch_shape(graph: &mut Builder, dims: &[i64]) -> String {
    let (shape, first) = (graph.op("Shape", &[INPUT]), graph.ints(&[0]));
    let parts = [graph.op("Gather", &[&shape, &first]), graph.ints(dims)];
    graph.concat(&parts, 0)
}

impl Value {
    /// Another ONNX tensor that lies as this one does.
    pub(super) fn named(&self, name: String) -> Self {
        Self { name, ..self.clone() }
    }

    /// An axis that may count from the end.
    pub(super) fn axis(&self, index: i64) -> Result<usize> {
        let rank = self.shape.len() as i64;
        match index {
            _ if (-rank..rank).contains(&index) => Ok(index.rem_euclid(rank) as usize),
            _ => Err(Error::Invalid(format!("a tensor of the shape {:?} has no axis {index}", self.shape))),
        }
    }

    /// With a new axis of length 1 at `axis`.
    pub(super) fn with_axis(mut self, axis: usize) -> Self {
        self.shape.insert(axis, 1);
        self.order.iter_mut().filter(|own| **own >= axis).for_each(|own| *own += 1);
        self
    }

    /// With new first axes of length 1, up to `rank`.
    pub(super) fn with_rank(self, rank: usize) -> Self {
        (self.shape.len()..rank).fold(self, |value, _| value.with_axis(0))
    }

    /// After an ONNX operator has removed `axis`.
    pub(super) fn without_axis(mut self, axis: usize) -> Self {
        self.shape.remove(axis);
        self.order.retain(|&own| own != axis);
        self.order.iter_mut().filter(|own| **own > axis).for_each(|own| *own -= 1);
        self
    }

    /// `permutation` holds each axis once.
    pub(super) fn transposed(self, permutation: &[usize]) -> Self {
        let order = self.order.iter().filter_map(|axis| permutation.iter().position(|old| old == axis));
        Self { shape: ordered(&self.shape, permutation), order: order.collect(), ..self }
    }

    /// In `order`, which holds every axis that is longer than 1.
    pub(super) fn arranged(mut self, graph: &mut Builder, order: &[usize]) -> Self {
        if self.order == order {
            return self;
        }
        let same_axes = self.order.len() == order.len() && order.iter().all(|axis| self.order.contains(axis));
        let mut places: Vec<usize> = (0..self.order.len()).collect();
        places.sort_by_key(|&place| order.iter().position(|&axis| axis == self.order[place]));
        if same_axes || !places.iter().filter(|&&place| self.shape[self.order[place]] != 1).is_sorted() {
            let permutation: Vec<i64> = [0].into_iter().chain(places.iter().map(|&at| at as i64 + 1)).collect();
            self.name = graph.transpose(&self.name, &permutation);
        }
        if !same_axes {
            self.name = graph.reshape(&self.name, &ordered(&self.shape, order));
        }
        Self { order: order.into(), ..self }
    }

    /// In TFLite's own order.
    pub(super) fn in_plain_order(self, graph: &mut Builder) -> Self {
        let order = plain(&self.shape);
        self.arranged(graph, &order)
    }

    /// `shape` has as many elements as this value.
    pub(super) fn reshaped(self, graph: &mut Builder, shape: &[i64]) -> Self {
        // TensorRT for RTX 1.6.1 crashes on YOLOv8's tail if its one channel is first transposed for nothing. A
        // picture of one pixel is still transposed: SSDs end in one, and their engines are cached by their graphs.
        let is_sorted = self.order.iter().filter(|&&axis| self.shape[axis] != 1).is_sorted();
        let stays = is_sorted && (self.order != PICTURE || self.shape[3] == 1);
        let (flat, order) = (if stays { self } else { self.in_plain_order(graph) }, plain(shape));
        Self { name: graph.reshape(&flat.name, &ordered(shape, &order)), shape: shape.into(), order, ..flat }
    }

    /// The ONNX axis that holds `axis`. One that was left out is put last, so that no other moves.
    pub(super) fn place(&mut self, graph: &mut Builder, axis: usize) -> i64 {
        let found = self.order.iter().position(|&own| own == axis).unwrap_or_else(|| {
            *self = self.clone().arranged(graph, &[&self.order[..], &[axis]].concat());
            self.order.len() - 1
        });
        found as i64 + 1
    }

    /// With a row for each frame, for an operator that does not broadcast.
    pub(super) fn for_each_frame(self, graph: &mut Builder) -> Self {
        if self.per_frame {
            return self;
        }
        let shape = batch_shape(graph, &ordered(&self.shape, &self.order));
        Self { name: graph.op("Expand", &[&self.name, &shape]), per_frame: true, ..self }
    }
}
