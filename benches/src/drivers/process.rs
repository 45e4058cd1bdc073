//! Processes that are pinned to a core and cannot outlive their run.

use std::{
    fs,
    path::PathBuf,
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
    sync::mpsc,
    thread::{self, JoinHandle},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

/// How far a process may overrun before it counts as stuck.
pub(super) const DEADLINE: Duration = Duration::from_secs(30);

/// Where the processes run.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Cores {
    /// The core of the process under test, and of the stdio driver.
    #[arg(long = "core", value_name = "N", default_value_t = 0)]
    pub measured: usize,
    /// The core of wrk, and of the HTTP server that a client calls.
    #[arg(long = "other-core", value_name = "N", default_value_t = 1)]
    pub other: usize,
}

impl Cores {
    /// Moves this process to the measured core: across cores, wake-up time hides the cost of a stdio call.
    pub fn pin_driver(self) -> Result<()> {
        let pinned = Command::new("taskset")
            .args(["-pc", &self.measured.to_string(), &std::process::id().to_string()])
            .stdout(Stdio::null())
            .status();
        ensure!(pinned.context(NO_TASKSET)?.success(), "cannot run on core {}: see --core", self.measured);
        Ok(())
    }
}

/// An executable and its arguments.
#[derive(Clone, Debug)]
pub struct Program {
    pub(super) words: Vec<std::ffi::OsString>,
}

impl Program {
    /// A program from the search path.
    pub fn installed(name: &str) -> Self {
        Self { words: vec![name.into()] }
    }

    /// A program that has to be built first.
    pub fn built(path: PathBuf) -> Result<Self> {
        ensure!(path.is_file(), "{} is missing: `benches/run --build` builds it", path.display());
        Ok(Self { words: vec![path.into()] })
    }

    /// The same program with more arguments.
    pub fn with<A: Into<std::ffi::OsString>>(&self, arguments: impl IntoIterator<Item = A>) -> Self {
        Self { words: self.words.iter().cloned().chain(arguments.into_iter().map(Into::into)).collect() }
    }

    /// The same program, free to use both cores wherever it is started.
    pub fn on_both(&self, cores: Cores) -> Self {
        Self::installed("taskset")
            .with(["-c".to_owned(), format!("{},{}", cores.measured, cores.other)])
            .with(&self.words)
    }

    /// Runs a short program on `core` to its end, and returns what it printed.
    pub fn output(&self, core: usize) -> Result<String> {
        self.output_within(core, Duration::ZERO)
    }

    /// The same for one that may take as long as `expected`.
    pub fn output_within(&self, core: usize, expected: Duration) -> Result<String> {
        self.start(core, expected)?.finish()
    }

    /// Starts the program. It is killed when dropped, or [`DEADLINE`] after its `expected` run time.
    pub(super) fn start(&self, core: usize, expected: Duration) -> Result<Process> {
        let mut child = Command::new("taskset")
            .args(["-c", &core.to_string()])
            .args(&self.words)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context(NO_TASKSET)?;
        let pid = Pid::from_child(&child);
        let (stop, stopped) = mpsc::channel();
        let watchdog = thread::spawn(move || {
            if stopped.recv_timeout(expected + DEADLINE).is_err() {
                eprintln!("process {pid} is stuck: killing it");
            }
            // The child is reaped only after this thread ends, so the id is still its own.
            _ = kill_process(pid, Signal::KILL);
        });
        let (input, output) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
        Ok(Process { input, output, child, stop, watchdog: Some(watchdog) })
    }
}

#[derive(Debug)]
pub(super) struct Process {
    pub(super) input: ChildStdin,
    pub(super) output: ChildStdout,
    child: Child,
    stop: mpsc::Sender<()>,
    watchdog: Option<JoinHandle<()>>,
}

impl Process {
    /// The CPU time of all its threads, ended ones too, and of none of its children. Readable after it exits.
    #[cfg(target_os = "linux")]
    pub(super) fn cpu(&self) -> Result<Duration> {
        let pid = nix::unistd::Pid::from_raw(self.child.id().try_into()?);
        Ok(nix::time::clock_getcpuclockid(pid)?.now()?.into())
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn cpu(&self) -> Result<Duration> {
        anyhow::bail!("reading another process's CPU time needs Linux")
    }

    /// The bytes in a field of the kernel's `status` file, such as `VmRSS:`.
    pub(super) fn memory(&self, field: &str) -> Result<usize> {
        Ok(self.status(field)?.parse::<usize>()? << 10)
    }

    /// Waits until the process handles SIGINT, then for `length`, and sends it that signal.
    pub(super) fn interrupt_after(&self, length: Duration) -> Result<()> {
        let bit = 1 << (Signal::INT.as_raw() - 1);
        while u64::from_str_radix(&self.status("SigCgt:")?, 16)? & bit == 0 && !self.has_exited()? {
            thread::sleep(Duration::from_millis(2));
        }
        thread::sleep(length);
        Ok(kill_process(Pid::from_child(&self.child), Signal::INT)?)
    }

    fn status(&self, field: &str) -> Result<String> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let value = status.split_once(field).and_then(|(_, rest)| rest.split_whitespace().next());
        Ok(value.context("an unknown format in /proc")?.to_owned())
    }

    pub(super) fn has_exited(&self) -> Result<bool> {
        Ok(self.wait(WaitIdOptions::NOHANG)?.is_some())
    }

    /// Waits for a successful exit, and returns what the process printed.
    pub(super) fn finish(&mut self) -> Result<String> {
        let printed = std::io::read_to_string(&mut self.output)?;
        let status = self.wait(WaitIdOptions::empty())?.and_then(|status| status.exit_status());
        ensure!(status == Some(0), "it exited with an error, having printed {printed:?}");
        Ok(printed)
    }

    fn wait(&self, options: WaitIdOptions) -> Result<Option<rustix::process::WaitIdStatus>> {
        let unreaped = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        Ok(waitid(WaitId::Pid(Pid::from_child(&self.child)), unreaped | options)?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.stop.send(());
        _ = self.watchdog.take().map(JoinHandle::join);
        _ = self.child.wait();
    }
}

const NO_TASKSET: &str = "cannot run `taskset`, which comes with util-linux";
