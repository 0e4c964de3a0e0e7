//! What becomes of claimed copies when their source is replaced, or the Binding's reach shrinks.

use serde_json::{Value, json};

use crate::harness::{
    Fate::{Gone, Owned, Released},
    Object, POLICIES, Site, World, eventually, fate, wait_fate,
};

fn named_claims() -> Value {
    json!([
        {"resource": "secrets", "direction": "ToProvider", "names": ["licence"]},
        {"resource": "secrets", "direction": "FromProvider", "names": ["ca"]},
    ])
}

fn sources(w: &World, site: &Site<'_>) -> [Object; 2] {
    [site.secret(&w.consumer, "licence"), site.secret(&w.east, "ca")]
}

fn copies(w: &World, site: &Site<'_>) -> [Object; 2] {
    [site.secret(&w.east, "licence"), site.secret(&w.consumer, "ca")]
}

/// A site that has the sources of [`named_claims`].
fn stocked<'w>(w: &'w World, name: &str) -> Site<'w> {
    let site = Site::new(w, name);
    for source in sources(w, &site) {
        source.apply_data(json!({"key": "one"}));
    }
    site
}

#[test]
fn an_immutable_copy_is_created_again_when_its_source_has_been_replaced() {
    let w = World::new();
    let site = stocked(&w, "immutable");
    for source in sources(&w, &site) {
        source.patch(json!({"immutable": true}));
    }
    site.bind(json!({"resources": null, "permissionClaims": named_claims()}));
    site.binding.wait_synced(2);
    let before = copies(&w, &site).each_ref().map(Object::uid);

    // A running controller would see the deletion, and prune the copy before the new source is there.
    w.controller().kill();
    for source in sources(&w, &site) {
        source.delete();
        source.wait_gone();
        source.apply_data(json!({"key": "two"}));
        source.patch(json!({"immutable": true}));
    }
    w.controller().restart();

    for (copy, before) in copies(&w, &site).iter().zip(before) {
        copy.wait_data(json!({"key": "two"}));
        assert_ne!(copy.uid(), before, "{copy}");
        assert_eq!(copy.field("/immutable"), true, "{copy}");
    }
    site.binding.sweep();
    site.binding.wait_synced(2);
}

#[test]
fn a_binding_that_is_denied_its_namespace_selector_loses_no_copy() {
    let w = World::new();
    let site = stocked(&w, "tenant").furnish(json!({"deletionPolicy": "Delete"}));
    site.binding.wait_synced(6);
    let uids = || (site.uids(), copies(&w, &site).each_ref().map(Object::uid));
    let before = uids();

    site.binding.patch(json!({"spec": {"namespaceSelector": {"matchLabels": {"covered": w.id}}}}));
    site.binding.wait_message("Synced", "AccessDenied", &["namespaceSelector"]);
    site.binding.sweep();
    assert_eq!(copies(&w, &site).each_ref().map(fate), [Owned; 2]);
    assert_eq!(site.fates(), [Owned; 4]);

    site.binding.patch(json!({"spec": {"namespaceSelector": null}}));
    site.binding.wait_synced(6);
    assert_eq!(uids(), before);
}

#[test]
fn a_provider_that_stops_matching_has_its_claimed_copies_released_unless_the_policy_is_delete() {
    let w = World::new();
    let sites = POLICIES.map(|policy| {
        let site = stocked(&w, policy);
        site.secret(&w.consumer, "east").label("fleet", "main");
        site.bind(json!({
            "kubeconfigSecretRef": null,
            "providerSelector": {"matchLabels": {"fleet": "main"}},
            "resources": null,
            "permissionClaims": named_claims(),
            "deletionPolicy": policy,
        }));
        site
    });
    for site in &sites {
        site.binding.wait_synced(2);
        site.secret(&w.consumer, "east").label("fleet", Value::Null);
    }

    for (site, expected) in sites.iter().zip([Released, Gone, Released]) {
        for copy in copies(&w, site) {
            wait_fate(&copy, expected);
        }
    }
}

#[test]
fn a_namespace_that_stops_matching_keeps_its_named_copies_until_its_last_object_has_gone() {
    let w = World::privileged();
    let site = stocked(&w, "leaving");
    let namespace = w.consumer.namespace(&site.ns);
    namespace.label("covered", w.id.as_str());
    let binding = w.bind_widgets(json!({
        "namespaceSelector": {"matchLabels": {"covered": w.id}},
        "permissionClaims": named_claims(),
    }));
    let objects = ["a", "b"].map(|name| site.widget(&w.consumer, name));
    for object in &objects {
        object.apply(json!({"spec": {"size": 1}}));
    }
    binding.wait_synced(4);
    let fates_after_a_sweep = || {
        binding.sweep();
        copies(&w, &site).each_ref().map(fate)
    };

    namespace.label("covered", Value::Null);
    for (object, placed) in objects.iter().zip([2, 1]) {
        // Copies that are only spared are not counted.
        binding.wait_synced(placed);
        assert_eq!(fates_after_a_sweep(), [Owned; 2], "with {placed} objects");
        object.delete();
        object.wait_gone();
    }
    eventually("the claimed copies to be unbound", fates_after_a_sweep, |seen| *seen == [Released; 2]);
}
