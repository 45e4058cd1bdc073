//! Every row by how far it is from its target, worst first.

use super::fold;
use crate::table::{Row, Table, Target, number};

/// The rows of the ranked tables as Markdown. Those that miss their targets, or that a peer wins, are in view.
pub fn ranking<'a>(tables: impl IntoIterator<Item = &'a Table>) -> String {
    let mut standings: Vec<_> = Standing::all(tables).collect();
    standings.sort_by(|a, b| a.margin().total_cmp(&b.margin()));
    let count = |counts: fn(&Standing) -> bool| standings.iter().filter(|each| counts(each)).count();
    let mut text = format!(
        "Rows: {}. With a target: {}. Missing it: {}. Won by a peer: {}.\n",
        standings.len(),
        count(|each| each.target.is_some()),
        count(|each| each.misses()),
        count(|each| each.is_beaten()),
    );
    let (behind, others): (Vec<_>, Vec<_>) =
        standings.iter().partition(|each| each.misses() || each.is_beaten());
    if !behind.is_empty() {
        text += &format!("\n{}", markdown(&behind));
    }
    if !others.is_empty() {
        text += &format!("\n{}", fold("The other rows", &markdown(&others)));
    }
    text
}

/// How one row of a ranked table did.
pub(super) struct Standing<'a> {
    table: &'a str,
    work: &'a str,
    /// The ratio to the best peer, and its name.
    peer: Option<(f64, &'a str)>,
    floor: Option<f64>,
    pub(super) target: Option<Target>,
}

impl<'a> Standing<'a> {
    pub(super) fn all(tables: impl IntoIterator<Item = &'a Table>) -> impl Iterator<Item = Self> {
        tables.into_iter().flat_map(|table| table.rows.iter().filter_map(move |row| Self::of(table, row)))
    }

    pub(super) fn of(table: &'a Table, row: &'a Row) -> Option<Self> {
        let peers = row.figures.iter().filter(|(name, _)| table.is_peer(name));
        let ratios = peers.filter_map(|(name, _)| Some((table.ratio(row, name)?, name.as_str())));
        let peer = ratios.min_by(|a, b| a.0.total_cmp(&b.0));
        let floor = table.floor.as_ref().and_then(|floor| table.ratio(row, floor));
        let standing =
            Self { table: table.ranked_as.as_ref()?, work: &row.label, peer, floor, target: row.target };
        (peer.is_some() || floor.is_some()).then_some(standing)
    }

    /// The share of its target that it reaches. A row without one is placed as a feature would be.
    fn margin(&self) -> f64 {
        let Target { peer, floor } = self.target.unwrap_or(Target::FEATURE);
        let share = |ratio: Option<f64>, wanted: Option<f64>| ratio.zip(wanted).map_or(0.0, |(a, b)| a / b);
        share(self.peer.map(|peer| peer.0), peer).max(share(self.floor, floor))
    }

    pub(super) fn misses(&self) -> bool {
        self.target.is_some() && self.margin() < 1.0
    }

    /// The cells of the ratios to the best peer and to the floor.
    pub(super) fn ratios(&self) -> String {
        let wins = if self.is_beaten() { " **wins**" } else { "" };
        let peer = self.peer.map(|(ratio, name)| format!("{}, {name}{wins}", number(ratio)));
        format!("{} | {}", peer.unwrap_or_default(), self.floor.map(number).unwrap_or_default())
    }

    fn is_beaten(&self) -> bool {
        self.peer.is_some_and(|(ratio, _)| ratio < 1.0)
    }
}

fn markdown(standings: &[&Standing]) -> String {
    let line = |standing: &&Standing| {
        let Standing { table, work, target, .. } = standing;
        let wanted = target.iter().flat_map(|target| [("peer", target.peer), ("floor", target.floor)]);
        let wanted: Vec<_> =
            wanted.filter_map(|(whom, ratio)| Some(format!("{} × {whom}", ratio?))).collect();
        let met = target.map_or("", |_| if standing.misses() { "no" } else { "yes" });
        format!("| {table} | {work} | {} | {} | {met} |\n", standing.ratios(), wanted.join(" or "))
    };
    let lines: String = standings.iter().map(line).collect();
    format!(
        "| Table | Work | To the best peer | To the floor | Target | Met |\n|---|---|---|--:|---|---|\n{lines}"
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::{Better, SUBJECT};

    #[test]
    fn the_worst_row_comes_first_and_either_ratio_meets_a_target() {
        let mut table = Table::new("Cost", Better::Less).with_floor("floor").ranked_as("t");
        for (work, peer, floor) in
            [("ahead", 30.0, 1.0), ("near", 11.0, 9.0), ("short", 15.0, 5.0), ("lost", 8.0, 1.0)]
        {
            for (column, cost) in
                [(SUBJECT, 10.0), ("mcpwire-variant", 1.0), ("slow", 99.0), ("quick", peer), ("floor", floor)]
            {
                table.record(work, column, cost);
            }
        }
        let text = ranking([&table.aiming(|_| Target::FEATURE)]);
        assert!(text.starts_with("Rows: 4. With a target: 4. Missing it: 2. Won by a peer: 1."), "{text}");
        let rows: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("| t | ")).collect();
        let expected = [
            "lost | 0.80, quick **wins** | 0.10 | 2 × peer or 0.85 × floor | no |",
            "short | 1.50, quick | 0.50 | 2 × peer or 0.85 × floor | no |",
            "near | 1.10, quick | 0.90 | 2 × peer or 0.85 × floor | yes |",
            "ahead | 3.00, quick | 0.10 | 2 × peer or 0.85 × floor | yes |",
        ];
        assert_eq!(rows, expected);
    }
}
