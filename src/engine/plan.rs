//! The planner: observations in, actions out. It has no client and no clock.
//!
//! A plan goes as far as its observations carry. The replies to its actions are new observations, and
//! planning goes on until there is nothing left to do.

#[cfg(test)]
mod tests;

use bindery_api::{
    Reason,
    binding::{ConflictPolicy, DeletionPolicy},
    markers::DELETION_POLICY,
    status::Flow,
};

use super::{
    Desire, Health, Intent, Origin, Removal, Wanted, drift,
    facts::{Facts, Observation, Tenure},
};
use crate::cluster::Problem;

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
    /// What the source's rule said when it was asked to confirm a delete.
    pub confirmed: Option<Removal>,
    pub conflict_policy: Option<ConflictPolicy>,
    /// The copy is a Namespace or a CRD.
    pub container: bool,
    /// This very manifest was created before.
    pub ran_before: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    ReadSource,
    ReadCopy,
    /// Ask the source's rule for the last word on a delete.
    Confirm,
    /// Give the bound object its finalizer and marks.
    Place,
    Create,
    /// With `replace`, re-create the copy if an immutable field is all that stands in the way.
    Update {
        replace: bool,
    },
    MirrorStatus {
        copy_is_current: bool,
    },
    Annotate(Option<Problem>),
    Delete,
    Release,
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
        Intent::Unread => Action::ReadSource.into(),
        Intent::Keep(wanted) => keep(situation, wanted),
        Intent::Remove(removal) => remove(situation, *removal),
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
    let current = ours && *facts.digest == wanted.digest && undrifted();
    if !current && !facts.deleting && situation.refusal.is_none() {
        return Action::Update { replace: wanted.force && ours && may_delete(situation, facts) }.into();
    }
    let mirror = situation.desire.origin.as_ref().and_then(|origin| origin.mirror);
    if ours && mirror.is_some_and(|mirror| mirror.digest != facts.status.translated(current)) {
        let mirror = Action::MirrorStatus { copy_is_current: current };
        return if situation.copy_in_hand { mirror } else { Action::ReadCopy }.into();
    }
    match situation.refusal.or(wanted.warning.as_ref()) {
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
    match (&facts.tenure, situation.flow) {
        (Tenure::Ours | Tenure::Released, _) => None,
        (Tenure::Unmarked, Flow::Import) => conflict("is a local one", "delete or rename that object"),
        (Tenure::Unmarked, _) if situation.conflict_policy == Some(ConflictPolicy::Adopt) => None,
        (Tenure::Unmarked, _) => conflict("is not ours", &rename_or("set conflictPolicy: Adopt")),
        (Tenure::Rival(binding), Flow::Export | Flow::Import) => Some(Verdict::Clash(binding.clone())),
        (Tenure::Rival(owner), _) => {
            let title = if has_settings { "Binding " } else { "" };
            conflict(&format!("is another copy, of {title}{owner}"), &rename_or("map them apart"))
        }
        (Tenure::Foreign(what), _) => conflict(what, &rename_or("map them apart")),
    }
}

fn may_delete(situation: &Situation<'_>, facts: &Facts) -> bool {
    match facts.policy {
        Some(DeletionPolicy::Orphan) => false,
        Some(DeletionPolicy::Delete) => true,
        Some(DeletionPolicy::Protect) | None => !situation.container,
    }
}

fn remove(situation: &Situation<'_>, removal: Removal) -> Plan {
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
    match situation.confirmed.filter(|_| removal == Removal::Delete).unwrap_or(removal) {
        Removal::Release => Action::Release.into(),
        Removal::Delete | Removal::Report if !may_delete(situation, facts) => Action::Release.into(),
        Removal::Delete if facts.deleting => {
            Plan::Done(Verdict::Synced(Health::terminating("its copy's finalizers are at work")))
        }
        Removal::Delete if situation.confirmed.is_none() => Action::Confirm.into(),
        Removal::Delete => Action::Delete.into(),
        Removal::Report => let_go(Verdict::Stray),
        Removal::Spare => Plan::Done(Verdict::Spared),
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
