//! The work that goes over HTTP/1.1.

use std::{
    io::{BufReader, Read, Write},
    net::{Shutdown, TcpStream},
};

use anyhow::{Context, Result, ensure};

use super::{Bench, LENGTH, REPEATS, Usage, call, check_text, code, request, result};
use crate::{
    drivers::{
        http::{Listening, header, read_body, read_chunk, read_head},
        stdio::INITIALIZE,
    },
    fixtures::SMALL_TEXT,
    inputs,
};

pub(super) fn message(bench: &Bench, bytes: usize) -> Result<Usage> {
    let ((server, mut connection, idle), text) = (start(bench)?, code(bytes));
    (0..REPEATS).try_for_each(|_| connection.echo(&text))?;
    Ok(Usage::of(&server.process)?.beyond(idle))
}

pub(super) fn sessions(bench: &Bench, count: usize) -> Result<Usage> {
    let (server, mut connection, idle) = start(bench)?;
    let open = |_| {
        let head = connection.post("", INITIALIZE)?;
        read_body(&mut connection.0, &head)?;
        Ok(format!("Mcp-Session-Id: {}\r\n", header(&head, "mcp-session-id").context("no session")?))
    };
    let sessions: Vec<_> = (0..count).map(open).collect::<Result<_>>()?;
    let params = format!(r#"{{"name":"echo","arguments":{}}}"#, inputs::text(SMALL_TEXT));
    let echo = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
    sessions.iter().try_for_each(|session| check_text(&connection.ask(session, &echo)?, SMALL_TEXT))?;
    Ok(Usage::of(&server.process)?.beyond(idle))
}

pub(super) fn subscribers(bench: &Bench, count: usize) -> Result<Usage> {
    let (server, mut publisher, idle) = start(bench)?;
    let mut streams = subscribe(&server, count)?;
    (0..REPEATS).try_for_each(|_| publisher.publish(&mut streams))?;
    for mut stream in streams {
        stream.0.get_ref().shutdown(Shutdown::Write)?;
        stream.0.read_to_end(&mut Vec::new())?;
    }
    Ok(Usage::of(&server.process)?.beyond(idle))
}

/// The change that each stream gets afterwards shows that all were open.
pub(super) fn idle_streams(bench: &Bench, count: usize) -> Result<usize> {
    let (server, mut publisher, idle) = start(bench)?;
    let mut streams = subscribe(&server, count)?;
    let usage = Usage::of(&server.process)?.beyond(idle);
    publisher.publish(&mut streams)?;
    Ok(usage.memory)
}

fn start(bench: &Bench) -> Result<(Listening, Connection, Usage)> {
    let server = Listening::start(&bench.server, bench.core, LENGTH)?;
    let mut connection = Connection::to(&server)?;
    connection.echo(SMALL_TEXT)?;
    let idle = Usage::of(&server.process)?;
    Ok((server, connection, idle))
}

fn subscribe(server: &Listening, count: usize) -> Result<Vec<Connection>> {
    let method = "subscriptions/listen";
    let listen = request(method, &format!(r#""notifications":{{"resourceSubscriptions":["{URI}"]}},"#));
    let open = |_| {
        let mut stream = Connection::to(server)?;
        let head = stream.post(&mirrors(method), &listen)?;
        ensure!(head.starts_with("http/1.1 200"), "the server refused: {head}");
        stream.expect("notifications/subscriptions/acknowledged")?;
        Ok(stream)
    };
    (0..count).map(open).collect()
}

struct Connection(BufReader<TcpStream>);

impl Connection {
    fn to(server: &Listening) -> Result<Self> {
        let socket = TcpStream::connect(server.address)?;
        socket.set_nodelay(true)?;
        Ok(Self(BufReader::new(socket)))
    }

    fn echo(&mut self, text: &str) -> Result<()> {
        check_text(&self.call("echo", &inputs::text(text))?, text)
    }

    fn publish(&mut self, streams: &mut [Self]) -> Result<()> {
        result(&self.call("touch", &format!(r#"{{"uri":"{URI}"}}"#))?)?;
        streams.iter_mut().try_for_each(|stream| stream.expect("notifications/resources/updated"))
    }

    fn call(&mut self, tool: &str, arguments: &str) -> Result<String> {
        self.ask(&format!("{}Mcp-Name: {tool}\r\n", mirrors("tools/call")), &call(tool, arguments))
    }

    fn ask(&mut self, headers: &str, body: &str) -> Result<String> {
        let head = self.post(headers, body)?;
        read_body(&mut self.0, &head)
    }

    /// Returns the head of the response.
    fn post(&mut self, headers: &str, body: &str) -> Result<String> {
        let usual = "Host: localhost\r\nContent-Type: application/json\r\nAccept: application/json, text/event-stream";
        let length = body.len();
        let request =
            format!("POST /mcp HTTP/1.1\r\n{usual}\r\n{headers}Content-Length: {length}\r\n\r\n{body}");
        self.0.get_mut().write_all(request.as_bytes())?;
        read_head(&mut self.0)
    }

    /// The next event, which is small enough to be in one chunk, must be this notification about the resource.
    fn expect(&mut self, method: &str) -> Result<()> {
        let mut chunk = Vec::new();
        while !chunk.contains(&b'{') {
            ensure!(read_chunk(&mut self.0, &mut chunk)? > 0, "a subscription ended");
        }
        let event = String::from_utf8(chunk)?;
        ensure!(event.matches(method).count() == 1 && event.contains(URI), "expected {method}: {event}");
        Ok(())
    }
}

fn mirrors(method: &str) -> String {
    format!("MCP-Protocol-Version: 2026-07-28\r\nMcp-Method: {method}\r\n")
}

const URI: &str = "bench://watched";
