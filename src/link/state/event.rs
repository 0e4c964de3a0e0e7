//! What a link's state is told, and what it has its task do.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bindery_api::Reason;
use k8s_openapi::api::core;
use tokio::time::Instant;

use crate::{
    cluster::ListQuery,
    decide::{End, Facts, Key, Ownership, Reference, TypeId, Verdict},
    link::{
        extent::Extent,
        ledger::{Entry, Outcome, Tombstone, Work},
        places::Places,
        provider::ProviderEvent,
        synced_type::{SyncedType, TypeProblem},
    },
    object::{Meta, Problem, Version},
};

/// The tick of the ledger at which a sweep began.
pub type SweepId = u64;

pub enum Event {
    /// Time has passed.
    Tick,

    // From the owner.
    /// The spec is out of date. Nothing new is started, and all of it is swept once there is another.
    Pause,
    /// Without a pace, the link does nothing but the sweeps that are requested.
    Serve(Option<Pace>),
    /// What is wanted here has changed. The link is not settled until that has been swept.
    Changed(Extent),
    /// Asks for a sweep that is expected to change nothing. Status does not wait for it.
    Check(Extent),
    /// A person asks for a sweep.
    Requested,
    CredentialsChanged,
    Provider(ProviderEvent),
    /// What these keys wait for may have happened.
    Retry(WaitingFor),
    /// This key has been routed here.
    Expect(Key),

    // From the watches of either cluster.
    SourceChanged(Key, Meta),
    SourceLeft(Key, Option<Tombstone>),
    CopyChanged(Key, Version),
    CopyLeft(Key),
    /// If only its status has changed, and that has to come down, the key is lent.
    CopyObserved {
        key: Key,
        facts: Facts,
        may_relay: bool,
    },
    /// Has a key reconciled from live reads.
    Recheck(Key),
    /// An object that others may refer to has come or gone.
    ReferentChanged(Key),

    // From passes, about one key.
    /// A sweep's list shows the copy just as the ledger has it.
    CopyListed(Key, SweepId),
    /// The key is lent, unless something has happened to it since the sweep began.
    Visit(Work, SweepId),
    /// The key is lent, unless somebody else has it.
    Claim(Key),
    Refers(Key, Vec<Reference>, Holder),
    /// There is no outcome if its reconcile was cancelled.
    Returned(Key, Option<Outcome>, Holder),

    // From passes, about themselves.
    /// These types are in the stored inventory. With `whole`, there are no others.
    Opened {
        sweep: SweepId,
        types: Vec<Arc<SyncedType>>,
        writable: Arc<Places>,
        whole: bool,
    },
    /// A list can be watched from here.
    Listed(SweepId, Arc<Watched>, String),
    /// There is no result if it could not connect.
    Swept(SweepId, Option<Swept>),
    KeyedPassConnected(bool),
    Advanced(Arc<Watched>, String),
    /// This is not watched again until a sweep asks for it.
    Refused(Arc<Watched>),
    /// A poll is known by when it began. If a watch is named, only that has ended, and has lost its cursor.
    PollFailed(Instant, Problem, Option<Arc<Watched>>),
    /// All of a poll's watches have lasted for a while.
    PollWorks(Instant),
    PollEnded(Instant),
    /// The provider's resourceVersions have gone back, as after a restore of its etcd.
    Rewound,
}

pub enum Command {
    Sweep(SweepId, Extent),
    CancelSweep,
    /// Start a keyed pass.
    Connect,
    /// Reconcile a key in that pass.
    Reconcile(Arc<SyncedType>, Work),
    /// End that pass. Its keys finish by themselves.
    Disconnect,
    Poll(Poll),
    CancelPolls,
    /// Hand a key to the sender of the event.
    Lend(Work),
    /// Where objects go may have changed.
    Reroute,
    /// There is news for the owner's status.
    Report,
    /// And it should not wait.
    ReportNow,
}

/// Watches on one fresh client, each from its cursor.
pub struct Poll {
    pub watches: Vec<(Arc<Watched>, String)>,
    pub began: Instant,
    pub end: Instant,
    /// Whether the cursors are old enough for the provider to have been restored since.
    pub aged: bool,
    /// Whether earlier polls have failed.
    pub on_trial: bool,
}

#[derive(Clone, Copy)]
pub struct Pace {
    pub interval: Duration,
    pub poll_window: Duration,
}

/// Who has a key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    KeyedPass,
    /// It comes by every other key too.
    FullSweep,
    Other,
}

#[derive(Clone)]
pub enum WaitingFor {
    Route,
    Claim,
    /// For copies that these Bindings have.
    Handover(BTreeSet<String>),
}

impl WaitingFor {
    pub(super) fn includes(&self, entry: &Entry) -> bool {
        match (self, &entry.verdict, entry.copy.as_ref().map(|copy| &copy.ownership)) {
            (Self::Route, Verdict::Trouble(problem), _) => {
                [Reason::Progressing, Reason::AmbiguousProvider, Reason::UnknownProvider]
                    .contains(&problem.reason)
            }
            (Self::Claim, Verdict::Clash(_), _) => true,
            (Self::Handover(owners), _, Some(Ownership::Rival { binding, .. })) => {
                owners.contains(&**binding)
            }
            _ => false,
        }
    }
}

/// A list on the provider, and what its changes mean.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Watched {
    pub query: ListQuery,
    /// Unset for Events; and for CRDs, where a change calls for a sweep of the resource.
    pub objects: Option<(Arc<TypeId>, End)>,
}

impl Watched {
    /// The Events about the objects of a list. It starts without a cursor.
    pub fn events(objects: &ListQuery) -> Self {
        let namespace = if objects.kind.namespaced { &objects.namespace } else { "default" };
        // Most Events of a cluster are about these, which cannot be bound.
        let fields =
            ["v1", "apps/v1", "batch/v1"].map(|it| format!("involvedObject.apiVersion!={it}")).join(",");
        Self { query: ListQuery { fields, ..ListQuery::of::<core::v1::Event>(namespace) }, objects: None }
    }

    pub fn is_events(&self) -> bool {
        self.objects.is_none() && self.query.kind.is("", "Event")
    }

    /// What has to be swept to list it again.
    pub fn extent(&self) -> Extent {
        let resource = self.objects.as_ref().map(|(id, _)| id.resource.as_str()).or(self.query.name());
        resource.map_or_else(Extent::all, Extent::resource)
    }
}

/// What a sweep has found.
#[derive(Default)]
pub struct Swept {
    pub extent: Extent,
    pub problems: Vec<TypeProblem>,
    /// Whether any of them counts, in view of what the other providers offer.
    pub troubled: bool,
    /// Nothing is wrong, but something that no watch shows may soon change.
    pub look_again: bool,
    pub listed: BTreeSet<Arc<Watched>>,
    /// The types that it has not listed anew as a whole.
    pub skipped: BTreeSet<Arc<TypeId>>,
}

impl Swept {
    pub(super) fn keeps(&self, watched: &Watched) -> bool {
        self.listed.contains(watched)
            || watched.objects.as_ref().map_or(!self.extent.all, |(id, _)| self.skipped.contains(id))
    }
}
