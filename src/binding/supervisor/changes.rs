//! Which changes in the consumer are news to a Binding, and what each sets off.

use bindery_api::status::{Flow, InventoryEntry};
use kube::core::Selector;

use super::Supervisor;
use crate::{
    binding::{
        inbox::{Interests, Mail},
        registry::place_of,
    },
    link::{Event, Extent, WaitingFor},
};

impl Supervisor {
    pub(super) fn interests(&self) -> Interests {
        let (spec, status) = (&self.binding.spec, self.status());
        let named = spec.named_providers().into_iter().map(|provider| provider.kubeconfig_secret_ref.name);
        let known = status.providers.iter().map(|provider| provider.kubeconfig_secret_ref.name.clone());
        let sources = spec.manifests.iter();
        let inventory = self.lasting.group.inventory();
        let recorded = inventory.iter().filter(|entry| entry.flow != Flow::Manifest);
        let namespace = place_of(&self.binding).namespace;
        let beyond = recorded.flat_map(|entry| &entry.namespaces).any(|recorded| *recorded != namespace);
        Interests {
            credentials: named
                .chain(known)
                .chain(self.lasting.group.providers().iter().map(|provider| provider.secret.name.clone()))
                .collect(),
            provider_selector: spec
                .provider_selector
                .clone()
                .and_then(|labels| Selector::try_from(labels).ok()),
            listing: spec.provider_selector.is_some() && self.stale.providers,
            manifest_secrets: sources
                .clone()
                .filter_map(|source| Some(source.secret_ref.clone()?.name))
                .collect(),
            manifest_config_maps: sources
                .filter_map(|source| Some(source.config_map_ref.clone()?.name))
                .collect(),
            crds: (spec.resources.iter().map(|resource| resource.name.clone()))
                .chain(
                    inventory.iter().filter(|entry| entry.flow == Flow::Bound).map(InventoryEntry::resource),
                )
                .collect(),
            own_namespace: self.context.minds_its_namespace(&self.binding),
            all_namespaces: spec.namespace_selector.is_some() || beyond,
            namespace,
        }
    }

    pub(super) async fn read(&mut self, mail: Mail) {
        if let Some(binding) = mail.binding {
            self.adopt(binding);
        }
        self.stale.resolved |= mail.neighbours || mail.namespaces || mail.missed;
        self.stale.providers |= !mail.credentials.is_empty() || mail.missed;
        self.resuming &= !mail.manifests || self.setup.is_none();
        let group = &self.lasting.group;
        for link in group.links() {
            if mail.missed || mail.credentials.contains(&link.provider().secret.name) {
                link.send(Event::CredentialsChanged);
            }
        }
        if mail.manifests {
            group
                .tell_all(|| Event::Changed(Extent { flows: [Flow::Manifest].into(), ..Extent::default() }))
                .await;
        }
        if mail.missed || !mail.crds.is_empty() {
            group
                .tell_all(|| {
                    Event::Check(Extent {
                        all: mail.missed,
                        resources: mail.crds.clone(),
                        ..Extent::default()
                    })
                })
                .await;
        }
        if mail.neighbours {
            group.tell_all(|| Event::Retry(WaitingFor::Claim)).await;
        }
        if !mail.releasers.is_empty() {
            group.tell_all(|| Event::Retry(WaitingFor::Handover(mail.releasers.clone()))).await;
        }
    }
}
