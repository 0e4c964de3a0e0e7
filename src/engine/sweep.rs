//! A pass over everything. For each lane it reduces the copies to facts, streams the sources through the
//! planner, and settles what is left over with live reads.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use bindery_api::status::Flow;
use futures::{StreamExt, stream::FuturesUnordered};
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep, sleep_until},
};

use self::copies::Copies;
use super::{
    Key, Lane, LaneId, Link, Pass, Prepared, Setback, Sighting, Walk, facts::Observation,
    keyed::PARALLEL_KEYS, ledger::Work, link::Ending, pass::End, poll::Watched, reconcile,
};
use crate::{
    cluster::{Backoff, Gate, Problem},
    decide::removal::Holds,
    telemetry,
};

mod copies;

/// A thousand links that start together would each hold a connection and pages while they all crawl.
static SWEEPS: Gate = Gate::new(32, Duration::from_secs(1));
/// Gathers a burst of requests into one sweep.
const SHORTEST_GAP: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// The keys that are settled within this time share their live reads.
const BATCH: Duration = Duration::from_secs(1);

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
        if link.board.is_paused() {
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
    lanes.sort_by_key(|lane| (lane.flow(), lane.kind.holds() != Holds::OtherObjects));
    let mut sweep = Sweep {
        pass: pass.clone(),
        began,
        setbacks: prepared.setbacks.clone(),
        listed: HashMap::new(),
        may_miss_objects: false,
        running: FuturesUnordered::new(),
        watched: BTreeSet::new(),
    };
    sweep.try_new_places(&lanes).await;
    link.open_lanes(&pass, &lanes, &prepared).await;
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
    let seemed_drained = link.is_drained();
    tokio::select! {
        () = sweep.all(&lanes) => {}
        () = start_polling => {}
    }
    // Its manifests were passed over before its objects were seen.
    if seemed_drained && !link.is_drained() {
        link.ask_for_sweep();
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
    /// The copies that were listed ahead of their lane's turn.
    listed: HashMap<Arc<LaneId>, Copies>,
    /// A place that may have bound copies could not be listed.
    may_miss_objects: bool,
    running: FuturesUnordered<JoinHandle<()>>,
    watched: BTreeSet<Watched>,
}

impl Sweep {
    /// Lists the lanes that want a place which is not on record, so that one write of status records them all.
    async fn try_new_places(&mut self, lanes: &[Arc<Lane>]) {
        let (link, config) = (self.pass.link.clone(), self.pass.config.clone());
        for lane in lanes.iter().filter(|lane| link.has_provider && !lane.dormant) {
            let new: Vec<_> =
                lane.wanted_namespaces().filter(|near| !link.may_have_written(&lane.id, near)).collect();
            if new.is_empty() {
                continue;
            }
            let Ok(copies) = self.list_copies(lane).await else { continue };
            let listed = |near: &&str| {
                copies.walk.as_ref().is_some_and(|walk| !walk.missed(&lane.provider_namespace(&config, near)))
            };
            link.change_allowed(|allowed| {
                allowed.add(&lane.id, new.into_iter().filter(listed).map(str::to_owned));
            });
            self.listed.insert(lane.id.clone(), copies);
        }
    }

    async fn all(&mut self, lanes: &[Arc<Lane>]) {
        let mut manifests_left = Vec::new();
        for lane in lanes {
            if lane.flow() > Flow::Bound {
                self.surveyed();
            }
            match self.lane(lane).await {
                // Nothing is pruned until every apply has been tried.
                Ok(left) if lane.flow() == Flow::Manifest => manifests_left.push((lane, left)),
                Ok(left) => self.settle(lane, left).await,
                Err(problem) => self.setbacks.push(Setback {
                    blocks_removal: lane.retiring,
                    ..Setback::sync(&lane.id.resource, problem)
                }),
            }
        }
        self.surveyed();
        for (lane, left) in manifests_left.into_iter().rev() {
            self.settle(lane, left).await;
        }
    }

    fn surveyed(&self) {
        if !self.may_miss_objects && !self.setbacks.iter().any(|setback| setback.problem.is_outage()) {
            self.pass.link.update(|standing| standing.surveyed = true);
        }
    }

    /// Returns the keys that the lists could not settle; or, if one was partial, why.
    async fn lane(&mut self, lane: &Arc<Lane>) -> Result<BTreeSet<Key>, Problem> {
        let pass = self.pass.clone();
        let places = lane.rule.places(&pass, lane).await?;
        let mut copies = match self.listed.remove(&lane.id) {
            Some(copies) => copies,
            None if pass.has_provider() && !lane.dormant => self.list_copies(lane).await?,
            None => Copies::default(),
        };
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
            self.may_miss_objects |= lane.flow() == Flow::Bound && walk.missed_copies;
            for (feed, cursor) in std::mem::take(&mut walk.cursors) {
                self.watch(Watched::Lane(lane.id.clone(), End::Copy, feed), cursor);
            }
        }
        Ok(copies)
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
        let mut since = Instant::now();
        for key in keys {
            self.make_room().await;
            let mut work = self.pass.link.claim(&key).await;
            if work.since > since + BATCH {
                since = work.since;
            }
            work.since = since;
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
