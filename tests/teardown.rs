//! Teardown finishes in any order, and whatever has gone already.

use serde_json::{Value, json};

use crate::harness::{
    CRD,
    Fate::{Gone, Released},
    Site, World,
};

#[test]
fn kubectl_delete_k_deletes_objects_with_their_claims_and_releases_manifests_in_any_order() {
    let w = World::new();
    // Each names the order of the Secrets and ConfigMaps, the Binding, and the object.
    let orders = ["sbo", "sob", "bso", "bos", "osb", "obs"];
    let sites = orders.map(|order| Site::new(&w, order).furnish(json!({})));
    let mut objects = Vec::new();
    for (order, site) in orders.iter().zip(&sites) {
        site.binding.wait_synced(4);
        let secret = |name| site.secret(&w.consumer, name);
        objects.extend(order.chars().flat_map(|part| match part {
            's' => vec![secret("east"), secret("password"), site.config_map(&w.consumer, "manifests")],
            'b' => vec![site.binding.clone()],
            _ => vec![site.widget(&w.consumer, "db")],
        }));
    }
    let documents: Vec<String> =
        objects.iter().map(|object| serde_yaml::to_string(&object.manifest(json!({}))).unwrap()).collect();
    w.file("app/all.yaml", documents.join("---\n"));
    w.file("app/kustomization.yaml", "resources: [all.yaml]\nsortOptions: {order: fifo}\n");
    w.consumer.wait_served(&w.widgets);

    w.consumer.kubectl(&["delete", "-k", &w.path("app"), "--wait=false"]).ok();
    for object in &objects {
        object.wait_gone();
    }
    for site in &sites {
        assert_eq!(site.fates(), [Gone, Gone, Gone, Released], "{}", site.ns);
    }
}

#[test]
fn a_deleted_kubeconfig_secret_stays_for_as_long_as_an_unbind_needs_it_and_for_nothing_else() {
    let w = World::new();
    let [unbinding, living] =
        ["unbinding", "living"].map(|name| Site::new(&w, name).furnish(json!({"deletionPolicy": "Delete"})));
    let [needed, unneeded] = [&unbinding, &living].map(|site| {
        site.binding.wait_synced(4);
        let secret = site.secret(&w.consumer, "east");
        secret.wait_field("/metadata/finalizers", json!(["bindery.dev/in-use"]));
        secret
    });
    let (copy, uids) = (unbinding.widget(&w.east, "db"), living.uids());
    copy.patch(json!({"metadata": {"finalizers": ["example.com/backup"]}}));

    needed.delete();
    unbinding.binding.delete();
    unneeded.delete();
    unneeded.wait_gone();
    living.binding.wait_reason("Connected", "SecretNotFound");
    assert_eq!(living.uids(), uids);
    copy.wait("deletion to begin", |seen| seen["metadata"]["deletionTimestamp"].is_string());
    // The Secret that was deleted later has gone, so this one has had its turn.
    unbinding.binding.sweep();
    assert!(needed.exists());

    copy.patch(json!({"metadata": {"finalizers": null}}));
    unbinding.binding.wait_gone();
    needed.wait_gone();
    assert_eq!(unbinding.fates(), [Gone; 4]);
}

#[test]
fn deletions_finish_although_the_copy_or_its_crd_has_gone_already() {
    let w = World::new();
    let [by_hand, no_crd] = ["by-hand", "no-crd"]
        .map(|name| Site::with_own_crd(&w, name).furnish(json!({"deletionPolicy": "Delete"})));
    let survivor = no_crd.widget(&w.consumer, "survivor");
    survivor.apply(json!({"spec": {"size": 1}}));
    by_hand.binding.wait_synced(4);
    no_crd.binding.wait_synced(5);

    // A running controller would repair the copies before the unbind begins.
    w.controller().kill();
    for copy in by_hand.copies() {
        copy.delete();
    }
    by_hand.binding.delete();
    w.controller().restart();
    let crd = w.east.object(CRD, "", &no_crd.widgets);
    crd.delete();
    crd.wait_gone();
    let db = no_crd.widget(&w.consumer, "db");
    db.delete();
    db.wait_gone();
    no_crd.binding.delete();

    for site in [&by_hand, &no_crd] {
        site.binding.wait_gone();
        assert_eq!(site.fates(), [Gone; 4], "{}", site.ns);
    }
    for object in [by_hand.widget(&w.consumer, "db"), survivor] {
        assert_eq!(object.field("/metadata/finalizers"), Value::Null, "{object}");
    }
}
