//! The oldest version of Kubernetes that is supported, on either side.

use serde_json::json;

use crate::{
    harness::{CRD, Cluster, Fate, Site, World, settle, with},
    manifests::{copy_of, deployment, file},
};

fn the_main_behaviours_hold(w: &World) {
    let consumer = w.start_behind_proxy(&[]);
    let site = Site::new(w, "all").furnish(json!({}));
    site.wait_fates([Fate::Owned; 4]);
    let (db, [copy, _, import, delivered]) = (site.widget(&w.consumer, "db"), site.copies());

    db.patch(json!({"spec": {"size": 2}}));
    copy.wait_field("/spec/size", 2);
    copy.report_ready(true);
    db.wait_ready();
    site.secret(&w.east, "db-connection").apply_data(json!({"key": "rotated"}));
    import.wait_data(json!({"key": "rotated"}));
    delivered.patch(json!({"data": {"key": "drifted"}}));
    delivered.wait_data(json!({"key": "value"}));

    let web = with(deployment("web", 1), "/metadata/namespace", json!(w.ns));
    let adopted = copy_of(w, &w.east, &web);
    let uid = adopted.deploy_as("helm", web.clone())["metadata"]["uid"].clone();
    site.bind(site.with_every_flow(json!({"conflictPolicy": "Adopt"})));
    let recreated = with(web, "/spec/strategy/type", json!("Recreate"));
    site.config_map(&w.consumer, "manifests").apply_data(json!({"all.yaml": file(&[recreated])}));
    assert_eq!(adopted.wait_field("/spec/strategy", json!({"type": "Recreate"}))["metadata"]["uid"], uid);
    delivered.wait_gone();
    site.binding.wait_synced(4);

    settle(&[&consumer]);
    site.binding.sweep();
    let is_ours = |path: &str| path.contains("/bindings/");
    assert!(consumer.writes().iter().all(|write| is_ours(&write.path)), "{:#?}", consumer.writes());

    db.delete();
    site.wait_fates([Fate::Gone; 4]);
    site.binding.delete();
    site.binding.wait_gone();
    assert!(adopted.exists());
}

#[test]
fn the_oldest_version_is_a_provider() {
    the_main_behaviours_hold(&World::with_east(&Cluster::oldest()));
}

#[test]
fn the_oldest_version_is_a_consumer_and_gets_a_crd_without_what_it_lacks() {
    let w = World::with_consumer(&Cluster::oldest());
    let newer = w.widget_crd().patched_version(json!({"selectableFields": [{"jsonPath": ".spec.color"}]}));
    w.east.install(newer.clone());
    the_main_behaviours_hold(&w);

    let binding = w.bind_widgets(json!({}));
    w.east.install(newer.with_field("tier", json!({"type": "string"})));
    let tier = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/tier/type";
    w.consumer.object(CRD, "", &w.widgets).wait_field(tier, "string");
    binding.sweep();
    binding.wait_ready();
}
