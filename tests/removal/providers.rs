//! Another cluster behind a provider, and a provider that cannot say what it has.

use std::{thread::sleep, time::Duration};

use serde_json::{Value, json};

use super::living_uid;
use crate::{
    claims::{claiming, import, password, reference},
    harness::{Cluster, Object, PROBLEM, World, assert_mentions, condition, create, merged},
    providers::{
        CLUSTER_ID, PLACED_ON, REPLACES, assert_copies, listing, offer_both, placement::kubectl_replace,
        wait_providers,
    },
};

fn importing(w: &World) -> Value {
    claiming(&[import(
        json!({"references": [merged(reference(w, ".metadata.name"), json!({"suffix": "-app"}))]}),
    )])
}

/// The Widget `db` is on east, and has brought down a Secret. Returns the Binding and that import.
fn database_on_east(w: &World) -> (Object, Object) {
    offer_both(w);
    w.secret(&w.east, "db-app").apply_data(password("east"));
    let binding = w.bind_widgets(importing(w));
    create(w, "db");
    binding.wait_synced(2);
    (binding, w.secret(&w.consumer, "db-app"))
}

/// Writes a kubeconfig Secret as `bindery export` does, with the cluster's ID declared.
fn declare(w: &World, name: &str, cluster: &Cluster) -> Object {
    let secret = w.secret(&w.consumer, name);
    let kubeconfig = cluster.kubeconfig().to_string();
    secret.apply(json!({"metadata": {"annotations": {CLUSTER_ID: cluster.id}}, "stringData": {"kubeconfig": kubeconfig}}));
    secret
}

#[test]
fn the_bundle_of_another_provider_changes_nothing_and_listing_both_drains_the_old_one() {
    let w = World::new();
    let (binding, imported) = database_on_east(&w);
    let before = imported.read();
    let assert_refused = |secret: &str| {
        let names = [
            w.east.id.as_str(),
            &w.west.id,
            &format!("Secret {secret}"),
            REPLACES,
            "list both under providers",
        ];
        binding.wait_message("Ready", "ClusterChanged", &names);
        binding.sweep();
        assert_eq!(imported.read(), before);
        assert_copies(&w, &["db"], &[]);
    };

    declare(&w, "east", &w.west);
    assert_refused("east");
    declare(&w, "east", &w.east);
    binding.wait_ready();
    declare(&w, "west", &w.west);
    binding.patch(json!({"spec": {"kubeconfigSecretRef": {"name": "west"}}}));
    assert_refused("west");

    let providers = listing(&w, &["east", "west"], json!({}))["providers"].take();
    binding.patch(
        json!({"spec": {"kubeconfigSecretRef": null, "providers": providers, "defaultProvider": "west"}}),
    );
    wait_providers(&binding, &[("east", "Connected"), ("west", "Connected")]);
    create(&w, "new");
    binding.wait_synced(3);
    assert_copies(&w, &["db"], &["new"]);
    assert_eq!(imported.read(), before);
}

#[test]
fn an_import_stays_until_the_replacing_cluster_has_it_and_follows_a_replacement_back() {
    let w = World::new();
    let (binding, imported) = database_on_east(&w);
    let uid = imported.uid();

    declare(&w, "east", &w.west).annotate(REPLACES, w.east.id.as_str());
    w.widget(&w.west, "db").wait_exists();
    assert_mentions(
        binding.wait_event("ClusterReplaced")["message"].as_str().unwrap(),
        &[&w.east.id, &w.west.id],
    );
    w.controller().restart();
    binding.sweep();
    assert_eq!(imported.data(), password("east"));
    w.secret(&w.west, "db-app").apply_data(password("west"));
    imported.wait_data(password("west"));

    declare(&w, "east", &w.east).annotate(REPLACES, w.west.id.as_str());
    imported.wait_data(password("east"));
    binding.sweep();
    assert_eq!(condition(&binding.wait_synced(2), "ClaimsClash"), &Value::Null);
    assert_eq!(living_uid(&imported), uid);

    // It is east's again, so it goes with east's.
    w.secret(&w.east, "db-app").delete();
    imported.wait_gone();
}

#[test]
fn an_object_that_lost_its_marks_waits_for_the_provider_that_may_have_its_copy() {
    let w = World::new();
    offer_both(&w);
    let proxy = w.proxy(&w.east);
    w.connect("east", &proxy.kubeconfig());
    w.connect("west", &w.west.kubeconfig());
    let bind =
        |default: &str| w.bind("main", listing(&w, &["east", "west"], json!({"defaultProvider": default})));
    let (binding, replaced) = (bind("east"), create(&w, "replaced"));
    binding.wait_synced(1);
    bind("west").wait_synced(1);

    w.controller().kill();
    proxy.refuse();
    kubectl_replace(&w, &replaced, 2);
    let new = create(&w, "new");
    // Ages count in whole seconds, and the objects must be older than the next process.
    sleep(Duration::from_secs(1));
    w.controller().restart();
    for object in [&replaced, &new] {
        let seen = object.wait("to say why it waits", |seen| seen.pointer(PROBLEM).is_some());
        assert_mentions(
            seen.pointer(PROBLEM).and_then(Value::as_str).unwrap(),
            &["copy on east", CLUSTER_ID],
        );
    }
    binding.sweep();
    assert_copies(&w, &["replaced"], &[]);

    new.annotate(CLUSTER_ID, "west");
    w.widget(&w.west, "new").wait_exists();
    proxy.heal();
    binding.sweep();
    w.widget(&w.east, "replaced").wait_field("/spec/size", 2);
    replaced.wait_field(PROBLEM, Value::Null);
    assert_eq!(replaced.field(PLACED_ON), w.east.id);
    assert_copies(&w, &["replaced"], &["new"]);
}

#[test]
fn an_import_that_a_status_names_outlasts_the_loss_of_that_status_with_its_cluster() {
    let w = World::new();
    offer_both(&w);
    declare(&w, "east", &w.east);
    let claim = json!({"resource": "secrets", "direction": "FromProvider", "references": [{"resource": w.widgets, "jsonPath": ".status.secretName"}]});
    let binding =
        w.bind("main", w.widget_spec(json!({"permissionClaims": [claim], "deletionPolicy": "Delete"})));
    binding.wait_ready();
    w.consumer.wait_served(&w.widgets);
    let (object, imported) = (create(&w, "db"), w.secret(&w.consumer, "ca"));
    let issue = |cluster: &crate::harness::Cluster, value: &str| {
        w.secret(cluster, "ca").apply_data(password(value));
        w.widget(cluster, "db").wait_exists();
        w.widget(cluster, "db").patch_status(json!({"secretName": "ca"}));
        imported.wait_data(password(value));
    };
    issue(&w.east, "east");
    let uid = imported.uid();

    declare(&w, "east", &w.west).annotate(REPLACES, w.east.id.as_str());
    object.wait_field("/status/secretName", Value::Null);
    binding.sweep();
    assert_eq!(imported.data(), password("east"));
    issue(&w.west, "west");
    assert_eq!(living_uid(&imported), uid);
}
