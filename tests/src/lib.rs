//! What the tests in this package share.

pub mod browser;
pub mod messages;
pub mod peer;
pub mod places;
pub mod vitals;

/// Compiles and runs the code in the README and the manual.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($name:ident = $path:literal,)+) => {$(
            #[doc = include_str!(concat!("../../", $path))]
            struct $name;
        )+};
    }

    pages! {
        Readme = "README.md",
        Authentication = "docs/authentication.md",
        Clients = "docs/clients.md",
        Core = "docs/core.md",
        Deployment = "docs/deployment.md",
        Gateway = "docs/gateway.md",
        Jobs = "docs/jobs.md",
        Limits = "docs/limits.md",
        Replicas = "docs/replicas.md",
        Servers = "docs/servers.md",
        SigningIn = "docs/signing-in.md",
        ToolDesign = "docs/tool-design.md",
    }
}
