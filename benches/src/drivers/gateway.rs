//! Runs a gateway on the measured core, with its upstream and the load on the other.

use std::{fs, net::SocketAddr, path::Path, time::Duration};

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::{
    Cores, Era, Program, Workload,
    http::{Caller, Listening, Server, free_address},
};

/// The name of the server whose tools are called.
const UPSTREAM: &str = "up";
const PREFIX: &str = "up__";
/// What a guarded gateway sends to the upstream, from its config or as the caller's secret.
const SECRET: &str = "0123456789abcdef0123456789abcdef01234567";

/// What stands between the load and the upstream.
#[derive(Clone, Debug)]
pub enum Relay {
    /// Nothing: the load goes to the upstream itself.
    Direct,
    /// `mcpwire gateway`.
    Mcpwire(Program, Features),
    /// The program `bare-relay`, which validates and splices both messages and does nothing else.
    Bare(Program),
    /// nginx with upstream keep-alive, which reads no JSON.
    Nginx {
        /// Whether it writes its default access log to a file.
        logs: bool,
    },
    /// The same nginx without a log, and with more directives.
    NginxWith(Directives),
    /// The `mcp-proxy` crate's command.
    McpProxy(Program),
}

/// How `mcpwire gateway` is set up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Features {
    /// How many more HTTP upstreams are listed and not called.
    pub others: usize,
    /// The upstream is the gateway's child.
    pub child: bool,
    /// The gateway speaks a legacy revision to the upstream.
    pub legacy_upstream: bool,
    /// Callers need an API key, a policy decides about each call, and metrics are served.
    pub guarded: bool,
    /// Beyond [`Features::guarded`], a rule has a `where`, and the upstream gets each caller's secret.
    pub personal: bool,
    /// The audit log is written to a file.
    pub audited: bool,
    /// Its `--max-in-flight-total`, if not the default.
    pub slots: Option<usize>,
}

/// What is added to nginx's configuration, at three of its levels.
#[derive(Clone, Debug, Default)]
pub struct Directives {
    /// At the top.
    pub main: String,
    /// In the server.
    pub server: String,
    /// In the location that proxies.
    pub location: String,
}

/// A running gateway whose answer has been checked.
#[derive(Debug)]
pub struct Gateway {
    /// The gateway, to put load on.
    pub server: Server,
    /// The API key of another principal, if it is guarded.
    pub other_key: Option<String>,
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
        let [mut token, mut other_key] = [None, None];
        let (config, program, path, prefix) = match relay {
            Relay::Direct => {
                let server = Server::behind(behind, Caller::default(), workload, cores)?;
                return Ok(Self { server, other_key, _upstream: None, _files: files });
            }
            Relay::Mcpwire(command, features) => {
                let mut program =
                    command.with(["gateway", "--http", &address.to_string(), "--config"]).with([&file]);
                program = program.with(features.slots.map(|slots| format!("--max-in-flight-total={slots}")));
                if features.guarded {
                    let store = ["--store".into(), files.path().join("keys.db")];
                    for (name, key) in [("first", &mut token), ("second", &mut other_key)] {
                        let create = command.with(["keys", "create", name, "--scope", "tools"]).with(&store);
                        *key = Some(create.output(cores.other)?.trim().to_owned());
                    }
                    if features.personal {
                        let key = ["--secrets-key".into(), files.path().join("secrets.key")];
                        fs::write(&key[1], "k".repeat(32))?;
                        let set = command
                            .with(["secrets", "set", "TOKEN", "--principal", "first"])
                            .with(&store)
                            .with(&key);
                        // `Program` has no input to give it.
                        let piped = Program::installed("sh").with(["-c", r#"echo "$0" | "$@""#, SECRET]);
                        piped.with(&set.words).output(cores.other)?;
                        program = program.with(&key);
                    }
                    program = program.with(["--auth", "keys", "--admin", "127.0.0.1:0"]).with(&store);
                }
                let entry = match features.child {
                    true => child_entry(upstream, cores),
                    false => json!({ "url": behind.url() }),
                };
                (mcpwire_config(entry, *features).to_string(), program, "/mcp", PREFIX)
            }
            Relay::Bare(program) => {
                let addresses = [format!("--http={address}"), format!("--upstream={}", behind.address)];
                (String::new(), program.with(addresses), "/mcp", "")
            }
            Relay::Nginx { .. } | Relay::NginxWith(_) => {
                let nginx = Program::installed("nginx").with(["-e", "stderr", "-c"]).with([&file]);
                (nginx_config(address, behind.address, files.path(), relay), nginx, "/mcp", "")
            }
            Relay::McpProxy(program) => {
                (proxy_config(address, &behind.url()), program.with(["--config"]).with([&file]), "/", PREFIX)
            }
        };
        fs::write(&file, config)?;
        let listening = Listening::at(address, path, &program, cores.measured, length)?;
        let server = Server::behind(listening, Caller { token, prefix, session: None }, workload, cores)?;
        if let Relay::Mcpwire(_, Features { others: 1.., .. }) = relay {
            server.settle()?;
        }
        Ok(Self { server, other_key, _upstream: Some(behind), _files: files })
    }
}

fn child_entry(upstream: &Program, cores: Cores) -> Value {
    let words = upstream.words.iter().map(|word| word.to_string_lossy().into_owned());
    let arguments: Vec<_> = ["-c".to_owned(), cores.other.to_string()].into_iter().chain(words).collect();
    json!({ "command": "taskset", "args": arguments })
}

fn mcpwire_config(mut entry: Value, features: Features) -> Value {
    if features.legacy_upstream {
        entry["protocolVersion"] = Era::Legacy.revision().into();
    }
    if features.guarded {
        let token = if features.personal { "${secret:TOKEN}" } else { SECRET };
        entry["headers"] = json!({ "Authorization": format!("Bearer {token}") });
    }
    let names = (0..features.others).map(|index| format!("other{index}")).chain([UPSTREAM.to_owned()]);
    let servers: Map<_, _> = names.map(|name| (name, entry.clone())).collect();
    let mut gateway = json!({});
    if features.guarded {
        let mut allow =
            json!([{"tools": "up__*", "withScope": "tools"}, {"tools": "*", "withScope": "admin"}]);
        if features.personal {
            allow[0]["where"] = json!({"path": {"under": "/srv/docs"}});
        }
        gateway["policy"] = json!({"deny": ["*image*"], "ask": ["up__keep_*"], "allow": allow});
    }
    if features.audited {
        gateway["auditLog"] = "audit.jsonl".into();
    }
    json!({ "mcpServers": servers, "gateway": gateway })
}

/// One process, and bodies passed through large buffers instead of temporary files.
fn nginx_config(address: SocketAddr, upstream: SocketAddr, folder: &Path, relay: &Relay) -> String {
    let logs = matches!(relay, Relay::Nginx { logs: true });
    let Directives { main, server, location } = match relay {
        Relay::NginxWith(directives) => directives.clone(),
        _ => Directives::default(),
    };
    let folder = folder.display();
    let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path {folder};"))
        .concat();
    let log = if logs { format!("{folder}/access.log") } else { "off".into() };
    format!(
        "{main} daemon off; master_process off; pid {folder}/pid; events {{ worker_connections 4096; }}
        http {{
            access_log {log}; keepalive_requests 1000000000; {paths}
            client_max_body_size 2m; client_body_buffer_size 2m;
            upstream up {{ server {upstream}; keepalive 256; keepalive_requests 1000000000; }}
            server {{
                listen {address}; {server}
                location / {{
                    {location}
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
