//! The little that the links of one owner share: each other, and what the owner stores in its status.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem::take,
    sync::Arc,
};

use bindery_api::status::{Flow, InventoryEntry, SourceRevision};
use futures::future::join_all;
use tokio::sync::{Notify, watch};

use super::{
    handle::Link,
    provider::{Jobs, ProviderEvent, ProviderState},
    recorder::Recorder,
    state::Event,
    synced_type::SyncedType,
};
use crate::{cluster::is_label_value, decide::TypeId, object::Kind};

pub type Inventory = Vec<InventoryEntry>;

#[derive(Default)]
pub struct Group {
    /// In the order of the spec.
    pub(super) links: watch::Sender<Vec<Link>>,
    pub record: watch::Sender<Record>,
    /// Counts the changes to providers that may send an object elsewhere.
    pub routing: watch::Sender<u64>,
    /// There is something new to report.
    pub news: Notify,
    /// A link waits for status to be stored, or has become settled or unsettled.
    pub urgent_news: Notify,
    /// Held while a link takes an ID, so that no two take the same.
    pub(super) pinning: tokio::sync::Mutex<()>,
    /// Each sweep that is ready and waits for its turn holds a clone.
    pub(super) queued: Arc<()>,
    /// Unset if the owner stores no status and records no Events.
    pub recorder: Option<Recorder>,
}

#[derive(Default)]
pub struct Record {
    pub inventory: Inventory,
    /// The IDs of clusters that have no link, and where orphans were let go without being reached.
    pub orphaned_on: BTreeSet<String>,
    /// The Jobs that have run on clusters which have no link, by their IDs.
    pub former_jobs: BTreeMap<String, Jobs>,
    pub newest: Newest,
    /// The newest revision, once this process has stored it or found it stored.
    pub in_store: Option<String>,
    /// The revisions that a roll-out may yet give to a provider.
    pub retained: BTreeSet<String>,
    pub unbound: Unbound,
    /// How many times links have asked for status to be stored, and how many of those it has been.
    pub asked: u64,
    pub stored: u64,
}

/// The last revision of the manifests that could be read.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Newest {
    pub revision: Option<String>,
    pub sources_digest: Option<String>,
    pub source_revisions: Vec<SourceRevision>,
}

/// What unbinding has done since that was last announced.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Unbound {
    pub released: usize,
    pub deleted: usize,
    /// The kubeconfig Secrets of the providers whose copies were released.
    pub secrets: BTreeSet<String>,
}

impl Group {
    pub fn new(record: Record, recorder: Option<Recorder>) -> Arc<Self> {
        Arc::new(Self { record: watch::Sender::new(record), recorder, ..Self::default() })
    }

    pub fn links(&self) -> Vec<Link> {
        self.links.borrow().clone()
    }

    pub fn providers(&self) -> Vec<Arc<ProviderState>> {
        self.links.borrow().iter().map(Link::provider).collect()
    }

    /// Returns when every link's state shows the event.
    pub async fn tell_all(&self, event: impl Fn() -> Event) {
        join_all(self.links().iter().map(|link| link.ask(event()))).await;
    }

    pub fn has_queued_sweeps(&self) -> bool {
        Arc::strong_count(&self.queued) > 1
    }

    pub fn reroute(&self) {
        self.routing.send_modify(|changes| *changes += 1);
    }

    pub fn inventory(&self) -> Inventory {
        self.record.borrow().inventory.clone()
    }

    pub fn inventory_of(&self, flow: Flow) -> Inventory {
        self.record.borrow().inventory.iter().filter(|entry| entry.flow == flow).cloned().collect()
    }

    pub fn kinds_of(&self, flow: Flow) -> Vec<Kind> {
        self.record.borrow().inventory.iter().filter(|entry| entry.flow == flow).map(Kind::from).collect()
    }

    /// A type that admits `admitted`, and also looks wherever the inventory says that copies may be.
    pub fn synced_type(&self, id: Arc<TypeId>, kind: Kind, admitted: BTreeSet<String>) -> SyncedType {
        self.synced_type_within(id, kind, admitted, |_| true)
    }

    /// The same, if it can have copies only in the namespaces that `may_have` accepts.
    pub fn synced_type_within(
        &self,
        id: Arc<TypeId>,
        kind: Kind,
        admitted: BTreeSet<String>,
        may_have: impl Fn(&str) -> bool,
    ) -> SyncedType {
        let record = self.record.borrow();
        let recorded =
            record.inventory.iter().filter(|entry| entry.flow == id.flow && entry.resource() == id.resource);
        let recorded =
            recorded.flat_map(|entry| &entry.namespaces).filter(|it| may_have(it)).cloned().collect();
        SyncedType::new(id, kind, admitted, &recorded)
    }

    /// Adds types to the inventory. Returns whether that has changed it.
    pub(super) fn add(&self, types: &[Arc<SyncedType>]) -> bool {
        self.record.send_if_modified(|Record { inventory, .. }| {
            let mut changed = false;
            for mut entry in types.iter().filter(|it| !it.retiring).map(|synced| synced.inventory_entry()) {
                let Some(known) = inventory.iter_mut().find(|known| known.same_type(&entry)) else {
                    inventory.push(entry);
                    changed = true;
                    continue;
                };
                let (mut all, new) = (take(&mut known.namespaces), take(&mut entry.namespaces));
                changed |= *known != entry || !new.is_subset(&all);
                all.extend(new);
                *known = InventoryEntry { namespaces: all, ..entry };
            }
            inventory.sort_by_key(|entry| (entry.flow, entry.resource()));
            changed
        })
    }

    /// Returns once the inventory and the providers, as they are now, would survive a crash.
    pub async fn persist(&self) {
        if self.recorder.is_none() {
            return;
        }
        let mut ticket = 0;
        self.record.send_modify(|record| {
            record.asked += 1;
            ticket = record.asked;
        });
        self.urgent_news.notify_one();
        _ = self.record.subscribe().wait_for(|record| record.stored >= ticket).await;
    }

    /// Ends a link. Its notes of unreached orphans and of Jobs stay, in case its cluster gets a link again.
    pub(super) fn remove(&self, link: &Link) {
        self.links.send_modify(|links| links.retain(|other| other != link));
        link.life.cancel();
        self.keep_notes(&link.provider());
    }

    pub(super) fn keep_notes(&self, provider: &ProviderState) {
        const MOST: usize = 2000;
        let Some(id) = &provider.id else { return };
        if provider.unreached_orphans {
            self.note_unlinked(id);
        }
        self.record.send_modify(|Record { former_jobs, .. }| {
            if !provider.jobs.is_empty() && former_jobs.len() < MOST {
                former_jobs.insert(id.clone(), provider.jobs.clone());
            }
        });
    }

    fn note_unlinked(&self, id: &str) {
        const MOST: usize = 100;
        self.record.send_if_modified(|record| {
            is_label_value(id) && record.orphaned_on.len() < MOST && record.orphaned_on.insert(id.to_owned())
        });
    }

    /// Records that an orphan is let go although its copy on this cluster could not be reached.
    pub async fn note_unreached(&self, id: &str) {
        match self.links().iter().find(|link| link.provider().id.as_deref() == Some(id)) {
            Some(link) => link.tell(Event::Provider(ProviderEvent::Unreached)).await,
            None => self.note_unlinked(id),
        }
        self.persist().await;
    }
}
