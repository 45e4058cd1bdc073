//! Tools that change what the server offers, so that subscribers have something to hear.

use std::sync::atomic::{AtomicU32, Ordering};

use mcpwire::prelude::*;

pub(crate) fn add(server: Server) -> Server {
    server
        .state(AtomicU32::new(0))
        .resource(watched)
        .tool(update_watched_resource)
        .tool(test_trigger_tool_change)
        .tool(test_trigger_prompt_change)
        .tool(trigger_resource_change)
}

/// How often this resource has been updated.
#[resource("test://watched-resource", inline)]
fn watched(updates: State<AtomicU32>) -> String {
    updates.load(Ordering::Relaxed).to_string()
}

/// Updates test://watched-resource.
#[tool(inline)]
fn update_watched_resource(updates: State<AtomicU32>, context: &Context) {
    updates.fetch_add(1, Ordering::Relaxed);
    context.server().resource_updated("test://watched-resource");
}

/// Adds a tool, or removes it again.
#[tool(inline)]
fn test_trigger_tool_change(context: &Context) -> mcpwire::Result<()> {
    let server = context.server();
    if server.remove_tool("passing_tool") { Ok(()) } else { server.add_tool(passing_tool) }
}

/// Adds a prompt, or removes it again.
#[tool(inline)]
fn test_trigger_prompt_change(context: &Context) -> mcpwire::Result<()> {
    let server = context.server();
    if server.remove_prompt("passing_prompt") { Ok(()) } else { server.add_prompt(passing_prompt) }
}

/// Adds a resource, or removes it again.
#[tool(inline)]
fn trigger_resource_change(context: &Context) -> mcpwire::Result<()> {
    let server = context.server();
    if server.remove_resource("test://passing") { Ok(()) } else { server.add_resource(passing_resource) }
}

/// A tool that comes and goes.
#[tool(inline)]
fn passing_tool() -> &'static str {
    "Here for now"
}

/// A prompt that comes and goes.
#[prompt(inline)]
fn passing_prompt() -> &'static str {
    "Here for now"
}

/// A resource that comes and goes.
#[resource("test://passing", inline)]
fn passing_resource() -> &'static str {
    "Here for now"
}
