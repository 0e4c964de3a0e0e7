//! Which changes in the consumer are news to a Binding, and what each sets off.

use std::{collections::BTreeSet, sync::Arc};

use bindery_api::{
    binding::{LocalRef, ManifestSource},
    status::{Flow, InventoryEntry},
};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube::{
    Resource,
    core::{Selector, SelectorExt},
};
use tokio_util::task::AbortOnDropHandle;

use super::{Inbox, Setup, Supervisor};
use crate::{
    binding::{inbox::Mail, registry::place_of},
    cluster::{Marks, Signal, Subscription},
    link::{Event, Extent, WaitingFor},
    object::{Crd, Kind, Meta, Place},
    source::manifests::{Memory, source_kind},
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
        let listing = spec.provider_selector.is_some()
            && (self.providers_are_stale || !self.changed_secrets.is_empty());
        let sources = |name: fn(ManifestSource) -> Option<LocalRef>| -> BTreeSet<_> {
            spec.manifests.iter().cloned().filter_map(name).map(|source| source.name).collect()
        };
        let (secrets, maps) = (sources(|source| source.secret_ref), sources(|source| source.config_map_ref));
        let (finalizer, namespace) = (self.shared.secrets.clone(), home.clone());
        let sort = move |secret: &Meta, inbox: &Inbox| {
            if secret.namespace == namespace && !finalizer.wrote(secret) && !secret.is_internal() {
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
        let flux: Vec<_> = spec.manifests.iter().filter_map(|source| source.source_ref.clone()).collect();
        for kind in flux.iter().map(|source| source.kind).collect::<BTreeSet<_>>() {
            let places: BTreeSet<_> = flux.iter().map(|source| Place::new(&home, &source.name)).collect();
            let inbox = self.inbox.clone();
            let callback = move |signal: &Signal<'_>| {
                let is_ours = signal.meta().is_none_or(|it| places.contains(&it.place()));
                inbox.post_if(is_ours, |mail| mail.artifacts = true);
            };
            subscriptions.push(self.shared.triggers.subscribe(&source_kind(kind), callback).await);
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

    /// Whether what is filled into the manifests may have changed with a kubeconfig Secret. A new token changes nothing.
    async fn is_relabelled(&self, name: &str) -> bool {
        if !self.binding.spec.manifests.iter().any(|source| source.substitute) {
            return false;
        }
        let place = Place::new(place_of(&self.binding).namespace, name);
        let secret = self.shared.context.home.get_meta(&Kind::of::<Secret>(), &place).await;
        secret
            .ok()
            .flatten()
            .is_none_or(|secret| self.lasting.manifests.is_relabelled(name, &Marks::of(secret)))
    }

    pub(super) async fn read(&mut self, mut mail: Mail) {
        if let Some(binding) = mail.binding {
            self.adopt(binding);
        }
        self.labels.0.retain(|secret, _| !mail.missed && !mail.credentials.contains(secret));
        self.spec_is_stale |= mail.neighbours || mail.namespaces || mail.missed;
        self.providers_are_stale |= mail.missed;
        self.changed_secrets.extend(mail.credentials.iter().cloned());
        if let Some(setup) = self.setup.as_ref().filter(|_| mail.artifacts && !mail.manifests) {
            mail.manifests =
                Box::pin(self.lasting.manifests.has_news(&setup.links.config(), &setup.resolved.spec)).await;
        }
        self.resuming &= !mail.manifests || self.setup.is_none();
        let group = &self.lasting.group;
        let newest = group.record.borrow().newest.revision.clone();
        for link in group.links() {
            let provider = link.provider();
            if mail.missed || mail.credentials.contains(&provider.secret.name) {
                link.send(Event::CredentialsChanged);
            }
            if mail.credentials.contains(&provider.secret.name)
                && self.is_relabelled(&provider.secret.name).await
            {
                link.tell(changed()).await;
            }
            if mail.dependencies && (provider.given != newest || newest.is_none()) {
                link.send(Event::Check(Extent::flow(Flow::Manifest)));
            }
        }
        if mail.manifests {
            let is_staged =
                |setup: &&mut Setup| setup.resolved.spec.rollout.is_some() && !setup.links.is_paused();
            match self.setup.as_mut().filter(is_staged) {
                Some(setup) => setup.read_sources(&self.lasting.manifests).await,
                None => group.tell_all(changed).await,
            }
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

fn changed() -> Event {
    Event::Changed(Extent::flow(Flow::Manifest))
}

impl Setup {
    /// Under a roll-out, each provider keeps its revision until its turn. So new sources are news only to a link that is
    /// busy or in trouble, unless they are broken. The first link's sweep keeps the Binding from being Ready meanwhile.
    async fn read_sources(&mut self, memory: &Arc<Memory>) {
        self.reading = None;
        for (index, link) in self.links.config().group.links().iter().enumerate() {
            if index == 0 || link.read(|state| !state.knows_every_key() || !state.type_problems().is_empty())
            {
                link.tell(changed()).await;
            }
        }
        self.store_newest(memory);
    }

    /// It needs no provider to answer.
    pub(super) fn store_newest(&mut self, memory: &Arc<Memory>) {
        let (config, scope, memory) = (self.links.config(), self.bound.scope.clone(), memory.clone());
        self.reading = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            if Box::pin(memory.newest(&config, &scope)).await.is_err() {
                config.group.tell_all(changed).await;
            }
            config.group.urgent_news.notify_one();
        })));
    }
}
