//! Who takes part, and where their executables are.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;
use mcpwire_benches::{
    drivers::{Program, Workload},
    table::SUBJECT,
};

#[derive(Clone, Copy, Debug, Eq, PartialEq, ValueEnum)]
pub(crate) enum Contender {
    Mcpwire,
    /// What only moves the bytes
    Floor,
    Rmcp,
    Flymcprust,
    TowerMcp,
    Litemcp,
    McpProxy,
}

impl Contender {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Mcpwire => SUBJECT,
            Self::Floor => "floor",
            Self::Rmcp => "rmcp",
            Self::Flymcprust => "flymcprust",
            Self::TowerMcp => "tower-mcp",
            Self::Litemcp => "litemcp",
            Self::McpProxy => "mcp-proxy",
        }
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Executables {
    /// Where `mcpwire` and the `bench-` programs are.
    #[arg(long, value_name = "DIR", default_value_os_t = in_repository("target/release"))]
    product: PathBuf,
    /// The target folder of the peers and the floor.
    #[arg(long, value_name = "DIR", default_value_os_t = in_repository("benches/peers/target"))]
    pub(crate) peers: PathBuf,
    /// Where the reference servers' packages are.
    #[arg(long, value_name = "DIR")]
    #[arg(default_value_os_t = in_repository("tests/interop/node_modules/@modelcontextprotocol"))]
    pub(crate) reference: PathBuf,
}

impl Executables {
    pub(crate) fn product(&self, name: &str) -> Result<Program> {
        Program::built(self.product.join(name))
    }

    /// A program at this path in the peers' target folder.
    pub(crate) fn peer(&self, path: &str) -> Result<Program> {
        Program::built(self.peers.join(path))
    }

    pub(crate) fn command(&self) -> Result<Program> {
        self.product("mcpwire")
    }

    pub(crate) fn demo(&self) -> Result<Program> {
        Ok(self.command()?.with(["demo"]))
    }

    pub(crate) fn bench_server(&self) -> Result<Program> {
        self.product("bench-server")
    }

    /// mcpwire's server for a workload: the one that ships, if it has the tool.
    pub(crate) fn server(&self, workload: &Workload) -> Result<Program> {
        match workload.tool() {
            Some("echo") => self.demo(),
            Some("count_words") => self.product("bench-words"),
            _ => Ok(self.bench_server()?.with(&workload.server_arguments)),
        }
    }
}

pub(crate) fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}
