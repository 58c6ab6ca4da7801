//! The remapping rules and parameters on a ROS command line.
//!
//! r2r neither tells what a topic was remapped to, nor applies most wildcards of a parameter file.

use std::path::PathBuf;

use crate::perception::names::Names;
use crate::settings::Value;
use crate::settings::file::{ParameterFile, parse_assignment};
use crate::{Error, Result};

/// `from:=to`, perhaps for one node only.
#[derive(Debug, Clone)]
struct NameAndValue {
    node: Option<String>,
    from: String,
    to: String,
}

impl NameAndValue {
    fn parse(text: &str) -> Result<Self> {
        let malformed = || Error::Usage(format!("`{text}` is not of the form `name:=value`"));
        let (left, to) = text.split_once(":=").ok_or_else(malformed)?;
        let left = left.replacen("rostopic://", "", 1);
        let (node, from) = left.split_once(':').map_or((None, &*left), |(node, from)| (Some(node.into()), from));
        Ok(Self { node, from: from.into(), to: to.into() })
    }

    fn applies_to(&self, name: &str) -> bool {
        self.node.as_ref().is_none_or(|node| node == name)
    }
}

#[derive(Debug)]
enum ParameterSource {
    Flag(NameAndValue),
    File(PathBuf, ParameterFile),
}

/// One parameter's value, and the file that it came from.
pub(crate) struct GivenParameter {
    pub name: String,
    pub value: Value,
    pub file: Option<PathBuf>,
}

/// A command line, split into what is for ROS and what is not.
#[derive(Debug, Default)]
pub(crate) struct Arguments {
    /// What stands outside `--ros-args ... --`, the program's name first.
    pub own: Vec<String>,
    pub enclave: Option<String>,
    pub disables_rosout: bool,
    remaps: Vec<NameAndValue>,
    sources: Vec<ParameterSource>,
}

impl Arguments {
    pub fn from_environment() -> Result<Self> {
        let text = |word: std::ffi::OsString| {
            word.into_string().map_err(|word| Error::Usage(format!("the argument {word:?} is not UTF-8")))
        };
        Self::parse(std::env::args_os().map(text).collect::<Result<Vec<_>>>()?)
    }

    fn parse(words: impl IntoIterator<Item = String>) -> Result<Self> {
        let (mut parsed, mut for_ros, mut words) = (Self::default(), false, words.into_iter());
        while let Some(word) = words.next() {
            let mut value = || words.next().ok_or_else(|| Error::Usage(format!("`{word}` needs a value")));
            match (for_ros, word.as_str()) {
                (_, "--ros-args") => for_ros = true,
                (false, _) => parsed.own.push(word),
                (true, "--") => for_ros = false,
                (true, "-r" | "--remap") => parsed.remaps.push(NameAndValue::parse(&value()?)?),
                (true, "-p" | "--param") => parsed.sources.push(ParameterSource::Flag(NameAndValue::parse(&value()?)?)),
                (true, "--params-file") => {
                    let path = PathBuf::from(value()?);
                    let file = ParameterFile::read(&path)?;
                    parsed.sources.push(ParameterSource::File(path, file));
                }
                (true, "-e" | "--enclave") => parsed.enclave = Some(value()?),
                (true, "--enable-rosout-logs" | "--disable-rosout-logs") => {
                    parsed.disables_rosout = word.starts_with("--disable")
                }
                (true, "--log-level" | "--log-config-file" | "--log-file-name") => drop(value()?),
                (true, flag) if flag.starts_with("--enable-") || flag.starts_with("--disable-") => {}
                (true, _) => {
                    return Err(Error::Usage(format!(
                        "`{word}` is not a ROS argument\n  each parameter needs its own -p, and each remapping its -r"
                    )));
                }
            }
        }
        Ok(parsed)
    }

    /// The parameters for one node, in the order given.
    pub fn parameters(&self, names: &Names) -> Result<Vec<GivenParameter>> {
        let mut given = Vec::new();
        for source in &self.sources {
            let (parameters, file) = match source {
                ParameterSource::Flag(rule) if !rule.applies_to(&names.node) => continue,
                ParameterSource::Flag(rule) => (parse_assignment(&rule.from, &rule.to)?, None),
                ParameterSource::File(path, file) => {
                    (file.parameters_for(&names.expand("~"), path).into_iter().cloned().collect(), Some(path))
                }
            };
            given.extend(parameters.into_iter().map(|(name, value)| GivenParameter {
                name,
                value,
                file: file.cloned(),
            }));
        }
        Ok(given)
    }

    /// The names of the node that ended up as `node` in `namespace`.
    pub fn names(&self, node: &str, namespace: &str) -> Names {
        let rules = self.remaps.iter().filter(|rule| rule.applies_to(node));
        Names::new(node, namespace, rules.map(|rule| (rule.from.clone(), rule.to.clone())).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Arguments> {
        Arguments::parse(line.split(' ').map(String::from))
    }

    #[test]
    fn first_rule_for_this_node_wins() {
        let line = "x --ros-args -r other:image:=/no -r detector:rostopic://image:=cam/rgb -r image:=/late \
            -r rosservice://depth:=/no --remap /robot/info:=~/info -- a.jpg";
        let arguments = parse(line).unwrap();
        let names = arguments.names("detector", "/robot");
        assert_eq!(arguments.own, ["x", "a.jpg"]);
        assert_eq!(
            ["image", "depth", "info", "/image", "~/enable"].map(|name| names.resolve(name)),
            ["/robot/cam/rgb", "/robot/depth", "/robot/detector/info", "/image", "/robot/detector/enable"]
        );
    }

    #[test]
    fn parameters_for_another_node_are_left_out() {
        let arguments = parse("x --ros-args -p other:device:=1 -p detector:model:=hf://a/b").unwrap();
        let given = arguments.parameters(&arguments.names("detector", "/")).unwrap();
        assert_eq!(given.iter().map(|given| given.value.to_string()).collect::<Vec<_>>(), ["hf://a/b"]);
    }

    #[test]
    fn malformed_lines_are_refused_with_the_cause() {
        for (line, cause) in [
            ("x --ros-args -p model=a", "name:=value"),
            ("x --ros-args -p", "needs a value"),
            ("x --ros-args -p a:=1 b:=2", "its own -p"),
            ("x --ros-args --params-file /nowhere.yaml", "/nowhere.yaml"),
        ] {
            let error = parse(line).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
