//! Manifests go to every provider. This file has what their tests share.

use serde_json::{Value, json};

use crate::{
    harness::{Cluster, DEPLOYMENT, Object, World, merged},
    providers::entry,
};

mod content;
mod delivery;
mod health;
mod kustomize;
mod pruning;
mod replacement;
mod syntax;

pub const JOB: &str = "batch/v1/Job";

/// A manifest without a namespace. `kind` is `<apiVersion>/<Kind>`.
pub fn manifest(kind: &str, name: &str, body: Value) -> Value {
    let (api_version, kind) = kind.rsplit_once('/').unwrap();
    merged(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}), body)
}

pub fn config_map(name: &str, value: &str) -> Value {
    manifest("v1/ConfigMap", name, json!({"data": {"key": value}}))
}

fn pod_spec(image: &str) -> Value {
    json!({"containers": [{"name": "main", "image": image}]})
}

/// A Deployment or one of its like, whose pods have the label `app`.
pub fn workload(kind: &str, name: &str, app: &str) -> Value {
    let template = json!({"metadata": {"labels": {"app": app}}, "spec": pod_spec("app:1")});
    manifest(kind, name, json!({"spec": {"selector": {"matchLabels": {"app": app}}, "template": template}}))
}

pub fn deployment(name: &str, replicas: i64) -> Value {
    merged(workload(DEPLOYMENT, name, name), json!({"spec": {"replicas": replicas}}))
}

pub fn job(name: &str, image: &str) -> Value {
    let pod = merged(pod_spec(image), json!({"restartPolicy": "Never"}));
    manifest(JOB, name, json!({"spec": {"template": {"spec": pod}}}))
}

pub fn annotated(manifest: Value, key: &str, value: &str) -> Value {
    merged(manifest, json!({"metadata": {"annotations": {key: value}}}))
}

/// One file with a document for each manifest.
pub fn file(manifests: &[Value]) -> String {
    manifests
        .iter()
        .map(|manifest| serde_yaml::to_string(manifest).unwrap())
        .collect::<Vec<_>>()
        .join("---\n")
}

/// Makes these all that the ConfigMap `manifests` holds.
pub fn publish(w: &World, manifests: &[Value]) {
    w.config_map(&w.consumer, "manifests").apply_data(json!({"all.yaml": file(manifests)}));
}

/// The spec that delivers the ConfigMap `manifests` through the Secret `east`, after the merge patch `changes`.
/// Its interval is so long that no test passes by waiting for it.
pub fn spec(changes: Value) -> Value {
    let usual = json!({
        "kubeconfigSecretRef": {"name": "east"},
        "manifests": [{"configMapRef": {"name": "manifests"}}],
        "interval": "1h",
    });
    merged(usual, changes)
}

/// The change to [`spec`] that names several providers, each with a Secret of its name.
pub fn providers(names: &[&str]) -> Value {
    let entries: Vec<_> = names.iter().copied().map(entry).collect();
    json!({"kubeconfigSecretRef": null, "providers": entries})
}

/// The usual start: the Binding `main` has delivered these to east.
#[track_caller]
pub fn deliver(w: &World, manifests: &[Value]) -> Object {
    publish(w, manifests);
    w.connect("east", &w.east.kubeconfig());
    let binding = w.bind("main", spec(json!({})));
    binding.wait_synced(manifests.len().try_into().unwrap());
    binding
}

/// A handle on the copy of a namespaced manifest.
pub fn copy_of(w: &World, provider: &Cluster, manifest: &Value) -> Object {
    let text = |pointer: &str| manifest.pointer(pointer).and_then(Value::as_str).unwrap();
    provider.object(&format!("{}/{}", text("/apiVersion"), text("/kind")), &w.ns, text("/metadata/name"))
}

/// Plays the Deployment controller: every pod of the present spec is up.
#[track_caller]
pub fn roll_out(deployment: &Object) {
    let seen = deployment.wait_exists();
    let replicas = &seen["spec"]["replicas"];
    deployment.patch_status(json!({
        "observedGeneration": seen["metadata"]["generation"],
        "replicas": replicas,
        "updatedReplicas": replicas,
        "readyReplicas": replicas,
        "availableReplicas": replicas,
        "conditions": [
            {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
            {"type": "Available", "status": "True"},
        ],
    }));
}

/// The status of a Job that has succeeded.
pub fn completed() -> Value {
    json!({
        "startTime": "2025-01-01T00:00:00Z",
        "completionTime": "2025-01-01T00:00:01Z",
        "succeeded": 1,
        "conditions": [{"type": "SuccessCriteriaMet", "status": "True"}, {"type": "Complete", "status": "True"}],
    })
}
