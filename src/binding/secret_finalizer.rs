//! The finalizer on kubeconfig Secrets, which lets teardown work in any order.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use bindery_api::{Binding, markers::SECRET_FINALIZER};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::registry::{self, Registry};
use crate::{
    cluster::{ListQuery, Reply, Session, Signal, Triggers},
    object::{Kind, Meta, Object, Place, Version, since},
};

/// How long a deleted Secret waits for its Binding to be deleted too. With the next look, that is under 15 s.
const GRACE: Duration = Duration::from_secs(13);
const AT_ONCE: usize = 32;
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub struct SecretFinalizer {
    home: Session,
    registry: Arc<Registry>,
    /// The Secrets that have the finalizer.
    held: Mutex<BTreeMap<Place, Meta>>,
    /// The states that our own patches made. They are no change of credentials.
    written: Mutex<BTreeMap<Place, Version>>,
    adding: tokio::sync::Mutex<()>,
    wake: Notify,
    missed: Mutex<bool>,
}

impl SecretFinalizer {
    pub fn new(home: &Session, registry: &Arc<Registry>) -> Arc<Self> {
        let (home, registry, (held, written, adding, wake)) =
            (home.clone(), registry.clone(), Default::default());
        Arc::new(Self { home, registry, held, written, adding, wake, missed: Mutex::new(true) })
    }

    /// Puts the finalizer on those of the Secrets that exist.
    pub async fn hold(&self, mut places: BTreeSet<Place>) {
        places.retain(|place| !self.held.lock().contains_key(place));
        if places.is_empty() {
            return;
        }
        let _turn = self.adding.lock().await;
        let each =
            stream::iter(places).for_each_concurrent(AT_ONCE, async |place| match self.add(&place).await {
                // After a conflict, the change that got in the way is on its way to the Binding's inbox.
                Err(error) if !error.is_conflict() => {
                    tracing::warn!("teardown may outlive a kubeconfig: {error}");
                }
                _ => {}
            });
        each.await;
        self.wake.notify_one();
    }

    async fn add(&self, place: &Place) -> Reply<()> {
        let (kind, is_held) = (Kind::of::<Secret>(), self.held.lock().contains_key(place));
        let unheld = if is_held { None } else { self.home.get_meta(&kind, place).await? };
        let Some(mut secret) = unheld.filter(|secret| !secret.deleting()) else { return Ok(()) };
        if !secret.has_finalizer(SECRET_FINALIZER) {
            secret =
                self.home.set_finalizer::<Object>(&kind, &secret, SECRET_FINALIZER, true).await?.metadata;
            self.written.lock().insert(place.clone(), secret.version());
        }
        // The watch may have been quicker, with a later state.
        self.held.lock().entry(place.clone()).or_insert(secret.slim());
        Ok(())
    }

    pub fn wrote(&self, secret: &Meta) -> bool {
        secret.has_finalizer(SECRET_FINALIZER)
            && self.written.lock().get(&secret.place()) == Some(&secret.version())
    }

    /// Takes the finalizer from Secrets that no longer need it.
    pub async fn run(self: &Arc<Self>, triggers: &Triggers) {
        let own = self.clone();
        let _subscription =
            triggers.subscribe(&Kind::of::<Secret>(), move |signal| own.signalled(signal)).await;
        let _ = self.registry.listed.subscribe().wait_for(|listed| *listed).await;
        loop {
            let again = self.review_all().await.unwrap_or_else(|error| {
                tracing::warn!("{error}");
                true
            });
            tokio::select! {
                () = tokio::time::sleep(LOOK_EVERY), if again => {}
                () = self.wake.notified() => {}
                () = self.registry.secrets_freed.notified() => {}
            }
        }
    }

    /// Returns whether time alone may change an answer.
    async fn review_all(&self) -> Reply<bool> {
        if std::mem::take(&mut *self.missed.lock()) {
            self.survey().await.inspect_err(|_| *self.missed.lock() = true)?;
        }
        let held: Vec<_> = self.held.lock().values().cloned().collect();
        let mut again = Ok(false);
        for secret in held {
            let users = self.registry.users_of(&secret);
            if !secret.deleting() && !users.is_empty() || users.iter().any(|user| user.is_deleting()) {
                continue;
            }
            let is_early = in_grace(&secret) && !users.is_empty();
            let waits = if is_early { Ok(true) } else { self.review(&secret.place()).await };
            again = again.and_then(|again| Ok(waits? || again));
        }
        again
    }

    async fn survey(&self) -> Reply<()> {
        let query = ListQuery::of::<Secret>("");
        for secret in self.home.find(&query, |secret| secret.has_finalizer(SECRET_FINALIZER)).await? {
            let mut held = self.held.lock();
            if !held.get(&secret.place()).is_some_and(|known| known.version().includes(&secret.version())) {
                held.insert(secret.place(), secret);
            }
        }
        Ok(())
    }

    /// Decides by live reads, since another shard may know a Binding that our store does not have yet.
    async fn review(&self, place: &Place) -> Reply<bool> {
        let kind = Kind::of::<Secret>();
        let secret = self.home.get_meta(&kind, place).await?;
        let Some(secret) = secret.filter(|secret| secret.has_finalizer(SECRET_FINALIZER)) else {
            self.forget(place);
            return Ok(false);
        };
        let mut users: Vec<Binding> = self.home.list_all(&ListQuery::of::<Binding>(&place.namespace)).await?;
        users.retain(|binding| registry::uses_secret(binding, &secret));
        if !users.is_empty() {
            let namespace =
                self.home.get_meta(&Kind::of::<Namespace>(), &Place::global(&place.namespace)).await?;
            let closing = namespace.is_some_and(|namespace| namespace.deleting());
            if !secret.deleting() || in_grace(&secret) || closing || users.iter().any(Binding::is_deleting) {
                return Ok(true);
            }
        }
        let _turn = self.adding.lock().await;
        match self.home.set_finalizer::<Object>(&kind, &secret, SECRET_FINALIZER, false).await {
            Err(error) if error.is_conflict() => Ok(true),
            Err(error) if !error.says_absent(&place.name) => Err(error),
            _ => {
                self.forget(place);
                Ok(false)
            }
        }
    }

    fn signalled(&self, signal: &Signal<'_>) {
        match signal {
            Signal::Present(secret) if secret.has_finalizer(SECRET_FINALIZER) => {
                self.held.lock().insert(secret.place(), Meta::clone(secret));
                if self.wrote(secret) {
                    return;
                }
            }
            Signal::Present(secret) | Signal::Gone(secret) => return self.forget(&secret.place()),
            Signal::Missed => *self.missed.lock() = true,
        }
        self.wake.notify_one();
    }

    fn forget(&self, place: &Place) {
        if self.held.lock().remove(place).is_some() {
            self.written.lock().remove(place);
        }
    }
}

fn in_grace(secret: &Meta) -> bool {
    secret.deletion_timestamp.as_ref().is_some_and(|deleted| since(deleted.0) < GRACE)
}
