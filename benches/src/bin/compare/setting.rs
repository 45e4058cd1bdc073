//! Describes the machine, the versions and the method of a run, from what is there.

use std::{fs, process::Command, thread};

use anyhow::{Context, Result};
use mcpwire::wire::Backend;
use mcpwire_benches::drivers::reference::SERVERS;
use serde_json::Value;

use crate::{Args, Suite, contenders::in_repository};

const CRATES: [&str; 9] = [
    "rmcp",
    "flymcprust",
    "tower-mcp",
    "litemcp",
    "jiter",
    "jsonrpsee-types",
    "serde_json",
    "simd-json",
    "sonic-rs",
];

/// A Markdown list, with an item a line.
pub(crate) fn describe(args: &Args) -> Result<String> {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo")?;
    let field = |name| {
        let mut fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(key, _)| key.trim() == name).map_or("unknown", |(_, value)| value.trim())
    };
    let (model, family, cores) = (field("model name"), field("cpu family"), thread::available_parallelism()?);
    let backends: Vec<_> = Backend::available().map(|backend| backend.name()).collect();
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let kernel = first_version(&kernel).context("the kernel has no version")?;

    let lock = fs::read_to_string(in_repository("benches/peers/Cargo.lock"))?;
    let mut peers = Vec::new();
    for name in CRATES {
        let entry =
            lock.split_once(&format!("name = \"{name}\"\n")).and_then(|(_, rest)| first_version(rest));
        peers.push(format!("{name} {}", entry.with_context(|| format!("{name} is not in the lock file"))?));
    }
    // Cargo's record of what it installed, since the program cannot say. Only the gateways' suite needs it.
    let record = fs::read_to_string(args.executables.peers.join(".crates.toml")).unwrap_or_default();
    let proxy = record.split_once("mcp-proxy").and_then(|(_, rest)| first_version(rest));
    peers.extend(proxy.map(|version| format!("mcp-proxy {version}")));
    let mut tools = vec![
        installed("nginx")?,
        installed("wrk")?,
        installed("valkey-server").or_else(|_| installed("redis-server"))?,
    ];
    for server in SERVERS {
        let package: Value =
            serde_json::from_slice(&fs::read(args.executables.reference.join(server).join("package.json"))?)?;
        tools.push(format!("{server} {}", package["version"].as_str().context("a package has no version")?));
    }

    let (backends, peers, tools) = (backends.join(", "), peers.join(", "), tools.join(", "));
    let rustc = printed("rustc", "-V")?;
    Ok(format!(
        "- **Machine:** {cores} cores of {model} (family {family}), Linux {kernel}. Scanner back ends: {backends}.\n\
         - **Compiler:** {}.\n\
         - **Peers:** {peers}.\n\
         - **Tools:** {tools}.\n",
        rustc.trim()
    ))
}

/// One more item of that list.
pub(crate) fn runs(args: &Args, suite: Suite) -> String {
    let Args { rounds, length, .. } = *args;
    let runs = match suite {
        Suite::Parsers | Suite::ParsersNative => "the best of 7".to_owned(),
        Suite::Isolation | Suite::Scaling | Suite::Jobs => format!("the median of {rounds}"),
        Suite::Command => format!("the median of {rounds}, each at least {:?} long", length / 2),
        _ => format!("the median of {rounds}, each at least {length:?} long"),
    };
    format!("- **Runs:** {runs}.\n")
}

fn installed(program: &str) -> Result<String> {
    let printed = printed(program, "-v")?;
    Ok(format!(
        "{program} {}",
        first_version(&printed).with_context(|| format!("{program} gave no version"))?
    ))
}

/// Both streams, whatever the exit status: nginx answers on standard error, and wrk with a failure.
fn printed(program: &str, option: &str) -> Result<String> {
    let output =
        Command::new(program).arg(option).output().with_context(|| format!("cannot run {program}"))?;
    Ok(String::from_utf8([output.stdout, output.stderr].concat())?)
}

fn first_version(text: &str) -> Option<&str> {
    text.split(|c: char| !c.is_ascii_digit() && c != '.').find(|word| word.contains('.'))
}
