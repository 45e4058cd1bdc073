//! What it costs to start and to poll a job, on each store, as the number of stored jobs grows.
//!
//! The server is called in place, so the figures are those of the job logic and the store alone. Both stores
//! sync each write to disk. Needs `valkey-server` or `redis-server`.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use clap::Parser;
use mcpwire::prelude::*;
use mcpwire::service::{Caller, Reply, Request, Service};
use mcpwire::wire::Frame;
use mcpwire::{JobLimits, Principal, Result};
use mcpwire_benches::table::{Better, Table};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::sleep;

/// Times starting and polling jobs on SQLite and on Valkey or Redis, and prints the medians as Markdown.
#[derive(Parser)]
struct Arguments {
    /// The numbers of stored jobs to measure at, each at least 100
    #[arg(long, value_delimiter = ',', default_values_t = [1_000, 100_000])]
    #[arg(value_parser = clap::value_parser!(u64).range(JOBS_EACH..))]
    stored: Vec<u64>,
    /// Runs of polls and of starts at each size, taken in turns
    #[arg(long, default_value_t = 9, value_parser = clap::value_parser!(u64).range(1..))]
    rounds: u64,
    /// How many starts are timed in a run. Ten times as many polls are
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u64).range(1..))]
    samples: u64,
    /// Where the stores keep their files. Default: the system's temporary folder
    #[arg(long)]
    folder: Option<PathBuf>,
    /// Print the table as JSON
    #[arg(long)]
    json: bool,
}

/// Doubles a number.
#[tool(job = "required")]
async fn double(number: u64) -> u64 {
    2 * number
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut arguments = Arguments::parse();
    arguments.stored.sort_unstable();
    let folder = tempfile::tempdir_in(arguments.folder.take().unwrap_or_else(std::env::temp_dir))?;
    let mut table = Table::new("Median µs to start and to poll a job", Better::Unrelated);
    let valkey = Valkey::start(folder.path()).await?;
    for (name, place) in
        [("SQLite", folder.path().join("jobs.db")), ("Valkey or Redis", valkey.url.clone().into())]
    {
        let mut limits = JobLimits::default();
        (limits.max_kept, limits.lifetime) = (JOBS_EACH as usize, Duration::from_secs(86_400));
        let server = Server::new("bench", "1").tool(double).job_limits(limits);
        let (server, mut owners) = (server.store(mcpwire::store::open(place).await?), Vec::new());
        for stored in &arguments.stored {
            eprintln!("{name}: filling to {stored} jobs");
            fill(&server, &mut owners, stored / JOBS_EACH).await?;
            for _ in 0..arguments.rounds {
                let poll = time_polls(&owners, 10 * arguments.samples).await?;
                table.record(name, &format!("Poll, {stored} stored"), poll);
                let start = time_starts(&mut owners, arguments.samples).await?;
                table.record(name, &format!("Start, {stored} stored"), start);
            }
        }
    }
    println!("{}", if arguments.json { serde_json::to_string(&[table])? } else { table.to_string() });
    Ok(())
}

/// A principal with as many finished jobs as it may keep. Each start drops one, so the store stays its size.
struct Owner {
    server: Server,
    caller: Caller,
    /// The handles, oldest first, with the number that each job was given.
    jobs: Vec<(String, u64)>,
}

impl Owner {
    async fn filled(server: Server, index: u64) -> Result<Self> {
        let mut caller = Caller::default();
        caller.principal = Some(Principal::new(format!("owner-{index}"), [""; 0]));
        let mut owner = Self { server, caller, jobs: Vec::new() };
        for number in index * JOBS_EACH..(index + 1) * JOBS_EACH {
            owner.run_job(number).await?;
        }
        Ok(owner)
    }

    /// Starts a job, waits for its right answer, and gives the time that the start took.
    async fn run_job(&mut self, number: u64) -> Result<Duration> {
        let (created, took) =
            self.ask("tools/call", json!({"name": "double", "arguments": {"number": number}})).await?;
        let id = created["taskId"]
            .as_str()
            .ok_or_else(|| Error::new(format!("no task was started: {created}")))?;
        let job = (id.to_owned(), number);
        while self.poll(&job).await?.is_none() {
            sleep(Duration::from_millis(1)).await;
        }
        self.jobs.push(job);
        self.jobs.drain(..self.jobs.len().saturating_sub(JOBS_EACH as usize));
        Ok(took)
    }

    /// The time that fetching the right answer took, or `None` if the job still works.
    async fn poll(&self, (id, number): &(String, u64)) -> Result<Option<Duration>> {
        let (task, took) = self.ask("tasks/get", json!({"taskId": id})).await?;
        match task["result"]["content"][0]["text"].as_str() {
            Some(answer) if answer == (2 * number).to_string() => Ok(Some(took)),
            None if task["status"] == "working" => Ok(None),
            _ => Err(Error::new(format!("a wrong answer for {number}: {task}"))),
        }
    }

    async fn ask(&self, method: &str, mut params: Value) -> Result<(Value, Duration)> {
        let capabilities = json!({"extensions": {Capability::TASKS_EXTENSION: {}}});
        params["_meta"] = json!({"io.modelcontextprotocol/clientCapabilities": capabilities});
        let text = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string();
        let request = Request::from_frame(Frame::parse(text.into())?, self.caller.clone())?;
        let began = Instant::now();
        let reply: Reply = self.server.call(&request).outcome().await?;
        let took = began.elapsed();
        Ok((serde_json::from_slice(reply.result().as_ref())?, took))
    }
}

/// Adds owners side by side, so that a store can sync several writes at once.
async fn fill(server: &Server, owners: &mut Vec<Owner>, wanted: u64) -> Result<()> {
    while (owners.len() as u64) < wanted {
        let next = (owners.len() as u64..wanted).take(64);
        let batch: JoinSet<_> = next.map(|index| Owner::filled(server.clone(), index)).collect();
        owners.extend(batch.join_all().await.into_iter().collect::<Result<Vec<_>>>()?);
    }
    Ok(())
}

async fn time_starts(owners: &mut [Owner], samples: u64) -> Result<f64> {
    let mut times = Vec::new();
    for sample in 0..samples {
        times.push(owners[scatter(sample) % owners.len()].run_job(sample).await?);
    }
    Ok(median_micros(times))
}

async fn time_polls(owners: &[Owner], samples: u64) -> Result<f64> {
    let mut times = Vec::new();
    for at in (0..samples).map(scatter) {
        let owner = &owners[at % owners.len()];
        let took = owner.poll(&owner.jobs[at / owners.len() % owner.jobs.len()]).await?;
        times.push(took.ok_or_else(|| Error::new("a finished job is working again"))?);
    }
    Ok(median_micros(times))
}

/// Spreads the samples over the whole store, by steps of a prime.
fn scatter(sample: u64) -> usize {
    sample as usize * 104_729
}

fn median_micros(mut times: Vec<Duration>) -> f64 {
    times.sort_unstable();
    times[times.len() / 2].as_secs_f64() * 1e6
}

/// A server on loopback, with the persistence settings that the manual gives.
struct Valkey {
    process: Child,
    url: String,
}

impl Valkey {
    async fn start(folder: &Path) -> Result<Self> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port().to_string();
        let start = |program| {
            let mut command = Command::new(program);
            command.args(["--bind", "127.0.0.1", "--port", &port, "--save", "", "--dir"]).arg(folder);
            command.args(["--appendonly", "yes", "--appendfsync", "always"]);
            command.stdin(Stdio::null()).stdout(Stdio::null()).spawn()
        };
        let process = match start("valkey-server") {
            Err(error) if error.kind() == ErrorKind::NotFound => start("redis-server"),
            started => started,
        };
        let process = process
            .map_err(|error| Error::new(format!("cannot run valkey-server or redis-server: {error}")))?;
        let (server, began) = (Self { process, url: format!("redis://127.0.0.1:{port}") }, Instant::now());
        while let Err(error) = mcpwire::store::open(&server.url).await {
            if began.elapsed() > Duration::from_secs(30) {
                return Err(error.into());
            }
            sleep(Duration::from_millis(20)).await;
        }
        Ok(server)
    }
}

impl Drop for Valkey {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

const JOBS_EACH: u64 = 100;
