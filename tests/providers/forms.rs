//! The three ways to say who the providers are.

use serde_json::{Value, json};

use super::{
    assert_copies, connect_both, create_for, delivery, enrol, listing, offer_both, selecting, wait_providers,
};
use crate::harness::{Object, World, create, merged, sized};

#[test]
fn labelled_secrets_come_and_go_as_providers_at_run_time() {
    let w = World::new();
    offer_both(&w);
    let [east, west] = connect_both(&w);
    let binding = w.bind("main", selecting(&w, json!({"interval": "1h"})));
    binding.wait_reason("Connected", "NoProviders");

    enrol(&east);
    wait_providers(&binding, &[("east", "Connected")]);
    create(&w, "first");
    binding.wait_synced(1);
    let early = create_for(&w, "early", "west");
    binding.wait_problem("early", "UnknownProvider");

    enrol(&west);
    binding.wait_synced(2);
    binding.wait_field("/status/summary/providers", "2/2");
    assert_copies(&w, &["first"], &["early"]);

    west.label("provider", Value::Null);
    wait_providers(&binding, &[("east", "Connected"), ("west", "Draining")]);
    early.delete();
    early.wait_gone();
    wait_providers(&binding, &[("east", "Connected")]);
    assert_copies(&w, &["first"], &[]);
}

#[test]
fn key_and_context_pick_the_cluster_out_of_one_secret() {
    let w = World::new();
    offer_both(&w);
    let (mut both, west) = (w.east.kubeconfig().json(), w.west.kubeconfig().json());
    let context = json!({"name": "other", "context": {"cluster": "other", "user": "other"}});
    both["contexts"].as_array_mut().unwrap().push(context);
    for list in ["clusters", "users"] {
        both[list].as_array_mut().unwrap().push(merged(west[list][0].clone(), json!({"name": "other"})));
    }
    w.secret(&w.consumer, "fleet").apply_data(json!({
        "value": both.to_string(),
        "config": west.to_string(),
        "notes": "not a kubeconfig",
    }));
    let spec = |second: Value| {
        let providers = json!([
            {"name": "current", "kubeconfigSecretRef": {"name": "fleet"}},
            {"name": "second", "kubeconfigSecretRef": merged(json!({"name": "fleet"}), second)},
        ]);
        listing(&w, &[], json!({"providers": providers}))
    };

    let binding = w.bind("main", spec(json!({"context": "misspelt"})));
    wait_providers(&binding, &[("current", "Connected"), ("second", "InvalidKubeconfig")]);
    binding.wait_message("Connected", "InvalidKubeconfig", &["misspelt"]);

    for (name, reference) in
        [("by-context", json!({"context": "other"})), ("by-key", json!({"key": "config"}))]
    {
        w.bind("main", spec(reference)).wait_ready();
        create_for(&w, name, "second");
        w.widget(&w.west, name).wait_exists();
    }
    create_for(&w, "by-default", "current");
    binding.wait_synced(3);
    assert_copies(&w, &["by-default"], &["by-context", "by-key"]);
}

#[test]
fn changing_the_form_loses_nothing() {
    let w = World::new();
    let rest = json!({"deletionPolicy": "Delete", "manifests": delivery(&w)});
    let binding = w.bind_widgets(rest.clone());
    enrol(&w.secret(&w.consumer, "east"));
    let object = create(&w, "a");
    binding.wait_synced(2);
    let copies = [w.widget(&w.east, "a"), w.config_map(&w.east, "delivered")];
    let before = copies.each_ref().map(Object::uid);

    let forms = [listing(&w, &["east"], rest.clone()), selecting(&w, rest.clone()), w.widget_spec(rest)];
    for (spec, size) in forms.into_iter().zip(2..) {
        w.bind("main", spec).wait_synced(2);
        object.patch(sized(size));
        copies[0].wait_field("/spec/size", size);
        binding.sweep();
        wait_providers(&binding, &[("east", "Connected")]);
        assert_eq!(copies.each_ref().map(Object::uid), before);
    }
}
