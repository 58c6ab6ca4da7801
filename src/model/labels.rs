//! Class names: reading them from files and metadata, and fitting them to a model's classes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::de::{Error as _, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::base::{limits, yaml};
use crate::{Error, Result};

/// COCO's categories, in the order of their ids.
#[rustfmt::skip]
pub(crate) const COCO: [&str; 80] = [
    "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat", "traffic light",
    "fire hydrant", "stop sign", "parking meter", "bench", "bird", "cat", "dog", "horse", "sheep", "cow",
    "elephant", "bear", "zebra", "giraffe", "backpack", "umbrella", "handbag", "tie", "suitcase", "frisbee",
    "skis", "snowboard", "sports ball", "kite", "baseball bat", "baseball glove", "skateboard", "surfboard",
    "tennis racket", "bottle", "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple",
    "sandwich", "orange", "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch",
    "potted plant", "bed", "dining table", "toilet", "tv", "laptop", "mouse", "remote", "keyboard",
    "cell phone", "microwave", "oven", "toaster", "sink", "refrigerator", "book", "clock", "vase",
    "scissors", "teddy bear", "hair drier", "toothbrush",
];
/// The ids that COCO does not use.
const COCO_GAPS: [usize; 11] = [0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83];
/// The name of an index that stands for nothing.
const UNUSED: &str = "???";

/// COCO's names for a model with 80 classes, or with one for each id from 1 (90) or from 0 (91).
pub(crate) fn coco(classes: usize) -> Option<Vec<String>> {
    let mut names: Vec<String> = COCO.map(String::from).into();
    if matches!(classes, 90 | 91) {
        COCO_GAPS.iter().for_each(|&id| names.insert(id, UNUSED.into()));
        names.drain(..91 - classes);
    }
    (names.len() == classes).then_some(names)
}

/// Names as a manifest or a model states them: a list, a map from index to name, or the path of a file.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub(crate) enum Labels {
    Names(Vec<String>),
    File(PathBuf),
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(LabelsVisitor)
    }
}

/// Asks for each name as a string, so that `no`, `007` and `1.10` stay as they were typed.
struct LabelsVisitor;

impl<'de> Visitor<'de> for LabelsVisitor {
    type Value = Labels;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a list of names, a map from index to name, or a path")
    }

    fn visit_str<E>(self, path: &str) -> Result<Labels, E> {
        Ok(Labels::File(path.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Labels, A::Error> {
        let mut names = Vec::new();
        while let Some(name) = items.next_element()? {
            names.push(name);
            limits::CLASSES.check(names.len()).map_err(A::Error::custom)?;
        }
        Ok(Labels::Names(names))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Labels, A::Error> {
        let mut names = BTreeMap::new();
        while let Some((key, name)) = entries.next_entry::<String, String>()? {
            let index = key.trim().parse().map_err(|_| A::Error::custom(format!("`{key}` is not a class index")))?;
            if names.insert(index, name).is_some() {
                return Err(A::Error::custom(format!("class {index} is named twice")));
            }
        }
        by_index(names).map(Labels::Names).map_err(A::Error::custom)
    }
}

fn by_index(mut names: BTreeMap<usize, String>) -> Result<Vec<String>> {
    let count = names.keys().last().map_or(0, |last| last.saturating_add(1));
    limits::CLASSES.check(count)?;
    Ok((0..count).map(|index| names.remove(&index).unwrap_or_else(|| UNUSED.into())).collect())
}

/// The `names` of Ultralytics' metadata: a Python dictionary, or JSON.
pub(super) fn from_metadata(text: &str) -> Result<Vec<String>> {
    match yaml::parse_leniently(text).or_else(|_| yaml::parse_leniently(&text.replace("\\'", "''")))? {
        Labels::Names(names) => Ok(names),
        Labels::File(_) => Err(Error::Invalid("expected a list or a map of names".into())),
    }
}

/// The names in a file, for classes whose number is not known.
pub(crate) fn read(path: &Path) -> Result<Vec<String>> {
    fit(&read_unfitted(path)?, None, Background::Placeholder)
}

pub(super) fn read_unfitted(path: &Path) -> Result<Vec<String>> {
    parse(&super::kind::read_text(path)?).map_err(|error| error.in_file(path))
}

/// The names in a file of any of the usual forms. A blank line gives an empty name, for [`fit`] to judge.
pub(super) fn parse(text: &str) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    #[serde(expecting = "the key `names`")]
    struct Document {
        #[serde(alias = "id2label", alias = "labels", alias = "Names", alias = "NAMES")]
        names: Labels,
    }

    let lines = text.trim().lines().map(str::trim).filter(|line| !line.starts_with('#'));
    let lines: Vec<&str> = lines.take(2 * limits::CLASSES.max() as usize + 1).collect();
    let first = lines.iter().copied().find(|line| !line.is_empty() && *line != "---").unwrap_or_default();
    let has_key = |line: &&str| line.split_once(':').is_some_and(|(key, _)| key.trim().eq_ignore_ascii_case("names"));
    let names = if first.starts_with("item") && text.contains('{') {
        label_map(text)?
    } else if lines.iter().any(has_key) || first.starts_with(['[', '{']) || first.starts_with("- ") {
        let stated = yaml::parse_leniently::<Document>(text).map(|document| document.names);
        match stated.or_else(|error| yaml::parse_leniently(text).map_err(|_| error))? {
            Labels::Names(names) => names,
            Labels::File(_) => return Err(Error::Invalid("`names` must be a list or a map".into())),
        }
    } else if let Some(numbered) = numbered(&lines) {
        by_index(numbered)?
    } else {
        let one_row = lines.len() == 1;
        let items = lines.iter().flat_map(|line| line.split(move |c| one_row && matches!(c, ';' | ',')));
        let name = |item: &str| unquoted(item.trim_end_matches([',', ';']).trim()).to_owned();
        items.take(2 * limits::CLASSES.max() as usize + 1).map(name).collect()
    };
    match names.iter().filter(|name| !name.is_empty()).count() {
        0 => Err(Error::Invalid("there are no names in it".into())),
        _ if names.iter().any(|name| name.contains('\0')) => Err(Error::Invalid("this is not a text file".into())),
        count => limits::CLASSES.check(count).map(|()| names),
    }
}

fn unquoted(text: &str) -> &str {
    ['"', '\''].iter().find_map(|&quote| text.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(text)
}

/// Lines such as `0 person` or `1: bicycle`, which count up from 0, or by ones from 1.
fn numbered(lines: &[&str]) -> Option<BTreeMap<usize, String>> {
    let entry = |line: &&str| {
        let (index, name) = line.split_once([' ', '\t', ':', ',', ';'])?;
        let name = unquoted(name.trim_start_matches([' ', '\t', ':']));
        Some((index.parse::<usize>().ok()?, name.to_owned())).filter(|_| !name.is_empty())
    };
    let entries: Vec<_> = lines.iter().filter(|line| !line.is_empty()).map(entry).collect::<Option<_>>()?;
    let (first, last) = (entries.first()?.0, entries.last()?.0);
    let counts = entries.is_sorted_by(|a, b| a.0 < b.0) && (first == 0 || (first, last) == (1, entries.len()));
    // `0 km`, `30 km` and `50 km` are names.
    let dense = last < 2 * entries.len();
    // So are `1 euro` and `2 euro`, which only their numbers tell apart. A list of indices repeats few names.
    let is_bare = |line: &&str| line.trim_start_matches(|letter: char| letter.is_ascii_digit()).starts_with(' ');
    let mut uses = BTreeMap::<&str, usize>::new();
    entries.iter().for_each(|(_, name)| *uses.entry(name).or_default() += 1);
    let alike: usize = uses.into_values().filter(|&count| count > 1).sum();
    let may_be_names = lines.iter().filter(|line| !line.is_empty()).all(is_bare);
    if !(counts && dense) || (may_be_names && 2 * alike >= entries.len()) {
        return None;
    }
    if may_be_names && first == 1 {
        tracing::warn!("the labels' numbers are taken for indices from 1; quote each line if they belong to the names");
    }
    Some(entries.into_iter().map(|(index, name)| (index - first, name)).collect())
}

/// TensorFlow's `item { id: 1 name: "person" }`, whose ids count from 1.
fn label_map(text: &str) -> Result<Vec<String>> {
    let entry = |item: &str| {
        let after = |key| Some(item.split_once(key)?.1.trim_start());
        let id: usize = after("id:")?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
        let quoted = after("display_name:").or(after("name:"))?;
        let name = quoted.split(quoted.chars().next()?).nth(1)?;
        Some((id.checked_sub(1), name.to_owned()))
    };
    let entries = text.split('{').skip(1).map(entry).collect::<Option<Vec<_>>>();
    let entries =
        entries.ok_or_else(|| Error::Invalid("each item of a label map needs an `id` and a `name`".into()))?;
    by_index(entries.into_iter().filter_map(|(index, name)| Some((index?, name))).collect())
}

/// Which first name is dropped as the background when the number of classes is not known.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Background {
    /// None: each name is at the network's own index.
    Absent,
    /// `???`.
    Placeholder,
    /// `???` or `background`.
    Named,
}

/// One name for each class. Blank lines and a first line for the background are dropped, unless
/// the number of names is right only with them.
pub(super) fn fit(names: &[String], classes: Option<usize>, background: Background) -> Result<Vec<String>> {
    let background = if classes.is_some() { Background::Named } else { background };
    let is_background = |name: &String| match name.trim_matches('_').to_lowercase().as_str() {
        UNUSED => background != Background::Absent,
        name => name == "background" && background == Background::Named,
    };
    let filled: Vec<String> = names.iter().filter(|name| !name.is_empty()).cloned().collect();
    let skip = usize::from(filled.first().is_some_and(is_background));
    let readings = [&filled[skip..], &filled, &names[skip..], names];
    match readings.into_iter().find(|reading| classes.is_none_or(|classes| reading.len() == classes)) {
        Some(found) => {
            Ok(found.iter().map(|name| if name.is_empty() { UNUSED.into() } else { name.clone() }).collect())
        }
        None => Err(Error::Invalid(format!(
            "there are {} labels, and the model has {} classes\n  give one name for each class, in the order of training",
            filled.len() - skip,
            classes.unwrap_or(0)
        ))),
    }
}

/// Reads `data` as a file of labels.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_labels(data: &[u8]) {
    let _ = parse(&crate::base::files::decode_text(data)).and_then(|names| fit(&names, Some(2), Background::Named));
}
