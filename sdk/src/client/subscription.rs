//! Hearing of changes.

use std::fmt;
use std::pin::Pin;

use mcpwire_core::protocol::Method;
use mcpwire_core::{Frame, Json, Message};
use mcpwire_service::Encoded;
use mcpwire_service::upstream::{Cause, LinkError, UpstreamError};
use tokio::sync::mpsc;

use super::{Client, ClientError, RawResult};
use crate::model::{SubscriptionFilter, SubscriptionParams};
use crate::{decode, encode};

/// A stream of changes. Dropping it unsubscribes. It has no timeout, and fails if 4 MiB pile up unread.
#[must_use = "dropping a subscription ends it"]
pub struct Subscription {
    accepted: SubscriptionFilter,
    /// `None` once it has ended. It yields after each message, so the channel never holds two.
    call: Option<Listening>,
    messages: mpsc::UnboundedReceiver<Encoded>,
}

type Listening = Pin<Box<dyn Future<Output = Result<RawResult, UpstreamError>> + Send>>;

/// What a server says has changed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// The list of tools.
    Tools,
    /// The list of prompts.
    Prompts,
    /// The list of resources.
    Resources,
    /// The resource with this URI.
    Resource(String),
}

impl Client {
    /// Subscribes to changes, and returns once the server has agreed: no later change is missed.
    pub async fn listen(&self, filter: &SubscriptionFilter) -> Result<Subscription, ClientError> {
        let request = self.encode(Method::Listen.name(), |params| {
            encode::model(params.key("notifications"), filter);
            Ok(None)
        })?;
        let (sender, messages) = mpsc::unbounded_channel();
        let call =
            self.upstream().send(&request, None, &[], None).finish(move |message| _ = sender.send(message));
        let mut subscription =
            Subscription { accepted: SubscriptionFilter::default(), call: Some(Box::pin(call)), messages };
        let first = tokio::time::timeout(self.0.settings.timeout, subscription.message()).await;
        let first = first.map_err(|_| LinkError::from(Cause::Timeout("timeout")))??;
        let acknowledged = first.and_then(|message| {
            read(&message, |method, params| {
                (method == Method::Acknowledged).then(|| decode::value::<SubscriptionParams>(params))
            })
        });
        let missing =
            || LinkError::from(Cause::Protocol("the server did not acknowledge the subscription".into()));
        subscription.accepted = acknowledged.ok_or_else(missing)?.map_err(ClientError::Decode)?.notifications;
        Ok(subscription)
    }
}

impl Subscription {
    /// The part of the filter that the server agreed to.
    pub fn accepted(&self) -> &SubscriptionFilter {
        &self.accepted
    }

    /// The next change, or `None` once the server has ended the subscription in good order. Dropping this
    /// future loses nothing.
    pub async fn next(&mut self) -> Result<Option<Change>, ClientError> {
        while let Some(message) = self.message().await? {
            let change = read(&message, |method, params| match method {
                Method::ToolsChanged => Some(Change::Tools),
                Method::PromptsChanged => Some(Change::Prompts),
                Method::ResourcesChanged => Some(Change::Resources),
                Method::ResourceUpdated => Some(Change::Resource(params.get("uri")?.text()?.to_string())),
                _ => None,
            });
            if change.is_some() {
                return Ok(change);
            }
        }
        Ok(None)
    }

    async fn message(&mut self) -> Result<Option<Encoded>, ClientError> {
        let Some(call) = &mut self.call else { return Ok(None) };
        let end = tokio::select! {
            biased;
            Some(message) = self.messages.recv() => return Ok(Some(message)),
            end = call => end,
        };
        self.call = None;
        Ok(end.map(|_| None)?)
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("accepted", &self.accepted).finish_non_exhaustive()
    }
}

fn read<T>(message: &Encoded, look: impl FnOnce(Method, Json<'_>) -> Option<T>) -> Option<T> {
    let frame = Frame::parse(message).ok()?;
    let Message::Notification(notification) = frame.view() else { return None };
    look(notification.method()?, notification.params().json().unwrap_or(Json::EMPTY_OBJECT))
}
