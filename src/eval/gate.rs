//! The conditions of `--require`, and whether findings meet them.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use super::figures::Figures;
use super::findings::Unscored;
use super::notes::listing;
use super::table::{Table, number};
use crate::base::limits;
use crate::{Error, Result};

type Holds = fn(&f64, &f64) -> bool;

const OPERATORS: [(&str, Holds); 6] =
    [(">=", f64::ge), ("<=", f64::le), ("==", f64::eq), (">", f64::gt), ("<", f64::lt), ("=", f64::eq)];

/// Such as `person.recall>=0.8`.
#[derive(Clone)]
pub(crate) struct Condition {
    figure: String,
    operator: (&'static str, Holds),
    bound: f64,
    /// Whether it was given as `--min-ap`.
    is_min_ap: bool,
}

impl Condition {
    pub fn min_ap(bound: f64) -> Self {
        Self { figure: "AP".into(), operator: OPERATORS[0], bound, is_min_ap: true }
    }

    /// Reads conditions that are separated by commas. A class's name may hold a comma too.
    pub fn list(text: &str) -> Result<Vec<Self>> {
        let (mut conditions, mut start) = (Vec::new(), 0);
        for (comma, _) in text.match_indices(',') {
            if text[start..comma].contains(['<', '>', '=']) {
                conditions.push(Self::parse(&text[start..comma])?);
                start = comma + 1;
            }
        }
        conditions.push(Self::parse(&text[start..])?);
        Ok(conditions)
    }

    fn parse(text: &str) -> Result<Self> {
        let read = || {
            let (before, bound) = text.split_at(text.rfind(['<', '>', '='])? + 1);
            let operator = OPERATORS.into_iter().find(|(sign, _)| before.ends_with(sign))?;
            let figure = before.strip_suffix(operator.0)?.trim();
            let bound = bound.trim().parse().ok().filter(|bound: &f64| bound.is_finite())?;
            let is_name = !figure.is_empty() && !figure.ends_with(['<', '>', '=', '!']);
            is_name.then(|| Self { figure: figure.into(), operator, bound, is_min_ap: false })
        };
        read().ok_or_else(|| {
            Error::Usage(format!(
                "--require: `{text:.80}` is not of the form AP>=0.3\n  put it in quotes, or the shell takes > for a file"
            ))
        })
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.figure, self.operator.0, self.bound)
    }
}

pub(crate) struct Gate {
    conditions: Vec<Condition>,
    allow_partial: bool,
}

#[derive(Serialize)]
struct Checked {
    condition: String,
    figure: String,
    /// `None` if there was nothing to measure it on, which fails.
    value: Option<f64>,
    passed: bool,
}

/// The outcome of a gate. It is `gate` in `--json`.
#[derive(Serialize)]
pub(crate) struct Verdict {
    pub passed: bool,
    conditions: Vec<Checked>,
    unscored: Unscored,
    allow_partial: bool,
    /// A sentence for each reason why it fails.
    pub failures: Vec<String>,
    /// Whether a condition names no figure, which is a mistake in the command.
    #[serde(skip)]
    pub is_misnamed: bool,
}

impl Gate {
    /// `None` with no conditions.
    pub fn new(conditions: Vec<Condition>, allow_partial: bool) -> Result<Option<Self>> {
        limits::CONDITIONS.check(conditions.len()).map_err(|error| Error::Usage(error.to_string()))?;
        Ok((!conditions.is_empty()).then_some(Self { conditions, allow_partial }))
    }

    pub fn judge(&self, json: &Value, unscored: Unscored) -> Verdict {
        let (figures, mut failures, mut is_misnamed) = (Figures::of(json), Vec::new(), false);
        let check = |condition @ Condition { figure, operator: (_, holds), bound, is_min_ap }: &Condition| {
            let found = figures.get(figure);
            let value = found.clone().unwrap_or_default();
            let passed = value.is_some_and(|value| holds(&value, bound));
            is_misnamed |= found.is_err();
            failures.extend((!passed).then(|| match found {
                Ok(Some(value)) if *is_min_ap => format!("AP is {value:.4}, below --min-ap {bound}"),
                Ok(Some(value)) => format!("{figure} is {value}, and {condition} is required"),
                Ok(None) => format!("{figure} could not be measured, and {condition} is required"),
                Err(problem) => problem,
            }));
            Checked { condition: condition.to_string(), figure: figure.clone(), value, passed }
        };
        let conditions = self.conditions.iter().map(check).collect();
        let classes: Vec<_> = unscored.classes.iter().collect();
        let parts = [
            (unscored.frames > 0).then(|| format!("{} frames", unscored.frames)),
            (!classes.is_empty()).then(|| listing("labelled classes", &classes)),
        ];
        for part in parts.into_iter().flatten().filter(|_| !self.allow_partial) {
            failures.push(format!("left unscored: {part}; --allow-partial accepts that"));
        }
        Verdict {
            passed: failures.is_empty(),
            conditions,
            unscored,
            allow_partial: self.allow_partial,
            failures,
            is_misnamed,
        }
    }
}

impl Verdict {
    pub(super) fn headline(&self) -> &'static str {
        if self.passed { "The gate passes" } else { "The gate fails" }
    }

    /// Each condition, and then each count of what went unscored, unless that is 0.
    pub(super) fn table(&self) -> Table {
        let verdict = |passed: bool| if passed { "passes" } else { "FAILS" };
        let row = |one: &Checked| {
            vec![one.condition.clone(), one.value.map_or("not measured".into(), number), verdict(one.passed).into()]
        };
        let counts =
            [("no unscored frames", self.unscored.frames), ("no unscored classes", self.unscored.classes.len())];
        let partial = counts.into_iter().filter(|(_, count)| *count > 0).map(|(what, count)| {
            vec![what.into(), count.to_string(), if self.allow_partial { "allowed" } else { verdict(false) }.into()]
        });
        Table::new(1, &["condition", "value", "verdict"], self.conditions.iter().map(row).chain(partial))
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n\n{}.", self.table(), self.headline())
    }
}
