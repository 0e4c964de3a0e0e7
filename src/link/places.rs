//! The parts of the inventory that one provider has allowed. A place is recorded when the provider first lets
//! us list it, and before the first write. So there is no copy in any other, whatever the provider says of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter::repeat,
};

use bindery_api::status::{AllowedPlaces, Flow, InventoryEntry};

use crate::decide::{End, TypeId};

/// Namespaces as the inventory has them, by type. The empty name stands for the whole cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Places(BTreeMap<String, BTreeSet<String>>);

fn type_name(flow: Flow, resource: &str) -> String {
    format!("{flow:?}/{resource}")
}

impl Places {
    /// All of an inventory.
    pub fn of(inventory: &[InventoryEntry]) -> Self {
        let places = |entry: &InventoryEntry| {
            let namespaces = if entry.namespaced { entry.namespaces.clone() } else { [String::new()].into() };
            (type_name(entry.flow, &entry.resource()), namespaces)
        };
        Self(inventory.iter().map(places).collect())
    }

    pub fn contains(&self, id: &TypeId, namespace: &str) -> bool {
        id.is_in_consumer(End::Copy) || self.of_type(id)(namespace)
    }

    /// Tells whether a type may have copies in a namespace.
    pub fn of_type<'a>(&'a self, id: &TypeId) -> impl Fn(&str) -> bool + use<'a> {
        let allowed = self.0.get(&type_name(id.flow, &id.resource));
        move |namespace| allowed.is_some_and(|it| it.contains(namespace) || it.contains(""))
    }

    pub fn add(&mut self, id: &TypeId, namespaces: impl IntoIterator<Item = String>) {
        for namespace in namespaces {
            self.0.entry(type_name(id.flow, &id.resource)).or_default().insert(namespace);
        }
    }

    pub fn extend(&mut self, other: Self) {
        for (name, namespaces) in other.0 {
            self.0.entry(name).or_default().extend(namespaces);
        }
    }

    pub fn keep_within(&mut self, bounds: &Self) {
        self.0.retain(|name, namespaces| {
            namespaces.retain(|namespace| bounds.0.get(name).is_some_and(|kept| kept.contains(namespace)));
            !namespaces.is_empty()
        });
    }

    /// Types that share their namespaces share an entry, so that many of both still fit in a status.
    pub fn stored(&self) -> Vec<AllowedPlaces> {
        let mut types: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for (name, namespaces) in &self.0 {
            types.entry(namespaces).or_default().insert(name.clone());
        }
        let entry = |(namespaces, types): (&BTreeSet<_>, _)| AllowedPlaces {
            types,
            namespaces: namespaces.clone(),
            namespace_indexes: String::new(),
        };
        types.into_iter().map(entry).collect()
    }

    pub fn from_stored(stored: &[AllowedPlaces]) -> Self {
        let each = stored.iter().flat_map(|entry| entry.types.iter().zip(repeat(&entry.namespaces)));
        Self(each.map(|(name, namespaces)| (name.clone(), namespaces.clone())).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::Sources;

    fn id(flow: Flow, resource: &str) -> TypeId {
        TypeId {
            flow,
            resource: resource.into(),
            kind: String::new(),
            sources: Sources::InConsumer,
            placed: false,
        }
    }

    #[test]
    fn many_types_in_many_namespaces_are_stored_as_their_sum_and_read_back_whole() {
        let mut places = Places::default();
        for number in 0..40 {
            places
                .add(&id(Flow::Bound, &format!("t{number}.example.com")), (0..650).map(|n| format!("n{n}")));
        }
        places.add(&id(Flow::Manifest, "namespaces"), [String::new()]);
        let stored = places.stored();
        assert_eq!(stored.iter().map(|entry| entry.types.len() + entry.namespaces.len()).sum::<usize>(), 692);
        assert_eq!(Places::from_stored(&stored), places);
    }

    #[test]
    fn a_place_is_one_type_of_one_flow_in_one_namespace() {
        let mut places = Places::default();
        places.add(&id(Flow::Manifest, "secrets"), ["shop".to_owned()]);
        for (flow, resource, namespace, expected) in [
            (Flow::Manifest, "secrets", "shop", true),
            (Flow::Manifest, "secrets", "shpo", false),
            (Flow::Manifest, "configmaps", "shop", false),
            (Flow::Export, "secrets", "shop", false),
        ] {
            assert_eq!(
                places.contains(&id(flow, resource), namespace),
                expected,
                "{flow:?} {resource} {namespace}"
            );
        }
    }
}
