//! How everything but its own task reaches a link: it reads the state, and sends events.

use std::sync::Arc;

use tokio::{
    sync::{mpsc, oneshot, watch},
    task::JoinHandle,
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    ledger::{Entry, Outcome, Work},
    provider::ProviderState,
    state::{Event, Holder, LinkState},
    synced_type::SyncedType,
};
use crate::{
    cluster::{Subscription, TokenBucket},
    decide::{Key, TypeId, Verdict},
    object::problem,
};

pub enum Message {
    /// The reply says that the event has been taken in, and carries the key if one is lent.
    Event(Box<Event>, Option<oneshot::Sender<Option<(Work, Lease)>>>),
    /// The consumer's watches for the link's types. They run for as long as its task keeps them.
    Keep(Vec<Subscription>),
}

#[derive(Clone)]
pub struct Link {
    pub(super) messages: mpsc::UnboundedSender<Message>,
    pub(super) state: watch::Receiver<LinkState>,
    pub(super) life: CancellationToken,
    pub(super) span: tracing::Span,
    /// For the Events that come down from its provider.
    pub(super) event_budget: Arc<TokenBucket>,
}

impl PartialEq for Link {
    fn eq(&self, other: &Self) -> bool {
        self.messages.same_channel(&other.messages)
    }
}

impl Link {
    /// The link's task waits meanwhile, so `read` must be quick, and must not read a link itself.
    pub fn read<T>(&self, read: impl FnOnce(&LinkState) -> T) -> T {
        read(&self.state.borrow())
    }

    pub fn provider(&self) -> Arc<ProviderState> {
        self.read(|state| state.provider.clone())
    }

    pub fn types(&self) -> Vec<Arc<SyncedType>> {
        self.read(|state| state.types.clone())
    }

    pub fn synced(&self, id: &TypeId) -> Option<Arc<SyncedType>> {
        self.read(|state| state.synced(id))
    }

    /// Reads what the ledger has about a key, if it has anything.
    pub fn entry<T>(&self, key: &Key, read: impl FnOnce(&Entry) -> T) -> Option<T> {
        self.read(|state| state.ledger.get(key).map(read))
    }

    pub fn send(&self, event: Event) {
        _ = self.messages.send(Message::Event(Box::new(event), None));
    }

    /// Sends an event at once. The future resolves when it has been taken in, with the key that was lent for it.
    pub(super) fn ask(&self, event: Event) -> impl Future<Output = Option<(Work, Lease)>> + use<> {
        let (reply, replied) = oneshot::channel();
        _ = self.messages.send(Message::Event(Box::new(event), Some(reply)));
        async { replied.await.ok().flatten() }
    }

    /// Returns when the state shows the event.
    pub async fn tell(&self, event: Event) {
        self.ask(event).await;
    }

    pub(super) async fn wait_until(&self, holds: impl FnMut(&LinkState) -> bool) {
        _ = self.state.clone().wait_for(holds).await;
    }

    /// Borrows a key, as soon as nobody else has it.
    pub(super) async fn claim(&self, key: &Key) -> (Work, Lease) {
        loop {
            if let Some(lent) = self.ask(Event::Claim(key.clone())).await {
                return lent;
            }
            if self.messages.is_closed() {
                std::future::pending::<()>().await;
            }
            self.wait_until(|state| !state.ledger.is_leased(key)).await;
        }
    }

    /// A task that ends with the link.
    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
        let (life, task) = (self.life.clone(), Box::pin(task.instrument(self.span.clone())));
        tokio::spawn(async move { _ = life.run_until_cancelled(task).await })
    }
}

/// Gives a key back to its link, also if its task is cancelled or panics.
pub struct Lease {
    pub(super) link: Link,
    pub(super) key: Option<Key>,
    pub(super) holder: Holder,
}

impl Lease {
    pub(super) async fn finish(mut self, outcome: Outcome) {
        let Some(key) = self.key.take() else { return };
        self.link.tell(Event::Returned(key, Some(outcome), self.holder)).await;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(key) = self.key.take() else { return };
        let bug = || problem!(Failed, "the controller has a bug; report it, with its log");
        let outcome = std::thread::panicking().then(|| Verdict::Trouble(bug()).into());
        self.link.send(Event::Returned(key, outcome, self.holder));
    }
}
