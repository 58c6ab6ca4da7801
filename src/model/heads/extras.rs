//! Describes the numbers that follow a box's scores: mask weights, keypoints or an angle.

use super::evidence::{Evidence, axes};
use crate::base::{limits, size};
use crate::model::head::{Meaning, Points, Prototypes, View};
use crate::model::input::describe_all;
use crate::model::layout::{BoxUnit, TaskName};
use crate::model::manifest::Manifest;
use crate::model::numbers::Numbers;
use crate::onnx::infer::Facts;
use crate::onnx::tensor::TensorInfo;
use crate::{Error, Result};

/// What the last numbers of each box in `table` are, by the manifest's `task`. It completes `manifest`.
pub(super) fn meaning(evidence: &Evidence<'_>, table: &TensorInfo, manifest: &mut Manifest) -> Result<Option<Meaning>> {
    Ok(match manifest.task {
        None | Some(TaskName::Detect) => None,
        Some(TaskName::Obb) => Some(Meaning::Angle),
        Some(TaskName::Pose) => Some(Meaning::Keypoints(points(evidence, table, manifest)?)),
        Some(TaskName::Segment) => Some(Meaning::MaskWeights(prototypes(evidence, manifest)?)),
    })
}

fn points(evidence: &Evidence<'_>, table: &TensorInfo, manifest: &mut Manifest) -> Result<Points> {
    let shape = manifest.kpt_shape.take().or_else(|| keypoint_shape(evidence, table)).ok_or_else(|| {
        Error::Invalid(
            "nothing shows how many keypoints this pose model has\n  state them in a manifest: `kpt_shape: [17, 3]` \
             is 17 points, each with x, y and a score"
                .into(),
        )
    })?;
    let (count, fields) = match manifest.kpt_shape.insert(shape).0[..] {
        [count, fields @ (2.0 | 3.0)] if count >= 1.0 && count.fract() == 0.0 => (count as usize, fields as usize),
        ref other => {
            return Err(Error::Invalid(format!(
                "`kpt_shape` is {other:?}, and needs the number of keypoints, then 2 for x and y or 3 with a score"
            )));
        }
    };
    limits::KEYPOINTS.check(count)?;
    let scale = if manifest.box_unit == Some(BoxUnit::Fractions) { evidence.scale() } else { [1.0; 2] };
    Ok(Points { count, fields, scale })
}

/// The number of keypoints and the numbers of each: from the metadata, or from the graph, which gives them an axis
/// each while it decodes them.
pub(super) fn keypoint_shape(evidence: &Evidence<'_>, table: &TensorInfo) -> Option<Numbers> {
    if let Some(text) = evidence.metadata.get("kpt_shape") {
        return Some(Numbers(size::numbers(text.trim_matches(['(', ')'])).unwrap_or_default()));
    }
    let tail = evidence.flow.as_ref()?.tail([table.name.as_str()]);
    let (facts, widest) = (Facts::infer(&evidence.graph?.0.graph, 1), axes::<2>(table)?.into_iter().min()?);
    tail.into_iter().filter(|node| node.op() == "Reshape").find_map(|node| {
        match (facts.shape(node.source(0))?, facts.shape(node.result())?) {
            ([_, _, before], &[_, count, fields @ (2 | 3), cells])
                if *before == cells
                    && evidence.strides_with(cells as usize).is_some()
                    && count * fields + 5 <= widest as i64 =>
            {
                Some(Numbers(vec![count as f32, fields as f32]))
            }
            _ => None,
        }
    })
}

/// Whether `output` has the four axes of a stack of pictures.
pub(super) fn is_picture(output: &TensorInfo) -> bool {
    matches!(output.shape[..], [_, _, ..0 | 5.., ..0 | 5..])
}

fn prototypes(evidence: &Evidence<'_>, manifest: &Manifest) -> Result<Prototypes> {
    let misfit = || {
        Error::Invalid(format!(
            "a segment model has prototypes of [N, count, height, width] that have the input's shape at a smaller size, \
             but the outputs are {}\n  `outputs: {{prototypes: NAME}}` can name them",
            describe_all(evidence.outputs)
        ))
    };
    let stated = manifest.outputs.prototypes.as_ref();
    let output = evidence.pick("prototypes", stated, |output| output.shape.len() == 4)?.ok_or_else(misfit)?;
    let [first, second, third] = axes(output).ok_or_else(misfit)?;
    let covers_the_input = |grid: [usize; 2]| evidence.grid(evidence.size[0].div_ceil(grid[0] as u32)) == grid;
    // Where both orders fit, a graph that ends by turning them has put the channels last, as TFLite's do.
    let (view, count, grid) = match (covers_the_input([third, second]), covers_the_input([second, first])) {
        (planes, true) if !planes || evidence.tail_has(output, "Transpose") => {
            (View::rows(&output.name, third), third, [second, first])
        }
        (true, _) => (View::planes(&output.name, first, second * third), first, [third, second]),
        _ => return Err(misfit()),
    };
    limits::PROTOTYPES.check(count)?;
    let density = [0, 1].map(|axis| grid[axis] as f32 / evidence.size[axis] as f32);
    Ok(Prototypes { view, count, grid, density })
}
