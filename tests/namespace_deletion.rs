//! Namespaces that kube-controller-manager deletes, on either side.

use serde_json::json;

use crate::harness::{
    Fate::{Gone, Owned, Released},
    NAMESPACE, Site, World, all_rights, eventually, fate, merged, wait_fate,
};

#[test]
fn a_bindings_namespace_goes_with_its_objects_copies_even_if_its_account_loses_its_rights_first() {
    let w = World::managed();
    w.start(&[]);
    let plain = Site::new(&w, "plain").furnish(json!({}));
    let tenant = Site::new(&w, "tenant");
    let (account, changes) = (tenant.account("team", &all_rights(&w.group)), tenant.acting_as("team"));
    let sites = [plain, tenant.furnish(changes)];
    for site in &sites {
        site.binding.wait_synced(4);
    }

    account.grant(&sites[1].ns, &[]);
    let namespaces = sites.each_ref().map(|site| w.consumer.object(NAMESPACE, "", &site.ns));
    for namespace in &namespaces {
        namespace.delete();
    }
    for (site, namespace) in sites.iter().zip(&namespaces) {
        site.binding.wait_gone();
        namespace.wait_gone();
        assert_eq!(site.fates(), [Gone, Gone, Gone, Released], "{}", site.ns);
        assert!(site.secret(&w.east, "db-connection").exists());
    }
}

#[test]
fn a_covered_namespace_goes_with_its_copies_and_claims_after_the_account_has_lost_its_rights_there() {
    let w = World::managed();
    w.start(&[]);
    w.offer(&w.consumer);
    let home = Site::new(&w, "home");
    let account = home.account("team", &[]);
    let [doomed, spared] = ["doomed", "spared"].map(|name| {
        let site = Site::new(&w, name);
        account.grant(&site.ns, &all_rights(&w.group));
        w.consumer.namespace(&site.ns).label("covered", w.id.as_str());
        site.stock();
        site.secret(&w.consumer, "licence").apply_data(json!({"key": "up"}));
        site.secret(&w.east, "ca").apply_data(json!({"key": "down"}));
        site.create_db();
        site
    });
    let mut changes = home.with_every_flow(home.acting_as("team"));
    changes =
        merged(changes, json!({"namespaceSelector": {"matchLabels": {"covered": w.id}}, "manifests": null}));
    home.bind(changes);
    home.binding.wait_synced(10);

    account.grant(&doomed.ns, &[]);
    home.binding.sweep();
    assert_eq!(doomed.fates(), [Owned, Owned, Owned, Gone], "a lost right deletes nothing");
    let namespace = w.consumer.object(NAMESPACE, "", &doomed.ns);
    namespace.delete();
    namespace.wait_gone();

    doomed.wait_fates([Gone; 4]);
    wait_fate(&doomed.secret(&w.east, "licence"), Gone);
    home.binding.wait_synced(5);
    home.binding.wait_no_condition("Strays");
    assert!(doomed.secret(&w.east, "ca").exists() && doomed.secret(&w.east, "db-connection").exists());
    assert_eq!(spared.fates(), [Owned, Owned, Owned, Gone]);
    assert_eq!(fate(&spared.secret(&w.east, "licence")), Owned);
}

#[test]
fn a_deleted_namespace_on_the_provider_is_waited_out_and_restored_with_its_copies() {
    let w = World::managed();
    w.start(&[]);
    let site = Site::new(&w, "far").furnish(json!({"interval": "1h"}));
    site.binding.wait_synced(4);
    let (namespace, latch) = (w.east.object(NAMESPACE, "", &site.ns), site.config_map(&w.east, "latch"));
    latch.apply(json!({"metadata": {"finalizers": ["example.com/latch"]}}));
    let first = namespace.uid();

    namespace.delete();
    site.wait_fates([Gone; 4]);
    site.binding.wait_reason("Ready", "Progressing");
    latch.patch(json!({"metadata": {"finalizers": null}}));
    let uid = || namespace.get().unwrap_or_default()["metadata"]["uid"].clone();
    eventually("the namespace to go", uid, |seen| *seen != first);

    // The source of the imported Secret was the provider's own, and went with the namespace.
    site.wait_fates([Owned, Owned, Gone, Owned]);
    site.binding.wait_synced(3);
}
