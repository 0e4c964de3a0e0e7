//! A provider is its ID. Names are aliases.

use serde_json::{Value, json};

use super::{
    PLACED_ON, REPLACES, assert_copies, create_for, delivery, enrol, entry, listing, offer_both, selecting,
    wait_providers,
};
use crate::harness::{Action, Object, World, create, merged, sized};

/// kustomize's secretGenerator gives the Secret a new name whenever its content changes.
#[test]
fn a_kubeconfig_that_rotates_under_a_new_name_costs_no_copy() {
    let w = World::new();
    let claims = json!([{"resource": "secrets", "direction": "FromProvider", "names": ["imported"]}]);
    let rest = json!({"deletionPolicy": "Delete", "manifests": delivery(&w), "permissionClaims": claims});
    w.secret(&w.east, "imported").apply_data(json!({"password": "one"}));
    let binding = w.bind_widgets(rest.clone());
    let object = create(&w, "a");
    binding.wait_synced(3);
    let copies =
        [w.widget(&w.east, "a"), w.config_map(&w.east, "delivered"), w.secret(&w.consumer, "imported")];
    let before = copies.each_ref().map(Object::uid);
    let assert_served_by = |name: &str, size: u32| {
        wait_providers(&binding, &[(name, "Connected")]);
        object.patch(sized(size));
        copies[0].wait_field("/spec/size", size);
        binding.sweep();
        binding.wait_synced(3);
        assert_eq!(copies.each_ref().map(Object::uid), before, "after the rotation to {name}");
    };
    let rotate = |name: &str| {
        let secret = w.connect(name, &w.east.kubeconfig());
        w.bind("main", w.widget_spec(merged(rest.clone(), json!({"kubeconfigSecretRef": {"name": name}}))));
        secret
    };

    let second = rotate("east-2");
    assert_served_by("east-2", 2);

    second.delete();
    let third = rotate("east-3");
    second.wait_gone();
    assert_served_by("east-3", 3);

    // A selector finds the old Secret and the new one side by side.
    enrol(&third);
    w.bind("main", selecting(&w, rest.clone())).wait_synced(3);
    enrol(&w.connect("east-4", &w.east.kubeconfig()));
    wait_providers(&binding, &[("east-3", "Connected"), ("east-4", "DuplicateProvider")]);
    third.delete();
    assert_served_by("east-4", 4);
}

#[test]
fn a_provider_has_not_left_while_an_entry_that_may_be_it_is_unidentified() {
    let w = World::new();
    w.connect("east", &w.east.kubeconfig());
    let rest = json!({"resources": null, "manifests": delivery(&w)});
    let binding = w.bind("main", listing(&w, &["east"], rest.clone()));
    binding.wait_synced(1);
    let delivered = w.config_map(&w.east, "delivered");
    let before = delivered.read();

    w.bind("main", listing(&w, &["renamed"], rest));
    binding.wait_message("Connected", "SecretNotFound", &["renamed"]);
    binding.sweep();
    assert_eq!(delivered.read(), before);

    w.connect("renamed", &w.east.kubeconfig());
    let seen = wait_providers(&binding, &[("renamed", "Connected")]);
    assert_eq!(seen["status"]["providers"][0]["clusterID"], w.east.id);
    binding.sweep();
    binding.wait_synced(1);
    assert_eq!(delivered.read(), before);
}

#[test]
fn another_cluster_gets_nothing_until_it_is_said_to_replace_the_old_one_whose_copies_stay() {
    let w = World::new();
    offer_both(&w);
    w.connect("east", &w.east.kubeconfig());
    let binding = w.bind("main", listing(&w, &["east"], json!({"deletionPolicy": "Delete"})));
    let object = create(&w, "a");
    binding.wait_synced(1);
    let (old, new) = (w.widget(&w.east, "a"), w.widget(&w.west, "a"));
    let before = old.read();

    w.connect("east", &w.west.kubeconfig());
    binding.wait_message("Connected", "ClusterChanged", &[&w.east.id, &w.west.id]);
    w.controller().restart();
    object.patch(sized(2));
    create(&w, "b");
    binding.sweep();
    binding.wait_reason("Ready", "ClusterChanged");
    assert_copies(&w, &["a"], &[]);

    let providers = [merged(entry("east"), json!({"clusterID": w.west.id}))];
    w.bind("main", listing(&w, &[], json!({"providers": providers, "deletionPolicy": "Delete"})));
    w.secret(&w.consumer, "east").annotate(REPLACES, "some-other-cluster");
    binding.sweep();
    binding.wait_reason("Ready", "ClusterChanged");
    assert_copies(&w, &["a"], &[]);

    w.secret(&w.consumer, "east").annotate(REPLACES, w.east.id.as_str());
    new.wait_field("/spec/size", 2);
    object.wait_field(PLACED_ON, w.west.id.as_str());
    assert_eq!(binding.wait_synced(2)["status"]["providers"][0]["clusterID"], w.west.id);
    object.delete();
    object.wait_gone();
    assert_copies(&w, &["a"], &["b"]);
    assert_eq!(old.read(), before);
}

#[test]
fn a_declared_id_is_verified_and_stands_in_where_kube_system_cannot_be_read() {
    let w = World::new();
    w.offer(&w.east);
    let proxy = w.proxy(&w.east);
    w.connect("east", &proxy.kubeconfig());
    let declare = |id: Value| {
        let providers = [merged(entry("east"), json!({"clusterID": id}))];
        w.bind("main", listing(&w, &[], json!({"providers": providers})))
    };
    let binding = declare(json!(w.west.id));
    binding.wait_message("Connected", "ClusterChanged", &[&w.east.id, &w.west.id]);

    // A running controller would let the wrong ID stand in as soon as it can no longer be checked.
    w.controller().kill();
    proxy.set_rule(|request| Action::status(403).when(request.path.ends_with("/namespaces/kube-system")));
    declare(Value::Null);
    w.controller().restart();
    binding.wait_message("Connected", "Forbidden", &["kube-system", "clusterID"]);
    assert!(proxy.writes().is_empty(), "{:#?}", proxy.writes());

    declare(json!(w.east.id));
    let object = create(&w, "a");
    binding.wait_synced(1);
    assert_eq!(object.field(PLACED_ON), w.east.id);
    assert!(w.widget(&w.east, "a").exists());
}

#[test]
fn a_second_way_to_one_cluster_and_the_consumer_itself_are_refused_as_providers() {
    let w = World::new();
    let default = json!({"defaultProvider": "east"});
    let binding = w.bind_widgets(default.clone());
    let (object, copy) = (create(&w, "a"), w.widget(&w.east, "a"));
    binding.wait_synced(1);
    let uid = copy.uid();

    // Another address does not make it another cluster.
    let proxy = w.proxy(&w.east);
    w.connect("twin", &proxy.kubeconfig());
    w.connect("home", &w.consumer.kubeconfig());
    w.bind("main", listing(&w, &["east", "twin", "home"], default));
    let states = [("east", "Connected"), ("twin", "DuplicateProvider"), ("home", "ProviderIsConsumer")];
    wait_providers(&binding, &states);
    object.patch(sized(2));
    copy.wait_field("/spec/size", 2);
    assert!(proxy.writes().is_empty(), "{:#?}", proxy.writes());

    w.bind("main", listing(&w, &["twin"], json!({})));
    wait_providers(&binding, &[("twin", "Connected")]);
    object.patch(sized(3));
    assert_eq!(copy.wait_field("/spec/size", 3)["metadata"]["uid"], uid);
    binding.wait_synced(1);
}

#[test]
fn a_provider_whose_id_was_declared_drains_after_a_restart_without_a_right_to_kube_system() {
    let w = World::new();
    offer_both(&w);
    let proxy = w.proxy(&w.west);
    proxy.set_rule(|request| Action::status(403).when(request.path.ends_with("/namespaces/kube-system")));
    w.connect("east", &w.east.kubeconfig());
    w.connect("west", &proxy.kubeconfig());
    let providers = [entry("east"), merged(entry("west"), json!({"clusterID": w.west.id}))];
    let binding = w.bind("main", listing(&w, &[], json!({"providers": providers})));
    let (object, copy) = (create_for(&w, "a", "west"), w.widget(&w.west, "a"));
    binding.wait_synced(1);

    w.bind("main", listing(&w, &["east"], json!({})));
    wait_providers(&binding, &[("east", "Connected"), ("west", "Draining")]);
    w.controller().restart();
    object.patch(sized(2));
    copy.wait_field("/spec/size", 2);

    object.delete();
    object.wait_gone();
    assert_copies(&w, &[], &[]);
    wait_providers(&binding, &[("east", "Connected")]);
}
