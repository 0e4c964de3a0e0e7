//! The name-references component, and the sample that is built on it.

use std::{collections::BTreeSet, fs};

use serde_json::{Value, json};

use super::{file, manifest, roll_out};
use crate::harness::{
    BINDING, DEPLOYMENT, FLEET_SYNC, Object, World, command, documents, repository, run, settle,
};

const SAMPLE: &str = "config/samples/fleet-delivery";

fn copy_config(w: &World) {
    run(command("cp").arg("-R").arg(repository("config")).arg(w.path("config")), "").ok();
}

/// Applies one of the sample's overlays, moved into `namespace` and the test's shard, and returns its Binding.
fn apply_overlay(w: &World, overlay: &str, namespace: &str) -> Object {
    let kustomization = json!({
        "resources": [format!("../{SAMPLE}/{overlay}")],
        "namespace": namespace,
        "labels": [{"pairs": {"test": w.id}}],
    });
    w.file(&format!("{overlay}/kustomization.yaml"), kustomization);
    w.consumer.kubectl(&["apply", "-k", &w.path(overlay)]).ok();
    w.consumer.object(BINDING, namespace, &format!("{overlay}-storefront"))
}

fn edit(w: &World, name: &str, from: &str, to: &str) {
    let path = w.path(&format!("{SAMPLE}/{name}"));
    fs::write(&path, fs::read_to_string(&path).unwrap().replace(from, to)).unwrap();
}

#[test]
fn the_sample_overlays_deliver_and_a_regenerated_source_writes_only_what_changed() {
    let w = World::new();
    let proxy = w.proxy(&w.east);
    copy_config(&w);
    w.file(&format!("{SAMPLE}/staging/cluster.kubeconfig"), w.west.kubeconfig());
    w.file(&format!("{SAMPLE}/production/east.kubeconfig"), proxy.kubeconfig());
    w.file(&format!("{SAMPLE}/production/west.kubeconfig"), w.west.kubeconfig());

    let staging = apply_overlay(&w, "staging", &format!("{}-staging", w.id));
    let production = apply_overlay(&w, "production", &w.ns);
    for (provider, namespace) in [(&w.west, &staging.namespace), (&w.east, &w.ns), (&w.west, &w.ns)] {
        roll_out(&provider.object(DEPLOYMENT, namespace, "storefront"));
    }
    staging.wait_synced(4);
    production.wait_synced(8);
    assert_eq!(
        w.west.object("v1/ConfigMap", &staging.namespace, "storefront").data()["ENVIRONMENT"],
        "staging"
    );
    settle(&[&proxy]);

    let sources = production.field("/spec/manifests");
    edit(&w, "production/manifests/settings.yaml", "warn", "error");
    edit(&w, "production/manifests/credentials.yaml", "replace-me", "replaced");
    apply_overlay(&w, "production", &w.ns);
    assert_ne!(production.field("/spec/manifests"), sources);
    for provider in [&w.east, &w.west] {
        w.config_map(provider, "storefront")
            .wait_data(json!({"ENVIRONMENT": "production", "LOG_LEVEL": "error"}));
        w.secret(provider, "storefront").wait_data(json!({"PAYMENT_KEY": "replaced"}));
    }
    production.wait_synced(8);
    let written: BTreeSet<_> = proxy.writes().into_iter().map(|write| (write.method, write.path)).collect();
    let changed = [w.config_map(&w.east, "storefront"), w.secret(&w.east, "storefront")];
    assert_eq!(written, BTreeSet::from(changed.map(|copy| ("PATCH".to_owned(), copy.path()))));
}

/// Objects that use every field in which our kinds name another object.
fn referring(prefix: &str, secret: &str, config_map: &str) -> [Value; 3] {
    let (account, fleet) = (format!("{prefix}account"), format!("{prefix}fleet"));
    let binding = json!({"spec": {
        "kubeconfigSecretRef": {"name": secret},
        "providers": [{"name": "secret", "kubeconfigSecretRef": {"name": secret}}],
        "defaultProvider": "secret",
        "providerSelector": {"matchLabels": {"bindery.dev/fleet": fleet}},
        "manifests": [{"secretRef": {"name": secret}}, {"configMapRef": {"name": config_map}}],
        "permissionClaims": [{"names": [secret, "not-in-the-build"]}, {"names": [config_map]}],
        "serviceAccountName": account,
    }});
    let gcp =
        json!({"credentialsSecretRef": {"name": secret}, "federation": {"serviceAccountName": account}});
    [
        manifest(BINDING, &format!("{prefix}binding"), binding),
        manifest(FLEET_SYNC, &fleet, json!({"spec": {"gcp": gcp}})),
        manifest("v1/ServiceAccount", &account, json!({})),
    ]
}

#[test]
fn generators_and_a_name_prefix_rewrite_every_reference() {
    let w = World::idle();
    copy_config(&w);
    w.file("build/objects.yaml", file(&referring("", "secret", "settings")));
    let kustomization = json!({
        "components": ["../config/components/name-references"],
        "resources": ["objects.yaml"],
        "namePrefix": "x-",
        "secretGenerator": [{"name": "secret", "literals": ["key=value"]}],
        "configMapGenerator": [{"name": "settings", "literals": ["key=value"]}],
    });
    w.file("build/kustomization.yaml", kustomization);
    let text = w.consumer.kubectl(&["kustomize", &w.path("build")]).ok();
    let built = documents(&text);

    let of_kind = |kind: &str| built.iter().find(|object| object["kind"] == kind).unwrap();
    let [secret, settings] =
        ["Secret", "ConfigMap"].map(|kind| of_kind(kind)["metadata"]["name"].as_str().unwrap());
    assert!(secret.starts_with("x-secret-") && settings.starts_with("x-settings-"), "{text}");
    for expected in referring("x-", secret, settings) {
        assert_eq!(*of_kind(expected["kind"].as_str().unwrap()), expected);
    }
}
