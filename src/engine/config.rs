//! What an owner tells the engine.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use async_trait::async_trait;
use bindery_api::{
    binding::{ConflictPolicy, Mapping},
    markers::Owner,
};

use super::{Notebook, Source, Standing};
use crate::cluster::{Connection, Connector, Problem, Session, Triggers};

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

/// What all links of an owner work by.
pub struct Config {
    pub owner: Owner,
    /// The owner's label, which is dear to compute.
    pub label: String,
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
    /// If set, writes are noted here and not made, but for the deletes of the strays that it condemns.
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
