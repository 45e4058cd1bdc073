//! Tells silent and stalled connections from working ones.
//!
//! A connection only counts what it does, and the listener looks at all the counts now and then. So a
//! request costs no timer and no reading of the clock.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};

use atomic_waker::AtomicWaker;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Instant;

use super::HttpLimits;

/// What one connection is doing. Each unfinished request holds a reference to it.
#[derive(Debug, Default)]
pub(super) struct Activity {
    requests: AtomicU64,
    written: AtomicU64,
    blocked: AtomicBool,
    /// No read is waiting. hyper makes none during a request while it holds bytes that came after that
    /// request, and so would not notice a disconnect.
    deaf: AtomicBool,
    /// The next flush is to find out whether the client has gone.
    doubted: AtomicBool,
    /// Each large piece of a reply holds a reference to this until it has been written.
    owed: Arc<()>,
    closing: AtomicBool,
    task: AtomicWaker,
}

impl Activity {
    #[inline]
    pub(super) fn begin_request(self: &Arc<Self>) -> Arc<Self> {
        self.requests.store(self.requests.load(Relaxed) + 1, Relaxed);
        self.clone()
    }

    pub(super) fn owe(&self) -> Arc<()> {
        self.owed.clone()
    }

    /// Asks the connection to take no more requests.
    pub(super) fn close(&self) {
        self.closing.store(true, Relaxed);
        self.task.wake();
    }

    #[inline]
    pub(super) fn is_closing(&self, cx: &Context<'_>) -> bool {
        self.task.register(cx.waker());
        self.closing.load(Relaxed)
    }
}

/// The listener's record of one connection.
pub(super) struct Watch {
    pub(super) activity: Arc<Activity>,
    /// How many references to `activity` the connection holds between requests.
    idle_references: usize,
    requests: u64,
    idle_since: Instant,
    written: u64,
    stalled_since: Instant,
}

impl Watch {
    /// To be made once the connection has all its references to `activity`, and before it runs.
    pub(super) fn new(activity: Arc<Activity>) -> Self {
        let (now, idle_references) = (Instant::now(), Arc::strong_count(&activity));
        Self { activity, idle_references, requests: 0, idle_since: now, written: 0, stalled_since: now }
    }

    /// Whether nothing is being answered or written.
    pub(super) fn is_idle(&self) -> bool {
        Arc::strong_count(&self.activity) <= self.idle_references && !self.is_owing()
    }

    pub(super) fn is_overdue(&mut self, now: Instant, limits: &HttpLimits) -> bool {
        let (requests, written) = (self.activity.requests.load(Relaxed), self.activity.written.load(Relaxed));
        if requests != self.requests || !self.is_idle() {
            (self.requests, self.idle_since) = (requests, now);
        }
        if !self.is_owing() || written - self.written >= PROGRESS {
            (self.written, self.stalled_since) = (written, now);
        }
        now - self.idle_since >= limits.header_timeout || now - self.stalled_since >= limits.write_timeout
    }

    /// Has a busy connection that is not reading check whether its client is still there.
    pub(super) fn probe(&self) {
        if self.activity.deaf.load(Relaxed) && !self.is_idle() {
            self.activity.doubted.store(true, Relaxed);
            self.activity.task.wake();
        }
    }

    fn is_owing(&self) -> bool {
        self.activity.blocked.load(Relaxed) || Arc::strong_count(&self.activity.owed) > 1
    }
}

/// A socket that counts what is written to it.
pub(super) struct Counting {
    pub(super) socket: TcpStream,
    pub(super) activity: Arc<Activity>,
}

impl Counting {
    /// The reactor knows this without a read, however many bytes are still unread.
    #[cold]
    fn has_hung_up(&self) -> bool {
        self.activity.doubted.store(false, Relaxed);
        let ready = pin!(self.socket.ready(Interest::READABLE)).poll(&mut Context::from_waker(Waker::noop()));
        matches!(ready, Poll::Ready(Ok(ready)) if ready.is_read_closed())
    }

    #[inline]
    fn count(&self, write: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        let Activity { written, blocked, .. } = &*self.activity;
        blocked.store(write.is_pending(), Relaxed);
        if let Poll::Ready(Ok(bytes)) = write {
            written.store(written.load(Relaxed) + bytes as u64, Relaxed);
        }
        write
    }
}

impl AsyncRead for Counting {
    #[inline]
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.socket).poll_read(cx, buffer);
        self.activity.deaf.store(read.is_ready(), Relaxed);
        read
    }
}

impl AsyncWrite for Counting {
    #[inline]
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.socket).poll_write(cx, bytes);
        self.count(write)
    }

    #[inline]
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        // A small reply is copied together, since `writev` costs the kernel more than `send` and the copy.
        let length: usize = slices.iter().map(|slice| slice.len()).sum();
        if length <= SMALL_WRITE {
            let mut joined = [0; SMALL_WRITE];
            let length = io::Write::write_vectored(&mut &mut joined[..], slices)?;
            return self.poll_write(cx, &joined[..length]);
        }
        let write = Pin::new(&mut self.socket).poll_write_vectored(cx, slices);
        self.count(write)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    #[inline]
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // hyper flushes whenever it is polled, even with nothing to write.
        if self.activity.doubted.load(Relaxed) && self.has_hung_up() {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}

const SMALL_WRITE: usize = 1024;
/// Less than this within the write timeout is dripping, not progress.
const PROGRESS: u64 = 64 << 10;
