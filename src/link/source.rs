//! What a link asks of whatever says what should exist.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use bindery_api::markers;
use tokio::time::Instant;

use super::{
    config::Config,
    extent::Extent,
    handle::Link,
    ledger::Tombstone,
    pass::Pass,
    state::Event,
    synced_type::{SyncedType, TypeProblem},
};
use crate::{
    cluster::{ListQuery, Signal},
    decide::{
        Desired, End, Key, Ownership, Reference, SourceState, TypeId, Verdict,
        removal::{Cause, Evidence},
    },
    object::{Meta, Place, Result, problem},
};

/// What a link serves.
pub struct Spec {
    pub config: Arc<Config>,
    /// Each is prepared after those before it.
    pub sources: Vec<Arc<dyn Source>>,
}

#[async_trait]
pub trait Source: Send + Sync {
    /// Whether a type is one of this source's.
    fn has(&self, id: &TypeId) -> bool;

    /// Adds this source's types, at the start of a sweep.
    async fn prepare(&self, pass: &Pass, prepared: &mut Prepared);

    /// Whether an object that the ledger does not know is worth a key.
    fn concerns(&self, _: &Link, _: &Config, _: &Arc<SyncedType>, _: &Key, _source: &Meta) -> bool {
        false
    }

    /// The places of a type whose sources are rendered.
    async fn places(&self, _pass: &Pass, _synced: &SyncedType) -> Result<Vec<Place>> {
        Ok(Vec::new())
    }

    /// The bytes of a source that is not in memory yet, if that is known.
    async fn size(&self, _subject: Subject<'_>) -> usize {
        0
    }

    async fn desired(&self, subject: Subject<'_>) -> Result<Desired>;

    /// What to report if the copy's place is taken by an object that is not ours. `None` to take it over.
    fn conflict(&self, config: &Config, ownership: &Ownership) -> Option<Verdict>;

    /// An object of any source's type has become a copy of ours, and was there before.
    fn taken_over(&self, _: &Link, _: &SyncedType) {}

    /// Why nothing wants this copy of ours. `None` if something does after all.
    async fn cause(&self, _subject: Subject<'_>, _copy: &Meta) -> Result<Option<Cause>> {
        Ok(None)
    }

    /// Looks for what speaks against removing the copy.
    async fn evidence(&self, subject: Subject<'_>, cause: Cause) -> Result<Evidence>;

    /// When a removal that was premature at `since` is worth another look, if that is known.
    fn next_attempt(&self, _pass: &Pass, _since: Instant) -> Option<Instant> {
        None
    }
}

/// One key, as its source gets to see it.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub pass: &'a Pass,
    pub synced: &'a Arc<SyncedType>,
    pub key: &'a Key,
    pub source: &'a SourceState,
    /// Whatever is read about it must be from this time or later.
    pub since: Instant,
}

/// What the sources find at the start of a sweep. Outside its extent, they may go by what they found earlier.
#[derive(Default)]
pub struct Prepared {
    pub extent: Extent,
    pub earlier: Vec<Arc<SyncedType>>,
    pub types: Vec<SyncedType>,
    pub type_problems: Vec<TypeProblem>,
    /// Whether the provider offers each resource that it was asked about.
    pub offers: BTreeMap<String, bool>,
    /// Lists of the provider's CRDs, with their cursors.
    pub schemas: Vec<(ListQuery, String)>,
    /// Nothing is wrong, but something that no watch shows may soon change.
    pub look_again: bool,
}

impl Prepared {
    /// Notes trouble that counts only while no other provider offers the resource.
    pub fn report_unless_offered(&mut self, problem: TypeProblem) {
        self.type_problems.push(TypeProblem { unless_offered: true, ..problem });
    }

    /// What the last sweep made of a type, unless this one has to find that out again.
    pub fn unchanged(&self, id: &TypeId) -> Option<Arc<SyncedType>> {
        let earlier = self.earlier.iter().find(|synced| *synced.id == *id && !synced.retiring);
        earlier.filter(|_| !self.extent.has(id.flow, &id.resource)).cloned()
    }
}

impl Spec {
    pub(super) fn source(&self, id: &TypeId) -> Result<&dyn Source> {
        let source = self.sources.iter().find(|source| source.has(id)).map(|source| &**source);
        source.ok_or_else(|| problem!(Failed, "the inventory has a type that bindery cannot have recorded"))
    }

    pub(super) fn concerns(&self, link: &Link, synced: &Arc<SyncedType>, key: &Key, source: &Meta) -> bool {
        self.source(&synced.id).is_ok_and(|own| own.concerns(link, &self.config, synced, key, source))
    }

    /// Turns a watch's news of a source into events for the keys that it concerns.
    pub(super) fn source_changed(&self, link: &Link, synced: &Arc<SyncedType>, source: &Meta, present: bool) {
        for key in self.config.keys_of_source(synced, source) {
            let known = link.entry(&key, |_| ()).is_some();
            if (!known || !present)
                && link.read(|state| state.ledger.is_referenced(&key, Reference::BY_OBJECT))
            {
                link.send(Event::ReferentChanged(key.clone()));
            }
            if !known && !self.concerns(link, synced, &key, source) {
                continue;
            }
            link.send(if present {
                Event::SourceChanged(key, source.clone())
            } else {
                Event::SourceLeft(key, self.outran_finalizer(link, source).then(|| Tombstone::of(source)))
            });
        }
    }

    /// A server that finds no finalizer decides on an immediate delete, and ours may land just afterwards. The
    /// last state of such an object has the finalizer and no `deletionTimestamp`, which nothing else leaves.
    fn outran_finalizer(&self, link: &Link, last: &Meta) -> bool {
        !last.deleting()
            && last.has_finalizer(markers::SYNC_FINALIZER)
            && last.annotation(markers::BINDING) == Some(&self.config.owner.to_string())
            && last.label(markers::PLACED_ON).is_some_and(|id| link.provider().stands_for(id))
    }

    /// Turns the consumer's news of a type into events.
    pub(super) fn signalled(&self, link: &Link, id: &TypeId, signal: &Signal<'_>) {
        let Some(synced) = link.synced(id) else { return };
        let Some(object) = signal.meta() else {
            return link.send(Event::Check(Extent::resource(&id.resource)));
        };
        let present = matches!(signal, Signal::Present(_));
        if id.is_in_consumer(End::Source) {
            return self.source_changed(link, &synced, object, present);
        }
        let key = synced.id.key(object.place());
        let labelled =
            object.label(markers::OWNER) == Some(&self.config.label) && synced.reaches(&object.namespace);
        if link.read(|state| state.ledger.get(&key).is_some() || labelled && state.ledger.sweeping) {
            link.send(if present { Event::CopyChanged(key, object.version()) } else { Event::CopyLeft(key) });
        }
    }
}
