use bindery_api::binding::DeletionPolicy::Protect;

use super::*;

const POLICIES: [DeletionPolicy; 3] = [Protect, Delete, Orphan];
const STRAY: Cause = Cause::Stray { unbinding: false };
const UNBOUND_STRAY: Cause = Cause::Stray { unbinding: true };
const LISTED: Cause = Cause::Requested { named: false };
const NAMED: Cause = Cause::Requested { named: true };
const CAUSES: [Cause; 9] = [
    Cause::Deleted,
    Cause::Unclaimed,
    Cause::Pruned,
    Cause::Unbound,
    STRAY,
    UNBOUND_STRAY,
    Cause::Replaced,
    LISTED,
    NAMED,
];

fn plain(cause: Cause) -> Case<'static> {
    Case {
        cause,
        policy: Protect,
        annotations: [None; 2],
        holds: Holds::Itself,
        older_than_binding: false,
        uid: "u",
        resource_version: "7",
    }
}

fn holding(holds: Holds, cause: Cause) -> Case<'static> {
    Case { holds, ..plain(cause) }
}

fn annotated(annotation: DeletionPolicy, case: Case<'static>) -> Case<'static> {
    Case { annotations: [None, Some(annotation)], ..case }
}

/// The outcome under `Protect`, `Delete` and `Orphan`.
fn row(case: Case<'_>, evidence: &Evidence) -> String {
    let word = |policy| match decide(&Case { policy, ..case }, Some(evidence)) {
        Removal::Verify => "verify",
        Removal::Delete(_) => "delete",
        Removal::Release { orphaned: false } => "release",
        Removal::Release { orphaned: true } => "orphan",
        Removal::Report => "report",
        Removal::Keep(_) => "keep",
        Removal::Wait(_) => "wait",
    };
    POLICIES.map(word).join(" ")
}

fn every_case() -> Vec<Case<'static>> {
    let annotations = [None, Some(Protect), Some(Delete), Some(Orphan)];
    let mut cases = Vec::new();
    for (cause, policy) in CAUSES.into_iter().flat_map(|cause| POLICIES.map(|policy| (cause, policy))) {
        for annotations in annotations.into_iter().flat_map(|source| annotations.map(|copy| [source, copy])) {
            for holds in [Holds::Itself, Holds::Data, Holds::OtherObjects] {
                let case = Case { policy, annotations, holds, ..plain(cause) };
                cases.extend([case, Case { older_than_binding: true, ..case }]);
            }
        }
    }
    cases
}

#[test]
fn each_cause_has_one_outcome_under_each_policy() {
    let (volume, namespace) =
        (|cause| holding(Holds::Data, cause), |cause| holding(Holds::OtherObjects, cause));
    let old = |cause| Case { older_than_binding: true, ..plain(cause) };
    for (case, expected) in [
        (plain(Cause::Deleted), "delete delete orphan"),
        (plain(Cause::Unclaimed), "delete delete delete"),
        (plain(Cause::Pruned), "delete delete delete"),
        (plain(Cause::Unbound), "release delete orphan"),
        (plain(STRAY), "report delete report"),
        (old(STRAY), "report report report"),
        (plain(UNBOUND_STRAY), "release delete orphan"),
        (old(UNBOUND_STRAY), "release release orphan"),
        (old(Cause::Deleted), "delete delete orphan"),
        (volume(Cause::Pruned), "release delete orphan"),
        (volume(Cause::Unbound), "release delete orphan"),
        (annotated(Delete, volume(Cause::Pruned)), "delete delete delete"),
        (annotated(Delete, volume(Cause::Unbound)), "release delete orphan"),
        (namespace(Cause::Pruned), "release release orphan"),
        (namespace(Cause::Unbound), "release release orphan"),
        (annotated(Delete, namespace(Cause::Pruned)), "delete delete delete"),
        (annotated(Delete, namespace(Cause::Unbound)), "release delete orphan"),
        (annotated(Orphan, plain(Cause::Pruned)), "orphan orphan orphan"),
        (annotated(Orphan, plain(STRAY)), "orphan orphan orphan"),
        (plain(Cause::Replaced), "delete delete delete"),
        (volume(Cause::Replaced), "keep keep keep"),
        (namespace(Cause::Replaced), "keep keep keep"),
        (annotated(Delete, volume(Cause::Replaced)), "delete delete delete"),
        (annotated(Orphan, plain(Cause::Replaced)), "keep keep keep"),
        (plain(LISTED), "delete delete delete"),
        (annotated(Delete, volume(LISTED)), "keep keep keep"),
        (namespace(LISTED), "keep keep keep"),
        (annotated(Orphan, plain(LISTED)), "keep keep keep"),
        (annotated(Orphan, volume(NAMED)), "delete delete delete"),
    ] {
        assert_eq!(row(case, &Evidence::Clear), expected, "{case:?}");
    }
}

#[test]
fn evidence_can_only_save_a_copy() {
    let soon = Evidence::Premature("soon".into());
    for (case, evidence, expected) in [
        (plain(Cause::Deleted), Evidence::Outdated, "wait wait orphan"),
        (plain(Cause::Deleted), Evidence::Unexplained, "report report orphan"),
        (plain(Cause::Deleted), Evidence::WantedByAnother, "delete delete orphan"),
        (plain(Cause::Unclaimed), Evidence::InUse, "keep keep keep"),
        (plain(Cause::Unclaimed), Evidence::UsedByReleased, "orphan orphan orphan"),
        (plain(Cause::Pruned), soon.clone(), "wait wait wait"),
        (holding(Holds::Data, Cause::Pruned), soon.clone(), "wait wait wait"),
        (plain(Cause::Pruned), Evidence::WantedByAnother, "orphan orphan orphan"),
        (plain(Cause::Unbound), soon, "release wait orphan"),
        (plain(Cause::Unbound), Evidence::WantedByAnother, "release orphan orphan"),
        (plain(Cause::Unbound), Evidence::Unexplained, "release release orphan"),
        (plain(STRAY), Evidence::Unexplained, "report report report"),
        (plain(Cause::Replaced), Evidence::NoRemedy("drift"), "keep keep keep"),
    ] {
        assert_eq!(row(case, &evidence), expected, "{case:?} with {evidence:?}");
    }
}

#[test]
fn nothing_is_deleted_without_evidence_or_against_an_orphan_annotation_or_by_a_protected_unbind() {
    let deletes = |case: &Case<'_>, evidence| matches!(decide(case, evidence), Removal::Delete(_));
    for case in every_case() {
        assert!(!deletes(&case, None) && !deletes(&case, Some(&Evidence::Outdated)), "{case:?}");
        let orphaned = case.annotations.contains(&Some(Orphan)) && case.cause != NAMED;
        let unbound = matches!(case.cause, Cause::Unbound | Cause::Stray { .. }) && case.policy != Delete;
        assert!(!((orphaned || unbound) && deletes(&case, Some(&Evidence::Clear))), "{case:?}");
    }
}

#[test]
fn a_deletion_names_the_state_that_was_judged() {
    let Removal::Delete(deletion) = decide(&plain(Cause::Deleted), Some(&Evidence::Clear)) else {
        panic!("it is kept");
    };
    assert_eq!(deletion.preconditions(), json!({ "uid": "u", "resourceVersion": "7" }));
}
