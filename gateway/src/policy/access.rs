//! The rules that match one thing, reduced to their clauses.

use std::cell::Cell;
use std::sync::Arc;

use mcpwire::Principal;
use mcpwire::wire::Json;

use super::Clause;
use super::clause::{Arguments, Case, holds};

/// Later ones are stricter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Verdict {
    Allow,
    Ask,
    Deny,
}

/// Why a call is denied.
#[derive(Debug, PartialEq)]
pub(crate) enum Objection {
    /// To this caller, the thing does not exist.
    Hidden,
    /// The caller lacks only these scopes, and may be told so.
    Scopes(Vec<String>),
    /// What to change in the arguments.
    Arguments(String),
    /// There is no verdict yet, since a value is longer than was to be matched.
    TooLong,
}

/// Who may use one tool, prompt, resource or template.
#[derive(Clone, Debug)]
pub(crate) struct Access {
    /// The verdict at best, if it is the same for all callers.
    fixed: Option<Verdict>,
    has_argument_tests: bool,
    rules: Arc<(Layers, Option<Tools>)>,
}

/// What opens all else that a server offers: one of its tools.
#[derive(Clone, Debug)]
pub(super) struct Tools {
    /// The distinct terms of the tools. There is at least one.
    pub(super) terms: Arc<[Layers]>,
    /// A tool counts only if it is open whatever its arguments are.
    pub(super) must_be_unconditional: bool,
}

/// The terms of the gateway's policy and of the server's. The stricter holds.
pub(super) type Layers = [Terms; 2];

/// What one policy says of one thing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Terms {
    pub(super) deny: Vec<Clause>,
    pub(super) ask: Vec<Clause>,
    /// `None` if the policy has no `allow` list for this kind of thing.
    pub(super) allow: Option<Vec<Clause>>,
    /// Those of `allow` that name the thing itself, rather than its whole server.
    pub(super) named: Vec<Clause>,
}

impl Access {
    pub(super) fn new(layers: Layers, tools: Option<Tools>) -> Self {
        let has_argument_tests = layers.iter().flat_map(Terms::clauses).any(|one| !one.arguments.is_empty());
        let access = Self { fixed: None, has_argument_tests, rules: Arc::new((layers, tools)) };
        let is_fixed = !access.clauses().any(|clause| clause.depend_on_caller());
        Self { fixed: is_fixed.then(|| access.verdict(None)), ..access }
    }

    /// The verdict with the most favourable arguments, if it is the same for all callers.
    pub(crate) fn fixed(&self) -> Option<Verdict> {
        self.fixed
    }

    /// The verdict with the most favourable arguments. It does not allocate.
    #[inline]
    pub(crate) fn verdict(&self, principal: Option<&Principal>) -> Verdict {
        self.fixed.unwrap_or_else(|| self.verdict_in(Case::at_best(principal)))
    }

    /// Whether the caller finds it in lists: it may use it, or is to be challenged for a scope.
    pub(crate) fn is_visible(&self, principal: Option<&Principal>) -> bool {
        self.verdict(principal) != Verdict::Deny || self.missing_scopes(Case::at_best(principal)).is_some()
    }

    /// The verdict on one call, unless that is to deny it. No value longer than `longest` bytes is matched.
    #[inline]
    pub(crate) fn judge(
        &self,
        principal: Option<&Principal>,
        object: Json<'_>,
        longest: usize,
    ) -> Result<Verdict, Objection> {
        let was_cut = Cell::new(false);
        let case = Case {
            arguments: Arguments::Given { object, longest, was_cut: &was_cut },
            ..Case::at_best(principal)
        };
        let verdict =
            self.fixed.filter(|_| !self.has_argument_tests).unwrap_or_else(|| self.verdict_in(case));
        let outcome = match verdict {
            Verdict::Deny if !was_cut.get() => Err(self.objection(case, object)),
            verdict => Ok(verdict),
        };
        if was_cut.get() { Err(Objection::TooLong) } else { outcome }
    }

    /// The rules behind [`Access::verdict`], for the operator.
    pub(crate) fn explain(&self, principal: Option<&Principal>) -> String {
        let (case, (layers, _)) = (Case::at_best(principal), &*self.rules);
        let applying = |clauses: &[Clause], restricts, effect: &str| -> Vec<_> {
            let describe = |clause: &Clause| match clause.arguments.is_empty() {
                true => clause.describe(),
                false => format!("{effect}{}", clause.describe()),
            };
            clauses.iter().filter(|clause| clause.may_apply(case, restricts)).map(describe).collect()
        };
        if self.verdict(principal) != Verdict::Deny {
            let lists = layers.iter().flat_map(|terms| {
                let allow = applying(terms.allow.as_deref().unwrap_or_default(), false, "");
                [
                    allow,
                    applying(&terms.ask, true, "but asked by "),
                    applying(&terms.deny, true, "but denied by "),
                ]
            });
            let rules: Vec<_> = lists.flatten().collect();
            return if rules.is_empty() { "no rule".into() } else { rules.join("; ") };
        }
        let denying = layers.iter().flat_map(|terms| &terms.deny).find(|clause| clause.apply(case, true));
        let mut allowing =
            layers.iter().filter(|terms| terms.verdict(case) == Verdict::Deny).flat_map(|terms| &terms.named);
        let void = || allowing.find(|clause| clause.is_void(case));
        match (denying.or_else(void), layers.iter().position(|terms| terms.verdict(case) == Verdict::Deny)) {
            (Some(clause), _) => clause.describe(),
            (_, Some(0)) => "no rule in the gateway's \"allow\" admits it".into(),
            (_, Some(_)) => "no rule in the server's \"allow\" admits it".into(),
            _ => "none of the server's tools is open without conditions".into(),
        }
    }

    /// The scopes that would open it, if a rule has the caller challenged for them.
    pub(crate) fn challenge(&self, principal: Option<&Principal>) -> Option<Vec<String>> {
        self.missing_scopes(Case::at_best(principal))
    }

    #[inline]
    fn verdict_in(&self, case: Case<'_>) -> Verdict {
        verdict(&self.rules.0, self.rules.1.as_ref(), case)
    }

    fn clauses(&self) -> impl Iterator<Item = &Clause> {
        let (layers, tools) = &*self.rules;
        tools.iter().flat_map(|tools| tools.terms.iter()).chain([layers]).flatten().flat_map(Terms::clauses)
    }

    fn missing_scopes(&self, case: Case<'_>) -> Option<Vec<String>> {
        let principal = case.principal?;
        let offered = self.clauses().filter_map(|clause| clause.challenge.as_ref());
        let mut scopes: Vec<_> = offered.filter(|scope| !principal.has_scope(scope)).cloned().collect();
        let suffice = |more_scopes: &[String]| self.verdict_in(Case { more_scopes, ..case }) != Verdict::Deny;
        if scopes.is_empty() || !suffice(&scopes) {
            return None;
        }
        // Of several that would each do, the first in the file stays.
        for at in (0..scopes.len()).rev() {
            let scope = scopes.remove(at);
            if !suffice(&scopes) {
                scopes.insert(at, scope);
            }
        }
        (!scopes.is_empty()).then_some(scopes)
    }

    #[cold]
    fn objection(&self, case: Case<'_>, arguments: Json<'_>) -> Objection {
        if let Some(scopes) = self.missing_scopes(case) {
            return Objection::Scopes(scopes);
        }
        // The scopes that open it at all come first, and the arguments are judged under those.
        if self.verdict(case.principal) == Verdict::Deny {
            return self.challenge(case.principal).map_or(Objection::Hidden, Objection::Scopes);
        }
        let layers = &self.rules.0;
        let mut demands: Vec<_> =
            match layers.iter().flat_map(|terms| &terms.deny).find(|one| one.apply(case, true)) {
                Some(denying) => denying.arguments.iter().map(|test| test.complaint(arguments)).collect(),
                None => {
                    let closed = layers.iter().find(|terms| terms.verdict(case) == Verdict::Deny);
                    let allowing = closed.and_then(|terms| terms.allow.as_ref()).into_iter().flatten();
                    let demand = |clause: &Clause| {
                        let failing = clause.arguments.iter().filter(|test| !holds(test, case, false));
                        failing.map(|test| test.demand()).collect::<Vec<_>>().join(" and ")
                    };
                    allowing.filter(|clause| clause.may_apply(case, false)).map(demand).collect()
                }
            };
        demands.dedup();
        Objection::Arguments(demands.join(", or "))
    }
}

/// Given `tools`, one of them must be open to the caller under each policy that does not name the thing.
#[inline]
pub(super) fn verdict(layers: &Layers, tools: Option<&Tools>, case: Case<'_>) -> Verdict {
    let is_opened_by = |tools: &Tools| {
        let arguments = if tools.must_be_unconditional { Arguments::Worst } else { Arguments::Best };
        let is_named =
            layers.each_ref().map(|terms| applies(&terms.named, Case { arguments, ..case }, false));
        let is_open = |terms: &Terms| terms.verdict(Case { arguments, ..case }) != Verdict::Deny;
        tools
            .terms
            .iter()
            .any(|tool| tool.iter().zip(is_named).all(|(terms, is_named)| is_named || is_open(terms)))
    };
    match tools.is_none_or(is_opened_by) {
        true => layers[0].verdict(case).max(layers[1].verdict(case)),
        false => Verdict::Deny,
    }
}

impl Terms {
    #[inline]
    fn verdict(&self, case: Case<'_>) -> Verdict {
        let is_allowed = self.allow.as_ref().is_none_or(|allow| applies(allow, case, false));
        if !is_allowed || applies(&self.deny, case, true) {
            Verdict::Deny
        } else if applies(&self.ask, case, true) {
            Verdict::Ask
        } else {
            Verdict::Allow
        }
    }

    fn clauses(&self) -> impl Iterator<Item = &Clause> {
        self.deny.iter().chain(&self.ask).chain(self.allow.iter().flatten())
    }
}

#[inline]
fn applies(clauses: &[Clause], case: Case<'_>, restricts: bool) -> bool {
    clauses.iter().any(|clause| clause.apply(case, restricts))
}
