//! All links of one owner, and the little that they share.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use bindery_api::{
    BindingSpec, Reason,
    status::{Flow, InventoryEntry},
};
use futures::future::join_all;
use parking_lot::{Mutex, MutexGuard};
use tokio::{
    sync::{Notify, watch},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use super::{
    Config, Lane, Link, Places, Recorder, Report, Standing, Tenure, ledger::Entry, plan::Verdict, sweep,
};
use crate::cluster::is_label_value;

/// What unbinding has done since that was last announced.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Unbound {
    pub released: usize,
    pub deleted: usize,
    /// The kubeconfig Secrets of the providers whose copies were released.
    pub secrets: BTreeSet<String>,
}

pub(super) struct Board {
    config: Mutex<Arc<Config>>,
    /// The configuration is out of date, and its successor is not ready.
    paused: AtomicBool,
    pub unbound: Mutex<Unbound>,
    pub links: Mutex<Vec<Arc<Link>>>,
    /// The link for bound objects that no provider takes, or whose provider is down.
    tender: Mutex<Option<Arc<Link>>>,
    pub inventory: Mutex<Vec<InventoryEntry>>,
    pub orphaned_on: Mutex<BTreeSet<String>>,
    pub recorder: Recorder,
    pub life: CancellationToken,
    changed: Notify,
    urgent: Notify,
    /// How many times links have asked for status to be stored, and how many of those it has been.
    stored: Option<watch::Sender<(u64, u64)>>,
}

impl Board {
    pub fn config(&self) -> Arc<Config> {
        self.config.lock().clone()
    }

    pub fn is_paused(&self) -> bool {
        self.paused.load(Ordering::SeqCst) || self.config().suspended
    }

    pub fn links(&self) -> Vec<Arc<Link>> {
        self.links.lock().clone()
    }

    fn all_links(&self) -> Vec<Arc<Link>> {
        self.links().into_iter().chain(self.tender.lock().clone()).collect()
    }

    pub fn changed(&self) {
        self.changed.notify_one();
    }

    pub fn changed_urgently(&self) {
        self.urgent.notify_one();
    }

    /// Where objects go may have changed.
    pub fn standings_changed(&self) {
        let tender = self.tender.lock().clone();
        if let Some(tender) = tender {
            tender.resweep_if_tending();
            let unrouted = [Reason::Progressing, Reason::AmbiguousProvider, Reason::UnknownProvider];
            self.retry_where(
                |entry| matches!(&entry.verdict, Verdict::Trouble(problem) if unrouted.contains(&problem.reason)),
            );
        }
        self.changed();
    }

    fn retry_where(&self, wanted: impl Fn(&Entry) -> bool) {
        for link in self.links() {
            link.ledger.lock().retry_where(Instant::now(), &wanted);
            link.wake_keyed();
        }
    }

    pub fn is_offered(&self, resource: &str) -> bool {
        self.links().iter().any(|link| link.standing().offers(resource) == Some(true))
    }

    /// Adds lanes to the inventory.
    pub fn record(&self, lanes: &[Arc<Lane>]) {
        let mut inventory = self.inventory.lock();
        for mut entry in lanes.iter().filter(|lane| !lane.retiring).map(|lane| lane.inventory_entry()) {
            match inventory.iter_mut().find(|known| known.same_type(&entry)) {
                Some(known) => {
                    entry.namespaces.append(&mut known.namespaces);
                    *known = entry;
                }
                None => inventory.push(entry),
            }
        }
        inventory.sort_by_key(|entry| (entry.flow, entry.resource()));
    }

    /// Returns once the inventory and the standings, as they are now, would survive a crash.
    pub async fn persist(&self) {
        let Some(stored) = &self.stored else { return };
        let mut ticket = 0;
        stored.send_modify(|(asked, _)| {
            *asked += 1;
            ticket = *asked;
        });
        self.changed_urgently();
        let _ = stored.subscribe().wait_for(|(_, done)| *done >= ticket).await;
    }

    /// Notes unreached orphans on a cluster that has no link, in case it gets one again.
    pub fn note_unlinked(&self, id: &str) {
        const MOST: usize = 100;
        let mut noted = self.orphaned_on.lock();
        if is_label_value(id) && noted.len() < MOST {
            noted.insert(id.to_owned());
        }
    }

    pub async fn note_unreached(&self, provider: &str) {
        match self.links().iter().find(|link| link.standing().id.as_deref() == Some(provider)) {
            Some(link) => link.note_unreached(),
            None => self.note_unlinked(provider),
        }
        self.persist().await;
    }
}

/// Runs the links of one owner. They stop when it is dropped.
pub struct Driver(Arc<Board>);

impl Drop for Driver {
    fn drop(&mut self) {
        self.0.life.cancel();
        self.0.links.lock().clear();
        self.0.tender.lock().take();
    }
}

impl Driver {
    /// A driver whose links run by themselves, and wait for [`Self::stored`] before they write.
    pub fn running(config: Config, inventory: Vec<InventoryEntry>) -> Self {
        Self::new(config, inventory, Some(watch::Sender::default()))
    }

    /// A driver whose links do nothing until [`Self::sweep_once`].
    pub fn manual(config: Config, inventory: Vec<InventoryEntry>) -> Self {
        Self::new(config, inventory, None)
    }

    fn new(
        config: Config,
        inventory: Vec<InventoryEntry>,
        stored: Option<watch::Sender<(u64, u64)>>,
    ) -> Self {
        Self(Arc::new(Board {
            recorder: Recorder::new(config.home.clone()),
            config: Mutex::new(Arc::new(config)),
            paused: AtomicBool::new(false),
            unbound: Mutex::default(),
            links: Mutex::default(),
            tender: Mutex::default(),
            inventory: Mutex::new(inventory),
            orphaned_on: Mutex::default(),
            life: CancellationToken::new(),
            changed: Notify::new(),
            urgent: Notify::new(),
            stored,
        }))
    }

    pub fn configure(&self, config: Config) {
        *self.0.config.lock() = Arc::new(config);
        self.0.all_links().iter().for_each(|link| link.restart());
    }

    /// Stops or restarts all work.
    pub fn set_paused(&self, paused: bool) {
        if self.0.paused.swap(paused, Ordering::SeqCst) != paused {
            self.0.all_links().iter().for_each(|link| link.restart());
        }
    }

    pub fn is_paused(&self) -> bool {
        self.0.is_paused()
    }

    pub fn unbound(&self) -> MutexGuard<'_, Unbound> {
        self.0.unbound.lock()
    }

    pub fn links(&self) -> Vec<Arc<Link>> {
        self.0.links()
    }

    /// Those, and the link that has no provider.
    pub fn all_links(&self) -> Vec<Arc<Link>> {
        self.0.all_links()
    }

    /// Adds and removes providers in one step, and puts them in order.
    pub fn arrange(&self, added: Vec<Standing>, removed: &[Arc<Link>], rank: impl Fn(&Standing) -> usize) {
        let added: Vec<_> = added.into_iter().map(|standing| Link::new(&self.0, Some(standing))).collect();
        {
            let mut links = self.0.links.lock();
            links.retain(|link| !removed.iter().any(|other| Arc::ptr_eq(link, other)));
            links.extend(added.iter().cloned());
            links.sort_by_cached_key(|link| rank(&link.standing()));
        }
        for link in removed {
            link.life.cancel();
            let standing = link.standing();
            standing.id.iter().filter(|_| standing.unreached_orphans).for_each(|id| self.0.note_unlinked(id));
        }
        for link in &added {
            self.start(link);
        }
        if !added.is_empty() || !removed.is_empty() {
            self.0.standings_changed();
            // A provider that was a duplicate may now be the only one, and a lone one takes on more.
            let links = self.links();
            let affected = |link: &&Arc<Link>| links.len() == 1 || link.standing().id.is_none();
            links.iter().filter(affected).filter(|_| !removed.is_empty()).for_each(|link| link.resweep());
        }
    }

    /// Makes sure that there is a link for bound objects which no provider takes.
    pub fn tend_unrouted(&self) {
        self.0.tender.lock().get_or_insert_with(|| {
            let tender = Link::new(&self.0, None);
            self.start(&tender);
            tender
        });
    }

    fn start(&self, link: &Arc<Link>) {
        if self.0.stored.is_some() {
            link.start();
        }
    }

    pub async fn sweep_once(&self) {
        join_all(self.links().iter().map(sweep::once)).await;
        let tender = self.0.tender.lock().clone();
        if let Some(tender) = tender {
            sweep::once(&tender).await;
        }
    }

    pub fn reports(&self) -> Vec<Report> {
        self.0.all_links().iter().map(|link| link.report()).collect()
    }

    /// The IDs of clusters that have no link, and where orphans were let go without being reached.
    pub fn orphaned_on(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.0.orphaned_on.lock()
    }

    pub fn inventory(&self) -> Vec<InventoryEntry> {
        self.0.inventory.lock().clone()
    }

    /// The inventory without the types and namespaces that have no copy and can get none, if that is certain.
    pub fn needed_inventory(&self, spec: &BindingSpec) -> Option<Vec<InventoryEntry>> {
        let (links, mut inventory) = (self.links(), self.inventory());
        let lanes: Vec<_> =
            links.iter().flat_map(|link| link.lanes().into_iter().map(move |lane| (link, lane))).collect();
        if links.is_empty() || !links.iter().all(|link| link.knows_every_key()) {
            return None;
        }
        inventory.retain_mut(|entry| {
            // A resource in the spec has no lane while its CRD is missing, and may still have copies.
            let has_lane = lanes
                .iter()
                .any(|(_, lane)| lane.flow() == entry.flow && lane.id.resource == entry.resource());
            if !has_lane
                && entry.flow == Flow::Bound
                && spec.resources.iter().any(|bound| bound.name == entry.resource())
            {
                return true;
            }
            let (mut needed, mut namespaces) = (false, BTreeSet::new());
            for (link, lane) in lanes
                .iter()
                .filter(|(_, lane)| lane.flow() == entry.flow && lane.id.resource == entry.resource())
            {
                needed |= !lane.retiring;
                namespaces.extend(lane.admitted.iter().cloned());
                if lane.retiring || !entry.namespaces.is_subset(&lane.admitted) {
                    let ledger = link.ledger.lock();
                    needed |= ledger.of_lane(&lane.id).next().is_some();
                    namespaces.extend(ledger.of_lane(&lane.id).map(|(key, _)| key.place.namespace.clone()));
                }
            }
            entry.namespaces.retain(|namespace| namespaces.contains(namespace));
            needed
        });
        Some(inventory)
    }

    /// Shrinks the inventory, unless a sweep has added to it since it was `before`.
    pub fn shrink_inventory(&self, before: &[InventoryEntry], after: Vec<InventoryEntry>) {
        let mut inventory = self.0.inventory.lock();
        if *inventory == before && self.0.all_links().iter().all(|link| !link.ledger.lock().sweeping) {
            let bounds = Places::of(&after);
            self.links().iter().for_each(|link| link.change_allowed(|allowed| allowed.keep_within(&bounds)));
            *inventory = after;
        }
    }

    /// A rival may have let go of what it had.
    pub fn retry_clashes(&self) {
        self.0.retry_where(|entry| matches!(entry.verdict, Verdict::Clash(_)));
    }

    /// These Bindings may have let go of copies that we are waiting for.
    pub fn retry_held_by(&self, bindings: &BTreeSet<String>) {
        self.0.retry_where(|entry| {
            let tenure = entry.copy.as_ref().map(|copy| &copy.tenure);
            matches!(tenure, Some(Tenure::Rival { binding, .. }) if bindings.contains(&**binding))
        });
    }

    /// Resolves when there is something new to report.
    pub async fn changed(&self) {
        self.0.changed.notified().await;
    }

    /// Resolves when a link waits for status to be stored, or a sweep has begun or ended.
    pub async fn changed_urgently(&self) {
        self.0.urgent.notified().await;
    }

    /// Take this before reading what is to be stored, and give it to [`Self::stored`] afterwards.
    /// It comes with whether a link is waiting for that.
    pub fn ticket(&self) -> (u64, bool) {
        let (asked, done) = self.0.stored.as_ref().map_or((0, 0), |stored| *stored.borrow());
        (asked, asked > done)
    }

    pub fn stored(&self, ticket: u64) {
        if let Some(stored) = &self.0.stored {
            stored.send_if_modified(|(_, done)| std::mem::replace(done, ticket) != ticket);
        }
    }
}
