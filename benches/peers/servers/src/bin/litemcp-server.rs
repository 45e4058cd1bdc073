//! `echo` on litemcp.

use anyhow::{Context, ensure};
use clap::Parser;
use litemcp::prelude::*;
use mcpwire_benches::command_line::ServerArgs;

fn main() -> anyhow::Result<()> {
    let args = ServerArgs::parse();
    let address = args.http.context("litemcp has no stdio transport: pass --http")?;
    ensure!(args.tools == 0, "this server has only `echo`: leave out --tools");
    // `tool_parse` would encode and decode the arguments once more.
    let schema = zod::object().field("text", zod::string());
    let server =
        ServerBuilder::new("bench", "1.0.0")
            .tool_typed("echo", "Returns its text.", schema, |arguments| Ok(arguments["text"].clone()));
    Ok(server.bind(&address.to_string())?.serve()?)
}
