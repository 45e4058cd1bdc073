//! Jobs as plain tools show them. A model reads these replies, so each says what to do next.

use std::time::Duration;

use mcpwire_core::Json;
use mcpwire_core::protocol::{Capability, Ending, ErrorCode, Method, Revision, RpcError};
use mcpwire_core::write::{self, Object};
use mcpwire_service::{Encoded, Outcome, Reply, Request};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::record::{Job, Output, Status, is_anonymous, view};
use super::roster::Roster;
use super::table::Table;
use super::tasks;
use crate::model::{JsonObject, Tool, ToolAnnotations};
use crate::schema::Scratch;
use crate::server::{Context, Handler, Setup, ToolDef, output};
use crate::{Error, Result, meta};

/// The argument that a polled tool gains.
pub(super) const KEY: &str = "idempotency_key";

#[derive(Clone, Copy)]
enum Verb {
    Status,
    List,
    Extend,
    Stop,
}

#[derive(Deserialize)]
struct Arguments {
    #[serde(default)]
    job: String,
    minutes: Option<Value>,
}

/// Has the listing of a polled tool say that it only starts the work.
pub(in crate::server) fn describe_start(tool: &mut Tool) -> Result<()> {
    let description = "Any unique text. Calling again with the same key and arguments gives the first job \
        instead of starting another.";
    let schema = tool.input_schema.as_object_mut();
    let properties =
        schema.and_then(|schema| schema.entry("properties").or_insert(json!({})).as_object_mut());
    let properties =
        properties.ok_or_else(|| Error::new("the properties of its schema must be an object"))?;
    if properties.insert(KEY.into(), json!({"type": "string", "description": description})).is_some() {
        return Err(Error::new(format!("a polled job has the argument {KEY} already")));
    }
    let note = "This starts a job in the background and returns its handle. Get the result with job_status.";
    tool.description = Some(tool.description.take().map_or(note.into(), |own| format!("{own}\n\n{note}")));
    tool.output_schema = None;
    Ok(())
}

/// The tools that follow the jobs of every polled tool.
pub(in crate::server) fn tools() -> [ToolDef; 4] {
    let handle = json!({"type": "string", "description": "The handle that starting the job returned."});
    let of = |properties| json!({"type": "object", "properties": properties, "required": ["job"]});
    let minutes =
        json!({"type": "integer", "minimum": 1, "description": "How long from now the job is to be kept."});
    [
        tool(
            Verb::Status,
            "job_status",
            "Says how far a background job is, and gives its result once it has ended.",
            of(json!({"job": handle})),
        ),
        tool(
            Verb::List,
            "list_jobs",
            "Lists your background jobs, newest first, with their handles.",
            json!({"type": "object", "properties": {}}),
        ),
        tool(
            Verb::Extend,
            "extend_job",
            "Puts off the time at which a background job is stopped and its result is forgotten.",
            of(json!({"job": handle, "minutes": minutes})),
        ),
        tool(
            Verb::Stop,
            "stop_job",
            "Stops a background job for good, and gives its partial results.",
            of(json!({"job": handle})),
        ),
    ]
}

/// The result that hands out a job.
pub(super) fn started(setup: &Setup, job: &Job, is_repeated: bool) -> Reply {
    let (id, tool) = (&job.id, &job.tool);
    let what = match is_repeated {
        false => format!("Started job {id}, which runs {tool} in the background."),
        true => format!("Job {id} was started earlier with this key, so no other was started."),
    };
    let next = match job.is_running() {
        true => next_step(job),
        false => format!("It has ended: call job_status with job=\"{id}\" now."),
    };
    reply(setup, job, &format!("{what} {next}"), &Output::default(), false)
}

fn tool(verb: Verb, name: &str, description: &str, schema: Value) -> ToolDef {
    let annotations = ToolAnnotations {
        read_only_hint: Some(matches!(verb, Verb::Status | Verb::List)),
        destructive_hint: Some(matches!(verb, Verb::Stop)),
        open_world_hint: Some(false),
        ..ToolAnnotations::default()
    };
    let (description, annotations) = (Some(description.into()), Some(annotations));
    let handler = Handler::future(move |context| async move {
        let arguments = context.run().arguments(&mut Scratch::default())?;
        // A missing scope or capability is for the host to mend, and all else for the model.
        serve(verb, &context, arguments).await.map_err(|error| match error.code() {
            ErrorCode::INVALID_REQUEST | ErrorCode::MISSING_CAPABILITY => error.into(),
            _ => Error::new(error.message()),
        })
    });
    let mut listing = Tool { description, annotations, ..Tool::new(name, schema) };
    if matches!(verb, Verb::List) {
        super::mark_per_caller(&mut listing);
    }
    ToolDef::from_parts(listing, None, handler)
}

async fn serve(verb: Verb, context: &Context, arguments: Arguments) -> Outcome {
    let (table, request) = (Table(&context.0.callee.setup), context.request());
    let job = table.find(request, arguments.job.trim());
    match verb {
        Verb::List => list(table, request).await,
        Verb::Status => {
            let responses = request.params().input_responses().unwrap_or(Json::EMPTY_OBJECT);
            let job = table.answer(job.await?, responses).await?;
            if job.questions.is_empty() { status(table, &job).await } else { ask(context, &job) }
        }
        Verb::Extend => {
            let minutes = arguments.minutes.as_ref().and_then(Value::as_f64);
            let wanted = minutes
                .map_or(table.limits().lifetime, |minutes| Duration::from_secs((minutes * 60.0) as u64));
            extend(table, job.await?, wanted).await
        }
        Verb::Stop => {
            let (mut job, asked) = (table.stop(job.await?).await?, Instant::now());
            // The runner has the newest partial results, and they are worth a short wait.
            while job.is_running() && asked.elapsed() < Duration::from_secs(3) {
                sleep(Duration::from_millis(25)).await;
                job = table.find(request, &job.id).await?;
            }
            status(table, &job).await
        }
    }
}

async fn status(table: Table<'_>, job: &Job) -> Outcome {
    let name = format!("Job {} ({})", job.id, job.tool);
    if job.is_running() {
        let state = if job.stop_requested { "is being stopped" } else { "is running" };
        let progress =
            job.progress.as_ref().map(|progress| format!(" Progress: {progress}.")).unwrap_or_default();
        let text =
            format!("{name} {state}, and began {} ago.{progress} {}", spoken(job.age()), next_step(job));
        return Ok(reply(table.0, job, &text, &Output::default(), false));
    }
    let stored = table.fetch(job).await?;
    let produced = Output::parse(&stored);
    let has_error =
        produced.result.is_some_and(|result| Ending::of_result(view(result)) == Ending::ToolError);
    let (reason, again) = (job.reason.as_deref().unwrap_or_default().trim_end_matches('.'), &job.tool);
    let retry = format!("This is final: to try again, call {again} anew, without reusing its {KEY}.");
    let text = match job.status {
        Status::Completed if has_error => format!("{name} has failed. {retry}"),
        Status::Completed | Status::Running => format!("{name} has finished. There is no need to ask again."),
        Status::Failed | Status::Interrupted => format!("{name} has failed. {reason}. {retry}"),
        Status::Stopped => format!("{name} has stopped. {reason}. {retry}"),
    };
    let follows = match (produced.result, produced.partial) {
        (Some(_), None) if has_error => "The error follows.",
        (Some(_), Some(_)) => "The error follows, and then its partial results.",
        (Some(_), None) if job.status == Status::Completed => "Its result follows.",
        (Some(_), None) => "It did produce a result afterwards, which follows.",
        (None, Some(_)) => "Its partial results follow.",
        (None, None) => "It left no partial results.",
    };
    let is_error = has_error || matches!(job.status, Status::Failed | Status::Interrupted);
    Ok(reply(table.0, job, &format!("{text} {follows}"), &produced, is_error))
}

/// Puts the job's open questions as this call's own. The retry brings the answers.
fn ask(context: &Context, job: &Job) -> Outcome {
    for question in job.questions.values() {
        let [method, params] = view(question.get().as_bytes()).pick(["method", "params"]);
        let method = method.and_then(Json::text).and_then(Method::from_text);
        let needed = method.zip(params).and_then(|(method, params)| Capability::needed_by(method, params));
        needed.map_or(Ok(()), |needed| context.request().require(needed))?;
    }
    Ok(Reply::new(Encoded::object(|result| {
        tasks::input_requests(result.string("resultType", "input_required"), job);
        output::sign(result, &context.0.callee.setup, None);
    })))
}

async fn extend(table: Table<'_>, job: Job, wanted: Duration) -> Outcome {
    let (job, limit) = (table.extend(job, wanted).await?, table.limits().max_lifetime);
    let mut text = format!("Job {} is now kept for {}.", job.id, spoken(job.time_left()));
    if job.age().saturating_add(wanted) > limit {
        text += &format!(" No job can be extended past {} from its start (max_lifetime).", spoken(limit));
    }
    if job.is_running() {
        text += &format!(" {}", when_to_ask(&job));
    }
    Ok(reply(table.0, &job, &text, &Output::default(), false))
}

async fn list(table: Table<'_>, request: &Request) -> Outcome {
    if is_anonymous(request) {
        return Err(RpcError::invalid_params(
            "Jobs are listed only for an authenticated caller. Call job_status with a handle",
        ));
    }
    let jobs = table.jobs(&Roster::read(table, request).await?.ids()).await?;
    let line = |job: &Job| {
        let state = match job.status {
            Status::Running if job.questions.is_empty() => "running",
            Status::Running => "waiting for an answer",
            Status::Completed => "finished",
            Status::Failed | Status::Interrupted => "failed",
            Status::Stopped => "stopped",
        };
        let (age, left) = (spoken(job.age()), spoken(job.time_left()));
        format!("\n{} ({}): {state}, began {age} ago, expires in {left}", job.id, job.tool)
    };
    let text = match jobs.iter().rev().map(line).collect::<String>() {
        lines if lines.is_empty() => "You have no jobs.".into(),
        lines => format!("Your jobs, newest first. Call job_status with a handle for more.{lines}"),
    };
    Ok(Reply::new(output::complete(table.0, Revision::LATEST, text.len(), None, |result| {
        content(result, &text, [].into_iter());
    })))
}

fn next_step(job: &Job) -> String {
    let left = spoken(job.time_left());
    format!(
        "{} In {left} it is stopped and forgotten, unless you call extend_job. To end it early, call stop_job.",
        when_to_ask(job)
    )
}

fn when_to_ask(job: &Job) -> String {
    format!("Wait {} seconds, then call job_status with job=\"{}\".", job.seconds_to_wait(), job.id)
}

fn spoken(time: Duration) -> String {
    humantime::format_duration(Duration::from_secs(time.as_secs_f64().round() as u64)).to_string()
}

/// `text`, then what the job produced. Only a result of the job's own is structured, since some hosts show
/// a model nothing but that.
fn reply(setup: &Setup, job: &Job, text: &str, produced: &Output<'_>, is_error: bool) -> Reply {
    let own = view(produced.result.unwrap_or_default());
    let [blocks, structured, own_meta] = own.pick(["content", "structuredContent", "_meta"]);
    let mut meta: JsonObject = own_meta.and_then(|own| crate::decode::value(own).ok()).unwrap_or_default();
    meta.insert(meta::JOB.into(), json!({"id": job.id, "status": job.status}));
    let size = text.len() + own.as_bytes().len();
    Reply::new(output::complete(setup, Revision::LATEST, size, Some(&meta), |result| {
        content(result, text, blocks.into_iter().chain(produced.partial.map(view)).flat_map(Json::elements));
        structured.inspect(|structured| _ = result.json("structuredContent", *structured));
        if is_error {
            result.boolean("isError", true);
        }
    }))
}

fn content<'a>(result: &mut Object<'_>, text: &str, blocks: impl Iterator<Item = Json<'a>>) {
    write::array(
        result.key("content"),
        [None].into_iter().chain(blocks.map(Some)),
        |out, block| match block {
            Some(block) => out.extend_from_slice(block.as_bytes()),
            None => _ = Object::new(out).string("type", "text").string("text", text),
        },
    );
}
