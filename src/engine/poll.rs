//! The status poller. One poll is a bounded watch of each of a link's feeds, on one fresh client.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};

use bindery_api::{Reason, status::Flow};
use futures::{StreamExt, future::try_join_all};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{
    Key, Lane, LaneId, Link, Pass,
    facts::Facts,
    ledger::{Outcome, Reaction},
    mirror::Mirror,
    pass::End,
    plan::Verdict,
    reconcile::Lease,
};
use crate::{
    cluster::{Backoff, Change, Error, Feed, Object, Place, Problem, Session, Version},
    telemetry,
};

/// Servers allow 100 streams on a connection, and a watch holds one.
const FEEDS_PER_CLIENT: usize = 80;
const LIST_PERIOD: Duration = Duration::from_secs(10);
/// The server ends a watch. This is how long we wait beyond that, for one that has died in silence.
const MARGIN: Duration = Duration::from_millis(500);
/// A poll whose watches have all lasted this long is working.
const STEADY: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A feed on the provider, and what its changes mean.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Watched {
    Lane(Arc<LaneId>, End, Feed),
    Schema(Feed),
}

impl Watched {
    fn feed(&self) -> &Feed {
        let (Self::Lane(_, _, feed) | Self::Schema(feed)) = self;
        feed
    }
}

/// The feeds of a poll that the server has not answered yet.
type Silent<'a> = watch::Sender<BTreeSet<&'a Watched>>;

pub(super) async fn run(link: Arc<Link>) {
    let mut backoff = Backoff::default();
    let mut failures = 0_u8;
    // The first sweep says when there is something to watch.
    link.poll_wake.notified().await;
    loop {
        let era = link.era();
        if !link.takes_keys() {
            link.poll_wake.notified().await;
            continue;
        }
        let deaf = failures > 0;
        let feeds = || link.cursors.lock().keys().cloned().collect::<Vec<_>>();
        let watched = feeds();
        let silent = watch::Sender::new(watched.iter().collect::<BTreeSet<_>>());
        let steady = async {
            _ = silent.subscribe().wait_for(BTreeSet::is_empty).await;
            sleep(STEADY).await;
            failures = 0;
            link.set_deafness(None);
            std::future::pending::<()>().await;
        };
        let result = tokio::select! {
            result = Box::pin(poll(&link, &watched, &silent)) => result,
            () = steady, if deaf => continue,
            () = era.cancelled() => continue,
            () = async { while feeds() == watched { link.poll_wake.notified().await } } => continue,
        };
        telemetry::count_pass("poll", result.is_ok());
        // A broken connection or an expired cursor is no news, unless it keeps happening.
        failures = if result.is_ok() { 0 } else { failures.saturating_add(1) };
        link.set_deafness(result.clone().err().filter(|_| failures > 2));
        match result {
            Ok(()) => backoff.reset(),
            Err(problem) => {
                tracing::debug!("a poll failed: {problem}");
                era.run_until_cancelled(sleep(backoff.next(LONGEST_PAUSE))).await;
            }
        }
    }
}

async fn poll<'a>(link: &Arc<Link>, watched: &'a [Watched], silent: &Silent<'a>) -> Result<(), Problem> {
    // Whole seconds, as the server counts. The jitter spreads links that started together.
    let longest = link.config().poll_window.as_secs().max(1);
    let window = Duration::from_secs(longest - fastrand::u64(0..=longest / 20));
    // Without a feed, a poll still shows that the provider answers.
    let groups = watched.chunks(FEEDS_PER_CLIENT).chain(watched.is_empty().then_some(watched));
    try_join_all(groups.map(|group| async move {
        let pass = link.connect().await?;
        let poll = Poll { session: pass.provider()?, pass: &pass, end: Instant::now() + window };
        let feeds = async {
            try_join_all(group.iter().map(|watched| {
                poll.follow(watched, || silent.send_modify(|silent| _ = silent.remove(watched)))
            }))
            .await?;
            tokio::time::sleep_until(poll.end).await;
            Ok::<_, Problem>(())
        };
        timeout(window + MARGIN, feeds).await.unwrap_or_else(|_| {
            let unanswered = group.iter().find(|watched| silent.borrow().contains(watched));
            unanswered.map_or(Ok(()), |watched| Err(no_answer(watched.feed())))
        })
    }))
    .await
    .map(drop)
}

fn no_answer(feed: &Feed) -> Problem {
    let resource = feed.kind.resource();
    let message = format!("a watch of {resource} gets no answer; check that no proxy holds back streams");
    Problem::new(Reason::Unreachable, message)
}

struct Poll<'a> {
    pass: &'a Pass,
    session: &'a Session,
    end: Instant,
}

impl Poll<'_> {
    async fn follow(&self, watched: &Watched, answered: impl Fn()) -> Result<(), Error> {
        let link = &self.pass.link;
        loop {
            let left = self.end.saturating_duration_since(Instant::now()) + MARGIN;
            let cursor = link.cursors.lock().get(watched).cloned();
            let Some(cursor) = cursor.filter(|_| left >= Duration::from_secs(1)) else {
                answered();
                return Ok(());
            };
            let began = Instant::now();
            let pause = match self.watch(watched, &cursor, left, &answered).await {
                // It ended early, as when its CRD changes or we fell behind. One watch a second is enough.
                Ok(()) => Ok(Duration::from_secs(1)),
                Err(error) if error.is_forbidden() => {
                    Box::pin(self.list_instead(watched, &cursor)).await.map(|()| LIST_PERIOD)
                }
                Err(error) => Err(error),
            };
            let pause = pause.inspect_err(|error| {
                // Only a sweep brings the feed back, so one that keeps failing does not take the others with it.
                if error.spoils_cursor() || error.code().is_some_and(|code| code != 401 && code != 429) {
                    link.cursors.lock().remove(watched);
                    link.ask_for_sweep();
                }
            })?;
            tokio::time::sleep_until(self.end.min(began + pause)).await;
        }
    }

    async fn watch(
        &self,
        watched: &Watched,
        cursor: &str,
        window: Duration,
        answered: impl Fn(),
    ) -> Result<(), Error> {
        let link = &self.pass.link;
        let opened = Box::pin(self.session.watch(watched.feed(), cursor, window)).await;
        answered();
        let mut changes = opened?;
        while let Some(change) = changes.next().await {
            let change = change?;
            let cursor = change.cursor().to_owned();
            Box::pin(self.take(watched, change)).await;
            if let Some(stored) = link.cursors.lock().get_mut(watched) {
                *stored = cursor;
            }
        }
        Ok(())
    }

    /// Where watch is forbidden, a list stands in for the events.
    async fn list_instead(&self, watched: &Watched, cursor: &str) -> Result<(), Error> {
        let (link, config) = (&self.pass.link, &self.pass.config);
        let mut listing = self.session.list(watched.feed()).await?;
        let Watched::Lane(id, end, feed) = watched else {
            let newer = |version: &str| version.parse::<u128>().ok() > cursor.parse().ok();
            while let Some(crd) = listing.next::<Object>().await? {
                if newer(&crd.metadata.resource_version) {
                    link.ask_for_sweep();
                }
            }
            link.cursors.lock().entry(watched.clone()).and_modify(|stored| *stored = listing.cursor);
            return Ok(());
        };
        let Some(lane) = link.lane(id) else { return Ok(()) };
        let far = |key: &Key| {
            let marker = lane.marker(config, &self.pass.provider_id, &key.place);
            Place::from(if *end == End::Copy { &marker.copy } else { &marker.source })
        };
        let known = |key: &Key, entry: &super::ledger::Entry| {
            let seen = if *end == End::Copy { entry.copy.is_some() } else { entry.source.is_some() };
            seen && feed.includes(&far(key))
        };
        let expected: BTreeSet<_> = link
            .ledger
            .lock()
            .of_lane(id)
            .filter(|(key, entry)| known(key, entry))
            .map(|(key, _)| key.clone())
            .collect();
        let mut listed = HashSet::new();
        while let Some(object) = listing.next::<Object>().await? {
            listed.insert(object.metadata.place());
            self.take(watched, Change::Present(object)).await;
        }
        for key in expected.iter().filter(|key| !listed.contains(&far(key))) {
            link.recheck(key);
        }
        Ok(())
    }

    async fn take(&self, watched: &Watched, change: Change) {
        let link = &self.pass.link;
        let (object, present) = match change {
            Change::Present(object) => (object, true),
            Change::Left(object) => (object, false),
            Change::Bookmark(_) => return,
        };
        let Watched::Lane(id, end, _) = watched else { return link.ask_for_sweep() };
        let Some(lane) = link.lane(id) else { return };
        if *end == End::Source {
            return link.source_signalled(&lane, &object.metadata.slim(), present);
        }
        let Some(key) = lane.key_of_copy(self.pass, &object.metadata) else { return };
        if present {
            self.copy_observed(lane, key, object).await;
        } else {
            link.ledger.lock().copy_left(&key, Instant::now());
            link.wake_keyed();
        }
    }

    async fn copy_observed(&self, lane: Arc<Lane>, key: Key, copy: Object) {
        let (link, config) = (&self.pass.link, &self.pass.config);
        if link.ledger.lock().get(&key).is_some_and(|entry| entry.knows_copy(&copy.metadata.version())) {
            return;
        }
        // Waiting for a slot holds up the watch, which is what bounds the bodies in hand.
        let slot = if lane.flow() == Flow::Bound {
            link.relay_slots.clone().acquire_owned().await.ok()
        } else {
            None
        };
        let facts =
            Facts::of(&copy, self.pass, &lane, &lane.marker(config, &self.pass.provider_id, &key.place));
        let reaction =
            link.ledger.lock().copy_observed(&key, facts.clone(), !lane.status_refers, Instant::now());
        match reaction {
            Reaction::Nothing => {}
            Reaction::Judged => link.board.changed(),
            Reaction::Queued => link.wake_keyed(),
            Reaction::Relay(source, mirror) => {
                let consumer = config.consumer(&key.place.namespace).clone();
                let relay = Relay {
                    lease: Lease::new(link, &key),
                    link: link.clone(),
                    consumer,
                    lane,
                    key,
                    source,
                    mirror,
                };
                link.spawn(async move {
                    relay.run(&copy, facts).await;
                    drop(slot);
                });
            }
        }
    }
}

/// Brings a status down with one write and no read.
struct Relay {
    lease: Lease,
    link: Arc<Link>,
    consumer: Session,
    lane: Arc<Lane>,
    key: Key,
    source: Version,
    mirror: Mirror,
}

impl Relay {
    async fn run(self, copy: &Object, facts: Facts) {
        let (began, place) = (Instant::now(), self.mirror.place);
        let patch = self.mirror.patch(&self.source, copy, true);
        let reply = self
            .consumer
            .patch::<Object>(&self.lane.kind, &self.key.place, place.subresource(), &patch)
            .await;
        // On any failure, a keyed pass reads both sides and says what is wrong.
        let Ok(source) = reply else { return self.link.recheck(&self.key) };
        let outcome = Outcome {
            verdict: Verdict::Synced(facts.health.clone()),
            source: Some(source.metadata.version()),
            mirror: Some(Mirror::of(&source, place)),
            copy: Some(facts),
            ..Outcome::default()
        };
        self.lease.finish(outcome, false);
        telemetry::observe_latency(began.elapsed());
    }
}
