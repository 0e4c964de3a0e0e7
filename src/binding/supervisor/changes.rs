//! Which changes in the consumer are news to a Binding, and what each sets off.

use std::collections::BTreeSet;

use bindery_api::{
    binding::{LocalRef, ManifestSource},
    status::{Flow, InventoryEntry},
};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube::{
    Resource,
    core::{Selector, SelectorExt},
};

use super::{Inbox, Supervisor};
use crate::{
    binding::{inbox::Mail, registry::place_of},
    cluster::{Signal, Subscription},
    link::{Event, Extent, WaitingFor},
    object::{Crd, Kind, Meta},
};

impl Supervisor {
    /// Follows the objects that the Binding depends on. Read them afterwards.
    pub(super) async fn subscribe(&mut self) {
        let (spec, group, home) =
            (&self.binding.spec, &self.lasting.group, place_of(&self.binding).namespace);
        let named = spec.named_providers().into_iter().map(|provider| provider.kubeconfig_secret_ref.name);
        let known =
            self.binding.providers().iter().map(|provider| provider.kubeconfig_secret_ref.name.clone());
        let linked = group.providers().into_iter().map(|provider| provider.secret.name.clone());
        let credentials: BTreeSet<_> = named.chain(known).chain(linked).collect();
        let selector = spec.provider_selector.clone().and_then(|labels| Selector::try_from(labels).ok());
        // While the selected Secrets are being listed, any Secret may turn out to be one.
        let listing = spec.provider_selector.is_some() && self.providers_are_stale;
        let sources = |name: fn(ManifestSource) -> Option<LocalRef>| -> BTreeSet<_> {
            spec.manifests.iter().cloned().filter_map(name).map(|source| source.name).collect()
        };
        let (secrets, maps) = (sources(|source| source.secret_ref), sources(|source| source.config_map_ref));
        let (finalizer, namespace) = (self.shared.secrets.clone(), home.clone());
        let sort = move |secret: &Meta, inbox: &Inbox| {
            if secret.namespace == namespace && !finalizer.wrote(secret) {
                let selected = selector.as_ref().is_some_and(|selector| selector.matches(&secret.labels));
                let used = selected || listing || credentials.contains(&secret.name);
                inbox.post_if(used, |mail| _ = mail.credentials.insert(secret.name.clone()));
                inbox.post_if(secrets.contains(&secret.name), |mail| mail.manifests = true);
            }
        };
        let mut subscriptions = vec![self.on::<Secret>(sort).await];
        if !maps.is_empty() {
            let namespace = home.clone();
            let is_source = move |map: &Meta| map.namespace == namespace && maps.contains(&map.name);
            let sort =
                move |map: &Meta, inbox: &Inbox| inbox.post_if(is_source(map), |mail| mail.manifests = true);
            subscriptions.push(self.on::<ConfigMap>(sort).await);
        }
        let inventory = group.inventory();
        let mut recorded =
            inventory.iter().filter(|entry| entry.flow != Flow::Manifest).flat_map(|entry| &entry.namespaces);
        let all = spec.namespace_selector.is_some() || recorded.any(|recorded| *recorded != home);
        if all || self.shared.context.minds_its_namespace(&self.binding) {
            let sort = move |namespace: &Meta, inbox: &Inbox| {
                inbox.post_if(all || namespace.name == home, |mail| mail.namespaces = true);
            };
            subscriptions.push(self.on::<Namespace>(sort).await);
        }
        let bound = inventory.iter().filter(|entry| entry.flow == Flow::Bound).map(InventoryEntry::resource);
        let crds: BTreeSet<_> =
            spec.resources.iter().map(|resource| resource.name.clone()).chain(bound).collect();
        if !crds.is_empty() {
            let sort = move |crd: &Meta, inbox: &Inbox| {
                inbox.post_if(crds.contains(&crd.name), |mail| _ = mail.crds.insert(crd.name.clone()));
            };
            subscriptions.push(self.on::<Crd>(sort).await);
        }
        self.subscriptions = subscriptions;
    }

    async fn on<K: Resource<DynamicType = (), Scope: 'static>>(
        &self,
        sort: impl Fn(&Meta, &Inbox) + Send + Sync + 'static,
    ) -> Subscription {
        let inbox = self.inbox.clone();
        let callback = move |signal: &Signal<'_>| match signal.meta() {
            Some(object) => sort(object, &inbox),
            None => inbox.post(|mail| mail.missed = true),
        };
        self.shared.triggers.subscribe(&Kind::of::<K>(), callback).await
    }

    pub(super) async fn read(&mut self, mail: Mail) {
        if let Some(binding) = mail.binding {
            self.adopt(binding);
        }
        self.spec_is_stale |= mail.neighbours || mail.namespaces || mail.missed;
        self.providers_are_stale |= !mail.credentials.is_empty() || mail.missed;
        self.resuming &= !mail.manifests || self.setup.is_none();
        let group = &self.lasting.group;
        for link in group.links() {
            if mail.missed || mail.credentials.contains(&link.provider().secret.name) {
                link.send(Event::CredentialsChanged);
            }
        }
        if mail.manifests {
            let extent = Extent { flows: [Flow::Manifest].into(), ..Extent::default() };
            group.tell_all(|| Event::Changed(extent.clone())).await;
        }
        let extent = Extent { all: mail.missed, resources: mail.crds, ..Extent::default() };
        if !extent.is_empty() {
            group.tell_all(|| Event::Check(extent.clone())).await;
        }
        if mail.neighbours {
            group.tell_all(|| Event::Retry(WaitingFor::Claim)).await;
        }
        if !mail.releasers.is_empty() {
            group.tell_all(|| Event::Retry(WaitingFor::Handover(mail.releasers.clone()))).await;
        }
    }
}
