//! The relay's sockets and pipes.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::process::{Command, Stdio};

use mcpwire_core::framing::{DEFAULT_MAX_MESSAGE, Framed, LineFramer};
use mcpwire_core::protocol::RpcError;
use mio::net::{TcpListener, TcpStream};
use mio::unix::pipe;
use mio::{Events, Interest, Poll, Token};

use crate::switch::{Switch, refuse};

struct Client {
    socket: TcpStream,
    framer: LineFramer,
    out: Vec<u8>,
}

/// Relays until the server's output ends.
pub(crate) fn run(address: SocketAddr, command: &mut Command) -> io::Result<()> {
    let mut listener = TcpListener::bind(address)?;
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    let (mut requests, mut replies) = (pipe::Sender::from(input), pipe::Receiver::from(output));
    requests.set_nonblocking(true)?;
    replies.set_nonblocking(true)?;

    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(256));
    poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
    poll.registry().register(&mut replies, REPLIES, Interest::READABLE)?;
    poll.registry().register(&mut requests, REQUESTS, Interest::WRITABLE)?;
    eprintln!("Relaying {}", listener.local_addr()?);

    let (mut switch, mut clients, mut accepted) = (Switch::new(), HashMap::<usize, Client>::new(), 0);
    let (mut framer, mut to_server, mut buffer) =
        (LineFramer::new(DEFAULT_MAX_MESSAGE), Vec::new(), vec![0; 64 << 10]);
    loop {
        match poll.poll(&mut events, None) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            polled => polled?,
        }
        for event in &events {
            match event.token() {
                LISTENER => {
                    while let Ok((mut socket, _)) = listener.accept() {
                        accepted += 1;
                        socket.set_nodelay(true)?;
                        poll.registry().register(
                            &mut socket,
                            Token(accepted),
                            Interest::READABLE | Interest::WRITABLE,
                        )?;
                        clients.insert(
                            accepted,
                            Client { socket, framer: LineFramer::new(DEFAULT_MAX_MESSAGE), out: Vec::new() },
                        );
                    }
                }
                REPLIES => {
                    let is_open = read_lines(&mut replies, &mut framer, &mut buffer, |line| {
                        switch.outbound(line.unwrap_or_default(), |number| {
                            Some(&mut clients.get_mut(&number)?.out)
                        });
                    });
                    if !is_open {
                        return child.wait().map(drop);
                    }
                }
                Token(number) => {
                    let Some(Client { socket, framer, out }) = clients.get_mut(&number) else { continue };
                    let is_open = read_lines(socket, framer, &mut buffer, |line| match line {
                        Ok(line) if to_server.len() < MOST_UNSENT => {
                            switch.inbound(number, line, &mut to_server, out)
                        }
                        Ok(_) => refuse(out, None, &RpcError::internal("The server has stopped reading")),
                        Err(large) => refuse(out, large.id(), &RpcError::too_large(DEFAULT_MAX_MESSAGE)),
                    });
                    if !is_open {
                        clients.remove(&number);
                        switch.forget(number, &mut to_server);
                    }
                }
            }
        }
        clients.retain(|&number, client| {
            let keeps_up =
                flush(&mut client.socket, &mut client.out).is_ok() && client.out.len() < MOST_UNSENT;
            if !keeps_up {
                switch.forget(number, &mut to_server);
            }
            keeps_up
        });
        flush(&mut requests, &mut to_server)?;
    }
}

/// Reads all that is there. Returns whether the stream is still open.
fn read_lines(
    stream: &mut impl Read,
    framer: &mut LineFramer,
    buffer: &mut [u8],
    mut take: impl FnMut(Framed<'_>),
) -> bool {
    loop {
        let mut rest = match stream.read(buffer) {
            Ok(0) => return false,
            Ok(read) => &buffer[..read],
            Err(error) => return error.kind() == io::ErrorKind::WouldBlock,
        };
        while let Some(line) = framer.next(&mut rest) {
            take(line);
        }
    }
}

fn flush(stream: &mut impl Write, out: &mut Vec<u8>) -> io::Result<()> {
    while !out.is_empty() {
        match stream.write(out) {
            Ok(written) => _ = out.drain(..written),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

const LISTENER: Token = Token(usize::MAX);
const REPLIES: Token = Token(usize::MAX - 1);
const REQUESTS: Token = Token(usize::MAX - 2);
const MOST_UNSENT: usize = 2 * DEFAULT_MAX_MESSAGE;
