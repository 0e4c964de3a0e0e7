//! Who refers to a claimed object, by live lists. The ledger's references are bookkeeping, and justify no delete.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use bindery_api::{markers, status::Flow};

use super::picks::Claim;
use crate::{
    cluster::{Feed, Object, Problem},
    engine::{Effect, Lane, Link, Pass, Walk},
};

/// The bound objects whose references these claims read, for the claimed objects of one namespace.
pub struct Referrers<'a> {
    pub pass: &'a Pass,
    pub claims: &'a [Claim],
    pub namespace: &'a str,
}

impl Referrers<'_> {
    /// Each lane that may have any, with the namespace that they are in.
    fn lanes(&self) -> impl Iterator<Item = (Arc<Lane>, &str)> {
        let is_read = |lane: &Arc<Lane>| lane.flow() == Flow::Bound && reads(self.claims, &lane.id.resource);
        self.pass.link.lanes().into_iter().filter(is_read).filter_map(|lane| {
            if lane.kind.namespaced {
                lane.reaches(self.namespace).then_some((lane, self.namespace))
            } else {
                (self.namespace == self.pass.config.owner.namespace).then_some((lane, ""))
            }
        })
    }

    fn names_in(&self, lane: &Lane, object: &Object) -> Vec<String> {
        let found = self.claims.iter().flat_map(|claim| claim.names_in(&lane.id.resource, object));
        found.map(|(name, _)| name).collect()
    }

    /// The names that the consumer's objects on this provider refer to.
    pub async fn in_consumer(&self) -> Result<HashSet<String>, Problem> {
        let (config, standing, mut names) = (&self.pass.config, self.pass.link.standing(), HashSet::new());
        for (lane, near) in self.lanes() {
            let mut walk = Walk::single(config.consumer(near), Feed::new(&lane.kind, near));
            while let Some(object) = walk.next().await {
                // An object that has just been unbound no longer says where it was.
                let here = object
                    .metadata
                    .label(markers::PLACED_ON)
                    .map_or(lane.retiring, |id| standing.stands_for(id));
                if here && !object.metadata.deleting() {
                    names.extend(self.names_in(&lane, &object));
                }
            }
            walk.failure.map_or(Ok(()), Err)?;
        }
        Ok(names)
    }

    /// The names that copies on the provider refer to, each with whether one of those copies is still ours.
    pub async fn on_provider(&self) -> Result<HashMap<String, bool>, Problem> {
        let (pass, mut names) = (self.pass, HashMap::new());
        for (lane, near) in self.lanes().filter(|(lane, _)| !lane.dormant || pass.link.has_keys(lane)) {
            if !pass.link.may_have_written(&lane.id, near) {
                continue;
            }
            let far = lane.provider_namespace(&pass.config, near);
            let mut walk = Walk::single(pass.provider()?, Feed::new(&lane.kind, &far));
            while let Some(mut copy) = walk.next().await {
                let Some(key) =
                    lane.key_of_copy(pass, &copy.metadata).filter(|key| key.place.namespace == near)
                else {
                    continue;
                };
                let ours = match (pass.link.pretended_removal(&key), copy.metadata.label(markers::OWNER)) {
                    (Some(Effect::Release), _) | (None, None) => false,
                    (None, Some(label)) if label == pass.config.label => true,
                    _ => continue,
                };
                (copy.metadata.namespace, copy.metadata.name) = (key.place.namespace, key.place.name);
                for name in self.names_in(&lane, &copy) {
                    *names.entry(name).or_default() |= ours;
                }
            }
            walk.failure.map_or(Ok(()), Err)?;
        }
        Ok(names)
    }
}

fn reads(claims: &[Claim], resource: &str) -> bool {
    claims.iter().any(|claim| claim.reads(resource))
}

/// Whether every resource that these claims read has a lane, or has never had a copy.
pub fn are_all_visible(link: &Link, claims: &[Claim]) -> bool {
    let (lanes, recorded) = (link.lanes(), link.inventory(Flow::Bound));
    let mut read = recorded
        .iter()
        .map(bindery_api::status::InventoryEntry::resource)
        .filter(|resource| reads(claims, resource));
    read.all(|resource| lanes.iter().any(|lane| lane.flow() == Flow::Bound && lane.id.resource == resource))
}
