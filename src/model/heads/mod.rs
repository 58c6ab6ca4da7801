//! The detector families: which ones a network may belong to, and the [`Head`] that reads each.

pub(super) mod anchored;
mod evidence;
mod extras;
mod finished;
mod grids;
mod plain;
mod readings;
mod recognise;
mod rows;
mod table;
mod tasks;

use super::family::Family;
use super::head::{Coding, Head};
use super::layout::{BoxUnit, TaskName};
use super::manifest::{Columns, Manifest};
use super::plugins::PluginStage;
use crate::base::limits;
use crate::{Error, Result};
pub(crate) use evidence::{Evidence, needs_manifest};
pub(crate) use readings::{Reading, Standing, by_shape};
pub(crate) use table::Table;

/// Builds the head of `family` and completes `manifest`. The head's number of classes is 0 where the network does
/// not show it.
pub(super) fn read(
    mut family: Family,
    evidence: &Evidence<'_>,
    manifest: &mut Manifest,
) -> Result<(Head, Option<PluginStage>)> {
    // An engine that was built with the plugin inside goes with the manifest of its model.
    if family == Family::Darknet && evidence.outputs.iter().all(anchored::is_records) {
        family = Family::YoloLayer;
    }
    check_task(family, manifest)?;
    let (mut head, plugins) = match family {
        _ if plain::layout_of(family).is_some() => (plain::head(family, evidence, manifest)?, None),
        _ if describes_a_layout(manifest) => {
            return Err(Error::Invalid(format!(
                "a {family} head has a layout of its own\n  `columns`, `box_form`, `box_axes`, `background`, \
                 `transposed` and `nms` go with `head: plain`"
            )));
        }
        Family::Darknet | Family::Region | Family::YoloLayerV3 => anchored::darknet(family, evidence, manifest)?,
        Family::YoloLayer => (anchored::records(evidence)?, None),
        Family::SsdRaw => anchored::ssd(evidence, manifest)?,
        Family::Yolov5Raw => (grids::yolov5(evidence, manifest)?, None),
        Family::Yolov8Raw | Family::Nanodet | Family::NanodetPlus | Family::Picodet => {
            (grids::bins(family, evidence, manifest)?, None)
        }
        Family::FastestDet => (grids::fastest_det(evidence)?, None),
        Family::Detr | Family::DetrSigmoid => (finished::detr(family, evidence, manifest)?, None),
        Family::Ssd | Family::RtDetr | Family::EfficientNms => (finished::labelled(family, evidence, manifest)?, None),
        Family::Yolov7EndToEnd => (rows::after_nms(evidence)?, None),
        _ => (rows::head(family, evidence, manifest)?, None),
    };
    if let Some(unit) = manifest.box_unit {
        set_unit(&mut head, family, if unit == BoxUnit::Pixels { [1.0; 2] } else { evidence.scale() })?;
    }
    match (manifest.classes, head.classes) {
        (Some(0), _) => return Err(Error::Invalid("`classes` must be at least 1".into())),
        (Some(stated), shown @ 1..) if stated != shown => {
            return Err(Error::Invalid(format!("`classes` is {stated}, but as {family} the outputs have {shown}")));
        }
        (_, 0) => {}
        (_, shown) => manifest.classes = Some(shown),
    }
    limits::CLASSES.check(manifest.classes.unwrap_or(0))?;
    limits::BOXES.check(head.boxes())?;
    manifest.head = Some(family);
    Ok((head, plugins))
}

/// Refuses the keys about masks, poses and angles where they would do nothing.
fn check_task(family: Family, manifest: &Manifest) -> Result<()> {
    let task = manifest.task.unwrap_or(TaskName::Detect);
    Err(Error::Invalid(match task {
        _ if manifest.kpt_shape.is_some() && task != TaskName::Pose => "`kpt_shape` goes with `task: pose`".into(),
        _ if manifest.outputs.prototypes.is_some() && task != TaskName::Segment => {
            "`outputs: prototypes` goes with `task: segment`".into()
        }
        TaskName::Detect => return Ok(()),
        _ if matches!(family, Family::Yolov8 | Family::Yolov5 | Family::EndToEnd) => return Ok(()),
        _ => format!(
            "a {family} head gives only boxes\n  `task: {task}` goes with the heads yolov8, end_to_end and yolov5"
        ),
    }))
}

/// Whether `manifest` has a key that only a plain head reads.
pub(super) fn describes_a_layout(manifest: &Manifest) -> bool {
    let Manifest { box_form, box_axes, background, transposed, nms, columns, .. } = manifest;
    *columns != Columns::default()
        || (box_form, box_axes, background, transposed, nms) != (&None, &None, &None, &None, &None)
}

fn set_unit(head: &mut Head, family: Family, unit: [f32; 2]) -> Result<()> {
    head.parts.iter_mut().try_for_each(|part| match &mut part.coding {
        Coding::Corners { scale, .. } | Coding::Centre { scale, .. } | Coding::TopLeft { scale, .. } => {
            *scale = unit;
            Ok(())
        }
        _ => Err(Error::Invalid(format!("a {family} head measures boxes by its grid, and takes no `box_unit`"))),
    })
}

/// The family whose usual input is assumed for a `head` of `family`. A layout that many exporters write says
/// nothing of the network before it, so there the graph decides.
pub(super) fn trained_like(family: Family, head: &Head, evidence: &Evidence<'_>) -> Family {
    if !matches!(family, Family::Plain | Family::Deepstream | Family::EndToEnd | Family::Yolov7EndToEnd) {
        return family;
    }
    let flow = evidence.flow.as_ref();
    let decodes_with_exp = evidence.outputs.iter().any(|output| evidence.tail_has(output, "Exp"));
    if decodes_with_exp && flow.is_some_and(|flow| flow.starts_with("Slice")) {
        Family::Yolox
    } else if family == Family::Plain && !head.needs_nms && flow.is_some_and(|flow| flow.contains("GridSample")) {
        Family::RtDetr
    } else if family == Family::Plain {
        Family::Yolov8
    } else {
        family
    }
}
