//! Two Bindings that cover one object.

use std::{thread::sleep, time::Duration};

use serde_json::{Value, json};

use crate::{
    harness::{Object, PROBLEM, World, assert_mentions, create},
    providers::{assert_copies, connect_both, create_for, offer_both},
};

/// The Binding `main` to east, and a younger one to west whose name sorts first.
fn older_and_younger(w: &World) -> (Object, Object) {
    offer_both(w);
    connect_both(w);
    let older = w.bind_widgets(json!({}));
    // Ages count in whole seconds.
    sleep(Duration::from_secs(1));
    let younger = w.bind("another", w.widget_spec(json!({"kubeconfigSecretRef": {"name": "west"}})));
    younger.wait_ready();
    (older, younger)
}

#[test]
fn the_binding_that_has_the_named_provider_takes_the_object_and_the_other_says_nothing() {
    let w = World::new();
    let (older, younger) = older_and_younger(&w);
    let objects = [create_for(&w, "a", "east"), create_for(&w, "b", "west"), create_for(&w, "c", &w.west.id)];
    younger.wait_synced(2);
    older.sweep();
    younger.sweep();
    older.wait_synced(1);
    younger.wait_synced(2);
    assert_copies(&w, &["a"], &["b", "c"]);
    for object in objects {
        object.wait_field(PROBLEM, Value::Null);
    }
}

#[test]
fn otherwise_the_older_takes_it_and_the_younger_reports_overlap_until_it_is_alone() {
    let w = World::new();
    let (older, younger) = older_and_younger(&w);
    let object = create(&w, "a");
    older.wait_synced(1);
    assert_mentions(younger.wait_problem("a", "Overlap")["message"].as_str().unwrap(), &["main"]);
    younger.wait_reason("Ready", "Overlap");
    let before = object.read();
    younger.sweep();
    older.sweep();
    assert_eq!(object.read(), before);
    assert_eq!(object.field(PROBLEM), Value::Null, "the object itself is well served");
    assert_copies(&w, &["a"], &[]);

    older.delete();
    older.wait_gone();
    w.widget(&w.west, "a").wait_exists();
    younger.wait_synced(1);
}
