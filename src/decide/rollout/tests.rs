use bindery_api::{
    binding::Rollout,
    status::{RolloutPhase as Phase, RolloutStatus},
};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Decision, Fault, Input, Preflight, Provider, Request, Seen, decide, stage::parallel, undo_targets,
};
use crate::object::{Problem, problem};

/// The providers `a`, which is the canary, and `b` and `c`. They start at `r1`.
struct Fleet {
    spec: Rollout,
    stored: Option<RolloutStatus>,
    providers: Vec<Provider>,
    newest: &'static str,
    request: Option<String>,
    suspended: bool,
    now: i64,
}

impl Fleet {
    fn new(mut canary: Value) -> Self {
        json_patch::merge(
            &mut canary,
            &json!({"name": "canary", "providerSelector": {"matchLabels": {"name": "a"}}}),
        );
        let spec = serde_json::from_value(json!({"stages": [canary], "deadline": "100s", "historyLimit": 2}))
            .unwrap();
        let provider = |name: &str| Provider {
            key: name.into(),
            name: name.into(),
            labels: [("name".into(), name.into())].into(),
            ..Provider::default()
        };
        let providers = ["a", "b", "c"].map(provider).into();
        let mut fleet =
            Self { spec, stored: None, providers, newest: "r1", request: None, suspended: false, now: 0 };
        (0..3).for_each(|index| fleet.has(index, "r1", None));
        assert_eq!(fleet.at(0), (Phase::Complete, "r1 r1 r1".into()));
        fleet
    }

    /// The fault is about an object with this digest.
    fn has(&mut self, index: usize, revision: &str, fault: Option<(Problem, &str)>) {
        let faults = fault
            .map(|(problem, digest)| Fault { problem, digest: Some(digest.into()) })
            .into_iter()
            .collect();
        self.providers[index].given = Some(revision.into());
        self.providers[index].seen =
            Seen::Objects { revision: Some(revision.into()), faults, is_pruning: false };
    }

    fn decide(&self) -> Decision {
        decide(&Input {
            spec: &self.spec,
            stored: self.stored.as_ref(),
            newest: Some(self.newest),
            source: String::new(),
            baseline: Some("r1"),
            providers: &self.providers,
            preflight: Some(&Preflight::default()),
            approval: None,
            request: self.request.as_deref(),
            suspended: self.suspended,
            now: Timestamp::from_second(self.now).unwrap(),
        })
    }

    /// The phase at this time, and what each provider is to have.
    fn at(&mut self, now: i64) -> (Phase, String) {
        self.now = now;
        self.stored = self.decide().progress;
        let Decision { progress, orders, .. } = self.decide();
        let revisions: Vec<_> =
            orders.iter().map(|order| order.revision.as_deref().unwrap_or("keep")).collect();
        self.stored = progress;
        (self.progress().phase, revisions.join(" "))
    }

    fn publish(&mut self, revision: &'static str) -> (Phase, String) {
        self.newest = revision;
        self.at(self.now)
    }

    fn complete(&mut self, revision: &'static str) {
        self.publish(revision);
        (0..3).for_each(|index| self.has(index, revision, None));
        assert_eq!(self.at(self.now).0, Phase::Complete);
    }

    fn progress(&self) -> &RolloutStatus {
        self.stored.as_ref().unwrap()
    }
}

fn crash(digest: &str) -> (Problem, &str) {
    (problem!(Failed, "it crashes"), digest)
}

#[test]
fn a_share_is_rounded_up_and_nothing_comes_out_as_zero() {
    for (most, total, expected) in [
        (json!(null), 7, 7),
        (json!(2), 7, 2),
        (json!("25%"), 5, 2),
        (json!("1%"), 3, 1),
        (json!("100%"), 3, 3),
        (json!("x"), 3, 1),
        (json!(-1), 3, 1),
    ] {
        let stage = serde_json::from_value(json!({"name": "a", "maxParallel": most})).unwrap();
        assert_eq!(parallel(&stage, total), expected, "{most}");
    }
}

#[test]
fn an_object_that_was_unhealthy_is_excused_only_while_it_is_unchanged() {
    for (digest, expected) in
        [("old", (Phase::Progressing, "r2 r2 r2")), ("new", (Phase::RollingBack, "r1 r1 r1"))]
    {
        let mut fleet = Fleet::new(json!({}));
        fleet.has(0, "r1", Some(crash("old")));
        fleet.publish("r2");
        fleet.has(0, "r2", Some(crash(digest)));
        assert_eq!(fleet.at(1), (expected.0, expected.1.into()));
    }
}

#[test]
fn what_a_superseded_revision_broke_is_not_excused_in_the_next() {
    let mut fleet = Fleet::new(json!({}));
    let hangs = || Some((problem!(Progressing, "it hangs"), "bad"));
    fleet.publish("r2");
    fleet.has(0, "r2", hangs());
    fleet.publish("r3");
    fleet.has(0, "r3", hangs());
    assert_eq!(fleet.at(1), (Phase::Progressing, "r3 r1 r1".into()));
    assert_eq!(fleet.at(102), (Phase::RollingBack, "r1 r1 r1".into()));
    assert_eq!(fleet.progress().unfinished, ["r3", "r2"]);
}

#[test]
fn the_time_of_a_suspension_counts_for_no_soak() {
    let mut fleet = Fleet::new(json!({"soak": "60s"}));
    fleet.publish("r2");
    fleet.has(0, "r2", None);
    fleet.at(0);
    fleet.suspended = true;
    assert_eq!(fleet.at(10), (Phase::Soaking, "r2 r1 r1".into()));
    fleet.suspended = false;
    assert_eq!(fleet.at(1010).0, Phase::Soaking);
    assert_eq!(fleet.decide().wake.map(Timestamp::as_second), Some(1061));
    assert_eq!(fleet.at(1061), (Phase::Progressing, "r2 r2 r2".into()));
}

#[test]
fn no_deadline_is_held_against_a_provider_before_it_has_been_looked_at() {
    let mut fleet = Fleet::new(json!({}));
    fleet.publish("r2");
    fleet.has(0, "r2", Some((problem!(Progressing, "it is starting"), "new")));
    fleet.at(0);
    fleet.providers[0].seen = Seen::Nothing;
    assert_eq!(fleet.at(5000), (Phase::Progressing, "r2 r1 r1".into()));
    fleet.providers[0].seen = Seen::Unreachable("it has gone dark".into());
    assert_eq!(fleet.at(5001).0, Phase::RolledBack);
}

#[test]
fn a_stage_in_which_none_has_succeeded_does_not_pass() {
    let mut fleet = Fleet::new(json!({"maxFailures": 1}));
    fleet.providers[0].seen = Seen::Unreachable("it is down".into());
    fleet.publish("r2");
    assert_eq!(fleet.at(500), (Phase::Progressing, "r1 r1 r1".into()));
    assert_eq!((fleet.progress().stages[0].skipped, &*fleet.progress().reason), (1, "Unreachable"));
    fleet.has(0, "r2", Some(crash("new")));
    assert_eq!(fleet.at(501), (Phase::Progressing, "r2 r1 r1".into()));
    assert_eq!(fleet.progress().reason, "RolloutFailed");
}

#[test]
fn a_request_is_acted_on_once_and_only_for_its_revision() {
    let mut fleet = Fleet::new(json!({"soak": "60s"}));
    let skip = |revision| Some(Request::Skip("canary".into()).spelled(revision, Timestamp::UNIX_EPOCH));
    fleet.publish("r2");
    fleet.request = skip("r1");
    assert_eq!(fleet.at(1).1, "r2 r1 r1");
    fleet.request = skip("r2");
    assert_eq!(fleet.at(2).1, "r2 r2 r2");
    fleet.publish("r3");
    assert_eq!(fleet.publish("r2").1, "r2 r1 r1");
}

#[test]
fn failures_push_no_completed_revision_out_of_the_history() {
    let mut fleet = Fleet::new(json!({}));
    fleet.complete("r2");
    fleet.complete("r3");
    for revision in ["r4", "r5", "r6"] {
        fleet.publish(revision);
        fleet.has(0, revision, Some(crash(revision)));
        assert_eq!(fleet.at(0), (Phase::RollingBack, "r3 r3 r3".into()));
        fleet.has(0, "r3", None);
    }
    assert_eq!(undo_targets(fleet.progress()).collect::<Vec<_>>(), ["r2"]);
    fleet.request = Some(Request::Undo("r2".into()).spelled("r6", Timestamp::UNIX_EPOCH));
    assert_eq!(fleet.at(1), (Phase::RollingBack, "r2 r2 r2".into()));
    assert!(
        fleet
            .decide()
            .orders
            .iter()
            .all(|order| order.rollback.as_ref().is_some_and(|it| it.undone.contains(&"r3".into())))
    );
}

#[test]
fn a_change_of_labels_puts_no_provider_into_a_stage_that_has_passed() {
    let mut fleet = Fleet::new(json!({}));
    fleet.spec.stages.push(serde_json::from_value(json!({"name": "prod", "approval": true})).unwrap());
    fleet.publish("r2");
    fleet.has(0, "r2", None);
    fleet.at(0);
    fleet.providers[1].labels = fleet.providers[0].labels.clone();
    fleet.spec.stages[0].provider_selector =
        serde_json::from_value(json!({"matchExpressions": [{"key": "name", "operator": "Exists"}]})).unwrap();
    assert_eq!(fleet.at(1), (Phase::AwaitingApproval, "r2 r1 r1".into()));
}
