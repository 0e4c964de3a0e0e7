//! Which namespaces a Binding may cover, as whom, and where it overlaps with another.

use std::collections::{BTreeMap, BTreeSet};

use bindery_api::{
    Binding,
    status::{Flow, InventoryEntry},
};
use kube::core::{Selector, SelectorExt};

use crate::{
    binding::{
        Context,
        registry::{place_of, resources_of},
    },
    source::Rival,
};

/// The namespaces that a Binding covers, each with its labels.
pub type Covered = BTreeMap<String, BTreeMap<String, String>>;

impl Context {
    pub(super) fn account<'a>(&'a self, binding: &'a Binding) -> Option<&'a String> {
        binding.spec.service_account_name.as_ref().or(self.default_account.as_ref())
    }

    fn impersonates(&self, binding: &Binding) -> bool {
        self.account(binding).is_some()
    }

    /// Whether the labels of a Binding's own namespace, or its deletion, change what the Binding does.
    pub fn minds_its_namespace(&self, binding: &Binding) -> bool {
        self.impersonates(binding)
            || !binding.spec.permission_claims.is_empty()
            || !self.registry.neighbours(binding).is_empty()
    }

    pub(super) fn is_privileged(&self, binding: &Binding) -> bool {
        self.impersonates(binding) || binding.metadata.namespace.as_ref() == Some(&self.namespace)
    }

    /// Whether a Binding's spec covers a namespace that has these labels.
    pub fn covers(&self, binding: &Binding, namespace: &str, labels: &BTreeMap<String, String>) -> bool {
        match binding.spec.namespace_selector.clone() {
            None => binding.metadata.namespace.as_deref() == Some(namespace),
            Some(selector) => {
                self.is_privileged(binding)
                    && Selector::try_from(selector).is_ok_and(|selector| selector.matches(labels))
            }
        }
    }

    pub(super) fn rival(&self, binding: &Binding, other: &Binding, covered: &Covered) -> Option<Rival> {
        let mut resources = resources_of(other);
        if binding.spec.resource_selector.is_none() {
            resources = &resources & &resources_of(binding);
        }
        let recorded = || {
            other.status.iter().flat_map(|status| &status.inventory).filter(|entry| entry.flow == Flow::Bound)
        };
        // What an account cannot list is not covered, and only its Binding's inventory shows what it can.
        let limited = self.impersonates(other) && other.spec.namespace_selector.is_some();
        let listable = |name: &String| !limited || recorded().any(|entry| entry.namespaces.contains(name));
        let shared =
            covered.iter().filter(|(name, labels)| self.covers(other, name, labels) && listable(name));
        let namespaces: BTreeSet<_> = shared.map(|(name, _)| name.clone()).collect();
        let cluster_scoped: BTreeSet<_> =
            recorded().filter(|entry| !entry.namespaced).map(InventoryEntry::resource).collect();
        resources.retain(|resource| !namespaces.is_empty() || cluster_scoped.contains(resource));
        if resources.is_empty() || other.metadata.deletion_timestamp.is_some() {
            return None;
        }
        let named = other
            .spec
            .named_providers()
            .into_iter()
            .flat_map(|provider| [Some(provider.name), provider.cluster_id]);
        let known = other.status.iter().flat_map(|status| &status.providers);
        let known = known.flat_map(|provider| [Some(provider.name.clone()), provider.cluster_id.clone()]);
        let seniority = |binding: &Binding| (binding.metadata.creation_timestamp.clone(), place_of(binding));
        Some(Rival {
            binding: place_of(other).to_string(),
            older: seniority(other) < seniority(binding),
            namespaces,
            resources,
            providers: named.chain(known).flatten().collect(),
        })
    }
}
