//! `subscriptions/listen`: who listens for which changes.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use mcpwire_core::protocol::{Method, RpcError, meta};
use mcpwire_core::write::{self, Object};
use mcpwire_core::{Json, Kind};
use mcpwire_service::{Call, Emitter, Encoded, Reply, Request};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::ServerHandle;
use super::registry::Offer;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Topic {
    /// The notification that says a list has changed.
    List(Method),
    Resource(Arc<str>),
}

/// The subscribers of each topic, by their address.
#[derive(Default)]
pub(super) struct Hub(Mutex<HashMap<Topic, HashMap<usize, Arc<Subscriber>>>>);

struct Subscriber {
    /// Kept whole, so that a transport goes on counting the bytes that the topics were copied from.
    request: Request,
    emitter: Emitter,
    /// It has fallen so far behind that it missed something. It gets nothing more, so that it catches up
    /// and learns that its subscription has ended.
    lapped: AtomicBool,
    ended: Notify,
}

impl Hub {
    pub(super) fn publish(&self, topic: &Topic) {
        let hub = self.0.lock();
        let subscribers = hub.get(topic).into_iter().flat_map(HashMap::values);
        for subscriber in subscribers.filter(|subscriber| !subscriber.lapped.load(Ordering::Relaxed)) {
            let message = match topic {
                Topic::List(method) => subscriber.message(*method, |_| {}),
                Topic::Resource(uri) => {
                    subscriber.message(Method::ResourceUpdated, |params| _ = params.string("uri", uri))
                }
            };
            if !subscriber.emitter.emit(message) {
                subscriber.lapped.store(true, Ordering::Relaxed);
                subscriber.ended.notify_one();
            }
        }
    }
}

impl Subscriber {
    fn id(&self) -> &[u8] {
        self.request.view().id().json().as_bytes()
    }

    fn message(&self, method: Method, params: impl FnOnce(&mut Object<'_>)) -> Encoded {
        Encoded::notification(method.name(), |object| {
            object.object("_meta").raw(meta::SUBSCRIPTION_ID, self.id());
            params(object);
        })
    }
}

/// Takes the subscriber out of the hub when its call is dropped.
struct Subscription {
    server: ServerHandle,
    subscriber: Arc<Subscriber>,
    topics: Vec<Topic>,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut hub = self.server.hub().0.lock();
        for topic in &self.topics {
            let Some(subscribers) = hub.get_mut(topic) else { continue };
            subscribers.remove(&Arc::as_ptr(&self.subscriber).addr());
            if subscribers.is_empty() {
                hub.remove(topic);
            }
        }
    }
}

pub(super) fn listen(server: &ServerHandle, request: &Request) -> Result<Call, RpcError> {
    let filter = request.params().get("notifications").filter(|filter| filter.is_object());
    let filter = filter.ok_or_else(|| RpcError::invalid_params("notifications must be an object"))?;
    let lists: Vec<_> = LISTS
        .into_iter()
        .filter(|(flag, offer, _)| {
            filter.get(flag).and_then(Json::as_bool) == Some(true) && server.offers(*offer)
        })
        .collect();
    let uris = filter.get(RESOURCES).and_then(Json::non_null).filter(|_| server.offers(Offer::Resources));
    let uris = uris.map(subscribed_uris).transpose()?;

    let subscriber = Arc::new(Subscriber {
        request: request.clone(),
        emitter: Emitter::new(),
        lapped: AtomicBool::new(false),
        ended: Notify::new(),
    });
    subscriber.emitter.emit(subscriber.message(Method::Acknowledged, |params| {
        let mut agreed = params.object("notifications");
        lists.iter().for_each(|(flag, ..)| _ = agreed.boolean(flag, true));
        if let Some(uris) = &uris {
            write::array(agreed.key(RESOURCES), uris, |out, uri| write::string(out, uri));
        }
    }));

    // Where resources depend on the caller, even the news of a change is only for those who may read.
    let guarded = server.hides_resources();
    let uris = uris.into_iter().flatten().filter(|uri| !guarded || server.resolve(uri, request).is_some());
    let topics: Vec<_> =
        lists.iter().map(|(.., method)| Topic::List(*method)).chain(uris.map(Topic::Resource)).collect();
    let mut hub = server.hub().0.lock();
    for topic in &topics {
        hub.entry(topic.clone()).or_default().insert(Arc::as_ptr(&subscriber).addr(), subscriber.clone());
    }
    drop(hub);

    let emitter = subscriber.emitter.clone();
    let subscription = Subscription { server: server.clone(), subscriber, topics };
    let until_lapped = async move {
        let subscription = subscription;
        subscription.subscriber.ended.notified().await;
        Ok(Reply::end_of_subscription(subscription.subscriber.id()))
    };
    Ok(Call::future(until_lapped).with_emitter(emitter))
}

fn subscribed_uris(list: Json<'_>) -> Result<Vec<Arc<str>>, RpcError> {
    let uris = list.elements().take(MOST_RESOURCES + 1).map(|uri| Some(uri.text()?.decode().into()));
    let uris: Option<Vec<_>> = uris.collect();
    uris.filter(|uris| list.kind() == Kind::Array && uris.len() <= MOST_RESOURCES).ok_or_else(|| {
        RpcError::invalid_params(format!("{RESOURCES} must be an array of at most {MOST_RESOURCES} strings"))
    })
}

const LISTS: [(&str, Offer, Method); 3] = [
    ("toolsListChanged", Offer::Tools, Method::ToolsChanged),
    ("promptsListChanged", Offer::Prompts, Method::PromptsChanged),
    ("resourcesListChanged", Offer::Resources, Method::ResourcesChanged),
];
const RESOURCES: &str = "resourceSubscriptions";
const MOST_RESOURCES: usize = 1024;
