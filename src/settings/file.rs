//! Reads ROS parameter files, and picks from them what is meant for one node.

use std::fmt;
use std::path::Path;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess};

use super::{DEFINITIONS, Definition, Kind, Settings, Value};
use crate::base::choice::hint;
use crate::base::{files, limits, yaml};
use crate::{Error, Result};

/// The node's name, unless it is remapped.
pub(crate) const NODE_NAME: &str = "detector";
/// The parameter that every ROS node has. It is no setting of the detector.
pub(crate) const USE_SIM_TIME: &str = "use_sim_time";
const PARAMETERS_KEY: &str = "ros__parameters";
const FORM: &str = "a parameter file has this form:\n    /**:\n      ros__parameters:\n        model: yolov8n.onnx";

/// YAML as ROS reads it: a key may be repeated, and the order counts.
enum Yaml {
    Empty,
    Value(Value),
    Map(Vec<(String, Yaml)>),
}

impl<'de> Deserialize<'de> for Yaml {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(YamlVisitor)
    }
}

struct YamlVisitor;

impl<'de> de::Visitor<'de> for YamlVisitor {
    type Value = Yaml;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number, a string, a boolean, a list or a mapping")
    }

    fn visit_unit<E>(self) -> Result<Yaml, E> {
        Ok(Yaml::Empty)
    }

    fn visit_none<E>(self) -> Result<Yaml, E> {
        Ok(Yaml::Empty)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Yaml, E> {
        Ok(Yaml::Value(Value::Bool(flag)))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Yaml, E> {
        Ok(Yaml::Value(Value::Int(number)))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Yaml, E> {
        Ok(Yaml::Value(number.try_into().map_or(Value::Float(number as f64), Value::Int)))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Yaml, E> {
        Ok(Yaml::Value(Value::Float(number)))
    }

    fn visit_str<E>(self, text: &str) -> Result<Yaml, E> {
        Ok(Yaml::Value(Value::Text(text.into())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Yaml, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element()? {
            match item {
                Yaml::Value(Value::List(_)) | Yaml::Map(_) => {
                    return Err(de::Error::custom("a ROS list holds only numbers, strings or booleans"));
                }
                Yaml::Value(value) => items.push(value),
                Yaml::Empty => {}
            }
        }
        Ok(Yaml::Value(Value::List(items)))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Yaml, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Yaml::Map)
    }
}

/// The parameters under one `ros__parameters`.
#[derive(Debug)]
struct Section {
    /// The node's name with its namespace, perhaps with wildcards.
    pattern: String,
    parameters: Vec<(String, Value)>,
}

fn segments(name: &str) -> Vec<&str> {
    name.split('/').filter(|segment| !segment.is_empty()).collect()
}

impl Section {
    /// `*` stands for one segment of the name and `**` for any number. A bare name is in any namespace.
    fn matches(&self, node: &str) -> bool {
        let node = segments(node);
        // Whether the pattern so far matches the node's first so many segments.
        let mut reached: Vec<bool> = (0..=node.len()).map(|n| n == 0 || !self.pattern.contains('/')).collect();
        for part in segments(&self.pattern) {
            let reaches = |n: usize| match part {
                "**" => reached[..=n].contains(&true),
                _ => n > 0 && reached[n - 1] && (part == "*" || part == node[n - 1]),
            };
            reached = (0..=node.len()).map(reaches).collect();
        }
        reached[node.len()]
    }

    fn last_segment(&self) -> &str {
        segments(&self.pattern).pop().unwrap_or_default()
    }

    /// Whether other nodes read it too.
    fn is_shared(&self) -> bool {
        self.last_segment().starts_with('*')
    }

    fn looks_like_a_detector(&self) -> bool {
        let names = || self.parameters.iter().filter(|(name, _)| name != USE_SIM_TIME);
        names().filter(|(name, _)| resembles_a_setting(name)).count() * 2 > names().count()
    }
}

/// The settings of release 0.1.0. A file may hold another node's `enable` or `max_rate` from before we had a name
/// like it, and must go on working. So only a misspelling of one of these is refused where other nodes read too.
const FIRST_NAMES: &str = "model labels backends precision device engine_cache workspace_mb input_size max_batch \
    allow_build plugins plugin_libraries score_threshold iou_threshold max_detections \
    multi_label classes class_thresholds class_agnostic_nms class_map class_id tracking \
    track_low_threshold locate camera_height camera_pitch rectified cameras image_topic \
    camera_info_topic depth_topic transport reliability queue queue_size time_budget_ms \
    camera_timeout_s build_only";

/// Whether `name` is a setting, or is one of the [`FIRST_NAMES`] with a small misspelling or its last word cut short.
fn resembles_a_setting(name: &str) -> bool {
    let short = name.rsplit('.').next().unwrap_or(name).to_lowercase();
    let near = |known: &str| {
        let cut_short = short.contains('_') && known.strip_prefix(&short).is_some_and(|rest| !rest.contains('_'));
        cut_short || (short.len() < 64 && strsim::osa_distance(&short, known) <= (known.len() / 5).max(1))
    };
    !name.starts_with("qos_overrides.")
        && (DEFINITIONS.iter().any(|definition| definition.name == short)
            || FIRST_NAMES.split(' ').chain([USE_SIM_TIME]).any(near))
}

/// A parsed ROS parameter file.
#[derive(Debug, Default)]
pub(crate) struct ParameterFile {
    sections: Vec<Section>,
}

impl ParameterFile {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&files::read_text(path, limits::TEXT_BYTES)?).map_err(|error| error.in_file(path))
    }

    fn parse(text: &str) -> Result<Self> {
        if let Some(cause) = files::failed_download(text.as_bytes()) {
            return Err(Error::Invalid(cause.into()));
        }
        let mut file = Self::default();
        yaml::parse_documents(text)?.into_iter().try_for_each(|document| file.add_sections("", document))?;
        match file.sections.is_empty() {
            true => Err(Error::Invalid(format!("there is no `{PARAMETERS_KEY}`\n  {FORM}"))),
            false => Ok(file),
        }
    }

    fn add_sections(&mut self, pattern: &str, yaml: Yaml) -> Result<()> {
        let entries = match yaml {
            Yaml::Map(entries) => entries,
            Yaml::Empty => return Ok(()),
            Yaml::Value(_) => {
                let what = if pattern.is_empty() { "the text".into() } else { format!("`{pattern}`") };
                return Err(Error::Invalid(format!("{what} is not under `{PARAMETERS_KEY}`\n  {FORM}")));
            }
        };
        for (key, inner) in entries {
            check_name(pattern, &key)?;
            if key != PARAMETERS_KEY {
                let joined = if pattern.is_empty() { key } else { format!("{pattern}/{key}") };
                self.add_sections(&joined, inner)?;
            } else if pattern.is_empty() || matches!(inner, Yaml::Value(_)) {
                return Err(Error::Invalid(format!("`{PARAMETERS_KEY}` is misplaced\n  {FORM}")));
            } else if segments(pattern).iter().any(|part| part.contains('*') && !["*", "**"].contains(part)) {
                return Err(Error::Invalid(format!("in `{pattern}`, a wildcard must be a whole name: `*` or `**`")));
            } else {
                let mut parameters = Vec::new();
                flatten("", inner, &mut parameters)?;
                self.sections.push(Section { pattern: pattern.into(), parameters });
            }
        }
        Ok(())
    }

    /// Every parameter of every node, in the file's order.
    pub fn all(&self) -> impl Iterator<Item = &(String, Value)> {
        self.sections.iter().flat_map(|section| &section.parameters)
    }

    /// The parameters for the node with this full name, in the file's order, so that later ones win.
    /// In a section that other nodes read too, a name that resembles no setting is left to them.
    pub fn parameters_for(&self, node: &str, path: &Path) -> Vec<&(String, Value)> {
        let matching = || self.sections.iter().filter(|section| section.matches(node));
        let mut ours = Vec::new();
        for section in matching() {
            for parameter @ (name, _) in &section.parameters {
                if section.is_shared() && !resembles_a_setting(name) {
                    let hint = hint(name, DEFINITIONS.iter().map(|definition| definition.name));
                    tracing::warn!("{}: `{name}` is no setting, and is left to other nodes{hint}", path.display());
                } else {
                    ours.push(parameter);
                }
            }
        }
        if matching().all(|section| section.is_shared() && !section.looks_like_a_detector()) {
            for section in self.sections.iter().filter(|section| section.looks_like_a_detector()) {
                tracing::warn!("{}: `{}` does not apply, as this node is {node}", path.display(), section.pattern);
            }
        }
        ours
    }

    /// The name of the one detector that the file describes. A command uses it in place of a node's name.
    fn detector(&self) -> Result<&str> {
        let named = self.sections.iter().any(|section| section.last_segment() == NODE_NAME);
        let is_ours = |section: &&Section| match named {
            true => section.last_segment() == NODE_NAME,
            false => section.looks_like_a_detector(),
        };
        let mut ours: Vec<_> = self.sections.iter().filter(is_ours).collect();
        if ours.is_empty() {
            ours.extend(self.sections.iter().filter(|section| section.is_shared()));
        }
        // The narrowest pattern is one that all the others match.
        let narrowest = ours.iter().max_by_key(|section| {
            let parts = segments(&section.pattern);
            (
                parts.iter().filter(|part| !part.starts_with('*')).count(),
                parts.iter().filter(|part| **part == "*").count(),
            )
        });
        let list =
            |sections: &[&Section]| sections.iter().map(|section| &*section.pattern).collect::<Vec<_>>().join(", ");
        match narrowest {
            Some(narrowest) if ours.iter().all(|section| section.matches(&narrowest.pattern)) => Ok(&narrowest.pattern),
            Some(_) => Err(Error::Invalid(format!(
                "it describes several detectors: {}\n  keep the one that you mean in a file of its own",
                list(&ours)
            ))),
            None => Err(Error::Invalid(format!(
                "it has no parameters for `{NODE_NAME}`, only for {}",
                list(&self.sections.iter().collect::<Vec<_>>())
            ))),
        }
    }
}

/// Limits the length of a joined name. Every name repeats the keys above it, so one long key could fill the memory.
fn check_name(prefix: &str, key: &str) -> Result<()> {
    const LONGEST_NAME: usize = 1024;
    match prefix.len() + key.len() {
        length if length > LONGEST_NAME => {
            Err(Error::Limit { what: "a name's length", found: length as u64, limit: LONGEST_NAME as u64 })
        }
        _ => Ok(()),
    }
}

/// Appends the values in `yaml`, with the keys of nested mappings joined by dots.
fn flatten(name: &str, yaml: Yaml, parameters: &mut Vec<(String, Value)>) -> Result<()> {
    let value = match yaml {
        Yaml::Map(entries) => {
            return entries.into_iter().try_for_each(|(key, inner)| {
                check_name(name, &key)?;
                let joined = if name.is_empty() { key } else { format!("{name}.{key}") };
                flatten(&joined, inner, parameters)
            });
        }
        Yaml::Empty if name.is_empty() => return Ok(()),
        Yaml::Empty => Value::Text(String::new()),
        Yaml::Value(value) => value,
    };
    // ROS reads YAML 1.1, which has more words for true and false.
    let is_flag = name == USE_SIM_TIME || Definition::find(name).is_ok_and(|(found, _)| found.kind == Kind::Bool);
    let word = if let (true, Value::Text(text)) = (is_flag, &value) { text.to_lowercase() } else { String::new() };
    let value = match word.as_str() {
        "y" | "yes" | "on" => Value::Bool(true),
        "n" | "no" | "off" => Value::Bool(false),
        _ => value,
    };
    parameters.push((name.into(), value));
    Ok(())
}

/// The parameters that `-p name:=text` sets.
#[cfg(any(test, feature = "ros"))]
pub(crate) fn parse_assignment(name: &str, text: &str) -> Result<Vec<(String, Value)>> {
    let yaml = yaml::parse(text).map_err(|error| Error::Usage(format!("{name}: {error}")))?;
    let mut parameters = Vec::new();
    flatten(name, yaml, &mut parameters).map(|()| parameters)
}

impl Settings {
    /// Applies the detector's parameters in a ROS parameter file: those for a node named `detector` in any
    /// namespace, else those for the one node that has a detector's parameters, and the wildcards that match it.
    pub fn apply_file(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        self.apply_parsed(&ParameterFile::read(path)?, path)
    }

    fn apply_parsed(&mut self, file: &ParameterFile, path: &Path) -> Result<()> {
        let mut changed = self.clone();
        for (name, value) in file.parameters_for(file.detector().map_err(|error| error.in_file(path))?, path) {
            if name != USE_SIM_TIME {
                changed.set(name, value).map_err(|error| Error::Usage(format!("{}: {error}", path.display())))?;
            }
        }
        *self = changed;
        Ok(())
    }
}

#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_parameter_file(data: &[u8]) {
    if let Ok(file) = ParameterFile::parse(&files::decode_text(data)) {
        let _ = Settings::default().apply_parsed(&file, Path::new("fuzz.yaml"));
    }
}

#[cfg(test)]
mod tests;
