//! What a client must declare before a server may ask it for something.

use core::fmt;

use super::Method;
use crate::json::Json;
use crate::write::Object;

/// A kind of input that a client can offer, or of result that it can take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Capability {
    /// Asking the user to fill in a form.
    FormElicitation,
    /// Asking the user to visit a URL.
    UrlElicitation,
    /// Asking the client's model for a message.
    Sampling,
    /// Sampling in which the model may use tools.
    SamplingWithTools,
    /// Listing the directories that the client works in.
    Roots,
    /// Following a task to its result: the Tasks extension.
    Tasks,
}

impl Capability {
    /// The key of the Tasks extension among the `extensions` of a client's or a server's capabilities.
    pub const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

    /// What an input request needs. `None` if `method` is not one.
    pub fn needed_by(method: Method, params: Json<'_>) -> Option<Self> {
        let uses_tools = || {
            params.pick(["tools", "toolChoice"]).into_iter().any(|set| set.and_then(Json::non_null).is_some())
        };
        match method {
            Method::Elicit if params.get("mode").is_some_and(|mode| mode.says("url")) => {
                Some(Self::UrlElicitation)
            }
            Method::Elicit => Some(Self::FormElicitation),
            Method::CreateMessage if uses_tools() => Some(Self::SamplingWithTools),
            Method::CreateMessage => Some(Self::Sampling),
            Method::ListRoots => Some(Self::Roots),
            _ => None,
        }
    }

    /// Whether a capabilities object declares this.
    pub fn is_declared_in(self, capabilities: Json<'_>) -> bool {
        let (group, part) = self.path();
        let Some(group) = capabilities.get(group).filter(|group| group.is_object()) else { return false };
        let has = |part| group.get(part).is_some_and(Json::is_object);
        // An `elicitation` that names no mode stands for forms.
        part.is_none_or(has) || self == Self::FormElicitation && !has("url")
    }

    pub(super) fn declare(self, capabilities: &mut Object<'_>) {
        let (group, part) = self.path();
        let mut group = capabilities.object(group);
        if let Some(part) = part {
            group.object(part);
        }
    }

    fn path(self) -> (&'static str, Option<&'static str>) {
        match self {
            Self::FormElicitation => ("elicitation", Some("form")),
            Self::UrlElicitation => ("elicitation", Some("url")),
            Self::Sampling => ("sampling", None),
            Self::SamplingWithTools => ("sampling", Some("tools")),
            Self::Roots => ("roots", None),
            Self::Tasks => ("extensions", Some(Self::TASKS_EXTENSION)),
        }
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path() {
            (group, Some(part)) => write!(f, "{group}.{part}"),
            (group, None) => f.write_str(group),
        }
    }
}
