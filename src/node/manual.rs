//! Keeps the table in docs/parameters.md, and the shipped defaults, equal to the settings' definition.

use crate::Settings;
use crate::settings::{DEFINITIONS, Definition, Kind, Scope};

fn row(definition: &Definition) -> String {
    let kind = match definition.kind {
        Kind::Bool => "bool",
        Kind::Int => "integer",
        Kind::Float => "double",
        Kind::Text => "string",
        Kind::IntList => "integer list",
        Kind::TextList => "string list",
    };
    let range = definition.range.map(|(low, high)| format!(", {low} to {high}")).unwrap_or_default();
    let default = (definition.get)(&Settings::default()).to_string();
    let default = if default.is_empty() { "\"\"" } else { &default };
    let scope = match definition.scope {
        Scope::Start => "",
        Scope::Live => "live",
        Scope::Tuning => "live, camera",
        Scope::Mounting => "camera",
        Scope::Node => "node",
        Scope::Camera => "node, camera",
    };
    format!("| `{}` | {kind}{range} | `{default}` | {scope} | {} |", definition.name, definition.meaning())
}

#[test]
fn page_of_parameters_equals_the_definition() {
    let page = include_str!("../../docs/parameters.md");
    let documented: Vec<_> = page.lines().filter(|line| line.starts_with("| `")).collect();
    let defined: Vec<_> = DEFINITIONS.iter().map(row).collect();
    assert!(documented == defined, "the table's rows must be:\n{}", defined.join("\n"));
}

#[test]
fn commented_parameter_file_holds_the_defaults() {
    let mut settings = Settings::default();
    settings.apply_file(concat!(env!("CARGO_MANIFEST_DIR"), "/config/detector.yaml")).unwrap();
    assert_eq!(settings, Settings::default());
}
