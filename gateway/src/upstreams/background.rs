//! The work that the gateway runs beside its calls, and stopping all of it.

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

#[derive(Clone)]
pub(crate) struct Background {
    runtime: Handle,
    pub(super) tracker: TaskTracker,
    pub(super) stop: CancellationToken,
}

impl Background {
    pub(crate) fn new() -> Self {
        Self { runtime: Handle::current(), tracker: TaskTracker::new(), stop: CancellationToken::new() }
    }

    /// Runs `work` until it ends or the gateway stops.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let work = self.stop.clone().run_until_cancelled_owned(work);
        self.spawn_to_its_end(async { _ = work.await });
    }

    /// Runs work that watches for the stop itself, because it has something to clean up.
    pub(super) fn spawn_to_its_end(&self, work: impl Future<Output = ()> + Send + 'static) {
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
