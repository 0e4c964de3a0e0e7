//! Turns the changes in one cluster into keys, by bounded watches on fresh clients.

use std::time::Duration;

use tokio::sync::{mpsc, watch};

use super::Clusters;
use crate::{
    cluster::{Change, Error, ListQuery, Listing, Seen, Watcher},
    object::{Object, Place},
};

const WINDOW: Duration = Duration::from_mins(1);

pub enum Notice {
    Changed(Place),
    /// Any object may have changed, or gone.
    Missed,
    /// What failed with the old credentials may work now.
    NewCredentials,
}

/// A change of `credentials` cancels the watch, or the pause, at once.
pub async fn run(
    clusters: &Clusters,
    name: &str,
    query: ListQuery,
    notices: mpsc::Sender<Notice>,
    mut credentials: watch::Receiver<String>,
) {
    let connect = async || clusters.open(name).await.map(|cluster| (cluster.session, cluster.identity.id));
    let (mut watcher, mut listing) = (Watcher::new(query, WINDOW, 500), false);
    loop {
        let step = async {
            // Taken first, so that a step which is cancelled loses nothing.
            let Ok(room) = notices.reserve().await else { return Ok(()) };
            match watcher.next(&connect).await {
                Seen::Change(Change::Present(object) | Change::Left(object)) => {
                    room.send(Notice::Changed(object.metadata.place()));
                }
                Seen::Change(Change::Bookmark(_)) => {}
                Seen::List { listing: objects, .. } => {
                    room.send(Notice::Missed);
                    listing = true;
                    tell_all(objects, &notices).await.inspect_err(|_| watcher.lose_list())?;
                    listing = false;
                }
                Seen::Failure { problem, .. } => return Err(problem),
            }
            Ok(())
        };
        tokio::select! {
            stepped = step => if let Err(problem) = stepped {
                tracing::warn!(cluster = %name, "changes go unnoticed for now: {problem}");
            },
            Ok(()) = credentials.changed() => {
                watcher.restart(listing);
                _ = notices.send(Notice::NewCredentials).await;
            }
        }
    }
}

async fn tell_all(mut listing: Listing, notices: &mpsc::Sender<Notice>) -> Result<(), Error> {
    while let Some(object) = listing.next::<Object>().await? {
        _ = notices.send(Notice::Changed(object.metadata.place())).await;
    }
    Ok(())
}
