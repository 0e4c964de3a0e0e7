//! An object that has a copy stays on that provider.

use std::{thread::sleep, time::Duration};

use serde_json::{Value, json};

use super::{
    CLUSTER_ID, PLACED_ON, assert_copies, bind_both, create_for, delivery, listing, offer_both,
    wait_providers,
};
use crate::harness::{Action, CRD, Fate::Released, Object, PROBLEM, World, create, retry, sized, wait_fate};

#[test]
fn an_edited_annotation_is_reported_and_moves_nothing() {
    let w = World::new();
    let binding = bind_both(&w, json!({"deletionPolicy": "Delete"}));
    let (object, copy) = (create_for(&w, "a", "east"), w.widget(&w.east, "a"));
    binding.wait_synced(1);
    let uid = copy.uid();

    // Another name for the same provider, or none at all, is no change.
    for (annotation, size) in [(json!(w.east.id), 2), (Value::Null, 3)] {
        object.annotate(CLUSTER_ID, "west");
        binding.wait_problem("a", "PlacementChanged");
        object.wait_event("PlacementChanged");
        binding.sweep();
        assert_copies(&w, &["a"], &[]);

        object.annotate(CLUSTER_ID, annotation);
        object.patch(sized(size));
        copy.wait_field("/spec/size", size);
        object.wait_field(PROBLEM, Value::Null);
        binding.wait_synced(1);
    }
    assert_eq!(copy.uid(), uid);

    object.annotate(CLUSTER_ID, "west");
    object.delete();
    object.wait_gone();
    assert_copies(&w, &[], &[]);
}

/// Writes the whole object anew, which wipes its finalizers, labels and annotations.
#[track_caller]
pub fn kubectl_replace(w: &World, object: &Object, size: u32) {
    let manifest = object.manifest(sized(size)).to_string();
    retry("kubectl replace to meet no other write", || {
        let output = w.consumer.kubectl_with_input(&["replace", "--validate=false", "-f", "-"], &manifest);
        if output.code == 0 { Ok(()) } else { Err(output.stderr) }
    });
}

#[test]
fn kubectl_replace_after_the_default_has_changed_leaves_an_object_where_it_is() {
    let w = World::new();
    offer_both(&w);
    let proxy = w.proxy(&w.east);
    w.connect("east", &proxy.kubeconfig());
    w.connect("west", &w.west.kubeconfig());
    let spec = |default: &str| {
        listing(&w, &["east", "west"], json!({"defaultProvider": default, "deletionPolicy": "Delete"}))
    };
    let binding = w.bind("main", spec("east"));
    let (object, copy) = (create(&w, "a"), w.widget(&w.east, "a"));
    binding.wait_synced(1);
    let uid = copy.uid();
    w.bind("main", spec("west")).wait_synced(1);
    let assert_stays = |size: u32| {
        assert_eq!(copy.wait_field("/spec/size", size)["metadata"]["uid"], uid);
        let marked = object.wait_field(PLACED_ON, w.east.id.as_str());
        assert_eq!(marked["metadata"]["finalizers"], json!(["bindery.dev/sync"]));
        binding.sweep();
        assert_copies(&w, &["a"], &[]);
    };

    kubectl_replace(&w, &object, 2);
    assert_stays(2);

    // Now only the copy itself tells where the object is, and the default provider is the first to look.
    w.controller().kill();
    kubectl_replace(&w, &object, 3);
    // Ages count in whole seconds, and the object must be older than the next process.
    sleep(Duration::from_secs(1));
    proxy.set_rule(|request| {
        if request.lists("widgets") {
            sleep(Duration::from_millis(500));
        }
        Action::Forward
    });
    w.controller().restart();
    assert_stays(3);
}

#[test]
fn a_provider_that_left_serves_its_objects_takes_no_new_ones_and_goes_with_the_last() {
    let w = World::new();
    let rest = json!({"manifests": delivery(&w)});
    let binding = bind_both(&w, rest.clone());
    let (object, copy) = (create_for(&w, "old", "west"), w.widget(&w.west, "old"));
    binding.wait_synced(3);
    let uid = copy.uid();

    w.bind("main", listing(&w, &["east"], rest));
    wait_providers(&binding, &[("east", "Connected"), ("west", "Draining")]);
    // Nothing but status remembers west from here on.
    w.controller().restart();
    object.patch(sized(2));
    assert_eq!(copy.wait_field("/spec/size", 2)["metadata"]["uid"], uid);
    copy.patch_status(json!({"phase": "Running"}));
    object.wait_field("/status/phase", "Running");

    create(&w, "new");
    let refused = create_for(&w, "refused", "west");
    w.widget(&w.east, "new").wait_exists();
    binding.wait_problem("refused", "UnknownProvider");
    assert_copies(&w, &["new"], &["old"]);
    // A placed object may need its manifests, so they are still repaired, also after a restart.
    w.controller().kill();
    w.config_map(&w.west, "delivered").delete();
    w.controller().restart();
    w.config_map(&w.west, "delivered").wait_exists();

    refused.delete();
    object.delete();
    object.wait_gone();
    wait_providers(&binding, &[("east", "Connected")]);
    wait_fate(&w.config_map(&w.west, "delivered"), Released);
    binding.wait_synced(2);
    assert_copies(&w, &["new"], &[]);
}

#[test]
fn an_object_waits_for_its_provider_to_offer_the_resource_again() {
    let w = World::new();
    let binding = bind_both(&w, json!({"defaultProvider": "east", "interval": "1h"}));
    let object = create(&w, "a");
    binding.wait_synced(1);
    binding.patch(json!({"spec": {"defaultProvider": null}}));
    binding.wait_synced(1);

    let offered = w.east.object(CRD, "", &w.widgets);
    offered.delete();
    offered.wait_gone();
    binding.wait_field("/status/resources/0/providers", json!(["west"]));
    create(&w, "b");
    w.widget(&w.west, "b").wait_exists();
    binding.sweep();
    assert_eq!(object.field(PLACED_ON), w.east.id);
    assert_eq!(w.west.names(&w.widget_kind, &w.ns), ["b"]);

    w.offer(&w.east);
    w.widget(&w.east, "a").wait_exists();
    binding.wait_synced(2);
    assert_copies(&w, &["a"], &["b"]);
}
