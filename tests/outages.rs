//! Each everyday fault gives its reason, harms nothing else, and ends by itself.
//!
//! `interval` is an hour so no recovery here is owed to a periodic sweep.

use serde_json::{Value, json};

use crate::harness::{CRD, Crd, Object, Verb, World, assert_mentions, eventually};

/// Shows that another Binding of the same controller works, with another provider.
fn assert_others_are_served(w: &World) {
    let gadgets = w.west.install(Crd::new(&w.group, "Gadget"));
    w.connect("west", &w.west.kubeconfig());
    let spec = json!({"kubeconfigSecretRef": {"name": "west"}, "resources": [{"name": gadgets.name}]});
    let bystander = w.bind("bystander", spec);
    let kind = format!("{}/v1/Gadget", w.group);
    w.consumer.object(&kind, &w.ns, "g").apply(json!({"spec": {"size": 1}}));
    bystander.wait_synced(1);
    assert!(w.west.object(&kind, &w.ns, "g").exists());
}

/// A Widget that has its copy, and that copy.
fn synced_widget(w: &World) -> (Object, Object) {
    let (object, copy) = (w.widget(&w.consumer, "a"), w.widget(&w.east, "a"));
    object.apply(json!({"spec": {"size": 1}}));
    copy.wait_field("/spec/size", 1);
    (object, copy)
}

#[test]
fn a_missing_secret_is_named_and_awaited() {
    let w = World::new();
    w.offer(&w.east);
    let binding = w.bind("main", w.widget_spec(json!({"interval": "1h"})));
    binding.wait_message("Connected", "SecretNotFound", &["east"]);
    binding.wait_reason("Ready", "SecretNotFound");
    assert_others_are_served(&w);

    w.connect("east", &w.east.kubeconfig());
    synced_widget(&w);
    binding.wait_synced(1);
}

#[test]
fn a_broken_secret_is_not_quoted_and_costs_no_copy() {
    let w = World::new();
    let binding = w.bind_widgets(json!({"interval": "1h"}));
    let (object, copy) = synced_widget(&w);
    let uid = copy.uid();

    w.connect("east", &"users: [{token: hunter2-do-not-print");
    binding.wait_message("Connected", "InvalidKubeconfig", &["east"]);
    object.patch(json!({"spec": {"size": 2}}));
    assert_others_are_served(&w);
    let said =
        [binding.read().to_string(), json!(binding.events()).to_string(), w.controller().log()].concat();
    assert!(!said.contains("hunter2"), "{said}");
    assert_eq!(copy.field("/spec/size"), 1);

    w.connect("east", &w.east.kubeconfig());
    copy.wait_field("/spec/size", 2);
    binding.wait_synced(1);
    assert_eq!(copy.uid(), uid);
}

#[test]
fn a_dead_provider_holds_changes_back_until_it_returns() {
    let w = World::new();
    let proxy = w.proxy(&w.east);
    let binding = w.bind_widgets_via(&proxy.kubeconfig(), json!({"interval": "1h"}));
    let (object, copy) = synced_widget(&w);
    let doomed = w.widget(&w.consumer, "doomed");
    doomed.apply(json!({"spec": {"size": 1}}));
    binding.wait_synced(2);
    let uid = copy.uid();

    proxy.refuse();
    binding.wait_reason("Ready", "Unreachable");
    let status = binding.wait_field("/status/providers/0/state", "Failing")["status"].clone();
    assert_eq!(status["providers"][0]["reason"], "Unreachable");
    assert_eq!(status["summary"]["providers"], "0/1");
    object.patch(json!({"spec": {"size": 2}}));
    copy.patch_status(json!({"phase": "Running"}));
    doomed.delete();
    assert_others_are_served(&w);
    assert!(doomed.exists(), "its copy has not been deleted yet");

    proxy.heal();
    copy.wait_field("/spec/size", 2);
    object.wait_field("/status/phase", "Running");
    doomed.wait_gone();
    binding.wait_synced(1);
    assert_eq!(w.east.names(&w.widget_kind, &w.ns), ["a"]);
    assert_eq!(copy.uid(), uid);
}

#[test]
fn a_missing_crd_holds_up_no_other_resource_and_is_bound_when_it_appears() {
    let w = World::new();
    let gadgets = format!("gadgets.{}", w.group);
    w.offer(&w.east);
    w.connect("east", &w.east.kubeconfig());
    let resources = json!([{"name": gadgets}, {"name": w.widgets}]);
    let binding = w.bind("main", w.widget_spec(json!({"resources": resources, "interval": "1h"})));
    binding.wait_message("SchemaSynced", "ResourceNotFound", &[&gadgets]);
    binding.wait_reason("Ready", "ResourceNotFound");
    binding.wait_true("Connected");
    synced_widget(&w);
    assert!(!w.consumer.object(CRD, "", &gadgets).exists());

    w.east.install(Crd::new(&w.group, "Gadget"));
    w.consumer.object(&format!("{}/v1/Gadget", w.group), &w.ns, "g").apply(json!({"spec": {"size": 1}}));
    binding.wait_synced(2);
}

/// Makes east refuse Widgets above size 10, until what this returns is deleted.
fn forbid_large_widgets(w: &World) -> Object {
    let policy = |kind: &str| w.east.object(&format!("admissionregistration.k8s.io/v1/{kind}"), "", &w.id);
    policy("ValidatingAdmissionPolicy").apply(json!({"spec": {
        "matchConstraints": {"resourceRules": [
            {"apiGroups": [w.group], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": ["widgets"]},
        ]},
        "validations": [{"expression": "object.spec.size <= 10", "message": "the plan allows size 10"}],
    }}));
    let enforcement = policy("ValidatingAdmissionPolicyBinding");
    enforcement.apply(json!({"spec": {"policyName": w.id, "validationActions": ["Deny"]}}));
    let probe = w.widget(&w.east, "probe");
    let (path, large) =
        (format!("{}?dryRun=All", probe.path()), probe.manifest(json!({"spec": {"size": 11}})));
    eventually("the policy to act", || w.east.request(Verb::Apply, &path, &large), |reply| reply.code == 422);
    enforcement
}

#[test]
fn a_rejected_object_holds_up_no_other_and_is_tried_again() {
    let w = World::new();
    let binding = w.bind_widgets(json!({"interval": "1h"}));
    let enforcement = forbid_large_widgets(&w);
    let (object, copy) = (w.widget(&w.consumer, "large"), w.widget(&w.east, "large"));
    object.apply(json!({"spec": {"size": 11}}));
    let problem = binding.wait_problem("large", "Rejected");
    assert_mentions(problem["message"].as_str().unwrap(), &["the plan allows size 10"]);
    binding.wait_reason("Ready", "Rejected");
    binding.wait_true("Connected");
    object.wait_event("Rejected");
    synced_widget(&w);
    assert!(!copy.exists());

    enforcement.delete();
    copy.wait_field("/spec/size", 11);
    binding.wait_synced(2);
    object.wait_field("/metadata/annotations/bindery.dev~1problem", Value::Null);
}

#[test]
fn a_rejected_edit_leaves_the_copy_as_it_was() {
    let w = World::new();
    let binding = w.bind_widgets(json!({"interval": "1h"}));
    forbid_large_widgets(&w);
    let (object, copy) = synced_widget(&w);
    let before = copy.read();

    object.patch(json!({"spec": {"size": 11}}));
    binding.wait_problem("a", "Rejected");
    assert_eq!(copy.read(), before);

    object.patch(json!({"spec": {"size": 10}}));
    copy.wait_field("/spec/size", 10);
    binding.wait_synced(1);
}
