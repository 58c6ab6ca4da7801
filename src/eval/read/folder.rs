//! A folder with a file of labels for each picture: YOLO's, KITTI's or Pascal VOC's.

use std::path::{Path, PathBuf};

use super::super::measure::Measure;
use super::super::set::BoxSet;
use super::{foreign, kitti, voc, yolo};
use crate::base::{files, limits};
use crate::io::bag::{extension_is, files_in};
use crate::{Error, Result};

/// Where the labels may be, in the order in which they are looked for, and their extension.
const PLACES: [(&str, &str); 5] =
    [("labels", "txt"), ("", "txt"), ("label_2", "txt"), ("", "xml"), ("Annotations", "xml")];

pub(super) fn read(given: &Path, labels: Option<&Path>, measure: &Measure) -> Result<BoxSet> {
    let place = PLACES.iter().find_map(|&(inner, extension)| {
        let folder = if inner.is_empty() { given.to_owned() } else { given.join(inner) };
        let mut files = files_in(&folder).ok()?;
        files.retain(|file| extension_is(file, &[extension]) && !yolo::is_no_frame(file));
        (!files.is_empty()).then_some((folder, files, extension))
    });
    let Some((folder, paths, extension)) = place else { return Err(without_labels(given, &files_in(given)?)) };
    let texts = paths.iter().map(|file| files::read_text(file, limits::TEXT_BYTES)).collect::<Result<Vec<_>>>()?;
    let files: Vec<(&Path, &str)> = paths.iter().map(PathBuf::as_path).zip(texts.iter().map(String::as_str)).collect();
    let (example, first) = files.iter().find(|(_, text)| !text.trim().is_empty()).unwrap_or(&files[0]);
    let set = if extension == "xml" {
        voc::read(&folder, &files, measure)
    } else if kitti::is_kitti(first) {
        kitti::read(&folder, &files, measure)
    } else {
        yolo::read(&folder, &files, labels, measure)
    };
    set.map_err(|error| foreign::refusal(first).map_or(error, |named| named.in_file(example)))
}

/// Whether the first of its text files that is not empty is one of KITTI's.
pub(super) fn holds_kitti(folder: &Path) -> bool {
    let texts = files_in(folder).into_iter().flatten().filter(|file| extension_is(file, &["txt"]));
    let mut starts = texts.filter_map(|file| Some(files::decode_text(&files::read(&file, limits::TEXT_BYTES).ok()?)));
    starts.find(|text| !text.trim().is_empty()).is_some_and(|text| kitti::is_kitti(&text))
}

/// Says what the folder's `files` are instead, if they are labels of some kind.
fn without_labels(folder: &Path, files: &[PathBuf]) -> Error {
    let other = files.iter().find(|file| extension_is(file, &["json", "csv"]));
    let named = other.and_then(|file| {
        Some(foreign::refusal(&files::decode_text(&files::read(file, limits::TEXT_BYTES).ok()?))?.in_file(file))
    });
    let advice = other.map_or("the folders inside it are not searched".into(), |file| {
        format!("if {} has the labels, give that file", file.display())
    });
    named.unwrap_or_else(|| {
        Error::file(
            folder,
            format!("is not a bag, and holds no YOLO .txt files, nor KITTI's or Pascal VOC's\n  {advice}"),
        )
    })
}
