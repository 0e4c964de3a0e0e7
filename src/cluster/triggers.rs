//! Shared metadata-only watches on the consumer. They store nothing, and so need no initial list:
//! a subscriber lists for itself after it has subscribed.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::StreamExt;
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{Backoff, Change, Error, Feed, Kind, Meta, Session};

const WINDOW: Duration = Duration::from_mins(5);

/// What a subscriber is told.
pub enum Signal<'a> {
    Present(&'a Meta),
    Gone(&'a Meta),
    /// Anything may have changed.
    Missed,
}

impl Signal<'_> {
    pub fn meta(&self) -> Option<&Meta> {
        match self {
            Self::Present(meta) | Self::Gone(meta) => Some(meta),
            Self::Missed => None,
        }
    }
}

type Callback = dyn Fn(&Signal<'_>) + Send + Sync;
type Subscribers = Mutex<Vec<Weak<Callback>>>;

/// One watch for each kind that has subscribers.
#[derive(Clone)]
pub struct Triggers {
    home: Session,
    topics: Arc<Mutex<HashMap<Kind, Weak<Topic>>>>,
}

struct Topic {
    subscribers: Arc<Subscribers>,
    started: watch::Receiver<bool>,
    _task: AbortOnDropHandle<()>,
}

/// Calls go on until this is dropped.
#[derive(Clone)]
pub struct Subscription {
    _topic: Arc<Topic>,
    _callback: Arc<Callback>,
}

impl Triggers {
    pub fn new(home: Session) -> Self {
        Self { home, topics: Arc::default() }
    }

    /// Every change after this returns is signalled, if only as `Missed`. `callback` must be quick.
    pub async fn subscribe(
        &self,
        kind: &Kind,
        callback: impl Fn(&Signal<'_>) + Send + Sync + 'static,
    ) -> Subscription {
        let topic = self.topic(kind);
        let callback: Arc<Callback> = Arc::new(callback);
        {
            let mut subscribers = topic.subscribers.lock();
            subscribers.retain(|subscriber| subscriber.strong_count() > 0);
            subscribers.push(Arc::downgrade(&callback));
        }
        let _ = topic.started.clone().wait_for(|started| *started).await;
        Subscription { _topic: topic, _callback: callback }
    }

    fn topic(&self, kind: &Kind) -> Arc<Topic> {
        let mut topics = self.topics.lock();
        if let Some(topic) = topics.get(kind).and_then(Weak::upgrade) {
            return topic;
        }
        let (starting, started) = watch::channel(false);
        let subscribers = Arc::default();
        let watcher = Watcher {
            home: self.home.clone(),
            feed: Feed::new(kind, "").metadata(),
            subscribers: Arc::clone(&subscribers),
            starting,
            cursor: None,
        };
        let topic = Arc::new(Topic {
            subscribers,
            started,
            _task: AbortOnDropHandle::new(tokio::spawn(watcher.run())),
        });
        topics.retain(|_, topic| topic.strong_count() > 0);
        topics.insert(kind.clone(), Arc::downgrade(&topic));
        topic
    }
}

struct Watcher {
    home: Session,
    feed: Feed,
    subscribers: Arc<Subscribers>,
    starting: watch::Sender<bool>,
    cursor: Option<String>,
}

impl Watcher {
    async fn run(mut self) {
        let mut backoff = Backoff::default();
        loop {
            let (began, cursor) = (Instant::now(), self.cursor.clone());
            // The margin ends a watch whose connection has died in silence.
            if let Ok(Err(error)) = timeout(WINDOW + Session::DEFAULT_TIMEOUT, self.watch()).await {
                if error.spoils_cursor() {
                    self.cursor = None;
                } else if error.code() != Some(404) {
                    tracing::warn!("changes go unnoticed until the next sweep: {error}");
                }
            }
            self.starting.send_replace(true);
            sleep(backoff.after_watch(began.elapsed(), self.cursor != cursor)).await;
        }
    }

    async fn watch(&mut self) -> Result<(), Error> {
        if self.cursor.is_none() {
            self.cursor = Some(self.home.peek(&self.feed).await?.1);
            if self.starting.send_replace(true) {
                self.publish(&Signal::Missed);
            }
        }
        let mut changes =
            self.home.watch(&self.feed, self.cursor.as_deref().unwrap_or_default(), WINDOW).await?;
        while let Some(change) = changes.next().await {
            let change = change?;
            self.cursor = Some(change.cursor().to_owned());
            match change {
                Change::Present(object) => self.publish(&Signal::Present(&object.metadata.slim())),
                Change::Left(object) => self.publish(&Signal::Gone(&object.metadata)),
                Change::Bookmark(_) => {}
            }
        }
        Ok(())
    }

    fn publish(&self, signal: &Signal<'_>) {
        let subscribers: Vec<_> = self.subscribers.lock().iter().filter_map(Weak::upgrade).collect();
        for subscriber in subscribers {
            subscriber(signal);
        }
    }
}
