//! What a sweep covers, so that a change costs what it touches.

use std::{collections::BTreeSet, sync::Arc};

use bindery_api::status::Flow;

use super::synced_type::SyncedType;
use crate::decide::Sources;

/// With more namespaces than this, one list across all of them costs less.
pub const FEW_NAMESPACES: usize = 4;

/// The union of its parts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    pub all: bool,
    /// Every type of these sources.
    pub flows: BTreeSet<Flow>,
    /// As `<plural>.<group>`.
    pub resources: BTreeSet<String>,
    /// Of the consumer.
    pub namespaces: BTreeSet<String>,
}

impl Extent {
    pub fn all() -> Self {
        Self { all: true, ..Self::default() }
    }

    pub fn flow(flow: Flow) -> Self {
        Self { flows: [flow].into(), ..Self::default() }
    }

    pub fn resource(name: &str) -> Self {
        Self { resources: [name.to_owned()].into(), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn add(&mut self, other: Self) {
        self.all |= other.all;
        self.flows.extend(other.flows);
        self.resources.extend(other.resources);
        self.namespaces.extend(other.namespaces);
    }

    pub fn has(&self, flow: Flow, resource: &str) -> bool {
        self.all || self.flows.contains(&flow) || self.resources.contains(resource)
    }

    /// The part of a type that has to be swept. That includes whatever differs from its `earlier` self.
    pub fn part_of(&self, synced: &Arc<SyncedType>, earlier: Option<&SyncedType>) -> Option<Arc<SyncedType>> {
        let alike = |earlier: &&SyncedType| {
            !self.has(synced.id.flow, &synced.id.resource)
                && earlier.within(&BTreeSet::new()) == synced.within(&BTreeSet::new())
        };
        let Some(earlier) = earlier.filter(alike) else { return Some(synced.clone()) };
        let mut changed = &(&earlier.admitted ^ &synced.admitted) | &(&earlier.covered ^ &synced.covered);
        changed.extend(self.namespaces.iter().filter(|_| synced.id.sources != Sources::Rendered).cloned());
        let part = synced.within(&changed);
        match part.namespaces.len() {
            0 => None,
            many if many > FEW_NAMESPACES && synced.wide => Some(synced.clone()),
            _ => Some(Arc::new(part)),
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Secret;

    use super::*;
    use crate::{decide::TypeId, object::Kind};

    fn names(text: &str) -> BTreeSet<String> {
        text.chars().map(String::from).collect()
    }

    fn synced(namespaces: &str) -> SyncedType {
        let kind = Kind::of::<Secret>();
        let id = TypeId::new(Flow::Export, &kind, Sources::InConsumer);
        SyncedType { wide: true, ..SyncedType::new(id.into(), kind, names(namespaces), &names("")) }
    }

    #[test]
    fn a_sweep_covers_what_was_asked_for_and_what_differs() {
        let within = |text| Extent { namespaces: names(text), ..Extent::default() };
        for (extent, earlier, expected) in [
            (Extent::all(), Some(synced("abcdef")), Some("abcdef")),
            (Extent::resource("secrets"), Some(synced("abcdef")), Some("abcdef")),
            (Extent::resource("configmaps"), Some(synced("abcdef")), None),
            (within("bz"), Some(synced("abcdef")), Some("b")),
            (within("z"), Some(synced("abcde")), Some("f")),
            (within("z"), Some(synced("a")), Some("abcdef")),
            (within("z"), Some(SyncedType { dormant: true, ..synced("abcdef") }), Some("abcdef")),
            (within("z"), None, Some("abcdef")),
        ] {
            let part = extent.part_of(&Arc::new(synced("abcdef")), earlier.as_ref());
            assert_eq!(
                part.map(|part| part.namespaces.clone()),
                expected.map(names),
                "{extent:?} {earlier:?}"
            );
        }
    }
}
