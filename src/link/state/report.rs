//! What a link tells its owner.

use std::sync::Arc;

use bindery_api::status::RevisionHealth;

use super::{LinkState, Sources};
use crate::link::{Counts, ProviderState, TypeProblem};

/// All that a link has to say.
pub struct Report {
    pub provider: Arc<ProviderState>,
    /// A sweep has ended since the last change of what is wanted.
    pub settled: bool,
    /// Every list of that sweep succeeded, so the ledger holds every key. Polls may fail all the same.
    pub complete: bool,
    /// The sweep that a person last asked for has ended.
    pub request_handled: bool,
    pub type_problems: Vec<TypeProblem>,
    pub counts: Counts,
    pub delivery: Delivery,
}

/// How far a provider is with the revision that it was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    Sweeping,
    /// Not all of its objects could be looked at.
    Unseen,
    /// Each has been tried, and one is not applied.
    Incomplete,
    Applied(RevisionHealth),
}

impl Report {
    /// Whether waiting would not tell more.
    pub fn has_answered(&self) -> bool {
        self.settled || self.provider.failure().is_some()
    }
}

impl LinkState {
    pub fn report(&self) -> Report {
        let (settled, counts) = (self.sweeps.is_settled(), Counts::of(&self.ledger));
        let polls = self.polls.problem().map(|problem| TypeProblem::sync("", problem.clone()));
        Report {
            provider: self.provider.clone(),
            settled,
            complete: self.sweeps.is_complete(),
            request_handled: self.is_request_handled(),
            type_problems: self.type_problems().iter().cloned().chain(polls).filter(|_| settled).collect(),
            delivery: self.delivery(&counts),
            counts,
        }
    }

    fn delivery(&self, counts: &Counts) -> Delivery {
        let is_rendered = |resource| {
            self.types.iter().any(|it| it.id.sources == Sources::Rendered && it.id.resource == resource)
        };
        let unlisted = self.type_problems().iter().any(|problem| is_rendered(&*problem.resource));
        match counts.rendered.unwrap_or(RevisionHealth::Healthy) {
            _ if self.provider.failure().is_some() || self.polls.problem().is_some() => Delivery::Unseen,
            _ if !self.sweeps.is_idle() || !self.sweeps.is_settled() => Delivery::Sweeping,
            _ if unlisted || self.provider.swept != self.provider.given => Delivery::Unseen,
            RevisionHealth::Unknown => Delivery::Incomplete,
            health => Delivery::Applied(health),
        }
    }
}
