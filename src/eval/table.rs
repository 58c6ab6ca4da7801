//! A table of results, which the terminal and the report both show.

use std::fmt;

use comfy_table::{CellAlignment, ColumnConstraint, Width, presets};

use super::latency::Latency;
use super::precision::UNDEFINED;

/// On a terminal, a wider cell is wrapped, so that one long name cannot widen every row.
const WIDEST: u16 = 200;

pub(super) struct Table {
    pub heading: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// How many columns, from the left, hold names. The rest hold numbers.
    pub named: usize,
}

impl Table {
    pub fn new(named: usize, heading: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        Self {
            heading: heading.iter().map(|title| title.to_string()).collect(),
            rows: rows.into_iter().collect(),
            named,
        }
    }

    /// Removes the columns that say nothing in any row.
    pub fn without_blank_columns(mut self) -> Self {
        for column in (0..self.heading.len()).rev() {
            if self.rows.iter().all(|row| row[column] == BLANK) {
                self.named -= usize::from(column < self.named);
                self.rows.iter_mut().chain([&mut self.heading]).for_each(|row| drop(row.remove(column)));
            }
        }
        self
    }
}

pub(super) const BLANK: &str = "-";

/// A figure with three decimals, or a dash where there is none.
pub(super) fn figure(value: impl Into<Option<f64>>) -> String {
    value.into().filter(|value| *value != UNDEFINED).map_or(BLANK.into(), |value| format!("{value:.3}"))
}

/// Any number: a whole one as it is, and another with four decimals.
pub(super) fn number(value: f64) -> String {
    if value.fract() == 0.0 { value.to_string() } else { format!("{value:.4}") }
}

pub(super) fn milliseconds(value: Option<f64>) -> String {
    value.map_or(BLANK.into(), |value| format!("{value:.2}"))
}

/// One row for each side. Rows have no name where there is one side.
pub(super) fn by_side<T>(heading: &[&str], sides: &[Option<T>], cells: impl Fn(&T) -> Vec<String>) -> Option<Table> {
    let name = |side: usize| if sides.len() == 1 { BLANK } else { ["A", "B"][side] };
    let rows = sides
        .iter()
        .enumerate()
        .filter_map(|(side, one)| Some([vec![name(side).into()], cells(one.as_ref()?)].concat()));
    let mut table = Table::new(1, &[&[""], heading].concat(), rows);
    if sides.len() == 1 {
        table.named = 0;
        table.rows.iter_mut().chain([&mut table.heading]).for_each(|row| drop(row.remove(0)));
    }
    (!table.rows.is_empty()).then_some(table)
}

pub(super) fn latency_table(sides: &[Option<Latency>]) -> Option<Table> {
    by_side(&["p50 ms", "p99 ms", "mean ms"], sides, |one| {
        [one.p50, one.p99, one.mean].map(Some).map(milliseconds).into()
    })
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING);
        for row in [&self.heading].into_iter().chain(&self.rows) {
            table.add_row(row.iter().map(|cell| cell.replace(char::is_control, " ")));
        }
        for (at, column) in table.column_iter_mut().enumerate() {
            column.set_padding((0, 2)).set_constraint(ColumnConstraint::UpperBoundary(Width::Fixed(WIDEST)));
            column.set_cell_alignment(if at < self.named { CellAlignment::Left } else { CellAlignment::Right });
        }
        f.write_str(&table.trim_fmt())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_go_left_and_numbers_right_by_their_width_on_a_terminal() {
        let rows = [["行人", "0.500"], ["a\nb", "-"]].map(|row| row.map(String::from).into());
        assert_eq!(Table::new(1, &["class", "AP"], rows).to_string(), "class     AP\n行人   0.500\na b        -");
    }

    #[test]
    fn a_very_long_name_is_wrapped_whole() {
        let text = Table::new(1, &["class", "AP"], [vec!["x".repeat(70_000), "1".into()]]).to_string();
        assert_eq!(text.matches('x').count(), 70_000);
        assert!(text.lines().all(|line| line.len() < 300));
    }
}
