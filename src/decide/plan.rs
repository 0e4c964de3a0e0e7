//! The planner: observations in, actions out. It has no client and no clock.
//!
//! A plan goes as far as its observations carry. The replies to its actions are new observations, and
//! planning goes on until there is nothing left to do.

#[cfg(test)]
mod tests;

use bindery_api::{Reason, binding::DeletionPolicy, markers::DELETION_POLICY};

use super::{
    desired::{BoundObject, Desired, Intent, Wanted},
    drift,
    facts::{Facts, Observation, Ownership},
    health::Health,
    removal::{Case, Cause, Deletion, Evidence, Removal, decide},
    rewrite::Purpose,
};
use crate::object::{Holds, Problem, problem};

/// All that a plan rests on.
pub struct Situation<'a> {
    pub desired: &'a Desired,
    pub copy: &'a Observation,
    /// Whether the copy's body is at hand, and not only its facts.
    pub copy_in_hand: bool,
    /// The copy is as our own write has just left it. Applying again would get the same answer, whatever the
    /// server has made of the fields.
    pub just_written: bool,
    /// It is as an earlier write left it, which a rewrite could not improve.
    pub accepted: bool,
    /// The rewrites that have been tried.
    pub tried: &'a [Purpose],
    /// Why the last write of the copy failed.
    pub refusal: Option<&'a Problem>,
    pub refused_as: Refusal,
    /// Why a claimed object that the source refers to cannot cross.
    pub blocked: Option<Problem>,
    /// What the source makes of an object that is not ours, in the copy's place.
    pub conflict: Option<Verdict>,
    /// What the reads before a removal have shown.
    pub evidence: Option<&'a Evidence>,
    pub deletion_policy: DeletionPolicy,
    pub holds: Holds,
    /// How this very manifest fared, if it is created only once and has been.
    pub earlier_run: Option<Health>,
    /// Why the copy, although it is in sync now, does not stay so.
    pub contested: Option<Problem>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Refusal {
    /// By the server's own validation, as a change to an immutable field is.
    Invalid,
    /// The server cannot read the stored object as the version of one of its managers.
    Unconvertible,
    /// By a webhook or a policy. One may call it invalid.
    Denied { invalid: bool },
    #[default]
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    ReadSource,
    ReadCopy,
    /// Ask the source why the copy is not wanted.
    FindCause,
    /// Gather evidence, by live reads.
    Verify(Cause),
    /// Give the bound object its finalizer and marks.
    Place,
    Create,
    Update,
    Rewrite(Purpose),
    CopyStatus {
        copy_is_current: bool,
    },
    /// Give the copy the status of its source.
    MirrorStatus,
    Annotate(Option<Problem>),
    Delete(Deletion),
    /// Delete the copy, so that it can be created again.
    Replace(Deletion),
    Release {
        orphaned: bool,
    },
    /// Make a copy ours, and take the marks of its release from it.
    ForgetRelease,
    /// Take our marks from the bound object. If its copy is `unreached`, first record that it keeps its owner label.
    LetGo {
        unreached: bool,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Verdict {
    #[default]
    Unjudged,
    Synced(Health),
    Trouble(Problem),
    /// The copy is to be removed, but not yet.
    Pending(Problem),
    /// Another claim has the object. This names its Binding.
    Clash(Box<str>),
    Stray,
    Spared,
    /// There is nothing to remember.
    Gone,
}

#[derive(Debug, PartialEq)]
pub enum Plan {
    Do(Action),
    Done(Verdict),
}

impl From<Action> for Plan {
    fn from(action: Action) -> Self {
        Self::Do(action)
    }
}

pub fn plan(situation: &Situation<'_>) -> Plan {
    let bound = situation.desired.bound.as_ref();
    let unplaced = bound.is_some_and(|bound| !bound.placed);
    let plan = match &situation.desired.intent {
        Intent::Unread | Intent::Keep(_) if unplaced => Action::Place.into(),
        Intent::PlaceOn(_) => Action::Place.into(),
        Intent::Unread => Action::ReadSource.into(),
        Intent::Keep(wanted) => keep(situation, wanted),
        Intent::Remove(_) | Intent::Unwanted | Intent::Spare => remove(situation),
        Intent::Hold(problem) => return hold(bound, problem),
        Intent::Clash(binding) => Plan::Done(Verdict::Clash(binding.as_str().into())),
        Intent::Ignore => Plan::Done(Verdict::Gone),
    };
    annotated(plan, bound)
}

/// The plan for an object whose copy must not be touched, or has nowhere to go.
pub fn hold(bound: Option<&BoundObject>, problem: &Problem) -> Plan {
    annotated(out_of_reach(bound, problem, bound.is_some_and(|bound| bound.deleting)), bound)
}

fn annotated(plan: Plan, bound: Option<&BoundObject>) -> Plan {
    match (&plan, bound) {
        (Plan::Done(verdict), Some(bound)) => annotation(bound, verdict).map_or(plan, Plan::from),
        _ => plan,
    }
}

fn keep(situation: &Situation<'_>, wanted: &Wanted) -> Plan {
    let trouble = |problem: &Problem| Plan::Done(Verdict::Trouble(problem.clone()));
    let ran = situation.earlier_run.as_ref();
    let facts = match (situation.copy, situation.refusal) {
        (Observation::Present(facts), _) => facts,
        (Observation::Unknown(problem), _) | (_, Some(problem)) => return trouble(problem),
        (Observation::Absent, None) => {
            return ran.map_or(Action::Create.into(), |health| Plan::Done(Verdict::Synced(health.clone())));
        }
        // Claimed objects go up before the copy, and only if that is about to be ours.
        (Observation::Presumed, None) if wanted.references.is_empty() && ran.is_none() => {
            return Action::Create.into();
        }
        (Observation::Presumed | Observation::Unread, None) => return Action::ReadCopy.into(),
    };
    if let Some(verdict) = &situation.conflict {
        return Plan::Done(verdict.clone());
    }
    let ours = facts.is_ours();
    let applied = ours && *facts.digest == wanted.digest && !facts.inherited;
    let drifted = applied && !situation.accepted && wanted.drift(facts).is_some();
    let current = applied && (situation.just_written || !drifted);
    let is_due = |purpose| !situation.tried.contains(&purpose);
    let mut refusal = situation.refusal.cloned();
    match (&refusal, situation.refused_as) {
        _ if facts.deleting => {}
        (None, _) if !current => return update(situation, wanted, facts, applied).into(),
        (None, _) if facts.was_released => return Action::ForgetRelease.into(),
        (None, _) if (drifted || facts.others.stale && !situation.accepted) && is_due(Purpose::Finish) => {
            return Action::Rewrite(Purpose::Finish).into();
        }
        (None, _)
            if facts.others.stays_headless
                && wanted
                    .object
                    .get("spec")
                    .is_none_or(|spec| spec["clusterIPs"].is_null() && spec["clusterIP"] != "None") =>
        {
            refusal = Some(problem!(
                Rejected,
                "it stays headless, since clusterIP is immutable; set clusterIP: None again, or delete the copy"
            ));
        }
        // Never for a denial: the field that a policy minds may be a lock which somebody has set on purpose.
        (Some(_), Refusal::Invalid | Refusal::Unconvertible) if is_due(Purpose::Unblock) => {
            return Action::Rewrite(Purpose::Unblock).into();
        }
        // Only a copy of ours is replaced, and the update that would have taken it back is what is refused.
        (Some(_), Refusal::Invalid) if wanted.force && facts.ownership == Ownership::Released => {
            return Action::ForgetRelease.into();
        }
        (Some(problem), _) if wanted.force && ours && problem.reason == Reason::Rejected => {
            match replace(situation, wanted, facts) {
                Ok(action) => return action.into(),
                Err(why) => refusal = Some(problem.clone().advising(&format!("it is not replaced, {why}"))),
            }
        }
        _ => {}
    }
    if let Some(refusal) = refusal.as_mut().filter(|it| it.reason == Reason::Rejected) {
        refusal.of_repair = applied && !current;
    }
    if current
        && refusal.is_none()
        && !facts.deleting
        && wanted.status.is_some_and(|status| status != facts.status)
    {
        return if situation.copy_in_hand { Action::MirrorStatus } else { Action::ReadCopy }.into();
    }
    let status = situation.desired.bound.as_ref().and_then(|bound| bound.status);
    if ours && status.is_some_and(|status| status.digest != facts.status.translated(current)) {
        let status = Action::CopyStatus { copy_is_current: current };
        return if situation.copy_in_hand { status } else { Action::ReadCopy }.into();
    }
    match refusal
        .as_ref()
        .or(situation.blocked.as_ref())
        .or(wanted.warning.as_ref())
        .or(situation.contested.as_ref())
    {
        Some(problem) => trouble(problem),
        None if facts.deleting && !(current && wanted.once) => {
            trouble(&problem!(Progressing, "its copy is being deleted, and will then be created again"))
        }
        None => Plan::Done(Verdict::Synced(facts.health.clone())),
    }
}

/// The next step toward a copy that is up to date. If it was `applied` before, this is a repair.
fn update(situation: &Situation<'_>, wanted: &Wanted, facts: &Facts, applied: bool) -> Action {
    let adopts = !facts.is_ours() || facts.fields.is_empty();
    let first = if adopts && facts.others.deployed {
        Some(Purpose::TakeOver)
    } else {
        let would_stay = facts.others.shared && drift::drops_any(&facts.fields, &wanted.object)
            || drift::leaves_empty_list(&facts.fields, &wanted.object);
        (!applied && would_stay).then_some(Purpose::Drop)
    };
    match first.filter(|_| situation.tried.is_empty()) {
        Some(purpose) => Action::Rewrite(purpose),
        // The body shows who has changed what, and has the values that are ignored.
        None if (applied || !wanted.ignored.is_empty()) && !situation.copy_in_hand => Action::ReadCopy,
        None => Action::Update,
    }
}

fn case<'a>(situation: &Situation<'_>, facts: &'a Facts, cause: Cause) -> Case<'a> {
    Case {
        cause,
        policy: situation.deletion_policy,
        annotations: [situation.desired.annotation, facts.policy],
        holds: situation.holds,
        older_than_binding: facts.older_than_binding,
        uid: &facts.version.uid,
        resource_version: &facts.version.resource_version,
    }
}

/// The next step toward a new copy in place of one that the server refuses to update, or why there is none.
fn replace(situation: &Situation<'_>, wanted: &Wanted, facts: &Facts) -> Result<Action, String> {
    if !matches!(situation.refused_as, Refusal::Invalid | Refusal::Denied { invalid: true }) {
        return Err("because the server does not call a field invalid or immutable; to replace it anyway, delete the copy".into());
    }
    if *facts.digest == wanted.digest {
        return Err("because its source has not changed: somebody has changed the copy".into());
    }
    let mut case = case(situation, facts, Cause::Replaced);
    if facts.takes_volumes {
        case.holds = Holds::Data;
    }
    // A `Delete` that we applied, and that the source has dropped, goes with the very update that is refused.
    if facts.policy == Some(DeletionPolicy::Delete) && facts.fields.contains(DELETION_POLICY) {
        case.annotations = [situation.desired.annotation, None];
    }
    match decide(&case, situation.evidence) {
        Removal::Verify if situation.copy_in_hand => Ok(Action::Verify(Cause::Replaced)),
        Removal::Verify => Ok(Action::ReadCopy),
        Removal::Delete(deletion) => Ok(Action::Replace(deletion)),
        Removal::Keep(why) => Err(format!("because {why}")),
        Removal::Wait(until) => Err(format!("until {until}")),
        Removal::Release { .. } | Removal::Report => Err("because it must be kept".into()),
    }
}

fn remove(situation: &Situation<'_>) -> Plan {
    let bound = situation.desired.bound.as_ref();
    let let_go = |verdict| {
        let marked = bound.is_some_and(|bound| bound.marked);
        if marked { Action::LetGo { unreached: false }.into() } else { Plan::Done(verdict) }
    };
    let facts = match (situation.copy, situation.refusal) {
        (Observation::Unknown(problem), _) | (_, Some(problem)) => {
            return out_of_reach(bound, problem, true);
        }
        (Observation::Unread | Observation::Presumed, None) => return Action::ReadCopy.into(),
        (Observation::Present(facts), None) if facts.is_ours() => facts,
        (Observation::Present(_) | Observation::Absent, None) => return let_go(Verdict::Gone),
    };
    let cause = match situation.desired.intent {
        Intent::Remove(cause) => cause,
        Intent::Unwanted if situation.copy_in_hand => return Action::FindCause.into(),
        Intent::Unwanted => return Action::ReadCopy.into(),
        _ => return Plan::Done(Verdict::Spared),
    };
    match decide(&case(situation, facts, cause), situation.evidence) {
        Removal::Verify | Removal::Delete(_) if facts.deleting => {
            Plan::Done(Verdict::Synced(Health::terminating("its copy's finalizers are at work")))
        }
        Removal::Verify => Action::Verify(cause).into(),
        Removal::Delete(deletion) => Action::Delete(deletion).into(),
        Removal::Release { orphaned } => Action::Release { orphaned }.into(),
        Removal::Report => let_go(Verdict::Stray),
        Removal::Keep(_) => Plan::Done(Verdict::Spared),
        Removal::Wait(until) => Plan::Done(Verdict::Pending(problem!(Progressing, "waits until {until}"))),
    }
}

/// Nothing can be done about the copy. Only `Orphan` ends that.
fn out_of_reach(bound: Option<&BoundObject>, problem: &Problem, leaving: bool) -> Plan {
    match bound {
        Some(bound) if bound.orphaned && bound.marked => Action::LetGo { unreached: true }.into(),
        Some(bound) if bound.orphaned => Plan::Done(Verdict::Gone),
        Some(bound) if leaving && bound.marked => {
            let advice =
                format!("to let go and leave the copy, annotate the object {DELETION_POLICY}: Orphan");
            Plan::Done(Verdict::Trouble(problem.clone().advising(&advice)))
        }
        _ => Plan::Done(Verdict::Trouble(problem.clone())),
    }
}

/// An outage would cost a write for each object, so it shows only on those that it holds up.
fn annotation(bound: &BoundObject, verdict: &Verdict) -> Option<Action> {
    let wanted = match verdict {
        Verdict::Trouble(problem) if problem.reason == Reason::Progressing => return None,
        Verdict::Trouble(problem) if problem.is_outage() && !bound.deleting && !bound.unsent => return None,
        Verdict::Trouble(problem) => Some(problem),
        Verdict::Synced(_) => None,
        _ => return None,
    };
    let differs = bound.problem != wanted.map(Problem::to_string);
    (bound.annotates && differs).then(|| Action::Annotate(wanted.cloned()))
}
