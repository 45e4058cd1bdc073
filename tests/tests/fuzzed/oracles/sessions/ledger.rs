//! What each caller has asked for, and so what it may receive.

use serde_json::{Value, json};

use super::servers::with_runs;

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
    pub(super) request: Value,
    /// Unique to the call and its retries, whereas callers use the same few ids and tokens.
    pub(super) tag: String,
    pub(super) state: State,
    /// Nothing has happened that would excuse an error or a delay.
    pub(super) must_succeed: bool,
    /// A batch's replies leave together, so one that is ready may follow its cancellation.
    pub(super) batched: bool,
    /// The HTTP request that carries it.
    pub(super) post: Option<usize>,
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

#[derive(Debug)]
pub(super) struct Question {
    pub(super) call: usize,
    /// A legacy request, or a result that says "input required".
    pub(super) message: Value,
}

impl Ledger {
    /// The lowest id that the connection is not using. Half of them are strings, which look like the others.
    pub(super) fn free_id(&self, connection: usize) -> Value {
        let is_free = |id: &Value| self.find(connection, |call| call.request["id"] == *id).is_none();
        (1..).flat_map(|number| [json!(number), json!(number.to_string())]).find(is_free).unwrap()
    }

    /// Takes a message that came on `connection`, in the response to `post` if that is HTTP.
    pub(super) fn receive(&mut self, connection: usize, post: Option<usize>, message: &Value) {
        if let Value::Array(batch) = message {
            return batch.iter().for_each(|message| self.receive(connection, post, message));
        }
        assert_eq!(message["jsonrpc"], "2.0", "{message}");
        let text = message.to_string();
        let tags: Vec<_> = text.split('@').skip(1).step_by(2).collect();
        let (params, is_reply) = (&message["params"], message.get("method").is_none());
        let subscription = &params["_meta"]["io.modelcontextprotocol/subscriptionId"];

        let addressee = if is_reply && message.get("id").is_none() {
            let cause = self.broken_lines.iter().position(|sender| *sender == connection);
            self.broken_lines.remove(cause.unwrap_or_else(|| panic!("nothing called for {message}")));
            return assert!(message["error"].is_object() && tags.is_empty(), "{message}");
        } else if is_reply {
            self.find(connection, |call| call.request["id"] == message["id"])
        } else if message["method"] == "notifications/progress" {
            self.find(connection, |call| {
                call.request["params"]["_meta"]["progressToken"] == params["progressToken"]
            })
        } else if !subscription.is_null() {
            self.find(connection, |call| call.request["id"] == *subscription)
        } else if let Some(tag) = tags.first() {
            self.find(connection, |call| call.tag.trim_matches('@') == *tag)
        } else {
            return;
        };
        let index = addressee.unwrap_or_else(|| panic!("no call of {connection} awaits {message}: {self:?}"));
        let call = &mut self.calls[index];
        assert_eq!(call.post, post, "{message} came in another call's response");
        assert!(tags.iter().all(|tag| *tag == call.tag.trim_matches('@')), "{message} is not for {call:?}");

        if is_reply {
            assert_ne!(message.get("result").is_some(), message.get("error").is_some(), "{message}");
            let succeeded = message["result"]["content"][0]["text"] == *call.tag;
            assert!(succeeded || !call.must_succeed, "{call:?} got {message}");
            call.state = State::Over;
        }
        if message["result"]["resultType"] == "input_required" || !is_reply && message.get("id").is_some() {
            self.questions.push(Question { call: index, message: message.clone() });
        }
    }

    /// The response to `post` has ended, or without one, the connection's stream.
    pub(super) fn end(&self, connection: usize, post: Option<usize>) {
        let unanswered = self.find(connection, |call| call.post == post && call.state == State::Open);
        assert!(unanswered.is_none(), "no reply came to {:?}", unanswered.map(|index| &self.calls[index]));
    }

    /// The service has read all that was sent, so cancelled calls must have stopped.
    pub(super) fn settle(&mut self) {
        for call in self.calls.iter_mut().filter(|call| call.state == State::Cancelling) {
            let is_running = with_runs(|runs| runs.contains(&(call.tag.clone(), true)));
            assert!(!is_running, "{call:?} runs on after its cancellation");
            call.state = if call.batched { State::Abandoned } else { State::Over };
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
