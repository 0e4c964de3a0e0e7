//! What each `deletionPolicy` does with copies that the Binding no longer serves.

use serde_json::{Value, json};

use crate::harness::{
    Action, CRD, Crd,
    Fate::{Gone, Owned, Released},
    Object, POLICIES, Site, World, condition, fate, merged, wait_fate, wipe,
};

/// A furnished site for each of [`POLICIES`], all in sync.
fn a_site_for_each_policy(w: &World) -> [Site<'_>; 3] {
    let sites = POLICIES.map(|policy| Site::new(w, policy).furnish(json!({"deletionPolicy": policy})));
    for site in &sites {
        site.binding.wait_synced(4);
    }
    sites
}

#[track_caller]
fn assert_unmarked(object: &Object) {
    let metadata = object.field("/metadata");
    assert_eq!(metadata["deletionTimestamp"], Value::Null, "{object}");
    for field in ["finalizers", "labels", "annotations"] {
        assert!(!metadata[field].to_string().contains("bindery.dev"), "{object}: {metadata:#}");
    }
}

#[test]
fn unbinding_follows_the_policy_and_a_renamed_binding_takes_back_what_was_released() {
    let w = World::new();
    let sites = a_site_for_each_policy(&w);
    let named_copies = |site: &Site<'_>| [site.secret(&w.east, "licence"), site.secret(&w.consumer, "ca")];
    for site in &sites {
        site.secret(&w.consumer, "licence").apply_data(json!({"key": "up"}));
        site.secret(&w.east, "ca").apply_data(json!({"key": "down"}));
    }
    for site in &sites {
        site.binding.wait_synced(6);
    }
    let [protect, _, orphan] = &sites;
    let (protected, orphaned) = (protect.uids(), orphan.uids());

    for site in &sites {
        site.binding.delete();
    }
    for (site, kept) in sites.iter().zip([Released, Gone, Released]) {
        site.binding.wait_gone();
        assert_eq!(site.fates(), [kept; 4], "{}", site.ns);
        assert_eq!(named_copies(site).each_ref().map(fate), [kept; 2], "{}", site.ns);
        assert_unmarked(&site.widget(&w.consumer, "db"));
        assert_unmarked(&site.secret(&w.consumer, "password"));
        assert_unmarked(&site.secret(&w.east, "db-connection"));
    }

    let renamed = [protect, orphan]
        .map(|site| w.bind_in(&site.ns, "renamed", site.spec(site.with_every_flow(json!({})))));
    for binding in renamed {
        binding.wait_synced(6);
    }
    assert_eq!([protect.fates(), orphan.fates()], [[Owned; 4]; 2]);
    assert_eq!(protect.uids(), protected);
    assert_eq!(orphan.uids(), orphaned);
}

#[test]
fn a_resource_that_leaves_the_spec_is_unbound_with_the_claims_that_it_refers_to() {
    let w = World::new();
    let sites = a_site_for_each_policy(&w);
    for site in &sites {
        site.binding.patch(json!({"spec": {"resources": null, "permissionClaims": null}}));
    }

    for (site, kept) in sites.iter().zip([Released, Gone, Released]) {
        site.wait_fates([kept, kept, kept, Owned]);
        let db = site.widget(&w.consumer, "db");
        db.wait_field("/metadata/finalizers", Value::Null);
        assert_unmarked(&db);
    }
}

#[test]
fn only_delete_removes_a_crd_and_only_one_of_ours_that_nobody_uses() {
    let w = World::new();
    let delete = || json!({"deletionPolicy": "Delete"});
    let [protect, unused, orphan] = POLICIES.map(|policy| {
        let site = Site::with_own_crd(&w, policy);
        site.bind(json!({"deletionPolicy": policy}));
        site
    });
    let [populated, shared, external] =
        ["populated", "shared", "external"].map(|name| Site::with_own_crd(&w, name));
    populated.bind(delete());
    // Not even an object of its own: one in a namespace that the Binding does not cover.
    w.consumer.object(&format!("{}/v1/Widget", populated.group), &w.ns, "elsewhere").apply(json!({}));
    shared.bind(delete());
    shared.binding.wait_ready();
    w.connect("east", &w.east.kubeconfig());
    w.bind("other", shared.spec(json!({}))).wait_ready();
    w.consumer.install(Crd::new(&external.group, "Widget"));
    let resources = json!([{"name": external.widgets, "schema": "External"}]);
    external.bind(json!({"deletionPolicy": "Delete", "resources": resources}));

    let crd = |site: &Site<'_>| w.consumer.object(CRD, "", &site.widgets);
    let kept = [protect, orphan, populated, shared, external];
    for site in kept.iter().chain([&unused]) {
        site.binding.wait_ready();
    }
    let uids = kept.each_ref().map(|site| crd(site).uid());
    for site in kept.iter().chain([&unused]) {
        site.binding.delete();
    }
    crd(&unused).wait_gone();
    for (site, uid) in kept.iter().zip(uids) {
        site.binding.wait_gone();
        assert_eq!(crd(site).uid(), uid, "{}", site.ns);
        assert_eq!(crd(site).field("/metadata/deletionTimestamp"), Value::Null, "{}", site.ns);
    }
    assert!(w.east.object(CRD, "", &unused.widgets).exists());
}

/// For each policy, a Binding that delivers manifests to east and west, which it finds by `providers`.
fn deliver_to_both<'w>(w: &'w World, providers: &Value) -> [Site<'w>; 3] {
    let sites = POLICIES.map(|policy| {
        let site = Site::new(w, policy);
        site.write_manifests();
        site.connect("west", &w.west.kubeconfig());
        for name in ["east", "west"] {
            site.secret(&w.consumer, name).label("fleet", "main");
        }
        let spec = json!({"manifests": [{"configMapRef": {"name": "manifests"}}], "deletionPolicy": policy});
        w.bind_in(&site.ns, "main", merged(spec, providers.clone()));
        site
    });
    for site in &sites {
        site.binding.wait_synced(2);
    }
    sites
}

/// Waits until west has left the Binding, and returns the manifest's copy there.
#[track_caller]
fn wait_west_has_left(w: &World, site: &Site<'_>) -> Object {
    site.binding.wait("east to be the only provider", |binding| {
        let providers = &binding["status"]["providers"];
        providers[0]["name"] == "east" && providers[1].is_null()
    });
    site.binding.wait_synced(1);
    assert_eq!(fate(&site.config_map(&w.east, "delivered")), Owned, "{}", site.ns);
    site.config_map(&w.west, "delivered")
}

#[test]
fn a_provider_that_is_taken_out_of_the_list_loses_its_manifests_only_under_delete() {
    let w = World::new();
    let entry = |name: &str| json!({"name": name, "kubeconfigSecretRef": {"name": name}});
    let sites = deliver_to_both(&w, &json!({"providers": [entry("east"), entry("west")]}));
    for site in &sites {
        site.binding.patch(json!({"spec": {"providers": [entry("east")]}}));
    }

    for (site, expected) in sites.iter().zip([Released, Gone, Released]) {
        assert_eq!(fate(&wait_west_has_left(&w, site)), expected, "{}", site.ns);
        site.secret(&w.consumer, "west").wait_field("/metadata/finalizers", Value::Null);
    }
}

#[test]
fn a_selected_provider_loses_its_manifests_only_if_its_secret_remains_and_the_policy_is_delete() {
    let w = World::new();
    let sites = deliver_to_both(&w, &json!({"providerSelector": {"matchLabels": {"fleet": "main"}}}));
    for site in &sites {
        site.secret(&w.consumer, "west").label("fleet", Value::Null);
    }

    for (site, expected) in sites.iter().zip([Released, Gone, Released]) {
        assert_eq!(fate(&wait_west_has_left(&w, site)), expected, "{}", site.ns);
    }

    for site in &sites {
        site.secret(&w.consumer, "west").label("fleet", "main");
    }
    for site in &sites {
        site.binding.wait_synced(2);
    }
    let before = sites.each_ref().map(|site| site.config_map(&w.west, "delivered").read());
    for site in &sites {
        let secret = site.secret(&w.consumer, "west");
        secret.wait_field("/metadata/finalizers", json!(["bindery.dev/in-use"]));
        secret.delete();
    }

    for (site, before) in sites.iter().zip(before) {
        site.secret(&w.consumer, "west").wait_gone();
        assert_eq!(wait_west_has_left(&w, site).read(), before);
    }
}

#[test]
fn a_stray_is_deleted_only_under_delete_and_is_otherwise_reported_until_its_source_returns() {
    let w = World::new();
    let [protect, delete, orphan] = a_site_for_each_policy(&w);
    let reporting = [protect, orphan].map(|site| (site.uids(), site));
    w.controller().kill();
    for site in reporting.iter().map(|(_, site)| site).chain([&delete]) {
        wipe(&site.widget(&w.consumer, "db"));
    }
    w.controller().restart();

    delete.wait_fates([Gone, Gone, Gone, Owned]);
    delete.binding.wait_synced(1);
    delete.binding.wait_no_condition("Strays");
    for (_, site) in &reporting {
        site.binding.wait_message("Strays", "Strays", &["db"]);
        site.binding.sweep();
        assert_eq!(condition(&site.binding.wait_ready(), "Strays")["status"], "True");
        assert_eq!(site.fates(), [Owned; 4], "{}", site.ns);
        site.create_db();
    }
    for (uids, site) in &reporting {
        site.binding.wait_no_condition("Strays");
        site.binding.wait_synced(4);
        assert_eq!(site.uids(), *uids);
    }
}

#[test]
fn a_resource_or_claim_that_is_removed_right_after_its_first_write_still_has_its_copy_found() {
    let w = World::new();
    let proxy = w.proxy(&w.east);
    let binding = w.bind_widgets_via(&proxy.kubeconfig(), json!({"deletionPolicy": "Delete"}));
    let (gadgets, kind) = (Crd::new(&w.group, "Gadget"), format!("{}/v1/Gadget", w.group));
    w.consumer.install(gadgets.clone());
    let gadgets = w.east.install(gadgets).name;
    w.consumer.object(&kind, &w.ns, "g").apply(json!({"spec": {"size": 1}}));
    w.secret(&w.consumer, "password").apply_data(json!({"key": "up"}));
    let resources = json!([{"name": w.widgets}, {"name": gadgets, "schema": "External"}]);
    let claims = json!([{"resource": "secrets", "direction": "ToProvider", "names": ["password"]}]);

    for (addition, copy) in [
        (json!({"resources": resources}), w.east.object(&kind, &w.ns, "g")),
        (json!({"permissionClaims": claims}), w.secret(&w.east, "password")),
    ] {
        let controller = w.controller();
        // The write lands, but the controller never learns of it.
        proxy.set_rule(move |request| {
            if request.is_write() {
                controller.kill();
            }
            Action::Forward
        });
        binding.patch(json!({"spec": addition}));
        wait_fate(&copy, Owned);
        proxy.heal();
        binding.patch(json!({"spec": {"resources": [{"name": w.widgets}], "permissionClaims": null}}));

        w.controller().restart();
        copy.wait_gone();
        binding.wait_synced(0);
    }
}
