//! The path of a tool call, a prompt, a read, or a request whose method MCP does not define.
//!
//! Its steps are the methods of [`Relay`], in order: route, admit, clear, record, send and finish. Each calls the
//! next, unless it has to [wait](Wait) for something, after which the call goes on with that same next step.
//! A call that waits for nothing costs one allocation here, in which its `Relay` is the [`Source`] of its reply.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use mcpwire::wire::protocol::Ending;
use mcpwire::{Capability, RpcError};
use mcpwire_service::{Call, Event, Outcome, Request, Source};

use super::approval::{self, Clearance};
use super::refusal::{DENIED, Refusal, unknown};
use super::state::{Admission, Relay, Stage};
use super::{checks, foreign, jobs, pages, pseudonym, questions, tasks};
use crate::catalogue::{JobRole, Offer, Route, Router};
use crate::policy::{Objection, Verdict};
use crate::replicas::Hooked;
use crate::status::Status;
use crate::upstreams::{Kind, Unavailable};

/// Why a call has not been sent.
enum Halt {
    Refused(Refusal),
    Wait(Wait),
}

/// What a call lacks.
enum Wait {
    /// The lists that could have its name.
    Lists,
    /// A check of its arguments that is too slow for a runtime thread.
    Check(Route, Arc<Offer>),
    /// A running server.
    Channel(Route),
}

#[inline]
pub(crate) fn relay(router: &Arc<Router>, request: &Request, hooked: Hooked) -> Call {
    let mut relay = Relay::new(router, request, hooked);
    match relay.route() {
        Ok(()) => Call::from_source(relay),
        Err(Halt::Refused(refusal)) => Call::ready(relay.refuse(refusal)),
        Err(Halt::Wait(wait)) => relay.defer(wait, router.clone()),
    }
}

/// Counts and logs a call that did not get past the hook.
pub(crate) fn refuse(router: &Router, request: &Request, refusal: Refusal) -> Call {
    Call::ready(Relay::new(router, request, Hooked::default()).refuse(refusal))
}

impl Relay {
    #[inline]
    fn route(&mut self) -> Result<(), Halt> {
        if self.method.is_none() {
            self.route = self.routes.sole();
            foreign::route(&self.routes, self.stage.request())?;
            return Err(Halt::Wait(Wait::Lists));
        }
        let kind = self.kind();
        let Some(known) = self.key().map(|key| self.routes.find_known(kind, &key)) else {
            let error = RpcError::invalid_params(format!("{} must be a string", kind.key()));
            return Err(Refusal::invalid("the request names nothing", error).into());
        };
        self.admit(known.ok_or(Halt::Wait(Wait::Lists))?)
    }

    /// Applies the policy, and checks the arguments wherever something is decided by them.
    #[inline]
    fn admit(&mut self, route: Route) -> Result<(), Halt> {
        self.route = Some(route);
        let (routes, request) = (&self.routes, self.stage.request());
        let Some(offer) = routes.exact_offer(route) else {
            return match routes.may_read(route, &self.key().unwrap_or_default()) {
                Verdict::Deny => Err(self.objection(Objection::Hidden).into()),
                verdict => self.clear(route, verdict),
            };
        };
        let verdict =
            match offer.access.judge(request.principal(), checks::arguments(request), QUICK_TO_MATCH) {
                Ok(verdict) => verdict,
                Err(Objection::TooLong) => return Err(Halt::Wait(Wait::Check(route, offer.clone()))),
                Err(objection) => return Err(self.objection(objection).into()),
            };
        if self.must_check(route, verdict) {
            if !offer.is_quick_to_check(checks::arguments(request)) {
                return Err(Halt::Wait(Wait::Check(route, offer.clone())));
            }
            checks::check(offer, request)?;
        }
        self.clear(route, verdict)
    }

    /// Whether an approval, a hook or a schema goes by the arguments, so that their keys must be unambiguous.
    #[inline]
    fn must_check(&self, route: Route, verdict: Verdict) -> bool {
        let is_read = verdict == Verdict::Ask
            || self.hooked.was_inspected
            || self.routes.member(route).policy.validates();
        is_read && self.kind().is_prefixed()
    }

    /// Gets the user's approval, a slot and a channel.
    #[inline]
    fn clear(&mut self, route: Route, verdict: Verdict) -> Result<(), Halt> {
        let (routes, request) = (&*self.routes, self.stage.request());
        let (member, target) = (routes.member(route), routes.target(route));
        if let Some(offer) = routes.offer(route).filter(|_| self.hooked.rerouted.is_none()) {
            let checked = request.check_mirrors(&offer.mirrors);
            checked.map_err(|error| Refusal::invalid("the headers do not match the arguments", error))?;
        }
        if routes.setup.audit.as_ref().is_some_and(|audit| audit.writer.fault().is_some()) {
            return Err(Refusal::unrecorded(request).into());
        }
        if verdict == Verdict::Ask || request.params().request_state().is_some() {
            let key = self.key().unwrap_or_default().into_owned();
            self.clearance =
                approval::clear(request, (self.kind(), &key), verdict, &routes.setup.lasting.sealer.load())?;
        }
        let job_role = routes.offer(route).and_then(|offer| offer.job_role);
        if job_role == Some(JobRole::PerCaller) {
            let named = pseudonym::name(self.clearance.request.as_deref().unwrap_or(request));
            self.clearance.request =
                named.map_err(Refusal::unwritable)?.map(Box::new).or(self.clearance.request.take());
        }

        // A parked call is running already, so neither a limit nor a reload may turn its answer away.
        let parked = self.clearance.request.as_ref().and_then(|retry| member.pool.holder(retry));
        self.has_slot = true;
        if let (Err(limit), None) =
            (member.capacity.enter(&target.share, member.config.max_concurrent), &parked)
        {
            return Err(Refusal::busy(request, member, limit).into());
        }
        let job = || (job_role == Some(JobRole::Follows)).then(|| jobs::holder(routes, route, request))?;
        let question = || self.clearance.request.as_ref().and_then(|_| questions::holder(routes, request));
        let ticket = || Some(Admission::Ticket(target.view.channel.as_ref()?.enter()?));
        self.admission = parked.or_else(question).or_else(job).map(Admission::Lease).or_else(ticket);
        if self.admission.is_none() {
            return Err(Halt::Wait(Wait::Channel(route)));
        }
        request.principal().inspect(|principal| target.view.note_credential(principal));
        self.record(route)
    }

    /// Has the audit log say that the call runs, before it does. The call is then sent when it is polled.
    #[inline]
    fn record(&mut self, route: Route) -> Result<(), Halt> {
        let Some((audit, entry)) = self.routes.setup.audit.as_ref().zip(self.new_audit_entry()) else {
            self.send(route);
            return Ok(());
        };
        let request = self.stage.request();
        self.commit = Some(audit.start(&entry, request).ok_or_else(|| Refusal::unrecorded(request))?);
        self.audit_entry = Some(entry);
        Ok(())
    }

    #[inline]
    fn send(&mut self, route: Route) {
        let Stage::Unsent(request) = std::mem::replace(&mut self.stage, Stage::Moving) else {
            unreachable!("a call is sent once");
        };
        let (channel, offer) = (self.channel(route), self.routes.offer(route));
        let subject = offer.and_then(|offer| offer.original.as_deref()).or(self.hooked.rerouted.as_deref());
        let mirrors = offer.map_or(&[][..], |offer| &offer.mirrors);
        self.stage = match (channel.upstream(), self.clearance.request.as_deref()) {
            (Some(upstream), None) => {
                Stage::Relayed(upstream.send_owned(request, subject, mirrors, channel.timeouts()))
            }
            (_, rewritten) => {
                let call = channel.send(rewritten.unwrap_or(&request), subject, mirrors);
                Stage::Called(request, call)
            }
        };
    }

    #[inline]
    fn poll_reply(&mut self, route: Route, cx: &mut Context<'_>) -> Poll<Event> {
        if let Some(commit) = &self.commit {
            let is_recorded = ready!(commit.poll_written(cx));
            self.commit = None;
            if !is_recorded {
                return Poll::Ready(Event::Done(self.refuse(Refusal::unrecorded(self.stage.request()))));
            }
            self.send(route);
        }
        let event = ready!(match &mut self.stage {
            Stage::Relayed(relayed) => relayed.poll_next(cx),
            Stage::Called(_, call) => call.poll_next(cx),
            Stage::Unsent(_) | Stage::Moving => unreachable!("a call that waits for no write has been sent"),
        });
        Poll::Ready(match event {
            Event::Done(outcome) => Event::Done(self.finish(route, outcome)),
            message => message,
        })
    }

    #[inline]
    fn finish(&mut self, route: Route, outcome: Outcome) -> Outcome {
        let (routes, request, channel) = (&*self.routes, self.stage.request(), self.channel(route));
        if self.clearance.request.is_some() && outcome.is_ok() {
            questions::close(routes, request);
        }
        let mut status = Status::Error;
        let outcome = outcome.and_then(|reply| {
            status = match reply.ending() {
                // The driver turns it into an error.
                Ending::Task if !request.supports(Capability::Tasks) => Status::Error,
                ending => ending.into(),
            };
            match (status, routes.offer(route).and_then(|offer| offer.job_role)) {
                (Status::InputRequired, _) => {
                    return questions::hand_out(
                        routes,
                        route,
                        channel,
                        (request, self.clearance.approved),
                        &reply,
                    );
                }
                (Status::Task, _) => return tasks::hand_out(routes, route, channel, request, &reply),
                (_, Some(role)) => jobs::note(routes, route, channel, (request, role), &reply),
                (_, None) => {}
            }
            match self.kind() {
                Kind::Resources => return Ok(pages::with_public_uri(routes.offer(route), reply)),
                _ if routes.follows_links => routes.setup.lasting.links.note(
                    || routes.identity.owner(),
                    routes.member(route).name(),
                    &reply,
                ),
                _ => {}
            }
            Ok(reply)
        });
        self.status = Some(status);
        outcome.inspect_err(|error| self.note_error(route, error))
    }

    fn refuse(&mut self, mut refusal: Refusal) -> Outcome {
        self.note_refusal(&mut refusal);
        refusal.outcome
    }

    #[cold]
    fn objection(&self, objection: Objection) -> Refusal {
        Refusal::objection(self.stage.request(), (self.kind(), &self.key().unwrap_or_default()), objection)
    }

    #[cold]
    fn defer(mut self, mut wait: Wait, router: Arc<Router>) -> Call {
        Call::streaming(|emitter| async move {
            loop {
                match self.resume(wait, &router).await {
                    Ok(()) => return Call::from_source(self).forward(&emitter).await,
                    Err(Halt::Refused(refusal)) => return self.refuse(refusal),
                    Err(Halt::Wait(next)) => wait = next,
                }
            }
        })
    }

    async fn resume(&mut self, wait: Wait, router: &Router) -> Result<(), Halt> {
        let (routes, request) = (self.routes.clone(), self.stage.request().clone());
        match wait {
            Wait::Lists if self.method.is_none() => {
                self.routes = router
                    .settle(routes, Kind::Tools, |_| true, |routes| foreign::gate(routes).is_some())
                    .await;
                self.route = self.routes.sole();
                self.clear(foreign::admit(&self.routes, &request)?, Verdict::Allow)
            }
            Wait::Lists => {
                let (kind, key) = (self.kind(), self.key().unwrap_or_default().into_owned());
                self.routes = router.search(routes, kind, &key).await;
                match self.routes.find(kind, &key) {
                    Some(route) => self.admit(route),
                    None => Err(self.absent(&key).into()),
                }
            }
            Wait::Check(route, offer) => {
                let share = &routes.target(route).share;
                let (judged, sent) = (offer.clone(), request.clone());
                let judge =
                    move || judged.access.judge(sent.principal(), checks::arguments(&sent), usize::MAX);
                let verdict = match offer.access.judge(
                    request.principal(),
                    checks::arguments(&request),
                    QUICK_TO_MATCH,
                ) {
                    Err(Objection::TooLong) => checks::on_thread(&request, share, judge).await?,
                    judged => judged,
                };
                let verdict = verdict.map_err(|objection| self.objection(objection))?;
                if self.must_check(route, verdict) {
                    let sent = request.clone();
                    checks::on_thread(&request, share, move || checks::check(&offer, &sent)).await??;
                }
                self.clear(route, verdict)
            }
            Wait::Channel(route) => match routes.lease(route, &request).await {
                Ok(lease) => {
                    self.admission = Some(Admission::Lease(lease));
                    self.record(route)
                }
                // A reload has replaced the server meanwhile, and the call begins again under the new config.
                Err(Unavailable::Stopped) if !Arc::ptr_eq(&router.setup(), &routes.setup) => {
                    self.release();
                    (self.route, self.clearance) = (None, Clearance::default());
                    self.routes = router.current(routes);
                    self.route()
                }
                Err(why) => Err(Refusal::unavailable(&request, routes.member(route), why).into()),
            },
        }
    }

    /// The answer for a name that no server has listed, of those that the caller may reach.
    fn absent(&mut self, key: &str) -> Refusal {
        let (kind, request) = (self.kind(), self.stage.request());
        if let Some((route, why)) = self.routes.obstacle(kind, key) {
            self.route = Some(route);
            return Refusal::unavailable(request, self.routes.member(route), why);
        }
        if let (Kind::Tools, names @ [_, ..]) = (kind, &self.routes.namesakes(key)[..]) {
            let text = format!(
                "Unknown tool: {}. Several servers with apps have that name, so call one of {names:?}, or connect to one \
                 server at /mcp/NAME",
                RpcError::quote(key)
            );
            return Refusal::invalid("several servers offer it", RpcError::invalid_params(text));
        }
        let mut candidates =
            self.routes.setup.members.iter().filter(|member| self.routes.may_have(member, kind, key));
        match candidates.any(|member| member.policy.shuts_out(request.principal())) {
            true => Refusal::error(Status::Denied, DENIED, unknown(kind, key)),
            false => Refusal::invalid("no server offers it", unknown(kind, key)),
        }
    }
}

impl Source for Relay {
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Event> {
        self.is_being_polled = true;
        let polled = self.poll_reply(self.route.expect("a call is polled once it has been cleared"), cx);
        self.is_being_polled = false;
        polled
    }
}

impl From<Refusal> for Halt {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

/// The longest argument that a rule's `where` is matched against on a runtime thread.
const QUICK_TO_MATCH: usize = 16 << 10;
