//! The servers behind the gateway: starting them, keeping them up, and reading their lists.

mod connect;
mod instance;
mod list;
mod source;

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use instance::{Instance, Lease, Unavailable};
pub(crate) use list::{Kind, Kinds, List};
pub(crate) use source::Source;

/// The gateway's background work.
#[derive(Clone)]
pub(crate) struct Tasks {
    runtime: Handle,
    tracker: TaskTracker,
    stop: CancellationToken,
}

impl Tasks {
    pub(crate) fn new() -> Self {
        Self { runtime: Handle::current(), tracker: TaskTracker::new(), stop: CancellationToken::new() }
    }

    /// Runs `work` until it ends or the gateway stops.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let work = self.stop.clone().run_until_cancelled_owned(work);
        self.spawn_to_its_end(async { _ = work.await });
    }

    /// Runs work that watches for the stop itself, because it has something to clean up.
    fn spawn_to_its_end(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn_on(work, &self.runtime);
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stop.is_cancelled()
    }

    pub(crate) fn begin_stopping(&self) {
        self.stop.cancel();
        self.tracker.close();
    }

    pub(crate) async fn stop(&self) {
        self.begin_stopping();
        self.tracker.wait().await;
    }
}
