//! Names the formats of labels that are not read.

use crate::Error;

pub(super) const KNOWN: &str = "known are COCO JSON, the output of `detect`, MOT columns, YOLO's, KITTI's and Pascal VOC's \
                                files, and bags";

/// Each format, and the words that the start of its files has, in lower case.
const FORMATS: [(&str, &[&str]); 9] = [
    ("Open Images' CSV", &["imageid", "labelname"]),
    ("a CSV of boxes by their pictures' names", &["filename,", ",xmin,"]),
    ("CVAT's XML", &["<annotations"]),
    ("LabelMe's JSON", &["\"shapes\"", "\"flags\""]),
    ("Label Studio's JSON", &["\"annotations\"", "\"result\""]),
    ("Create ML's JSON", &["\"annotations\"", "\"coordinates\""]),
    ("the VGG Image Annotator's export", &["\"shape_attributes\""]),
    ("BDD100K's JSON", &["\"labels\"", "\"box2d\""]),
    ("Supervisely's JSON", &["\"classtitle\""]),
];

/// An error that names the format of `text`, if it is one of these. It is asked only of text that could not be read.
pub(super) fn refusal(text: &str) -> Option<Error> {
    let start = text.chars().take(1 << 16).collect::<String>().to_lowercase();
    let is_dota = |line: &str| {
        let words: Vec<_> = line.split_whitespace().map(|word| word.parse::<f64>().is_ok()).collect();
        matches!(
            words[..],
            [true, true, true, true, true, true, true, true, false] | [true, _, _, _, _, _, _, true, false, true]
        )
    };
    let by_words = FORMATS.iter().find(|(_, words)| words.iter().all(|word| start.contains(word)));
    let name = by_words.map(|(name, _)| *name).or(start.lines().take(3).any(is_dota).then_some("DOTA's text"))?;
    Some(Error::Invalid(format!("this is {name}, which is not read: export it as COCO or YOLO\n  {KNOWN}")))
}
