//! What becomes of one bound object on one link.

use std::sync::Arc;

use async_trait::async_trait;
use bindery_api::{
    Reason,
    binding::DeletionPolicy,
    markers::{self, Owner},
};

use super::{
    Crd, Fit, released,
    route::{Peer, Question, Route},
};
use crate::{
    cluster::{Kind, Meta, Place, Problem},
    decide::removal::{Cause, Evidence},
    engine::{Desire, Intent, Key, Lane, Link, Origin, Pass, Role, Rule, Sighting, Subject, Wanted},
    source::{Claims, Scope},
};

pub struct BoundRule {
    pub scope: Arc<Scope>,
    pub claims: Arc<Claims>,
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
                was_allowed: peer.may_have_written(&key.lane, &key.place.namespace),
            })
            .collect();
        let question = Question {
            terms: &self.scope.terms,
            owner: &config.owner,
            resource: &key.lane.resource,
            object,
            admitted: !lane.retiring && lane.admits(&object.namespace),
            predates_us: object.age() > self.scope.started.elapsed(),
            abandoned: self
                .former_owner(&config.owner, object)
                .is_some_and(|other| other.consumer == config.owner.consumer),
            peers: &peers,
        };
        let route = question.route();
        let index = match route {
            Route::Stays(index) | Route::Goes(index) | Route::Waits(index, _) => index,
            _ if lane.retiring || !link.tends_unrouted() => return Duty::None,
            Route::Nowhere(problem) => return Duty::Explain { problem, ours: true },
            Route::Taken(problem) => return Duty::Explain { problem, ours: false },
            Route::NotOurs => return Duty::None,
        };
        let Some(target) = links.get(index) else { return Duty::None };
        let settled_here = matches!(route, Route::Stays(_));
        if std::ptr::eq(Arc::as_ptr(target), link) {
            return match route {
                Route::Waits(_, problem) => Duty::Explain { problem, ours: true },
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

    /// A copy that has no source here, or whose source lives on another provider.
    fn stray(pass: &Pass, lane: &Lane) -> Intent {
        Intent::Remove(Cause::Stray {
            unbinding: lane.retiring || pass.link.standing().role == Role::Leaving,
        })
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
            return Intent::Remove(if object.deleting() || closing {
                Cause::Deleted
            } else {
                Cause::Unbound
            });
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
        wanted.references = self.claims.references(&lane.id.resource, whole);
        wanted.references.retain(|reference| pass.link.reaches(&reference.key));
        Intent::Keep(wanted)
    }

    /// Who has marked the object, if that is another consumer, or a Binding that no longer exists.
    fn former_owner(&self, us: &Owner, object: &Meta) -> Option<Owner> {
        let other = Owner::parse(object.annotation(markers::BINDING)?).filter(|other| other != us)?;
        (other.consumer != us.consumer || !self.scope.neighbours.exists(&other.binding())).then_some(other)
    }

    /// Where an object that is about to be placed belongs instead, if an unbind has left its copy there.
    async fn earlier_place(&self, subject: Subject<'_>, object: &Meta) -> Option<Intent> {
        let waited = self.scope.configured.elapsed();
        if object.age() <= waited || object.annotation(markers::CLUSTER_ID).is_some() {
            return None;
        }
        released::find(subject, object, waited)
            .await
            .transpose()
            .map(|found| found.map_or_else(Intent::Hold, Intent::PlaceOn))
    }
}

#[async_trait]
impl Rule for BoundRule {
    fn concerns(&self, link: &Link, lane: &Lane, key: &Key, source: &Meta) -> bool {
        !matches!(self.duty(link, lane, key, source), Duty::None)
    }

    async fn desire(&self, subject: Subject<'_>) -> Result<Desire, Problem> {
        let Subject { pass, lane, key, source, .. } = subject;
        let (Some(object), Some(mut origin)) = (source.meta(), Origin::of(source, lane.status)) else {
            return Ok(match (source, pass.link.tombstone(key)) {
                (Sighting::Absent, Some(last)) => {
                    Desire { annotation: last.annotation, ..Intent::Remove(Cause::Deleted).into() }
                }
                (Sighting::Absent, None) if pass.has_provider() => Self::stray(pass, lane).into(),
                (Sighting::Absent, None) => Intent::Ignore.into(),
                _ => Intent::Unread.into(),
            });
        };
        origin.orphaned = (object.deleting() || lane.retiring) && self.is_orphaned(object);
        let intent = match self.duty(&pass.link, lane, key, object) {
            Duty::Serve { settled_here, warning } => {
                origin.placed = object.has_finalizer(markers::SYNC_FINALIZER)
                    && object.label(markers::PLACED_ON) == Some(&pass.provider_id)
                    && object.annotation(markers::BINDING) == Some(&pass.config.owner.to_string());
                let intent = self.serve(pass, lane, source, object, settled_here, warning);
                let is_new = !settled_here && matches!(intent, Intent::Unread | Intent::Keep(_));
                if is_new { Box::pin(self.earlier_place(subject, object)).await } else { None }
                    .unwrap_or(intent)
            }
            Duty::Explain { problem, ours } => {
                origin.annotates = ours;
                // `Orphan` frees an object from an owner that is not there to do it.
                origin.orphaned &= ours || self.former_owner(&pass.config.owner, object).is_some();
                Intent::Hold(problem)
            }
            Duty::HandOver(link) => {
                // The other link hears of every change by itself. It is old objects that it may have passed by.
                if !matches!(source, Sighting::Glimpse(_)) {
                    link.expect(key);
                }
                return Ok(Intent::Ignore.into());
            }
            Duty::None if pass.link.holds_copy(key) => return Ok(Self::stray(pass, lane).into()),
            Duty::None => return Ok(Intent::Ignore.into()),
        };
        Ok(Desire { intent, origin: Some(origin), annotation: object.deletion_policy() })
    }

    async fn evidence(&self, subject: Subject<'_>, cause: Cause) -> Result<Evidence, Problem> {
        let Subject { pass, lane, source, since, .. } = subject;
        if let Cause::Stray { unbinding } = cause {
            // An object that `Orphan` let go during an outage looks just the same.
            let vanished = matches!(source, Sighting::Absent) && !pass.link.standing().unreached_orphans;
            if !vanished || !unbinding && !pass.is_sweep() {
                return Ok(Evidence::Unexplained);
            }
        }
        // Deleting a CRD deletes its objects, and that must not cost their copies.
        let (kind, crd) = (Kind::of::<Crd>(), Place::global(&lane.id.resource));
        let crd = pass.reading(&crd.name, since, pass.config.home.get_meta(&kind, &crd)).await;
        let stands = Result::as_ref(&crd)
            .map_err(crate::cluster::Error::problem)?
            .as_ref()
            .is_some_and(|crd| !crd.deleting());
        Ok(if stands { Evidence::Clear } else { Evidence::Unexplained })
    }
}
