//! Jobs as the Tasks extension shows them.

use std::sync::Arc;
use std::time::Duration;

use mcpwire_core::protocol::{Capability, ErrorCode, Method, Revision, RpcError};
use mcpwire_core::write::Object;
use mcpwire_service::store::from_millis;
use mcpwire_service::{Call, Encoded, Outcome, Reply, Request};
use serde_json::json;

use super::record::{Job, Output, Status, between, view};
use super::table::Table;
use crate::model::JsonObject;
use crate::server::{Setup, output};
use crate::{decode, meta};

/// Answers `tasks/get`, `tasks/update` or `tasks/cancel`.
pub(in crate::server) fn serve_task(setup: &Arc<Setup>, request: &Request) -> Result<Call, RpcError> {
    request.require(Capability::Tasks)?;
    let (setup, request) = (setup.clone(), request.clone());
    Ok(Call::future(async move {
        let (table, params) = (Table(&setup), request.params());
        let handle = params.task_id().ok_or_else(|| RpcError::invalid_params("taskId must be a string"))?;
        let job = table.find(&request, &handle.decode()).await?;
        match request.method() {
            Some(Method::UpdateTask) => {
                let responses = params.input_responses().filter(|responses| responses.is_object());
                let responses =
                    responses.ok_or_else(|| RpcError::invalid_params("inputResponses must be an object"))?;
                table.answer(job, responses).await?
            }
            Some(Method::CancelTask) => table.stop(job).await?,
            _ => return detailed(table, job).await,
        };
        Ok(Reply::new(output::complete(&setup, Revision::LATEST, 0, None, |_| {})))
    }))
}

/// The result that hands out a task.
pub(super) fn created(setup: &Setup, job: &Job) -> Reply {
    Reply::new(Encoded::object(|result| {
        describe(result.string("resultType", "task"), job);
        output::sign(result, setup, None);
    }))
}

async fn detailed(table: Table<'_>, mut job: Job) -> Outcome {
    // The extension has no request that extends a task, so following one does.
    let lifetime = table.limits().lifetime;
    if job.is_running() && job.time_left() < lifetime / 2 {
        job = table.extend(job, lifetime).await?;
    }
    let stored = if job.is_running() { Default::default() } else { table.fetch(&job).await? };
    let produced = Output::parse(&stored);
    if job.status == Status::Completed && produced.result.is_none() {
        return Err(RpcError::invalid_params("The task has expired"));
    }
    let progress = job.progress.as_ref().map(|progress| (meta::PROGRESS.into(), json!(progress)));
    let partial =
        produced.partial.and_then(|partial| Some((meta::PARTIAL.into(), decode::value(view(partial)).ok()?)));
    let meta: JsonObject = progress.into_iter().chain(partial).collect();
    Ok(Reply::new(output::complete(table.0, Revision::LATEST, stored.len(), Some(&meta), |result| {
        describe(result, &job);
        match (job.status, produced.result, produced.error) {
            (Status::Completed, Some(value), _) => _ = result.raw("result", value),
            (Status::Failed, _, Some(error)) => _ = result.raw("error", error),
            (Status::Failed | Status::Interrupted, ..) => {
                let message = job.reason.as_deref().unwrap_or_default();
                result.object("error").integer("code", ErrorCode::INTERNAL.0).string("message", message);
            }
            _ if !job.questions.is_empty() => input_requests(result, &job),
            _ => {}
        }
    })))
}

pub(super) fn input_requests(result: &mut Object<'_>, job: &Job) {
    let mut requests = result.object("inputRequests");
    job.questions.iter().for_each(|(key, question)| _ = requests.raw(key, question.get().as_bytes()));
}

fn describe(result: &mut Object<'_>, job: &Job) {
    let status = match job.status {
        Status::Running if job.questions.is_empty() => "working",
        Status::Running => "input_required",
        Status::Completed => "completed",
        Status::Failed | Status::Interrupted => "failed",
        Status::Stopped => "cancelled",
    };
    result.string("taskId", &job.id).string("status", status);
    let progress = job.progress.as_ref().filter(|_| job.is_running()).map(ToString::to_string);
    if let Some(message) = job.reason.as_ref().or(progress.as_ref()) {
        result.string("statusMessage", message);
    }
    for (key, time) in [("createdAt", job.created_ms), ("lastUpdatedAt", job.updated_ms)] {
        result.string(key, &humantime::format_rfc3339_millis(from_millis(time)).to_string());
    }
    result.integer("ttlMs", between(job.created_ms, job.expires_ms).as_millis() as u64);
    if job.is_running() {
        // A client then learns of the end within about a tenth of the time that the work took.
        let interval = (job.age() / 10).clamp(Duration::from_millis(100), Duration::from_secs(5));
        result.integer("pollIntervalMs", interval.as_millis() as u64);
    }
}
