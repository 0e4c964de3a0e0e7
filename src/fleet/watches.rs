//! What a round has read. A change to any of it starts the next one.

use std::sync::Arc;

use crate::{
    cluster::{Subscription, Triggers},
    object::{Kind, Meta},
};

pub struct Watches {
    triggers: Triggers,
    changed: Arc<dyn Fn() + Send + Sync>,
    subscriptions: Vec<Subscription>,
}

impl Watches {
    pub fn new(triggers: &Triggers, changed: impl Fn() + Send + Sync + 'static) -> Self {
        Self { triggers: triggers.clone(), changed: Arc::new(changed), subscriptions: Vec::new() }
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
                changed();
            }
        });
        let subscription = subscribing.await;
        self.subscriptions.push(subscription);
    }
}
