use std::{sync::Arc, time::Duration};

use bindery_api::{Reason, status::Flow};
use k8s_openapi::api::core::v1::ConfigMap;
use tokio::time::Instant;

use super::{
    LinkState, PARALLEL_KEYS,
    event::{Command, Event, Holder, Pace, Swept, Watched},
};
use crate::{
    cluster::ListQuery,
    decide::{End, Key, Sources, TypeId, Verdict},
    link::{
        extent::Extent,
        provider::{ProviderEvent, ProviderState, Role},
        synced_type::{SyncedType, TypeProblem},
    },
    object::{Kind, Place, Problem},
};

/// A link, and what its task would know.
struct Scene {
    state: LinkState,
    now: Instant,
    sweep: (u64, Extent),
    poll: Instant,
    /// What the last step has had the task do.
    done: Vec<String>,
}

type Step = fn(&mut Scene);

fn synced() -> Arc<SyncedType> {
    let kind = Kind::of::<ConfigMap>();
    let id = Arc::new(TypeId::new(Flow::Export, &kind, Sources::InConsumer));
    Arc::new(SyncedType::new(id, kind, ["a".to_owned()].into(), &[].into()))
}

fn key(name: usize) -> Key {
    synced().id.key(Place::new("a", name.to_string()))
}

fn watched(namespace: &str) -> Arc<Watched> {
    Arc::new(Watched {
        query: ListQuery::new(&synced().kind, namespace),
        objects: Some((synced().id.clone(), End::Copy)),
    })
}

fn problem(reason: Reason) -> Problem {
    Problem::new(reason, "it failed")
}

impl Scene {
    fn on(&mut self, event: Event) {
        for command in self.state.on(event, self.now) {
            self.done.push(match command {
                Command::Sweep(number, extent) => {
                    let parts =
                        extent.resources.iter().chain(&extent.namespaces).cloned().collect::<Vec<_>>();
                    self.sweep = (number, extent);
                    format!("Sweep({})", if self.sweep.1.all { "all".into() } else { parts.join(" ") })
                }
                Command::Poll(poll) => {
                    self.poll = poll.began;
                    let watches = poll
                        .watches
                        .iter()
                        .map(|(watched, cursor)| format!("{}@{cursor}", watched.query.namespace));
                    format!("Poll({})", watches.collect::<Vec<_>>().join(" "))
                }
                Command::CancelSweep => "CancelSweep".into(),
                Command::CancelPolls => "CancelPolls".into(),
                Command::Connect => "Connect".into(),
                Command::Reconcile(..) => "Reconcile".into(),
                Command::Disconnect => "Disconnect".into(),
                Command::Lend(_) => "Lend".into(),
                Command::Reroute | Command::Report | Command::ReportNow => continue,
            });
        }
    }

    /// Lets time pass, with every alarm on the way.
    fn wait(&mut self, seconds: u64) {
        let end = self.now + Duration::from_secs(seconds);
        while let Some(alarm) = self.state.alarm.filter(|alarm| *alarm <= end) {
            assert!(alarm > self.now, "the alarm would ring for ever");
            self.now = alarm;
            self.on(Event::Tick);
        }
        self.now = end;
    }

    fn open(&mut self, namespace: &str) {
        let sweep = self.sweep.0;
        self.on(Event::Provider(ProviderEvent::Connection(Ok(()))));
        self.on(Event::Opened { sweep, types: vec![synced()], writable: Arc::default(), whole: true });
        self.on(Event::Listed(sweep, watched(namespace), sweep.to_string()));
    }

    fn finish(&mut self, namespace: &str, problems: Vec<TypeProblem>) {
        self.open(namespace);
        let (sweep, extent) = self.sweep.clone();
        let skipped =
            (!extent.has(Flow::Export, "configmaps")).then(|| synced().id.clone()).into_iter().collect();
        let (troubled, listed) = (!problems.is_empty(), [watched(namespace)].into());
        self.on(Event::Swept(
            sweep,
            Some(Swept { extent, problems, troubled, look_again: false, listed, skipped }),
        ));
    }
}

const SERVE: Step = |scene| {
    scene.on(Event::Serve(Some(Pace {
        interval: Duration::from_mins(10),
        poll_window: Duration::from_hours(1),
    })));
};
const PAUSE: Step = |scene| scene.on(Event::Pause);
const SECOND: Step = |scene| scene.wait(1);
const INTERVAL: Step = |scene| scene.wait(600);
const OPENED: Step = |scene| scene.open("a");
const SWEPT: Step = |scene| scene.finish("a", Vec::new());
const SWEPT_B: Step = |scene| scene.finish("b", Vec::new());
const SWEPT_PARTLY: Step =
    |scene| scene.finish("a", vec![TypeProblem::sync("secrets", problem(Reason::Forbidden))]);
const UNCONNECTED: Step = |scene| scene.on(Event::Swept(scene.sweep.0, None));
const NAMESPACE: Step =
    |scene| scene.on(Event::Changed(Extent { namespaces: ["b".to_owned()].into(), ..Extent::default() }));
const MANIFESTS: Step =
    |scene| scene.on(Event::Changed(Extent { flows: [Flow::Manifest].into(), ..Extent::default() }));
const CRD: Step = |scene| scene.on(Event::Check(Extent::resource("widgets")));
const REQUESTED: Step = |scene| scene.on(Event::Requested);
const ROTATED: Step = |scene| scene.on(Event::CredentialsChanged);
const DRAINING: Step = |scene| scene.on(Event::Provider(ProviderEvent::Role(Role::Draining)));
const DOWN: Step =
    |scene| scene.on(Event::Provider(ProviderEvent::Connection(Err(problem(Reason::Unreachable)))));
const NO_SECRET: Step =
    |scene| scene.on(Event::Provider(ProviderEvent::Connection(Err(problem(Reason::SecretNotFound)))));
const REWOUND: Step = |scene| scene.on(Event::Rewound);
const EDIT: Step = |scene| scene.on(Event::Recheck(key(0)));
const CLAIM: Step = |scene| scene.on(Event::Claim(key(0)));
const CONNECTED: Step = |scene| scene.on(Event::KeyedPassConnected(true));
const DONE: Step = |scene| {
    scene.on(Event::Returned(key(0), Some(Verdict::Gone.into()), Holder::KeyedPass));
};
const ADVANCED: Step = |scene| scene.on(Event::Advanced(watched("a"), "99".into()));
const POLL_ENDED: Step = |scene| scene.on(Event::PollEnded(scene.poll));
const POLL_WORKS: Step = |scene| scene.on(Event::PollWorks(scene.poll));
const POLL_BROKE: Step = |scene| {
    scene.on(Event::PollFailed(scene.poll, problem(Reason::Unreachable), None));
};
const WATCH_LOST: Step = |scene| {
    scene.on(Event::PollFailed(scene.poll, problem(Reason::Unreachable), Some(watched("a"))));
};
/// It has been swept, and polls from the cursor 1.
const RUNNING: Step = |scene| [SERVE, SWEPT, SECOND].iter().for_each(|step| step(scene));

fn play(steps: &[Step]) -> Scene {
    let (state, now) = (LinkState::new(ProviderState::default()), Instant::now());
    let mut scene = Scene { state, now, sweep: (0, Extent::default()), poll: now, done: Vec::new() };
    for step in steps {
        scene.done.clear();
        step(&mut scene);
    }
    scene
}

/// Each row has what its last step makes the task do, and whether the link is settled then.
fn check(table: &[(&[Step], &str, bool)]) {
    for (row, (steps, commands, settled)) in table.iter().enumerate() {
        let scene = play(steps);
        assert_eq!(
            (scene.done.join(", ").as_str(), scene.state.report().settled),
            (*commands, *settled),
            "row {row}"
        );
    }
}

#[test]
fn nothing_starts_under_a_spec_that_is_out_of_date() {
    check(&[
        (&[INTERVAL], "", false),
        (&[SERVE], "Sweep(all)", false),
        (&[SERVE, EDIT], "", false),
        (&[SERVE, PAUSE], "CancelSweep", false),
        (&[SERVE, PAUSE, SWEPT], "", false),
        (&[RUNNING, PAUSE], "CancelPolls", false),
        (&[RUNNING, EDIT, CONNECTED, PAUSE], "Disconnect, CancelPolls", false),
        (&[RUNNING, PAUSE, EDIT, INTERVAL], "", false),
        (&[RUNNING, PAUSE, EDIT, SERVE], "Sweep(all)", false),
        (&[RUNNING, PAUSE, EDIT, SERVE, OPENED], "Connect, Poll(a@1)", false),
        (&[RUNNING, DRAINING], "Sweep(all), CancelPolls", false),
    ]);
}

#[test]
fn a_change_starts_work_only_for_what_it_touches() {
    check(&[
        (&[RUNNING, NAMESPACE], "Sweep(b)", false),
        (&[RUNNING, NAMESPACE, SWEPT_B], "Poll(b@2)", true),
        (&[RUNNING, CRD], "Sweep(widgets)", true),
        (&[RUNNING, CRD, NAMESPACE], "", false),
        (&[RUNNING, CRD, NAMESPACE, SECOND, SWEPT], "Sweep(b)", false),
        (&[RUNNING, ADVANCED, ROTATED], "CancelPolls, Poll(a@99)", true),
        (&[RUNNING, REQUESTED, ROTATED], "CancelPolls, Poll(a@1)", true),
        (&[RUNNING, WATCH_LOST], "Sweep(configmaps)", true),
        (&[RUNNING, NAMESPACE, SWEPT_B, INTERVAL], "Sweep(all)", true),
        // A part cannot build on a sweep that has left something out.
        (&[SERVE, SWEPT_PARTLY, NAMESPACE, SECOND], "Sweep(all)", false),
        (&[RUNNING, CRD, SWEPT_PARTLY, SECOND], "Sweep(all)", true),
        (&[RUNNING, CRD, OPENED, SECOND, MANIFESTS], "CancelSweep, Sweep(all)", false),
        (&[RUNNING, MANIFESTS, SECOND, MANIFESTS], "CancelSweep, Sweep()", false),
    ]);
}

#[test]
fn only_a_whole_sweep_ends_an_outage_and_no_cursor_outlasts_one() {
    check(&[
        (&[RUNNING, DOWN], "CancelPolls, Sweep(all)", false),
        (&[RUNNING, DOWN, UNCONNECTED], "", false),
        (&[RUNNING, DOWN, UNCONNECTED, EDIT], "", false),
        (&[RUNNING, DOWN, UNCONNECTED, SECOND], "Sweep(all)", false),
        (&[RUNNING, DOWN, SWEPT], "Poll(a@2)", true),
        (&[RUNNING, DOWN, SECOND, ROTATED], "CancelSweep, Sweep(all)", false),
        (&[RUNNING, REQUESTED, DOWN, SWEPT], "Poll(a@2)", false),
        (&[RUNNING, REQUESTED, SECOND, NO_SECRET], "CancelSweep, CancelPolls, Sweep(all)", false),
        (&[RUNNING, ADVANCED, REWOUND], "CancelPolls, Sweep(all)", false),
        (&[RUNNING, ADVANCED, REWOUND, SWEPT], "Poll(a@2)", true),
    ]);
}

#[test]
fn a_key_has_one_holder_and_a_keyed_pass_ends_when_it_is_idle_or_old() {
    check(&[
        (&[RUNNING, EDIT], "Connect", true),
        (&[RUNNING, EDIT, CONNECTED], "Reconcile", true),
        (&[RUNNING, EDIT, CONNECTED, EDIT], "", true),
        (&[RUNNING, EDIT, CONNECTED, CLAIM], "", true),
        (&[RUNNING, EDIT, CONNECTED, EDIT, DONE], "Reconcile", true),
        (&[RUNNING, EDIT, CONNECTED, DONE], "Disconnect", true),
        (&[RUNNING, EDIT, CONNECTED, SECOND, SECOND], "Disconnect", true),
        (&[RUNNING, EDIT, CONNECTED, SECOND, SECOND, EDIT, DONE], "Connect", true),
        (&[RUNNING, CLAIM], "Lend", true),
    ]);
    let burst: Step = |scene| (0..200).for_each(|name| scene.on(Event::Recheck(key(name))));
    assert_eq!(play(&[RUNNING, burst, CONNECTED]).done.len(), PARALLEL_KEYS);
    assert_eq!(play(&[RUNNING, burst, CONNECTED, DONE]).done, ["Reconcile"]);
}

#[test]
fn polls_follow_each_other_and_three_failures_in_a_row_are_reported() {
    check(&[
        (&[SERVE, OPENED], "", false),
        (&[SERVE, OPENED, SECOND], "Poll(a@1)", false),
        (&[RUNNING, ADVANCED, POLL_ENDED], "Poll(a@99)", true),
        (&[RUNNING, POLL_BROKE], "CancelPolls", true),
        (&[RUNNING, POLL_BROKE, SECOND], "Poll(a@1)", true),
    ]);
    let fail: Step = |scene| [POLL_BROKE, SECOND, SECOND, SECOND].iter().for_each(|step| step(scene));
    for (steps, reported) in [
        (&[RUNNING, fail, fail][..], 0),
        (&[RUNNING, fail, fail, fail], 1),
        (&[RUNNING, fail, fail, fail, POLL_WORKS], 0),
    ] {
        assert_eq!(play(steps).state.report().type_problems.len(), reported);
    }
}

#[test]
fn a_request_is_handled_by_a_sweep_that_began_after_it_and_a_link_without_a_pace_does_no_more() {
    let once: Step = |scene| scene.on(Event::Serve(None));
    for (steps, handled) in [
        (&[SERVE, REQUESTED, SWEPT][..], false),
        (&[RUNNING, REQUESTED, SWEPT], true),
        (&[RUNNING, REQUESTED, UNCONNECTED], true),
        (&[RUNNING, REQUESTED, DRAINING], false),
    ] {
        assert_eq!(play(steps).state.is_request_handled(), handled);
    }
    check(&[
        (&[once], "", false),
        (&[once, REQUESTED], "Sweep(all)", false),
        (&[once, REQUESTED, SWEPT_PARTLY, EDIT, INTERVAL], "", true),
    ]);
}
