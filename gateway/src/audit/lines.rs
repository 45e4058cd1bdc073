//! What the lines of the audit log say.

use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use mcpwire::ErrorCode;
use mcpwire::wire::Json;
use mcpwire::wire::write::{self, Object};
use mcpwire_service::sync::{Sharded, thread_index};
use mcpwire_service::{Caller, Denial, Request, redact, unguessable};

use super::commit::Commit;
use super::writer::{AuditFile, Writer};
use crate::status::Status;

/// The audit log as one config has it.
pub(crate) struct Audit {
    /// It passes from each config to the next, so that calls that span a reload end in the new file.
    pub(crate) writer: Arc<Writer>,
    with_arguments: bool,
    /// Random, so that the ids of two processes or configs differ.
    first_id: u64,
    ids: Sharded<AtomicU64>,
}

/// What the lines of one call have in common.
pub(crate) struct Entry {
    /// A JSON object.
    members: Vec<u8>,
}

/// How a call ended.
pub(crate) struct End<'a> {
    pub(crate) status: Status,
    pub(crate) took: Duration,
    pub(crate) reason: Option<&'a str>,
    pub(crate) code: Option<ErrorCode>,
}

impl Audit {
    pub(crate) fn new(
        file: AuditFile,
        with_arguments: bool,
        writer: Option<Arc<Writer>>,
    ) -> io::Result<Self> {
        let writer = match writer {
            Some(writer) => {
                writer.switch_to(file);
                writer
            }
            None => Arc::new(Writer::start(file, |out, count| {
                line(out, "lost", |line| _ = line.integer("lines", count))
            })?),
        };
        Ok(Self {
            writer,
            with_arguments,
            first_id: u64::from_ne_bytes(unguessable()),
            ids: Sharded::default(),
        })
    }

    pub(crate) fn entry(&self, request: &Request, rerouted: Option<&str>, server: Option<&str>) -> Entry {
        // Threads whose indexes end in the same byte share a counter, so no two calls get one number.
        let number = self.ids.local().fetch_add(1, Relaxed) << 8 | thread_index() as u64 & 0xff;
        let (view, mut members) = (request.view(), Vec::with_capacity(256));
        let mut entry = Object::new(&mut members);
        _ = write!(entry.key("id"), "\"{:016x}\"", self.first_id.wrapping_add(number));
        identify(&mut entry, request.caller());
        if let Some(session) = request.session() {
            entry.integer("session", session);
        }
        if let Some(id) =
            request.trace_context().as_ref().and_then(|trace| trace.traceparent.split('-').nth(1))
        {
            entry.string("traceId", id);
        }
        entry.string("method", &self.shown(&view.method_name().decode()));
        let subject = view.subject().and_then(Json::text).map(|subject| subject.decode());
        for (key, name) in [("name", subject.as_deref()), ("reroutedTo", rerouted)] {
            name.inspect(|name| _ = entry.string(key, &self.shown(name)));
        }
        server.inspect(|server| _ = entry.string("server", server));
        drop(entry);
        Entry { members }
    }

    /// Queues the line that says that a call goes to its server, unless the queue is full.
    pub(crate) fn start(&self, entry: &Entry, request: &Request) -> Option<Arc<Commit>> {
        self.writer
            .append_awaited(|out| line(out, "start", |line| self.add_arguments(entry.add_to(line), request)))
    }

    /// `unsent` is the request of a call that has no `start` line.
    pub(crate) fn end(&self, entry: &Entry, unsent: Option<&Request>, end: End<'_>) {
        self.writer.append(|out| {
            line(out, "end", |line| {
                entry.add_to(line).string("outcome", end.status.name());
                write::float(line.key("durationMs"), end.took.as_micros() as f64 / 1000.0);
                end.reason.inspect(|reason| _ = line.string("reason", reason));
                end.code.inspect(|code| _ = line.integer("code", code.0));
                unsent.inspect(|request| self.add_arguments(line, request));
            });
        });
    }

    pub(crate) fn denied(&self, denial: &Denial, caller: &Caller, skipped: u64) {
        let reason = match denial {
            Denial::InvalidToken => "the token is unknown, expired or revoked",
            Denial::Unavailable => "the token could not be checked",
            Denial::RateLimited(_) | Denial::BatchTooLarge(_) => "the caller is over its rate limit",
            _ => "the token was refused",
        };
        self.writer.append(|out| {
            line(out, "token_refused", |line| {
                caller.principal.as_ref().inspect(|principal| _ = line.string("principal", principal.id()));
                add_address(line, caller);
                line.string("reason", reason).integer("skipped", skipped);
            });
        });
    }

    /// An error's message as the reason of a failure. A server's own may quote the call's arguments or its URI.
    pub(crate) fn reason_of(&self, message: &str) -> String {
        if !self.with_arguments && !message.starts_with(LINK_FAILURE) {
            return "the server answered with an error".into();
        }
        // A URI may hold spaces, so nothing tells where it ends.
        let is_plain = |word: &&str| !word.contains("://") && redact(word) == *word;
        let words: Vec<_> = message.split(' ').take_while(is_plain).collect();
        let mut reason: String = words.join(" ").chars().take(LONGEST_REASON).collect();
        if reason.len() < message.len() {
            reason.push_str(" ...");
        }
        reason
    }

    /// A URI's password is never shown. Its query counts as arguments, unless a password could end in it.
    fn shown<'a>(&self, name: &'a str) -> Cow<'a, str> {
        if name.len() <= LONGEST_QUERY && memchr::memchr3(b'@', b'?', b'#', name.as_bytes()).is_none() {
            return name.into();
        }
        let query = name.find(['?', '#']).map(|at| &name[at..]);
        let query = query.filter(|query| self.with_arguments && !query.contains('@')).unwrap_or_default();
        redact(name).chars().chain(query.chars().take(LONGEST_QUERY)).collect()
    }

    fn add_arguments(&self, line: &mut Object<'_>, request: &Request) {
        if let Some(arguments) = request.params().arguments().filter(|_| self.with_arguments) {
            write::one_line(line.key("arguments"), arguments.as_bytes());
        }
    }
}

impl Entry {
    fn add_to<'l, 'o>(&self, line: &'l mut Object<'o>) -> &'l mut Object<'o> {
        line.raw_members(&self.members[1..self.members.len() - 1]);
        line
    }
}

fn line(out: &mut Vec<u8>, event: &str, members: impl FnOnce(&mut Object<'_>)) {
    let mut line = Object::new(out);
    _ = write!(line.key("time"), "\"{}\"", humantime::format_rfc3339_millis(SystemTime::now()));
    members(line.string("event", event));
    drop(line);
    out.push(b'\n');
}

fn identify(line: &mut Object<'_>, caller: &Caller) {
    match (&caller.principal, caller.remote) {
        (Some(principal), _) => line.string("caller", "principal").string("principal", principal.id()),
        (None, true) => line.string("caller", "anonymous"),
        (None, false) => line.string("caller", "local"),
    };
    add_address(line, caller);
}

fn add_address(line: &mut Object<'_>, caller: &Caller) {
    if let Some(address) = caller.address {
        _ = write!(line.key("address"), "\"{address}\"");
    }
}

/// How the errors begin that an `Upstream` makes of a failed link. They hold nothing of the call.
const LINK_FAILURE: &str = "The upstream server ";
const LONGEST_QUERY: usize = 512;
const LONGEST_REASON: usize = 256;
