//! Shared metadata-only watches on the consumer. They store nothing, and so need no initial list:
//! a subscriber lists for itself after it has subscribed.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use super::{
    list::{Change, ListQuery},
    session::Session,
    watch::{Seen, Watcher},
};
use crate::object::{Kind, Meta};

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
    /// Signalled when the consumer's resourceVersions have gone back, so that all known versions are void.
    pub restored: Arc<Notify>,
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
        Self { home, restored: Arc::default(), topics: Arc::default() }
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
        let ((starting, started), subscribers) = (watch::channel(false), Arc::default());
        let task = tokio::spawn(self.clone().follow(kind.clone(), Arc::clone(&subscribers), starting));
        let topic = Arc::new(Topic { subscribers, started, _task: AbortOnDropHandle::new(task) });
        topics.retain(|_, topic| topic.strong_count() > 0);
        topics.insert(kind.clone(), Arc::downgrade(&topic));
        topic
    }

    async fn follow(self, kind: Kind, subscribers: Arc<Subscribers>, started: watch::Sender<bool>) {
        let publish = |signal: Signal<'_>| {
            let subscribers: Vec<_> = subscribers.lock().iter().filter_map(Weak::upgrade).collect();
            for subscriber in subscribers {
                subscriber(&signal);
            }
        };
        let tell = |seen| {
            match seen {
                Seen::Change(Change::Present(object)) => publish(Signal::Present(&object.metadata.slim())),
                Seen::Change(Change::Left(object)) => publish(Signal::Gone(&object.metadata)),
                Seen::Gap { rewound: true } => self.restored.notify_one(),
                Seen::Gap { .. } if *started.borrow() => publish(Signal::Missed),
                Seen::Failure { problem, unserved: false } => {
                    tracing::warn!("changes go unnoticed until the next sweep: {}", problem.message);
                }
                _ => {}
            }
            started.send_if_modified(|started| !std::mem::replace(started, true));
        };
        let mut watcher = Watcher::new(ListQuery::new(&kind, "").metadata(), WINDOW, false);
        watcher.run(async || Ok((self.home.clone(), String::new())), tell).await;
    }
}
