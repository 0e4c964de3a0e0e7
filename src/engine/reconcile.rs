//! One key, from its observations to its verdict: plan, execute, and plan again.

use std::sync::Arc;

use bindery_api::{Reason, binding::ConflictPolicy, markers::CopyMarker, status::Flow};
use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::Namespace;
use tokio::{task::JoinHandle, time::Instant};

use super::{
    Desire, Intent, Key, Lane, LaneId, Link, Pass, Reference, Sighting, Subject,
    facts::{Facts, Observation, Tenure},
    ledger::{Outcome, Work},
    plan::{Action, Plan, Situation, Verdict, plan},
};
use crate::{
    cluster::{Kind, Object, Place, Problem},
    decide::removal::{Cause, Evidence},
    telemetry,
};

/// Far more than a key needs, unless others keep changing its objects between our reads and writes.
const MOST_ROUNDS: usize = 24;

/// Gives a key back to the ledger, also if its task is cancelled or panics.
pub(super) struct Lease {
    link: Arc<Link>,
    key: Option<Key>,
}

impl Lease {
    pub fn new(link: &Arc<Link>, key: &Key) -> Self {
        Self { link: link.clone(), key: Some(key.clone()) }
    }

    pub fn finish(mut self, outcome: Outcome, in_sweep: bool) {
        let Some(key) = self.key.take() else { return };
        self.link.ledger.lock().finish(&key, outcome, in_sweep, Instant::now());
        // Even with the same verdict, the key may be the last that an unbind waited for.
        self.link.board.changed();
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(key) = self.key.take() {
            let mut ledger = self.link.ledger.lock();
            if std::thread::panicking() {
                let problem =
                    Problem::new(Reason::Failed, "the controller has a bug; report it, with its log");
                ledger.finish(&key, Verdict::Trouble(problem).into(), false, Instant::now());
            } else {
                ledger.abandon(&key, Instant::now());
            }
        }
        self.link.lease_ended.notify_waiters();
        self.link.wake_keyed();
    }
}

/// One key in one pass.
#[expect(clippy::struct_excessive_bools, reason = "they are independent of each other")]
pub(super) struct Reconcile<'a> {
    pub pass: &'a Arc<Pass>,
    pub lane: &'a Lane,
    pub key: Key,
    pub marker: CopyMarker,
    pub since: Instant,
    pub source: Sighting,
    /// The source came on a page of a list, which may be seconds old.
    pub source_is_listed: bool,
    /// Unset when the source has changed.
    pub desire: Option<Desire>,
    pub copy: Observation,
    pub copy_body: Option<Object>,
    pub just_written: bool,
    pub refusal: Option<Problem>,
    pub refused_as_invalid: bool,
    pub evidence: Option<Evidence>,
    pub repaired: bool,
}

/// Reconciles a leased key in a task of its own, so that a write under way outlives a cancelled sweep.
pub(super) fn spawn(
    pass: &Arc<Pass>,
    lane: &Arc<Lane>,
    work: Work,
    held: impl Send + 'static,
) -> JoinHandle<()> {
    let lease = Lease::new(&pass.link, &work.key);
    let (own_pass, lane) = (pass.clone(), lane.clone());
    pass.link.spawn(async move {
        run(&own_pass, &lane, work, lease).await;
        drop(held);
    })
}

fn run<'a>(pass: &'a Arc<Pass>, lane: &'a Lane, work: Work, lease: Lease) -> BoxFuture<'a, ()> {
    Box::pin(async move {
        let Work { key, source, copy, since, noticed } = work;
        let mut reconcile = Reconcile {
            marker: lane.marker(&pass.config, &pass.provider_id, &key.place),
            pass,
            lane,
            key,
            since,
            source_is_listed: matches!(source, Sighting::Whole(_)),
            source,
            desire: None,
            copy,
            copy_body: None,
            just_written: false,
            refusal: None,
            refused_as_invalid: false,
            evidence: None,
            repaired: false,
        };
        let verdict = reconcile.converge().await;
        if !matches!(verdict, Ok(Verdict::Synced(_))) {
            tracing::debug!("{} ({:?}): {verdict:?}", reconcile.key, lane.flow());
        }
        lease.finish(reconcile.outcome(verdict.unwrap_or_else(Verdict::Trouble)), pass.is_sweep());
        if let Some(noticed) = noticed {
            telemetry::observe_latency(noticed.elapsed());
        }
    })
}

impl Reconcile<'_> {
    async fn desire(&self) -> Result<Desire, Problem> {
        let desire = self.lane.rule.desire(self.subject()).await?;
        // The edit that takes a provider out may also change what is delivered, which is not meant for it.
        let follows_spec = matches!(desire.intent, Intent::Keep(_) | Intent::Remove(Cause::Pruned));
        let spared = follows_spec && self.lane.flow() != Flow::Bound && self.pass.link.is_drained();
        Ok(if spared { Intent::Spare.into() } else { desire })
    }

    async fn converge(&mut self) -> Result<Verdict, Problem> {
        for _ in 0..MOST_ROUNDS {
            let desire = match self.desire.take() {
                Some(desire) => desire,
                None => self.desire().await?,
            };
            let next = plan(&self.situation(&desire, self.blocker(&desire).as_ref()));
            self.note_references(&desire, &next);
            self.desire = Some(desire);
            match next {
                Plan::Done(verdict) => {
                    self.note_run(&verdict).await;
                    return Ok(verdict);
                }
                Plan::Do(actions) => {
                    for action in actions {
                        let Some(notebook) = &self.pass.config.notebook else {
                            self.execute(&action).await?;
                            continue;
                        };
                        if let Some(verdict) = Box::pin(self.rehearse(&action, notebook)).await? {
                            return Ok(verdict);
                        }
                    }
                }
            }
        }
        Err(Problem::new(Reason::Progressing, "it keeps changing while it is being synced"))
    }

    pub fn subject(&self) -> Subject<'_> {
        Subject { pass: self.pass, lane: self.lane, key: &self.key, source: &self.source, since: self.since }
    }

    fn blocker(&self, desire: &Desire) -> Option<Problem> {
        match &desire.intent {
            Intent::Keep(wanted) if !wanted.references.is_empty() => {
                self.pass.link.ledger.lock().blocker(&wanted.references)
            }
            _ => None,
        }
    }

    fn situation<'a>(&'a self, desire: &'a Desire, blocked: Option<&'a Problem>) -> Situation<'a> {
        Situation {
            flow: self.lane.flow(),
            desire,
            copy: &self.copy,
            copy_in_hand: self.copy_body.is_some(),
            just_written: self.just_written,
            refusal: self.refusal.as_ref(),
            refused_as_invalid: self.refused_as_invalid,
            blocked,
            evidence: self.evidence.as_ref(),
            deletion_policy: self.pass.config.deletion_policy,
            conflict_policy: self.pass.config.conflict_policy,
            holds: self.lane.kind.holds(),
            ran_before: matches!(&desire.intent, Intent::Keep(wanted) if self.pass.link.has_run(&self.key, wanted)),
        }
    }

    /// Records a manifest that is created only once, before anyone can notice that its copy has gone.
    async fn note_run(&self, verdict: &Verdict) {
        if let (Verdict::Synced(_), Some(wanted)) = (
            verdict,
            self.wanted().filter(|wanted| wanted.once && !self.pass.link.has_run(&self.key, wanted)),
        ) {
            self.pass.link.note_job(self.key.place.to_string(), wanted.digest.clone()).await;
        }
    }

    /// References count while the copy is ours, or about to be.
    fn note_references(&self, desire: &Desire, next: &Plan) {
        let Intent::Keep(wanted) = &desire.intent else { return };
        let writes =
            matches!(next, Plan::Do(actions) if matches!(actions[..], [Action::Create | Action::Update]));
        let ours = self.facts().filter(|facts| facts.tenure == Tenure::Ours);
        if self.lane.flow() != Flow::Bound || !writes && ours.is_none() {
            return;
        }
        let mut ledger = self.pass.link.ledger.lock();
        let mut references = wanted.references.clone();
        // The copy needs what it referred to until it has been changed.
        if ours.is_some_and(|facts| *facts.digest != wanted.digest) {
            references.extend_from_slice(ledger.references(&self.key));
            references.sort();
            references.dedup();
        }
        ledger.refer(&self.key, &references, self.pass.is_sweep(), Instant::now());
    }

    /// Brings the claimed objects that go up before this one up to date. Returns why this one must not follow.
    pub async fn send_ahead(&self, references: &[Reference]) -> Result<Option<Problem>, Problem> {
        let link = &self.pass.link;
        for reference in references.iter().filter(|reference| reference.key.lane.flow == Flow::Export) {
            let key = &reference.key;
            let Some(lane) = link.lane(&key.lane) else { continue };
            let sent = link
                .ledger
                .lock()
                .get(key)
                .is_some_and(|entry| entry.is_at_rest() && matches!(entry.verdict, Verdict::Synced(_)));
            if sent {
                continue;
            }
            let work = link.claim(key).await;
            run(self.pass, &lane, work, Lease::new(link, key)).await;
            let verdict = link.ledger.lock().get(key).map(|entry| entry.verdict.clone());
            let blocker = match verdict {
                Some(Verdict::Trouble(problem)) if problem.may_pass() => {
                    return Err(problem.about(format!("waiting for {key}")));
                }
                None | Some(Verdict::Gone) if self.facts().is_none() => self.stranger(&lane, key).await?,
                _ => link.ledger.lock().blocker([reference]),
            };
            if blocker.is_some() {
                return Ok(blocker);
            }
        }
        Ok(None)
    }

    /// An export may come later than the object that refers to it. Until then, a new copy must not be left to use
    /// somebody else's of that name.
    async fn stranger(&self, lane: &Lane, key: &Key) -> Result<Option<Problem>, Problem> {
        let (config, link) = (&self.pass.config, &self.pass.link);
        let marker = lane.marker(config, &self.pass.provider_id, &key.place);
        let Some(found) = self.pass.provider()?.get_meta(&lane.kind, &Place::from(&marker.copy)).await?
        else {
            return Ok(None);
        };
        let is_strange = match Tenure::of(&found, &config.label, &marker) {
            Tenure::Unmarked => config.conflict_policy != Some(ConflictPolicy::Adopt),
            Tenure::Rival { same_source, .. } => !same_source,
            Tenure::Foreign(_) => true,
            Tenure::Ours | Tenure::Released | Tenure::Offered => false,
        };
        // A local object of that name has not been exported because it came from there.
        let local = config.consumer(&key.place.namespace).get_meta(&lane.kind, &key.place);
        if !is_strange || local.await?.is_some_and(|local| link.standing().is_origin_of(&local)) {
            return Ok(None);
        }
        let message = format!(
            "it refers to {key}, which does not exist here, and the provider has somebody else's of that name; use another name"
        );
        Ok(Some(Problem::new(Reason::ClaimBlocked, message)))
    }

    /// A namespace that is among the manifests must come from there, or it would stand in their way.
    pub async fn deliver_namespace(&self, name: &str) {
        let link = &self.pass.link;
        let key =
            Key { lane: LaneId::new(Flow::Manifest, &Kind::of::<Namespace>()), place: Place::global(name) };
        let known = link.ledger.lock().get(&key).is_some();
        if let Some(lane) = link.lane(&key.lane).filter(|_| known) {
            let work = link.claim(&key).await;
            run(self.pass, &lane, work, Lease::new(link, &key)).await;
        }
    }

    pub fn facts(&self) -> Option<&Facts> {
        if let Observation::Present(facts) = &self.copy { Some(facts) } else { None }
    }

    pub fn see_source(&mut self, source: Sighting) {
        (self.source, self.desire, self.evidence, self.since) = (source, None, None, Instant::now());
        self.source_is_listed = false;
    }

    pub fn see_copy(&mut self, copy: Option<Object>) {
        let facts = |copy| Facts::of(copy, self.pass, self.lane, &self.marker);
        self.copy = copy.as_ref().map_or(Observation::Absent, |copy| Observation::Present(facts(copy)));
        (self.copy_body, self.just_written, self.evidence) = (copy, false, None);
    }

    /// Why the copy is being removed, if it is.
    pub fn cause(&self) -> Option<Cause> {
        if let Intent::Remove(cause) = self.desire.as_ref()?.intent { Some(cause) } else { None }
    }

    fn outcome(self, verdict: Verdict) -> Outcome {
        let removing = matches!(self.cause(), Some(Cause::Pruned | Cause::Unbound));
        let premature = matches!(self.evidence, Some(Evidence::Premature(_)));
        let copy = match self.copy {
            Observation::Present(facts) => Some(facts),
            // Where an object's copy is must outlast a failed read: it decides where the object goes.
            Observation::Unknown(_) | Observation::Unread if verdict != Verdict::Gone => {
                self.pass.link.ledger.lock().get(&self.key).and_then(|entry| entry.copy.clone())
            }
            _ => None,
        };
        Outcome {
            verdict,
            source: self.source.meta().map(crate::cluster::Meta::version),
            mirror: self.desire.and_then(|desire| desire.origin?.mirror),
            copy,
            repaired: self.repaired,
            removing,
            retry_at: premature.then(|| self.pass.link.next_prune_attempt(self.since)).flatten(),
        }
    }
}
