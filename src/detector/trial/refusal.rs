//! Says what the trial saw, where it could not choose a head or where a stated one does not fit.

use crate::Error;
use crate::model::family::Family;
use crate::model::heads::{Evidence, needs_manifest};
use crate::model::input::describe_all;
use crate::model::manifest::{Manifest, PLACEHOLDER};

/// The most alternatives that one error shows for one key.
const SHOWN: usize = 6;

/// A family that was tried, and a clause on why it does not fit.
pub(super) struct Rejected {
    pub family: Family,
    pub fault: String,
    pub was_expected: bool,
}

pub(super) fn one_line(keys: &Manifest) -> String {
    let entries: Vec<_> = keys.entries().into_iter().map(|(key, value)| format!("{key}: {value}")).collect();
    format!("{{{}}}", entries.join(", "))
}

/// The warning for the `stated` head, with the keys of a `better` one if there is any.
pub(super) fn misfit(stated: &Manifest, fault: &str, better: Option<&Manifest>) -> String {
    let family = stated.head.unwrap_or(Family::Plain);
    let advice = better.map_or(String::new(), |keys| format!("\n  this fits: {}", one_line(keys)));
    format!("the head is read as {family}, as stated, but it does not fit: {fault}{advice}")
}

/// `columns` has a line on the values of each output.
pub(super) fn none_fits(evidence: &Evidence<'_>, rejected: &[Rejected], columns: &[String]) -> Error {
    let mut lines = vec!["no head fits what the network puts out".into()];
    lines.push(format!("outputs: {}", describe_all(evidence.outputs)));
    lines.extend_from_slice(columns);
    lines.extend(rejected.iter().take(SHOWN).map(|Rejected { family, fault, .. }| format!("as {family}, {fault}")));
    lines.push(
        "export the model so that it ends in decoded boxes and their scores; docs/heads.md lists the layouts".into(),
    );
    Error::Invalid(lines.join("\n  "))
}

/// Shows one manifest, with the placeholder for each key on which the `fitting` ones differ.
pub(super) fn several_fit(evidence: &Evidence<'_>, fitting: &[&Manifest]) -> Error {
    let all: Vec<_> = fitting.iter().map(|keys| keys.entries()).collect();
    let mut keys: Vec<&str> = Vec::new();
    all.iter().flatten().for_each(|(key, _)| keys.extend((!keys.contains(&&**key)).then_some(&**key)));
    let line = |key: &str| {
        let mut values = Vec::new();
        for entries in &all {
            let value = entries.iter().find(|(own, _)| own == key).map_or("null", |(_, value)| value);
            values.extend((!values.contains(&value)).then_some(value));
        }
        match values[..] {
            [only] => format!("{key}: {only}"),
            _ => format!("{key}: {PLACEHOLDER}  # {}", values[..values.len().min(SHOWN)].join(" or ")),
        }
    };
    let problem = match fitting {
        [_] => "one layout could fit the outputs, but the trial's frames do not confirm it",
        _ => "the outputs are ambiguous: several heads fit them, and the trial's frames do not tell which is right",
    };
    needs_manifest(evidence, problem, &keys.into_iter().map(line).collect::<Vec<_>>().join("\n"))
}
