//! The values in a model's parameter files, each with the file that it came from.

use std::path::PathBuf;

use crate::settings::file::ParameterFile;
use crate::settings::{Typed, Value};
use crate::{Error, Result};

/// Autoware has moved parameters between groups, so one is known by the end of its name.
pub(super) struct Parameters {
    files: Vec<(String, ParameterFile)>,
}

impl Parameters {
    /// Later files override earlier ones.
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let read = |path: &PathBuf| {
            Ok((path.file_name().unwrap_or_default().to_string_lossy().into_owned(), ParameterFile::read(path)?))
        };
        Ok(Self { files: paths.iter().map(read).collect::<Result<_>>()? })
    }

    pub fn file_names(&self) -> String {
        self.files.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ")
    }

    fn find(&self, name: &str) -> Option<(&str, &Value)> {
        let is_it = |full: &str| full.strip_suffix(name).is_some_and(|group| group.is_empty() || group.ends_with('.'));
        let all = self.files.iter().flat_map(|(file, own)| own.all().map(move |(full, value)| (file, full, value)));
        all.filter(|(_, full, _)| is_it(full)).last().map(|(file, _, value)| (file.as_str(), value))
    }

    /// The parameter with its value and its file, for a message.
    pub fn describe(&self, name: &str) -> String {
        match self.find(name) {
            Some((file, value)) => format!("`{name}: {:.120}` in {file}", value.to_string()),
            None => format!("the usual `{name}`"),
        }
    }

    pub fn refuse(&self, name: &str, problem: &str) -> Error {
        Error::Invalid(format!("{} {problem}", self.describe(name)))
    }

    fn typed<T: Typed>(&self, name: &str, value: &Value) -> Result<T> {
        match value {
            Value::Float(number) if number.is_nan() => Err(self.refuse(name, "holds NaN")),
            _ => T::from_value(value).map_err(|problem| self.refuse(name, &format!("is wrong: {problem}"))),
        }
    }

    fn get<T: Typed>(&self, name: &str) -> Result<Option<T>> {
        self.find(name).map(|(_, value)| self.typed(name, value)).transpose()
    }

    pub fn or<T: Typed>(&self, name: &str, usual: T) -> Result<T> {
        Ok(self.get(name)?.unwrap_or(usual))
    }

    fn lacks(&self, name: &str) -> Error {
        Error::Invalid(format!("`{name}` is not in {}", self.file_names()))
    }

    pub fn required<T: Typed>(&self, name: &str) -> Result<T> {
        self.get(name)?.ok_or_else(|| self.lacks(name))
    }

    /// A list of numbers, which must have this `length` if one is given.
    pub fn list(&self, name: &str, length: Option<usize>) -> Result<Option<Vec<f32>>> {
        let numbers: Vec<f64> = match self.find(name) {
            None => return Ok(None),
            Some((_, Value::List(items))) => items.iter().map(|item| self.typed(name, item)).collect::<Result<_>>()?,
            Some(_) => return Err(self.refuse(name, "is not a list")),
        };
        match length {
            Some(length) if numbers.len() != length => Err(self.refuse(name, &format!("needs {length} numbers"))),
            _ => Ok(Some(numbers.into_iter().map(|number| number as f32).collect())),
        }
    }

    pub fn numbers<const N: usize>(&self, name: &str) -> Result<[f32; N]> {
        self.list(name, Some(N))?.and_then(|list| list.try_into().ok()).ok_or_else(|| self.lacks(name))
    }
}
