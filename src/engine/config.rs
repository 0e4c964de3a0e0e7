//! What an owner tells the engine.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use async_trait::async_trait;
use bindery_api::{
    Binding,
    binding::{ConflictPolicy, DeletionPolicy, Mapping},
    markers::Owner,
};
use k8s_openapi::jiff::Timestamp;

use super::{Notebook, Source, Standing};
use crate::cluster::{Connection, Connector, Error, Kind, Place, Problem, Session, Triggers};

/// Makes a fresh client for a provider.
#[async_trait]
pub trait Dialer: Send + Sync {
    async fn dial(&self, provider: &Standing) -> Result<Connection, Problem>;
}

#[async_trait]
impl Dialer for Connector {
    async fn dial(&self, provider: &Standing) -> Result<Connection, Problem> {
        self.connect(&provider.secret, provider.declared.as_deref()).await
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

    /// Whether a live read still shows this spec.
    pub async fn is_current(&self, home: &Session, owner: &Owner) -> Result<bool, Error> {
        let live = home.get_meta(&Kind::of::<Binding>(), &Place::new(&owner.namespace, &owner.name)).await?;
        Ok(live.is_some_and(|live| live.uid == self.uid && live.generation == self.generation))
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
    pub mapping: Mapping,
    pub sources: Vec<Arc<dyn Source>>,
    pub dialer: Arc<dyn Dialer>,
    /// The ID of the cluster that we run in, if that must not be a provider.
    pub off_limits: Option<String>,
    /// The consumer, as the controller itself.
    pub home: Session,
    /// The consumer, as the owner.
    pub account: Session,
    /// Namespaces that are being deleted, or are gone. Their RoleBindings go first.
    pub closing: BTreeSet<String>,
    pub unbinding: bool,
    pub triggers: Option<Triggers>,
    /// Unset for an owner that has neither this setting nor a mapping, and so is advised of neither.
    pub conflict_policy: Option<ConflictPolicy>,
    pub suspended: bool,
    pub interval: Duration,
    pub poll_window: Duration,
    /// If set, writes are noted here and not made, but for the removals that a person has confirmed.
    pub notebook: Option<Arc<Notebook>>,
}

impl Config {
    /// Whether the controller's own identity serves in a namespace. Sources then want nothing copied from it.
    pub fn tears_down(&self, namespace: &str) -> bool {
        self.unbinding || self.closing.contains(namespace)
    }

    pub fn consumer(&self, namespace: &str) -> &Session {
        if self.tears_down(namespace) { &self.home } else { &self.account }
    }
}
