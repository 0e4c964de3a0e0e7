//! What a source tells the engine: which types it has, and how to judge one object of each.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fmt,
    sync::Arc,
};

use async_trait::async_trait;
use bindery_api::{
    ConditionType,
    markers::CopyMarker,
    status::{Flow, InventoryEntry},
};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Config, Desire, Link, Pass, Sighting, StatusPlace};
use crate::{
    cluster::{Feed, Kind, Meta, Place, Problem},
    decide::removal::{Cause, Evidence},
};

/// One type in one flow, whatever its version.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LaneId {
    pub flow: Flow,
    pub resource: String,
    pub kind: String,
}

impl LaneId {
    pub fn new(flow: Flow, kind: &Kind) -> Arc<Self> {
        Arc::new(Self { flow, resource: kind.resource(), kind: kind.name.clone() })
    }
}

/// One source and its copy, on one link. The place is in the consumer; for a manifest, on the provider.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub lane: Arc<LaneId>,
    pub place: Place,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.lane.kind, self.place)
    }
}

/// A claimed object that a bound one names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reference {
    pub key: Key,
    /// Stands for the path in a claim that found the name.
    pub claim: u64,
}

/// Something that should exist.
#[async_trait]
pub trait Source: Send + Sync {
    /// Adds this source's lanes, at the start of a sweep.
    async fn prepare(&self, pass: &Pass, prepared: &mut Prepared);
}

/// One key, as a rule gets to see it.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub pass: &'a Pass,
    pub lane: &'a Lane,
    pub key: &'a Key,
    pub source: &'a Sighting,
    /// Whatever a rule reads must be from this time or later.
    pub since: Instant,
}

/// How the objects of one lane are judged.
#[async_trait]
pub trait Rule: Send + Sync {
    /// Whether a source that the ledger does not know is worth a key.
    fn concerns(&self, _link: &Link, _lane: &Lane, _key: &Key, _source: &Meta) -> bool {
        false
    }

    /// The sources of a lane that has none in a cluster to list.
    async fn places(&self, _pass: &Pass, _lane: &Lane) -> Result<Vec<Place>, Problem> {
        Ok(Vec::new())
    }

    async fn desire(&self, subject: Subject<'_>) -> Result<Desire, Problem>;

    /// Why nothing wants this copy of ours. `None` if something does after all.
    async fn cause(&self, _subject: Subject<'_>, _copy: &Meta) -> Result<Option<Cause>, Problem> {
        Ok(None)
    }

    /// Looks for what speaks against removing the copy.
    async fn evidence(&self, subject: Subject<'_>, cause: Cause) -> Result<Evidence, Problem>;
}

/// What the sources found at the start of a sweep.
#[derive(Default)]
pub struct Prepared {
    pub lanes: Vec<Lane>,
    pub setbacks: Vec<Setback>,
    /// Whether the provider offers each resource that it could be asked about.
    pub offers: BTreeMap<String, bool>,
    /// Sets on the provider in which any change calls for a sweep, with their cursors.
    pub schemas: Vec<(Feed, String)>,
    /// Nothing is wrong, but something that no watch shows may soon change.
    pub look_again: bool,
}

/// Trouble with a whole resource or source.
#[derive(Clone, Debug, PartialEq)]
pub struct Setback {
    pub condition: ConditionType,
    pub resource: String,
    pub problem: Problem,
    /// It counts only while no other provider offers the resource.
    pub unless_offered: bool,
    /// Copies that are to be removed are out of reach.
    pub blocks_removal: bool,
}

impl Setback {
    pub fn sync(resource: impl Into<String>, problem: Problem) -> Self {
        Self {
            condition: ConditionType::Synced,
            resource: resource.into(),
            problem,
            unless_offered: false,
            blocks_removal: false,
        }
    }

    pub fn schema(resource: impl Into<String>, problem: Problem) -> Self {
        Self { condition: ConditionType::SchemaSynced, ..Self::sync(resource, problem) }
    }

    /// Whether every key is known despite these. A resource that is not offered has no copies to miss.
    pub(super) fn hide_nothing(setbacks: &[Self]) -> bool {
        setbacks.iter().all(|setback| setback.unless_offered)
    }
}

/// All that one link knows about one type. It is bookkeeping: every sweep builds it anew.
#[expect(clippy::struct_excessive_bools, reason = "independent facts about a type")]
pub struct Lane {
    pub id: Arc<LaneId>,
    pub kind: Kind,
    pub rule: Arc<dyn Rule>,
    /// The namespaces of keys that may get a copy.
    pub admitted: BTreeSet<String>,
    /// Those, and the ones that may still have copies. The empty name stands for all.
    pub namespaces: BTreeSet<String>,
    /// Whether to try one list across namespaces first.
    pub wide: bool,
    /// If not empty, the only names that sources can have.
    pub names: BTreeSet<String>,
    /// It is only here to have its copies removed.
    pub retiring: bool,
    /// The provider does not serve the type, so there are no copies to list.
    pub dormant: bool,
    /// `resourceSelector` brought it, and no entry of `resources`.
    pub selected: bool,
    pub has_status: bool,
    pub ready_condition: Option<String>,
    /// Where the copy's status goes in the source, if it does.
    pub status: Option<StatusPlace>,
    /// Claims read the status, so a change of it needs the whole object.
    pub status_refers: bool,
    /// Copies of one type mostly have the same fields, which are kept once.
    field_sets: Mutex<HashSet<Arc<str>>>,
}

impl Lane {
    /// A lane that admits `admitted`, and also looks wherever the inventory says that copies may be.
    pub fn new(pass: &Pass, flow: Flow, kind: Kind, admitted: BTreeSet<String>, rule: Arc<dyn Rule>) -> Self {
        let id = LaneId::new(flow, &kind);
        let recorded = pass.link.inventory(flow).into_iter().filter(|entry| entry.resource() == id.resource);
        let admitted = if kind.namespaced { admitted } else { BTreeSet::new() };
        let namespaces =
            recorded.flat_map(|entry| entry.namespaces).chain(admitted.iter().cloned()).collect();
        Self {
            id,
            kind,
            rule,
            admitted,
            namespaces,
            wide: false,
            names: BTreeSet::new(),
            retiring: false,
            dormant: false,
            selected: false,
            has_status: false,
            ready_condition: None,
            status: None,
            status_refers: false,
            field_sets: Mutex::default(),
        }
    }

    pub fn flow(&self) -> Flow {
        self.id.flow
    }

    pub fn key(&self, place: Place) -> Key {
        Key { lane: self.id.clone(), place }
    }

    /// Nothing outside is ever read or written, whatever a marker says.
    pub fn reaches(&self, namespace: &str) -> bool {
        if self.kind.namespaced {
            !namespace.is_empty() && (self.namespaces.contains(namespace) || self.namespaces.contains(""))
        } else {
            namespace.is_empty()
        }
    }

    pub fn admits(&self, namespace: &str) -> bool {
        !self.kind.namespaced || self.admitted.contains(namespace)
    }

    /// The namespaces that may get a copy. For a cluster-scoped kind, that is the empty name.
    pub(super) fn wanted_namespaces(&self) -> impl Iterator<Item = &str> {
        let global = (!self.kind.namespaced && !self.retiring).then_some("");
        self.admitted.iter().map(String::as_str).chain(global)
    }

    pub(super) fn inventory_entry(&self) -> InventoryEntry {
        let entry = self.kind.inventory_entry(self.flow());
        InventoryEntry { namespaces: self.admitted.clone(), selected: self.selected, ..entry }
    }

    pub fn provider_namespace(&self, config: &Config, namespace: &str) -> String {
        if self.flow() == Flow::Manifest || namespace.is_empty() {
            namespace.to_owned()
        } else {
            config.mapping.map_namespace(&config.owner.consumer, namespace)
        }
    }

    fn provider_place(&self, config: &Config, place: &Place) -> Place {
        if self.flow() == Flow::Manifest {
            place.clone()
        } else {
            place.mapped(&config.mapping, &config.owner.consumer)
        }
    }

    /// The marker that the copy of `place` has if it is ours. It also says where source and copy are.
    pub fn marker(&self, config: &Config, provider: &str, place: &Place) -> CopyMarker {
        let (near, far) = (self.kind.address(place), self.kind.address(&self.provider_place(config, place)));
        let imported = self.flow() == Flow::Import;
        let (source, copy) = if imported { (far, near) } else { (near, far) };
        let provider = imported.then(|| provider.to_owned());
        CopyMarker {
            consumer: config.owner.consumer.clone(),
            binding: config.owner.binding(),
            provider,
            manifest: self.flow() == Flow::Manifest,
            source,
            copy,
        }
    }

    /// The key that an object is the copy of. Its marker is only a hint: the key must map forward to it.
    pub fn key_of_copy(&self, pass: &Pass, copy: &Meta) -> Option<Key> {
        let (hint, imported) = (copy.copy_marker()?, self.flow() == Flow::Import);
        let place = Place::from(if imported { &hint.copy } else { &hint.source });
        let provider = imported.then(|| pass.replaced_origin(copy)).flatten().unwrap_or(&pass.provider_id);
        let expected = self.marker(&pass.config, provider, &place);
        let genuine = expected.same_copy(&hint) && Place::from(&expected.copy) == copy.place();
        (genuine && self.reaches(&place.namespace)).then(|| self.key(place))
    }

    /// The keys that an object is the source of. Several namespaces may import from one.
    pub(super) fn keys_of_source(&self, config: &Config, source: &Meta) -> Vec<Key> {
        if self.flow() != Flow::Import {
            return self.reaches(&source.namespace).then(|| self.key(source.place())).into_iter().collect();
        }
        let importing =
            self.namespaces.iter().filter(|near| self.provider_namespace(config, near) == source.namespace);
        importing.map(|near| self.key(Place::new(near, &source.name))).collect()
    }

    pub(super) fn intern(&self, fields: &str) -> Arc<str> {
        const MOST: usize = 256;
        let mut sets = self.field_sets.lock();
        sets.get(fields).cloned().unwrap_or_else(|| {
            let set = Arc::<str>::from(fields);
            if sets.len() < MOST {
                sets.insert(set.clone());
            }
            set
        })
    }
}
