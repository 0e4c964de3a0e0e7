//! The provider's side of a trace: the copy, its health, its claims and its Events.

use anyhow::{Context, Result};
use bindery_api::{
    Binding, Reason,
    binding::{ClaimedResource, Direction},
    markers::{CopyMarker, Owner},
    status::Flow,
};
use serde::Serialize;

use super::children::{Child, Happening, describe, events};
use crate::{
    binding::Inspector,
    cli::output,
    cluster::{Session, discovery::Served},
    decide::{
        HealthChecks, Ownership, health_of,
        view::{Addition, additions},
    },
    object::{Kind, Meta, Object, Place},
};

#[derive(Default, Serialize)]
pub struct Findings {
    pub provider: Option<Provider>,
    pub copy: Option<CopyState>,
    pub health: Option<String>,
    pub additions: Vec<Addition>,
    pub claims: Vec<Claim>,
    pub events: Vec<Happening>,
    pub children: Vec<Child>,
}

#[derive(Serialize)]
pub struct Provider {
    pub name: String,
    #[serde(rename = "clusterID")]
    pub cluster_id: String,
}

#[derive(Serialize)]
pub struct CopyState {
    pub namespace: String,
    pub name: String,
    pub state: &'static str,
}

#[derive(Serialize)]
pub struct Claim {
    pub resource: ClaimedResource,
    pub direction: Direction,
    pub name: String,
    pub consumer: &'static str,
    pub provider: &'static str,
}

/// A placed object, and what leads from it to its copy.
pub struct Trail<'a> {
    pub home: &'a Session,
    pub binding: &'a Binding,
    pub owner: &'a Owner,
    pub served: &'a Served,
    pub object: &'a Object,
}

impl Trail<'_> {
    /// Fills `findings` as far as it gets.
    pub async fn follow(&self, inspector: &Inspector, id: &str, findings: &mut Findings) -> Result<()> {
        let mut known = self.binding.providers().iter();
        let known = known
            .find(|provider| provider.cluster_id.iter().chain(&provider.former_ids).any(|other| other == id));
        let name = known.map(|provider| provider.name.as_str());
        findings.provider =
            Some(Provider { name: name.unwrap_or("unknown").to_owned(), cluster_id: id.to_owned() });
        let (kind, place) = (self.provider_kind(), self.mapped(&self.object.metadata.place()));
        let state =
            |state| Some(CopyState { namespace: place.namespace.clone(), name: place.name.clone(), state });
        findings.copy = state("unknown");

        let mut providers = Box::pin(inspector.providers()).await?.into_iter();
        let found = providers.find(|(other, connection)| {
            name == Some(other.as_str())
                || connection.as_ref().is_ok_and(|connection| connection.identity.id == id)
        });
        let (name, connection) =
            found.with_context(|| format!("the Binding has no provider with the ID {id}"))?;
        // Its kubeconfig is not for everybody who may use its APIs.
        if connection.as_ref().is_err_and(|problem| {
            problem.reason == Reason::Forbidden && problem.message.contains("get secrets")
        }) {
            output::note("The provider itself is left out, since you may not read its kubeconfig.");
            return Ok(());
        }
        let provider = connection.with_context(|| format!("provider {name}"))?.session;

        let copy: Option<Object> = provider.get(&kind, &place).await?;
        findings.copy = state(self.state_of(&kind, copy.as_ref().map(|copy| &copy.metadata)));
        findings.claims = self.claims(inspector, &provider).await;
        if let Some(copy) = copy {
            (findings.health, findings.additions) = (Some(self.health(&kind, &copy)), additions(&copy));
            match events(&provider, &copy.metadata).await {
                Ok(events) => findings.events = events,
                Err(error) => output::warn(format!("the provider's Events are left out: {error}")),
            }
        }
        Ok(())
    }

    /// The version that is synced need not be the one that the consumer prefers.
    fn provider_kind(&self) -> Kind {
        let kind = &self.served.kind;
        let mut inventory = self.binding.inventory().iter();
        let entry = inventory.find(|entry| entry.flow == Flow::Bound && kind.is(&entry.group, &entry.kind));
        entry.map_or_else(|| kind.clone(), Kind::from)
    }

    fn mapped(&self, source: &Place) -> Place {
        source.mapped(&self.binding.spec.mapping, &self.owner.consumer)
    }

    fn state_of(&self, kind: &Kind, copy: Option<&Meta>) -> &'static str {
        let Some(copy) = copy else { return "missing" };
        let expected = CopyMarker {
            consumer: self.owner.consumer.clone(),
            binding: self.owner.binding(),
            provider: None,
            manifest: false,
            source: kind.address(&self.object.metadata.place()),
            copy: kind.address(&copy.place()),
        };
        match Ownership::of(copy, &self.owner.label(), &expected) {
            Ownership::Ours if copy.deleting() => "being deleted",
            Ownership::Ours => "present",
            Ownership::Released => "released",
            _ => "not ours",
        }
    }

    fn health(&self, kind: &Kind, copy: &Object) -> String {
        describe(health_of(
            kind,
            copy,
            self.served.has_status,
            &HealthChecks::new(&self.binding.spec.health_checks),
        ))
    }

    async fn claims(&self, inspector: &Inspector, provider: &Session) -> Vec<Claim> {
        let mut claims = Vec::new();
        for (resource, direction, place) in inspector.claims_of(&self.served.kind.resource(), self.object) {
            let kind = Kind::from(resource);
            let consumer = presence(self.home, &kind, &place).await;
            let provider = presence(provider, &kind, &self.mapped(&place)).await;
            claims.push(Claim { resource, direction, name: place.name, consumer, provider });
        }
        claims
    }
}

async fn presence(session: &Session, kind: &Kind, place: &Place) -> &'static str {
    match session.get_meta(kind, place).await {
        Ok(Some(_)) => "present",
        Ok(None) => "missing",
        Err(_) => "unreadable",
    }
}
