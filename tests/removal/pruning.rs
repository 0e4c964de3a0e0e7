//! Pruning waits until it is sure, and `force` replaces only for the manifest's own change.

use serde_json::{Value, json};

use super::{VOLUME_CLAIM, deliver_from, fill, living_uid, volume_claim};
use crate::{
    harness::{
        DELETION_POLICY, DEPLOYMENT,
        Fate::{Owned, Released},
        NAMESPACE, World, assert_mentions, condition, fate, merged, wait_fate,
    },
    manifests::{annotated, config_map, deliver, deployment, file, manifest, publish, spec, workload},
};

fn forced(manifest: Value) -> Value {
    annotated(manifest, "bindery.dev/force", "true")
}

#[test]
fn a_manifest_that_moves_between_two_sources_keeps_its_copy() {
    let w = World::new();
    w.connect("east", &w.east.kubeconfig());
    let [moving, first, second] = ["moving", "first", "second"].map(|name| config_map(name, "value"));
    fill(&w, "one", &[first.clone(), moving.clone()]);
    fill(&w, "two", std::slice::from_ref(&second));
    let sources = ["one", "two"].map(|name| json!({"configMapRef": {"name": name}}));
    let binding = w.bind("main", spec(json!({"manifests": sources})));
    binding.wait_synced(3);
    let copy = w.config_map(&w.east, "moving");
    let uid = copy.uid();

    fill(&w, "one", &[first]);
    binding.wait_message("Synced", "Progressing", &["moving", "unchanged for 5 s"]);
    fill(&w, "two", &[second, moving]);
    binding.sweep();
    binding.wait_synced(3);
    assert_eq!(copy.uid(), uid);
}

#[test]
fn nothing_is_pruned_until_every_manifest_is_applied_and_a_long_wait_stalls_until_it_is_overridden() {
    let w = World::new();
    let binding = deliver(&w, &[config_map("conf-1", "value"), deployment("web", 1)]);
    let old = w.config_map(&w.east, "conf-1");

    publish(&w, &[config_map("conf-2", "value"), deployment("web", -1)]);
    binding.wait_message("Synced", "Rejected", &["conf-1", "until Deployment", "web has been applied"]);
    assert_eq!(condition(&binding.sweep(), "Stalled"), &Value::Null);
    assert_eq!(fate(&old), Owned);

    // The wait goes on across a restart.
    w.controller().kill();
    binding.patch_status(json!({"pendingSince": "2025-01-01T00:00:00Z"}));
    w.controller().restart();
    binding.wait_message("Stalled", "RemovalBlocked", &["conf-1", "web", "bindery prune --pending main"]);
    binding.wait_event("RemovalBlocked");
    let diff = w.cli(&w.consumer, &["diff", "main"]);
    assert!(!diff.stdout.contains("► delete") && diff.stderr.contains("conf-1"), "{diff:?}");

    assert_mentions(
        &w.cli(&w.consumer, &["prune", "--pending", "main", "--dry-run"]).ok(),
        &["delete", "conf-1"],
    );
    assert!(old.exists());
    w.cli(&w.consumer, &["prune", "--pending", "main", "--yes"]).ok();
    assert!(!old.exists() && w.east.object(DEPLOYMENT, &w.ns, "web").exists());
    binding.wait_field("/status/pendingSince", Value::Null);
    binding.wait_no_condition("Stalled");
}

#[test]
fn a_service_whose_port_is_held_by_its_predecessor_lands_once_that_is_pruned_by_hand() {
    let w = World::new();
    // Ports are shared by the whole cluster, so the server picks one.
    let service = |name: &str, port: Value| {
        manifest(
            "v1/Service",
            name,
            json!({"spec": {"type": "NodePort", "ports": [merged(json!({"port": 80}), json!({"nodePort": port}))]}}),
        )
    };
    let [kept, dropped] = ["kept", "dropped"].map(|name| config_map(name, "value"));
    let binding = deliver(&w, &[service("old", Value::Null), kept.clone(), dropped]);
    let port = w.east.object("v1/Service", &w.ns, "old").field("/spec/ports/0/nodePort");

    let prune =
        |more: &[&str]| w.cli(&w.consumer, &[&["prune", "--pending", "main", "--yes"], more].concat());
    let names = || w.east.names("v1/ConfigMap", &w.ns);

    publish(&w, &[service("new", port.clone()), merged(kept.clone(), json!({"kind": "Configmap"}))]);
    assert_mentions(&binding.wait_problem("new", "Rejected").to_string(), &["already allocated"]);
    assert_eq!(prune(&["--kubeconfig-secret", "west"]).code, 2);
    assert_mentions(&prune(&["services/odl"]).failed(), &["services/odl"]);
    assert_mentions(&prune(&["services/old"]).stderr, &["deleted 1 pending copy"]);
    assert_eq!(names(), ["dropped", "kept"]);
    prune(&[]);
    assert_eq!(names(), ["kept"], "its kind is only mistyped");

    publish(&w, &[service("new", port.clone()), kept]);
    binding.sweep();
    binding.wait_synced(2);
    assert_eq!(w.east.object("v1/Service", &w.ns, "new").field("/spec/ports/0/nodePort"), port);
}

#[test]
fn a_forgotten_separator_or_a_mistyped_field_of_metadata_is_invalid_and_prunes_nothing() {
    let w = World::new();
    let shop = w.east.namespace(&format!("{}-shop", w.id)).name;
    let copy = w.east.object("v1/ConfigMap", &shop, "first");
    let first = file(&[copy.manifest(json!({}))]);
    let binding = deliver(&w, &[copy.manifest(json!({}))]);
    let before = copy.read();

    for (text, named) in [
        (first.clone() + &file(&[config_map("second", "value")]), ["line 6", "---"]),
        (first.replace("namespace:", "namspace:"), ["line 1", "namspace"]),
    ] {
        w.config_map(&w.consumer, "manifests").apply_data(json!({"all.yaml": text}));
        binding.wait_message("Ready", "InvalidManifest", &named);
        binding.sweep();
        assert_eq!(copy.read(), before);
        assert!(w.east.names("v1/ConfigMap", &w.ns).is_empty());
    }
}

#[test]
fn a_volume_that_leaves_the_manifests_is_released_unless_the_policy_or_its_annotation_says_delete() {
    let w = World::new();
    w.connect("east", &w.east.kubeconfig());
    let cases = [("kept", "Protect", ""), ("annotated", "Protect", "Delete"), ("policy", "Delete", "")];
    let bindings = cases.map(|(name, policy, annotation)| {
        fill(
            &w,
            name,
            &[config_map(name, "value"), annotated(volume_claim(name, "1Gi"), DELETION_POLICY, annotation)],
        );
        deliver_from(&w, name, name, json!({"deletionPolicy": policy}))
    });
    for binding in &bindings {
        binding.wait_synced(2);
        fill(&w, &binding.name, &[config_map(&binding.name, "value")]);
    }

    let [kept, annotated, policy] = cases.map(|(name, ..)| w.east.object(VOLUME_CLAIM, &w.ns, name));
    wait_fate(&kept, Released);
    living_uid(&kept);
    // No controller runs there that would take off the protecting finalizer.
    for claim in [annotated, policy] {
        claim.wait("its deletion to begin", |seen| seen["metadata"]["deletionTimestamp"].is_string());
    }
}

#[test]
fn force_never_replaces_a_copy_because_of_drift_nor_a_volume_without_the_annotation() {
    let w = World::new();
    let class = w.east.object("storage.k8s.io/v1/StorageClass", "", &w.id);
    class.apply(json!({"provisioner": "example.com/none", "allowVolumeExpansion": true}));
    let data = forced(merged(volume_claim("data", "1Gi"), json!({"spec": {"storageClassName": w.id}})));
    let expendable = annotated(data.clone(), DELETION_POLICY, "Delete");
    let binding = deliver(&w, std::slice::from_ref(&expendable));
    let claim = w.east.object(VOLUME_CLAIM, &w.ns, "data");
    let uid = claim.uid();
    let assert_kept = |why: &str| {
        binding.wait_message("Synced", "Rejected", &["not replaced", why]);
        binding.sweep();
        assert_eq!(living_uid(&claim), uid);
    };

    claim.patch_status(json!({"phase": "Bound", "capacity": {"storage": "5Gi"}}));
    claim.patch(json!({"spec": {"resources": {"requests": {"storage": "5Gi"}}}}));
    assert_kept("its source has not changed");
    publish(&w, &[merged(expendable.clone(), json!({"metadata": {"labels": {"new": "label"}}}))]);
    assert_kept("somebody has changed on the copy");
    let shared = json!({"spec": {"accessModes": ["ReadWriteMany"]}});
    publish(&w, &[merged(data, shared.clone())]);
    assert_kept("deletion-policy: Delete");

    publish(&w, &[merged(expendable, shared)]);
    claim.wait("its deletion to begin", |seen| seen["metadata"]["deletionTimestamp"].is_string());
}

#[test]
fn force_replaces_a_copy_for_its_manifests_own_change_although_another_field_has_drifted() {
    let w = World::new();
    let web = |app: &str| forced(merged(workload(DEPLOYMENT, "web", app), json!({"spec": {"replicas": 2}})));
    let binding = deliver(&w, &[web("one")]);
    let copy = w.east.object(DEPLOYMENT, &w.ns, "web");

    w.controller().kill();
    copy.patch(json!({"spec": {"replicas": 7}}));
    publish(&w, &[web("two")]);
    assert_mentions(&w.cli(&w.consumer, &["diff", "main"]).stdout, &["► replace deployments.apps"]);
    w.controller().restart();
    copy.wait_field("/spec/selector/matchLabels/app", "two");
    binding.wait_synced(1);
}

#[test]
fn a_manifest_takes_a_namespace_that_bindery_created_and_no_other() {
    let w = World::new();
    let [created, theirs] =
        ["created", "theirs"].map(|name| w.east.object(NAMESPACE, "", &format!("{}-{name}", w.id)));
    theirs.apply(json!({}));
    let inside = w.east.object("v1/ConfigMap", &created.name, "inside").manifest(json!({}));
    let binding = deliver(&w, std::slice::from_ref(&inside));
    let uid = created.uid();

    let labelled = || json!({"metadata": {"labels": {"tier": "gold"}}});
    publish(&w, &[inside, created.manifest(labelled()), theirs.manifest(labelled())]);
    let taken = created.wait_field("/metadata/labels/tier", "gold");
    assert_eq!(taken["metadata"]["uid"], uid);
    assert_eq!(taken["metadata"]["labels"]["bindery.dev/created-for"], w.consumer.id);
    binding.wait_problem(&theirs.name, "Conflict");
}

#[test]
fn force_does_not_replace_a_stateful_set_that_would_take_its_volumes_along() {
    let w = World::new();
    let edition = |app: &str| {
        let policy = json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}});
        forced(merged(crate::manifests::workload("apps/v1/StatefulSet", "store", app), policy))
    };
    let binding = deliver(&w, &[edition("one")]);
    let copy = w.east.object("apps/v1/StatefulSet", &w.ns, "store");
    let uid = copy.uid();
    fill(&w, "manifests", &[edition("two")]);
    binding.wait_message("Synced", "Rejected", &["not replaced", "deletion-policy: Delete"]);
    assert_eq!(living_uid(&copy), uid);
    fill(&w, "manifests", &[annotated(edition("two"), DELETION_POLICY, "Delete")]);
    copy.wait_field("/spec/selector/matchLabels/app", "two");
}
