//! What a round has read. A change to any of it starts the next one.

use std::{mem, sync::Arc};

use tokio::sync::Notify;

use crate::cluster::{Kind, Meta, Subscription, Triggers};

pub struct Watches {
    triggers: Triggers,
    changed: Arc<Notify>,
    subscriptions: Vec<Subscription>,
}

impl Watches {
    pub fn new(triggers: Triggers) -> Self {
        Self { triggers, changed: Arc::default(), subscriptions: Vec::new() }
    }

    /// Starts anew. What this returns keeps the shared watches open until a round has made its own.
    pub fn renew(&mut self) -> Vec<Subscription> {
        mem::take(&mut self.subscriptions)
    }

    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// Call this before reading the objects, so that no change falls between the two.
    pub async fn add(
        &mut self,
        kind: &Kind,
        namespace: &str,
        named: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) {
        let (changed, namespace) = (Arc::clone(&self.changed), namespace.to_owned());
        let matters = move |meta: &Meta| meta.namespace == namespace && named(&meta.name);
        let subscribing = self.triggers.subscribe(kind, move |signal| {
            if signal.meta().is_none_or(&matters) {
                changed.notify_one();
            }
        });
        let subscription = subscribing.await;
        self.subscriptions.push(subscription);
    }
}
