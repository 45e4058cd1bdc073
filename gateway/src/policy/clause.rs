//! The part of a rule that is decided for each call: whom it applies to, and with which arguments.

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use mcpwire::Principal;
use mcpwire::wire::Json;

use super::argument::Doubt;
use super::{ArgumentTest, DeclaredKeys, NamePattern};

/// The conditions of one rule, for one tool or prompt. Two are equal only if they are the same rule's.
#[derive(Clone, Debug, Default)]
pub(crate) struct Clause {
    conditions: Arc<Conditions>,
    /// The test of an argument that the tool does not have. A caller could pass that test with a decoy, which the
    /// server would ignore, so the outcome is always in doubt.
    undeclared: Option<usize>,
}

/// All that is given must hold.
#[derive(Debug, Default)]
pub(crate) struct Conditions {
    /// Where the rule stands in the config file, such as `gateway.policy.deny[1]`.
    pub(crate) place: Option<String>,
    pub(crate) with_scope: Option<String>,
    pub(crate) without_scope: Option<String>,
    /// A scope that a caller who lacks it is asked to get, instead of being shown nothing.
    pub(crate) challenge: Option<String>,
    pub(crate) principals: Option<Vec<NamePattern>>,
    pub(crate) arguments: Vec<ArgumentTest>,
}

/// A call, real or supposed.
#[derive(Clone, Copy)]
pub(super) struct Case<'a> {
    pub(super) principal: Option<&'a Principal>,
    /// Scopes that the principal is supposed to have as well.
    pub(super) more_scopes: &'a [String],
    pub(super) arguments: Arguments<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Arguments<'a> {
    /// Whichever give the mildest verdict.
    Best,
    /// Whichever give the strictest.
    Worst,
    /// A value longer than `longest` is not matched, and sets `was_cut`.
    Given { object: Json<'a>, longest: usize, was_cut: &'a Cell<bool> },
}

impl<'a> Case<'a> {
    pub(super) fn at_best(principal: Option<&'a Principal>) -> Self {
        Self { principal, more_scopes: &[], arguments: Arguments::Best }
    }
}

impl Clause {
    /// The same for a tool or prompt that the rule has matched.
    pub(super) fn matching(&self, declared: Option<&DeclaredKeys>) -> Self {
        let undeclared =
            declared.and_then(|keys| self.arguments.iter().position(|test| !test.is_among(keys)));
        Self { conditions: self.conditions.clone(), undeclared }
    }

    /// The name of the argument that the tool lacks.
    pub(super) fn undeclared(&self) -> Option<&str> {
        Some(self.arguments[self.undeclared?].name())
    }

    /// `restricts` says that the rule is in `deny` or `ask`. Such a rule applies in doubt, and one in `allow` does not.
    #[inline]
    pub(super) fn apply(&self, case: Case<'_>, restricts: bool) -> bool {
        self.may_apply(case, restricts)
            && (self.undeclared.is_some() || self.arguments.iter().all(|test| holds(test, case, restricts)))
    }

    /// Whether the rule applies to this caller with some arguments.
    #[inline]
    pub(super) fn may_apply(&self, case: Case<'_>, restricts: bool) -> bool {
        self.include(case, restricts) && (restricts || self.undeclared.is_none())
    }

    /// Whether a rule in `allow` is about this caller, and yet admits no call.
    pub(super) fn is_void(&self, case: Case<'_>) -> bool {
        self.include(case, false) && !self.may_apply(case, false)
    }

    /// Whether the rule is about this caller.
    #[inline]
    fn include(&self, case: Case<'_>, restricts: bool) -> bool {
        let has = |scope: &String| {
            case.principal.is_some_and(|principal| principal.has_scope(scope))
                || case.more_scopes.contains(scope)
        };
        let is_named = |patterns: &Vec<NamePattern>| {
            let mut names = case.principal.into_iter().flat_map(|principal| names(principal.id(), restricts));
            names.any(|name| patterns.iter().any(|pattern| pattern.matches(name)))
        };
        self.with_scope.as_ref().is_none_or(has)
            && !self.without_scope.as_ref().is_some_and(has)
            && self.principals.as_ref().is_none_or(is_named)
    }

    pub(super) fn depend_on_caller(&self) -> bool {
        self.with_scope.is_some() || self.without_scope.is_some() || self.principals.is_some()
    }

    /// The rule as its author would find it.
    pub(super) fn describe(&self) -> String {
        let place = self.place.as_deref().unwrap_or("a restriction of another host's");
        if let Some(name) = self.undeclared() {
            return format!("{place} tests {name:?}, which is not among its arguments");
        }
        let tests: Vec<_> = self.arguments.iter().map(ArgumentTest::describe).collect();
        if tests.is_empty() { place.into() } else { format!("{place} where {}", tests.join(" and ")) }
    }
}

#[inline]
pub(super) fn holds(test: &ArgumentTest, case: Case<'_>, restricts: bool) -> bool {
    match case.arguments {
        Arguments::Best => !restricts,
        Arguments::Worst => restricts,
        Arguments::Given { object, longest, was_cut } => {
            let outcome = test.check(object, restricts, longest);
            was_cut.set(was_cut.get() || outcome == Err(Doubt::TooLong));
            outcome.unwrap_or(restricts)
        }
    }
}

/// What a pattern can call a principal: its id, and for `key:NAME:PREFIX` also `key:NAME` and `NAME`. A rule that
/// restricts also takes the bare subject of `oauth:ISSUER#SUBJECT`, or it would be void without a word.
fn names(id: &str, restricts: bool) -> impl Iterator<Item = &str> {
    let key = id.rsplit_once(':').and_then(|(start, _)| Some([start, start.strip_prefix("key:")?]));
    let subject = id.split_once('#').filter(|_| restricts).map(|(_, subject)| subject);
    [id].into_iter().chain(key.into_iter().flatten()).chain(subject)
}

impl From<Conditions> for Clause {
    fn from(conditions: Conditions) -> Self {
        Self { conditions: Arc::new(conditions), undeclared: None }
    }
}

impl Deref for Clause {
    type Target = Conditions;

    #[inline]
    fn deref(&self) -> &Conditions {
        &self.conditions
    }
}

impl PartialEq for Clause {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.conditions, &other.conditions) && self.undeclared == other.undeclared
    }
}

impl Eq for Clause {}

impl Hash for Clause {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.conditions).hash(state);
    }
}
