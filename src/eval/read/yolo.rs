//! A folder of YOLO text files, one for each frame, and the list of names that goes with it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::super::measure::{Kind, Measure};
use super::super::object::{Object, Rect};
use super::super::set::{BoxSet, Format, FrameBoxes, FrameIdentity};
use super::super::shape::{Shape, around};
use super::columns::{bad_row, rows, whole};
use crate::base::{files, limits, yaml};
use crate::io::bag::{extension_is, files_in};
use crate::{Result, model};

/// Tools let a box run a little over the edge. Numbers beyond this are pixels.
const LARGEST_FRACTION: f64 = 1.5;

fn has_name(path: &Path, names: &[&str]) -> bool {
    path.file_name().is_some_and(|own| names.iter().any(|name| own.eq_ignore_ascii_case(name)))
}

fn holds_names(path: &Path) -> bool {
    has_name(path, &["classes.txt", "labels.txt", "data.yaml", "data.yml", "dataset.yaml", "dataset.yml"])
        || extension_is(path, &["names", "labels"])
}

/// Looks in the folder and the two above it, as in `data.yaml` beside `labels/val`.
fn find_names(folder: &Path) -> Option<PathBuf> {
    let folder = std::path::absolute(folder).ok()?;
    folder.ancestors().take(3).find_map(|folder| files_in(folder).ok()?.into_iter().find(|file| holds_names(file)))
}

/// Whether it is one of the lists that lie among the frames' files.
pub(super) fn is_no_frame(file: &Path) -> bool {
    holds_names(file) || has_name(file, &["train.txt", "val.txt", "valid.txt", "test.txt", "readme.txt"])
}

/// `files` are each frame's path and text.
pub(super) fn read(folder: &Path, files: &[(&Path, &str)], labels: Option<&Path>, measure: &Measure) -> Result<BoxSet> {
    let (mut set, mut names, mut stated) = (BoxSet::new(folder, Format::Yolo, measure), Vec::new(), None);
    if let Some(path) = labels.map(Path::to_owned).or_else(|| find_names(folder)) {
        tracing::info!("the truth's class names are those of {}", path.display());
        (names, stated) = (model::labels::read(&path)?, stated_keypoint_fields(&path)?);
        (0..).zip(&names).try_for_each(|(index, name)| set.class(name, Some(index)).map(drop))?;
        set.classes_complete = true;
    }
    let fields = stated.or_else(|| keypoint_fields(files.iter().map(|(_, text)| *text), measure.kind));
    for (file, text) in files {
        let objects = parse(text, &mut set, &names, fields).map_err(|error| error.in_file(file))?;
        set.frames.push(FrameBoxes { objects, ..FrameBoxes::new(FrameIdentity::of_label_file(file)) });
    }
    Ok(set)
}

/// The numbers of each keypoint, where the file of names is a `data.yaml` with a `kpt_shape`.
fn stated_keypoint_fields(names: &Path) -> Result<Option<usize>> {
    if !extension_is(names, &["yaml", "yml"]) {
        return Ok(None);
    }
    let keys =
        yaml::parse_leniently::<serde_yaml::Value>(&files::decode_text(&files::read(names, limits::TEXT_BYTES)?));
    let fields = keys.ok().and_then(|keys| keys.get("kpt_shape")?.get(1)?.as_u64());
    Ok(fields.filter(|fields| (2..=3).contains(fields)).map(|fields| fields as usize))
}

/// The numbers of each keypoint, if the rows of these files hold poses and not polygons.
///
/// Poses show by their rows, which are equally long and have a visibility of 0, 1 or 2 after each point. Where
/// keypoints are to be scored, the rows' length is enough.
pub(super) fn keypoint_fields<'a>(texts: impl IntoIterator<Item = &'a str>, kind: Kind) -> Option<usize> {
    let (mut lengths, mut has_visibilities) = (BTreeSet::new(), true);
    for (_, _, values) in texts.into_iter().flat_map(rows) {
        lengths.insert(values.len().saturating_sub(5));
        has_visibilities &= values.iter().skip(7).step_by(3).all(|value| matches!(value, Some(0.0 | 1.0 | 2.0)));
    }
    let after_the_box = lengths.pop_first().filter(|&length| length >= 2 && lengths.is_empty())?;
    match (after_the_box % 3, after_the_box % 2) {
        (0, _) if has_visibilities => Some(3),
        _ if kind != Kind::Keypoints => None,
        (_, 0) => Some(2),
        _ => Some(3),
    }
}

/// A row's box, and what else it has. The numbers are a box's centre and size, perhaps with a score or with
/// keypoints of `keypoint_fields` numbers each; or they are a polygon.
fn box_and_shape(numbers: &[f64], keypoint_fields: Option<usize>, kind: Kind) -> Option<(Rect, Option<Shape>)> {
    match (numbers.split_first_chunk()?, keypoint_fields) {
        ((&rect, [] | [_]), _) => Some((Rect::from_centre(rect), None)),
        ((&rect, rest), Some(fields)) => {
            // With no visibility, a point that is not labelled lies at the origin or outside the picture.
            let visibility = |point: &[f64]| f64::from(point[0].min(point[1]) >= 0.0 && point[0] + point[1] > 0.0);
            let point =
                |point: &[f64]| [point[0], point[1], point.get(2).copied().unwrap_or_else(|| visibility(point))];
            let pose = (kind == Kind::Keypoints).then(|| Shape::Pose(rest.chunks_exact(fields).map(point).collect()));
            rest.len().is_multiple_of(fields).then_some((Rect::from_centre(rect), pose))
        }
        _ => {
            let (corners, []) = numbers.as_chunks() else { return None };
            let shape = match kind {
                Kind::Segm => Some(Shape::Outline(corners.into())),
                Kind::Obb => corners.try_into().ok().map(Shape::Quadrilateral),
                Kind::Bbox | Kind::Keypoints => None,
            };
            Some((Rect::from_corners(around(corners)), shape))
        }
    }
}

/// Each row is a class, and then an object in fractions of the picture.
pub(super) fn parse(
    text: &str,
    set: &mut BoxSet,
    names: &[String],
    keypoint_fields: Option<usize>,
) -> Result<Vec<Object>> {
    let (mut objects, kind) = (Vec::new(), set.measure.kind);
    let form = match kind {
        Kind::Bbox => "is not `class x y width height`",
        Kind::Segm => "is not a class and a polygon, which `--kind segm` scores",
        Kind::Keypoints => {
            "is not a class, a box and as many keypoints as the other rows, which `--kind keypoints` scores"
        }
        Kind::Obb => "is not a class and four corners, which `--kind obb` scores",
    };
    for (number, line, values) in rows(text) {
        let refuse = |problem: &str| bad_row(number, line, problem);
        let malformed = || refuse(form);
        let values: Option<Vec<f64>> = values.into_iter().collect();
        let (class, numbers) = values.as_deref().and_then(<[f64]>::split_first).ok_or_else(malformed)?;
        let read = box_and_shape(numbers, keypoint_fields, kind);
        let (rect, shape) = read.filter(|(_, shape)| shape.is_some() || kind == Kind::Bbox).ok_or_else(malformed)?;
        // A hidden keypoint may lie anywhere, and a visibility may be 2.
        let fractions = if keypoint_fields.is_some() { &numbers[..4] } else { numbers };
        if fractions.iter().any(|value| value.abs() > LARGEST_FRACTION) {
            return Err(refuse("is in pixels: YOLO's numbers are fractions of the picture"));
        }
        let index = whole(*class).and_then(|index| u32::try_from(index).ok()).ok_or_else(malformed)?;
        let class = match names.get(index as usize) {
            Some(name) => set.class(name, Some(index))?,
            None if names.is_empty() => set.class(&index.to_string(), Some(index))?,
            None => {
                let count = names.len();
                return Err(refuse(&format!(
                    "has a class beyond the {count} names\n  --truth-labels gives other names"
                )));
            }
        };
        objects.push(shape.into_iter().fold(Object::new(class, rect, 1.0), Object::with_shape));
    }
    Ok(objects)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn boxes(text: &str) -> Result<Vec<Rect>> {
        let mut set = BoxSet::new(Path::new("x"), Format::Yolo, &Measure::default());
        let objects = parse(text, &mut set, &["gate".into()], keypoint_fields([text], Kind::Bbox))?;
        Ok(objects.iter().map(|object| object.rect).collect())
    }

    #[test]
    fn a_polygon_gives_the_box_around_it() {
        let found = boxes("0 0.5 0.5 0.5 0.25\n0.0 0.25 0.375 0.75 0.5 0.5 0.625\n").unwrap();
        assert_eq!(found, [Rect([0.25, 0.375, 0.5, 0.25]); 2]);
    }

    #[test]
    fn keypoints_after_a_box_are_no_polygon() {
        let found = boxes("0 0.5 0.5 0.5 0.25 0.3 0.4 2 0 0 0\n0 0.5 0.5 0.5 0.25 0.3 0.4 1 0.6 0.5 1\n").unwrap();
        assert_eq!(found, [Rect([0.25, 0.375, 0.5, 0.25]); 2]);
    }

    #[test]
    fn wrong_rows_are_refused_with_the_cause() {
        for (row, cause) in
            [("0 320 240 50 50", "pixels"), ("1 .5 .5 .1 .1", "1 names"), ("gate .5 .5 .1 .1", "class x y")]
        {
            let error = boxes(row).unwrap_err().to_string();
            assert!(error.contains("line 1") && error.contains(cause), "{error}");
        }
    }
}
