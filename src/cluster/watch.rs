//! The one loop that follows changes, in the consumer and on providers.

use std::time::Duration;

use futures::{StreamExt, stream::BoxStream};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::{
    error::Error,
    list::{Change, ListQuery, Listing},
    session::Session,
};
use crate::{backoff::Backoff, object::Problem};

const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// The changes from a cursor on, until a set time. It holds no client, so that an idle one costs little memory.
pub struct Watch {
    pub cursor: String,
    end: Instant,
    changes: Option<BoxStream<'static, Result<Change, Error>>>,
    not_before: Instant,
    backoff: Backoff,
}

impl Watch {
    /// The server ends a watch. This is how long we wait beyond that, for one that has died in silence.
    pub const MARGIN: Duration = Duration::from_millis(500);

    pub fn new(cursor: &str, end: Instant) -> Self {
        Self {
            cursor: cursor.to_owned(),
            end,
            changes: None,
            not_before: Instant::now(),
            backoff: Backoff::default(),
        }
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

    pub async fn open(&mut self, session: &Session, query: &ListQuery) -> Result<(), Error> {
        let pause = self.backoff.next(LONGEST_PAUSE);
        self.rest(pause.max(Duration::from_secs(1)));
        self.changes = Some(Box::pin(session.watch(query, &self.cursor, self.time_left())).await?.boxed());
        Ok(())
    }

    /// `None` when the request has ended.
    pub async fn next(&mut self) -> Result<Option<Change>, Error> {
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
    /// The size of the pages of a list.
    page: usize,
    /// The ID of a cluster, and a cursor in it. A name can come to mean another cluster.
    position: Option<(String, String)>,
    watch: Option<(Session, Watch)>,
    backoff: Backoff,
    failed: bool,
}

pub enum Seen {
    Change(Change),
    /// Anything may have changed before this list. With `rewound`, the cluster has been restored.
    List {
        listing: Listing,
        rewound: bool,
    },
    /// The next call tries again, after a pause. With `unserved`, the kind's CRD is missing.
    Failure {
        problem: Problem,
        unserved: bool,
    },
}

impl Watcher {
    pub fn new(query: ListQuery, window: Duration, page: usize) -> Self {
        Self { query, window, page, position: None, watch: None, backoff: Backoff::default(), failed: false }
    }

    /// The next call connects again, at once. With `relist`, it also starts from a new list.
    pub fn restart(&mut self, relist: bool) {
        (self.watch, self.failed) = (None, false);
        self.position.take_if(|_| relist);
    }

    /// The list that the last call returned could not be read to its end.
    pub fn lose_list(&mut self) {
        (self.watch, self.position, self.failed) = (None, None, true);
    }

    /// `connect` gives a client, and the ID of its cluster.
    pub async fn next<F: Future<Output = Result<(Session, String), Problem>>>(
        &mut self,
        connect: impl Fn() -> F,
    ) -> Seen {
        loop {
            let seen = if self.watch.is_some() {
                self.follow().await
            } else {
                if self.failed {
                    sleep(self.backoff.next(LONGEST_PAUSE)).await;
                }
                match connect().await {
                    Ok((session, id)) => self.start(&session, id).await,
                    Err(problem) => Ok(Some(Seen::Failure { problem, unserved: false })),
                }
            };
            self.failed = matches!(seen, Err(_) | Ok(Some(Seen::Failure { .. })));
            match seen {
                Ok(None) => {}
                Ok(Some(seen)) => return seen,
                Err(error) if error.spoils_cursor() && self.position.is_some() => self.lose_list(),
                Err(error) => {
                    self.watch = None;
                    return Seen::Failure { unserved: error.code() == Some(404), problem: error.into() };
                }
            }
        }
    }

    async fn start(&mut self, session: &Session, id: String) -> Result<Option<Seen>, Error> {
        let known =
            self.position.as_ref().filter(|(known, _)| *known == id).map(|(_, cursor)| cursor.clone());
        let (cursor, seen) = match known {
            Some(cursor) if !session.has_rewound(&self.query, &cursor).await => (cursor, None),
            known => {
                let listing = session.list_by(self.query.clone(), self.page).await?;
                (listing.cursor.clone(), Some(Seen::List { listing, rewound: known.is_some() }))
            }
        };
        self.watch = Some((session.clone(), Watch::new(&cursor, Instant::now() + self.window)));
        self.position = Some((id, cursor));
        Ok(seen)
    }

    async fn follow(&mut self) -> Result<Option<Seen>, Error> {
        let (Some((session, watch)), Some((_, cursor))) = (&mut self.watch, &mut self.position) else {
            return Ok(None);
        };
        if let Some(change) = watch.next().await? {
            self.backoff.reset();
            cursor.clone_from(&watch.cursor);
            return Ok((!matches!(change, Change::Bookmark(_))).then_some(Seen::Change(change)));
        }
        if watch.is_due().await {
            watch.open(session, &self.query).await?;
        } else {
            self.backoff.reset();
            self.watch = None;
        }
        Ok(None)
    }
}
