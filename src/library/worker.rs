//! Calls the reconciler for the keys of one cluster.

use std::{
    collections::{HashMap, HashSet},
    panic::AssertUnwindSafe,
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::{FutureExt, StreamExt, channel::mpsc, future::BoxFuture};
use kube::runtime::scheduler::{ScheduleRequest, scheduler};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, timeout},
};
use tracing::Instrument;

use super::{Cluster, Clusters, Next};
use crate::{
    backoff::Backoff,
    cluster::{Change, ListQuery, Seen, Watcher},
    object::{Place, tidy},
};

const WINDOW: Duration = Duration::from_mins(1);
const LONGEST_BACKOFF: Duration = Duration::from_mins(5);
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

/// How a call ended.
#[derive(Clone, Copy)]
enum Ending {
    Done(Next),
    Gone,
    Failed,
}

/// The objects of one cluster. The scheduler keeps the earliest request for each.
struct Keys {
    requests: mpsc::UnboundedSender<ScheduleRequest<Place>>,
    /// Those that have had a call, each with its back-off if that failed.
    known: Mutex<HashMap<Place, Option<Backoff>>>,
}

impl Keys {
    fn call(&self, message: Place, delay: Duration) {
        let Some(run_at) = Instant::now().checked_add(delay) else { return };
        _ = self.requests.unbounded_send(ScheduleRequest { message, run_at });
    }

    fn call_all(&self, only_failing: bool) {
        for (place, _) in self.known.lock().iter().filter(|(_, backoff)| !only_failing || backoff.is_some()) {
            self.call(place.clone(), Duration::ZERO);
        }
    }

    fn finish(&self, place: Place, ending: Ending) {
        let mut known = self.known.lock();
        let mut backoff = known.remove(&place).flatten().filter(|_| matches!(ending, Ending::Failed));
        match ending {
            Ending::Gone => return,
            Ending::Done(Next::OnChange) => {}
            Ending::Done(Next::After(delay)) => self.call(place.clone(), delay),
            Ending::Failed => self.call(place.clone(), backoff.get_or_insert_default().next(LONGEST_BACKOFF)),
        }
        known.insert(place, backoff);
    }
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
        mut credentials: watch::Receiver<String>,
        rerun: watch::Receiver<()>,
    ) {
        let (requests, due) = mpsc::unbounded();
        let keys = Keys { requests, known: Mutex::default() };
        let connect =
            async || self.clusters.open(&name).await.map(|cluster| (cluster.session, cluster.identity.id));
        let tell = |seen| match seen {
            Seen::Change(Change::Present(object) | Change::Left(object)) => {
                keys.call(object.metadata.place(), Duration::ZERO);
            }
            Seen::Gap { .. } => keys.call_all(false),
            Seen::Failure { problem, .. } => {
                tracing::warn!(cluster = %name, "changes go unnoticed for now: {problem}");
            }
            _ => {}
        };
        let watch = async {
            let mut watcher = Watcher::new(self.query.clone(), WINDOW, true);
            loop {
                tokio::select! {
                    () = watcher.run(&connect, &tell) => {}
                    // What failed with the old credentials may work now.
                    Ok(()) = credentials.changed() => keys.call_all(true),
                }
            }
        };
        tokio::join!(Box::pin(watch), self.dispatch(&name, &keys, due, rerun));
    }

    async fn dispatch(
        self: &Arc<Self>,
        name: &str,
        keys: &Keys,
        due: mpsc::UnboundedReceiver<ScheduleRequest<Place>>,
        mut rerun: watch::Receiver<()>,
    ) {
        let (mut due, mut calls, mut running) = (pin!(scheduler(due)), JoinSet::new(), HashSet::new());
        loop {
            let next = async {
                if running.len() >= self.concurrency {
                    due.as_mut().hold().next().await;
                }
                due.as_mut().hold_unless(|place| !running.contains(place)).next().await
            };
            tokio::select! {
                Some(place) = next => {
                    let span = tracing::info_span!("reconcile", cluster = name, object = %place);
                    running.insert(place.clone());
                    keys.known.lock().entry(place.clone()).or_default();
                    calls.spawn(self.clone().call(name.to_owned(), place).instrument(span));
                }
                Some(Ok((place, ending))) = calls.join_next() => {
                    running.remove(&place);
                    keys.finish(place, ending);
                }
                Ok(()) = rerun.changed() => keys.call_all(false),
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
        let key = (cluster.id().to_owned(), place.clone());
        if !self.busy.lock().insert(key.clone()) {
            return Ok(Ending::Done(Next::After(TWIN_PAUSE)));
        }
        let _turn = Turn { busy: &self.busy, key };
        let found = cluster.session.get::<Value>(&self.query.kind, place).await;
        match found.map_err(|error| error.to_string())? {
            Some(object) => (self.reconciler)(cluster, object).await.map(Ending::Done),
            None => Ok(Ending::Gone),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn failures_wait_longer_each_time_and_a_key_is_known_until_its_object_is_gone() {
        let (requests, mut asked) = mpsc::unbounded();
        let keys = Keys { requests, known: Mutex::default() };
        let mut wait_after = |ending| {
            keys.finish(Place::global("a"), ending);
            asked.try_recv().ok().map(|request| request.run_at - Instant::now())
        };
        let (minute, failed) = (Duration::from_mins(1), Ending::Failed);
        let waits = [failed, failed, Ending::Done(Next::After(minute)), failed].map(&mut wait_after);
        assert!(waits[0] < waits[1] && waits[2] == Some(minute) && waits[3] < waits[1], "{waits:?}");
        for (ending, is_known) in [(Ending::Done(Next::After(Duration::MAX)), true), (Ending::Gone, false)] {
            assert_eq!((wait_after(ending), keys.known.lock().len()), (None, is_known.into()));
        }
    }
}
