//! Splits a Darknet cfg into sections, and reads their values. Every error gives the line.

use crate::base::limits;
use crate::{Error, Result};

/// Larger than any size, count or index that a real cfg holds; small enough to multiply three of them.
const MAX_VALUE: i64 = 1 << 20;

/// A heading such as `[convolutional]`, with the lines under it.
#[derive(Debug)]
pub(super) struct Section {
    pub kind: String,
    pub line: usize,
    entries: Vec<Entry>,
}

#[derive(Debug)]
struct Entry {
    key: String,
    value: String,
    line: usize,
}

pub(super) fn at_line(line: usize, problem: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("line {line}: {problem}"))
}

pub(super) fn parse(text: &str) -> Result<Vec<Section>> {
    let mut sections: Vec<Section> = Vec::new();
    for (line, content) in (1..).zip(text.lines()) {
        let blank = |c: char| c.is_whitespace() || c.is_control() || matches!(c, '\u{feff}' | '\u{200b}');
        let content = content.split(['#', ';']).next().unwrap_or_default().trim_matches(blank).to_lowercase();
        let heading = content.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        match (heading, content.split_once('='), sections.last_mut()) {
            _ if content.is_empty() => {}
            (Some(kind), ..) => {
                limits::LAYERS.check(sections.len())?;
                sections.push(Section { kind: kind.trim().into(), line, entries: Vec::new() });
            }
            (None, Some((key, value)), Some(section)) => {
                section.entries.push(Entry { key: key.trim().into(), value: value.trim().into(), line });
            }
            (None, _, section) => {
                let expected = if section.is_some() { "`key=value` or a heading" } else { "`[net]`" };
                let found: String = content.chars().take(40).collect();
                return Err(at_line(line, format!("expected {expected}, found `{}`", found.escape_debug())));
            }
        }
    }
    Ok(sections)
}

impl Section {
    /// As in Darknet, the first of two equal keys counts.
    fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.key == key)
    }

    /// An error at the line of `key`, or at the heading where there is no such key.
    pub(super) fn error(&self, key: &str, problem: impl std::fmt::Display) -> Error {
        at_line(self.entry(key).map_or(self.line, |entry| entry.line), format!("[{}] {problem}", self.kind))
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        Some(self.entry(key)?.value.trim_matches([',', '"', '\'', ' ']))
    }

    /// A list with commas or spaces between its numbers; empty where the key is absent.
    pub(super) fn numbers(&self, key: &str) -> Result<Vec<f32>> {
        let items = self.text(key).unwrap_or_default().split(|c: char| c == ',' || c.is_whitespace());
        let number = |item: &str| {
            let parsed = item.parse::<f32>().ok().filter(|value| value.is_finite());
            parsed.ok_or_else(|| self.error(key, format!("`{key}` holds `{item}`, which is not a number")))
        };
        items.filter(|item| !item.is_empty()).map(number).collect()
    }

    pub(super) fn ints(&self, key: &str) -> Result<Vec<i64>> {
        let whole = |value: f32| match value as i64 {
            whole if whole.unsigned_abs() > MAX_VALUE as u64 => {
                Err(self.error(key, format!("`{key}` is {value}, over the limit of {MAX_VALUE}")))
            }
            whole if value.fract() == 0.0 => Ok(whole),
            _ => Err(self.error(key, format!("`{key}` holds {value}, which is not a whole number"))),
        };
        self.numbers(key)?.into_iter().map(whole).collect()
    }

    fn one<T: Copy>(&self, key: &str, values: &[T]) -> Result<Option<T>> {
        match (values, self.entry(key)) {
            (_, None) => Ok(None),
            (&[value], _) => Ok(Some(value)),
            (_, Some(entry)) => Err(self.error(key, format!("`{key}` must be one number, not `{}`", entry.value))),
        }
    }

    pub(super) fn number(&self, key: &str, default: f32) -> Result<f32> {
        Ok(self.one(key, &self.numbers(key)?)?.unwrap_or(default))
    }

    /// A whole number of at least `least`. Without a default, the key is required.
    pub(super) fn int(&self, key: &str, default: Option<i64>, least: i64) -> Result<i64> {
        match self.one(key, &self.ints(key)?)?.or(default) {
            Some(value) if value >= least => Ok(value),
            Some(value) => Err(self.error(key, format!("`{key}` is {value}, and must be at least {least}"))),
            None => Err(self.error(key, format!("needs `{key}`"))),
        }
    }

    pub(super) fn flag(&self, key: &str) -> Result<bool> {
        Ok(self.int(key, Some(0), 0)? != 0)
    }

    /// Refuses keys that would change the result, unless they have the value that changes nothing.
    pub(super) fn refuse(&self, keys: &[&str], neutral: &str) -> Result<()> {
        let differs =
            |value: &str| value != neutral && value.parse::<f32>().ok().is_none_or(|v| Ok(v) != neutral.parse());
        match keys.iter().find_map(|&key| Some((key, self.text(key).filter(|value| differs(value))?))) {
            Some((key, value)) => Err(self.error(key, format!("`{key}={value}` is not supported"))),
            None => Ok(()),
        }
    }
}
