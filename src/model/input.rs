//! Finds a network's image input, settles its size, and chooses how pictures are prepared for it.

use std::collections::BTreeMap;

use super::family::Family;
use super::manifest::Input;
use super::numbers::Numbers;
use super::preprocess::{Layout, Order, Preprocess, Resize};
use super::scaling::{self, Scaling};
use crate::base::{limits, yaml};
use crate::onnx::Graph;
use crate::onnx::tensor::{DataType, TensorInfo};
use crate::{Error, Result};

/// The side of a dynamic input about which nothing is stated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum UsualSide {
    Large,
    Small,
}

/// The input that takes the picture.
pub(super) struct ImageInput {
    name: String,
    pub data_type: DataType,
    layout: Layout,
    channels: usize,
    /// Width and height.
    pub size: [u32; 2],
    pub size_input: Option<String>,
    is_dynamic: bool,
    /// The size at which the input is fixed, where another is asked for.
    fixed_at: Option<[u32; 2]>,
    /// Whether nothing says what the size should be.
    pub size_is_assumed: bool,
}

/// `` `name` f32 [1, 3, ?, ?] ``
pub(super) fn describe(tensor: &TensorInfo) -> String {
    format!("`{}` {} {}", tensor.name, tensor.data_type, format!("{:?}", tensor.shape).replace("-1", "?"))
}

pub(crate) fn describe_all(tensors: &[TensorInfo]) -> String {
    tensors.iter().take(12).map(describe).collect::<Vec<_>>().join(", ")
}

impl ImageInput {
    pub(super) fn find(
        inputs: &[TensorInfo],
        stated: &Input,
        metadata: &BTreeMap<String, String>,
        usual_side: UsualSide,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let is_size =
            |input: &TensorInfo| matches!(input.shape[..], [_, 2]) && input.name.to_lowercase().contains("size");
        let (sizes, images): (Vec<_>, Vec<_>) = inputs.iter().partition(|input| is_size(input));
        let found = match (&images[..], sizes.len()) {
            ([image], ..=1) => <[i64; 4]>::try_from(&image.shape[..]).ok().map(|shape| (*image, shape)),
            _ => None,
        };
        let Some((image, [batch, a, b, c])) = found else {
            return Err(Error::Invalid(format!(
                "the inputs are not those of a detector: {}\n  expected one image of four axes, and perhaps \
                 `orig_target_sizes`",
                describe_all(inputs)
            )));
        };
        limits::BATCH.check(batch.max(1))?;
        let channels_last = !matches!(a, 1 | 3) && matches!(c, 1 | 3);
        let layout = stated.layout.unwrap_or(if channels_last { Layout::Nhwc } else { Layout::Nchw });
        let (channels, own) = if layout == Layout::Nhwc { (c, [b, a]) } else { (a, [c, b]) };
        let channels = match channels {
            1 | 3 => channels as usize,
            -1 if stated.order == Some(Order::Luma) => 1,
            -1 => 3,
            _ => {
                return Err(Error::Invalid(format!(
                    "{} as {layout} has {channels} channels; a picture gives 1 or 3",
                    describe(image)
                )));
            }
        };
        limits::INPUT_SIDE.check(own[0].max(own[1]).max(1))?;

        let asked = stated.size.as_ref().map(Numbers::size).transpose()?;
        let exported = metadata.get("imgsz").and_then(|text| yaml::parse_leniently::<Numbers>(text).ok()?.size().ok());
        let (chosen, why) = match (asked, exported) {
            (Some(size), _) => (size, "as stated"),
            (None, Some([height, width])) => ([width, height], "as exported; `input_size` changes it"),
            (None, None) if usual_side == UsualSide::Small => {
                ([320; 2], "is assumed, since it finds the trial's photo better than 640x640; `input_size` changes it")
            }
            (None, None) => ([640; 2], "by default; `input_size` changes it"),
        };
        let own_size = [0, 1].map(|axis| if own[axis] > 0 { own[axis] as u32 } else { chosen[axis] });
        let size = asked.unwrap_or(own_size);
        let fixed_at = (size != own_size).then_some(own_size);
        notes.extend(fixed_at.map(|[width, height]| {
            format!("size: exported at {width}x{height}, and rewritten for {}x{}", size[0], size[1])
        }));
        let is_dynamic = own.iter().any(|&side| side <= 0);
        notes.extend(is_dynamic.then(|| format!("size: the axes are dynamic; {}x{} {why}", size[0], size[1])));
        let size_input = sizes.first().map(|input| input.name.clone());
        Ok(Self {
            name: image.name.clone(),
            data_type: image.data_type,
            layout,
            channels,
            size,
            size_input,
            is_dynamic,
            fixed_at,
            size_is_assumed: is_dynamic && asked.or(exported).is_none(),
        })
    }

    /// Fails for this `reason` if another size is asked for than the one at which the input is fixed.
    pub(super) fn refuse_another_size(&self, reason: &dyn std::fmt::Display) -> Result<()> {
        let (Some([own_width, own_height]), [width, height]) = (self.fixed_at, self.size) else {
            return Ok(());
        };
        Err(Error::Invalid(format!(
            "the input is fixed at {own_width}x{own_height}, and {width}x{height} is asked for: {reason}\n  leave \
             `input_size` out, or export the model at that size or with dynamic axes"
        )))
    }

    /// Fixes the graph's input at this size, and works out its outputs.
    pub(super) fn fix(&self, graph: &mut Graph) -> Result<()> {
        if self.fixed_at.is_some() {
            let sides = if self.layout == Layout::Nhwc { [2, 1] } else { [3, 2] };
            let resized = graph.resized(&self.name, sides, self.size).map(|resized| *graph = resized);
            resized.or_else(|reason| self.refuse_another_size(&reason))?;
        }
        let ([width, height], channels) = (self.size.map(i64::from), self.channels as i64);
        let shape =
            if self.layout == Layout::Nhwc { [1, height, width, channels] } else { [1, channels, height, width] };
        graph.fix_input(&self.name, &shape);
        graph.settle()?;
        match graph.misfit().filter(|_| self.is_dynamic) {
            Some(node) => Err(Error::Invalid(format!(
                "an input of {width}x{height} does not fit: the shapes that meet at `{node}` differ\n  the width and \
                 height must be multiples of the largest stride, usually 32"
            ))),
            None => Ok(()),
        }
    }

    /// What `stated` says, and for the rest what `family` is usually trained with; and a line that says so.
    /// Completes `stated`.
    pub(super) fn recipe(&self, family: Family, stated: &mut Input) -> Result<(Preprocess, String)> {
        let (resize, order, usual) = usual_input(family);
        // A network that takes whole numbers scales them itself.
        let [mean, std] = match self.data_type {
            DataType::I8 => [[128.0; 3], [1.0; 3]],
            DataType::U8 | DataType::I32 | DataType::I64 => scaling::UNSCALED,
            _ => usual,
        };
        let keys = [
            ("resize", stated.resize.is_none()),
            ("colour order", stated.order.is_none() && self.channels == 3),
            ("scaling", stated.mean.is_none() || stated.std.is_none()),
        ];
        let assumed: Vec<_> = keys.into_iter().filter_map(|(key, is_open)| is_open.then_some(key)).collect();
        let order = *stated.order.get_or_insert(if self.channels == 1 { Order::Luma } else { order });
        if (order == Order::Luma) != (self.channels == 1) {
            return Err(Error::Invalid(format!("`order` is {order}, but the input has {} channels", self.channels)));
        }
        let triple = |key, stated: &mut Option<Numbers>, usual: [f32; 3]| {
            let values = stated.get_or_insert_with(|| Numbers(usual.into())).each(key, 3)?;
            Ok::<_, Error>([values[0], values[1], values[2]])
        };
        let (mean, std) = (triple("mean", &mut stated.mean, mean)?, triple("std", &mut stated.std, std)?);
        if std.iter().any(|&std| std <= 0.0) {
            return Err(Error::Invalid(format!("`std` is {std:?}, and must be above 0")));
        }
        if std.iter().chain(&mean).all(|&value| value < 1.0) {
            return Err(Error::Invalid(format!(
                "`mean` is {mean:?} and `std` {std:?}, but they apply to pixels of 0 to 255\n  multiply both by 255"
            )));
        }
        let (resize, pad) = (*stated.resize.get_or_insert(resize), *stated.pad.get_or_insert(114.0));
        if !(0.0..=255.0).contains(&pad) {
            return Err(Error::Invalid(format!("`pad` is {pad}, and must be 0 to 255")));
        }
        let [width, height] = self.size;
        (stated.size, stated.layout) = (Some(Numbers(vec![width as f32, height as f32])), Some(self.layout));
        let padding = if resize == Resize::Stretch { String::new() } else { format!(" with pad {pad}") };
        let why = if assumed.is_empty() {
            "as stated".into()
        } else {
            format!("assumed, as usual for {family}: {} (`inspect --try` tests others)", assumed.join(", "))
        };
        let note = format!(
            "input: {width}x{height} {} {}, {resize}{padding}, {order}, (pixel - {mean:?}) / {std:?}; {why}",
            self.data_type, self.layout
        );
        let (input, size_input, layout) = (self.name.clone(), self.size_input.clone(), self.layout);
        Ok((Preprocess { input, size_input, width, height, resize, pad, order, layout, mean, std }, note))
    }
}

fn usual_input(family: Family) -> (Resize, Order, Scaling) {
    use Family::*;
    match family {
        Yolox | YoloxDecoded | YoloxEndToEnd => (Resize::LetterboxTopLeft, Order::Bgr, scaling::UNSCALED),
        Yolov5 | Yolov5Raw | Yolov8 | Yolov8Raw | EndToEnd | Yolov7EndToEnd | EfficientNms | Deepstream | YoloNas
        | Plain => (Resize::Letterbox, Order::Rgb, scaling::ZERO_TO_ONE),
        RtDetr | RtDetrUltralytics | DetrSigmoid | Darknet | Region | YoloLayer | YoloLayerV3 => {
            (Resize::Stretch, Order::Rgb, scaling::ZERO_TO_ONE)
        }
        Ssd | SsdRaw => (Resize::Stretch, Order::Rgb, scaling::AROUND_ZERO),
        SsdDecoded => (Resize::Stretch, Order::Rgb, [[127.0; 3], [128.0; 3]]),
        Detr | RfDetr | Picodet => (Resize::Stretch, Order::Rgb, scaling::IMAGENET),
        Nanodet | NanodetPlus => (Resize::Stretch, Order::Bgr, scaling::IMAGENET_BGR),
        Mmdeploy => (Resize::Letterbox, Order::Bgr, scaling::IMAGENET_BGR),
        FastestDet => (Resize::Stretch, Order::Bgr, scaling::ZERO_TO_ONE),
    }
}
