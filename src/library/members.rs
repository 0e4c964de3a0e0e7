//! Where the names and credentials of a set of clusters come from.

use std::{
    collections::BTreeMap,
    future::ready,
    path::{Path, PathBuf},
    time::Duration,
};

use bindery_api::{Reason, binding::KubeconfigSecretRef, markers::short_hash};
use futures::StreamExt;
use tokio::{
    sync::watch,
    task::spawn_blocking,
    time::{Instant, sleep, timeout},
};

use crate::cluster::{
    Backoff, Change, Connection, Connector, Feed, Identity, Meta, Object, Problem, Session, cluster_id,
    load_kubeconfig, read_kubeconfig,
};

const HOME: &str = "home";
const SECRETS_WINDOW: Duration = Duration::from_mins(5);
/// A burst of changes to Secrets costs one list.
const SECRETS_PAUSE: Duration = Duration::from_millis(250);
const FILE_PAUSE: Duration = Duration::from_secs(2);

/// Each cluster's name, with a text that changes when its credentials may have.
pub type Members = BTreeMap<String, String>;

pub enum Origin {
    Home(Session),
    Secrets(Box<Connector>, Box<Feed>),
    Contexts(PathBuf),
}

impl Origin {
    pub async fn connect(&self, name: &str) -> Result<Connection, Problem> {
        let session = match self {
            Self::Home(session) => session.clone(),
            Self::Contexts(path) => Box::pin(open_context(path, name)).await?,
            Self::Secrets(connector, _) => {
                let reference = KubeconfigSecretRef { name: name.to_owned(), key: None, context: None };
                return Box::pin(connector.connect(&reference, None)).await;
            }
        };
        let identity = Identity { id: cluster_id(&session).await?, replaces: None };
        Ok(Connection { session, identity })
    }

    /// The members now, and a cursor from which to watch for changes.
    pub async fn read(&self) -> Result<(Members, String), Problem> {
        match self {
            Self::Home(_) => Ok((Members::from([(HOME.to_owned(), String::new())]), String::new())),
            Self::Contexts(path) => Ok((read_contexts(path).await?, String::new())),
            Self::Secrets(connector, feed) => {
                let mut listing = connector.home.list(feed).await?;
                let mut members = Members::new();
                while let Some(Object { metadata, .. }) = listing.next().await? {
                    if is_member(&metadata) {
                        members.insert(metadata.name, metadata.resource_version);
                    }
                }
                Ok((members, listing.cursor))
            }
        }
    }

    /// Keeps `published` up to date. A read that fails removes nobody.
    pub async fn follow(&self, published: &watch::Sender<Members>) {
        let mut backoff = Backoff::default();
        loop {
            let round = async {
                let (members, cursor) = self.read().await?;
                if *published.borrow() != members {
                    published.send_replace(members);
                }
                self.await_change(&cursor).await
            };
            let began = Instant::now();
            let changed = round.await.unwrap_or_else(|problem| {
                tracing::warn!("clusters join and leave unnoticed: {problem}");
                false
            });
            if changed {
                backoff.reset();
            } else {
                sleep(backoff.after_watch(began.elapsed(), false)).await;
            }
        }
    }

    /// Returns when the members should be read again. It is false if a watch has only come to its end.
    async fn await_change(&self, cursor: &str) -> Result<bool, Problem> {
        match self {
            Self::Home(_) => std::future::pending().await,
            Self::Contexts(_) => sleep(FILE_PAUSE).await,
            Self::Secrets(connector, feed) => {
                let changes = connector.home.watch(feed, cursor, SECRETS_WINDOW).await?;
                let mut news = changes.filter(|change| ready(!matches!(change, Ok(Change::Bookmark(_)))));
                match timeout(SECRETS_WINDOW, news.next()).await {
                    Ok(Some(Ok(_))) => sleep(SECRETS_PAUSE).await,
                    Ok(Some(Err(error))) if !error.spoils_cursor() => return Err(error.into()),
                    _ => return Ok(false),
                }
            }
        }
        Ok(true)
    }
}

/// A provider chooses the labels of a Secret that a claim imports, and must not enrol clusters that way.
fn is_member(secret: &Meta) -> bool {
    !secret.deleting() && !secret.came_from_provider()
}

async fn read_contexts(path: &Path) -> Result<Members, Problem> {
    let invalid = |what: &str| Problem::new(Reason::InvalidKubeconfig, format!("{} {what}", path.display()));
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

async fn open_context(path: &Path, name: &str) -> Result<Session, Problem> {
    let invalid = |what: &str| Problem::new(Reason::InvalidKubeconfig, format!("context {name}: {what}"));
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
