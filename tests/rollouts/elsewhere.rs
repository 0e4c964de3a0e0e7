//! Eight ways in which the roll-outs of other tools have gone wrong.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{app, connect, fail, plain, rollout, stages, start, succeed, versions, wait_phase, web};
use crate::{
    harness::{Action, WRITE, World, assert_mentions, merged, rule},
    manifests::{config_map, manifest, publish},
};

#[test]
fn the_health_of_the_revision_before_opens_no_stage() {
    let w = World::new();
    let (binding, first) = start(&w, &app(1), plain());
    w.controller().kill();
    publish(&w, &app(2));
    w.controller().restart();
    binding.wait_message("Ready", "Progressing", &["stage canary", "east", "web"]);
    assert_eq!(binding.sweep()["status"]["rollout"]["previous"], first);
    assert_eq!(versions(&w), ["2", "1"]);

    w.config_map(&w.west, "settings").patch(json!({"data": {"key": "drifted"}}));
    w.config_map(&w.west, "settings").wait_data(json!({"key": "1"}));
    succeed(&w, &w.east, 2);
    succeed(&w, &w.west, 2);
    binding.wait_ready();
}

#[test]
fn an_update_that_never_turns_unhealthy_still_soaks_and_only_then_prunes() {
    let w = World::new();
    let (binding, _) = start(
        &w,
        &[config_map("settings", "1"), config_map("old", "")],
        stages(json!({"soak": "1h"}), json!({})),
    );
    publish(&w, &[config_map("settings", "2")]);
    wait_phase(&binding, "Soaking");
    let status = binding.sweep()["status"].clone();
    assert_eq!((versions(&w), &status["pendingSince"]), ([json!("2"), json!("1")], &Value::Null));
    assert!(w.config_map(&w.east, "old").exists());

    rollout(&w, "skip", &[]).ok();
    binding.wait_synced(2);
    assert_eq!(versions(&w), ["2", "2"]);
    for cluster in &[&w.east, &w.west] {
        w.config_map(cluster, "old").wait_gone();
    }
}

#[test]
fn a_provider_that_flaps_holds_its_stage_and_one_that_fails_while_soaking_ends_it() {
    let w = World::new();
    let (binding, _) = start(&w, &app(1), stages(json!({"soak": "1h"}), json!({})));
    publish(&w, &app(2));
    succeed(&w, &w.east, 2);
    wait_phase(&binding, "Soaking");
    web(&w, &w.east).patch_status(json!({"availableReplicas": 1}));
    binding.wait_field("/status/unhealthy/0/name", "web");
    binding.patch(json!({"spec": {"rollout": stages(json!({"soak": "1s"}), json!({}))}}));
    binding.wait_message("Ready", "Progressing", &["the soak is over", "east"]);
    assert_eq!(versions(&w), ["2", "1"]);

    fail(&w, &w.east, 2);
    binding.wait_message("Stalled", "RolledBack", &["canary", "east", "ProgressDeadlineExceeded"]);
    assert_eq!(versions(&w), ["1", "1"]);
}

#[test]
fn timers_wake_a_restarted_controller_and_the_budget_stops_it() {
    let w = World::idle();
    w.start(&["--poll-window", "10m"]);
    let spec =
        merged(stages(json!({"soak": "4s"}), json!({})), json!({"deadline": "5s", "onFailure": "Halt"}));
    let (binding, _) = start(&w, &app(1), spec);
    let began = Instant::now();
    publish(&w, &[app(1)[0].clone(), config_map("settings", "2")]);
    binding.wait("the soak", |seen| seen["status"]["rollout"]["stages"][0]["soakStartedAt"].is_string());
    w.controller().restart();
    w.config_map(&w.west, "settings").wait_data(json!({"key": "2"}));
    assert!(began.elapsed() >= Duration::from_secs(4));
    binding.wait_ready();

    publish(&w, &app(3));
    web(&w, &w.east).wait_field("/spec/replicas", 3);
    w.controller().restart();
    binding.wait_message("Stalled", "RolloutFailed", &["east", "not healthy within 5s", "halted"]);
    binding.sweep();
    assert_eq!(versions(&w), ["3", "2"]);
}

#[test]
fn a_ready_condition_from_before_our_write_does_not_count() {
    let w = World::new();
    let widget = |size| [manifest(&w.widget_kind, "db", json!({"spec": {"size": size}}))];
    let [east, west] = [&w.east, &w.west].map(|cluster| {
        w.offer(cluster);
        w.widget(cluster, "db")
    });
    let (binding, _) = start(&w, &widget(1), plain());
    east.report_ready(true);
    east.patch_status(json!({"observedGeneration": null}));
    binding.wait_field("/status/objects/healthy", 1);

    publish(&w, &widget(2));
    binding.wait_message("Ready", "Progressing", &["stage canary", "LatestGenerationNotObserved"]);
    assert_eq!(west.field("/spec/size"), 1);
    east.report_ready(true);
    west.wait_field("/spec/size", 2);
}

#[test]
fn a_newer_revision_inherits_neither_the_soak_nor_the_approval() {
    let w = World::new();
    let settings = |version| [config_map("settings", version)];
    let (binding, _) = start(&w, &settings("1"), stages(json!({"soak": "1s"}), json!({"approval": true})));
    publish(&w, &settings("2"));
    let second = wait_phase(&binding, "AwaitingApproval");
    publish(&w, &settings("3"));
    binding.wait("the third revision", |seen| seen["status"]["rollout"]["revision"] != second["revision"]);
    binding.annotate("bindery.dev/approve", format!("prod@{}", second["revision"].as_str().unwrap()));
    let third = wait_phase(&binding, "AwaitingApproval");
    binding.sweep();
    assert_eq!(versions(&w), ["3", "1"]);
    assert!(third["stages"][0]["soakStartedAt"].as_str() >= second["stages"][0]["passedAt"].as_str());
    assert_eq!(third["history"][1]["result"], "Superseded");

    binding.annotate("bindery.dev/approve", format!("prod@{}", third["revision"].as_str().unwrap()));
    binding.wait_ready();
    assert_eq!(versions(&w), ["3", "3"]);
}

#[test]
fn a_provider_that_joins_gets_the_revision_of_its_stage_and_one_that_leaves_stops_nothing() {
    let w = World::new();
    let (binding, _) = start(&w, &app(1), stages(json!({}), json!({"approval": true})));
    publish(&w, &app(2));
    succeed(&w, &w.east, 2);
    wait_phase(&binding, "AwaitingApproval");
    let leave = |name, cluster| {
        let secret = w.secret(&w.consumer, name);
        secret.label("fleet", Value::Null);
        binding.wait("one provider", |seen| seen["status"]["providers"].as_array().unwrap().len() == 1);
        w.config_map(cluster, "settings").delete();
        secret
    };
    leave("east", &w.east).label("fleet", "yes");
    w.config_map(&w.east, "settings").wait_data(json!({"key": "2"}));

    let west = leave("west", &w.west);
    binding.wait_ready();
    publish(&w, &app(3));
    web(&w, &w.east).wait_field("/spec/replicas", 3);
    west.label("fleet", "yes");
    w.config_map(&w.west, "settings").wait_data(json!({"key": "2"}));
}

#[test]
fn an_offline_provider_takes_nobodys_turn_and_is_named_and_catches_up() {
    let w = World::new();
    let proxy = w.proxy(&w.west);
    connect(&w, "west", &proxy.kubeconfig(), "prod");
    let account = w.consumer.account(&w.ns, "third");
    account.grant(&w.ns, &[rule("", &["configmaps"], WRITE)]);
    connect(&w, "zulu", &w.consumer.kubeconfig().with_token(&account.token().value), "prod")
        .annotate("provider.kube-bind.io/cluster-id", "zulu");
    let spec = merged(stages(json!({}), json!({"maxParallel": 1})), json!({"deadline": "1h"}));
    let (binding, _) = start(&w, &[config_map("settings", "1")], spec);

    proxy.set_rule(|_| Action::status(503));
    publish(&w, &[config_map("settings", "2")]);
    w.config_map(&w.consumer, "settings").wait_data(json!({"key": "2"}));
    binding.wait_message(
        "Ready",
        "Progressing",
        &["stage prod", "waiting for west", "proxy was told to fail"],
    );
    binding.patch(json!({"spec": {"rollout": {"deadline": "1s"}}}));
    assert_mentions(
        wait_phase(&binding, "Complete")["message"].as_str().unwrap(),
        &["skipped as unreachable: west"],
    );
    binding.wait_reason("Ready", "Unreachable");

    proxy.heal();
    binding.wait_ready();
    assert_eq!(versions(&w), ["2", "2"]);
}
