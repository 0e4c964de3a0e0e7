//! The one loop that follows changes, in the consumer and on providers.

use std::time::Duration;

use futures::{StreamExt, stream::BoxStream};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::{
    error::Reply,
    list::{Change, ListQuery, PAGE},
    session::Session,
};
use crate::{
    backoff::Backoff,
    object::{Problem, Result},
};

const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// The changes from a cursor on, until a set time. It holds no client, so that an idle one costs little memory.
pub struct Watch {
    pub cursor: String,
    end: Instant,
    changes: Option<BoxStream<'static, Reply<Change>>>,
    not_before: Instant,
    backoff: Backoff,
}

impl Watch {
    /// The server ends a watch. This is how long we wait beyond that, for one that has died in silence.
    pub const MARGIN: Duration = Duration::from_millis(500);

    pub fn new(cursor: &str, end: Instant) -> Self {
        let (not_before, backoff) = (Instant::now(), Backoff::default());
        Self { cursor: cursor.to_owned(), end, changes: None, not_before, backoff }
    }

    /// Puts off the next request.
    pub fn rest(&mut self, pause: Duration) {
        self.not_before = Instant::now() + pause;
    }

    fn time_left(&self) -> Duration {
        self.end.saturating_duration_since(Instant::now()) + Self::MARGIN
    }

    /// Waits until a request may be sent, and returns whether there is still time for one. The last may have ended
    /// early, as when its CRD changes or we fell behind.
    pub async fn is_due(&mut self) -> bool {
        if self.not_before > Instant::now() {
            sleep_until(self.not_before.min(self.end)).await;
        }
        self.time_left() >= Duration::from_secs(1)
    }

    pub async fn open(&mut self, session: &Session, query: &ListQuery) -> Reply<()> {
        let pause = self.backoff.next(LONGEST_PAUSE);
        self.rest(pause.max(Duration::from_secs(1)));
        self.changes = Some(Box::pin(session.watch(query, &self.cursor, self.time_left())).await?.boxed());
        Ok(())
    }

    /// `None` when the request has ended.
    pub async fn next(&mut self) -> Reply<Option<Change>> {
        let Some(changes) = &mut self.changes else { return Ok(None) };
        let change = timeout_at(self.end + Self::MARGIN, changes.next()).await.ok().flatten().transpose();
        if let Ok(Some(change)) = &change {
            self.backoff.reset();
            change.cursor().clone_into(&mut self.cursor);
        } else {
            self.changes = None;
        }
        change
    }
}

/// One watch after another, for ever, each on the client that it is given.
pub struct Watcher {
    query: ListQuery,
    window: Duration,
    /// Whether a gap is followed by every object.
    lists: bool,
    /// The ID of a cluster, and a cursor in it. A name can come to mean another cluster.
    position: Option<(String, String)>,
    backoff: Backoff,
}

#[expect(clippy::large_enum_variant, reason = "nearly all are changes, and none is stored")]
pub enum Seen {
    /// Anything may have changed before this. With `rewound`, the cluster has been restored.
    Gap {
        rewound: bool,
    },
    Change(Change),
    /// The objects that follow a gap have all been seen.
    Listed,
    /// It is tried again after a pause. With `unserved`, the kind's CRD is missing.
    Failure {
        problem: Problem,
        unserved: bool,
    },
}

impl Watcher {
    pub fn new(query: ListQuery, window: Duration, lists: bool) -> Self {
        Self { query, window, lists, position: None, backoff: Backoff::default() }
    }

    /// `connect` gives a client, and the ID of its cluster. If this is cancelled, the next call misses nothing.
    pub async fn run<F>(&mut self, connect: impl Fn() -> F, mut tell: impl FnMut(Seen))
    where
        F: Future<Output = Result<(Session, String)>>,
    {
        loop {
            match connect().await {
                Err(problem) => tell(Seen::Failure { problem, unserved: false }),
                Ok((session, id)) => match self.follow(&session, id, &mut tell).await {
                    Ok(()) => continue,
                    Err(error) if error.spoils_cursor() && self.position.is_some() => self.position = None,
                    Err(error) => {
                        tell(Seen::Failure { unserved: error.code() == Some(404), problem: error.into() });
                    }
                },
            }
            sleep(self.backoff.next(LONGEST_PAUSE)).await;
        }
    }

    async fn follow(&mut self, session: &Session, id: String, tell: &mut impl FnMut(Seen)) -> Reply<()> {
        let cursor = match self.position.clone().filter(|(known, _)| *known == id) {
            Some((_, cursor)) if !session.has_rewound(&self.query, &cursor).await => cursor,
            known => {
                let mut listing =
                    session.list_by(self.query.clone(), if self.lists { PAGE } else { 1 }).await?;
                self.position = None;
                tell(Seen::Gap { rewound: known.is_some() });
                while self.lists
                    && let Some(object) = listing.next().await?
                {
                    tell(Seen::Change(Change::Present(object)));
                }
                tell(Seen::Listed);
                listing.cursor
            }
        };
        let mut watch = Watch::new(&cursor, Instant::now() + self.window);
        let (_, cursor) = self.position.insert((id, cursor));
        while watch.is_due().await {
            watch.open(session, &self.query).await?;
            while let Some(change) = watch.next().await? {
                self.backoff.reset();
                cursor.clone_from(&watch.cursor);
                tell(Seen::Change(change));
            }
        }
        self.backoff.reset();
        Ok(())
    }
}
