//! Takes a script's steps, and tells the ledger what each of them calls for or excuses.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use mcpwire::http::{Endpoint, HttpOptions};
use mcpwire::service::Service;
use mcpwire::service::store::{Memory, Store};
use mcpwire::{Limits, Primitive, Principal, Revision};
use mcpwire_core::Json;
use tokio::time::Instant;

use super::draft::{Draft, INITIALIZED, cancellation};
use super::fleet::{Fleet, UPSTREAMS};
use super::ledger::{Call, Ledger, Question, Reach, State};
use super::link::{Address, Arrival, Event, Link};
use super::policy::Policy;
use super::script::{Action, Script, Step, Tool, Transport};
use super::servers::server;

pub(super) struct Stage<'a> {
    script: &'a Script<'a>,
    service: Arc<dyn Service>,
    limits: Limits,
    database: Option<Memory>,
    endpoint: Address,
    fleet: Option<Fleet>,
    policy: Policy,
    /// From when calls to the far upstream must succeed, if ever.
    far_is_back: Option<Instant>,
    /// The last step was a wait, so no message is on its way.
    is_quiet: bool,
    links: Vec<Connection>,
    /// Each caller's place in `links`. One that has left connects again at its next step.
    connections: [Option<usize>; 4],
    arrivals: (Sender<Arrival>, Receiver<Arrival>),
    ledger: Ledger,
}

struct Connection {
    link: Link,
    revision: Revision,
    transport: Transport,
    /// The caller has ended its session, or a restart has.
    may_be_unknown: bool,
    ids_taken: usize,
}

impl<'a> Stage<'a> {
    pub(super) async fn new(script: &'a Script<'a>, fleet: Option<Fleet>) -> Self {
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
        let database = script.has_store.then(Memory::default);
        Self {
            script,
            endpoint: Rc::new(RefCell::new(replica(&service, limits, &database).await)),
            database,
            service,
            limits,
            policy: if fleet.is_some() { script.policy } else { Policy::None },
            fleet,
            far_is_back: Some(Instant::now()),
            is_quiet: false,
            links: Vec::new(),
            connections: [None; 4],
            arrivals: channel(),
            ledger: Ledger::default(),
        }
    }

    pub(super) async fn play(mut self) -> Ledger {
        for (caller, step) in &self.script.steps {
            self.take(*caller, step).await;
            self.is_quiet = matches!(step, Step::Wait(_));
            self.read();
        }
        self.finish().await;
        self.ledger
    }

    async fn take(&mut self, caller: usize, step: &Step<'_>) {
        match *step {
            Step::Yield => tokio::task::yield_now().await,
            Step::Wait(ms) => self.wait(Duration::from_millis(ms)).await,
            Step::Announce => {
                server().handle().list_changed(Primitive::Tools);
                server().handle().resource_updated("note://a");
            }
            Step::Reload(policy) => self.reload(policy),
            Step::Restart => self.restart().await,
            Step::LoseFarSessions => {
                if self.fleet.as_ref().is_some_and(Fleet::lose_far_sessions) {
                    self.disturb_far(true, self.is_quiet);
                }
            }
            Step::RestartFar { downtime, changes_era } => {
                let Some(fleet) = &self.fleet else { return };
                let comes_back = fleet.restart_far(Duration::from_millis(downtime), changes_era).await;
                self.disturb_far(comes_back, self.is_quiet && downtime == 0 && !changes_era);
            }
            Step::Act(ref action) => self.act(caller, action).await,
        }
    }

    async fn act(&mut self, caller: usize, action: &Action<'_>) {
        let connection = self.connect(caller).await;
        let (is_http, revision) = (self.links[connection].link.is_http(), self.links[connection].revision);
        match *action {
            Action::Call(tool) => self.call_tools(connection, &[tool], false).await,
            Action::Batch(ref tools) => {
                let is_allowed =
                    revision == Revision::V2025_03_26 && tools.len() <= self.limits.max_in_flight;
                self.call_tools(connection, tools, is_allowed).await;
            }
            Action::Request(ref request) => {
                let call = self.open(connection, request.clone(), None);
                self.send(call, "").await;
            }
            Action::BrokenLine(bytes) => {
                self.ledger.broken_lines.push(connection);
                self.links[connection].link.send([b"}", bytes].concat(), None).await;
            }
            Action::Cancel(which) if !is_http || revision.is_legacy() => {
                if let Some(call) = self.open_call(connection, which) {
                    call.state = State::Cancelling;
                    let cancellation = cancellation(&call.id);
                    self.links[connection].link.send(cancellation, None).await;
                }
            }
            Action::Cancel(which) | Action::HangUp(which) => {
                if let Some(post) = self.open_call(connection, which).and_then(|call| call.post) {
                    self.links[connection].link.hang_up(Some(post));
                    let state = if revision.is_legacy() { State::Abandoned } else { State::Cancelling };
                    self.give_up(state, |call| call.connection == connection && call.post == Some(post));
                }
            }
            Action::CancelUnused => {
                let cancellation = cancellation(&self.free_id(connection));
                self.links[connection].link.send(cancellation, None).await;
            }
            Action::Answer(which, answer) => self.answer(connection, which, answer).await,
            Action::Close | Action::Vanish => {
                self.connections[caller] = None;
                self.leave(connection, matches!(action, Action::Close)).await;
            }
        }
    }

    fn reload(&mut self, policy: Policy) {
        let Some(fleet) = &self.fleet else { return };
        fleet.reload(policy);
        if std::mem::replace(&mut self.policy, policy) != policy {
            // The gateway may not have read them yet.
            for call in self.ledger.calls.iter_mut().filter(|call| call.state != State::Over) {
                call.must_succeed = false;
                call.policies.push(policy);
            }
        }
    }

    async fn restart(&mut self) {
        let old = self.endpoint.replace(replica(&self.service, self.limits, &self.database).await);
        tokio::spawn(async move { old.drain().await });
        for connection in &mut self.links {
            connection.may_be_unknown |= connection.link.has_session() && !self.script.has_store;
        }
        let links = &self.links;
        self.ledger.cut_off(Reach::Nowhere, |call| links[call.connection].link.is_http());
    }

    /// If it `is_clean`, the gateway's connection was idle and is still of use, so it has no reason to back off.
    fn disturb_far(&mut self, comes_back: bool, is_clean: bool) {
        let back = Instant::now() + if is_clean { Duration::ZERO } else { RECOVERY };
        self.far_is_back = self.far_is_back.filter(|_| comes_back).map(|earlier| earlier.max(back));
        self.ledger.cut_off(Reach::Gateway, |call| call.upstream() == "far");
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
        self.links.push(Connection { link, revision, transport, may_be_unknown: false, ids_taken: 0 });
        self.connections[caller] = Some(connection);
        if revision.is_legacy() {
            let call = self.open(connection, Draft::initialize(revision.name()), None);
            let (text, link) = (self.text(call, ""), &mut self.links[connection].link);
            self.ledger.calls[call].post = link.shake_hands(text).await;
            link.send(INITIALIZED, None).await;
        }
        connection
    }

    async fn call_tools(&mut self, connection: usize, tools: &[Tool], batched: bool) {
        let first = self.ledger.calls.len();
        let always_ends = |tool: &Tool| tool.name != "ask" && (tool.name != "work" || tool.ms.is_some());
        let far_is_back = self.far_is_back.is_some_and(|back| back <= Instant::now());
        for tool in tools {
            let upstream = if self.fleet.is_some() { UPSTREAMS[tool.upstream] } else { "" };
            let name =
                if upstream.is_empty() { tool.name.into() } else { format!("{upstream}__{}", tool.name) };
            let ms = tool.ms.filter(|_| matches!(tool.name, "work" | "ask"));
            let index = self.open(connection, Draft::tool(name, ms), None);
            let is_held_up = self.script.tight || batched && !tools.iter().all(always_ends);
            let may_fail = self.links[connection].may_be_unknown
                || upstream == "far" && (!far_is_back || tool.name == "guarded");
            let call = &mut self.ledger.calls[index];
            call.batched = batched;
            call.must_succeed =
                always_ends(tool) && !is_held_up && !may_fail && call.may_run(tool.name, tool.ms);
            if !batched {
                self.send(index, "").await;
            }
        }
        if batched {
            let batch: Vec<_> = (first..self.ledger.calls.len()).map(|call| self.text(call, "")).collect();
            let post = self.links[connection].link.send(format!("[{}]", batch.join(",")), None).await;
            self.ledger.calls[first..].iter_mut().for_each(|call| call.post = post);
        }
    }

    /// Enters a request in the ledger. A retry keeps the tag of the call that it continues.
    fn open(&mut self, connection: usize, request: Draft, tag: Option<String>) -> usize {
        let (index, id) = (self.ledger.calls.len(), self.free_id(connection));
        let tag = tag.unwrap_or_else(|| format!("@{index}@"));
        self.ledger.calls.push(Call {
            connection,
            request,
            id,
            tag,
            state: State::Open,
            must_succeed: false,
            batched: false,
            post: None,
            reach: Reach::Handler,
            policies: vec![self.policy],
            transport: self.links[connection].transport,
            is_approved: false,
        });
        index
    }

    /// Ids are reused as soon as they are free, except where a cancellation may still be on its way between replicas.
    fn free_id(&mut self, connection: usize) -> String {
        let taken = &mut self.links[connection].ids_taken;
        *taken += 1;
        self.ledger.free_id(connection, if self.script.has_store { *taken } else { 0 })
    }

    fn text(&self, call: usize, more: &str) -> String {
        let Call { connection, request, id, tag, .. } = &self.ledger.calls[call];
        request.write(id, tag, !self.links[*connection].revision.is_legacy(), more)
    }

    async fn send(&mut self, call: usize, more: &str) {
        let (text, call) = (self.text(call, more), &mut self.ledger.calls[call]);
        let Connection { link, revision, .. } = &mut self.links[call.connection];
        call.post = link.send(text, Some(&call.request).filter(|_| !revision.is_legacy())).await;
    }

    async fn answer(&mut self, connection: usize, which: usize, action: &str) {
        let Ledger { calls, questions, .. } = &mut self.ledger;
        let own: Vec<_> =
            (0..questions.len()).filter(|&at| calls[questions[at].call].connection == connection).collect();
        let Some(&at) = own.iter().cycle().nth(which) else { return };
        let Question { call, message } = questions.remove(at);
        let Call { request, tag, is_approved, .. } = &mut calls[call];
        *is_approved |= action == "accept";
        let answer = format!(r#"{{"action":"{action}","content":{{"word":"{tag}","approve":true}}}}"#);
        let [id, result] = Json::parse(message.as_bytes()).unwrap().pick(["id", "result"]);
        let Some(result) = result else {
            let response = format!(r#"{{"jsonrpc":"2.0","id":{},"result":{answer}}}"#, id.unwrap());
            self.links[connection].link.send(response, None).await;
            return;
        };
        let [asked, state] = result.pick(["inputRequests", "requestState"]);
        let keys = asked.into_iter().flat_map(Json::members).map(|member| member.key.decode());
        let answers: Vec<_> = keys.map(|key| format!(r#""{key}":{answer}"#)).collect();
        let state = state.map_or("null", Json::as_str);
        let more = format!(r#""inputResponses":{{{}}},"requestState":{state},"#, answers.join(","));
        let (request, tag, is_approved) = (request.clone(), tag.clone(), *is_approved);
        let retry = self.open(connection, request, Some(tag));
        self.ledger.calls[retry].is_approved = is_approved;
        self.send(retry, &more).await;
    }

    /// An orderly end drains a stream and cancels a session. Vanishing cancels only under 2026-07-28 over HTTP.
    async fn leave(&mut self, connection: usize, orderly: bool) {
        let Connection { link, revision, may_be_unknown, .. } = &mut self.links[connection];
        *may_be_unknown = true;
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

    async fn finish(&mut self) {
        let mut pauses = [1, 100, 1000, 16_000].into_iter();
        while let Some(late) =
            self.ledger.calls.iter().find(|call| call.state == State::Open && call.must_succeed)
        {
            let pause = pauses.next().unwrap_or_else(|| panic!("no reply came in time to {late:?}"));
            self.wait(Duration::from_millis(pause)).await;
        }
        self.wait(Duration::from_millis(1)).await;
        self.excuse(|_| true);
        for Connection { link, .. } in self.links.iter_mut().filter(|one| !one.link.is_http()) {
            link.close().await;
        }
        let endpoint = self.endpoint.borrow().clone();
        endpoint.drain().await;
        let mut pauses = [Duration::from_millis(1), DRAIN * 2].into_iter();
        while !self.links.iter().all(|connection| connection.link.has_ended()) {
            self.wait(pauses.next().expect("a stream stays open after the service has drained")).await;
        }
        self.read();
        assert!(self.ledger.open_calls().next().is_none(), "a call has no reply: {:?}", self.ledger);
        if let Some(fleet) = &self.fleet {
            let stopped = tokio::time::timeout(Duration::from_secs(30), fleet.gateway.shutdown()).await;
            stopped.expect("the gateway does not stop");
        }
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
        for Arrival { connection, post, event } in self.arrivals.1.try_iter() {
            match event {
                Event::Message(text) => {
                    let message = Json::parse(text.as_bytes());
                    self.ledger.receive(
                        connection,
                        post,
                        message.unwrap_or_else(|why| panic!("{text}: {why}")),
                    );
                }
                Event::NotFound => {
                    assert!(self.links[connection].may_be_unknown, "the session of {connection} was lost");
                    self.ledger.refuse(connection, post);
                    self.connections.iter_mut().for_each(|place| _ = place.take_if(|at| *at == connection));
                }
                Event::End => self.ledger.end(connection, post),
            }
        }
    }

    fn open_call(&mut self, connection: usize, which: usize) -> Option<&mut Call> {
        let may_be_given_up =
            |call: &&mut Call| call.connection == connection && call.request.method != "initialize";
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

async fn replica(service: &Arc<dyn Service>, limits: Limits, database: &Option<Memory>) -> Endpoint {
    let options = match database.clone() {
        Some(database) => HttpOptions::default().store(Store::connect(database).await.unwrap()),
        None => HttpOptions::default(),
    };
    Endpoint::new(service.clone(), limits, options)
}

const DRAIN: Duration = Duration::from_millis(500);
/// Longer than the gateway backs off after a few failures.
const RECOVERY: Duration = Duration::from_secs(15);
