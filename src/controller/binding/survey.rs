//! Reading, from the consumer, all that a Binding's driver is configured by.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bindery_api::{
    Binding, Reason,
    binding::{KubeconfigSecretRef, Provider},
    markers::Owner,
    status::{Flow, InventoryEntry},
};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::core::{Selector, SelectorExt};
use tokio::time::Instant;

use crate::{
    cluster::{Connector, Feed, Kind, Meta, Object, Place, Problem},
    controller::{
        Context,
        registry::{place_of, resources_of},
    },
    engine::Config,
    source::{self, Rival, Scope, Terms},
};

/// The labels of the namespaces that are open, out of those that were looked at.
pub type Labels = BTreeMap<String, BTreeMap<String, String>>;

impl Context {
    fn account<'a>(&'a self, binding: &'a Binding) -> Option<&'a String> {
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

    fn is_privileged(&self, binding: &Binding) -> bool {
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

    /// The providers that the spec has now, in its order.
    pub async fn providers(&self, binding: &Binding) -> Result<Vec<Provider>, Problem> {
        let Some(labels) = &binding.spec.provider_selector else { return Ok(binding.spec.named_providers()) };
        let selector = source::selector("providerSelector", labels)?.to_string();
        let feed =
            Feed::new(&Kind::of::<Secret>(), &place_of(binding).namespace).labelled(selector).metadata();
        let secrets: Vec<Object> =
            self.home.list_all(&feed).await.map_err(bad_selector("providerSelector"))?;
        // A provider could otherwise add providers, through a Secret that a claim imports.
        let selected =
            secrets.into_iter().map(|secret| secret.metadata).filter(|secret| !secret.came_from_provider());
        let provider = |Meta { name, .. }| Provider {
            kubeconfig_secret_ref: KubeconfigSecretRef {
                name: name.clone(),
                ..KubeconfigSecretRef::default()
            },
            name,
            cluster_id: None,
        };
        Ok(selected.map(provider).collect())
    }

    /// The terms of a Binding, and the labels of the namespaces that it covers.
    pub async fn terms(
        &self,
        binding: &Binding,
        inventory: &[InventoryEntry],
        unbinding: bool,
    ) -> Result<(Terms, Labels), Problem> {
        let namespace = place_of(binding).namespace;
        if let Some(labels) = &binding.spec.namespace_selector.as_ref().filter(|_| !unbinding) {
            source::selector("namespaceSelector", labels)?;
        }
        let neighbours = self.registry.neighbours(binding);
        let recorded =
            inventory.iter().filter(|entry| entry.flow != Flow::Manifest).flat_map(|entry| &entry.namespaces);
        let known: BTreeSet<_> = recorded.chain([&namespace]).cloned().collect();
        let kind = Kind::of::<Namespace>();
        let found: Vec<Meta> = if binding.spec.namespace_selector.is_some() || known.len() > 1 {
            let all: Vec<Object> = self.home.list_all(&Feed::new(&kind, "").metadata()).await?;
            all.into_iter().map(|namespace| namespace.metadata).collect()
        } else if unbinding || self.minds_its_namespace(binding) {
            self.home.get_meta(&kind, &Place::global(&namespace)).await?.into_iter().collect()
        } else {
            // Nothing depends on its labels or its state.
            vec![Meta { name: namespace.clone(), ..Meta::default() }]
        };
        let mut open: Labels = found
            .into_iter()
            .filter(|found| !found.deleting())
            .map(|found| (found.name, found.labels))
            .collect();
        let closing = known.into_iter().filter(|name| !open.contains_key(name)).collect();
        open.retain(|name, labels| self.covers(binding, name, labels));
        let terms = Terms {
            spec: binding.spec.clone(),
            namespace,
            covered: open.keys().cloned().collect(),
            closing,
            account: self.account(binding).cloned(),
            privileged: self.is_privileged(binding),
            rivals: neighbours.iter().filter_map(|other| self.rival(binding, other, &open)).collect(),
            unbinding,
        };
        Ok((terms, open))
    }

    fn rival(&self, binding: &Binding, other: &Binding, covered: &Labels) -> Option<Rival> {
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

    pub fn owner(&self, binding: &Binding) -> Owner {
        let Place { namespace, name } = place_of(binding);
        Owner { consumer: self.consumer.clone(), namespace, name }
    }

    /// What the engine works by, with no triggers and no notebook yet.
    pub fn config(&self, binding: &Binding, terms: &Terms, started: Instant) -> Config {
        let (spec, owner) = (&terms.spec, self.owner(binding));
        let home = self.home.with_timeout(spec.timeout.get());
        let allowances = self.allowances.for_namespace(&owner.namespace, &self.namespace);
        let manifests_only = spec.resources.is_empty()
            && spec.resource_selector.is_none()
            && spec.permission_claims.is_empty();
        let scope = Arc::new(Scope { terms: terms.clone(), neighbours: self.registry.clone(), started });
        Config {
            label: owner.label(),
            mapping: spec.mapping.clone(),
            sources: source::of_binding(&scope),
            dialer: Arc::new(Connector {
                home: home.clone(),
                namespace: owner.namespace.clone(),
                allowances,
                timeout: spec.timeout.get(),
            }),
            off_limits: if manifests_only { Vec::new() } else { vec![self.own_id.clone()] },
            account: terms
                .account
                .as_ref()
                .map_or_else(|| home.clone(), |account| home.acting_as(&owner.namespace, account)),
            home,
            owner,
            closing: terms.closing.clone(),
            unbinding: terms.unbinding,
            triggers: None,
            conflict_policy: Some(spec.conflict_policy),
            suspended: spec.suspend && !terms.unbinding,
            interval: spec.interval.get(),
            poll_window: self.poll_window,
            notebook: None,
        }
    }
}

fn bad_selector(field: &str) -> impl Fn(crate::cluster::Error) -> Problem {
    move |error| match error.code() {
        Some(400) => Problem::new(Reason::InvalidSelector, format!("{field}: {error}")),
        _ => error.into(),
    }
}
