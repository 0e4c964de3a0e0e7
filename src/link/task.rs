//! The task that owns a link's state. It passes events to that state, and carries out the commands.

use std::{pin::pin, sync::Arc};

use futures::future::{BoxFuture, OptionFuture};
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::{Instant, sleep_until},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    handle::{Lease, Link, Message},
    identity,
    ledger::Work,
    pass::Pass,
    poll,
    provider::ProviderState,
    reconcile,
    source::Spec,
    state::{Command, Event, Holder, LinkState},
    sweep,
};
use crate::{cluster::Subscription, telemetry};

struct Task {
    link: Link,
    state: watch::Sender<LinkState>,
    spec: watch::Receiver<Arc<Spec>>,
    sweep: Option<AbortOnDropHandle<()>>,
    polls: Vec<AbortOnDropHandle<()>>,
    connecting: Option<BoxFuture<'static, Option<Keyed>>>,
    keyed: Option<Keyed>,
    subscriptions: Vec<Subscription>,
}

type Keyed = (Arc<Pass>, Arc<Spec>);

/// Starts a link, paused. It serves whatever `spec` holds when a pass begins.
pub fn start(provider: ProviderState, spec: watch::Receiver<Arc<Spec>>, life: CancellationToken) -> Link {
    let binding = spec.borrow().config.owner.binding();
    let span = tracing::info_span!(parent: None, "link", binding, provider = provider.name);
    let ((messages, mailbox), (state, readable)) =
        (mpsc::unbounded_channel(), watch::channel(LinkState::new(provider)));
    let link = Link { messages, state: readable, life, span, event_budget: Arc::new(poll::event_budget()) };
    let (sweep, polls, connecting, keyed, subscriptions) = Default::default();
    let task = Task { link: link.clone(), state, spec, sweep, polls, connecting, keyed, subscriptions };
    link.spawn(task.run(mailbox));
    link
}

impl Task {
    async fn run(mut self, mut mailbox: mpsc::UnboundedReceiver<Message>) {
        let mut timer = pin!(sleep_until(Instant::now()));
        loop {
            let alarm = self.state.borrow().alarm;
            if let Some(alarm) = alarm.filter(|alarm| *alarm != timer.deadline()) {
                timer.as_mut().reset(alarm);
            }
            tokio::select! {
                biased;
                Some(keyed) = OptionFuture::from(self.connecting.as_mut()) => {
                    (self.connecting, self.keyed) = (None, keyed);
                    self.on(Event::KeyedPassConnected(self.keyed.is_some()), None);
                }
                Some(message) = mailbox.recv() => match message {
                    Message::Event(event, reply) => self.on(*event, reply),
                    Message::Keep(subscriptions) => self.subscriptions = subscriptions,
                },
                () = &mut timer, if alarm.is_some() => self.on(Event::Tick, None),
            }
        }
    }

    fn on(&mut self, event: Event, reply: Option<oneshot::Sender<Option<(Work, Lease)>>>) {
        let (spec, mut commands, mut lent) = (self.spec.borrow().clone(), Vec::new(), None);
        self.state.send_modify(|state| commands = state.on(event, Instant::now()));
        let (link, group) = (&self.link, &spec.config.group);
        let lease = |work: &Work, holder| Lease { link: link.clone(), key: Some(work.key.clone()), holder };
        for command in commands {
            match command {
                Command::Sweep(number, extent) => {
                    let sweep = sweep::run(link.clone(), self.spec.clone(), number, extent);
                    self.sweep = Some(AbortOnDropHandle::new(link.spawn(sweep)));
                }
                Command::CancelSweep => self.sweep = None,
                Command::Connect => self.connecting = Some(Box::pin(keyed_pass(link.clone(), spec.clone()))),
                Command::Reconcile(synced, work) => {
                    let lease = lease(&work, Holder::KeyedPass);
                    if let Some((pass, spec)) = &self.keyed {
                        reconcile::spawn(pass, spec, &synced, work, lease);
                    }
                }
                Command::Disconnect => (self.connecting, self.keyed) = (None, None),
                Command::Poll(poll) => {
                    self.polls.retain(|poll| !poll.is_finished());
                    let poll = poll::run(link.clone(), self.spec.clone(), poll);
                    self.polls.push(AbortOnDropHandle::new(link.spawn(poll)));
                }
                Command::CancelPolls => self.polls.clear(),
                Command::Lend(work) => lent = Some((lease(&work, Holder::Other), work)),
                Command::Reroute => group.reroute(),
                Command::Report => group.news.notify_one(),
                Command::ReportNow => group.urgent_news.notify_one(),
            }
        }
        if let Some(reply) = reply {
            _ = reply.send(lent.map(|(lease, work)| (work, lease)));
        }
    }
}

async fn keyed_pass(link: Link, spec: Arc<Spec>) -> Option<Keyed> {
    let connection = identity::connect(&link, &spec.config).await;
    telemetry::count_pass("keyed", connection.is_ok());
    Some((Arc::new(Pass::new(&link, &spec.config, connection.ok()?)), spec))
}
