//! The families whose outputs are grids that the graph does not decode: raw YOLOv5, distribution bins, FastestDet.

use super::evidence::{Evidence, axes, needs_manifest};
use crate::base::limits;
use crate::model::family::Family;
use crate::model::head::{Activation, Axes, Coding, Growth, Head, Part, Prior, Scores, View};
use crate::model::layout::ScoreActivation;
use crate::model::manifest::{Manifest, PLACEHOLDER};
use crate::model::numbers::Numbers;
use crate::onnx::tensor::TensorInfo;
use crate::{Error, Result};

const STRIDES: [u32; 6] = [4, 8, 16, 32, 64, 128];
/// The anchors that a YOLOv5 has in each cell.
const ANCHORS: usize = 3;
const MOST_BINS: usize = 64;

/// One output's share of the grid of one stride.
#[derive(Clone)]
pub(super) struct Piece<'a> {
    pub output: &'a TensorInfo,
    pub stride: u32,
    /// The numbers for each box.
    pub fields: usize,
    /// Counts the boxes by anchor, row and column.
    view: View,
}

/// Cuts every output into the grids of its strides, finest first, where each cell has `anchors` boxes.
/// `None` if an output is no such grid.
pub(super) fn pieces<'a>(evidence: &Evidence<'a>, anchors: usize) -> Option<Vec<Piece<'a>>> {
    let mut pieces = Vec::new();
    for output in evidence.outputs {
        let one = STRIDES.into_iter().find_map(|stride| one_grid(evidence, output, stride, anchors));
        pieces.extend(one.map(|one| vec![one]).or_else(|| joined_grids(evidence, output, anchors))?);
    }
    pieces.sort_by_key(|piece| piece.stride);
    Some(pieces)
}

fn one_grid<'a>(evidence: &Evidence<'_>, output: &'a TensorInfo, stride: u32, anchors: usize) -> Option<Piece<'a>> {
    let ([width, height], name) = (evidence.grid(stride), &output.name);
    let (cells, shape) = (width * height, output.shape.get(1..)?.iter().map(|&axis| usize::try_from(axis).ok()));
    let (fields, view) = match shape.collect::<Option<Vec<_>>>()?[..] {
        [channels, h, w] if [w, h] == [width, height] && channels % anchors == 0 => {
            (channels / anchors, View::planes(name, channels / anchors, cells))
        }
        [h, w, channels] if [w, h] == [width, height] && channels % anchors == 0 => {
            let fields = channels / anchors;
            (fields, View { group_size: cells, box_stride: channels, ..View::rows(name, fields) })
        }
        [own, h, w, fields] if [own, w, h] == [anchors, width, height] => (fields, View::rows(name, fields)),
        // A grid of a few cells could be taken for the fields of a table that holds all the strides.
        [rows, fields] if rows == anchors * cells && evidence.outputs.len() > 2 => (fields, View::rows(name, fields)),
        [fields, rows] if rows == cells && anchors == 1 && evidence.outputs.len() > 2 => {
            (fields, View::planes(name, fields, cells))
        }
        _ => return None,
    };
    Some(Piece { output, stride, fields, view })
}

/// An output that lists the grids of all the strides, one after the other.
fn joined_grids<'a>(evidence: &Evidence<'_>, output: &'a TensorInfo, anchors: usize) -> Option<Vec<Piece<'a>>> {
    let strides_of = |rows: usize| evidence.strides_with(rows / anchors).filter(|_| rows.is_multiple_of(anchors));
    let [first, second] = axes(output)?;
    let (strides, fields, mut view) = match strides_of(first) {
        Some(strides) => (strides, second, View::rows(&output.name, second)),
        None => (strides_of(second)?, first, View::planes(&output.name, first, second)),
    };
    let piece = |&stride: &u32| {
        let next = View { offset: view.index(anchors * evidence.cells(&[stride]), 0), ..view.clone() };
        Piece { output, stride, fields, view: std::mem::replace(&mut view, next) }
    };
    Some(strides.iter().map(piece).collect())
}

/// A prior for each cell of `stride`, whose origin lies `shift` cells from the cell's top left corner.
fn cell_priors(evidence: &Evidence<'_>, stride: u32, shift: f32, gain: f32, size: [f32; 2]) -> Result<Vec<Prior>> {
    let ([width, height], step) = (evidence.grid(stride), stride as f32);
    limits::BOXES.check(width * height)?;
    let prior = |cell: usize| Prior {
        origin: [cell % width, cell / width].map(|place| (place as f32 + shift) * step),
        gain: [gain * step; 2],
        size,
    };
    Ok((0..width * height).map(prior).collect())
}

fn activation(family: Family, manifest: &mut Manifest) -> Result<Activation> {
    let gives_logits = matches!(family, Family::Yolov5Raw | Family::Yolov8Raw);
    let usual = if gives_logits { ScoreActivation::Sigmoid } else { ScoreActivation::None };
    match manifest.score_activation.get_or_insert(usual) {
        ScoreActivation::None => Ok(Activation::None),
        ScoreActivation::Sigmoid => Ok(Activation::Sigmoid),
        ScoreActivation::Softmax => Err(Error::Invalid(format!("a {family} head has no softmax over its scores"))),
    }
}

/// Centre = (2 s - 0.5 + cell) * stride, and size = (2 s)^2 * anchor, where s is the sigmoid of the field.
pub(super) fn yolov5(evidence: &Evidence<'_>, manifest: &mut Manifest) -> Result<Head> {
    let pieces = pieces(evidence, ANCHORS).unwrap_or_default();
    let fields = pieces.first().map_or(0, |piece| piece.fields);
    if fields <= 5
        || pieces.iter().any(|piece| piece.fields != fields)
        || !pieces.is_sorted_by(|a, b| a.stride < b.stride)
    {
        return Err(evidence.wrong_outputs(Family::Yolov5Raw, "a grid of 3 * (5 + C) numbers a cell for each stride"));
    }
    let activation = activation(Family::Yolov5Raw, manifest)?;
    let anchors: Vec<f32> = manifest.anchors.iter().flatten().flat_map(|Numbers(row)| row.clone()).collect();
    if anchors.len() != 2 * ANCHORS * pieces.len() {
        let problem = format!("the {} grids of this YOLOv5 or YOLOv7 need three anchors each", pieces.len());
        let logits = manifest.score_activation.unwrap_or(ScoreActivation::Sigmoid);
        let keys = format!(
            "head: yolov5_raw\nscore_activation: {logits}\nanchors: {PLACEHOLDER}  # [[width, height, ...], ...], \
             finest grid first"
        );
        return Err(needs_manifest(evidence, &problem, &keys));
    }
    let part = |(piece, anchors): (&Piece<'_>, &[[f32; 2]])| {
        let priors = anchors.iter().map(|&size| cell_priors(evidence, piece.stride, -0.5, 2.0, size));
        let priors = priors.collect::<Result<Vec<_>>>()?.concat();
        Ok(Part {
            count: priors.len(),
            boxes: piece.view.clone(),
            coding: Coding::Priors { priors, centre: activation, size: Growth::Square, axes: Axes::Xy },
            objectness: Some((piece.view.skip(4), activation)),
            scores: Scores::PerClass(piece.view.skip(5), activation),
            valid: None,
        })
    };
    let parts = pieces.iter().zip(anchors.as_chunks().0.chunks(ANCHORS)).map(part).collect::<Result<_>>()?;
    Ok(Head::new(manifest.classes.unwrap_or(usize::MAX).min(fields - 5), true, parts))
}

/// NanoDet, PicoDet and raw YOLOv8. A stride's bins and scores lie in one output or in two.
pub(super) fn bins(family: Family, evidence: &Evidence<'_>, manifest: &mut Manifest) -> Result<Head> {
    let activation = activation(family, manifest)?;
    let bins = *manifest.bins.get_or_insert(if family == Family::Yolov8Raw { 16 } else { 8 });
    if !(2..=MOST_BINS).contains(&bins) {
        return Err(Error::Invalid(format!("`bins` is {bins}, and must be 2 to {MOST_BINS}")));
    }
    let misfit = || evidence.wrong_outputs(family, &format!("4 * {bins} bins and the scores for each cell"));
    let pieces = pieces(evidence, 1).ok_or_else(misfit)?;
    let (mut classes, mut parts) = (None, Vec::new());
    for own in pieces.chunk_by(|a, b| a.stride == b.stride) {
        let (boxes, scores, fields) = match own {
            [both] if both.fields <= 4 * bins => return Err(misfit()),
            [both] if family == Family::Yolov8Raw => {
                (both.view.clone(), both.view.skip(4 * bins), both.fields - 4 * bins)
            }
            [both] => (both.view.skip(both.fields - 4 * bins), both.view.clone(), both.fields - 4 * bins),
            // Some exporters add a third output, with the sum of the scores.
            _ => {
                let is_scores = |piece: &Piece<'_>| evidence.tail_has(piece.output, "Sigmoid");
                let boxes = (0..own.len()).filter(|&at| own[at].fields == 4 * bins);
                let boxes = boxes.min_by_key(|&at| is_scores(&own[at])).ok_or_else(misfit)?;
                let scores = (0..own.len()).rev().filter(|&at| at != boxes).max_by_key(|&at| own[at].fields);
                let scores = &own[scores.ok_or_else(misfit)?];
                (own[boxes].view.clone(), scores.view.clone(), scores.fields)
            }
        };
        if *classes.get_or_insert(fields) != fields || own.len() > 3 {
            return Err(misfit());
        }
        let shift = if family == Family::NanodetPlus { 0.0 } else { 0.5 };
        let priors = cell_priors(evidence, own[0].stride, shift, 1.0, [0.0; 2])?;
        let (count, scores) = (priors.len(), Scores::PerClass(scores, activation));
        parts.push(Part { count, boxes, coding: Coding::Bins { priors, bins }, objectness: None, scores, valid: None });
    }
    let classes = classes.filter(|&classes| classes > 0).ok_or_else(misfit)?;
    Ok(Head::new(manifest.classes.unwrap_or(usize::MAX).min(classes), true, parts))
}

/// Centre = (cell + tanh) * stride, and size = sigmoid * the input's size.
pub(super) fn fastest_det(evidence: &Evidence<'_>) -> Result<Head> {
    let pieces = pieces(evidence, 1).unwrap_or_default();
    let [Piece { stride, fields: fields @ 6.., view, .. }] = &pieces[..] else {
        return Err(evidence.wrong_outputs(Family::FastestDet, "one output of [N, 5 + C, H, W]"));
    };
    let priors = cell_priors(evidence, *stride, 0.0, 1.0, evidence.scale())?;
    let part = Part {
        count: priors.len(),
        boxes: view.skip(1),
        coding: Coding::Priors { priors, centre: Activation::Tanh, size: Growth::Sigmoid, axes: Axes::Xy },
        objectness: Some((view.clone(), Activation::None)),
        scores: Scores::Blended { view: view.skip(5), power: 0.6 },
        valid: None,
    };
    Ok(Head::new(fields - 5, true, vec![part]))
}
