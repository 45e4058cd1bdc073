//! What the owner of a job can do with it, on any replica.

use std::time::Duration;

use mcpwire_core::Json;
use mcpwire_core::protocol::RpcError;
use mcpwire_service::Request;
use serde_json::value::RawValue;

use super::record::{Job, later, now, owner_of};
use super::table::Table;

impl Table<'_> {
    /// The job with this handle. Another's job is answered for as one that does not exist.
    pub(super) async fn find(self, request: &Request, handle: &str) -> Result<Job, RpcError> {
        let is_well_formed = handle.len() == 32 && handle.bytes().all(|byte| byte.is_ascii_hexdigit());
        let job = if is_well_formed { self.job(handle).await? } else { None };
        let job = job.filter(|job| job.owner == owner_of(request)).ok_or_else(unknown)?;
        request.caller().require_scopes(&job.scopes)?;
        Ok(job)
    }

    /// Asks the job's runner to stop it.
    pub(super) async fn stop(self, job: Job) -> Result<Job, RpcError> {
        self.change(job, |job| job.is_running() && !std::mem::replace(&mut job.stop_requested, true)).await
    }

    /// Has the job last that long from now, as far as `max_lifetime` allows. This never shortens it.
    pub(super) async fn extend(self, job: Job, by: Duration) -> Result<Job, RpcError> {
        let until = later(now(), by).min(later(job.created_ms, self.limits().max_lifetime));
        self.change(job, |job| {
            job.expires_ms < until && std::mem::replace(&mut job.expires_ms, until) < until
        })
        .await
    }

    /// Takes the `responses` that are for open questions, and ignores the others.
    pub(super) async fn answer(self, job: Job, responses: Json<'_>) -> Result<Job, RpcError> {
        let limit = self.limits().max_result;
        let mut is_too_large = false;
        let take = |job: &mut Job| {
            let open = job.questions.len();
            let mut size: usize = job.answers.values().map(|answer| answer.get().len()).sum();
            for response in responses.members() {
                let key = response.key.decode();
                if job.questions.contains_key(&*key)
                    && let Ok(answer) = RawValue::from_string(response.value.as_str().to_owned())
                {
                    size += answer.get().len();
                    job.questions.remove(&*key);
                    job.answers.insert(key.into_owned(), answer);
                }
            }
            is_too_large = size > limit;
            job.questions.len() < open && !is_too_large
        };
        let job = self.change(job, take).await?;
        if is_too_large {
            return Err(RpcError::invalid_params(format!(
                "The answers pass the limit of {limit} bytes (max_result)"
            )));
        }
        Ok(job)
    }

    /// Changes the job and tells its runner, unless `edit` finds nothing to do in it as it was just read.
    async fn change(self, mut job: Job, mut edit: impl FnMut(&mut Job) -> bool) -> Result<Job, RpcError> {
        if !edit(&mut job) {
            return Ok(job);
        }
        let job = self.update(&job.id, None, edit).await?.ok_or_else(unknown)?;
        if job.is_running() {
            self.nudge(&job.id);
        }
        Ok(job)
    }
}

fn unknown() -> RpcError {
    RpcError::invalid_params(
        "There is no job with this handle: it has expired, or was never started by this caller",
    )
}
