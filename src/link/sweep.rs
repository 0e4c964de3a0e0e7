//! A pass over whole types. For each it reduces the copies to facts, streams the sources through the planner,
//! and settles what is left over with live reads.

mod copies;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use tokio::{sync::watch, task::JoinHandle, time::Instant};

use self::copies::Copies;
use super::{
    extent::Extent,
    handle::{Link, Message},
    identity,
    ledger::Work,
    lister::Lister,
    pass::Pass,
    places::Places,
    provider::ProviderEvent,
    reconcile,
    source::{Prepared, Spec},
    state::{Event, LinkState, PARALLEL_KEYS, Swept, Watched},
    synced_type::{SyncedType, TypeProblem},
};
use crate::{
    cluster::{Gate, ListQuery, Signal},
    decide::{End, Key, Observation, SourceState, Sources, TypeId, order::deletion_rank},
    object::{Problem, Result},
    telemetry,
};

/// A thousand links that start together would each hold a connection while they all crawl. Many may wait for one
/// write of status.
static SWEEPS: Gate = Gate::under_load(256, Duration::from_secs(5), Duration::from_secs(25));
/// Those that hold pages and objects.
static BUSY_SWEEPS: Gate = Gate::under_load(32, Duration::from_secs(1), Duration::from_secs(5));
/// The keys that are settled within this time share their live reads.
const BATCH: Duration = Duration::from_secs(1);

/// One sweep, from connecting to its last verdict.
pub async fn run(link: Link, specs: watch::Receiver<Arc<Spec>>, number: u64, extent: Extent) {
    let sweep = async {
        let spec = specs.borrow().clone();
        let connection = identity::connect(&link, &spec.config).await.ok()?;
        let mut pass = Pass::new(&link, &spec.config, connection);
        pass.sweep = Some(extent.clone());
        let (swept, listed, running) = Default::default();
        let sweep =
            Sweep { pass: Arc::new(pass), spec, number, swept, listed, may_miss_objects: false, running };
        Some(sweep.run(&specs, extent).await)
    };
    let swept = SWEEPS.run(Box::pin(sweep)).await;
    telemetry::count_pass("sweep", swept.as_ref().is_some_and(|swept| swept.problems.is_empty()));
    link.send(Event::Swept(number, swept));
}

struct Sweep {
    pass: Arc<Pass>,
    spec: Arc<Spec>,
    number: u64,
    swept: Swept,
    /// The copies that were listed ahead of their type's turn.
    listed: HashMap<Arc<TypeId>, Copies>,
    /// A place that may have the copies of placed objects could not be listed.
    may_miss_objects: bool,
    running: FuturesUnordered<JoinHandle<()>>,
}

/// A type, and the part of it that is swept.
struct Part {
    synced: Arc<SyncedType>,
    within: Arc<SyncedType>,
}

impl Sweep {
    async fn run(mut self, specs: &watch::Receiver<Arc<Spec>>, extent: Extent) -> Swept {
        let (pass, link) = (self.pass.clone(), self.pass.link.clone());
        let mut prepared = Prepared { extent, earlier: link.types(), ..Prepared::default() };
        for source in &self.spec.sources {
            source.prepare(&pass, &mut prepared).await;
        }
        let Prepared { extent, earlier, mut types, type_problems, offers, schemas, look_again } = prepared;
        types.sort_by_key(|synced| synced.stage);
        let types: Vec<_> = types.into_iter().map(Arc::new).collect();
        let mut parts = Vec::new();
        for synced in &types {
            let within = extent
                .part_of(synced, earlier.iter().find(|other| other.id == synced.id).map(|other| &**other));
            if within.as_ref().is_none_or(|within| !Arc::ptr_eq(within, synced)) {
                self.swept.skipped.insert(synced.id.clone());
            }
            parts.extend(within.map(|within| Part { synced: synced.clone(), within }));
        }
        let whole = TypeProblem::hide_nothing(&type_problems);
        (self.swept.extent, self.swept.problems, self.swept.look_again) = (extent, type_problems, look_again);

        self.try_new_places(&parts).await;
        link.tell(Event::Provider(ProviderEvent::Offers { offers, complete: whole })).await;
        self.open(types, whole, specs).await;
        for (query, cursor) in schemas {
            self.watch(Watched { query, objects: None }, cursor);
        }
        let seemed_drained = link.read(LinkState::is_drained);
        let queued = pass.config.group.queued.clone();
        let work = async {
            drop(queued);
            self.all(&parts).await;
        };
        BUSY_SWEEPS.run(Box::pin(work)).await;
        // Its other types were passed over before its placed objects were seen.
        if seemed_drained && !link.read(LinkState::is_drained) {
            link.send(Event::Check(Extent::all()));
        }
        let is_offered = |resource| {
            pass.config.group.providers().iter().any(|provider| provider.offers(resource) == Some(true))
        };
        self.swept.troubled =
            self.swept.problems.iter().any(|it| !it.unless_offered || !is_offered(&it.resource));
        self.swept
    }

    /// Lists the types that want a place which is not on record, so that one write of status records them all.
    async fn try_new_places(&mut self, parts: &[Part]) {
        let (pass, mut allowed) = (self.pass.clone(), Places::default());
        let known = pass.link.provider().allowed.clone();
        for Part { within, .. } in parts {
            let new: Vec<_> =
                within.wanted_namespaces().filter(|near| !known.contains(&within.id, near)).collect();
            if !new.is_empty()
                && !within.dormant
                && let Ok(copies) = self.list_copies(within).await
            {
                let listed = |near: &&str| !copies.missed(&pass.config.provider_namespace(&within.id, near));
                allowed.add(&within.id, new.into_iter().filter(listed).map(str::to_owned));
                self.listed.insert(within.id.clone(), copies);
            }
        }
        pass.link.send(Event::Provider(ProviderEvent::Allowed(allowed)));
    }

    /// Records the types in the inventory, and only then lets anyone write to them.
    async fn open(&self, types: Vec<Arc<SyncedType>>, whole: bool, specs: &watch::Receiver<Arc<Spec>>) {
        let (link, config) = (&self.pass.link, &self.pass.config);
        let writable = link.provider().allowed.clone();
        let is_stored = link.read(|state| state.has_opened(&types, &writable));
        if config.group.add(&types) || !is_stored {
            config.group.persist().await;
        }
        let mut subscriptions = Vec::new();
        for synced in types.iter().filter(|synced| synced.id.sources != Sources::Rendered) {
            let Some(triggers) = &config.triggers else { break };
            let (link, specs, id) = (link.clone(), specs.clone(), synced.id.clone());
            let callback = move |signal: &Signal<'_>| {
                let spec = specs.borrow().clone();
                spec.signalled(&link, &id, signal);
            };
            subscriptions.push(triggers.subscribe(&synced.kind, callback).await);
        }
        _ = link.messages.send(Message::Keep(subscriptions));
        link.tell(Event::Opened { sweep: self.number, types, writable, whole }).await;
    }

    async fn all(&mut self, parts: &[Part]) {
        let last_placed = parts.iter().rposition(|part| part.synced.id.placed);
        let mut rendered_left = Vec::new();
        for (index, part @ Part { synced, .. }) in parts.iter().enumerate() {
            match self.visit_all(part).await {
                // Nothing is pruned until every apply has been tried.
                Ok(left) if synced.id.sources == Sources::Rendered => rendered_left.push((synced, left)),
                Ok(left) => self.settle(synced, left).await,
                Err(problem) => self.swept.problems.push(TypeProblem {
                    blocks_removal: synced.retiring,
                    ..TypeProblem::sync(&synced.id.resource, problem)
                }),
            }
            if Some(index) == last_placed {
                self.note_copies_listed().await;
            }
        }
        self.note_copies_listed().await;
        rendered_left.sort_by_key(|(synced, _)| deletion_rank(&synced.kind));
        for (synced, left) in rendered_left {
            self.settle(synced, left).await;
        }
    }

    async fn note_copies_listed(&self) {
        let outage = self.swept.problems.iter().any(|found| found.problem.is_outage());
        if self.pass.is_full_sweep() && !self.may_miss_objects && !outage {
            self.pass.link.tell(Event::Provider(ProviderEvent::CopiesListed)).await;
        }
    }

    /// Returns the keys that the lists could not settle; or, if one was partial, why.
    async fn visit_all(&mut self, part @ Part { synced, within }: &Part) -> Result<BTreeSet<Key>> {
        let pass = self.pass.clone();
        let places = self.spec.source(&synced.id)?.places(&pass, within).await?;
        let mut copies = match self.listed.remove(&synced.id) {
            Some(copies) => copies,
            None if synced.dormant => Copies::default(),
            None => self.list_copies(within).await?,
        };
        for key in places.into_iter().map(|place| synced.id.key(place)) {
            let copy = copies.take(&pass, &key);
            if !matches!(copy, Observation::Unknown(_)) {
                self.visit(synced, Work { copy, ..Work::unread(key, pass.began) }).await;
            }
        }
        let failure = self.stream_sources(part, &mut copies).await;
        self.drain().await;
        if let Some(problem) = copies.failure().or(failure) {
            return Err(problem);
        }
        let mut left: BTreeSet<_> = copies.unaccounted().map(|place| synced.id.key(place)).collect();
        pass.link.read(|state| {
            let unvisited = state.ledger.of_type(&synced.id).filter(|(key, entry)| {
                entry.visited != self.number
                    && (Arc::ptr_eq(synced, within) || within.reaches(&key.place.namespace))
            });
            left.extend(unvisited.map(|(key, _)| key.clone()));
        });
        Ok(left)
    }

    async fn list_copies(&mut self, synced: &SyncedType) -> Result<Copies> {
        let mut copies = Copies::list(&self.pass, synced, self.number).await?;
        if let Some(lister) = &mut copies.lister {
            self.may_miss_objects |= synced.id.placed && lister.missed_copies;
            self.watch_lists(synced, End::Copy, std::mem::take(&mut lister.cursors));
        }
        Ok(copies)
    }

    /// Returns why the list was partial, if it was.
    async fn stream_sources(&mut self, part: &Part, copies: &mut Copies) -> Option<Problem> {
        let Part { synced, within } = part;
        let pass = self.pass.clone();
        let mut lister = Lister::of(&pass, within, End::Source);
        while let Some(source) = lister.next().await {
            for key in pass.config.keys_of_source(within, &source.metadata) {
                if !copies.has(&pass, &key) && !self.spec.concerns(&pass.link, synced, &key, &source.metadata)
                {
                    continue;
                }
                let leaves = source.metadata.deleting() || synced.retiring;
                let copy = match copies.take(&pass, &key) {
                    // Leaving cannot wait for a list. All else can, and spares a provider in trouble.
                    Observation::Unknown(_) if leaves => Observation::Unread,
                    Observation::Unknown(_) => continue,
                    copy => copy,
                };
                let whole = (!synced.sparse).then(|| Box::new(source.clone()));
                let source = whole.map_or(SourceState::Unread, SourceState::Whole);
                self.visit(synced, Work { source, copy, ..Work::unread(key, Instant::now()) }).await;
            }
        }
        let cursors = lister.cursors.into_iter().map(|(query, cursor)| (query.metadata(), cursor));
        self.watch_lists(synced, End::Source, cursors.collect());
        lister.failure
    }

    fn watch_lists(&mut self, synced: &SyncedType, end: End, cursors: Vec<(ListQuery, String)>) {
        let id = &synced.id;
        for (query, cursor) in cursors.into_iter().filter(|_| !id.is_in_consumer(end)) {
            let objects = Some((id.clone(), end));
            let everywhere = ListQuery { namespace: String::new(), ..query.clone() };
            let wide = Watched { query: everywhere, objects: objects.clone() };
            if !self.swept.skipped.contains(id) || !self.pass.link.read(|state| state.is_watching(&wide)) {
                if synced.events {
                    self.watch(Watched::events(&query), String::new());
                }
                self.watch(Watched { query, objects }, cursor);
            }
        }
    }

    fn watch(&mut self, watched: Watched, cursor: String) {
        let watched = Arc::new(watched);
        self.swept.listed.insert(watched.clone());
        self.pass.link.send(Event::Listed(self.number, watched, cursor));
    }

    async fn visit(&mut self, synced: &Arc<SyncedType>, work: Work) {
        self.make_room().await;
        if let Some((work, lease)) = self.pass.link.ask(Event::Visit(work, self.number)).await {
            self.running.push(reconcile::spawn(&self.pass, &self.spec, synced, work, lease));
        }
    }

    async fn settle(&mut self, synced: &Arc<SyncedType>, keys: BTreeSet<Key>) {
        let mut since = Instant::now();
        for key in keys {
            self.make_room().await;
            let (work, lease) = self.pass.link.claim(&key).await;
            if work.since > since + BATCH {
                since = work.since;
            }
            let work = Work { since, ..work };
            self.running.push(reconcile::spawn(&self.pass, &self.spec, synced, work, lease));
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
