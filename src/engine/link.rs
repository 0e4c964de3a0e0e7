//! One owner and one provider: the state that its sweeps, keyed passes and polls share.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    pin::pin,
    sync::Arc,
};

use bindery_api::status::{Flow, InventoryEntry};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, Semaphore},
    task::JoinHandle,
    time::Instant,
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use self::progress::Progress;
pub use self::progress::{Ending, Report};
use super::{
    Config, Effect, Key, Lane, LaneId, Standing,
    driver::Board,
    keyed::{self, PARALLEL_KEYS},
    ledger::{Ledger, Work},
    poll::{self, Watched},
    sweep,
};
use crate::cluster::Subscription;

mod admission;
mod lanes;
mod progress;

pub struct Link {
    pub(super) board: Arc<Board>,
    /// Unset on the link that tends the objects which no provider has.
    pub has_provider: bool,
    standing: Mutex<Arc<Standing>>,
    progress: Mutex<Progress>,
    open: Mutex<Option<Open>>,
    pub(super) ledger: Mutex<Ledger>,
    pub(super) cursors: Mutex<BTreeMap<Watched, String>>,
    /// The lanes and provider namespaces that were forbidden while they were wanted, and have no known copy.
    /// Once they are not wanted, they are given up: a mistyped namespace must not stay for ever.
    pub(super) refused: Mutex<HashSet<(Arc<LaneId>, String)>>,
    /// In a rehearsal, the copies that would be gone by now, deleted or released.
    pretended: Mutex<HashMap<Key, Effect>>,
    /// Cancelled, and replaced, when the credentials or the configuration change.
    era: Mutex<CancellationToken>,
    pub(super) life: CancellationToken,
    span: tracing::Span,
    pub(super) sweep_wake: Notify,
    pub(super) keyed_wake: Notify,
    pub(super) poll_wake: Notify,
    pub(super) lease_ended: Notify,
    /// One for each key in a keyed pass. Keys outlast the pass that took them, so the bound is the link's.
    pub(super) key_slots: Arc<Semaphore>,
    /// One for each status that a poll is writing.
    pub(super) relay_slots: Arc<Semaphore>,
}

/// The lanes of the last sweep. They are in the inventory, so they may be written.
struct Open {
    lanes: Vec<Arc<Lane>>,
    /// Whether the configuration is still the one that they were made for.
    current: bool,
    _subscriptions: Vec<Subscription>,
}

impl Link {
    pub(super) fn new(board: &Arc<Board>, standing: Option<Standing>) -> Arc<Self> {
        let provider = standing.as_ref().map(|standing| standing.name.as_str());
        let span =
            tracing::info_span!(parent: None, "link", binding = board.config().owner.binding(), provider);
        Arc::new(Self {
            board: board.clone(),
            has_provider: standing.is_some(),
            standing: Mutex::new(Arc::new(standing.unwrap_or_default())),
            progress: Mutex::default(),
            open: Mutex::default(),
            ledger: Mutex::default(),
            cursors: Mutex::default(),
            refused: Mutex::default(),
            pretended: Mutex::default(),
            era: Mutex::default(),
            life: board.life.child_token(),
            span,
            sweep_wake: Notify::new(),
            keyed_wake: Notify::new(),
            poll_wake: Notify::new(),
            lease_ended: Notify::new(),
            key_slots: Arc::new(Semaphore::new(PARALLEL_KEYS)),
            relay_slots: Arc::new(Semaphore::new(PARALLEL_KEYS)),
        })
    }

    pub(super) fn start(self: &Arc<Self>) {
        self.spawn(sweep::run(self.clone()));
        self.spawn(keyed::run(self.clone()));
        if self.has_provider {
            self.spawn(poll::run(self.clone()));
        }
    }

    /// A task that ends with the link.
    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
        let life = self.life.clone();
        let task = Box::pin(task.instrument(self.span.clone()));
        tokio::spawn(async move { _ = life.run_until_cancelled(task).await })
    }

    pub fn config(&self) -> Arc<Config> {
        self.board.config()
    }

    pub fn standing(&self) -> Arc<Standing> {
        self.standing.lock().clone()
    }

    /// All links to providers, this one included, in the order of the spec.
    pub fn peers(&self) -> Vec<Arc<Self>> {
        self.board.links()
    }

    /// Whether this is the link that answers for bound objects which no provider takes.
    ///
    /// A lone provider does that itself while it answers, which saves listing every object twice.
    pub fn tends_unrouted(&self) -> bool {
        let lone = matches!(&self.peers()[..], [only] if only.standing().failure().is_none());
        lone == self.has_provider
    }

    pub fn inventory(&self, flow: Flow) -> Vec<InventoryEntry> {
        self.board.inventory.lock().iter().filter(|entry| entry.flow == flow).cloned().collect()
    }

    pub fn lanes(&self) -> Vec<Arc<Lane>> {
        self.open.lock().as_ref().map(|open| open.lanes.clone()).unwrap_or_default()
    }

    pub(super) fn lane(&self, id: &LaneId) -> Option<Arc<Lane>> {
        self.open.lock().as_ref()?.lanes.iter().find(|lane| *lane.id == *id).cloned()
    }

    pub fn has_keys(&self, lane: &Lane) -> bool {
        self.ledger.lock().of_lane(&lane.id).next().is_some()
    }

    pub fn may_serve_objects_in(&self, namespace: &str) -> bool {
        let bound = |(key, _): (&Key, _)| key.lane.flow == Flow::Bound && key.place.namespace == namespace;
        !self.standing().surveyed || self.ledger.lock().entries().any(bound)
    }

    pub fn holds_copy(&self, key: &Key) -> bool {
        self.ledger.lock().holds_copy(key)
    }

    pub fn vouches_for(&self, key: &Key) -> bool {
        self.ledger.lock().vouches_for(key)
    }

    pub fn is_referenced(&self, key: &Key, claim: u64) -> bool {
        self.ledger.lock().is_referenced(key, claim)
    }

    /// Whether the inventory has the key's type and namespace, so that it may get a copy.
    pub fn reaches(&self, key: &Key) -> bool {
        self.lane(&key.lane).is_some_and(|lane| lane.reaches(&key.place.namespace))
    }

    /// Another link has seen that this key belongs here.
    pub fn expect(&self, key: &Key) {
        if self.sweep_is_asked_for() {
            self.ledger.lock().reserve(key);
        } else {
            self.ledger.lock().expect(key, Instant::now());
        }
        self.wake_keyed();
    }

    pub(super) fn was_refused(&self, lane: &Lane, namespace: &str) -> bool {
        self.refused.lock().contains(&(lane.id.clone(), namespace.to_owned()))
    }

    pub(super) fn recheck(&self, key: &Key) {
        self.ledger.lock().recheck(key, Instant::now());
        self.wake_keyed();
    }

    /// Leases a key, as soon as nobody else has it.
    pub(super) async fn claim(&self, key: &Key) -> Work {
        loop {
            let mut freed = pin!(self.lease_ended.notified());
            freed.as_mut().enable();
            if let Some(work) = self.ledger.lock().claim(key, Instant::now()) {
                return work;
            }
            freed.await;
        }
    }

    pub(super) fn wake_keyed(&self) {
        self.keyed_wake.notify_one();
    }

    pub(super) fn era(&self) -> CancellationToken {
        self.era.lock().clone()
    }

    /// Ends the polls and passes under way, so that the next ones read the Secret again.
    pub fn renew(&self) {
        std::mem::take(&mut *self.era.lock()).cancel();
        if self.standing().failure().is_some() {
            self.ask_for_sweep();
        }
        self.wake_keyed();
    }

    /// Whether keyed passes and polls may run. While the provider fails, only the sweeper tries again.
    pub(super) fn takes_keys(&self) -> bool {
        self.open.lock().as_ref().is_some_and(|open| open.current) && self.standing().failure().is_none()
    }

    /// Changes the standing, and tells whoever depends on it.
    pub fn update(&self, change: impl FnOnce(&mut Standing)) {
        {
            let mut standing = self.standing.lock();
            let mut changed = Standing::clone(&standing);
            change(&mut changed);
            if changed == **standing || !self.has_provider {
                return;
            }
            *standing = Arc::new(changed);
        }
        self.board.standings_changed();
    }

    /// Records that a manifest which is created only once has been.
    pub(super) async fn note_job(&self, place: String, digest: String) {
        self.update(|standing| _ = standing.jobs.insert(place, digest));
        self.board.persist().await;
    }

    pub(super) fn pretend_removed(&self, key: &Key, effect: Effect) {
        self.pretended.lock().insert(key.clone(), effect);
    }

    /// In a rehearsal: how this copy would have been removed, if it would.
    pub fn pretended_removal(&self, key: &Key) -> Option<Effect> {
        self.pretended.lock().get(key).copied()
    }
}
