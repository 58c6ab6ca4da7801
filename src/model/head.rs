//! Where a network's outputs hold boxes and scores, and how they are coded.
//!
//! A head is data. One decoder reads every head: `reference::decode` on the CPU and
//! `kernels/decode.cu` on the GPU. Outputs may be of any element type.

use strum::{Display, IntoStaticStr, VariantArray};

use crate::base::choice::Choice;
use crate::data::detection::Task;

/// How to read the outputs of one detector family.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Head {
    /// The number of classes, not counting a background.
    pub classes: usize,
    /// Whether overlapping boxes are still to be suppressed.
    pub needs_nms: bool,
    pub parts: Vec<Part>,
    /// What each box has beside its scores. A head that has this has one part.
    pub extra: Option<Extra>,
}

impl Head {
    /// A head that gives only boxes.
    pub fn new(classes: usize, needs_nms: bool, parts: Vec<Part>) -> Self {
        Self { classes, needs_nms, parts, extra: None }
    }

    pub fn meaning(&self) -> Option<&Meaning> {
        self.extra.as_ref().map(|extra| &extra.meaning)
    }

    pub fn task(&self) -> Task {
        match self.meaning() {
            None => Task::Detect,
            Some(Meaning::MaskWeights(_)) => Task::Segment,
            Some(Meaning::Keypoints(points)) => Task::Pose { keypoints: points.count },
            Some(Meaning::Angle) => Task::Obb,
        }
    }

    /// The number of boxes for one frame.
    pub fn boxes(&self) -> usize {
        self.parts.iter().map(|part| part.count).sum()
    }

    /// Whether one box may stand for several classes. FastestDet's score is defined for the best class alone.
    pub fn allows_multi_label(&self) -> bool {
        self.needs_nms && !self.parts.iter().any(|part| matches!(part.scores, Scores::Blended { .. }))
    }

    /// The outputs that it reads, in name order.
    pub fn outputs(&self) -> Vec<&str> {
        let names = self.parts.iter().flat_map(|part| {
            let views = [Some(&part.boxes), Some(part.scores.view()), part.scores.class_view()];
            let views = views.into_iter().chain([part.objectness.as_ref().map(|(view, _)| view)]);
            views.flatten().map(|view| view.output.as_str()).chain(part.valid.as_deref())
        });
        let prototypes = match self.meaning() {
            Some(Meaning::MaskWeights(prototypes)) => Some(prototypes.view.output.as_str()),
            _ => None,
        };
        names.chain(prototypes).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }
}

/// The last numbers of each box, which lie in the same output as its first.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Extra {
    pub view: View,
    pub meaning: Meaning,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Meaning {
    /// One weight for each prototype.
    MaskWeights(Prototypes),
    Keypoints(Points),
    /// By how many radians the box is turned about its centre, from +x towards +y.
    Angle,
}

impl Meaning {
    /// The number of fields of one box.
    pub fn fields(&self) -> usize {
        match self {
            Self::MaskWeights(prototypes) => prototypes.count,
            Self::Keypoints(points) => points.count * points.fields,
            Self::Angle => 1,
        }
    }
}

/// Small pictures that cover the network's input. Each mask is a weighted sum of them.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Prototypes {
    /// Its boxes are the cells, row by row, and its fields the prototypes.
    pub view: View,
    pub count: usize,
    /// Columns and rows.
    pub grid: [usize; 2],
    /// Cells for each network pixel, across and down.
    pub density: [f32; 2],
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Points {
    pub count: usize,
    /// 2 for x and y, or 3 with a score.
    pub fields: usize,
    /// As that of a [`Coding`].
    pub scale: [f32; 2],
}

/// A run of boxes that are read alike, such as one scale of a Darknet model.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Part {
    /// The number of boxes. On the CPU, an output that turns out shorter holds fewer.
    pub count: usize,
    /// As many fields for each box as its coding reads.
    pub boxes: View,
    pub coding: Coding,
    /// One field for each box, by which the class's score is multiplied.
    pub objectness: Option<(View, Activation)>,
    pub scores: Scores,
    /// An output whose one element says how many of the boxes are real.
    pub valid: Option<String>,
}

/// Finds fields in one frame's share of an output. Field `f` of box `k` is the element at
/// `offset + k / group_size * group_stride + k % group_size * box_stride + f * field_stride`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct View {
    pub output: String,
    pub offset: usize,
    pub group_size: usize,
    pub group_stride: usize,
    pub box_stride: usize,
    pub field_stride: usize,
}

impl View {
    /// `[boxes, fields]`: the fields of a box lie together.
    pub fn rows(output: &str, fields: usize) -> Self {
        let output = output.to_owned();
        Self { output, offset: 0, group_size: 1, group_stride: fields, box_stride: 0, field_stride: 1 }
    }

    /// `[groups, fields, cells]`: each field is a plane of `cells` boxes. Darknet has a group for each
    /// anchor, and YOLOv8 has one group.
    pub fn planes(output: &str, fields: usize, cells: usize) -> Self {
        Self { group_size: cells, box_stride: 1, field_stride: cells, ..Self::rows(output, fields * cells) }
    }

    /// The same boxes, starting `fields` fields later.
    pub fn skip(&self, fields: usize) -> Self {
        Self { offset: self.offset + fields * self.field_stride, ..self.clone() }
    }

    pub fn index(&self, item: usize, field: usize) -> usize {
        self.offset
            + item / self.group_size * self.group_stride
            + item % self.group_size * self.box_stride
            + field * self.field_stride
    }
}

/// How the fields of a box give network pixels. `scale` multiplies x and y: it is `[1, 1]` for
/// pixels, and the network's size for fractions.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Coding {
    /// Left, top, right, bottom.
    Corners { scale: [f32; 2], axes: Axes },
    /// Centre x, centre y, width, height.
    Centre { scale: [f32; 2], axes: Axes },
    /// Left, top, width, height.
    TopLeft { scale: [f32; 2], axes: Axes },
    /// tx, ty, tw, th against one prior for each box.
    Priors { priors: Vec<Prior>, centre: Activation, size: Growth, axes: Axes },
    /// For the left, top, right and bottom side in turn, the logits of `bins` distances from the prior's origin:
    /// 0, 1, 2 and so on times its gain. The side lies at their mean.
    Bins { priors: Vec<Prior>, bins: usize },
}

impl Coding {
    /// The number of fields of one box.
    pub fn fields(&self) -> usize {
        if let Self::Bins { bins, .. } = self { 4 * bins } else { 4 }
    }

    /// `None` where the fields are the box's own coordinates.
    pub fn priors(&self) -> Option<&[Prior]> {
        match self {
            Self::Priors { priors, .. } | Self::Bins { priors, .. } => Some(priors),
            _ => None,
        }
    }

    pub fn axes(&self) -> Axes {
        match *self {
            Self::Corners { axes, .. }
            | Self::Centre { axes, .. }
            | Self::TopLeft { axes, .. }
            | Self::Priors { axes, .. } => axes,
            Self::Bins { .. } => Axes::Xy,
        }
    }
}

/// Which coordinate comes first in each pair of fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Axes {
    Xy,
    Yx,
}

impl Choice for Axes {}

/// In network pixels, for x and y: centre = `origin + gain * centre(t)`, and extent = `size * growth(t)`.
#[derive(Debug, Clone, Copy, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Prior {
    pub origin: [f32; 2],
    pub gain: [f32; 2],
    pub size: [f32; 2],
}

/// What turns a size field into a multiple of the prior's size.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Growth {
    /// t
    Linear,
    /// exp(t * factor), with a factor for x and one for y.
    Exp([f32; 2]),
    /// (2 a(t))^2, where a is the centre's activation.
    Square,
    /// sigmoid(t)
    Sigmoid,
}

/// The numbers are those of `kernels/decode.cu`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Activation {
    None = 0,
    Sigmoid = 1,
    Tanh = 2,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Scores {
    /// One field for each class.
    PerClass(View, Activation),
    /// One probability p for each class. With the objectness o, the score is o^`power` p^(1 - `power`).
    Blended { view: View, power: f32 },
    /// A softmax over `fields` fields. The classes start at the field `first`, and any other is a background.
    Softmax { view: View, fields: usize, first: usize },
    /// One score and one class for each box. `shift` is added to the class. A box whose class is then
    /// negative is dropped, and one beyond [`Head::classes`] is named by its number.
    Labelled { score: View, class: View, shift: i32 },
}

impl Scores {
    pub fn view(&self) -> &View {
        let (Self::PerClass(view, _)
        | Self::Blended { view, .. }
        | Self::Softmax { view, .. }
        | Self::Labelled { score: view, .. }) = self;
        view
    }

    pub fn class_view(&self) -> Option<&View> {
        if let Self::Labelled { class, .. } = self { Some(class) } else { None }
    }
}
