//! The families that give finished boxes in one output, and their scores in others.

use super::evidence::{Evidence, at_most, axes, length, needs_manifest};
use crate::Result;
use crate::model::family::Family;
use crate::model::head::{Activation, Axes, Coding, Head, Part, Scores, View};
use crate::model::manifest::{Manifest, Outputs, PLACEHOLDER};
use crate::onnx::tensor::{DataType, TensorInfo};

fn is_boxes(output: &TensorInfo) -> bool {
    matches!(output.shape[..], [_, _, 4]) && !output.name.starts_with("raw_")
}

pub(super) fn is_count(output: &TensorInfo) -> bool {
    length(output) == Some(1)
}

fn mentions(output: &TensorInfo, words: &[&str]) -> bool {
    words.iter().any(|word| output.name.to_lowercase().contains(word))
}

/// DETR and similar models: logits for each query.
pub(super) fn detr(family: Family, evidence: &Evidence<'_>, manifest: &mut Manifest) -> Result<Head> {
    let misfit =
        || evidence.wrong_outputs(family, "boxes of [N, K, 4] and logits of [N, K, C]; `outputs` can name them");
    let stated = &manifest.outputs;
    let boxes = evidence
        .pick("boxes", stated.boxes.as_ref(), |output| is_boxes(output) && !mentions(output, &["logit", "label"]))?;
    let boxes = boxes.ok_or_else(misfit)?;
    let logits =
        evidence.pick("scores", stated.scores.as_ref(), |output| output.shape.len() == 3 && output != boxes)?;
    let logits = logits.ok_or_else(misfit)?;
    let (view, classes, count, fields) = match (axes(boxes), axes(logits)) {
        (Some([count, 4]), Some([rows, fields])) if rows == count => {
            (View::rows(&logits.name, fields), fields - usize::from(family == Family::Detr), count, fields)
        }
        _ => return Err(misfit()),
    };
    if classes == 0 {
        return Err(misfit());
    }
    let scores = if family == Family::Detr {
        Scores::Softmax { view, fields, first: 0 }
    } else {
        Scores::PerClass(view, Activation::Sigmoid)
    };
    let (boxes, coding) = (View::rows(&boxes.name, 4), Coding::Centre { scale: evidence.scale(), axes: Axes::Xy });
    Ok(Head::new(classes, false, vec![Part { count, boxes, coding, objectness: None, scores, valid: None }]))
}

/// Both ways of naming the scores and the classes, where a head of `family` has two lists that look alike.
pub(super) fn open_roles(family: Family, evidence: &Evidence<'_>, manifest: &Manifest) -> Vec<Outputs> {
    let has_lists = matches!(family, Family::Ssd | Family::RtDetr | Family::EfficientNms);
    let lists =
        evidence.outputs.iter().filter(|output| matches!(output.shape[..], [_, _] | [_, _, 1]) && !is_count(output));
    match lists.map(|output| Some(output.name.clone())).collect::<Vec<_>>().as_slice() {
        [a, b] if has_lists && labelled(family, evidence, &mut manifest.clone()).is_err() => [(a, b), (b, a)]
            .map(|(scores, classes)| Outputs { scores: scores.clone(), classes: classes.clone(), ..Outputs::default() })
            .into(),
        _ => Vec::new(),
    }
}

/// One score and one class for each box. The two have one shape, and exporters order them as they please.
pub(super) fn labelled(family: Family, evidence: &Evidence<'_>, manifest: &mut Manifest) -> Result<Head> {
    let stated = &manifest.outputs;
    let misfit = || evidence.wrong_outputs(family, "boxes of [N, K, 4], and scores and classes of [N, K]");
    let boxes =
        evidence.pick("boxes", stated.boxes.as_ref(), is_boxes)?.filter(|boxes| matches!(boxes.shape[..], [_, _, 4]));
    let boxes = boxes.ok_or_else(misfit)?;
    let is_list = |output: &TensorInfo| {
        let lengths_agree = |own: i64| own == boxes.shape[1] || own.min(boxes.shape[1]) < 0;
        matches!(output.shape[..], [_, own] | [_, own, 1] if lengths_agree(own))
            && !mentions(output, &["anchor", "num"])
    };
    let is_whole = |output: &TensorInfo| {
        let origin = evidence.flow.as_ref().and_then(|flow| flow.origin(&output.name));
        !matches!(output.data_type, DataType::F32 | DataType::F16) || origin.is_some_and(|node| node.op() == "Cast")
    };
    let mut classes = evidence
        .pick("classes", stated.classes.as_ref(), |output| is_list(output) && mentions(output, &["class", "label"]))?;
    if classes.is_none() {
        classes = evidence.pick("classes", None, |output| is_list(output) && is_whole(output))?;
    }
    let is_other = |output: &TensorInfo| {
        is_list(output) && classes.map_or(mentions(output, &["score"]), |classes| classes != output)
    };
    let scores = evidence.pick("scores", stated.scores.as_ref(), is_other)?;
    if let (None, Some(scores)) = (classes, scores) {
        classes = evidence.pick("classes", None, |output| is_list(output) && output != scores)?;
    }
    let (Some(classes), Some(scores)) = (classes, scores) else {
        let mut lists = evidence.outputs.iter().filter(|output| is_list(output));
        let (first, second) = lists.next().zip(lists.next()).ok_or_else(misfit)?;
        let lines = format!(
            "head: {family}\noutputs: {{classes: {PLACEHOLDER}, scores: {PLACEHOLDER}}}  # {:?} and {:?}",
            first.name, second.name
        );
        return Err(needs_manifest(
            evidence,
            "the outputs are ambiguous: nothing tells the classes from the scores",
            &lines,
        ));
    };
    let valid = evidence
        .pick("count", stated.count.as_ref(), |output| is_count(output) && output != classes && output != scores)?;
    if !is_list(classes) || !is_list(scores) || valid.is_some_and(|valid| !is_count(valid)) {
        return Err(misfit());
    }

    // TensorFlow's own graphs count classes from 1; those that came through TFLite count from 0.
    let first = *manifest
        .first_class
        .get_or_insert((family == Family::Ssd && classes.name.starts_with("detection_classes")).into());
    let name = |output: &TensorInfo| output.name.clone();
    let part = Part {
        count: at_most(boxes.shape[1]),
        boxes: View::rows(&boxes.name, 4),
        coding: match family {
            Family::Ssd => Coding::Corners { scale: evidence.scale(), axes: Axes::Yx },
            _ => Coding::Corners { scale: [1.0; 2], axes: Axes::Xy },
        },
        objectness: None,
        scores: Scores::Labelled {
            score: View::rows(&scores.name, 1),
            class: View::rows(&classes.name, 1),
            shift: first.saturating_neg(),
        },
        valid: valid.map(name),
    };
    manifest.outputs = Outputs {
        boxes: Some(name(boxes)),
        scores: Some(name(scores)),
        classes: Some(name(classes)),
        count: valid.map(name),
        ..manifest.outputs.clone()
    };
    Ok(Head::new(0, false, vec![part]))
}
