//! Runs the parser benchmark, and judges each of mcpwire's vector back ends by its figures.

use std::time::Duration;

use anyhow::Result;
use mcpwire_benches::{
    inputs::{self, USUAL},
    table::{SUBJECT, Table, Target},
};

use crate::Run;

const MEAN: &str = "Geometric mean of the wide inputs";

pub(crate) fn tables(run: &Run) -> Result<Vec<Table>> {
    let Some(all) = measure(run, "release/parsers")? else { return Ok(Vec::new()) };
    let ours = keeping(&all, "Nanoseconds on mcpwire's other back ends, and for a whole call", |name| {
        name.starts_with(SUBJECT)
    });
    let mut tables = vec![
        against_libraries(&all, SUBJECT, "Nanoseconds for a message").ranked_as("Parsing").aiming(target),
        ours.folded(),
    ];
    // Where AVX2 is the best that the CPU has, the first table is its own.
    if all.columns().contains(&"mcpwire-avx2") {
        let avx2 = against_libraries(&all, "mcpwire-avx2", "Nanoseconds with mcpwire held to AVX2");
        tables.push(avx2.ranked_as("Parsing, AVX2").aiming(|_| Target::lead(1.0)).folded());
    }
    Ok(tables)
}

pub(crate) fn native_tables(run: &Run) -> Result<Vec<Table>> {
    let table = |all| against_libraries(&all, SUBJECT, "Nanoseconds with everything built for this CPU");
    let table = measure(run, "native/parsers")?.map(table);
    Ok(table.map(|table| table.ranked_as("Parsing, native").aiming(target).folded()).into_iter().collect())
}

fn target(row: &str) -> Target {
    Target::lead(if ["rows", "code", MEAN].contains(&row) { 2.0 } else { 1.0 })
}

/// Every contender on the selected shapes, or `None` if the selection has nothing to parse.
fn measure(run: &Run, path: &str) -> Result<Option<Table>> {
    let args = &run.args;
    let mut shapes = inputs::shapes();
    shapes.extend(inputs::replies(run.replies.path())?);
    shapes.retain(|shape| run.workloads.iter().any(|workload| workload.name == shape.name));
    if shapes.is_empty() || !args.contenders.is_empty() {
        return Ok(None);
    }
    let millis = (args.length / 20).as_millis().max(1);
    let program = args
        .executables
        .peer(path)?
        .with(["--json".to_owned(), format!("--millis={millis}")])
        .with(shapes.iter().map(|shape| format!("--shapes={}", shape.name)))
        .with(["--replies".as_ref(), run.replies.path()]);
    let printed = program.output_within(args.cores.measured, Duration::from_secs(60) + 200 * args.length)?;
    let [mut table]: [Table; 1] = serde_json::from_str(&printed)?;
    if args.workloads.is_empty() {
        add_mean(&mut table);
    }
    Ok(Some(table))
}

fn add_mean(table: &mut Table) {
    let wide: Vec<_> = table.rows.iter().filter(|row| !USUAL.contains(&row.name())).collect();
    let mean = |column: &str| {
        let logarithms = wide.iter().map(|row| row.figure(column).map(f64::ln)).sum::<Option<f64>>()?;
        Some((column.to_owned(), (logarithms / wide.len() as f64).exp()))
    };
    let means: Vec<_> = table.columns().into_iter().filter_map(mean).collect();
    means.into_iter().for_each(|(column, mean)| table.record(MEAN, &column, mean));
}

/// One of mcpwire's columns, as the subject, beside those that are not mcpwire's.
fn against_libraries(all: &Table, ours: &str, title: &str) -> Table {
    let mut table = keeping(all, title, |name| name == ours || !name.starts_with(SUBJECT));
    let cells = table.rows.iter_mut().flat_map(|row| &mut row.figures);
    cells.filter(|(name, _)| name == ours).for_each(|(name, _)| SUBJECT.clone_into(name));
    table
}

fn keeping(all: &Table, title: &str, keeps: impl Fn(&str) -> bool) -> Table {
    let mut table = Table { title: title.to_owned(), ..all.clone() };
    table.rows.iter_mut().for_each(|row| row.figures.retain(|(name, _)| keeps(name)));
    table
}
