//! Gives a new `bench-server` one piece of work of a chosen size, and reads what that cost it from the kernel.
//!
//! CPU time and resident memory are the process's own, so other work on the machine moves them little.

mod http;
mod stdio;

use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::Value;

use super::{Cores, Program, process::Process};
use crate::{fixtures, inputs};

/// What is made larger.
#[derive(Clone, Copy, Debug)]
pub enum Dimension {
    /// The bytes of code that `echo` is sent over stdio.
    StdioMessage,
    /// The same over HTTP.
    HttpMessage,
    /// The members of one object in a call.
    Members(Place),
    /// Tools, which are registered, listed, and each called once.
    Tools,
    /// Legacy sessions, which are all opened and then each called in.
    Sessions,
    /// Subscription streams, which are all opened, told of five changes, and closed.
    Subscribers,
}

/// The object that has the members.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Place {
    /// The message itself.
    Envelope,
    /// Its `params`.
    Params,
    /// The `_meta` in those.
    Meta,
    /// The arguments of a tool that adds them up.
    Arguments,
    /// The same, with each integer sent as a string.
    QuotedArguments,
    /// The same, with no value that could be an integer.
    WrongArguments,
}

/// What a piece of work cost the server, beyond starting and answering a small call.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// In user and system mode, over all threads.
    pub cpu: Duration,
    /// The rise of its peak resident memory, in bytes.
    pub memory: usize,
}

impl Usage {
    fn of(process: &Process) -> Result<Self> {
        Ok(Self { cpu: process.cpu()?, memory: process.memory("VmHWM:")? })
    }

    fn beyond(self, idle: Self) -> Self {
        Self { cpu: self.cpu.saturating_sub(idle.cpu), memory: self.memory.saturating_sub(idle.memory) }
    }
}

/// Runs pieces of work. A wrong answer is an error.
#[derive(Debug)]
pub struct Bench {
    server: Program,
    core: usize,
}

impl Bench {
    /// Also lifts this process's soft limit on descriptors, which the servers inherit.
    pub fn new(bench_server: &Program, cores: Cores) -> Result<Self> {
        let limit = getrlimit(Resource::Nofile);
        ensure!(limit.maximum.is_none_or(|most| most >= 10_100), "this needs `ulimit -Hn` of 10,100 or more");
        setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
        Ok(Self { server: bench_server.with(["--scaling"]), core: cores.measured })
    }

    /// One run, in a new process.
    pub fn run(&self, dimension: Dimension, size: usize) -> Result<Usage> {
        match dimension {
            Dimension::StdioMessage => stdio::message(self, size),
            Dimension::HttpMessage => http::message(self, size),
            Dimension::Members(place) => stdio::members(self, place, size),
            Dimension::Tools => stdio::tools(self, size),
            Dimension::Sessions => http::sessions(self, size),
            Dimension::Subscribers => http::subscribers(self, size),
        }
    }

    /// The resident bytes of the README's server once it has listed its tools, and once it has answered a call:
    /// all of them, and those that are not pages of its executable or a library.
    pub fn idle_stdio_server(&self, words: &Program) -> Result<[[usize; 2]; 2]> {
        stdio::idle(self, words)
    }

    /// The resident bytes that each of so many open subscription streams adds.
    pub fn idle_stream(&self, streams: usize) -> Result<usize> {
        Ok(http::idle_streams(self, streams)? / streams)
    }
}

/// A 2026-07-28 request. `params` are members, each with a comma after it.
fn request(method: &str, params: &str) -> String {
    format!(
        r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{{{params}"_meta":{{{}}}}}}}"#,
        inputs::META
    )
}

fn call(tool: &str, arguments: &str) -> String {
    request("tools/call", &format!(r#""name":"{tool}","arguments":{arguments},"#))
}

fn code(bytes: usize) -> String {
    fixtures::CODE.chars().cycle().take(bytes).collect()
}

/// The result of the request with the id 1.
fn result(reply: &str) -> Result<Value> {
    let mut message: Value = serde_json::from_str(reply)?;
    ensure!(message["id"] == 1 && message["result"].is_object(), "not the result: {reply:.400}");
    Ok(message["result"].take())
}

fn check_text(reply: &str, expected: &str) -> Result<()> {
    ensure!(result(reply)?["content"][0]["text"] == expected, "a wrong answer: {reply:.400}");
    Ok(())
}

/// How often a message is sent, for its CPU time to be well above the noise.
const REPEATS: usize = 5;
/// How long a run may take on a busy machine.
const LENGTH: Duration = Duration::from_secs(90);
