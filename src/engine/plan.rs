//! The planner: observations in, actions out. It has no client and no clock.
//!
//! A plan goes as far as its observations carry. The replies to its actions are new observations, and
//! planning goes on until there is nothing left to do.

#[cfg(test)]
mod tests;

use bindery_api::{
    Reason,
    binding::{ConflictPolicy, DeletionPolicy},
    markers::{ADOPT, DELETION_POLICY},
    status::Flow,
};

use super::{
    Desire, Health, Intent, Origin, Wanted, drift,
    facts::{Facts, Observation, Tenure},
};
use crate::{
    cluster::Problem,
    decide::removal::{Case, Cause, Deletion, Evidence, Holds, Removal, decide},
};

/// All that a plan rests on.
#[expect(clippy::struct_excessive_bools, reason = "independent observations")]
pub struct Situation<'a> {
    pub flow: Flow,
    pub desire: &'a Desire,
    pub copy: &'a Observation,
    /// Whether the copy's body is at hand, and not only its facts.
    pub copy_in_hand: bool,
    /// The copy is as our own write has just left it. Applying again would get the same answer, whatever the
    /// server has made of the fields.
    pub just_written: bool,
    /// Why the last write of the copy failed.
    pub refusal: Option<&'a Problem>,
    /// That write was refused as invalid, as a change to an immutable field is.
    pub refused_as_invalid: bool,
    /// Why a claimed object that the source refers to cannot cross.
    pub blocked: Option<&'a Problem>,
    /// What the reads before a removal have shown.
    pub evidence: Option<&'a Evidence>,
    pub deletion_policy: DeletionPolicy,
    pub conflict_policy: Option<ConflictPolicy>,
    pub holds: Holds,
    /// This very manifest was created before.
    pub ran_before: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    ReadSource,
    ReadCopy,
    /// Ask the source's rule why the copy is not wanted.
    FindCause,
    /// Gather evidence, by live reads.
    Verify(Cause),
    /// Give the bound object its finalizer and marks.
    Place,
    Create,
    Update,
    MirrorStatus {
        copy_is_current: bool,
    },
    Annotate(Option<Problem>),
    Delete(Deletion),
    /// Delete the copy, so that it can be created again.
    Replace(Deletion),
    Release {
        orphaned: bool,
    },
    /// Take the marks of its release from a copy that has an owner again.
    ForgetRelease,
    /// Record that a copy may be left behind with its owner label.
    NoteUnreached,
    /// Take our marks from the bound object.
    LetGo,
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
    Do(Vec<Action>),
    Done(Verdict),
}

impl From<Action> for Plan {
    fn from(action: Action) -> Self {
        Self::Do(vec![action])
    }
}

pub fn plan(situation: &Situation<'_>) -> Plan {
    let origin = situation.desire.origin.as_ref();
    let unplaced = origin.is_some_and(|origin| !origin.placed);
    let plan = match &situation.desire.intent {
        Intent::Unread | Intent::Keep(_) if unplaced => Action::Place.into(),
        Intent::PlaceOn(_) => Action::Place.into(),
        Intent::Unread => Action::ReadSource.into(),
        Intent::Keep(wanted) => keep(situation, wanted),
        Intent::Remove(_) | Intent::Unwanted | Intent::Spare => remove(situation),
        Intent::Hold(problem) => out_of_reach(origin, problem, origin.is_some_and(|origin| origin.deleting)),
        Intent::Clash(binding) => Plan::Done(Verdict::Clash(binding.as_str().into())),
        Intent::Ignore => Plan::Done(Verdict::Gone),
    };
    match (&plan, origin) {
        (Plan::Done(verdict), Some(origin)) => annotation(origin, verdict).map_or(plan, Plan::from),
        _ => plan,
    }
}

fn keep(situation: &Situation<'_>, wanted: &Wanted) -> Plan {
    let trouble = |problem: &Problem| Plan::Done(Verdict::Trouble(problem.clone()));
    let ran = wanted.once && situation.ran_before;
    let facts = match (situation.copy, situation.refusal) {
        (Observation::Present(facts), _) => facts,
        (Observation::Unknown(problem), _) | (_, Some(problem)) => return trouble(problem),
        (Observation::Absent, None) if ran => return Plan::Done(Verdict::Synced(Health::Ready)),
        (Observation::Absent, None) => return Action::Create.into(),
        // Claimed objects go up before the copy, and only if that is about to be ours.
        (Observation::Presumed, None) if wanted.references.is_empty() && !ran => {
            return Action::Create.into();
        }
        (Observation::Presumed | Observation::Unread, None) => return Action::ReadCopy.into(),
    };
    if let Some(verdict) = not_ours_to_write(situation, facts) {
        return Plan::Done(verdict);
    }
    let ours = facts.tenure == Tenure::Ours;
    let undrifted = || situation.just_written || drift::covers(&facts.fields, &wanted.object);
    let current = ours && *facts.digest == wanted.digest && !facts.inherited && undrifted();
    let mut refusal = situation.refusal.cloned();
    match &refusal {
        _ if facts.deleting => {}
        None if !current => return Action::Update.into(),
        None if facts.was_released => return Action::ForgetRelease.into(),
        Some(problem) if wanted.force && ours && situation.refused_as_invalid => {
            match replace(situation, wanted, facts) {
                Ok(action) => return action.into(),
                Err(why) => refusal = Some(problem.clone().advising(&format!("it is not replaced, {why}"))),
            }
        }
        _ => {}
    }
    let mirror = situation.desire.origin.as_ref().and_then(|origin| origin.mirror);
    if ours && mirror.is_some_and(|mirror| mirror.digest != facts.status.translated(current)) {
        let mirror = Action::MirrorStatus { copy_is_current: current };
        return if situation.copy_in_hand { mirror } else { Action::ReadCopy }.into();
    }
    match refusal.as_ref().or(situation.blocked).or(wanted.warning.as_ref()) {
        Some(problem) => trouble(problem),
        None if facts.deleting && !(current && wanted.once) => trouble(&Problem::new(
            Reason::Progressing,
            "its copy is being deleted, and will then be created again",
        )),
        None => Plan::Done(Verdict::Synced(facts.health.clone())),
    }
}

fn not_ours_to_write(situation: &Situation<'_>, facts: &Facts) -> Option<Verdict> {
    let conflict = |what: &str, advice: &str| {
        let message = format!("the object that stands where its copy belongs {what}; {advice}");
        Some(Verdict::Trouble(Problem::new(Reason::Conflict, message)))
    };
    let has_settings = situation.conflict_policy.is_some();
    let rename_or = |setting: &str| {
        format!("rename one of them{}", if has_settings { format!(", or {setting}") } else { String::new() })
    };
    let adopt = || format!("annotate that object {ADOPT}=true to let the import take it over, or delete it");
    match (&facts.tenure, situation.flow) {
        (Tenure::Ours | Tenure::Released | Tenure::Offered, _) => None,
        (Tenure::Unmarked, Flow::Import) => conflict("is a local one", &adopt()),
        (Tenure::Foreign(what), Flow::Import) => conflict(what, &adopt()),
        (Tenure::Unmarked, _) if situation.conflict_policy == Some(ConflictPolicy::Adopt) => None,
        (Tenure::Unmarked, _) => conflict("is not ours", &rename_or("set conflictPolicy: Adopt")),
        (Tenure::Rival { binding, .. }, Flow::Export | Flow::Import) => Some(Verdict::Clash(binding.clone())),
        (Tenure::Rival { binding, same_source: true }, _) if has_settings => {
            conflict(&format!("is managed by Binding {binding}"), "remove it there to hand it over")
        }
        (Tenure::Rival { binding, .. }, _) => {
            let title = if has_settings { "Binding " } else { "" };
            conflict(&format!("is another copy, of {title}{binding}"), &rename_or("map them apart"))
        }
        (Tenure::Foreign(what), _) => conflict(what, &rename_or("map them apart")),
    }
}

fn case<'a>(situation: &Situation<'_>, facts: &'a Facts, cause: Cause) -> Case<'a> {
    Case {
        cause,
        policy: situation.deletion_policy,
        annotations: [situation.desire.annotation, facts.policy],
        holds: situation.holds,
        older_than_binding: facts.older_than_binding,
        uid: &facts.version.uid,
        resource_version: &facts.version.resource_version,
    }
}

/// The next step toward a new copy in place of one that the server refuses to update, or why there is none.
fn replace(situation: &Situation<'_>, wanted: &Wanted, facts: &Facts) -> Result<Action, String> {
    if *facts.digest == wanted.digest {
        return Err("because its source has not changed: somebody has changed the copy".into());
    }
    let mut case = case(situation, facts, Cause::Replaced);
    // A `Delete` that we applied, and that the source has dropped, goes with the very update that is refused.
    if facts.policy == Some(DeletionPolicy::Delete) && facts.fields.contains(DELETION_POLICY) {
        case.annotations = [situation.desire.annotation, None];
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
    let origin = situation.desire.origin.as_ref();
    let let_go = |verdict| {
        if origin.is_some_and(|origin| origin.marked) { Action::LetGo.into() } else { Plan::Done(verdict) }
    };
    let facts = match (situation.copy, situation.refusal) {
        (Observation::Unknown(problem), _) | (_, Some(problem)) => {
            return out_of_reach(origin, problem, true);
        }
        (Observation::Unread | Observation::Presumed, None) => return Action::ReadCopy.into(),
        (Observation::Present(facts), None) if facts.tenure == Tenure::Ours => facts,
        (Observation::Present(_) | Observation::Absent, None) => return let_go(Verdict::Gone),
    };
    let cause = match situation.desire.intent {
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
        Removal::Wait(until) => {
            Plan::Done(Verdict::Pending(Problem::new(Reason::Progressing, format!("waits until {until}"))))
        }
    }
}

/// Nothing can be done about the copy. Only `Orphan` ends that.
fn out_of_reach(origin: Option<&Origin>, problem: &Problem, leaving: bool) -> Plan {
    match origin {
        Some(origin) if origin.orphaned && origin.marked => {
            Plan::Do(vec![Action::NoteUnreached, Action::LetGo])
        }
        Some(origin) if origin.orphaned => Plan::Done(Verdict::Gone),
        Some(origin) if leaving && origin.marked => {
            let advice =
                format!("to let go and leave the copy, annotate the object {DELETION_POLICY}: Orphan");
            Plan::Done(Verdict::Trouble(problem.clone().advising(&advice)))
        }
        _ => Plan::Done(Verdict::Trouble(problem.clone())),
    }
}

/// An outage is the Binding's news, and would cost a write for each object. A stuck deletion is the object's.
fn annotation(origin: &Origin, verdict: &Verdict) -> Option<Action> {
    let wanted = match verdict {
        Verdict::Trouble(problem) if problem.reason == Reason::Progressing => return None,
        Verdict::Trouble(problem) if problem.is_outage() && !origin.deleting => return None,
        Verdict::Trouble(problem) => Some(problem),
        Verdict::Synced(_) => None,
        _ => return None,
    };
    let differs = origin.problem != wanted.map(Problem::to_string);
    (origin.annotates && differs).then(|| Action::Annotate(wanted.cloned()))
}
