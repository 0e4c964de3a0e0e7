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
    /// Returns whether the owner has never written anything, and may now.
    pub(in crate::engine) async fn open_lanes(
        self: &Arc<Self>,
        pass: &Pass,
        lanes: &[Arc<Lane>],
        prepared: &Prepared,
    ) -> bool {
        let whole = Setback::hide_nothing(&prepared.setbacks);
        self.update(|standing| {
            standing.offers.extend(prepared.offers.clone());
            standing.offers_are_complete = whole;
        });
        let unwritten = self.has_provider && self.board.record(lanes) && pass.config.notebook.is_none();
        if self.has_provider {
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
        *open = Some(Open { lanes: lanes.to_vec(), current, _subscriptions: subscriptions });
        drop(open);
        if whole {
            self.ledger.lock().keep_lanes(|id| lanes.iter().any(|lane| *lane.id == *id), Instant::now());
        }
        self.wake_keyed();
        unwritten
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
                self.ledger.lock().source_left(&key, Instant::now());
            }
            self.wake_keyed();
        }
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
