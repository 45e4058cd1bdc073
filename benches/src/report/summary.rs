//! The table that opens the page: each interface on a small and on a large message.

use std::collections::BTreeMap;

use super::{Section, ranking::Standing};
use crate::table::SUBJECT;

/// An interface whose suites have not been run is left out.
pub(super) fn summary(sections: &BTreeMap<String, Section>) -> String {
    let mut text =
        "| Interface | Work | mcpwire | To the best peer | To the floor | [Targets missed](#targets) |\n\
                    |---|---|--:|---|--:|--:|\n"
            .to_owned();
    for Interface { link, suites, unit, large } in INTERFACES {
        let Some(table) = sections.get(suites[0]).and_then(|section| section.tables.first()) else {
            continue;
        };
        let tables =
            suites.iter().filter_map(|&suite| sections.get(suite)).flat_map(|section| &section.tables);
        let aimed: Vec<_> = Standing::all(tables).filter(|each| each.target.is_some()).collect();
        let missed = format!("{} of {}", aimed.iter().filter(|each| each.misses()).count(), aimed.len());
        for (name, link, missed) in [("small", link, &*missed), (large, "", "")] {
            let Some(row) = table.rows.iter().find(|row| row.name() == name) else { continue };
            let Some((figure, standing)) = row.cell(SUBJECT).zip(Standing::of(table, row)) else { continue };
            let (figure, spread) = figure.split_at(figure.find(' ').unwrap_or(figure.len()));
            let (work, ratios) = (&row.label, standing.ratios());
            text += &format!("| {link} | {work} | {figure} {unit}{spread} | {ratios} | {missed} |\n");
        }
    }
    text
}

struct Interface {
    /// Its name, linked to its part of the page.
    link: &'static str,
    /// The suites whose targets count. The figures are from the first table of the first.
    suites: &'static [&'static str],
    unit: &'static str,
    /// The row that is shown beside `small`.
    large: &'static str,
}

/// Another project's server wrote it.
const RECORDED: &str = "filesystem-read";

const INTERFACES: [Interface; 6] = [
    Interface {
        link: "[Parsing](#parsing)",
        suites: &["parsers", "parsers-native"],
        unit: "ns",
        large: RECORDED,
    },
    Interface {
        link: "[Server, stdio](#stdio)",
        suites: &["stdio", "round-trip"],
        unit: "calls/s",
        large: RECORDED,
    },
    Interface { link: "[Server, HTTP](#http)", suites: &["http"], unit: "calls/s", large: RECORDED },
    Interface { link: "[Client](#clients)", suites: &["clients"], unit: "µs of CPU", large: RECORDED },
    Interface { link: "[Gateway](#gateway)", suites: &["gateways"], unit: "µs of CPU", large: RECORDED },
    Interface {
        link: "[nginx module](#the-nginx-module)",
        suites: &["nginx"],
        unit: "µs of CPU",
        large: "blob",
    },
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::{Better, Table, Target};

    #[test]
    fn an_interface_has_two_rows_and_counts_the_targets_of_all_its_suites() {
        let section = |peer| {
            let mut table = Table::new("Rate", Better::More).with_floor("floor").ranked_as("t");
            for work in ["small, 1 B", "other", "filesystem-read, 9 kB"].repeat(3) {
                for (column, rate) in [(SUBJECT, 100.0), ("floor", 400.0), ("peer", peer)] {
                    table.record(work, column, rate);
                }
            }
            Section { setting: String::new(), charted: None, tables: vec![table.aiming(|_| Target::FEATURE)] }
        };
        let sections = [("stdio".to_owned(), section(25.0)), ("round-trip".to_owned(), section(80.0))];
        let expected = [
            "| [Server, stdio](#stdio) | small, 1 B | 100 calls/s ±0% | 4.00, peer | 0.25 | 3 of 6 |",
            "|  | filesystem-read, 9 kB | 100 calls/s ±0% | 4.00, peer | 0.25 |  |",
        ];
        assert_eq!(summary(&sections.into()).lines().skip(2).collect::<Vec<_>>(), expected);
    }
}
