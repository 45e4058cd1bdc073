//! The closed sets of names in MCP: methods, revisions and log levels.

use core::fmt;

use crate::dispatch::MethodTable;
use crate::json::Text;

/// Declares an enum whose variants have names on the wire, with the table that resolves them.
macro_rules! named {
    ($(#[$attribute:meta])* pub enum $type:ident { $($variant:ident = $name:literal,)+ }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $type {
            $(#[doc = concat!("`", $name, "`")] $variant,)+
        }

        impl $type {
            /// Every value, in order.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The name on the wire.
            #[inline]
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            /// The value that a JSON string names.
            #[inline]
            pub fn from_text(name: Text<'_>) -> Option<Self> {
                static TABLE: MethodTable<$type> = MethodTable::new(&[$(($name, $type::$variant)),+]);
                TABLE.get(name).copied()
            }

            /// The value with this name.
            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|value| value.name() == name)
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self.name())
            }
        }
    };
}

named! {
    /// A revision of the protocol. Later ones compare greater.
    #[non_exhaustive]
    pub enum Revision {
        V2024_11_05 = "2024-11-05",
        V2025_03_26 = "2025-03-26",
        V2025_06_18 = "2025-06-18",
        V2025_11_25 = "2025-11-25",
        V2026_07_28 = "2026-07-28",
    }
}

impl Revision {
    /// The newest revision.
    pub const LATEST: Self = Self::V2026_07_28;

    /// The newest revision that has `initialize`.
    pub const LATEST_LEGACY: Self = Self::V2025_11_25;

    /// Whether the revision has `initialize`, sessions and requests from server to client.
    #[inline]
    pub fn is_legacy(self) -> bool {
        self <= Self::LATEST_LEGACY
    }
}

named! {
    /// A method that some revision of MCP, or its Tasks extension, defines.
    #[non_exhaustive]
    pub enum Method {
        Discover = "server/discover",
        ListTools = "tools/list",
        CallTool = "tools/call",
        ListPrompts = "prompts/list",
        GetPrompt = "prompts/get",
        ListResources = "resources/list",
        ListResourceTemplates = "resources/templates/list",
        ReadResource = "resources/read",
        Complete = "completion/complete",
        Listen = "subscriptions/listen",
        GetTask = "tasks/get",
        UpdateTask = "tasks/update",
        CancelTask = "tasks/cancel",
        Elicit = "elicitation/create",
        CreateMessage = "sampling/createMessage",
        ListRoots = "roots/list",
        Initialize = "initialize",
        Ping = "ping",
        SetLogLevel = "logging/setLevel",
        Subscribe = "resources/subscribe",
        Unsubscribe = "resources/unsubscribe",
        Initialized = "notifications/initialized",
        Cancelled = "notifications/cancelled",
        Progress = "notifications/progress",
        Log = "notifications/message",
        Acknowledged = "notifications/subscriptions/acknowledged",
        ToolsChanged = "notifications/tools/list_changed",
        PromptsChanged = "notifications/prompts/list_changed",
        ResourcesChanged = "notifications/resources/list_changed",
        ResourceUpdated = "notifications/resources/updated",
        RootsChanged = "notifications/roots/list_changed",
        ElicitationComplete = "notifications/elicitation/complete",
    }
}

impl Method {
    /// Whether a client may send this as a request under `revision`.
    #[inline]
    pub(crate) fn is_client_request(self, revision: Revision) -> bool {
        use Method::*;
        match self {
            ListTools | CallTool | ListPrompts | GetPrompt | Complete => true,
            ListResources | ListResourceTemplates | ReadResource => true,
            Discover | Listen | GetTask | UpdateTask | CancelTask => !revision.is_legacy(),
            Initialize | Ping | SetLogLevel | Subscribe | Unsubscribe => revision.is_legacy(),
            _ => false,
        }
    }

    /// Whether the request names a tool, a prompt or a resource. These are also the requests that may be
    /// answered with "input required".
    #[inline]
    pub fn has_subject(self) -> bool {
        matches!(self, Self::CallTool | Self::GetPrompt | Self::ReadResource)
    }

    /// Whether the request names a task.
    #[inline]
    pub fn is_about_task(self) -> bool {
        matches!(self, Self::GetTask | Self::UpdateTask | Self::CancelTask)
    }

    /// Whether the result carries `ttlMs` and `cacheScope` in 2026-07-28.
    pub(crate) fn is_cacheable(self) -> bool {
        use Method::*;
        matches!(
            self,
            Discover | ListTools | ListPrompts | ListResources | ListResourceTemplates | ReadResource
        )
    }
}

named! {
    /// The severity of a log message. More severe ones compare greater.
    pub enum LogLevel {
        Debug = "debug",
        Info = "info",
        Notice = "notice",
        Warning = "warning",
        Error = "error",
        Critical = "critical",
        Alert = "alert",
        Emergency = "emergency",
    }
}
