//! Runs a scenario against a process, and checks what must hold in every one.

mod client;
mod connection;
mod piped;
mod process;
mod served;
mod setup;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

pub(crate) use client::{Client, Sent, Version};
pub(crate) use connection::Connection;
pub(crate) use mcpwire_tests::scaled;
use mcpwire_tests::vitals::Vitals;
pub(crate) use piped::{Piped, assert_ledger, lines_of, numbered_echo, write_all};
pub(crate) use process::{Process, group_is_alive};
pub(crate) use served::{PUPPET, Served, puppet};
pub(crate) use setup::{Setup, Tools, in_every_setup};

/// How long anything may take. Only a hang should reach it. A gateway forgets a departed caller within two minutes.
pub(crate) const DEADLINE: Duration = Duration::from_secs(150);

/// A running server, on either transport.
pub(crate) trait Subject: Sized {
    fn process(&self) -> &Process;

    fn vitals(&mut self) -> Vitals;

    /// Runs `scenario` while a well-behaved caller is answered again and again.
    fn beside_a_bystander(&mut self, scenario: impl FnOnce(&mut Self));

    /// Runs `scenario` with a length of 1 and then of 10. Each run must leave nothing behind, the longer must
    /// take no more memory than the shorter, and resident memory must stay below `ceiling` MiB throughout.
    /// Returns the vitals after each.
    fn endure(&mut self, ceiling: usize, scenario: impl FnMut(&mut Self, usize)) -> [Vitals; 2] {
        let [warm, last] = self.endure_filling(ceiling, scenario);
        // How many buffers are full at the same moment is a matter of scheduling.
        assert!(last.peak_bytes <= warm.peak_bytes * 3 / 2 + 2 * SPARE_BYTES, "the peak grows with the run");
        [warm, last]
    }

    /// [`endure`](Self::endure) for a scenario whose longer run may fill more of a budget than the shorter.
    fn endure_filling(&mut self, ceiling: usize, mut scenario: impl FnMut(&mut Self, usize)) -> [Vitals; 2] {
        self.process().assert_idles();
        let baseline = Holdings::of(self);
        self.beside_a_bystander(|subject| scenario(subject, 1));
        let warm = self.settle(|now| now.are_within(&baseline));
        self.beside_a_bystander(|subject| scenario(subject, 10));
        let last = self.settle(|now| {
            now.are_within(&baseline)
                && now.vitals.blocks <= warm.blocks + SPARE_BLOCKS
                && now.vitals.bytes <= warm.bytes + warm.bytes / 10 + SPARE_BYTES
        });
        let resident = self.process().peak_resident();
        println!("short run: {warm:?}\nlong run: {last:?}\npeak resident: {resident}");
        assert!(resident < ceiling << 20, "the peak is above {ceiling} MiB");
        [warm, last]
    }

    /// [`endure`](Self::endure) for a scenario that is made longer by doing it again.
    fn endure_rounds(&mut self, ceiling: usize, mut round: impl FnMut(&mut Self)) {
        self.endure(ceiling, |subject, length| (0..length).for_each(|_| round(subject)));
    }

    /// Waits until the process idles and `is_clean` holds.
    fn settle(&mut self, is_clean: impl Fn(&Holdings) -> bool) -> Vitals {
        let start = Instant::now();
        loop {
            self.process().assert_idles();
            let now = Holdings::of(self);
            if is_clean(&now) {
                return now.vitals;
            }
            assert!(start.elapsed() < DEADLINE, "something is left behind: {now:?}");
        }
    }

    #[track_caller]
    fn await_running(&mut self, handlers: usize) {
        eventually(&format!("{handlers} handlers run"), || self.vitals().running == handlers);
    }
}

#[derive(Debug)]
pub(crate) struct Holdings {
    descriptors: usize,
    children: usize,
    vitals: Vitals,
}

impl Holdings {
    fn of(subject: &mut impl Subject) -> Self {
        let (descriptors, children) = (subject.process().descriptors(), subject.process().children());
        Self { descriptors, children, vitals: subject.vitals() }
    }

    fn are_within(&self, baseline: &Self) -> bool {
        self.descriptors <= baseline.descriptors
            && self.children <= baseline.children
            && self.vitals.tasks <= baseline.vitals.tasks
            && self.vitals.running == 0
    }
}

#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < DEADLINE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// A text that no other request has.
pub(crate) fn nonce() -> String {
    static ISSUED: AtomicUsize = AtomicUsize::new(0);
    format!("nonce {}", ISSUED.fetch_add(1, Ordering::Relaxed))
}

/// The runtime frees some things in batches, and a table keeps a node or two.
const SPARE_BLOCKS: usize = 64;
/// Write buffers and tables keep some capacity, and the longer run is the likelier to have grown them all.
const SPARE_BYTES: usize = 2 << 20;
