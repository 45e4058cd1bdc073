//! Prometheus metrics. No label comes from a caller, and a server gives at most 256 names of tools.
//!
//! A call adds to its own thread's counters, and a scrape sums them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use mcpwire::Method;
use mcpwire_service::sync::{Mutex, Sharded};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::status::Status;

/// The meters of every server that a config has named.
#[derive(Debug, Default)]
pub(crate) struct Metrics(Mutex<BTreeMap<String, Arc<Meters>>>);

/// The series of one server.
#[derive(Debug, Default)]
pub(crate) struct Meters {
    calls: Sharded<Calls>,
    tools: Mutex<BTreeMap<String, Arc<ToolCounts>>>,
    /// How many tools, prompts, resources and templates it last listed.
    pub(crate) listed: [AtomicU64; 4],
    last_error: Mutex<Option<(SystemTime, String)>>,
    pub(crate) starts: AtomicU64,
    pub(crate) failures: AtomicU64,
    pub(crate) evictions: AtomicU64,
    pub(crate) freezes: AtomicU64,
    pub(crate) running: AtomicU64,
}

/// The calls of one tool.
#[derive(Debug, Default)]
pub(crate) struct ToolCounts(Sharded<Outcomes>);

type Outcomes = [AtomicU64; Status::ALL.len()];

#[derive(Debug, Default)]
struct Calls {
    /// Those that no [`ToolCounts`] has.
    counts: [Outcomes; METHODS.len()],
    buckets: [AtomicU64; BOUNDED_BUCKETS + 1],
    total_micros: AtomicU64,
    /// A moving average.
    recent_millis: AtomicU64,
}

#[derive(Debug)]
struct Scrape(BTreeMap<String, Arc<Meters>>);

impl Metrics {
    pub(crate) fn of(&self, server: &str) -> Arc<Meters> {
        self.0.lock().entry(label(server)).or_default().clone()
    }

    pub(crate) fn encode(&self) -> String {
        let (mut registry, mut text) = (Registry::with_prefix("mcpwire_gateway"), String::new());
        registry.register_collector(Box::new(Scrape(self.0.lock().clone())));
        prometheus_client::encoding::text::encode(&mut text, &registry)
            .expect("writing to a string cannot fail");
        text
    }
}

impl Meters {
    /// The counts of the tool of this name, unless as many others have been called as may have a label.
    pub(crate) fn tool(&self, name: &str) -> Option<Arc<ToolCounts>> {
        let (name, mut tools) = (label(&name.chars().take(128).collect::<String>()), self.tools.lock());
        let has_room = !name.is_empty() && (tools.len() < MOST_TOOLS || tools.contains_key(&name));
        has_room.then(|| tools.entry(name).or_default().clone())
    }

    #[inline]
    pub(crate) fn count(
        &self,
        method: Option<Method>,
        tool: Option<&ToolCounts>,
        status: Status,
        took: Duration,
    ) {
        let calls = self.calls.local();
        let by_method = || &calls.counts[METHODS.iter().position(|known| *known == method).unwrap_or(0)];
        tool.map_or_else(by_method, |tool| tool.0.local())[status as usize].fetch_add(1, Relaxed);
        if !status.is_refusal() {
            let micros = took.as_micros() as u64;
            let bucket = (0..BOUNDED_BUCKETS).find(|&bucket| micros <= upper_bound_micros(bucket));
            calls.buckets[bucket.unwrap_or(BOUNDED_BUCKETS)].fetch_add(1, Relaxed);
            calls.total_micros.fetch_add(micros, Relaxed);
            calls.recent_millis.store((3 * calls.recent_millis.load(Relaxed) + micros / 1000) / 4, Relaxed);
        }
    }

    /// About how long this server's recent calls took.
    pub(crate) fn usual_duration(&self) -> Duration {
        let slowest = self.calls.iter().map(|calls| calls.recent_millis.load(Relaxed)).max();
        Duration::from_millis(slowest.unwrap_or(0))
    }

    pub(crate) fn note_error(&self, text: &str) {
        *self.last_error.lock() = Some((SystemTime::now(), text.into()));
    }

    pub(crate) fn last_error(&self) -> Option<(SystemTime, String)> {
        self.last_error.lock().clone()
    }

    /// Each count of calls that is not 0, with its method, outcome and tool.
    pub(crate) fn counts(&self) -> Vec<(&'static str, Status, String, u64)> {
        let (tools, mut counts) = (self.tools.lock().clone(), Vec::new());
        for status in Status::ALL {
            for (row, method) in METHODS.iter().enumerate() {
                let count = self.sum(|calls| &calls.counts[row][status as usize]);
                counts.push((method.map_or("other", Method::name), status, String::new(), count));
            }
            for (name, tool) in &tools {
                let count = tool.0.iter().map(|outcomes| outcomes[status as usize].load(Relaxed)).sum();
                counts.push((Method::CallTool.name(), status, name.clone(), count));
            }
        }
        counts.retain(|(.., count)| *count > 0);
        counts
    }

    fn sum(&self, counter: impl Fn(&Calls) -> &AtomicU64) -> u64 {
        self.calls.iter().map(|calls| counter(calls).load(Relaxed)).sum()
    }
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let servers = || self.0.iter().map(|(name, meters)| ([("server", name.as_str())], meters));
        // The calls that reach no server are counted under an empty name.
        let upstreams = || servers().filter(|([(_, name)], _)| !name.is_empty());

        let help = "Tool calls, prompts and reads, by how they ended.";
        let mut family = encoder.encode_descriptor("calls", help, None, MetricType::Counter)?;
        for ([server], meters) in servers() {
            for (method, status, tool, count) in meters.counts() {
                let labels = [server, ("method", method), ("outcome", status.name()), ("tool", &tool)];
                family.encode_family(&labels)?.encode_counter::<NoLabelSet, _, u64>(&count, None)?;
            }
        }

        let help = "How long they took.";
        let mut family =
            encoder.encode_descriptor("call_duration_seconds", help, None, MetricType::Histogram)?;
        for (labels, meters) in servers() {
            // The encoder writes the largest float as `+Inf`.
            let bounds = (0..BOUNDED_BUCKETS).map(|bucket| upper_bound_micros(bucket) as f64 / 1e6);
            let counts = (0..=BOUNDED_BUCKETS).map(|bucket| meters.sum(|calls| &calls.buckets[bucket]));
            let buckets: Vec<_> = bounds.chain([f64::MAX]).zip(counts).collect();
            let seconds = meters.sum(|calls| &calls.total_micros) as f64 / 1e6;
            let count = buckets.iter().map(|(_, count)| count).sum();
            family.encode_family(&labels)?.encode_histogram::<NoLabelSet>(seconds, count, &buckets, None)?;
        }

        for (name, help, counter) in COUNTERS {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
            for (labels, meters) in upstreams() {
                let count = counter(meters).load(Relaxed);
                family.encode_family(&labels)?.encode_counter::<NoLabelSet, _, u64>(&count, None)?;
            }
        }

        let help = "Open connections to a server.";
        let mut family = encoder.encode_descriptor("upstream_instances", help, None, MetricType::Gauge)?;
        upstreams().try_for_each(|(labels, meters)| {
            family.encode_family(&labels)?.encode_gauge(&(meters.running.load(Relaxed) as i64))
        })
    }
}

/// The encoder writes a label's value as it is.
fn label(name: &str) -> String {
    name.replace(|letter: char| letter.is_control() || "\"\\".contains(letter), "_")
}

/// 250 µs, and four times as much for each further bucket.
const fn upper_bound_micros(bucket: usize) -> u64 {
    250 << (2 * bucket)
}

const BOUNDED_BUCKETS: usize = 11;
const METHODS: [Option<Method>; 4] =
    [Some(Method::CallTool), Some(Method::GetPrompt), Some(Method::ReadResource), None];
const MOST_TOOLS: usize = 256;

type Counter = fn(&Meters) -> &AtomicU64;

const COUNTERS: [(&str, &str, Counter); 4] = [
    ("upstream_starts", "Attempts to start or reach a server.", |meters| &meters.starts),
    ("upstream_failures", "Attempts that failed, and connections that were lost.", |meters| &meters.failures),
    ("upstream_evictions", "Idle upstreams that were stopped at maxInstances.", |meters| &meters.evictions),
    ("upstream_freezes", "Children that were restarted for not answering a ping.", |meters| &meters.freezes),
];
