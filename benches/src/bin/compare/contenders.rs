//! Who takes part in what, and where their executables are.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;
use mcpwire_benches::{
    drivers::{Program, Workload},
    table::SUBJECT,
};

use crate::Suite;

#[derive(Clone, Copy, Debug, Eq, PartialEq, ValueEnum)]
pub(crate) enum Contender {
    Mcpwire,
    /// `cat` or bare hyper for `echo`; otherwise a replay of mcpwire's reply
    Floor,
    Rmcp,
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
            Self::TowerMcp => "tower-mcp",
            Self::Litemcp => "litemcp",
            Self::McpProxy => "mcp-proxy",
        }
    }

    pub(crate) fn enters(self, suite: Suite, workload: Workload) -> bool {
        let echo = workload.payload().is_some();
        match (self, suite) {
            (_, Suite::Auth | Suite::Scaling) => self == Self::Mcpwire && workload == Workload::Small,
            (_, Suite::Generators) => self == Self::Mcpwire && echo,
            (_, Suite::Gateways) => {
                self == Self::Mcpwire && matches!(workload, Workload::Small | Workload::Image)
            }
            (Self::McpProxy, _) => false,
            (_, Suite::Clients) => echo && matches!(self, Self::Mcpwire | Self::Rmcp),
            (Self::Mcpwire | Self::Floor | Self::Rmcp, _) => true,
            (Self::TowerMcp, _) => echo,
            (Self::Litemcp, _) => echo && suite == Suite::Http,
        }
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Executables {
    /// Where `mcpwire`, `bench-server` and `bench-client` are.
    #[arg(long, value_name = "DIR", default_value_os_t = in_repository("target/release"))]
    product: PathBuf,
    /// Where the peers and the floor are.
    #[arg(long, value_name = "DIR", default_value_os_t = in_repository("benches/peers/target/release"))]
    peers: PathBuf,
}

impl Executables {
    /// The contender's client in the client suite, and its server in the others.
    pub(crate) fn program(&self, contender: Contender, suite: Suite, workload: Workload) -> Result<Program> {
        let product = |name| Program::built(self.product.join(name));
        let peer = |name| Program::built(self.peers.join(name));
        let tools = ["--tools".to_owned(), workload.tools().to_string()];
        let echo = workload.payload().is_some();
        match contender {
            Contender::Mcpwire if suite == Suite::Clients => product("bench-client"),
            Contender::Mcpwire if echo && suite != Suite::Scaling => self.demo(),
            Contender::Mcpwire => Ok(self.bench_server()?.with(tools)),
            Contender::Floor if echo && suite != Suite::Http => Ok(Program::installed("cat")),
            Contender::Floor => peer("floor"),
            Contender::Rmcp if suite == Suite::Clients => peer("rmcp-client"),
            Contender::Rmcp => Ok(peer("rmcp-server")?.with(tools)),
            Contender::TowerMcp => peer("tower-mcp-server"),
            Contender::Litemcp => peer("litemcp-server"),
            Contender::McpProxy => self.mcp_proxy(),
        }
    }

    pub(crate) fn demo(&self) -> Result<Program> {
        Ok(self.command()?.with(["demo"]))
    }

    pub(crate) fn bench_server(&self) -> Result<Program> {
        Program::built(self.product.join("bench-server"))
    }

    pub(crate) fn mcp_proxy(&self) -> Result<Program> {
        Program::built(self.peers.with_file_name("bin").join("mcp-proxy"))
    }

    pub(crate) fn command(&self) -> Result<Program> {
        Program::built(self.product.join("mcpwire"))
    }
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}
