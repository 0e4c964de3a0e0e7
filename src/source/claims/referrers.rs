//! Who refers to a claimed object, by live lists. The ledger's references are bookkeeping, and justify no delete.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use bindery_api::{
    markers,
    status::{Flow, InventoryEntry},
};

use super::picks::Claim;
use crate::{
    cluster::ListQuery,
    link::{Lister, Pass, SyncedType, Written},
    object::{Object, Result},
};

/// The bound objects whose references these claims read, for the claimed objects of one namespace.
pub struct Referrers<'a> {
    pub pass: &'a Pass,
    pub claims: &'a [Claim],
    pub namespace: &'a str,
}

impl Referrers<'_> {
    /// Each type that may have any, with the namespace that they are in.
    fn types(&self) -> impl Iterator<Item = (Arc<SyncedType>, &str)> {
        let is_read =
            |synced: &Arc<SyncedType>| synced.id.may_refer() && reads(self.claims, &synced.id.resource);
        self.pass.link.types().into_iter().filter(is_read).filter_map(|synced| {
            if synced.kind.namespaced {
                synced.reaches(self.namespace).then_some((synced, self.namespace))
            } else {
                (self.namespace == self.pass.config.owner.namespace).then_some((synced, ""))
            }
        })
    }

    fn names_in(&self, synced: &SyncedType, object: &Object) -> Vec<String> {
        let found = self.claims.iter().flat_map(|claim| claim.names_in(&synced.id.resource, object));
        found.map(|(name, _)| name).collect()
    }

    /// The names that the consumer's objects on this provider refer to.
    pub async fn in_consumer(&self) -> Result<HashSet<String>> {
        let (config, state, mut names) = (&self.pass.config, self.pass.link.provider(), HashSet::new());
        for (synced, near) in self.types() {
            let mut lister = Lister::single(config.consumer(near), ListQuery::new(&synced.kind, near));
            while let Some(object) = lister.next().await {
                // An object that has just been unbound no longer says where it was.
                let placed_on = object.metadata.label(markers::PLACED_ON);
                let here = placed_on.map_or(synced.retiring, |id| state.stands_for(id))
                    || state.is_origin_of(&object.metadata);
                if here && !object.metadata.deleting() {
                    names.extend(self.names_in(&synced, &object));
                }
            }
            lister.failure.map_or(Ok(()), Err)?;
        }
        Ok(names)
    }

    /// The names that copies on the provider refer to, each with whether one of those copies is still ours.
    pub async fn on_provider(&self) -> Result<HashMap<String, bool>> {
        let (pass, provider, mut names) = (self.pass, self.pass.link.provider(), HashMap::new());
        for (synced, near) in self.types() {
            let has_keys = pass.link.read(|state| state.ledger.of_type(&synced.id).next().is_some());
            if !synced.id.placed
                || synced.dormant && !has_keys
                || !provider.allowed.contains(&synced.id, near)
            {
                continue;
            }
            let far = pass.config.provider_namespace(&synced.id, near);
            let mut lister = Lister::single(&pass.provider, ListQuery::new(&synced.kind, &far));
            while let Some(mut copy) = lister.next().await {
                let key = pass.reader.key_of_copy(&synced, &copy.metadata);
                let Some(key) = key.filter(|key| key.place.namespace == near) else {
                    continue;
                };
                let pretended =
                    pass.config.writer.pretended(&provider.name, &synced.kind, &copy.metadata.place());
                match pretended {
                    Some(Written::Done(Some(written))) => copy = *written,
                    Some(_) => continue,
                    None => {}
                }
                let ours = match copy.metadata.label(markers::OWNER) {
                    Some(label) if label != pass.config.label => continue,
                    label => label.is_some(),
                };
                (copy.metadata.namespace, copy.metadata.name) = (key.place.namespace, key.place.name);
                for name in self.names_in(&synced, &copy) {
                    *names.entry(name).or_default() |= ours;
                }
            }
            lister.failure.map_or(Ok(()), Err)?;
        }
        Ok(names)
    }
}

fn reads(claims: &[Claim], resource: &str) -> bool {
    claims.iter().any(|claim| claim.reads(resource))
}

/// Whether every resource that these claims read is synced, or has never had a copy.
pub fn are_all_visible(pass: &Pass, claims: &[Claim]) -> bool {
    let (types, recorded) = (
        pass.link.types(),
        [Flow::Bound, Flow::Mirror].map(|flow| pass.config.group.inventory_of(flow)).concat(),
    );
    let mut read = recorded.iter().map(InventoryEntry::resource).filter(|name| reads(claims, name));
    read.all(|resource| types.iter().any(|synced| synced.id.may_refer() && synced.id.resource == resource))
}
