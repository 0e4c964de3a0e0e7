//! Roll-outs. East is the canary, and west is production. This file has what their tests share.

use serde_json::{Value, json};

use crate::{
    harness::{Cluster, DEPLOYMENT, Object, Output, World, merged, with},
    manifests::{config_map, deployment, publish, roll_out, spec},
};

mod commands;
mod cost;
mod crashes;
mod elsewhere;
mod preflight;
mod rollback;

fn connect(w: &World, name: &str, kubeconfig: &impl std::fmt::Display, ring: &str) -> Object {
    let secret = w.connect(name, kubeconfig);
    secret.patch(json!({"metadata": {"labels": {"fleet": "yes", "ring": ring}}}));
    secret
}

/// The stages `canary` and `prod`, each after a merge patch.
fn stages(canary: Value, prod: Value) -> Value {
    let first = json!({"name": "canary", "providerSelector": {"matchLabels": {"ring": "canary"}}});
    json!({"stages": [merged(first, canary), merged(json!({"name": "prod"}), prod)]})
}

fn plain() -> Value {
    stages(json!({}), json!({}))
}

fn fleet(rollout: Value) -> Value {
    with(
        spec(json!({"kubeconfigSecretRef": null, "providerSelector": {"matchLabels": {"fleet": "yes"}}})),
        "/rollout",
        rollout,
    )
}

/// Delivers the manifests at once to the providers that are connected, or else to east and west, and then adds the
/// `rollout`. Returns the Binding and that first revision.
#[track_caller]
fn start(w: &World, manifests: &[Value], rollout: Value) -> (Object, String) {
    for (name, cluster, ring) in [("east", &w.east, "canary"), ("west", &w.west, "prod")] {
        if !w.secret(&w.consumer, name).exists() {
            connect(w, name, &cluster.kubeconfig(), ring);
        }
    }
    publish(w, manifests);
    let binding = w.bind("main", fleet(Value::Null));
    binding.wait_ready();
    if manifests.iter().any(|manifest| manifest["metadata"]["name"] == "web") {
        for cluster in [&w.east, &w.west] {
            roll_out(&web(w, cluster));
        }
        binding.wait("web to be healthy", |seen| !seen["status"]["unhealthy"].to_string().contains("web"));
    }
    w.bind("main", fleet(rollout));
    binding.wait_ready();
    let revision = wait_phase(&binding, "Complete")["revision"].as_str().unwrap().to_owned();
    (binding, revision)
}

/// The Deployment `web` and the ConfigMap `settings`, both showing the version.
fn app(version: i64) -> [Value; 2] {
    [deployment("web", version), config_map("settings", &version.to_string())]
}

fn web(w: &World, cluster: &Cluster) -> Object {
    cluster.object(DEPLOYMENT, &w.ns, "web")
}

/// What `settings` holds on east and on west.
fn versions(w: &World) -> [Value; 2] {
    [&w.east, &w.west].map(|cluster| w.config_map(cluster, "settings").data()["key"].clone())
}

/// Waits for a version of `web`, and makes it healthy.
#[track_caller]
fn succeed(w: &World, cluster: &Cluster, version: i64) {
    web(w, cluster).wait_field("/spec/replicas", version);
    roll_out(&web(w, cluster));
}

/// Waits for a version of `web`, and has its controller give up on it.
#[track_caller]
fn fail(w: &World, cluster: &Cluster, version: i64) {
    let generation = &web(w, cluster).wait_field("/spec/replicas", version)["metadata"]["generation"];
    let stuck = json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"});
    web(w, cluster).patch_status(json!({"observedGeneration": generation, "conditions": [stuck]}));
}

/// Returns `status.rollout`.
#[track_caller]
fn wait_phase(binding: &Object, phase: &str) -> Value {
    binding.wait_field("/status/rollout/phase", phase)["status"]["rollout"].clone()
}

/// `bindery rollout <verb> main`.
fn rollout(w: &World, verb: &str, flags: &[&str]) -> Output {
    w.cli(&w.consumer, &[&["rollout", verb, "main"], flags].concat())
}
