//! What all Bindings share, and what that means for each: which namespaces it covers, as whom, and beside whom.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use bindery_api::{
    Binding,
    status::{Flow, InventoryEntry},
};
use kube::core::{Selector, SelectorExt};

use super::registry::{Registry, place_of, resources_of};
use crate::{
    cluster::{Session, kubeconfig::Allowances},
    link::{Dialer, Writer},
    source::Rival,
};

/// What every Binding's supervisor shares.
pub struct Context {
    pub home: Session,
    /// The controller's own namespace.
    pub namespace: String,
    /// The selector of its shard. Empty for all.
    pub shard: String,
    /// The ID that markers carry.
    pub consumer: String,
    /// The cluster's real ID, which differs after a restore.
    pub own_id: String,
    pub allowances: Allowances,
    pub artifact_hosts: Vec<String>,
    pub default_account: Option<String>,
    pub poll_window: Duration,
    pub registry: Arc<Registry>,
    pub writer: Arc<dyn Writer>,
    /// Reaches providers, in place of their kubeconfig Secrets.
    pub dialer: Option<Arc<dyn Dialer>>,
}

/// The namespaces that a Binding covers, each with its labels.
pub type Covered = BTreeMap<String, Labels>;
pub type Labels = BTreeMap<String, String>;

impl Context {
    pub(super) fn account<'a>(&'a self, binding: &'a Binding) -> Option<&'a String> {
        binding.spec.service_account_name.as_ref().or(self.default_account.as_ref())
    }

    /// Whether the labels of a Binding's own namespace, or its deletion, change what the Binding does.
    pub fn minds_its_namespace(&self, binding: &Binding) -> bool {
        self.account(binding).is_some()
            || !binding.spec.permission_claims.is_empty()
            || !self.registry.neighbours(binding).is_empty()
    }

    pub(super) fn is_privileged(&self, binding: &Binding) -> bool {
        self.account(binding).is_some() || binding.metadata.namespace.as_ref() == Some(&self.namespace)
    }

    /// Whether a Binding's spec covers a namespace that has these labels.
    pub fn covers(&self, binding: &Binding, namespace: &str, labels: &Labels) -> bool {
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
        let recorded = || other.inventory().iter().filter(|entry| entry.flow == Flow::Bound);
        // What an account cannot list is not covered, and only its Binding's inventory shows what it can.
        let limited = self.account(other).is_some() && other.spec.namespace_selector.is_some();
        let listable = |name: &String| !limited || recorded().any(|entry| entry.namespaces.contains(name));
        let shared =
            covered.iter().filter(|(name, labels)| self.covers(other, name, labels) && listable(name));
        let namespaces: BTreeSet<_> = shared.map(|(name, _)| name.clone()).collect();
        let cluster_scoped: BTreeSet<_> =
            recorded().filter(|entry| !entry.namespaced).map(InventoryEntry::resource).collect();
        resources.retain(|resource| !namespaces.is_empty() || cluster_scoped.contains(resource));
        if resources.is_empty() || other.is_deleting() {
            return None;
        }
        let named = other.spec.named_providers().into_iter().flat_map(|it| [Some(it.name), it.cluster_id]);
        let known = other.providers().iter();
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
