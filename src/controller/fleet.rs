//! Mirrors inventories of clusters into memberships and kubeconfig Secrets.
//!
//! ```text
//! FleetSync -> worker -> round: source (survey) -> plan -> mirror -> status
//! ```
//!
//! Each FleetSync has a task of its own, and no round hands anything to the next: what must be remembered is
//! in the memberships and their Secrets.

use std::{collections::HashMap, pin::pin, sync::Arc};

use bindery_api::FleetSync;
use futures::StreamExt;

use self::worker::Worker;
use super::updates::{Update, updates};
use crate::cluster::{Place, Session, Triggers, kubeconfig::Allowances};

mod mirror;
mod names;
mod plan;
mod round;
mod source;
mod status;
mod watches;
mod worker;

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

/// Never returns. Dropping the future ends every worker.
pub async fn run(home: Session, triggers: Triggers, settings: Settings) {
    let mut updates = pin!(updates::<FleetSync>(&home, &settings.shard));
    let settings = Arc::new(settings);
    let mut workers = HashMap::<Place, Worker>::new();
    while let Some(update) = updates.next().await {
        match update {
            Update::Set(place, Some(fleet)) => {
                workers
                    .entry(place.clone())
                    .and_modify(|worker| worker.notice(&fleet))
                    .or_insert_with(|| Worker::start(&home, &triggers, &settings, place, &fleet));
            }
            Update::Set(place, None) => _ = workers.remove(&place),
            Update::Listed(listed) => workers.retain(|place, _| listed.contains(place)),
        }
    }
    std::future::pending::<()>().await;
}
