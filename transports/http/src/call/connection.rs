//! One HTTP/1.1 connection to a server.
//!
//! It has no task. The request that uses it polls it, so dropping the request closes it.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};

use bytes::{BufMut, Bytes, BytesMut};
use mcpwire_service::budget::LARGE;
use mcpwire_service::driver::Output;
use mcpwire_service::upstream::{Cause, LinkError};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

use super::response::{Body, Head, Malformed};

/// A byte stream to a server.
pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Socket for S {}

pub(super) struct Connection {
    socket: Box<dyn Socket>,
    input: BytesMut,
    /// How much room the next read gets.
    read_size: usize,
    /// The request's head, with its body if that is small.
    output: Vec<u8>,
}

impl Connection {
    pub(super) fn new(socket: Box<dyn Socket>) -> Box<Self> {
        Box::new(Self { socket, input: BytesMut::new(), read_size: SMALLEST_READ, output: Vec::new() })
    }

    /// Whether the server has neither closed it nor sent anything since the last response. The reactor knows that
    /// without a system call.
    #[inline]
    pub(super) fn is_unused(&mut self) -> bool {
        self.input.is_empty() && self.poll_fill(&mut Context::from_waker(Waker::noop())).is_pending()
    }

    /// Has reads take up to `bytes` at a time.
    pub(super) fn read_ahead(&mut self, bytes: usize) {
        let size = bytes.clamp(SMALLEST_READ, LARGEST_READ);
        // This gives back the memory that a large message took.
        if size == SMALLEST_READ && self.read_size > size && self.input.is_empty() {
            self.input = BytesMut::new();
        }
        self.read_size = size;
    }

    /// Sends a request and reads the head of its response. `head` writes the request's lines, but for the length.
    #[inline]
    pub(super) async fn exchange(
        &mut self,
        head: impl FnOnce(&mut Vec<u8>),
        body: &Output,
    ) -> Result<Head, LinkError> {
        self.output.clear();
        head(&mut self.output);
        let expects_body = !self.output.starts_with(b"HEAD ");
        if !body.is_empty() || self.output.starts_with(b"P") {
            self.output.extend_from_slice(b"content-length: ");
            mcpwire_core::write::integer(&mut self.output, body.len() as u64);
            self.output.extend_from_slice(b"\r\n");
        }
        self.output.extend_from_slice(b"\r\n");
        // One buffer and `send` cost less than `writev`.
        let small = body.contiguous().filter(|body| body.len() <= LARGE);
        self.output.extend_from_slice(small.unwrap_or_default());
        let (large, mut written, mut sent) = (small.is_none().then_some(body), 0, None);
        let mut early = None;
        poll_fn(|cx| {
            if sent.is_none()
                && let Poll::Ready(outcome) = self.poll_write(cx, large, &mut written)
            {
                sent = Some(outcome);
            }
            // A server may refuse a request before it has read all of it, and then close.
            let polled =
                early.take().map_or_else(|| self.poll_head(cx, expects_body), |head| Poll::Ready(Ok(head)));
            let head = match (polled, &sent) {
                (Poll::Pending | Poll::Ready(Err(_)), Some(Err(error))) => Err(lost(error)),
                // Or it may begin its response first, and wait for the rest of the request.
                (Poll::Ready(Ok(head)), None)
                    if head.status.is_success() && !head.body.is_in(&self.input) =>
                {
                    early = Some(head);
                    return Poll::Pending;
                }
                (head, _) => ready!(head),
            };
            Poll::Ready(match head {
                Ok(head) => Ok(head.after_request(matches!(sent, Some(Ok(()))))),
                Err(error) if written == 0 => Err(error.unsent()),
                Err(error) => Err(error),
            })
        })
        .await
    }

    /// The next data of `body`, or `None` at its end.
    #[inline]
    pub(super) fn poll_data(
        &mut self,
        cx: &mut Context<'_>,
        body: &mut Body,
    ) -> Poll<Result<Option<Bytes>, LinkError>> {
        loop {
            let data = body.take(&mut self.input).map_err(malformed)?;
            if data.is_some() || *body == Body::OVER {
                return Poll::Ready(Ok(data));
            }
            match ready!(self.poll_fill(cx)) {
                Ok(0) if *body == Body::UntilClose => *body = Body::OVER,
                Ok(0) => {
                    return Poll::Ready(Err(lost(&"it closed the connection in the middle of a response")));
                }
                Ok(_) => {}
                Err(error) => return Poll::Ready(Err(lost(&error))),
            }
        }
    }

    /// Reads some of the `left` bytes of a body straight into the spare room of `to`. Nothing may be buffered.
    ///
    /// It asks for one byte too many. A short read tells the reactor that nothing is left, which saves the next
    /// request a system call.
    pub(super) async fn read_into(&mut self, to: &mut Vec<u8>, left: &mut u64) -> Result<(), LinkError> {
        let room =
            (to.capacity() - to.len()).min(usize::try_from(*left).unwrap_or(usize::MAX).saturating_add(1));
        match self.socket.read_buf(&mut to.limit(room)).await.map_err(|error| lost(&error))? as u64 {
            0 => return Err(lost(&"it closed the connection in the middle of a response")),
            read if read > *left => {
                self.input.extend(to.pop());
                *left = 0;
            }
            read => *left -= read,
        }
        Ok(())
    }

    #[inline]
    fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        large: Option<&Output>,
        written: &mut usize,
    ) -> Poll<io::Result<()>> {
        let mut socket = Pin::new(&mut *self.socket);
        while *written < self.output.len() + large.map_or(0, Output::len) {
            let write = match large {
                None => socket.as_mut().poll_write(cx, &self.output[*written..]),
                Some(body) => {
                    let mut slices = body.slices();
                    slices.insert(0, IoSlice::new(&self.output));
                    let mut rest = &mut slices[..];
                    IoSlice::advance_slices(&mut rest, *written);
                    socket.as_mut().poll_write_vectored(cx, rest)
                }
            };
            match ready!(write)? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                bytes => *written += bytes,
            }
        }
        socket.poll_flush(cx)
    }

    #[inline]
    fn poll_head(&mut self, cx: &mut Context<'_>, expects_body: bool) -> Poll<Result<Head, LinkError>> {
        loop {
            match ready!(self.poll_fill(cx)).map_err(|error| lost(&error))? {
                0 => return Poll::Ready(Err(lost(&"it closed the connection before it answered"))),
                _ => {
                    if let Some(head) = Head::take(&mut self.input, expects_body).map_err(malformed)? {
                        return Poll::Ready(Ok(head));
                    }
                }
            }
        }
    }

    #[inline]
    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        // Getting the whole buffer back is free once no response holds a part of it.
        if !self.input.try_reclaim(self.read_size)
            && self.input.capacity() - self.input.len() < self.read_size / 4
        {
            self.input.reserve(self.read_size);
        }
        pin!(self.socket.read_buf(&mut self.input)).poll(cx)
    }
}

#[cold]
fn lost(why: &dyn std::fmt::Display) -> LinkError {
    Cause::Disconnected(why.to_string()).into()
}

#[cold]
fn malformed(why: Malformed) -> LinkError {
    Cause::Disconnected(format!("its response cannot be read, because {why}")).into()
}

const SMALLEST_READ: usize = 32 << 10;
const LARGEST_READ: usize = 256 << 10;
