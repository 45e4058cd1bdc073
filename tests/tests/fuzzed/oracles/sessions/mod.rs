//! A whole server or gateway, driven by a script of messages, cancellations and disconnects on a virtual clock.
//!
//! Each request gets one reply, nothing reaches the wrong caller or call, and nothing follows a reply or a
//! cancellation. A cancelled handler stops, and none runs twice for one call.

mod ledger;
mod link;
mod script;
mod servers;

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use mcpwire::http::{Endpoint, HttpOptions};
use mcpwire::service::Service;
use mcpwire::{Limits, Primitive, Principal, Revision};
use serde_json::{Value, json};

use crate::messages::{self, CAPABILITIES};
use ledger::{Call, Ledger, Question, State};
use link::{Arrival, Link};
use script::{Script, Step, Tool, Transport};
use servers::{Fleet, PREFIXES, server, with_runs};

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
    super::virtual_time().block_on(async {
        let fleet = if through_gateway { Some(Fleet::start(script.far_revision).await) } else { None };
        let mut stage = Stage::new(&script, fleet);
        for (caller, step) in &script.steps {
            stage.take(*caller, step).await;
            stage.read();
        }
        stage.finish().await;
    });
    let mut tags: Vec<_> = with_runs(|runs| runs.drain(..).map(|(tag, _)| tag).collect());
    tags.sort();
    assert!(tags.windows(2).all(|pair| pair[0] != pair[1]), "a call ran twice: {tags:?}");
}

struct Stage<'a> {
    script: &'a Script<'a>,
    service: Arc<dyn Service>,
    limits: Limits,
    endpoint: Endpoint,
    fleet: Option<Fleet>,
    far_is_broken: bool,
    links: Vec<(Link, Revision)>,
    /// Each caller's place in `links`. One that has left connects again at its next step.
    connections: [Option<usize>; 4],
    arrivals: (Sender<Arrival>, Receiver<Arrival>),
    ledger: Ledger,
}

impl<'a> Stage<'a> {
    fn new(script: &'a Script<'a>, fleet: Option<Fleet>) -> Self {
        let service: Arc<dyn Service> = match &fleet {
            Some(fleet) => Arc::new(fleet.gateway.clone()),
            None => Arc::new(server()),
        };
        let mut limits = Limits::default();
        // Shorter than usual, since a gateway's timers tick all through them.
        (limits.drain_at_end_of_input, limits.drain_at_shutdown) = (DRAIN, DRAIN);
        if script.tight {
            limits.max_in_flight = 2;
        }
        Self {
            script,
            endpoint: Endpoint::new(service.clone(), limits, HttpOptions::default()),
            service,
            limits,
            fleet,
            far_is_broken: false,
            links: Vec::new(),
            connections: [None; 4],
            arrivals: channel(),
            ledger: Ledger::default(),
        }
    }

    async fn take(&mut self, caller: usize, step: &Step<'_>) {
        let connection = self.connect(caller).await;
        let (is_http, revision) = (self.links[connection].0.is_http(), self.links[connection].1);
        match *step {
            Step::Call(tool) => self.call_tools(connection, &[tool], false).await,
            Step::Batch(ref tools) => {
                let is_allowed =
                    revision == Revision::V2025_03_26 && tools.len() <= self.limits.max_in_flight;
                self.call_tools(connection, tools, is_allowed).await;
            }
            Step::Request(ref method, ref params) => {
                let call = self.open(connection, method, params.clone(), None);
                self.send(call).await;
            }
            Step::BrokenLine(bytes) => {
                self.ledger.broken_lines.push(connection);
                self.links[connection].0.send_as(&json!({}), [b"}", bytes].concat()).await;
            }
            Step::Cancel(which) if !is_http || revision.is_legacy() => {
                if let Some(call) = self.open_call(connection, which) {
                    call.state = State::Cancelling;
                    let cancellation = messages::cancel(call.request["id"].clone());
                    self.links[connection].0.send(&cancellation).await;
                }
            }
            Step::Cancel(which) | Step::HangUp(which) => {
                if let Some(post) = self.open_call(connection, which).and_then(|call| call.post) {
                    self.links[connection].0.hang_up(Some(post));
                    let state = if revision.is_legacy() { State::Abandoned } else { State::Cancelling };
                    self.give_up(state, |call| call.connection == connection && call.post == Some(post));
                }
            }
            Step::CancelUnused => {
                let cancellation = messages::cancel(self.ledger.free_id(connection));
                self.links[connection].0.send(&cancellation).await;
            }
            Step::Answer(which, action) => self.answer(connection, which, action).await,
            Step::Close | Step::Vanish => {
                self.connections[caller] = None;
                self.leave(connection, matches!(step, Step::Close)).await;
            }
            Step::Yield => tokio::task::yield_now().await,
            Step::Wait(ms) => self.wait(Duration::from_millis(ms)).await,
            Step::Announce => {
                server().handle().list_changed(Primitive::Tools);
                server().handle().resource_updated("note://a");
            }
            Step::Reload => self.fleet.iter().for_each(Fleet::reload),
            Step::BreakUpstream => {
                self.fleet.iter().for_each(Fleet::break_far_stream);
                self.far_is_broken = true;
                self.excuse(|call| call.request["params"]["name"].to_string().contains(PREFIXES[FAR]));
            }
        }
    }

    async fn connect(&mut self, caller: usize) -> usize {
        if let Some(connection) = self.connections[caller] {
            return connection;
        }
        let (connection, arrivals) = (self.links.len(), self.arrivals.0.clone());
        let (transport, revision) = self.script.callers[caller];
        let principal =
            (transport == Transport::AuthenticatedHttp).then(|| Principal::new(caller.to_string(), ["any"]));
        let link = match transport {
            Transport::Stream => Link::stream(connection, arrivals, self.service.clone(), self.limits),
            _ => Link::http(connection, arrivals, self.endpoint.clone(), principal),
        };
        self.links.push((link, revision));
        self.connections[caller] = Some(connection);
        if revision.is_legacy() {
            let params = messages::initialize(revision.name(), &json!({"elicitation": {}}))["params"].take();
            let call = self.open(connection, "initialize", params, None);
            let (call, link) = (&mut self.ledger.calls[call], &mut self.links[connection].0);
            call.post = link.shake_hands(&call.request).await;
            link.send(&messages::notification("notifications/initialized", json!({}))).await;
        }
        connection
    }

    async fn call_tools(&mut self, connection: usize, tools: &[Tool], batched: bool) {
        let first = self.ledger.calls.len();
        let always_ends = |tool: &Tool| tool.name == "echo" || tool.name == "work" && tool.ms.is_some();
        for tool in tools {
            let prefix = if self.fleet.is_some() { PREFIXES[tool.upstream] } else { "" };
            let arguments = if tool.name == "echo" { json!({}) } else { json!({"ms": tool.ms}) };
            let params = messages::tool(&format!("{prefix}{}", tool.name), arguments);
            let index = self.open(connection, "tools/call", params, None);
            let is_held_up = self.script.tight || batched && !tools.iter().all(always_ends);
            let is_cut_off = self.far_is_broken && prefix == PREFIXES[FAR];
            let call = &mut self.ledger.calls[index];
            (call.batched, call.must_succeed) = (batched, always_ends(tool) && !is_held_up && !is_cut_off);
            if !batched {
                self.send(index).await;
            }
        }
        if batched {
            let calls = &mut self.ledger.calls[first..];
            let batch = calls.iter().map(|call| call.request.clone()).collect();
            let post = self.links[connection].0.send(&batch).await;
            calls.iter_mut().for_each(|call| call.post = post);
        }
    }

    /// Enters a request in the ledger. A retry keeps the tag of the call that it continues.
    fn open(&mut self, connection: usize, method: &str, mut params: Value, tag: Option<String>) -> usize {
        let (index, id) = (self.ledger.calls.len(), self.ledger.free_id(connection));
        let tag = tag.unwrap_or_else(|| format!("@{index}@"));
        if let Some(Value::Object(arguments)) = params.get_mut("arguments") {
            arguments.insert("tag".into(), tag.clone().into());
        }
        params["_meta"] = json!({"progressToken": id});
        let mut request = messages::legacy(id.clone(), method, params.clone());
        if !self.links[connection].1.is_legacy() {
            request = messages::modern(id, method, params);
            request["params"]["_meta"][CAPABILITIES] = json!({"elicitation": {}});
            request["params"]["_meta"]["io.modelcontextprotocol/logLevel"] = "debug".into();
        }
        let (state, must_succeed, batched, post) = (State::Open, false, false, None);
        self.ledger.calls.push(Call { connection, request, tag, state, must_succeed, batched, post });
        index
    }

    async fn send(&mut self, call: usize) {
        let call = &mut self.ledger.calls[call];
        call.post = self.links[call.connection].0.send(&call.request).await;
    }

    async fn answer(&mut self, connection: usize, which: usize, action: &str) {
        let Ledger { calls, questions, .. } = &mut self.ledger;
        let own: Vec<_> =
            (0..questions.len()).filter(|&at| calls[questions[at].call].connection == connection).collect();
        let Some(&at) = own.iter().cycle().nth(which) else { return };
        let Question { call, message } = questions.remove(at);
        let Call { request, tag, .. } = &calls[call];
        let answer = json!({"action": action, "content": {"word": tag}});
        let Some(result) = message.get("result") else {
            let response = json!({"jsonrpc": "2.0", "id": message["id"], "result": answer});
            self.links[connection].0.send(&response).await;
            return;
        };
        let (mut params, tag) = (request["params"].clone(), tag.clone());
        let keys = result["inputRequests"].as_object().into_iter().flat_map(|asked| asked.keys());
        params["inputResponses"] = keys.map(|key| (key.clone(), answer.clone())).collect();
        params["requestState"] = result["requestState"].clone();
        let retry = self.open(connection, "tools/call", params, Some(tag));
        self.send(retry).await;
    }

    /// An orderly end drains a stream and cancels a session. Vanishing cancels only under 2026-07-28 over HTTP.
    async fn leave(&mut self, connection: usize, orderly: bool) {
        let (link, revision) = &mut self.links[connection];
        if !orderly {
            link.hang_up(None);
        }
        if orderly || !link.is_http() {
            link.close().await;
        }
        let (cancels, is_own) = (link.is_http() && (orderly || !revision.is_legacy()), |call: &Call| {
            call.connection == connection
        });
        self.excuse(is_own);
        if !cancels && !orderly {
            // A cancellation that is still being posted is lost with the caller.
            let unsure = |call: &&mut Call| is_own(call) && call.state == State::Cancelling;
            self.ledger.calls.iter_mut().filter(unsure).for_each(|call| call.state = State::Abandoned);
        }
        if cancels || !orderly {
            self.give_up(if cancels { State::Cancelling } else { State::Abandoned }, is_own);
        }
    }

    async fn finish(mut self) {
        let mut pauses = [1, 100, 1000, 16_000].into_iter();
        while let Some(late) =
            self.ledger.calls.iter().find(|call| call.state == State::Open && call.must_succeed)
        {
            let pause = pauses.next().unwrap_or_else(|| panic!("no reply came in time to {late:?}"));
            self.wait(Duration::from_millis(pause)).await;
        }
        self.wait(Duration::from_millis(1)).await;
        self.excuse(|_| true);
        for (link, _) in self.links.iter_mut().filter(|(link, _)| !link.is_http()) {
            link.close().await;
        }
        self.endpoint.drain().await;
        let mut pauses = [Duration::from_millis(1), DRAIN * 2].into_iter();
        while !self.links.iter().all(|(link, _)| link.has_ended()) {
            self.wait(pauses.next().expect("a stream stays open after the service has drained")).await;
        }
        self.read();
        assert!(self.ledger.open_calls().next().is_none(), "a call has no reply: {:?}", self.ledger);
    }

    /// The clock moves only once every task waits, so by then the service has read all that was sent.
    async fn wait(&mut self, time: Duration) {
        let instant = Duration::from_millis(1);
        tokio::time::sleep(instant).await;
        self.read();
        self.ledger.settle();
        if time > instant {
            tokio::time::sleep(time - instant).await;
            self.read();
        }
    }

    fn read(&mut self) {
        for Arrival { connection, post, message } in self.arrivals.1.try_iter() {
            match message {
                Some(text) => {
                    let message = text.parse().unwrap_or_else(|error| panic!("{text} is not JSON: {error}"));
                    self.ledger.receive(connection, post, &message);
                }
                None => self.ledger.end(connection, post),
            }
        }
    }

    fn open_call(&mut self, connection: usize, which: usize) -> Option<&mut Call> {
        let may_be_given_up =
            |call: &&mut Call| call.connection == connection && call.request["method"] != "initialize";
        let calls: Vec<_> = self.ledger.open_calls().filter(may_be_given_up).collect();
        let which = which.checked_rem(calls.len())?;
        calls.into_iter().nth(which)
    }

    fn give_up(&mut self, state: State, affects: impl Fn(&Call) -> bool) {
        self.ledger.open_calls().filter(|call| affects(call)).for_each(|call| call.state = state);
    }

    fn excuse(&mut self, affects: impl Fn(&Call) -> bool) {
        self.ledger.calls.iter_mut().filter(|call| affects(call)).for_each(|call| call.must_succeed = false);
    }
}

const DRAIN: Duration = Duration::from_millis(500);
const FAR: usize = 2;
