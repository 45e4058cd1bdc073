//! The instances of the server of one name, and the places that `maxInstances` gives them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use mcpwire_service::Request;
use mcpwire_service::sync::Mutex;
use tokio::time::Instant;

use super::channel::Lease;
use super::failure::Seconds;
use super::identity::Owner;
use super::instance::Instance;

/// It outlasts reloads, so an instance that a reload has replaced keeps its place until its child has exited.
#[derive(Default)]
pub(crate) struct Pool(Mutex<State>);

#[derive(Default)]
struct State {
    max_instances: usize,
    entries: Vec<Entry>,
}

struct Entry {
    instance: Arc<Instance>,
    /// Only a caller's own instance has one, until it has exited or an heir is waiting for that.
    has_place: bool,
    /// The place waits until then for the next instance of the same caller.
    kept_until: Option<Instant>,
}

/// An instance's right to run.
pub(super) struct Place {
    /// The instance that has to exit first.
    pub(super) predecessor: Option<Arc<Instance>>,
}

impl Pool {
    pub(crate) fn set_max_instances(&self, max_instances: usize) {
        self.0.lock().max_instances = max_instances;
    }

    /// Lets go of the instances, each of which holds the pool in turn.
    pub(crate) fn clear(&self) {
        let entries = std::mem::take(&mut self.0.lock().entries);
        drop(entries);
    }

    /// The channel whose parked call `retry` resumes.
    pub(crate) fn holder(&self, retry: &Request) -> Option<Lease> {
        let channels: Vec<_> =
            self.0.lock().entries.iter().filter_map(|entry| entry.instance.channel()).collect();
        let mut channels = channels.into_iter();
        Some(
            channels
                .find(|channel| channel.upstream().is_some_and(|upstream| upstream.has_parked(retry)))?
                .resume(),
        )
    }

    pub(super) fn add(&self, instance: Arc<Instance>) {
        let mut state = self.0.lock();
        state.entries.retain(|entry| !entry.instance.is_over() || entry.counts());
        state.entries.push(Entry { instance, has_place: false, kept_until: None });
    }

    /// Keeps the place of an instance that stops only because its caller has new credentials.
    pub(super) fn keep_place(&self, instance: &Instance) {
        for entry in self.0.lock().entries.iter_mut().filter(|entry| std::ptr::eq(&*entry.instance, instance))
        {
            entry.kept_until = Some(Instant::now() + entry.protected_for());
        }
    }

    pub(super) fn has_room(&self) -> bool {
        let (taken, places) = self.occupancy();
        taken < places
    }

    pub(super) fn is_half_empty(&self) -> bool {
        let (taken, places) = self.occupancy();
        2 * taken < places
    }

    fn occupancy(&self) -> (usize, usize) {
        let state = self.0.lock();
        (state.entries.iter().filter(|entry| entry.counts()).count(), state.max_instances)
    }

    /// Waits until `instance` may run, if it has a place or can be given one.
    pub(super) async fn place(&self, instance: &Arc<Instance>, owner: &Owner) -> Result<(), Seconds> {
        let has_place = |entry: &Entry| entry.has_place && Arc::ptr_eq(&entry.instance, instance);
        if self.0.lock().entries.iter().any(has_place) {
            return Ok(());
        }
        if let Some(predecessor) = self.admit(instance, owner)?.predecessor {
            evict(&predecessor);
            predecessor.exited().await;
        }
        Ok(())
    }

    /// Finds `instance` a place: a free one, that of an instance that is exiting, or that of the one that has been
    /// idle longest. The place's predecessor is for the caller to [`evict`].
    pub(super) fn admit(&self, instance: &Arc<Instance>, owner: &Owner) -> Result<Place, Seconds> {
        let mut state = self.0.lock();
        let (State { max_instances, entries }, mut predecessor) = (&mut *state, None);
        for entry in entries.iter_mut().filter(|entry| entry.instance.tenant.owner() == Some(owner)) {
            entry.kept_until = None;
        }
        // Anyone on this machine can open sessions at will, so together they leave a quarter to the other callers.
        let sessions = entries.iter().filter(|entry| entry.counts() && entry.is_for_session()).count();
        let among_sessions =
            matches!(owner, Owner::Session(_)) && sessions >= *max_instances - *max_instances / 4;
        if among_sessions || entries.iter().filter(|entry| entry.counts()).count() >= *max_instances {
            let rivals = entries
                .iter_mut()
                .filter(|entry| entry.counts() && (!among_sessions || entry.is_for_session()));
            let (wait, entry) = rivals
                .map(|entry| (entry.protected_for(), entry))
                .min_by_key(|(wait, entry)| {
                    (*wait, !entry.instance.is_stopping(), entry.instance.idle_since())
                })
                .ok_or(Seconds(PROTECTED.as_secs()))?;
            if !wait.is_zero() {
                return Err(Seconds(wait.as_secs().min(LONGEST_RETRY) + 1));
            }
            entry.has_place = false;
            predecessor = Some(entry.instance.clone());
        }
        entries
            .iter_mut()
            .filter(|entry| Arc::ptr_eq(&entry.instance, instance))
            .for_each(|entry| entry.has_place = true);
        Ok(Place { predecessor })
    }
}

impl Entry {
    fn counts(&self) -> bool {
        self.has_place && (!self.instance.is_over() || !self.kept_for().is_zero())
    }

    fn kept_for(&self) -> Duration {
        self.kept_until.map_or(Duration::ZERO, |until| until.saturating_duration_since(Instant::now()))
    }

    fn is_for_session(&self) -> bool {
        matches!(self.instance.tenant.owner(), Some(Owner::Session(_)))
    }

    /// How long it is until its place can be taken, if it is not used again.
    fn protected_for(&self) -> Duration {
        match self.instance.idle_since() {
            None => PROTECTED,
            Some(_) if self.instance.is_stopping() => self.kept_for(),
            Some(since) => PROTECTED.saturating_sub(since.elapsed()),
        }
    }
}

/// Stops an instance whose place has gone to another.
pub(super) fn evict(instance: &Instance) {
    if !instance.is_stopping() {
        let idle_seconds = instance.idle_since().map_or(0, |since| since.elapsed().as_secs());
        tracing::warn!(server = ?instance.launcher.name(), idle_seconds, "evicted an idle upstream (maxInstances)");
        instance.launcher.meters.evictions.fetch_add(1, Relaxed);
        instance.stop();
    }
}

/// An instance that was used this recently is never evicted, since its caller may rely on its state.
const PROTECTED: Duration = Duration::from_secs(300);
/// A place may well come free sooner than by eviction.
const LONGEST_RETRY: u64 = 29;
