//! The families whose one output is a table of boxes: the YOLOs exported from PyTorch.

use super::evidence::{Evidence, at_most};
use super::extras;
use crate::base::limits;
use crate::model::family::Family;
use crate::model::head::{Activation, Axes, Coding, Extra, Growth, Head, Meaning, Part, Prior, Scores, View};
use crate::model::manifest::Manifest;
use crate::model::numbers::Numbers;
use crate::{Error, Result};

pub(super) fn head(family: Family, evidence: &Evidence<'_>, manifest: &mut Manifest) -> Result<Head> {
    let leading = if matches!(family, Family::Yolov8 | Family::RtDetrUltralytics) { 4 } else { 5 };
    let misfit =
        || evidence.wrong_outputs(family, &format!("one output of three axes, with more than {leading} numbers a box"));
    let output = evidence
        .pick("boxes", manifest.outputs.boxes.as_ref(), |output| output.shape.len() == 3)?
        .ok_or_else(misfit)?;
    let [_, rows, columns] = output.shape[..] else { return Err(misfit()) };
    let classes = manifest.classes.or(evidence.named);
    let is_labelled = match family {
        Family::RtDetrUltralytics if columns == 6 && classes == Some(2) => evidence.tail_has(output, "Cast"),
        Family::RtDetrUltralytics => columns == 6,
        _ => family == Family::EndToEnd,
    };
    if columns < 1 || (rows < 1 && !is_labelled) {
        return Err(misfit());
    }
    let (rows, columns) = (at_most(rows), columns as usize);
    let meaning = extras::meaning(evidence, output, manifest)?;
    let trailing = meaning.as_ref().map_or(0, Meaning::fields);
    let fits = |fields: usize| classes.is_some() && classes == fields.checked_sub(leading + trailing);
    let is_grid = |count| evidence.strides_with(count).is_some();
    let in_planes = match family {
        Family::Yolov8 => [(fits(rows), fits(columns)), (is_grid(columns), is_grid(rows))]
            .into_iter()
            .find_map(|(planes, rows)| (planes != rows).then_some(planes))
            .unwrap_or(rows <= columns),
        _ => false,
    };
    let (count, fields, boxes) = if in_planes {
        (columns, rows, View::planes(&output.name, rows, columns))
    } else {
        (rows, columns, View::rows(&output.name, columns))
    };
    if fields <= leading {
        return Err(misfit());
    }
    if let (Some(task), 1..) = (manifest.task, trailing)
        && (fields <= leading + trailing || is_labelled && fields != 6 + trailing)
    {
        let scores = if is_labelled { "a score, a class" } else { "its scores" };
        return Err(evidence.wrong_outputs(
            family,
            &format!("for the task {task} a box, {scores} and {trailing} more numbers for each object"),
        ));
    }
    limits::BOXES.check(count)?;
    let coding = match family {
        Family::EndToEnd if meaning == Some(Meaning::Angle) => Coding::Centre { scale: [1.0; 2], axes: Axes::Xy },
        Family::EndToEnd => Coding::Corners { scale: [1.0; 2], axes: Axes::Xy },
        Family::RtDetrUltralytics => Coding::Centre { scale: evidence.scale(), axes: Axes::Xy },
        Family::Yolox => yolox(evidence, count, manifest)?,
        _ => Coding::Centre { scale: [1.0; 2], axes: Axes::Xy },
    };
    let (classes, scores) = if is_labelled {
        let shift = manifest.first_class.unwrap_or(0).saturating_neg();
        (0, Scores::Labelled { score: boxes.skip(4), class: boxes.skip(5), shift })
    } else {
        // For the boxes alone, fewer classes may be stated: keypoints or mask weights follow the scores.
        let stated = manifest.classes.filter(|_| meaning.is_none());
        let classes = stated.unwrap_or(usize::MAX).min(fields - leading - trailing);
        (classes, Scores::PerClass(boxes.skip(leading), Activation::None))
    };
    let objectness = (leading == 5 && !is_labelled).then(|| (boxes.skip(4), Activation::None));
    let needs_nms = !matches!(family, Family::EndToEnd | Family::RtDetrUltralytics);
    Ok(Head {
        classes,
        needs_nms,
        extra: meaning.map(|meaning| Extra { view: boxes.skip(fields - trailing), meaning }),
        parts: vec![Part { count, boxes, coding, objectness, scores, valid: None }],
    })
}

/// YOLOv7 with `--end2end`: the boxes of all frames in one table, which is why it runs frame by frame.
pub(super) fn after_nms(evidence: &Evidence<'_>) -> Result<Head> {
    let output = evidence.pick("boxes", None, |output| matches!(output.shape[..], [_, 7]))?;
    let output = output.ok_or_else(|| evidence.wrong_outputs(Family::Yolov7EndToEnd, "one output of [K, 7]"))?;
    let rows = View::rows(&output.name, 7);
    let part = Part {
        count: at_most(output.shape[0]),
        boxes: rows.skip(1),
        coding: Coding::Corners { scale: [1.0; 2], axes: Axes::Xy },
        objectness: None,
        scores: Scores::Labelled { score: rows.skip(6), class: rows.skip(5), shift: 0 },
        valid: None,
    };
    Ok(Head::new(0, false, vec![part]))
}

/// Centre = (xy + cell) * stride, and size = exp(wh) * stride.
fn yolox(evidence: &Evidence<'_>, count: usize, manifest: &mut Manifest) -> Result<Coding> {
    let usual = evidence.strides_with(count).unwrap_or(&[8, 16, 32]);
    let stated = manifest.strides.get_or_insert_with(|| Numbers(usual.iter().map(|&stride| stride as f32).collect()));
    let strides: Vec<u32> = stated.0.iter().map(|&stride| (stride as u32).max(1)).collect();
    if evidence.cells(&strides) != count {
        let cells = evidence.cells(&strides);
        return Err(Error::Invalid(format!(
            "the strides {strides:?} give {cells} cells, but the output has {count}\n  state its `strides`"
        )));
    }
    let cells = |&stride: &u32| {
        let ([width, height], step) = (evidence.grid(stride), [stride as f32; 2]);
        (0..width * height).map(move |cell| Prior {
            origin: [(cell % width) as f32 * step[0], (cell / width) as f32 * step[1]],
            gain: step,
            size: step,
        })
    };
    let priors = strides.iter().flat_map(cells).collect();
    Ok(Coding::Priors { priors, centre: Activation::None, size: Growth::Exp([1.0; 2]), axes: Axes::Xy })
}
