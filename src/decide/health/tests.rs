use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use proptest::{
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

use super::{Health, HealthChecks, SCHEDULING_GRACE, Subject, health_of, judge};
use crate::object::Kind;

const CUSTOM: &str = "example.com/Database";

/// An old object of `group/Kind`, at generation 2.
fn subject<'a>(kind: &'a str, body: &'a Value) -> Subject<'a> {
    let (group, kind) = kind.split_once('/').unwrap_or(("", kind));
    Subject {
        group,
        kind,
        generation: Some(2),
        deleting: false,
        age: Duration::MAX,
        body: body.as_object().unwrap(),
        awaits_status: false,
        ready_condition: None,
        has_check: false,
    }
}

/// `Ready`, the reason of a progressing object, or that of a failed one after `!`.
fn verdict(subject: &Subject<'_>) -> String {
    match judge(subject) {
        Health::Ready => "Ready".to_owned(),
        Health::Progressing(text) => text.split_once(": ").unwrap().0.to_owned(),
        Health::Failed(text) => format!("!{}", text.split_once(": ").unwrap().0),
    }
}

/// A body whose status has conditions, each written `Type=Status` or `Type=Status=Reason`.
fn conditions(list: &str) -> Value {
    let condition = |text: &str| {
        let mut parts = text.split('=');
        json!({"type": parts.next(), "status": parts.next(), "reason": parts.next()})
    };
    json!({"status": {"conditions": list.split(' ').map(condition).collect::<Vec<_>>()}})
}

fn merged(base: &Value, change: &Value) -> Value {
    let (Some(_), Some(fields)) = (base.as_object(), change.as_object()) else {
        return change.clone();
    };
    let mut result = base.clone();
    for (name, value) in fields {
        result[name] = merged(&base[name], value);
    }
    result
}

/// Each row changes `base`, and gives the verdict to expect.
fn check(kind: &str, base: &Value, rows: &[(Value, &str)]) {
    for (change, expected) in rows {
        assert_eq!(verdict(&subject(kind, &merged(base, change))), *expected, "{kind} with {change}");
    }
}

#[test]
fn any_kind_follows_the_conventional_conditions() {
    let rows = [
        (json!({}), "Ready"),
        (json!({"status": {"observedGeneration": 2}}), "Ready"),
        (json!({"status": {"observedGeneration": 1}}), "LatestGenerationNotObserved"),
        (json!({"status": {"observedGeneration": 3}}), "LatestGenerationNotObserved"),
        (json!({"status": {"observedGeneration": "2"}}), "InvalidStatus"),
        (conditions("Ready=True Reconciling=True=Busy Stalled=True=Stuck"), "Busy"),
        (conditions("Ready=True Stalled=True=Stuck Reconciling=True=Busy"), "!Stuck"),
        (conditions("Reconciling=False Stalled=False Ready=True"), "Ready"),
        (conditions("Ready=False=Creating"), "Creating"),
        (conditions("Ready=Unknown"), "NotReady"),
        (conditions("Other=False"), "Ready"),
        (
            json!({"status": {"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]}}),
            "LatestGenerationNotObserved",
        ),
    ];
    check(CUSTOM, &json!({}), &rows);
    check("example.com/Deployment", &json!({}), &rows);

    let body = json!({"status": {"observedGeneration": "x"}});
    assert_eq!(verdict(&Subject { generation: None, ..subject(CUSTOM, &body) }), "Ready");
    for (text, expected) in [("x", "Ready"), ("2", "Ready"), ("1", "LatestGenerationNotObserved")] {
        let body = json!({"status": {"observedGeneration": text}});
        assert_eq!(verdict(&Subject { has_check: true, ..subject(CUSTOM, &body) }), expected);
    }
    assert_eq!(verdict(&Subject { deleting: true, ..subject("Secret", &body) }), "Terminating");
}

#[test]
fn a_custom_resource_waits_for_its_first_status() {
    for (body, expected) in [
        (json!({}), "NoStatus"),
        (json!({"status": {}}), "NoStatus"),
        (json!({"status": {"phase": "Running"}}), "Ready"),
    ] {
        assert_eq!(verdict(&Subject { awaits_status: true, ..subject(CUSTOM, &body) }), expected, "{body}");
    }
}

#[test]
fn a_named_condition_replaces_the_rule_of_the_kind() {
    let seen = |at: i64| json!({"status": {"conditions": [{"type": "Up", "status": "True", "observedGeneration": at}]}});
    for (body, expected) in [
        (conditions("Ready=False Up=True"), "Ready"),
        (conditions("Ready=True Up=False=Booting"), "Booting"),
        (conditions("Ready=True"), "ConditionMissing"),
        (conditions("Up=True Stalled=True=Stuck"), "!Stuck"),
        (seen(1), "LatestGenerationNotObserved"),
        (seen(2), "Ready"),
    ] {
        for kind in [CUSTOM, "apps/Deployment", "batch/Job"] {
            let checked = Subject { ready_condition: Some("Up"), ..subject(kind, &body) };
            assert_eq!(verdict(&checked), expected, "{kind} with {body}");
        }
    }
}

#[test]
fn a_deployment_is_ready_once_rolled_out() {
    let counts = json!({
        "spec": {"replicas": 3, "progressDeadlineSeconds": 600},
        "status": {"replicas": 3, "updatedReplicas": 3, "availableReplicas": 3, "readyReplicas": 3},
    });
    let base = merged(&counts, &conditions("Progressing=True=NewReplicaSetAvailable Available=True"));
    let rolling = conditions("Progressing=True=ReplicaSetUpdated Available=True");
    let rows = [
        (json!({}), "Ready"),
        (conditions("Progressing=Unknown=ProgressDeadlineExceeded"), "!ProgressDeadlineExceeded"),
        (json!({"status": {"replicas": 2, "updatedReplicas": 0}}), "LessReplicas"),
        (json!({"status": {"replicas": 4, "updatedReplicas": 2}}), "LessUpdated"),
        (json!({"spec": {"replicas": null}}), "ExtraPods"),
        (json!({"status": {"availableReplicas": 2, "readyReplicas": 2}}), "LessAvailable"),
        (json!({"status": {"readyReplicas": "3"}}), "LessReady"),
        (merged(&rolling, &json!({"spec": {"progressDeadlineSeconds": i32::MAX}})), "Ready"),
        (merged(&rolling, &json!({"spec": {"progressDeadlineSeconds": null}})), "Ready"),
        (rolling, "ReplicaSetNotAvailable"),
        (conditions("Progressing=True=NewReplicaSetAvailable Available=False"), "DeploymentNotAvailable"),
    ];
    check("apps/Deployment", &base, &rows);
    check("extensions/Deployment", &base, &rows);
}

#[test]
fn a_stateful_set_is_judged_by_its_update_strategy() {
    let base = json!({"spec": {"replicas": 3}, "status": {
        "replicas": 3, "readyReplicas": 3, "currentReplicas": 3, "currentRevision": "a", "updateRevision": "a",
    }});
    let partition = |at: i64, updated: i64| {
        json!({
            "spec": {"updateStrategy": {"rollingUpdate": {"partition": at}}},
            "status": {"updatedReplicas": updated, "currentReplicas": 0, "updateRevision": "b"},
        })
    };
    let rows = [
        (json!({}), "Ready"),
        (json!({"spec": {"updateStrategy": {"type": "OnDelete"}}, "status": null}), "Ready"),
        (json!({"status": {"replicas": 2}}), "LessReplicas"),
        (json!({"status": {"replicas": 4, "readyReplicas": 2}}), "LessReady"),
        (json!({"status": {"replicas": 4}}), "ExtraPods"),
        (partition(1, 1), "PartitionRollout"),
        (partition(1, 2), "Ready"),
        (partition(0, 3), "Ready"),
        (partition(i64::MIN, 3), "PartitionRollout"),
        (json!({"status": {"currentReplicas": 2}}), "LessCurrent"),
        (json!({"status": {"updateRevision": "b"}}), "RevisionMismatch"),
    ];
    check("apps/StatefulSet", &base, &rows);
}

#[test]
fn a_daemon_set_needs_a_ready_pod_on_each_node() {
    let base = json!({"status": {
        "observedGeneration": 2, "desiredNumberScheduled": 2, "currentNumberScheduled": 2,
        "updatedNumberScheduled": 2, "numberAvailable": 2, "numberReady": 2,
    }});
    let rows = [
        (json!({}), "Ready"),
        (json!({"status": {"observedGeneration": null}}), "NoObservedGeneration"),
        (json!({"status": {"desiredNumberScheduled": null}}), "NoDesiredNumber"),
        (json!({"status": {"currentNumberScheduled": 1}}), "LessCurrent"),
        (json!({"status": {"updatedNumberScheduled": 1}}), "LessUpdated"),
        (json!({"status": {"numberAvailable": 1}}), "LessAvailable"),
        (json!({"status": {"numberReady": 1}}), "LessReady"),
    ];
    check("apps/DaemonSet", &base, &rows);
    assert_eq!(verdict(&Subject { generation: None, ..subject("apps/DaemonSet", &base) }), "NoGeneration");
}

#[test]
fn a_replica_set_needs_exactly_its_pods() {
    let base = json!({"status": {"replicas": 1, "fullyLabeledReplicas": 1, "availableReplicas": 1, "readyReplicas": 1}});
    let rows = [
        (json!({}), "Ready"),
        (conditions("ReplicaFailure=True=FailedCreate"), "ReplicaFailure"),
        (json!({"status": {"fullyLabeledReplicas": 0}}), "LessLabelled"),
        (json!({"status": {"availableReplicas": 0}}), "LessAvailable"),
        (json!({"status": {"readyReplicas": 0}}), "LessReady"),
        (json!({"status": {"replicas": 2}}), "ExtraPods"),
    ];
    check("apps/ReplicaSet", &base, &rows);
}

#[test]
fn a_pod_is_judged_by_its_phase() {
    let phase = |name: &str| json!({"status": {"phase": name}});
    let crashing =
        json!([{"name": "ok"}, {"name": "web", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]);
    let rows = [
        (phase("Succeeded"), "Ready"),
        (phase("Failed"), "!PodFailed"),
        (conditions("Ready=True"), "Ready"),
        (json!({"status": {"containerStatuses": crashing}}), "!ContainerCrashLooping"),
        (json!({"status": {"initContainerStatuses": crashing}}), "PodRunningNotReady"),
        (merged(&phase("Pending"), &conditions("PodScheduled=False=SchedulingGated")), "PodPending"),
        (json!({"status": null}), "PodNotObserved"),
        (phase("Unknown"), "UnknownPhase"),
    ];
    check("Pod", &phase("Running"), &rows);
}

#[test]
fn an_unschedulable_pod_fails_when_its_grace_ends() {
    let body =
        merged(&json!({"status": {"phase": "Pending"}}), &conditions("PodScheduled=False=Unschedulable"));
    let young = Subject { age: Duration::from_secs(14), ..subject("Pod", &body) };
    let old = Subject { age: SCHEDULING_GRACE, ..young };
    assert_eq!(verdict(&young), "PodNotScheduled");
    assert!(judge(&young).changes_with_time());
    assert_eq!(verdict(&old), "!PodUnschedulable");
    assert!(!judge(&old).changes_with_time());
}

#[test]
fn a_job_is_ready_only_when_complete_or_suspended() {
    let rows = [
        (json!({}), "JobInProgress"),
        (json!({"status": null}), "JobNotStarted"),
        (json!({"spec": {"suspend": true}}), "Ready"),
        (conditions("Stalled=True Failed=False Complete=True"), "Ready"),
        (conditions("Failed=True=BackoffLimitExceeded Complete=True"), "!JobFailed"),
    ];
    check("batch/Job", &json!({"status": {"startTime": "2024-01-01T00:00:00Z"}}), &rows);
}

#[test]
fn a_definition_is_ready_once_established() {
    let rows = [
        (json!({}), "Installing"),
        (conditions("NamesAccepted=True Established=False=Installing"), "Installing"),
        (conditions("NamesAccepted=False=KindConflict Established=True"), "!KindConflict"),
        (conditions("Established=False=NotAccepted"), "!NotAccepted"),
        (conditions("NamesAccepted=True Established=True"), "Ready"),
    ];
    check("apiextensions.k8s.io/CustomResourceDefinition", &json!({}), &rows);
}

#[test]
fn the_simple_rules_are_final() {
    let base = conditions("Ready=False");
    let claims = [(json!({}), "NotBound"), (json!({"status": {"phase": "Bound"}}), "Ready")];
    check("PersistentVolumeClaim", &base, &claims);
    let services = [
        (json!({}), "Ready"),
        (json!({"spec": {"type": "LoadBalancer"}}), "NoIPAssigned"),
        (json!({"spec": {"type": "LoadBalancer", "clusterIP": "10.0.0.9"}}), "Ready"),
    ];
    check("Service", &base, &services);
    for kind in ["ConfigMap", "Secret", "batch/CronJob", "policy/PodDisruptionBudget"] {
        check(kind, &base, &[(json!({}), "Ready")]);
    }
}

#[test]
fn a_message_is_quoted_short_and_on_one_line() {
    let message = format!("disk\nfull{}", "é".repeat(500));
    let conditions = json!([{"type": "Stalled", "status": "True", "message": message}]);
    let copy = serde_json::from_value(json!({"metadata": {}, "status": {"conditions": conditions}})).unwrap();
    let expected = Health::Failed(format!("Stalled: disk full{}...", "é".repeat(91)).into());
    assert_eq!(health_of(&Kind::of::<ConfigMap>(), &copy, false, &HealthChecks::default()), expected);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 256, ..Config::default() })]

    #[test]
    fn a_verdict_changes_with_age_exactly_when_it_says_so(
        kind in select(vec![CUSTOM, "Pod", "apps/Deployment", "apps/StatefulSet", "batch/Job"]),
        list in select(vec!["PodScheduled=False=Unschedulable", "Ready=False=PodNotScheduled", "Stalled=True"]),
        field in select(vec!["phase", "replicas", "conditions", "observedGeneration", "containerStatuses"]),
        value in select(vec![json!(null), json!(i64::MIN), json!(u64::MAX), json!("Running"), json!([[], 1]), json!({})]),
    ) {
        let mut body = merged(&json!({"status": {"phase": "Pending"}}), &conditions(list));
        body["status"][field] = value;
        let old = subject(kind, &body);
        let young = judge(&Subject { age: Duration::ZERO, ..old });
        prop_assert_eq!(young.changes_with_time(), young != judge(&old));
    }
}
