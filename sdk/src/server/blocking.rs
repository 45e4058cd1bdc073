//! The threads on which plain `fn` handlers run.

use std::io;
use std::sync::{Arc, OnceLock};

use mcpwire_core::protocol::RpcError;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;

/// A pool apart from the application's runtime. That one waits for its blocking tasks when `main` returns,
/// so a stuck handler would keep the process alive, and handlers would starve `tokio::fs`.
pub(super) struct Pool {
    threads: usize,
    /// The runtime keeps cancelled work, and its request, until a thread is free. So it is handed only
    /// enough to keep each thread fed, and the rest waits here.
    places: Arc<Semaphore>,
    runtime: OnceLock<io::Result<Runtime>>,
}

impl Pool {
    pub(super) fn new(threads: usize) -> Self {
        let threads = threads.clamp(1, Semaphore::MAX_PERMITS / 2);
        Self { threads, places: Arc::new(Semaphore::new(2 * threads)), runtime: OnceLock::new() }
    }

    /// Queues `work`. If the future is dropped before a thread is free, `work` never runs.
    pub(super) fn run<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<T, RpcError>> + use<T, F> {
        let build = || {
            Builder::new_current_thread()
                .max_blocking_threads(self.threads)
                .thread_name("mcpwire-handler")
                .build()
        };
        let (application, span) = (Handle::try_current().ok(), tracing::Span::current());
        let runtime = self.runtime.get_or_init(build).as_ref().map(|runtime| runtime.handle().clone());
        let runtime =
            runtime.map_err(|error| RpcError::internal(format!("No thread could run the handler: {error}")));
        let places = self.places.clone();
        async {
            let place = places.acquire_owned().await;
            let task = runtime?.spawn_blocking(move || {
                // What the handler spawns belongs on the application's runtime.
                let (_place, _entered) = (place, application.as_ref().map(Handle::enter));
                span.in_scope(work)
            });
            let _unqueue = Unqueue(task.abort_handle());
            match task.await {
                Ok(output) => Ok(output),
                Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
                Err(_) => Err(RpcError::internal("The server stopped before the handler ran")),
            }
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if let Some(Ok(runtime)) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

struct Unqueue(AbortHandle);

impl Drop for Unqueue {
    fn drop(&mut self) {
        self.0.abort();
    }
}
