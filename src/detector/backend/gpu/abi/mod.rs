//! The structs that the kernels read. Each mirrors the one of the same name under `kernels/`.

#[cfg(test)]
pub(crate) mod needs_tensorrt;

use bytemuck::{Pod, Zeroable};

use crate::data::frame::Arrangement;
use crate::detector::reference::Placement;
use crate::gpu::tensorrt::{DataType, Tensor};
use crate::model::head::{self, Activation, Axes, Coding, Growth, Scores};
use crate::model::preprocess::{Layout, Preprocess};
use crate::{Error, Result};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Job {
    pub frames: u32,
    pub max_detections: u32,
    pub class_agnostic: u32,
    pub classes: u32,
    pub iou_threshold: f32,
    pub lowest_threshold: f32,
    pub rules_offset: u32,
    pub makes_masks: u32,
    pub rooms: u64,
    pub room_words: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Frame {
    pub pixels: u64,
    pub rows: u64,
    pub stride: u32,
    pub row_step: u32,
    chroma_offset: u32,
    chroma_stride: u32,
    whole: [u32; 2],
    source: [u32; 2],
    size: [u32; 2],
    offset: [u32; 2],
    first_pixel: [u32; 2],
    step: [i32; 2],
    sideways: u32,
    unused: u32,
    arrangement: u32,
    detail: [u32; 4],
    wide: u32,
    scale: [f64; 2],
}

impl Frame {
    /// `frame`, whole and unchanged at the device address `pixels`. It is yet to be [`placed`](Self::placed).
    pub fn new(frame: &crate::Frame<'_>, pixels: u64) -> Self {
        let (arrangement, detail) = match frame.encoding().arrangement() {
            Arrangement::Packed { channels, rgb } => (0, [channels, rgb[0], rgb[1], rgb[2]]),
            Arrangement::Yuv422 { luma } => (1, [luma, 0, 0, 0]),
            Arrangement::SemiPlanar { u, shift } => (2, [u, shift as usize, 0, 0]),
            Arrangement::Bayer { red } => (3, [red[0], red[1], 0, 0]),
        };
        let chroma = frame.chroma_plane().unwrap_or(frame.main_plane());
        Self {
            pixels,
            rows: 0,
            stride: frame.stride() as u32,
            row_step: 1,
            chroma_offset: chroma.offset as u32,
            chroma_stride: chroma.stride as u32,
            whole: frame.size(),
            arrangement,
            detail: detail.map(|value| value as u32),
            wide: if frame.encoding().sample_bytes() == 1 { 0 } else { 2 - u32::from(frame.is_big_endian()) },
            ..Self::zeroed()
        }
    }

    pub fn placed(self, &Placement { crop, source, size, offset, scale }: &Placement) -> Self {
        let step = crop.rotation.reverses().map(|reverses| if reverses { -1 } else { 1 });
        let (first_pixel, sideways) = (crop.first_pixel(), crop.rotation.is_sideways().into());
        Self { source, size, offset, first_pixel, step, sideways, scale, ..self }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Recipe {
    input: u64,
    data_type: i32,
    pub width: u32,
    pub height: u32,
    channels: u32,
    channels_last: u32,
    pad: f32,
    weights: [[f32; 3]; 3],
    mean: [f32; 3],
    gain: [f32; 3],
    unused: u32,
}

impl Recipe {
    pub fn new(recipe: &Preprocess, input: &Tensor) -> Result<Self> {
        if !matches!(input.data_type(), DataType::F32 | DataType::F16 | DataType::U8 | DataType::I8) {
            return Err(unreadable(&recipe.input, format!("an image cannot be of {}", input.data_type())));
        }
        Ok(Self {
            input: input.address(),
            data_type: input.data_type().code(),
            width: recipe.width,
            height: recipe.height,
            channels: recipe.channels() as u32,
            channels_last: (recipe.layout == Layout::Nhwc).into(),
            pad: recipe.pad,
            weights: [0, 1, 2].map(|channel| recipe.order.weights(channel)),
            mean: recipe.mean,
            gain: recipe.std.map(f32::recip),
            unused: 0,
        })
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Candidates {
    pub keys: u64,
    pub counts: u64,
    pub boxes: u64,
    pub box_count: u32,
    pub fan: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Suppression {
    pub kept: u64,
    pub results: u64,
    pub result_counts: u64,
    pub kept_counts: u64,
    pub decoded_counts: u64,
    pub capacity: u32,
    pub max_candidates: u32,
    pub needs_nms: u32,
    pub only_sorts: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Rivalry {
    pub angles: View,
    pub max_candidates: u32,
    pub needs_nms: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Extras {
    pub numbers: View,
    pub prototypes: View,
    pub kept: u64,
    pub kept_counts: u64,
    pub places: u64,
    pub ends: u64,
    pub capacity: u32,
    pub fields: u32,
    pub grid: [u32; 2],
    pub density: [f32; 2],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct View {
    values: u64,
    data_type: i32,
    frame_stride: u32,
    offset: u32,
    group_size: u32,
    group_stride: u32,
    box_stride: u32,
    field_stride: u32,
    activation: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Part {
    boxes: View,
    objectness: View,
    scores: View,
    labels: View,
    valid: View,
    pub priors: u64,
    pub first_box: u32,
    count: u32,
    coding: u32,
    y_first: u32,
    scale: [f32; 2],
    softmax_fields: u32,
    label_shift: i32,
    bins: u32,
    objectness_power: f32,
}

/// Named tensors that hold a batch of `frames`.
#[derive(Clone, Copy)]
pub(super) struct Batch<'a> {
    pub tensors: &'a [(String, Tensor)],
    pub frames: usize,
}

impl<'a> Batch<'a> {
    pub fn tensor(&self, name: &str) -> Result<&'a Tensor> {
        let found = self.tensors.iter().find(|(own, _)| own == name).map(|(_, tensor)| tensor);
        found.ok_or_else(|| unreadable(name, "the engine has no such tensor".into()))
    }

    /// The kernel checks no index, so this refuses a view whose `fields` of `count` boxes leave the tensor.
    pub fn view(&self, view: &head::View, activation: Activation, count: usize, fields: usize) -> Result<View> {
        let tensor = self.tensor(&view.output)?;
        let frame_stride = tensor.shape().iter().product::<i64>() as usize / self.frames;
        crate::base::limits::TENSOR_ELEMENTS.check(frame_stride)?;
        if view.group_size == 0 || (0..count).any(|item| view.index(item, fields.saturating_sub(1)) >= frame_stride) {
            let problem = format!("its shape {:?} has no room for {count} boxes of {fields} fields", tensor.shape());
            return Err(unreadable(&view.output, problem));
        }
        Ok(View {
            values: tensor.address(),
            data_type: tensor.data_type().code(),
            frame_stride: frame_stride as u32,
            offset: view.offset as u32,
            group_size: view.group_size as u32,
            group_stride: view.group_stride as u32,
            box_stride: view.box_stride as u32,
            field_stride: view.field_stride as u32,
            activation: activation as u32,
        })
    }
}

impl Part {
    /// With `priors` and `first_box` still to be set.
    pub fn new(part: &head::Part, classes: usize, batch: Batch<'_>) -> Result<Self> {
        let (coding, scale, centre) = match part.coding {
            Coding::Corners { scale, .. } => (0, scale, Activation::None),
            Coding::Centre { scale, .. } => (1, scale, Activation::None),
            Coding::TopLeft { scale, .. } => (2, scale, Activation::None),
            Coding::Priors { size: Growth::Linear, centre, .. } => (3, [1.0; 2], centre),
            Coding::Priors { size: Growth::Exp(factors), centre, .. } => (4, factors, centre),
            Coding::Priors { size: Growth::Square, centre, .. } => (5, [1.0; 2], centre),
            Coding::Priors { size: Growth::Sigmoid, centre, .. } => (6, [1.0; 2], centre),
            Coding::Bins { .. } => (7, [1.0; 2], Activation::None),
        };
        let (activation, fields, softmax_fields, label_shift) = match part.scores {
            Scores::PerClass(_, activation) => (activation, classes, 0, 0),
            Scores::Blended { .. } => (Activation::None, classes, 0, 0),
            Scores::Softmax { fields, first, .. } => {
                (Activation::None, fields.max(first + classes), fields as u32, first as i32)
            }
            Scores::Labelled { shift, .. } => (Activation::None, 1, 0, shift),
        };
        let scores = part.scores.view();
        if part.scores.class_view().is_none()
            && !matches!(batch.tensor(&scores.output)?.data_type(), DataType::F32 | DataType::F16)
        {
            return Err(unreadable(&scores.output, "scores for each class must be f32 or f16".into()));
        }
        let optional = |view: Option<(&head::View, Activation)>, count| {
            view.map_or(Ok(View::zeroed()), |(view, activation)| batch.view(view, activation, count, 1))
        };
        let valid = part.valid.as_deref().map(|output| head::View::rows(output, 1));
        Ok(Self {
            boxes: batch.view(&part.boxes, centre, part.count, part.coding.fields())?,
            objectness: optional(part.objectness.as_ref().map(|(view, activation)| (view, *activation)), part.count)?,
            scores: batch.view(scores, activation, part.count, fields)?,
            labels: optional(part.scores.class_view().map(|view| (view, Activation::None)), part.count)?,
            valid: optional(valid.as_ref().map(|view| (view, Activation::None)), 1)?,
            priors: 0,
            first_box: 0,
            count: part.count as u32,
            coding,
            y_first: (part.coding.axes() == Axes::Yx).into(),
            scale,
            softmax_fields,
            label_shift,
            bins: part.coding.fields() as u32 / 4,
            objectness_power: if let Scores::Blended { power, .. } = part.scores { power } else { 0.0 },
        })
    }
}

fn unreadable(name: &str, problem: String) -> Error {
    Error::Tensor { name: name.into(), problem }
}
