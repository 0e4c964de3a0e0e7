//! Calls the reconciler for the keys of one cluster.

use std::{collections::HashSet, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep_until, timeout},
};
use tracing::Instrument;

use super::{
    Cluster, Clusters, Next,
    queue::{Ending, Queue},
    watcher::{self, Notice},
};
use crate::{
    cluster::ListQuery,
    object::{Place, tidy},
};

/// How long a key waits while its object is being reconciled under another name of its cluster.
const TWIN_PAUSE: Duration = Duration::from_secs(1);

/// The user's function, without its types.
pub type Reconciler = dyn Fn(Cluster, Value) -> BoxFuture<'static, Result<Next, String>> + Send + Sync;

/// An object, by its cluster's ID: two Secrets or contexts can lead to one cluster.
type Key = (String, Place);

/// What the clusters of one operator share.
pub struct Worker {
    pub clusters: Clusters,
    pub query: ListQuery,
    pub concurrency: usize,
    pub timeout: Duration,
    pub reconciler: Box<Reconciler>,
    pub busy: Mutex<HashSet<Key>>,
}

/// The right to reconcile one object, until this is dropped.
struct Turn<'a> {
    busy: &'a Mutex<HashSet<Key>>,
    key: Key,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.busy.lock().remove(&self.key);
    }
}

impl Worker {
    /// Serves one cluster. Dropping the future cancels its calls.
    pub async fn serve(
        self: Arc<Self>,
        name: String,
        credentials: watch::Receiver<String>,
        rerun: watch::Receiver<()>,
    ) {
        let (sender, notices) = mpsc::channel(256);
        let watcher = Box::pin(watcher::run(&self.clusters, &name, self.query.clone(), sender, credentials));
        tokio::join!(watcher, Arc::clone(&self).dispatch(&name, notices, rerun));
    }

    async fn dispatch(
        self: Arc<Self>,
        name: &str,
        mut notices: mpsc::Receiver<Notice>,
        mut rerun: watch::Receiver<()>,
    ) {
        let mut queue = Queue::default();
        let mut calls = JoinSet::new();
        loop {
            while calls.len() < self.concurrency
                && let Some(place) = queue.take(Instant::now())
            {
                let span = tracing::info_span!("reconcile", cluster = name, object = %place);
                calls.spawn(Arc::clone(&self).call(name.to_owned(), place).instrument(span));
            }
            let due = queue.next_due().filter(|_| calls.len() < self.concurrency);
            tokio::select! {
                notice = notices.recv() => match notice {
                    Some(Notice::Changed(place)) => queue.notice(place, Instant::now()),
                    Some(Notice::Missed) => queue.notice_all(Instant::now()),
                    Some(Notice::NewCredentials) => queue.notice_failing(Instant::now()),
                    None => return,
                },
                Ok(()) = rerun.changed() => queue.notice_all(Instant::now()),
                Some(Ok((place, ending))) = calls.join_next() => queue.finish(place, ending, Instant::now()),
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
            }
        }
    }

    async fn call(self: Arc<Self>, name: String, place: Place) -> (Place, Ending) {
        let attempt = AssertUnwindSafe(Box::pin(self.attempt(&name, &place))).catch_unwind();
        let failure = match timeout(self.timeout, attempt).await {
            Ok(Ok(Ok(ending))) => return (place.clone(), ending),
            Ok(Ok(Err(message))) => tidy(&message, 2000),
            Ok(Err(_)) => "the reconciler panicked".to_owned(),
            Err(_) => format!("the call was cancelled after {}", humantime::format_duration(self.timeout)),
        };
        tracing::warn!(cluster = %name, "{place} will be tried again: {failure}");
        (place.clone(), Ending::Failed)
    }

    async fn attempt(&self, name: &str, place: &Place) -> Result<Ending, String> {
        let cluster = self.clusters.open(name).await.map_err(|problem| problem.to_string())?;
        let Some(_turn) = self.turn((cluster.id().to_owned(), place.clone())) else {
            return Ok(Ending::Done(Next::After(TWIN_PAUSE)));
        };
        let found = cluster.session.get::<Value>(&self.query.kind, place).await;
        match found.map_err(|error| error.to_string())? {
            Some(object) => (self.reconciler)(cluster, object).await.map(Ending::Done),
            None => Ok(Ending::Gone),
        }
    }

    fn turn(&self, key: Key) -> Option<Turn<'_>> {
        let free = self.busy.lock().insert(key.clone());
        free.then(|| Turn { busy: &self.busy, key })
    }
}
