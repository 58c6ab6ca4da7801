//! The families whose boxes are coded against anchors, and the plugins that they go through: Darknet and SSD.

use super::evidence::{Evidence, axes, length, needs_manifest};
use super::grids;
use crate::base::limits;
use crate::model::family::Family;
use crate::model::head::{Activation, Axes, Coding, Growth, Head, Part, Prior, Scores, View};
use crate::model::layout::ScoreActivation;
use crate::model::manifest::{Manifest, PLACEHOLDER, PluginChoice};
use crate::model::numbers::Numbers;
use crate::model::plugins::{Plugin, PluginLayer, PluginStage};
use crate::onnx::tensor::TensorInfo;
use crate::{Error, Result};

/// The numbers that `YoloLayer_TRT` writes for a box.
const RECORD: usize = 7;
/// The most anchors of one head that the plugins take: `kMaxAnchors`.
const MAX_ANCHORS: usize = 32;

/// What one Darknet head needs beyond its tensor.
#[derive(Debug, Clone)]
pub(crate) struct Scale {
    /// Width and height, in network pixels.
    pub anchors: Vec<[f32; 2]>,
    pub scale_xy: f32,
    pub new_coords: bool,
}

pub(crate) fn state_scales(scales: &[Scale]) -> Manifest {
    Manifest {
        anchors: Some(scales.iter().map(|scale| Numbers(scale.anchors.concat())).collect()),
        scale_x_y: Some(Numbers(scales.iter().map(|scale| scale.scale_xy).collect())),
        new_coords: Some(Numbers(scales.iter().map(|scale| scale.new_coords.into()).collect())),
        ..Manifest::default()
    }
}

/// What the plugin nodes that ended a graph say about its raw heads.
pub(crate) fn state_plugins(layers: &[PluginLayer]) -> Manifest {
    let scale = |layer: &PluginLayer| match layer.plugin {
        Plugin::Yolo { ref anchors, scale_xy, new_coords, .. } => {
            Some(Scale { anchors: anchors.as_chunks().0.into(), scale_xy, new_coords })
        }
        _ => None,
    };
    let head = Some(Family::Darknet);
    match layers.first().map(|layer| &layer.plugin) {
        Some(Plugin::Yolo { .. }) => {
            Manifest { head, ..state_scales(&layers.iter().filter_map(scale).collect::<Vec<_>>()) }
        }
        Some(Plugin::YoloV3 { .. }) => Manifest { head, plugin: Some(PluginChoice::YoloV3), ..Manifest::default() },
        _ => Manifest::default(),
    }
}

/// Whether every output could be a raw Darknet head.
pub(crate) fn looks_raw(outputs: &[TensorInfo]) -> bool {
    outputs.iter().all(|output| matches!(axes(output), Some([(6..), _, _])) && !is_records(output))
}

pub(super) fn is_records(output: &TensorInfo) -> bool {
    // The smallest real grids hold hundreds of boxes; a classifier's output may be a multiple of 7 too.
    matches!(axes(output), Some([length, 1, 1]) if length % RECORD == 0 && (length > 1001 || output.name == "detections"))
}

fn record_part(name: &str, count: usize, scale: [f32; 2]) -> Part {
    let boxes = View::rows(name, RECORD);
    let scores = Scores::Labelled { score: boxes.skip(6), class: boxes.skip(5), shift: 0 };
    let objectness = Some((boxes.skip(4), Activation::None));
    Part { count, boxes, coding: Coding::TopLeft { scale, axes: Axes::Xy }, objectness, scores, valid: None }
}

/// An engine that has `YoloLayer_TRT` inside.
pub(super) fn records(evidence: &Evidence<'_>) -> Result<Head> {
    let part = |output: &TensorInfo| {
        let length = length(output).filter(|length| length % RECORD == 0 && *length > 0)?;
        Some(record_part(&output.name, length / RECORD, evidence.scale()))
    };
    let parts = evidence.outputs.iter().map(part).collect::<Option<_>>();
    Ok(Head::new(0, true, parts.ok_or_else(|| evidence.wrong_outputs(Family::YoloLayer, "7 numbers a box"))?))
}

/// One raw head.
struct Grid<'a> {
    name: &'a str,
    /// Columns and rows.
    cells: [usize; 2],
    classes: usize,
    scale: Scale,
}

impl Grid<'_> {
    fn count(&self) -> usize {
        self.scale.anchors.len() * self.cells[0] * self.cells[1]
    }

    /// Reads the tensor `name`, which is this head as `family` has it.
    fn part(&self, name: &str, family: Family, network: [f32; 2]) -> Part {
        let ([width, height], Scale { scale_xy, new_coords, .. }) = (self.cells, &self.scale);
        let step = [network[0] / width as f32, network[1] / height as f32];
        let prior = |item: usize| Prior {
            origin: [(item % width, 0), (item / width % height, 1)]
                .map(|(cell, axis)| (cell as f32 - (scale_xy - 1.0) / 2.0) * step[axis]),
            gain: step.map(|step| step * scale_xy),
            size: self.scale.anchors[item / (width * height)],
        };
        let (activation, size) = match family {
            Family::YoloLayerV3 => (Activation::None, Growth::Linear),
            _ if *new_coords => (Activation::None, Growth::Square),
            _ => (Activation::Sigmoid, Growth::Exp([1.0; 2])),
        };
        let boxes = View::planes(name, 5 + self.classes, width * height);
        Part {
            count: self.count(),
            coding: Coding::Priors {
                priors: (0..self.count()).map(prior).collect(),
                centre: activation,
                size,
                axes: Axes::Xy,
            },
            objectness: Some((boxes.skip(4), activation)),
            scores: match family {
                Family::Region => Scores::Softmax { view: boxes.skip(5), fields: self.classes, first: 0 },
                _ => Scores::PerClass(boxes.skip(5), activation),
            },
            boxes,
            valid: None,
        }
    }

    /// The plugin's layer and the part that reads it, or what the plugin needs and this head lacks.
    fn through(&self, choice: PluginChoice, size: [u32; 2]) -> Result<(PluginLayer, Part), &'static str> {
        let (grid, classes, network) =
            (self.cells.map(|side| side as i32), self.classes as i32, size.map(|side| side as f32));
        let (Scale { anchors, scale_xy, new_coords }, output) = (self.scale.clone(), format!("{}_decoded", self.name));
        let stride = size[0] as i32 / grid[0];
        let (plugin, part) = match choice {
            _ if anchors.len() > MAX_ANCHORS || anchors.as_flattened().iter().any(|&side| side <= 0.0) => {
                return Err("at most 32 anchors a head, each above 0");
            }
            PluginChoice::YoloV3 if grid[0] != grid[1] || new_coords => {
                return Err("square grids, and no `new_coords`");
            }
            PluginChoice::YoloV3 => (
                Plugin::YoloV3 { boxes: anchors.len() as i32, classes, grid_size: grid[0] },
                self.part(&output, Family::YoloLayerV3, network),
            ),
            _ if grid.map(|side| side as u32 * stride as u32) != size || scale_xy < 1.0 => {
                return Err("an input that is a whole multiple of each grid, and a `scale_x_y` of at least 1");
            }
            _ => (
                Plugin::Yolo { grid, stride, classes, new_coords, anchors: anchors.concat(), scale_xy },
                record_part(&output, self.count(), network),
            ),
        };
        Ok((PluginLayer { plugin, inputs: vec![self.name.into()], output }, part))
    }
}

fn needs_anchors(family: Family, evidence: &Evidence<'_>) -> Error {
    let count = evidence.outputs.len();
    let problem = format!(
        "{count} raw Darknet heads need {count} lists of anchors: put the cfg beside the model under the same name, \
         or state them"
    );
    let head = match grids::pieces(evidence, 3) {
        Some(_) if family == Family::Darknet => {
            format!("{PLACEHOLDER}  # darknet, or yolov5_raw for YOLOv5 and YOLOv7")
        }
        _ => family.to_string(),
    };
    let anchors = format!("{PLACEHOLDER}  # [[width, height, ...], ...] in input pixels, a list for each output");
    needs_manifest(evidence, &problem, &format!("head: {head}\nanchors: {anchors}"))
}

fn grids<'a>(family: Family, evidence: &Evidence<'a>, manifest: &Manifest) -> Result<Vec<Grid<'a>>> {
    let count = evidence.outputs.len();
    let Some(anchors) = manifest.anchors.as_ref().filter(|anchors| anchors.len() == count) else {
        return Err(needs_anchors(family, evidence));
    };
    let each = |key, stated: &Option<Numbers>, usual| stated.as_ref().unwrap_or(&Numbers(vec![usual])).each(key, count);
    let (scales, new_coords) =
        (each("scale_x_y", &manifest.scale_x_y, 1.0)?, each("new_coords", &manifest.new_coords, 0.0)?);
    let mut grids: Vec<Grid<'_>> = Vec::new();
    for (index, output) in evidence.outputs.iter().enumerate() {
        let [channels, height, width] =
            axes(output).ok_or_else(|| evidence.wrong_outputs(family, "outputs of [N, A * (5 + C), H, W]"))?;
        limits::INPUT_SIDE.check(width.max(height))?;
        let (pairs, odd) = anchors[index].0.as_chunks();
        let fields = channels.checked_div(pairs.len()).filter(|fields| *fields > 5 && fields * pairs.len() == channels);
        let classes = fields
            .map(|fields| fields - 5)
            .filter(|&classes| odd.is_empty() && grids.iter().all(|grid| grid.classes == classes));
        let Some(classes) = classes else {
            return Err(Error::Invalid(format!(
                "`{}` has {channels} channels, which do not fit the {} numbers of its `anchors`\n  each anchor is a width \
                 and a height, and takes 5 + classes channels, in every head",
                output.name,
                anchors[index].0.len()
            )));
        };
        let scale = Scale { anchors: pairs.into(), scale_xy: scales[index], new_coords: new_coords[index] != 0.0 };
        grids.push(Grid { name: &output.name, cells: [width, height], classes, scale });
        limits::BOXES.check(grids.iter().map(Grid::count).sum::<usize>())?;
    }
    Ok(grids)
}

pub(super) fn darknet(
    family: Family,
    evidence: &Evidence<'_>,
    manifest: &Manifest,
) -> Result<(Head, Option<PluginStage>)> {
    let grids = grids(family, evidence, manifest)?;
    let head = |parts| Head::new(grids.first().map_or(0, |grid| grid.classes), true, parts);
    let raw = head(grids.iter().map(|grid| grid.part(grid.name, family, evidence.scale())).collect());
    let choice = manifest.plugin.unwrap_or(PluginChoice::Yolo);
    if family != Family::Darknet || choice == PluginChoice::None {
        return Ok((raw, None));
    }
    match grids.iter().map(|grid| grid.through(choice, evidence.size)).collect::<Result<(Vec<_>, Vec<_>), _>>() {
        Ok((layers, parts)) => Ok((raw, Some(PluginStage { layers, head: head(parts) }))),
        Err(_) if manifest.plugin.is_none() => Ok((raw, None)),
        Err(needs) => Err(Error::Invalid(format!("{choice} needs {needs}\n  state `plugin: none` in a manifest"))),
    }
}

/// The outputs are the encodings of each scale and then the scores of each scale, or the other way round.
pub(super) fn ssd(evidence: &Evidence<'_>, manifest: &mut Manifest) -> Result<(Head, Option<PluginStage>)> {
    let stated = manifest.priors.iter().flatten().flat_map(|row| row.0.iter().copied()).collect::<Vec<_>>();
    let (stated @ [_, ..], []) = stated.as_chunks() else {
        return Err(Error::Invalid("an ssd_raw head needs `priors`: cy, cx, h, w for each box, as fractions".into()));
    };
    let count = stated.len();
    let misfit = || {
        evidence.wrong_outputs(Family::SsdRaw, &format!("4 numbers and a row of scores for each of its {count} priors"))
    };
    let total = |outputs: &[TensorInfo]| outputs.iter().map(length).sum::<Option<usize>>().unwrap_or(0);
    let (mut boxes, mut scores) = evidence.outputs.split_at(evidence.outputs.len() / 2);
    if total(boxes) != 4 * count {
        (boxes, scores) = (scores, boxes);
    }
    let fields = total(scores) / count;
    let pairs_up =
        |(boxes, scores)| length(boxes).is_some_and(|own| own % 4 == 0 && Some(own / 4 * fields) == length(scores));
    if total(boxes) != 4 * count || boxes.len() != scores.len() || !boxes.iter().zip(scores).all(pairs_up) {
        return Err(misfit());
    }
    let classes = manifest.classes.filter(|&classes| classes == fields).unwrap_or(fields.saturating_sub(1));
    let divisors =
        manifest.box_scales.get_or_insert_with(|| Numbers(vec![10.0, 10.0, 5.0, 5.0])).each("box_scales", 4)?;
    if classes == 0 || divisors.iter().any(|&divisor| divisor <= 0.0) {
        return Err(Error::Invalid(format!(
            "an SSD needs a class beside the background, and `box_scales` above 0, not {divisors:?}"
        )));
    }
    let ([width, height], activation) =
        (evidence.scale(), *manifest.score_activation.get_or_insert(ScoreActivation::Sigmoid));
    let prior = |&[y, x, h, w]: &[f32; 4]| Prior {
        origin: [x * width, y * height],
        gain: [w * width / divisors[1], h * height / divisors[0]],
        size: [w * width, h * height],
    };
    let part = |boxes: &str, scores: &str, priors: &[[f32; 4]]| Part {
        count: priors.len(),
        boxes: View::rows(boxes, 4),
        coding: Coding::Priors {
            priors: priors.iter().map(prior).collect(),
            centre: Activation::None,
            size: Growth::Exp([1.0 / divisors[3], 1.0 / divisors[2]]),
            axes: Axes::Yx,
        },
        objectness: None,
        scores: match (activation, View::rows(scores, fields), fields - classes) {
            (ScoreActivation::None, view, first) => Scores::PerClass(view.skip(first), Activation::None),
            (ScoreActivation::Sigmoid, view, first) => Scores::PerClass(view.skip(first), Activation::Sigmoid),
            (ScoreActivation::Softmax, view, first) => Scores::Softmax { view, fields, first },
        },
        valid: None,
    };
    let mut rest = stated;
    let scale = |(boxes, scores): (&TensorInfo, &TensorInfo)| {
        part(&boxes.name, &scores.name, rest.split_off(..length(boxes).unwrap_or(0) / 4).unwrap_or_default())
    };
    let head = |parts| Head::new(classes, true, parts);
    let join = |inputs: &[TensorInfo], output: &str| PluginLayer {
        plugin: Plugin::FlattenConcat,
        inputs: inputs.iter().map(|input| input.name.clone()).collect(),
        output: output.into(),
    };
    let stage = (boxes.len() > 1 && manifest.plugin != Some(PluginChoice::None)).then(|| PluginStage {
        layers: vec![join(boxes, "joined_boxes"), join(scores, "joined_scores")],
        head: head(vec![part("joined_boxes", "joined_scores", stated)]),
    });
    Ok((head(boxes.iter().zip(scores).map(scale).collect()), stage))
}
