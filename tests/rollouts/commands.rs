//! `bindery rollout`, and what else people see of a roll-out.

use serde_json::json;

use super::{app, fail, plain, rollout, stages, start, versions, wait_phase};
use crate::{
    harness::{World, assert_mentions, eventually},
    manifests::{config_map, deliver, publish},
};

#[test]
fn a_person_approves_follows_and_undoes_and_each_step_leaves_one_event() {
    let w = World::new();
    let (binding, first) =
        start(&w, &[config_map("settings", "1")], stages(json!({}), json!({"approval": true})));
    for (verb, words) in [
        ("approve", "no stage waits"),
        ("skip", "nothing to skip"),
        ("retry", "nothing to retry"),
        ("undo", "no earlier"),
    ] {
        assert_mentions(&rollout(&w, verb, &[]).failed(), &[words]);
    }
    publish(&w, &[config_map("settings", "2"), config_map("added", "")]);
    assert_mentions(&rollout(&w, "status", &["--watch", "--timeout", "1s"]).failed(), &["gave up"]);
    wait_phase(&binding, "AwaitingApproval");
    assert_mentions(
        &w.consumer.kubectl(&["get", "bind", "-n", &w.ns]).ok(),
        &["ROLLOUT", "AwaitingApproval prod 0/1"],
    );
    assert_mentions(
        &rollout(&w, "status", &[]).ok(),
        &["████████████████████   1/1", "Passed", "bindery rollout approve"],
    );
    let phase = [("namespace", &*w.ns), ("phase", "AwaitingApproval")];
    eventually("the metric", || w.controller().metric("bindery_rollout_phase", &phase), |value| *value > 0.0);
    assert_mentions(&rollout(&w, "approve", &["--revision", &first]).failed(), &["is of revision"]);
    rollout(&w, "approve", &[]).ok();
    assert_mentions(&rollout(&w, "status", &["--watch"]).ok(), &["is complete"]);
    binding.wait_event("RolloutCompleted");
    let mut reasons: Vec<_> =
        binding.events().iter().map(|event| event["reason"].as_str().unwrap().to_owned()).collect();
    reasons.sort();
    assert_eq!(
        reasons.join(" "),
        "AwaitingApproval RolloutCompleted RolloutStarted StagePassed StagePassed StageStarted StageStarted"
    );

    assert_mentions(&rollout(&w, "undo", &["--to", "typo"]).failed(), &["choose from", &first]);
    rollout(&w, "undo", &[]).ok();
    binding.wait_message("Stalled", "RolledBack", &["undone"]);
    w.config_map(&w.west, "added").wait_gone();
    binding.sweep();
    assert_eq!(versions(&w), ["1", "1"]);
    assert_mentions(&rollout(&w, "history", &[]).ok(), &["RolledBack", &format!("{first}   Complete")]);

    publish(&w, &[config_map("settings", "1")]);
    wait_phase(&binding, "AwaitingApproval");
    rollout(&w, "approve", &[]).ok();
    binding.wait_ready();

    publish(&w, &[config_map("settings", "2"), config_map("added", "")]);
    binding.wait_message("Ready", "AwaitingApproval", &["earlier roll-out"]);
    rollout(&w, "approve", &[]).ok();
    binding.wait_synced(4);
}

#[test]
fn a_watch_follows_the_sources_that_were_just_applied_and_fails_with_them() {
    let w = World::new();
    let (binding, _) = start(&w, &app(1), plain());
    w.controller().kill();
    publish(&w, &app(2));
    let seen = std::thread::scope(|scope| {
        let watch = scope.spawn(|| rollout(&w, "status", &["--watch"]));
        w.controller().restart();
        binding.wait_message("Ready", "Progressing", &["east", "web"]);
        assert_mentions(&rollout(&w, "status", &[]).ok(), &["east: Updating: Deployment"]);
        fail(&w, &w.east, 2);
        watch.join().unwrap()
    });
    assert_mentions(&seen.failed(), &["RolledBack", "east", "ProgressDeadlineExceeded"]);
    assert_mentions(&rollout(&w, "skip", &[]).failed(), &["has failed", "--revision"]);

    w.config_map(&w.consumer, "manifests").apply_data(json!({"all.yaml": "["}));
    assert_mentions(&rollout(&w, "status", &["--watch"]).failed(), &["InvalidManifest"]);
}

#[test]
fn a_binding_without_a_rollout_says_so() {
    let w = World::new();
    deliver(&w, &[config_map("settings", "1")]);
    for verb in ["status", "history", "undo"] {
        assert_mentions(&rollout(&w, verb, &[]).failed(), &["no spec.rollout"]);
    }
}
