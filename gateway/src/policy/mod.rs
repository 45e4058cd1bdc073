//! What a caller may use.
//!
//! A [`Policy`] is what the config says. A [`ServerPolicy`] joins the gateway's and one server's, and gives
//! each tool its [`Access`]. With the server's tools it makes a [`Gate`], which does the same for all else
//! that the server offers. Patterns of names are matched when a list arrives, so a call has only each rule's
//! [`Clause`] left to check: who is calling, and with which arguments.

mod access;
mod argument;
mod clause;
mod folder;
mod gate;
mod keys;
mod pattern;
mod server;
#[cfg(test)]
mod tests;
mod uri;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub(crate) use access::{Access, Objection, Verdict};
pub(crate) use argument::{ArgumentTest, Expected};
pub(crate) use clause::{Clause, Conditions};
pub(crate) use folder::Folder;
pub(crate) use gate::Gate;
pub(crate) use keys::{DeclaredKeys, check_keys};
pub(crate) use pattern::{NamePattern, Pattern};
pub(crate) use server::{ServerPolicy, Subject};
pub(crate) use uri::UriPattern;

#[derive(Clone, Debug, Default)]
pub(crate) struct Policy {
    pub(crate) deny: Vec<Rule>,
    /// It applies only to what is allowed.
    pub(crate) ask: Vec<Rule>,
    /// Without this list, what is not denied is allowed.
    pub(crate) allow: Option<Vec<Rule>>,
    pub(crate) validate: bool,
}

/// A rule with `servers` and no other patterns is about all that those servers offer.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rule {
    /// Without this list, the rule is about every server.
    pub(crate) servers: Option<Vec<Pattern<NamePattern>>>,
    pub(crate) tools: Option<Vec<Pattern<NamePattern>>>,
    pub(crate) prompts: Option<Vec<Pattern<NamePattern>>>,
    pub(crate) resources: Option<Vec<Pattern<UriPattern>>>,
    /// It is only about the tools whose `readOnlyHint` is this.
    pub(crate) read_only: Option<bool>,
    pub(crate) clause: Clause,
    /// It, or a clone, has matched a tool or prompt that has its arguments.
    pub(crate) has_matched: Arc<AtomicBool>,
}

impl Policy {
    /// A warning for each pattern or rule that has matched nothing so far, unless it may be meant for one of the
    /// servers that are `unlisted`. Ask once the lists of all the others have been given their [`Access`].
    pub(crate) fn unmatched(&self, is_gateways: bool, unlisted: &[&ServerPolicy]) -> Vec<String> {
        let restricting = self.deny.iter().chain(&self.ask).map(|rule| (rule, false));
        let allowing = self.allow.iter().flatten().map(|rule| (rule, is_gateways && rule.servers.is_none()));
        restricting
            .chain(allowing)
            .flat_map(|(rule, needs_prefix)| rule.unmatched(needs_prefix, unlisted))
            .collect()
    }

    fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.deny.iter().chain(&self.ask).chain(self.allow.iter().flatten())
    }
}

impl Rule {
    /// A rule about the tools that `pattern` matches.
    pub(crate) fn on_tools(pattern: &str) -> Self {
        Self { tools: Some(vec![Pattern::name(pattern)]), ..Self::default() }
    }

    /// Its clause for a tool or prompt that it matches, and that has the arguments `declared`.
    fn matched(&self, declared: Option<&DeclaredKeys>) -> Clause {
        let clause = self.clause.matching(declared);
        self.has_matched.fetch_or(clause.undeclared().is_none(), Relaxed);
        clause
    }

    fn is_about_whole_servers(&self) -> bool {
        self.tools.is_none() && self.prompts.is_none() && self.resources.is_none()
    }

    fn unmatched(&self, needs_prefix: bool, unlisted: &[&ServerPolicy]) -> Vec<String> {
        let is_meant = |name: Option<&NamePattern>| unlisted.iter().any(|one| one.may_be_meant(self, name));
        let by_name = |name: &NamePattern| is_meant(Some(name));
        let advised = |warning: String| match needs_prefix && !warning.contains("__") {
            true => warning + r#"; the gateway's "allow" needs the server's prefix, as in SERVER__NAME"#,
            false => warning,
        };
        let mut warnings: Vec<_> = pattern::unmatched(&self.servers, "server", |_| false)
            .chain(pattern::unmatched(&self.tools, "tool", by_name).map(advised))
            .chain(pattern::unmatched(&self.prompts, "prompt", by_name).map(advised))
            .chain(pattern::unmatched(&self.resources, "listed resource or template", |_| is_meant(None)))
            .collect();
        let is_narrowed = self.read_only.is_some() || !self.clause.arguments.is_empty();
        let is_excused = is_meant(None)
            || self.tools.iter().chain(&self.prompts).flatten().any(|pattern| pattern.is(by_name));
        if warnings.is_empty() && is_narrowed && !is_excused && !self.has_matched.load(Relaxed) {
            let rule = self.clause.describe();
            warnings.push(format!("the rule {rule} matches no tool that has such arguments and hints"));
        }
        warnings
    }
}
