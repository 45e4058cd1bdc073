//! Serving one client over a pair of streams.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use mcpwire_core::framing::{Framed, LineFramer};
use mcpwire_core::protocol::RpcError;
use mcpwire_core::{Frame, Id, write};
use mcpwire_service::driver::{Driver, Exchange, Handled, Output, Session, SessionKind};
use mcpwire_service::{Caller, Limits, Service};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, Notify, oneshot};
use tokio::time::{Instant, timeout};

use crate::descriptors;
use crate::outbox::{FULL, Outbox, Writer};

/// Serves on this process's standard input and output, until the input ends, the output closes or
/// `shutdown` is ready. Unfinished calls then get the time that `limits` allows.
///
/// The streams are taken for good: from here on, `println!` and child processes write to standard error,
/// and find standard input empty.
pub async fn serve_stdio(
    service: impl Service,
    limits: Limits,
    shutdown: impl Future<Output = ()>,
) -> io::Result<()> {
    let (input, output) = descriptors::claim()?;
    let link = Arc::new(Link::new(service, limits, output));
    let (reading, writing) = (link.clone(), link.clone());
    let reading = on_own_thread("mcpwire-read", async move { reading.read(input).await })?;
    let writing = on_own_thread("mcpwire-write", async move { writing.write().await })?;
    link.supervise(reading, writing, shutdown).await
}

/// Serves on any pair of streams, such as the halves of a socket, and ends as [`serve_stdio`] does.
pub async fn serve_stream(
    service: impl Service,
    limits: Limits,
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
    shutdown: impl Future<Output = ()>,
) -> io::Result<()> {
    let link = Link::new(service, limits, output);
    link.supervise(link.read(input), link.write(), shutdown).await
}

struct Link<W> {
    session: Session,
    outbox: Arc<Outbox>,
    writer: Mutex<Writer<W>>,
    /// Nothing more will be put in the outbox.
    drained: Notify,
}

impl<W: AsyncWrite + Unpin> Link<W> {
    fn new(service: impl Service, limits: Limits, output: W) -> Self {
        Self {
            session: Session::new(Driver::new(service, limits), SessionKind::Stream),
            outbox: Arc::default(),
            writer: Mutex::new(Writer::new(output)),
            drained: Notify::new(),
        }
    }

    /// Reads until the end of input. What one read yields at once leaves in one write, from here.
    async fn read(&self, mut input: impl AsyncRead + Unpin) -> io::Result<()> {
        let driver = self.session.driver();
        let mut framer = LineFramer::new(driver.limits().max_message);
        let mut intake = Intake::new(&self.session, &self.outbox);
        let (mut buffer, mut refusing) = (vec![0; READ_SIZE], false);
        loop {
            let read = input.read(&mut buffer).await?;
            if read == 0 {
                framer.finish().into_iter().for_each(|line| intake.take(line));
                return self.flush(&mut intake.lines).await;
            }
            let mut rest = &buffer[..read];
            while let Some(line) = framer.next(&mut rest) {
                intake.take(line);
                if intake.lines.len() >= FULL {
                    self.flush(&mut intake.lines).await?;
                }
                if !driver.is_backlogged() {
                    refusing = false;
                } else if !refusing {
                    self.flush(&mut intake.lines).await?;
                    refusing = self.queue_stays_full().await;
                }
            }
            self.flush(&mut intake.lines).await?;
        }
    }

    /// Waits for room in the queue, but not for ever: what would end its calls may be next in the input,
    /// be it a cancellation, the answer to a question or the end itself.
    async fn queue_stays_full(&self) -> bool {
        let driver = self.session.driver();
        while timeout(driver.limits().full_queue_pause, driver.backlog_eased()).await.is_err() {
            if !self.outbox.is_full() {
                return true;
            }
            // The calls are not stuck. They wait for the client to read.
            self.outbox.room().await;
        }
        false
    }

    /// Writes what tasks post, until the session has drained.
    async fn write(&self) -> io::Result<()> {
        loop {
            let last = tokio::select! {
                () = self.outbox.filled() => false,
                () = self.drained.notified() => true,
            };
            let mut writer = self.writer.lock().await;
            writer.flush(&self.outbox).await?;
            if last {
                return writer.shutdown().await;
            }
        }
    }

    async fn flush(&self, lines: &mut Output) -> io::Result<()> {
        self.outbox.put(lines);
        self.writer.lock().await.flush(&self.outbox).await
    }

    async fn supervise(
        &self,
        reading: impl Future<Output = io::Result<()>>,
        writing: impl Future<Output = io::Result<()>>,
        shutdown: impl Future<Output = ()>,
    ) -> io::Result<()> {
        let _cancel = CancelOnDrop(self);
        let (mut reading, mut shutdown) = (pin!(reading), pin!(shutdown));
        let limits = self.session.driver().limits();
        let last_writes = async {
            self.drained.notify_one();
            // The last replies get as long again to leave, in case the client has stopped reading.
            tokio::time::sleep(limits.drain_at_shutdown).await;
        };
        let winding_down = async {
            tokio::select! {
                read = &mut reading => {
                    read?;
                    let hurried = async { shutdown.await; tokio::time::sleep(limits.drain_at_shutdown).await };
                    tokio::select! {
                        () = self.drain(limits.drain_at_end_of_input) => {}
                        () = hurried => self.drain(Duration::ZERO).await,
                    }
                    last_writes.await;
                }
                // Reading goes on meanwhile: it may be halfway through a write, or bring a cancellation.
                () = &mut shutdown => tokio::select! {
                    () = async { self.drain(limits.drain_at_shutdown).await; last_writes.await } => {}
                    Err(error) = &mut reading => return Err(error),
                },
            }
            Ok(())
        };
        let ended = tokio::select! {
            ended = winding_down => ended,
            ended = writing => ended,
        };
        match ended {
            Err(error)
                if matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset) =>
            {
                Ok(())
            }
            other => other,
        }
    }

    async fn drain(&self, patience: Duration) {
        self.session.finish();
        if timeout(patience, self.session.idle()).await.is_err() {
            self.session.fail();
            _ = timeout(Duration::from_secs(1), self.session.idle()).await;
        }
    }
}

/// However serving ends, its calls end too, and so does the thread that writes.
struct CancelOnDrop<'a, W>(&'a Link<W>);

impl<W> Drop for CancelOnDrop<'_, W> {
    fn drop(&mut self) {
        self.0.session.cancel();
        self.0.drained.notify_one();
    }
}

/// Hands lines to the session, and collects what is answered at once.
struct Intake<'a> {
    session: &'a Session,
    outbox: &'a Arc<Outbox>,
    lines: Output,
    /// Small messages share a block, which is used again once no call holds a part of it.
    arena: BytesMut,
    complaints: u32,
    complaints_since: Instant,
}

impl<'a> Intake<'a> {
    fn new(session: &'a Session, outbox: &'a Arc<Outbox>) -> Self {
        let (lines, arena) = (Output::default(), BytesMut::with_capacity(ARENA));
        Self { session, outbox, lines, arena, complaints: 0, complaints_since: Instant::now() }
    }

    #[inline]
    fn take(&mut self, line: Framed<'_>) {
        let limits = self.session.driver().limits();
        let line = match line {
            Ok(line) => line,
            Err(large) if large.expects_answer() => {
                return self.complain(large.id(), &RpcError::too_large(limits.max_message));
            }
            Err(large) => {
                return self.session.fail_answer(large.id(), RpcError::too_large(limits.max_message));
            }
        };
        let bytes = if line.len() > ARENA / 4 {
            Bytes::copy_from_slice(line)
        } else {
            self.arena.extend_from_slice(line);
            self.arena.split().freeze()
        };
        let frame = match Frame::parse_with(bytes, limits.scanner()) {
            Ok(frame) => frame,
            Err(error) => return self.complain(None, &error.into()),
        };
        match self.session.receive(frame, Caller::default(), &mut self.lines) {
            Handled::Accepted => {}
            Handled::Pending(exchange) => self.follow(exchange),
            _ => self.lines.tail().push(b'\n'),
        }
    }

    /// Gives an exchange a task, unless all of it is there already.
    fn follow(&mut self, mut exchange: Exchange) {
        let before = self.lines.len();
        if collect(&mut exchange, &mut Context::from_waker(Waker::noop()), &mut self.lines)
            == Poll::Ready(true)
        {
            return;
        }
        if self.lines.len() > before {
            // Its first messages must be queued before its task can queue the next.
            self.outbox.post(&mut self.lines, || false);
        }
        tokio::spawn(pump(exchange, self.outbox.clone()));
    }

    /// Answers a line that could not be read. Without an id the answer helps nobody in particular, and two
    /// programs that complain of each other's output would never stop, so those are capped.
    #[cold]
    fn complain(&mut self, id: Option<Id<'_>>, error: &RpcError) {
        if self.complaints_since.elapsed() >= Duration::from_secs(1) {
            (self.complaints, self.complaints_since) = (0, Instant::now());
        }
        self.complaints = self.complaints.saturating_add(u32::from(id.is_none()));
        if id.is_some() || self.complaints <= COMPLAINTS_A_SECOND {
            tracing::warn!(%error, "refused a line");
            write::error(self.lines.tail(), id, error);
            self.lines.tail().push(b'\n');
        }
    }
}

async fn pump(mut exchange: Exchange, outbox: Arc<Outbox>) {
    let mut lines = Output::default();
    loop {
        tokio::select! {
            biased;
            () = outbox.room() => {}
            () = poll_fn(|cx| exchange.poll_cancelled(cx)) => return,
        }
        let ended = poll_fn(|cx| collect(&mut exchange, cx, &mut lines)).await;
        outbox.post(&mut lines, || exchange.is_cancelled());
        if ended {
            return;
        }
        lines = Output::default();
        tokio::task::coop::consume_budget().await;
    }
}

/// Appends the lines that are ready. It is ready once there are any, and says whether the exchange is over.
fn collect(exchange: &mut Exchange, cx: &mut Context<'_>, lines: &mut Output) -> Poll<bool> {
    let before = lines.len();
    while lines.len() - before < FULL {
        match exchange.poll_next(cx, lines) {
            Poll::Ready(Some(_)) => lines.tail().push(b'\n'),
            Poll::Ready(None) => return Poll::Ready(true),
            Poll::Pending if lines.len() == before => return Poll::Pending,
            Poll::Pending => break,
        }
    }
    Poll::Ready(false)
}

/// Runs a future that blocks. The thread is not joined, so a read that never returns keeps no process alive.
fn on_own_thread(
    name: &str,
    work: impl Future<Output = io::Result<()>> + Send + 'static,
) -> io::Result<impl Future<Output = io::Result<()>>> {
    let (runtime, (done, ended)) = (Handle::current(), oneshot::channel());
    std::thread::Builder::new().name(name.into()).spawn(move || _ = done.send(runtime.block_on(work)))?;
    Ok(async { ended.await.unwrap_or_else(|_| Err(io::Error::other("a transport thread panicked"))) })
}

pub(crate) const READ_SIZE: usize = 256 << 10;
const ARENA: usize = 8 << 10;
const COMPLAINTS_A_SECOND: u32 = 100;
