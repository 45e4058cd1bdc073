//! What a transport costs when nothing reads or writes JSON.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Read, Write},
    net::SocketAddr,
    os::fd::AsFd,
    path::PathBuf,
};

use anyhow::Context;
use clap::Parser;
use http_body_util::{BodyExt, Full};
use hyper::{
    Request, Response,
    body::{Bytes, Incoming},
    header::{CONTENT_TYPE, HeaderValue},
    service::service_fn,
};

/// Answers each line, or each HTTP request, without looking at it.
#[derive(Parser)]
struct Args {
    /// Serve at this address instead of on stdio.
    #[arg(long, value_name = "HOST:PORT")]
    http: Option<SocketAddr>,
    /// Answer with this file instead of the request's body.
    #[arg(long, value_name = "FILE")]
    replay: Option<PathBuf>,
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let reply = args.replay.map(fs::read).transpose()?.map(|reply| &*reply.leak());
    match args.http {
        Some(address) => http(address, reply),
        None => Ok(stdio(reply.context("pass --replay, or use `cat` to echo lines")?)?),
    }
}

fn stdio(reply: &[u8]) -> io::Result<()> {
    // `Stdout` would search everything written for line ends.
    let mut output =
        BufWriter::with_capacity(1 << 16, File::from(io::stdout().as_fd().try_clone_to_owned()?));
    let mut input = io::stdin().lock();
    let mut buffer = vec![0; 1 << 16];
    while let read @ 1.. = input.read(&mut buffer)? {
        for _ in memchr::memchr_iter(b'\n', &buffer[..read]) {
            output.write_all(reply)?;
        }
        output.flush()?;
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn http(address: SocketAddr, reply: Option<&'static [u8]>) -> anyhow::Result<()> {
    let is_stream = reply.is_some_and(|reply| !reply.starts_with(b"{"));
    let media_type = if is_stream { "text/event-stream" } else { "application/json" };
    let answer = move |request: Request<Incoming>| async move {
        let body = request.into_body().collect().await?.to_bytes();
        let mut response = Response::new(Full::new(reply.map_or(body, Bytes::from_static)));
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
        Ok::<_, hyper::Error>(response)
    };
    servers::serve_http(address, service_fn(answer)).await
}
