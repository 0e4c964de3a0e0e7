use std::sync::Arc;

use bindery_api::{
    Reason,
    binding::{
        DeletionPolicy::{Delete, Orphan, Protect},
        KubeconfigSecretRef, Provider,
    },
};

use super::{Current, assign, next_role};
use crate::{
    link::{Counts, Delivery, ProviderState, Report, Role, TypeProblem},
    object::Problem,
};

fn secret(name: &str) -> KubeconfigSecretRef {
    KubeconfigSecretRef { name: name.into(), ..KubeconfigSecretRef::default() }
}

fn active(name: &str, secret_name: &str) -> ProviderState {
    ProviderState { name: name.into(), secret: secret(secret_name), ..ProviderState::default() }
}

fn draining(name: &str, secret_name: &str) -> ProviderState {
    ProviderState { role: Role::Draining, ..active(name, secret_name) }
}

fn entry(name: &str, secret_name: &str) -> Provider {
    Provider { name: name.into(), kubeconfig_secret_ref: secret(secret_name), cluster_id: None }
}

#[test]
fn an_entry_continues_the_provider_that_it_is_most_like() {
    let known = [active("east", "one"), active("west", "two"), draining("north", "three")];
    for (case, entries, expected) in [
        ("unchanged", vec![entry("east", "one"), entry("west", "two")], vec![Some(0), Some(1)]),
        ("reordered", vec![entry("west", "two"), entry("east", "one")], vec![Some(1), Some(0)]),
        ("renamed", vec![entry("sunset", "two")], vec![Some(1)]),
        ("with a new Secret", vec![entry("west", "new")], vec![Some(1)]),
        ("new in both", vec![entry("south", "new")], vec![None]),
        ("names swapped", vec![entry("east", "two"), entry("west", "one")], vec![Some(1), Some(0)]),
        ("a twin in front", vec![entry("twin", "one"), entry("east", "one")], vec![None, Some(0)]),
        ("split in two", vec![entry("east", "new"), entry("sunrise", "one")], vec![None, Some(0)]),
        ("back from draining", vec![entry("arctic", "three")], vec![Some(2)]),
        ("the name of one that drains", vec![entry("north", "new")], vec![None]),
    ] {
        assert_eq!(assign(&known, &entries, false), expected, "{case}");
    }
}

#[test]
fn another_key_or_context_of_a_secret_is_another_provider() {
    for reference in [
        KubeconfigSecretRef { key: Some("staging".into()), ..secret("one") },
        KubeconfigSecretRef { context: Some("staging".into()), ..secret("one") },
    ] {
        let other = Provider { kubeconfig_secret_ref: reference, ..entry("west", "one") };
        assert_eq!(assign(&[active("east", "one")], &[other], false), [None]);
    }
}

#[test]
fn a_lone_secret_with_a_new_name_inherits_the_pin_if_there_is_only_one() {
    let old = || active("old", "old");
    let selected = || ProviderState { selected: true, ..active("found", "found") };
    for (case, known, lone, expected) in [
        ("one pin", vec![old()], true, Some(0)),
        ("beside one that drains", vec![draining("west", "west"), old()], true, Some(1)),
        ("beside a selected one", vec![selected(), old()], true, Some(1)),
        ("its own Secret first", vec![old(), draining("west", "new")], true, Some(1)),
        ("two pins", vec![old(), active("west", "west")], true, None),
        ("no pin", vec![selected()], true, None),
        ("only one that drains", vec![draining("west", "west")], true, None),
        ("nothing known", vec![], true, None),
        ("in a list", vec![old()], false, None),
    ] {
        assert_eq!(assign(&known, &[entry("new", "new")], lone), [expected], "{case}");
    }
}

/// The providers in the spec have all answered, and objects have been bound.
const USUAL: Current = Current { identified: true, answered: true, binds: true };
const NEVER_BOUND: Current = Current { binds: false, ..USUAL };
const UNIDENTIFIED: Current = Current { identified: false, ..USUAL };

/// A provider that answers, has been swept, and has nothing left.
fn empty(role: Role) -> Report {
    Report {
        delivery: Delivery::Sweeping,
        provider: Arc::new(ProviderState { role, connection: Some(Ok(())), ..ProviderState::default() }),
        settled: true,
        complete: true,
        request_handled: true,
        type_problems: Vec::new(),
        counts: Counts::default(),
    }
}

fn holding(role: Role, placed: i64, unfinished: i64) -> Report {
    Report { counts: Counts { placed, unfinished, ..Counts::default() }, ..empty(role) }
}

fn unswept(role: Role) -> Report {
    Report { settled: false, complete: false, ..empty(role) }
}

fn partly_listed(role: Role) -> Report {
    let type_problem = TypeProblem::sync("secrets", Problem::new(Reason::Forbidden, "cannot list"));
    Report { type_problems: vec![type_problem], complete: false, ..empty(role) }
}

fn failing(reason: Reason) -> Report {
    let mut report = unswept(Role::Draining);
    Arc::make_mut(&mut report.provider).connection = Some(Err(Problem::new(reason, "cannot connect")));
    report
}

#[test]
fn a_departed_provider_moves_on_only_when_it_is_known_to_be_done() {
    for (case, report, current, expected) in [
        ("it has objects", holding(Role::Draining, 1, 1), USUAL, Some(Role::Draining)),
        ("its objects may not be known yet", unswept(Role::Draining), USUAL, Some(Role::Draining)),
        ("a list has failed", partly_listed(Role::Draining), USUAL, Some(Role::Draining)),
        ("an entry may turn out to be it", empty(Role::Draining), UNIDENTIFIED, Some(Role::Draining)),
        ("only manifests are left", holding(Role::Draining, 0, 1), USUAL, Some(Role::Leaving)),
        ("it cannot have objects", unswept(Role::Draining), NEVER_BOUND, Some(Role::Leaving)),
        ("an object has turned up", holding(Role::Leaving, 1, 1), USUAL, Some(Role::Draining)),
        ("such an entry has been added", empty(Role::Leaving), UNIDENTIFIED, Some(Role::Draining)),
        ("manifests are being removed", holding(Role::Leaving, 0, 1), USUAL, Some(Role::Leaving)),
        ("they may not be known yet", unswept(Role::Leaving), NEVER_BOUND, Some(Role::Leaving)),
        ("they could not be listed", partly_listed(Role::Leaving), NEVER_BOUND, Some(Role::Leaving)),
        ("all is gone", empty(Role::Leaving), USUAL, None),
    ] {
        assert_eq!(next_role(&report, Protect, &current), expected, "{case}");
    }
}

#[test]
fn one_that_fails_is_dropped_only_if_its_secret_is_gone_or_nothing_is_owed_to_it() {
    let (down, no_secret) = (|| failing(Reason::Unreachable), || failing(Reason::SecretNotFound));
    let stays = Some(Role::Draining);
    for (case, report, policy, current, expected) in [
        ("its Secret is gone", no_secret(), Delete, USUAL, None),
        (
            "an entry has yet to answer",
            no_secret(),
            Delete,
            Current { answered: false, ..UNIDENTIFIED },
            stays,
        ),
        ("it may have objects", down(), Orphan, USUAL, stays),
        ("its manifests are to be deleted", down(), Delete, NEVER_BOUND, stays),
        ("its manifests are orphaned", down(), Orphan, NEVER_BOUND, None),
        ("its manifests are kept", down(), Protect, NEVER_BOUND, None),
        (
            "an entry may turn out to be it",
            down(),
            Orphan,
            Current { identified: false, ..NEVER_BOUND },
            stays,
        ),
    ] {
        assert_eq!(next_role(&report, policy, &current), expected, "{case}");
    }
}
