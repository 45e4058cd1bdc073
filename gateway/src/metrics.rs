//! Prometheus metrics. Every label comes from the config or from a fixed set, never from a caller.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use mcpwire::Method;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::{counter::Counter, family::Family, gauge::Gauge};
use prometheus_client::registry::Registry;

use crate::relay::Ending;

type Labels = Vec<(&'static str, String)>;

pub(crate) struct Metrics {
    registry: Registry,
    calls: Family<Labels, Counter>,
    durations: Family<Labels, Histogram, fn() -> Histogram>,
    starts: Family<Labels, Counter>,
    failures: Family<Labels, Counter>,
    running: Family<Labels, Gauge>,
}

/// The series of one server, looked up once.
pub(crate) struct Meters {
    server: (&'static str, String),
    family: Family<Labels, Counter>,
    calls: [[OnceLock<Counter>; Ending::COUNT]; 3],
    durations: Histogram,
    recent_ms: AtomicU64,
    pub(crate) starts: Counter,
    pub(crate) failures: Counter,
    pub(crate) running: Gauge,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let buckets: fn() -> Histogram = || Histogram::new(exponential_buckets(0.000_25, 4.0, 11));
        let (calls, starts, failures, running) =
            (Family::default(), Family::default(), Family::default(), Family::default());
        let durations = Family::new_with_constructor(buckets);
        let mut registry = Registry::with_prefix("mcpwire_gateway");
        registry.register("calls", "Tool calls, prompts and reads, by how they ended", calls.clone());
        registry.register("call_duration_seconds", "How long they took", durations.clone());
        registry.register("upstream_starts", "Attempts to start or reach a server", starts.clone());
        registry.register(
            "upstream_failures",
            "Attempts that failed, and connections that were lost",
            failures.clone(),
        );
        registry.register("upstream_instances", "Open connections to a server", running.clone());
        Self { registry, calls, durations, starts, failures, running }
    }

    pub(crate) fn of(&self, server: &str) -> Arc<Meters> {
        // The encoder writes a label's value as it is.
        let server =
            ("server", server.replace(|letter: char| letter.is_control() || "\"\\".contains(letter), "_"));
        let labels = vec![server.clone()];
        Arc::new(Meters {
            server,
            family: self.calls.clone(),
            calls: Default::default(),
            recent_ms: AtomicU64::new(0),
            durations: self.durations.get_or_create_owned(&labels),
            starts: self.starts.get_or_create_owned(&labels),
            failures: self.failures.get_or_create_owned(&labels),
            running: self.running.get_or_create_owned(&labels),
        })
    }

    pub(crate) fn encode(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .expect("writing to a string cannot fail");
        text
    }
}

impl Meters {
    #[inline]
    pub(crate) fn count(&self, method: Method, ending: Ending, took: Duration) {
        let row = match method {
            Method::CallTool => 0,
            Method::GetPrompt => 1,
            _ => 2,
        };
        let labels =
            || vec![self.server.clone(), ("method", method.name().into()), ("outcome", ending.name().into())];
        self.calls[row][ending as usize].get_or_init(|| self.family.get_or_create_owned(&labels())).inc();
        if ending.reached_server() {
            self.durations.observe(took.as_secs_f64());
            self.recent_ms.store((3 * self.recent_ms.load(Relaxed) + took.as_millis() as u64) / 4, Relaxed);
        }
    }

    /// About how long this server's recent calls took.
    pub(crate) fn usual_duration(&self) -> Duration {
        Duration::from_millis(self.recent_ms.load(Relaxed))
    }
}
