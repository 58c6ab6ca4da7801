//! Writes the ONNX network. TensorFlow's NHWC feature maps flow as NCHW.
//!
//! A convolution is written only when something reads it, so that the biases and batch norms after it, however they
//! are spelt, end up in its weights. The same arithmetic on the picture itself is its normalisation.

use std::cell::OnceCell;
use std::rc::Rc;

use super::array::{Array, Budget, Run, volume};
use super::proto::NodeDef;
use super::refusal::{Result, damaged, unsupported};
use crate::base::limits;
use crate::onnx::builder::{Builder, Filters, INPUT, Window};

/// `x * gain + offset`
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Affine {
    pub gain: f64,
    pub offset: f64,
}

impl Affine {
    pub(super) const IDENTITY: Self = Self { gain: 1.0, offset: 0.0 };
}

#[derive(Clone)]
enum Source {
    /// `holds_pixels` is false for a float input that the graph does not resize, which may expect any range.
    Picture {
        holds_pixels: bool,
    },
    /// The kernel is `[rows, columns, channels of a group, filters]`.
    Convolution {
        input: Rc<str>,
        kernel: Array,
        groups: usize,
        window: Window,
    },
    Tensor(Rc<str>),
}

/// A feature map, with the steps that are not written yet.
#[derive(Clone)]
pub(super) struct Planes {
    source: Source,
    /// One for each channel, or none.
    affine: Rc<[Affine]>,
    /// How often each row and each column is repeated.
    repeats: [usize; 2],
    /// Height and width, with the repeats, and channels.
    pub shape: [usize; 3],
    written: Rc<OnceCell<Rc<str>>>,
}

impl Planes {
    fn new(source: Source, shape: [usize; 3]) -> Self {
        Self { source, affine: Rc::new([]), repeats: [1; 2], shape, written: Rc::default() }
    }

    pub(super) fn picture(shape: [usize; 3], holds_pixels: bool) -> Self {
        Self::new(Source::Picture { holds_pixels }, shape)
    }

    pub(super) fn tensor(name: impl Into<Rc<str>>, shape: [usize; 3]) -> Self {
        Self::new(Source::Tensor(name.into()), shape)
    }

    pub(super) fn is_picture(&self) -> bool {
        matches!(self.source, Source::Picture { .. })
    }

    /// Whether both are the result of one node.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.written, &other.written)
    }

    /// The picture at the size that the graph gives it.
    pub(super) fn resized(&self, [height, width]: [usize; 2]) -> Self {
        Self { affine: self.affine.clone(), ..Self::picture([height, width, self.shape[2]], true) }
    }

    fn affine(&self, channel: usize) -> Affine {
        self.affine.get(channel).copied().unwrap_or(Affine::IDENTITY)
    }

    /// Applies `step(channel)` to each channel.
    pub(super) fn then(&self, budget: &Budget, step: impl Fn(usize) -> Affine) -> Result<Self> {
        budget.spend(4 * self.shape[2])?;
        let both = |channel| {
            let (first, second) = (self.affine(channel), step(channel));
            Affine { gain: first.gain * second.gain, offset: first.offset * second.gain + second.offset }
        };
        Ok(Self { affine: (0..self.shape[2]).map(both).collect(), written: Rc::default(), ..self.clone() })
    }
}

/// What the network reads.
#[derive(PartialEq)]
pub(super) struct Picture {
    shape: [usize; 3],
    /// From pixels to the input, for each channel. `None` where the graph leaves that to its caller.
    pub normalisation: Option<Vec<Affine>>,
}

pub(super) struct Network<'a> {
    pub onnx: Builder,
    /// Known once the first layer is written.
    pub picture: Option<Picture>,
    budget: &'a Budget,
}

impl<'a> Network<'a> {
    pub(super) fn new(budget: &'a Budget) -> Self {
        Self { onnx: Builder::new("tensorflow", [0; 3]), picture: None, budget }
    }

    /// Writes the steps that `planes` still lacks, and gives the name of the result.
    pub(super) fn write(&mut self, planes: &Planes) -> Result<Rc<str>> {
        if let Some(name) = planes.written.get() {
            return Ok(name.clone());
        }
        let channels = planes.shape[2];
        self.budget.spend(channels)?;
        let each = |part: fn(Affine) -> f64| (0..channels).map(move |at| part(planes.affine(at)) as f32);
        let (gains, offsets) = (each(|affine| affine.gain), each(|affine| affine.offset));
        let mut name = match &planes.source {
            &Source::Picture { holds_pixels } => self.start(planes, holds_pixels)?,
            Source::Convolution { input, kernel, groups, window } => {
                let runs: Vec<Run> = [3, 2, 0, 1].map(|axis| kernel.runs()[axis]).into();
                let turned = kernel.gather(0, &runs, vec![kernel.len()], self.budget)?;
                let mut weights: Vec<f32> = turned.values().map(|weight| weight as f32).collect();
                for (filter, gain) in weights.chunks_mut(kernel.len() / channels).zip(gains) {
                    filter.iter_mut().for_each(|weight| *weight *= gain);
                }
                let filters = Filters { weights, bias: offsets.collect(), groups: *groups as i64 };
                if !filters.weights.iter().chain(&filters.bias).all(|value| value.is_finite()) {
                    return damaged("the convolution before it has weights that are not finite");
                }
                self.onnx.conv(input, filters, window)
            }
            Source::Tensor(name) => {
                let mut name = name.to_string();
                for (op, values, neutral) in [("Mul", gains, 1.0), ("Add", offsets, 0.0)] {
                    if !planes.affine.is_empty() && values.clone().any(|value| value != neutral) {
                        let operand = self.onnx.floats(&[1, channels as i64, 1, 1], values.collect());
                        name = self.onnx.op(op, &[&name, &operand]);
                    }
                }
                name
            }
        };
        if planes.repeats != [1; 2] {
            name = self.onnx.upsample(&name, planes.repeats.map(|times| times as i64));
        }
        Ok(planes.written.get_or_init(|| name.into()).clone())
    }

    /// Begins the network at the picture, whose size and normalisation are now settled.
    fn start(&mut self, planes: &Planes, holds_pixels: bool) -> Result<String> {
        let [height, width, channels] = planes.shape;
        limits::INPUT_SIDE.check(height.max(width))?;
        let is_stated = holds_pixels || !planes.affine.is_empty();
        let normalisation = is_stated.then(|| (0..channels).map(|channel| planes.affine(channel)).collect());
        let picture = Picture { shape: planes.shape, normalisation };
        match &self.picture {
            None => self.onnx = Builder::new("tensorflow", [channels, height, width].map(|side| side as i64)),
            Some(earlier) if *earlier == picture => {}
            Some(_) => return unsupported("the network reads the picture in two sizes or normalisations"),
        }
        self.picture = Some(picture);
        Ok(INPUT.into())
    }

    /// `planes` with nothing left to write, for a feature map that several nodes read.
    pub(super) fn settled(&mut self, planes: &Planes) -> Result<Planes> {
        Ok(Planes::tensor(self.write(planes)?, planes.shape))
    }

    /// Repeats each row, and each column, as nearest-neighbour upsampling does.
    pub(super) fn repeat(&mut self, planes: &Planes, times: [usize; 2]) -> Result<Planes> {
        let mut planes = if planes.repeats == [1; 2] { self.settled(planes)? } else { planes.clone() };
        for (axis, times) in times.into_iter().enumerate() {
            planes.repeats[axis] *= times;
            planes.shape[axis] *= times;
        }
        volume(&planes.shape)?;
        Ok(Planes { written: Rc::default(), ..planes })
    }

    pub(super) fn convolution(&mut self, node: &NodeDef, x: &Planes, kernel: &Array) -> Result<Planes> {
        let (&[rows, columns, depth, filters], true) = (kernel.dims(), kernel.len() > 0) else {
            return damaged(format!("its weights have the shape {:?}", kernel.dims()));
        };
        let (channels, is_depthwise) = (x.shape[2], node.op == "DepthwiseConv2dNative");
        let (depth, filters, groups) = match is_depthwise {
            true if depth == channels => (1, depth * filters, channels),
            false if channels.is_multiple_of(depth) && filters.is_multiple_of(channels / depth) => {
                (depth, filters, channels / depth)
            }
            _ => return damaged(format!("its weights {:?} do not fit {channels} channels", kernel.dims())),
        };
        let (window, [height, width]) = window(node, x, [rows as i64, columns as i64])?;
        let (input, kernel) = (self.write(x)?, kernel.reshaped(vec![rows, columns, depth, filters])?);
        Ok(Planes::new(Source::Convolution { input, kernel, groups, window }, [height, width, filters]))
    }

    pub(super) fn pool(&mut self, node: &NodeDef, x: &Planes) -> Result<Planes> {
        let (window, [height, width]) = window(node, x, pair(node, "ksize")?)?;
        let (op, input) = (if node.op == "MaxPool" { "MaxPool" } else { "AveragePool" }, self.write(x)?);
        Ok(Planes::tensor(self.onnx.pool(op, &input, &window), [height, width, x.shape[2]]))
    }

    /// Adds zeros: at the top, left, bottom and right.
    pub(super) fn pad(&mut self, x: &Planes, pads: [usize; 4]) -> Result<Planes> {
        let shape = [x.shape[0] + pads[0] + pads[2], x.shape[1] + pads[1] + pads[3], x.shape[2]];
        let (input, [top, left, bottom, right]) = (self.write(x)?, pads.map(|pad| pad as i64));
        let pads = self.onnx.ints(&[0, 0, top, left, 0, 0, bottom, right]);
        Ok(Planes::tensor(self.onnx.op("Pad", &[&input, &pads]), shape))
    }

    pub(super) fn clip(&mut self, x: &Planes, low: f32, high: f32) -> Result<Planes> {
        let input = self.write(x)?;
        Ok(Planes::tensor(self.onnx.clip(&input, low, high), x.shape))
    }

    /// Any ONNX operator that has no attributes.
    pub(super) fn apply(&mut self, op: &str, inputs: &[&Planes], shape: [usize; 3]) -> Result<Planes> {
        let names = inputs.iter().map(|planes| self.write(planes)).collect::<Result<Vec<_>>>()?;
        Ok(Planes::tensor(self.onnx.op(op, &names.iter().map(|name| &**name).collect::<Vec<_>>()), shape))
    }
}

/// The middle of an attribute such as `strides`, which is `[1, y, x, 1]`.
fn pair(node: &NodeDef, key: &str) -> Result<[i64; 2]> {
    let most = limits::INPUT_SIDE.max() as i64;
    match node.ints(key)?[..] {
        [] if key == "dilations" => Ok([1; 2]),
        [1, y, x, 1] if (1..=most).contains(&y) && (1..=most).contains(&x) => Ok([y, x]),
        ref other => unsupported(format!("`{key}` of {other:?} is not supported")),
    }
}

/// The window of a convolution or a pooling, and the height and width of its result.
fn window(node: &NodeDef, x: &Planes, kernel: [i64; 2]) -> Result<(Window, [usize; 2])> {
    let (stride, dilation) = (pair(node, "strides")?, pair(node, "dilations")?);
    let (mut window, size) = (Window { kernel, stride, dilation, pads: [0; 4] }, [0, 1].map(|at| x.shape[at] as i64));
    match node.text("padding") {
        Some(b"VALID") => {}
        Some(b"SAME") => window = window.padded_to_cover(size),
        _ => return unsupported("only SAME and VALID padding are supported"),
    }
    match window.positions(size) {
        positions @ [1..=i64::MAX, 1..=i64::MAX] => Ok((window, positions.map(|side| side as usize))),
        _ => damaged(format!("a window of {kernel:?} does not fit into {size:?}")),
    }
}
