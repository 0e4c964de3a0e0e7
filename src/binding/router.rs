//! The Binding's part in placing bound objects. Each link takes those that are routed to it. The router reports
//! those that are routed nowhere or wait for a provider that is down, and passes on those whose route has changed.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use bindery_api::markers;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::{
    backoff::Backoff,
    cluster::{Signal, Subscription, discovery},
    decide::{Action, Key, Plan, Verdict, hold},
    link::{Config, Event, Group, Link, Lister, SyncedType, WaitingFor, Written, annotate, let_go},
    object::{Meta, Problem, Result, Version, problem},
    source::{BoundSource, Duty, Unrouted},
};

const AT_ONCE: usize = 16;
/// Others may keep changing an object between our read and our write.
const MOST_ROUNDS: usize = 8;

pub struct Router {
    group: Arc<Group>,
    unrouted: Arc<Unrouted>,
    serving: Mutex<(Arc<Config>, Arc<BoundSource>)>,
    /// The count of [`Group::routing`] that the last list was for.
    listed: AtomicU64,
    /// Why that list may have missed objects.
    pub failure: Mutex<Option<Problem>>,
}

impl Router {
    pub fn new(config: &Arc<Config>, bound: &Arc<BoundSource>) -> Arc<Self> {
        let (group, unrouted) = (config.group.clone(), bound.scope.unrouted.clone());
        group.reroute();
        unrouted.clear();
        let serving = Mutex::new((config.clone(), bound.clone()));
        Arc::new(Self { group, unrouted, serving, listed: 0.into(), failure: Mutex::default() })
    }

    /// Takes a spec in which only namespaces differ. The links' sweeps of those note their objects.
    pub fn configure(&self, config: &Arc<Config>, bound: &Arc<BoundSource>) {
        *self.serving.lock() = (config.clone(), bound.clone());
    }

    /// A lone provider that answers comes by every object itself, which saves listing them twice.
    fn needs_lists(&self) -> bool {
        !matches!(&self.group.providers()[..], [only] if only.failure().is_none())
    }

    /// Whether it has looked at the objects since their routes may have changed.
    pub fn is_settled(&self) -> bool {
        !self.needs_lists() || self.listed.load(Ordering::SeqCst) == *self.group.routing.borrow()
    }

    pub async fn run(self: Arc<Self>) {
        let (mut routing, mut backoff) = (self.group.routing.subscribe(), Backoff::default());
        let (mut _subscriptions, mut tried, mut retry_at) = (Vec::new(), None, None);
        loop {
            let (count, mut done, mut settles) = (*routing.borrow_and_update(), true, false);
            if retry_at.take_if(|at| *at <= Instant::now()).is_some() || tried != Some(count) {
                self.group.tell_all(|| Event::Retry(WaitingFor::Route)).await;
                (_subscriptions, tried) = (self.subscribe().await, Some(count));
                let failure = Box::pin(self.list()).await;
                (done, settles) = (failure.is_none(), self.needs_lists());
                *self.failure.lock() = failure;
            }
            done &= Box::pin(self.attend()).await;
            self.listed.store(count, Ordering::SeqCst);
            if settles { &self.group.urgent_news } else { &self.group.news }.notify_one();
            if !done {
                retry_at.get_or_insert_with(|| Instant::now() + backoff.next(Duration::from_secs(30)));
            } else if retry_at.is_none() {
                backoff.reset();
            }
            tokio::select! {
                _ = routing.changed() => {}
                () = self.unrouted.due.notified() => {}
                () = sleep_until(retry_at.unwrap_or_else(Instant::now)), if retry_at.is_some() => {}
            }
        }
    }

    fn types(&self) -> Vec<Arc<SyncedType>> {
        let (_, bound) = self.serving.lock().clone();
        if self.needs_lists() { bound.recorded_types(&self.group) } else { Vec::new() }
    }

    async fn subscribe(self: &Arc<Self>) -> Vec<Subscription> {
        let Some(triggers) = self.serving.lock().0.triggers.clone() else { return Vec::new() };
        let mut subscriptions = Vec::new();
        for synced in self.types() {
            let (router, kind) = (self.clone(), synced.kind.clone());
            let callback = move |signal: &Signal<'_>| match signal.meta() {
                Some(object) => _ = router.route(&synced, object),
                None => router.group.reroute(),
            };
            subscriptions.push(triggers.subscribe(&kind, callback).await);
        }
        subscriptions
    }

    /// Notes an object if no link can serve it. Returns the link that should have it, and may have passed it by.
    fn route(&self, synced: &Arc<SyncedType>, object: &Meta) -> Option<(Link, Key)> {
        let (config, bound) = self.serving.lock().clone();
        let key = config.keys_of_source(synced, object).pop()?;
        let Duty::Of(link, _) = bound.duty(&config, synced, &key, object) else { return None };
        let has_it =
            object.has_finalizer(markers::SYNC_FINALIZER) && link.read(|state| state.ledger.holds_copy(&key));
        (!has_it && link.provider().failure().is_none()).then_some((link, key))
    }

    /// Goes through all objects. Returns why a list failed, if one did.
    pub async fn list(&self) -> Option<Problem> {
        let ((config, bound), mut failure) = (self.serving.lock().clone(), None);
        self.unrouted.retry(|_| true);
        for synced in self.types() {
            let mut lister =
                Lister::of_sources(&config, &synced, bound.scope.resolved.is_limited_by_rights());
            while let Some(object) = lister.next().await {
                if let Some((link, key)) = self.route(&synced, &object.metadata) {
                    link.tell(Event::Expect(key)).await;
                }
            }
            failure = failure.or(lister.failure);
        }
        failure
    }

    /// Acts on the objects that are due, from live reads. Returns whether that has all succeeded.
    pub async fn attend(&self) -> bool {
        let each = |(key, synced): (Key, Arc<SyncedType>)| async move {
            let found = self.attend_to(&synced, &key).await;
            let done = found.is_ok();
            self.unrouted.settle(&key, found.unwrap_or_else(|problem| Some((Version::default(), problem))));
            done
        };
        let attempts: Vec<_> = self.unrouted.take_due().into_iter().map(each).collect();
        stream::iter(attempts).buffer_unordered(AT_ONCE).fold(true, async |all, done| all && done).await
    }

    /// Returns what stands in the object's way, if anything does.
    async fn attend_to(&self, synced: &Arc<SyncedType>, key: &Key) -> Result<Option<(Version, Problem)>> {
        let ((config, bound), kind) = (self.serving.lock().clone(), &synced.kind);
        let read = async || {
            let reply = config.consumer(&key.place.namespace).get_meta(kind, &key.place).await;
            discovery::unless_gone(&config.home, kind, reply).await
        };
        let mut latest = read().await?;
        for _ in 0..MOST_ROUNDS {
            let Some(object) = latest else { return Ok(None) };
            let (marks, problem) = match bound.find_duty(&config, synced, key, &object) {
                Duty::Unserved(marks, problem) => (marks, problem),
                Duty::Of(link, _) => {
                    link.tell(Event::Expect(key.clone())).await;
                    return Ok(None);
                }
                Duty::None => return Ok(None),
            };
            let written = match hold(Some(&marks), &problem) {
                Plan::Done(Verdict::Trouble(problem)) => return Ok(Some((object.version(), problem))),
                Plan::Done(_) => return Ok(None),
                Plan::Do(Action::Annotate(problem)) => {
                    annotate(&config, kind, &object, problem.as_ref()).await?
                }
                Plan::Do(_) => {
                    self.group.note_unreached(object.label(markers::PLACED_ON).unwrap_or_default()).await;
                    let written = let_go(&config, config.consumer(&object.namespace), kind, &object).await?;
                    if matches!(written, Written::Done(_)) {
                        return Ok(None);
                    }
                    written
                }
            };
            latest = if let Written::Done(object) = written {
                object.map(|object| object.metadata)
            } else {
                read().await?
            };
        }
        Err(problem!(Progressing, "it keeps changing while it is being synced"))
    }
}
