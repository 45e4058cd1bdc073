//! From a call of a job's tool to its handle.

use std::sync::Arc;

use mcpwire_core::Json;
use mcpwire_core::protocol::{Capability, RpcError};
use mcpwire_service::{Call, Emitter, Outcome, Reply, Request, unguessable_hex};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::sync::oneshot;
use tracing::Instrument;

use super::record::{Job, is_anonymous, later, now, owner_of};
use super::roster::Roster;
use super::runner::Runner;
use super::table::Table;
use super::{JobMode, Stage, polled, tasks};
use crate::decode;
use crate::server::ask::{Carried, Inputs};
use crate::server::definition::Entry;
use crate::server::{Context, Run, Setup, handler};
use crate::{encode, meta};

/// A call that is to become a job.
struct Start {
    setup: Arc<Setup>,
    entry: Arc<Entry>,
    request: Request,
    mode: JobMode,
    owner: String,
    key: Option<String>,
    /// There is one if there is a key.
    digest: Option<String>,
}

enum Admission {
    Room(Roster),
    /// The key has been used for this very call.
    Repeated(Box<Job>),
}

#[inline(never)]
pub(in crate::server) fn start(
    setup: &Arc<Setup>,
    entry: &Arc<Entry>,
    request: &Request,
    mode: JobMode,
) -> Result<Call, RpcError> {
    match mode {
        JobMode::Optional if !request.supports(Capability::Tasks) => {
            return handler::start(setup, entry, request, None);
        }
        JobMode::Required => request.require(Capability::Tasks)?,
        _ => {}
    }
    let start = match Start::new(setup, entry, request, mode) {
        Ok(start) => start,
        Err(refusal) => return Ok(refused(&refusal).into()),
    };
    let inputs = Inputs::open(&setup.sealer, &start.request)?;
    Ok(Call::streaming(|emitter| start.run(inputs, emitter)))
}

impl Start {
    fn new(setup: &Arc<Setup>, entry: &Arc<Entry>, sent: &Request, mode: JobMode) -> Result<Self, RpcError> {
        let argument = arguments(sent).get(polled::KEY).filter(|_| mode == JobMode::Polled);
        let request = match argument {
            Some(_) => sent.with_params(&["arguments"], |params| {
                params.object("arguments").copy_except(arguments(sent), &[polled::KEY]);
            })?,
            None => sent.clone(),
        };
        let is_set = |key: &Json<'_>| key.non_null().is_some() && !key.says("");
        let key = argument.filter(is_set).or(sent.params().meta().get(meta::IDEMPOTENCY_KEY).filter(is_set));
        let key = key.map(|key| key.text().map_or(key.as_str().into(), |text| text.decode()));
        let owner = owner_of(sent);
        match &key {
            Some(key) if key.len() > LONGEST_KEY => {
                return Err(RpcError::invalid_params(format!(
                    "An idempotency key has at most {LONGEST_KEY} bytes"
                )));
            }
            Some(_) if is_anonymous(sent) => return Err(RpcError::invalid_params(ANONYMOUS_KEY)),
            _ => {}
        }
        // The caller should hear of a bad argument now, and not when it comes for the result.
        let run = Run { setup, entry, request: &request, variables: None, context: None };
        (entry.handler.check_arguments)(run).map_err(|error| RpcError::invalid_params(error.to_string()))?;
        let (digest, key) = (key.as_ref().map(|_| digest(arguments(&request))), key.map(Into::into));
        Ok(Self { setup: setup.clone(), entry: entry.clone(), request, mode, owner, key, digest })
    }

    async fn run(self, inputs: Inputs, emitter: Emitter) -> Outcome {
        let Self { setup, entry, request, .. } = &self;
        let mut carried = Carried::default();
        if entry.asks_first {
            // Nobody is to be asked about a job that exists, or that could not start.
            match self.admit().await {
                Ok(Admission::Room(_)) => {}
                Ok(Admission::Repeated(job)) => return Ok(self.handle(&job, true)),
                Err(refusal) => return Ok(refused(&refusal)),
            }
            let context = Context::at(Stage::Prelude, inputs, setup, entry, request, None);
            let outcome = handler::launch(entry, context.clone(), &setup.blocking).forward(&emitter).await;
            let Some(pause) = context.take_pause() else { return outcome };
            carried = pause.carried;
        }
        Ok(self.begin(&carried).await.unwrap_or_else(|refusal| refused(&refusal)))
    }

    async fn admit(&self) -> Result<Admission, RpcError> {
        let table = Table(&self.setup);
        let mut roster = Roster::read(table, &self.request).await?;
        if let Some(id) = self.key.as_ref().and_then(|key| roster.started_with(key))
            && let Some(first) = table.job(id).await?
        {
            return match first.tool == self.entry.key && first.arguments_digest == self.digest {
                true => Ok(Admission::Repeated(Box::new(first))),
                false => Err(RpcError::invalid_params(KEY_IS_TAKEN)),
            };
        }
        let running = roster.running(table).await?;
        if running.len() >= table.limits().max_running {
            let seconds = running.iter().map(Job::seconds_to_wait).min().unwrap_or(60);
            return Err(busy(&format!("{} running", running.len()), seconds, "max_running"));
        }
        let unfetched = roster.make_room(table).await?;
        if let Some(soonest) = unfetched.iter().map(Job::time_left).min() {
            let what = format!("{} have ended and wait for their results to be fetched", unfetched.len());
            return Err(busy(&what, soonest.as_secs() + 1, "max_kept"));
        }
        match table.has_room_for(0) {
            true => Ok(Admission::Room(roster)),
            false => Err(busy("the memory for them is full", 60, "max_memory")),
        }
    }

    async fn begin(&self, carried: &Carried) -> Outcome {
        let (table, id) = (Table(&self.setup), unguessable_hex::<16>());
        loop {
            let roster = match self.admit().await? {
                Admission::Room(roster) => roster,
                Admission::Repeated(job) => return Ok(self.handle(&job, true)),
            };
            let place = self.setup.jobs.take_place(&self.setup.store, &id).ok_or_else(|| {
                busy(
                    &format!("{} running on this server", table.limits().max_running_total),
                    5,
                    "max_running_total",
                )
            })?;
            let job = self.record(&id);
            let changes = roster.add(table, &job, self.key.clone());
            let runner = Runner::new(&self.setup, &self.entry, &self.request, place, &job);
            let ((stored, is_stored), has_key) = (oneshot::channel(), self.key.is_some());
            let span = tracing::info_span!(parent: None, "job", tool = self.entry.key);
            span.follows_from(tracing::Span::current());
            // The commit is the runner's, so that cancelling this call cannot leave a record with no runner.
            tokio::spawn(runner.run(changes, stored, has_key, carried.clone()).instrument(span));
            if is_stored.await.map_err(|_| RpcError::internal("The server is shutting down"))?? {
                return Ok(self.handle(&job, false));
            }
        }
    }

    fn record(&self, id: &str) -> Job {
        let (limits, now) = (&self.setup.jobs.limits, now());
        Job {
            id: id.to_owned(),
            owner: self.owner.clone(),
            tool: self.entry.key.clone(),
            scopes: self.entry.scopes.clone(),
            arguments_digest: self.digest.clone(),
            created_ms: now,
            updated_ms: now,
            expires_ms: later(now, limits.lifetime),
            lease_ms: later(now, limits.lease),
            ..Job::default()
        }
    }

    fn handle(&self, job: &Job, is_repeated: bool) -> Reply {
        match self.mode {
            JobMode::Polled => polled::started(&self.setup, job, is_repeated),
            JobMode::Optional | JobMode::Required => tasks::created(&self.setup, job),
        }
    }
}

fn arguments(request: &Request) -> Json<'_> {
    request.params().arguments().unwrap_or(Json::EMPTY_OBJECT)
}

/// It is the same however the arguments are ordered, spaced and escaped.
fn digest(arguments: Json<'_>) -> String {
    let sorted = decode::value::<Value>(arguments).map(|mut value| {
        value.sort_all_objects();
        encode::model_to_vec(&value)
    });
    base64_simd::STANDARD.encode_to_string(Sha256::digest(sorted.as_deref().unwrap_or(arguments.as_bytes())))
}

fn busy(what: &str, seconds: u64, limit: &str) -> RpcError {
    RpcError::internal(format!("Too many jobs ({limit}): {what}, retry in {seconds} seconds"))
}

/// A model reads a tool's result, and often never sees an error.
fn refused(refusal: &RpcError) -> Reply {
    Reply::tool_error(refusal.message())
}

const LONGEST_KEY: usize = 128;
const ANONYMOUS_KEY: &str = "An idempotency key needs an authenticated caller, since anyone else could send \
    the same one. No job was started: call again without the key";
const KEY_IS_TAKEN: &str = "This idempotency key belongs to a job with another tool or other arguments. No job \
    was started: call again with a new key";
