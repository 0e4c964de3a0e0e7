//! One CRD in the consumer, and several providers or Bindings that have an opinion on it.

use serde_json::{Value, json};

use super::{declaration, installed, string};
use crate::{
    harness::{Object, PROBLEM, SECRET, World, assert_mentions, merged, sized},
    providers::{CLUSTER_ID, assert_copies, connect_both, create_for, listing},
};

#[test]
fn the_first_provider_defines_the_schema_and_another_takes_what_it_can_hold_unchanged() {
    let w = World::new();
    w.east.install(w.widget_crd().with_field("shape", string()));
    w.offer(&w.west);
    connect_both(&w);
    let binding = w.bind("main", listing(&w, &["east", "west"], json!({})));
    installed(&w).wait_field(&declaration("shape"), string());
    binding.sweep();
    binding.wait_message("SchemaSynced", "SchemaMismatch", &["west", ".spec.shape"]);

    create_for(&w, "plain", "west");
    w.widget(&w.west, "plain").wait_exists();
    for provider in ["east", "west"] {
        let shaped = json!({"metadata": {"annotations": {CLUSTER_ID: provider}}, "spec": {"shape": "round"}});
        w.widget(&w.consumer, provider).apply(merged(sized(1), shaped));
    }
    w.widget(&w.east, "east").wait_field("/spec/shape", "round");
    let refused = w.widget(&w.consumer, "west").wait("a problem", |object| object.pointer(PROBLEM).is_some());
    assert_mentions(refused.pointer(PROBLEM).unwrap().as_str().unwrap(), &[".spec.shape"]);
    assert_copies(&w, &["east"], &["plain"]);

    let alike = w.widget_crd().with_field("shape", string());
    w.west.install(alike.clone());
    w.widget(&w.west, "west").wait_field("/spec/shape", "round");
    binding.wait_synced(3);

    // With another default, one object would mean two things.
    w.west.install(alike.clone().with_field("color", json!({"default": "grey"})));
    binding.wait_message("SchemaSynced", "SchemaMismatch", &["west", ".spec.color"]);
    create_for(&w, "late", "west");
    binding.wait_problem("late", "SchemaMismatch");
    assert_copies(&w, &["east"], &["plain", "west"]);
    assert_eq!(installed(&w).field(&declaration("color")), string());

    w.west.install(alike);
    binding.wait_synced(4);
}

/// A Binding in another namespace to west, whose Widgets have a `shape` that the installed CRD lacks.
fn bind_another_schema(w: &World) -> Object {
    w.west.install(w.widget_crd().with_field("shape", string()));
    let team = w.consumer.namespace(&format!("{}-team", w.ns)).name;
    w.consumer
        .object(SECRET, &team, "west")
        .apply_data(json!({"kubeconfig": w.west.kubeconfig().to_string()}));
    let second = w.bind_in(&team, "second", w.widget_spec(json!({"kubeconfigSecretRef": {"name": "west"}})));
    second.wait_message("SchemaSynced", "SchemaMismatch", &[".spec.shape"]);
    second
}

#[test]
fn one_binding_defines_a_shared_crd_and_the_other_compares_until_it_is_alone() {
    let w = World::new();
    let first = w.bind_widgets(json!({"deletionPolicy": "Delete"}));
    let before = installed(&w).read();
    let second = bind_another_schema(&w);

    let [object, copy] =
        [&w.consumer, &w.west].map(|cluster| cluster.object(&w.widget_kind, &second.namespace, "a"));
    object.apply(sized(1));
    copy.wait_exists();
    first.sweep();
    second.sweep();
    first.wait_ready();
    assert_eq!(installed(&w).read(), before);
    assert_eq!(installed(&w).field(&declaration("shape")), Value::Null);

    first.delete();
    first.wait_gone();
    installed(&w).wait_field(&declaration("shape"), string());
    second.wait_synced(1);
    assert_eq!(before["metadata"]["uid"], installed(&w).uid());
}

#[test]
fn a_binding_that_has_let_a_resource_go_defines_its_crd_no_longer_though_it_has_a_selector() {
    let w = World::new();
    let selector = json!({"matchLabels": {"never": w.id}});
    let first = w.bind_widgets(json!({"resourceSelector": selector}));
    let second = bind_another_schema(&w);

    first.patch(json!({"spec": {"resources": null}}));
    first.wait_field("/status/inventory", Value::Null);
    second.sweep();
    installed(&w).wait_field(&declaration("shape"), string());
    second.wait_ready();
}
