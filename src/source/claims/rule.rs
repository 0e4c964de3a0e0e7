//! What becomes of one claimed object on one link.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use bindery_api::{Reason, binding::DeletionPolicy, markers, status::Flow};
use kube::core::SelectorExt;
use serde_json::{Map, Value};

use super::{
    guard,
    picks::{BY_NAME, Claim, ReferencePath},
    referrers::{self, Referrers},
};
use crate::{
    cluster::{Meta, Object, Place, Problem},
    decide::removal::{Cause, Evidence},
    engine::{Desire, Intent, Key, Lane, Link, Pass, Rule, Sighting, Subject, Wanted},
    source::Scope,
};

pub struct ClaimRule {
    pub scope: Arc<Scope>,
    /// The claims of this lane.
    pub claims: Vec<Claim>,
    /// Where `names` and `selector` apply.
    pub covered: BTreeSet<String>,
}

impl ClaimRule {
    /// The ways in which a claim picks an object with these labels, as the record on its copy has them.
    fn picks(&self, claim: &Claim, link: &Link, key: &Key, object: &Meta) -> Vec<String> {
        let covered = self.covered.contains(&key.place.namespace);
        let named = (covered && claim.names.contains(&key.place.name)).then(|| BY_NAME.to_owned());
        let selected =
            claim.selector.iter().filter(|(selector, _)| covered && selector.matches(&object.labels));
        let referenced = claim.paths.iter().filter(|path| link.is_referenced(key, path.id));
        named
            .into_iter()
            .chain(selected.map(|(_, mark)| mark.clone()))
            .chain(referenced.map(ReferencePath::mark))
            .collect()
    }

    fn is_picked(&self, link: &Link, key: &Key, object: &Meta) -> bool {
        self.claims.iter().any(|claim| !self.picks(claim, link, key, object).is_empty())
    }

    fn is_referenced(&self, link: &Link, key: &Key) -> bool {
        self.claims.iter().flat_map(|claim| &claim.paths).any(|path| link.is_referenced(key, path.id))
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

    /// Whether the spec still has all that picked a copy, by the record on it. So if nothing picks it now, it is
    /// the objects that have changed. A name never stops picking by itself.
    fn is_record_unchanged(&self, pass: &Pass, key: &Key, copy: &Meta) -> bool {
        let lanes = pass.link.lanes();
        let is_bound = |path: &&ReferencePath| {
            let mut bound = lanes.iter().filter(|lane| lane.flow() == Flow::Bound);
            bound.any(|lane| lane.id.resource == path.resource && (!lane.retiring || pass.config.unbinding))
        };
        let selectors = self.claims.iter().filter_map(|claim| Some(claim.selector.as_ref()?.1.clone()));
        let selectors = selectors.filter(|_| self.covered.contains(&key.place.namespace));
        let paths =
            self.claims.iter().flat_map(|claim| &claim.paths).filter(is_bound).map(ReferencePath::mark);
        let current: BTreeSet<_> = selectors.chain(paths).collect();
        copy.annotation(markers::CLAIMED_BY)
            .is_some_and(|record| record.split(',').all(|mark| current.contains(mark)))
    }

    fn judge(&self, Subject { pass, lane, key, .. }: Subject<'_>, source: &Object) -> Intent {
        let meta = &source.metadata;
        let picking = self.claims.iter().map(|claim| (claim, self.picks(claim, &pass.link, key, meta)));
        let (claims, marks): (Vec<_>, Vec<_>) = picking.filter(|(_, marks)| !marks.is_empty()).unzip();
        let marks: BTreeSet<_> = marks.into_iter().flatten().collect();
        if marks.is_empty() {
            return Intent::Unwanted;
        }
        if is_round_trip(pass, lane, key, meta) {
            return Intent::Remove(Cause::Unbound);
        }
        let named = marks.contains(BY_NAME);
        let asked = named || self.is_referenced(&pass.link, key);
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
            Some(_) => Intent::Remove(Cause::Unbound),
            None => {
                let crosses = |name: &String| {
                    claims.iter().any(|claim| claim.keys.is_empty() || claim.keys.contains(name))
                };
                let wanted = Wanted::crossing(&lane.kind, meta, with_keys(source.body.clone(), crosses));
                let record = marks.into_iter().collect::<Vec<_>>().join(",");
                // An immutable source is changed by replacing it.
                Intent::Keep(Wanted { force: true, ..wanted.annotated(markers::CLAIMED_BY, &record) })
            }
        }
    }

    fn referrers<'a>(&'a self, subject: Subject<'a>) -> Referrers<'a> {
        Referrers { pass: subject.pass, claims: &self.claims, namespace: &subject.key.place.namespace }
    }
}

/// Whether a source is itself the copy of the object that its own copy would replace.
fn is_round_trip(pass: &Pass, lane: &Lane, key: &Key, source: &Meta) -> bool {
    let there = lane.marker(&pass.config, &pass.provider_id, &key.place);
    source.copy_marker().is_some_and(|back| {
        let came_from_there = match lane.flow() {
            Flow::Export => pass.link.standing().is_origin_of(source),
            _ => back.provider.is_none() && !back.manifest && Place::from(&back.copy) == source.place(),
        };
        came_from_there && back.consumer == there.consumer && back.source == there.copy
    })
}

/// What tells the readings of one kind of claim in one namespace from the others.
fn reading_name(side: &str, Subject { lane, key, .. }: Subject<'_>) -> String {
    format!("{side} {:?} {} {}", lane.flow(), lane.id.resource, key.place.namespace)
}

#[async_trait]
impl Rule for ClaimRule {
    fn concerns(&self, link: &Link, lane: &Lane, key: &Key, source: &Meta) -> bool {
        !lane.retiring && self.is_picked(link, key, source)
    }

    async fn desire(&self, subject: Subject<'_>) -> Result<Desire, Problem> {
        let Subject { pass, lane, key, source, .. } = subject;
        let closing = self.scope.terms.closing.contains(&key.place.namespace);
        // The other policies do the same with all that is left, so they need not wait for any read.
        let unbound = self.claims.is_empty() || pass.config.deletion_policy != DeletionPolicy::Protect;
        let outside = !self.covered.contains(&key.place.namespace) && !self.is_referenced(&pass.link, key);
        let intent = match source {
            // The copy goes with its namespace.
            _ if closing && lane.flow() == Flow::Import => Intent::Ignore,
            _ if closing => Intent::Remove(Cause::Deleted),
            _ if lane.retiring && unbound => Intent::Remove(Cause::Unbound),
            _ if outside && !lane.retiring && self.may_still_serve(&pass.link, key) => Intent::Spare,
            _ if outside && !lane.retiring && !lane.admits(&key.place.namespace) => Intent::Unwanted,
            Sighting::Unread | Sighting::Glimpse(_) => Intent::Unread,
            Sighting::Whole(object) if !lane.retiring => self.judge(subject, object),
            Sighting::Whole(_) | Sighting::Absent => Intent::Unwanted,
        };
        Ok(Desire { annotation: source.meta().and_then(Meta::deletion_policy), ..intent.into() })
    }

    async fn cause(&self, subject: Subject<'_>, copy: &Meta) -> Result<Option<Cause>, Problem> {
        let Subject { pass, lane, key, source, since } = subject;
        // A cluster that has replaced the one that an import came from may only not have it yet.
        if matches!(source, Sighting::Absent) && pass.replaced_origin(copy).is_none() {
            return Ok(Some(Cause::Unclaimed));
        }
        let still_wanted = lane.retiring.then_some(Cause::Unbound);
        let picked = self.is_picked(&pass.link, key, source.meta().unwrap_or(copy));
        if picked || !referrers::are_all_visible(&pass.link, &self.claims) {
            return Ok(still_wanted);
        }
        if !self.is_record_unchanged(pass, key, copy) && pass.replaced_origin(copy).is_none() {
            return Ok(Some(Cause::Unbound));
        }
        let referrers = self.referrers(subject);
        match &*pass.reading(&reading_name("consumer", subject), since, referrers.in_consumer()).await {
            Err(problem) if problem.may_pass() => Err(problem.clone()),
            Ok(names) if !names.contains(&key.place.name) => {
                Ok(Some(if self.is_record_unchanged(pass, key, copy) {
                    Cause::Unclaimed
                } else {
                    Cause::Unbound
                }))
            }
            Ok(_) | Err(_) => Ok(still_wanted),
        }
    }

    async fn evidence(&self, subject: Subject<'_>, _: Cause) -> Result<Evidence, Problem> {
        let Subject { pass, lane, key, source, since } = subject;
        if self.is_referenced(&pass.link, key)
            && !lane.retiring
            && !pass.config.tears_down(&key.place.namespace)
        {
            return Ok(if matches!(source, Sighting::Absent) { Evidence::Clear } else { Evidence::InUse });
        }
        let inherited = |peer: &Arc<Link>| peer.standing().former_ids.contains(&pass.provider_id);
        let has_heir = lane.flow() == Flow::Import
            && pass.link.peers().iter().any(|peer| inherited(peer) && self.is_referenced(peer, key));
        if has_heir || !referrers::are_all_visible(&pass.link, &self.claims) {
            return Ok(Evidence::InUse);
        }
        let referrers = self.referrers(subject);
        let referred = pass.reading(&reading_name("provider", subject), since, referrers.on_provider()).await;
        Ok(match Result::as_ref(&referred).map_err(Problem::clone)?.get(&key.place.name) {
            Some(true) => Evidence::InUse,
            Some(false) if lane.flow() == Flow::Export || lane.retiring => Evidence::UsedByReleased,
            _ => Evidence::Clear,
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
