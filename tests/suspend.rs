//! `suspend` pauses a Binding, and `requested-at` starts a sweep.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::harness::{Action, Object, Site, World, assert_no_writes, eventually};

fn suspend(binding: &Object) {
    let patched = binding.patch(json!({"spec": {"suspend": true}}));
    binding.wait_field("/status/observedGeneration", patched["metadata"]["generation"].clone());
}

#[test]
fn a_suspended_binding_moves_nothing_and_catches_up_when_resumed() {
    let w = World::new();
    let proxy = w.proxy(&w.east);
    let binding = w.bind_widgets_via(&proxy.kubeconfig(), json!({"interval": "1s"}));
    let (object, copy) = (w.widget(&w.consumer, "a"), w.widget(&w.east, "a"));
    object.apply(json!({"spec": {"size": 1}}));
    binding.wait_synced(1);

    suspend(&binding);
    eventually("the provider to be left alone", || proxy.open_connections(), |open| *open == 0);
    proxy.forget();
    object.patch(json!({"spec": {"size": 2}}));
    copy.patch_status(json!({"phase": "Running"}));
    w.widget(&w.consumer, "b").apply(json!({"spec": {"size": 1}}));
    // Another Binding of the kind hears of its object through the same watch, and later.
    let witness = Site::new(&w, "witness");
    witness.bind(json!({}));
    witness.binding.wait_ready();
    witness.widget(&w.consumer, "last").apply(json!({"spec": {"size": 1}}));
    witness.binding.wait_synced(1);
    assert_no_writes(&[&proxy]);
    assert_eq!(object.field("/status"), Value::Null);

    binding.patch(json!({"spec": {"suspend": false}}));
    binding.wait_synced(2);
    copy.wait_field("/spec/size", 2);
    object.wait_field("/status/phase", "Running");
}

#[test]
fn a_suspended_binding_still_unbinds() {
    let w = World::new();
    let binding = w.bind_widgets(json!({"deletionPolicy": "Delete"}));
    let object = w.widget(&w.consumer, "a");
    object.apply(json!({"spec": {"size": 1}}));
    binding.wait_synced(1);
    suspend(&binding);

    binding.delete();
    binding.wait_gone();
    assert!(!w.widget(&w.east, "a").exists());
    assert_eq!(object.field("/metadata/finalizers"), Value::Null);
}

#[test]
fn requested_at_starts_a_sweep_and_is_echoed_only_when_that_has_ended() {
    let w = World::new();
    let proxy = w.proxy(&w.east);
    let binding = w.bind_widgets_via(&proxy.kubeconfig(), json!({"interval": "1h"}));
    w.widget(&w.consumer, "a").apply(json!({"spec": {"size": 1}}));
    binding.wait_synced(1);

    let gate = Arc::new(Mutex::new(()));
    let (shut, lists) = (gate.lock(), gate.clone());
    proxy.set_rule(move |request| {
        if request.lists("widgets") {
            drop(lists.lock());
        }
        Action::Forward
    });
    proxy.forget();
    binding.annotate("bindery.dev/requested-at", "any text");
    proxy.wait_requests(1, |request| request.lists("widgets"));
    // An edit has a status written while the sweep still hangs.
    let generation = binding.patch(json!({"spec": {"wait": true}}))["metadata"]["generation"].take();
    assert_eq!(
        binding.wait_field("/status/observedGeneration", generation)["status"]["lastHandledReconcileAt"],
        Value::Null
    );

    drop(shut);
    binding.wait_field("/status/lastHandledReconcileAt", "any text");
}
