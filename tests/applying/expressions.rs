//! Health as CEL, and `status.unhealthy`.

use serde_json::{Value, json};

use crate::{
    harness::{Crd, World, create, sized},
    manifests::{config_map, deliver, manifest, publish},
};

#[test]
fn ready_and_failed_judge_each_copy_and_the_first_twenty_unhealthy_are_listed() {
    let w = World::new();
    let check =
        json!({"resource": w.widgets, "ready": "status.phase == 'Up'", "failed": "status.phase == 'Lost'"});
    let binding = w.bind_widgets(json!({"wait": true, "healthChecks": [check]}));
    let names: Vec<_> = (10..32).map(|number| format!("w{number}")).collect();
    w.consumer.apply_all(names.iter().map(|name| w.widget(&w.consumer, name).manifest(sized(1))));
    let seen = binding.wait_field("/status/objects/synced", 22);
    let listed: Vec<_> =
        seen["status"]["unhealthy"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
    assert_eq!(json!(listed), json!(names[..20]));
    binding.wait_message("Ready", "Progressing", &["w10", "no status"]);

    for name in &names {
        w.widget(&w.east, name).patch_status(json!({"phase": if name == "w31" { "Lost" } else { "Up" }}));
    }
    binding.wait_message("Ready", "Failed", &["w31"]);
    binding.wait_field("/status/unhealthy/0/name", "w31");
    w.widget(&w.east, "w31").patch_status(json!({"phase": "Up"}));
    assert_eq!(binding.wait_ready()["status"]["unhealthy"], Value::Null);
}

#[test]
fn an_invalid_huge_or_slow_expression_is_reported_and_holds_up_no_sync() {
    let w = World::new();
    let binding = w.bind_widgets(json!({}));
    let (object, copy) = (create(&w, "a"), w.widget(&w.east, "a"));
    object.patch(json!({"spec": {"tags": vec!["tag"; 2000]}}));
    let slow = "spec.tags.all(a, spec.tags.all(b, spec.tags.all(c, a == b)))";
    let table = [
        ("status.phase ==", "column"),
        (&"true && ".repeat(10_000), "longer"),
        (slow, "steps"),
        ("spec.size", "boolean"),
    ];
    for ((ready, words), size) in table.into_iter().zip(2..) {
        binding.patch(json!({"spec": {"healthChecks": [{"resource": w.widgets, "ready": ready}]}}));
        binding.wait_message("Ready", "InvalidExpression", &["idget", words]);
        binding.wait_true("Stalled");
        object.patch(sized(size));
        copy.wait_field("/spec/size", size);
    }
    binding
        .patch(json!({"spec": {"healthChecks": [{"resource": w.widgets, "ready": "true"}], "wait": true}}));
    binding.wait_ready();

    for wrong in [json!({"resource": "a"}), json!({"resource": "a", "condition": "Up", "ready": "true"})] {
        assert_eq!(
            binding.try_apply(json!({"spec": w.widget_spec(json!({"healthChecks": [wrong]}))})).code,
            422
        );
    }
}

#[test]
fn a_kind_whose_status_nobody_writes_is_ready_if_it_is_well_known_and_else_names_the_fix() {
    let w = World::new();
    w.east.install(Crd::new("monitoring.coreos.com", "ServiceMonitor"));
    w.offer(&w.east);
    let monitor = manifest("monitoring.coreos.com/v1/ServiceMonitor", "web", json!({}));
    let binding = deliver(&w, &[config_map("settings", ""), monitor.clone()]);
    binding.patch(json!({"spec": {"wait": true}}));
    binding.wait_synced(2);

    publish(&w, &[config_map("settings", ""), monitor, manifest(&w.widget_kind, "a", json!({}))]);
    binding.wait_message("Ready", "Progressing", &[r#"ready: "true""#]);
}
