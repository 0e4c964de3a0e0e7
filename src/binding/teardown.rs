//! What is left to do in the consumer once the links are done with a type. It is the controller's own work:
//! the Binding's account may be gone by now.

use bindery_api::{
    binding::DeletionPolicy,
    markers,
    status::{Flow, InventoryEntry},
};

use super::Context;
use crate::{
    cluster::{ListQuery, Reply, discovery},
    decide::{
        releasing,
        removal::{Case, Cause, Deletion, Evidence, Removal, decide},
    },
    link::{Config, Effect, Request, Write, Written, let_go},
    object::{Crd, Kind, Meta, Object, Place, Result, problem},
};

impl Context {
    /// Takes our marks from the bound objects that no link could reach.
    pub(super) async fn unmark(&self, config: &Config, entry: &InventoryEntry) -> Result<()> {
        let Some(kind) = self.served(entry).await? else { return Ok(()) };
        let owner = config.owner.to_string();
        let ours = |object: &Meta| match object.annotation(markers::BINDING) {
            Some(marked_by) => marked_by == owner,
            None => object.annotation(markers::PROBLEM).is_some(),
        };
        for object in self.find(entry, ListQuery::new(&kind, ""), ours).await? {
            if let Written::Outdated = let_go(config, &self.home, &kind, &object).await?
                && self.home.get_meta(&kind, &object.place()).await?.is_some()
            {
                return Err(problem!(Progressing, "{} {} has just changed", kind.name, object.place()));
            }
        }
        Ok(())
    }

    /// Releases the imports that no link could reach, and deletes a CRD that has served its purpose.
    pub(super) async fn tear_down(&self, config: &Config, entry: &InventoryEntry) -> Result<()> {
        if let Some(deletion) = self.unused_crd(config, entry).await? {
            let crd = Place::global(entry.resource());
            self.write(&Kind::of::<Crd>(), &crd, Request::Delete(&deletion), Some(Effect::Delete)).await?;
            tracing::info!("deleted the CRD {crd}, which has no objects and no Binding");
        }
        if !matches!(entry.flow, Flow::Import | Flow::Mirror) {
            return Ok(());
        }
        let (kind, orphaned) = (Kind::from(entry), config.deletion_policy == DeletionPolicy::Orphan);
        let query = ListQuery::new(&kind, "").owned_by(&config.label);
        for copy in self.find(entry, query, Meta::came_from_provider).await? {
            let patch = releasing(&copy.version(), &config.label, orphaned);
            self.write(&kind, &copy.place(), Request::Patch("", &patch), Some(Effect::Release)).await?;
            config.group.record.send_modify(|record| record.unbound.released += 1);
        }
        Ok(())
    }

    /// Leave to delete a CRD that bindery installed, if the policy gives it and nobody has a use for the CRD.
    async fn unused_crd(&self, config: &Config, entry: &InventoryEntry) -> Reply<Option<Deletion>> {
        let (name, binding) = (entry.resource(), Place::new(&config.owner.namespace, &config.owner.name));
        if entry.flow != Flow::Bound || self.registry.is_bound_elsewhere(&name, &binding) {
            return Ok(None);
        }
        let crd = self.home.get_meta(&Kind::of::<Crd>(), &Place::global(name)).await?;
        let crd = crd.filter(|crd| crd.annotation(markers::DEFINED_BY).is_some() && !crd.deleting());
        // It goes only if it has no objects, so it holds nothing.
        let case = crd.as_ref().map(|crd| Case::of(crd, Cause::Unbound, config.deletion_policy));
        let Some(case) = case.filter(|case| decide(case, None) == Removal::Verify) else { return Ok(None) };
        let evidence = if self.has_objects(entry).await? {
            Evidence::InUse
        } else if config.is_current().await? {
            Evidence::Clear
        } else {
            Evidence::Outdated
        };
        Ok(if let Removal::Delete(deletion) = decide(&case, Some(&evidence)) { Some(deletion) } else { None })
    }

    /// Those that are being deleted do not count. A CRD that serves no version may hide any.
    async fn has_objects(&self, entry: &InventoryEntry) -> Reply<bool> {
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
    async fn served(&self, entry: &InventoryEntry) -> Reply<Option<Kind>> {
        if entry.flow != Flow::Bound {
            return Ok(None);
        }
        let crd = self.home.read::<Crd>(&Place::global(entry.resource())).await?;
        let version = crd.into_iter().flat_map(|crd| crd.spec.versions).find(|version| version.served);
        Ok(version.map(|version| Kind { version: version.name, ..entry.into() }))
    }

    /// The objects in an entry's namespaces that `wanted` accepts.
    async fn find(
        &self,
        entry: &InventoryEntry,
        query: ListQuery,
        wanted: impl Fn(&Meta) -> bool,
    ) -> Reply<Vec<Meta>> {
        let only = entry.namespaces.first().filter(|_| entry.namespaces.len() == 1);
        let query = ListQuery { namespace: only.cloned().unwrap_or_default(), ..query };
        let within = |object: &Meta| !entry.namespaced || entry.namespaces.contains(&object.namespace);
        let found = self.home.find(&query, |object| within(object) && wanted(object)).await;
        discovery::unless_gone(&self.home, &query.kind, found).await
    }

    async fn write(
        &self,
        kind: &Kind,
        place: &Place,
        request: Request<'_>,
        effect: Option<Effect>,
    ) -> Result<()> {
        match self.writer.write(Write { effect, ..Write::local(&self.home, kind, place, request) }).await? {
            Written::Done(_) => Ok(()),
            Written::Outdated if self.home.get_meta(kind, place).await?.is_none() => Ok(()),
            Written::Outdated => Err(problem!(Progressing, "{} {place} has just changed", kind.name)),
        }
    }
}
