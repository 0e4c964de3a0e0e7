//! A provider's Events, on their way to the objects that they are about. No link remembers one: its name in the
//! consumer is made from its UID, so it is never written twice. The consumer's own TTL removes it.

use std::{sync::Arc, time::Duration};

use bindery_api::markers::{fit_name, short_hash};
use k8s_openapi::{
    api::core::v1::{Event as KubeEvent, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::Time,
};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::{sync::Semaphore, time::sleep};

use super::Poller;
use crate::{
    cluster::{Change, Reply, Session, TokenBucket, Watch},
    decide::{End, Key},
    link::{
        Config, Link, LinkState, SyncedType,
        state::{Event, Watched},
    },
    object::{Kind, Place, Result, since, tidy},
};

/// An operator may write an Event before we have taken in the object that it is about.
const LOOKS_AFTER_MS: [u64; 4] = [0, 100, 400, 2000];
/// So many wait for that, or for their write. More hold up the watch.
const IN_HAND: usize = 64;
const MOST_LISTED: usize = 20_000;
/// The consumer's TTL may have removed an older one.
const OLDEST: Duration = Duration::from_mins(55);
const YOUNG: Duration = Duration::from_mins(1);

pub fn event_budget() -> TokenBucket {
    TokenBucket::new(300, Duration::from_millis(200))
}

impl Poller {
    /// Nothing else depends on Events, so no failure here is a failure of the poll.
    pub(super) async fn follow_events(
        &self,
        watched: &Arc<Watched>,
        from: &str,
        mut client: Option<Arc<Session>>,
    ) -> Result<()> {
        let (mut watch, slots) = (Watch::new(from, self.end), Arc::new(Semaphore::new(IN_HAND)));
        while watch.is_due().await && self.link.read(|state| state.is_watching(watched)) {
            let session = match client.take() {
                Some(session) => session,
                None => Box::pin(self.client()).await?,
            };
            let Err(error) = self.take_events(session, watched, &mut watch, &slots).await else { continue };
            tracing::debug!("{error}");
            if watch.cursor.is_empty() && error.is_forbidden() {
                self.link.send(Event::Refused(watched.clone()));
            } else if error.spoils_cursor() || error.is_forbidden() {
                // Without the right to watch, each poll lists.
                watch.cursor.clear();
                self.link.send(Event::Advanced(watched.clone(), String::new()));
            }
            if !error.spoils_cursor() {
                break;
            }
            watch.rest(Duration::from_secs(1));
        }
        Ok(())
    }

    async fn take_events(
        &self,
        session: Arc<Session>,
        watched: &Arc<Watched>,
        watch: &mut Watch,
        slots: &Arc<Semaphore>,
    ) -> Reply<()> {
        if watch.cursor.is_empty() {
            self.link.wait_until(|state| !state.ledger.sweeping).await;
            let (mut listing, mut room) = (session.list(&watched.query).await?, 0..MOST_LISTED);
            while room.next().is_some()
                && let Some(event) = listing.next().await?
            {
                self.relay(event, true, slots).await;
            }
            watch.cursor = listing.cursor;
            self.link.send(Event::Advanced(watched.clone(), watch.cursor.clone()));
        }
        watch.open(&session, &watched.query).await?;
        drop(session);
        while let Some(change) = watch.next().await? {
            if let Change::Present(mut event) = change {
                event.body.insert("metadata".into(), json!({ "uid": event.metadata.uid }));
                if let Ok(event) = serde_json::from_value(event.body.into()) {
                    self.relay(event, false, slots).await;
                }
            }
            self.link.send(Event::Advanced(watched.clone(), watch.cursor.clone()));
        }
        Ok(())
    }

    async fn relay(&self, event: KubeEvent, listed: bool, slots: &Arc<Semaphore>) {
        let (link, config, event) = (self.link.clone(), self.specs.borrow().config.clone(), cleaned(event));
        let (about, age) = (
            &event.involved_object,
            event.last_timestamp.as_ref().map_or(Duration::ZERO, |time| since(time.0)),
        );
        let group = about.api_version.as_deref().and_then(|it| it.split_once('/')).map(|(group, _)| group);
        let is_about = |synced: &Arc<SyncedType>| {
            synced.events
                && (group, about.kind.as_deref()) == (Some(&synced.kind.group), Some(&synced.kind.name))
        };
        let Some(synced) = link.types().into_iter().find(is_about).filter(|_| !listed || age < OLDEST) else {
            return;
        };
        let keys = candidates(&config, &synced, about);
        if keys.is_empty() && synced.kind.namespaced {
            return;
        }
        let slot = slots.clone().acquire_owned().await;
        self.link.spawn(async move {
            let _slot = slot;
            for pause in LOOKS_AFTER_MS.into_iter().take(if listed && age > YOUNG { 1 } else { usize::MAX }) {
                sleep(Duration::from_millis(pause)).await;
                if let Some(subject) =
                    link.read(|state| subject(state, &synced, &keys, &event.involved_object))
                {
                    return write(&link, &config, event, subject, listed)
                        .await
                        .unwrap_or_else(|error| tracing::debug!("{error}"));
                }
            }
        });
    }
}

/// Only the fields that `kubectl describe` shows, each of bounded size.
fn cleaned(event: KubeEvent) -> KubeEvent {
    let short =
        |text: Option<String>, limit| text.filter(|text| !text.is_empty()).map(|text| tidy(&text, limit));
    let (about, series) = (event.involved_object, event.series.unwrap_or_default());
    let first = event.first_timestamp.or(event.event_time.map(|time| Time(time.0)));
    let component = short(event.source.and_then(|source| source.component), 100)
        .or(short(event.reporting_component, 100));
    KubeEvent {
        metadata: kube::api::ObjectMeta { uid: short(event.metadata.uid, 64), ..Default::default() },
        involved_object: ObjectReference {
            api_version: short(about.api_version, 320),
            kind: short(about.kind, 64),
            namespace: short(about.namespace, 64),
            name: short(about.name, 253),
            uid: short(about.uid, 64),
            ..ObjectReference::default()
        },
        type_: Some(if event.type_.as_deref() == Some("Warning") { "Warning" } else { "Normal" }.into()),
        reason: short(event.reason, 120),
        message: short(event.message, 900),
        count: Some(series.count.or(event.count).unwrap_or(1).max(1)),
        last_timestamp: series
            .last_observed_time
            .map(|time| Time(time.0))
            .or(event.last_timestamp)
            .or(first.clone()),
        first_timestamp: first,
        source: Some(EventSource { component, host: None }),
        ..KubeEvent::default()
    }
}

/// The keys that a namespaced object of the provider may belong to.
fn candidates(config: &Config, synced: &SyncedType, about: &ObjectReference) -> Vec<Key> {
    let near = synced
        .namespaces
        .iter()
        .filter(|near| Some(config.provider_namespace(&synced.id, near)) == about.namespace);
    near.map(|near| synced.id.key(Place::new(near, about.name.clone().unwrap_or_default()))).collect()
}

/// The object in the consumer. Only a UID that the ledger has on the provider's side leads to one.
fn subject(
    state: &LinkState,
    synced: &SyncedType,
    keys: &[Key],
    about: &ObjectReference,
) -> Option<ObjectReference> {
    let namespaced = keys.iter().filter_map(|key| Some((key, state.ledger.get(key)?)));
    let global = state.ledger.of_type(&synced.id).take_while(|_| !synced.kind.namespaced);
    namespaced.chain(global).find_map(|(key, entry)| {
        let (source, copy) =
            (&entry.source.as_ref()?.uid, &entry.copy.as_ref().filter(|copy| copy.is_ours())?.version.uid);
        let (near, far) = if synced.id.is_in_consumer(End::Source) { (source, copy) } else { (copy, source) };
        (about.uid.as_deref() == Some(far)).then(|| ObjectReference {
            api_version: Some(synced.kind.api_version()),
            kind: Some(synced.kind.name.clone()),
            namespace: synced.kind.namespaced.then(|| key.place.namespace.clone()),
            name: Some(key.place.name.clone()),
            uid: Some(near.to_string()),
            ..ObjectReference::default()
        })
    })
}

/// What was `listed` is mostly here already, and takes from the budget only if it is not.
async fn write(
    link: &Link,
    config: &Config,
    mut event: KubeEvent,
    subject: ObjectReference,
    listed: bool,
) -> Reply<()> {
    let digest = short_hash(json!([event.metadata.uid.take(), subject.uid]).to_string(), 16);
    let name = format!("{}.{digest}", fit_name(subject.name.as_deref().unwrap_or_default(), 200));
    let place = Place::new(subject.namespace.as_deref().unwrap_or("default"), &name);
    if listed && config.home.read::<KubeEvent>(&place).await?.is_some_and(|known| known.count >= event.count)
    {
        return Ok(());
    }
    if link.event_budget.spend(false).await {
        (event.metadata.name, event.involved_object) = (Some(name), subject);
        event.source.get_or_insert_default().host = Some(tidy(&link.provider().name, 253));
        config.home.apply::<IgnoredAny>(&Kind::of::<KubeEvent>(), &place, &json!(event)).await?;
    }
    Ok(())
}
