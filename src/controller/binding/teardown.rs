//! What is left to do in the consumer once the links are done with a type. It is the controller's own work:
//! the Binding's account may be gone by now.

use bindery_api::{
    binding::DeletionPolicy,
    markers::{self, Owner},
    status::{Flow, InventoryEntry},
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::{
    cluster::{Error, Feed, Kind, Meta, Object, Place, discovery},
    controller::Context,
    engine::{releasing, unmarking},
};

impl Context {
    /// Lets go of what no link could reach, and deletes a CRD that has served its purpose.
    pub(super) async fn tear_down(
        &self,
        owner: &Owner,
        policy: DeletionPolicy,
        entry: &InventoryEntry,
    ) -> Result<(), Error> {
        match entry.flow {
            Flow::Bound => {
                let crd_kind = Kind::of::<CustomResourceDefinition>();
                let crd: Option<CustomResourceDefinition> =
                    self.home.get(&crd_kind, &Place::global(entry.resource())).await?;
                let Some(version) =
                    crd.iter().flat_map(|crd| &crd.spec.versions).find(|version| version.served)
                else {
                    return Ok(());
                };
                let (kind, marked) =
                    (Kind { version: version.name.clone(), ..entry.into() }, owner.to_string());
                let ours = |object: &Meta| {
                    object
                        .annotation(markers::BINDING)
                        .map_or(object.annotation(markers::PROBLEM).is_some(), |by| by == marked)
                };
                self.patch_all(entry, &Feed::new(&kind, ""), |object| {
                    ours(object).then(|| unmarking(object, |name| name == markers::SYNC_FINALIZER))
                })
                .await?;
                if policy == DeletionPolicy::Delete {
                    self.delete_unused_crd(owner, &kind).await?;
                }
                Ok(())
            }
            Flow::Import => {
                let feed = Feed::new(&entry.into(), "").owned_by(&owner.label());
                self.patch_all(entry, &feed, |copy| Some(releasing(&copy.version()))).await
            }
            Flow::Manifest | Flow::Export => Ok(()),
        }
    }

    async fn patch_all(
        &self,
        entry: &InventoryEntry,
        feed: &Feed,
        patch: impl Fn(&Meta) -> Option<Value>,
    ) -> Result<(), Error> {
        let only =
            entry.namespaces.first().filter(|_| entry.namespaces.len() == 1).cloned().unwrap_or_default();
        let mut listing = match self.home.list(&Feed { namespace: only, ..feed.clone().metadata() }).await {
            Err(error) if discovery::went_with_crd(&self.home, &feed.kind, &error).await => return Ok(()),
            listing => listing?,
        };
        while let Some(Object { metadata: object, .. }) = listing.next().await? {
            let reached = !entry.namespaced || entry.namespaces.contains(&object.namespace);
            if let Some(patch) = patch(&object).filter(|_| reached) {
                match self.home.patch::<IgnoredAny>(&feed.kind, &object.place(), "", &patch).await {
                    Err(error) if !error.says_absent(&object.name) => return Err(error),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    async fn delete_unused_crd(&self, owner: &Owner, kind: &Kind) -> Result<(), Error> {
        let (crd_kind, place) = (Kind::of::<CustomResourceDefinition>(), Place::global(kind.resource()));
        if self.registry.is_bound_elsewhere(&place.name, &Place::new(&owner.namespace, &owner.name)) {
            return Ok(());
        }
        let crd = self.home.get_meta(&crd_kind, &place).await?;
        let Some(crd) = crd.filter(|crd| crd.annotation(markers::DEFINED_BY).is_some() && !crd.deleting())
        else {
            return Ok(());
        };
        if !self.home.peek(&Feed::new(kind, "")).await?.0 {
            self.home.delete(&crd_kind, &place, &crd.version()).await?;
            tracing::info!("deleted the CRD {place}, which has no objects and no Binding");
        }
        Ok(())
    }
}
