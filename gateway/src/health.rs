//! Whether the gateway should get traffic, and how each of its servers is doing.

use std::sync::atomic::Ordering::Relaxed;

use mcpwire::wire::write::{self, Object};

use crate::config::Way;
use crate::setup::{Member, Setup};
use crate::status::Status;
use crate::upstreams::{Kind, State};

pub(crate) fn readiness(setup: &Setup) -> Result<(), String> {
    let is_in = |state| move |member: &&Member| member.roster.state() == state;
    let open: Vec<_> = setup.members.iter().filter(|member| !member.policy.shuts_out_everyone()).collect();
    if setup.lasting.background.is_stopping() {
        Err("the gateway is shutting down".into())
    } else if let Some(fault) = setup.audit.as_ref().and_then(|audit| audit.writer.fault()) {
        Err(format!("the audit log cannot be written: {fault}"))
    } else if setup.lasting.store.get().is_some_and(|store| !store.is_reachable()) {
        Err("the store cannot be reached".into())
    } else if let Some(member) = setup.members.iter().find(is_in(State::Starting)) {
        Err(format!("the server {:?} is starting", member.name()))
    } else if open.is_empty() {
        Err("no server is configured that the policy opens to anyone".into())
    } else if open.iter().all(is_in(State::Down)) {
        Err(format!(
            "every server is down: {:?}",
            open.iter().map(|member| member.name()).collect::<Vec<_>>()
        ))
    } else {
        Ok(())
    }
}

/// A JSON object.
pub(crate) fn status(setup: &Setup) -> String {
    let (mut text, readiness) = (Vec::new(), readiness(setup));
    let mut status = Object::new(&mut text);
    status.boolean("ready", readiness.is_ok());
    _ = readiness.inspect_err(|reason| _ = status.string("reason", reason));
    let mut servers = status.object("servers");
    setup.members.iter().for_each(|member| describe(&mut servers.object(member.name()), member));
    drop(servers);
    write::array(status.key("warnings"), setup.warnings(), |out, warning| write::string(out, &warning));
    drop(status);
    String::from_utf8_lossy(&text).into_owned()
}

fn describe(server: &mut Object<'_>, member: &Member) {
    let meters = &member.meters;
    server.string("state", member.roster.state().name());
    match meters.last_error() {
        // The later lines are a child's standard error, and the admin address has no authentication.
        Some((time, text)) => {
            let message = text.split("; its standard error").next().unwrap_or_default();
            let time = humantime::format_rfc3339_seconds(time).to_string();
            server.object("lastError").string("time", &time).string("message", message);
        }
        None => _ = server.raw("lastError", b"null"),
    }
    server.integer("instances", meters.running.load(Relaxed));
    // The meters outlast a reload that has broken the entry.
    let is_offered = !matches!(member.config.connection.way, Way::Unresolved(_));
    for kind in Kind::ALL {
        let listed = meters.listed[kind as usize].load(Relaxed);
        server.integer(kind.member(), if is_offered { listed } else { 0 });
    }
    server.integer("starts", meters.starts.load(Relaxed)).integer("failures", meters.failures.load(Relaxed));
    let (counts, mut calls) = (meters.counts(), server.object("calls"));
    for status in Status::ALL {
        let count: u64 =
            counts.iter().filter(|(_, outcome, ..)| *outcome == status).map(|(.., count)| count).sum();
        if count > 0 {
            calls.integer(status.name(), count);
        }
    }
}
