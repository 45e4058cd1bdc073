//! Tables of medians: a row for each piece of work, and a column for each contender.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The contender that the others are compared with. One whose name only begins so is a variant of it.
pub const SUBJECT: &str = "mcpwire";

/// Which way a table's figures are better.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Better {
    /// They are rates.
    More,
    /// They are costs.
    Less,
    /// They are costs, and the columns do not compete.
    Unrelated,
}

/// How many times better than others [`SUBJECT`] should do. Reaching either ratio is enough.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Target {
    /// Against the best peer.
    pub peer: Option<f64>,
    /// Against the floor.
    pub floor: Option<f64>,
}

impl Target {
    /// That of any feature of a server, a client or the gateway.
    pub const FEATURE: Self = Self { peer: Some(2.0), floor: Some(0.85) };

    /// A lead over the best peer.
    pub const fn lead(times: f64) -> Self {
        Self { peer: Some(times), floor: None }
    }
}

/// Beside a figure stands how many times better [`SUBJECT`] did.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Table {
    /// What the figures are.
    pub title: String,
    /// Which way they are better.
    pub better: Better,
    /// The column that does no more than move the bytes.
    pub floor: Option<String>,
    /// Its short name in the ranking. A table without one is not ranked.
    pub ranked_as: Option<String>,
    /// Whether a page hides it until the reader asks.
    pub is_folded: bool,
    /// The rows, in the order of their first figures.
    pub rows: Vec<Row>,
}

/// One piece of work.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Row {
    /// Its name, and perhaps its size after a comma.
    pub label: String,
    /// What it should reach.
    pub target: Option<Target>,
    /// The median of each contender's runs.
    pub figures: Vec<(String, f64)>,
    /// The runs behind each of those figures, round by round.
    #[serde(default)]
    runs: Vec<Vec<f64>>,
}

impl Row {
    /// The label without the size.
    pub fn name(&self) -> &str {
        self.label.split(',').next().unwrap_or_default()
    }

    /// The figure in a column.
    pub fn figure(&self, column: &str) -> Option<f64> {
        self.figures.iter().find(|(name, _)| name == column).map(|&(_, figure)| figure)
    }

    /// Drops the other columns.
    pub fn keep_columns(&mut self, keeps: impl Fn(&str) -> bool) {
        let mut kept = self.figures.iter().map(|(name, _)| keeps(name));
        self.runs.retain(|_| kept.next().unwrap_or_default());
        self.figures.retain(|(name, _)| keeps(name));
    }

    /// The figure in a column as text. From three runs on, half the distance between their quartiles follows.
    pub(crate) fn cell(&self, column: &str) -> Option<String> {
        let runs = self.runs(column)?;
        let [low, median, high] = quartiles(runs.to_vec());
        let spread =
            (runs.len() >= 3 && median > 0.0).then(|| format!(" ±{:.0}%", 50.0 * (high - low) / median));
        Some(number(median) + &spread.unwrap_or_default())
    }

    fn runs(&self, column: &str) -> Option<&[f64]> {
        let at = self.figures.iter().position(|(name, _)| name == column)?;
        Some(self.runs.get(at).map_or(std::slice::from_ref(&self.figures[at].1), Vec::as_slice))
    }
}

impl Table {
    /// A table with no rows.
    pub fn new(title: impl Into<String>, better: Better) -> Self {
        Self { title: title.into(), better, floor: None, ranked_as: None, is_folded: false, rows: Vec::new() }
    }

    /// Names the floor's column.
    pub fn with_floor(self, column: &str) -> Self {
        Self { floor: Some(column.to_owned()), ..self }
    }

    /// Enters its rows in the ranking.
    pub fn ranked_as(self, name: &str) -> Self {
        Self { ranked_as: Some(name.to_owned()), ..self }
    }

    /// Has a page hide it until the reader asks.
    pub fn folded(self) -> Self {
        Self { is_folded: true, ..self }
    }

    /// Gives each row the target for its name.
    pub fn aiming(mut self, target: impl Fn(&str) -> Target) -> Self {
        self.rows.iter_mut().for_each(|row| row.target = Some(target(row.name())));
        self
    }

    /// Adds one run's `figure` to its cell.
    pub fn record(&mut self, label: &str, column: &str, figure: f64) {
        let at = self.rows.iter().position(|row| row.label == label).unwrap_or_else(|| {
            self.rows.push(Row {
                label: label.to_owned(),
                target: None,
                figures: Vec::new(),
                runs: Vec::new(),
            });
            self.rows.len() - 1
        });
        let Row { figures, runs, .. } = &mut self.rows[at];
        let at = figures.iter().position(|(name, _)| name == column).unwrap_or_else(|| {
            figures.push((column.to_owned(), figure));
            runs.push(Vec::new());
            figures.len() - 1
        });
        runs[at].push(figure);
        figures[at].1 = quartiles(runs[at].clone())[1];
    }

    /// The columns, in the order of their first figures.
    pub fn columns(&self) -> Vec<&str> {
        let mut columns = Vec::new();
        for (name, _) in self.rows.iter().flat_map(|row| &row.figures) {
            if !columns.contains(&name.as_str()) {
                columns.push(name.as_str());
            }
        }
        columns
    }

    /// Whether a column is another implementation's.
    pub fn is_peer(&self, column: &str) -> bool {
        !column.starts_with(SUBJECT) && self.floor.as_deref() != Some(column)
    }

    /// How many times better [`SUBJECT`] did than another column. It is the median over the rounds, since a machine
    /// whose speed changes between rounds can put two contenders' own medians in different spells.
    pub fn ratio(&self, row: &Row, column: &str) -> Option<f64> {
        let (subject, other) = (row.runs(SUBJECT)?, row.runs(column).filter(|_| column != SUBJECT)?);
        let median =
            |over: &[f64], under: &[f64]| quartiles(over.iter().zip(under).map(|(a, b)| a / b).collect())[1];
        match self.better {
            Better::More => Some(median(subject, other)),
            Better::Less => Some(median(other, subject)),
            Better::Unrelated => None,
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns = self.columns();
        writeln!(
            f,
            "{}:\n\n| | {} |\n|---|{}",
            self.title,
            columns.join(" | "),
            "--:|".repeat(columns.len())
        )?;
        for row in &self.rows {
            write!(f, "| {} |", row.label)?;
            for column in &columns {
                match (row.cell(column), self.ratio(row, column)) {
                    (Some(figure), Some(ratio)) => write!(f, " {figure} ({}) |", number(ratio))?,
                    (Some(figure), None) => write!(f, " {figure} |")?,
                    (None, _) => write!(f, " |")?,
                }
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

/// With fewer than five runs, the outer two are the extremes.
fn quartiles(mut runs: Vec<f64>) -> [f64; 3] {
    runs.sort_by(f64::total_cmp);
    let (last, outer) = (runs.len() - 1, (runs.len() - 1) / 4);
    [runs[outer], runs[last / 2].midpoint(runs[runs.len() / 2]), runs[last - outer]]
}

/// A row's label, for work on so many bytes.
pub fn label(name: &str, bytes: usize) -> String {
    match bytes {
        ..1000 => format!("{name}, {bytes} B"),
        1000..999_500 => format!("{name}, {} kB", (bytes + 500) / 1000),
        _ => format!("{name}, {:.1} MB", bytes as f64 / 1e6),
    }
}

/// At least three significant digits, with commas between thousands.
pub(crate) fn number(figure: f64) -> String {
    match figure {
        0.0 => "0".to_owned(),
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
    fn the_columns_that_are_kept_keep_their_own_runs() {
        let mut table = Table::new("T", Better::Less);
        for factor in [0.9, 1.0, 1.1] {
            for (column, figure) in [(SUBJECT, 10.0), ("dropped", 20.0), ("peer", 30.0)] {
                table.record("work", column, figure * factor);
            }
        }
        table.rows[0].keep_columns(|name| name != "dropped");
        assert!(table.to_string().ends_with("| work | 10.0 ±10% | 30.0 ±10% (3.00) |\n"), "{table}");
    }

    #[test]
    fn shows_medians_with_their_spread_and_the_subjects_advantage() {
        for (better, cells) in [
            (Better::More, "2,000 ±25% | 500 ±25% (4.00)"),
            (Better::Less, "2,000 ±25% | 500 ±25% (0.25)"),
            (Better::Unrelated, "2,000 ±25% | 500 ±25%"),
        ] {
            let mut table = Table::new("T", better);
            for figure in [9e3, 1.5e3, 2e3, 1.0, 2.5e3] {
                table.record("work", SUBJECT, figure);
                table.record("work", "peer", figure / 4.0);
            }
            assert_eq!(
                table.to_string(),
                format!("T:\n\n| | mcpwire | peer |\n|---|--:|--:|\n| work | {cells} |\n")
            );
        }
    }
}
