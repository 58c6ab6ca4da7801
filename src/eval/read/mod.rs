//! Tells which format a file of truth or detections has, and reads it.

mod coco;
mod coco_shapes;
mod columns;
mod folder;
mod foreign;
pub(super) mod kitti;
mod lines;
mod text;
mod topic;
mod voc;
mod yolo;

use std::path::Path;

use super::measure::{Kind, Measure};
use super::object::Object;
use super::set::{BoxSet, Format, lacks_shapes};
use crate::base::{files, limits};
use crate::io::bag;
use crate::{Error, Result, model};

/// What the command line says about how to read a file.
pub(crate) struct Options<'a> {
    /// A bag's topics of boxes. None: those that it has.
    pub topics: &'a [String],
    /// Topics that are not meant, since they are the other side's.
    pub other_topics: &'a [String],
    /// The flag that sets `topics`.
    pub topic_flag: &'a str,
    /// Names for classes that are only numbered.
    pub labels: Option<&'a Path>,
    pub measure: &'a Measure,
}

/// Reads COCO JSON, YOLO's, KITTI's or Pascal VOC's files, MOT columns, a bag's topic, or the output of `detect`.
pub(crate) fn truth(path: &Path, options: &Options<'_>) -> Result<BoxSet> {
    let mut set = read(path, options, None)?;
    if set.format == Format::BareCocoResults {
        return Err(Error::file(path, "is a list of COCO results, not truth\n  give it to --detections"));
    }
    if set.is_tracks() {
        columns::drop_ignored(&mut set);
    }
    Ok(set)
}

/// Reads stored detections. COCO results take the names of their frames and classes from a COCO `truth`.
pub(crate) fn detections(path: &Path, options: &Options<'_>, truth: Option<&BoxSet>) -> Result<BoxSet> {
    let set = read(path, options, truth)?;
    if set.format == Format::Yolo {
        let formats = "give COCO results, the output of `detect`, MOT columns or a bag";
        return Err(Error::file(path, format!("is a folder of YOLO files, and not a bag\n  {formats}")));
    }
    Ok(set)
}

/// Whether `path` holds detections, not a model or a configuration.
pub(crate) fn is_stored(path: &Path) -> bool {
    let is_hub_model = path.ends_with("config.json");
    let is_pipe = path.exists() && !path.is_file() && !path.is_dir();
    (bag::extension_is(path, &["json", "jsonl", "ndjson", "gz", "txt", "csv", "tsv"]) && !is_hub_model)
        || is_pipe
        || bag::is_bag(path)
        || folder::holds_kitti(path)
}

fn read(path: &Path, options: &Options<'_>, truth: Option<&BoxSet>) -> Result<BoxSet> {
    // Looking for a bag's first bytes would take them out of a pipe.
    let set = if (path.is_file() || path.is_dir()) && bag::is_bag(path) {
        topic::read(path, options)
    } else if !options.topics.is_empty() {
        Err(Error::Usage(format!("{} is for bags, and {} is not one", options.topic_flag, path.display())))
    } else if path.is_dir() {
        folder::read(path, options.labels, options.measure)
    } else {
        files::read(path, limits::DATASET_BYTES).and_then(|bytes| parse(path, &bytes, truth, options.measure))
    };
    let named = set.and_then(|mut set| {
        check(&set)?;
        if let Some(labels) = options.labels.filter(|_| set.format != Format::Yolo) {
            let names = model::labels::read(labels)?;
            set.rename_classes(|_, class| {
                Some(class.number().and_then(|index| names.get(index as usize)).unwrap_or(&class.name).clone())
            })?;
        }
        Ok(set)
    });
    named.map_err(|error| error.in_file(path))
}

fn parse(path: &Path, bytes: &[u8], truth: Option<&BoxSet>, measure: &Measure) -> Result<BoxSet> {
    let text = text::decode(path, bytes)?;
    let content = text.trim_start();
    let set = match content.chars().next() {
        Some('[') if lines::starts_with_record(&content[1..]) => lines::from_list(path, &text, measure),
        Some('[') => coco::results(path, &text, truth, measure),
        Some('{') if lines::starts_with_record(content) => lines::from_lines(path, &text, measure),
        Some('{') => coco::dataset(path, &text, measure),
        Some('<') => voc::read(path, &[(path, &text)], measure),
        // The rows under this heading of DOTA's would pass for MOT columns.
        _ if content.starts_with("imagesource:") || content.starts_with("gsd:") => {
            Err(Error::Invalid("this is DOTA's heading, with none of its rows".into()))
        }
        _ if kitti::is_kitti(content) => kitti::read(path, &[(path, &text)], measure),
        _ => columns::mot(path, &text).and_then(|set| match measure.kind {
            Kind::Bbox => Ok(set),
            kind => Err(lacks_shapes(kind, "MOT columns")),
        }),
    };
    let mut set = set.map_err(|error| foreign::refusal(&text).unwrap_or(error))?;
    set.provenance.add_file(path, bytes);
    Ok(set)
}

fn check(set: &BoxSet) -> Result<()> {
    for frame in &set.frames {
        let in_frame =
            |problem: &dyn std::fmt::Display| Error::Invalid(format!("{}: {problem}", frame.identity.name()));
        limits::DETECTIONS.check(frame.objects.len()).map_err(|error| in_frame(&error))?;
        let finite = |object: &Object| {
            object.rect.0.iter().chain([&object.score, &object.area]).all(|number| number.is_finite())
        };
        let most_keypoints = frame.objects.iter().map(|object| object.keypoints().len()).max();
        limits::KEYPOINTS.check(most_keypoints.unwrap_or(0)).map_err(|error| in_frame(&error))?;
        if !frame.objects.iter().all(finite) {
            return Err(in_frame(&"a box or a score is not a finite number"));
        }
        if let Some(fault) = frame.objects.iter().find_map(|object| object.shape.as_ref()?.fault()) {
            return Err(in_frame(&fault));
        }
    }
    Ok(())
}

/// Reads `data` as any of the formats that are one file.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_box_file(data: &[u8]) {
    for &kind in <Kind as strum::VariantArray>::VARIANTS {
        let _ =
            parse(Path::new("fuzz"), data, None, &Measure { kind, ..Measure::default() }).and_then(|set| check(&set));
    }
}

#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_yolo_labels(data: &[u8]) {
    let text = files::decode_text(data);
    for &kind in <Kind as strum::VariantArray>::VARIANTS {
        let mut set = BoxSet::new(Path::new("fuzz"), Format::Yolo, &Measure { kind, ..Measure::default() });
        let _ = yolo::parse(&text, &mut set, &[], yolo::keypoint_fields([&*text], kind));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::object::Rect;
    use super::*;

    const SAMPLES: [&str; 9] = [
        r#"{"images":[{"id":1,"file_name":"a.jpg"}],"categories":[{"id":2,"name":"x"}],"annotations":[{"image_id":1,"category_id":2,"bbox":[1,2,3,4]}]}"#,
        r#"[{"image_id":1,"category_id":2,"bbox":[1,2,3,4],"score":0.5}]"#,
        r#"{"source":"a.jpg","frame":0,"width":6,"height":4,"detections":[{"class_index":0,"class_name":"x","score":0.5,"box":[1,2,4,6]}]}"#,
        "1,9,1,2,3,4,1,-1,-1,-1\n",
        "Car 0 0 0 1 2 4 6 1 1 1 0 0 9 0\nDontCare -1 -1 -10 1 1 2 2 -1 -1 -1 -1000 -1000 -1000 -10\n",
        "<annotation><object><name>x</name><bndbox><xmin>1</xmin><ymin>2</ymin><xmax>4</xmax><ymax>6</ymax></bndbox></object></annotation>",
        "0 0.5 0.5 0.2 0.2\n",
        "0 0.5 0.5 0.2 0.2 0.4 0.4 2 0.6 0.6 1\n",
        r#"{"images":[{"id":1,"width":9,"height":7}],"categories":[{"id":2}],"annotations":[{"image_id":1,"category_id":2,"segmentation":[[1,2,8,1,5,6,1,5]],"keypoints":[1,2,2]}]}"#,
    ];

    #[test]
    fn each_format_is_told_by_its_content_and_gives_the_same_box() {
        for (text, format) in SAMPLES.iter().zip([
            Format::Coco,
            Format::BareCocoResults,
            Format::JsonLines,
            Format::Mot,
            Format::Kitti,
            Format::Voc,
        ]) {
            let set = parse(Path::new("x"), text.as_bytes(), None, &Measure::default()).unwrap();
            assert_eq!((set.format, set.frames[0].objects[0].rect), (format, Rect([1.0, 2.0, 3.0, 4.0])));
        }
    }

    proptest! {
        #![proptest_config(crate::data::frame::testing::config(500))]

        #[test]
        fn a_damaged_file_never_panics(at: prop::sample::Index, damage in "[-0-9e,\"\\[\\]{} \n]{0,3}|\\PC") {
            for sample in SAMPLES {
                let (before, after) = sample.split_at(at.index(sample.len()));
                let text = format!("{before}{damage}{}", &after[1..]);
                fuzz_box_file(text.as_bytes());
                fuzz_yolo_labels(text.as_bytes());
            }
        }
    }
}
