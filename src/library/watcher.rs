//! Turns the changes in one cluster into keys, by bounded watches on fresh clients.

use std::time::Duration;

use futures::StreamExt;
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep, timeout},
};

use super::{Cluster, Clusters};
use crate::cluster::{Backoff, Change, Error, Feed, Object, Place, Problem, Session};

const WINDOW: Duration = Duration::from_mins(1);

pub enum Notice {
    Changed(Place),
    /// Any object may have changed, or gone.
    Missed,
    /// What failed with the old credentials may work now.
    NewCredentials,
}

pub struct Watcher {
    clusters: Clusters,
    name: String,
    feed: Feed,
    notices: mpsc::Sender<Notice>,
    /// The ID of the cluster that `cursor` belongs to. A name can come to mean another cluster.
    listed: Option<String>,
    cursor: String,
    backoff: Backoff,
}

impl Watcher {
    pub fn new(clusters: Clusters, name: String, feed: Feed, notices: mpsc::Sender<Notice>) -> Self {
        Self {
            clusters,
            name,
            feed,
            notices,
            listed: None,
            cursor: String::new(),
            backoff: Backoff::default(),
        }
    }

    /// A change of `credentials` cancels the watch, or the pause, at once.
    pub async fn run(mut self, mut credentials: watch::Receiver<String>) {
        loop {
            tokio::select! {
                () = self.round() => {}
                Ok(()) = credentials.changed() => {
                    self.backoff.reset();
                    self.tell(Notice::NewCredentials).await;
                }
            }
        }
    }

    async fn round(&mut self) {
        let (began, cursor) = (Instant::now(), self.cursor.clone());
        if let Err(problem) = self.poll().await {
            tracing::warn!(cluster = %self.name, "changes go unnoticed for now: {problem}");
        }
        sleep(self.backoff.after_watch(began.elapsed(), self.cursor != cursor)).await;
    }

    async fn poll(&mut self) -> Result<(), Problem> {
        let cluster = self.clusters.open(&self.name).await?;
        if self.listed.as_deref() != Some(cluster.id()) {
            self.list(&cluster).await?;
        }
        // The margin ends a watch whose connection has died in silence.
        let watched = timeout(WINDOW + Session::DEFAULT_TIMEOUT, self.watch(&cluster.session)).await;
        match watched {
            Ok(Err(error)) if error.spoils_cursor() => self.listed = None,
            Ok(Err(error)) => return Err(error.into()),
            Ok(Ok(())) | Err(_) => {}
        }
        Ok(())
    }

    async fn list(&mut self, cluster: &Cluster) -> Result<(), Error> {
        let mut listing = cluster.session.list(&self.feed).await?;
        self.tell(Notice::Missed).await;
        while let Some(object) = listing.next::<Object>().await? {
            self.tell(Notice::Changed(object.metadata.place())).await;
        }
        self.cursor = listing.cursor;
        self.listed = Some(cluster.id().to_owned());
        Ok(())
    }

    async fn watch(&mut self, session: &Session) -> Result<(), Error> {
        let mut changes = session.watch(&self.feed, &self.cursor, WINDOW).await?;
        while let Some(change) = changes.next().await {
            let change = change?;
            if let Change::Present(object) | Change::Left(object) = &change {
                self.tell(Notice::Changed(object.metadata.place())).await;
            }
            // Only now, so that a watch that is cancelled loses nothing.
            change.cursor().clone_into(&mut self.cursor);
        }
        Ok(())
    }

    async fn tell(&self, notice: Notice) {
        let _ = self.notices.send(notice).await;
    }
}
