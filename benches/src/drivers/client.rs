//! Measures a client's own CPU time against a server.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use super::{Cores, Program, http::Listening};
use crate::command_line::Payload;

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
    /// A server with `echo`.
    pub server: &'a Program,
    /// The way to it.
    pub transport: Transport,
    /// What to echo.
    pub payload: Payload,
    /// Calls to keep in flight.
    pub in_flight: usize,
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
        let payload = self.payload.to_possible_value().context("a payload with no name")?;
        let client = client
            .with(["--calls", &calls.to_string(), "--in-flight", &self.in_flight.to_string()])
            .with(["--payload", payload.get_name()]);
        let (client, _server) = match self.transport {
            Transport::Stdio => (client.with(["--"]).with(&self.server.words), None),
            Transport::Http => {
                let server = Listening::start(self.server, self.cores.other, expected)?;
                (client.with(["--url", &server.url()]), Some(server))
            }
        };
        let start = Instant::now();
        let mut process = client.start(self.cores.measured, expected)?;
        let right = process.finish()?;
        ensure!(right.trim().parse() == Ok(calls), "it counted {:?} right answers of {calls}", right.trim());
        Ok((start.elapsed(), process.cpu()?))
    }
}
