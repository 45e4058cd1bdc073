//! Runs the parser benchmark, and judges each of mcpwire's vector back ends by its figures.

use std::{ffi::OsString, time::Duration};

use anyhow::Result;
use mcpwire_benches::{
    inputs::{self, USUAL},
    table::{SUBJECT, Table, Target},
};

use crate::Run;

const RELEASE: &str = "release/parsers";
const MEAN: &str = "Geometric mean of the wide inputs";

pub(crate) fn tables(run: &Run) -> Result<Vec<Table>> {
    let Some([all, mut ratios]) = measure(run, RELEASE)? else { return Ok(Vec::new()) };
    let ours = keeping(
        &all,
        "Nanoseconds on mcpwire's other back ends, in 16 kB chunks, at the baseline, and for a whole call",
        |name| name.starts_with(SUBJECT),
    );
    let mut tables = vec![
        with_targets(against_libraries(&all, SUBJECT, "Nanoseconds for a message").ranked_as("Parsing")),
        ours.folded(),
    ];
    // Where AVX2 is the best that the CPU has, the first table is its own.
    if all.columns().contains(&"mcpwire-avx2") {
        let avx2 = against_libraries(&all, "mcpwire-avx2", "Nanoseconds with mcpwire held to AVX2");
        tables.push(avx2.ranked_as("Parsing, AVX2").aiming(|_| Target::lead(1.0)).folded());
    }
    if run.args.workloads.is_empty() {
        for (set, title, ranked_as) in [
            ("traffic", "Nanoseconds for everyday messages and for numbers", "Parsing, everyday"),
            ("held-out", "Nanoseconds for others, on which mcpwire is not tuned", "Parsing, held out"),
        ] {
            let [all, more] = time(run, RELEASE, [format!("--sets={set}").into()])?;
            tables.push(with_targets(against_libraries(&all, SUBJECT, title).ranked_as(ranked_as)).folded());
            ratios.rows.extend(more.rows);
        }
    }
    tables.push(ratios.folded());
    Ok(tables)
}

pub(crate) fn native_tables(run: &Run) -> Result<Vec<Table>> {
    let table = |[all, _]: [Table; 2]| {
        against_libraries(&all, SUBJECT, "Nanoseconds with everything built for this CPU")
    };
    let table = measure(run, "native/parsers")?.map(table);
    Ok(table.map(|table| with_targets(table.ranked_as("Parsing, native")).folded()).into_iter().collect())
}

fn with_targets(mut table: Table) -> Table {
    for row in &mut table.rows {
        let bytes =
            row.label.strip_suffix(" B").and_then(|label| label.rsplit(' ').next()?.parse::<u32>().ok());
        row.target = Some(Target::lead(match bytes {
            _ if ["rows", "code", MEAN].contains(&row.name()) => 2.0,
            Some(..500) => 1.3,
            _ => 1.0,
        }));
    }
    table
}

/// The times and the ratios on the selected shapes, or `None` if the selection has nothing to parse.
fn measure(run: &Run, path: &str) -> Result<Option<[Table; 2]>> {
    let args = &run.args;
    let mut shapes = inputs::shapes();
    shapes.extend(inputs::replies(run.replies.path())?);
    shapes.retain(|shape| run.workloads.iter().any(|workload| workload.name == shape.name));
    if shapes.is_empty() || !args.contenders.is_empty() {
        return Ok(None);
    }
    let names = shapes.iter().map(|shape| format!("--shapes={}", shape.name).into());
    let sources = ["--sets=shared".into(), "--replies".into(), run.replies.path().into()];
    let [mut times, ratios] = time(run, path, names.chain(sources))?;
    if args.workloads.is_empty() {
        add_mean(&mut times);
    }
    Ok(Some([times, ratios]))
}

fn time(run: &Run, path: &str, selection: impl IntoIterator<Item = OsString>) -> Result<[Table; 2]> {
    let args = &run.args;
    let rounds = (args.length / 3).as_millis().max(1);
    let program = args
        .executables
        .peer(path)?
        .with(["--json".to_owned(), format!("--rounds={rounds}")])
        .with(selection);
    let printed = program.output_within(args.cores.measured, Duration::from_secs(60) + 400 * args.length)?;
    Ok(serde_json::from_str(&printed)?)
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
    table.rows.iter_mut().for_each(|row| row.keep_columns(&keeps));
    table
}
