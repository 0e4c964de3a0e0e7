//! The name-references component.

use serde_json::{Value, json};

use super::{file, manifest};
use crate::harness::{BINDING, FLEET_SYNC, World, command, documents, repository, run};

fn copy_config(w: &World) {
    run(command("cp").arg("-R").arg(repository("config")).arg(w.path("config")), "").ok();
}

/// Objects that use every field in which our kinds name another object.
fn referring(prefix: &str, secret: &str, config_map: &str) -> [Value; 4] {
    let (account, fleet) = (format!("{prefix}account"), format!("{prefix}fleet"));
    let binding = json!({"spec": {
        "kubeconfigSecretRef": {"name": secret},
        "providers": [{"name": "secret", "kubeconfigSecretRef": {"name": secret}}],
        "defaultProvider": "secret",
        "providerSelector": {"matchLabels": {"bindery.dev/fleet": fleet}},
        "manifests": [{"secretRef": {"name": secret}}, {"configMapRef": {"name": config_map}}, {"sourceRef": {"kind": "GitRepository", "name": format!("{prefix}git")}}],
        "dependsOn": [{"name": format!("{prefix}binding")}],
        "permissionClaims": [{"names": [secret, "not-in-the-build"]}, {"names": [config_map]}],
        "serviceAccountName": account,
    }});
    let gcp =
        json!({"credentialsSecretRef": {"name": secret}, "federation": {"serviceAccountName": account}});
    [
        manifest(BINDING, &format!("{prefix}binding"), binding),
        manifest(FLEET_SYNC, &fleet, json!({"spec": {"gcp": gcp}})),
        manifest("v1/ServiceAccount", &account, json!({})),
        manifest("source.toolkit.fluxcd.io/v1/GitRepository", &format!("{prefix}git"), json!({})),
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
