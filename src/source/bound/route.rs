//! Which provider an object lives on. This is pure, and an outage never changes its answer.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use bindery_api::{
    Reason,
    markers::{self, CLUSTER_ID, Owner},
};

use crate::{
    link::{ProviderState, Role},
    object::{Meta, Problem, problem},
    source::{ResolvedSpec, Rival},
};

pub struct Peer {
    pub provider: Arc<ProviderState>,
    /// Its ledger knows a copy of the object.
    pub holds_copy: bool,
    /// This process has itself synced that copy.
    pub vouches: bool,
    /// It has allowed us objects of this resource and namespace.
    pub was_allowed: bool,
}

pub struct Question<'a> {
    pub resolved: &'a ResolvedSpec,
    pub owner: &'a Owner,
    pub resource: &'a str,
    pub object: &'a Meta,
    /// The Binding takes new objects from its namespace.
    pub admitted: bool,
    /// The object is older than this process's knowledge of the Binding.
    pub predates_us: bool,
    /// The Binding that has marked the object no longer exists.
    pub abandoned: bool,
    pub peers: &'a [Peer],
}

/// Providers go by their index among the peers.
#[derive(Debug, PartialEq)]
pub enum Route {
    /// It has a place there, by its marks or by its copy.
    Stays(usize),
    Goes(usize),
    /// It goes there once the other providers are known to have no copy of it.
    Waits(usize, Problem),
    Nowhere(Problem),
    /// Another consumer or Binding has it, so it must not be written to.
    Taken(Problem),
    NotOurs,
}

impl Question<'_> {
    pub fn route(&self) -> Route {
        // A mirror, also a released one, would take over its own original, and delete it in the end.
        if self.object.is_from_provider() {
            return Route::NotOurs;
        }
        let marked_by =
            self.object.annotation(markers::BINDING).and_then(Owner::parse).filter(|_| !self.abandoned);
        if let Some(other) = marked_by.as_ref().filter(|other| *other != self.owner) {
            return self.marked_by_another(other);
        }
        let placed_on =
            self.object.label(markers::PLACED_ON).filter(|_| self.admitted || marked_by.is_some());
        let labelled = placed_on.and_then(|id| self.find(|peer| peer.provider.stands_for(id)));
        // A label can be edited or wiped, and a provider can forge a copy. What we have synced is certain.
        let has_copy = |peer: &Peer| peer.holds_copy && self.may_have_lived_on(&peer.provider);
        let found = || self.find(|peer| placed_on.is_none() && has_copy(peer));
        if let Some(index) = self.find(|peer| peer.vouches).or(labelled).or_else(found) {
            return Route::Stays(index);
        }
        if let Some(id) = placed_on {
            return self
                .unknown(&format!("it is placed on cluster {id}"), "add that cluster to the Binding again");
        }
        if !self.admitted || self.object.deleting() && !self.object.has_finalizer(markers::SYNC_FINALIZER) {
            return Route::NotOurs;
        }
        match self.yield_to_rivals().unwrap_or_else(|| self.choose()) {
            Route::Goes(index) => self
                .may_have_copy(index)
                .map_or(Route::Goes(index), |other| Route::Waits(index, unheard(other))),
            route => route,
        }
    }

    /// What to report about an object that has a place, if it names another.
    pub fn placement_changed(&self, index: usize) -> Option<Problem> {
        let (named, home) = (self.named()?, &self.peers.get(index)?.provider);
        // A name that no provider has any more is what a rename leaves behind.
        let elsewhere = !home.is_called(named) && self.find(|peer| peer.provider.is_called(named)).is_some();
        let message = format!(
            "it names provider {named}, but its copy is on {} and does not move; restore {CLUSTER_ID}, or delete it and create it anew",
            home.name
        );
        elsewhere.then(|| Problem::new(Reason::PlacementChanged, message))
    }

    fn named(&self) -> Option<&str> {
        self.object.annotation(CLUSTER_ID).map(str::trim).filter(|name| !name.is_empty())
    }

    fn find(&self, wanted: impl Fn(&Peer) -> bool) -> Option<usize> {
        self.peers.iter().position(wanted)
    }

    fn active(&self, name: &str) -> Option<usize> {
        self.find(|peer| peer.provider.role == Role::Active && peer.provider.is_called(name))
    }

    fn lacks_named_provider(&self) -> bool {
        self.named().is_some_and(|name| self.active(name).is_none())
    }

    fn marked_by_another(&self, other: &Owner) -> Route {
        if !self.admitted {
            Route::NotOurs
        } else if other.consumer != self.owner.consumer {
            let message = format!(
                "it was placed by consumer {0}; if this cluster takes that one's place, run the controller with --consumer-id={0}",
                other.consumer
            );
            Route::Taken(Problem::new(Reason::ConsumerChanged, message))
        } else if self.lacks_named_provider() {
            Route::NotOurs
        } else {
            overlap(&other.binding())
        }
    }

    fn yield_to_rivals(&self) -> Option<Route> {
        let namespace = &self.object.namespace;
        let covers = |rival: &&Rival| {
            rival.resources.contains(self.resource)
                && (namespace.is_empty() || rival.namespaces.contains(namespace))
        };
        let rivals = self.resolved.rivals.iter().filter(covers);
        let has_named = |rival: &&Rival| self.named().is_some_and(|name| rival.providers.contains(name));
        if self.lacks_named_provider() && rivals.clone().any(|rival| has_named(&rival)) {
            return Some(Route::NotOurs);
        }
        let we_have_named = self.named().is_some() && !self.lacks_named_provider();
        let mut stronger = rivals.filter(|rival| rival.older && (!we_have_named || has_named(rival)));
        stronger.next().map(|rival| overlap(&rival.binding))
    }

    fn choose(&self) -> Route {
        if let Some(name) = self.named() {
            let unknown =
                || self.unknown(&format!("it names provider {name}"), &format!("correct {CLUSTER_ID}"));
            return self.active(name).map_or_else(unknown, Route::Goes);
        }
        let offer =
            |index: &usize| self.peers.get(*index).and_then(|peer| peer.provider.offers(self.resource));
        if let Some(name) = &self.resolved.spec.default_provider {
            match self.active(name) {
                None => return self.unknown(&format!("defaultProvider is {name}"), "correct it"),
                Some(index) if offer(&index) != Some(false) => return Route::Goes(index),
                Some(_) => {}
            }
        }
        let active = self.peers.iter().enumerate().filter(|(_, peer)| peer.provider.role == Role::Active);
        let possible: Vec<_> = active.filter(|(index, _)| offer(index) != Some(false)).collect();
        let about_to_answer =
            |(index, peer): &(usize, &Peer)| offer(index).is_none() && peer.provider.failure().is_none();
        let unoffered = || problem!(ResourceNotFound, "no provider offers its resource; add one that does");
        match &possible[..] {
            [] => Route::Nowhere(unoffered()),
            [(index, _)] => Route::Goes(*index),
            several if several.iter().filter(|peer| !about_to_answer(peer)).count() < 2 => waiting(),
            several => {
                let names: Vec<_> =
                    several.iter().take(5).map(|(_, peer)| peer.provider.name.as_str()).collect();
                let message = format!(
                    "it could go to {}; annotate it with {CLUSTER_ID}, or set defaultProvider",
                    names.join(" or ")
                );
                Route::Nowhere(Problem::new(Reason::AmbiguousProvider, message))
            }
        }
    }

    fn unknown(&self, what: &str, advice: &str) -> Route {
        if self.find(|peer| peer.provider.id.is_none() && peer.provider.connection.is_none()).is_some() {
            return waiting();
        }
        let message = format!("{what}, which is not among the Binding's providers, or is draining; {advice}");
        Route::Nowhere(Problem::new(Reason::UnknownProvider, message))
    }

    /// Whether a copy that a provider claims to have may be believed, for an object that has no marks.
    fn may_have_lived_on(&self, provider: &ProviderState) -> bool {
        self.predates_us
            && (self.object.has_our_status()
                || self.object.annotation(markers::BINDING).is_some()
                || self.named().is_none_or(|name| provider.is_called(name)))
    }

    /// `kubectl replace` wipes our marks. If that happened before we started, only a list shows the copy.
    fn may_have_copy(&self, target: usize) -> Option<&ProviderState> {
        let others =
            self.peers.iter().enumerate().filter(|(index, _)| *index != target).map(|(_, peer)| peer);
        let mut possible = others
            .filter(|peer| peer.was_allowed || peer.provider.is_connected())
            .map(|peer| &*peer.provider);
        possible.find(|other| other.id.is_some() && !other.copies_listed && self.may_have_lived_on(other))
    }
}

/// Why an object waits for a provider that may have its copy.
pub fn unheard(provider: &ProviderState) -> Problem {
    let name = &provider.name;
    if provider.failure().is_none() {
        return problem!(Progressing, "it waits until {name} is known to have no copy of it");
    }
    let message = format!(
        "it may already have a copy on {name}, which cannot be reached, and waits for it. If the object is new, \
         annotate it with {CLUSTER_ID} and its provider. If {name} is gone for good, take it out of the Binding \
         and delete its Secret"
    );
    Problem::new(Reason::AmbiguousProvider, message)
}

fn waiting() -> Route {
    Route::Nowhere(problem!(Progressing, "it waits for every provider to answer"))
}

fn overlap(binding: &str) -> Route {
    Route::Taken(problem!(
        Overlap,
        "Binding {binding} covers it too, and already owns it; change one of the two Bindings"
    ))
}

/// The provider that an object is on or would go to, as far as a Binding's stored status tells.
pub fn likely_provider(
    resolved: &ResolvedSpec,
    owner: &Owner,
    resource: &str,
    object: &Meta,
    providers: &[Arc<ProviderState>],
) -> Option<usize> {
    let peer = |provider: &Arc<ProviderState>| Peer {
        provider: provider.clone(),
        holds_copy: false,
        vouches: false,
        was_allowed: false,
    };
    let peers: Vec<_> = providers.iter().map(peer).collect();
    let question = Question {
        resolved,
        owner,
        resource,
        object,
        admitted: true,
        predates_us: false,
        abandoned: false,
        peers: &peers,
    };
    match question.route() {
        Route::Stays(index) | Route::Goes(index) => Some(index),
        _ => None,
    }
}
