use std::{collections::HashMap, fmt::Display, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use kube::Resource;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{Cluster, Clusters, members::Members, worker::Worker};
use crate::cluster::ListQuery;

/// When a reconciler wants its next call for an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Next {
    /// When the object changes.
    OnChange,
    /// After this long, or sooner if the object changes.
    After(Duration),
}

/// Runs one reconciler over a kind in every cluster of a set, while clusters join and leave.
///
/// ```no_run
/// use bindery::{Cluster, Clusters, Next, Operator};
/// use k8s_openapi::api::core::v1::Namespace;
/// use kube::ResourceExt;
///
/// async fn greet(cluster: Cluster, namespace: Namespace) -> Result<Next, kube::Error> {
///     let version = cluster.client().apiserver_version().await?.git_version;
///     println!("{} ({version}) has the namespace {}", cluster.name(), namespace.name_any());
///     Ok(Next::OnChange)
/// }
///
/// #[tokio::main]
/// async fn main() -> Result<(), Box<dyn std::error::Error>> {
///     let clusters = Clusters::from_secrets(kube::Config::infer().await?, "fleet", "env=prod")?;
///     Operator::new(clusters).run(greet).await;
///     Ok(())
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Operator {
    clusters: Clusters,
    namespace: String,
    concurrency: usize,
    timeout: Duration,
    targets: Option<Clusters>,
}

impl Operator {
    /// An operator for all namespaces of these clusters.
    pub fn new(clusters: Clusters) -> Self {
        let timeout = Duration::from_mins(5);
        Self { clusters, namespace: String::new(), concurrency: 8, timeout, targets: None }
    }

    /// Serves only this namespace of each cluster.
    pub fn within(self, namespace: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    /// How many calls may run at once for each cluster: 8 by default, and at least 1.
    pub fn concurrency(self, calls: usize) -> Self {
        Self { concurrency: calls.max(1), ..self }
    }

    /// After how long a call is cancelled and counts as failed: 5 minutes by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Also reconciles every object when a cluster joins or leaves `targets`, the set that the reconciler acts on.
    pub fn acting_on(self, targets: Clusters) -> Self {
        Self { targets: Some(targets), ..self }
    }

    /// Calls `reconcile` for each object of kind `K`, at the start and after each change, until this future is
    /// dropped.
    ///
    /// A call gets a fresh connection and the object as it has just been read. That costs a read of the
    /// credentials, a TLS handshake and two GETs. Each cluster has one metadata-only watch, which is renewed
    /// every minute, and when its credentials change. Your own writes cause a call too, so write the same
    /// status for the same state.
    ///
    /// An object has one call at a time, even if two names lead to its cluster, and a change during a call
    /// brings one more. There is none once it is gone: clean up behind a finalizer.
    ///
    /// An error, a panic, a timeout or an object that does not fit `K` is logged through `tracing`. That object
    /// is tried again after 0.5 s, doubling to 5 minutes, or when it or the credentials change. A cluster that
    /// hangs or lacks the CRD is retried, and delays no other. The calls for a cluster that leaves are
    /// cancelled.
    pub async fn run<K, E, F, Fut>(self, reconcile: F)
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + 'static,
        F: Fn(Cluster, K) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Next, E>> + Send + 'static,
        E: Display + 'static,
    {
        let reconciler = move |cluster: Cluster, object: Value| -> BoxFuture<'static, Result<Next, String>> {
            // serde's message would quote the object, which may be a Secret.
            let Ok(object) = serde_json::from_value::<K>(object) else {
                let message =
                    format!("it does not fit {}; make type and schema agree", std::any::type_name::<K>());
                return std::future::ready(Err(message)).boxed();
            };
            reconcile(cluster, object).map(|result| result.map_err(|error| format!("{error:#}"))).boxed()
        };
        let worker = Arc::new(Worker {
            clusters: self.clusters,
            query: ListQuery::of::<K>(&self.namespace).metadata(),
            concurrency: self.concurrency,
            timeout: self.timeout,
            reconciler: Box::new(reconciler),
            busy: Mutex::default(),
        });
        let rerun = watch::Sender::new(());
        tokio::join!(serve_members(&worker, &rerun), signal_joins(self.targets, &rerun));
    }
}

/// The members as they change, for as long as the handle is kept.
fn follow(clusters: &Clusters) -> (watch::Receiver<Members>, AbortOnDropHandle<()>) {
    let (published, members) = watch::channel(Members::new());
    let origin = Arc::clone(&clusters.origin);
    (members, AbortOnDropHandle::new(tokio::spawn(async move { origin.follow(&published).await })))
}

/// Keeps a task for each member.
async fn serve_members(worker: &Arc<Worker>, rerun: &watch::Sender<()>) {
    let (mut members, _following) = follow(&worker.clusters);
    let mut served: HashMap<String, (watch::Sender<String>, AbortOnDropHandle<()>)> = HashMap::new();
    while members.changed().await.is_ok() {
        let current = members.borrow_and_update().clone();
        for (name, _) in served.extract_if(|name, _| !current.contains_key(name)) {
            tracing::info!(cluster = %name, "a cluster has left");
        }
        for (name, revision) in current {
            if let Some((credentials, _)) = served.get(&name) {
                credentials.send_if_modified(|known| std::mem::replace(known, revision) != *known);
                continue;
            }
            tracing::info!(cluster = %name, "a cluster has joined");
            let (credentials, changes) = watch::channel(revision);
            let task = tokio::spawn(Arc::clone(worker).serve(name.clone(), changes, rerun.subscribe()));
            served.insert(name, (credentials, AbortOnDropHandle::new(task)));
        }
    }
}

/// Only names count: in a large fleet, some token is always being renewed.
async fn signal_joins(targets: Option<Clusters>, rerun: &watch::Sender<()>) {
    let Some(targets) = targets else { return };
    let (mut members, _following) = follow(&targets);
    let mut known = Members::new();
    while members.changed().await.is_ok() {
        let current = members.borrow_and_update().clone();
        if !current.keys().eq(known.keys()) {
            rerun.send_replace(());
        }
        known = current;
    }
}
