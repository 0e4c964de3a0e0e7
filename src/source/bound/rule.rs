//! What becomes of one bound object on one link.

use std::sync::Arc;

use async_trait::async_trait;
use bindery_api::{
    Reason,
    binding::DeletionPolicy,
    markers::{self, Owner},
    status::Flow,
};

use super::{
    BoundSource, Crd, released,
    route::{Peer, Question, Route},
};
use crate::{
    decide::{
        BoundObject, Desired, Intent, Key, Ownership, Reference, SourceState, SourceStatus, TypeId, Verdict,
        Wanted,
        removal::{Cause, Evidence},
    },
    link::{
        Config, Entry, Link, LinkState, Pass, Prepared, ProviderState, Role, Source, Subject, SyncedType,
    },
    object::{Kind, Meta, Object, Place, Problem, Result, problem},
    source::conflict,
};

/// Who has to act on an object.
pub enum Duty {
    /// It has its place on this link, or is to get one.
    Of(Link, Placement),
    /// No link can serve it, so the Binding says why.
    Unserved(BoundObject, Problem),
    None,
}

pub enum Placement {
    /// With a warning, if the object names another provider.
    Settled(Option<Problem>),
    New,
    /// It goes where the objects that it refers to are, and else nowhere.
    ByReference(Problem),
    Waits(Problem),
}

impl BoundSource {
    /// Finds who has to act, and tells the Binding's router if that is nobody, or was until now.
    pub fn duty(&self, config: &Config, synced: &Arc<SyncedType>, key: &Key, object: &Meta) -> Duty {
        let duty = self.find_duty(config, synced, key, object);
        let problem = if let Duty::Unserved(_, problem) = &duty { Some(problem) } else { None };
        self.scope.unrouted.note(synced, key, object, problem);
        duty
    }

    pub fn find_duty(&self, config: &Config, synced: &SyncedType, key: &Key, object: &Meta) -> Duty {
        let (links, resolved, resource) = (config.group.links(), &self.scope.resolved, &key.type_id.resource);
        let peer = |state: &LinkState| Peer {
            provider: state.provider.clone(),
            holds_copy: state.ledger.holds_copy(key),
            vouches: state.ledger.vouches_for(key),
            was_allowed: state.provider.allowed.contains(&key.type_id, &key.place.namespace),
        };
        let peers: Vec<_> = links.iter().map(|link| link.read(peer)).collect();
        let former_owner = self.former_owner(&config.owner, object);
        let covered = !synced.kind.namespaced || resolved.covered.contains(&object.namespace);
        let question = Question {
            resolved,
            owner: &config.owner,
            resource,
            object,
            admitted: !synced.retiring && covered && synced.admits(&object.namespace),
            predates_us: object.age() > self.scope.started.elapsed(),
            abandoned: former_owner.as_ref().is_some_and(|other| other.consumer == config.owner.consumer),
            peers: &peers,
        };
        let unserved = |problem, ours: bool| {
            // `Orphan` frees an object from an owner that is not there to do it.
            let orphaned = self.is_orphaned(synced, object) && (ours || former_owner.is_some());
            let marks =
                BoundObject { orphaned, annotates: ours, unsent: true, ..BoundObject::of(object, None) };
            Duty::Unserved(marks, problem)
        };
        // Any link that works can read the references, which may name an object on another provider.
        let reader = || {
            let may_follow =
                self.references.has_any(resource) && object.annotation(markers::CLUSTER_ID).is_none();
            let works = |it: &Peer| it.provider.is_connected() && it.provider.offers(resource) == Some(true);
            peers.iter().position(works).filter(|_| may_follow)
        };
        let (index, placement) = match question.route() {
            Route::Stays(index) => (index, Placement::Settled(question.placement_changed(index))),
            Route::Goes(index)
                if let Some(problem) = peers.get(index).and_then(|it| held_up(config, &it.provider))
                    && let Some(reader) = reader() =>
            {
                (reader, Placement::ByReference(problem))
            }
            Route::Goes(index) => (index, Placement::New),
            Route::Waits(index, problem) => (index, Placement::Waits(problem)),
            Route::Nowhere(problem)
                if problem.reason == Reason::AmbiguousProvider
                    && let Some(index) = reader() =>
            {
                (index, Placement::ByReference(problem))
            }
            Route::Nowhere(problem) if !synced.retiring => return unserved(problem, true),
            Route::Taken(problem) if !synced.retiring => return unserved(problem, false),
            _ => return Duty::None,
        };
        let Some((link, Peer { provider, .. })) = links.get(index).zip(peers.get(index)) else {
            return Duty::None;
        };
        let is_behind = |entry: &Entry| {
            entry.status.is_some_and(|sent| Some(sent.generation) < object.generation)
                || matches!(&entry.verdict, Verdict::Trouble(problem) if problem.is_outage())
        };
        match provider.failure() {
            Some(problem) if object.deleting() || self.is_orphaned(synced, object) => {
                unserved(problem.clone().about(&provider.name), true)
            }
            Some(_)
                if !synced.retiring
                    && (!matches!(placement, Placement::Settled(_))
                        || link.entry(key, is_behind) == Some(true))
                    && let Some(problem) = held_up(config, provider) =>
            {
                unserved(problem, true)
            }
            _ => Duty::Of(link.clone(), placement),
        }
    }

    /// Whether it is to be let go, whether or not its copy can be reached.
    fn is_orphaned(&self, synced: &SyncedType, object: &Meta) -> bool {
        let policies = [Some(self.scope.resolved.spec.deletion_policy), object.deletion_policy()];
        (object.deleting() || synced.retiring) && policies.contains(&Some(DeletionPolicy::Orphan))
    }

    /// A copy that has no source here, or whose source lives on another provider.
    fn stray(pass: &Pass, synced: &SyncedType) -> Intent {
        let unbinding = synced.retiring || pass.link.provider().role == Role::Leaving;
        Intent::Remove(Cause::Stray { unbinding })
    }

    async fn serve(&self, subject: Subject<'_>, object: &Meta, placement: Placement) -> Intent {
        let Subject { pass, synced, source, .. } = subject;
        let (settled_here, warning) = match &placement {
            Placement::Settled(warning) => (true, warning.clone()),
            Placement::New | Placement::ByReference(_) => (false, None),
            Placement::Waits(problem) => return Intent::Hold(problem.clone()),
        };
        let closing = self.scope.resolved.closing.contains(&object.namespace);
        if object.deleting() || synced.retiring {
            let deleted = object.deleting() || closing;
            return Intent::Remove(if deleted { Cause::Deleted } else { Cause::Unbound });
        }
        if closing {
            return Intent::Hold(problem!(Progressing, "its namespace is being deleted"));
        }
        if let Some(problem) = synced.unserved.as_ref().or(synced.barred.as_ref().filter(|_| !settled_here)) {
            return Intent::Hold(problem.clone());
        }
        let SourceState::Whole(whole) = source else { return Intent::Unread };
        let (mut body, mut references) =
            (whole.body.clone(), self.claimed_by(pass, &synced.id.resource, whole));
        if self.references.has_any(&synced.id.resource) {
            match Box::pin(self.follow_references(subject, object, &placement, &mut body)).await {
                Ok(named) => references.extend(named),
                Err(intent) => return *intent,
            }
        }
        Intent::Keep(Wanted { references, warning, ..Wanted::crossing(&synced.kind, object, body) })
    }

    /// The claimed objects that an object refers to. Only what the inventory has may get a copy.
    pub(super) fn claimed_by(&self, pass: &Pass, resource: &str, object: &Object) -> Vec<Reference> {
        let mut references = self.claims.references(resource, object);
        references.retain(|Reference { key, .. }| {
            pass.link.synced(&key.type_id).is_some_and(|claimed| claimed.reaches(&key.place.namespace))
        });
        references
    }

    /// Who has marked the object, if that is another consumer, or a Binding that no longer exists.
    fn former_owner(&self, us: &Owner, object: &Meta) -> Option<Owner> {
        let other = Owner::parse(object.annotation(markers::BINDING)?).filter(|other| other != us)?;
        (other.consumer != us.consumer || !self.scope.neighbours.exists(&other.binding())).then_some(other)
    }

    /// Where an object that is about to be placed belongs instead, if an unbind has left its copy there.
    async fn earlier_place(&self, subject: Subject<'_>, object: &Meta, is_leaving: bool) -> Option<Intent> {
        let waited = self.scope.configured.elapsed();
        if object.age() <= waited || object.annotation(markers::CLUSTER_ID).is_some() {
            return None;
        }
        let found = released::find(subject, object, is_leaving, waited).await.transpose()?;
        Some(found.map_or_else(Intent::Hold, Intent::PlaceOn))
    }
}

/// What a provider's failure means for an object. Its own words vary, and each new one would be a write to every object.
fn held_up(config: &Config, provider: &ProviderState) -> Option<Problem> {
    let (reason, name, binding) = (provider.failure()?.reason, &provider.name, config.owner.binding());
    Some(Problem::new(
        reason,
        format!("it waits to be sent to provider {name}; Binding {binding} says what is wrong"),
    ))
}

#[async_trait]
impl Source for BoundSource {
    fn has(&self, id: &TypeId) -> bool {
        id.flow == Flow::Bound
    }

    async fn prepare(&self, pass: &Pass, prepared: &mut Prepared) {
        self.add_types(pass, prepared).await;
    }

    fn concerns(&self, link: &Link, config: &Config, of: &Arc<SyncedType>, key: &Key, source: &Meta) -> bool {
        matches!(self.duty(config, of, key, source), Duty::Of(target, _) if target == *link)
    }

    async fn desired(&self, subject: Subject<'_>) -> Result<Desired> {
        let Subject { pass, synced, key, source, .. } = subject;
        let Some(object) = source.meta() else {
            let tombstone = pass.link.entry(key, |entry| entry.tombstone.clone()).flatten();
            return Ok(match (source, tombstone) {
                (SourceState::Absent, Some(last)) => {
                    Desired { annotation: last.annotation, ..Intent::Remove(Cause::Deleted).into() }
                }
                (SourceState::Absent, None) => Self::stray(pass, synced).into(),
                _ => Intent::Unread.into(),
            });
        };
        let placement = match self.duty(&pass.config, synced, key, object) {
            Duty::Of(link, placement) if link == pass.link => placement,
            // This pass began before the provider went down. The copy is still that object's.
            Duty::Unserved(..) if pass.link.provider().failure().is_some() => return Ok(Intent::Spare.into()),
            _ if pass.link.read(|state| state.ledger.holds_copy(key)) => {
                return Ok(Self::stray(pass, synced).into());
            }
            _ => return Ok(Intent::Ignore.into()),
        };
        let status = if let SourceState::Whole(whole) = source {
            synced.status.map(|place| SourceStatus::of(whole, place))
        } else {
            None
        };
        let bound = BoundObject {
            orphaned: self.is_orphaned(synced, object),
            placed: object.has_finalizer(markers::SYNC_FINALIZER)
                && object.label(markers::PLACED_ON) == Some(&pass.provider_id)
                && object.annotation(markers::BINDING) == Some(&pass.config.owner.to_string()),
            unsent: matches!(placement, Placement::ByReference(_)),
            ..BoundObject::of(object, status)
        };
        let is_new = matches!(placement, Placement::New | Placement::ByReference(_));
        let mut intent = self.serve(subject, object, placement).await;
        // Where it goes depends on its body, so that is read before it is placed.
        if is_new && matches!(intent, Intent::Unread) && self.references.has_any(&synced.id.resource) {
            return Ok(intent.into());
        }
        if is_new && matches!(intent, Intent::Unread | Intent::Keep(_) | Intent::PlaceOn(_)) {
            let is_leaving = matches!(intent, Intent::PlaceOn(_));
            intent = Box::pin(self.earlier_place(subject, object, is_leaving)).await.unwrap_or(intent);
        }
        Ok(Desired { intent, bound: Some(bound), annotation: object.deletion_policy() })
    }

    fn conflict(&self, config: &Config, ownership: &Ownership) -> Option<Verdict> {
        conflict::on_provider(config, ownership)
    }

    async fn evidence(&self, subject: Subject<'_>, cause: Cause) -> Result<Evidence> {
        let Subject { pass, synced, source, since, .. } = subject;
        // Whoever turns a resource into a mirrored one wants to see the provider's objects, and not to lose them.
        if cause != Cause::Deleted && self.scope.resolved.spec.mirror(&synced.id.resource).is_some() {
            return Ok(Evidence::Irreplaceable);
        }
        if let Cause::Stray { unbinding } = cause {
            // An object that `Orphan` let go during an outage looks just the same.
            let vanished = matches!(source, SourceState::Absent) && !pass.link.provider().unreached_orphans;
            if !vanished || !unbinding && pass.sweep.is_none() {
                return Ok(Evidence::Unexplained);
            }
        }
        // Deleting a CRD deletes its objects, and that must not cost their copies.
        let (kind, crd) = (Kind::of::<Crd>(), Place::global(&synced.id.resource));
        let crd = pass.reading(&crd.name, since, pass.config.home.get_meta(&kind, &crd)).await;
        let stands = Result::clone(&crd)?.is_some_and(|crd| !crd.deleting());
        Ok(if stands { Evidence::Clear } else { Evidence::Unexplained })
    }
}
