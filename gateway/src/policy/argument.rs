//! One entry of a rule's `where`.
//!
//! The server reads the arguments again, with another parser and its own leniency. So a test has three outcomes:
//! it holds, it does not, or the value could be read either way and is in [doubt](Doubt).

use mcpwire::RpcError;
use mcpwire::wire::{Json, Kind};
use mcpwire_service::sole_member;

use super::folder::Root;
use super::uri::folded;
use super::{DeclaredKeys, Folder, NamePattern};

#[derive(Debug)]
pub(crate) struct ArgumentTest {
    /// The argument's name or JSON Pointer, as the rule has it.
    name: String,
    steps: Vec<String>,
    /// One of these must match.
    expected: Vec<Expected>,
}

#[derive(Debug)]
pub(crate) enum Expected {
    Text {
        shown: String,
        exact: NamePattern,
        folded: NamePattern,
    },
    /// `true`, `false` or a whole number, as JSON writes it.
    Literal(String),
    Under(Folder),
}

/// Why a test has no outcome.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Doubt {
    /// The value is missing, of another type, or can be read in two ways.
    Unclear,
    /// Matching it is too slow for the present thread.
    TooLong,
}

impl ArgumentTest {
    /// A `name` that starts with a slash is a JSON Pointer.
    pub(crate) fn new(name: &str, expected: Vec<Expected>) -> Self {
        let steps = match name.strip_prefix('/') {
            Some(pointer) => pointer.split('/').map(pointer_step).collect(),
            None => vec![name.to_owned()],
        };
        Self { name: name.to_owned(), steps, expected }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn is_among(&self, declared: &DeclaredKeys) -> bool {
        declared.has(&self.steps)
    }

    /// Of an array, a rule that `restricts` needs one element to match, and a rule that allows needs all.
    pub(super) fn check(&self, arguments: Json<'_>, restricts: bool, longest: usize) -> Result<bool, Doubt> {
        let value = self.steps.iter().try_fold(arguments, |node, step| member(node, step));
        let value = value.ok_or(Doubt::Unclear)?;
        if value.as_bytes().len() > longest {
            return Err(Doubt::TooLong);
        }
        let outcome = match value.kind() {
            Kind::Array => combine(value.elements().map(|one| self.check_one(one, restricts)), restricts),
            _ => self.check_one(value, restricts),
        };
        outcome.ok_or(Doubt::Unclear)
    }

    /// Such as `"path" is under /srv/docs`.
    pub(super) fn describe(&self) -> String {
        format!("{:?} is {}", self.name, self.alternatives(Expected::describe))
    }

    /// What a caller has to do for a rule in `allow` to admit the call.
    pub(super) fn demand(&self) -> String {
        format!("the argument {:?} must be {}", self.name, self.alternatives(Expected::describe))
    }

    /// What a caller has to do for a rule in `deny` to let the call be. It does not say what else is denied.
    pub(super) fn complaint(&self, arguments: Json<'_>) -> String {
        match self.check(arguments, true, usize::MAX) {
            Ok(_) => format!("the argument {:?} must have another value", self.name),
            Err(_) => format!(
                "the argument {:?} must be given once, as {}",
                self.name,
                self.alternatives(Expected::kind)
            ),
        }
    }

    fn alternatives(&self, show: impl Fn(&Expected) -> String) -> String {
        let mut all: Vec<_> = self.expected.iter().map(show).collect();
        all.dedup();
        all.join(" or ")
    }

    fn check_one(&self, value: Json<'_>, restricts: bool) -> Option<bool> {
        let Some(text) = value.text() else {
            let literal = Some(value.as_str()).filter(|literal| is_literal(literal))?;
            return any(self.expected.iter().map(|expected| expected.equals(literal)));
        };
        let check = |text: &str| {
            // C ends a string at a NUL, and parsers differ on a lone surrogate, which is U+FFFD by now.
            let is_plain = !text.contains(['\0', char::REPLACEMENT_CHARACTER]);
            is_plain.then(|| any(self.expected.iter().map(|expected| expected.matches(text, restricts))))?
        };
        let text = text.decode();
        let outcome = check(&text)?;
        // Lenient servers, such as those on FastMCP, read a string that holds JSON as that JSON.
        let is_json = text.trim_start().starts_with(['[', '"']) || text.trim() == "null";
        let Some(inner) = is_json.then(|| Json::parse(text.trim().as_bytes()).ok()).flatten() else {
            return Some(outcome);
        };
        let mut texts = inner.elements().chain([inner]).filter_map(Json::text);
        let agrees = texts.all(|text| check(&text.decode()) == Some(outcome));
        (agrees && inner.non_null().is_some()).then_some(outcome)
    }
}

impl Expected {
    pub(crate) fn text(pattern: &str) -> Self {
        let (exact, folded) = (NamePattern::new(pattern), NamePattern::new(&folded(pattern)));
        Self::Text { shown: pattern.into(), exact, folded }
    }

    /// `None` unless every parser reads `json` as the same value.
    pub(crate) fn literal(json: &str) -> Option<Self> {
        is_literal(json).then(|| Self::Literal(json.into()))
    }

    fn matches(&self, text: &str, restricts: bool) -> Option<bool> {
        match self {
            Self::Under(folder) => folder.contains(text, restricts),
            Self::Literal(_) => None,
            // Without this, `/srv/docs/*` would match `/srv/docs/../../etc`.
            Self::Text { shown, .. } if shown.contains(SLASHES) && text.split(SLASHES).any(climbs) => None,
            Self::Text { shown, .. } if starts_elsewhere(text, shown) => None,
            Self::Text { exact, folded: lenient, .. } => {
                Some(exact.matches(text) || restricts && lenient.matches(&folded(text)))
            }
        }
    }

    fn equals(&self, literal: &str) -> Option<bool> {
        let is_boolean = |text: &str| text.starts_with(['t', 'f']);
        match self {
            Self::Literal(own) if is_boolean(own) == is_boolean(literal) => Some(own == literal),
            _ => None,
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Text { shown, .. } if shown.contains(['*', '?']) => {
                format!("like {}", RpcError::quote(shown))
            }
            Self::Text { shown, .. } => RpcError::quote(shown),
            Self::Literal(literal) => literal.clone(),
            Self::Under(folder) => format!("an absolute path under {}", folder.shown),
        }
    }

    fn kind(&self) -> String {
        match self {
            Self::Text { shown, .. } if Root::of(shown).is_some() => "an absolute path".into(),
            Self::Text { .. } => "plain text".into(),
            Self::Literal(literal) if literal.starts_with(['t', 'f']) => "true or false".into(),
            Self::Literal(_) => "a whole number".into(),
            Self::Under(_) => "an absolute path".into(),
        }
    }
}

/// One step of a JSON Pointer, without its escapes.
pub(super) fn pointer_step(step: &str) -> String {
    step.replace("~1", "/").replace("~0", "~")
}

#[inline]
fn member<'a>(node: Json<'a>, step: &str) -> Option<Json<'a>> {
    match node.kind() {
        Kind::Array => node.elements().nth(step.parse().ok()?),
        _ => sole_member(node, step)?,
    }
}

/// Whether `pattern` is an absolute path, and `text` starts at a place that is not known here, such as the server's
/// working directory. A pattern such as `//host/*` or `?:/data/*` can only be met by a path that begins as it does.
fn starts_elsewhere(text: &str, pattern: &str) -> bool {
    let is_unknown = |own| Root::of(text).is_none_or(|root| root == Root::Unclear && own != Root::Unclear);
    Root::of(pattern).is_some_and(is_unknown)
}

/// Whether a segment of a path may mean the parent folder, perhaps once it is decoded or trimmed.
fn climbs(segment: &str) -> bool {
    let segment = segment.to_ascii_lowercase().replace("%25", "%").replace("%2e", ".");
    segment.trim_start().starts_with("..") || segment.contains("%2f..") || segment.contains("%5c..")
}

/// JavaScript holds fifteen digits exactly, and `1.0` or `1e0` is an integer to some parsers only.
fn is_literal(json: &str) -> bool {
    let digits = json.strip_prefix('-').unwrap_or(json);
    let is_number = (1..=15).contains(&digits.len()) && digits.bytes().all(|digit| digit.is_ascii_digit());
    matches!(json, "true" | "false" | "0") || is_number && !digits.starts_with('0')
}

fn any(outcomes: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    combine(outcomes, true)
}

/// `decisive` if one outcome is. No outcome at all leaves doubt, since an empty list often means everything.
fn combine(outcomes: impl Iterator<Item = Option<bool>>, decisive: bool) -> Option<bool> {
    let (mut is_empty, mut is_clear) = (true, true);
    for outcome in outcomes {
        if outcome == Some(decisive) {
            return outcome;
        }
        (is_empty, is_clear) = (false, is_clear && outcome.is_some());
    }
    (is_clear && !is_empty).then_some(!decisive)
}

const SLASHES: [char; 2] = ['/', '\\'];
