//! Works out what each section of a cfg does and which shape it gives, before any weight is read.

use strum::{Display, IntoStaticStr, VariantArray};

use super::cfg::{self, Section};
use crate::base::choice::{Choice, hint};
use crate::base::limits;
use crate::model::heads::anchored::Scale;
use crate::onnx::builder::Window;
use crate::{Error, Result};

const KINDS: [&str; 9] =
    ["convolutional", "maxpool", "route", "shortcut", "upsample", "dropout", "reorg", "yolo", "region"];

/// What follows a convolution or a shortcut.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(super) enum LayerActivation {
    /// x above 0, else 0.1 x.
    Leaky,
    /// x.
    Linear,
    /// The sigmoid.
    Logistic,
    /// x tanh(softplus(x)).
    Mish,
    /// x above 0, else 0.
    Relu,
    /// x sigmoid(x).
    Swish,
}

impl Choice for LayerActivation {}

/// Channels, height and width.
pub(super) type Shape = [i64; 3];

#[derive(Debug)]
pub(super) enum Operation {
    /// `depth` is the number of channels that each filter reads.
    Convolution {
        window: Window,
        groups: i64,
        depth: i64,
        batch_norm: bool,
        activation: LayerActivation,
    },
    MaxPool(Window),
    /// Splits each layer's channels into `groups` equal shares, and joins the shares numbered `group`.
    Route {
        from: Vec<usize>,
        groups: i64,
        group: i64,
    },
    Shortcut {
        from: Vec<usize>,
        activation: LayerActivation,
    },
    Upsample(i64),
    Reorg,
    Dropout,
    Head {
        scale: Scale,
        classes: i64,
        region: bool,
    },
}

#[derive(Debug)]
pub(super) struct Layer {
    pub operation: Operation,
    pub shape: Shape,
    pub line: usize,
}

impl Layer {
    /// The number of floats that the weights file holds for it.
    pub(super) fn floats(&self) -> u64 {
        let Operation::Convolution { window, depth, batch_norm, .. } = self.operation else { return 0 };
        let each = depth * window.kernel[0] * window.kernel[1] + if batch_norm { 4 } else { 1 };
        self.shape[0].saturating_mul(each) as u64
    }
}

#[derive(Debug)]
pub(super) struct Net {
    pub input: Shape,
    pub letter_box: bool,
    pub layers: Vec<Layer>,
    /// Whether a head has `thresh` or `nms_kind`, which our settings replace.
    pub has_nms_keys: bool,
}

impl Net {
    /// Reads a cfg, for an input of `size` (width, height) in place of its own.
    pub(super) fn parse(text: &str, size: Option<[u32; 2]>) -> Result<Self> {
        let sections = cfg::parse(text)?;
        let Some((first, rest)) = sections.split_first().filter(|(net, _)| matches!(&*net.kind, "net" | "network"))
        else {
            return Err(Error::Invalid("this is not a Darknet cfg: it does not begin with `[net]`".into()));
        };
        let [width, height] = match size {
            Some(size) => size.map(i64::from),
            None => [first.int("width", None, 1)?, first.int("height", None, 1)?],
        };
        limits::INPUT_SIDE.check(width.max(height)).map_err(|error| first.error("width", error))?;
        let channels = first.int("channels", Some(3), 1)?;
        if !matches!(channels, 1 | 3) {
            return Err(first.error("channels", format!("has {channels} channels; a picture gives 1 or 3")));
        }
        let has_nms_keys = rest.iter().any(|layer| layer.text("thresh").or(layer.text("nms_kind")).is_some());
        let (input, letter_box) = ([channels, height, width], first.flag("letter_box")?);
        let mut net = Self { input, letter_box, layers: Vec::new(), has_nms_keys };
        for section in rest {
            let (operation, shape) = net.read_layer(section)?;
            if shape.iter().any(|&side| side < 1) {
                return Err(section.error("", format!("leaves nothing of an input of {width}x{height}")));
            }
            let layer = Layer { operation, shape, line: section.line };
            let elements = shape.iter().fold(1, |all: i64, &side| all.saturating_mul(side)) as u64;
            limits::TENSOR_ELEMENTS.check(elements.max(layer.floats())).map_err(|error| section.error("", error))?;
            net.layers.push(layer);
        }
        Ok(net)
    }

    fn read_layer(&self, section: &Section) -> Result<(Operation, Shape)> {
        if section.kind == "route" {
            return self.route(section);
        }
        let before = match self.layers.last() {
            Some(Layer { operation: Operation::Head { .. }, .. }) if KINDS.contains(&&*section.kind) => {
                return Err(section.error("", "cannot read a head: put a [route] before it"));
            }
            Some(layer) => layer.shape,
            None => self.input,
        };
        let [channels, height, width] = before;
        Ok(match section.kind.as_str() {
            "convolutional" | "conv" => convolution(section, before)?,
            "maxpool" | "max" => max_pool(section, before)?,
            "shortcut" => {
                section.refuse(&["weights_type"], "none")?;
                section.refuse(&["alpha", "beta"], "1")?;
                let from = self.sources(section, "from", Some(before))?;
                (Operation::Shortcut { from, activation: activation(section, LayerActivation::Linear)? }, before)
            }
            "upsample" => {
                section.refuse(&["scale"], "1")?;
                let stride = section.int("stride", Some(2), 1)?;
                (Operation::Upsample(stride), [channels, height * stride, width * stride])
            }
            "reorg" => {
                section.refuse(&["reverse", "flatten", "extra"], "0")?;
                if section.int("stride", Some(1), 1)? != 2 || channels % 4 != 0 || height % 2 + width % 2 != 0 {
                    let found = format!("{channels} channels of {width}x{height}");
                    return Err(section.error(
                        "stride",
                        format!("needs stride=2, even sides and a multiple of 4 channels; it reads {found}"),
                    ));
                }
                (Operation::Reorg, [channels * 4, height / 2, width / 2])
            }
            "dropout" => (Operation::Dropout, before),
            "yolo" | "region" => (self.head(section, before)?, before),
            other => {
                let problem =
                    format!("is not a supported layer{}\n  these are: {}", hint(other, KINDS), KINDS.join(", "));
                return Err(section.error("", problem));
            }
        })
    }

    /// The earlier layers that `key` lists. They must be as wide and as high as `like`, or as each other.
    fn sources(&self, section: &Section, key: &str, mut like: Option<Shape>) -> Result<Vec<usize>> {
        let (count, listed) = (self.layers.len() as i64, section.ints(key)?);
        if listed.is_empty() {
            return Err(section.error(key, format!("needs `{key}`")));
        }
        let find = |stated: i64| {
            let index = usize::try_from(if stated < 0 { count + stated } else { stated }).unwrap_or(usize::MAX);
            let problem = match self.layers.get(index) {
                None => format!("names layer {stated}, but is itself layer {count}"),
                Some(Layer { operation: Operation::Head { .. }, .. }) => {
                    format!("reads layer {index}, which is a head")
                }
                Some(layer) if layer.shape[1..] == like.get_or_insert(layer.shape)[1..] => return Ok(index),
                Some(Layer { shape: [_, height, width], .. }) => {
                    let [_, rows, columns] = like.unwrap_or_default();
                    format!(
                        "joins {width}x{height} from layer {index} with {columns}x{rows}\n  the input's width and \
                         height must be multiples of the largest stride, usually 32"
                    )
                }
            };
            Err(section.error(key, problem))
        };
        listed.into_iter().map(find).collect()
    }

    fn route(&self, section: &Section) -> Result<(Operation, Shape)> {
        let from = self.sources(section, "layers", None)?;
        let (groups, group) = (section.int("groups", Some(1), 1)?, section.int("group_id", Some(0), 0)?);
        let shapes = from.iter().map(|&index| self.layers[index].shape);
        if group >= groups || shapes.clone().any(|shape| shape[0] % groups != 0) {
            return Err(section.error("groups", format!("cannot take group {group} of {groups} equal groups")));
        }
        let [_, height, width] = self.layers[from[0]].shape;
        let channels = shapes.map(|shape| shape[0] / groups).sum();
        Ok((Operation::Route { from, groups, group }, [channels, height, width]))
    }

    fn head(&self, section: &Section, [channels, height, width]: Shape) -> Result<Operation> {
        let region = section.kind == "region";
        let (classes, all) = (section.int("classes", Some(20), 1)?, section.numbers("anchors")?);
        limits::CLASSES.check(classes).map_err(|error| section.error("classes", error))?;
        section.refuse(&["tree", "embedding_layer"], "")?;
        section.refuse(&["coords"], "4")?;
        if region && !section.flag("softmax")? {
            return Err(section.error("softmax", "is supported only with `softmax=1`"));
        }
        let mut mask = section.ints("mask")?;
        if mask.is_empty() || region {
            mask = (0..section.int("num", Some(all.len() as i64 / 2), 1)?).collect();
        }
        // A region's anchors are in grid cells.
        let cell = [self.input[2] as f32 / width as f32, self.input[1] as f32 / height as f32];
        let unit = if region { cell } else { [1.0; 2] };
        let pair = |&index: &i64| match usize::try_from(index).ok().and_then(|index| all.as_chunks().0.get(index)) {
            Some([w, h]) => Ok([w * unit[0], h * unit[1]]),
            None => {
                Err(section.error("anchors", format!("uses anchor {index}, but `anchors` has {} pairs", all.len() / 2)))
            }
        };
        let anchors = mask.iter().map(pair).collect::<Result<Vec<_>>>()?;
        let needed = anchors.len() as i64 * (5 + classes);
        if needed != channels {
            return Err(section.error("classes", format!(
                "reads {channels} channels, but {} anchors and classes={classes} need {needed}\n  set `filters={needed}` \
                 in the convolution before it",
                anchors.len()
            )));
        }
        let (scale_xy, new_coords) = (section.number("scale_x_y", 1.0)?, section.flag("new_coords")?);
        Ok(Operation::Head { scale: Scale { anchors, scale_xy, new_coords }, classes, region })
    }
}

fn activation(section: &Section, default: LayerActivation) -> Result<LayerActivation> {
    let named = section.text("activation").map_or(Ok(default), LayerActivation::from_name);
    named.map_err(|problem| section.error("activation", format!("activation: {problem}")))
}

fn strides(section: &Section) -> Result<[i64; 2]> {
    let both = Some(section.int("stride", Some(1), 1)?);
    Ok([section.int("stride_y", both, 1)?, section.int("stride_x", both, 1)?])
}

fn convolution(section: &Section, [channels, height, width]: Shape) -> Result<(Operation, Shape)> {
    let exotic =
        ["antialiasing", "binary", "xnor", "flipped", "sway", "rotate", "stretch", "stretch_sway", "coordconv"];
    section.refuse(&exotic, "0")?;
    section.refuse(&["dontload", "dontloadscales"], "0")?;
    section.refuse(&["share_index"], "")?;
    let (filters, size) = (section.int("filters", Some(1), 1)?, section.int("size", Some(1), 1)?);
    limits::INPUT_SIDE.check(size).map_err(|error| section.error("size", error))?;
    let groups = section.int("groups", Some(1), 1)?;
    if channels % groups + filters % groups != 0 {
        return Err(section
            .error("groups", format!("cannot split {channels} channels and {filters} filters into {groups} groups")));
    }
    let dilation = if size == 1 { 1 } else { section.int("dilation", Some(1), 1)? };
    let pad = if section.flag("pad")? { size / 2 } else { section.int("padding", Some(0), 0)? };
    let window =
        Window { stride: strides(section)?, dilation: [dilation; 2], ..Window::square(size, 1, pad * dilation) };
    let [height, width] = window.positions([height, width]);
    let batch_norm = section.flag("batch_normalize")? || section.flag("cbn")?;
    let activation = activation(section, LayerActivation::Logistic)?;
    let operation = Operation::Convolution { window, groups, depth: channels / groups, batch_norm, activation };
    Ok((operation, [filters, height, width]))
}

fn max_pool(section: &Section, [channels, height, width]: Shape) -> Result<(Operation, Shape)> {
    section.refuse(&["antialiasing", "maxpool_depth"], "0")?;
    let size = section.int("size", Some(section.int("stride", Some(1), 1)?), 1)?;
    let total = section.int("padding", Some(size - 1), 0)?;
    let (near, far) = (total / 2, total - total / 2);
    if far >= size {
        return Err(section.error("padding", format!("pads by {total}, so that a window of {size} may see nothing")));
    }
    let mut window = Window { stride: strides(section)?, pads: [near, near, far, far], ..Window::square(size, 1, 0) };
    let positions = window.positions([height, width]);
    // Padding that no window reaches would keep TensorRT from its plain pooling kernels.
    for (axis, side) in [height, width].into_iter().enumerate() {
        window.pads[axis + 2] = ((positions[axis] - 1) * window.stride[axis] + size - side - near).clamp(0, far);
    }
    Ok((Operation::MaxPool(window), [channels, positions[0], positions[1]]))
}
