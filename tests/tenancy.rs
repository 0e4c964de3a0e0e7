//! A Binding can do in the consumer only what its account could.

use serde_json::{Value, json};

use crate::harness::{
    Account, CRD,
    Fate::{Gone, Owned},
    Object, Site, World, all_rights, merged, rule, wait_false, widget_rights,
};

#[test]
fn a_binding_reads_exports_overwrites_and_deletes_only_what_its_account_may() {
    let w = World::new();
    let site = Site::new(&w, "team");
    let account = site.account("team", &[]);
    site.stock();
    site.bind(json!({"serviceAccountName": "team"}));
    site.binding.wait_message("SchemaSynced", "Forbidden", &["customresourcedefinitions"]);
    assert!(!w.consumer.object(CRD, "", &w.widgets).exists());

    w.offer(&w.consumer);
    let db = site.create_db();
    site.bind(site.with_every_flow(merged(site.acting_as("team"), json!({"deletionPolicy": "Delete"}))));
    site.binding.wait_message("Synced", "Forbidden", &[&format!("{}:team", site.ns)]);
    site.binding.sweep();
    assert_eq!(site.fates(), [Gone; 4]);
    assert_eq!(db.field("/metadata/finalizers"), Value::Null);

    account.grant(&site.ns, &widget_rights(&w.group));
    site.binding.sweep();
    // The account may not read the password, and the object does not go without it.
    site.binding.wait_problem("db", "ClaimBlocked");
    site.binding.sweep();
    assert_eq!(site.fates(), [Gone; 4]);

    account.grant(&site.ns, &all_rights(&w.group));
    site.binding.sweep();
    site.binding.wait_synced(4);
    assert_lost_rights_end_every_change(&w, &site, &account);
}

fn assert_lost_rights_end_every_change(w: &World, site: &Site<'_>, account: &Account) {
    let ([copy, exported, imported, _], source) = (site.copies(), site.secret(&w.east, "db-connection"));

    account.grant(
        &site.ns,
        &[
            rule("", &["secrets", "configmaps"], &["get", "list"]),
            rule(&w.group, &["widgets"], &["get", "list"]),
        ],
    );
    source.apply_data(json!({"key": "changed"}));
    copy.patch_status(json!({"phase": "Running"}));
    site.binding.wait_problem("db-connection", "Forbidden");
    site.binding.wait_problem("db", "Forbidden");
    source.delete();
    site.binding.sweep();
    assert_eq!(imported.data(), json!({"key": "down"}));
    assert_eq!(site.widget(&w.consumer, "db").field("/status"), Value::Null);

    account.grant(&site.ns, &[]);
    site.secret(&w.consumer, "password").apply_data(json!({"key": "changed"}));
    site.widget(&w.consumer, "db").patch(json!({"spec": {"size": 2}}));
    site.binding.sweep();
    assert_eq!(site.fates(), [Owned; 4], "what cannot be read is not absent");
    assert_eq!(exported.data(), json!({"key": "up"}));
    assert_eq!(copy.field("/spec/size"), 1);
}

#[test]
fn unbinding_lends_an_account_none_of_the_controllers_rights() {
    let w = World::new();
    w.offer(&w.consumer);
    let (site, proxy) = (Site::new(&w, "team"), w.proxy(&w.east));
    site.connect("east", &proxy.kubeconfig());
    site.account("team", &[]);
    site.secret(&w.east, "ca").apply_data(json!({"key": "theirs"}));
    for name in ["ca", "licence"] {
        site.secret(&w.consumer, name).apply_data(json!({"key": "local"}));
    }
    let changes = merged(site.acting_as("team"), json!({"deletionPolicy": "Delete"}));
    let site = site.furnish(changes);
    let local = ["ca", "licence", "password"].map(|name| site.secret(&w.consumer, name));
    let state = || (local.each_ref().map(Object::read), site.widget(&w.consumer, "db").read());
    let before = state();
    wait_false(&site.binding, "Synced");

    site.binding.delete();
    site.binding.wait_gone();
    assert!(proxy.writes().is_empty(), "{:#?}", proxy.writes());
    assert_eq!(site.fates(), [Gone; 4]);
    assert_eq!(state(), before);
}

#[test]
fn other_namespaces_need_an_account_and_only_those_that_it_can_list_are_covered() {
    let w = World::new();
    w.offer(&w.consumer);
    let [home, open, closed] = ["home", "open", "closed"].map(|name| Site::new(&w, name));
    for site in [&open, &closed] {
        w.consumer.namespace(&site.ns).label("covered", w.id.as_str());
        site.create_db();
    }
    let resources = json!([{"name": w.widgets, "schema": "External"}]);
    home.bind(json!({"resources": resources, "namespaceSelector": {"matchLabels": {"covered": w.id}}}));
    home.binding.wait_message("Ready", "AccessDenied", &["serviceAccountName"]);
    let far_copies = || w.east.list(&w.widget_kind, "");
    home.binding.sweep();
    assert_eq!(far_copies().len(), 0);

    home.account("team", &[]).grant(&open.ns, &widget_rights(&w.group));
    home.binding.patch(json!({"spec": {"serviceAccountName": "team"}}));
    open.widget(&w.east, "db").wait_exists();
    closed.widget(&w.consumer, "db").patch(json!({"spec": {"size": 2}}));
    home.binding.sweep();
    assert_eq!(far_copies().len(), 1);
    assert_eq!(closed.widget(&w.consumer, "db").field("/metadata/finalizers"), Value::Null);

    // Being older gives a Binding no say over a namespace that its account cannot see.
    closed.bind(json!({"resources": resources}));
    closed.widget(&w.east, "db").wait_field("/spec/size", 2);
    closed.binding.wait_synced(1);
}

#[test]
fn a_cluster_scoped_resource_needs_an_account_that_may_use_it() {
    let w = World::new();
    let crd = w.widget_crd().cluster_scoped();
    w.east.install(crd.clone());
    w.consumer.install(crd);
    let site = Site::new(&w, "team");
    let [object, copy] = [&w.consumer, &w.east].map(|cluster| cluster.object(&w.widget_kind, "", "db"));
    object.apply(json!({"spec": {"size": 1}}));
    site.bind(json!({"resources": [{"name": w.widgets, "schema": "External"}]}));
    site.binding.wait_message("Ready", "AccessDenied", &["serviceAccountName"]);

    let account = site.account("team", &widget_rights(&w.group));
    site.bind(site.acting_as("team"));
    site.binding.wait_message("Ready", "Forbidden", &["widgets"]);
    assert!(!copy.exists());

    account.grant("", &widget_rights(&w.group));
    site.binding.sweep();
    copy.wait_field("/spec/size", 1);
}

#[test]
fn the_default_account_serves_every_binding_that_names_none() {
    let w = World::idle();
    w.offer(&w.consumer);
    let [privileged, unnamed, named] = ["privileged", "unnamed", "named"].map(|name| Site::new(&w, name));
    w.start(&["--default-service-account", "fallback", "--namespace", &privileged.ns]);
    named.account("team", &widget_rights(&w.group));
    named.bind(named.acting_as("team"));
    named.create_db();
    for site in [&privileged, &unnamed] {
        site.bind(json!({"resources": [{"name": w.widgets, "schema": "External"}]}));
        site.create_db();
    }
    named.binding.wait_synced(1);
    for site in [&privileged, &unnamed] {
        site.binding.wait_message("Ready", "Forbidden", &[&format!("{}:fallback", site.ns)]);
        assert!(!site.widget(&w.east, "db").exists());
    }

    unnamed.account("fallback", &widget_rights(&w.group));
    unnamed.binding.sweep();
    unnamed.binding.wait_synced(1);
}
