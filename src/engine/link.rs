//! One owner and one provider: the state that its sweeps, keyed passes and polls share.

use std::{
    collections::{BTreeMap, HashMap},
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
    Config, Effect, Key, Lane, LaneId, Places, Role, Standing, Wanted,
    driver::Board,
    keyed::{self, PARALLEL_KEYS},
    ledger::{Ledger, Tombstone, Work},
    plan::Verdict,
    poll::{self, Watched},
    sweep,
};
use crate::cluster::Subscription;

mod admission;
mod lanes;
mod progress;
mod quiet;

pub struct Link {
    pub(super) board: Arc<Board>,
    /// Unset on the link that tends the objects which no provider has.
    pub has_provider: bool,
    standing: Mutex<Arc<Standing>>,
    progress: Mutex<Progress>,
    open: Mutex<Option<Open>>,
    pub(super) ledger: Mutex<Ledger>,
    pub(super) cursors: Mutex<BTreeMap<Watched, String>>,
    /// A digest of the manifests' sources, and when they were first seen like that.
    sources_seen: Mutex<Option<(u64, Instant)>>,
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
    /// Where in them the provider was on record as having allowed us, by then.
    allowed: Arc<Places>,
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
            sources_seen: Mutex::default(),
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

    /// Whether the provider has left the spec, and no object is known that it must still serve.
    pub(super) fn is_drained(&self) -> bool {
        self.standing().role == Role::Draining && {
            let (lanes, ledger) = (self.lanes(), self.ledger.lock());
            let bound = lanes.iter().filter(|lane| lane.flow() == Flow::Bound);
            bound.flat_map(|lane| ledger.of_lane(&lane.id)).all(|(_, entry)| entry.lingers())
        }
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

    pub fn may_have_written(&self, lane: &LaneId, namespace: &str) -> bool {
        self.standing().allowed.contains(lane, namespace)
    }

    /// Whether the stored status says so too, as it must before a write.
    pub(super) fn may_write(&self, key: &Key) -> bool {
        self.open.lock().as_ref().is_some_and(|open| open.allowed.contains(&key.lane, &key.place.namespace))
    }

    /// No object's route changes with this, so nobody is told.
    pub(super) fn change_allowed(&self, change: impl FnOnce(&mut Places)) {
        change(Arc::make_mut(&mut Arc::make_mut(&mut self.standing.lock()).allowed));
    }

    pub fn tombstone(&self, key: &Key) -> Option<Tombstone> {
        self.ledger.lock().get(key)?.tombstone.as_deref().cloned()
    }

    /// Whether exactly this has been applied. In a rehearsal, whether it would be.
    pub fn has_applied(&self, key: &Key, wanted: &Wanted) -> bool {
        let presumed = self.config().notebook.is_some() || self.has_run(key, wanted);
        self.ledger.lock().get(key).is_some_and(|entry| {
            let landed =
                entry.copy.as_ref().is_some_and(|copy| *copy.digest == wanted.digest && !copy.deleting);
            matches!(entry.verdict, Verdict::Synced(_)) && (landed || presumed)
        })
    }

    /// Whether this is a manifest that is created only once, and has been.
    pub(super) fn has_run(&self, key: &Key, wanted: &Wanted) -> bool {
        wanted.once && self.standing().jobs.get(&key.place.to_string()) == Some(&wanted.digest)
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
        self.open.lock().as_ref().is_some_and(|open| open.current)
            && self.standing().failure().is_none()
            && !self.board.is_paused()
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
