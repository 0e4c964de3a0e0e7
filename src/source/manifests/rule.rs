//! What becomes of one manifest on one link.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use bindery_api::{markers, status::Flow};
use tokio::time::Instant;

use super::{
    ManifestSet, Manifests, depends,
    load::{Assigned, Patience},
    order, prune, rollback,
    set::Manifest,
    unbinds,
    wanted::{annotation, wanted},
};
use crate::{
    decide::{
        Desired, Intent, Ownership, TypeId, Verdict,
        order::Stage,
        removal::{Cause, Evidence},
    },
    link::{Config, Pass, Prepared, Source, Subject, SyncedType, TypeProblem},
    object::{Place, Result, annotated_policy, problem},
    source::conflict,
};

/// An object that moves from one source to another is in neither for a moment.
const QUIET: Duration = Duration::from_secs(5);
/// How often a removal that waits for anything else is tried again.
const RETRY: Duration = Duration::from_secs(10);

#[async_trait]
impl Source for Manifests {
    fn has(&self, id: &TypeId) -> bool {
        id.flow == Flow::Manifest
    }

    async fn prepare(&self, pass: &Pass, prepared: &mut Prepared) {
        let added = self.add_all(pass, prepared).await;
        prepared.type_problems.extend(added.err().map(|problem| TypeProblem::sync("", problem)));
    }

    fn conflict(&self, config: &Config, ownership: &Ownership) -> Option<Verdict> {
        let Some(_) = self.scope() else { return Some(conflict::without_settings(ownership)) };
        conflict::on_provider(config, ownership)
    }

    /// It is the same time for all that wait, so that they share their reads.
    fn next_attempt(&self, pass: &Pass, since: Instant) -> Option<Instant> {
        let first = self.memory.seen.lock().get(&pass.provider_id)?.1 + QUIET;
        let Some(late) = since.checked_duration_since(first) else { return Some(first) };
        Some(first + RETRY * u32::try_from(late.as_secs() / RETRY.as_secs() + 1).ok()?)
    }

    async fn places(&self, pass: &Pass, synced: &SyncedType) -> Result<Vec<Place>> {
        if synced.retiring {
            return Ok(Vec::new());
        }
        let set = self.load(pass, pass.began).await?.set;
        let places =
            set.of_kind(&synced.kind.group, &synced.kind.name).map(|manifest| manifest.place(&synced.kind));
        Ok(places.filter(|place| synced.reaches(&place.namespace)).collect())
    }

    async fn size(&self, Subject { pass, synced, key, since, .. }: Subject<'_>) -> usize {
        let set = self.load(pass, since).await.unwrap_or_default().set;
        set.find(&synced.kind, &key.place).ok().flatten().map_or(0, Manifest::size)
    }

    async fn desired(
        &self,
        subject @ Subject { pass, synced, key, since, .. }: Subject<'_>,
    ) -> Result<Desired> {
        if unbinds(pass) {
            return Ok(Intent::Remove(Cause::Unbound).into());
        }
        let Assigned { set, prunes, rollback, next, .. } = self.load(pass, since).await?;
        if self.moves_ahead(subject, next).await? {
            return Ok(Intent::Remove(Cause::Pruned).into());
        }
        let is_new =
            || !pass.config.writer.is_dry_run() && !pass.link.read(|state| state.ledger.holds_copy(key));
        let awaited =
            (synced.stage == Stage::Interceptors && is_new()).then(|| order::awaited_kind(pass, &set));
        Ok(match set.find(&synced.kind, &key.place)? {
            // It has come back since this sweep began, and the next one records it again.
            Some(_) if synced.retiring => Intent::Spare.into(),
            Some(_) if rollback.is_some() && rollback::leaves_alone(subject).await? => Intent::Spare.into(),
            Some(_) if let Some(Some(kind)) = awaited => {
                Intent::Hold(problem!(Progressing, "it waits until each {kind} has been applied")).into()
            }
            Some(manifest) => {
                let mut wanted = wanted(&synced.kind, manifest)?;
                if let Some(rollback) = rollback.filter(|_| wanted.force) {
                    wanted.force = rollback::may_delete(subject, &rollback).await?;
                }
                if synced.stage == Stage::Interceptors
                    && is_new()
                    && let Some(Manifest { kind, name, .. }) =
                        order::missing_server(pass, &set, &wanted.object)
                {
                    return Ok(Intent::Hold(problem!(
                        Progressing,
                        "it waits until {kind} {name} has been created"
                    ))
                    .into());
                }
                let is_staged = self.scope().is_some_and(|scope| scope.resolved.spec.rollout.is_some());
                wanted.revision = set.revision.clone().filter(|_| is_staged);
                let annotation =
                    annotation(&wanted.object, markers::DELETION_POLICY).and_then(annotated_policy);
                Desired { annotation, ..Intent::Keep(wanted).into() }
            }
            None if !prunes => Intent::Spare.into(),
            None => Intent::Remove(Cause::Pruned).into(),
        })
    }

    async fn evidence(&self, subject: Subject<'_>, _: Cause) -> Result<Evidence> {
        let Subject { pass, synced, key, since, .. } = subject;
        let Assigned { set, prunes, rollback, next, .. } = self.load(pass, since).await?;
        if self.moves_ahead(subject, next).await? {
            return Ok(Evidence::WantedByAnother);
        }
        if !prunes || set.find(&synced.kind, &key.place)?.is_some() {
            return Ok(Evidence::InUse);
        }
        let impatient = self.memory.patience == Patience::None;
        if let Some(scope) = self.scope() {
            let quiet = self.memory.see(&pass.provider_id, set.digest()).elapsed() >= QUIET;
            if self.memory.patience == Patience::Full && !quiet {
                return Ok(Evidence::Premature("the sources have been unchanged for 5 s".into()));
            }
            // This comes first, or two Bindings that swap objects would each wait for the other.
            let claim = prune::claim_of_another(subject, scope).await?;
            if let Some(claim) = claim.filter(|claim| !impatient || *claim == Evidence::WantedByAnother) {
                return Ok(claim);
            }
            let owner = &pass.config.owner;
            if pass.config.unbinding
                && !impatient
                && let Some(name) = depends::departing_dependent(
                    &owner.name,
                    &scope.neighbours.in_namespace(&owner.namespace),
                )
            {
                return Ok(Evidence::Premature(format!(
                    "Binding {name}, which depends on this one, is gone"
                )));
            }
            if let Some(rollback) = &rollback
                && !rollback::may_delete(subject, rollback).await?
            {
                return Ok(Evidence::Irreplaceable);
            }
            if prune::is_relabelled(subject, &set).await? {
                return Ok(Evidence::Relabelled);
            }
        }
        if impatient {
            let typo = prune::mistyped(pass, &set, &synced.kind, &key.place.name);
            return Ok(typo.map_or(Evidence::Clear, |manifest| {
                Evidence::Premature(format!("the kind at {} is served", manifest.origin))
            }));
        }
        let unapplied = async { prune::first_unapplied(pass, &set, rollback.is_some()) };
        let unapplied = pass.reading(&format!("unapplied {}", set.digest()), since, unapplied).await;
        let applied = Option::as_ref(&unapplied).map(|name| format!("{name} has been applied"));
        let gone = || order::earlier_removal(pass, &synced.kind).map(|key| format!("{key} is gone"));
        Ok(applied.or_else(gone).map_or(Evidence::Clear, Evidence::Premature))
    }
}

impl Manifests {
    /// Whether an object is handed over before its revision's turn. The dependency that the revision waits for may
    /// be waiting for that very object.
    async fn moves_ahead(&self, subject: Subject<'_>, next: Option<Arc<ManifestSet>>) -> Result<bool> {
        let Some((next, scope)) = next.zip(self.scope()) else { return Ok(false) };
        Ok(next.find(&subject.synced.kind, &subject.key.place)?.is_none()
            && prune::claim_of_another(subject, scope).await? == Some(Evidence::WantedByAnother))
    }
}
