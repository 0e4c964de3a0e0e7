//! What a source declares about one type.

use std::{collections::BTreeSet, sync::Arc};

use bindery_api::{ConditionType, status::InventoryEntry};

use crate::{
    decide::{StatusPlace, TypeId, order::Stage},
    object::{Kind, Problem},
};

type Names = BTreeSet<String>;

/// All that one link knows about one type. It is bookkeeping: a sweep of the type builds it anew.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SyncedType {
    pub id: Arc<TypeId>,
    pub kind: Kind,
    /// A sweep takes types in this order.
    pub stage: Stage,
    /// The namespaces of keys that may get a copy.
    pub admitted: Names,
    /// Those, and the ones that may still have copies. The empty name stands for all.
    pub namespaces: Names,
    /// The admitted namespaces in which the source picks objects that nothing refers to.
    pub covered: Names,
    /// Whether to try one list across namespaces first.
    pub wide: bool,
    /// If not empty, the only names that sources can have.
    pub names: Names,
    /// Most objects of the type are no sources, so a list leaves out their bodies.
    pub sparse: bool,
    /// The whole mebibytes that its sources have together, if that is known.
    pub mebibytes: usize,
    /// It is only here to have its copies removed.
    pub retiring: bool,
    /// The provider does not serve the type, so there are no copies to list.
    pub dormant: bool,
    /// `resourceSelector` brought it, and no entry of `resources`.
    pub selected: bool,
    /// Why the provider can hold no copy at all.
    pub unserved: Option<Problem>,
    /// Why it takes no new objects.
    pub barred: Option<Problem>,
    pub has_status: bool,

    /// Where the copy's status goes in the source, if it does.
    pub status: Option<StatusPlace>,
    /// References are read from the status, so a change of it needs the whole object.
    pub status_refers: bool,
    /// The provider's Events about its objects come down.
    pub events: bool,
}

impl SyncedType {
    /// It admits `admitted`, and also looks in the namespaces that the inventory has `recorded`.
    pub(super) fn new(id: Arc<TypeId>, kind: Kind, mut admitted: Names, recorded: &Names) -> Self {
        admitted.retain(|_| kind.namespaced);
        Self { id, kind, namespaces: recorded | &admitted, admitted, ..Self::default() }
    }

    /// The part of it that lies in these namespaces.
    pub(super) fn within(&self, namespaces: &Names) -> Self {
        Self {
            admitted: &self.admitted & namespaces,
            namespaces: &self.namespaces & namespaces,
            covered: &self.covered & namespaces,
            wide: false,
            ..self.clone()
        }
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
        let entry = self.kind.inventory_entry(self.id.flow);
        InventoryEntry { namespaces: self.admitted.clone(), selected: self.selected, ..entry }
    }
}

/// Trouble with a whole type or source.
#[derive(Clone, Debug, PartialEq)]
pub struct TypeProblem {
    pub condition: ConditionType,
    pub resource: String,
    pub problem: Problem,
    /// It counts only while no other provider offers the resource.
    pub unless_offered: bool,
    /// Copies that are to be removed are out of reach.
    pub blocks_removal: bool,
}

impl TypeProblem {
    pub fn sync(resource: impl Into<String>, problem: Problem) -> Self {
        let (condition, resource) = (ConditionType::Synced, resource.into());
        Self { condition, resource, problem, unless_offered: false, blocks_removal: false }
    }

    pub fn schema(resource: impl Into<String>, problem: Problem) -> Self {
        Self { condition: ConditionType::SchemaSynced, ..Self::sync(resource, problem) }
    }

    /// Whether every key is known despite these. A resource that is not offered has no copies to miss.
    pub(super) fn hide_nothing(problems: &[Self]) -> bool {
        problems.iter().all(|problem| problem.unless_offered)
    }
}
