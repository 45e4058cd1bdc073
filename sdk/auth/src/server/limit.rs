//! Rate limits, kept in this process.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use governor::clock::MonotonicClock;
use governor::middleware::NoOpMiddleware;
use governor::state::keyed::HashMapStateStore;
use governor::state::{InMemoryState, NotKeyed};
use governor::{NotUntil, Quota, RateLimiter};
use mcpwire_service::{Denial, Principal, Rate};

type Limiter<K, S> = RateLimiter<K, S, MonotonicClock, NoOpMiddleware<Instant>>;

/// One allowance.
pub(crate) struct OwnLimit(Limiter<NotKeyed, InMemoryState>);

impl OwnLimit {
    pub(crate) fn new(rate: Rate) -> Self {
        Self::of(quota(rate))
    }

    pub(super) fn of(quota: Quota) -> Self {
        Self(RateLimiter::direct_with_clock(quota, MonotonicClock))
    }

    #[inline]
    pub(crate) fn spend(&self) -> Result<(), Denial> {
        self.0.check().map_err(denial)
    }
}

/// The same allowance for each principal id, however many tokens it has.
pub(crate) struct SharedLimit {
    limiter: Limiter<String, HashMapStateStore<String>>,
    /// Counts down to the next time that idle principals are forgotten.
    until_sweep: AtomicUsize,
}

impl SharedLimit {
    pub(super) fn new(rate: Rate) -> Self {
        let limiter = RateLimiter::hashmap_with_clock(quota(rate), MonotonicClock);
        Self { limiter, until_sweep: AtomicUsize::new(SWEEP_AFTER) }
    }

    pub(crate) fn spend(&self, principal: &Principal) -> Result<(), Denial> {
        if self.until_sweep.fetch_sub(1, Relaxed) == 1 {
            self.limiter.retain_recent();
            self.limiter.shrink_to_fit();
            // The larger the table, the rarer the sweep, so that each request pays the same.
            self.until_sweep.store(SWEEP_AFTER + self.limiter.len(), Relaxed);
        }
        self.limiter.check_key(&principal.id().to_owned()).map_err(denial)
    }
}

fn quota(rate: Rate) -> Quota {
    let interval = (rate.period() / rate.requests().get()).max(Duration::from_nanos(1));
    Quota::with_period(interval).expect("the interval is not zero").allow_burst(rate.requests())
}

#[cold]
fn denial(refusal: NotUntil<Instant>) -> Denial {
    Denial::RateLimited(refusal.wait_time_from(Instant::now()))
}

const SWEEP_AFTER: usize = 4096;
