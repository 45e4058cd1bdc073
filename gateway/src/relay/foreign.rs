//! Requests whose method MCP does not define. They pass only to a server that is asked for by name.

use mcpwire::RpcError;
use mcpwire_service::{Request, fold_case};

use super::refusal::{DENIED, Refusal};
use crate::catalogue::{Route, Routes};
use crate::policy::Gate;
use crate::status::Status;
use crate::upstreams::Kind;

/// The route to the caller's server, if its entry lets requests of this kind through.
#[cold]
pub(super) fn route(routes: &Routes, request: &Request) -> Result<Route, Refusal> {
    // A lenient server could take `Tools/Call` for a method that the policy guards.
    let method: String = request.view().method_name().chars().take(LONGEST + 1).map(fold_case).collect();
    let family = method.split(|letter: char| !letter.is_alphanumeric()).find(|word| !word.is_empty());
    let is_plain = method.len() <= LONGEST && method.bytes().all(|byte| byte.is_ascii_graphic());
    let is_mcps = family.is_none_or(|family| FAMILIES.iter().any(|known| family.starts_with(known)));
    match routes.sole() {
        Some(route) if !routes.member(route).config.passes_unknown_methods => Err(unknown(
            request,
            Status::Denied,
            "the server's entry passes no unknown methods (passUnknownMethods)",
        )),
        Some(route) if is_plain && !is_mcps => Ok(route),
        Some(_) => Err(unknown(request, Status::Denied, "a server could take the method for one of MCP's")),
        None if routes.endpoint().is_some() => Err(unknown(request, Status::Denied, DENIED)),
        None => Err(unknown(request, Status::Invalid, "the gateway has no such method")),
    }
}

pub(super) fn gate(routes: &Routes) -> Option<&Gate> {
    routes.gate(routes.sole()?)
}

/// The route, once waiting for the server's tools is over.
pub(super) fn admit(routes: &Routes, request: &Request) -> Result<Route, Refusal> {
    let route = route(routes, request)?;
    if let Some(why) = routes.target(route).view.feed.obstacle(Kind::Tools) {
        return Err(Refusal::unavailable(request, routes.member(route), why));
    }
    gate(routes)
        .filter(|gate| gate.passes_unknown_methods(request.principal()))
        .map(|_| route)
        .ok_or_else(|| unknown(request, Status::Denied, DENIED))
}

fn unknown(request: &Request, status: Status, reason: &'static str) -> Refusal {
    Refusal::error(status, reason, RpcError::method_not_found(request.view().method_name()))
}

/// What the methods that MCP defines begin with.
const FAMILIES: [&str; 9] = [
    "tools",
    "prompts",
    "resources",
    "completion",
    "tasks",
    "subscriptions",
    "logging",
    "notifications",
    "initialize",
];
const LONGEST: usize = 256;
