//! A caller's request on its way through an upstream.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use mcpwire_core::Json;
use mcpwire_core::protocol::{Capability, Method, Mirror, RpcError};

use super::pending::{Pending, Step};
use super::{
    Answer, Cause, LinkError, Owner, Routing, Timeouts, UpstreamError, Wire, handshake, legacy, rewrite,
};
use crate::sync::LocalArc;
use crate::{Call, Encoded, Event, Request, Source};

/// A request that an [`Upstream`](super::Upstream) has taken on. Dropping it cancels the request.
///
/// Either [wait for its result](Relayed::finish), or turn it into a [`Call`].
#[must_use = "dropping a relayed request cancels it"]
pub struct Relayed {
    stage: Stage,
    request: Request,
    owner: LocalArc<Owner>,
    timeouts: Option<Timeouts>,
    /// The new subject is not kept, which would cost each call an allocation. So the request cannot be sent again.
    is_renamed: bool,
}

#[allow(clippy::large_enum_variant, reason = "a box would cost each call an allocation")]
enum Stage {
    Modern(Pending),
    Legacy(Box<legacy::Relay>),
    /// The request was refused with this error, and the server's era is being detected again.
    Probing(Pin<Box<dyn Future<Output = Result<(), UpstreamError>> + Send>>, UpstreamError),
    Unsent(LinkError),
}

/// What a relayed request yields.
#[allow(clippy::large_enum_variant, reason = "a box would cost each call an allocation")]
pub(super) enum Yielded {
    /// A notification, unless it is not for the caller.
    Message(Option<Encoded>),
    End(Result<Answer, UpstreamError>),
}

impl Relayed {
    #[inline]
    pub(super) fn new(
        owner: &LocalArc<Owner>,
        request: Request,
        new_subject: Option<&str>,
        mirrors: &[Mirror],
        timeouts: Option<Timeouts>,
    ) -> Self {
        let wire = owner.wire();
        let stage = match wire.is_modern() {
            true => start(wire, &request, new_subject, mirrors, timeouts)
                .map_or_else(Stage::Unsent, Stage::Modern),
            false => Stage::Legacy(legacy::Relay::new(wire, &request, new_subject, timeouts)),
        };
        Self { stage, request, owner: owner.clone(), timeouts, is_renamed: new_subject.is_some() }
    }

    /// The caller's request.
    #[inline]
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// Waits for the result, and passes each notification before it to `on_message`.
    pub async fn finish(
        mut self,
        mut on_message: impl FnMut(Encoded) + Send,
    ) -> Result<Answer, UpstreamError> {
        loop {
            match poll_fn(|cx| self.poll_yielded(cx)).await {
                Yielded::Message(message) => message.into_iter().for_each(&mut on_message),
                Yielded::End(end) => return end,
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    #[inline]
    fn poll_yielded(&mut self, cx: &mut Context<'_>) -> Poll<Yielded> {
        let (wire, request) = (self.owner.wire(), &self.request);
        match &mut self.stage {
            Stage::Modern(pending) => Poll::Ready(match ready!(pending.poll_next(cx)) {
                Step::Message(frame) => Yielded::Message(rewrite::notification(&frame, request)),
                Step::End(Ok(answer)) => Yielded::End(screen(wire, request, answer)),
                Step::End(Err(error)) => return self.fail(cx, error),
            }),
            Stage::Probing(..) => self.poll_probing(cx),
            Stage::Legacy(relay) => relay.poll_next(cx, wire, request),
            Stage::Unsent(error) => Poll::Ready(Yielded::End(Err(error.clone().into()))),
        }
    }

    #[cold]
    fn fail(&mut self, cx: &mut Context<'_>, error: UpstreamError) -> Poll<Yielded> {
        let wire = self.owner.wire().clone();
        if !handshake::may_have_turned_legacy(&wire, &error) {
            return Poll::Ready(Yielded::End(Err(error)));
        }
        let (generation, is_modern) = (wire.legacy().generation(), wire.is_modern());
        let probing = async move { if is_modern { legacy::reopen(&wire, generation).await } else { Ok(()) } };
        self.stage = Stage::Probing(Box::pin(probing), error);
        self.poll_probing(cx)
    }

    #[cold]
    fn poll_probing(&mut self, cx: &mut Context<'_>) -> Poll<Yielded> {
        let Stage::Probing(probing, refusal) = &mut self.stage else {
            unreachable!("both callers set or match it")
        };
        let wire = self.owner.wire();
        let error = match ready!(probing.as_mut().poll(cx)) {
            Ok(()) if !wire.is_modern() && !self.is_renamed => {
                self.stage = Stage::Legacy(legacy::Relay::new(wire, &self.request, None, self.timeouts));
                return self.poll_yielded(cx);
            }
            Err(UpstreamError::Link(error)) if matches!(error.cause(), Cause::EraChanged) => {
                error.unsent().into()
            }
            _ => refusal.clone(),
        };
        self.stage = Stage::Unsent(Cause::Closed.into());
        Poll::Ready(Yielded::End(Err(error)))
    }
}

/// A failure of the link is logged, and leaves its detail out of the outcome.
impl Source for Relayed {
    #[inline]
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Event> {
        let yielded = ready!(self.poll_yielded(cx));
        let wire = self.owner.wire();
        match yielded {
            Yielded::End(end) => {
                let outcome = end
                    .map_err(|error| error.logged(Some(wire.options())))
                    .and_then(|answer| answer.into_reply(wire, &self.request));
                Poll::Ready(Event::Done(outcome))
            }
            Yielded::Message(Some(json)) if json.as_ref().len() <= wire.limits().max_message => {
                Poll::Ready(Event::Message(json))
            }
            // Other tasks get their turn, however many such messages the server sends.
            Yielded::Message(_) => {
                cx.waker().wake_by_ref();
                Poll::Pending
            }
        }
    }
}

impl From<Relayed> for Call {
    #[inline]
    fn from(relayed: Relayed) -> Self {
        Self::from_source(relayed)
    }
}

impl fmt::Debug for Relayed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Relayed").field("request", &self.request).finish_non_exhaustive()
    }
}

#[inline]
pub(super) fn start(
    wire: &Wire,
    request: &Request,
    new_subject: Option<&str>,
    mirrors: &[Mirror],
    timeouts: Option<Timeouts>,
) -> Result<Pending, LinkError> {
    let (view, revision) = (request.view(), wire.revision());
    let old_subject = view.routing_name().map(|subject| subject.decode());
    let routing = Routing {
        custom_method: view.method().is_none().then(|| view.method_name()),
        subject: old_subject.as_deref().map(|old| new_subject.unwrap_or(old)),
        arguments: view.params().arguments(),
        mirrors,
    };
    Pending::start(wire, (view.method(), revision), Some(request), routing, timeouts, |id| {
        rewrite::request(request, id, new_subject, revision, wire.options())
    })
}

/// The cases in which a 2026-07-28 result does not pass as it is.
#[inline]
pub(super) fn screen(wire: &Wire, request: &Request, answer: Answer) -> Result<Answer, UpstreamError> {
    if request.method() == Some(Method::Listen) {
        return Answer::made(|result| {
            rewrite::tag(result.copy_except(answer.json(), &["_meta"]), answer.json().get("_meta"), request);
        });
    }
    if !wire.options().roots && request.supports(Capability::Roots) && asks_for_roots(answer.json()) {
        return Err(
            Cause::Protocol("the server asked for roots, which were not declared to it".into()).into()
        );
    }
    screen_type(wire, request, answer)
}

/// A result of an unknown type must not pass for a complete one. An extension that both the caller and the server
/// declare may define it, unless that is one whose types are known.
#[inline]
pub(super) fn screen_type(wire: &Wire, request: &Request, answer: Answer) -> Result<Answer, UpstreamError> {
    let Some(kind) = answer.unknown_type() else { return Ok(answer) };
    let discovery = wire.discovery();
    let offered = discovery.json().get("capabilities").and_then(|all| all.get("extensions"));
    let declared = request.capabilities().get("extensions").filter(|_| !request.revision().is_legacy());
    let may_define = |name: &str| {
        ![Capability::TASKS_EXTENSION, APPS_EXTENSION].contains(&name)
            && offered.is_some_and(|offered| offered.get(name).is_some())
    };
    if declared.into_iter().flat_map(Json::members).any(|extension| may_define(&extension.key.decode())) {
        return Ok(answer);
    }
    let kind = RpcError::quote(&kind.text().map_or(kind.as_str().into(), |text| text.decode()));
    Err(Cause::UnknownResultType(kind).into())
}

/// Looks at repeated members too, since the caller's parser may take any of them.
fn asks_for_roots(result: Json<'_>) -> bool {
    let lists = result.members().filter(|member| member.key == "inputRequests");
    let mut members = lists.flat_map(|list| list.value.members()).flat_map(|wanted| wanted.value.members());
    members.any(|member| member.key == "method" && member.value.says(Method::ListRoots.name()))
}

const APPS_EXTENSION: &str = "io.modelcontextprotocol/ui";
