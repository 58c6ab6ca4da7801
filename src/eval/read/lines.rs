//! The output of `detect`: one record a line, or the records gathered in a list.

use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Deserializer;

use super::super::classes::canonical;
use super::super::measure::Measure;
use super::super::set::{BoxSet, Format};
use super::text::bad_json;
use crate::Result;
use crate::model::labels::COCO;
use crate::replay::record::Record;

const FORMAT: &str = "the output of `detect`";
/// When this many classes have COCO's names at COCO's indices, the model is taken to have all of COCO's classes.
const ENOUGH_FOR_COCO: usize = 5;

pub(super) fn starts_with_record(text: &str) -> bool {
    #[derive(Deserialize)]
    struct Keys {
        detections: Option<IgnoredAny>,
    }
    Keys::deserialize(&mut Deserializer::from_str(text)).is_ok_and(|keys| keys.detections.is_some())
}

pub(super) fn from_lines(path: &Path, text: &str, measure: &Measure) -> Result<BoxSet> {
    gather(path, text, measure, Deserializer::from_str(text).into_iter())
}

pub(super) fn from_list(path: &Path, text: &str, measure: &Measure) -> Result<BoxSet> {
    gather(
        path,
        text,
        measure,
        serde_json::from_str::<Vec<Record>>(text).map_err(bad_json(text, FORMAT))?.into_iter().map(Ok),
    )
}

fn gather(
    path: &Path,
    text: &str,
    measure: &Measure,
    records: impl Iterator<Item = serde_json::Result<Record>>,
) -> Result<BoxSet> {
    let mut set = BoxSet::new(path, Format::JsonLines, measure);
    for record in records {
        let frame = set.frame_of(&record.map_err(bad_json(text, FORMAT))?)?;
        set.frames.push(frame);
    }
    // The lines name only the classes that were found.
    let coco_name = |index: Option<u32>| COCO.get(index? as usize).copied().map(canonical);
    if set.classes.len() >= ENOUGH_FOR_COCO
        && set.classes.iter().all(|class| coco_name(class.index) == Some(canonical(&class.name)))
    {
        for (index, name) in (0..).zip(COCO) {
            if set.classes.iter().all(|class| class.index != Some(index)) {
                set.class(name, Some(index))?;
            }
        }
        set.classes_complete = true;
    }
    Ok(set)
}
