//! A `fault-server` process, and what the kernel knows about it.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, prlimit, setrlimit};

/// How long anything may take. Only a hang should reach it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// Dropping it kills the process.
pub(crate) struct Process(pub(crate) Child);

impl Process {
    pub(crate) fn start(options: &str, input: impl Into<Stdio>, output: impl Into<Stdio>) -> Self {
        let limit = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_fault-server"));
        command.args(options.split_whitespace()).stdin(input).stdout(output).stderr(Stdio::null());
        Self(command.spawn().unwrap())
    }

    pub(crate) fn terminate(&self) {
        kill_process(Pid::from_child(&self.0), Signal::TERM).unwrap();
    }

    pub(crate) fn limit_descriptors(&self, most: usize) {
        let limit = Rlimit { current: Some(most as u64), maximum: Some(most as u64) };
        prlimit(Some(Pid::from_child(&self.0)), Resource::Nofile, limit).unwrap();
    }

    pub(crate) fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.0.id())).unwrap().count()
    }

    #[track_caller]
    pub(crate) fn assert_exits_cleanly(&mut self) {
        eventually("the process exits", || self.0.try_wait().unwrap().is_some());
        assert!(self.0.wait().unwrap().success());
    }

    #[track_caller]
    pub(crate) fn assert_peak_below(&self, mib: usize) {
        let status = self.read("status");
        let peak = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
        let peak = peak.parse::<usize>().unwrap() >> 10;
        assert!(peak < mib, "the peak was {peak} MiB");
    }

    /// Waits for a fifth of a second in which the process uses next to no processor time.
    #[track_caller]
    pub(crate) fn assert_idles(&self) {
        let ticks = || -> u64 {
            self.read("stat").split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
        };
        eventually("the process idles", || {
            let before = ticks();
            thread::sleep(Duration::from_millis(200));
            ticks() == before
        });
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{file}", self.0.id())).unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// The size of a scenario: `full` with `MCPWIRE_FULL=1`.
pub(crate) fn scaled(usual: usize, full: usize) -> usize {
    if std::env::var_os("MCPWIRE_FULL").is_some_and(|value| value == "1") { full } else { usual }
}

#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}
