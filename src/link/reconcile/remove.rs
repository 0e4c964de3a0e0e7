//! The reads that a removal rests on, and the writes that carry it out.

use bindery_api::{
    Binding,
    markers::{self, Owner},
};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::Instant;

use super::Reconcile;
use crate::{
    decide::{
        End, Intent, SourceState, Wanted, drift, releasing,
        removal::{Cause, Evidence},
    },
    link::{
        config::lacks_cluster,
        group::Record,
        writer::{Effect, Request},
    },
    object::{Kind, Meta, Place, Result},
};

impl Reconcile<'_> {
    pub async fn find_cause(&mut self) -> Result<()> {
        let Some(copy) = &self.copy_body else { return Ok(()) };
        let cause = self.rules.cause(self.subject(), &copy.metadata).await?;
        if let Some(desired) = &mut self.desired {
            desired.intent = cause.map_or(Intent::Spare, Intent::Remove);
        }
        Ok(())
    }

    pub async fn verify(&mut self, cause: Cause) -> Result<()> {
        // A delete rests on the latest word about its source: a read, or the last event of its watch.
        if self.source_is_listed {
            self.reset_source(SourceState::Unread);
            return Ok(());
        }
        let (mut evidence, since) = match self.wanted() {
            Some(wanted) => (self.try_replacing(wanted).await?, Instant::now()),
            None => (self.rules.evidence(self.subject(), cause).await?, self.since),
        };
        // One read of the Binding serves all the deletes whose cause was seen before it began.
        let is_current = self.pass.reading("our Binding", since, self.pass.config.is_current());
        if evidence == Evidence::Clear && !Result::clone(&*is_current.await)? {
            evidence = Evidence::Outdated;
        }
        if matches!(self.source, SourceState::Metadata(_))
            && self.pass.link.read(|state| state.ledger.has_source_news(&self.key))
        {
            self.reset_source(SourceState::Unread);
        } else {
            self.evidence = Some(evidence);
        }
        Ok(())
    }

    /// Finds out, by dry runs, whether it is the source's own change that is refused, and a new copy would do.
    async fn try_replacing(&self, wanted: &Wanted) -> Result<Evidence> {
        let Some(copy) = self.copy_body.as_ref().map(|copy| &copy.metadata) else {
            return Ok(Evidence::Outdated);
        };
        let (session, place, kind) =
            (self.pass.session(&self.key, End::Copy), self.place_of(End::Copy), self.kind_to_write());
        let mut own_change = self.stamp(wanted, Some(&self.observed()));
        drift::drop_taken(copy.applied_fields().unwrap_or_default(), copy.foreign_fields(), &mut own_change);
        match session.dry_run_apply(&kind, &place, &own_change).await {
            Ok(()) => {
                return Ok(Evidence::NoRemedy(
                    "the refused field is one that somebody has changed on the copy",
                ));
            }
            Err(error) if !error.is_invalid() => return Err(error.confidential(wanted.confidential).into()),
            Err(_) => {}
        }
        // A create gets as far as "already exists" only if the new object is valid.
        let (collection, fresh) = (Place::new(&place.namespace, ""), self.stamp(wanted, None));
        match session.create::<IgnoredAny>(&kind, &collection, "?dryRun=All", &fresh).await {
            Err(error) if error.is_conflict() => Ok(Evidence::Clear),
            Err(error) if error.problem().may_pass() => Err(error.confidential(wanted.confidential).into()),
            Err(error) if error.is_already_allocated() => Ok(Evidence::NoRemedy(
                "a new one cannot be tried while the old one has its nodePort or address; to replace it anyway, delete the copy",
            )),
            _ => Ok(Evidence::NoRemedy("the server would refuse a new one too")),
        }
    }

    /// Deletes or releases the copy.
    pub async fn remove(&mut self, request: Request<'_>, effect: Effect) {
        let unbinds = self.pass.config.unbinding
            || matches!(self.cause(), Some(Cause::Unbound | Cause::Stray { unbinding: true }));
        let reply = self.write(End::Copy, request, Some(effect)).await;
        if !self.see_reply(reply).await {
            return;
        }
        let deed = match effect {
            Effect::Release => "released",
            Effect::Replace => "deleted, to replace it,",
            _ => "deleted",
        };
        tracing::info!("{deed} the copy of {}", self.key);
        let secret = self.pass.link.provider().secret.name.clone();
        self.pass.config.group.record.send_if_modified(|Record { unbound, .. }| {
            if unbinds && effect == Effect::Release {
                unbound.released += 1;
                unbound.secrets.insert(secret);
            } else {
                unbound.deleted += usize::from(unbinds);
            }
            false
        });
    }

    pub async fn release(&mut self, orphaned: bool) {
        let patch = releasing(&self.observed(), &self.pass.config.label, orphaned);
        self.remove(Request::Patch("", &patch), Effect::Release).await;
    }

    /// An apply leaves these marks alone, since a patch has set them.
    pub async fn forget_release(&mut self) {
        let marks = json!({ "labels": { markers::OWNER: self.pass.config.label, markers::RELEASED_BY: null }, "annotations": { markers::ORPHANED: null } });
        let reply = self
            .write(End::Copy, Request::Patch("", &self.observed().patch(marks)), Some(Effect::Update))
            .await;
        self.see_reply(reply).await;
    }

    /// Whether a copy's owner is a Binding of this consumer that has gone, or no longer has the copy's cluster.
    pub async fn is_abandoned(&self, copy: &Meta) -> Result<bool> {
        let config = &self.pass.config;
        let (Some(label), Some(marker)) = (copy.label(markers::OWNER), copy.copy_marker()) else {
            return Ok(false);
        };
        let cluster = marker.provider.as_ref().unwrap_or(&self.pass.provider_id);
        if label == config.label && self.pass.link.provider().stands_for(cluster) || config.binding.is_none()
        {
            return Ok(false);
        }
        // The owners that the library makes have a colon in their name, and are no Bindings.
        let owner = Owner::parse(&format!("{}/{}", config.owner.consumer, marker.binding));
        let Some(owner) = owner.filter(|owner| owner.label() == label && !owner.name.contains(':')) else {
            return Ok(false);
        };
        let (kind, place) = (Kind::of::<Binding>(), Place::new(&owner.namespace, &owner.name));
        let read = config.home.get::<Binding>(&kind, &place);
        match &*self.pass.reading(&format!("Binding {place}"), self.since, read).await {
            Ok(binding) => Ok(binding.as_ref().is_none_or(|binding| lacks_cluster(binding, cluster))),
            Err(error) if error.is_forbidden() => Ok(false),
            Err(error) => Err(error.problem()),
        }
    }
}
