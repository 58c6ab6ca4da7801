//! Reads all YAML, and JSON where YAML is also accepted. The limits are checked before anything is loaded.

use std::mem::MaybeUninit;

use libyaml_rs as libyaml;
use serde::de::DeserializeOwned;

use crate::base::limits;
use crate::{Error, Result};

/// Reads a text of one document.
pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    T::deserialize(reader(text)?).map_err(invalid)
}

/// Reads each of the documents that `---` separates.
pub(crate) fn parse_documents<T: DeserializeOwned>(text: &str) -> Result<Vec<T>> {
    reader(text)?.map(|document| T::deserialize(document).map_err(invalid)).collect()
}

/// As [`parse`], but an editor's tabs and a web page's no-break spaces count as spaces.
///
/// This is not for files that ROS reads too, since the two would then read them differently.
pub(crate) fn parse_leniently<T: DeserializeOwned>(text: &str) -> Result<T> {
    let text = text.replace('\u{a0}', " ");
    // A tab stands for one level, as wide as those that the file makes with spaces.
    let indents =
        text.lines().filter_map(|line| line.find(|c| c != ' ').filter(|&at| at > 0 && !line[at..].starts_with('#')));
    let level = " ".repeat(indents.min().unwrap_or(2).min(8));
    parse(&text.replace('\t', &level))
}

fn invalid(error: serde_yaml::Error) -> Error {
    Error::Invalid(error.to_string())
}

fn reader(text: &str) -> Result<serde_yaml::Deserializer<'_>> {
    limits::YAML_VALUES.check(text.bytes().filter(|byte| b",\n".contains(byte)).count())?;
    limits::NESTING.check(depth(text, limits::NESTING.max()))?;
    Ok(serde_yaml::Deserializer::from_str(text))
}

/// How deep the lists and mappings nest, as far as the first syntax error or the first level beyond `limit`.
///
/// `serde_yaml` parses a whole document before it looks at the depth, in a time that grows with the square of the
/// depth. This runs the same parser one event at a time, so the two agree on what is a comment or a string.
fn depth(text: &str, limit: u64) -> u64 {
    let (mut depth, mut deepest) = (0, 0);
    let (mut parser, mut event) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    let (parser, event) = (parser.as_mut_ptr(), event.as_mut_ptr());
    // SAFETY: the parser is initialised before its use, never moves, and is deleted while `text` is still borrowed.
    // An event is read only after a successful call has filled it in, and is deleted once.
    unsafe {
        // This cannot fail: where memory runs out, libyaml aborts as Rust does.
        let _ = libyaml::yaml_parser_initialize(parser);
        libyaml::yaml_parser_set_encoding(parser, libyaml::YAML_UTF8_ENCODING);
        libyaml::yaml_parser_set_input_string(parser, text.as_ptr(), text.len() as u64);
        while deepest <= limit && libyaml::yaml_parser_parse(parser, event).ok {
            let kind = (*event).type_;
            libyaml::yaml_event_delete(event);
            match kind {
                libyaml::YAML_SEQUENCE_START_EVENT | libyaml::YAML_MAPPING_START_EVENT => depth += 1,
                libyaml::YAML_SEQUENCE_END_EVENT | libyaml::YAML_MAPPING_END_EVENT => depth -= 1,
                libyaml::YAML_STREAM_END_EVENT => break,
                _ => {}
            }
            deepest = deepest.max(depth);
        }
        libyaml::yaml_parser_delete(parser);
    }
    deepest
}

#[cfg(test)]
mod tests {
    use serde_yaml::Value;

    use super::*;

    #[test]
    fn brackets_in_comments_and_strings_are_not_nesting() {
        for value in ["1  # range [0, 1)", "'[0, 1)'", "\"{ \\\" [\"", "range [0", "|\n  [0, 1)\n  - - - -"] {
            let text: String = (0..100).map(|key| format!("k{key}: {value}\n")).collect();
            assert_eq!(parse::<serde_yaml::Mapping>(&text).unwrap().len(), 100, "{value}");
        }
    }

    #[test]
    fn nesting_is_read_up_to_the_limit_and_no_further() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(parse::<Value>(&nested(32)).is_ok());
        assert!(matches!(parse::<Value>(&nested(33)), Err(Error::Limit { found: 33, limit: 32, .. })));
    }

    #[test]
    fn closing_brackets_in_comments_and_strings_do_not_hide_nesting() {
        for level in ["[", "{a: ", "- ", "? ", "[ #]\n", "[']',", "[\"]\","] {
            let text = format!("a: 1\n---\n{}", level.repeat(400_000));
            let error = parse_documents::<Value>(&text).unwrap_err();
            assert!(matches!(error, Error::Limit { found: 33, .. }), "{level}: {error}");
        }
    }

    #[test]
    fn only_the_lenient_reader_changes_tabs_and_no_break_spaces() {
        let text = "'a\tb\u{a0}c'";
        assert_eq!(parse::<String>(text).unwrap(), "a\tb\u{a0}c");
        assert_eq!(parse_leniently::<String>(text).unwrap(), "a  b c");
    }
}
