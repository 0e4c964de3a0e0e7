//! Mirrors inventories of clusters into memberships and kubeconfig Secrets.
//!
//! ```text
//! FleetSync -> controller -> round: source (survey) -> plan -> mirror -> status
//! ```
//!
//! No round hands anything to the next: what must be remembered is in the memberships and their Secrets.

use bindery_api::FleetSync;

pub use self::controller::run;
use crate::{
    cluster::{Session, kubeconfig::Allowances},
    object::Place,
};

mod controller;
mod held;
mod mirror;
mod names;
mod plan;
mod round;
mod source;
mod status;
mod watches;

/// What the operator decides.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The controller's own namespace.
    pub namespace: String,
    /// A label selector on FleetSyncs. Empty for all.
    pub shard: String,
    /// Stands in for every Google host.
    pub gcp_endpoint: Option<url::Url>,
    /// Whether FleetSyncs in `namespace` may use the controller's Google identity.
    pub workload_identity: bool,
    pub allowances: Allowances,
}

/// One FleetSync, for the length of one round.
#[derive(Clone, Copy)]
struct Fleet<'a> {
    home: &'a Session,
    settings: &'a Settings,
    object: &'a FleetSync,
    namespace: &'a str,
    name: &'a str,
}

impl Fleet<'_> {
    fn place(self, name: &str) -> Place {
        Place::new(self.namespace, name)
    }
}
