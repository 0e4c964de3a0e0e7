use std::{collections::BTreeSet, sync::Arc};

use bindery_api::{
    Reason,
    markers::{self, Owner},
};
use serde_json::json;

use self::Answer::{Goes, NotOurs, Nowhere, Stays, Taken, Waits};
use super::{Peer, Question, Route};
use crate::{
    link::{ProviderState, Role},
    object::{Meta, Problem},
    source::{ResolvedSpec, Rival},
};

const RESOURCE: &str = "widgets.example.com";
const OWNER: &str = "home/team/main";
const EAST: usize = 0;
const WEST: usize = 1;

/// A route without its message.
#[derive(Debug, PartialEq)]
enum Answer {
    Stays(usize),
    Goes(usize),
    Waits(usize),
    Nowhere(Reason),
    Taken(Reason),
    NotOurs,
}

/// A Binding with the providers east and west, and one object in the namespace `team`.
#[derive(Clone, Default)]
struct Scene {
    east: ProviderState,
    west: ProviderState,
    default: Option<&'static str>,
    rival: Option<Rival>,
    names: Option<&'static str>,
    placed_on: Option<&'static str>,
    marked_by: Option<&'static str>,
    deleted: bool,
    /// It has something that we wrote, such as a status.
    written_to: bool,
    uncovered: bool,
    predates_us: bool,
    abandoned: bool,
    /// West has never allowed us anything.
    unallowed: bool,
    copy_on: Option<usize>,
    vouched: bool,
}

impl Scene {
    fn object(&self) -> Meta {
        let managers = if self.written_to {
            json!([{"manager": markers::FIELD_MANAGER, "subresource": "status"}])
        } else {
            json!([])
        };
        let deleted = self.deleted.then_some("2025-01-01T00:00:00Z");
        let metadata = json!({"namespace": "team", "deletionTimestamp": deleted, "managedFields": managers});
        let mut object: Meta = serde_json::from_str(&metadata.to_string()).unwrap();
        let mark = |name: &str, value: Option<&str>| value.map(|value| (name.to_owned(), value.to_owned()));
        object.labels.extend(mark(markers::PLACED_ON, self.placed_on));
        object.annotations.extend(mark(markers::BINDING, self.marked_by));
        object.annotations.extend(mark(markers::CLUSTER_ID, self.names));
        object
    }

    fn ask<T>(&self, ask: impl FnOnce(&Question<'_>) -> T) -> T {
        let mut resolved =
            ResolvedSpec { rivals: self.rival.iter().cloned().collect(), ..ResolvedSpec::default() };
        resolved.spec.default_provider = self.default.map(str::to_owned);
        let peers = [(EAST, &self.east), (WEST, &self.west)].map(|(index, state)| Peer {
            provider: Arc::new(state.clone()),
            holds_copy: self.copy_on == Some(index),
            vouches: self.copy_on == Some(index) && self.vouched,
            was_allowed: !self.unallowed,
        });
        ask(&Question {
            resolved: &resolved,
            owner: &Owner::parse(OWNER).unwrap(),
            resource: RESOURCE,
            object: &self.object(),
            admitted: !self.uncovered,
            predates_us: self.predates_us,
            abandoned: self.abandoned,
            peers: &peers,
        })
    }

    fn answer(&self) -> Answer {
        self.ask(|question| match question.route() {
            Route::Stays(index) => Stays(index),
            Route::Goes(index) => Goes(index),
            Route::Waits(index, _) => Waits(index),
            Route::Nowhere(problem) => Nowhere(problem.reason),
            Route::Taken(problem) => Taken(problem.reason),
            Route::NotOurs => NotOurs,
        })
    }
}

/// A provider that answers, offers the resource, and has been listed.
fn up(name: &str) -> ProviderState {
    ProviderState {
        name: name.into(),
        id: Some(format!("{name}-id")),
        connection: Some(Ok(())),
        offers: [(RESOURCE.to_owned(), true)].into(),
        copies_listed: true,
        ..ProviderState::default()
    }
}

fn down(provider: ProviderState) -> ProviderState {
    ProviderState { connection: Some(Err(Problem::new(Reason::Unreachable, "no answer"))), ..provider }
}

fn lacking(name: &str) -> ProviderState {
    ProviderState { offers: [(RESOURCE.to_owned(), false)].into(), ..up(name) }
}

fn draining(name: &str) -> ProviderState {
    ProviderState { role: Role::Draining, ..up(name) }
}

/// A provider that has never been heard from.
fn silent(name: &str) -> ProviderState {
    ProviderState { name: name.into(), ..ProviderState::default() }
}

fn both() -> Scene {
    Scene { east: up("east"), west: up("west"), ..Scene::default() }
}

fn bound_for_east() -> Scene {
    Scene { default: Some("east"), ..both() }
}

fn placed_on_west() -> Scene {
    Scene { placed_on: Some("west-id"), marked_by: Some(OWNER), ..bound_for_east() }
}

#[track_caller]
fn check(cases: &[(&str, Scene, Answer)]) {
    for (case, scene, expected) in cases {
        assert_eq!(scene.answer(), *expected, "{case}");
    }
}

/// Like [`check`], and no outage may change an answer.
#[track_caller]
fn check_through_outages(cases: &[(&str, Scene, Answer)]) {
    check(cases);
    for (case, scene, expected) in cases {
        let (east, west) = (down(scene.east.clone()), down(scene.west.clone()));
        for (outage, scene) in [
            ("east", Scene { east: east.clone(), ..scene.clone() }),
            ("west", Scene { west: west.clone(), ..scene.clone() }),
            ("both", Scene { east, west, ..scene.clone() }),
        ] {
            assert_eq!(scene.answer(), *expected, "{case}, with {outage} down");
        }
    }
}

#[test]
fn a_new_object_goes_where_it_says_else_to_the_default_else_to_the_only_offer() {
    let naming = |name| Scene { names: Some(name), ..bound_for_east() };
    let unknown = || Nowhere(Reason::UnknownProvider);
    check_through_outages(&vec![
        ("by name", naming("west"), Goes(WEST)),
        ("by ID", naming("west-id"), Goes(WEST)),
        ("with white space", naming(" west\n"), Goes(WEST)),
        ("an empty name", naming(""), Goes(EAST)),
        ("an unknown name", naming("north"), unknown()),
        ("the name of one that drains", Scene { west: draining("west"), ..naming("west") }, unknown()),
        ("the default", bound_for_east(), Goes(EAST)),
        ("an unknown default", Scene { default: Some("north"), ..both() }, unknown()),
        ("a default without the resource", Scene { east: lacking("east"), ..bound_for_east() }, Goes(WEST)),
        ("one offer", Scene { east: lacking("east"), ..both() }, Goes(WEST)),
        ("the other drains", Scene { west: draining("west"), ..both() }, Goes(EAST)),
        ("two offers", both(), Nowhere(Reason::AmbiguousProvider)),
        (
            "no offer",
            Scene { east: lacking("east"), west: lacking("west"), ..both() },
            Nowhere(Reason::ResourceNotFound),
        ),
        ("not covered", Scene { uncovered: true, ..bound_for_east() }, NotOurs),
        ("already deleted", Scene { deleted: true, ..bound_for_east() }, NotOurs),
    ]);
}

#[test]
fn a_provider_that_has_not_been_asked_is_never_ruled_out() {
    let unheard = || Scene { west: silent("west"), ..both() };
    let failed = || Scene { west: down(silent("west")), ..both() };
    check(&[
        ("it may offer the resource", unheard(), Nowhere(Reason::Progressing)),
        ("it may, and fails", failed(), Nowhere(Reason::AmbiguousProvider)),
        ("it may have the ID", Scene { names: Some("west-id"), ..unheard() }, Nowhere(Reason::Progressing)),
        ("it fails to say", Scene { names: Some("west-id"), ..failed() }, Nowhere(Reason::UnknownProvider)),
        ("it is the default", Scene { default: Some("west"), ..failed() }, Goes(WEST)),
        ("another is the default", Scene { default: Some("east"), ..unheard() }, Goes(EAST)),
    ]);
}

#[test]
fn an_object_that_has_a_place_keeps_it() {
    let replaced =
        ProviderState { id: Some("new-id".into()), former_ids: vec!["west-id".into()], ..up("west") };
    check_through_outages(&[
        ("another default", placed_on_west(), Stays(WEST)),
        ("it names another", Scene { names: Some("east"), ..placed_on_west() }, Stays(WEST)),
        ("its provider drains", Scene { west: draining("west"), ..placed_on_west() }, Stays(WEST)),
        ("no longer offered", Scene { west: lacking("west"), ..placed_on_west() }, Stays(WEST)),
        ("no longer covered", Scene { uncovered: true, ..placed_on_west() }, Stays(WEST)),
        ("deleted", Scene { deleted: true, ..placed_on_west() }, Stays(WEST)),
        ("a cluster declared in its place", Scene { west: replaced, ..placed_on_west() }, Stays(WEST)),
        (
            "its provider has left",
            Scene { west: up("north"), ..placed_on_west() },
            Nowhere(Reason::UnknownProvider),
        ),
        (
            "a label alone, not covered",
            Scene { uncovered: true, marked_by: None, ..placed_on_west() },
            NotOurs,
        ),
    ]);
}

#[test]
fn a_copy_counts_if_we_have_synced_it_or_if_the_object_may_have_lost_its_marks() {
    let listed = || Scene { copy_on: Some(WEST), ..bound_for_east() };
    let old = || Scene { predates_us: true, ..listed() };
    check_through_outages(&[
        ("synced, and marks wiped", Scene { vouched: true, ..listed() }, Stays(WEST)),
        (
            "synced, and label edited",
            Scene { vouched: true, placed_on: Some("east-id"), ..listed() },
            Stays(WEST),
        ),
        ("listed, for a new object", listed(), Goes(EAST)),
        ("listed, for an old one", old(), Stays(WEST)),
        ("listed, against the label", Scene { placed_on: Some("east-id"), ..old() }, Stays(EAST)),
        ("listed, against the name", Scene { names: Some("east"), ..old() }, Goes(EAST)),
        ("so, but it has a status", Scene { names: Some("east"), written_to: true, ..old() }, Stays(WEST)),
    ]);
}

#[test]
fn an_old_object_without_marks_waits_for_a_provider_that_may_have_its_copy() {
    let unlisted = || ProviderState { copies_listed: false, ..up("west") };
    let old = |west| Scene { west, predates_us: true, ..bound_for_east() };
    let dialling = || old(ProviderState { connection: None, ..unlisted() });
    check(&[
        ("listed", old(up("west")), Goes(EAST)),
        ("not listed yet", old(unlisted()), Waits(EAST)),
        ("the object is new", Scene { predates_us: false, ..old(unlisted()) }, Goes(EAST)),
        ("the object names its provider", Scene { names: Some("east"), ..old(unlisted()) }, Goes(EAST)),
        ("the object goes there anyway", Scene { default: Some("west"), ..old(unlisted()) }, Goes(WEST)),
        ("never identified", old(silent("west")), Goes(EAST)),
        ("no answer yet", dialling(), Waits(EAST)),
        ("down", old(down(unlisted())), Waits(EAST)),
        ("down, and it never allowed us", Scene { unallowed: true, ..old(down(unlisted())) }, Goes(EAST)),
        (
            "down, and the object names another",
            Scene { names: Some("east"), ..old(down(unlisted())) },
            Goes(EAST),
        ),
        (
            "so, but the object has a status",
            Scene { names: Some("east"), written_to: true, ..old(down(unlisted())) },
            Waits(EAST),
        ),
    ]);
}

#[test]
fn an_object_that_another_has_marked_is_taken_only_if_that_binding_has_gone() {
    let of = |owner| Scene { marked_by: Some(owner), ..placed_on_west() };
    let sibling = || of("home/team/other");
    check_through_outages(&[
        ("another consumer", of("abroad/team/main"), Taken(Reason::ConsumerChanged)),
        ("another Binding", sibling(), Taken(Reason::Overlap)),
        ("one that has gone", Scene { abandoned: true, ..sibling() }, Stays(WEST)),
        (
            "although we hold a copy",
            Scene { copy_on: Some(WEST), vouched: true, ..sibling() },
            Taken(Reason::Overlap),
        ),
        ("for a provider that we lack", Scene { names: Some("north"), ..sibling() }, NotOurs),
        ("where we cover nothing", Scene { uncovered: true, ..sibling() }, NotOurs),
    ]);
}

#[test]
fn of_two_bindings_the_one_with_the_named_provider_takes_an_object_else_the_older() {
    let only = |name: &str| BTreeSet::from([name.to_owned()]);
    let older = || Rival {
        binding: "team/other".into(),
        older: true,
        namespaces: only("team"),
        resources: only(RESOURCE),
        providers: only("north"),
    };
    let younger = || Rival { older: false, ..older() };
    let against = |rival, names| Scene { rival: Some(rival), names, ..bound_for_east() };
    check_through_outages(&[
        ("older", against(older(), None), Taken(Reason::Overlap)),
        ("younger", against(younger(), None), Goes(EAST)),
        ("in another namespace", against(Rival { namespaces: only("other"), ..older() }, None), Goes(EAST)),
        ("of another resource", against(Rival { resources: only("other"), ..older() }, None), Goes(EAST)),
        ("only it has the provider", against(younger(), Some("north")), NotOurs),
        ("only we have it", against(older(), Some("west")), Goes(WEST)),
        (
            "both have it",
            against(Rival { providers: only("west"), ..older() }, Some("west")),
            Taken(Reason::Overlap),
        ),
        ("neither has it", against(younger(), Some("south")), Nowhere(Reason::UnknownProvider)),
        ("it is ours already", Scene { rival: Some(older()), ..placed_on_west() }, Stays(WEST)),
    ]);
}

#[test]
fn placement_has_changed_only_if_the_object_names_another_provider_of_the_binding() {
    for (names, changed) in [
        (None, false),
        (Some("west"), false),
        (Some("west-id"), false),
        (Some("its-name-before"), false),
        (Some("east"), true),
        (Some("east-id"), true),
    ] {
        let problem = Scene { names, ..placed_on_west() }.ask(|question| question.placement_changed(WEST));
        let reason = problem.map(|problem| problem.reason);
        assert_eq!(reason, changed.then_some(Reason::PlacementChanged), "{names:?}");
    }
}
