//! Pascal VOC's XML, with one file for each picture.

use std::path::Path;

use quick_xml::events::Event;
use serde::Deserialize;

use super::super::measure::Measure;
use super::super::object::{Object, Rect};
use super::super::set::{BoxSet, Format, FrameBoxes, FrameIdentity};
use crate::base::files;
use crate::{Error, Result};

#[derive(Deserialize)]
struct Annotation {
    #[serde(default)]
    size: Size,
    #[serde(default)]
    object: Vec<Labelled>,
}

/// Tools that did not know it write 0, or nothing.
#[derive(Deserialize, Default)]
#[serde(default)]
struct Size {
    width: String,
    height: String,
}

#[derive(Deserialize)]
struct Labelled {
    name: String,
    #[serde(default)]
    difficult: String,
    bndbox: Corners,
}

#[derive(Deserialize)]
struct Corners {
    xmin: f64,
    ymin: f64,
    xmax: f64,
    ymax: f64,
}

/// `files` are each a path and its text.
pub(super) fn read(path: &Path, files: &[(&Path, &str)], measure: &Measure) -> Result<BoxSet> {
    let mut set = BoxSet::of_boxes(path, Format::Voc, measure)?;
    files.iter().try_for_each(|(file, xml)| add(file, xml, &mut set).map_err(|error| error.in_file(file)))?;
    Ok(set)
}

/// Adds the frame of one file, which is named after its picture. Pixels are taken as they are written.
fn add(file: &Path, xml: &str, set: &mut BoxSet) -> Result<()> {
    let mut reader = quick_xml::Reader::from_str(xml);
    let root = std::iter::from_fn(|| reader.read_event().ok())
        .find(|event| matches!(event, Event::Start(_) | Event::Empty(_) | Event::Eof));
    if !matches!(root, Some(Event::Start(tag) | Event::Empty(tag)) if tag.name().as_ref() == b"annotation") {
        let other = "this is not Pascal VOC's XML, which begins with <annotation>";
        return Err(Error::Invalid(files::failed_download(xml.as_bytes()).unwrap_or(other).into()));
    }
    let Annotation { size, object } = quick_xml::de::from_str(xml)
        .map_err(|error| Error::Invalid(format!("is damaged, or not Pascal VOC's XML: {error}")))?;
    let side = |text: &str| text.trim().parse().ok().filter(|side: &u32| *side > 0);
    let size = side(&size.width).zip(side(&size.height)).map(Into::into);
    let mut frame = FrameBoxes { size, ..FrameBoxes::new(FrameIdentity::of_label_file(file)) };
    for Labelled { name, difficult, bndbox: Corners { xmin, ymin, xmax, ymax } } in object {
        let object = Object::new(set.class(name.trim(), None)?, Rect::from_corners([xmin, ymin, xmax, ymax]), 1.0);
        frame.objects.push(Object { difficult: matches!(difficult.trim(), "1" | "true" | "True"), ..object });
    }
    set.frames.push(frame);
    Ok(())
}
