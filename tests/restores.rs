//! A restore from a backup, whole or half done, costs no copy.

use serde_json::{Value, json};

use crate::harness::{CRD, Cluster, Fate::Owned, Object, Site, World, merged, wipe};

/// An object as a backup tool restores it: with its marks, and without its identity and status.
fn backup(object: &Object) -> Value {
    let metadata = json!({
        "uid": null,
        "resourceVersion": null,
        "generation": null,
        "creationTimestamp": null,
        "managedFields": null,
    });
    merged(object.read(), json!({"metadata": metadata, "status": null}))
}

#[test]
fn a_binding_and_its_objects_take_their_copies_back_whichever_is_restored_first() {
    let w = World::new();
    let proxy = w.proxy(&w.east);
    let sites = ["binding-first", "object-first"].map(|name| {
        let site = Site::new(&w, name);
        site.connect("east", &proxy.kubeconfig());
        site.furnish(json!({}))
    });
    let [binding_first, object_first] = &sites;
    let uids = sites.each_ref().map(|site| {
        site.binding.wait_synced(4);
        site.uids()
    });
    w.controller().kill();
    let [[early_binding, late_object], [late_binding, early_object]] = sites.each_ref().map(|site| {
        [site.binding.clone(), site.widget(&w.consumer, "db")].map(|object| {
            let saved = backup(&object);
            wipe(&object);
            saved
        })
    });
    w.controller().restart();

    w.consumer.apply(early_object);
    w.consumer.apply(early_binding);
    binding_first.binding.wait_true("Strays");
    binding_first.binding.sweep();
    assert_eq!([binding_first.fates(), object_first.fates()], [[Owned; 4]; 2]);

    w.consumer.apply(late_object);
    w.consumer.apply(late_binding);
    for (site, uids) in sites.iter().zip(uids) {
        site.binding.wait_synced(4);
        site.binding.wait_no_condition("Strays");
        site.widget(&w.consumer, "db").patch(json!({"spec": {"size": 2}}));
        site.widget(&w.east, "db").wait_field("/spec/size", 2);
        assert_eq!(site.uids(), uids);
    }
    let deletes = proxy.matching(|request| request.method == "DELETE");
    assert!(deletes.is_empty(), "{deletes:#?}");
}

#[test]
fn in_a_new_cluster_objects_are_left_alone_until_the_old_id_is_given() {
    let new = Cluster::private();
    let w = World::new();
    let binding = w.bind_widgets(json!({}));
    let (object, copy) = (w.widget(&w.consumer, "db"), w.widget(&w.east, "db"));
    object.apply(json!({"spec": {"size": 1}}));
    binding.wait_synced(1);
    w.controller().kill();
    let before = copy.read();

    new.install_bindery_crds();
    new.namespace(&w.ns);
    new.install(backup(&w.consumer.object(CRD, "", &w.widgets)));
    let [_, object, binding] =
        [w.secret(&w.consumer, "east"), object, binding].map(|old| new.apply(backup(&old)));
    let edited = object.patch(json!({"spec": {"size": 2}}));
    let kubeconfig = new.kubeconfig_path();
    let stranger = w.start(&["--kubeconfig", &kubeconfig]);
    binding.wait_message("Synced", "ConsumerChanged", &[&w.consumer.id]);
    binding.sweep();
    assert_eq!(copy.read(), before);
    assert_eq!(object.read(), edited);

    stranger.kill();
    w.start(&["--kubeconfig", &kubeconfig, "--consumer-id", &w.consumer.id]);
    let after = copy.wait_field("/spec/size", 2);
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
    binding.wait_synced(1);
}

#[test]
fn copies_outlive_the_deletion_of_the_consumers_crd_as_strays() {
    let w = World::new();
    let site = Site::new(&w, "crd").furnish(json!({}));
    site.binding.wait_synced(4);
    let (crd, uids) = (w.consumer.object(CRD, "", &w.widgets), site.uids());

    crd.delete();
    site.widget(&w.consumer, "db").wait_gone();
    site.binding.wait_message("Strays", "Strays", &["db"]);
    site.binding.sweep();
    assert_eq!(site.fates(), [Owned; 4]);

    site.create_db();
    site.binding.wait_no_condition("Strays");
    site.binding.wait_synced(4);
    assert_eq!(site.uids(), uids);
}
