//! One key, from its observations to its verdict: plan, execute, and plan again.

mod apply;
mod execute;
mod prerequisites;
mod remove;
mod rewrite;

use std::{sync::Arc, time::Duration};

use bindery_api::markers::CopyMarker;
use futures::future::BoxFuture;
use tokio::{task::JoinHandle, time::Instant};

use super::{
    handle::Lease,
    ledger::{Fight, Outcome, Work},
    pass::Pass,
    provider::ProviderEvent,
    source::{Source, Spec, Subject},
    state::{Event, Holder, LinkState},
    synced_type::SyncedType,
};
use crate::{
    cluster::Gate,
    decide::{
        Desired, Facts, Health, Intent, Key, Observation, Plan, Refusal, Situation, SourceState, Verdict,
        Wanted, plan,
        removal::{Cause, Evidence},
        rewrite::Purpose,
    },
    object::{Meta, Object, Problem, Result, problem},
    telemetry,
};

/// Far more than a key needs, unless others keep changing its objects between our reads and writes.
const MOST_ROUNDS: usize = 32;

/// While an object is reconciled, it takes over ten times its size. So those of all links share 4 MiB, in units
/// that most objects are smaller than.
static LARGE_OBJECTS: Gate = Gate::new(128, Duration::from_secs(5));
const UNIT: usize = 32 << 10;

/// One key in one pass.
struct Reconcile<'a> {
    pass: &'a Pass,
    spec: &'a Spec,
    rules: &'a dyn Source,
    synced: &'a Arc<SyncedType>,
    key: Key,
    marker: CopyMarker,
    since: Instant,
    source: SourceState,
    /// The source came on a page of a list, which may be seconds old.
    source_is_listed: bool,
    /// Unset when the source has changed.
    desired: Option<Desired>,
    copy: Observation,
    copy_body: Option<Object>,
    just_written: bool,
    refusal: Option<Problem>,
    refused_as: Refusal,
    tried: Vec<Purpose>,
    evidence: Option<Evidence>,
    /// Set once the copy has been repaired.
    fight: Option<Box<Fight>>,
}

/// Reconciles a lent key in a task of its own, so that a write under way outlives a cancelled sweep.
pub fn spawn(
    pass: &Arc<Pass>,
    spec: &Arc<Spec>,
    synced: &Arc<SyncedType>,
    work: Work,
    lease: Lease,
) -> JoinHandle<()> {
    let (own, spec, synced) = (pass.clone(), spec.clone(), synced.clone());
    pass.link.spawn(async move { run(&own, &spec, &synced, work, lease).await })
}

fn run<'a>(
    pass: &'a Pass,
    spec: &'a Spec,
    synced: &'a Arc<SyncedType>,
    work: Work,
    mut lease: Lease,
) -> BoxFuture<'a, ()> {
    Box::pin(async move {
        let Work { key, source, copy, since, noticed } = work;
        if pass.is_full_sweep() {
            lease.holder = Holder::FullSweep;
        }
        let rules = match spec.source(&synced.id) {
            Ok(rules) => rules,
            Err(problem) => return lease.finish(Verdict::Trouble(problem).into()).await,
        };
        let mut reconcile = Reconcile {
            marker: pass.reader.marker(synced, &key.place),
            pass,
            spec,
            rules,
            synced,
            key,
            since,
            source_is_listed: matches!(source, SourceState::Whole(_)),
            source,
            desired: None,
            copy,
            copy_body: None,
            just_written: false,
            refusal: None,
            refused_as: Refusal::Other,
            tried: Vec::new(),
            evidence: None,
            fight: None,
        };
        let units = rules.size(reconcile.subject()).await / UNIT;
        let verdict = LARGE_OBJECTS.run_sized(units, reconcile.converge()).await;
        if !matches!(verdict, Ok(Verdict::Synced(_))) {
            tracing::debug!("{} ({:?}): {verdict:?}", reconcile.key, synced.id.flow);
        }
        lease.finish(reconcile.outcome(verdict.unwrap_or_else(Verdict::Trouble))).await;
        if let Some(noticed) = noticed {
            telemetry::observe_latency(noticed.elapsed());
        }
    })
}

impl Reconcile<'_> {
    async fn converge(&mut self) -> Result<Verdict> {
        for _ in 0..MOST_ROUNDS {
            let desired = match self.desired.take() {
                Some(desired) => desired,
                None => self.ask_source().await?,
            };
            let next = self.plan(&desired);
            self.desired = Some(desired);
            self.note_references(&next).await;
            match next {
                Plan::Done(verdict) => {
                    self.note_run().await;
                    return Ok(verdict);
                }
                Plan::Do(action) => self.execute(&action).await?,
            }
        }
        Err(problem!(Progressing, "it keeps changing while it is being synced"))
    }

    async fn ask_source(&self) -> Result<Desired> {
        let mut desired = self.rules.desired(self.subject()).await?;
        if let Intent::Keep(wanted) = &mut desired.intent {
            self.pass.config.ignore_in(wanted, &self.key);
        }
        // The edit that takes a provider out may also change what is delivered, which is not meant for it.
        let follows_spec = matches!(desired.intent, Intent::Keep(_) | Intent::Remove(Cause::Pruned));
        let spared = follows_spec && !self.synced.id.placed && self.pass.link.read(LinkState::is_drained);
        Ok(if spared { Intent::Spare.into() } else { desired })
    }

    fn plan(&self, desired: &Desired) -> Plan {
        let (link, config) = (&self.pass.link, &self.pass.config);
        let wanted = if let Intent::Keep(wanted) = &desired.intent { Some(wanted) } else { None };
        let taken = wanted.and(self.facts()).map(|facts| &facts.ownership).filter(|it| !it.may_be_written());
        let remembered = link.entry(&self.key, |entry| {
            let accepted = !self.just_written
                && self.facts().is_some_and(|facts| entry.accepted.as_ref() == Some(&facts.fields));
            let fight = self.fight.as_ref().or(entry.fight.as_ref());
            (
                accepted,
                fight.zip(wanted).and_then(|(fight, wanted)| fight.problem(&wanted.digest, Instant::now())),
            )
        });
        let (accepted, contested) = remembered.unwrap_or_default();
        plan(&Situation {
            desired,
            copy: &self.copy,
            copy_in_hand: self.copy_body.is_some(),
            just_written: self.just_written,
            refusal: self.refusal.as_ref(),
            refused_as: self.refused_as,
            accepted,
            contested,
            tried: &self.tried,
            conflict: taken.and_then(|ownership| self.rules.conflict(config, ownership)),
            blocked: wanted.and_then(|wanted| link.read(|state| state.ledger.blocker(&wanted.references))),
            evidence: self.evidence.as_ref(),
            deletion_policy: config.deletion_policy,
            holds: self.synced.kind.holds(),
            earlier_run: wanted
                .filter(|it| it.once)
                .and_then(|it| link.provider().earlier_run(&self.key.place, it)),
        })
    }

    fn subject(&self) -> Subject<'_> {
        let Self { pass, synced, key, source, since, .. } = self;
        Subject { pass, synced, key, source, since: *since }
    }

    /// Records an object that is created only once, before anyone can notice that its copy has gone.
    async fn note_run(&self) {
        let (link, config) = (&self.pass.link, &self.pass.config);
        let Some(wanted) = self.wanted().filter(|it| it.once) else { return };
        let applied = self.facts().filter(|facts| facts.is_ours() && *facts.digest == wanted.digest);
        let Some(Facts { health, .. }) = applied else { return };
        let failed = matches!(health, Health::Failed(_));
        let is_news = match link.provider().earlier_run(&self.key.place, wanted) {
            // A poll may have seen it fail after this pass has read it.
            Some(Health::Failed(_)) => *health == Health::Ready,
            earlier => failed || earlier.is_none(),
        };
        if is_news && !config.writer.is_dry_run() {
            let (place, digest) = (self.key.place.to_string(), wanted.digest.clone());
            link.tell(Event::Provider(ProviderEvent::JobRan { place, digest, failed })).await;
            config.group.persist().await;
        }
    }

    fn facts(&self) -> Option<&Facts> {
        if let Observation::Present(facts) = &self.copy { Some(facts) } else { None }
    }

    fn wanted(&self) -> Option<&Wanted> {
        if let Intent::Keep(wanted) = &self.desired.as_ref()?.intent { Some(wanted) } else { None }
    }

    /// Why the copy is being removed, if it is.
    fn cause(&self) -> Option<Cause> {
        if let Intent::Remove(cause) = self.desired.as_ref()?.intent { Some(cause) } else { None }
    }

    fn see_source(&mut self, source: Option<Box<Object>>) {
        self.reset_source(source.map_or(SourceState::Absent, SourceState::Whole));
    }

    fn reset_source(&mut self, source: SourceState) {
        (self.source, self.desired, self.evidence, self.since) = (source, None, None, Instant::now());
        self.source_is_listed = false;
    }

    fn see_copy(&mut self, copy: Option<Box<Object>>) {
        let facts = |copy| Observation::Present(self.pass.reader.facts(self.synced, copy, &self.marker));
        self.copy = copy.as_deref().map_or(Observation::Absent, facts);
        (self.copy_body, self.just_written, self.evidence) = (copy.map(|copy| *copy), false, None);
    }

    fn outcome(self, verdict: Verdict) -> Outcome {
        let removing = matches!(self.cause(), Some(Cause::Pruned | Cause::Unbound));
        let looks_drifted =
            |(wanted, facts): (&Wanted, &Facts)| facts.others.stale || wanted.drift(facts).is_some();
        let accepted = self.tried.contains(&Purpose::Finish)
            && matches!(verdict, Verdict::Synced(_))
            && self.wanted().zip(self.facts()).is_some_and(looks_drifted);
        let premature = matches!(self.evidence, Some(Evidence::Premature(_)));
        let copy = match self.copy {
            Observation::Present(facts) => Some(facts),
            // Where an object's copy is must outlast a failed read: it decides where the object goes.
            Observation::Unknown(_) | Observation::Unread if verdict != Verdict::Gone => {
                self.pass.link.entry(&self.key, |entry| entry.copy.clone()).flatten()
            }
            _ => None,
        };
        Outcome {
            verdict,
            source: self.source.meta().map(Meta::version),
            status: self.desired.and_then(|desired| desired.bound?.status),
            copy,
            fight: self.fight,
            accepted,
            removing,
            retry_at: premature.then(|| self.rules.next_attempt(self.pass, self.since)).flatten(),
        }
    }
}
