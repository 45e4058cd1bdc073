//! Measures a client's own CPU time against a server.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::{Cores, Program, Workload, answers::check_result, http::Listening};

/// How a client reaches its server.
#[derive(Clone, Copy, Debug)]
pub enum Transport {
    /// As its child, on the same core.
    Stdio,
    /// Over loopback, on the other core.
    Http,
}

/// What a client is asked to do.
#[derive(Clone, Copy, Debug)]
pub struct Job<'a> {
    /// A server that can answer the workload.
    pub server: &'a Program,
    /// The way to it.
    pub transport: Transport,
    /// A call, or a list of tools.
    pub workload: &'a Workload,
    /// Calls to keep in flight.
    pub in_flight: usize,
    /// Whether it reads all of each result.
    pub reads: bool,
    /// Where the two run.
    pub cores: Cores,
}

impl Job<'_> {
    /// The client's CPU microseconds for a call, over as many calls as take about `length`.
    pub fn cpu_micros(self, client: &Program, length: Duration) -> Result<f64> {
        let mut calls = self.in_flight;
        loop {
            let (wall, cpu) = self.run(client, calls, length * 2)?;
            if wall >= length * 3 / 4 && !cpu.is_zero() {
                return Ok(cpu.as_secs_f64() * 1e6 / calls as f64);
            }
            calls = (calls as f64 * length.div_duration_f64(wall).clamp(1.5, 20.0)).ceil() as usize;
        }
    }

    /// The wall time and the CPU time of one run, start-up included.
    fn run(self, client: &Program, calls: usize, expected: Duration) -> Result<(Duration, Duration)> {
        let arguments = self.workload.arguments_file()?;
        let client = client
            .with(["--calls", &calls.to_string(), "--in-flight", &self.in_flight.to_string()])
            .with(self.workload.tool().map(|tool| format!("--tool={tool}")))
            .with(self.reads.then_some("--read"))
            .with(["--arguments".as_ref(), arguments.path()]);
        let (client, _server) = match self.transport {
            Transport::Stdio => (client.with(["--"]).with(&self.server.words), None),
            Transport::Http => {
                let server = Listening::start(self.server, self.cores.other, expected)?;
                (client.with(["--url", &server.url()]), Some(server))
            }
        };
        let start = Instant::now();
        let mut process = client.start(self.cores.measured, expected)?;
        let printed = process.finish()?;
        let wall = start.elapsed();
        let (first, right) = printed.split_once('\n').context("it printed no result")?;
        check_result(self.workload, &serde_json::from_str(first)?)?;
        ensure!(right.trim().parse() == Ok(calls), "it counted {:?} right answers of {calls}", right.trim());
        Ok((wall, process.cpu()?))
    }
}
