//! Tells a model that gives masks, poses or oriented boxes from one that gives only boxes, and refuses a classifier.

use super::anchored;
use super::evidence::{Evidence, axes, needs_manifest};
use super::extras::{is_picture, keypoint_shape};
use super::recognise::is_after_nms;
use crate::base::choice::Choice;
use crate::model::family::Family;
use crate::model::input::describe_all;
use crate::model::layout::TaskName;
use crate::model::manifest::{Manifest, PLACEHOLDER};
use crate::onnx::infer::Facts;
use crate::onnx::tensor::TensorInfo;
use crate::{Error, Result};

/// The keys that read a model that gives more than boxes, and why. `None` for one that gives only boxes.
pub(super) fn recognise(evidence: &Evidence<'_>, manifest: &Manifest) -> Result<Option<(Manifest, String)>> {
    refuse_a_classifier(evidence)?;
    let table = evidence.outputs.iter().find(|output| output.shape.len() == 3);
    let stated = manifest.task.filter(|task| *task != TaskName::Detect);
    let shown = stated.map(|task| (task, "the manifest says so")).or_else(|| shown_task(evidence, table, manifest));
    let (task, why) = match (shown, table.and_then(|table| joined_scores(evidence, table))) {
        (Some((TaskName::Detect, _)), _) | (None, None) => return Ok(None),
        (Some(shown), _) => shown,
        (None, Some(scores)) => return Err(unknown_numbers(evidence, scores)),
    };
    if task == TaskName::Obb && manifest.task == Some(TaskName::Detect) {
        return Err(Error::Invalid(
            "`task` is detect, but this model's boxes are oriented, and are wrong without their angles\n  leave \
             `task` out: each detection also has the upright box around it"
                .into(),
        ));
    }
    let head = table.map_or(Family::Yolov8, |table| family(evidence, table));
    let mut keys = Manifest { head: Some(head), task: Some(task), ..Manifest::default() };
    if manifest.task == Some(TaskName::Detect) {
        // Only the whole head shows where the scores end.
        let mut whole = keys.clone().or(manifest.clone());
        super::rows::head(head, evidence, &mut whole)
            .map(|head| keys.classes = Some(head.classes).filter(|&count| count > 0))?;
    }
    Ok(Some((keys, format!("its task is {task}, as {why}"))))
}

fn shown_task(
    evidence: &Evidence<'_>,
    table: Option<&TensorInfo>,
    manifest: &Manifest,
) -> Option<(TaskName, &'static str)> {
    if let Some(task) = evidence.metadata.get("task").and_then(|name| TaskName::find(name)) {
        return Some((task, "its metadata says"));
    }
    let table = table?;
    match evidence.outputs {
        _ if manifest.kpt_shape.is_some() => Some((TaskName::Pose, "`kpt_shape` is given")),
        [a, b] if is_picture(a) || is_picture(b) => {
            Some((TaskName::Segment, "its second output is a stack of pictures"))
        }
        [_] if keypoint_shape(evidence, table).is_some() => Some((TaskName::Pose, "it has keypoints after its scores")),
        [_] if evidence.tail_has(table, "Cos") && evidence.tail_has(table, "Sin") => {
            Some((TaskName::Obb, "it turns its boxes by an angle"))
        }
        _ => None,
    }
}

/// How the boxes and the scores lie in `table`.
fn family(evidence: &Evidence<'_>, table: &TensorInfo) -> Family {
    let is_grid = |count: usize| evidence.strides_with(count).is_some();
    match axes(table) {
        _ if evidence.tail_has(table, "TopK NonMaxSuppression") => Family::EndToEnd,
        Some([_, columns]) if is_grid(columns) => Family::Yolov8,
        _ if evidence.says("end2end", "true") || evidence.says("args", "'nms': true") => Family::EndToEnd,
        Some([rows, _]) if rows % 3 == 0 && is_grid(rows / 3) => Family::Yolov5,
        Some([rows, columns]) if is_grid(rows) || rows < columns => Family::Yolov8,
        _ => Family::EndToEnd,
    }
}

fn refuse_a_classifier(evidence: &Evidence<'_>) -> Result<()> {
    let is_classifier = match (evidence.metadata.get("task"), evidence.outputs) {
        (Some(task), _) if task == "classify" || TaskName::find(task).is_some() => task == "classify",
        (_, [only]) => {
            matches!(only.shape[..], [..=1, (2..)] | [_, (2..), 1, 1])
                && !anchored::is_records(only)
                && !is_after_nms(evidence, only)
        }
        _ => false,
    };
    if !is_classifier {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "this is a classification model, which finds no boxes\n  outputs: {}\n  use a detection model",
        describe_all(evidence.outputs)
    )))
}

/// The error for a model with numbers after its `scores`, where nothing shows what they are.
fn unknown_numbers(evidence: &Evidence<'_>, scores: &str) -> Error {
    let in_the_graph = || {
        let facts = Facts::infer(&evidence.graph?.0.graph, 1);
        usize::try_from(*facts.shape(scores)?.get(1)?).ok()
    };
    let classes = evidence.named.or_else(in_the_graph).map_or(PLACEHOLDER.into(), |count| count.to_string());
    needs_manifest(
        evidence,
        "this model has more than a box and scores for each object, as a pose or oriented-box model has, and nothing \
         shows what",
        &format!(
            "head: yolov8\nclasses: {classes}\ntask: detect  # for the boxes alone; or obb; or pose, with `kpt_shape: [17, 3]`"
        ),
    )
}

/// The scores' tensor, where the graph ends as Ultralytics' do: it joins boxes, scores, and then whatever else.
fn joined_scores<'a>(evidence: &Evidence<'a>, table: &TensorInfo) -> Option<&'a str> {
    let flow = evidence.flow.as_ref()?;
    let join = flow.producer(&table.name).filter(|_| axes(table).is_some_and(|[rows, columns]| rows < columns))?;
    let is_of_three = join.op() == "Concat" && join.int("axis") == Some(1) && join.input.len() == 3;
    let is_sigmoid = |at| flow.origin(join.source(at)).is_some_and(|origin| origin.op() == "Sigmoid");
    // A third part that comes from a sigmoid too is the scores, after an objectness.
    (is_of_three && is_sigmoid(1) && !is_sigmoid(2)).then(|| join.source(1))
}
