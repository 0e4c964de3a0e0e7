//! A pass over everything. For each lane it reduces the copies to facts, streams the sources through the
//! planner, and settles what is left over with live reads.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bindery_api::status::Flow;
use futures::{StreamExt, stream::FuturesUnordered};
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep, sleep_until},
};

use self::copies::Copies;
use super::{
    Key, Lane, Link, Pass, Prepared, Setback, Sighting, Walk, facts::Observation, keyed::PARALLEL_KEYS,
    ledger::Work, link::Ending, pass::End, poll::Watched, reconcile,
};
use crate::{
    cluster::{Backoff, Gate, Place, Problem},
    telemetry,
};

mod copies;

/// A thousand links that start together would each hold a connection and pages while they all crawl.
static SWEEPS: Gate = Gate::new(32, Duration::from_secs(1));
/// Gathers a burst of requests into one sweep.
const SHORTEST_GAP: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// Up to here, creating blindly costs less than a list, even if some of the objects turn out to exist.
const FEW: usize = 20;

/// Sweeps when one is asked for, when the interval is over, and with back-off while something is wrong.
pub(super) async fn run(link: Arc<Link>) {
    let mut backoff = Backoff::default();
    let mut next = Instant::now();
    let mut era = link.era();
    loop {
        if era.is_cancelled() {
            era = link.era();
            backoff.reset();
        }
        if link.config().suspended {
            era.cancelled().await;
            continue;
        }
        if !link.sweep_is_asked_for() {
            tokio::select! {
                () = link.sweep_wake.notified() => continue,
                () = era.cancelled() => continue,
                () = sleep_until(next) => {}
            }
        }
        let began = Instant::now();
        let Some(ending) = era.run_until_cancelled(SWEEPS.run(Box::pin(once(&link)))).await else {
            link.ask_for_sweep();
            continue;
        };
        // Another pass may have failed to connect while this one succeeded.
        let ending = if link.is_settled() { ending } else { Ending::Unconnected };
        let interval = link.config().interval.mul_f64(0.9 + fastrand::f64() / 10.0);
        next = Instant::now()
            + match ending {
                Ending::Clean => {
                    backoff.reset();
                    interval
                }
                Ending::Unsure => backoff.next(interval),
                Ending::Unconnected => backoff.next(LONGEST_RETRY),
                // A long sweep that always has one setback must not run without a break.
                Ending::Setbacks => backoff.next(LONGEST_RETRY.max(began.elapsed() * 10)).min(interval),
            };
        era.run_until_cancelled(sleep_until(began + SHORTEST_GAP)).await;
    }
}

/// One sweep, from connecting to its last verdict.
pub(super) async fn once(link: &Arc<Link>) -> Ending {
    let ticket = link.begin_sweep();
    let Ok(mut pass) = link.connect().await else {
        telemetry::count_pass("sweep", false);
        return ticket.end(None);
    };
    pass.sweep_began = Some(Instant::now());
    let pass = Arc::new(pass);
    let began = link.ledger.lock().tick();
    let mut prepared = Prepared::default();
    for source in &pass.config.sources {
        source.prepare(&pass, &mut prepared).await;
    }
    let mut lanes: Vec<_> = std::mem::take(&mut prepared.lanes).into_iter().map(Arc::new).collect();
    lanes.sort_by_key(|lane| (lane.flow(), !lane.kind.is_container()));
    let unwritten = link.open_lanes(&pass, &lanes, &prepared).await;
    let mut sweep = Sweep {
        pass,
        began,
        setbacks: prepared.setbacks,
        running: FuturesUnordered::new(),
        watched: BTreeSet::new(),
    };
    for (feed, cursor) in prepared.schemas {
        sweep.watch(Watched::Schema(feed), cursor);
    }
    // A short sweep starts its poll once, at the end. Status must not wait for the end of a long one.
    let start_polling = async {
        loop {
            sleep(Duration::from_secs(1)).await;
            link.poll_wake.notify_one();
        }
    };
    tokio::select! {
        () = sweep.all(&lanes, unwritten) => {}
        () = start_polling => {}
    }
    link.cursors.lock().retain(|watched, _| sweep.watched.contains(watched));
    link.poll_wake.notify_one();
    if link.has_provider {
        telemetry::count_pass("sweep", sweep.setbacks.is_empty());
    }
    match ticket.end(Some(sweep.setbacks)) {
        Ending::Clean if prepared.look_again => Ending::Unsure,
        ending => ending,
    }
}

struct Sweep {
    pass: Arc<Pass>,
    began: u64,
    setbacks: Vec<Setback>,
    running: FuturesUnordered<JoinHandle<()>>,
    watched: BTreeSet<Watched>,
}

impl Sweep {
    async fn all(&mut self, lanes: &[Arc<Lane>], unwritten: bool) {
        let mut manifests_left = Vec::new();
        for lane in lanes {
            if lane.flow() > Flow::Bound {
                self.surveyed();
            }
            match self.lane(lane, unwritten).await {
                // Nothing is pruned until every apply has been tried.
                Ok(left) if lane.flow() == Flow::Manifest => manifests_left.push((lane, left)),
                Ok(left) => self.settle(lane, left).await,
                Err(problem) => self.setbacks.push(Setback::sync(&lane.id.resource, problem)),
            }
        }
        self.surveyed();
        for (lane, left) in manifests_left.into_iter().rev() {
            self.settle(lane, left).await;
        }
    }

    fn surveyed(&self) {
        if !self.setbacks.iter().any(|setback| setback.problem.is_outage()) {
            self.pass.link.update(|standing| standing.surveyed = true);
        }
    }

    /// Returns the keys that the lists could not settle; or, if one was partial, why.
    async fn lane(&mut self, lane: &Arc<Lane>, unwritten: bool) -> Result<BTreeSet<Key>, Problem> {
        let pass = self.pass.clone();
        let places = lane.rule.places(&pass, lane).await?;
        if unwritten && lane.flow() == Flow::Manifest && (1..=FEW).contains(&places.len()) {
            for place in &places {
                self.visit(lane, lane.key(place.clone()), Sighting::Unread, Observation::Presumed).await;
            }
            self.drain().await;
            if self.watch_from_writes(lane)? {
                return Ok(self.unvisited(lane).collect());
            }
            self.began = pass.link.ledger.lock().tick();
        }
        let mut copies = Copies::default();
        if pass.has_provider() && !lane.dormant {
            copies = self.list_copies(lane).await?;
        }
        for place in places {
            let key = lane.key(place);
            let copy = copies.take(&pass, lane, &key);
            if !matches!(copy, Observation::Unknown(_)) {
                self.visit(lane, key, Sighting::Unread, copy).await;
            }
        }
        let failure =
            if lane.flow() == Flow::Manifest { None } else { self.stream_sources(lane, &mut copies).await? };
        self.drain().await;
        if let Some(problem) = copies.walk.take().and_then(|walk| walk.failure).or(failure) {
            return Err(problem);
        }
        Ok(copies.unaccounted().map(|place| lane.key(place)).chain(self.unvisited(lane)).collect())
    }

    async fn list_copies(&mut self, lane: &Lane) -> Result<Copies, Problem> {
        let mut copies = Copies::list(&self.pass, lane, self.began).await?;
        if let Some(walk) = copies.walk.as_mut().filter(|_| lane.flow() != Flow::Import) {
            self.note_refusals(lane, walk);
            for (feed, cursor) in std::mem::take(&mut walk.cursors) {
                self.watch(Watched::Lane(lane.id.clone(), End::Copy, feed), cursor);
            }
        }
        Ok(copies)
    }

    fn note_refusals(&self, lane: &Lane, walk: &Walk) {
        let (link, config) = (&self.pass.link, &self.pass.config);
        let listed = |namespace: &String| {
            walk.cursors.iter().any(|(feed, _)| feed.includes(&Place::new(namespace, "")))
        };
        link.refused.lock().retain(|(id, namespace)| *id != lane.id || !listed(namespace));
        for namespace in walk.forbidden.iter().filter(|_| !lane.retiring) {
            let maps_here = |near: &String| lane.provider_namespace(config, near) == *namespace;
            let has_copy = link
                .ledger
                .lock()
                .of_lane(&lane.id)
                .any(|(key, entry)| entry.copy.is_some() && maps_here(&key.place.namespace));
            if !has_copy && (!lane.kind.namespaced || lane.admitted.iter().any(maps_here)) {
                link.refused.lock().insert((lane.id.clone(), namespace.clone()));
            }
        }
    }

    async fn stream_sources(
        &mut self,
        lane: &Arc<Lane>,
        copies: &mut Copies,
    ) -> Result<Option<Problem>, Problem> {
        let pass = self.pass.clone();
        let mut walk = Walk::of(&pass, lane, End::Source)?;
        while let Some(source) = walk.next().await {
            for key in lane.keys_of_source(&pass.config, &source.metadata) {
                if !copies.has(&pass, &key) && !lane.rule.concerns(&pass.link, lane, &key, &source.metadata) {
                    continue;
                }
                let copy = match copies.take(&pass, lane, &key) {
                    // Leaving cannot wait for a list. All else can, and spares a provider in trouble.
                    Observation::Unknown(_) if source.metadata.deleting() || lane.retiring => {
                        Observation::Unread
                    }
                    Observation::Unknown(_) => continue,
                    copy => copy,
                };
                self.visit(lane, key, Sighting::Whole(Box::new(source.clone())), copy).await;
            }
        }
        if lane.flow() == Flow::Import {
            for (feed, cursor) in std::mem::take(&mut walk.cursors) {
                self.watch(Watched::Lane(lane.id.clone(), End::Source, feed.metadata()), cursor);
            }
        }
        Ok(walk.failure)
    }

    /// Starts a lane's watches at its first write, in place of a list. False if that would miss something.
    fn watch_from_writes(&mut self, lane: &Lane) -> Result<bool, Problem> {
        let pass = self.pass.clone();
        let versions: Option<Vec<u128>> = (pass.link.ledger.lock().of_lane(&lane.id))
            .map(|(_, entry)| entry.copy.as_ref()?.version.resource_version.parse().ok())
            .collect();
        let Some(first) = versions.and_then(|versions| versions.into_iter().min()) else { return Ok(false) };
        for feed in Walk::of(&pass, lane, End::Copy)?.feeds() {
            self.watch(Watched::Lane(lane.id.clone(), End::Copy, feed), first.to_string());
        }
        Ok(true)
    }

    fn watch(&mut self, watched: Watched, cursor: String) {
        self.pass.link.cursors.lock().entry(watched.clone()).or_insert(cursor);
        self.watched.insert(watched);
    }

    async fn visit(&mut self, lane: &Arc<Lane>, key: Key, source: Sighting, copy: Observation) {
        self.make_room().await;
        let link = &self.pass.link;
        if link.ledger.lock().visit(&key, self.began, &copy) {
            let since = if source.meta().is_some() {
                Instant::now()
            } else {
                self.pass.sweep_began.unwrap_or_else(Instant::now)
            };
            self.running.push(reconcile::spawn(
                &self.pass,
                lane,
                Work { key, source, copy, since, noticed: None },
                (),
            ));
        } else {
            // It was busy, and may be gone from the ledger by the time that the leftovers are settled.
            link.ledger.lock().reserve(&key);
        }
    }

    fn unvisited(&self, lane: &Lane) -> impl Iterator<Item = Key> + use<> {
        let ledger = self.pass.link.ledger.lock();
        let unvisited = ledger.of_lane(&lane.id).filter(|(_, entry)| entry.visited != self.began);
        unvisited.map(|(key, _)| key.clone()).collect::<Vec<_>>().into_iter()
    }

    async fn settle(&mut self, lane: &Arc<Lane>, keys: BTreeSet<Key>) {
        for key in keys {
            self.make_room().await;
            let work = self.pass.link.claim(&key).await;
            self.running.push(reconcile::spawn(&self.pass, lane, work, ()));
        }
        self.drain().await;
    }

    async fn make_room(&mut self) {
        if self.running.len() >= PARALLEL_KEYS {
            self.running.next().await;
        }
    }

    async fn drain(&mut self) {
        while self.running.next().await.is_some() {}
    }
}
