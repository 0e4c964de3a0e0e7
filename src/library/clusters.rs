use std::{collections::BTreeMap, fmt, path::PathBuf, sync::Arc, time::Duration};

use bindery_api::Reason;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Secret;

use super::members::Origin;
use crate::{
    cluster::{
        Connection, Connector, Gate, Identity, ListQuery, Session, home_session, kubeconfig::Allowances,
    },
    object::{Problem, problem},
};

/// How many clusters [`Clusters::each`] works on at once, apart from those that take over a second.
const AT_ONCE: u32 = 32;

/// A set of clusters, which may join and leave.
///
/// It says where their credentials are, and holds none of them. Clones are cheap.
#[derive(Clone)]
pub struct Clusters {
    pub(super) origin: Arc<Origin>,
}

impl Clusters {
    /// A cluster for each kubeconfig Secret in `namespace` of the `home` cluster that matches the label
    /// `selector`, named after the Secret. `bindery.dev/fleet=NAME` picks the clusters of a FleetSync.
    ///
    /// A Secret is read as a Binding reads one with no `key` and no `context`, and watched. One that is being
    /// deleted, or that a claim has imported, is no member. A list that fails removes none.
    ///
    /// These kubeconfigs are untrusted: `exec`, `auth-provider`, file paths and insecure TLS are refused.
    pub fn from_secrets(home: kube::Config, namespace: &str, selector: &str) -> Result<Self, Problem> {
        if namespace.is_empty() {
            return Err(problem!(InvalidSelector, "name the namespace that holds the Secrets"));
        }
        let connector = Connector::new(open_home(home)?, namespace, Allowances::default());
        let query = ListQuery::of::<Secret>(namespace).labelled(selector).metadata();
        Ok(Self { origin: Arc::new(Origin::Secrets(Box::new(connector), Box::new(query))) })
    }

    /// A cluster for each context of a kubeconfig file, named after the context. The file is read every 2 s. If
    /// it cannot be read, or has no context, no member is removed.
    ///
    /// The file is trusted, as kubectl trusts it: its credential plugins are run, for every connection.
    pub fn from_contexts(path: impl Into<PathBuf>) -> Self {
        Self { origin: Arc::new(Origin::Contexts(path.into())) }
    }

    /// The program's own cluster alone, named `home`. Its client is the only one that is kept.
    pub fn home(config: kube::Config) -> Result<Self, Problem> {
        Ok(Self { origin: Arc::new(Origin::Home(open_home(config)?)) })
    }

    /// The names of the members at this moment, in order.
    pub async fn names(&self) -> Result<Vec<String>, Problem> {
        Ok(self.origin.read().await?.into_keys().collect())
    }

    /// Reads one member's credentials anew, and connects to it.
    pub async fn connect(&self, name: &str) -> Result<Cluster, Problem> {
        if !self.origin.read().await?.contains_key(name) {
            let message = format!("no cluster is named {name}; add a Secret or a context of that name");
            return Err(Problem::new(Reason::UnknownProvider, message));
        }
        self.open(name).await
    }

    /// Connects to every member and does `work` there, 32 at a time. Returns the results by name, once all have
    /// ended.
    ///
    /// One that takes over a second gives up its place, so a cluster that hangs holds up no other's work. The
    /// outer error says that the members could not be listed.
    pub async fn each<T, E, F, Fut>(&self, work: F) -> Result<BTreeMap<String, Result<T, E>>, Problem>
    where
        F: Fn(Cluster) -> Fut,
        Fut: Future<Output = Result<T, E>>,
        E: From<Problem>,
    {
        let names = self.names().await?;
        let (gate, work) = (&Gate::new(AT_ONCE, Duration::from_secs(1)), &work);
        let mut visits = Vec::new();
        for name in &names {
            visits.push(gate.run(Box::pin(async move {
                let cluster = self.open(name).await?;
                work(cluster).await
            })));
        }
        let results = join_all(visits).await;
        Ok(names.into_iter().zip(results).collect())
    }

    /// Connects to a cluster that is known to be a member.
    pub(super) async fn open(&self, name: &str) -> Result<Cluster, Problem> {
        let Connection { session, identity } = self.origin.connect(name).await?;
        Ok(Cluster { name: name.to_owned(), session, identity })
    }
}

impl fmt::Debug for Clusters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Clusters").finish_non_exhaustive()
    }
}

fn open_home(config: kube::Config) -> Result<Session, Problem> {
    home_session(config).map_err(|error| Problem::new(Reason::InvalidKubeconfig, error.to_string()))
}

/// A fresh connection to one cluster.
///
/// It has the credentials of the moment when it was made. Use it for one piece of work, and drop it.
#[derive(Clone)]
pub struct Cluster {
    name: String,
    pub(super) session: Session,
    pub(super) identity: Identity,
}

impl Cluster {
    /// The name of its Secret or context.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The UID of its `kube-system` namespace, which a rename does not change.
    pub fn id(&self) -> &str {
        &self.identity.id
    }

    /// A kube client on this connection. A request fails if its reply has not begun within 30 seconds.
    pub fn client(&self) -> kube::Client {
        self.session.client()
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster").field("name", &self.name).field("id", &self.id()).finish_non_exhaustive()
    }
}
