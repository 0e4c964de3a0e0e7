//! What an owner tells its links.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use bindery_api::{
    Binding, ConditionType, Reason,
    binding::{ConflictPolicy, DeletionPolicy, IgnoreFields, Mapping},
    markers::{CopyMarker, Owner},
};
use k8s_openapi::jiff::Timestamp;

use super::{group::Group, provider::ProviderState, synced_type::SyncedType, writer::Writer};
use crate::{
    cluster::{Connection, Connector, Reply, Session, Triggers},
    decide::{End, HealthChecks, Key, Sources, TypeId, Wanted, ignore},
    object::{Kind, Meta, Place, Result},
};

/// Makes a fresh client for a provider.
#[async_trait]
pub trait Dialer: Send + Sync {
    async fn dial(&self, provider: &ProviderState) -> Result<Connection>;

    /// Keeps its credentials alive, and contacts it only if they need that.
    async fn keep_alive(&self, _provider: &ProviderState) {}
}

#[async_trait]
impl Dialer for Connector {
    async fn dial(&self, provider: &ProviderState) -> Result<Connection> {
        self.connect(&provider.secret, provider.declared.as_deref()).await
    }

    async fn keep_alive(&self, provider: &ProviderState) {
        if self.is_due(&provider.secret).await {
            _ = self.dial(provider).await;
        }
    }
}

/// What all links of an owner work by.
pub struct Config {
    pub owner: Owner,
    /// The owner's label, which is dear to compute.
    pub label: String,
    /// Unset if the owner is not a Binding.
    pub binding: Option<BindingState>,
    pub deletion_policy: DeletionPolicy,
    pub conflict_policy: ConflictPolicy,
    pub mapping: Mapping,
    pub health: HealthChecks,
    pub ignore_fields: Vec<IgnoreFields>,
    pub dialer: Arc<dyn Dialer>,
    pub writer: Arc<dyn Writer>,
    pub group: Arc<Group>,
    /// The ID of the cluster that we run in, if that must not be a provider.
    pub off_limits: Option<String>,
    /// The consumer, as the controller itself.
    pub home: Session,
    /// The consumer, as the owner.
    pub account: Session,
    /// Namespaces that are being deleted, or are gone. Their RoleBindings go first.
    pub closing: BTreeSet<String>,
    pub unbinding: bool,
    /// Unset where nothing follows the consumer's changes.
    pub triggers: Option<Triggers>,
}

impl Config {
    /// Whether the controller's own identity serves in a namespace. Sources then want nothing copied from it.
    pub fn tears_down(&self, namespace: &str) -> bool {
        self.unbinding || self.closing.contains(namespace)
    }

    pub fn consumer(&self, namespace: &str) -> &Session {
        if self.tears_down(namespace) { &self.home } else { &self.account }
    }

    /// Applies `ignoreFields`.
    pub fn ignore_in(&self, wanted: &mut Wanted, key: &Key) {
        wanted.ignore(ignore::paths(&self.ignore_fields, &key.type_id.resource, &key.place));
    }

    /// Whether a live read of the Binding still shows this spec.
    pub async fn is_current(&self) -> Reply<bool> {
        let Some(binding) = &self.binding else { return Ok(true) };
        let place = Place::new(&self.owner.namespace, &self.owner.name);
        let live = self.home.get_meta(&Kind::of::<Binding>(), &place).await?;
        Ok(live.is_some_and(|live| live.uid == binding.uid && live.generation == binding.generation))
    }

    pub fn provider_namespace(&self, id: &TypeId, namespace: &str) -> String {
        if id.sources == Sources::Rendered || namespace.is_empty() {
            namespace.to_owned()
        } else {
            self.mapping.map_namespace(&self.owner.consumer, namespace)
        }
    }

    /// The marker that the copy of `place` has if it is ours. It also says where source and copy are.
    pub fn marker(&self, synced: &SyncedType, provider: &str, place: &Place) -> CopyMarker {
        let (rendered, down) = (synced.id.sources == Sources::Rendered, synced.id.is_in_consumer(End::Copy));
        // A provider has named what comes down from it.
        let far = if rendered || down && !synced.kind.namespaced {
            place.clone()
        } else {
            place.mapped(&self.mapping, &self.owner.consumer)
        };
        let (near, far) = (synced.kind.address(place), synced.kind.address(&far));
        let (source, copy) = if down { (far, near) } else { (near, far) };
        CopyMarker {
            consumer: self.owner.consumer.clone(),
            binding: self.owner.binding(),
            provider: down.then(|| provider.to_owned()),
            manifest: rendered,
            source,
            copy,
        }
    }

    /// The keys that an object is the source of. Several namespaces may copy from one of the provider's.
    pub fn keys_of_source(&self, synced: &SyncedType, source: &Meta) -> Vec<Key> {
        let id = &synced.id;
        if id.is_in_consumer(End::Source) || !synced.kind.namespaced {
            return synced.reaches(&source.namespace).then(|| id.key(source.place())).into_iter().collect();
        }
        let near =
            synced.namespaces.iter().filter(|near| self.provider_namespace(id, near) == source.namespace);
        near.map(|near| id.key(Place::new(near, &source.name))).collect()
    }
}

/// Which Binding, and which of its specs, a configuration was made from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BindingState {
    pub uid: String,
    pub generation: Option<i64>,
    pub created: Option<Timestamp>,
}

impl BindingState {
    pub fn of(binding: &Binding) -> Self {
        let meta = &binding.metadata;
        Self {
            uid: meta.uid.clone().unwrap_or_default(),
            generation: meta.generation,
            created: meta.creation_timestamp.as_ref().map(|created| created.0),
        }
    }
}

/// Whether all of a Binding's providers are known, and none is the cluster with this ID.
pub fn lacks_cluster(binding: &Binding, id: &str) -> bool {
    let current = binding.observed();
    current.is_some_and(|status| {
        let selects_none = status
            .condition(ConditionType::Connected)
            .is_some_and(|connected| connected.reason == Reason::NoProviders.to_string());
        (selects_none || !status.providers.is_empty())
            && status.providers.iter().all(|provider| {
                provider.cluster_id.as_ref().is_some_and(|known| known != id)
                    && provider.former_ids.iter().all(|former| former != id)
            })
    })
}
