//! One reconcile, a round at a time. It stands in for `reconcile`, `execute` and the rule for bound objects.

use bindery_api::{
    Reason,
    binding::{ConflictPolicy, DeletionPolicy},
    status::Flow,
};

use super::{
    objects::kind,
    world::{Reply, World},
};
use crate::{
    cluster::{Meta, Object, Problem, Version},
    decide::removal::{Cause, Evidence, Holds},
    engine::{
        Desire, Intent, Origin, Sighting, StatusPlace, Wanted,
        facts::{Facts, Observation, Tenure},
        ledger::Outcome,
        plan::{Action, Plan, Situation, Verdict, plan},
    },
};

const MOST_ROUNDS: usize = 24;
const STRAY: Cause = Cause::Stray { unbinding: false };

pub struct Attempt {
    pub at: usize,
    pub in_sweep: bool,
    /// See [`World::delete`]. The engine never gets to see this.
    pub condemned: bool,
    rounds: usize,
    source: Sighting,
    desire: Option<Desire>,
    copy: Observation,
    copy_body: Option<Object>,
    refusal: Option<Problem>,
    evidence: Option<Evidence>,
    /// The digest that this attempt has applied.
    applied: Option<String>,
}

impl Attempt {
    pub fn new(at: usize, source: Sighting, copy: Observation, in_sweep: bool) -> Self {
        Self {
            at,
            in_sweep,
            condemned: false,
            rounds: 0,
            source,
            desire: None,
            copy,
            copy_body: None,
            refusal: None,
            evidence: None,
            applied: None,
        }
    }

    /// Plans once and acts on it. Returns the verdict, once there is one.
    pub fn round(&mut self, world: &mut World) -> Option<Verdict> {
        self.rounds += 1;
        if self.rounds > MOST_ROUNDS {
            return Some(Verdict::Trouble(Problem::new(Reason::Progressing, "it keeps changing")));
        }
        let desire = self.desire.take().unwrap_or_else(|| Self::judge(world, &self.source));
        let next = plan(&Situation {
            flow: Flow::Bound,
            desire: &desire,
            copy: &self.copy,
            copy_in_hand: self.copy_body.is_some(),
            just_written: false,
            refusal: self.refusal.as_ref(),
            refused_as_invalid: false,
            blocked: None,
            evidence: self.evidence.as_ref(),
            deletion_policy: world.policy,
            conflict_policy: Some(if world.adopt { ConflictPolicy::Adopt } else { ConflictPolicy::Fail }),
            holds: Holds::Itself,
            ran_before: false,
        });
        world.tell(format!("{}: {next:?}, in a sweep: {}", self.at, self.in_sweep));
        self.desire = Some(desire);
        match next {
            Plan::Done(verdict) => Some(verdict),
            Plan::Do(actions) => {
                actions.iter().try_for_each(|action| self.execute(world, action)).err().map(Verdict::Trouble)
            }
        }
    }

    /// `known` is what the ledger has of the copy.
    pub fn outcome(self, verdict: Verdict, known: Option<Facts>) -> Outcome {
        let repaired = known.as_ref().is_some_and(|known| self.applied.as_deref() == Some(&*known.digest));
        let copy = match self.copy {
            Observation::Present(facts) => Some(facts),
            Observation::Unknown(_) | Observation::Unread if verdict != Verdict::Gone => known,
            _ => None,
        };
        let mirror = self.desire.and_then(|desire| desire.origin?.mirror);
        Outcome {
            verdict,
            source: self.source.meta().map(Meta::version),
            mirror,
            copy,
            repaired,
            ..Outcome::default()
        }
    }

    fn judge(world: &World, source: &Sighting) -> Desire {
        let Some(mut origin) = Origin::of(source, Some(StatusPlace::Subresource)) else {
            return Desire::from(match source {
                Sighting::Absent => Intent::Remove(STRAY),
                _ => Intent::Unread,
            });
        };
        let annotation = source.meta().and_then(Meta::deletion_policy);
        origin.placed = origin.marked;
        origin.orphaned = origin.deleting && (annotation.is_some() || world.policy == DeletionPolicy::Orphan);
        let intent = match source {
            _ if origin.deleting => Intent::Remove(Cause::Deleted),
            Sighting::Whole(object) => {
                Intent::Keep(Wanted::crossing(&kind(), &object.metadata, object.body.clone()))
            }
            _ => Intent::Unread,
        };
        Desire { intent, origin: Some(origin), annotation }
    }

    fn execute(&mut self, world: &mut World, action: &Action) -> Result<(), Problem> {
        let at = self.at;
        match action {
            Action::ReadSource => {
                world.reach()?;
                self.see_source(self.live_source(world));
            }
            Action::ReadCopy => match world.reach() {
                Ok(()) => self.see_copy(world),
                Err(problem) => self.copy = Observation::Unknown(problem),
            },
            Action::Verify(cause) => self.verify(world, *cause)?,
            Action::FindCause | Action::Replace(_) | Action::ForgetRelease => {
                panic!("{action:?} of a bound object")
            }
            Action::Place => {
                let landed = world.patch_source(at, &self.source_version(), |source| source.marked = true)?;
                self.see_patched(world, landed);
                if landed && matches!(self.copy, Observation::Unread) {
                    self.copy = Observation::Presumed;
                }
            }
            Action::Create | Action::Update => self.apply(world),
            Action::MirrorStatus { copy_is_current } => {
                let mirror = self.desire.as_ref().and_then(|desire| desire.origin.as_ref()?.mirror).unwrap();
                let status = mirror.translate(self.copy_body.as_ref().unwrap(), *copy_is_current);
                let landed = world.patch_status(at, &self.source_version(), status)?;
                self.see_patched(world, landed);
            }
            Action::Annotate(problem) => {
                let landed = world.patch_source(at, &self.source_version(), |source| {
                    source.problem = problem.as_ref().map(Problem::to_string);
                })?;
                self.see_patched(world, landed);
            }
            Action::Delete(_) => {
                let reply = world.delete(at, &self.facts().unwrap().version, self.condemned);
                self.see_reply(world, reply);
            }
            Action::Release { .. } => {
                let reply = world.release(at, &self.facts().unwrap().version);
                self.see_reply(world, reply);
            }
            Action::NoteUnreached => world.unreached = true,
            Action::LetGo => self.let_go(world)?,
        }
        Ok(())
    }

    /// A watch or a page may not show yet that the source is now an orphan, or is back. So this reads it.
    fn verify(&mut self, world: &mut World, cause: Cause) -> Result<(), Problem> {
        world.reach()?;
        let live = Self::judge(world, &self.live_source(world));
        self.evidence = Some(if cause == STRAY && (!self.in_sweep || world.unreached) {
            Evidence::Unexplained
        } else if matches!(live.intent, Intent::Remove(again) if again == cause) && live.annotation.is_none()
        {
            Evidence::Clear
        } else {
            world.saw("a delete is not confirmed");
            Evidence::InUse
        });
        Ok(())
    }

    fn apply(&mut self, world: &mut World) {
        let Some(Desire { intent: Intent::Keep(wanted), .. }) = &self.desire else {
            panic!("nothing to apply")
        };
        let reply = world.apply(self.at, self.facts().map(|facts| &facts.version), wanted);
        if reply == Ok(true) {
            self.applied = Some(wanted.digest.clone());
        }
        self.see_reply(world, reply);
    }

    fn let_go(&mut self, world: &mut World) -> Result<(), Problem> {
        if world.let_go(self.at, &self.source_version())? {
            let stray =
                self.refusal.is_none() && self.facts().is_some_and(|facts| facts.tenure == Tenure::Ours);
            self.desire = Some(Desire::from(if stray { Intent::Remove(STRAY) } else { Intent::Ignore }));
        } else {
            self.see_source(Sighting::Unread);
        }
        Ok(())
    }

    fn facts(&self) -> Option<&Facts> {
        if let Observation::Present(facts) = &self.copy { Some(facts) } else { None }
    }

    fn source_version(&self) -> Version {
        self.source.meta().unwrap().version()
    }

    fn live_source(&self, world: &World) -> Sighting {
        let source = world.slots[self.at].source.as_ref();
        source.map_or(Sighting::Absent, |source| Sighting::Whole(Box::new(source.object())))
    }

    fn see_source(&mut self, source: Sighting) {
        (self.source, self.desire, self.evidence) = (source, None, None);
    }

    fn see_patched(&mut self, world: &World, landed: bool) {
        self.see_source(if landed { self.live_source(world) } else { Sighting::Unread });
    }

    fn see_copy(&mut self, world: &World) {
        let slot = &world.slots[self.at];
        (self.copy, self.copy_body) = match &slot.copy {
            Some(copy) => (Observation::Present(copy.facts(&slot.site)), Some(copy.object())),
            None => (Observation::Absent, None),
        };
    }

    fn see_reply(&mut self, world: &World, reply: Reply) {
        match reply {
            Ok(true) => self.see_copy(world),
            Ok(false) => (self.copy, self.copy_body) = (Observation::Unread, None),
            Err(problem) => self.refusal = Some(problem),
        }
    }
}
