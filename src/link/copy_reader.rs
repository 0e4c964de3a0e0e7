//! Telling what an object is to a link: whose copy, and in what state.

use std::{
    collections::HashSet,
    sync::{Arc, LazyLock},
};

use bindery_api::markers::{self, CopyMarker};
use parking_lot::Mutex;

use super::{config::Config, provider::ProviderState, synced_type::SyncedType};
use crate::{
    decide::{
        End, Facts, FieldFacts, Health, Key, Ownership, StatusDigest, drift, health_of, runs_once,
        takes_volumes,
    },
    object::{Meta, Object, Place, tidy},
};

pub struct CopyReader {
    config: Arc<Config>,
    provider_id: String,
    provider_name: String,
    former_ids: Vec<String>,
}

impl CopyReader {
    pub(super) fn new(config: &Arc<Config>, provider_id: &str, provider: &ProviderState) -> Self {
        let (provider_name, former_ids) = (provider.name.clone(), provider.former_ids.clone());
        Self { config: config.clone(), provider_id: provider_id.to_owned(), provider_name, former_ids }
    }

    /// The cluster that a copy came down from, if this provider has replaced that one.
    pub fn replaced_origin(&self, copy: &Meta) -> Option<&str> {
        let origin = self.former_ids.first().and_then(|_| copy.copy_marker()?.provider)?;
        self.former_ids.iter().map(String::as_str).find(|former| *former == origin)
    }

    pub fn marker(&self, synced: &SyncedType, place: &Place) -> CopyMarker {
        self.config.marker(synced, &self.provider_id, place)
    }

    /// The key that an object is the copy of. Its marker is only a hint: the key must map forward to it.
    pub fn key_of_copy(&self, synced: &SyncedType, copy: &Meta) -> Option<Key> {
        let hint = copy.copy_marker()?;
        let place = Place::from(if synced.id.is_in_consumer(End::Copy) { &hint.copy } else { &hint.source });
        let expected =
            self.config.marker(synced, self.replaced_origin(copy).unwrap_or(&self.provider_id), &place);
        let genuine = expected.same_copy(&hint) && Place::from(&expected.copy) == copy.place();
        (genuine && synced.reaches(&place.namespace) && !self.is_for_another(copy))
            .then(|| synced.id.key(place))
    }

    /// Providers with declared IDs may be one cluster. Each would prune what was named for the others.
    fn is_for_another(&self, copy: &Meta) -> bool {
        let id = copy.annotation(markers::RENDERED_FROM).and_then(|origin| origin.split(' ').nth(2));
        id.filter(|id| *id != self.provider_id).is_some_and(|id| {
            self.config.group.providers().iter().any(|other| other.id.as_deref() == Some(id))
        })
    }

    /// Reduces the object that stands where a copy with the `expected` marker belongs.
    pub(super) fn facts(&self, synced: &SyncedType, copy: &Object, expected: &CopyMarker) -> Facts {
        let (meta, config, local) = (&copy.metadata, &self.config, synced.id.is_in_consumer(End::Copy));
        let former = self.replaced_origin(meta).filter(|_| local);
        let inherited = former.map(|id| CopyMarker { provider: Some(id.to_owned()), ..expected.clone() });
        let made_by_us = synced.kind.is("", "Namespace")
            && meta.label(markers::CREATED_FOR) == Some(&config.owner.consumer);
        let invites = local && meta.annotation(markers::ADOPT) == Some("true");
        let ownership = match Ownership::of(meta, &config.label, inherited.as_ref().unwrap_or(expected)) {
            Ownership::Unmarked | Ownership::Foreign(_) if invites => Ownership::Offered,
            Ownership::Unmarked if made_by_us => Ownership::Offered,
            ownership => ownership,
        };
        if ownership == Ownership::Ours {
            config.writer.saw(if local { "" } else { &self.provider_name }, &synced.kind, copy);
        }
        let created = meta.creation_timestamp.as_ref().map(|created| created.0);
        Facts {
            version: meta.version(),
            created_in: meta
                .annotation(markers::CREATED_IN)
                .filter(|_| ownership == Ownership::Ours)
                .map(|it| tidy(it, 64).into()),
            ownership,
            older_than_binding: created < config.binding.as_ref().and_then(|binding| binding.created),
            was_released: meta.label(markers::RELEASED_BY).is_some(),
            inherited: inherited.is_some(),
            digest: tidy(meta.annotation(markers::DIGEST).unwrap_or_default(), 64).into(),
            fields: intern(&drift::survey(copy)),
            others: FieldFacts::of(&synced.kind, copy),
            once: runs_once(&synced.kind, &copy.body),
            takes_volumes: takes_volumes(&copy.body),
            deleting: meta.deleting(),
            policy: meta.deletion_policy(),
            status: synced.status.map(|place| StatusDigest::of(copy, place)).unwrap_or_default(),
            // What comes down only informs. A failed attempt that the provider keeps on record is no fault of ours.
            health: if local {
                Health::Ready
            } else {
                health_of(&synced.kind, copy, synced.has_status, &config.health)
            },
        }
    }
}

/// Copies mostly have the same fields as others, and the ledgers keep each set once.
fn intern(fields: &str) -> Arc<str> {
    const MOST: usize = 1024;
    static SETS: LazyLock<Mutex<HashSet<Arc<str>>>> = LazyLock::new(Mutex::default);
    let mut sets = SETS.lock();
    sets.get(fields).cloned().unwrap_or_else(|| {
        if sets.len() == MOST {
            sets.clear();
        }
        let set = Arc::<str>::from(fields);
        sets.insert(set.clone());
        set
    })
}
