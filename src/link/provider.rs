//! What a link knows about its provider.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bindery_api::binding::{KubeconfigSecretRef, Provider};

use super::places::Places;
use crate::{
    cluster::Validity,
    decide::{Health, Wanted, rollout::Order},
    object::{Meta, Place, Problem, Result},
};

/// What a link's provider is, and how it fares. Other links read it to route objects.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProviderState {
    pub name: String,
    pub secret: KubeconfigSecretRef,
    /// The ID in the spec.
    pub declared: Option<String>,
    /// A selector found it, so its ID is not pinned.
    pub selected: bool,
    pub role: Role,
    pub id: Option<String>,
    /// The ID that last answered, although it may have been refused.
    pub answered: Option<String>,
    pub former_ids: Vec<String>,
    /// Unset until the first attempt has ended.
    pub connection: Option<Result<()>>,
    pub credentials: Option<Validity>,
    /// An outage does not change this.
    pub offers: BTreeMap<String, bool>,
    /// Whether a resource that `offers` lacks is known not to be offered.
    pub offers_are_complete: bool,
    /// Whether its bound copies have been listed since this process started.
    pub copies_listed: bool,
    pub unreached_orphans: bool,
    pub allowed: Arc<Places>,
    pub jobs: Jobs,
    /// The revision of the manifests that it is to have.
    pub given: Option<String>,
    /// The one that the last sweep went through, if the provider serves all its kinds.
    pub swept: Option<String>,
    /// What a roll-out has decided for it.
    pub order: Order,
    /// Why the last sweep could not go by that.
    pub obstacle: Option<Problem>,
}

/// The digests of the manifests that are created only once and have been, by their places.
pub type Jobs = BTreeMap<String, String>;

/// It follows the digest of one that was seen to fail.
const FAILED: &str = ":failed";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Active,
    /// It has left the spec. It serves what it has, and takes nothing new.
    Draining,
    /// It has no bound objects left. All else on it is unbound.
    Leaving,
}

pub enum ProviderEvent {
    /// The spec has this entry for it, or a selector has found it.
    InSpec {
        entry: Provider,
        selected: bool,
    },
    LeftSpec,
    Role(Role),
    Connection(Result<()>),
    Credentials(Option<Validity>),
    Answered(String),
    /// It is this cluster from now on, and takes over what is `known` about that.
    Pinned {
        id: String,
        replaces: bool,
        known: Box<ProviderState>,
    },
    Unpinned,
    Offers {
        offers: BTreeMap<String, bool>,
        complete: bool,
    },
    CopiesListed,
    Allowed(Places),
    /// The inventory has shrunk to these places.
    AllowedAtMost(Arc<Places>),
    /// An orphan was let go without its copy being reached.
    Unreached,
    JobRan {
        place: String,
        digest: String,
        failed: bool,
    },
    /// It was deleted before its end, and so has not run.
    JobAborted {
        place: String,
        digest: String,
    },
    Given(Option<String>),
    Swept {
        revision: Option<String>,
        obstacle: Option<Problem>,
    },
    Ordered(Order),
    /// The places of the Jobs that are still wanted.
    Jobs(BTreeSet<String>),
}

impl ProviderState {
    pub fn on(&mut self, event: ProviderEvent) {
        match event {
            ProviderEvent::InSpec { entry, selected } => {
                let Provider { name, kubeconfig_secret_ref, cluster_id } = entry;
                // What the old settings met must not be reported as the new ones' fate.
                if (&self.secret, &self.declared) != (&kubeconfig_secret_ref, &cluster_id) {
                    self.connection = None;
                }
                (self.name, self.secret, self.declared) = (name, kubeconfig_secret_ref, cluster_id);
                (self.selected, self.role) = (selected, Role::Active);
            }
            ProviderEvent::LeftSpec => {
                // Its entry is gone, and with it an ID that may stand in for kube-system.
                self.declared.clone_from(&self.id);
                if self.role == Role::Active {
                    self.role = Role::Draining;
                }
            }
            ProviderEvent::Role(role) => self.role = role,
            ProviderEvent::Connection(outcome) => self.connection = Some(outcome),
            ProviderEvent::Credentials(validity) => self.credentials = validity,
            ProviderEvent::Answered(id) => self.answered = Some(id),
            ProviderEvent::Pinned { id, replaces, known } => {
                let former = self.id.replace(id.clone());
                if former.is_some() || known.id.is_some() {
                    self.allowed = known.allowed;
                }
                self.former_ids.extend(former.filter(|_| replaces).into_iter().chain(known.former_ids));
                self.former_ids.retain(|former| *former != id);
                self.offers.extend(known.offers);
                (self.given, self.swept, self.order) = (known.given, None, known.order);
                (self.jobs, self.unreached_orphans) = (known.jobs, known.unreached_orphans);
            }
            ProviderEvent::Unpinned => {
                let Self { name, secret, declared, selected, .. } = std::mem::take(self);
                *self = Self { name, secret, declared, selected, ..Self::default() };
            }
            ProviderEvent::Offers { offers, complete } => {
                self.offers.extend(offers);
                self.offers_are_complete = complete;
            }
            ProviderEvent::CopiesListed => self.copies_listed = true,
            ProviderEvent::Allowed(places) if places == Places::default() => {}
            ProviderEvent::Allowed(places) => Arc::make_mut(&mut self.allowed).extend(places),
            ProviderEvent::AllowedAtMost(bounds) => Arc::make_mut(&mut self.allowed).keep_within(&bounds),
            ProviderEvent::Unreached => self.unreached_orphans = true,
            ProviderEvent::JobRan { place, digest, failed } => {
                self.jobs.insert(place, digest + if failed { FAILED } else { "" });
            }
            ProviderEvent::JobAborted { place, digest } => {
                self.jobs.retain(|at, ran| (at, &*ran) != (&place, &digest));
            }
            ProviderEvent::Given(revision) => self.given = revision,
            ProviderEvent::Swept { revision, obstacle } => (self.swept, self.obstacle) = (revision, obstacle),
            ProviderEvent::Ordered(order) => {
                self.obstacle.take_if(|_| order.revision != self.order.revision);
                self.order = order;
            }
            ProviderEvent::Jobs(wanted) => self.jobs.retain(|place, _| wanted.contains(place)),
        }
    }

    /// How an object fared, if it is created only once and has been. One whose end nobody saw counts as done.
    pub fn earlier_run(&self, place: &Place, wanted: &Wanted) -> Option<Health> {
        let record = wanted.once.then(|| self.jobs.get(&place.to_string()))??;
        match record.strip_prefix(&wanted.digest)? {
            FAILED => Some(Health::Failed(
                "JobFailed: it failed, and its TTL has removed it; change it to run it again".into(),
            )),
            _ => Some(Health::Ready),
        }
    }

    /// Whether every object has the same route with either.
    pub fn routes_like(&self, other: &Self) -> bool {
        let unrelated = |state: &Self| Self {
            allowed: Arc::default(),
            jobs: BTreeMap::new(),
            given: None,
            swept: None,
            order: Order::default(),
            obstacle: None,
            credentials: None,
            ..state.clone()
        };
        unrelated(self) == unrelated(other)
    }

    pub fn is_connected(&self) -> bool {
        self.connection == Some(Ok(()))
    }

    pub fn failure(&self) -> Option<&Problem> {
        self.connection.as_ref()?.as_ref().err()
    }

    pub fn offers(&self, resource: &str) -> Option<bool> {
        self.offers.get(resource).copied().or(self.offers_are_complete.then_some(false))
    }

    /// Whether objects that are placed on this ID belong here.
    pub fn stands_for(&self, id: &str) -> bool {
        self.id.as_deref() == Some(id) || self.former_ids.iter().any(|former| former == id)
    }

    /// Whether a claim has imported this object from here.
    pub fn is_origin_of(&self, object: &Meta) -> bool {
        let marker = object.copy_marker().filter(|marker| Place::from(&marker.copy) == object.place());
        marker.and_then(|marker| marker.provider).is_some_and(|id| self.stands_for(&id))
    }

    pub fn is_called(&self, name_or_id: &str) -> bool {
        self.name == name_or_id || self.stands_for(name_or_id) || self.declared.as_deref() == Some(name_or_id)
    }
}
