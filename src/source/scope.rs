//! What one Binding covers, and who else is there.

use std::{collections::BTreeSet, sync::Arc};

use bindery_api::{Binding, BindingSpec, Reason, binding::HealthCheck};
use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use tokio::time::Instant;

use super::Claims;
use crate::{
    cluster::{Feed, Kind, Meta, Problem},
    engine::{BindingState, Lane, Pass, Prepared, Setback},
};

/// All that a Binding's sources go by. When it changes, every link sweeps.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Terms {
    pub spec: BindingSpec,
    pub binding: BindingState,
    pub namespace: String,
    pub covered: BTreeSet<String>,
    /// Namespaces that are being deleted, or are gone.
    pub closing: BTreeSet<String>,
    pub account: Option<String>,
    /// It may reach beyond its own namespace.
    pub privileged: bool,
    pub rivals: Vec<Rival>,
    pub unbinding: bool,
}

/// Another Binding that covers some of the same objects.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rival {
    /// `<namespace>/<name>`.
    pub binding: String,
    pub older: bool,
    pub namespaces: BTreeSet<String>,
    pub resources: BTreeSet<String>,
    /// The names and IDs of its providers.
    pub providers: BTreeSet<String>,
}

/// Questions about the other Bindings, whose answers cause no sweep when they change.
pub trait Neighbours: Send + Sync {
    fn uses_secret(&self, secret: &Meta) -> bool;
    /// Whether the Binding `<namespace>/<name>` exists.
    fn exists(&self, binding: &str) -> bool;
    /// Whether it exists, and has this CRD follow a provider.
    fn follows(&self, binding: &str, resource: &str) -> bool;
    /// The JSONPaths that any Binding's claims read in a resource.
    fn claim_paths(&self, resource: &str) -> Vec<String>;
    fn in_namespace(&self, namespace: &str) -> Vec<Arc<Binding>>;
}

pub struct Scope {
    pub terms: Terms,
    pub neighbours: Arc<dyn Neighbours>,
    /// When this process took the Binding on. It has seen every placement since.
    pub started: Instant,
    /// When these terms took effect.
    pub configured: Instant,
}

/// Finds what would keep a spec from being put into effect.
pub fn validate(spec: &BindingSpec) -> Result<(), Problem> {
    for (field, labels) in [
        ("providerSelector", &spec.provider_selector),
        ("namespaceSelector", &spec.namespace_selector),
        ("resourceSelector", &spec.resource_selector),
    ] {
        labels.iter().try_for_each(|labels| selector(field, labels).map(drop))?;
    }
    Claims::validate(spec)
}

/// Reads a selector of the spec.
pub fn selector(field: &str, selector: &LabelSelector) -> Result<Selector, Problem> {
    Selector::try_from(selector.clone()).map_err(|error| {
        let message = format!(
            "{field}: {error}; the operators are In and NotIn, with values, and Exists and DoesNotExist"
        );
        Problem::new(Reason::InvalidSelector, message)
    })
}

pub fn ready_condition(checks: &[HealthCheck], kind: &Kind) -> Option<String> {
    checks.iter().find(|check| check.resource == kind.resource()).map(|check| check.condition.clone())
}

pub(super) fn access_denied(what: &str) -> Problem {
    let message = format!("{what} needs serviceAccountName, or a Binding in the controller's namespace");
    Problem::new(Reason::AccessDenied, message)
}

impl Scope {
    /// The covered namespaces in which the Binding's account can list `kind`.
    pub(super) async fn listable(
        &self,
        pass: &Pass,
        kind: &Kind,
        prepared: &mut Prepared,
    ) -> BTreeSet<String> {
        let covered = self.terms.covered.clone();
        let account = &pass.config.account;
        let refusal = async |namespace: &str| {
            account.peek(&Feed::new(kind, namespace)).await.err().filter(crate::cluster::Error::is_forbidden)
        };
        if self.terms.account.is_none() || self.terms.spec.namespace_selector.is_none() || !kind.namespaced {
            return covered;
        }
        let Some(refused) = refusal("").await else { return covered };
        let probes: Vec<_> = (covered.iter().cloned())
            .map(|namespace| async move { refusal(&namespace).await.is_none().then_some(namespace) })
            .collect();
        let listable: BTreeSet<_> =
            stream::iter(probes).buffered(8).collect::<Vec<_>>().await.into_iter().flatten().collect();
        // A namespace is often created a moment before its RoleBinding.
        prepared.look_again |= listable.len() < covered.len();
        if listable.is_empty() && !covered.is_empty() {
            prepared.setbacks.push(Setback::sync(kind.resource(), refused.into()));
        }
        listable
    }

    /// Adds a lane. A Binding that has lost its privilege also loses the namespaces that it had with it.
    pub(super) fn add(&self, mut lane: Lane, prepared: &mut Prepared) {
        let own = &self.terms.namespace;
        if !self.terms.privileged && !self.terms.unbinding {
            if !lane.kind.namespaced || lane.namespaces.iter().any(|namespace| namespace != own) {
                let problem = access_denied("having copies of objects outside its namespace");
                prepared.setbacks.push(Setback::sync(&lane.id.resource, problem));
            }
            if !lane.kind.namespaced {
                return;
            }
            lane.namespaces.retain(|namespace| namespace == own);
        }
        prepared.lanes.push(lane);
    }
}
