//! What a rollback does, and what it never does.

use serde_json::{Value, json};

use super::{app, connect, fail, fleet, plain, rollout, start, succeed, versions, wait_phase, web};
use crate::{
    harness::{Action, CRD, Fate, Request, SECRET, World, fate, merged, wait_fate, with},
    manifests::{JOB, annotated, completed, config_map, copy_of, job, manifest, publish, workload},
};

#[test]
fn it_deletes_only_what_the_failed_revision_created_and_what_holds_no_data() {
    let w = World::new();
    let crd = w.widget_crd().without_status_subresource();
    let (binding, first) = start(&w, &[&app(1)[..], std::slice::from_ref(&crd.0)].concat(), plain());
    binding.patch(json!({"spec": {"conflictPolicy": "Adopt", "deletionPolicy": "Delete"}}));
    w.config_map(&w.east, "adopted").apply_data(json!({"key": "theirs"}));
    let claim =
        json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    let kept = [
        config_map("adopted", "ours"),
        annotated(
            manifest("v1/PersistentVolumeClaim", "data", claim),
            "bindery.dev/deletion-policy",
            "Delete",
        ),
        manifest(&w.widget_kind, "db", json!({"spec": {"size": 1}})),
        with(
            workload("apps/v1/StatefulSet", "store", "store"),
            "/spec/persistentVolumeClaimRetentionPolicy/whenDeleted",
            json!("Delete"),
        ),
    ];
    let wider = crd.with_field("added", json!({"type": "string"}));
    let second = |value| [&app(2)[..], &kept, &[wider.0.clone(), config_map("created", value)]].concat();
    // The second revision updates what the first has created, and neither completes.
    for value in ["a", "b"] {
        publish(&w, &second(value));
        w.config_map(&w.east, "created").wait_data(json!({"key": value}));
    }
    for it in &kept {
        wait_fate(&copy_of(&w, &w.east, it), Fate::Owned);
    }
    let definition = w.east.object(CRD, "", &w.widgets);
    let generation = definition.field("/metadata/generation");

    fail(&w, &w.east, 2);
    binding.wait_message("Stalled", "RolledBack", &[&first]);
    w.config_map(&w.east, "created").wait_gone();
    for it in &kept {
        wait_fate(&copy_of(&w, &w.east, it), Fate::Released);
    }
    w.controller().restart();
    binding.sweep();
    assert_eq!(
        (versions(&w), web(&w, &w.east).field("/spec/replicas")),
        ([json!("1"), json!("1")], json!(1))
    );
    assert_eq!((definition.field("/metadata/generation"), fate(&definition)), (generation, Fate::Owned));
    assert_eq!(w.cli(&w.consumer, &["diff", "main"]).code, 1, "it shows what the sources would change");
}

#[test]
fn it_runs_no_job_again_and_needs_no_source() {
    let w = World::new();
    let (binding, _) = start(&w, &[&app(1)[..], &[job("migrate-1", "db:1")]].concat(), plain());
    let jobs = |name| [&w.east, &w.west].map(|cluster| cluster.object(JOB, &w.ns, name));
    for job in &jobs("migrate-1") {
        job.patch_status(completed());
    }
    publish(&w, &app(2));
    succeed(&w, &w.east, 2);
    jobs("migrate-1")[0].wait_gone();

    w.config_map(&w.consumer, "manifests").apply_data(json!({"all.yaml": "["}));
    binding.wait_reason("Synced", "InvalidManifest");
    fail(&w, &w.west, 2);
    binding.wait_message("Ready", "RolledBack", &["all.yaml", "west"]);
    binding.sweep();
    assert_eq!(versions(&w), ["1", "1"]);
    assert_eq!(jobs("migrate-1").map(|job| job.exists()), [false, true]);
}

#[test]
fn providers_that_need_an_altered_revision_are_left_untouched() {
    let w = World::new();
    let (binding, first) = start(&w, &app(1), plain());
    publish(&w, &app(2));
    web(&w, &w.east).wait_field("/spec/replicas", 2);
    let secrets = w.consumer.list(SECRET, &w.ns);
    let stored = secrets.iter().find(|it| it["metadata"]["labels"]["bindery.dev/revision"] == first).unwrap();
    w.secret(&w.consumer, stored["metadata"]["name"].as_str().unwrap())
        .patch(json!({"data": {"chunk": "AAAA"}}));
    w.controller().restart();

    fail(&w, &w.east, 2);
    binding.wait_message("Stalled", "RolloutFailed", &["east", &first, "altered"]);
    binding.sweep();
    assert_eq!(versions(&w), ["2", "1"]);
    publish(&w, &app(3));
    succeed(&w, &w.east, 3);
    succeed(&w, &w.west, 3);
    binding.wait_ready();
}

#[test]
fn a_first_revision_that_fails_halts_and_is_tried_again_only_on_request() {
    let w = World::new();
    connect(&w, "east", &w.east.kubeconfig(), "canary");
    connect(&w, "west", &w.west.kubeconfig(), "prod");
    publish(&w, &app(1));
    let binding = w.bind("main", fleet(plain()));
    fail(&w, &w.east, 1);
    binding.wait_message("Stalled", "RolloutFailed", &["no revision to return to"]);
    succeed(&w, &w.east, 1);
    assert_eq!(binding.sweep()["status"]["rollout"]["phase"], "Failed");
    assert_eq!(versions(&w), [json!("1"), Value::Null]);
    rollout(&w, "retry", &[]).ok();
    succeed(&w, &w.west, 1);
    binding.wait_ready();
}

#[test]
fn a_failure_within_the_budget_is_not_ready_and_an_object_that_was_broken_before_is_excused() {
    let w = World::new();
    let (binding, _) = start(&w, &app(1), json!({"stages": [{"name": "all", "maxFailures": 1}]}));
    publish(&w, &app(2));
    fail(&w, &w.east, 2);
    succeed(&w, &w.west, 2);
    binding.wait("the end", |seen| {
        seen["status"]["rollout"]["message"].as_str().unwrap().ends_with("complete; failed: east")
    });
    binding.wait_message("Ready", "Failed", &["web", "east"]);
    succeed(&w, &w.east, 2);
    binding.wait_ready();
    fail(&w, &w.east, 2);
    binding.wait_message("Ready", "Failed", &["web", "east"]);

    binding.patch(json!({"spec": {"rollout": plain()}}));
    publish(&w, &[app(2)[0].clone(), config_map("settings", "3")]);
    w.config_map(&w.west, "settings").wait_data(json!({"key": "3"}));
    binding.wait_ready();
}

#[test]
fn suspend_freezes_it_with_its_deadline() {
    let w = World::new();
    let (binding, _) = start(&w, &app(1), merged(plain(), json!({"deadline": "1h"})));
    publish(&w, &app(2));
    binding.wait_message("Ready", "Progressing", &["east", "web"]);
    binding.patch(json!({"spec": {"suspend": true, "rollout": {"deadline": "1s"}}}));
    binding.wait_reason("Ready", "Suspended");
    fail(&w, &w.east, 2);
    w.controller().restart();
    binding.patch(json!({"spec": {"interval": "2h"}}));
    binding.wait_reason("Ready", "Suspended");
    assert!(wait_phase(&binding, "Progressing")["suspendedAt"].is_string());
    assert_eq!(versions(&w), ["2", "1"]);
    binding.patch(json!({"spec": {"suspend": false}}));
    binding.wait_reason("Ready", "RolledBack");
}

#[test]
fn reverting_the_sources_before_a_rollback_has_ended_deletes_nothing_that_was_adopted() {
    let w = World::new();
    let proxy = w.proxy(&w.east);
    connect(&w, "east", &proxy.kubeconfig(), "canary");
    let (binding, _) =
        start(&w, &[config_map("settings", "1")], super::stages(json!({}), json!({"approval": true})));
    binding.patch(json!({"spec": {"conflictPolicy": "Adopt"}}));
    w.config_map(&w.east, "adopted").apply_data(json!({"key": "theirs"}));
    publish(&w, &[config_map("settings", "2"), config_map("adopted", ""), config_map("created", "")]);
    wait_phase(&binding, "AwaitingApproval");

    proxy.set_rule(|_| Action::status(503));
    binding.wait_reason("Connected", "Unreachable");
    crate::harness::assert_mentions(&rollout(&w, "undo", &[]).failed(), &["not yet back", "east"]);
    publish(&w, &[config_map("settings", "1")]);
    binding.wait_message("Ready", "Progressing", &["canary", "east"]);
    proxy.heal();
    w.config_map(&w.east, "created").wait_gone();
    wait_fate(&w.config_map(&w.east, "adopted"), Fate::Released);
    binding.wait_ready();
}

#[test]
fn force_replaces_in_a_rollback_only_what_that_may_delete() {
    let w = World::new();
    let grows = json!({"type": "integer", "x-kubernetes-validations": [{"rule": "self >= oldSelf"}]});
    for cluster in [&w.east, &w.west] {
        cluster.install(w.widget_crd().without_status_subresource().with_field("size", grows.clone()));
    }
    let edition = |version: i64| {
        let fixed = with(config_map("fixed", &version.to_string()), "/immutable", json!(true));
        let forced = [fixed, manifest(&w.widget_kind, "db", json!({"spec": {"size": version}}))];
        [app(version), forced.map(|it| annotated(it, "bindery.dev/force", "true"))].concat()
    };
    let (binding, _) = start(&w, &edition(1), plain());
    let (db, uid) = (w.widget(&w.east, "db"), w.widget(&w.east, "db").uid());
    publish(&w, &edition(2));
    db.wait_field("/spec/size", 2);
    fail(&w, &w.east, 2);

    w.config_map(&w.east, "fixed").wait_data(json!({"key": "1"}));
    binding.wait_problem("db", "Rejected");
    binding.sweep();
    assert_eq!((db.uid(), db.field("/spec/size")), (uid, json!(2)));
}

#[test]
fn a_volume_that_the_failed_revision_has_expanded_does_not_hold_up_its_rollback() {
    let w = World::new();
    let volume = |size: &str| {
        let spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": size}, "hostPath": {"path": "/data"}});
        manifest("v1/PersistentVolume", &w.id, json!({"spec": spec}))
    };
    let (binding, first) = start(&w, &[&app(1)[..], &[volume("1Gi")]].concat(), plain());
    publish(&w, &[&app(2)[..], &[volume("2Gi"), config_map("created", "")]].concat());
    let copy = w.east.object("v1/PersistentVolume", "", &w.id);
    copy.wait_field("/spec/capacity/storage", "2Gi");
    fail(&w, &w.east, 2);
    binding.wait_message("Stalled", "RolledBack", &[&first]);
    assert_eq!(
        (copy.field("/spec/capacity/storage"), w.config_map(&w.east, "created").exists()),
        (json!("2Gi"), false)
    );
}

#[test]
fn what_an_undo_has_spared_changes_stage_by_stage_when_the_sources_follow() {
    let w = World::new();
    let crd = w.widget_crd();
    let edition = |version: &str| {
        let crd = crd.clone().with_field("size", json!({"type": "integer", "description": version}));
        [crd.into(), config_map("settings", version)]
    };
    let (binding, first) = start(&w, &edition("1"), plain());
    for version in ["2", "3"] {
        publish(&w, &edition(version));
        w.config_map(&w.west, "settings").wait_data(json!({"key": version}));
        wait_phase(&binding, "Complete");
    }
    rollout(&w, "undo", &["--to", &first]).ok();
    binding.wait_message("Stalled", "RolledBack", &[&first]);
    assert_eq!(versions(&w), ["1", "1"]);
    assert_eq!(binding.wait_event("RolloutFailed")["type"], "Warning");

    binding
        .patch(json!({"spec": {"rollout": super::stages(json!({"soak": "1s"}), json!({"approval": true}))}}));
    publish(&w, &edition("1"));
    wait_phase(&binding, "AwaitingApproval");
    binding.wait_event("SoakStarted");
    let schemas = || {
        let size = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/size/description";
        [&w.east, &w.west].map(|cluster| cluster.object(CRD, "", &w.widgets).field(size))
    };
    assert_eq!(schemas(), ["1", "3"]);
    rollout(&w, "approve", &[]).ok();
    binding.wait_ready();
    assert_eq!(schemas(), ["1", "1"]);
}

#[test]
fn a_retry_of_a_return_to_the_previous_revision_does_not_skip_the_canary_that_it_has_failed_on() {
    let w = World::new();
    let first = [app(1)[0].clone(), job("migrate-1", "db:1")];
    let (binding, _) = start(&w, &first, plain());
    let [east, west] = [&w.east, &w.west].map(|cluster| cluster.object(JOB, &w.ns, "migrate-1"));
    publish(&w, &first[..1]);
    west.wait_gone();
    binding.wait_ready();
    rollout(&w, "undo", &[]).ok();
    binding.wait_reason("Stalled", "RolledBack");

    publish(&w, &first);
    east.wait_exists();
    // The older Job breaks what has not changed.
    fail(&w, &w.east, 1);
    east.patch_status(completed());
    wait_phase(&binding, "Failed");
    let starts = || binding.events().iter().filter(|it| it["reason"] == "RolloutStarted").count();
    let before = starts();
    rollout(&w, "retry", &[]);
    crate::harness::eventually("the retry", starts, |count| *count > before);
    assert_eq!(wait_phase(&binding, "Failed")["stage"], "canary");
    assert!(!west.exists());
}

#[test]
fn the_running_revision_counts_as_complete_only_once_it_is_stored() {
    let w = World::idle();
    let (home, east) = (w.start_behind_proxy(&[]), w.proxy(&w.east));
    connect(&w, "east", &east.kubeconfig(), "canary");
    publish(&w, &[config_map("settings", "1")]);
    let binding = w.bind("main", fleet(Value::Null));
    let revision = binding.wait_synced(1)["status"]["revision"].clone();
    // The pass that repairs this keeps the revision parsed.
    east.set_rule(|request| Action::Hang.when(request.is_write()));
    w.config_map(&w.east, "settings").delete();
    east.wait_requests(2, Request::is_write);
    let stores = |request: &Request| request.is_write() && request.path.contains("/secrets/bindery-");
    home.set_rule(move |request| Action::status(403).when(stores(request)));

    binding.patch(json!({"spec": {"rollout": plain()}}));
    home.wait_requests(1, stores);
    assert_eq!(binding.wait_field("/status/observedGeneration", 2)["status"]["rollout"], Value::Null);
    home.heal();
    wait_phase(&binding, "Complete");
    let secrets = w.consumer.list(SECRET, &w.ns);
    assert!(secrets.iter().any(|it| it["metadata"]["labels"]["bindery.dev/revision"] == revision));
}
