//! Opening a sweep's lanes for writing, and turning the consumer's changes into their keys.

use std::sync::Arc;

use bindery_api::{markers, status::Flow};
use tokio::time::Instant;

use super::{Link, Open};
use crate::{
    cluster::{Meta, Signal},
    engine::{Lane, LaneId, Pass, Prepared, Setback},
};

impl Link {
    /// Records the lanes in the inventory, and only then lets anyone write to them.
    pub(in crate::engine) async fn open_lanes(
        self: &Arc<Self>,
        pass: &Pass,
        lanes: &[Arc<Lane>],
        prepared: &Prepared,
    ) {
        let whole = Setback::hide_nothing(&prepared.setbacks);
        self.update(|standing| {
            standing.offers.extend(prepared.offers.clone());
            standing.offers_are_complete = whole;
        });
        let allowed = self.standing().allowed.clone();
        if self.has_provider {
            self.board.record(lanes);
            self.board.persist().await;
        }
        let mut subscriptions = Vec::new();
        if let Some(triggers) = &pass.config.triggers {
            for lane in lanes.iter().filter(|lane| lane.flow() != Flow::Manifest) {
                let (link, id) = (Arc::downgrade(self), lane.id.clone());
                let callback = move |signal: &Signal<'_>| {
                    link.upgrade().into_iter().for_each(|link| link.signalled(&id, signal));
                };
                subscriptions.push(triggers.subscribe(&lane.kind, callback).await);
            }
        }
        // The sweep holds an older configuration only until its cancellation takes effect.
        let mut open = self.open.lock();
        let current = Arc::ptr_eq(&pass.config, &self.config());
        *open = Some(Open { lanes: lanes.to_vec(), allowed, current, _subscriptions: subscriptions });
        drop(open);
        if whole {
            self.ledger.lock().keep_lanes(|id| lanes.iter().any(|lane| *lane.id == *id), Instant::now());
        }
        self.wake_keyed();
    }

    fn signalled(&self, id: &LaneId, signal: &Signal<'_>) {
        let Some(lane) = self.lane(id) else { return };
        match signal {
            Signal::Missed => self.ask_for_sweep(),
            Signal::Present(meta) if lane.flow() == Flow::Import => self.import_signalled(&lane, meta, true),
            Signal::Gone(meta) if lane.flow() == Flow::Import => self.import_signalled(&lane, meta, false),
            Signal::Present(meta) => self.source_signalled(&lane, meta, true),
            Signal::Gone(meta) => self.source_signalled(&lane, meta, false),
        }
    }

    pub(in crate::engine) fn source_signalled(&self, lane: &Lane, source: &Meta, present: bool) {
        for key in lane.keys_of_source(&self.config(), source) {
            let known = self.ledger.lock().get(&key).is_some();
            if !known && !lane.rule.concerns(self, lane, &key, source) {
                continue;
            }
            if present {
                self.ledger.lock().source_changed(&key, source, Instant::now());
            } else {
                let outran = self.outran_finalizer(source);
                let mut ledger = self.ledger.lock();
                ledger.source_left(&key, Instant::now());
                if outran {
                    ledger.source_deleted(&key, source);
                }
            }
            self.wake_keyed();
        }
    }

    /// A server that finds no finalizer decides on an immediate delete, and ours may land just afterwards. The
    /// last state of such an object has the finalizer and no `deletionTimestamp`, which nothing else leaves.
    fn outran_finalizer(&self, last: &Meta) -> bool {
        !last.deleting()
            && last.has_finalizer(markers::SYNC_FINALIZER)
            && last.annotation(markers::BINDING) == Some(&self.config().owner.to_string())
            && last.label(markers::PLACED_ON).is_some_and(|id| self.standing().stands_for(id))
    }

    fn import_signalled(&self, lane: &Lane, copy: &Meta, present: bool) {
        let key = lane.key(copy.place());
        let labelled =
            copy.label(markers::OWNER) == Some(&self.config().label) && lane.reaches(&copy.namespace);
        let mut ledger = self.ledger.lock();
        if ledger.get(&key).is_none() && !(labelled && ledger.sweeping) {
            return;
        }
        if present {
            ledger.copy_changed(&key, copy.version(), Instant::now());
        } else {
            ledger.copy_left(&key, Instant::now());
        }
        self.wake_keyed();
    }
}
