//! One request, from its encoding through its rounds of input to its result.

use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::time::Duration;

use mcpwire_core::protocol::{Ending, ErrorCode, Method, meta};
use mcpwire_core::write::{self, Object};
use mcpwire_core::{Frame, Json, Message};
use mcpwire_service::upstream::{Cause, Host, LinkError, Timeouts, UpstreamError};
use mcpwire_service::{Call, Caller, Encoded, Reply, Request};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout_at};

use super::{Client, ClientError, RawResult, Settings};
use crate::model::ProgressParams;
use crate::{decode, encode};

/// A request that is sent when it is awaited. Dropping it before it ends cancels it, and its task if it
/// has become one.
#[must_use = "a request is sent only when it is awaited"]
pub struct Invocation<'a, T> {
    request: Result<Request, ClientError>,
    run: Run<'a>,
    result: PhantomData<fn() -> T>,
}

/// The part of an invocation that does not depend on its result's type.
pub(super) struct Run<'a> {
    pub(super) client: &'a Client,
    pub(super) settings: Settings,
    pub(super) on_progress: Option<Box<dyn FnMut(ProgressParams) + Send + 'a>>,
}

impl<'a, T> Invocation<'a, T> {
    /// Calls `callback` at each report of progress.
    pub fn on_progress(mut self, callback: impl FnMut(ProgressParams) + Send + 'a) -> Self {
        self.run.on_progress = Some(Box::new(callback));
        self
    }

    /// Sets this call's wait for a reply, and raises its `max_timeout` to that if it is less. Default: the
    /// client's.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.run.settings.timeout = timeout;
        self.run.settings.max_timeout = self.run.settings.max_timeout.max(timeout);
        self
    }

    /// Sends the request, and gives the result as the server wrote it, without decoding or copying it.
    pub async fn raw(mut self) -> Result<RawResult, ClientError> {
        self.run.rounds(self.request?).await
    }

    /// `params` adds the parameters, and returns the user's own `_meta` if there is one.
    pub(super) fn new(
        client: &'a Client,
        method: &str,
        params: impl FnOnce(&mut Object<'_>) -> Result<Option<Vec<u8>>, ClientError>,
    ) -> Self {
        let run = Run { client, settings: client.0.settings, on_progress: None };
        Self { request: client.encode(method, params), run, result: PhantomData }
    }

    pub(super) fn with_arguments(
        client: &'a Client,
        method: Method,
        name: &str,
        arguments: &impl Serialize,
    ) -> Self {
        Self::new(client, method.name(), |params| {
            object(params.string("name", name).key("arguments"), arguments, "the arguments").map(|()| None)
        })
    }

    pub(super) fn with_params(client: &'a Client, method: &str, given: &impl Serialize) -> Self {
        Self::new(client, method, |params| {
            let mut text = Vec::new();
            object(&mut text, given, "the parameters")?;
            let given = Json::parse(&text).map_err(unencodable)?;
            params.copy_except(given, &["_meta"]);
            Ok(given.get("_meta").map(|meta| meta.as_bytes().to_vec()))
        })
    }
}

impl<'a, T: DeserializeOwned + 'a> IntoFuture for Invocation<'a, T> {
    type Output = Result<T, ClientError>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send + 'a>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { decode::value(self.raw().await?.json()).map_err(ClientError::Decode) })
    }
}

impl<T> fmt::Debug for Invocation<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Invocation").field("request", &self.request).finish_non_exhaustive()
    }
}

impl Run<'_> {
    async fn rounds(&mut self, mut request: Request) -> Result<RawResult, ClientError> {
        let client = self.client;
        let (upstream, timeouts) =
            (client.upstream(), Timeouts::new(self.settings.timeout, self.settings.max_timeout));
        let (mut round, mut may_list) =
            (0, upstream.mirrors_arguments() && request.method() == Some(Method::CallTool));
        loop {
            let mirrors = client.0.mirrors.of(&request);
            let relayed =
                upstream.send(&request, None, mirrors.as_deref().unwrap_or_default(), Some(timeouts));
            let answer = match relayed.finish(|message| self.notice(&message)).await {
                // The tool has not run, and its definition says which headers it lacked.
                Err(UpstreamError::Rpc(error)) if error.code() == ErrorCode::HEADER_MISMATCH && may_list => {
                    may_list = false;
                    if relist(client).await.is_err() || client.0.mirrors.of(&request) == mirrors {
                        return Err(ClientError::Rpc(error));
                    }
                    continue;
                }
                outcome => outcome?,
            };
            match answer.ending() {
                Ending::InputRequired => {}
                Ending::Task if self.settings.follows_tasks => {
                    return Box::pin(self.follow(&request, answer, timeouts)).await;
                }
                _ => return Ok(answer),
            }
            if round == upstream.limits().max_input_rounds {
                return Err(ClientError::TooManyRounds(round));
            }
            let retry = Box::pin(timeout_at(timeouts.until(), client.retry(&request, &answer, round))).await;
            request = retry.map_err(|_| LinkError::from(Cause::Timeout("max_timeout")))??;
            round += 1;
        }
    }

    fn notice(&mut self, message: &Encoded) {
        if let Some(callback) = &mut self.on_progress
            && let Ok(frame) = Frame::parse(message)
            && let Message::Notification(notification) = frame.view()
            && notification.method() == Some(Method::Progress)
            && let Some(Ok(progress)) = notification.params().json().map(decode::value)
        {
            callback(progress);
        }
    }
}

impl Client {
    /// Writes a 2026-07-28 request. The upstream gives it its id, and fits it to the server.
    pub(super) fn encode(
        &self,
        method: &str,
        params: impl FnOnce(&mut Object<'_>) -> Result<Option<Vec<u8>>, ClientError>,
    ) -> Result<Request, ClientError> {
        let (mut text, mut written) = (Vec::with_capacity(512), Ok(()));
        write::request(
            &mut text,
            |id| id.push(b'0'),
            method,
            |object| {
                written = params(object)
                    .map(|own| self.write_meta(&mut object.object("_meta"), method, own.as_deref()));
            },
        );
        written?;
        let frame =
            Frame::parse_with(text.into(), self.upstream().limits().scanner()).map_err(unencodable)?;
        Request::from_frame(frame, Caller::default()).map_err(unencodable)
    }

    fn write_meta(&self, object: &mut Object<'_>, method: &str, own: Option<&[u8]>) {
        if let Some(Ok(own)) = own.map(Json::parse) {
            let set_here =
                [meta::PROTOCOL_VERSION, meta::CLIENT_CAPABILITIES, meta::LOG_LEVEL, meta::PROGRESS_TOKEN];
            object.copy_except(own, &set_here);
        }
        object.raw_members(&self.0.meta);
        // Progress restarts the timeout, so it is wanted even if nobody looks at it.
        if Method::from_name(method).is_none_or(Method::has_subject) {
            object.integer(meta::PROGRESS_TOKEN, 0);
        }
    }

    /// The request again, with the input that `answer` asks for.
    async fn retry(
        &self,
        request: &Request,
        answer: &RawResult,
        round: usize,
    ) -> Result<Request, ClientError> {
        let [wanted, state] = answer.json().pick(["inputRequests", "requestState"]);
        let mut responses = Vec::new();
        for asked in wanted.into_iter().flat_map(Json::members) {
            responses.push((asked.key, self.respond(asked.value).await?));
        }
        if responses.is_empty() {
            // The server only wants to be asked again, and is given longer each time.
            sleep(Duration::from_millis(10) * (1 << round.min(7))).await;
        }
        let retry = request.with_params(&["inputResponses", "requestState"], |params| {
            if let Some(state) = state.and_then(Json::non_null) {
                params.json("requestState", state);
            }
            if !responses.is_empty() {
                let mut all = params.object("inputResponses");
                for (key, response) in &responses {
                    all.key_as_written(*key).extend_from_slice(response.result().as_ref());
                }
            }
        });
        retry.map_err(unencodable)
    }

    /// Has a callback answer one input request.
    pub(super) async fn respond(&self, asked: Json<'_>) -> Result<Reply, ClientError> {
        let [method, params] = asked.pick(["method", "params"]);
        let method = method.and_then(Json::text).and_then(Method::from_text);
        let method = method.ok_or_else(|| ClientError::Input("it is of an unknown kind".into()))?;
        let call = Call::guarded(|| self.0.callbacks.answer(method, params.unwrap_or(Json::EMPTY_OBJECT)));
        call.outcome().await.map_err(|error| ClientError::Input(error.message().into()))
    }
}

/// Listing makes requests itself, so its future needs a type that does not contain its own.
fn relist(client: &Client) -> Pin<Box<dyn Future<Output = Result<(), ClientError>> + Send + '_>> {
    Box::pin(async { client.list_tools().await.map(drop) })
}

/// Appends `value`, which must be an object or stand for an empty one.
fn object(out: &mut Vec<u8>, value: &impl Serialize, what: &str) -> Result<(), ClientError> {
    let start = out.len();
    encode::value(out, value).map_err(unencodable)?;
    match &out[start..] {
        [b'{', ..] => {}
        b"null" => _ = out.splice(start.., *b"{}"),
        _ => return Err(ClientError::Encode(format!("{what} must be a JSON object"))),
    }
    Ok(())
}

fn unencodable(error: impl fmt::Display) -> ClientError {
    ClientError::Encode(error.to_string())
}
