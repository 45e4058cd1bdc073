//! All the servers' offers as one table.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use mcpwire::RpcError;
use mcpwire_service::sync::Mutex;
use mcpwire_service::{Outcome, Request};

use super::naming::Naming;
use super::offers::{Offer, Offers};
use super::section::Section;
use crate::policy::Gate;
use crate::setup::Setup;
use crate::upstreams::{Kind, List, State};

/// One server's lists, kind by kind.
pub(super) type MemberLists = [Option<Arc<List>>; 4];
pub(super) type MemberOffers = [Option<Arc<Offers>>; 4];

/// The catalogues of one setup. Callers whose servers list the very same things get the same one.
pub(super) struct Catalogues {
    pub(super) setup: Arc<Setup>,
    /// By the addresses of the lists that each was made from, which it keeps alive.
    by_lists: Mutex<HashMap<Vec<usize>, Weak<Catalogue>>>,
    /// What was last made of each member's lists, which the next catalogue most likely has too. The second is for the
    /// member alone.
    last_offers: Mutex<Vec<[MemberOffers; 2]>>,
    /// Held while the warnings are worked out, so that older ones cannot replace newer.
    pattern_check: Mutex<PatternCheck>,
}

/// How far the policy's patterns have been compared with the servers' lists.
#[derive(Clone, Copy, PartialEq)]
enum PatternCheck {
    Due,
    /// With all the lists that there are so far.
    Current,
    /// With a list of every server.
    Final,
}

pub(super) struct Catalogue {
    lists: Vec<MemberLists>,
    offers: Vec<MemberOffers>,
    sections: [Section; 4],
}

/// Where an offer is in a catalogue.
#[derive(Clone, Copy)]
pub(super) struct Position(pub(super) Kind, usize);

impl Catalogues {
    pub(super) fn new(setup: Setup) -> Self {
        let last_offers = Mutex::new(vec![Default::default(); setup.members.len()]);
        Self {
            setup: Arc::new(setup),
            by_lists: Mutex::default(),
            last_offers,
            pattern_check: Mutex::new(PatternCheck::Due),
        }
    }

    /// `is_alone` says that there is one server, to be offered under its own names.
    pub(super) fn of(&self, lists: Vec<MemberLists>, is_alone: bool) -> Arc<Catalogue> {
        let address = |list: &Option<Arc<List>>| list.as_ref().map_or(0, |list| Arc::as_ptr(list).addr());
        let key: Vec<_> = lists.iter().flatten().map(address).chain([usize::from(is_alone)]).collect();
        let known = self.by_lists.lock().get(&key).and_then(Weak::upgrade);
        known.unwrap_or_else(|| {
            let members = lists.iter().zip(Naming::of(&lists, is_alone)).enumerate();
            let offers: Vec<_> =
                members.map(|(member, (lists, naming))| self.offers(member, lists, &naming)).collect();
            let sections = Kind::ALL.map(|kind| Section::new(&self.setup, kind, &offers));
            let catalogue = Arc::new(Catalogue { lists, offers, sections });
            catalogue.report_shadowed_tools(&self.setup);
            self.note_new_lists();
            let mut by_lists = self.by_lists.lock();
            by_lists.retain(|_, other| other.upgrade().is_some());
            by_lists.insert(key, Arc::downgrade(&catalogue));
            catalogue
        })
    }

    /// Who may use the rest depends on the tools, so a server offers nothing until those are known.
    fn offers(&self, index: usize, lists: &MemberLists, naming: &Naming) -> MemberOffers {
        let Some(tools) = &lists[Kind::Tools as usize] else { return MemberOffers::default() };
        let (setup, member, side) = (&self.setup, &self.setup.members[index], usize::from(naming.is_alone));
        let last = self.last_offers.lock()[index][side].clone();
        let kept = |kind: Kind, list| {
            last[kind as usize].clone().filter(|last| {
                Arc::ptr_eq(&last.list, list) && Arc::ptr_eq(&last.tools, tools) && last.naming == *naming
            })
        };
        let of_tools = kept(Kind::Tools, tools)
            .unwrap_or_else(|| Arc::new(Offers::of_tools(setup, member, naming.clone(), tools.clone())));
        let offers = Kind::ALL.map(|kind| {
            let list = lists[kind as usize].as_ref()?;
            let fresh = || Arc::new(of_tools.beside(setup, member, kind, list.clone()));
            Some(if kind == Kind::Tools { of_tools.clone() } else { kept(kind, list).unwrap_or_else(fresh) })
        });
        self.last_offers.lock()[index][side] = offers.clone();
        offers
    }

    fn note_new_lists(&self) {
        let mut check = self.pattern_check.lock();
        if *check == PatternCheck::Current {
            *check = PatternCheck::Due;
        }
    }

    /// Warns of the patterns that match nothing, once each server has given its lists, is down, is shut to all or
    /// needs a caller.
    pub(super) fn report_unmatched_patterns(&self) {
        let mut check = self.pattern_check.lock();
        if *check != PatternCheck::Due {
            return;
        }
        let setup = &self.setup;
        let is_listed: Vec<_> = self
            .last_offers
            .lock()
            .iter()
            .map(|sides| sides.iter().any(|offers| offers.iter().all(Option::is_some)))
            .collect();
        let (listed, unlisted): (Vec<_>, Vec<_>) =
            setup.members.iter().zip(is_listed).partition(|(_, is_listed)| *is_listed);
        for (member, _) in listed {
            for warning in member.config.policy.unmatched(false, &[]) {
                setup.report(format!("server {:?}: {warning}", member.name()));
            }
        }
        let (shut, unlisted): (Vec<_>, Vec<_>) =
            unlisted.into_iter().partition(|(member, _)| member.policy.shuts_out_everyone());
        let (personal, unlisted): (Vec<_>, Vec<_>) =
            unlisted.into_iter().partition(|(member, _)| member.is_personal());
        if unlisted.iter().all(|(member, _)| member.roster.state() == State::Down) {
            let excused: Vec<_> =
                personal.iter().chain(&unlisted).map(|(member, _)| &member.policy).collect();
            let among = match (unlisted.is_empty(), personal.is_empty(), shut.is_empty()) {
                (false, ..) => "among the servers that answer, ",
                (_, false, _) => "among the servers that can be listed without a caller, ",
                (.., false) => "among the servers that are open to anyone, ",
                _ => "",
            };
            let warnings = setup.settings.policy.unmatched(true, &excused);
            setup.report_unmatched(warnings.iter().map(|warning| format!("{among}{warning}")).collect());
            let has_all = unlisted.is_empty() && personal.is_empty();
            *check = if has_all { PatternCheck::Final } else { PatternCheck::Current };
        }
    }
}

impl Catalogue {
    /// The member and the offer for a name, or for a URI that is listed or fits a template.
    #[inline]
    pub(super) fn find(&self, kind: Kind, key: &str) -> Option<(usize, Position)> {
        let by_template = || {
            let templates = &self.sections[Kind::Templates as usize].entries;
            let fits = |offer: &Offer| offer.expands_to(key);
            Some(Position(Kind::Templates, templates.iter().position(|(_, offer)| fits(offer))?))
        };
        let position = match self.sections[kind as usize].by_key.get(key) {
            Some(&at) => Position(kind, at),
            None => (kind == Kind::Resources).then(by_template)??,
        };
        Some((self.sections[position.0 as usize].entries[position.1].0, position))
    }

    #[inline]
    pub(super) fn offer(&self, Position(kind, at): Position) -> &Arc<Offer> {
        &self.sections[kind as usize].entries[at].1
    }

    #[inline]
    pub(super) fn unlisted(&self, kind: Kind) -> &[usize] {
        &self.sections[kind as usize].unlisted
    }

    pub(super) fn gate(&self, member: usize) -> Option<&Gate> {
        Some(&self.offers[member][Kind::Tools as usize].as_ref()?.gate)
    }

    /// The one member that uses the scheme of `uri`, or else the one that has resources at all.
    pub(super) fn only_candidate(&self, uri: &str) -> Option<usize> {
        let scheme = |uri: &'_ str| uri.split_once(':').map(|(scheme, _)| scheme.to_ascii_lowercase());
        let wanted = scheme(uri);
        let listed = self.sections[Kind::Resources as usize..].iter().flat_map(|section| &section.entries);
        let mut members: Vec<_> =
            listed.filter(|(_, offer)| scheme(&offer.public) == wanted).map(|(member, _)| *member).collect();
        if members.is_empty() {
            members.extend(self.with_resources());
        }
        members.first().copied().filter(|first| members.iter().all(|member| member == first))
    }

    pub(super) fn list(&self, kind: Kind, request: &Request) -> Outcome {
        self.sections[kind as usize].list(kind, request)
    }

    /// The tools that an MCP App can mean by `name`. An app knows only its server's own names.
    pub(super) fn for_apps(&self, name: &str) -> impl Iterator<Item = (usize, Position)> {
        let tools = self.sections[Kind::Tools as usize].entries.iter().enumerate();
        let found = tools.filter(move |(_, (_, tool))| tool.is_for_apps && tool.own() == name);
        found.map(|(at, (member, _))| (*member, Position(Kind::Tools, at)))
    }

    /// Warns of each tool that only apps call, and that they cannot reach by its own name.
    fn report_shadowed_tools(&self, setup: &Setup) {
        let tools = &self.sections[Kind::Tools as usize];
        for (member, tool) in
            tools.entries.iter().filter(|(_, tool)| tool.is_hidden_from_models && tool.original.is_some())
        {
            if tools.by_key.contains_key(tool.own()) || self.for_apps(tool.own()).nth(1).is_some() {
                let (server, name) = (setup.members[*member].name(), RpcError::quote(tool.own()));
                setup.report(format!(
                    "server {server:?}: its app cannot call {name}, since another server has that name too"
                ));
            }
        }
    }

    pub(super) fn offers_of(&self, member: usize, kind: Kind) -> impl Iterator<Item = &Arc<Offer>> {
        let entries = self.sections[kind as usize].entries.iter();
        entries
            .filter(move |(other, offer)| *other == member && !offer.listing.is_empty())
            .map(|(_, offer)| offer)
    }

    /// The members that have resources, listed or not.
    pub(super) fn with_resources(&self) -> impl Iterator<Item = usize> {
        let has_resources = |member: &usize| {
            self.lists[*member][Kind::Resources as usize].as_ref().is_some_and(|list| list.offered)
        };
        (0..self.lists.len()).filter(has_resources)
    }
}
