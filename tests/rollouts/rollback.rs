//! What a rollback does, and what it never does.

use serde_json::{Value, json};

use super::{app, connect, fail, fleet, plain, rollout, start, succeed, versions, wait_phase, web};
use crate::{
    harness::{CRD, Fate, SECRET, World, fate, merged, wait_fate, with},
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

    proxy.set_rule(|_| crate::harness::Action::status(503));
    binding.wait_reason("Connected", "Unreachable");
    crate::harness::assert_mentions(&rollout(&w, "undo", &[]).failed(), &["not yet back", "east"]);
    publish(&w, &[config_map("settings", "1")]);
    wait_phase(&binding, "Complete");
    proxy.heal();
    w.config_map(&w.east, "created").wait_gone();
    wait_fate(&w.config_map(&w.east, "adopted"), Fate::Released);
    binding.wait_ready();
}
