//! Runs a gateway on the measured core, with its upstream and the load on the other.

use std::{fs, net::SocketAddr, path::Path, time::Duration};

use anyhow::Result;
use serde_json::json;

use super::{
    Cores, Program, Workload,
    http::{Listening, Server, free_address},
};

/// The name of the server whose tools are called.
const UPSTREAM: &str = "up";
const PREFIX: &str = "up__";

/// What stands between the load and the upstream.
#[derive(Clone, Debug)]
pub enum Relay {
    /// Nothing: the load goes to the upstream itself.
    Direct,
    /// `mcpwire gateway`, with this many more HTTP upstreams that are listed and not called.
    Mcpwire(Program, usize),
    /// `mcpwire gateway` with the upstream as its child.
    McpwireToStdio(Program),
    /// nginx with upstream keep-alive, which reads no JSON.
    Nginx,
    /// The `mcp-proxy` crate's command.
    McpProxy(Program),
}

/// A running gateway whose answer has been checked.
#[derive(Debug)]
pub struct Gateway {
    /// The gateway, to put load on.
    pub server: Server,
    _upstream: Option<Listening>,
    _files: tempfile::TempDir,
}

impl Gateway {
    /// Starts `upstream` and `relay` for a run of about `length`.
    pub fn start(
        relay: &Relay,
        upstream: &Program,
        workload: &Workload,
        cores: Cores,
        length: Duration,
    ) -> Result<Self> {
        let (files, address) = (tempfile::tempdir()?, free_address()?);
        let file =
            files.path().join(if matches!(relay, Relay::McpProxy(_)) { "config.toml" } else { "config" });
        let behind = Listening::start(upstream, cores.other, length)?;
        let mcpwire = |program: &Program| {
            program.with(["gateway", "--http", &address.to_string(), "--config"]).with([&file])
        };
        let (config, program, path, prefix) = match relay {
            Relay::Direct => {
                let server = Server::behind(behind, "", workload, cores)?;
                return Ok(Self { server, _upstream: None, _files: files });
            }
            Relay::Mcpwire(program, others) => {
                let names = (0..*others).map(|index| format!("other{index}")).chain([UPSTREAM.to_owned()]);
                let servers: serde_json::Map<_, _> =
                    names.map(|name| (name, json!({ "url": behind.url() }))).collect();
                (json!({ "mcpServers": servers }).to_string(), mcpwire(program), "/mcp", PREFIX)
            }
            Relay::McpwireToStdio(program) => {
                let words = upstream.words.iter().map(|word| word.to_string_lossy().into_owned());
                let arguments: Vec<_> =
                    ["-c".to_owned(), cores.other.to_string()].into_iter().chain(words).collect();
                let servers = json!({ UPSTREAM: { "command": "taskset", "args": arguments } });
                (json!({ "mcpServers": servers }).to_string(), mcpwire(program), "/mcp", PREFIX)
            }
            Relay::Nginx => {
                let nginx = Program::installed("nginx").with(["-e", "stderr", "-c"]).with([&file]);
                (nginx_config(address, behind.address, files.path()), nginx, "/mcp", "")
            }
            Relay::McpProxy(program) => {
                (proxy_config(address, &behind.url()), program.with(["--config"]).with([&file]), "/", PREFIX)
            }
        };
        fs::write(&file, config)?;
        let server = Server::behind(
            Listening::at(address, path, &program, cores.measured, length)?,
            prefix,
            workload,
            cores,
        )?;
        if let Relay::Mcpwire(_, 1..) = relay {
            server.settle()?;
        }
        Ok(Self { server, _upstream: Some(behind), _files: files })
    }
}

/// One process, no log, and replies streamed through a large buffer instead of a temporary file.
fn nginx_config(address: SocketAddr, upstream: SocketAddr, folder: &Path) -> String {
    let folder = folder.display();
    let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path {folder};"))
        .concat();
    format!(
        "daemon off; master_process off; pid {folder}/pid; events {{ worker_connections 4096; }}
        http {{
            access_log off; keepalive_requests 1000000000; client_body_buffer_size 1m; {paths}
            upstream up {{ server {upstream}; keepalive 256; keepalive_requests 1000000000; }}
            server {{
                listen {address};
                location / {{
                    proxy_pass http://up; proxy_http_version 1.1;
                    proxy_set_header Connection \"\"; proxy_set_header Host $http_host;
                    proxy_buffering off; proxy_buffer_size 256k; proxy_buffers 4 256k;
                }}
            }}
        }}"
    )
}

fn proxy_config(address: SocketAddr, upstream: &str) -> String {
    let (host, port) = (address.ip(), address.port());
    format!(
        "[proxy]\nname = \"proxy\"\nseparator = \"__\"\n[proxy.listen]\nhost = \"{host}\"\nport = {port}\n\
         [[backends]]\nname = \"{UPSTREAM}\"\ntransport = \"http\"\nurl = \"{upstream}\"\n\
         [observability]\naudit = false\nlog_level = \"error\"\n"
    )
}
