//! Connecting, and deciding whether the cluster that answers is this link's provider.

use std::sync::Arc;

use bindery_api::{Reason, markers::REPLACES};

use super::Link;
use crate::{
    cluster::{Connection, Identity, Problem},
    engine::{Pass, Role, Standing},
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
        let replaces = standing.id.is_some() && standing.id == identity.replaces;
        match &standing.id {
            Some(pinned) if pinned == id => return Ok(()),
            Some(pinned) if standing.role != Role::Active => {
                let message =
                    format!("cluster {id} answers, but this provider is {pinned}; restore its kubeconfig");
                return Err(Problem::new(Reason::ClusterChanged, message));
            }
            Some(pinned) if !replaces && !standing.selected => {
                let message = format!(
                    "cluster {id} answers, but this provider is {pinned}; restore the kubeconfig. To re-create \
                     the objects in the new cluster, annotate Secret {} with {REPLACES}={pinned}. To drain \
                     the old cluster instead, list both under providers",
                    standing.secret.name
                );
                return Err(Problem::new(Reason::ClusterChanged, message));
            }
            _ => {}
        }
        self.pin(id, replaces)?;
        if standing.id.is_some() {
            self.start_over();
        }
        self.board.standings_changed();
        Ok(())
    }

    /// Another cluster stands behind the link now.
    fn start_over(&self) {
        self.cursors.lock().clear();
        self.ledger.lock().forget_copies();
        self.restart();
    }

    /// Takes an ID, and with it the memory of a link that had it under another name.
    fn pin(self: &Arc<Self>, id: &str, replaces: bool) -> Result<(), Problem> {
        let mut links = self.board.links.lock();
        let twin =
            links.iter().find(|link| !Arc::ptr_eq(link, self) && link.standing().id.as_deref() == Some(id));
        let twin = twin.map(|link| (link.clone(), link.standing()));
        let mut unpinned = None;
        match &twin {
            Some((link, known)) if known.role != Role::Active => {
                link.life.cancel();
                links.retain(|other| !Arc::ptr_eq(other, link));
            }
            // Its kubeconfig leads elsewhere now, so it is a new provider.
            Some((link, known)) if known.answered.as_ref().is_some_and(|answered| answered != id) => {
                let Standing { name, secret, declared, selected, .. } = Standing::clone(known);
                *link.standing.lock() =
                    Arc::new(Standing { name, secret, declared, selected, ..Standing::default() });
                unpinned = Some(link.clone());
            }
            Some((_, known)) => {
                let message =
                    format!("it is the same cluster as provider {}; remove one of them", known.name);
                return Err(Problem::new(Reason::DuplicateProvider, message));
            }
            None => {}
        }
        self.inherit(id, replaces, &twin.map(|(_, known)| known).unwrap_or_default());
        drop(links);
        unpinned.inspect(|link| link.start_over());
        Ok(())
    }

    fn inherit(&self, id: &str, replaces: bool, known: &Standing) {
        let mut standing = self.standing.lock();
        let standing = Arc::make_mut(&mut standing);
        let former = standing.id.replace(id.to_owned());
        // The note of orphans is about a cluster, which may come back.
        if let Some(former) = former.as_ref().filter(|_| standing.unreached_orphans) {
            self.board.note_unlinked(former);
        }
        if former.is_some() || known.id.is_some() {
            standing.allowed = known.allowed.clone();
        }
        standing
            .former_ids
            .extend(former.filter(|_| replaces).into_iter().chain(known.former_ids.iter().cloned()));
        standing.former_ids.retain(|former| former != id);
        standing.offers.extend(known.offers.clone());
        standing.jobs.clone_from(&known.jobs);
        standing.unreached_orphans = self.board.orphaned_on.lock().remove(id) || known.unreached_orphans;
    }
}
