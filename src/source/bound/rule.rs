//! What becomes of one bound object on one link.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use bindery_api::{
    Reason,
    binding::DeletionPolicy,
    markers::{self, Owner},
};
use tokio::time::Instant;

use super::{
    Crd, Fit,
    route::{Peer, Question, Route},
};
use crate::{
    cluster::{Kind, Meta, Place, Problem},
    engine::{Desire, Intent, Key, Lane, Link, Origin, Pass, Removal, Rule, Sighting, Wanted},
    source::{Claims, Scope},
};

/// How long, after a start, a provider that has not answered yet holds up objects that have no place.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct BoundRule {
    pub scope: Arc<Scope>,
    pub claims: Arc<Result<Claims, Problem>>,
    pub fit: Fit,
}

/// A route, as one link sees it.
enum Duty {
    /// The object has its place on this link, or is to get one.
    Serve {
        settled_here: bool,
        warning: Option<Problem>,
    },
    /// This link says what stands in the object's way. It writes to the object only if `ours`.
    Explain {
        problem: Problem,
        ours: bool,
    },
    /// The object has no place yet, and that link may not have noticed.
    HandOver(Arc<Link>),
    None,
}

impl BoundRule {
    fn duty(&self, link: &Link, lane: &Lane, key: &Key, object: &Meta) -> Duty {
        let (links, config) = (link.peers(), link.config());
        let peers: Vec<_> = links
            .iter()
            .map(|peer| Peer {
                standing: peer.standing(),
                holds_copy: peer.holds_copy(key),
                vouches: peer.vouches_for(key),
            })
            .collect();
        let question = Question {
            terms: &self.scope.terms,
            owner: &config.owner,
            resource: &key.lane.resource,
            object,
            admitted: !lane.retiring && lane.admits(&object.namespace),
            predates_us: object.age() > self.scope.started.elapsed(),
            patient: self.scope.started.elapsed() < PATIENCE,
            peers: &peers,
        };
        let route = question.route();
        let index = match route {
            Route::Stays(index) | Route::Goes(index) | Route::Waits(index) => index,
            _ if lane.retiring || !link.tends_unrouted() => return Duty::None,
            Route::Nowhere(problem) => return Duty::Explain { problem, ours: true },
            Route::Taken(problem) => return Duty::Explain { problem, ours: false },
            Route::NotOurs => return Duty::None,
        };
        let Some(target) = links.get(index) else { return Duty::None };
        let settled_here = matches!(route, Route::Stays(_));
        if std::ptr::eq(Arc::as_ptr(target), link) {
            let waits = Problem::new(
                Reason::Progressing,
                "it waits until the other providers are known to have no copy of it",
            );
            return match route {
                Route::Waits(_) => Duty::Explain { problem: waits, ours: true },
                _ => Duty::Serve { settled_here, warning: question.placement_changed(index) },
            };
        }
        let standing = target.standing();
        match standing.failure() {
            _ if link.has_provider => Duty::None,
            Some(problem) if object.deleting() || lane.retiring && self.is_orphaned(object) => {
                Duty::Explain { problem: problem.clone().about(&standing.name), ours: true }
            }
            None if !object.has_finalizer(markers::SYNC_FINALIZER) || !target.holds_copy(key) => {
                Duty::HandOver(target.clone())
            }
            _ => Duty::None,
        }
    }

    fn is_orphaned(&self, object: &Meta) -> bool {
        self.scope.terms.spec.deletion_policy == DeletionPolicy::Orphan
            || object.deletion_policy() == Some(DeletionPolicy::Orphan)
    }

    /// The source has vanished without our finalizer.
    fn stray_removal(&self, pass: &Pass, lane: &Lane) -> Removal {
        let deletes =
            self.scope.unbind_removal() == Removal::Delete && !pass.link.standing().unreached_orphans;
        match (deletes, lane.retiring) {
            (true, true) => Removal::Delete,
            (true, false) if pass.is_sweep() => Removal::Delete,
            (false, true) => Removal::Release,
            (_, false) => Removal::Report,
        }
    }

    fn serve(
        &self,
        pass: &Pass,
        lane: &Lane,
        source: &Sighting,
        object: &Meta,
        settled_here: bool,
        warning: Option<Problem>,
    ) -> Intent {
        let closing = self.scope.terms.closing.contains(&object.namespace);
        if object.deleting() || lane.retiring {
            let deleted = object.deleting() || closing;
            let removal = if deleted { Removal::Delete } else { self.scope.unbind_removal() };
            return Intent::Remove(if self.is_orphaned(object) { Removal::Release } else { removal });
        }
        if closing {
            return Intent::Hold(Problem::new(Reason::Progressing, "its namespace is being deleted"));
        }
        if let Some(problem) =
            self.fit.unserved.as_ref().or(self.fit.barred.as_ref().filter(|_| !settled_here))
        {
            return Intent::Hold(problem.clone());
        }
        let Sighting::Whole(whole) = source else { return Intent::Unread };
        let mut wanted = Wanted::crossing(&lane.kind, object, whole.body.clone());
        wanted.warning = warning;
        if let Ok(claims) = &*self.claims {
            wanted.references = claims.references(&lane.id.resource, whole);
            wanted.references.retain(|reference| pass.link.reaches(&reference.key));
        }
        Intent::Keep(wanted)
    }

    /// `Orphan` frees an object from a consumer or a Binding that is not there to do it.
    fn is_abandoned(&self, pass: &Pass, object: &Meta) -> bool {
        object.annotation(markers::BINDING).and_then(Owner::parse).is_some_and(|other| {
            other.consumer != pass.config.owner.consumer || !self.scope.neighbours.exists(&other.binding())
        })
    }
}

#[async_trait]
impl Rule for BoundRule {
    fn concerns(&self, link: &Link, lane: &Lane, key: &Key, source: &Meta) -> bool {
        !matches!(self.duty(link, lane, key, source), Duty::None)
    }

    async fn desire(
        &self,
        pass: &Pass,
        lane: &Lane,
        key: &Key,
        source: &Sighting,
        _: Instant,
    ) -> Result<Desire, Problem> {
        let (Some(object), Some(mut origin)) = (source.meta(), Origin::of(source, lane.status)) else {
            return Ok(match source {
                Sighting::Absent if pass.has_provider() => Intent::Remove(self.stray_removal(pass, lane)),
                Sighting::Absent => Intent::Ignore,
                _ => Intent::Unread,
            }
            .into());
        };
        origin.orphaned = (object.deleting() || lane.retiring) && self.is_orphaned(object);
        let intent = match self.duty(&pass.link, lane, key, object) {
            Duty::Serve { settled_here, warning } => {
                origin.placed = object.has_finalizer(markers::SYNC_FINALIZER)
                    && object.label(markers::PLACED_ON) == Some(&pass.provider_id)
                    && object.annotation(markers::BINDING) == Some(&pass.config.owner.to_string());
                self.serve(pass, lane, source, object, settled_here, warning)
            }
            Duty::Explain { problem, ours } => {
                origin.annotates = ours;
                origin.orphaned &= ours || self.is_abandoned(pass, object);
                Intent::Hold(problem)
            }
            Duty::HandOver(link) => {
                // The other link hears of every change by itself. It is old objects that it may have passed by.
                if !matches!(source, Sighting::Glimpse(_)) {
                    link.expect(key);
                }
                return Ok(Intent::Ignore.into());
            }
            // Its source lives elsewhere, so this copy is nobody's. It is never deleted.
            Duty::None if pass.link.holds_copy(key) => {
                return Ok(
                    Intent::Remove(if lane.retiring { Removal::Release } else { Removal::Report }).into()
                );
            }
            Duty::None => return Ok(Intent::Ignore.into()),
        };
        Ok(Desire { intent, origin: Some(origin) })
    }

    /// Deleting a CRD deletes its objects, and that must not cost their copies.
    async fn confirm(
        &self,
        pass: &Pass,
        lane: &Lane,
        _: &Key,
        _: &Sighting,
        since: Instant,
    ) -> Result<Removal, Problem> {
        let name = &lane.id.resource;
        let read = async {
            pass.config
                .home
                .get_meta(&Kind::of::<Crd>(), &Place::global(name))
                .await
                .map(|crd| crd.is_some_and(|crd| !crd.deleting()))
        };
        let stands = Result::clone(&*pass.reading(name, since, read).await)?;
        Ok(if stands { Removal::Delete } else { Removal::Report })
    }
}
