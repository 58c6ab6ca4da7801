//! The ways of reading a network's outputs that their shapes, their names and the graph's last operators allow.

use serde::{Deserialize, Serialize};

use super::evidence::Evidence;
use super::grids::{self, Piece};
use super::{finished, recognise, tasks};
use crate::Result;
use crate::model::family::Family;
use crate::model::layout::{BoxUnit, ScoreActivation};
use crate::model::manifest::Manifest;
use crate::model::numbers::Numbers;

/// One way of reading the outputs.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Reading {
    /// The keys that it adds to the model's manifest.
    pub keys: Manifest,
    /// Why it was thought of, as a clause.
    pub why: String,
    pub standing: Standing,
    /// What it takes for granted, for a warning.
    pub assumption: Option<String>,
}

/// How much speaks for a reading before it is tried, most first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Standing {
    /// The file points to it.
    Expected,
    /// Some exporter writes it.
    Known,
    /// It is only possible.
    Unknown,
}

impl Reading {
    pub fn new(family: Family, why: impl Into<String>, standing: Standing) -> Self {
        let keys = Manifest { head: Some(family), ..Manifest::default() };
        Self { keys, why: why.into(), standing, assumption: None }
    }
}

/// Widths and heights for each stride, finest first.
#[rustfmt::skip]
const USUAL_ANCHORS: [(&str, &[[u16; 6]]); 3] = [
    ("YOLOv5", &[[10, 13, 16, 30, 33, 23], [30, 61, 62, 45, 59, 119], [116, 90, 156, 198, 373, 326]]),
    ("YOLOv7", &[[12, 16, 19, 36, 40, 28], [36, 75, 76, 55, 72, 146], [142, 110, 192, 243, 459, 401]]),
    ("YOLOv5's P6 models", &[
        [19, 27, 44, 40, 38, 94], [96, 68, 86, 152, 180, 137], [140, 301, 303, 264, 238, 542],
        [436, 615, 739, 380, 925, 792],
    ]),
];

/// The expected ones come first. Some may not fit the outputs' shapes after all. A classifier is an error.
pub(crate) fn by_shape(evidence: &Evidence<'_>, manifest: &Manifest) -> Result<Vec<Reading>> {
    let mut readings = raw_yolov5(evidence, manifest);
    readings.extend(with_bins(evidence));
    let is_raw = readings.iter().any(|reading| reading.standing == Standing::Expected);
    if !is_raw && let Some((keys, why)) = tasks::recognise(evidence, manifest)? {
        let in_pixels = Reading { keys, why, standing: Standing::Expected, assumption: None };
        // Ultralytics' exports for TFLite give fractions.
        let mut in_fractions = Reading { standing: Standing::Known, ..in_pixels.clone() };
        in_fractions.keys.box_unit = Some(BoxUnit::Fractions);
        return Ok(vec![in_pixels, in_fractions]);
    }
    let standing = if is_raw { Standing::Known } else { Standing::Expected };
    if let Some((family, why)) = recognise::family(evidence, manifest) {
        let reading = Reading::new(family, why, standing);
        readings.push(reading.clone());
        let with_roles = |outputs| Reading { keys: Manifest { outputs, ..reading.keys.clone() }, ..reading.clone() };
        readings.extend(finished::open_roles(family, evidence, manifest).into_iter().map(with_roles));
    }
    readings.sort_by_key(|reading| reading.standing);
    Ok(readings)
}

/// What the scores still need, if the graph shows that the pieces are grids straight from a convolution.
fn undecoded(evidence: &Evidence<'_>, pieces: &[Piece<'_>], arithmetic: &str) -> Option<ScoreActivation> {
    let any_has = |operators| pieces.iter().any(|piece| evidence.tail_has(piece.output, operators));
    let activation = if any_has("Sigmoid") { ScoreActivation::None } else { ScoreActivation::Sigmoid };
    (evidence.flow.is_some() && !any_has(arithmetic)).then_some(activation)
}

/// Whether two convolutions are joined in a piece, as YOLOv8 joins those for its bins and its scores.
fn has_two_branches(evidence: &Evidence<'_>, pieces: &[Piece<'_>]) -> bool {
    let strides = pieces.chunk_by(|a, b| a.stride == b.stride).count();
    let outputs = evidence.outputs.iter().map(|output| output.name.as_str());
    evidence.flow.as_ref().is_some_and(|flow| flow.last_products(outputs) >= 2 * strides)
}

fn raw_yolov5(evidence: &Evidence<'_>, manifest: &Manifest) -> Vec<Reading> {
    let pieces = grids::pieces(evidence, 3).unwrap_or_default();
    let Some(rank) = pieces.first().map(|piece| piece.output.shape.len()) else { return Vec::new() };
    // YOLOv7 multiplies its grids by a learnt factor.
    let arithmetic = if rank == 3 { "Add Sub Mul Div Exp Pow Softmax" } else { "Sub Div Exp Pow Softmax" };
    let activation = undecoded(evidence, &pieces, arithmetic).filter(|_| !has_two_branches(evidence, &pieces));
    let Some(activation) = activation else { return Vec::new() };
    // Darknet's grids of logits have the same shapes and another coding. Few of its networks use SiLU.
    let could_be_darknet = rank == 4 && activation == ScoreActivation::Sigmoid;
    let has_silu = evidence.flow.as_ref().is_some_and(|flow| flow.contains("Sigmoid Swish"));
    let why = "the outputs are grids of three boxes a cell that the graph does not decode";
    let mut reading = Reading::new(Family::Yolov5Raw, why, Standing::Expected);
    reading.keys.score_activation = Some(activation);
    if manifest.anchors.is_some() {
        reading.standing = if rank == 4 { Standing::Known } else { Standing::Expected };
        return vec![reading];
    }
    let fitting = USUAL_ANCHORS.into_iter().filter(|(_, anchors)| anchors.len() == pieces.len());
    let with_anchors = |(index, (owner, anchors)): (usize, (&str, &[[u16; 6]]))| {
        let mut reading = reading.clone();
        reading.keys.anchors = Some(anchors.iter().map(|row| Numbers(row.map(f32::from).into())).collect());
        reading.standing = if index == 0 { Standing::Expected } else { Standing::Known };
        reading.assumption = Some(format!(
            "the file does not hold its anchors, so the usual ones of {owner} are assumed; state `anchors` in a \
             manifest if training chose others"
        ));
        reading
    };
    match fitting.enumerate().map(with_anchors).collect::<Vec<_>>() {
        _ if could_be_darknet && !has_silu => Vec::new(),
        // This one ends in the error that asks for the anchors.
        none if none.is_empty() && rank != 4 => vec![reading],
        readings => readings,
    }
}

fn with_bins(evidence: &Evidence<'_>) -> Vec<Reading> {
    let pieces = grids::pieces(evidence, 1).unwrap_or_default();
    // PicoDet multiplies two sigmoids for its scores.
    let Some(activation) = undecoded(evidence, &pieces, "Sub Div Exp Softmax") else { return Vec::new() };
    let Some(first) = pieces.chunk_by(|a, b| a.stride == b.stride).next() else { return Vec::new() };
    let has = |fields: usize| first.iter().any(|piece| piece.fields == fields);
    let is_rows = first[0].output.shape.len() == 3 && first[0].output.shape[2] == first[0].fields as i64;
    let has_coarsest = pieces.iter().any(|piece| piece.stride == 64);
    let (family, bins) = match first {
        [_] if is_rows && activation == ScoreActivation::None && has_coarsest => (Family::NanodetPlus, 8),
        [_] if is_rows && activation == ScoreActivation::None => return Vec::new(),
        [one] if one.fields > 64 && has_two_branches(evidence, &pieces) => (Family::Yolov8Raw, 16),
        [_] => return Vec::new(),
        _ if has(32) && (is_rows || !has(64)) => (if has_coarsest { Family::Picodet } else { Family::Nanodet }, 8),
        _ if has(64) => (Family::Yolov8Raw, 16),
        _ if has(68) => (Family::Yolov8Raw, 17),
        _ => return Vec::new(),
    };
    // One output that holds sigmoids could also be a table of boxes and scores.
    let is_sure = first.len() > 1 || activation == ScoreActivation::Sigmoid;
    let why = format!("each cell has 4 * {bins} distribution bins and its scores");
    let mut reading = Reading::new(family, why, if is_sure { Standing::Expected } else { Standing::Known });
    (reading.keys.bins, reading.keys.score_activation) = (Some(bins), Some(activation));
    vec![reading]
}
