//! What is left to do in the consumer once the links are done with a type. It is the controller's own work:
//! the Binding's account may be gone by now.

use bindery_api::{
    Binding,
    binding::DeletionPolicy,
    markers,
    status::{Flow, InventoryEntry},
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::{
    binding::{Context, registry::place_of},
    cluster::{Error, ListQuery, discovery},
    decide::{
        releasing,
        removal::{Case, Cause, Deletion, Evidence, Removal, decide},
        unmarking,
    },
    link::BindingState,
    object::{Holds, Kind, Meta, Object, Place, Problem},
};

impl Context {
    /// Lets go of what no link could reach, and deletes a CRD that has served its purpose. Returns how many
    /// copies it has released.
    pub(super) async fn tear_down(
        &self,
        binding: &Binding,
        entry: &InventoryEntry,
    ) -> Result<usize, Problem> {
        let owner = self.owner(binding);
        if let Some(kind) = self.served(entry).await? {
            let marked = owner.to_string();
            let ours = |object: &Meta| {
                object
                    .annotation(markers::BINDING)
                    .map_or(object.annotation(markers::PROBLEM).is_some(), |by| by == marked)
            };
            for object in self.find(entry, ListQuery::new(&kind, ""), ours).await? {
                self.patch(&kind, &object, &unmarking(&object, |name| name == markers::SYNC_FINALIZER))
                    .await?;
            }
        }
        if let Some(deletion) = self.unused_crd(binding, entry).await? {
            self.home.delete(&Kind::of::<Crd>(), &Place::global(entry.resource()), &deletion).await?;
            tracing::info!("deleted the CRD {}, which has no objects and no Binding", entry.resource());
        }
        let (imports, orphaned) =
            (self.imports(binding, entry).await?, binding.spec.deletion_policy == DeletionPolicy::Orphan);
        for copy in &imports {
            self.patch(&entry.into(), copy, &releasing(&copy.version(), &owner.label(), orphaned)).await?;
        }
        Ok(imports.len())
    }

    /// The imports of this type that the Binding still owns.
    pub async fn imports(&self, binding: &Binding, entry: &InventoryEntry) -> Result<Vec<Meta>, Error> {
        if entry.flow != Flow::Import {
            return Ok(Vec::new());
        }
        let query = ListQuery::new(&entry.into(), "").owned_by(&self.owner(binding).label());
        self.find(entry, query, Meta::came_from_provider).await
    }

    /// Leave to delete a CRD that bindery installed, if the policy gives it and nobody has a use for the CRD.
    pub async fn unused_crd(
        &self,
        binding: &Binding,
        entry: &InventoryEntry,
    ) -> Result<Option<Deletion>, Error> {
        if entry.flow != Flow::Bound
            || self.registry.is_bound_elsewhere(&entry.resource(), &place_of(binding))
        {
            return Ok(None);
        }
        let crd = self.home.get_meta(&Kind::of::<Crd>(), &Place::global(entry.resource())).await?;
        let Some(crd) = crd.filter(|crd| crd.annotation(markers::DEFINED_BY).is_some() && !crd.deleting())
        else {
            return Ok(None);
        };
        let case = Case {
            cause: Cause::Unbound,
            policy: binding.spec.deletion_policy,
            annotations: [None, crd.deletion_policy()],
            // It goes only if it has no objects.
            holds: Holds::Itself,
            older_than_binding: false,
            uid: &crd.uid,
            resource_version: &crd.resource_version,
        };
        if decide(&case, None) != Removal::Verify {
            return Ok(None);
        }
        let evidence = if self.has_objects(entry).await? {
            Evidence::InUse
        } else if BindingState::of(binding).is_current(&self.home, &self.owner(binding)).await? {
            Evidence::Clear
        } else {
            Evidence::Outdated
        };
        Ok(if let Removal::Delete(deletion) = decide(&case, Some(&evidence)) { Some(deletion) } else { None })
    }

    /// Those that are being deleted do not count. A CRD that serves no version may hide any.
    async fn has_objects(&self, entry: &InventoryEntry) -> Result<bool, Error> {
        let Some(kind) = self.served(entry).await? else { return Ok(true) };
        let mut listing = self.home.list(&ListQuery::new(&kind, "").metadata()).await?;
        while let Some(Object { metadata, .. }) = listing.next().await? {
            if !metadata.deleting() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A bound kind, in a version that the consumer serves.
    async fn served(&self, entry: &InventoryEntry) -> Result<Option<Kind>, Error> {
        if entry.flow != Flow::Bound {
            return Ok(None);
        }
        let crd: Option<Crd> = self.home.get(&Kind::of::<Crd>(), &Place::global(entry.resource())).await?;
        let version = crd.into_iter().flat_map(|crd| crd.spec.versions).find(|version| version.served);
        Ok(version.map(|version| Kind { version: version.name, ..entry.into() }))
    }

    /// The objects in an entry's namespaces that `wanted` accepts.
    async fn find(
        &self,
        entry: &InventoryEntry,
        query: ListQuery,
        wanted: impl Fn(&Meta) -> bool,
    ) -> Result<Vec<Meta>, Error> {
        let only =
            entry.namespaces.first().filter(|_| entry.namespaces.len() == 1).cloned().unwrap_or_default();
        let (query, mut found) = (ListQuery { namespace: only, ..query.metadata() }, Vec::new());
        let mut listing = match self.home.list(&query).await {
            Err(error) if discovery::went_with_crd(&self.home, &query.kind, &error).await => {
                return Ok(found);
            }
            listing => listing?,
        };
        while let Some(Object { metadata: object, .. }) = listing.next().await? {
            if (!entry.namespaced || entry.namespaces.contains(&object.namespace)) && wanted(&object) {
                found.push(object.slim());
            }
        }
        Ok(found)
    }

    async fn patch(&self, kind: &Kind, object: &Meta, patch: &Value) -> Result<(), Error> {
        match self.home.patch::<IgnoredAny>(kind, &object.place(), "", patch).await {
            Err(error) if !error.says_absent(&object.name) => Err(error),
            _ => Ok(()),
        }
    }
}
