//! The same call over each transport, one at a time, as `REVISION/WORK/TRANSPORT`.
//!
//! The caller sends prepared bytes, so the figures are those of the server and the transport. Only the stdio
//! server is another process: the others share the caller's thread.

use std::{future::pending, net::SocketAddr, process::Stdio};

use anyhow::{Context, Result, ensure};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use http_body_util::{BodyExt, Full};
use hyper::{
    HeaderMap, Request,
    body::Bytes,
    client::conn::{http1, http2},
    header::{CONTENT_TYPE, HOST},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use mcpwire::{
    Limits,
    http::{Endpoint, HttpOptions, Listener},
    service::Service,
};
use mcpwire_benches::{
    drivers::{
        Answer, Era, FIRST_ID, Workload,
        stdio::{INITIALIZE, INITIALIZED},
    },
    server::server,
};
use mcpwire_gateway::{Config, Gateway};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    net::{TcpStream, UnixStream},
    process::Command,
};

#[derive(Clone, Copy, PartialEq)]
enum Transport {
    InProcess,
    Stdio,
    UnixSocket,
    HttpJson,
    /// The tool reports progress once, or the answer would not be a stream.
    HttpSse,
    Http2,
    /// HTTP/1.1 on both sides.
    Gateway,
}

const TRANSPORTS: [(&str, Transport); 7] = [
    ("in-process", Transport::InProcess),
    ("stdio", Transport::Stdio),
    ("unix-socket", Transport::UnixSocket),
    ("http1-json", Transport::HttpJson),
    ("http1-sse", Transport::HttpSse),
    ("http2", Transport::Http2),
    ("gateway", Transport::Gateway),
];

fn transports(criterion: &mut Criterion) {
    let mut workloads = Workload::built_in();
    workloads.retain(|workload| ["small", "code"].contains(&&*workload.name));
    for era in [Era::Modern, Era::Legacy] {
        for workload in &mut workloads {
            workload.era = era;
            let mut group = criterion.benchmark_group(format!("{}/{}", era.revision(), workload.name));
            group.throughput(Throughput::Bytes(workload.size() as u64));
            for (name, transport) in TRANSPORTS {
                // A runtime of its own, so that its servers end with it.
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
                let mut checked = None;
                group.bench_function(name, |bencher| {
                    let caller = checked.get_or_insert_with(|| {
                        runtime.block_on(Caller::checked(transport, workload.clone())).unwrap()
                    });
                    bencher.iter(|| runtime.block_on(caller.call()).unwrap());
                });
            }
            group.finish();
        }
    }
}

/// A connection whose first answer has been checked in full.
struct Caller {
    wire: Wire,
    request: Bytes,
    response: String,
}

impl Caller {
    async fn checked(transport: Transport, workload: Workload) -> Result<Self> {
        let is_stream = transport == Transport::HttpSse;
        let workload = if is_stream { workload.reporting() } else { workload };
        let prefix = if transport == Transport::Gateway { "up__" } else { "" };
        let mut wire = Wire::open(transport, &workload.headers(prefix)).await?;
        if workload.era == Era::Legacy {
            wire.send(format!("{INITIALIZE}\n").into(), true).await?;
            wire.send(format!("{INITIALIZED}\n").into(), false).await?;
        }
        let request = Bytes::from(workload.request(FIRST_ID, prefix) + "\n");
        let reply = wire.send(request.clone(), true).await?;
        Answer::Result.check(&workload, "", &reply)?;
        if let Wire::Http { is_streaming, .. } = wire {
            ensure!(is_streaming == is_stream, "the answer has the other media type");
        }
        Ok(Self { wire, request, response: last_message(&reply).to_owned() })
    }

    async fn call(&mut self) -> Result<()> {
        let reply = self.wire.send(self.request.clone(), true).await?;
        ensure!(last_message(&reply) == self.response, "the answer changed: {reply:.400}");
        Ok(())
    }
}

fn last_message(reply: &str) -> &str {
    reply.trim_end().rsplit('\n').next().unwrap_or_default()
}

enum Wire {
    Lines(BufReader<Box<dyn AsyncRead + Unpin>>, Box<dyn AsyncWrite + Unpin>),
    Http { sender: Sender, uri: hyper::Uri, headers: HeaderMap, is_streaming: bool },
}

enum Sender {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

impl Wire {
    async fn open(transport: Transport, headers: &[(&'static str, String)]) -> Result<Self> {
        let address = match transport {
            Transport::InProcess => return Ok(Self::served(tokio::io::duplex(1 << 16))),
            Transport::UnixSocket => return Ok(Self::served(UnixStream::pair()?)),
            Transport::Stdio => {
                // It ends when its input closes.
                let mut command = Command::new(env!("CARGO_BIN_EXE_bench-server"));
                let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
                let (output, input) = child.stdout.zip(child.stdin).context("no pipes")?;
                return Ok(Self::lines(output, input));
            }
            Transport::HttpJson | Transport::HttpSse | Transport::Http2 => listen(server()).await?,
            Transport::Gateway => {
                let upstream = listen(server()).await?;
                let config = format!(r#"{{"mcpServers":{{"up":{{"url":"http://{upstream}/mcp"}}}}}}"#);
                listen(Gateway::start(Config::parse(&config)?)?).await?
            }
        };
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let (sender, uri) = if transport == Transport::Http2 {
            let (sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            (Sender::Http2(sender), format!("http://{address}/mcp").parse()?)
        } else {
            let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            (Sender::Http1(sender), "/mcp".parse()?)
        };
        let mut map = HeaderMap::from_iter([(HOST, address.to_string().parse()?)]);
        for (name, value) in headers {
            map.insert(name.parse::<hyper::header::HeaderName>()?, value.parse()?);
        }
        Ok(Self::Http { sender, uri, headers: map, is_streaming: false })
    }

    fn served<S: AsyncRead + AsyncWrite + Send + 'static>((ours, theirs): (S, S)) -> Self {
        let ((output, input), (reader, writer)) = (tokio::io::split(ours), tokio::io::split(theirs));
        tokio::spawn(server().serve_stream(reader, writer));
        Self::lines(output, input)
    }

    fn lines(output: impl AsyncRead + Unpin + 'static, input: impl AsyncWrite + Unpin + 'static) -> Self {
        Self::Lines(BufReader::with_capacity(1 << 16, Box::new(output)), Box::new(input))
    }

    /// Sends one message, and returns what comes back for it.
    async fn send(&mut self, message: Bytes, is_request: bool) -> Result<String> {
        match self {
            Self::Lines(output, input) => {
                input.write_all(&message).await?;
                let mut line = String::new();
                if is_request {
                    output.read_line(&mut line).await?;
                }
                Ok(line)
            }
            Self::Http { sender, uri, headers, is_streaming } => {
                let mut request = Request::post(uri.clone()).body(Full::new(message))?;
                request.headers_mut().clone_from(headers);
                let response = match sender {
                    Sender::Http1(sender) => {
                        sender.ready().await?;
                        sender.send_request(request).await?
                    }
                    Sender::Http2(sender) => sender.send_request(request).await?,
                };
                ensure!(response.status().is_success(), "the server refused: {}", response.status());
                if let Some(session) = response.headers().get(SESSION) {
                    headers.insert(SESSION, session.clone());
                }
                *is_streaming =
                    response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == "text/event-stream");
                Ok(String::from_utf8(response.collect().await?.to_bytes().into())?)
            }
        }
    }
}

async fn listen(service: impl Service) -> Result<SocketAddr> {
    let endpoint = Endpoint::new(service, Limits::default(), HttpOptions::default());
    let listener = Listener::bind("127.0.0.1:0", endpoint).await?;
    let address = listener.local_addr();
    tokio::spawn(listener.serve(pending()));
    Ok(address)
}

const SESSION: &str = "mcp-session-id";

criterion_group!(benches, transports);
criterion_main!(benches);
