//! `Orphan` keeps a copy, and is the way out of every stuck deletion.

use serde_json::{Value, json};

use crate::{
    harness::{World, throughout},
    providers::CLUSTER_ID,
    site::{
        DELETION_POLICY,
        Fate::{Gone, Owned, Released},
        Site, fate, wait_fate,
    },
};

#[test]
fn orphan_in_the_spec_on_a_source_or_on_a_copy_keeps_that_copy() {
    let w = World::new();
    let by_spec = Site::new(&w, "spec").furnish(json!({"deletionPolicy": "Orphan"}));
    let site = Site::new(&w, "annotated").furnish(json!({"deletionPolicy": "Delete"}));
    let (on_source, on_copy) = (site.widget(&w.consumer, "on-source"), site.widget(&w.consumer, "on-copy"));
    let orphan = json!({"metadata": {"annotations": {DELETION_POLICY: "Orphan"}}});
    let (licence, ca) = (site.secret(&w.consumer, "licence"), site.secret(&w.east, "ca"));
    on_source.apply(json!({"spec": {"size": 1}}));
    on_copy.apply(json!({"spec": {"size": 1}}));
    licence.apply(orphan.clone());
    ca.apply(orphan.clone());
    let (manifests, precious) =
        (site.config_map(&w.consumer, "manifests"), site.config_map(&w.east, "precious"));
    manifests.patch(json!({"data": {"precious.json": precious.manifest(orphan).to_string()}}));
    by_spec.binding.wait_synced(4);
    site.binding.wait_synced(9);

    on_source.annotate(DELETION_POLICY, "Orphan");
    site.widget(&w.east, "on-copy").annotate(DELETION_POLICY, "Orphan");
    manifests.patch(json!({"data": {"precious.json": null}}));
    let dbs = [&by_spec, &site].map(|site| site.widget(&w.consumer, "db"));
    for source in dbs.iter().chain([&on_source, &on_copy, &licence, &ca]) {
        source.delete();
        source.wait_gone();
    }

    // The released copy still needs what was exported. Nothing in the consumer needs what was imported.
    by_spec.wait_fates([Released, Released, Gone, Owned]);
    site.wait_fates([Gone, Gone, Gone, Owned]);
    for copy in [
        site.widget(&w.east, "on-source"),
        site.widget(&w.east, "on-copy"),
        site.secret(&w.east, "licence"),
        site.secret(&w.consumer, "ca"),
        precious,
    ] {
        wait_fate(&copy, Released);
    }
}

#[test]
fn a_provider_that_is_gone_for_good_blocks_deletions_until_orphan_lets_go() {
    let w = World::new();
    let (site, proxy) = (Site::new(&w, "lost"), w.proxy(&w.east));
    site.connect("east", &proxy.kubeconfig());
    let site = site.furnish(json!({}));
    let [annotated, waiting] = ["annotated", "waiting"].map(|name| site.widget(&w.consumer, name));
    for object in [&annotated, &waiting] {
        object.apply(json!({"spec": {"size": 1}}));
    }
    site.binding.wait_synced(6);
    proxy.refuse();
    site.binding.wait_reason("Connected", "Unreachable");

    annotated.delete();
    annotated.wait("to be told the reason and the way out", |seen| {
        let problem = seen["metadata"]["annotations"]["bindery.dev/problem"].as_str().unwrap_or_default();
        problem.starts_with("Unreachable") && problem.contains("Orphan")
    });
    annotated.annotate(DELETION_POLICY, "Orphan");
    annotated.wait_gone();

    site.binding.delete();
    site.binding.wait_message("Ready", "Unreachable", &["Orphan"]);
    waiting.delete();
    throughout(2, || assert!(site.binding.exists() && waiting.exists()));
    site.binding.patch(json!({"spec": {"deletionPolicy": "Orphan"}}));
    site.binding.wait_gone();
    waiting.wait_gone();
    assert_eq!(site.widget(&w.consumer, "db").field("/metadata/finalizers"), Value::Null);
    assert!(!site.fates().contains(&Gone), "{:?}", site.fates());
    site.secret(&w.consumer, "east").wait_field("/metadata/finalizers", Value::Null);
}

#[test]
fn a_copy_that_was_orphaned_during_an_outage_is_not_deleted_as_a_stray_afterwards() {
    const NOTE: &str = "/status/providers/0/unreachedOrphans";
    let w = World::new();
    let proxy = w.proxy(&w.east);
    let binding = w.bind_widgets_via(&proxy.kubeconfig(), json!({"deletionPolicy": "Delete"}));
    let (object, copy) = (w.widget(&w.consumer, "db"), w.widget(&w.east, "db"));
    object.apply(json!({"spec": {"size": 1}}));
    binding.wait_synced(1);
    proxy.refuse();
    binding.wait_reason("Connected", "Unreachable");

    object.annotate(DELETION_POLICY, "Orphan");
    object.delete();
    object.wait_gone();
    assert_eq!(binding.field(NOTE), true, "it is stored before the object is let go");
    w.controller().kill();
    proxy.heal();
    w.controller().restart();
    binding.wait_message("Strays", "Strays", &["db"]);
    binding.sweep();
    assert_eq!(fate(&copy), Owned);

    copy.delete();
    binding.wait_no_condition("Strays");
    binding.sweep();
    binding.wait_field(NOTE, Value::Null);
}

#[test]
fn a_copy_that_was_orphaned_on_a_lost_provider_survives_a_move_to_another_and_back() {
    let w = World::new();
    w.offer(&w.west);
    let proxy = w.proxy(&w.east);
    let binding = w.bind_widgets_via(&proxy.kubeconfig(), json!({"deletionPolicy": "Delete"}));
    let (object, copy) = (w.widget(&w.consumer, "db"), w.widget(&w.east, "db"));
    object.apply(json!({"spec": {"size": 1}}));
    binding.wait_synced(1);
    proxy.refuse();
    binding.wait_reason("Connected", "Unreachable");
    object.annotate(DELETION_POLICY, "Orphan");
    object.delete();
    object.wait_gone();

    for provider in [&w.west, &w.east] {
        w.connect("east", &provider.kubeconfig()).annotate(CLUSTER_ID, provider.id.as_str());
        binding.wait_field("/status/providers/0/clusterID", provider.id.as_str());
        binding.sweep();
    }
    assert_eq!(fate(&copy), Owned);
    binding.wait_message("Strays", "Strays", &["db"]);
}
