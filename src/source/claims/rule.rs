//! What becomes of one claimed object on one link.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use bindery_api::{binding::DeletionPolicy, markers, markers::ADOPT, status::Flow};
use kube::core::SelectorExt;

use super::{
    guard,
    picks::{BY_NAME, Claim, ReferencePath},
    referrers::{self, Referrers},
};
use crate::{
    decide::{
        Desired, Intent, Key, Ownership, SourceState, TypeId, Verdict, Wanted,
        order::Stage,
        removal::{Cause, Evidence},
    },
    link::{Config, Link, LinkState, Pass, Prepared, Role, Source, Subject, SyncedType},
    object::{Body, Kind, Meta, Object, Place, Problem, Result, problem},
    source::{Scope, conflict},
};

/// The claims of one kind in one direction.
pub struct ClaimSource {
    pub scope: Arc<Scope>,
    pub id: Arc<TypeId>,
    pub kind: Kind,
    pub claims: Vec<Claim>,
}

impl ClaimSource {
    /// The ways in which a claim picks an object with these labels, as the record on its copy has them.
    fn picks(claim: &Claim, link: &Link, synced: &SyncedType, key: &Key, object: &Meta) -> Vec<String> {
        let covered = synced.covered.contains(&key.place.namespace);
        let named = (covered && claim.names.contains(&key.place.name)).then(|| BY_NAME.to_owned());
        let selected =
            claim.selector.iter().filter(|(selector, _)| covered && selector.matches(&object.labels));
        let referenced =
            claim.paths.iter().filter(|path| link.read(|state| state.ledger.is_referenced(key, path.id)));
        let selected = selected.map(|(_, mark)| mark.clone());
        named.into_iter().chain(selected).chain(referenced.map(ReferencePath::mark)).collect()
    }

    fn is_picked(&self, link: &Link, synced: &SyncedType, key: &Key, object: &Meta) -> bool {
        self.claims.iter().any(|claim| !Self::picks(claim, link, synced, key, object).is_empty())
    }

    fn is_referenced(&self, link: &Link, key: &Key) -> bool {
        let mut paths = self.claims.iter().flat_map(|claim| &claim.paths);
        paths.any(|path| link.read(|state| state.ledger.is_referenced(key, path.id)))
    }

    /// Whether a copy outside the covered namespaces must stay: the spec wants it where the Binding may no
    /// longer look, or its namespace has stopped matching and still has placed objects.
    fn may_still_serve(&self, link: &Link, key: &Key) -> bool {
        let (resolved, namespace) = (&self.scope.resolved, &key.place.namespace);
        let denied = resolved.spec.namespace_selector.is_some() && !resolved.privileged;
        let picks = |claim: &Claim| claim.names.contains(&key.place.name) || claim.selector.is_some();
        let has_objects = |state: &LinkState| {
            let mut placed = state.ledger.entries().filter(|(key, _)| key.type_id.placed);
            !state.provider.copies_listed || placed.any(|(key, _)| key.place.namespace == *namespace)
        };
        self.claims.iter().any(picks)
            && (denied || resolved.covered.contains(namespace) || link.read(has_objects))
    }

    /// Whether the spec still has all that picked a copy, by the record on it. So if nothing picks it now, it is
    /// the objects that have changed. A name never stops picking by itself.
    fn is_record_unchanged(&self, Subject { pass, synced, key, .. }: Subject<'_>, copy: &Meta) -> bool {
        let types = pass.link.types();
        let is_bound = |path: &&ReferencePath| {
            let mut bound = types.iter().filter(|synced| synced.id.may_refer());
            bound.any(|it| it.id.resource == path.resource && (!it.retiring || pass.config.unbinding))
        };
        let selectors = self.claims.iter().filter_map(|claim| Some(claim.selector.as_ref()?.1.clone()));
        let selectors = selectors.filter(|_| synced.covered.contains(&key.place.namespace));
        let paths =
            self.claims.iter().flat_map(|claim| &claim.paths).filter(is_bound).map(ReferencePath::mark);
        let current: BTreeSet<_> = selectors.chain(paths).collect();
        copy.annotation(markers::CLAIMED_BY)
            .is_some_and(|record| record.split(',').all(|mark| current.contains(mark)))
    }

    fn judge(&self, Subject { pass, synced, key, .. }: Subject<'_>, source: &Object) -> Intent {
        let meta = &source.metadata;
        let picking =
            self.claims.iter().map(|claim| (claim, Self::picks(claim, &pass.link, synced, key, meta)));
        let (claims, marks): (Vec<_>, Vec<_>) = picking.filter(|(_, marks)| !marks.is_empty()).unzip();
        let marks: BTreeSet<_> = marks.into_iter().flatten().collect();
        if marks.is_empty() {
            return Intent::Unwanted;
        }
        if is_round_trip(pass, synced, key, meta) {
            return Intent::Remove(Cause::Unbound);
        }
        let named = marks.contains(BY_NAME);
        let asked = named || self.is_referenced(&pass.link, key);
        let importer = guard::import_marker(meta)
            .filter(|_| synced.id.flow == Flow::Export && meta.label(markers::OWNER).is_some());
        if let Some(importer) =
            importer.filter(|importer| asked || importer.binding != pass.config.owner.binding())
        {
            return Intent::Clash(crate::object::tidy(&importer.binding, 320));
        }
        match guard::forbidden(synced.id.flow, &synced.kind, source, named, &*self.scope.neighbours) {
            Some(what) if asked => Intent::Hold(problem!(
                ClaimRefused,
                "it is never synced, since it is {what}; claim something else"
            )),
            Some(_) => Intent::Remove(Cause::Unbound),
            None => {
                let crosses = |name: &String| {
                    claims.iter().any(|claim| claim.keys.is_empty() || claim.keys.contains(name))
                };
                let wanted = Wanted::crossing(&synced.kind, meta, with_keys(source.body.clone(), crosses));
                let record = marks.into_iter().collect::<Vec<_>>().join(",");
                // An immutable source is changed by replacing it.
                Intent::Keep(Wanted { force: true, ..wanted.annotated(markers::CLAIMED_BY, &record) })
            }
        }
    }

    async fn refuse_import(&self, subject: Subject<'_>, source: &Meta) -> Result<Option<Problem>> {
        let Subject { pass, synced, key, .. } = subject;
        if self.id.flow != Flow::Import {
            return Ok(None);
        }
        let is_for_all = |claim: &Claim| {
            let picks = Self::picks(claim, &pass.link, synced, key, source);
            picks.iter().any(|mark| claim.paths.iter().all(|path| path.mark() != *mark))
        };
        if guard::is_anothers(subject, source, |other| self.is_referenced(&pass.link, other))
            && !self.claims.iter().any(is_for_all)
        {
            return Ok(Some(problem!(
                ClaimRefused,
                "another namespace that maps to {} uses it; choose another name, or share it through a claim's names",
                source.namespace
            )));
        }
        let is_kubeconfig = guard::would_replace_kubeconfig(subject, &*self.scope.neighbours).await?;
        Ok(is_kubeconfig.then(|| {
            problem!(ClaimRefused, "it would overwrite a Binding's kubeconfig; choose another name")
        }))
    }

    fn referrers<'a>(&'a self, subject: Subject<'a>) -> Referrers<'a> {
        Referrers { pass: subject.pass, claims: &self.claims, namespace: &subject.key.place.namespace }
    }
}

/// Whether a source is itself the copy of the object that its own copy would replace.
fn is_round_trip(pass: &Pass, synced: &SyncedType, key: &Key, source: &Meta) -> bool {
    let there = pass.reader.marker(synced, &key.place);
    source.copy_marker().is_some_and(|back| {
        let came_from_there = match synced.id.flow {
            Flow::Export => pass.link.provider().is_origin_of(source),
            _ => back.provider.is_none() && !back.manifest && Place::from(&back.copy) == source.place(),
        };
        came_from_there && back.consumer == there.consumer && back.source == there.copy
    })
}

/// What tells the readings of one kind of claim in one namespace from the others.
fn reading_name(side: &str, Subject { synced, key, .. }: Subject<'_>) -> String {
    format!("{side} {:?} {} {}", synced.id.flow, synced.id.resource, key.place.namespace)
}

#[async_trait]
impl Source for ClaimSource {
    fn has(&self, id: &TypeId) -> bool {
        *id == *self.id
    }

    async fn prepare(&self, pass: &Pass, prepared: &mut Prepared) {
        let (Self { scope, id, kind, claims }, group) = (self, &pass.config.group);
        let retiring =
            scope.resolved.unbinding || pass.link.provider().role == Role::Leaving || claims.is_empty();
        if retiring && group.inventory_of(id.flow).iter().all(|entry| entry.resource() != id.resource) {
            return;
        }
        let (earlier, mut covered) = (prepared.unchanged(id), BTreeSet::new());
        if !retiring && claims.iter().any(Claim::stands_alone) {
            covered =
                scope.listable(pass, kind, earlier.as_ref().map(|earlier| &earlier.covered), prepared).await;
        }
        let mut admitted = covered.clone();
        for referring in prepared.types.iter().filter(|synced| synced.id.may_refer() && !retiring) {
            if claims.iter().any(|claim| claim.reads(&referring.id.resource)) {
                admitted.extend(referring.admitted.iter().cloned());
                admitted.extend((!referring.kind.namespaced).then(|| scope.resolved.namespace.clone()));
            }
        }
        let sparse = claims.iter().any(|claim| claim.selector.is_some() || !claim.paths.is_empty());
        let names = claims.iter().filter(|_| !sparse).flat_map(|claim| claim.names.iter().cloned()).collect();
        let synced = group.synced_type(id.clone(), kind.clone(), admitted);
        scope.add(
            SyncedType { stage: Stage::ClaimedObjects, covered, retiring, sparse, names, ..synced },
            prepared,
        );
    }

    fn conflict(&self, config: &Config, ownership: &Ownership) -> Option<Verdict> {
        let adopt = format!("annotate that object {ADOPT}=true to let the import take it over, or delete it");
        match (ownership, self.id.flow) {
            (Ownership::Rival { binding, .. }, _) => Some(Verdict::Clash(binding.clone())),
            (Ownership::Foreign(what), Flow::Import) => Some(conflict::conflict(what, &adopt)),
            (_, Flow::Import) => Some(conflict::conflict("is a local one", &adopt)),
            _ => conflict::on_provider(config, ownership),
        }
    }

    fn concerns(&self, link: &Link, _: &Config, synced: &Arc<SyncedType>, key: &Key, source: &Meta) -> bool {
        !synced.retiring && self.is_picked(link, synced, key, source)
    }

    async fn desired(&self, subject: Subject<'_>) -> Result<Desired> {
        let Subject { pass, synced, key, source, .. } = subject;
        let closing = self.scope.resolved.closing.contains(&key.place.namespace);
        // The other policies do the same with all that is left, so they need not wait for any read.
        let unbound = self.claims.is_empty() || pass.config.deletion_policy != DeletionPolicy::Protect;
        let outside = !synced.covered.contains(&key.place.namespace) && !self.is_referenced(&pass.link, key);
        let intent = match source {
            // The copy goes with its namespace.
            _ if closing && synced.id.flow == Flow::Import => Intent::Ignore,
            _ if closing => Intent::Remove(Cause::Deleted),
            _ if synced.retiring && unbound => Intent::Remove(Cause::Unbound),
            _ if outside && !synced.retiring && self.may_still_serve(&pass.link, key) => Intent::Spare,
            _ if outside && !synced.retiring && !synced.admits(&key.place.namespace) => Intent::Unwanted,
            SourceState::Unread | SourceState::Metadata(_) => Intent::Unread,
            SourceState::Whole(object) if !synced.retiring => match self.judge(subject, object) {
                Intent::Keep(_) if let Some(why) = self.refuse_import(subject, &object.metadata).await? => {
                    Intent::Hold(why)
                }
                intent => intent,
            },
            SourceState::Whole(_) | SourceState::Absent => Intent::Unwanted,
        };
        Ok(Desired { annotation: source.meta().and_then(Meta::deletion_policy), ..intent.into() })
    }

    async fn cause(&self, subject: Subject<'_>, copy: &Meta) -> Result<Option<Cause>> {
        let Subject { pass, synced, key, source, since } = subject;
        let (still_wanted, is_inherited) =
            (synced.retiring.then_some(Cause::Unbound), pass.reader.replaced_origin(copy).is_some());
        // A cluster that has replaced the one that an import came from may only not have it yet, and this may be the last copy.
        if matches!(source, SourceState::Absent) {
            return Ok(if is_inherited { still_wanted } else { Some(Cause::Unclaimed) });
        }
        let picked = self.is_picked(&pass.link, synced, key, source.meta().unwrap_or(copy));
        if picked || !referrers::are_all_visible(pass, &self.claims) {
            return Ok(still_wanted);
        }
        // What referred to an import from a lost cluster may only have lost its status.
        let unchanged = !is_inherited && self.is_record_unchanged(subject, copy);
        if !unchanged && !is_inherited {
            return Ok(Some(Cause::Unbound));
        }
        let referrers = self.referrers(subject);
        match &*pass.reading(&reading_name("consumer", subject), since, referrers.in_consumer()).await {
            Err(problem) if problem.may_pass() => Err(problem.clone()),
            Ok(names) if !names.contains(&key.place.name) => {
                Ok(Some(if unchanged { Cause::Unclaimed } else { Cause::Unbound }))
            }
            Ok(_) | Err(_) => Ok(still_wanted),
        }
    }

    async fn evidence(&self, subject: Subject<'_>, _: Cause) -> Result<Evidence> {
        let Subject { pass, synced, key, source, since } = subject;
        let serves = !synced.retiring && !pass.config.tears_down(&key.place.namespace);
        if serves && self.is_referenced(&pass.link, key) {
            let is_needed = synced.id.flow == Flow::Export
                && pass.link.read(|state| state.ledger.has_orphan_referrer(key));
            return Ok(match source {
                // A teardown may delete the Secret just before an object that is annotated to stay.
                SourceState::Absent if is_needed => Evidence::UsedByReleased,
                SourceState::Absent => Evidence::Clear,
                _ => Evidence::InUse,
            });
        }
        let inherited = |peer: &Link| peer.provider().former_ids.contains(&pass.provider_id);
        let has_heir = synced.id.flow == Flow::Import
            && pass.config.group.links().iter().any(|peer| inherited(peer) && self.is_referenced(peer, key));
        if has_heir || !referrers::are_all_visible(pass, &self.claims) {
            return Ok(Evidence::InUse);
        }
        let referrers = self.referrers(subject);
        let referred = pass.reading(&reading_name("provider", subject), since, referrers.on_provider()).await;
        Ok(match Result::as_ref(&referred).map_err(Problem::clone)?.get(&key.place.name) {
            Some(true) => Evidence::InUse,
            Some(false) if synced.id.flow == Flow::Export || synced.retiring => Evidence::UsedByReleased,
            _ => Evidence::Clear,
        })
    }
}

/// A Secret or ConfigMap with only some of its keys.
fn with_keys(mut body: Body, crosses: impl Fn(&String) -> bool) -> Body {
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
