//! Finds a figure of `--json` by its name, such as `AP`, `person.recall` or `latency_ms.p99`.

use serde_json::Value;

use super::classes::canonical;
use super::precision::UNDEFINED;
use crate::base::choice::hint;

/// The keys that name an item of a list: a class, a camera or a band of ranges.
const ITEM_NAMES: [&str; 4] = ["name", "topic", "source", "from"];
/// The keys that a name may leave out, as `b.person.AP` does of `b.scores.classes.person.AP`.
const OPTIONAL: [&str; 2] = ["scores", "classes"];

/// The number under the key `name`, unless it stands for a figure that has nothing to be measured on.
pub(super) fn measured(name: &str, value: &Value) -> Option<f64> {
    let is_cocos = (name.starts_with("AP") || name.starts_with("AR")) && !name.ends_with("_change");
    value.as_f64().filter(|number| !(is_cocos && *number == UNDEFINED))
}

struct Figure {
    /// With every key, and without the optional ones.
    names: [String; 2],
    value: Option<f64>,
    /// Whether it is `null`, and so also stands for the figures that would have been inside it.
    is_null: bool,
}

pub(super) struct Figures(Vec<Figure>);

impl Figures {
    pub fn of(json: &Value) -> Self {
        let mut figures = Self(Vec::new());
        figures.add([String::new(), String::new()], "", json);
        figures
    }

    /// `names` lead to `value`, and `key` is the last part of them.
    fn add(&mut self, names: [String; 2], key: &str, value: &Value) {
        let inside = |part: &str, is_optional: bool| {
            let join = |name: &String| if name.is_empty() { part.to_owned() } else { format!("{name}.{part}") };
            [join(&names[0]), if is_optional { names[1].clone() } else { join(&names[1]) }]
        };
        match value {
            Value::Object(entries) => {
                entries.iter().for_each(|(key, value)| self.add(inside(key, OPTIONAL.contains(&&**key)), key, value));
            }
            Value::Array(items) => {
                for item in items {
                    let name = ITEM_NAMES.iter().find_map(|key| match &item[key] {
                        Value::String(name) => Some(name.clone()),
                        other => other.as_f64().map(|number| number.to_string()),
                    });
                    name.iter().for_each(|name| self.add(inside(name, false), name, item));
                }
            }
            Value::Number(_) | Value::Null => {
                self.0.push(Figure { names, value: measured(key, value), is_null: value.is_null() });
            }
            Value::Bool(_) | Value::String(_) => {}
        }
    }

    /// The value of the one figure of this name, if it was measured. Names match as those of classes do.
    pub fn get(&self, name: &str) -> Result<Option<f64>, String> {
        let loosely = |name: &str| name.split('.').map(canonical).collect::<Vec<_>>();
        let wanted = loosely(name);
        let tests: [&dyn Fn(&Figure) -> bool; 4] = [
            &|figure| figure.names[0] == name,
            &|figure| figure.names[1] == name,
            &|figure| figure.names.iter().any(|own| loosely(own) == wanted),
            &|figure| figure.is_null && figure.names.iter().any(|own| wanted.starts_with(&loosely(own))),
        ];
        for test in tests {
            let mut matching = self.0.iter().filter(|figure| test(figure));
            match (matching.next(), matching.next()) {
                (Some(only), None) => return Ok(only.value),
                (Some(_), Some(_)) => return Err(format!("several figures are named `{name}`")),
                (None, _) => {}
            }
        }
        // In a comparison, a figure of `eval` belongs to a side.
        let of_b = Some(format!("b.{name}")).filter(|of_b| self.0.iter().any(|figure| figure.names[1] == *of_b));
        let hint = of_b.map_or_else(
            || hint(name, self.0.iter().map(|figure| &*figure.names[1])),
            |of_b| format!("; did you mean `{of_b}`?"),
        );
        Err(format!("these results have no figure `{name}`{hint}"))
    }
}
