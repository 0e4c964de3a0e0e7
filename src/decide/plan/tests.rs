use std::sync::Arc;

use bindery_api::status::Flow;
use serde_json::{Map, json};

use super::*;
use crate::{
    decide::{FieldFacts, Ownership, Reference, SourceStatus, Sources, StatusDigest, StatusPlace, TypeId},
    object::{Kind, Object, Place, Version},
};

/// A situation that owns its parts. It starts as a placed bound object whose copy is in sync.
struct Case {
    desired: Desired,
    copy: Observation,
    copy_in_hand: bool,
    just_written: bool,
    refusal: Option<Problem>,
    refused_as: Refusal,
    accepted: bool,
    tried: Vec<Purpose>,
    contested: Option<Problem>,
    blocked: Option<Problem>,
    evidence: Option<Evidence>,
    adopts: bool,
    holds: Holds,
    earlier_run: Option<Health>,
}

type Change = fn(&mut Case);

impl Case {
    fn new() -> Self {
        let wanted = Wanted::written(&kind(), Map::from_iter([("spec".to_owned(), json!({ "size": 1 }))]));
        let facts = Facts {
            created_in: None,
            version: Version::default(),
            ownership: Ownership::Ours,
            digest: wanted.digest.as_str().into(),
            fields: Arc::from(r#"{"f:spec":{"f:size":{}}}"#),
            others: FieldFacts::default(),
            once: false,
            takes_volumes: false,
            deleting: false,
            policy: None,
            older_than_binding: false,
            was_released: false,
            inherited: false,
            status: StatusDigest::default(),
            health: Health::Ready,
        };
        let status = Some(SourceStatus::of(&Object::default(), StatusPlace::Subresource));
        let bound =
            BoundObject { placed: true, marked: true, annotates: true, status, ..BoundObject::default() };
        Self {
            desired: Desired { intent: Intent::Keep(wanted), bound: Some(bound), annotation: None },
            copy: Observation::Present(facts),
            copy_in_hand: true,
            just_written: false,
            refusal: None,
            refused_as: Refusal::Other,
            accepted: false,
            tried: Vec::new(),
            contested: None,
            blocked: None,
            evidence: None,
            adopts: false,
            holds: Holds::Itself,
            earlier_run: None,
        }
    }

    fn facts(&mut self) -> &mut Facts {
        let Observation::Present(facts) = &mut self.copy else { panic!("the case has no copy") };
        facts
    }

    fn bound(&mut self) -> &mut BoundObject {
        self.desired.bound.as_mut().unwrap()
    }

    fn wanted(&mut self) -> &mut Wanted {
        let Intent::Keep(wanted) = &mut self.desired.intent else { panic!("the case wants no copy") };
        wanted
    }

    fn plan(&self) -> Plan {
        let taken = matches!(&self.copy, Observation::Present(facts) if !facts.ownership.may_be_written())
            && !self.adopts;
        plan(&Situation {
            desired: &self.desired,
            copy: &self.copy,
            copy_in_hand: self.copy_in_hand,
            just_written: self.just_written,
            refusal: self.refusal.as_ref(),
            refused_as: self.refused_as,
            accepted: self.accepted,
            tried: &self.tried,
            contested: self.contested.clone(),
            blocked: self.blocked.clone(),
            evidence: self.evidence.as_ref(),
            deletion_policy: DeletionPolicy::Protect,
            conflict: taken.then(|| Verdict::Trouble(failure(Reason::Conflict))),
            holds: self.holds,
            earlier_run: self.earlier_run.clone(),
        })
    }
}

fn kind() -> Kind {
    Kind::of::<k8s_openapi::api::batch::v1::Job>()
}

fn failure(reason: Reason) -> Problem {
    Problem::new(reason, "it failed")
}

const ABSENT: Change = |case| case.copy = Observation::Absent;
const UNREAD: Change = |case| case.copy = Observation::Unread;
const PRESUMED: Change = |case| case.copy = Observation::Presumed;
const UNKNOWN: Change = |case| case.copy = Observation::Unknown(failure(Reason::Unreachable));
const REFUSED: Change = |case| case.refusal = Some(failure(Reason::Rejected));
const FACTS_ONLY: Change = |case| case.copy_in_hand = false;

const OUTDATED: Change = |case| case.facts().digest = "older".into();
const DRIFTED: Change = |case| case.facts().fields = "{}".into();
const TERMINATING: Change = |case| case.facts().deleting = true;
const COPY_SAYS_ORPHAN: Change = |case| case.facts().policy = Some(DeletionPolicy::Orphan);
const COPY_SAYS_DELETE: Change = |case| case.facts().policy = Some(DeletionPolicy::Delete);
const RELEASED: Change = |case| case.facts().ownership = Ownership::Released;
const UNMARKED: Change = |case| case.facts().ownership = Ownership::Unmarked;
const RIVAL: Change =
    |case| case.facts().ownership = Ownership::Rival { binding: "team/other".into(), same_source: true };
const OFFERED: Change = |case| case.facts().ownership = Ownership::Offered;
const TAKEN_BACK: Change = |case| case.facts().was_released = true;
const INHERITED: Change = |case| case.facts().inherited = true;
const FOREIGN: Change =
    |case| case.facts().ownership = Ownership::Foreign("belongs to another consumer".into());
const NEW_STATUS: Change = |case| {
    let body = Map::from_iter([("status".to_owned(), json!({ "phase": "Running" }))]);
    case.facts().status = StatusDigest::of(&Object { body, ..Object::default() }, StatusPlace::Subresource);
};

const NO_MARKS: Change = |case| case.desired.bound = None;
const WRITTEN: Change = |case| case.just_written = true;
const ADOPT: Change = |case| case.adopts = true;
const CONTAINER: Change = |case| case.holds = Holds::OtherObjects;
const INVALID: Change =
    |case| (case.refusal, case.refused_as) = (Some(failure(Reason::Rejected)), Refusal::Invalid);
const DENIED: Change = |case| {
    (case.refusal, case.refused_as) = (Some(failure(Reason::Rejected)), Refusal::Denied { invalid: true });
};
const IMMUTABLE: Change = |case| {
    INVALID(case);
    case.tried.push(Purpose::Unblock);
};
const FINISHED: Change = |case| case.tried.push(Purpose::Finish);
const ACCEPTED: Change = |case| case.accepted = true;
const CONTESTED: Change = |case| case.contested = Some(failure(Reason::Contested));
const DEPLOYED: Change = |case| case.facts().others.deployed = true;
const SHARED: Change = |case| case.facts().others.shared = true;
const STALE: Change = |case| case.facts().others.stale = true;
const DROPS: Change = |case| case.facts().fields = r#"{"f:spec":{"f:size":{},"f:old":{}}}"#.into();
const IGNORES: Change = |case| case.wanted().ignored = vec!["/spec/size".into()];
const RAN_BADLY: Change = |case| case.earlier_run = Some(Health::Failed("no".into()));
const BLOCKED: Change = |case| case.blocked = Some(failure(Reason::ClaimBlocked));
const FORCE: Change = |case| case.wanted().force = true;
const ONCE: Change = |case| case.wanted().once = true;
const RAN: Change = |case| case.earlier_run = Some(Health::Ready);
const WARNED: Change = |case| case.wanted().warning = Some(failure(Reason::PlacementChanged));
const REFERS: Change = |case| {
    let key = Arc::new(TypeId::new(Flow::Export, &kind(), Sources::InConsumer)).key(Place::global("key"));
    case.wanted().references.push(Reference { key, claim: 0 });
};

const METADATA_ONLY: Change = |case| case.desired.intent = Intent::Unread;
const HELD: Change = |case| case.desired.intent = Intent::Hold(failure(Reason::UnknownProvider));
const IGNORED: Change = |case| case.desired.intent = Intent::Ignore;
const CLASHING: Change = |case| case.desired.intent = Intent::Clash("team/other".into());
const DELETE: Change = |case| case.desired.intent = Intent::Remove(Cause::Deleted);
const RELEASE: Change = |case| case.desired.intent = Intent::Remove(Cause::Unbound);
const REPORT: Change = |case| case.desired.intent = Intent::Remove(Cause::Stray { unbinding: false });
const UNWANTED: Change = |case| case.desired.intent = Intent::Unwanted;
const SOURCE_SAYS_DELETE: Change = |case| case.desired.annotation = Some(DeletionPolicy::Delete);
const WE_APPLIED_THAT: Change =
    |case| case.facts().fields = format!(r#"{{"f:{DELETION_POLICY}":{{}}}}"#).into();
const CONFIRMED: Change = |case| case.evidence = Some(Evidence::Clear);
const CONFIRM_RELEASES: Change = |case| case.evidence = Some(Evidence::UsedByReleased);
const CONFIRM_SPARES: Change = |case| case.evidence = Some(Evidence::InUse);
const SPEC_CHANGED: Change = |case| case.evidence = Some(Evidence::Outdated);

const UNPLACED: Change = |case| *case.bound() = BoundObject::default();
const VANISHED: Change = |case| case.desired.bound = None;
const DELETING: Change = |case| case.bound().deleting = true;
const ORPHANED: Change = |case| case.bound().orphaned = true;
const QUIET: Change = |case| case.bound().annotates = false;
const ANNOTATED: Change = |case| case.bound().problem = Some(failure(Reason::Rejected).to_string());

/// A plan in a few words. Of a problem, it keeps the reason.
fn summary(plan: &Plan) -> String {
    match plan {
        Plan::Do(Action::Annotate(Some(problem))) => format!("Annotate({})", problem.reason),
        Plan::Do(Action::Delete(_)) => "Delete".into(),
        Plan::Do(Action::Replace(_)) => "Replace".into(),
        Plan::Do(Action::Release { .. }) => "Release".into(),
        Plan::Do(Action::LetGo { unreached }) => if *unreached { "LetGo, unreached" } else { "LetGo" }.into(),
        Plan::Do(other) => format!("{other:?}"),
        Plan::Done(Verdict::Trouble(problem)) => format!("Trouble({})", problem.reason),
        Plan::Done(Verdict::Pending(_)) => "Pending".into(),
        Plan::Done(Verdict::Synced(Health::Progressing(_))) => "Synced(Progressing)".into(),
        Plan::Done(verdict) => format!("{verdict:?}"),
    }
}

fn plan_after(changes: &[Change]) -> Plan {
    let mut case = Case::new();
    for change in changes {
        change(&mut case);
    }
    case.plan()
}

fn check(table: &[(&[Change], &str)]) {
    for (row, (changes, expected)) in table.iter().enumerate() {
        assert_eq!(summary(&plan_after(changes)), *expected, "row {row}");
    }
}

#[test]
fn a_wanted_copy_is_written_only_when_it_differs() {
    check(&[
        (&[], "Synced(Ready)"),
        (&[UNPLACED, ABSENT], "Place"),
        (&[UNPLACED, METADATA_ONLY], "Place"),
        (&[METADATA_ONLY], "ReadSource"),
        (&[UNREAD], "ReadCopy"),
        (&[ABSENT], "Create"),
        (&[PRESUMED], "Create"),
        (&[PRESUMED, REFERS], "ReadCopy"),
        (&[UNKNOWN], "Trouble(Unreachable)"),
        (&[OUTDATED], "Update"),
        (&[DRIFTED], "Update"),
        (&[DRIFTED, FACTS_ONLY], "ReadCopy"),
        (&[OUTDATED, WRITTEN], "Update"),
        (&[OUTDATED, TERMINATING], "Trouble(Progressing)"),
        (&[OUTDATED, REFUSED, QUIET], "Trouble(Rejected)"),
        (&[ABSENT, REFUSED, QUIET], "Trouble(Rejected)"),
        (&[IGNORED], "Gone"),
        (&[NO_MARKS, CLASHING], r#"Clash("team/other")"#),
    ]);
}

#[test]
fn only_a_released_or_adopted_object_is_taken() {
    check(&[
        (&[RELEASED], "Update"),
        (&[TAKEN_BACK], "ForgetRelease"),
        (&[OFFERED, NO_MARKS], "Update"),
        (&[INHERITED, NO_MARKS], "Update"),
        (&[UNMARKED, ADOPT], "Update"),
        (&[UNMARKED, QUIET], "Trouble(Conflict)"),
        (&[RIVAL, QUIET], "Trouble(Conflict)"),
        (&[FOREIGN, NEW_STATUS, QUIET], "Trouble(Conflict)"),
    ]);
}

#[test]
fn a_copy_is_rewritten_only_where_an_apply_cannot_do_and_only_once() {
    check(&[
        (&[UNMARKED, ADOPT, DEPLOYED], "Rewrite(TakeOver)"),
        (&[RELEASED, DEPLOYED], "Rewrite(TakeOver)"),
        (&[UNMARKED, DEPLOYED, QUIET], "Trouble(Conflict)"),
        (&[DEPLOYED, SHARED], "Synced(Ready)"),
        (&[OUTDATED, DEPLOYED, SHARED], "Update"),
        (&[OUTDATED, DROPS], "Update"),
        (&[OUTDATED, DROPS, SHARED], "Rewrite(Drop)"),
        (&[OUTDATED, INVALID], "Rewrite(Unblock)"),
        (&[OUTDATED, IMMUTABLE, QUIET], "Trouble(Rejected)"),
        (&[OUTDATED, DENIED, QUIET], "Trouble(Rejected)"),
        (&[STALE], "Rewrite(Finish)"),
        (&[DRIFTED, WRITTEN], "Rewrite(Finish)"),
        (&[DRIFTED, WRITTEN, FINISHED], "Synced(Ready)"),
        (&[DRIFTED, STALE, ACCEPTED], "Synced(Ready)"),
        (&[OUTDATED, IGNORES, FACTS_ONLY], "ReadCopy"),
        (&[CONTESTED], "Annotate(Contested)"),
    ]);
}

#[test]
fn force_replaces_only_what_could_be_deleted_and_a_job_runs_once() {
    check(&[
        (&[NO_MARKS, FORCE, OUTDATED], "Update"),
        (&[NO_MARKS, FORCE, OUTDATED, IMMUTABLE], "Verify(Replaced)"),
        (&[NO_MARKS, FORCE, OUTDATED, IMMUTABLE, FACTS_ONLY], "ReadCopy"),
        (&[NO_MARKS, FORCE, OUTDATED, IMMUTABLE, CONFIRMED], "Replace"),
        (&[NO_MARKS, FORCE, OUTDATED, IMMUTABLE, SPEC_CHANGED], "Trouble(Rejected)"),
        (&[NO_MARKS, OUTDATED, IMMUTABLE, CONFIRMED], "Trouble(Rejected)"),
        (&[NO_MARKS, FORCE, OUTDATED, REFUSED, CONFIRMED], "Trouble(Rejected)"),
        (&[NO_MARKS, FORCE, DRIFTED, IMMUTABLE, CONFIRMED], "Trouble(Rejected)"),
        (&[NO_MARKS, FORCE, OUTDATED, IMMUTABLE, CONFIRMED, COPY_SAYS_ORPHAN], "Trouble(Rejected)"),
        (&[NO_MARKS, FORCE, OUTDATED, IMMUTABLE, CONFIRMED, CONTAINER], "Trouble(Rejected)"),
        (&[NO_MARKS, FORCE, OUTDATED, IMMUTABLE, CONFIRMED, CONTAINER, COPY_SAYS_DELETE], "Replace"),
        (&[NO_MARKS, FORCE, OUTDATED, IMMUTABLE, CONFIRMED, CONTAINER, SOURCE_SAYS_DELETE], "Replace"),
        (
            &[NO_MARKS, FORCE, OUTDATED, IMMUTABLE, CONFIRMED, CONTAINER, COPY_SAYS_DELETE, WE_APPLIED_THAT],
            "Trouble(Rejected)",
        ),
        (&[NO_MARKS, FORCE, OUTDATED, IMMUTABLE, CONFIRMED, UNMARKED, ADOPT], "Trouble(Rejected)"),
        (&[NO_MARKS, ONCE, ABSENT], "Create"),
        (&[NO_MARKS, ONCE, RAN, ABSENT], "Synced(Ready)"),
        (&[NO_MARKS, ONCE, RAN_BADLY, ABSENT], r#"Synced(Failed("no"))"#),
        (&[NO_MARKS, ONCE, RAN, PRESUMED], "ReadCopy"),
        (&[NO_MARKS, ONCE, RAN, TERMINATING], "Synced(Ready)"),
    ]);
}

#[test]
fn status_comes_down_after_the_spec_has_gone_up() {
    check(&[
        (&[NEW_STATUS], "CopyStatus { copy_is_current: true }"),
        (&[NEW_STATUS, FACTS_ONLY], "ReadCopy"),
        (&[NEW_STATUS, OUTDATED], "Update"),
        (&[NEW_STATUS, OUTDATED, REFUSED], "CopyStatus { copy_is_current: false }"),
        (&[NEW_STATUS, RELEASED, REFUSED, QUIET], "Trouble(Rejected)"),
        (&[NEW_STATUS, NO_MARKS], "Synced(Ready)"),
    ]);
}

#[test]
fn a_delete_needs_our_copy_and_a_confirmation() {
    check(&[
        (&[DELETE], "Verify(Deleted)"),
        (&[DELETE, SPEC_CHANGED], "Pending"),
        (&[NO_MARKS, UNWANTED], "FindCause"),
        (&[NO_MARKS, UNWANTED, FACTS_ONLY], "ReadCopy"),
        (&[NO_MARKS, UNWANTED, RELEASED], "Gone"),
        (&[DELETE, CONFIRMED], "Delete"),
        (&[DELETE, CONFIRM_RELEASES], "Release"),
        (&[DELETE, CONFIRM_SPARES], "Spared"),
        (&[DELETE, CONFIRMED, COPY_SAYS_ORPHAN], "Release"),
        (&[DELETE, CONFIRMED, NO_MARKS, CONTAINER], "Release"),
        (&[DELETE, CONFIRMED, NO_MARKS, CONTAINER, COPY_SAYS_DELETE], "Delete"),
        (&[DELETE, CONFIRMED, RELEASED], "LetGo"),
        (&[DELETE, CONFIRMED, UNMARKED, ADOPT], "LetGo"),
        (&[DELETE, CONFIRMED, RIVAL], "LetGo"),
        (&[DELETE, CONFIRMED, FOREIGN, VANISHED], "Gone"),
        (&[RELEASE, CONFIRMED], "Release"),
        (&[REPORT, CONFIRMED, VANISHED], "Stray"),
        (&[REPORT, VANISHED, COPY_SAYS_ORPHAN], "Release"),
    ]);
}

#[test]
fn the_finalizer_stays_until_the_copy_is_known_to_be_gone_or_is_orphaned() {
    check(&[
        (&[DELETE, ABSENT], "LetGo"),
        (&[DELETE, UNREAD], "ReadCopy"),
        (&[DELETE, PRESUMED], "ReadCopy"),
        (&[DELETE, TERMINATING], "Synced(Progressing)"),
        (&[DELETE, UNKNOWN, QUIET], "Trouble(Unreachable)"),
        (&[DELETE, CONFIRMED, REFUSED, QUIET], "Trouble(Rejected)"),
        (&[HELD, DELETING, QUIET], "Trouble(UnknownProvider)"),
        (&[RELEASE, ORPHANED], "Release"),
        (&[RELEASE, ORPHANED, UNKNOWN], "LetGo, unreached"),
        (&[RELEASE, ORPHANED, REFUSED], "LetGo, unreached"),
        (&[HELD, DELETING, ORPHANED], "LetGo, unreached"),
    ]);
}

#[test]
fn trouble_is_annotated_once_and_an_outage_only_where_it_blocks_a_deletion() {
    check(&[
        (&[OUTDATED, REFUSED], "Annotate(Rejected)"),
        (&[OUTDATED, REFUSED, ANNOTATED], "Trouble(Rejected)"),
        (&[FOREIGN, ANNOTATED], "Annotate(Conflict)"),
        (&[BLOCKED], "Annotate(ClaimBlocked)"),
        (&[WARNED], "Annotate(PlacementChanged)"),
        (&[ANNOTATED], "Annotate(None)"),
        (&[ANNOTATED, QUIET], "Synced(Ready)"),
        (&[ANNOTATED, UNKNOWN], "Trouble(Unreachable)"),
        (&[DELETE, DELETING, UNKNOWN], "Annotate(Unreachable)"),
    ]);
}

#[test]
fn a_stuck_deletion_names_the_way_out() {
    for stuck in [[DELETE, UNKNOWN], [DELETE, REFUSED], [HELD, DELETING]] {
        let Plan::Done(Verdict::Trouble(problem)) = plan_after(&[stuck[0], stuck[1], QUIET]) else {
            panic!("it is not stuck");
        };
        assert!(problem.message.ends_with("bindery.dev/deletion-policy: Orphan"), "{problem}");
    }
}
