//! A provider can write any marker that it likes. None of them gets it anything.

use bindery_api::markers::Owner;
use serde_json::{Value, json};

use crate::harness::{Fate::Owned, Object, Site, World, merged};

/// `body`, with the markers that a copy of this site's Binding has. Addresses are `<group>/<kind>/<namespace>/<name>`.
fn forge(w: &World, site: &Site<'_>, source: &str, copy: &str, body: Value) -> Value {
    let owner =
        Owner { consumer: w.consumer.id.clone(), namespace: site.ns.clone(), name: "main".to_owned() };
    let marker =
        json!({"consumer": owner.consumer, "binding": owner.binding(), "source": source, "copy": copy});
    let metadata = json!({
        "labels": {"bindery.dev/owner": owner.label()},
        "annotations": {"bindery.dev/copy": marker.to_string()},
    });
    merged(json!({"metadata": metadata}), body)
}

#[test]
fn forged_copies_neither_change_the_consumers_objects_nor_draw_out_its_secrets() {
    let w = World::new();
    let site = Site::new(&w, "team").furnish(json!({}));
    site.binding.wait_synced(4);
    let widget_at = |namespace: &str, name: &str| format!("{}/Widget/{namespace}/{name}", w.group);
    let secret_at = |name: &str| format!("/Secret/{}/{name}", site.ns);
    let (outsider, private, local) = (
        w.widget(&w.consumer, "outsider"),
        site.secret(&w.consumer, "private"),
        site.secret(&w.consumer, "local"),
    );
    outsider.apply(json!({"spec": {"size": 1}}));
    private.apply_data(json!({"key": "never to cross"}));
    local.apply_data(json!({"key": "never to change"}));
    let victims = [outsider, private, local, site.widget(&w.consumer, "db")];
    let before = victims.each_ref().map(Object::read);

    let forgeries = [
        // It maps forward, but from a namespace that is not covered.
        (w.widget(&w.east, "outsider"), widget_at(&w.ns, "outsider")),
        (site.widget(&w.east, "from-outside"), widget_at(&w.ns, "outsider")),
        (site.widget(&w.east, "second-db"), widget_at(&site.ns, "db")),
        // A perfect stray, whose claims are kept.
        (site.widget(&w.east, "stray"), widget_at(&site.ns, "stray")),
    ];
    for (forgery, source) in &forgeries {
        let body = json!({"spec": {"size": 9, "secretName": "private"}});
        forgery.apply(forge(&w, &site, source, &widget_at(&forgery.namespace, &forgery.name), body));
        forgery.patch_status(json!({"phase": "Forged"}));
    }
    let (vessel, decoy) = (site.secret(&w.east, "private"), site.secret(&w.east, "decoy"));
    vessel.apply(forge(&w, &site, &secret_at("private"), &secret_at("private"), json!({})));
    decoy.apply(forge(&w, &site, &secret_at("password"), &secret_at("decoy"), json!({})));
    site.secret(&w.east, "stray-connection").apply_data(json!({"key": "planted"}));
    let redirect = forge(&w, &site, &secret_at("ca"), &secret_at("local"), json!({}));
    site.secret(&w.east, "ca").apply(merged(redirect, json!({"stringData": {"key": "planted"}})));

    site.binding.wait_true("Strays");
    site.binding.sweep();
    w.controller().restart();
    site.binding.sweep();
    assert_eq!(victims.each_ref().map(Object::read), before);
    assert_eq!([vessel.data(), decoy.data()], [Value::Null, Value::Null]);
    assert!(!site.secret(&w.consumer, "stray-connection").exists());
    assert_eq!(w.consumer.names(&w.widget_kind, &site.ns), ["db"]);
    assert_eq!(site.fates(), [Owned; 4]);
}

#[test]
fn a_provider_cannot_take_an_object_from_another_by_forging_its_copy() {
    let w = World::new();
    w.offer(&w.west);
    let (site, east) = (Site::new(&w, "team"), w.proxy(&w.east));
    site.connect("east", &east.kubeconfig());
    site.connect("west", &w.west.kubeconfig());
    let providers = ["west", "east"].map(|name| json!({"name": name, "kubeconfigSecretRef": {"name": name}}));
    let site =
        site.furnish(json!({"kubeconfigSecretRef": null, "providers": providers, "defaultProvider": "east"}));
    site.binding.wait_synced(5);
    let (db, forgery, uids) = (site.widget(&w.consumer, "db"), site.widget(&w.west, "db"), site.uids());

    let genuine = site.widget(&w.east, "db").field("/metadata");
    forgery.apply(json!({
        "metadata": {"labels": genuine["labels"], "annotations": genuine["annotations"]},
        "spec": {"size": 9, "secretName": "password"},
    }));
    forgery.patch_status(json!({"phase": "Forged"}));
    site.secret(&w.west, "db-connection").apply_data(json!({"key": "planted"}));
    site.binding.sweep();
    // After a restart during an outage, the forgery is the only copy that the controller has seen.
    east.refuse();
    w.controller().restart();
    site.binding.sweep();
    east.heal();
    db.patch(json!({"spec": {"size": 2}}));
    site.widget(&w.east, "db").wait_field("/spec/size", 2);
    site.binding.sweep();

    assert_eq!(db.field("/metadata/labels/bindery.dev~1placed-on"), w.east.id);
    assert_eq!(db.field("/status"), Value::Null);
    assert_eq!(forgery.field("/spec/size"), 9);
    assert!(!site.secret(&w.west, "password").exists());
    assert_eq!(site.secret(&w.consumer, "db-connection").data(), json!({"key": "down"}));
    assert_eq!(site.uids(), uids);
}
