//! What becomes of one claimed object on one link.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use async_trait::async_trait;
use bindery_api::{Reason, binding::DeletionPolicy, markers, status::Flow};
use kube::core::SelectorExt;
use serde_json::{Map, Value};
use tokio::time::Instant;

use super::{guard, picks::Claim};
use crate::{
    cluster::{Feed, Meta, Object, Problem},
    engine::{Desire, Effect, Intent, Key, Lane, Link, Pass, Removal, Role, Rule, Sighting, Walk, Wanted},
    source::Scope,
};

pub struct ClaimRule {
    pub scope: Arc<Scope>,
    /// The claims of this lane.
    pub claims: Vec<Claim>,
    /// Where `names` and `selector` apply.
    pub covered: BTreeSet<String>,
}

/// The names that copies on the provider refer to, each with whether one of those copies is still ours.
type Referred = HashMap<String, bool>;

impl ClaimRule {
    fn names(&self, claim: &Claim, key: &Key) -> bool {
        self.covered.contains(&key.place.namespace) && claim.names.contains(&key.place.name)
    }

    fn selects(&self, claim: &Claim, key: &Key, source: &Meta) -> bool {
        self.covered.contains(&key.place.namespace)
            && claim.selector.as_ref().is_some_and(|selector| selector.matches(&source.labels))
    }

    fn is_referenced(&self, link: &Link, key: &Key) -> bool {
        self.claims.iter().any(|claim| link.is_referenced(key, claim.fingerprint))
    }

    /// Whether a copy outside the covered namespaces must stay: the spec wants it where the Binding may no
    /// longer look, or its namespace has stopped matching and still has placed objects.
    fn may_still_serve(&self, link: &Link, key: &Key) -> bool {
        let (terms, namespace) = (&self.scope.terms, &key.place.namespace);
        let denied = terms.spec.namespace_selector.is_some() && !terms.privileged;
        let picks = |claim: &Claim| claim.names.contains(&key.place.name) || claim.selector.is_some();
        self.claims.iter().any(picks)
            && (denied || terms.covered.contains(namespace) || link.may_serve_objects_in(namespace))
    }

    /// What becomes of a copy that is not wanted. With the resource that it served, it is unbound.
    fn removal(&self, pass: &Pass) -> Removal {
        let recorded = pass.link.inventory(Flow::Bound);
        let retires = |lane: &Arc<Lane>| {
            lane.retiring && recorded.iter().any(|entry| entry.resource() == lane.id.resource)
        };
        if self.scope.terms.unbinding || pass.link.lanes().iter().any(retires) {
            self.scope.unbind_removal()
        } else if matches!(pass.link.standing().role, Role::Leaving(_))
            && self.scope.terms.spec.deletion_policy == DeletionPolicy::Orphan
        {
            Removal::Release
        } else {
            Removal::Delete
        }
    }

    /// What is still wanted is released. What only objects that were deleted with the Binding wanted is not.
    fn at_protected_unbind(&self, key: &Key, source: &Sighting) -> Intent {
        let picks = |claim: &Claim, source: &Meta| {
            claim.names.contains(&key.place.name)
                || claim.selector.as_ref().is_some_and(|selector| selector.matches(&source.labels))
        };
        match source {
            Sighting::Unread | Sighting::Glimpse(_) => Intent::Unread,
            // The claims may be unreadable, and then nothing is known to be unwanted.
            _ if self.claims.is_empty() => Intent::Remove(Removal::Release),
            Sighting::Whole(source) if self.claims.iter().any(|claim| picks(claim, &source.metadata)) => {
                Intent::Remove(Removal::Release)
            }
            Sighting::Whole(_) | Sighting::Absent => Intent::Remove(Removal::Delete),
        }
    }

    fn judge(&self, pass: &Pass, lane: &Lane, key: &Key, source: &Object) -> Intent {
        let meta = &source.metadata;
        let asks = |claim: &Claim| self.names(claim, key) || pass.link.is_referenced(key, claim.fingerprint);
        let picking: Vec<_> =
            self.claims.iter().filter(|claim| asks(claim) || self.selects(claim, key, meta)).collect();
        let orphaned = meta.deletion_policy() == Some(DeletionPolicy::Orphan);
        let unwanted = || Intent::Remove(if orphaned { Removal::Release } else { self.removal(pass) });
        if picking.is_empty() {
            return unwanted();
        }
        let (asked, named) =
            (picking.iter().any(|claim| asks(claim)), picking.iter().any(|claim| self.names(claim, key)));
        let importer = guard::import_marker(meta)
            .filter(|_| lane.flow() == Flow::Export && meta.label(markers::OWNER).is_some());
        if let Some(importer) =
            importer.filter(|importer| asked || importer.binding != pass.config.owner.binding())
        {
            return Intent::Clash(crate::cluster::tidy(&importer.binding, 320));
        }
        match guard::forbidden(lane.flow(), &lane.kind, source, named, &*self.scope.neighbours) {
            Some(what) if asked => Intent::Hold(Problem::new(
                Reason::ClaimRefused,
                format!("it does not cross, since it is {what}; claim something else"),
            )),
            Some(_) => unwanted(),
            None => {
                let crosses = |name: &String| {
                    picking.iter().any(|claim| claim.keys.is_empty() || claim.keys.contains(name))
                };
                let mut wanted = Wanted::crossing(&lane.kind, meta, with_keys(source.body.clone(), crosses));
                // An immutable source is changed by replacing it.
                wanted.force = true;
                Intent::Keep(wanted)
            }
        }
    }

    /// Lists the copies on the provider that may refer to objects of one namespace.
    async fn referred(&self, pass: &Pass, namespace: &str) -> Result<Referred, Problem> {
        let (config, mut referred) = (&pass.config, Referred::new());
        for lane in pass
            .link
            .lanes()
            .iter()
            .filter(|lane| lane.flow() == Flow::Bound && (!lane.dormant || pass.link.has_keys(lane)))
        {
            let near = if lane.kind.namespaced { namespace } else { "" };
            let applies =
                if lane.kind.namespaced { lane.reaches(near) } else { namespace == config.owner.namespace };
            if !applies || !self.claims.iter().any(|claim| claim.reads(&lane.id.resource)) {
                continue;
            }
            let mut walk =
                Walk::single(pass.provider()?, Feed::new(&lane.kind, &lane.provider_namespace(config, near)));
            while let Some(mut copy) = walk.next().await {
                let Some(key) = lane
                    .key_of_copy(config, &pass.lineage, &copy.metadata)
                    .filter(|key| key.place.namespace == near)
                else {
                    continue;
                };
                let ours = match (pass.link.pretended_removal(&key), copy.metadata.label(markers::OWNER)) {
                    (Some(Effect::Release), _) | (None, None) => false,
                    (None, Some(label)) if label == config.label => true,
                    _ => continue,
                };
                (copy.metadata.namespace, copy.metadata.name) = (key.place.namespace, key.place.name);
                for name in self.claims.iter().flat_map(|claim| claim.names_in(&lane.id.resource, &copy)) {
                    *referred.entry(name).or_default() |= ours;
                }
            }
            walk.failure.map_or(Ok(()), Err)?;
        }
        Ok(referred)
    }

    /// Whether every resource that these claims read has a lane, or has never had a copy.
    fn sees_all_referrers(&self, link: &Link) -> bool {
        let lanes = link.lanes();
        let mut read = link
            .inventory(Flow::Bound)
            .into_iter()
            .map(|entry| entry.resource())
            .filter(|resource| self.claims.iter().any(|claim| claim.reads(resource)));
        read.all(|resource| {
            lanes.iter().any(|lane| lane.flow() == Flow::Bound && lane.id.resource == resource)
        })
    }
}

#[async_trait]
impl Rule for ClaimRule {
    fn concerns(&self, link: &Link, lane: &Lane, key: &Key, source: &Meta) -> bool {
        let picks = |claim: &Claim| self.names(claim, key) || self.selects(claim, key, source);
        !lane.retiring && (self.claims.iter().any(picks) || self.is_referenced(link, key))
    }

    async fn desire(
        &self,
        pass: &Pass,
        lane: &Lane,
        key: &Key,
        source: &Sighting,
        _: Instant,
    ) -> Result<Desire, Problem> {
        let closing = self.scope.terms.closing.contains(&key.place.namespace);
        let intent = match source {
            // The copy goes with its namespace.
            _ if closing && lane.flow() == Flow::Import => Intent::Ignore,
            _ if closing && self.scope.terms.spec.deletion_policy == DeletionPolicy::Orphan => {
                Intent::Remove(Removal::Release)
            }
            _ if closing => Intent::Remove(Removal::Delete),
            _ if self.scope.terms.unbinding
                && self.scope.terms.spec.deletion_policy == DeletionPolicy::Protect =>
            {
                self.at_protected_unbind(key, source)
            }
            _ if lane.retiring => Intent::Remove(self.removal(pass)),
            _ if !self.covered.contains(&key.place.namespace) && !self.is_referenced(&pass.link, key) => {
                Intent::Remove(if self.may_still_serve(&pass.link, key) {
                    Removal::Spare
                } else {
                    self.removal(pass)
                })
            }
            Sighting::Unread | Sighting::Glimpse(_) => Intent::Unread,
            Sighting::Absent => Intent::Remove(Removal::Delete),
            Sighting::Whole(object) => self.judge(pass, lane, key, object),
        };
        Ok(intent.into())
    }

    /// The ledger's references are bookkeeping, and know nothing of strays. The provider's copies decide.
    async fn confirm(
        &self,
        pass: &Pass,
        lane: &Lane,
        key: &Key,
        source: &Sighting,
        since: Instant,
    ) -> Result<Removal, Problem> {
        let namespace = &key.place.namespace;
        if self.is_referenced(&pass.link, key) && !lane.retiring && !pass.config.tears_down(namespace) {
            return Ok(if matches!(source, Sighting::Absent) { Removal::Delete } else { Removal::Spare });
        }
        if !self.sees_all_referrers(&pass.link) {
            return Ok(Removal::Spare);
        }
        let reading = format!("{:?} {} {namespace}", lane.flow(), lane.id.resource);
        let referred = pass.reading(&reading, since, self.referred(pass, namespace)).await;
        Ok(match Result::as_ref(&referred).map_err(Problem::clone)?.get(&key.place.name) {
            Some(true) => Removal::Spare,
            Some(false) if lane.flow() == Flow::Export || self.scope.terms.unbinding => Removal::Release,
            _ => Removal::Delete,
        })
    }
}

/// A Secret or ConfigMap with only some of its keys.
fn with_keys(mut body: Map<String, Value>, crosses: impl Fn(&String) -> bool) -> Map<String, Value> {
    let mut dropped = false;
    body.retain(|field, value| {
        let Some(data) = value.as_object_mut().filter(|_| matches!(field.as_str(), "data" | "binaryData"))
        else {
            return matches!(field.as_str(), "type" | "immutable");
        };
        dropped |= !data.keys().all(&crosses);
        data.retain(|name, _| crosses(name));
        !data.is_empty()
    });
    // The built-in types demand their keys.
    if let Some(secret_type) = body.get_mut("type").filter(|_| dropped) {
        *secret_type = "Opaque".into();
    }
    body
}
