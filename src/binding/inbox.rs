//! What has changed around one Binding since its supervisor last looked.

use std::{collections::BTreeSet, sync::Arc};

use bindery_api::Binding;
use k8s_openapi::{
    api::core::v1::{ConfigMap, Namespace, Secret},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::core::{Selector, SelectorExt};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    binding::secret_finalizer::SecretFinalizer,
    cluster::{Signal, Subscription, Triggers},
    object::{Kind, Meta},
};

#[derive(Default, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "independent pieces of news")]
pub struct Mail {
    pub binding: Option<Arc<Binding>>,
    pub neighbours: bool,
    /// Other Bindings that may have let go of copies, as `<namespace>/<name>`.
    pub releasers: BTreeSet<String>,
    pub namespaces: bool,
    /// Kubeconfig Secrets, by name.
    pub credentials: BTreeSet<String>,
    pub manifests: bool,
    pub crds: BTreeSet<String>,
    /// A watch had a gap, so anything may have changed.
    pub missed: bool,
}

/// Which objects are news.
#[derive(Default)]
pub struct Interests {
    pub namespace: String,
    pub credentials: BTreeSet<String>,
    pub provider_selector: Option<Selector>,
    /// The selected Secrets are being listed, so any Secret may turn out to be one.
    pub listing: bool,
    pub manifest_secrets: BTreeSet<String>,
    pub manifest_config_maps: BTreeSet<String>,
    pub crds: BTreeSet<String>,
    pub own_namespace: bool,
    pub all_namespaces: bool,
}

#[derive(Default)]
pub struct Inbox {
    mail: Mutex<Mail>,
    interests: Mutex<Interests>,
    arrived: Notify,
}

pub fn version_of(binding: &Binding) -> Option<u128> {
    binding.metadata.resource_version.as_ref()?.parse().ok()
}

type Sorter = fn(&Inbox, &Interests, &Meta);

impl Inbox {
    pub fn post(&self, write: impl FnOnce(&mut Mail)) {
        write(&mut self.mail.lock());
        self.arrived.notify_one();
    }

    pub fn take(&self) -> Mail {
        std::mem::take(&mut self.mail.lock())
    }

    /// Resolves when there is mail, other than states of the Binding up to the `known` one. The echo of that takes
    /// its place, so that we share one copy with the registry.
    pub async fn arrived(&self, known: &mut Arc<Binding>) {
        loop {
            self.arrived.notified().await;
            let mut mail = self.mail.lock();
            let old = mail.binding.take_if(|binding| {
                version_of(binding).is_some_and(|version| Some(version) <= version_of(known))
            });
            if let Some(echo) = old.filter(|old| version_of(old) == version_of(known)) {
                *known = echo;
            }
            if *mail != Mail::default() {
                return;
            }
        }
    }

    /// Sets the interests, and adds to `subscriptions` the kinds that they need. Read the objects afterwards.
    pub async fn follow(
        self: &Arc<Self>,
        interests: Interests,
        (triggers, secrets): (&Triggers, &SecretFinalizer),
        subscriptions: &mut Vec<(Kind, Subscription)>,
    ) {
        let sorters: [(bool, Kind, Sorter); 4] = [
            (true, Kind::of::<Secret>(), Self::secret),
            (!interests.manifest_config_maps.is_empty(), Kind::of::<ConfigMap>(), Self::config_map),
            (interests.own_namespace || interests.all_namespaces, Kind::of::<Namespace>(), Self::namespace),
            (!interests.crds.is_empty(), Kind::of::<CustomResourceDefinition>(), Self::crd),
        ];
        *self.interests.lock() = interests;
        for (needed, kind, sort) in sorters {
            if !needed {
                subscriptions.retain(|(subscribed, _)| *subscribed != kind);
            } else if subscriptions.iter().all(|(subscribed, _)| *subscribed != kind) {
                let (inbox, secrets) = (self.clone(), secrets.clone());
                let callback = move |signal: &Signal<'_>| match signal.meta() {
                    Some(meta)
                        if meta.has_finalizer(bindery_api::markers::SECRET_FINALIZER)
                            && secrets.wrote(meta) => {}
                    Some(meta) => sort(&inbox, &inbox.interests.lock(), meta),
                    None => inbox.post(|mail| mail.missed = true),
                };
                subscriptions.push((kind.clone(), triggers.subscribe(&kind, callback).await));
            }
        }
    }

    fn secret(&self, interests: &Interests, secret: &Meta) {
        if secret.namespace != interests.namespace {
            return;
        }
        let selected =
            interests.provider_selector.as_ref().is_some_and(|selector| selector.matches(&secret.labels));
        if selected || interests.listing || interests.credentials.contains(&secret.name) {
            self.post(|mail| _ = mail.credentials.insert(secret.name.clone()));
        }
        if interests.manifest_secrets.contains(&secret.name) {
            self.post(|mail| mail.manifests = true);
        }
    }

    fn config_map(&self, interests: &Interests, map: &Meta) {
        if map.namespace == interests.namespace && interests.manifest_config_maps.contains(&map.name) {
            self.post(|mail| mail.manifests = true);
        }
    }

    fn namespace(&self, interests: &Interests, namespace: &Meta) {
        if interests.all_namespaces || namespace.name == interests.namespace {
            self.post(|mail| mail.namespaces = true);
        }
    }

    fn crd(&self, interests: &Interests, crd: &Meta) {
        if interests.crds.contains(&crd.name) {
            self.post(|mail| _ = mail.crds.insert(crd.name.clone()));
        }
    }
}
