//! The schema comes down, objects go up, and their copies are kept as they should be.

use serde_json::{Value, json};

use crate::harness::{CRD, NAMESPACE, World};

#[test]
fn the_providers_crd_is_installed_and_follows_it() {
    let w = World::new();
    let crd = w
        .widget_crd()
        .patched(json!({"spec": {"names": {"shortNames": [format!("w{}", w.id)]}}}))
        .with_field("size", json!({"minimum": 1}));
    let (offered, installed) = (w.east.install(crd.clone()), w.consumer.object(CRD, "", &w.widgets));
    w.bind_widgets(json!({}));
    assert_eq!(installed.field("/spec"), offered.field("/spec"));
    assert_eq!(w.widget(&w.consumer, "a").try_apply(json!({"spec": {"size": 0}})).code, 422);

    w.east.install(crd.with_field("shape", json!({"type": "string"})));
    installed.wait_field("/spec", offered.field("/spec"));
    w.widget(&w.consumer, "a").apply(json!({"spec": {"shape": "round"}}));
    w.widget(&w.east, "a").wait_field("/spec/shape", "round");
}

#[test]
fn every_top_level_field_but_status_goes_up_with_labels_and_annotations() {
    let w = World::new();
    let crd = w.widget_crd().without_status_subresource();
    w.east.install(crd.with_top_level_field("payload", json!({"type": "string"})));
    w.bind_widgets(json!({}));
    let spec = json!({"size": 3, "tags": ["x", "y"], "settings": {"mode": "fast"}});
    w.widget(&w.consumer, "a").apply(json!({
        "metadata": {"labels": {"team": "a"}, "annotations": {"example.com/note": "hello"}},
        "spec": spec,
        "payload": "beside the spec",
        "status": {"phase": "Invented"},
    }));

    let copy = w.widget(&w.east, "a").wait_exists();
    assert_eq!(copy["spec"], spec);
    assert_eq!(copy["payload"], "beside the spec");
    assert_eq!(copy["status"], Value::Null);
    assert_eq!(copy["metadata"]["labels"]["team"], "a");
    assert_eq!(copy["metadata"]["annotations"]["example.com/note"], "hello");
    let writer = &copy["metadata"]["managedFields"][0];
    assert_eq!(writer["manager"], "bindery");
    assert_eq!(writer["operation"], "Apply");
}

#[test]
fn what_only_makes_sense_in_the_consumer_is_left_behind() {
    let w = World::new();
    w.bind_widgets(json!({}));
    let parent = w.config_map(&w.consumer, "parent");
    parent.apply(json!({}));
    let (object, copy) = (w.widget(&w.consumer, "a"), w.widget(&w.east, "a"));
    object.apply(json!({
        "metadata": {
            "ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "parent", "uid": parent.uid()}],
            "finalizers": ["example.com/local"],
            "labels": {
                "kustomize.toolkit.fluxcd.io/name": "apps",
                "kustomize.toolkit.fluxcd.io/namespace": "flux-system",
                "helm.toolkit.fluxcd.io/name": "release",
                "team": "a",
            },
            "annotations": {
                "kubectl.kubernetes.io/last-applied-configuration": "{}",
                "argocd.argoproj.io/tracking-id": "apps:example.com/Widget:team/a",
                "kapp.k14s.io/original": "{}",
                "objectset.rio.cattle.io/applied": "H4sI",
                "meta.helm.sh/release-name": "release",
                "meta.helm.sh/release-namespace": "team",
                "bindery.dev/deletion-policy": "Orphan",
            },
        },
        "spec": {"size": 1},
    }));
    // By the second write the object bears our own marks too.
    copy.wait_exists();
    object.patch(json!({"spec": {"size": 2}}));

    let metadata = copy.wait_field("/spec/size", 2)["metadata"].clone();
    let keys = |field: &str| {
        let mut keys: Vec<String> = metadata[field].as_object().unwrap().keys().cloned().collect();
        keys.sort();
        keys
    };
    assert_eq!(metadata["ownerReferences"], Value::Null);
    assert_eq!(metadata["finalizers"], Value::Null);
    assert_eq!(keys("labels"), ["bindery.dev/owner", "team"]);
    assert_eq!(
        keys("annotations"),
        ["bindery.dev/copy", "bindery.dev/deletion-policy", "bindery.dev/digest"]
    );
}

#[test]
fn what_is_removed_goes_and_what_the_provider_adds_stays() {
    let w = World::new();
    w.bind_widgets(json!({}));
    let (object, copy) = (w.widget(&w.consumer, "a"), w.widget(&w.east, "a"));
    object.apply(json!({
        "metadata": {"labels": {"old": "x"}, "annotations": {"old": "x"}},
        "spec": {"size": 1, "tags": ["x", "y"], "settings": {"kept": "1", "old": "2"}},
    }));
    copy.wait_exists();
    copy.patch(json!({
        "metadata": {"labels": {"added": "there"}},
        "spec": {"color": "red", "settings": {"added": "3"}},
    }));

    object.apply(json!({"spec": {"tags": ["y"], "settings": {"kept": "1"}}}));
    let spec = json!({"color": "red", "tags": ["y"], "settings": {"kept": "1", "added": "3"}});
    let metadata = copy.wait_field("/spec", spec)["metadata"].clone();
    assert_eq!(metadata["labels"]["old"], Value::Null);
    assert_eq!(metadata["annotations"]["old"], Value::Null);
    assert_eq!(metadata["labels"]["added"], "there");
    assert_eq!(object.field("/spec/color"), Value::Null, "only status comes down");
}

#[test]
fn drift_in_our_fields_is_repaired_without_a_sweep() {
    let w = World::new();
    w.bind_widgets(json!({"interval": "1h"}));
    let copy = w.widget(&w.east, "a");
    let spec = json!({"size": 1, "color": "red"});
    w.widget(&w.consumer, "a").apply(json!({"metadata": {"labels": {"team": "a"}}, "spec": spec}));
    copy.wait_exists();
    let uid = copy.uid();

    for drift in [json!({"size": 9}), json!({"color": null})] {
        copy.patch(json!({"spec": drift}));
        copy.wait_field("/spec", spec.clone());
    }
    copy.label("team", "b");
    copy.wait_field("/metadata/labels/team", "a");
    assert_eq!(copy.uid(), uid);
}

#[test]
fn a_deleted_copy_comes_back_without_a_sweep() {
    let w = World::new();
    w.bind_widgets(json!({"interval": "1h"}));
    let copy = w.widget(&w.east, "a");
    w.widget(&w.consumer, "a").apply(json!({"spec": {"size": 1}}));
    let first = copy.wait_exists();

    copy.delete();
    let second = copy.wait_field("/spec/size", 1);
    assert_ne!(second["metadata"]["uid"], first["metadata"]["uid"]);
}

#[test]
fn a_missing_namespace_is_created_and_outlives_its_copies() {
    let w = World::new();
    let far = format!("{}-far", w.ns);
    let binding =
        w.bind_widgets(json!({"mapping": {"namespace": "{namespace}-far"}, "deletionPolicy": "Delete"}));
    let (object, copy) = (w.widget(&w.consumer, "a"), w.east.object(&w.widget_kind, &far, "a"));
    object.apply(json!({"spec": {"size": 1}}));
    copy.wait_field("/spec/size", 1);

    binding.delete();
    binding.wait_gone();
    assert!(!copy.exists());
    assert_eq!(w.east.object(NAMESPACE, "", &far).field("/status/phase"), "Active");
}

#[test]
fn a_deleted_object_stays_until_its_copy_is_really_gone() {
    let w = World::new();
    let binding = w.bind_widgets(json!({}));
    for name in ["a", "b"] {
        w.widget(&w.consumer, name).apply(json!({"spec": {"size": 1}}));
    }
    binding.wait_synced(2);
    let (object, copy) = (w.widget(&w.consumer, "a"), w.widget(&w.east, "a"));
    copy.patch(json!({"metadata": {"finalizers": ["example.com/backup"]}}));

    object.delete();
    copy.wait("deletion to begin", |copy| copy["metadata"]["deletionTimestamp"].is_string());
    binding.sweep();
    assert_eq!(object.field("/metadata/finalizers"), json!(["bindery.dev/sync"]));

    copy.patch(json!({"metadata": {"finalizers": null}}));
    object.wait_gone();
    binding.wait_synced(1);
    assert_eq!(w.east.names(&w.widget_kind, &w.ns), ["b"]);
}

#[test]
fn a_binding_covers_only_its_own_namespace() {
    let w = World::new();
    let binding = w.bind_widgets(json!({}));
    let elsewhere = w.consumer.namespace(&format!("{}-other", w.ns));
    let outsider = w.consumer.object(&w.widget_kind, &elsewhere.name, "outsider");
    outsider.apply(json!({"spec": {"size": 1}}));
    w.widget(&w.consumer, "insider").apply(json!({"spec": {"size": 1}}));

    binding.wait_synced(1);
    binding.sweep();
    assert_eq!(w.east.names(&w.widget_kind, ""), ["insider"]);
    assert_eq!(outsider.field("/metadata/finalizers"), Value::Null);
}
