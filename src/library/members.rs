//! Where the names and credentials of a set of clusters come from.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use bindery_api::{Reason, binding::KubeconfigSecretRef, markers::short_hash};
use tokio::{
    sync::watch,
    task::spawn_blocking,
    time::{sleep, timeout},
};

use crate::{
    cluster::{
        Change, Connection, Connector, Identity, ListQuery, Seen, Session, Watcher, cluster_id,
        load_kubeconfig, read_kubeconfig,
    },
    object::{Meta, Object, Problem, Result, problem},
};

const HOME: &str = "home";
const SECRETS_WINDOW: Duration = Duration::from_mins(5);
const FILE_PAUSE: Duration = Duration::from_secs(2);

/// Each cluster's name, with a text that changes when its credentials may have.
pub type Members = BTreeMap<String, String>;

pub enum Origin {
    Home(Session),
    Secrets(Box<Connector>, Box<ListQuery>),
    Contexts(PathBuf),
}

impl Origin {
    pub async fn connect(&self, name: &str) -> Result<Connection> {
        let session = match self {
            Self::Home(session) => session.clone(),
            Self::Contexts(path) => Box::pin(open_context(path, name)).await?,
            Self::Secrets(connector, _) => {
                let reference = KubeconfigSecretRef { name: name.to_owned(), key: None, context: None };
                return Box::pin(connector.connect(&reference, None)).await;
            }
        };
        let identity = Identity { id: cluster_id(&session).await?, ..Identity::default() };
        Ok(Connection { session, identity })
    }

    pub async fn read(&self) -> Result<Members> {
        match self {
            Self::Home(_) => Ok(Members::from([(HOME.to_owned(), String::new())])),
            Self::Contexts(path) => read_contexts(path).await,
            Self::Secrets(connector, query) => {
                let secrets = connector.home.find(query, is_member).await?;
                Ok(secrets.into_iter().map(|secret| (secret.name, secret.resource_version)).collect())
            }
        }
    }

    /// Keeps `published` up to date. A read that fails removes nobody.
    pub async fn follow(&self, published: &watch::Sender<Members>) {
        let complain = |problem| tracing::warn!("clusters join and leave unnoticed: {problem}");
        let Self::Secrets(connector, query) = self else {
            loop {
                _ = self.read().await.map(|members| published.send_replace(members)).map_err(complain);
                sleep(FILE_PAUSE).await;
            }
        };
        // A list is published only as a whole.
        let mut listed = None;
        let tell = |seen| match seen {
            Seen::Gap { .. } => listed = Some(Members::new()),
            Seen::Listed => _ = published.send_replace(listed.take().unwrap_or_default()),
            Seen::Failure { problem, .. } => complain(problem),
            Seen::Change(change) => match &mut listed {
                Some(members) => note(members, change),
                None => published.send_modify(|members| note(members, change)),
            },
        };
        let mut watcher = Watcher::new(ListQuery::clone(query), SECRETS_WINDOW, true);
        watcher.run(async || Ok((connector.home.clone(), String::new())), tell).await;
    }
}

fn note(members: &mut Members, change: Change) {
    match change {
        Change::Present(Object { metadata, .. }) if is_member(&metadata) => {
            members.insert(metadata.name, metadata.resource_version)
        }
        Change::Present(secret) | Change::Left(secret) => members.remove(&secret.metadata.name),
        Change::Bookmark(_) => None,
    };
}

/// A provider chooses the labels of a Secret that a claim imports, and must not enrol clusters that way.
fn is_member(secret: &Meta) -> bool {
    !secret.deleting() && !secret.came_from_provider()
}

async fn read_contexts(path: &Path) -> Result<Members> {
    let invalid = |what: &str| problem!(InvalidKubeconfig, "{} {what}", path.display());
    let bytes = tokio::fs::read(path).await.map_err(|error| invalid(&format!("cannot be read: {error}")))?;
    let digest = short_hash(bytes, 16);
    let (_, file) = read_kubeconfig(Some(path))
        .map_err(|error| Problem::new(Reason::InvalidKubeconfig, error.to_string()))?;
    // A file that is being rewritten looks like this too.
    if file.contexts.is_empty() {
        return Err(invalid("has no context; add one for each cluster"));
    }
    Ok(file.contexts.into_iter().map(|context| (context.name, digest.clone())).collect())
}

async fn open_context(path: &Path, name: &str) -> Result<Session> {
    let invalid = |what: &str| problem!(InvalidKubeconfig, "context {name}: {what}");
    let loaded = load_kubeconfig(Some(path), Some(name)).await;
    // The outermost message advises a flag of the command line; its cause says what is wrong.
    let cause =
        |error: anyhow::Error| error.chain().nth(1).map_or_else(|| error.to_string(), ToString::to_string);
    let config = loaded.map_err(|error| invalid(&cause(error)))?;
    // kube runs a credential plugin while it builds the client, and blocks on it.
    match timeout(Session::DEFAULT_TIMEOUT, spawn_blocking(move || Session::fresh(config))).await {
        Ok(Ok(session)) => session,
        Ok(Err(_)) | Err(_) => Err(invalid("no credentials came; try kubectl version with this context")),
    }
}
