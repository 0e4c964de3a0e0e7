//! Connecting, and deciding whether the cluster that answers is this link's provider.

use std::sync::Arc;

use bindery_api::{Reason, markers::CLUSTER_ID};

use super::Link;
use crate::{
    cluster::{Connection, Identity, Problem},
    engine::{Pass, Role},
};

impl Link {
    /// Starts a pass: a live read of the Secret, a new client, a read of the identity.
    pub(in crate::engine) async fn connect(self: &Arc<Self>) -> Result<Pass, Problem> {
        let config = self.config();
        if !self.has_provider {
            return Ok(Pass::new(self.clone(), config, None));
        }
        let Connection { session, identity } = self.connection().await?;
        Ok(Pass::new(self.clone(), config, Some((session, identity.id))))
    }

    /// A fresh client for the provider. The outcome shows in the link's standing.
    pub async fn connection(self: &Arc<Self>) -> Result<Connection, Problem> {
        let (config, standing) = (self.config(), self.standing());
        let connection = config.dialer.dial(&standing).await.and_then(|connection| {
            if config.off_limits.as_ref() == Some(&connection.identity.id) {
                let message = "the kubeconfig leads to this very cluster, which only manifests may target";
                return Err(Problem::new(Reason::ProviderIsConsumer, message));
            }
            self.admit(&connection.identity).map(|()| connection)
        });
        let state = connection.as_ref().map(drop).map_err(Problem::clone);
        if self.standing().connection.as_ref() != Some(&state) {
            let was_failing = self.standing().failure().is_some();
            self.update(|standing| standing.connection = Some(state.clone()));
            if let Err(problem) = &state {
                tracing::warn!("{problem}");
                // Whatever happens during an outage is found by the sweep that ends it.
                self.unsettle(!was_failing);
            }
        }
        connection
    }

    fn admit(self: &Arc<Self>, identity: &Identity) -> Result<(), Problem> {
        let (id, standing) = (&identity.id, self.standing());
        if standing.answered.as_ref() != Some(id) {
            self.update(|standing| standing.answered = Some(id.clone()));
        }
        match &standing.id {
            Some(pinned) if pinned == id => return Ok(()),
            Some(pinned) if standing.role != Role::Active || !identity.declared && !standing.selected => {
                let message = format!(
                    "cluster {id} answers, but this provider is {pinned}; mend the kubeconfig, or, to re-create \
                     the objects there, declare the new ID in clusterID or the Secret's annotation {CLUSTER_ID}"
                );
                return Err(Problem::new(Reason::ClusterChanged, message));
            }
            _ => {}
        }
        self.pin(id)?;
        if standing.id.is_some() {
            self.cursors.lock().clear();
            self.ledger.lock().forget_copies();
            self.restart();
        }
        self.board.standings_changed();
        Ok(())
    }

    /// Takes an ID, and with it the memory of a link that had it under another name.
    fn pin(self: &Arc<Self>, id: &str) -> Result<(), Problem> {
        let mut links = self.board.links.lock();
        let twin = links
            .iter()
            .position(|link| !Arc::ptr_eq(link, self) && link.standing().id.as_deref() == Some(id));
        let known = twin.and_then(|index| links.get(index)).map(|link| link.standing());
        if let Some(known) = known.as_ref().filter(|known| known.role == Role::Active) {
            let message = format!("it is the same cluster as provider {}; remove one of them", known.name);
            return Err(Problem::new(Reason::DuplicateProvider, message));
        }
        if let Some(index) = twin {
            links.remove(index).life.cancel();
        }
        let known = known.unwrap_or_default();
        let mut standing = self.standing.lock();
        let standing = Arc::make_mut(&mut standing);
        // The note of orphans is about a cluster, which may come back.
        if standing.unreached_orphans
            && let Some(former) = &standing.id
        {
            self.board.note_unlinked(former);
        }
        let replaced = standing.id.replace(id.to_owned()).filter(|_| !standing.selected);
        standing.former_ids.extend(replaced.into_iter().chain(known.former_ids.iter().cloned()));
        standing.former_ids.retain(|former| former != id);
        standing.offers.extend(known.offers.clone());
        standing.jobs.clone_from(&known.jobs);
        standing.unreached_orphans = self.board.orphaned_on.lock().remove(id) || known.unreached_orphans;
        Ok(())
    }
}
