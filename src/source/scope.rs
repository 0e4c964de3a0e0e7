//! What one Binding covers, and who else is there.

use std::{collections::BTreeSet, sync::Arc};

use bindery_api::{Binding, BindingSpec};
use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use tokio::time::Instant;

use super::Unrouted;
use crate::{
    cluster::{Error, ListQuery},
    link::{BindingState, Extent, Pass, Prepared, SyncedType, TypeProblem},
    object::{Kind, Meta, Problem, Result, problem},
};

/// A Binding's spec, with what its selectors match and who else is there.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResolvedSpec {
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

impl ResolvedSpec {
    /// Whether it covers only those of the selected namespaces in which its account can list.
    pub fn is_limited_by_rights(&self) -> bool {
        self.account.is_some() && self.spec.namespace_selector.is_some()
    }

    /// What has to be swept when this takes the place of `earlier`.
    pub fn difference(&self, earlier: &Self) -> Extent {
        let rest = |spec: &Self| {
            let rivals =
                spec.rivals.iter().map(|rival| Rival { namespaces: BTreeSet::new(), ..rival.clone() });
            let (covered, closing) = Default::default();
            Self { covered, closing, rivals: rivals.collect(), ..spec.clone() }
        };
        let mut namespaces = &(&self.covered ^ &earlier.covered) | &(&self.closing ^ &earlier.closing);
        for (rival, before) in self.rivals.iter().zip(&earlier.rivals) {
            namespaces.extend(&rival.namespaces ^ &before.namespaces);
        }
        // Its own namespace also holds its Secrets, its account and its manifests.
        let all = rest(self) != rest(earlier) || namespaces.contains(&self.namespace);
        Extent { all, namespaces, ..Extent::default() }
    }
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
    pub resolved: ResolvedSpec,
    pub neighbours: Arc<dyn Neighbours>,
    /// When this process took the Binding on. It has seen every placement since.
    pub started: Instant,
    /// When this spec took effect.
    pub configured: Instant,
    pub unrouted: Arc<Unrouted>,
    /// Where the artifacts of Flux sources may come from.
    pub artifact_hosts: Vec<String>,
}

/// Reads a selector of the spec.
pub fn selector(field: &str, selector: &LabelSelector) -> Result<Selector> {
    Selector::try_from(selector.clone()).map_err(|error| {
        problem!(
            InvalidSelector,
            "{field}: {error}; the operators are In and NotIn, with values, and Exists and DoesNotExist"
        )
    })
}

pub(super) fn access_denied(what: &str) -> Problem {
    problem!(AccessDenied, "{what} needs serviceAccountName, or a Binding in the controller's namespace")
}

impl Scope {
    /// The covered namespaces in which the Binding's account can list `kind`. Outside the sweep's extent, it goes by
    /// those that were `known` to be.
    pub(super) async fn listable(
        &self,
        pass: &Pass,
        kind: &Kind,
        known: Option<&BTreeSet<String>>,
        prepared: &mut Prepared,
    ) -> BTreeSet<String> {
        let covered = self.resolved.covered.clone();
        let account = &pass.config.account;
        let refusal = async |namespace: &str| {
            account.peek(&ListQuery::new(kind, namespace)).await.err().filter(Error::is_forbidden)
        };
        if !self.resolved.is_limited_by_rights() || !kind.namespaced {
            return covered;
        }
        let asked = known.map_or_else(|| covered.clone(), |_| &covered & &prepared.extent.namespaces);
        let mut listable = known.map(|known| &(known & &covered) - &asked).unwrap_or_default();
        if asked.is_empty() {
            return listable;
        }
        let Some(refused) = refusal("").await else { return &listable | &asked };
        let probes: Vec<_> = (asked.iter().cloned())
            .map(|namespace| async move { refusal(&namespace).await.is_none().then_some(namespace) })
            .collect();
        listable.extend(stream::iter(probes).buffered(8).collect::<Vec<_>>().await.into_iter().flatten());
        // A namespace is often created a moment before its RoleBinding.
        prepared.look_again |= !asked.is_subset(&listable);
        if listable.is_empty() {
            prepared.type_problems.push(TypeProblem::sync(kind.resource(), refused.into()));
        }
        listable
    }

    /// Adds a type. A Binding that has lost its privilege also loses the namespaces that it had with it.
    pub(super) fn add(&self, mut synced: SyncedType, prepared: &mut Prepared) {
        let own = &self.resolved.namespace;
        if !self.resolved.privileged && !self.resolved.unbinding {
            if !synced.kind.namespaced || synced.namespaces.iter().any(|namespace| namespace != own) {
                let problem = access_denied("having copies of objects outside its namespace");
                prepared.type_problems.push(TypeProblem::sync(&synced.id.resource, problem));
            }
            if !synced.kind.namespaced {
                return;
            }
            synced.namespaces.retain(|namespace| namespace == own);
        }
        prepared.types.push(synced);
    }
}
