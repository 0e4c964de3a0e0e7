//! What a Binding, and an object in trouble, tell their user.

use serde_json::{Value, json};

use crate::harness::{World, assert_mentions, condition, eventually};

#[test]
fn status_names_the_provider_and_the_resources_and_counts_the_objects() {
    let w = World::new();
    let binding = w.bind_widgets(json!({}));
    for name in ["a", "b", "c"] {
        w.widget(&w.consumer, name).apply(json!({"spec": {"size": 1}}));
    }
    binding.wait_synced(3);
    w.widget(&w.east, "a").report_ready(true);

    binding.wait_field("/status/objects", json!({"total": 3, "synced": 3, "healthy": 1}));
    binding.wait_reason("Healthy", "Progressing");
    let seen = binding.wait_ready();
    for type_ in ["Connected", "SchemaSynced", "Synced"] {
        assert_eq!(condition(&seen, type_)["status"], "True", "{type_}");
    }
    for type_ in ["Stalled", "ClaimsClash", "Strays"] {
        assert!(condition(&seen, type_).is_null(), "{seen:#}");
    }
    let status = &seen["status"];
    let provider = json!({
        "name": "east",
        "clusterID": w.east.id,
        "kubeconfigSecretRef": {"name": "east"},
        "state": "Connected",
    });
    assert_eq!(status["providers"], json!([provider]));
    assert_eq!(status["resources"], json!([{"name": w.widgets, "providers": ["east"]}]));
    assert_eq!(status["observedGeneration"], 1);
    assert_eq!(status["problems"], Value::Null);
}

#[test]
fn kubectl_get_bind_says_ready_or_why_not() {
    let w = World::new();
    let binding = w.bind_widgets(json!({}));
    let table = |resource: &str| w.consumer.kubectl(&["get", resource, "-n", &w.ns]).ok();
    let cells = |text: &str, line: usize| -> Vec<String> {
        text.lines().nth(line).unwrap().split_whitespace().map(str::to_owned).collect()
    };
    w.widget(&w.consumer, "a").apply(json!({"spec": {"size": 1}}));
    binding.wait_synced(1);
    let ready = table("bind");
    assert_eq!(cells(&ready, 0), ["NAME", "READY", "PROVIDERS", "OBJECTS", "ROLLOUT", "STATUS", "AGE"]);
    assert_eq!(cells(&ready, 1)[..4], ["main", "True", "1/1", "1/1"]);

    w.widget(&w.east, "taken").apply(json!({"spec": {"size": 9}}));
    w.widget(&w.consumer, "taken").apply(json!({"spec": {"size": 1}}));
    binding.wait_field("/status/summary/objects", "1/2");
    let message = binding.wait_message("Ready", "Conflict", &["taken"]);
    let failing = table("bind");
    assert_eq!(cells(&failing, 1)[..4], ["main", "False", "1/1", "1/2"]);
    assert_mentions(&failing, &[&message]);
    assert_mentions(&table("bindery"), &["main"]);
}

#[test]
fn an_object_in_trouble_is_told_why_until_it_recovers() {
    let w = World::new();
    let binding = w.bind_widgets(json!({}));
    let (object, theirs) = (w.widget(&w.consumer, "a"), w.widget(&w.east, "a"));
    theirs.apply(json!({"spec": {"size": 9}}));
    object.apply(json!({"spec": {"size": 1}}));

    let problem = binding.wait_problem("a", "Conflict");
    assert_eq!(problem["resource"], w.widgets);
    assert_eq!(problem["namespace"], w.ns);
    assert_eq!(problem["provider"], "east");
    let message = problem["message"].as_str().unwrap();
    assert_mentions(message, &["Adopt"]);
    let annotation = "/metadata/annotations/bindery.dev~1problem";
    object.wait_field(annotation, format!("Conflict: {message}"));
    let event = object.wait_event("Conflict");
    assert_eq!(event["type"], "Warning");
    assert_eq!(event["involvedObject"]["uid"], object.uid(), "kubectl describe finds Events by UID");
    binding.wait_true("Stalled");

    theirs.delete();
    object.wait_field(annotation, Value::Null);
    assert_eq!(binding.wait_synced(1)["status"]["problems"], Value::Null);
    binding.wait_no_condition("Stalled");
    assert_eq!(theirs.field(annotation), Value::Null);
}

#[test]
fn a_heartbeat_without_its_namespace_only_warns() {
    let w = World::new();
    let namespace = format!("{}-heartbeats", w.id);
    let binding = w.bind_widgets(json!({"heartbeat": {"namespace": namespace}}));
    let event = binding.wait_event("HeartbeatFailed");
    assert_eq!(event["type"], "Warning");
    assert_mentions(event["message"].as_str().unwrap(), &["provider east", &namespace]);
    binding.sweep();
    binding.wait_ready();

    w.east.namespace(&namespace);
    let leases = || w.east.names("coordination.k8s.io/v1/Lease", &namespace);
    eventually("the Lease", leases, |names| names.len() == 1);
}
