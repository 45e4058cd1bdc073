//! What a handler that blocks costs the requests beside it.

use anyhow::Result;
use mcpwire_benches::{
    drivers::isolation::{call_over_http, ping_on_stdio},
    fixtures::BLOCKED,
    table::{Better, Table},
};

use crate::{Contender, Run};

const HANDLERS: [(&str, &str); 3] =
    [("`fn`", "block_plain"), ("`inline`", "block_inline"), ("`async fn`", "block_async")];

pub(crate) fn tables(run: &Run) -> Result<Vec<Table>> {
    let (cores, executables) = (run.args.cores, &run.args.executables);
    let mut tables = Vec::new();
    for (what, is_http) in [("a ping on stdio", false), ("a small call over HTTP", true)] {
        let mut table = Table::new(
            format!("ms for {what}, beside a handler that blocks for {BLOCKED:?}"),
            Better::Unrelated,
        );
        for (kind, tool) in HANDLERS.repeat(run.args.rounds.get()) {
            for contender in run.contenders(&[Contender::Mcpwire, Contender::Rmcp, Contender::Flymcprust]) {
                let program = match contender {
                    Contender::Mcpwire => executables.bench_server()?,
                    _ if tool == "block_inline" => continue,
                    _ => executables.peer(&format!("release/{}-server", contender.name()))?,
                };
                let program = program.with(["--blocking"]).on_both(cores);
                let measure = if is_http { call_over_http } else { ping_on_stdio };
                table.record(kind, contender.name(), measure(&program, tool, cores)?.as_secs_f64() * 1e3);
            }
        }
        tables.push(table);
    }
    Ok(tables)
}
