//! Finds each request its caller's routes, and waits for them to change.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use arc_swap::ArcSwap;
use foldhash::HashMap;
use foldhash::quality::RandomState;
use mcpwire_service::sync::{Mutex, Sharded};
use mcpwire_service::{Call, Request};
use tokio::sync::watch;
use tokio::time::timeout_at;

use super::routes::Routes;
use super::table::Catalogues;
use crate::extensions;
use crate::setup::{Member, Setup};
use crate::upstreams::{Background, Identity, Kind, Refresh};

pub(crate) struct Router {
    catalogues: ArcSwap<Catalogues>,
    /// Each thread's routes by the hash of their identity. Of two that collide, one replaces the other.
    cache: Sharded<Mutex<HashMap<u64, Cached>>>,
    hasher: RandomState,
    background: Background,
    reloaded: watch::Sender<()>,
}

struct Cached {
    routes: Arc<Routes>,
    was_used: bool,
}

impl Router {
    pub(crate) fn new(setup: Setup) -> Self {
        Self {
            background: setup.lasting.background.clone(),
            catalogues: ArcSwap::from_pointee(Catalogues::new(setup)),
            cache: Sharded::default(),
            hasher: RandomState::default(),
            reloaded: watch::Sender::default(),
        }
    }

    pub(crate) fn setup(&self) -> Arc<Setup> {
        self.catalogues.load().setup.clone()
    }

    pub(crate) fn has_server(&self, name: &str) -> bool {
        self.catalogues.load().setup.members.iter().any(|member| member.name() == name)
    }

    /// Routes all further requests by `setup`.
    pub(crate) fn switch_to(&self, setup: Setup) {
        self.catalogues.store(Arc::new(Catalogues::new(setup)));
        self.background.advance_epoch();
        self.reloaded.send_replace(());
    }

    /// The current routes of the sender of `request`. Usually this writes only to memory of this thread's.
    #[inline]
    pub(crate) fn routes(&self, request: &Request) -> Arc<Routes> {
        let (hash, epoch) = (Identity::hash_of(request, &self.hasher), self.background.epoch());
        let mut cache = self.cache.local().lock();
        let cached = match cache.get_mut(&hash) {
            Some(cached) if cached.routes.epoch == epoch && cached.routes.identity.sent(request) => {
                cached.was_used = true;
                Some(cached.routes.clone())
            }
            _ => None,
        };
        drop(cache);
        let routes = cached.unwrap_or_else(|| self.cache_routes(hash, request));
        routes.present(request);
        routes
    }

    /// The same for a request whose answer may depend on the extensions that it declares.
    pub(crate) fn routes_for_listing(&self, request: &Request) -> Arc<Routes> {
        if extensions::unusual(request).is_some() {
            self.greet(&Identity::of(request), request);
        }
        self.routes(request)
    }

    pub(crate) fn routes_of(&self, identity: Identity) -> Arc<Routes> {
        let epoch = self.background.epoch();
        Arc::new(Routes::new(epoch, &self.catalogues.load_full(), identity))
    }

    /// `routes`, or the same caller's new ones if they are outdated.
    pub(crate) fn current(&self, routes: Arc<Routes>) -> Arc<Routes> {
        if self.is_current(&routes) { routes } else { self.routes_of(routes.identity.clone()) }
    }

    pub(crate) fn list(self: &Arc<Self>, kind: Kind, request: &Request) -> Call {
        let routes = self.routes_for_listing(request);
        for target in routes.servers().map(|route| routes.target(route)) {
            target.view.feed.refresh(target.server.refresh_for_listing());
        }
        if routes.deadline(kind, |_| true).is_none() && self.is_current(&routes) {
            return Call::ready(routes.list(kind, request));
        }
        let (router, request) = (self.clone(), request.clone());
        Call::future(
            async move { router.settle(routes, kind, |_| true, |_| false).await.list(kind, &request) },
        )
    }

    /// The routes once `key` has one that no list on its way could change, or none is on its way.
    pub(crate) async fn settle_for(&self, routes: Arc<Routes>, kind: Kind, key: &str) -> Arc<Routes> {
        let is_known = |routes: &Routes| routes.find_known(kind, key).is_some();
        let asked = routes.clone();
        // A name with no server's prefix may be one that an app calls.
        let is_bare =
            kind == Kind::Tools && !asked.setup.members.iter().any(|member| member.may_have(kind, key));
        self.settle(routes, kind, |member| is_bare || asked.may_have(member, kind, key), is_known).await
    }

    /// The same for a call. If no list has its name, those that could have it are fetched again.
    pub(crate) async fn search(&self, routes: Arc<Routes>, kind: Kind, key: &str) -> Arc<Routes> {
        let routes = self.settle_for(routes, kind, key).await;
        if !kind.is_prefixed() || routes.find(kind, key).is_some() {
            return routes;
        }
        for route in routes.servers().filter(|route| routes.may_have(routes.member(*route), kind, key)) {
            routes.target(route).view.feed.look_again(kind);
        }
        self.settle_for(routes, kind, key).await
    }

    /// The routes once they are `enough`, or the members that `matters` picks have no list for `kind` on its way.
    pub(crate) async fn settle(
        &self,
        mut routes: Arc<Routes>,
        kind: Kind,
        matters: impl Fn(&Member) -> bool,
        enough: impl Fn(&Routes) -> bool,
    ) -> Arc<Routes> {
        loop {
            routes = self.current(routes);
            if enough(&routes) {
                return routes;
            }
            routes.refresh(Refresh::Expired, &matters);
            match routes.deadline(kind, &matters) {
                Some(deadline) => _ = timeout_at(deadline, self.changed(&routes)).await,
                None if self.is_current(&routes) => return routes,
                None => tokio::task::coop::consume_budget().await,
            }
        }
    }

    /// Waits until `routes` may be outdated. Another caller's own instances do not wake it.
    pub(crate) async fn changed(&self, routes: &Routes) {
        let mut reloaded = self.reloaded.subscribe();
        let mut feeds: Vec<_> =
            routes.servers().map(|route| routes.target(route).view.feed.changes()).collect();
        if !self.is_current(routes) {
            return tokio::task::coop::consume_budget().await;
        }
        let mut feeds: Vec<_> = feeds.iter_mut().map(|feed| Box::pin(feed.changed())).collect();
        let mut reloaded = pin!(reloaded.changed());
        poll_fn(|cx| {
            let is_ready = feeds.iter_mut().any(|feed| feed.as_mut().poll(cx).is_ready());
            if is_ready || reloaded.as_mut().poll(cx).is_ready() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    /// Forgets the callers who have sent nothing since this was last called.
    pub(crate) fn tidy(&self) {
        // First, because a caller's cached routes hold its shares and its personal servers.
        for cache in self.cache.iter() {
            let unused: Vec<_> =
                cache.lock().extract_if(|_, cached| !std::mem::take(&mut cached.was_used)).collect();
            drop(unused);
        }
        for member in &self.setup().members {
            member.roster.tidy();
            member.capacity.tidy();
        }
    }

    fn greet(&self, identity: &Identity, request: &Request) {
        let extensions = extensions::unusual(request);
        let setup = self.setup();
        let is_asked = |member: &&Member| identity.endpoint().is_none_or(|name| name == member.name());
        for member in setup.members.iter().filter(is_asked) {
            if (extensions.is_some() || member.is_personal())
                && !member.policy.shuts_out(identity.principal())
            {
                member.roster.greet(identity, request, extensions.as_ref());
            }
        }
    }

    fn is_current(&self, routes: &Routes) -> bool {
        routes.epoch == self.background.epoch()
    }

    #[cold]
    fn cache_routes(&self, hash: u64, request: &Request) -> Arc<Routes> {
        let identity = Identity::of(request);
        self.greet(&identity, request);
        let routes = self.routes_of(identity);
        let mut cache = self.cache.local().lock();
        let emptied = (cache.len() >= MOST_CACHED).then(|| std::mem::take(&mut *cache));
        let replaced = cache.insert(hash, Cached { routes: routes.clone(), was_used: true });
        drop((cache, emptied, replaced));
        routes
    }
}

/// For each thread.
const MOST_CACHED: usize = 8192;
