//! Reading, from the consumer, all that a Binding's driver is configured by.

use std::{collections::BTreeSet, sync::Arc};

use bindery_api::{
    Binding, Reason,
    binding::{KubeconfigSecretRef, Provider},
    markers::Owner,
    status::{Flow, InventoryEntry},
};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use tokio::time::Instant;

use super::coverage::Covered;
use crate::{
    cluster::{Connector, Feed, Kind, Meta, Object, Place, Problem},
    controller::{
        Context,
        registry::{binds_or_claims, place_of},
    },
    engine::{BindingState, Config},
    source::{self, Scope, Terms},
};

impl Context {
    /// The providers that the spec has now, in its order.
    pub async fn providers(&self, binding: &Binding, unbinding: bool) -> Result<Vec<Provider>, Problem> {
        match self.selected_or_named(binding).await {
            // Unbinding goes by the providers that are on record.
            Err(problem) if unbinding && problem.reason.stalls() => Ok(Vec::new()),
            providers => providers,
        }
    }

    async fn selected_or_named(&self, binding: &Binding) -> Result<Vec<Provider>, Problem> {
        let Some(labels) = &binding.spec.provider_selector else { return Ok(binding.spec.named_providers()) };
        let selector = source::selector("providerSelector", labels)?.to_string();
        let feed =
            Feed::new(&Kind::of::<Secret>(), &place_of(binding).namespace).labelled(selector).metadata();
        let secrets: Vec<Object> = self.home.list_all(&feed).await.map_err(|error| match error.code() {
            Some(400) => Problem::new(Reason::InvalidSelector, format!("providerSelector: {error}")),
            _ => error.into(),
        })?;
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
    ) -> Result<(Terms, Covered), Problem> {
        let namespace = place_of(binding).namespace;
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
        let mut open: Covered = found
            .into_iter()
            .filter(|found| !found.deleting())
            .map(|found| (found.name, found.labels))
            .collect();
        let closing = known.into_iter().filter(|name| !open.contains_key(name)).collect();
        open.retain(|name, labels| self.covers(binding, name, labels));
        let terms = Terms {
            spec: binding.spec.clone(),
            binding: BindingState::of(binding),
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

    pub fn owner(&self, binding: &Binding) -> Owner {
        let Place { namespace, name } = place_of(binding);
        Owner { consumer: self.consumer.clone(), namespace, name }
    }

    /// What the engine works by, with no triggers and no notebook yet.
    pub fn config(&self, binding: &Binding, terms: &Terms, started: Instant) -> Config {
        let (spec, owner) = (&terms.spec, self.owner(binding));
        let home = self.home.with_timeout(spec.timeout.get());
        let allowances = self.allowances.for_namespace(&owner.namespace, &self.namespace);
        let scope = Arc::new(Scope {
            terms: terms.clone(),
            neighbours: self.registry.clone(),
            started,
            configured: Instant::now(),
        });
        Config {
            label: owner.label(),
            binding: Some(terms.binding.clone()),
            deletion_policy: spec.deletion_policy,
            mapping: spec.mapping.clone(),
            sources: source::of_binding(&scope),
            dialer: Arc::new(Connector {
                home: home.clone(),
                namespace: owner.namespace.clone(),
                allowances,
                timeout: spec.timeout.get(),
            }),
            off_limits: binds_or_claims(binding).then(|| self.own_id.clone()),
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
