//! A waker that keeps a connection's talk with itself away from the scheduler.
//!
//! hyper passes requests, responses and bodies through channels whose two ends are polled here by one task.
//! Each send would wake that task, and have all that it holds polled once more for nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use atomic_waker::AtomicWaker;

#[derive(Clone)]
pub(super) struct Bell {
    shared: Arc<Shared>,
    waker: Waker,
}

#[derive(Default)]
struct Shared {
    state: AtomicU8,
    task: AtomicWaker,
}

impl Bell {
    pub(super) fn new() -> Self {
        let shared = Arc::<Shared>::default();
        Self { waker: shared.clone().into(), shared }
    }

    /// Polls `work`, and polls it again at once if it is pending and was woken meanwhile.
    #[inline]
    pub(super) fn poll<T>(
        &self,
        cx: &Context<'_>,
        mut work: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        self.shared.task.register(cx.waker());
        for _ in 0..MOST_POLLS {
            self.shared.state.swap(POLLING, Ordering::AcqRel);
            let polled = work(&mut Context::from_waker(&self.waker));
            if self.shared.state.swap(IDLE, Ordering::AcqRel) != RUNG || polled.is_ready() {
                return polled;
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

impl Wake for Shared {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let ring = |state| (state != IDLE).then_some(RUNG);
        if self.state.fetch_update(Ordering::AcqRel, Ordering::Acquire, ring).is_err() {
            self.task.wake();
        }
    }
}

const IDLE: u8 = 0;
const POLLING: u8 = 1;
const RUNG: u8 = 2;
/// Then other tasks get their turn.
const MOST_POLLS: usize = 4;
