//! The requests that the drivers send.

use clap::ValueEnum;

use crate::{command_line::Payload, inputs};

/// Every id has nine digits, so that all requests of a workload have one length, and so have all replies.
pub(super) const FIRST_ID: u32 = 100_000_000;

/// One request, sent again and again.
#[derive(Clone, Copy, Debug, Eq, PartialEq, ValueEnum)]
pub enum Workload {
    /// `echo` of 11 characters
    Small,
    /// `echo` of 100 kB of code
    Code,
    /// `tools/list` of 500 tools
    List,
    /// a structured result of 9 kB
    Rows,
    /// an image of 1 MB
    Image,
    /// 100 progress events
    Progress,
}

/// A generation of the protocol.
#[derive(Clone, Copy, Debug, Eq, PartialEq, ValueEnum)]
pub enum Era {
    /// Stateless, with metadata in each request.
    #[value(name = "2026-07-28")]
    Modern,
    /// After a handshake.
    #[value(name = "2025-11-25")]
    Legacy,
}

impl Workload {
    /// The text that it echoes, if it does.
    pub fn payload(self) -> Option<Payload> {
        match self {
            Self::Small => Some(Payload::Small),
            Self::Code => Some(Payload::Code),
            _ => None,
        }
    }

    /// How many generated tools the server must have.
    pub fn tools(self) -> usize {
        if self == Self::List { 500 } else { 0 }
    }

    /// The method, and the tool if it calls one.
    pub(super) fn target(self) -> (&'static str, Option<&'static str>) {
        match self {
            Self::Small | Self::Code => ("tools/call", Some("echo")),
            Self::List => ("tools/list", None),
            Self::Rows => ("tools/call", Some("rows")),
            Self::Image => ("tools/call", Some("image")),
            Self::Progress => ("tools/call", Some("progress")),
        }
    }

    /// The request, whose `id` is also its progress token.
    pub(super) fn request(self, era: Era, id: u32) -> String {
        let (method, tool) = self.target();
        let arguments = self.payload().map_or("{}".to_owned(), |payload| inputs::text(payload.text()));
        let meta = members([
            (era == Era::Modern).then(|| inputs::META.to_owned()),
            (self == Self::Progress).then(|| format!(r#""progressToken":{id}"#)),
        ]);
        let params = members([
            tool.map(|tool| format!(r#""name":"{tool}","arguments":{arguments}"#)),
            (!meta.is_empty()).then(|| format!(r#""_meta":{{{meta}}}"#)),
        ]);
        format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{{{params}}}}}"#)
    }
}

fn members(members: [Option<String>; 2]) -> String {
    members.into_iter().flatten().collect::<Vec<_>>().join(",")
}
