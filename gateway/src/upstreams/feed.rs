//! An instance with its lists, which are fetched when somebody needs them and stay through restarts.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use mcpwire_service::sync::Mutex;
use mcpwire_service::{Encoded, redact};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::channel::Channel;
use super::failure::{Seconds, Unavailable};
use super::instance::{Instance, Phase};
use super::list::{Kind, List};

pub(crate) struct Feed {
    pub(super) instance: Arc<Instance>,
    state: Mutex<State>,
}

/// What a server offers, at one moment.
#[derive(Clone, Default)]
pub(crate) struct Lists {
    pub(crate) by_kind: [Option<Arc<List>>; 4],
    /// Another number for a kind means that callers are to be told of a change.
    pub(crate) versions: [u64; 4],
    /// The result of `server/discover`.
    pub(crate) discovery: Option<Encoded>,
}

/// What to fetch. Each includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Refresh {
    /// The lists that a running server has reported as changed.
    Changed,
    /// Those that are not known yet, for which the instance is started.
    Missing,
    /// Those past their `ttlMs`, if the server is running anyway.
    Expired,
    /// Those that have long been past it, for which the instance is started.
    LongExpired,
}

#[derive(Default)]
struct State {
    lists: Lists,
    slots: [Slot; 4],
    /// Why the last fetch did not reach the server.
    obstacle: Option<Unavailable>,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    /// While a fetch runs, until when callers wait for it.
    fetching: Option<Instant>,
    began: Option<Instant>,
    looked_again: Option<Instant>,
    expires: Option<Instant>,
    /// A fetch has ended without a list, so callers may have been answered without it.
    was_missed: bool,
    /// How many changes in a row the server has reported right after a fetch, with the list staying the same.
    false_alarms: u32,
}

impl Slot {
    /// The least time from one fetch to the next. It doubles with each false alarm.
    fn interval(&self) -> Duration {
        LEAST_INTERVAL * 2u32.pow(self.false_alarms.min(8))
    }
}

impl Feed {
    pub(super) fn new(instance: Arc<Instance>) -> Arc<Self> {
        Arc::new(Self { instance, state: Mutex::default() })
    }

    /// A feed for `instance` that begins with this one's lists as they are now.
    pub(super) fn successor(&self, instance: Arc<Instance>) -> Arc<Self> {
        let state = self.state.lock();
        let (lists, slots) = (state.lists.clone(), state.slots);
        drop(state);
        let mut slots =
            slots.map(|slot| Slot { expires: slot.expires, was_missed: slot.was_missed, ..Slot::default() });
        // With new credentials, a list that could not be had is worth waiting for again.
        if instance.launcher.is_untried() {
            slots
                .iter_mut()
                .zip(&lists.by_kind)
                .for_each(|(slot, list)| slot.expires = slot.expires.filter(|_| list.is_some()));
        }
        Arc::new(Self { instance, state: Mutex::new(State { lists, slots, obstacle: None }) })
    }

    pub(super) fn lists(&self) -> Lists {
        self.state.lock().lists.clone()
    }

    /// Is told when the lists or the instance change, and when a fetch ends.
    pub(crate) fn changes(&self) -> watch::Receiver<Phase> {
        self.instance.subscribe()
    }

    /// Has a list fetched again, since it may not be what the server has now.
    #[cold]
    pub(crate) fn invalidate(self: &Arc<Self>, kind: Kind) {
        self.instance.invalidate([kind].into_iter().collect());
        self.refresh(Refresh::Changed);
    }

    /// The same for a name that is not in the list, unless that was just done. A server may not report a change, or
    /// its report may be slower than the caller's next call.
    pub(crate) fn look_again(self: &Arc<Self>, kind: Kind) {
        let (mut state, now) = (self.state.lock(), Instant::now());
        let slot = &mut state.slots[kind as usize];
        if slot.looked_again.is_some_and(|last| now < last + BETWEEN_LOOKS) {
            return;
        }
        slot.looked_again = Some(now);
        if slot.was_missed {
            // A listing does not wait for a server that has failed to list, but this call cannot do without it.
            slot.fetching = slot.fetching.map(|until| until.max(now + AFTER_A_CHANGE));
        }
        drop(state);
        if self.instance.phase() == Phase::Up {
            self.invalidate(kind);
        }
    }

    /// Whether each list has been fetched once, or that has failed.
    pub(crate) fn has_been_tried(&self) -> bool {
        self.state.lock().slots.iter().all(|slot| slot.expires.is_some())
    }

    /// Why there is no list of this kind, if that is because the server cannot be reached or fails to give it.
    pub(crate) fn obstacle(&self, kind: Kind) -> Option<Unavailable> {
        let state = self.state.lock();
        let slot = &state.slots[kind as usize];
        let is_coming = slot.fetching.is_some() || slot.expires.is_none();
        let obstacle = state.obstacle.clone().or(is_coming.then_some(Unavailable::Starting)).or_else(|| {
            let why = || format!("fails at {}", kind.list_method()).into();
            slot.was_missed.then(|| Unavailable::Delayed(why(), Seconds(RETRY.as_secs())))
        });
        let obstacle = obstacle.filter(|_| state.lists.by_kind[kind as usize].is_none());
        drop(state);
        match self.instance.phase() {
            Phase::Down(until) => obstacle.map(|_| self.instance.launcher.obstacle(until)),
            _ => obstacle,
        }
    }

    /// Until when it is worth waiting for a list of this kind that is on its way.
    pub(crate) fn deadline(&self, kind: Kind) -> Option<Instant> {
        let fetching = self.state.lock().slots[kind as usize].fetching;
        fetching.filter(|until| Instant::now() < *until)
    }

    /// Starts fetching, and does not wait.
    pub(crate) fn refresh(self: &Arc<Self>, what: Refresh) {
        if self.instance.is_stopping() {
            return;
        }
        let (is_up, now) = (self.instance.phase() == Phase::Up, Instant::now());
        let (stale, launcher) = (*self.instance.stale.lock(), &self.instance.launcher);
        let (first_list_deadline, mut due) = (launcher.first_list_deadline(), Vec::new());
        let mut state = self.state.lock();
        for kind in Kind::ALL {
            let is_known = state.lists.by_kind[kind as usize].is_some();
            let slot = &mut state.slots[kind as usize];
            let expired_for = slot.expires.and_then(|at| now.checked_duration_since(at));
            let wait_until = match (is_known, expired_for) {
                _ if slot.fetching.is_some() => continue,
                (false, _) if is_up && stale.has(kind) => first_list_deadline,
                (false, _) if what >= Refresh::Missing && slot.expires.is_none() => first_list_deadline,
                (true, _) if is_up && stale.has(kind) && slot.interval() >= AFTER_A_CHANGE => now,
                (true, _) if is_up && stale.has(kind) => now + AFTER_A_CHANGE,
                (false, Some(_)) if what >= Refresh::Missing => now,
                (true, Some(_)) if what >= Refresh::Expired && is_up => now,
                (true, Some(age)) if what >= Refresh::LongExpired && age >= LONG_EXPIRED => now,
                _ => continue,
            };
            slot.fetching = Some(wait_until);
            due.push(kind);
        }
        drop(state);
        for kind in due {
            self.instance.start(None);
            launcher.background.spawn(self.clone().fetch(kind));
        }
    }

    /// Waits a moment for the fetches that are running.
    pub(super) async fn settle(&self) {
        let (mut changes, latest) = (self.changes(), Instant::now() + AFTER_A_CHANGE);
        while Kind::ALL.iter().any(|kind| self.deadline(*kind).is_some())
            && timeout_at(latest, changes.changed()).await.is_ok()
        {}
    }

    async fn fetch(self: Arc<Self>, kind: Kind) {
        // A server that reports changes without pause is asked ten times a second, and less if nothing changes.
        let slot = self.state.lock().slots[kind as usize];
        let is_soon = slot.began.is_some_and(|began| began.elapsed() < AFTER_A_CHANGE.max(slot.interval()));
        if let Some(began) = slot.began {
            sleep_until(began + slot.interval()).await;
        }
        let lease = self.instance.lease().await;
        let is_stale = self.begin_fetch(kind, lease.as_ref().map(|lease| &***lease));
        let fetched = match lease {
            Ok(channel) => self.fetch_from(&channel, kind).await,
            Err(_) => None,
        };
        self.publish(kind, fetched, is_stale && is_soon);
    }

    /// Returns whether the list was reported as changed.
    fn begin_fetch(&self, kind: Kind, channel: Result<&Channel, &Unavailable>) -> bool {
        let discovery = channel.map(Channel::discovery);
        let mut state = self.state.lock();
        (state.obstacle, state.slots[kind as usize].began) = (channel.err().cloned(), Some(Instant::now()));
        let Ok(discovery) = discovery else { return false };
        state.lists.discovery = discovery;
        drop(state);
        self.instance.stale.lock().take(kind)
    }

    async fn fetch_from(&self, channel: &Channel, kind: Kind) -> Option<(List, Duration)> {
        let error = match timeout(LONGEST_FETCH, List::fetch(channel, kind)).await {
            Ok(Ok(fetched)) => return Some(fetched),
            Ok(Err(error)) => {
                channel.note_failure(false, Duration::ZERO);
                redact(&self.instance.launcher.masked(error.message()))
            }
            Err(_) => {
                channel.note_failure(true, LONGEST_FETCH);
                "no answer in time".into()
            }
        };
        let error = self.instance.launcher.note_error(&format!("{}: {error}", kind.list_method()));
        tracing::warn!(server = ?self.instance.launcher.name(), ?error, "cannot list");
        None
    }

    fn publish(self: &Arc<Self>, kind: Kind, fetched: Option<(List, Duration)>, is_hasty: bool) {
        let (launcher, at) = (&self.instance.launcher, kind as usize);
        let ttl = fetched.as_ref().map_or(RETRY, |(_, ttl)| (*ttl).clamp(SHORTEST_TTL, LONGEST_TTL));
        let (old, has_failed) = (self.state.lock().lists.by_kind[at].clone(), fetched.is_none());
        let new = fetched
            .filter(|(list, _)| old.as_deref() != Some(list))
            .map(|(list, _)| launcher.intern(kind, list));
        // Nobody can have seen a list without the entries that they were still waiting for.
        let was_awaited = old.is_none() && self.deadline(kind).is_some();
        if let Some(new) = &new {
            let mut length = 0;
            new.for_each(|_| length += 1);
            launcher.meters.listed[at].store(length, Relaxed);
        }

        let mut state = self.state.lock();
        let slot = &mut state.slots[at];
        let is_news = new.is_some() && (slot.was_missed || !was_awaited);
        slot.was_missed = has_failed && old.is_none();
        slot.false_alarms = if is_hasty && new.is_none() { slot.false_alarms.saturating_add(1) } else { 0 };
        state.lists.by_kind[at] = new.or(old);
        // Advanced under the lock, so that whoever finds the fetch over also finds its own snapshot outdated.
        let epoch = launcher.background.advance_epoch();
        if is_news {
            state.lists.versions[at] = epoch;
        }
        (state.slots[at].fetching, state.slots[at].expires) = (None, Some(Instant::now() + ttl));
        drop(state);
        self.refresh(Refresh::Changed);
        self.instance.signal();
    }
}

/// A caller that has just changed a list should find the change in it, but not wait long on a slow server.
const AFTER_A_CHANGE: Duration = Duration::from_secs(1);
const LEAST_INTERVAL: Duration = Duration::from_millis(100);
const BETWEEN_LOOKS: Duration = Duration::from_secs(2);
const LONGEST_FETCH: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(1);
/// Most servers give a `ttlMs` of 0 and report changes, so a list is not fetched for every request.
const SHORTEST_TTL: Duration = Duration::from_secs(30);
const LONGEST_TTL: Duration = Duration::from_secs(24 * 3600);
const LONG_EXPIRED: Duration = Duration::from_secs(300);
