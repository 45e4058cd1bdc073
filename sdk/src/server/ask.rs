//! Asking the client for input. The handler returns, and is run again from its start with the answers.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};
use std::sync::atomic::Ordering;

use mcpwire_core::Json;
use mcpwire_core::protocol::{Capability, Method, RpcError};
use mcpwire_service::{Encoded, Outcome, Reply, Request, Sealer};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Context, output};
use crate::model::{
    CreateMessageParams, CreateMessageResult, ElicitAction, ElicitParams, ListRootsResult, Root,
};
use crate::schema::{Checker, Origin, Scratch, form_schema};
use crate::{Result, encode};

/// A question to the client, which has its answer only in a later run of the handler.
///
/// Questions that are all put before the first [`or_rerun`](Asked::or_rerun) go out together.
#[derive(Debug)]
#[must_use = "the client is asked only if the handler calls `or_rerun`"]
pub struct Asked<T> {
    answer: Result<T, NoAnswer>,
    /// The run, if the question has yet to be put.
    waiting: Option<Context>,
}

impl<T> Asked<T> {
    /// The answer, if the client has given it. Otherwise return the error with `?`: the client is then
    /// asked, and **the handler runs again from its start**. Whatever it does before this line happens
    /// once for each run, so put changes after the last question.
    ///
    /// The question is put even if the handler swallows the error, and that run's result is then discarded.
    pub fn or_rerun(self) -> Result<T, NoAnswer> {
        self.waiting.inspect(Context::interrupt);
        self.answer
    }

    fn settled(answer: Result<T, NoAnswer>) -> Self {
        Self { answer, waiting: None }
    }
}

/// The error that ends a run of a handler because an answer is not there, or its job has yet to start.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoAnswer(String);

/// What the user did with a form or a URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer<T> {
    /// They submitted the form, or agreed to open the URL.
    Accepted(T),
    /// They said no.
    Declined,
    /// They dismissed the question.
    Cancelled,
}

impl<T> Answer<T> {
    /// The content, if the user accepted.
    pub fn accepted(self) -> Option<T> {
        if let Self::Accepted(content) = self { Some(content) } else { None }
    }
}

/// Each question has a `key` that tells it from the handler's others. An answer counts only for the
/// question that was shown: if a later run words it differently, the client is asked anew. If the next run
/// changes it once more, the call fails.
impl Context {
    /// Whether the client can be asked for this kind of input. Asking one that cannot fails the call.
    pub fn supports(&self, capability: Capability) -> bool {
        self.request().supports(capability)
    }

    /// Asks the user to fill in a form, made from a struct of strings, numbers, booleans and unit enums.
    /// A form is not for passwords or keys: use [`Context::elicit_url`] for those.
    pub fn elicit<T: JsonSchema + DeserializeOwned>(&self, key: &str, message: &str) -> Asked<Answer<T>> {
        match form_schema::<T>() {
            Ok(schema) => self.elicit_with_schema(key, message, schema),
            Err(error) => Asked::settled(Err(self.refuse(RpcError::internal(error.to_string())))),
        }
    }

    /// Asks the user to fill in a form with a schema of your own. The answer is checked against it.
    pub fn elicit_with_schema<T: DeserializeOwned>(
        &self,
        key: &str,
        message: &str,
        schema: Value,
    ) -> Asked<Answer<T>> {
        self.ask(key, Method::Elicit, &ElicitParams::form(message, schema.clone()), |answer| {
            elicited(answer, |content| {
                Ok(Checker::new(&schema, Origin::Supplied)?.decode(content, &mut Scratch::default())?)
            })
        })
    }

    /// Asks the user to open a URL. Accepting means only that they did: check for yourself that whatever
    /// was to happen there has, and that it was this principal who did it.
    pub fn elicit_url(&self, key: &str, message: &str, url: &str) -> Asked<Answer<()>> {
        self.ask(key, Method::Elicit, &ElicitParams::url(message, url), |answer| elicited(answer, |_| Ok(())))
    }

    /// Asks the client's model for a message.
    pub fn sample(&self, key: &str, params: &CreateMessageParams) -> Asked<CreateMessageResult> {
        self.ask(key, Method::CreateMessage, params, typed)
    }

    /// Asks for the directories that the client works in.
    pub fn roots(&self, key: &str) -> Asked<Vec<Root>> {
        self.ask(key, Method::ListRoots, &serde_json::json!({}), |answer| {
            Ok(typed::<ListRootsResult>(answer)?.roots)
        })
    }

    /// Computes a value in the first run that gets here, and gives the same value to the later runs. It
    /// travels sealed through the client, which may replay a run but can neither read nor change it.
    pub fn remember<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        compute: impl FnOnce() -> T,
    ) -> Result<T> {
        let known = self.0.inputs.lock().carried.remembered.get(key).cloned();
        if let Some(known) = known {
            return Ok(serde_json::from_str(&known)?);
        }
        let value = compute();
        let encoded = serde_json::to_string(&value)?;
        self.0.inputs.lock().carried.remembered.insert(key.to_owned(), encoded);
        Ok(value)
    }

    /// The outcome of a run that was told to end for want of an answer, and returned a result all the same.
    #[inline]
    pub(super) fn ignored_interruption(&self) -> Option<Outcome> {
        if !self.0.is_interrupted.load(Ordering::Acquire) {
            return None;
        }
        // A question that cannot be put has failed for good, and the handler has dealt with that.
        self.0.inputs.lock().refusal = None;
        self.interruption()
    }

    /// The outcome of a run that failed for want of an answer.
    pub(super) fn interruption(&self) -> Option<Outcome> {
        let mut inputs = self.0.inputs.lock();
        if let Some(refusal) = inputs.refusal.take() {
            return Some(Err(refusal));
        }
        if inputs.pending.is_empty() {
            return inputs.job_is_due.then(|| inputs.pause());
        }
        // For a legacy client, the adapter runs the rounds and counts them.
        let limits = &self.0.callee.setup.limits;
        if inputs.carried.rounds >= limits.max_input_rounds && !self.run().revision().is_legacy() {
            return Some(Err(limits.too_many_rounds()));
        }
        inputs.carried.rounds += 1;
        if self.is_job() {
            return Some(inputs.pause());
        }
        // A legacy client sees all the runs as one call, whose progress may only rise.
        inputs.carried.progress.take_if(|_| !self.request().revision().is_legacy());
        let sealed = self.0.callee.setup.sealer.seal(self.request(), &encode::model_to_vec(&inputs.carried));
        Some(sealed.map(|state| {
            Reply::new(Encoded::object(|result| {
                result.string("resultType", "input_required").string("requestState", &state);
                output::sign(result, &self.0.callee.setup, None);
                let mut requests = result.object("inputRequests");
                for (key, question) in &inputs.pending {
                    requests.raw(key, question.as_ref());
                }
            }))
        }))
    }

    /// Ends the run that comes before a job, so that the job can begin.
    pub(super) fn hand_over(&self) -> NoAnswer {
        self.0.inputs.lock().job_is_due = true;
        self.interrupt();
        NoAnswer("The job has yet to start".into())
    }

    /// What a run has left if its job is to go on from there. Its outcome then means nothing.
    pub(super) fn take_pause(&self) -> Option<Pause> {
        let mut inputs = self.0.inputs.lock();
        let Inputs { carried, pending, .. } = inputs.is_paused.then(|| std::mem::take(&mut *inputs))?;
        Some(Pause { carried, questions: pending })
    }

    fn ask<T>(
        &self,
        key: &str,
        method: Method,
        params: &impl Serialize,
        read: impl FnOnce(Json<'_>) -> Result<T>,
    ) -> Asked<T> {
        let params = encode::model_to_vec(params);
        let answer = self.0.inputs.lock().answer(self.request(), key, &params);
        let answer = match answer {
            Ok(answer) => answer,
            Err(unsteady) => return Asked::settled(Err(self.refuse(unsteady))),
        };
        if let Some(answer) = answer {
            let read = Json::parse(answer.as_bytes()).map_err(Into::into).and_then(read);
            let unusable =
                |error| RpcError::invalid_params(format!("The answer to {key:?} is not usable: {error}"));
            return Asked::settled(read.map_err(|error| self.refuse(unusable(error))));
        }
        let needed = Json::parse(&params).ok().and_then(|params| Capability::needed_by(method, params));
        if let Some(Err(missing)) = needed.map(|needed| self.request().require(needed)) {
            return Asked::settled(Err(self.refuse(missing)));
        }
        let question =
            Encoded::object(|object| _ = object.string("method", method.name()).raw("params", &params));
        self.0.inputs.lock().pending.insert(key.to_owned(), question);
        let answer = Err(NoAnswer(format!("The client has yet to answer {key:?}")));
        Asked { answer, waiting: Some(self.clone()) }
    }

    fn interrupt(&self) {
        self.0.is_interrupted.store(true, Ordering::Release);
    }

    fn refuse(&self, error: RpcError) -> NoAnswer {
        let message = error.message().to_owned();
        self.0.inputs.lock().refusal.get_or_insert(error);
        NoAnswer(message)
    }
}

/// The questions and answers of one run.
#[derive(Default)]
pub(super) struct Inputs {
    pub(super) carried: Carried,
    pending: BTreeMap<String, Encoded>,
    refusal: Option<RpcError>,
    job_is_due: bool,
    is_paused: bool,
}

/// A run that ended so that another can follow in this process.
pub(super) struct Pause {
    pub(super) carried: Carried,
    /// The input requests that must be answered first.
    pub(super) questions: BTreeMap<String, Encoded>,
}

/// What one run hands to the next, sealed in `requestState`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Carried {
    questions: BTreeMap<String, Question>,
    remembered: BTreeMap<String, String>,
    rounds: usize,
    pub(super) progress: Option<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Question {
    /// A digest of its wording.
    wording: u64,
    /// The run before worded it otherwise.
    #[serde(default)]
    is_reworded: bool,
    answer: Option<String>,
}

impl Carried {
    pub(super) fn answer(&mut self, key: &str, answer: &str) {
        if let Some(question) = self.questions.get_mut(key) {
            question.answer = Some(answer.to_owned());
        }
    }
}

impl From<Carried> for Inputs {
    fn from(carried: Carried) -> Self {
        Self { carried, ..Self::default() }
    }
}

impl Inputs {
    #[inline]
    pub(super) fn open(sealer: &Sealer, request: &Request) -> Result<Self, RpcError> {
        if request.params().input_responses().is_some_and(|responses| !responses.is_object()) {
            return Err(RpcError::invalid_params("inputResponses must be an object"));
        }
        let Some(state) = sealer.open(request)? else { return Ok(Self::default()) };
        let carried = serde_json::from_slice::<Carried>(&state);
        carried.map(Self::from).map_err(|_| RpcError::invalid_params("requestState is not this server's"))
    }

    fn pause(&mut self) -> Outcome {
        self.is_paused = true;
        Err(RpcError::internal("The handler is to run again"))
    }

    /// The answer to a question, from an earlier round or from this one. Notes that it has been put.
    fn answer(&mut self, request: &Request, key: &str, params: &[u8]) -> Result<Option<String>, RpcError> {
        let mut digest = DefaultHasher::new();
        digest.write(params);
        let (wording, sent) = (digest.finish(), request.params());
        let fresh = || Some(sent.input_responses()?.get(key)?.as_str().to_owned());
        let (answer, is_reworded) = match self.carried.questions.get(key) {
            Some(earlier) if earlier.wording == wording => (earlier.answer.clone().or_else(fresh), false),
            Some(earlier) if earlier.is_reworded => return Err(unsteady(key)),
            Some(_) => (None, true),
            // A client that knows the question may answer it in its first request.
            None => (sent.request_state().is_none().then(fresh).flatten(), false),
        };
        let question = Question { wording, is_reworded, answer: answer.clone() };
        self.carried.questions.insert(key.to_owned(), question);
        Ok(answer)
    }
}

fn unsteady(key: &str) -> RpcError {
    RpcError::internal(format!(
        "The question {key:?} is worded differently in each run of the handler, so no answer fits it. Compute what \
         changes, such as a time or an id, with context.remember, and give each question a key of its own"
    ))
}

fn typed<T: DeserializeOwned>(json: Json<'_>) -> Result<T> {
    Ok(crate::decode::value(json)?)
}

fn elicited<T>(answer: Json<'_>, read: impl FnOnce(Json<'_>) -> Result<T>) -> Result<Answer<T>> {
    let [action, content] = answer.pick(["action", "content"]);
    Ok(match typed(action.ok_or_else(|| crate::Error::new("it has no action"))?)? {
        ElicitAction::Accept => {
            Answer::Accepted(read(content.and_then(Json::non_null).unwrap_or(Json::EMPTY_OBJECT))?)
        }
        ElicitAction::Decline => Answer::Declined,
        ElicitAction::Cancel => Answer::Cancelled,
    })
}
