//! The manifest: a YAML file that states what a model file cannot. Importers describe their models with it too.

use std::path::{Path, PathBuf};

use serde::de::{Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_yaml::Value;
use strum::{Display, IntoStaticStr, VariantArray};

use super::family::Family;
use super::head::Axes;
use super::labels::Labels;
use super::layout::{BackgroundColumn, BoxForm, BoxUnit, ScoreActivation, TaskName};
use super::numbers::{Numbers, Single};
use super::preprocess::{Layout, Order, Resize};
use super::{hub, kind};
use crate::base::choice::{Choice, hint};
use crate::base::{files, limits, yaml};
use crate::{Error, Result};

const VERSION: u32 = 1;
/// Stands for a value that the user must supply, in a manifest that an error shows.
pub(crate) const PLACEHOLDER: &str = "CHOOSE";

/// The plugin that a Darknet head goes through on the GPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum PluginChoice {
    /// Decodes each box and picks its best class.
    #[strum(to_string = "YoloLayer_TRT")]
    Yolo,
    /// Applies the activations only.
    #[strum(to_string = "YoloLayerV3_TRT")]
    YoloV3,
    /// The decoder reads the raw heads.
    None,
}

impl Choice for PluginChoice {}

/// Reads and writes each of these enums by its name.
macro_rules! by_name {
    ($($type:ty),*) => {$(
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.name())
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let name = String::deserialize(deserializer)?.replace('-', "_");
                Self::from_name(&name).map_err(D::Error::custom)
            }
        }
    )*};
}
by_name!(
    Family,
    Resize,
    Order,
    Layout,
    PluginChoice,
    BoxForm,
    BoxUnit,
    Axes,
    BackgroundColumn,
    ScoreActivation,
    TaskName
);

/// Declares a group of optional keys, which are read in any letter case.
macro_rules! keys {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $key:ident: $type:ty $(= $via:ident)?,)* } $($group:ident: $inner:ty,)*) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Serialize)]
        pub(crate) struct $name {
            $($(#[$about])* pub $key: Option<$type>,)*
            $(pub $group: $inner,)*
        }

        impl $name {
            /// Takes the keys that are absent here from `other`.
            pub(crate) fn or(self, other: Self) -> Self {
                Self { $($key: self.$key.or(other.$key),)* $($group: self.$group.or(other.$group),)* }
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_map(Self::default())
            }
        }

        impl<'de> Visitor<'de> for $name {
            type Value = Self;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("keys with their values")
            }

            fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
                let known = [$(stringify!($key),)* $(stringify!($group),)*];
                while let Some(key) = entries.next_key::<String>()? {
                    match key.trim().to_lowercase().replace('-', "_").as_str() {
                        $(stringify!($key) => {
                            self.$key = entries.next_value::<Option<_>>()?$(.map(|$via(value)| value))?;
                        })*
                        $(stringify!($group) => {
                            self.$group = entries.next_value::<Option<_>>()?.unwrap_or_default();
                        })*
                        _ => {
                            let (hint, known) = (hint(&key, known), known.join(", "));
                            return Err(A::Error::custom(format!("`{key}` is not one of {known}{hint}")));
                        }
                    }
                }
                Ok(self)
            }
        }
    };
}

keys! {
    /// All that can be stated about a model.
    Manifest {
        version: Numbers,
        model: PathBuf,
        /// Darknet weights under another name than their cfg.
        weights: PathBuf,
        head: Family,
        /// Beside a stated `head`, leaving this out means `detect`.
        task: TaskName,
        /// The number of keypoints, and the numbers of each.
        kpt_shape: Numbers,
        classes: usize = Single,
        /// The number that the network gives to the first label.
        first_class: i32 = Single,
        /// For each output, pairs of width and height in network pixels.
        anchors: Vec<Numbers>,
        scale_x_y: Numbers,
        new_coords: Numbers,
        plugin: PluginChoice,
        strides: Numbers,
        /// What an SSD divides ty, tx, th and tw by.
        box_scales: Numbers,
        score_activation: ScoreActivation,
        box_form: BoxForm,
        box_axes: Axes,
        box_unit: BoxUnit,
        background: BackgroundColumn,
        /// Whether a box's numbers lie along the axis before the last.
        transposed: bool,
        /// Whether overlapping boxes are still to be suppressed.
        nms: bool,
        /// The number of distances in the distribution of each side of a box.
        bins: usize = Single,
        labels: Labels,
        /// For each box of an SSD: cy, cx, h, w, as fractions.
        priors: Vec<Numbers>,
    }
    input: Input,
    outputs: Outputs,
    columns: Columns,
}

keys! {
    /// How a picture becomes the input. Pixels are 0 to 255.
    Input {
        size: Numbers,
        resize: Resize,
        pad: f32 = Single,
        order: Order,
        layout: Layout,
        mean: Numbers,
        std: Numbers,
    }
}

keys! {
    /// The name of the output that plays each part.
    Outputs {
        boxes: String,
        objectness: String,
        scores: String,
        classes: String,
        count: String,
        prototypes: String,
        /// The order in which anchors and priors go with the outputs, where that is not the file's own.
        order: Vec<String>,
    }
}

keys! {
    /// Where each part starts among the numbers that its output has for a box, counted from 0.
    Columns {
        boxes: usize = Single,
        objectness: usize = Single,
        scores: usize = Single,
        classes: usize = Single,
        /// How many numbers the boxes' output has for each, where the file does not say.
        total: usize = Single,
    }
}

impl Manifest {
    /// Reads a manifest, and makes its paths relative to its folder.
    pub(super) fn read(path: &Path) -> Result<Self> {
        let mut manifest = Self::parse(&kind::read_text(path)?).map_err(|error| error.in_file(path))?;
        let labels = if let Some(Labels::File(file)) = &mut manifest.labels { Some(file) } else { None };
        for stated in [manifest.model.as_mut(), manifest.weights.as_mut(), labels].into_iter().flatten() {
            *stated = beside(path, stated);
        }
        Ok(manifest)
    }

    /// The manifest beside `model` that has its name and names it, if there is one.
    pub(super) fn find_beside(model: &Path) -> Result<Option<(PathBuf, Self)>> {
        let name = model.file_name().unwrap_or_default().to_string_lossy();
        let candidates =
            ["yaml", "yml"].map(|extension| [model.with_extension(extension), model.with_added_extension(extension)]);
        for path in candidates.into_iter().flatten().filter(|path| path.is_file()) {
            let names_it = |line: &str| {
                line.split_once("model").is_some_and(|(before, after)| {
                    let value = after.trim_start_matches([':', ' ', '\t', '"', '\'']);
                    before.len() < 3
                        && !before.contains(['#', ' '])
                        && value.trim_start_matches("./").starts_with(&*name)
                })
            };
            let text = files::decode_text(&files::read(&path, limits::TEXT_BYTES)?);
            let stated = yaml::parse_leniently::<Value>(&text)
                .map(|root| Some(beside(&path, Path::new(entry(&root, "model")?.as_str()?))));
            let is_ours = match stated {
                Ok(stated) => stated.is_some_and(|stated| stated.canonicalize().ok() == model.canonicalize().ok()),
                // A broken manifest must be reported, not passed over.
                Err(_) => text.lines().any(names_it),
            };
            if is_ours {
                return Self::read(&path).map(|manifest| Some((path, manifest)));
            }
        }
        Ok(None)
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        let root: Value = yaml::parse_leniently(text)?;
        let version = entry(&root, "version").and_then(|version| Numbers::deserialize(version).ok());
        if let Some(Numbers(version)) = version.filter(|version| version.0 != [VERSION as f32]) {
            let found = version.first().unwrap_or(&0.0);
            return Err(Error::Invalid(format!(
                "this manifest has version {found}, and only {VERSION} is known\n  upgrade trt_detector"
            )));
        }
        if entry(&root, "model").is_none_or(Value::is_null) {
            let remedy = if text.contains("ros__parameters") {
                "this is a ROS parameter file: give it to --config"
            } else if entry(&root, "names").is_some() {
                "this file holds class names: give it as `labels`"
            } else {
                "add a line such as `model: detector.onnx`"
            };
            return Err(Error::Invalid(format!("a manifest needs the key `model`\n  {remedy}")));
        }
        if let Some(key) = unfinished_key(&root) {
            return Err(Error::Invalid(format!("`{key}` still says {PLACEHOLDER}\n  put its value there")));
        }
        yaml::parse_leniently(text)
    }

    /// Each stated key, and its value as YAML on one line. The long lists come last.
    pub(crate) fn entries(&self) -> Vec<(String, String)> {
        // Nothing in a manifest can fail to be serialised but a path that is no UTF-8, which `to_text` reports.
        let root = serde_yaml::to_value(Self { version: None, ..self.clone() }).unwrap_or_default();
        let entries = root.as_mapping().into_iter().flatten();
        let mut entries: Vec<_> =
            entries.filter_map(|(key, value)| Some((key.as_str()?.to_owned(), flow(value)?))).collect();
        entries.sort_by_key(|(key, _)| matches!(key.as_str(), "labels" | "priors"));
        entries
    }

    /// YAML with each list of numbers on one line.
    pub(crate) fn to_text(&self) -> Result<String> {
        if let Some(path) = self.model.as_ref().filter(|path| path.to_str().is_none()) {
            return Err(Error::file(path, "a manifest cannot name this file, whose name is not UTF-8"));
        }
        let line =
            |(key, value): (String, String)| match value.strip_prefix("[[").and_then(|rows| rows.strip_suffix("]]")) {
                Some(rows) => format!(
                    "{key}:
  - [{}]
",
                    rows.replace(
                        "], [", "]
  - ["
                    )
                ),
                None => format!(
                    "{key}: {value}
"
                ),
            };
        Ok(format!(
            "version: {VERSION}
{}",
            self.entries().into_iter().map(line).collect::<String>()
        ))
    }
}

/// `value` on one line, or `None` where it holds nothing.
fn flow(value: &Value) -> Option<String> {
    match value {
        Value::Sequence(items) => Some(format!("[{}]", items.iter().filter_map(flow).collect::<Vec<_>>().join(", "))),
        Value::Mapping(keys) => {
            let pairs = keys.iter().filter_map(|(key, value)| Some(format!("{}: {}", key.as_str()?, flow(value)?)));
            Some(format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))).filter(|text| text != "{}")
        }
        Value::Number(number) => Some((number.as_f64()? as f32).to_string()),
        Value::Bool(flag) => Some(flag.to_string()),
        Value::String(text) => {
            let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c))
                && yaml::parse_leniently::<Value>(text).is_ok_and(|read| read == *value);
            if plain { Some(text.clone()) } else { serde_json::to_string(text).ok() }
        }
        _ => None,
    }
}

/// The first key whose value is the placeholder.
fn unfinished_key(keys: &Value) -> Option<&str> {
    keys.as_mapping()?.iter().find_map(|(key, value)| match key.as_str()? {
        "model" | "weights" | "labels" => None,
        key if value.as_str() == Some(PLACEHOLDER) => Some(key),
        _ => unfinished_key(value),
    })
}

/// The value of `wanted`, in any letter case.
fn entry<'a>(root: &'a Value, wanted: &str) -> Option<&'a Value> {
    let is_wanted = |key: &Value| key.as_str().is_some_and(|key| key.trim().eq_ignore_ascii_case(wanted));
    root.as_mapping()?.iter().find_map(|(key, value)| is_wanted(key).then_some(value))
}

/// Resolves a path that is `stated` in the file `manifest`, from that file's folder.
fn beside(manifest: &Path, stated: &Path) -> PathBuf {
    if hub::is_hub_name(stated) {
        return stated.into();
    }
    manifest.parent().unwrap_or(Path::new("")).join(files::expand_home(stated))
}
