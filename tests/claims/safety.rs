//! A claimed copy is deleted only when it is known to be unwanted, and holds only what was claimed.

use serde_json::{Value, json};

use crate::harness::{
    Action, CRD, DELETION_POLICY,
    Fate::{Gone, Owned, Released},
    Object, Site, World, all_rights, fate, merged, wait_fate,
};

#[test]
fn claims_stay_across_a_restart_while_the_provider_serves_none_of_the_consumers_versions() {
    let w = World::new();
    w.offer(&w.consumer);
    let resources = json!([{"name": w.widgets, "schema": "External"}]);
    let site = Site::new(&w, "behind").furnish(json!({"resources": resources}));
    site.binding.wait_synced(4);
    let before = site.uids();
    let [copy_as_v1, exported, imported, _] = site.copies();

    // After a restart, only the copies on the provider can say what they refer to.
    w.controller().kill();
    let mut only_v2 = w.widget_crd().with_version("v2");
    only_v2.0["spec"]["versions"][0]["served"] = json!(false);
    w.east.install(only_v2);
    copy_as_v1.wait_gone();
    w.controller().restart();
    site.binding.wait_reason("SchemaSynced", "SchemaMismatch");
    site.binding.sweep();
    assert_eq!([fate(&exported), fate(&imported)], [Owned; 2]);

    w.east.install(w.widget_crd().with_version("v2"));
    copy_as_v1.wait_exists();
    site.binding.sweep();
    site.binding.wait_synced(4);
    assert_eq!(site.uids(), before);
}

#[test]
fn a_protected_unbind_releases_the_claims_of_a_crd_that_the_selector_no_longer_matches() {
    const OFFERED_BY: &str = "/status/resources/0/providers";
    let w = World::new();
    let site = Site::new(&w, "selected");
    let crd = w.east.object(CRD, "", &w.widgets);
    crd.label("offered-to", w.id.as_str());
    let selector = json!({"matchLabels": {"offered-to": w.id}});
    let site = site.furnish(json!({"resources": null, "resourceSelector": selector}));
    site.binding.wait_synced(4);
    site.binding.wait_field(OFFERED_BY, json!(["east"]));

    crd.label("offered-to", Value::Null);
    site.binding.sweep();
    site.binding.wait_field(OFFERED_BY, Value::Null);
    site.binding.delete();

    site.binding.wait_gone();
    assert_eq!(site.fates(), [Released; 4]);
}

#[test]
fn a_release_that_fails_is_not_retried_as_a_delete_when_a_resource_and_its_claims_leave_together() {
    let w = World::new();
    let (site, proxy) = (Site::new(&w, "leaving"), w.proxy(&w.east));
    site.connect("east", &proxy.kubeconfig());
    let site = site.furnish(json!({}));
    site.binding.wait_synced(4);

    proxy.set_rule(|request| {
        Action::status(500).when(request.method == "PATCH" && request.path.ends_with("/secrets/password"))
    });
    site.binding.patch(json!({"spec": {"resources": null, "permissionClaims": null}}));
    site.binding.wait_problem("password", "Rejected");
    site.binding.sweep();
    site.wait_fates([Released, Owned, Released, Owned]);

    proxy.heal();
    site.binding.sweep();
    site.binding.wait_synced(1);
    site.wait_fates([Released, Released, Released, Owned]);
}

#[test]
fn an_account_that_may_no_longer_list_a_namespace_costs_it_no_claimed_copy() {
    let w = World::new();
    let site = Site::new(&w, "team");
    let account = site.account("team", &all_rights(&w.group));
    w.consumer.namespace(&site.ns).label("covered", w.id.as_str());
    site.secret(&w.consumer, "licence").apply_data(json!({"key": "up"}));
    site.secret(&w.east, "ca").apply_data(json!({"key": "down"}));
    site.bind(json!({
        "resources": null,
        "serviceAccountName": "team",
        "namespaceSelector": {"matchLabels": {"covered": w.id}},
        "permissionClaims": [
            {"resource": "secrets", "direction": "ToProvider", "names": ["licence"]},
            {"resource": "secrets", "direction": "FromProvider", "names": ["ca"]},
        ],
    }));
    site.binding.wait_synced(2);
    let copies = [site.secret(&w.east, "licence"), site.secret(&w.consumer, "ca")];
    let before = copies.each_ref().map(Object::uid);

    account.grant(&site.ns, &[]);
    site.binding.sweep();
    site.binding.wait_reason("Synced", "Forbidden");
    assert_eq!(copies.each_ref().map(fate), [Owned; 2]);

    account.grant(&site.ns, &all_rights(&w.group));
    site.binding.sweep();
    site.binding.wait_synced(2);
    assert_eq!(copies.each_ref().map(Object::uid), before);
}

#[test]
fn under_orphan_a_namespace_that_is_deleted_leaves_its_named_exports_behind() {
    let w = World::privileged();
    let doomed = Site::new(&w, "doomed");
    let namespace = w.consumer.namespace(&doomed.ns);
    namespace.label("covered", w.id.as_str());
    let (source, copy) = (doomed.secret(&w.consumer, "licence"), doomed.secret(&w.east, "licence"));
    source.apply_data(json!({"key": "up"}));
    let binding = w.bind_widgets(json!({
        "deletionPolicy": "Orphan",
        "namespaceSelector": {"matchLabels": {"covered": w.id}},
        "permissionClaims": [{"resource": "secrets", "direction": "ToProvider", "names": ["licence"]}],
    }));
    binding.wait_synced(1);

    // This cluster has no namespace controller, so the test does its part, and in a fixed order.
    namespace.delete();
    wait_fate(&copy, Released);
    source.delete();
    binding.sweep();
    binding.wait_synced(0);
    assert_eq!(copy.data(), json!({"key": "up"}));
}

#[test]
fn orphan_on_a_source_keeps_its_copy_even_in_the_edit_that_deselects_it() {
    let w = World::new();
    let selector = json!({"matchLabels": {"shared": "true"}});
    let binding = w.bind_widgets(json!({"permissionClaims": [
        {"resource": "secrets", "direction": "ToProvider", "selector": selector},
        {"resource": "configmaps", "direction": "FromProvider", "selector": selector},
    ]}));
    let cases = [("orphaned", json!("Orphan"), Released), ("plain", Value::Null, Gone)];
    let pairs = |name: &str| {
        [
            (w.secret(&w.consumer, name), w.secret(&w.east, name)),
            (w.config_map(&w.east, name), w.config_map(&w.consumer, name)),
        ]
    };
    for (source, _) in cases.iter().flat_map(|(name, ..)| pairs(name)) {
        source.apply(json!({"metadata": {"labels": {"shared": "true"}}}));
    }
    binding.wait_synced(4);

    for (name, policy, expected) in cases {
        for (source, copy) in pairs(name) {
            // The annotation never reaches the copy, where it would do the same.
            let metadata = json!({"labels": {"shared": null}, "annotations": {DELETION_POLICY: policy}});
            source.patch(json!({"metadata": metadata}));
            wait_fate(&copy, expected);
        }
    }
}

#[test]
fn an_import_brings_neither_string_data_nor_a_shard_label_but_a_manifest_keeps_that_label() {
    const SHARD: &str = "/metadata/labels/bindery.dev~1shard";
    let w = World::new();
    let sharded = json!({"metadata": {"labels": {"bindery.dev/shard": "shard-1"}}});
    let (imported, delivered) = (w.secret(&w.consumer, "ca"), w.config_map(&w.east, "delivered"));
    let manifest = delivered.manifest(sharded.clone());
    w.config_map(&w.consumer, "manifests").apply_data(json!({"all.json": manifest.to_string()}));

    // No API server sends `stringData`, but the consumer's would fold it into `data`.
    let keys = json!({"data": {"claimed": "b25l", "unclaimed": "dHdv"}, "stringData": {"unasked": "three"}});
    let reply = merged(w.secret(&w.east, "ca").apply(sharded), keys);
    let list =
        json!({"metadata": {"resourceVersion": reply["metadata"]["resourceVersion"]}, "items": [reply]});
    let proxy = w.proxy(&w.east);
    proxy.set_rule(move |request| {
        if request.lists("secrets") {
            Action::json(200, list.clone())
        } else {
            Action::json(200, reply.clone()).when(request.path.ends_with("/secrets/ca"))
        }
    });
    w.connect("east", &proxy.kubeconfig());
    let claim =
        json!({"resource": "secrets", "direction": "FromProvider", "names": ["ca"], "keys": ["claimed"]});
    let manifests = json!([{"configMapRef": {"name": "manifests"}}]);
    w.bind(
        "main",
        w.widget_spec(json!({"resources": null, "permissionClaims": [claim], "manifests": manifests})),
    );

    imported.wait_exists();
    assert_eq!(imported.data(), json!({"claimed": "one"}));
    assert_eq!(imported.field(SHARD), Value::Null);
    delivered.wait_field(SHARD, "shard-1");
}
