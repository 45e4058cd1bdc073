//! A `fault-server` process, and what the kernel knows about it.

use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, prlimit, setrlimit};
use tempfile::NamedTempFile;

use super::eventually;

/// Dropping it kills the process.
pub(crate) struct Process {
    pub(crate) child: Child,
    log: NamedTempFile,
}

impl Process {
    pub(crate) fn start(options: &str, input: impl Into<Stdio>, output: impl Into<Stdio>) -> Self {
        Self::spawn(Self::command(options).stdin(input).stdout(output))
    }

    pub(super) fn command(options: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fault-server"));
        command.args(options.split_whitespace()).env_remove("RUST_LOG").env("RUST_BACKTRACE", "0");
        command
    }

    pub(super) fn spawn(command: &mut Command) -> Self {
        let limit = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
        let log = NamedTempFile::new().unwrap();
        Self { child: command.stderr(log.reopen().unwrap()).spawn().unwrap(), log }
    }

    pub(crate) fn terminate(&self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
    }

    pub(crate) fn limit_descriptors(&self, most: usize) {
        let limit = Rlimit { current: Some(most as u64), maximum: Some(most as u64) };
        prlimit(Some(Pid::from_child(&self.child)), Resource::Nofile, limit).unwrap();
    }

    pub(crate) fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.child.id())).unwrap().count()
    }

    /// Zombies count too.
    pub(crate) fn children(&self) -> usize {
        every_stat().filter(|stat| stat[PARENT] == self.child.id().to_string()).count()
    }

    pub(crate) fn resident(&self) -> usize {
        self.memory("VmRSS:")
    }

    pub(crate) fn peak_resident(&self) -> usize {
        self.memory("VmHWM:")
    }

    /// Its standard error so far.
    pub(crate) fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_exits_cleanly(&mut self) {
        eventually("the process exits", || self.child.try_wait().unwrap().is_some());
        let log = self.log();
        assert!(self.child.wait().unwrap().success(), "{log}");
        // A panic in a task leaves the exit status alone. Only the tool `crash` may have one.
        assert_eq!(log.matches("panicked at").count(), log.matches("asked to").count(), "{log}");
    }

    /// Waits for a fifth of a second in which the process uses next to no processor time.
    #[track_caller]
    pub(crate) fn assert_idles(&self) {
        let ticks = || fields(&self.read("stat"))[TIMES].to_vec();
        eventually("the process idles", || {
            let before = ticks();
            thread::sleep(Duration::from_millis(200));
            ticks() == before
        });
    }

    fn memory(&self, label: &str) -> usize {
        let status = self.read("status");
        status.split_once(label).unwrap().1.split_whitespace().next().unwrap().parse::<usize>().unwrap() << 10
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{file}", self.child.id())).unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// Whether the process group of `leader` has a member that has not exited.
pub(crate) fn group_is_alive(leader: &str) -> bool {
    let leader = leader.trim().parse::<u32>().unwrap().to_string();
    every_stat().any(|stat| stat[GROUP] == leader && stat[STATE] != "Z")
}

fn every_stat() -> impl Iterator<Item = Vec<String>> {
    let read = |entry: fs::DirEntry| fs::read_to_string(entry.path().join("stat")).ok();
    let is_process = |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes()[0].is_ascii_digit();
    fs::read_dir("/proc").unwrap().flatten().filter(is_process).filter_map(read).map(|stat| fields(&stat))
}

/// Those after the program's name, which may have spaces in it.
fn fields(stat: &str) -> Vec<String> {
    stat.rsplit_once(") ").unwrap().1.split(' ').map(String::from).collect()
}

const STATE: usize = 0;
const PARENT: usize = 1;
const GROUP: usize = 2;
const TIMES: std::ops::Range<usize> = 11..13;
