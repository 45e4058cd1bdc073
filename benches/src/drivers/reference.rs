//! Records replies of the MCP project's reference servers, as inputs that nothing here was tuned to.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Program, stdio};

/// The packages, in the scope `@modelcontextprotocol`.
pub const SERVERS: [&str; 2] = ["server-everything", "server-filesystem"];

/// Asks the servers in `scope`, a folder of npm's, and writes each reply into `folder` as it came.
pub fn record(scope: &Path, folder: &Path, core: usize) -> Result<()> {
    let scope = scope
        .canonicalize()
        .with_context(|| format!("{} is missing: `benches/run --build` installs it", scope.display()))?;
    let call = |tool, arguments| ("tools/call", json!({"name": tool, "arguments": arguments}));
    let everything = vec![
        ("everything-list", ("tools/list", json!({}))),
        ("everything-weather", call("get-structured-content", json!({"location": "Chicago"}))),
    ];
    let filesystem = vec![
        (
            "filesystem-read",
            call("read_text_file", json!({"path": scope.join("server-filesystem/dist/index.js")})),
        ),
        ("filesystem-tree", call("directory_tree", json!({"path": scope.join("sdk/dist/esm")}))),
    ];
    let sessions = [("stdio".as_ref(), everything), (scope.as_path(), filesystem)];
    for (server, (argument, requests)) in SERVERS.into_iter().zip(sessions) {
        let node =
            Program::installed("node").with([scope.join(server).join("dist/index.js").as_path(), argument]);
        let mut process = node.start(core, Duration::ZERO)?;
        stdio::shake_hands(&mut process).context(server)?;
        for (id, (name, (method, params))) in (1..).zip(requests) {
            let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
            let lines = stdio::ask(&mut process, &format!("{request}\n"))?;
            let reply = lines.lines().last().unwrap_or_default();
            let result = &serde_json::from_str::<Value>(reply)?["result"];
            ensure!(result.is_object() && result["isError"] != true, "{name} failed: {reply:.400}");
            fs::write(folder.join(name), reply)?;
        }
    }
    Ok(())
}
