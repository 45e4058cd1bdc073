//! One request on its way: the messages that belong to it, then its end.

use std::future::poll_fn;
use std::task::{Context, Poll};

use bytes::Bytes;
use mcpwire_core::Frame;
use mcpwire_core::protocol::{Method, Revision};
use mcpwire_core::write::{self, Object};

use super::calls::Timeouts;
use super::inbox::{Arrival, Inbox};
use super::tie::Claim;
use super::{Answer, Cause, LinkError, Outgoing, Routing, Transfer, UpstreamError, Wire, handshake};
use crate::budget::{Account, Charge, Use};
use crate::driver::Output;
use crate::waitlist::Entry;
use crate::{Encoded, Request};

/// A request that has been given to the link. Dropping it cancels the request.
pub(super) struct Pending {
    wire: Wire,
    id: u64,
    transfer: Option<Transfer>,
    /// What the transfer has brought.
    inbox: Inbox,
    place: Place,
    /// Whether the server is to be told if the call is given up.
    cancellable: bool,
    wants_logs: bool,
    /// The memory of its own connection.
    _stream: Option<Charge>,
}

/// Where the rest of the connection finds a call.
enum Place {
    /// In the table, since something may arrive for it on a shared stream, or it has a deadline.
    Table,
    /// Only among those to be woken when the connection closes.
    Waitlist(Option<Entry>),
    Nowhere,
}

pub(super) enum Step {
    Message(Frame<Bytes>),
    End(Result<Answer, UpstreamError>),
}

impl Pending {
    /// Sends the request that `encode` writes under the id that it is given.
    #[inline]
    pub(super) fn start(
        wire: &Wire,
        (method, revision): (Option<Method>, Revision),
        request: Option<&Request>,
        routing: Routing<'_>,
        timeouts: Option<Timeouts>,
        encode: impl FnOnce(u64) -> Output,
    ) -> Result<Self, LinkError> {
        let has_own_stream = wire.link().has_stream_per_request();
        let stands_alone = has_own_stream && !revision.is_legacy();
        let is_in_table = !stands_alone || timeouts.is_some();
        let id = if is_in_table { wire.calls().mint() } else { wire.calls().mint_locally() };
        let (json, limit) = (encode(id), wire.limits().max_message);
        if json.len() > limit {
            return Err(LinkError::from(Cause::TooLarge(limit)).unsent());
        }
        let account = request.and_then(|request| request.caller().account.as_ref());
        let stream = account.filter(|_| has_own_stream).map(charge_stream).transpose()?;
        if is_in_table {
            let claim = Claim::new(method, request.filter(|_| revision.is_legacy()));
            wire.calls().open(Inbox::new(id, method, request), claim, timeouts)?;
        } else if let Some(reason) = wire.close_reason() {
            return Err(reason.unsent());
        }
        let inbox = has_own_stream.then(|| Inbox::new(id, method, request));
        Ok(Self {
            transfer: wire.transmit(Outgoing { json, id: Some(id), inbox, method, revision, routing }),
            wire: wire.clone(),
            id,
            inbox: Inbox::default(),
            place: if is_in_table { Place::Table } else { Place::Waitlist(None) },
            cancellable: !stands_alone
                && !matches!(method, Some(Method::Initialize | Method::Discover | Method::Ping)),
            wants_logs: !stands_alone && request.is_some_and(|request| request.log_level().is_some()),
            _stream: stream,
        })
    }

    /// Sends a request of the upstream's own.
    pub(super) fn own(
        wire: &Wire,
        method: Method,
        revision: Revision,
        params: impl FnOnce(&mut Object<'_>),
    ) -> Result<Self, LinkError> {
        let timeouts = Some(Timeouts::of_handshake(wire));
        Self::start(wire, (Some(method), revision), None, Routing::default(), timeouts, |id| {
            let mut json = Output::default();
            write::request(json.tail(), |out| write::integer(out, id), method.name(), params);
            json
        })
    }

    /// A subscription that this side feeds, and of which the server knows nothing.
    pub(super) fn local(wire: &Wire, request: &Request) -> Result<Self, LinkError> {
        let id = wire.calls().mint();
        let inbox = Inbox::new(id, Some(Method::Listen), Some(request));
        wire.calls().open(inbox, Claim::new(Some(Method::Listen), None), None)?;
        Ok(Self {
            wire: wire.clone(),
            id,
            transfer: None,
            inbox: Inbox::default(),
            place: Place::Table,
            cancellable: false,
            wants_logs: false,
            _stream: None,
        })
    }

    pub(super) fn id(&self) -> u64 {
        self.id
    }

    pub(super) fn next(&mut self) -> impl Future<Output = Step> {
        poll_fn(|cx| self.poll_next(cx))
    }

    /// The end, for a request that has no caller to pass messages to.
    pub(super) async fn end(&mut self) -> Result<Answer, UpstreamError> {
        loop {
            match self.next().await {
                Step::Message(frame) => super::legacy::refuse_untied(&self.wire, &frame),
                Step::End(end) => return end,
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    #[inline]
    pub(super) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Step> {
        self.poll_arrival(cx).map(|arrival| match arrival {
            Arrival::Message(frame) | Arrival::Progress(frame) => Step::Message(frame),
            Arrival::End(end) => {
                self.leave();
                self.cancellable &= end.as_ref().is_err_and(|error| !error.is_retry_safe());
                Step::End(end.map_err(UpstreamError::Link).and_then(Answer::from_response))
            }
        })
    }

    #[inline]
    fn poll_arrival(&mut self, cx: &mut Context<'_>) -> Poll<Arrival> {
        loop {
            if let Some(arrival) = self.inbox.pop() {
                return Poll::Ready(arrival);
            }
            if let Place::Table = self.place
                && let Some(arrival) = self.wire.calls().take(self.id, cx.waker())
            {
                if let Arrival::End(_) = arrival {
                    self.place = Place::Nowhere;
                }
                return Poll::Ready(arrival);
            }
            match self.transfer.as_mut().map(|transfer| transfer.as_mut().poll(cx)) {
                Some(Poll::Ready(Ok(received))) => {
                    (self.inbox, self.transfer) = (received.inbox, received.rest)
                }
                Some(Poll::Ready(Err(error))) => return Poll::Ready(Arrival::End(Err(error))),
                Some(Poll::Pending) | None => break,
            }
            if self.inbox.has_progress && matches!(self.place, Place::Table) {
                self.wire.calls().restart_wait(self.id);
            }
        }
        let Place::Waitlist(entry) = &mut self.place else { return Poll::Pending };
        self.wire.waitlist().register(entry, Some(cx.waker()));
        self.wire.close_reason().map_or(Poll::Pending, |reason| Poll::Ready(Arrival::End(Err(reason))))
    }

    /// Returns whether a response was waiting to be taken.
    #[inline]
    fn leave(&mut self) -> bool {
        match std::mem::replace(&mut self.place, Place::Nowhere) {
            Place::Table => return self.wire.calls().remove(self.id),
            Place::Waitlist(Some(entry)) => self.wire.waitlist().remove(entry),
            Place::Waitlist(None) | Place::Nowhere => {}
        }
        false
    }

    #[cold]
    fn cancel(&self) {
        let wire = &self.wire;
        wire.post(Encoded::notification(Method::Cancelled.name(), |params| {
            params.integer("requestId", self.id);
        }));
        // What the server said for this call may still be on its way, and must not be tied to the next
        // one. A request that does nothing holds this call's place until the server has read the cancellation.
        let placeholder = match (&wire.options().host, wire.is_modern()) {
            (None, false) => Self::own(wire, Method::Ping, wire.revision(), |_| {}),
            // 2026-07-28 has no ping, and only its log messages name no call.
            (None, true) if self.wants_logs => handshake::send_discover(wire),
            _ => return,
        };
        if let Ok(mut placeholder) = placeholder {
            wire.spawn_capped(async move { placeholder.end().await.map(drop) });
        }
    }
}

impl Drop for Pending {
    #[inline]
    fn drop(&mut self) {
        let is_answered = self.leave() || matches!(self.inbox.end, Some(Ok(_)));
        if self.cancellable && !is_answered {
            self.cancel();
        }
    }
}

/// Calls that waited, as for a list of tools, were all admitted before any had a connection, so room is checked again.
/// The ceiling is higher than at admission, which spares the calls that did not wait. A caller with few is never refused.
#[inline]
fn charge_stream(account: &Account) -> Result<Charge, LinkError> {
    match account.use_of_call(0) == Use::Small || account.has_room(Use::Reply, STREAM_STATE) {
        true => Ok(account.charge(Use::Small, STREAM_STATE)),
        false => Err(LinkError::from(Cause::NoRoom).unsent()),
    }
}

/// About what a connection to a server takes, with its buffers and the events of one read.
const STREAM_STATE: usize = 56 << 10;
