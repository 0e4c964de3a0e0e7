//! Reading, from the consumer, all that a Binding's links are configured by.

use std::{collections::BTreeSet, sync::Arc};

use bindery_api::{
    Binding,
    binding::{KubeconfigSecretRef, Provider},
    markers::Owner,
    status::{Flow, InventoryEntry},
};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::core::SelectorExt;
use tokio::time::Instant;

use super::{
    Context,
    context::Covered,
    registry::{binds_or_claims, place_of},
};
use crate::{
    cluster::{Connector, ListQuery, Session, Triggers},
    decide::HealthChecks,
    link::{BindingState, Config, Dialer, Group, Spec, Writer},
    object::{Kind, Meta, Place, Result, problem},
    source,
    source::{BoundSource, ResolvedSpec, Scope, Unrouted, manifests::Memory},
};

/// A provider could otherwise add providers, through a Secret that a claim imports.
fn may_be_selected(secret: &Meta) -> bool {
    !secret.came_from_provider() && !secret.is_internal()
}

fn provider_of(name: String) -> Provider {
    Provider {
        kubeconfig_secret_ref: KubeconfigSecretRef { name: name.clone(), key: None, context: None },
        name,
        cluster_id: None,
    }
}

impl Context {
    /// The providers that the spec has now, in its order.
    pub async fn providers(&self, binding: &Binding, unbinding: bool) -> Result<Vec<Provider>> {
        match self.selected_or_named(binding).await {
            // Unbinding goes by the providers that are on record.
            Err(problem) if unbinding && problem.reason.stalls() => Ok(Vec::new()),
            providers => providers,
        }
    }

    async fn selected_or_named(&self, binding: &Binding) -> Result<Vec<Provider>> {
        let Some(labels) = &binding.spec.provider_selector else { return Ok(binding.spec.named_providers()) };
        let selector = source::selector("providerSelector", labels)?.to_string();
        let query = ListQuery::of::<Secret>(&place_of(binding).namespace).labelled(selector);
        let selected = self.home.find(&query, may_be_selected).await;
        let selected = selected.map_err(|error| match error.code() {
            Some(400) => problem!(InvalidSelector, "providerSelector: {error}"),
            _ => error.into(),
        })?;
        Ok(selected.into_iter().map(|secret| provider_of(secret.name)).collect())
    }

    /// The providers that a selector has now, if only these Secrets have changed since it had those that are `known`.
    pub async fn reselect(
        &self,
        binding: &Binding,
        known: &[Provider],
        changed: &BTreeSet<String>,
    ) -> Result<Vec<Provider>> {
        let Some(labels) = &binding.spec.provider_selector else { return Ok(known.to_vec()) };
        let (selector, namespace) =
            (source::selector("providerSelector", labels)?, place_of(binding).namespace);
        let mut names: BTreeSet<_> =
            known.iter().map(|provider| &provider.name).filter(|name| !changed.contains(*name)).collect();
        for name in changed {
            let secret = self.home.get_meta(&Kind::of::<Secret>(), &Place::new(&namespace, name)).await?;
            names.extend(
                secret.filter(|it| may_be_selected(it) && selector.matches(&it.labels)).map(|_| name),
            );
        }
        Ok(names.into_iter().cloned().map(provider_of).collect())
    }

    /// The resolved spec of a Binding, and the labels of the namespaces that it covers.
    pub async fn resolve(
        &self,
        binding: &Binding,
        inventory: &[InventoryEntry],
        unbinding: bool,
    ) -> Result<(ResolvedSpec, Covered)> {
        let namespace = place_of(binding).namespace;
        let neighbours = self.registry.neighbours(binding);
        let recorded =
            inventory.iter().filter(|entry| entry.flow != Flow::Manifest).flat_map(|entry| &entry.namespaces);
        let known: BTreeSet<_> = recorded.chain([&namespace]).cloned().collect();
        let kind = Kind::of::<Namespace>();
        let found: Vec<Meta> = if binding.spec.namespace_selector.is_some() || known.len() > 1 {
            self.home.find(&ListQuery::new(&kind, ""), |_| true).await?
        } else if unbinding || self.minds_its_namespace(binding) {
            self.home.get_meta(&kind, &Place::global(&namespace)).await?.into_iter().collect()
        } else {
            // Nothing depends on its labels or its state.
            vec![Meta { name: namespace.clone(), ..Meta::default() }]
        };
        let open = found.into_iter().filter(|found| !found.deleting());
        let mut open: Covered = open.map(|found| (found.name, found.labels)).collect();
        let closing = known.into_iter().filter(|name| !open.contains_key(name)).collect();
        open.retain(|name, labels| self.covers(binding, name, labels));
        let resolved = ResolvedSpec {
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
        Ok((resolved, open))
    }

    pub fn owner(&self, binding: &Binding) -> Owner {
        let Place { namespace, name } = place_of(binding);
        Owner { consumer: self.consumer.clone(), namespace, name }
    }

    pub fn dialer_for(&self, namespace: &str, home: Session, renews: bool) -> Arc<dyn Dialer> {
        let allowances = self.allowances.for_namespace(namespace, &self.namespace);
        let connector = Connector { renews, ..Connector::new(home, namespace, allowances) };
        self.dialer.clone().unwrap_or_else(|| Arc::new(connector))
    }

    /// What the links are to serve, and the part of it that the router goes by.
    pub fn spec(
        &self,
        binding: &Binding,
        resolved: &ResolvedSpec,
        lasting: &Lasting,
        writer: Arc<dyn Writer>,
    ) -> (Spec, Arc<BoundSource>) {
        let (spec, owner) = (&resolved.spec, self.owner(binding));
        let home = self.home.with_timeout(spec.timeout.get());
        let bound = BoundSource::new(Scope {
            resolved: resolved.clone(),
            neighbours: self.registry.clone(),
            started: lasting.started,
            configured: Instant::now(),
            unrouted: lasting.unrouted.clone(),
            artifact_hosts: self.artifact_hosts.clone(),
        });
        let account = resolved.account.as_ref().map(|account| home.acting_as(&owner.namespace, account));
        let config = Config {
            label: owner.label(),
            binding: Some(resolved.binding.clone()),
            deletion_policy: spec.deletion_policy,
            conflict_policy: spec.conflict_policy,
            mapping: spec.mapping.clone(),
            health: HealthChecks::new(&spec.health_checks),
            ignore_fields: spec.ignore_fields.clone(),
            dialer: self.dialer_for(&owner.namespace, home.clone(), !writer.is_dry_run()),
            writer,
            group: lasting.group.clone(),
            off_limits: binds_or_claims(binding).then(|| self.own_id.clone()),
            account: account.unwrap_or_else(|| home.clone()),
            home,
            owner,
            closing: resolved.closing.clone(),
            unbinding: resolved.unbinding,
            triggers: lasting.triggers.clone(),
        };
        (Spec { config: Arc::new(config), sources: source::of_binding(&bound, &lasting.manifests) }, bound)
    }
}

/// What stays while a Binding's spec changes.
pub struct Lasting {
    /// When this process took the Binding on.
    pub started: Instant,
    pub group: Arc<Group>,
    pub unrouted: Arc<Unrouted>,
    pub triggers: Option<Triggers>,
    pub manifests: Arc<Memory>,
}

impl Lasting {
    pub fn new(group: Arc<Group>, manifests: Arc<Memory>, triggers: Option<Triggers>) -> Self {
        Self { started: Instant::now(), group, unrouted: Arc::default(), triggers, manifests }
    }
}
