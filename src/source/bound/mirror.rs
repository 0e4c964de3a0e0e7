//! Mirrors: objects of a provider that come down, with their status, and are read-only in the consumer.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use bindery_api::{
    BindingSpec,
    binding::Mirror,
    markers::{CLAIMED_BY, DELETION_POLICY, OWNED_BY, OWNER, short_hash},
    status::Flow,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::SelectorExt;
use serde_json::json;

use super::BoundSource;
use crate::{
    decide::{
        Desired, Intent, Key, Ownership, Reference, SourceState, Sources, StatusDigest, TypeId, Verdict,
        Wanted,
        order::Stage,
        removal::{Cause, Evidence},
    },
    link::{Config, Event, Extent, Group, Link, Pass, Prepared, Role, Source, Subject, SyncedType},
    object::{Kind, Meta, Object, Place, Result, problem},
    source::{conflict::conflict, selector},
};

/// Of one resource, from one provider, which could otherwise fill the consumer and our memory.
const MOST: usize = 10_000;
const MOST_OWNERS: usize = 16;
/// In the record on a mirror, before the resources of its owners.
const CHILD: &str = "children";

/// The way from a child to a bound object.
#[derive(Clone, Default)]
struct Descent {
    /// The child's own owner, as `<kind>/<name>`.
    parent: Option<String>,
    /// Of each owner on the way.
    resources: BTreeSet<String>,
}

impl Descent {
    fn through(&self, synced: &SyncedType, name: &str) -> Self {
        let mut longer = self.clone();
        longer.parent.get_or_insert_with(|| format!("{}/{name}", synced.kind.name));
        longer.resources.insert(synced.id.resource.clone());
        longer
    }

    fn mark(&self) -> String {
        self.resources.iter().fold(CHILD.to_owned(), |mark, resource| mark + ":" + resource)
    }
}

pub struct Mirrors(pub Arc<BoundSource>);

/// The type that `bound` would be if its objects came down.
pub(super) fn synced_type(group: &Group, bound: SyncedType) -> SyncedType {
    let id = Arc::new(TypeId::new(Flow::Mirror, &bound.kind, Sources::OnProvider));
    let SyncedType { id, namespaces, .. } = group.synced_type(id, bound.kind.clone(), bound.admitted.clone());
    SyncedType { id, namespaces, stage: Stage::Mirrors, ..bound }
}

fn selector_mark(mirror: &Mirror) -> Option<String> {
    mirror.selector.as_ref().map(|labels| format!("selector:{}", short_hash(json!(labels).to_string(), 10)))
}

fn is_of(owner: &OwnerReference, group: &str, kind: &str) -> bool {
    owner.kind == kind && owner.api_version.split_once('/').is_some_and(|(own, _)| own == group)
}

impl Mirrors {
    pub fn validate(spec: &BindingSpec) -> Result<()> {
        let mut selectors = spec.resources.iter().filter_map(|it| it.mirror.as_ref()?.selector.as_ref());
        selectors.try_for_each(|labels| selector("mirror.selector", labels).map(drop))
    }

    fn mirror(&self, synced: &SyncedType) -> Option<&Mirror> {
        self.0.scope.resolved.spec.mirror(&synced.id.resource).filter(|_| !synced.retiring)
    }

    /// Where several namespaces share one of the provider's, a label cannot say whose an object is.
    fn may_select(&self, synced: &SyncedType) -> bool {
        let spec = &self.0.scope.resolved.spec;
        !synced.kind.namespaced
            || spec.namespace_selector.is_none()
            || spec.mapping.namespace.contains("{namespace}")
    }

    fn selects(&self, synced: &SyncedType, key: &Key, object: &Meta) -> bool {
        let labels = self.mirror(synced).and_then(|mirror| mirror.selector.as_ref());
        self.may_select(synced)
            && synced.admits(&key.place.namespace)
            && labels.is_some_and(|labels| selector("", labels).is_ok_and(|it| it.matches(&object.labels)))
    }

    fn has_children(&self, synced: &SyncedType) -> bool {
        synced.id.flow == Flow::Mirror && self.mirror(synced).is_some_and(|mirror| mirror.children)
    }

    /// Whether a type is bound, or is mirrored as children itself.
    fn may_own(&self, synced: &SyncedType) -> bool {
        self.has_children(synced) || synced.id.placed && !synced.retiring
    }

    fn type_of(&self, link: &Link, owner: &OwnerReference) -> Option<Arc<SyncedType>> {
        link.types()
            .into_iter()
            .find(|synced| is_of(owner, &synced.kind.group, &synced.kind.name) && self.may_own(synced))
    }

    /// The bound object in the key's namespace that its owners lead to, and how. The provider
    /// writes owner references, so each step is checked by its UID, and none leaves the object's namespace.
    async fn owner(
        &self,
        Subject { pass, key, .. }: Subject<'_>,
        object: &Meta,
    ) -> Result<Option<(Descent, Key)>> {
        let mut pending: Vec<_> =
            object.owner_references.iter().rev().map(|it| (it.clone(), Descent::default())).collect();
        for _ in 0..MOST_OWNERS {
            let Some((owner, way)) = pending.pop() else { break };
            let Some(synced) = self.type_of(&pass.link, &owner) else {
                let bound = pass.config.group.inventory_of(Flow::Bound);
                let is_unseen = |kind: &Kind| {
                    pass.link.types().iter().all(|synced| !synced.kind.is(&kind.group, &kind.name))
                };
                if bound
                    .iter()
                    .any(|entry| is_of(&owner, &entry.group, &entry.kind) && is_unseen(&entry.into()))
                {
                    return Err(problem!(Progressing, "the resource of its owner cannot be synced just now"));
                }
                continue;
            };
            let near = synced.id.key(Place::new(&key.place.namespace, &owner.name));
            let is_copy = |copy: &crate::decide::Facts| copy.is_ours() && *copy.version.uid == owner.uid;
            if synced.id.placed
                && pass.link.entry(&near, |entry| entry.copy.as_ref().is_some_and(is_copy)) == Some(true)
            {
                return Ok(Some((way.through(&synced, &owner.name), near)));
            }
            if synced.kind.namespaced && object.namespace.is_empty() {
                continue;
            }
            let far = Place::new(if synced.kind.namespaced { &object.namespace } else { "" }, &owner.name);
            let Some(found) =
                pass.provider.get_meta(&synced.kind, &far).await?.filter(|it| it.uid == owner.uid)
            else {
                continue;
            };
            if !synced.id.placed {
                pending.extend(
                    found
                        .owner_references
                        .into_iter()
                        .take(MOST_OWNERS)
                        .map(|it| (it, way.through(&synced, &owner.name))),
                );
            } else if let Some(Key { place, .. }) = pass.reader.key_of_copy(&synced, &found)
                && found.label(OWNER) == Some(&pass.config.label)
                && (place.namespace == key.place.namespace
                    || place.namespace.is_empty() && key.place.namespace == pass.config.owner.namespace)
            {
                return Ok(Some((way.through(&synced, &place.name), synced.id.key(place))));
            }
        }
        Ok(None)
    }

    async fn judge(
        &self,
        subject @ Subject { pass, synced, key, .. }: Subject<'_>,
        mirror: &Mirror,
        source: &Object,
    ) -> Result<Intent> {
        let meta = &source.metadata;
        let owner = if mirror.children { self.owner(subject, meta).await? } else { None };
        let selected = selector_mark(mirror).filter(|_| self.selects(synced, key, meta));
        let record: Vec<_> = owner.iter().map(|(way, _)| way.mark()).chain(selected).collect();
        if record.is_empty() {
            return Ok(Intent::Unwanted);
        }
        if pass
            .link
            .read(|state| !state.ledger.holds_copy(key) && state.ledger.has_more_than(MOST, &synced.id))
        {
            return Ok(Intent::Hold(problem!(
                Rejected,
                "the provider has more than {MOST} objects to mirror; narrow the mirror"
            )));
        }
        let mut near = Object {
            metadata: Meta { namespace: key.place.namespace.clone(), ..meta.clone() },
            body: source.body.clone(),
        };
        // Operators copy annotations to children. It was meant for the owner, and would keep the mirror for ever.
        near.metadata.annotations.remove(DELETION_POLICY);
        let mut wanted = Wanted::crossing(&synced.kind, &near.metadata, source.body.clone())
            .annotated(CLAIMED_BY, &record.join(","));
        let mut references = self.0.claimed_by(pass, &synced.id.resource, &near);
        if let Some((way, key)) = owner {
            wanted = wanted.annotated(OWNED_BY, &way.parent.unwrap_or_default());
            references.push(Reference { key, claim: Reference::BY_OBJECT });
        }
        let status = synced.status.map(|place| StatusDigest::of(source, place));
        // An original that was created anew may differ in what is immutable.
        Ok(Intent::Keep(Wanted { force: true, status, references, ..wanted }))
    }
}

#[async_trait]
impl Source for Mirrors {
    fn has(&self, id: &TypeId) -> bool {
        id.flow == Flow::Mirror
    }

    /// The types that are mirrored have come with their schemas. This adds those that no longer are.
    async fn prepare(&self, pass: &Pass, prepared: &mut Prepared) {
        let (scope, group) = (&self.0.scope, &pass.config.group);
        for synced in prepared.types.iter().filter(|synced| synced.id.flow == Flow::Mirror) {
            if self.mirror(synced).is_some_and(|mirror| mirror.selector.is_some()) && !self.may_select(synced)
            {
                let why = problem!(
                    InvalidSelector,
                    "mirror.selector needs {{namespace}} in mapping.namespace, or no namespaceSelector; use children"
                );
                prepared.type_problems.push(crate::link::TypeProblem::sync(&synced.id.resource, why));
            }
        }
        for entry in group.inventory_of(Flow::Mirror) {
            if scope.resolved.unbinding || scope.resolved.spec.mirror(&entry.resource()).is_none() {
                let bound = SyncedType {
                    kind: Kind::from(&entry),
                    admitted: BTreeSet::new(),
                    retiring: true,
                    ..SyncedType::default()
                };
                scope.add(synced_type(group, bound), prepared);
            }
        }
    }

    fn concerns(&self, link: &Link, _: &Config, synced: &Arc<SyncedType>, key: &Key, source: &Meta) -> bool {
        let may_be_ours = |owner: &OwnerReference| {
            self.type_of(link, owner).is_some_and(|of| {
                let near = of.id.key(Place::new(&key.place.namespace, &owner.name));
                !of.id.placed || !of.kind.namespaced || link.entry(&near, |_| ()).is_some()
            })
        };
        let is_child =
            self.has_children(synced) && source.owner_references.iter().take(MOST_OWNERS).any(may_be_ours);
        (is_child || self.selects(synced, key, source))
            && !link.read(|state| state.ledger.has_more_than(MOST, &synced.id))
    }

    async fn desired(
        &self,
        subject @ Subject { pass, synced, key, source, .. }: Subject<'_>,
    ) -> Result<Desired> {
        let mirror = self.mirror(synced).filter(|_| pass.link.provider().role != Role::Leaving);
        Ok(match (mirror, source) {
            // The mirror goes with its namespace.
            _ if self.0.scope.resolved.closing.contains(&key.place.namespace) => Intent::Ignore,
            (None, _) => Intent::Remove(Cause::Unbound),
            (_, SourceState::Unread | SourceState::Metadata(_)) => Intent::Unread,
            (_, SourceState::Absent) => Intent::Remove(Cause::Unclaimed),
            (Some(mirror), SourceState::Whole(source)) => {
                Box::pin(self.judge(subject, mirror, source)).await?
            }
        }
        .into())
    }

    /// Its children are as they were, so no watch shows them.
    fn taken_over(&self, link: &Link, owner: &SyncedType) {
        for synced in link.types().iter().filter(|it| owner.id.placed && self.has_children(it)) {
            link.send(Event::Check(Extent::resource(&synced.id.resource)));
        }
    }

    /// If two providers or Bindings mirror one name, the first keeps it.
    fn conflict(&self, _: &Config, ownership: &Ownership) -> Option<Verdict> {
        Some(match ownership {
            Ownership::Rival { .. } => Verdict::Spared,
            Ownership::Foreign(what) => conflict(what, "delete it to have the provider's"),
            _ => conflict("is a local one, which is never replaced", "delete it to have the provider's"),
        })
    }

    /// If the spec still has all that picked the mirror, it is the original that has changed.
    async fn cause(
        &self,
        Subject { pass, synced, key, .. }: Subject<'_>,
        copy: &Meta,
    ) -> Result<Option<Cause>> {
        let types = pass.link.types();
        let still_owns =
            |resource: &str| types.iter().any(|it| it.id.resource == resource && self.may_own(it));
        let is_current = |mark: &str| match mark.split_once(':') {
            Some((CHILD, owners)) => self.has_children(synced) && owners.split(':').all(still_owns),
            _ => {
                synced.admits(&key.place.namespace)
                    && self.mirror(synced).and_then(selector_mark).as_deref() == Some(mark)
            }
        };
        let unchanged = copy.annotation(CLAIMED_BY).is_some_and(|record| record.split(',').all(is_current));
        Ok(Some(if unchanged { Cause::Unclaimed } else { Cause::Unbound }))
    }

    async fn evidence(&self, _: Subject<'_>, _: Cause) -> Result<Evidence> {
        Ok(Evidence::Clear)
    }
}
