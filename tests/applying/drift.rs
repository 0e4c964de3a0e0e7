//! Drift that ownership alone does not show, fields that are fought over, and fields that are ignored.

use serde_json::{Value, json};

use super::{Delivery, IMAGE, POD};
use crate::{
    harness::{PROBLEM, World, assert_mentions, create, with},
    manifests::{copy_of, deployment, manifest, publish},
};

#[test]
fn empty_lists_the_order_of_items_and_free_form_maps_are_repaired() {
    let w = World::new();
    w.east.install(
        w.widget_crd()
            .with_field("values", json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})),
    );
    let policy = |name, ingress: Value| {
        let mut policy =
            manifest("networking.k8s.io/v1/NetworkPolicy", name, json!({"spec": {"podSelector": {}}}));
        policy["spec"]["ingress"] = ingress;
        policy
    };
    let (init, container) =
        (format!("{POD}/initContainers"), |name| json!({"name": name, "image": "init:1"}));
    let widget = |name, spec| manifest(&w.widget_kind, name, json!({"spec": spec}));
    let table = [
        (policy("empty", json!([])), "/spec/ingress", json!([{}])),
        (policy("null", Value::Null), "/spec/ingress", json!([{}])),
        (
            with(deployment("web", 1), &init, json!([container("a"), container("b")])),
            &init,
            json!([container("b"), container("a")]),
        ),
        (widget("tags", json!({"tags": []})), "/spec/tags", json!(["x"])),
        (widget("values", json!({"values": {"image": {"tag": "1"}}})), "/spec/values/image/tag", Value::Null),
    ];
    let delivery = Delivery::start(&w, &table.each_ref().map(|(manifest, ..)| manifest.clone()));
    let copies = table.each_ref().map(|(manifest, ..)| copy_of(&w, &w.east, manifest));
    let specs = copies.each_ref().map(|copy| copy.field("/spec"));

    // First while it is suspended, where `diff` has to see it, and then with only the watch to go by.
    for suspend in [true, false] {
        if suspend {
            delivery.binding.patch(json!({"spec": {"suspend": true}}));
            delivery.binding.wait_reason("Ready", "Suspended");
        }
        for (copy, (_, pointer, value)) in copies.iter().zip(&table) {
            copy.edit(pointer, value.clone());
        }
        if suspend {
            let diff = w.cli(&w.consumer, &["diff", "main"]);
            assert_eq!((diff.code, diff.stdout.matches("► update").count()), (1, table.len()), "{diff:?}");
            delivery.binding.patch(json!({"spec": {"suspend": false}}));
        }
        for (copy, spec) in copies.iter().zip(&specs) {
            copy.wait_field("/spec", spec.clone());
        }
        delivery.assert_converged();
    }
}

#[test]
fn a_field_that_keeps_being_changed_is_contested_until_it_is_ignored() {
    let w = World::new();
    let delivery = Delivery::start(&w, &[deployment("web", 2)]);
    let (binding, copy) = (&delivery.binding, copy_of(&w, &w.east, &deployment("web", 2)));
    let scale = || w.east.kubectl(&["-n", &w.ns, "scale", "deployment/web", "--replicas=7"]).ok();
    for _ in 0..3 {
        scale();
        copy.wait_field("/spec/replicas", 2);
    }
    binding.wait_message("Ready", "Contested", &["web", "/spec/replicas", "kubectl", "ignoreFields"]);

    let ignored = ["deployments.apps", "deployment"]
        .map(|resource| json!({"resource": resource, "name": "web", "paths": ["/spec/replicas"]}));
    binding.patch(json!({"spec": {"ignoreFields": ignored}}));
    binding.wait_message("Ready", "Succeeded", &["ignoreFields names deployment,"]);
    scale();
    publish(&w, &[with(deployment("web", 3), IMAGE, json!("app:2")), deployment("other", 3)]);
    copy.wait_field(IMAGE, "app:2");
    delivery.assert_converged();
    assert_eq!(copy.field("/spec/replicas"), 7);

    copy.delete();
    copy.wait_field("/spec/replicas", 3);
    scale();
    binding.patch(json!({"spec": {"ignoreFields": null}}));
    copy.wait_field("/spec/replicas", 3);
}

#[test]
fn a_bound_object_says_what_is_contested_and_can_have_it_ignored() {
    let w = World::new();
    let binding = w.bind_widgets(json!({}));
    let (object, copy) = (create(&w, "db"), w.widget(&w.east, "db"));
    for _ in 0..3 {
        copy.wait_field("/spec/size", 1);
        copy.edit("/spec/size", json!(9));
    }
    let contested = object.wait("a problem", |seen| seen.pointer(PROBLEM).is_some());
    assert_mentions(
        contested.pointer(PROBLEM).unwrap().as_str().unwrap(),
        &["Contested", "kubectl-edit", "/spec/size"],
    );

    binding.patch(json!({"spec": {"ignoreFields": [{"resource": w.widgets, "paths": ["/spec/size"]}]}}));
    object.wait_field(PROBLEM, Value::Null);
    copy.edit("/spec/size", json!(9));
    copy.edit("/spec/tags", json!(["by hand"]));
    object.patch(json!({"spec": {"size": 2, "color": "red"}}));
    copy.wait_field("/spec", json!({"size": 9, "color": "red", "tags": ["by hand"]}));
    assert_mentions(
        &w.cli(&w.consumer, &["trace", &format!("{}/db", w.widgets)]).ok(),
        &["/spec/tags, by kubectl-edit"],
    );
}

#[test]
fn a_field_that_admission_strips_starts_no_write_loop() {
    let w = World::new();
    // The server drops a field whose feature is off, as a mutating webhook might.
    let stripped = with(deployment("web", 1), &format!("{POD}/hostnameOverride"), json!("web"));
    let delivery = Delivery::start(&w, std::slice::from_ref(&stripped));
    assert_eq!(copy_of(&w, &w.east, &stripped).field(POD)["hostnameOverride"], Value::Null);
    delivery.assert_converged();
}

#[test]
fn a_secret_that_somebody_applies_as_string_data_is_repaired_each_time() {
    let w = World::new();
    let edition = |value| manifest("v1/Secret", "login", json!({"stringData": {"password": value}}));
    let delivery = Delivery::start(&w, &[edition("ours")]);
    for value in ["first", "second"] {
        let text = edition(value).to_string();
        w.east
            .kubectl_with_input(&["apply", "--server-side", "--force-conflicts", "-n", &w.ns, "-f-"], &text)
            .ok();
        w.secret(&w.east, "login").wait_data(json!({"password": "ours"}));
        delivery.assert_converged();
    }
}

#[test]
fn an_item_that_somebody_adds_to_a_keyed_list_stays_although_that_was_applied_empty() {
    let w = World::new();
    let web = with(deployment("web", 1), super::ENV, json!([]));
    let (delivery, copy) = (Delivery::start(&w, std::slice::from_ref(&web)), copy_of(&w, &w.east, &web));
    w.east.kubectl(&["set", "env", "deployment/web", "-n", &w.ns, "DEBUG=1"]).ok();
    delivery.assert_converged();
    assert_eq!(copy.field(super::ENV), json!([{"name": "DEBUG", "value": "1"}]));
    assert_mentions(&w.cli(&w.consumer, &["diff", "main"]).stdout, &["env"]);
}
