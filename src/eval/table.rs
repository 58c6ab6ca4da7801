//! A table of results, which the terminal and the report both show.

use std::fmt;

use super::precision::UNDEFINED;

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

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = || [&self.heading].into_iter().chain(&self.rows);
        // Wider cells push the row along, and pad no other.
        let width = |column: usize| all().map(|row| row[column].chars().count().min(120)).max().unwrap_or(0);
        let widths: Vec<usize> = (0..self.heading.len()).map(width).collect();
        let lines = all().map(|row| {
            let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
                let cell = cell.replace(char::is_control, " ");
                if column < self.named { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
            });
            cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
        });
        f.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}
