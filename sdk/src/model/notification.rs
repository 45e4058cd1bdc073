//! Notifications, and subscribing to them.
//!
//! The `list_changed` notifications carry plain [`RequestParams`](super::RequestParams).

use serde_json::{Number, Value};

use super::RequestId;
use super::object::object;

/// Ties progress to the request that asked for it. Like an id, it is a string or a number.
pub type ProgressToken = RequestId;

object! {
    /// The parameters of `notifications/progress`.
    pub struct ProgressParams {
        /// The token from the request's `_meta`.
        pub progress_token: ProgressToken,
        /// How much is done. It grows with each notification.
        pub progress: Number,
        /// How much there is to do, if known.
        pub total: Option<Number>,
        /// What is going on.
        pub message: Option<String>,
        ..meta,
    }
}

object! {
    /// The parameters of `notifications/message`.
    pub struct LogParams {
        /// The severity, by its syslog name: from `debug` to `emergency`.
        pub level: String,
        /// The part of the server that speaks.
        pub logger: Option<String>,
        /// The message, as text or any other JSON.
        pub data: Value,
        ..meta,
    }
}

object! {
    /// The parameters of `notifications/cancelled`.
    #[derive(Default)]
    pub struct CancelledParams {
        /// The request to give up. Only revision 2025-11-25 lets it be absent.
        pub request_id: Option<RequestId>,
        /// Why, for a log or a person.
        pub reason: Option<String>,
        ..meta,
    }
}

object! {
    /// The parameters of `notifications/resources/updated`.
    #[derive(Default)]
    pub struct ResourceUpdatedParams {
        /// The resource that changed, which may be a part of the one being watched.
        pub uri: String,
        ..meta,
    }
}

object! {
    /// The parameters of `subscriptions/listen` and of `notifications/subscriptions/acknowledged`.
    #[derive(Default)]
    pub struct SubscriptionParams {
        /// What the client asks for or, in the acknowledgement, what the server grants.
        pub notifications: SubscriptionFilter,
        ..meta,
    }
}

object! {
    /// The notifications that a subscription delivers. Whatever is absent is off.
    #[derive(Default)]
    pub struct SubscriptionFilter {
        /// Changes to the list of tools.
        pub tools_list_changed: Option<bool>,
        /// Changes to the list of prompts.
        pub prompts_list_changed: Option<bool>,
        /// Changes to the list of resources.
        pub resources_list_changed: Option<bool>,
        /// Changes to the resources with these URIs.
        pub resource_subscriptions: Option<Vec<String>>,
    }
}
