//! Loads a server on loopback with wrk or h2load.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::{
    Answer, Cores, Era, FIRST_ID, Program, Workload,
    answers::check_output_schema,
    process::{DEADLINE, Process},
    stdio,
};

/// A running server whose answer has been checked.
#[derive(Debug)]
pub struct Server {
    listening: Listening,
    workload: Workload,
    cores: Cores,
    caller: Caller,
    /// Its response to one request.
    pub response: Response,
}

/// What sets one caller's requests apart.
#[derive(Debug, Default)]
pub(super) struct Caller {
    pub(super) token: Option<String>,
    /// What a gateway puts before its upstream's names.
    pub(super) prefix: &'static str,
    /// Its legacy session, which all its connections share.
    pub(super) session: Option<String>,
}

/// One response.
#[derive(Debug)]
pub struct Response {
    /// The body, without chunk framing.
    pub body: String,
    wire_size: usize,
    chunked: bool,
}

/// The figures of one run.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    /// Calls a second.
    pub rate: f64,
    /// The server's CPU time for a call, in microseconds.
    pub cpu_micros: f64,
}

impl Server {
    /// Starts `program` for a run of about `length`, and checks one answer in full.
    pub fn start(
        program: &Program,
        answer: &Answer,
        workload: &Workload,
        cores: Cores,
        length: Duration,
    ) -> Result<Self> {
        Self::start_as(None, program, answer, workload, cores, length)
    }

    /// The same for a caller that sends a bearer token.
    pub fn start_as(
        token: Option<&str>,
        program: &Program,
        answer: &Answer,
        workload: &Workload,
        cores: Cores,
        length: Duration,
    ) -> Result<Self> {
        let listening = Listening::start(program, cores.measured, length)?;
        Self::checked(
            listening,
            Caller { token: token.map(str::to_owned), ..Caller::default() },
            answer,
            workload,
            cores,
        )
    }

    /// A gateway that is already listening.
    pub(super) fn behind(
        listening: Listening,
        caller: Caller,
        workload: &Workload,
        cores: Cores,
    ) -> Result<Self> {
        Self::checked(listening, caller, &Answer::Result, workload, cores)
    }

    fn checked(
        listening: Listening,
        mut caller: Caller,
        answer: &Answer,
        workload: &Workload,
        cores: Cores,
    ) -> Result<Self> {
        if workload.era == Era::Legacy {
            let (head, _) = exchange(&listening, &headers(workload, &caller), stdio::INITIALIZE)?;
            caller.session = Some(header(&head, "mcp-session-id").context("no session was opened")?.into());
        }
        if let (Answer::Result, Some(tool), true) = (answer, workload.tool(), workload.is_typed()) {
            let listed = post(&listening, &Workload::list(), &caller)?.body;
            check_output_schema(&listed, &format!("{}{tool}", caller.prefix))?;
        }
        let response = post(&listening, workload, &caller)?;
        answer.check(workload, &body(workload, &caller), &response.body)?;
        Ok(Self { listening, workload: workload.clone(), cores, caller, response })
    }

    /// Has a gateway list its tools, for which it waits until every upstream has started.
    pub(super) fn settle(&self) -> Result<()> {
        post(&self.listening, &Workload::list(), &self.caller).map(drop)
    }

    /// Runs `mcpwire bench` as [`load`](Self::load) runs wrk, and gives its calls a second. A call that
    /// fails fails the run.
    pub fn bench(&self, mcpwire: &Program, connections: usize, length: Duration) -> Result<f64> {
        let figures = self.run_bench(mcpwire, format!("-c{connections}"), length)?;
        figures["callsPerSecond"].as_f64().context("mcpwire bench printed no rate")
    }

    /// The median and the 99th percentile in microseconds, at a fixed `rate` and timed from the intended send.
    pub fn latency(&self, mcpwire: &Program, rate: u32, length: Duration) -> Result<[f64; 2]> {
        let figures = self.run_bench(mcpwire, format!("-r{rate}"), length)?;
        let micros = |quantile| Some(figures["latencyMs"][quantile].as_f64()? * 1e3);
        micros("p50").zip(micros("p99")).map(Into::into).context("mcpwire bench printed no latency")
    }

    fn run_bench(&self, mcpwire: &Program, pace: String, length: Duration) -> Result<serde_json::Value> {
        let tool = self.workload.tool().context("only calls are run this way")?;
        let arguments = self.workload.arguments_file()?;
        let bench = mcpwire
            .with([
                "bench",
                &format!("{}{tool}", self.caller.prefix),
                "--json",
                "--url",
                &self.listening.url(),
            ])
            .with([pace, format!("-d{}", length.as_secs_f64().ceil())])
            .with(self.caller.token.as_ref().map(|token| format!("-HAuthorization: Bearer {token}")))
            .with(["--arguments".as_ref(), arguments.path()]);
        let printed = bench.start(self.cores.other, length)?.finish().context("mcpwire bench failed")?;
        Ok(serde_json::from_str(&printed)?)
    }

    /// Runs wrk for `length`, or for longer if the calls that it cuts off would count against a slow server.
    pub fn load(&self, connections: usize, mut length: Duration) -> Result<Load> {
        loop {
            if let Some(load) = self.run_wrk(connections, length)? {
                return Ok(load);
            }
            length *= 3;
            ensure!(length < DEADLINE, "too few calls ended to give a rate");
        }
    }

    /// The server's CPU µs for a call under h2load, which keeps calls in flight on a connection each, or as
    /// the streams of one.
    pub fn load_with_h2load(&self, in_flight: usize, is_http2: bool, length: Duration) -> Result<f64> {
        let request = tempfile::NamedTempFile::new()?;
        fs::write(&request, body(&self.workload, &self.caller))?;
        let calls = (length.as_secs_f64() * 50_000.0) as usize + in_flight;
        let shape = if is_http2 {
            ["-c1".into(), format!("-m{in_flight}")]
        } else {
            ["--h1".into(), format!("-c{in_flight}")]
        };
        let h2load = Program::installed("h2load")
            .with(shape)
            .with(header_options(&self.workload, &self.caller))
            .with([format!("-n{calls}"), format!("-d{}", request.path().display()), self.listening.url()]);
        let before = self.listening.process.cpu()?;
        let printed = h2load.output_within(self.cores.other, length).context("h2load failed")?;
        let cpu = self.listening.process.cpu()?.saturating_sub(before);
        let all_right = [format!(" {calls} 2xx"), format!("({}) data", calls * self.response.body.len())];
        ensure!(all_right.iter().all(|words| printed.contains(words)), "a call failed: {printed}");
        Ok(cpu.as_secs_f64() * 1e6 / calls as f64)
    }

    /// Has wrk send `workload` with another `token`, whatever the answers, until the result is dropped.
    pub fn flood(
        &self,
        token: Option<String>,
        workload: &Workload,
        connections: usize,
    ) -> Result<impl Sized> {
        let caller = Caller { token, prefix: self.caller.prefix, session: None };
        let (wrk, files) = self.wrk(workload, &caller, connections, DEADLINE)?;
        let wrk = wrk.start(self.cores.other, Duration::ZERO)?;
        thread::sleep(Duration::from_millis(200));
        ensure!(!wrk.has_exited()?, "wrk failed");
        Ok((wrk, files))
    }

    /// wrk's command, and the folder of the files that it names.
    fn wrk(
        &self,
        workload: &Workload,
        caller: &Caller,
        connections: usize,
        length: Duration,
    ) -> Result<(Program, TempDir)> {
        let files = tempfile::tempdir()?;
        let (script, request) = (files.path().join("load.lua"), files.path().join("request.json"));
        fs::write(&script, include_str!("load.lua"))?;
        fs::write(&request, body(workload, caller))?;
        let wrk = Program::installed("wrk")
            .with(["-t1".to_owned(), format!("-c{connections}")])
            .with([format!("-d{}", length.as_secs_f64().ceil()), format!("--timeout={}", DEADLINE.as_secs())])
            .with(header_options(workload, caller))
            .with(["-s".into(), script, self.listening.url().into(), "--".into(), request]);
        Ok((wrk, files))
    }

    /// `None` if fewer than four calls a connection ended.
    fn run_wrk(&self, connections: usize, length: Duration) -> Result<Option<Load>> {
        let (wrk, _files) = self.wrk(&self.workload, &self.caller, connections, length)?;
        let before = self.listening.process.cpu()?;
        // wrk's own clock counts whole seconds, but it also reports when it is interrupted.
        let mut wrk = wrk.start(self.cores.other, length)?;
        wrk.interrupt_after(length)?;
        let printed = wrk.finish().context("wrk failed")?;
        let cpu = self.listening.process.cpu()?.saturating_sub(before);

        let figures = printed.lines().last().unwrap_or_default().split_whitespace().flat_map(str::parse);
        let [calls, failed, bytes, micros] = figures.collect::<Vec<f64>>()[..] else {
            bail!("wrk printed no figures: {printed}");
        };
        ensure!(failed == 0.0, "{failed} calls failed and {calls} ended: {printed}");
        // Unfinished responses add bytes, and how a stream is cut into chunks may vary under load.
        let (size, slack) = (self.response.wire_size as f64, if self.response.chunked { 0.1 } else { 0.0 });
        let expected = calls * size * (1.0 - slack)..=(calls + connections as f64) * size * (1.0 + slack);
        ensure!(expected.contains(&bytes), "{calls} responses of {size} bytes came to {bytes}");
        Ok((calls >= 4.0 * connections as f64)
            .then(|| Load { rate: calls / micros * 1e6, cpu_micros: cpu.as_secs_f64() * 1e6 / calls }))
    }
}

/// A server that accepts connections on a free loopback port.
#[derive(Debug)]
pub(super) struct Listening {
    pub(super) process: Process,
    pub(super) address: SocketAddr,
    path: &'static str,
}

impl Listening {
    pub(super) fn start(program: &Program, core: usize, length: Duration) -> Result<Self> {
        let address = free_address()?;
        Self::at(address, "/mcp", &program.with(["--http", &address.to_string()]), core, length)
    }

    /// Starts a program that has been told to listen at `address`.
    pub(super) fn at(
        address: SocketAddr,
        path: &'static str,
        program: &Program,
        core: usize,
        length: Duration,
    ) -> Result<Self> {
        let process = program.start(core, length)?;
        while TcpStream::connect(address).is_err() {
            ensure!(!process.has_exited()?, "the server ended without listening on {address}");
            thread::sleep(Duration::from_millis(5));
        }
        Ok(Self { process, address, path })
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}{}", self.address, self.path)
    }
}

pub(super) fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?)
}

fn body(workload: &Workload, caller: &Caller) -> String {
    workload.request(FIRST_ID, caller.prefix)
}

fn headers(workload: &Workload, caller: &Caller) -> Vec<(&'static str, String)> {
    let bearer = caller.token.as_ref().map(|token| ("Authorization", format!("Bearer {token}")));
    let session = caller.session.clone().map(|id| ("Mcp-Session-Id", id));
    workload.headers(caller.prefix).into_iter().chain(bearer).chain(session).collect()
}

fn header_options(workload: &Workload, caller: &Caller) -> impl Iterator<Item = String> {
    headers(workload, caller).into_iter().map(|(name, value)| format!("-H{name}: {value}"))
}

pub(super) fn post(listening: &Listening, workload: &Workload, caller: &Caller) -> Result<Response> {
    Ok(exchange(listening, &headers(workload, caller), &body(workload, caller))?.1)
}

/// Uses a bare socket, because an HTTP client would hide the size on the wire, which is all that wrk counts.
fn exchange(listening: &Listening, headers: &[(&str, String)], body: &str) -> Result<(String, Response)> {
    let mut stream = TcpStream::connect(listening.address)?;
    stream.write_all(encode_post(listening.address, listening.path, headers, body).as_bytes())?;

    let mut wire = BufReader::new(stream).take(u64::MAX);
    let head = read_head(&mut wire)?;
    let body = read_body(&mut wire, &head)?;
    let chunked = header(&head, "content-length").is_none();
    Ok((head, Response { body, wire_size: (u64::MAX - wire.limit()) as usize, chunked }))
}

/// A whole HTTP/1.1 request.
pub fn encode_post(host: SocketAddr, path: &str, headers: &[(&str, String)], body: &str) -> String {
    let lines: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    format!("POST {path} HTTP/1.1\r\nHost: {host}\r\n{lines}Content-Length: {}\r\n\r\n{body}", body.len())
}

/// The head of a response, in lower case.
pub fn read_head(wire: &mut impl BufRead) -> Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        ensure!(wire.read_line(&mut head)? > 0, "the server closed the connection before it answered");
    }
    Ok(head.to_ascii_lowercase())
}

pub(super) fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    head.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}

/// The body of a response that must be a success.
pub fn read_body(wire: &mut impl BufRead, head: &str) -> Result<String> {
    let mut body = Vec::new();
    match header(head, "content-length") {
        Some(length) => _ = wire.take(length.parse()?).read_to_end(&mut body)?,
        None => while read_chunk(wire, &mut body)? > 0 {},
    }
    let body = String::from_utf8(body)?;
    ensure!(head.starts_with("http/1.1 200"), "the server refused: {head}{body:.400}");
    Ok(body)
}

pub(super) fn read_chunk(wire: &mut impl BufRead, body: &mut Vec<u8>) -> Result<usize> {
    let mut line = String::new();
    wire.read_line(&mut line)?;
    let size = u64::from_str_radix(line.trim(), 16).context("a broken chunk")?;
    let read = wire.take(size).read_to_end(body)?;
    wire.read_line(&mut line)?;
    Ok(read)
}
