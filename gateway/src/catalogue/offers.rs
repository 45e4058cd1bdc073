//! A server's list under the gateway's names and policy.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use mcpwire::wire::protocol::{Mirror, meta};
use mcpwire::wire::{Json, Kind as JsonKind};
use mcpwire::{RpcError, Schema, UriTemplate};
use mcpwire_service::redact;

use super::listing;
use super::naming::Naming;
use crate::extensions::{is_visible_to, pages_of};
use crate::metrics::{Meters, ToolCounts};
use crate::policy::{Access, DeclaredKeys, Gate, Subject, check_keys};
use crate::setup::{Member, Setup};
use crate::upstreams::{Kind, List};

pub(super) struct Offers {
    pub(super) list: Arc<List>,
    /// The tools that `gate` was made from.
    pub(super) tools: Arc<List>,
    pub(super) naming: Naming,
    pub(super) gate: Gate,
    pub(super) entries: Vec<Arc<Offer>>,
    /// For tools: the pages that they name, which the server need not list.
    pub(super) pages: Vec<Arc<Offer>>,
}

/// One tool, prompt, resource or template.
pub(crate) struct Offer {
    pub(crate) public: Box<str>,
    /// The server's own name for it, if that is another.
    pub(crate) original: Option<Box<str>>,
    /// Its element of the gateway's list, or nothing if it is not listed.
    pub(crate) listing: Box<[u8]>,
    pub(crate) access: Access,
    pub(crate) mirrors: Vec<Mirror>,
    pub(crate) job_role: Option<JobRole>,
    /// Present for a template. It is compiled when a URI is first matched against it.
    template: Option<OnceLock<Option<UriTemplate>>>,
    /// Its server has an MCP App, which may call it by its own name.
    pub(super) is_for_apps: bool,
    /// Only apps are to call it.
    pub(super) is_hidden_from_models: bool,
    /// Looked up at its first call.
    counts: OnceLock<Option<Arc<ToolCounts>>>,
    /// Present if arguments are to be validated. It is compiled at the first call.
    schema: Option<OnceLock<Result<Schema, String>>>,
    declared_keys: OnceLock<Option<DeclaredKeys>>,
    /// Small arguments have taken long to validate.
    is_slow: AtomicBool,
}

/// What a tool has to do with its server's jobs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum JobRole {
    /// It starts or lists them, and keeps callers apart if it is told who they are.
    PerCaller,
    /// It acts on the polled job that its argument `job` names.
    Follows,
}

impl Offers {
    pub(super) fn of_tools(setup: &Setup, member: &Member, naming: Naming, tools: Arc<List>) -> Self {
        let (mut subjects, mut names, mut has_jobs) = (Vec::new(), Vec::new(), false);
        tools.for_each(|tool| {
            let own = tool.get("name").and_then(Json::text).map(|name| name.decode().into_owned());
            subjects.push(own.as_deref().map(|own| subject(member, tool, own)));
            names.extend(own);
            has_jobs |= is_per_caller(tool);
        });
        for tool in member.config.overrides.keys().filter(|tool| !names.contains(tool)) {
            setup.report(format!("server {:?}: the override of {tool:?} matches no tool", member.name()));
        }
        let gate = member.policy.gate(subjects.iter().flatten());
        let page = |uri: &String| Arc::new(Offer::unlisted(naming.uri(member, uri), uri, gate.page(uri)));
        let pages = naming.pages.iter().map(page).collect();
        let offers = Self { list: tools.clone(), tools, naming, gate, entries: Vec::new(), pages };
        let mut subjects = subjects.into_iter();
        offers.filled(setup, member, Kind::Tools, |offers, tool| {
            let subject = subjects.next().flatten().ok_or_else(|| keyless(Kind::Tools))?;
            offers.tool(member, tool, &subject, has_jobs)
        })
    }

    /// The prompts, resources or templates of the server that has these tools.
    pub(super) fn beside(&self, setup: &Setup, member: &Member, kind: Kind, list: Arc<List>) -> Self {
        let (tools, naming, gate) = (self.tools.clone(), self.naming.clone(), self.gate.clone());
        Self { list, tools, naming, gate, entries: Vec::new(), pages: Vec::new() }.filled(
            setup,
            member,
            kind,
            |offers, entry| offers.other(member, kind, entry),
        )
    }

    /// `offer` is given each element of the list, in order.
    fn filled(
        self,
        setup: &Setup,
        member: &Member,
        kind: Kind,
        mut offer: impl FnMut(&Self, Json<'_>) -> Result<Offer, String>,
    ) -> Self {
        let mut entries = Vec::new();
        self.list.for_each(|entry| match offer(&self, entry) {
            Ok(offer) => entries.push(Arc::new(offer)),
            Err(why) => {
                setup.report(format!("server {:?}: a {} is left out: {why}", member.name(), kind.noun()))
            }
        });
        Self { entries, ..self }
    }

    /// A prompt, resource or template.
    fn other(&self, member: &Member, kind: Kind, entry: Json<'_>) -> Result<Offer, String> {
        let ((key, own), naming, gate) = (key_of(kind, entry)?, &self.naming, &self.gate);
        let (public, access) = match kind {
            Kind::Tools => unreachable!("the other lists stand beside the tools"),
            Kind::Prompts => {
                let arguments = entry.get("arguments").unwrap_or(Json::EMPTY_OBJECT);
                let declared = member.policy.tests_arguments().then(|| DeclaredKeys::of_prompt(arguments));
                let prompt = Subject::new(&member.config.prefix, [&*own], false).declaring(declared);
                (naming.name(member, &own), gate.prompt(&prompt))
            }
            Kind::Resources if naming.pages.contains(&*own) => (naming.uri(member, &own), gate.page(&own)),
            Kind::Resources => (own.to_string(), gate.resource(&own)),
            Kind::Templates => (own.to_string(), gate.template(&own)),
        };
        Ok(Offer {
            listing: listing::with_texts(entry, [(key, public.clone())]).into(),
            job_role: is_per_caller(entry).then_some(JobRole::PerCaller),
            template: (kind == Kind::Templates).then(OnceLock::new),
            ..Offer::unlisted(public, &own, access)
        })
    }

    fn tool(
        &self,
        member: &Member,
        entry: Json<'_>,
        subject: &Subject,
        has_jobs: bool,
    ) -> Result<Offer, String> {
        let (key, own) = key_of(Kind::Tools, entry)?;
        let own = &*own;
        // One tool without a schema makes many clients drop the whole list.
        let faulty = |why: &dyn std::fmt::Display| format!("{}: {why}", RpcError::quote(&redact(own)));
        let schema = entry.get("inputSchema").filter(|schema| schema.is_object());
        let schema = schema.ok_or_else(|| faulty(&"it has no inputSchema"))?;

        let changes = member.config.overrides.get(own);
        let public =
            self.naming.name(member, changes.and_then(|changes| changes.name.as_deref()).unwrap_or(own));
        let pages =
            pages_of(entry).filter_map(|uri| Some((uri, self.naming.uri(member, &uri.text()?.decode()))));
        let mut listing = listing::with_texts(entry, pages.chain([(key, public.clone())]));
        if let Some(changes) = changes {
            listing = listing::overridden(Json::parse(&listing).map_err(|error| faulty(&error))?, changes);
        }
        Ok(Offer {
            listing: listing.into(),
            mirrors: Mirror::find_all(schema).map_err(|error| faulty(&error))?,
            job_role: match is_per_caller(entry) {
                true => Some(JobRole::PerCaller),
                false => (has_jobs && JOB_TOOLS.contains(&own)).then_some(JobRole::Follows),
            },
            is_for_apps: !self.naming.pages.is_empty() && is_visible_to(entry, "app"),
            is_hidden_from_models: !is_visible_to(entry, "model"),
            schema: member.policy.validates().then(OnceLock::new),
            ..Offer::unlisted(public, own, member.policy.tool(subject))
        })
    }
}

impl Offer {
    /// Whether it is a template that can expand to `uri`.
    pub(super) fn expands_to(&self, uri: &str) -> bool {
        let Some(template) = &self.template else { return false };
        let compiled = template.get_or_init(|| UriTemplate::new(&self.public).ok());
        compiled.as_ref().is_some_and(|template| template.matches(uri))
    }

    fn unlisted(public: String, own: &str, access: Access) -> Self {
        Self {
            original: (public != own).then(|| own.into()),
            public: public.into(),
            listing: Box::default(),
            access,
            mirrors: Vec::new(),
            job_role: None,
            template: None,
            is_for_apps: false,
            is_hidden_from_models: false,
            counts: OnceLock::new(),
            schema: None,
            declared_keys: OnceLock::new(),
            is_slow: AtomicBool::new(false),
        }
    }

    /// The server's own name for it.
    pub(super) fn own(&self) -> &str {
        self.original.as_deref().unwrap_or(&self.public)
    }

    /// Where the calls of this tool are counted, among the `meters` of its server.
    #[inline]
    pub(crate) fn counts(&self, meters: &Meters) -> Option<&ToolCounts> {
        self.counts.get_or_init(|| meters.tool(self.own())).as_deref()
    }

    /// Whether [`Offer::check`] may run on a runtime thread: there is nothing to compile, and it has always been quick.
    pub(crate) fn is_quick_to_check(&self, arguments: Json<'_>) -> bool {
        let size = arguments.as_bytes().len();
        match &self.schema {
            Some(schema) => {
                schema.get().is_some() && size <= QUICK_TO_VALIDATE && !self.is_slow.load(Relaxed)
            }
            None => {
                size <= QUICK_TO_SCAN
                    && (self.declared_keys.get().is_some() || self.listing.len() <= QUICK_TO_VALIDATE)
            }
        }
    }

    /// Refuses ambiguous keys, and validates if the policy asks for that. A schema that cannot be used lets none pass.
    pub(crate) fn check(&self, arguments: Json<'_>) -> Result<(), String> {
        // An approval shows members and a hook reads them, so both would take any other value for no arguments.
        if !matches!(arguments.kind(), JsonKind::Object | JsonKind::Null) {
            return Err("Invalid arguments: they must be an object".into());
        }
        let declared = self.declared_keys.get_or_init(|| self.input_schema().map(DeclaredKeys::of));
        check_keys(arguments, declared.as_ref())?;
        let Some(schema) = &self.schema else { return Ok(()) };
        let compile = || {
            Schema::parse(self.input_schema().unwrap_or(Json::EMPTY_OBJECT))
                .map_err(|error| format!("The tool's schema cannot be used to check its arguments: {error}"))
        };
        let (schema, began) = (schema.get_or_init(compile).as_ref()?, Instant::now());
        let checked = schema.validate(arguments).map_err(|error| format!("Invalid arguments: {error}"));
        if began.elapsed() > SLOW && arguments.as_bytes().len() <= QUICK_TO_VALIDATE {
            self.is_slow.store(true, Relaxed);
        }
        checked
    }

    fn input_schema(&self) -> Option<Json<'_>> {
        Json::parse(&self.listing).ok()?.get("inputSchema")
    }
}

/// The name or URI of an element of a list, as it is written and decoded.
fn key_of(kind: Kind, entry: Json<'_>) -> Result<(Json<'_>, Cow<'_, str>), String> {
    let mut keys = entry.members().filter(|one| one.key == kind.key()).map(|one| one.value);
    let key = keys.next().filter(|_| keys.next().is_none());
    key.and_then(|key| Some((key, key.text()?.decode()))).ok_or_else(|| keyless(kind))
}

fn keyless(kind: Kind) -> String {
    format!("it does not have exactly one string {:?}", kind.key())
}

/// A tool as rules see it: under its old name and its new one, and with the annotations of its override.
fn subject(member: &Member, tool: Json<'_>, own: &str) -> Subject {
    let changes = member.config.overrides.get(own);
    let mut hints =
        changes.iter().flat_map(|changes| &changes.annotations).filter(|(key, _)| *key == READ_ONLY);
    let hint = hints.next().map(|(_, value)| &value[..]);
    let hint = hint.or_else(|| Some(tool.get("annotations")?.get(READ_ONLY)?.as_bytes()));
    let names = [own].into_iter().chain(changes.and_then(|changes| changes.name.as_deref()));
    let declared = || DeclaredKeys::of(tool.get("inputSchema").unwrap_or(Json::EMPTY_OBJECT));
    Subject::new(&member.config.prefix, names, hint == Some(b"true"))
        .declaring(member.policy.tests_arguments().then(declared))
}

fn is_per_caller(entry: Json<'_>) -> bool {
    entry.get("_meta").and_then(|meta| meta.get(meta::PER_CALLER)?.as_bool()) == Some(true)
}

const READ_ONLY: &str = "readOnlyHint";
const JOB_TOOLS: [&str; 3] = ["job_status", "extend_job", "stop_job"];
const QUICK_TO_VALIDATE: usize = 4 << 10;
const QUICK_TO_SCAN: usize = 64 << 10;
const SLOW: Duration = Duration::from_millis(5);
