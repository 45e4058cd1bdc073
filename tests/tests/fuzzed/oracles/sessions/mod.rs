//! A whole server or gateway, driven on a virtual clock by a script of messages, cancellations, disconnects and
//! restarts.
//!
//! Each request gets one reply, nothing reaches the wrong caller or call, and nothing follows a reply or a
//! cancellation. A cancelled handler stops, and none runs twice for one call or against the policy. Once an upstream
//! is back from a restart or has lost its sessions, calls to it succeed.

mod draft;
mod fleet;
mod ledger;
mod link;
mod policy;
mod script;
mod servers;
mod site;
mod stage;

use fleet::Fleet;
use script::Script;
use servers::with_runs;
use stage::Stage;

/// Plays the script against a server.
pub fn check_server(input: &[u8]) {
    play(input, false);
}

/// Plays the script against a gateway, whose upstreams are of both eras.
pub fn check_gateway(input: &[u8]) {
    play(input, true);
}

fn play(input: &[u8], through_gateway: bool) {
    let script = Script::read(input);
    with_runs(Vec::clear);
    let ledger = super::virtual_time().block_on(async {
        let fleet = if through_gateway { Some(Fleet::start(&script).await) } else { None };
        Stage::new(&script, fleet).await.play().await
    });
    ledger.check_runs(&with_runs(std::mem::take));
}
