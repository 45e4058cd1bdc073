//! The policies that a script can give the gateway, each with a model of what it admits.

use super::script::Transport;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Policy {
    None,
    WorkNeedsScope,
    OldIsClosed,
    SomeWaitsAreDenied,
    EchoNeedsApproval,
    FarNeedsScope,
}

/// A use of a tool.
#[derive(Clone, Copy, Debug)]
pub(super) struct Use<'a> {
    /// The name of the gateway's upstream, or nothing if there is no gateway.
    pub(super) upstream: &'a str,
    pub(super) tool: &'a str,
    pub(super) ms: Option<u64>,
    pub(super) transport: Transport,
    pub(super) is_approved: bool,
}

impl Policy {
    pub(super) const ALL: [Self; 6] = [
        Self::None,
        Self::WorkNeedsScope,
        Self::OldIsClosed,
        Self::SomeWaitsAreDenied,
        Self::EchoNeedsApproval,
        Self::FarNeedsScope,
    ];

    pub(super) fn json(self) -> &'static str {
        match self {
            Self::None => "{}",
            Self::WorkNeedsScope => r#"{"deny": [{"tools": "work", "withoutScope": "any"}]}"#,
            Self::OldIsClosed => r#"{"deny": [{"servers": "old"}]}"#,
            Self::SomeWaitsAreDenied => r#"{"deny": [{"tools": "*work", "where": {"ms": [2, 50]}}]}"#,
            Self::EchoNeedsApproval => r#"{"ask": ["*echo"]}"#,
            Self::FarNeedsScope => {
                r#"{"allow": ["new__*", "old__*", {"servers": "far", "withScope": "any"}]}"#
            }
        }
    }

    pub(super) fn admits(self, Use { upstream, tool, ms, transport, is_approved }: Use<'_>) -> bool {
        let has_scope = transport == Transport::AuthenticatedHttp;
        // The server itself asks for this scope, though not of the local user. Over a wire it sees only the gateway.
        let server_admits = tool != "guarded" || upstream == "far" || transport != Transport::Http;
        server_admits
            && match self {
                Self::None => true,
                Self::WorkNeedsScope => tool != "work" || has_scope,
                Self::OldIsClosed => upstream != "old",
                Self::SomeWaitsAreDenied => tool != "work" || !matches!(ms, None | Some(2 | 50)),
                Self::EchoNeedsApproval => tool != "echo" || is_approved,
                Self::FarNeedsScope => upstream != "far" || has_scope,
            }
    }
}
