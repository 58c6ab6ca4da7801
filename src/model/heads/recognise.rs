//! The family that a network's outputs, its last operators and its metadata point to.

use super::evidence::{Evidence, axes};
use super::{anchored, finished};
use crate::model::family::Family;
use crate::model::manifest::Manifest;
use crate::onnx::tensor::TensorInfo;

/// The family, and the reason.
pub(super) fn family(evidence: &Evidence<'_>, manifest: &Manifest) -> Option<(Family, String)> {
    let outputs = evidence.outputs;
    let of_rank = |rank: usize| outputs.iter().filter(move |output| output.shape.len() == rank);
    let named = |word: &str| outputs.iter().any(|output| output.name.to_lowercase().contains(word));
    let has_boxes = of_rank(3).any(|output| output.shape[2] == 4);
    let found = |family, why: &str| Some((family, why.into()));
    match outputs.len() {
        _ if manifest.priors.is_some() => found(Family::SsdRaw, "`priors` are given"),
        _ if outputs.iter().all(anchored::is_records) => found(Family::YoloLayer, "the output has 7 numbers a box"),
        1 if anchored::looks_raw(outputs) && evidence.tail_has(&outputs[0], "Softmax") => {
            found(Family::FastestDet, "its one grid ends in a softmax over the classes")
        }
        _ if anchored::looks_raw(outputs) => found(Family::Darknet, "each output is a grid"),
        3 if has_boxes && evidence.takes_size => {
            found(Family::RtDetr, "it takes the picture's size, and gives labels, boxes and scores")
        }
        4 if has_boxes && named("num_det") && (named("det_boxes") || evidence.flow.is_none()) => {
            found(Family::EfficientNms, "the outputs have the names of EfficientNMS_TRT")
        }
        4.. if has_boxes && outputs.iter().any(finished::is_count) => {
            found(Family::Ssd, "it gives boxes, classes, scores and a count")
        }
        2 if named("dets") && named("labels") && of_rank(3).count() == 2 => {
            found(Family::RfDetr, "it gives `dets`, and logits that are named `labels`")
        }
        2 if named("dets") && named("labels") => found(Family::Mmdeploy, "it gives `dets` and `labels`"),
        2 if has_boxes
            && named("logits")
            && evidence.flow.as_ref().is_some_and(|flow| !flow.contains("GridSample")) =>
        {
            found(Family::Detr, "it gives logits and boxes, with no deformable attention")
        }
        1 if is_after_nms(evidence, &outputs[0]) && outputs[0].shape[1] == 7 => {
            found(Family::Yolov7EndToEnd, "the graph holds an NMS, and gives 7 numbers a box")
        }
        // Older YOLOv5 exports add the raw scales as outputs of five axes.
        _ => {
            let output = of_rank(3).next().filter(|_| of_rank(5).count() + 1 == outputs.len())?;
            table(evidence, output, manifest.classes.or(evidence.named))
        }
    }
}

/// Whether `output` lists the boxes that an NMS kept, with no axis for the batch.
pub(super) fn is_after_nms(evidence: &Evidence<'_>, output: &TensorInfo) -> bool {
    output.shape.len() == 2 && evidence.tail_has(output, "NonMaxSuppression")
}

/// The families that have one output of three axes.
fn table(evidence: &Evidence<'_>, output: &TensorInfo, classes: Option<usize>) -> Option<(Family, String)> {
    let found = |family, why: String| Some((family, why));
    if evidence.says("head", "rtdetr") || evidence.says("description", "rtdetr") {
        return found(Family::RtDetrUltralytics, "the metadata names RT-DETR".into());
    }
    let tail_has = |operators| evidence.tail_has(output, operators);
    if output.shape[2] == 6 && (evidence.says("end2end", "true") || tail_has("TopK NonMaxSuppression")) {
        return found(Family::EndToEnd, "the network picks its best boxes itself, with 6 numbers for each".into());
    }
    let [rows, columns] = axes(output)?;
    let per_cell =
        |count: usize, each: usize| count.is_multiple_of(each) && evidence.strides_with(count / each).is_some();
    let has_fields = |count: usize, leading: usize| {
        classes == count.checked_sub(leading).filter(|&rest| rest > 0) && classes.is_some()
    };
    let (one_a_cell, three_a_cell) = (per_cell(rows, 1), per_cell(rows, 3));
    let is_dense = one_a_cell || three_a_cell;
    let shape = format!("[{rows}, {columns}]");

    if rows > 4 && (has_fields(rows, 4) && (rows < columns || !is_dense) || per_cell(columns, 1) && rows < columns) {
        return found(Family::Yolov8, format!("{shape} is a box and {} scores for each of {columns} cells", rows - 4));
    }
    let is_raw = evidence.flow.is_some() && !tail_has("Add Sub Mul Div Exp Pow");
    let lacks_objectness = has_fields(columns, 4) || classes.is_none() && tail_has("Softmax");
    if one_a_cell && columns > 4 && lacks_objectness && !is_raw {
        return found(Family::Yolov8, format!("{shape} is a box and {} scores for each cell", columns - 4));
    }
    if columns > 5 && (three_a_cell || !one_a_cell && has_fields(columns, 5) && (columns > 6 || rows > 1000)) {
        return found(
            Family::Yolov5,
            format!("{shape} is a box, objectness and {} scores for each anchor", columns - 5),
        );
    }
    if columns > 5 && one_a_cell && evidence.flow.is_some() {
        if is_raw {
            return found(
                Family::Yolox,
                format!("{shape} has one row for each cell, and the graph does not decode it"),
            );
        }
        if tail_has("Exp") {
            return found(
                Family::YoloxDecoded,
                format!("{shape} has one row for each cell, decoded with an exponential"),
            );
        }
    }
    if columns == 6 && !is_dense && rows <= 1000 && rows.is_multiple_of(100) {
        return found(Family::EndToEnd, format!("{shape} is too few rows for a grid, with 6 numbers in each"));
    }
    match (classes, rows, columns) {
        (None, 84, 86..) => found(Family::Yolov8, format!("{shape} is a box and COCO's 80 scores")),
        (None, 86.., 85) if !one_a_cell => {
            found(Family::Yolov5, format!("{shape} is a box, objectness and COCO's 80 scores"))
        }
        _ => None,
    }
}
