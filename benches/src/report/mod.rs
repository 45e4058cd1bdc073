//! Writes measured figures into the performance page, between its markers.
//!
//! The figures are kept as JSON beside the charts, so that the summary and the ranking cover the suites of earlier runs too.

mod chart;
mod ranking;
mod summary;

use std::{collections::BTreeMap, fs, io::ErrorKind, path::Path};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::table::Table;
pub use ranking::ranking;

/// What one suite measured.
#[derive(Debug, Deserialize, Serialize)]
pub struct Section {
    /// The machine, the versions and the method, as a Markdown list with an item a line.
    pub setting: String,
    /// The label of the row of the first table to draw, up to its comma.
    pub charted: Option<String>,
    /// The figures.
    pub tables: Vec<Table>,
}

/// Replaces the section of `suite` in `page`, with its chart, the summary, the ranking and the settings. Figures and charts
/// go into the folder that is named as the page is.
pub fn publish(page: &Path, suite: &str, section: Section) -> Result<()> {
    let folder = page.with_extension("");
    let figures = folder.join("figures.json");
    let mut sections: BTreeMap<String, Section> = match fs::read(&figures) {
        Err(error) if error.kind() == ErrorKind::NotFound => BTreeMap::new(),
        read => {
            serde_json::from_slice(&read?).with_context(|| format!("cannot read {}", figures.display()))?
        }
    };
    fs::create_dir_all(&folder)?;

    let mut blocks = Vec::new();
    let charted = section.tables.first().and_then(|table| {
        Some((table, table.rows.iter().find(|row| Some(row.name()) == section.charted.as_deref())?))
    });
    if let Some((table, row)) = charted {
        fs::write(folder.join(format!("{suite}.svg")), chart::bars(table, row))?;
        let folder = folder.file_name().unwrap_or_default().display();
        blocks.push(format!("![{}: {}]({folder}/{suite}.svg)\n", table.title, row.label));
    }
    blocks.extend(section.tables.iter().map(|table| {
        if table.is_folded { fold(&table.title, &table.to_string()) } else { table.to_string() }
    }));
    sections.insert(suite.to_owned(), section);

    let mut text = fs::read_to_string(page).with_context(|| format!("cannot read {}", page.display()))?;
    fill(&mut text, suite, &blocks.join("\n"))?;
    fill(&mut text, "summary", &summary::summary(&sections))?;
    fill(&mut text, "ranking", &ranking(sections.values().flat_map(|section| &section.tables)))?;
    fill(&mut text, "setting", &settings(&sections))?;
    fs::write(figures, serde_json::to_string(&sections)? + "\n")?;
    Ok(fs::write(page, text)?)
}

/// Each item of the settings once, with the suites that it holds for unless that is all of them.
fn settings(sections: &BTreeMap<String, Section>) -> String {
    let mut items = BTreeMap::<(usize, &str), Vec<&str>>::new();
    for (suite, section) in sections {
        section.setting.lines().enumerate().for_each(|item| items.entry(item).or_default().push(suite));
    }
    let describe = |((_, item), suites): ((usize, &str), Vec<&str>)| {
        if suites.len() == sections.len() {
            format!("{item}\n")
        } else {
            format!("{item} For `{}`.\n", suites.join("`, `"))
        }
    };
    items.into_iter().map(describe).collect()
}

fn fill(page: &mut String, name: &str, content: &str) -> Result<()> {
    let (open, close) = (format!("<!-- begin {name} -->\n"), format!("<!-- end {name} -->"));
    let start = page.find(&open).with_context(|| format!("the page has no {}", open.trim()))? + open.len();
    let length = page[start..].find(&close).with_context(|| format!("the page has no {close}"))?;
    page.replace_range(start..start + length, &format!("\n{content}\n"));
    Ok(())
}

fn fold(summary: &str, content: &str) -> String {
    let content = content.strip_prefix(&format!("{summary}:\n\n")).unwrap_or(content);
    format!("<details><summary>{summary}</summary>\n\n{content}\n</details>\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::{Better, SUBJECT};

    fn section(setting: &str, peer: f64) -> Section {
        let mut table = Table::new("Rate", Better::More).ranked_as("rate");
        table.record("small", SUBJECT, 100.0);
        table.record("small", "peer", peer);
        Section { setting: setting.into(), charted: Some("small".into()), tables: vec![table] }
    }

    #[test]
    fn a_suite_replaces_its_own_section_and_the_ranking_keeps_the_others() {
        let folder = tempfile::tempdir().unwrap();
        let page = folder.path().join("page.md");
        let markers = ["summary", "ranking", "a", "b", "setting"]
            .map(|name| format!("Prose\n<!-- begin {name} -->\n<!-- end {name} -->\n"));
        fs::write(&page, markers.concat()).unwrap();
        for (suite, setting, peer) in [("a", "old", 11.0), ("b", "one", 25.0), ("a", "two", 50.0)] {
            publish(&page, suite, section(setting, peer)).unwrap();
        }
        assert!(publish(&page, "c", section("three", 1.0)).is_err());

        let text = fs::read_to_string(&page).unwrap();
        for kept in ["25.0 (4.00)", "50.0 (2.00)", "4.00, peer", "2.00, peer", "one For `b`.", "(page/a.svg)"]
        {
            assert!(text.contains(kept), "{kept} is not in {text}");
        }
        assert!(!text.contains("11.0") && text.matches("Prose").count() == 5, "{text}");
        assert!(folder.path().join("page/a.svg").is_file());
    }
}
