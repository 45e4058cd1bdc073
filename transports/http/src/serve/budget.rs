//! Reading request bodies within the limits on size, time and total memory.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Poll;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use http::StatusCode;
use http_body::Body;
use mcpwire_core::protocol::RpcError;

use super::respond::Refusal;

/// Counts the bytes of large messages for as long as anything holds them. Small ones are bounded by the
/// number of connections and calls.
#[derive(Clone, Debug)]
pub(super) struct Budget {
    used: Arc<AtomicUsize>,
    limit: usize,
}

impl Budget {
    pub(super) fn new(limit: usize) -> Self {
        Self { used: Arc::default(), limit }
    }

    /// Counts a piece of a reply, and keeps `token` alive, until the piece has been written.
    pub(super) fn hold(&self, piece: Bytes, token: impl Send + 'static) -> Bytes {
        let mut charge = self.charge();
        charge.grow_to(piece.len());
        Bytes::from_owner(Counted { bytes: piece, _held: (charge, token) })
    }

    /// Reads a whole body. No memory is taken for bytes that have only been announced.
    #[inline]
    pub(super) async fn read<B: Body>(
        &self,
        body: B,
        limit: usize,
        patience: Duration,
    ) -> Result<Bytes, Refusal> {
        if body.size_hint().lower() > limit as u64 {
            return Err(too_large(limit));
        }
        let mut body = pin!(body);
        // Nearly every body arrives with its headers, and needs neither a timer nor a copy.
        let first = match poll_fn(|cx| Poll::Ready(body.as_mut().poll_frame(cx))).await {
            Poll::Ready(None) => return Ok(Bytes::new()),
            Poll::Ready(Some(frame)) => data::<B>(frame)?,
            Poll::Pending => Bytes::new(),
        };
        if body.is_end_stream() && first.len() <= LARGE.min(limit) {
            return Ok(first);
        }
        let late =
            || Refusal::new(StatusCode::REQUEST_TIMEOUT, "The body took too long to arrive (body_timeout)");
        Box::pin(tokio::time::timeout(patience, self.read_rest(first, body, limit)))
            .await
            .map_err(|_| late())?
    }

    async fn read_rest<B: Body>(
        &self,
        mut piece: Bytes,
        mut body: Pin<&mut B>,
        limit: usize,
    ) -> Result<Bytes, Refusal> {
        let (mut bytes, mut charge) = (Vec::new(), self.charge());
        loop {
            let length = bytes.len() + piece.len();
            if length > limit {
                return Err(too_large(limit));
            }
            if length > LARGE && charge.grow_to(length) > self.limit {
                return Err(Refusal::busy("The server holds too many large messages (max_buffered)"));
            }
            if length > bytes.capacity() {
                let announced =
                    body.size_hint().exact().map_or(limit, |rest| length.saturating_add(rest as usize));
                bytes.reserve_exact((length * GROWTH).min(announced).min(limit) - bytes.len());
            }
            bytes.put(piece);
            match poll_fn(|cx| body.as_mut().poll_frame(cx)).await {
                Some(frame) => piece = data::<B>(frame)?,
                None => return Ok(Bytes::from_owner(Counted { bytes, _held: charge })),
            }
        }
    }

    fn charge(&self) -> Charge {
        Charge { used: self.used.clone(), bytes: 0 }
    }
}

struct Charge {
    used: Arc<AtomicUsize>,
    bytes: usize,
}

impl Charge {
    /// Returns the total of all charges.
    fn grow_to(&mut self, bytes: usize) -> usize {
        let more = bytes - std::mem::replace(&mut self.bytes, bytes);
        self.used.fetch_add(more, Ordering::Relaxed) + more
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.used.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

struct Counted<B, T> {
    bytes: B,
    _held: T,
}

impl<B: AsRef<[u8]>, T> AsRef<[u8]> for Counted<B, T> {
    fn as_ref(&self) -> &[u8] {
        self.bytes.as_ref()
    }
}

#[inline]
fn data<B: Body>(frame: Result<http_body::Frame<B::Data>, B::Error>) -> Result<Bytes, Refusal> {
    let frame = frame.map_err(|_| Refusal::new(StatusCode::BAD_REQUEST, "The body broke off"))?;
    Ok(frame
        .into_data()
        .map_or_else(|_trailers| Bytes::new(), |mut data| data.copy_to_bytes(data.remaining())))
}

fn too_large(limit: usize) -> Refusal {
    Refusal::rpc(StatusCode::PAYLOAD_TOO_LARGE, None, &RpcError::too_large(limit))
}

pub(super) const LARGE: usize = 16 << 10;
/// The buffer stays within this multiple of what has arrived.
const GROWTH: usize = 4;
