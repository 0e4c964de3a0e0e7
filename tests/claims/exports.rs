//! Claims that carry objects up.

use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

use super::{claiming, export, password, reference, share, shared};
use crate::{
    harness::{Action, Fate::Released, SECRET, World, merged, sized, wait_fate},
    providers::{CLUSTER_ID, bind_both},
};

#[test]
fn what_names_and_selector_pick_goes_to_every_provider_and_follows_its_source() {
    let w = World::new();
    let named = w.secret(&w.consumer, "named");
    let manifest = named.manifest(
        json!({"type": "kubernetes.io/tls", "stringData": {"tls.crt": "one", "tls.key": "private"}}),
    );
    w.consumer.kubectl_with_input(&["apply", "--validate=false", "-f", "-"], &manifest.to_string()).ok();
    w.secret(&w.consumer, "unclaimed").apply_data(password("private"));
    let labelled = w.config_map(&w.consumer, "labelled");
    labelled.apply(json!({"data": {"mode": "fast"}, "binaryData": {"logo": "AAEC"}}));
    let maps = export(json!({"resource": "configmaps", "names": ["late"], "selector": shared()}));
    let secrets = |keys: &[&str]| export(json!({"names": ["named"], "keys": keys}));
    let binding = bind_both(&w, claiming(&[secrets(&["tls.crt"]), maps.clone()]));

    share(&labelled);
    w.config_map(&w.consumer, "late").apply_data(json!({"mode": "slow"}));
    binding.wait_synced(6);
    for provider in [&w.east, &w.west] {
        assert_eq!(provider.names(SECRET, &w.ns), ["named"]);
        let copy = w.secret(provider, "named");
        assert_eq!(copy.data(), json!({"tls.crt": "one"}));
        assert_eq!(copy.field("/type"), "Opaque", "its own type demands both keys");
        // The annotation in which kubectl keeps the manifest would give away the key that stays behind.
        assert!(!copy.field("/metadata/annotations").to_string().contains("stringData"));
        assert_eq!(w.config_map(provider, "labelled").field("/binaryData"), json!({"logo": "AAEC"}));
    }
    for source in [&named, &labelled] {
        assert_eq!(source.field("/metadata/finalizers"), Value::Null);
    }

    let copy = w.secret(&w.west, "named");
    named.patch(json!({"stringData": {"tls.crt": "two"}}));
    copy.wait_data(json!({"tls.crt": "two"}));
    copy.delete();
    copy.wait_data(json!({"tls.crt": "two"}));
    binding.patch(json!({"spec": claiming(&[secrets(&[]), maps.clone()])}));
    copy.wait_data(json!({"tls.crt": "two", "tls.key": "private"}));
    assert_eq!(copy.field("/type"), "kubernetes.io/tls");

    labelled.label("shared", Value::Null);
    w.config_map(&w.consumer, "late").delete();
    binding.patch(json!({"spec": claiming(&[maps])}));
    binding.wait_synced(0);
    for provider in [&w.east, &w.west] {
        for name in ["labelled", "late"] {
            w.config_map(provider, name).wait_gone();
        }
        wait_fate(&w.secret(provider, "named"), Released);
    }
    assert!(named.exists() && labelled.exists());
}

#[test]
fn what_an_object_refers_to_goes_up_before_it_and_is_pruned_after_the_last_referrer() {
    let w = World::new();
    let proxy = w.proxy(&w.east);
    let references = [reference(&w, ".spec.secretName"), reference(&w, "{.spec.tags[*]}")];
    let binding =
        w.bind_widgets_via(&proxy.kubeconfig(), claiming(&[export(json!({"references": references}))]));
    let (source, copy) = (|name: &str| w.secret(&w.consumer, name), |name: &str| w.secret(&w.east, name));
    for name in ["common", "listed", "unreferenced"] {
        source(name).apply_data(password(name));
    }
    let at_first_write: Arc<OnceLock<Vec<String>>> = Arc::default();
    let (snapshot, east, ns) = (at_first_write.clone(), w.east.clone(), w.ns.clone());
    proxy.set_rule(move |request| {
        if request.is_write() && request.path.contains("/widgets") {
            snapshot.get_or_init(|| east.names(SECRET, &ns));
        }
        Action::Forward
    });

    let (first, last) = (w.widget(&w.consumer, "first"), w.widget(&w.consumer, "last"));
    first.apply(json!({"spec": {"secretName": "common", "tags": ["listed", "late"]}}));
    w.widget(&w.east, "first").wait_exists();
    assert_eq!(at_first_write.get().unwrap(), &["common", "listed"]);
    last.apply(json!({"spec": {"secretName": "common"}}));
    binding.wait_synced(4);

    source("late").apply_data(password("late"));
    source("common").apply_data(password("rotated"));
    copy("late").wait_data(password("late"));
    copy("common").wait_data(password("rotated"));
    let uid = copy("common").uid();

    first.patch(json!({"spec": {"tags": ["late"]}}));
    copy("listed").wait_gone();
    first.delete();
    copy("late").wait_gone();
    // The operator may still need the password while it takes the last copy down.
    let held = w.widget(&w.east, "last");
    held.patch(json!({"metadata": {"finalizers": ["example.com/operator"]}}));
    last.delete();
    held.wait("its deletion to begin", |copy| copy["metadata"]["deletionTimestamp"].is_string());
    binding.sweep();
    assert_eq!(copy("common").uid(), uid);

    held.patch(json!({"metadata": {"finalizers": null}}));
    copy("common").wait_gone();
    assert!(source("common").exists());
}

#[test]
fn a_reference_counts_only_outside_status_for_its_own_provider_and_while_the_copy_is_ours() {
    let w = World::new();
    let references = [reference(&w, "..secretName"), reference(&w, ".status.secretName")];
    let binding = bind_both(&w, claiming(&[export(json!({"references": references}))]));
    for name in ["for-east", "for-west", "in-status", "of-a-loser", "of-a-drifter"] {
        w.secret(&w.consumer, name).apply_data(password(name));
    }
    w.widget(&w.east, "loser").apply(sized(9));
    for (name, provider, secret) in [
        ("a", json!("east"), "for-east"),
        ("b", json!("west"), "for-west"),
        ("loser", json!("east"), "of-a-loser"),
        ("drifter", Value::Null, "of-a-drifter"),
    ] {
        let route = json!({"metadata": {"annotations": {CLUSTER_ID: provider}}});
        w.widget(&w.consumer, name).apply(merged(json!({"spec": {"secretName": secret}}), route));
    }
    w.widget(&w.east, "a").patch_status(json!({"secretName": "in-status"}));
    w.widget(&w.consumer, "a").wait_field("/status/secretName", "in-status");
    w.widget(&w.west, "b").wait_exists();
    binding.wait_problem("loser", "Conflict");
    binding.wait_problem("drifter", "AmbiguousProvider");

    binding.sweep();
    assert_eq!(w.east.names(SECRET, &w.ns), ["for-east"]);
    assert_eq!(w.west.names(SECRET, &w.ns), ["for-west"]);
}
