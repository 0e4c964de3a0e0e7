//! A place that a provider has never allowed blocks nothing. One that it has allowed is never given up.

use serde_json::json;

use crate::{
    harness::{
        Account, CONFIG_MAP, Cluster,
        Fate::{Gone, Owned, Released},
        READ, WRITE, World, create, fate, merged, rule,
    },
    manifests::{config_map, providers, publish, spec},
};

/// Makes the Secret `name` reach a provider as an account that may write ConfigMaps in `ns` alone.
fn narrow(w: &World, name: &str, provider: &Cluster) -> Account {
    let account = provider.account(&w.ns, "narrow");
    account.grant(&w.ns, &[rule("", &["configmaps"], WRITE)]);
    let crds = rule("apiextensions.k8s.io", &["customresourcedefinitions"], READ);
    account.grant("", &[rule("", &["namespaces"], &["get"]), crds]);
    w.connect(name, &provider.kubeconfig().with_token(&account.token().value));
    account
}

#[test]
fn a_mistyped_namespace_that_is_mended_while_the_controller_is_down_leaves_nothing_behind() {
    let w = World::new();
    narrow(&w, "east", &w.east);
    // West allows everything, and what it has allowed says nothing about east.
    w.connect("west", &w.west.kubeconfig());
    let mistyped = w.west.object(CONFIG_MAP, &format!("{}-typo", w.ns), "settings");
    publish(&w, &[mistyped.manifest(json!({}))]);
    let binding = w.bind("main", spec(providers(&["east", "west"])));
    binding.wait_message("Synced", "Forbidden", &[&mistyped.namespace, "east"]);
    mistyped.wait_exists();

    w.controller().kill();
    publish(&w, &[config_map("settings", "value")]);
    w.controller().restart();
    mistyped.wait_gone();
    binding.wait_synced(2);
    binding.wait_field("/status/inventory/0/namespaces", json!([w.ns]));
    let places = json!([{"types": ["Manifest/configmaps"], "namespaces": [w.ns]}]);
    let mut ids = [&w.east.id, &w.west.id];
    ids.sort();
    binding.wait_field("/status/allowed", json!([{"clusterIDs": ids, "places": places}]));
}

#[test]
fn a_binding_that_is_mapped_to_a_namespace_that_was_never_allowed_can_be_deleted_with_its_objects() {
    let w = World::new();
    narrow(&w, "east", &w.east);
    w.offer(&w.east);
    let binding = w.bind("main", w.widget_spec(json!({"mapping": {"namespace": "typo"}})));
    binding.wait_reason("Synced", "Forbidden");
    let objects = ["deleted", "kept"].map(|name| create(&w, name));
    binding.wait_problem("deleted", "Forbidden");

    w.controller().restart();
    objects[0].delete();
    objects[0].wait_gone();
    binding.delete();
    binding.wait_gone();
}

#[test]
fn a_right_that_is_revoked_holds_up_an_unbind_across_a_restart_and_stalls_it_in_the_end() {
    for (policy, expected) in [("Protect", Released), ("Delete", Gone)] {
        let w = World::new();
        let account = narrow(&w, "east", &w.east);
        publish(&w, &[config_map("settings", "value")]);
        let binding = w.bind("main", merged(spec(json!({})), json!({"deletionPolicy": policy})));
        binding.wait_synced(1);
        let copy = w.config_map(&w.east, "settings");

        account.grant(&w.ns, &[]);
        w.controller().restart();
        binding.sweep();
        binding.delete();
        binding.wait_message("Ready", "Forbidden", &["unbinding", "list configmaps", "Orphan"]);
        w.controller().kill();
        binding.patch_status(json!({"pendingSince": "2025-01-01T00:00:00Z"}));
        w.controller().restart();
        binding.wait_message("Stalled", "RemovalBlocked", &["list configmaps"]);
        assert_eq!(fate(&copy), Owned);

        account.grant(&w.ns, &[rule("", &["configmaps"], WRITE)]);
        binding.annotate("bindery.dev/requested-at", "now");
        binding.wait_gone();
        assert_eq!(fate(&copy), expected);
    }
}
