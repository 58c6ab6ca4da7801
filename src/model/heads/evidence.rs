//! What can be seen of a network, the questions that every family asks of it, and the errors when it does not fit.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::base::limits;
use crate::model::family::Family;
use crate::model::input::describe_all;
use crate::model::manifest::Manifest;
use crate::onnx::tensor::TensorInfo;
use crate::onnx::{Flow, Graph};
use crate::{Error, Result};

/// What a network's family and head are worked out from.
pub(crate) struct Evidence<'a> {
    pub outputs: &'a [TensorInfo],
    /// An engine has none.
    pub graph: Option<&'a Graph>,
    pub flow: Option<Flow<'a>>,
    /// The input's width and height.
    pub size: [u32; 2],
    /// Whether a second input takes the picture's size.
    pub takes_size: bool,
    /// The number of labels, if there are any.
    pub named: Option<usize>,
    pub metadata: &'a BTreeMap<String, String>,
    pub file_name: Cow<'a, str>,
}

impl Evidence<'_> {
    pub(crate) fn scale(&self) -> [f32; 2] {
        self.size.map(|side| side as f32)
    }

    /// The outputs are not what `family` has.
    pub(super) fn wrong_outputs(&self, family: Family, expected: &str) -> Error {
        Error::Invalid(format!(
            "a {family} head has {expected}, but the outputs are {}\n  state another `head`, or export the model \
             with fixed shapes",
            describe_all(self.outputs)
        ))
    }

    /// The output that the manifest names for `key`, or else the only one that `fits`.
    pub(super) fn pick(
        &self,
        key: &str,
        stated: Option<&String>,
        fits: impl Fn(&TensorInfo) -> bool,
    ) -> Result<Option<&TensorInfo>> {
        if let Some(name) = stated {
            let missing = || {
                Error::Invalid(format!("outputs: {key} is `{name}`, but there are only {}", describe_all(self.outputs)))
            };
            return self.outputs.iter().find(|output| output.name == *name).map(Some).ok_or_else(missing);
        }
        let mut fitting = self.outputs.iter().filter(|output| fits(output));
        Ok(fitting.next().filter(|_| fitting.next().is_none()))
    }

    /// Whether one of `operators` lies between the last weights and `output`.
    pub(crate) fn tail_has(&self, output: &TensorInfo, operators: &str) -> bool {
        let tail = self.flow.iter().flat_map(|flow| flow.tail([output.name.as_str()]));
        tail.into_iter().any(|node| crate::onnx::among(node.op(), operators))
    }

    /// Whether the metadata's `key` holds `word`, whatever its case and hyphens.
    pub(super) fn says(&self, key: &str, word: &str) -> bool {
        self.metadata.get(key).is_some_and(|text| text.to_lowercase().replace('-', "").contains(word))
    }

    /// Whether the file shows that the network gives each object once: by its metadata, by an NMS of its own, or by
    /// a DETR's deformable attention.
    pub(crate) fn gives_each_object_once(&self) -> bool {
        self.says("end2end", "true")
            || self.flow.as_ref().is_some_and(|flow| flow.contains("NonMaxSuppression GridSample"))
    }

    /// Whether the graph picks its best boxes, with nothing to show that it gives each object once.
    pub(crate) fn picks_its_best_boxes(&self) -> bool {
        !self.gives_each_object_once() && self.flow.as_ref().is_some_and(|flow| flow.contains("TopK"))
    }

    /// The width and height of the grid of one stride.
    pub(super) fn grid(&self, stride: u32) -> [usize; 2] {
        self.size.map(|side| side.div_ceil(stride) as usize)
    }

    pub(super) fn cells(&self, strides: &[u32]) -> usize {
        strides.iter().map(|&stride| self.grid(stride).iter().product::<usize>()).sum()
    }

    /// Whether a convolutional detector would give `count` boxes: one or three for each cell of its grids.
    pub(crate) fn is_grid_count(&self, count: usize) -> bool {
        [1, 3].into_iter().any(|each| count.is_multiple_of(each) && self.strides_with(count / each).is_some())
    }

    /// The usual strides whose grids have `count` cells between them.
    pub(super) fn strides_with(&self, count: usize) -> Option<&'static [u32]> {
        const USUAL: [&[u32]; 7] =
            [&[8, 16, 32], &[8, 16, 32, 64], &[4, 8, 16, 32], &[4, 8, 16, 32, 64], &[4, 8, 16], &[8, 16], &[16, 32]];
        USUAL.into_iter().find(|strides| self.cells(strides) == count)
    }
}

/// The lengths of an output's axes after the batch, if there are `N` of them and all are known.
pub(super) fn axes<const N: usize>(output: &TensorInfo) -> Option<[usize; N]> {
    let dims: [i64; N] = output.shape.get(1..)?.try_into().ok()?;
    dims.iter().all(|&dim| dim > 0).then(|| dims.map(|dim| dim as usize))
}

/// The number of elements for one frame, if it is known.
pub(super) fn length(output: &TensorInfo) -> Option<usize> {
    output.shape.get(1..)?.iter().map(|&dim| usize::try_from(dim).ok()).product()
}

/// The number of finished boxes along an axis. One whose length depends on the picture may hold any number.
pub(super) fn at_most(dim: i64) -> usize {
    usize::try_from(dim).unwrap_or(limits::DETECTIONS.max() as usize)
}

/// An error that shows the manifest to write.
pub(crate) fn needs_manifest(evidence: &Evidence<'_>, problem: &str, lines: &str) -> Error {
    let model = Manifest { model: Some(evidence.file_name.as_ref().into()), ..Manifest::default() };
    let text = model.to_text().unwrap_or_default() + lines;
    Error::Invalid(format!(
        "{problem}\n  outputs: {}\n  write a manifest such as this beside the model, and give it as the model:\n    {}",
        describe_all(evidence.outputs),
        text.trim_end().replace('\n', "\n    ")
    ))
}
