//! The masks, poses and oriented boxes of COCO's files. Each error is a clause about one object.

use serde::Deserialize;
use serde_json::Value;

use super::super::shape::mask::Filler;
use super::super::shape::{Point, Shape};
use crate::data::detection::Rle;
use crate::{Error, Result};

/// A list of numbers, or a list of such lists read in order. As elsewhere in these files, a number may be text.
fn numbers(value: &Value) -> Option<Vec<f64>> {
    let items = value.as_array()?.iter();
    items
        .flat_map(|item| item.as_array().map_or(std::slice::from_ref(item), Vec::as_slice))
        .map(|number| number.as_f64().or_else(|| number.as_str()?.trim().parse().ok().filter(|n: &f64| n.is_finite())))
        .collect()
}

fn points(value: &Value) -> Option<Vec<Point>> {
    let numbers = numbers(value)?;
    let (points, rest) = numbers.as_chunks();
    rest.is_empty().then(|| points.into())
}

/// `segmentation` holds run lengths, or a list of polygons in a picture of `size`.
pub(super) fn mask(segmentation: Option<&Value>, size: Option<[u32; 2]>, filler: &mut Filler) -> Result<Shape> {
    let refuse = |problem: &str| Error::Invalid(problem.into());
    let mask = match segmentation {
        Some(runs @ Value::Object(_)) => Rle::deserialize(runs).map_err(|error| refuse(&error.to_string()))?,
        Some(Value::Array(polygons)) if !polygons.is_empty() => {
            let polygons: Option<Vec<_>> = polygons.iter().map(points).collect();
            let polygons = polygons
                .ok_or_else(|| refuse("its `segmentation` is not a list of polygons, each with x and y in turn"))?;
            filler.fill(
                &polygons,
                size.ok_or_else(|| refuse("a polygon needs the `width` and `height` of its picture"))?,
            )?
        }
        _ => return Err(refuse("it has no `segmentation`, which `--kind segm` scores")),
    };
    match (mask.size(), size) {
        ([across, down], Some([width, height])) if [across, down] != [width, height] => {
            Err(refuse(&format!("its mask is {across}x{down}, and its picture {width}x{height}")))
        }
        _ => Ok(Shape::Mask(mask)),
    }
}

pub(super) fn pose(keypoints: Option<&Value>) -> Result<Shape> {
    match keypoints.and_then(numbers).unwrap_or_default().as_chunks() {
        (points @ [_, ..], []) => Ok(Shape::Pose(points.into())),
        _ => Err(Error::Invalid(
            "it has no `keypoints` with x, y and a visibility for each, which `--kind keypoints` scores".into(),
        )),
    }
}

/// Takes the first of the three keys that is there.
pub(super) fn oriented(poly: Option<&Value>, rbox: Option<&Value>, segmentation: Option<&Value>) -> Result<Shape> {
    let from_corners = |value: &Value| {
        let mut corners = points(value)?;
        // Some tools end a polygon where it began.
        if corners.len() == 5 && corners[4] == corners[0] {
            corners.pop();
        }
        Some(Shape::Quadrilateral(corners.try_into().ok()?))
    };
    let shape = match (poly, rbox) {
        (None, Some(rbox)) => numbers(rbox).and_then(|numbers| numbers.try_into().ok()).map(Shape::turned),
        _ => poly.or(segmentation).and_then(from_corners),
    };
    shape.ok_or_else(|| {
        Error::Invalid(
            "it has no oriented box, which `--kind obb` scores\n  give four corners as `poly` or `segmentation`, or \
             `rbox`: the centre's x and y, the width, the height and the angle in radians"
                .into(),
        )
    })
}
