use std::{sync::Arc, time::Duration};

use super::registry::Registry;
use crate::{
    cluster::{Session, kubeconfig::Allowances},
    link::{Dialer, Writer},
};

/// What every Binding's supervisor shares.
pub struct Context {
    pub home: Session,
    /// The controller's own namespace.
    pub namespace: String,
    /// The ID that markers carry.
    pub consumer: String,
    /// The cluster's real ID, which differs after a restore.
    pub own_id: String,
    pub allowances: Allowances,
    pub default_account: Option<String>,
    pub poll_window: Duration,
    pub registry: Arc<Registry>,
    pub writer: Arc<dyn Writer>,
    /// Reaches providers, in place of their kubeconfig Secrets.
    pub dialer: Option<Arc<dyn Dialer>>,
}
