//! Which tools a caller may use: deny, then ask, then allow.

use mcpwire::Principal;
use wildmatch::WildMatch;

#[derive(Clone, Debug, Default)]
pub(crate) struct Policy {
    pub(crate) deny: Vec<Rule>,
    pub(crate) ask: Vec<Rule>,
    /// Without this list, what is neither denied nor asked about is allowed.
    pub(crate) allow: Option<Vec<Rule>>,
    pub(crate) validate: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    tools: Vec<WildMatch>,
    pub(crate) with_scope: Option<String>,
    pub(crate) without_scope: Option<String>,
}

/// Later ones are stricter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Verdict {
    Allow,
    Ask,
    Deny,
}

/// The rules that match one tool, so that a call has only scopes left to check.
#[derive(Debug)]
pub(crate) enum Access {
    Fixed(Verdict),
    /// Every one of these must let the caller through.
    ByScope(Vec<Policy>),
}

impl Rule {
    pub(crate) fn new(patterns: impl IntoIterator<Item = String>) -> Self {
        let tools = patterns.into_iter().map(|pattern| WildMatch::new(pattern.trim())).collect();
        Self { tools, with_scope: None, without_scope: None }
    }

    fn applies_to(&self, principal: Option<&Principal>) -> bool {
        let has = |scope: &String| principal.is_some_and(|principal| principal.has_scope(scope));
        self.with_scope.as_ref().is_none_or(has) && !self.without_scope.as_ref().is_some_and(has)
    }
}

impl Policy {
    /// The policy with only the rules that match the tool that goes by any of `names`.
    fn narrowed(&self, names: &[&str]) -> Self {
        let matches =
            |rule: &&Rule| rule.tools.iter().any(|pattern| names.iter().any(|name| pattern.matches(name)));
        let keep = |rules: &Vec<Rule>| rules.iter().filter(matches).cloned().collect();
        Self {
            deny: keep(&self.deny),
            ask: keep(&self.ask),
            allow: self.allow.as_ref().map(keep),
            validate: self.validate,
        }
    }

    fn verdict(&self, principal: Option<&Principal>) -> Verdict {
        let any = |rules: &Vec<Rule>| rules.iter().any(|rule| rule.applies_to(principal));
        match (any(&self.deny), any(&self.ask), self.allow.as_ref().is_none_or(any)) {
            (false, true, _) => Verdict::Ask,
            (false, false, true) => Verdict::Allow,
            _ => Verdict::Deny,
        }
    }

    fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.deny.iter().chain(&self.ask).chain(self.allow.iter().flatten())
    }
}

impl Access {
    /// A server's rules match a tool by either of its names, and the gateway's by the public one. The
    /// gateway's `deny` and `ask` also match the server's own name for it, since a protection that was
    /// written without the prefix should hold rather than be silently void.
    pub(crate) fn new(gateway: &Policy, server: &Policy, public_name: &str, own_name: &str) -> Self {
        let both = [public_name, own_name];
        let overall = Policy { allow: gateway.narrowed(&[public_name]).allow, ..gateway.narrowed(&both) };
        let policies = vec![overall, server.narrowed(&both)];
        let by_scope = policies
            .iter()
            .flat_map(Policy::rules)
            .any(|rule| rule.with_scope.is_some() || rule.without_scope.is_some());
        let access = Self::ByScope(policies);
        if by_scope { access } else { Self::Fixed(access.verdict(None)) }
    }

    #[inline]
    pub(crate) fn verdict(&self, principal: Option<&Principal>) -> Verdict {
        match self {
            Self::Fixed(verdict) => *verdict,
            Self::ByScope(policies) => {
                policies.iter().map(|policy| policy.verdict(principal)).max().unwrap_or(Verdict::Deny)
            }
        }
    }
}
