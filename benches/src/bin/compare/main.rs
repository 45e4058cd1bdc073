//! Compares mcpwire with its peers and the transports' floors, as whole processes.

mod auth;
mod contenders;
mod gateways;
mod generators;
mod scaling;

use std::{fs, num::NonZero, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use contenders::{Contender, Executables};
use mcpwire_benches::{
    drivers::{
        Answer, Cores, Era, Program, Workload,
        client::{Job, Transport},
        http, stdio,
    },
    table::{Column, Table},
};

/// Prints Markdown tables of each contender's best run. Beside a figure stands how many times better
/// mcpwire did.
#[derive(Debug, Parser)]
#[command(after_help = "Example:\n  compare stdio -w small -c mcpwire,rmcp --seconds 0.5")]
struct Args {
    /// Only these suites.
    #[arg(value_delimiter = ',')]
    suites: Vec<Suite>,
    /// Only these workloads.
    #[arg(short, long, value_delimiter = ',')]
    workloads: Vec<Workload>,
    /// Only these contenders.
    #[arg(short, long, value_delimiter = ',')]
    contenders: Vec<Contender>,
    /// The length of each run. wrk rounds it up to whole seconds.
    #[arg(short = 's', long = "seconds", value_name = "SECONDS", default_value = "1", value_parser = seconds)]
    length: Duration,
    /// Runs of each contender, taken in turns, each in a new process.
    #[arg(short, long, default_value = "3")]
    rounds: NonZero<usize>,
    /// Calls in flight, or wrk's connections.
    #[arg(long, default_value = "64")]
    in_flight: NonZero<usize>,
    /// The revision of the round-trip and stdio suites. The others use 2026-07-28.
    #[arg(long, default_value = "2026-07-28")]
    era: Era,
    #[command(flatten)]
    cores: Cores,
    #[command(flatten)]
    executables: Executables,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, ValueEnum)]
enum Suite {
    /// stdio, one call at a time
    RoundTrip,
    /// stdio, many calls in flight
    Stdio,
    /// HTTP/1.1 under wrk
    Http,
    /// Clients calling `mcpwire demo`
    Clients,
    /// HTTP/1.1 under wrk: anonymous, with an API key, and with a JWT
    Auth,
    /// `mcpwire bench` beside wrk
    Generators,
    /// `mcpwire gateway` beside nginx, which is the floor, and mcp-proxy
    Gateways,
    /// mcpwire's CPU time and memory at a size and at ten times it, and its memory when idle
    Scaling,
}

/// The contenders of one table.
struct Heat {
    suite: Suite,
    workload: Workload,
    entrants: Vec<(Contender, Program, Answer)>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    args.cores.pin_driver()?;
    let recordings = tempfile::tempdir()?;
    // All are set up first, so that a missing executable shows before minutes of timing.
    let mut heats = Vec::new();
    for &suite in or_all(&args.suites) {
        for &workload in or_all(&args.workloads) {
            heats.push(args.heat(suite, workload, recordings.path())?);
        }
    }
    heats.retain(|heat| !heat.entrants.is_empty());
    ensure!(!heats.is_empty(), "none of those contenders runs those workloads in those suites");

    for heat in heats {
        let table = match heat.suite {
            Suite::Auth => auth::table(&args, heat.workload),
            Suite::Generators => generators::table(&args, heat.workload),
            Suite::Gateways => gateways::table(&args, heat.workload),
            Suite::Scaling => {
                println!("{}", scaling::idle_table(&args)?);
                scaling::growth_table(&args)
            }
            _ => args.run(heat),
        };
        println!("{}", table?);
    }
    Ok(())
}

impl Args {
    fn run(&self, Heat { suite, workload, entrants }: Heat) -> Result<Table> {
        let mut table = self.table(suite, workload);
        for _ in 0..self.rounds.get() {
            for (contender, program, answer) in &entrants {
                let figures = self
                    .measure(suite, workload, program, answer)
                    .with_context(|| format!("{}, {} {}", contender.name(), name(suite), name(workload)))?;
                for (column, figure) in figures.into_iter().enumerate() {
                    table.record(contender.name(), column, figure);
                }
            }
        }
        Ok(table)
    }

    fn includes(&self, contender: Contender) -> bool {
        or_all(&self.contenders).contains(&contender)
    }

    fn heat(&self, suite: Suite, workload: Workload, recordings: &Path) -> Result<Heat> {
        let mut entrants = Vec::new();
        for &contender in or_all(&self.contenders).iter().filter(|each| each.enters(suite, workload)) {
            let program = self.executables.program(contender, suite, workload)?;
            entrants.push(match contender {
                Contender::Floor if workload.payload().is_some() => (contender, program, Answer::Request),
                Contender::Floor => {
                    let reply = self.record(suite, workload).with_context(|| {
                        format!("recording mcpwire's reply for the floor, {} {}", name(suite), name(workload))
                    })?;
                    let file = recordings.join(format!("{}-{}", name(suite), name(workload)));
                    fs::write(&file, &reply)?;
                    (contender, program.with(["--replay".into(), file]), Answer::Replay(reply))
                }
                _ => (contender, program, Answer::Result),
            });
        }
        Ok(Heat { suite, workload, entrants })
    }

    fn record(&self, suite: Suite, workload: Workload) -> Result<String> {
        let server = self.executables.program(Contender::Mcpwire, suite, workload)?;
        Ok(if suite == Suite::Http {
            http::Server::start(&server, &Answer::Result, workload, self.cores, self.length)?.response.body
        } else {
            stdio::Server::start(&server, &Answer::Result, workload, self.era, self.cores, self.length)?.reply
        })
    }

    fn table(&self, suite: Suite, workload: Workload) -> Table {
        let (era, in_flight) = (name(self.era), self.in_flight);
        let rate = || Column::Rate("Calls/s".to_owned());
        let cost = |heading: &str| Column::Cost(heading.to_owned());
        let (setting, columns) = match suite {
            Suite::RoundTrip => (era, vec![cost("Median, µs")]),
            Suite::Stdio => (format!("{era}, {in_flight} in flight"), vec![rate()]),
            Suite::Http | Suite::Auth | Suite::Generators | Suite::Gateways => {
                (format!("{in_flight} connections"), vec![rate(), cost("p99, ms"), cost("CPU µs/call")])
            }
            Suite::Clients => (
                format!("{in_flight} in flight"),
                vec![cost("stdio, CPU µs/call"), cost("HTTP, CPU µs/call")],
            ),
            Suite::Scaling => unreachable!("it makes its own tables"),
        };
        Table::new(format!("{} {} ({setting})", name(suite), name(workload)), columns)
    }

    /// One run, giving a figure for each of the table's columns.
    fn measure(
        &self,
        suite: Suite,
        workload: Workload,
        program: &Program,
        answer: &Answer,
    ) -> Result<Vec<f64>> {
        let Self { era, cores, length, .. } = *self;
        let in_flight = self.in_flight.get();
        let stdio = || stdio::Server::start(program, answer, workload, era, cores, length);
        match suite {
            Suite::RoundTrip => Ok(vec![stdio()?.round_trip(length)?.as_secs_f64() * 1e6]),
            Suite::Stdio => Ok(vec![stdio()?.rate(in_flight, length)?]),
            Suite::Http | Suite::Auth | Suite::Generators | Suite::Gateways => {
                let load =
                    http::Server::start(program, answer, workload, cores, length)?.load(in_flight, length)?;
                Ok(vec![load.rate, load.p99_millis, load.cpu_micros])
            }
            Suite::Clients => {
                let server = &self.executables.demo()?;
                let payload = workload.payload().context("clients only echo")?;
                let job = |transport| Job { server, transport, payload, in_flight, cores };
                [Transport::Stdio, Transport::Http]
                    .map(job)
                    .iter()
                    .map(|job| job.cpu_micros(program, length))
                    .collect()
            }
            Suite::Scaling => unreachable!("it takes its own measurements"),
        }
    }
}

fn or_all<T: ValueEnum>(selected: &[T]) -> &[T] {
    if selected.is_empty() { T::value_variants() } else { selected }
}

/// A value as it is spelled on the command line.
fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

/// Capped so that the fastest contender cannot use up the nine-digit ids.
fn seconds(text: &str) -> Result<Duration> {
    let seconds: f64 = text.parse()?;
    ensure!((0.01..=60.0).contains(&seconds), "expected 0.01 to 60");
    Ok(Duration::from_secs_f64(seconds))
}
