//! What each caller has asked for, and so what it may receive.

use mcpwire_core::{Json, Kind};

use super::draft::Draft;
use super::policy::{Policy, Use};
use super::script::Transport;
use super::servers::{Run, with_runs};

#[derive(Debug, Default)]
pub(super) struct Ledger {
    pub(super) calls: Vec<Call>,
    /// What the service has asked and the script has not answered.
    pub(super) questions: Vec<Question>,
    /// A connection for each line that has no id to answer with.
    pub(super) broken_lines: Vec<usize>,
}

#[derive(Debug)]
pub(super) struct Call {
    pub(super) connection: usize,
    pub(super) request: Draft,
    /// As JSON.
    pub(super) id: String,
    /// Unique to the call and its retries, whereas callers use the same few ids and tokens.
    pub(super) tag: String,
    pub(super) state: State,
    /// Nothing has happened that would excuse an error or a delay.
    pub(super) must_succeed: bool,
    /// A batch's replies leave together, so one that is ready may follow its cancellation.
    pub(super) batched: bool,
    /// The HTTP request that carries it.
    pub(super) post: Option<usize>,
    pub(super) reach: Reach,
    /// Those that were in force while it was open. None is, for a call that was refused for its session.
    pub(super) policies: Vec<Policy>,
    pub(super) transport: Transport,
    /// The caller has accepted a question about it.
    pub(super) is_approved: bool,
}

impl Call {
    /// The name of the gateway's upstream that it goes to.
    pub(super) fn upstream(&self) -> &str {
        let name = self.request.subject.as_deref();
        name.and_then(|name| name.split_once("__")).map_or("", |(upstream, _)| upstream)
    }

    pub(super) fn may_run(&self, tool: &str, ms: Option<u64>) -> bool {
        let Self { transport, is_approved, .. } = *self;
        let used = Use { upstream: self.upstream(), tool, ms, transport, is_approved };
        self.policies.iter().any(|policy| policy.admits(used))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum State {
    Open,
    /// The service may not have read the cancellation yet.
    Cancelling,
    /// The caller has gone without cancelling, so the call may run on.
    Abandoned,
    Over,
}

/// How far a call's cancellation is sure to get. A restart or a lost session shortens that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    Nowhere,
    Gateway,
    Handler,
}

#[derive(Debug)]
pub(super) struct Question {
    pub(super) call: usize,
    /// A legacy request, or a result that says "input required".
    pub(super) message: String,
}

impl Ledger {
    /// The lowest id that the connection is not using. Half of them are strings, which look like the others.
    pub(super) fn free_id(&self, connection: usize, skipped: usize) -> String {
        let id = |index: usize| {
            if index.is_multiple_of(2) { format!("{}", index / 2) } else { format!("\"{}\"", index / 2) }
        };
        (2 + skipped..).map(id).find(|id| self.find(connection, |call| call.id == *id).is_none()).unwrap()
    }

    /// Takes a message that came on `connection`, in the response to `post` if that is HTTP.
    pub(super) fn receive(&mut self, connection: usize, post: Option<usize>, message: Json<'_>) {
        if message.kind() == Kind::Array {
            return message.elements().for_each(|message| self.receive(connection, post, message));
        }
        let [version, id, method, params, result, error] =
            message.pick(["jsonrpc", "id", "method", "params", "result", "error"]);
        assert!(version.is_some_and(|version| version.says("2.0")), "{message}");
        let tags: Vec<_> = message.as_str().split('@').skip(1).step_by(2).collect();
        let [token, meta] = params.unwrap_or(Json::EMPTY_OBJECT).pick(["progressToken", "_meta"]);
        let subscription = meta.and_then(|meta| meta.get("io.modelcontextprotocol/subscriptionId"));
        let is_reply = method.is_none();

        let addressee = if is_reply && id.is_none() {
            let cause = self.broken_lines.iter().position(|sender| *sender == connection);
            self.broken_lines.remove(cause.unwrap_or_else(|| panic!("nothing called for {message}")));
            return assert!(error.is_some_and(Json::is_object) && tags.is_empty(), "{message}");
        } else if let Some(id) = id.filter(|_| is_reply).or(token).or(subscription) {
            self.find(connection, |call| call.id == id.as_str())
        } else if let Some(tag) = tags.first() {
            self.find(connection, |call| call.tag.trim_matches('@') == *tag)
        } else {
            return assert!(!method.is_some_and(|method| method.says("notifications/progress")), "{message}");
        };
        let index = addressee.unwrap_or_else(|| panic!("no call of {connection} awaits {message}: {self:?}"));
        let call = &mut self.calls[index];
        assert_eq!(call.post, post, "{message} came in another call's response");
        assert!(tags.iter().all(|tag| *tag == call.tag.trim_matches('@')), "{message} is not for {call:?}");

        let [content, kind] = result.unwrap_or(Json::EMPTY_OBJECT).pick(["content", "resultType"]);
        if is_reply {
            assert_ne!(result.is_some(), error.is_some(), "{message}");
            let text = content.and_then(|content| content.elements().next()?.get("text"));
            let succeeded = text.is_some_and(|text| text.says(&call.tag));
            assert!(succeeded || !call.must_succeed, "{call:?} got {message}");
            call.state = State::Over;
        }
        if kind.is_some_and(|kind| kind.says("input_required")) || !is_reply && id.is_some() {
            self.questions.push(Question { call: index, message: message.as_str().into() });
        }
    }

    /// The response to `post` has ended, or without one, the connection's stream.
    pub(super) fn end(&self, connection: usize, post: Option<usize>) {
        let unanswered = self.find(connection, |call| call.post == post && call.state == State::Open);
        assert!(unanswered.is_none(), "no reply came to {:?}", unanswered.map(|index| &self.calls[index]));
    }

    /// The request `post` was refused because its session is unknown.
    pub(super) fn refuse(&mut self, connection: usize, post: Option<usize>) {
        for call in self.calls.iter_mut().filter(|call| (call.connection, call.post) == (connection, post)) {
            call.state = State::Over;
            call.policies.clear();
        }
    }

    pub(super) fn cut_off(&mut self, reach: Reach, affects: impl Fn(&Call) -> bool) {
        for call in self.calls.iter_mut().filter(|call| affects(call)) {
            (call.reach, call.must_succeed) = (call.reach.min(reach), false);
        }
    }

    /// No handler may have run twice for one call, or against the policy.
    pub(super) fn check_runs(&self, runs: &[Run]) {
        for (index, run) in runs.iter().enumerate().filter(|(_, run)| run.tag.starts_with('@')) {
            assert!(runs[..index].iter().all(|earlier| earlier.tag != run.tag), "a call ran twice: {run:?}");
            let admits = |call: &Call| call.tag == run.tag && call.may_run(run.tool, run.ms);
            assert!(self.calls.iter().any(admits), "{run:?} was not admitted: {self:?}");
        }
    }

    /// The service has read all that was sent, so cancelled calls must have stopped.
    pub(super) fn settle(&mut self) {
        for call in self.calls.iter_mut().filter(|call| call.state == State::Cancelling) {
            let is_running = with_runs(|runs| runs.iter().any(|run| run.tag == call.tag && !run.is_over));
            assert!(!is_running || call.reach < Reach::Handler, "{call:?} runs on after its cancellation");
            call.state =
                if call.batched || call.reach == Reach::Nowhere { State::Abandoned } else { State::Over };
        }
    }

    pub(super) fn open_calls(&mut self) -> impl Iterator<Item = &mut Call> {
        self.calls.iter_mut().filter(|call| call.state == State::Open)
    }

    fn find(&self, connection: usize, fits: impl Fn(&Call) -> bool) -> Option<usize> {
        self.calls
            .iter()
            .position(|call| call.connection == connection && call.state != State::Over && fits(call))
    }
}
