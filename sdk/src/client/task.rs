//! Following a task to its end.

use std::collections::HashSet;
use std::time::Duration;

use mcpwire_core::Json;
use mcpwire_core::protocol::{ErrorCode, Method, RpcError};
use mcpwire_core::write::Object;
use mcpwire_service::Request;
use mcpwire_service::upstream::{Cause, LinkError, Timeouts};
use serde::de::Error as _;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout_at};

use super::invocation::Run;
use super::{Client, ClientError, RawResult};
use crate::{decode, meta};

/// A task on a server. Dropping it cancels the task, unless that has ended.
struct Task<'a> {
    client: &'a Client,
    id: String,
    has_ended: bool,
    /// The keys of the input requests that have been answered. A server may go on showing them for a while.
    answered: HashSet<String>,
    rounds: usize,
    /// The last status message, and how many there have been.
    heard: (String, u64),
}

impl Run<'_> {
    /// The result of the task that `created` announces as the answer to `request`.
    pub(super) async fn follow(
        &mut self,
        request: &Request,
        created: RawResult,
        timeouts: Timeouts,
    ) -> Result<RawResult, ClientError> {
        let id = created
            .json()
            .get("taskId")
            .and_then(Json::text)
            .filter(|_| request.method() == Some(Method::CallTool));
        let id =
            id.ok_or_else(|| malformed("a task must have an id, and answer a tool call"))?.decode().into();
        let (answered, heard) = Default::default();
        let mut task = Task { client: self.client, id, has_ended: false, answered, rounds: 0, heard };
        let ended = timeout_at(timeouts.until(), self.poll(&mut task, created, timeouts)).await;
        match ended.unwrap_or_else(|_| Err(LinkError::from(Cause::Timeout("max_timeout")).into())) {
            Err(error @ (ClientError::Rpc(_) | ClientError::Link(_))) => {
                Err(ClientError::TaskLost(Box::new(error)))
            }
            outcome => outcome,
        }
    }

    async fn poll(
        &mut self,
        task: &mut Task<'_>,
        mut state: RawResult,
        timeouts: Timeouts,
    ) -> Result<RawResult, ClientError> {
        loop {
            let [status, interval] = state.json().pick(["status", "pollIntervalMs"]);
            // The first answer has no result even if the task has ended, and then there is no need to wait.
            if status.is_none_or(|status| ["working", "input_required"].iter().any(|word| status.says(word)))
            {
                let interval = interval.and_then(Json::as_f64).map_or(1000, |interval| interval as u64);
                sleep(Duration::from_millis(interval).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL)).await;
            }
            state = task
                .persist(&task.request(Method::GetTask, |_| {})?, self.settings.timeout, timeouts)
                .await?;
            let [status, message, error] = state.json().pick(["status", "statusMessage", "error"]);
            let (status, message) = (text(status), text(message));
            task.has_ended = matches!(&*status, "completed" | "failed" | "cancelled");
            match &*status {
                "working" => self.report(task, state.json(), message),
                "input_required" => task.answer(state.json(), self.settings.timeout, timeouts).await?,
                "completed" => {
                    return state.member("result").ok_or_else(|| malformed("the task has no result"));
                }
                "failed" => {
                    return Err(ClientError::TaskFailed(failure(
                        error.unwrap_or(Json::EMPTY_OBJECT),
                        message,
                    )));
                }
                "cancelled" => return Err(ClientError::TaskCancelled(message)),
                _ => return Err(malformed("the task has an unknown status")),
            }
        }
    }

    /// Tasks have only a line of text for progress. Unless a server adds its numbers, the lines are counted.
    fn report(&mut self, task: &mut Task<'_>, state: Json<'_>, message: String) {
        let Some(callback) = self.on_progress.as_mut().filter(|_| message != task.heard.0) else { return };
        task.heard = (message, task.heard.1 + 1);
        let exact = state.get("_meta").and_then(|all| decode::value(all.get(meta::PROGRESS)?).ok());
        let mut report = exact
            .filter(serde_json::Value::is_object)
            .unwrap_or_else(|| json!({"progress": task.heard.1, "message": task.heard.0}));
        report["progressToken"] = 0.into();
        serde_json::from_value(report).into_iter().for_each(callback);
    }
}

impl Task<'_> {
    fn request(&self, method: Method, more: impl FnOnce(&mut Object<'_>)) -> Result<Request, ClientError> {
        self.client.encode(method.name(), |params| {
            more(params.string("taskId", &self.id));
            Ok(None)
        })
    }

    /// Sends a request that is safe to repeat. The task outlives a server's restart or an outage of its
    /// store, so those are waited out for up to `timeout`.
    async fn persist(
        &self,
        request: &Request,
        timeout: Duration,
        timeouts: Timeouts,
    ) -> Result<RawResult, ClientError> {
        let (upstream, began, mut pause) =
            (self.client.upstream(), Instant::now(), Duration::from_millis(100));
        loop {
            let error = match upstream.send(request, None, &[], Some(timeouts)).finish(drop).await {
                Ok(answer) => return Ok(answer),
                Err(error) => ClientError::from(error),
            };
            let may_pass = match (&error, error.link_cause()) {
                (ClientError::Rpc(error), _) => error.code() == ErrorCode::INTERNAL,
                (_, Some(Cause::Status { status, .. })) => matches!(status, 429 | 500..),
                (_, cause) => matches!(cause, Some(Cause::Unreachable(_) | Cause::Disconnected(_))),
            };
            if !may_pass || began.elapsed() + pause > timeout {
                return Err(error);
            }
            if tokio::time::timeout(pause, upstream.closed()).await.is_ok() {
                return Err(error);
            }
            pause = (pause * 2).min(Duration::from_secs(5));
        }
    }

    async fn answer(
        &mut self,
        state: Json<'_>,
        timeout: Duration,
        timeouts: Timeouts,
    ) -> Result<(), ClientError> {
        let wanted = state.get("inputRequests").into_iter().flat_map(Json::members);
        let wanted: Vec<_> = wanted.filter(|asked| self.answered.insert(asked.key.decode().into())).collect();
        if wanted.is_empty() {
            return Ok(());
        }
        if self.rounds == self.client.upstream().limits().max_input_rounds {
            return Err(ClientError::TooManyRounds(self.rounds));
        }
        self.rounds += 1;
        for asked in wanted {
            let response = self.client.respond(asked.value).await?;
            let update = self.request(Method::UpdateTask, |params| {
                params
                    .object("inputResponses")
                    .key_as_written(asked.key)
                    .extend_from_slice(response.result().as_ref());
            })?;
            self.persist(&update, timeout, timeouts).await?;
        }
        Ok(())
    }
}

impl Drop for Task<'_> {
    fn drop(&mut self) {
        if !self.has_ended
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
            && let Ok(cancel) = self.request(Method::CancelTask, |_| {})
        {
            let timeouts = Timeouts::new(CANCELLING, CANCELLING);
            let sending = self.client.upstream().send(&cancel, None, &[], Some(timeouts)).finish(drop);
            let unsent = self.client.0.cancelling.subscribe();
            runtime.spawn(async move {
                _ = sending.await;
                drop(unsent);
            });
        }
    }
}

fn failure(error: Json<'_>, status_message: String) -> RpcError {
    let [code, message, data] = error.pick(["code", "message", "data"]);
    let code =
        code.and_then(|code| code.as_integer()?.try_into().ok()).map_or(ErrorCode::INTERNAL, ErrorCode);
    let error = RpcError::new(code, if message.is_some() { text(message) } else { status_message });
    data.into_iter().fold(error, RpcError::with_data)
}

fn text(value: Option<Json<'_>>) -> String {
    value.and_then(Json::text).map(|text| text.decode().into_owned()).unwrap_or_default()
}

fn malformed(why: &str) -> ClientError {
    ClientError::Decode(serde_json::Error::custom(why))
}

const SHORTEST_INTERVAL: Duration = Duration::from_millis(20);
const LONGEST_INTERVAL: Duration = Duration::from_secs(300);
/// How long closing a client waits for a server to take a cancellation.
const CANCELLING: Duration = Duration::from_secs(5);
