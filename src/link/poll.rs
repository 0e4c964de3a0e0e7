//! A poll: bounded watches of the provider, on one fresh client.

mod events;

use std::{
    collections::{BTreeSet, HashSet},
    sync::{Arc, Weak},
    time::Duration,
};

use bindery_api::Reason;
use futures::future::try_join_all;
use tokio::{
    sync::{Mutex, Semaphore, watch},
    time::{Instant, sleep, sleep_until, timeout_at},
};

pub use self::events::event_budget;
use super::{
    copy_reader::CopyReader,
    extent::Extent,
    handle::Link,
    identity,
    ledger::{Entry, Outcome, Work},
    provider::ProviderEvent,
    source::Spec,
    state::{Event, PARALLEL_KEYS, Poll, Watched},
    synced_type::SyncedType,
    writer::{Request, Write, Written},
};
use crate::{
    cluster::{Change, Reply, Session, Watch},
    decide::{End, Key, SourceStatus, Verdict, has_ended, runs_once},
    object::{Object, Place, Problem, Result},
    telemetry,
};

const LIST_PERIOD: Duration = Duration::from_secs(10);
/// A poll whose watches have all lasted this long is working.
const STEADY: Duration = Duration::from_secs(3);

pub async fn run(link: Link, specs: watch::Receiver<Arc<Spec>>, poll: Poll) {
    let began = poll.began;
    let result = async { Box::pin(Poller::connect(&link, &specs, &poll)).await?.run(poll).await }.await;
    telemetry::count_pass("poll", result.is_ok());
    match result {
        Ok(()) => [Event::PollWorks, Event::PollEnded].iter().for_each(|event| link.send(event(began))),
        Err(problem) => {
            tracing::debug!("a poll failed: {problem}");
            link.send(Event::PollFailed(began, problem, None));
        }
    }
}

struct Poller {
    link: Link,
    specs: watch::Receiver<Arc<Spec>>,
    reader: CopyReader,
    /// It is dropped once every watch has started: an open connection needs far less memory than a client.
    client: Mutex<Weak<Session>>,
    first_client: Option<Arc<Session>>,
    began: Instant,
    end: Instant,
    /// The watches that the server has not answered yet.
    silent: watch::Sender<BTreeSet<Arc<Watched>>>,
    /// One for each status that is being written.
    relays: Arc<Semaphore>,
}

impl Poller {
    async fn connect(link: &Link, specs: &watch::Receiver<Arc<Spec>>, poll: &Poll) -> Result<Self> {
        let config = specs.borrow().config.clone();
        let connection = identity::connect(link, &config).await?;
        let client = Arc::new(connection.session);
        Ok(Self {
            link: link.clone(),
            specs: specs.clone(),
            reader: CopyReader::new(&config, &connection.identity.id, &link.provider()),
            client: Mutex::new(Arc::downgrade(&client)),
            first_client: Some(client),
            began: poll.began,
            // However long connecting took, the watches get time to answer.
            end: poll.end.max(Instant::now() + Duration::from_secs(1)),
            silent: watch::Sender::new(poll.watches.iter().map(|(watched, _)| watched.clone()).collect()),
            relays: Arc::new(Semaphore::new(PARALLEL_KEYS)),
        })
    }

    /// The client that another watch still has, or else a fresh one.
    async fn client(&self) -> Result<Arc<Session>> {
        let (mut shared, config) = (self.client.lock().await, self.specs.borrow().config.clone());
        let client = match shared.upgrade() {
            Some(client) => client,
            None => Arc::new(Box::pin(identity::connect(&self.link, &config)).await?.session),
        };
        *shared = Arc::downgrade(&client);
        Ok(client)
    }

    async fn run(mut self, poll: Poll) -> Result<()> {
        let client = self.first_client.take();
        let each = poll.watches.iter().map(|(watched, cursor)| self.follow(watched, cursor, client.clone()));
        let each = try_join_all(each.collect::<Vec<_>>());
        let watches = async {
            each.await?;
            sleep_until(self.end).await;
            Ok::<_, Problem>(())
        };
        let steady = async {
            _ = self.silent.subscribe().wait_for(BTreeSet::is_empty).await;
            sleep(STEADY).await;
            self.link.send(Event::PollWorks(self.began));
            std::future::pending().await
        };
        let restore = async {
            if let Some(client) = { client }.filter(|_| poll.aged) {
                Box::pin(self.look_for_restore(&client, &poll)).await;
            }
            std::future::pending().await
        };
        let ended = tokio::select! {
            ended = timeout_at(self.end + Watch::MARGIN, watches) => ended,
            never = steady, if poll.on_trial => never,
            never = restore => never,
        };
        ended.unwrap_or(Ok(()))?;
        let Some(resource) = self.silent.borrow().first().map(|watched| watched.query.kind.resource()) else {
            return Ok(());
        };
        let message = format!("a watch of {resource} gets no answer; check that no proxy holds back streams");
        Err(Problem::new(Reason::Unreachable, message))
    }

    /// If any cursor lies in the provider's future, the highest does.
    async fn look_for_restore(&self, client: &Session, poll: &Poll) {
        if let Some((watched, cursor)) = poll
            .watches
            .iter()
            .filter(|(watched, _)| !watched.is_events())
            .max_by_key(|(_, cursor)| cursor.parse::<u128>().ok())
            && client.has_rewound(&watched.query, cursor).await
        {
            tracing::warn!("the provider's resourceVersions have gone back, so everything is read again");
            self.link.send(Event::Rewound);
        }
    }

    async fn follow(
        &self,
        watched: &Arc<Watched>,
        from: &str,
        mut client: Option<Arc<Session>>,
    ) -> Result<()> {
        if watched.is_events() {
            self.silent.send_if_modified(|silent| silent.remove(watched));
            return Box::pin(self.follow_events(watched, from, client)).await;
        }
        let mut watch = Watch::new(from, self.end);
        while watch.is_due().await && self.link.read(|state| state.is_watching(watched)) {
            let session = match client.take() {
                Some(session) => session,
                None => Box::pin(self.client()).await?,
            };
            let opened = watch.open(&session, &watched.query).await;
            self.silent.send_if_modified(|silent| silent.remove(watched));
            let followed = match opened {
                Err(error) if error.is_forbidden() => {
                    Box::pin(self.list_instead(client.insert(session), watched, &mut watch)).await
                }
                Err(error) => Err(error),
                Ok(()) => {
                    drop(session);
                    self.take_all(watched, &mut watch).await
                }
            };
            match followed {
                Err(error) if error.spoils_cursor() || !matches!(error.code(), None | Some(401 | 429)) => {
                    self.link.send(Event::PollFailed(self.began, error.into(), Some(watched.clone())));
                    break;
                }
                followed => followed?,
            }
        }
        self.silent.send_if_modified(|silent| silent.remove(watched));
        Ok(())
    }

    async fn take_all(&self, watched: &Arc<Watched>, watch: &mut Watch) -> Reply<()> {
        loop {
            // Boxed at once, or every idle watch would keep room for an object.
            let Some(taking) = watch.next().await?.map(|change| Box::pin(self.take(watched, change))) else {
                return Ok(());
            };
            taking.await;
            self.link.send(Event::Advanced(watched.clone(), watch.cursor.clone()));
        }
    }

    /// Where watch is forbidden, a list stands in for the events.
    async fn list_instead(&self, client: &Session, watched: &Arc<Watched>, watch: &mut Watch) -> Reply<()> {
        watch.rest(LIST_PERIOD);
        let (link, mut listed) = (&self.link, HashSet::new());
        let mut listing = client.list(&watched.query).await?;
        let seen = watch.cursor.parse::<u128>().ok();
        while let Some(object) = listing.next::<Object>().await? {
            listed.insert(object.metadata.place());
            if watched.objects.is_some() || object.metadata.resource_version.parse().ok() > seen {
                self.take(watched, Change::Present(object)).await;
            }
        }
        watch.cursor = listing.cursor;
        link.send(Event::Advanced(watched.clone(), watch.cursor.clone()));
        let Some((id, end)) = &watched.objects else { return Ok(()) };
        let Some(synced) = link.synced(id) else {
            return Ok(());
        };
        let is_missing = |(key, entry): &(&Key, &Entry)| {
            let marker = self.reader.marker(&synced, &key.place);
            let (seen, far) = match end {
                End::Copy => (entry.copy.is_some(), Place::from(&marker.copy)),
                End::Source => (entry.source.is_some(), Place::from(&marker.source)),
            };
            seen && watched.query.includes(&far) && !listed.contains(&far)
        };
        link.read(|state| {
            for (key, _) in state.ledger.of_type(&synced.id).filter(is_missing) {
                link.send(Event::Recheck(key.clone()));
            }
        });
        Ok(())
    }

    async fn take(&self, watched: &Watched, change: Change) {
        let link = &self.link;
        let (object, present) = match change {
            Change::Present(object) => (object, true),
            Change::Left(object) => (object, false),
            Change::Bookmark(_) => return,
        };
        let Some((id, end)) = &watched.objects else {
            return link.send(Event::Check(Extent::resource(&object.metadata.name)));
        };
        let Some(synced) = link.synced(id) else { return };
        if *end == End::Source {
            let spec = self.specs.borrow().clone();
            return spec.source_changed(link, &synced, &object.metadata.slim(), present);
        }
        let Some(key) = self.reader.key_of_copy(&synced, &object.metadata) else { return };
        if !present {
            if runs_once(&synced.kind, &object.body) {
                Box::pin(self.job_left(&synced, &key, &object)).await;
            }
            link.send(Event::CopyLeft(key));
        } else if link.entry(&key, |entry| entry.knows_copy(&object.metadata.version())) != Some(true) {
            self.copy_observed(synced, key, object).await;
        }
    }

    /// A TTL removes only a Job that has ended. The watch also loses sight of one that is released.
    async fn job_left(&self, synced: &SyncedType, key: &Key, last: &Object) {
        let facts = self.reader.facts(synced, last, &self.reader.marker(synced, &key.place));
        let is_gone = async {
            let live = self.client().await.ok()?.get_meta(&synced.kind, &last.metadata.place()).await.ok()?;
            Some(live.is_none_or(|live| live.deleting()))
        };
        if facts.is_ours() && !has_ended(last) && is_gone.await == Some(true) {
            let (place, digest) = (key.place.to_string(), facts.digest.into());
            self.link.send(Event::Provider(ProviderEvent::JobAborted { place, digest }));
        }
    }

    async fn copy_observed(&self, synced: Arc<SyncedType>, key: Key, copy: Object) {
        // Waiting for a slot holds up the watch, which is what bounds the bodies in hand.
        let (link, slot) = (&self.link, self.relays.clone().acquire_owned().await);
        let facts = self.reader.facts(&synced, &copy, &self.reader.marker(&synced, &key.place));
        let observed = Event::CopyObserved { key, facts: facts.clone(), may_relay: !synced.status_refers };
        let Some((Work { key, .. }, lease)) = link.ask(observed).await else { return };
        let known = link.entry(&key, |entry| entry.source.clone().zip(entry.status));
        let Some((source, status)) = known.flatten() else {
            return;
        };
        let config = self.specs.borrow().config.clone();
        // The status comes down with one write and no read. If that fails, the key is read and planned as any other.
        link.spawn(async move {
            let (began, patch, _slot) = (Instant::now(), status.patch(&source, &copy, true), slot);
            let request = Request::Patch(status.place.subresource(), &patch);
            let write =
                Write::local(config.consumer(&key.place.namespace), &synced.kind, &key.place, request);
            let Ok(Written::Done(Some(source))) = config.writer.write(write).await else { return };
            let outcome = Outcome {
                verdict: Verdict::Synced(facts.health.clone()),
                source: Some(source.metadata.version()),
                status: Some(SourceStatus::of(&source, status.place)),
                copy: Some(facts),
                ..Outcome::default()
            };
            lease.finish(outcome).await;
            telemetry::observe_latency(began.elapsed());
        });
    }
}
