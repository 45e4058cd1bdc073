//! Markdown tables of each contender's best figures.

use std::fmt;

/// The contender that the others are compared with.
pub const SUBJECT: &str = "mcpwire";

/// A column's heading, and which way is better.
#[derive(Clone, Debug)]
pub enum Column {
    /// More is better.
    Rate(String),
    /// Less is better.
    Cost(String),
    /// Less is better, and a ratio would mean nothing.
    Count(String),
}

/// A row per contender. Beside a figure stands how many times better [`SUBJECT`] did.
#[derive(Debug)]
pub struct Table {
    title: String,
    columns: Vec<Column>,
    rows: Vec<(&'static str, Vec<Option<f64>>)>,
}

impl Table {
    /// A table with no rows.
    pub fn new(title: impl Into<String>, columns: Vec<Column>) -> Self {
        Self { title: title.into(), columns, rows: Vec::new() }
    }

    /// Keeps `figure` if it is the contender's best so far in that column.
    pub fn record(&mut self, contender: &'static str, column: usize, figure: f64) {
        let row = self.row(contender).unwrap_or_else(|| {
            self.rows.push((contender, vec![None; self.columns.len()]));
            self.rows.len() - 1
        });
        let best = self.rows[row].1[column].get_or_insert(figure);
        *best = match self.columns[column] {
            Column::Rate(_) => best.max(figure),
            Column::Cost(_) | Column::Count(_) => best.min(figure),
        };
    }

    fn row(&self, contender: &str) -> Option<usize> {
        self.rows.iter().position(|(name, _)| *name == contender)
    }

    fn cell(&self, row: usize, column: usize) -> Option<String> {
        let figure = self.rows[row].1[column]?;
        let subject = self.row(SUBJECT).filter(|&at| at != row).and_then(|at| self.rows[at].1[column]);
        Some(match (&self.columns[column], subject) {
            (Column::Count(_), _) => format!("{figure:.0}"),
            (_, None) => number(figure),
            (Column::Rate(_), Some(subject)) => format!("{} ({:.2}x)", number(figure), subject / figure),
            (Column::Cost(_), Some(subject)) => format!("{} ({:.2}x)", number(figure), figure / subject),
        })
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "### {}\n\n| |", self.title)?;
        for Column::Rate(heading) | Column::Cost(heading) | Column::Count(heading) in &self.columns {
            write!(f, " {heading} |")?;
        }
        writeln!(f, "\n|---|{}", "--:|".repeat(self.columns.len()))?;
        for (row, (name, _)) in self.rows.iter().enumerate() {
            write!(f, "| {name} |")?;
            for column in 0..self.columns.len() {
                write!(f, " {} |", self.cell(row, column).unwrap_or_default())?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

/// At least three significant digits, with commas between thousands.
fn number(figure: f64) -> String {
    match figure {
        ..10.0 => format!("{figure:.2}"),
        ..100.0 => format!("{figure:.1}"),
        _ => {
            let mut digits = format!("{figure:.0}");
            for at in (1..digits.len().saturating_sub(2)).rev().step_by(3) {
                digits.insert(at, ',');
            }
            digits
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shows_the_best_figures_and_the_subjects_advantage() {
        let mut table = Table::new("T", vec![Column::Rate("Calls/s".into()), Column::Cost("µs".into())]);
        for (name, rate, cost) in [(SUBJECT, 1e6, 2.0), ("peer", 25e4, 30.0), (SUBJECT, 9e5, 1.5)] {
            table.record(name, 0, rate);
            table.record(name, 1, cost);
        }
        let rows = "| mcpwire | 1,000,000 | 1.50 |\n| peer | 250,000 (4.00x) | 30.0 (20.00x) |\n";
        assert_eq!(table.to_string(), format!("### T\n\n| | Calls/s | µs |\n|---|--:|--:|\n{rows}"));
    }
}
