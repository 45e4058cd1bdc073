//! The figures of a run.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use console::style;
use hdrhistogram::{CreationError, Histogram};
use indicatif::HumanCount;
use serde_json::{Map, Value, json};

use crate::terminal::{self, excerpt};

#[derive(Clone)]
pub(super) struct Tally {
    /// Of the calls that succeeded, in nanoseconds. A quick refusal would flatter the server.
    latencies: Histogram<u64>,
    errors: BTreeMap<String, u64>,
    /// Calls that were due at a fixed rate, and found no room in flight before the end.
    pub(super) unsent: u64,
    pub(super) ended_early: Option<String>,
    pub(super) elapsed: Duration,
}

impl Tally {
    pub(super) fn new() -> Result<Self, CreationError> {
        let latencies = Histogram::new_with_max(u64::MAX / 2, 3)?;
        Ok(Self { latencies, errors: BTreeMap::new(), unsent: 0, ended_early: None, elapsed: Duration::ZERO })
    }

    pub(super) fn succeed(&mut self, latency: Duration) {
        self.latencies.saturating_record(latency.as_nanos() as u64);
    }

    pub(super) fn fail(&mut self, problem: &str) {
        let problem = excerpt(problem, 200);
        let has_room = self.errors.len() < KINDS_OF_ERROR || self.errors.contains_key(&problem);
        *self.errors.entry(if has_room { problem } else { "other errors".into() }).or_default() += 1;
    }

    pub(super) fn calls(&self) -> u64 {
        self.latencies.len() + self.failed()
    }

    pub(super) fn is_clean(&self) -> bool {
        self.errors.is_empty() && self.ended_early.is_none()
    }

    pub(super) fn json(&self) -> Value {
        let millis = |nanos: u64| nanos as f64 / 1e6;
        let latency: Map<_, _> =
            self.quantiles().map(|(name, nanos)| (name.into(), millis(nanos).into())).collect();
        let bars =
            self.bars().into_iter().map(|(bound, calls)| json!({"upToMs": millis(bound), "calls": calls}));
        json!({
            "calls": self.calls(),
            "errors": self.failed(),
            "unsent": self.unsent,
            "seconds": self.elapsed.as_secs_f64(),
            "callsPerSecond": self.throughput(),
            "latencyMs": latency,
            "histogram": bars.collect::<Vec<_>>(),
            "errorCounts": self.errors,
            "endedEarly": self.ended_early,
        })
    }

    fn failed(&self) -> u64 {
        self.errors.values().sum()
    }

    fn throughput(&self) -> f64 {
        self.latencies.len() as f64 / self.elapsed.as_secs_f64()
    }

    fn quantiles(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let all = [("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p99.9", 0.999), ("max", 1.0)].into_iter();
        all.filter(|_| !self.latencies.is_empty())
            .map(|(name, share)| (name, self.latencies.value_at_quantile(share)))
    }

    /// Upper bounds in steps of 1, 2, 5, each with its calls, from the first that has any to the last.
    fn bars(&self) -> Vec<(u64, u64)> {
        let bounds = (3..17).flat_map(|power| [1, 2, 5].map(|step| step * 10u64.pow(power)));
        let (mut bars, mut below) = (Vec::new(), 0);
        for bound in bounds {
            if below == self.latencies.len() {
                break;
            }
            let within = self.latencies.count_between(0, bound);
            bars.extend((within > 0).then_some((bound, within - below)));
            below = within;
        }
        bars
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rate = match self.throughput() {
            rate @ ..100.0 => format!("{rate:.1}"),
            rate => HumanCount(rate.round() as u64).to_string(),
        };
        write!(f, "\nThroughput  {}", style(format!("{rate} calls/s")).bold())?;
        let (calls, failed) = (HumanCount(self.calls()), HumanCount(self.failed()));
        write!(f, "\nCalls       {calls} in {:.2} s, {failed} failed", self.elapsed.as_secs_f64())?;
        if !self.latencies.is_empty() {
            let quantiles =
                self.quantiles().map(|(name, nanos)| format!("{} {}", style(name).dim(), time(nanos)));
            write!(f, "\nLatency     {}", quantiles.collect::<Vec<_>>().join("  "))?;
            let bars = self.bars();
            let tallest = bars.iter().map(|(_, calls)| *calls).max().unwrap_or(1);
            let rows = bars.into_iter().map(|(bound, calls)| {
                let share = format!("{:.1}%", calls as f64 * 100.0 / self.latencies.len() as f64);
                let bar = "█".repeat((calls * BAR / tallest) as usize);
                let bar = if bar.is_empty() && calls > 0 { "▏".into() } else { bar };
                [
                    format!("≤ {}", time(bound)),
                    HumanCount(calls).to_string(),
                    share,
                    style(bar).cyan().to_string(),
                ]
            });
            write!(f, "\n\n{}", terminal::table(&rows.collect::<Vec<_>>(), 3))?;
        }
        if !self.errors.is_empty() {
            write!(f, "\n\n{}", style("Errors").red().bold())?;
        }
        for (problem, count) in &self.errors {
            write!(f, "\n  {} × {problem}", HumanCount(*count))?;
        }
        match &self.ended_early {
            Some(reason) => write!(f, "\n\nThe run ended early: {}", terminal::block(reason)),
            None if self.unsent > 0 => write!(
                f,
                "\n\nThe rate was not reached: {} calls were never sent. Lower --rate, or raise --concurrency",
                HumanCount(self.unsent)
            ),
            None => Ok(()),
        }
    }
}

/// Three significant digits.
fn time(nanos: u64) -> String {
    let (unit, size) =
        [("s", 1e9), ("ms", 1e6)].into_iter().find(|(_, size)| nanos as f64 >= *size).unwrap_or(("µs", 1e3));
    let value = nanos as f64 / size;
    let scale = if value < 10.0 {
        100.0
    } else if value < 100.0 {
        10.0
    } else {
        1.0
    };
    format!("{} {unit}", (value * scale).round() / scale)
}

/// Messages may each be different, as when they hold an id.
const KINDS_OF_ERROR: usize = 10;
const BAR: u64 = 40;
