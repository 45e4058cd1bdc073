//! A row of a table as an SVG bar chart.

use crate::table::{Better, Row, SUBJECT, Table, number};

/// A bar for each contender, best first. It has no background, and colours that show on white and on black.
pub(super) fn bars(table: &Table, row: &Row) -> String {
    let mut figures = row.figures.clone();
    figures
        .sort_by(|a, b| if table.better == Better::More { b.1.total_cmp(&a.1) } else { a.1.total_cmp(&b.1) });
    let largest = figures.iter().map(|&(_, figure)| figure).fold(f64::MIN_POSITIVE, f64::max);
    let (height, title, label) = (34 + PITCH * figures.len(), escape(&table.title), escape(&row.label));
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{height}" viewBox="0 0 640 {height}">
<g font-family="sans-serif" font-size="13" fill="{INK}">
<text x="4" y="16" font-weight="bold">{title}: {label}</text>
"#
    );
    for (at, (name, figure)) in figures.iter().enumerate() {
        let colour = if name == SUBJECT {
            OURS
        } else if table.is_peer(name) {
            PEER
        } else {
            INK
        };
        let (top, width) = (30 + PITCH * at, (figure / largest * 440.0).max(1.0));
        let (line, end, name, figure) = (top + 13, 126.0 + width, escape(name), number(*figure));
        svg += &format!(
            r#"<text x="112" y="{line}" text-anchor="end">{name}</text>
<rect x="120" y="{top}" width="{width:.1}" height="16" fill="{colour}"/>
<text x="{end:.1}" y="{line}">{figure}</text>
"#
        );
    }
    svg + "</g>\n</svg>\n"
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

const PITCH: usize = 22;
const INK: &str = "#767d86";
const OURS: &str = "#e8710a";
const PEER: &str = "#3b82d6";
