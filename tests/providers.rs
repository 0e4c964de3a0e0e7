//! One Binding with several providers, and what its tests share.

use serde_json::{Map, Value, json};

use crate::harness::{Object, World, merged, sized};

mod forms;
mod identity;
pub mod placement;
mod routing;

/// On a bound object it names a provider; on a kubeconfig Secret it declares an ID.
pub const CLUSTER_ID: &str = "provider.kube-bind.io/cluster-id";
pub const REPLACES: &str = "bindery.dev/replaces";
pub const PLACED_ON: &str = "/metadata/labels/bindery.dev~1placed-on";

/// An entry of `providers` that is named after its Secret.
pub fn entry(name: &str) -> Value {
    json!({"name": name, "kubeconfigSecretRef": {"name": name}})
}

/// The spec that binds Widgets from these entries, after the merge patch `changes`.
pub fn listing(w: &World, names: &[&str], changes: Value) -> Value {
    let providers: Vec<Value> = names.iter().copied().map(entry).collect();
    merged(w.widget_spec(json!({"kubeconfigSecretRef": null, "providers": providers})), changes)
}

/// The spec that binds Widgets from the Secrets that [`enrol`] has labelled.
pub fn selecting(w: &World, changes: Value) -> Value {
    let selector = json!({"matchLabels": {"provider": "true"}});
    merged(w.widget_spec(json!({"kubeconfigSecretRef": null, "providerSelector": selector})), changes)
}

pub fn enrol(secret: &Object) {
    secret.label("provider", "true");
}

/// The Secrets `east` and `west`.
pub fn connect_both(w: &World) -> [Object; 2] {
    [w.connect("east", &w.east.kubeconfig()), w.connect("west", &w.west.kubeconfig())]
}

pub fn offer_both(w: &World) {
    w.offer(&w.east);
    w.offer(&w.west);
}

/// Both providers offer Widgets, and the Binding `main` lists both and is Ready.
#[track_caller]
pub fn bind_both(w: &World, changes: Value) -> Object {
    offer_both(w);
    connect_both(w);
    let binding = w.bind("main", listing(w, &["east", "west"], changes));
    binding.wait_ready();
    binding
}

/// Creates a Widget of size 1 that names a provider from its first moment.
#[track_caller]
pub fn create_for(w: &World, name: &str, provider: &str) -> Object {
    let object = w.widget(&w.consumer, name);
    object.apply(merged(sized(1), json!({"metadata": {"annotations": {CLUSTER_ID: provider}}})));
    object
}

/// The Widgets that east and west hold.
#[track_caller]
pub fn assert_copies(w: &World, on_east: &[&str], on_west: &[&str]) {
    assert_eq!(w.east.names(&w.widget_kind, &w.ns), on_east, "on east");
    assert_eq!(w.west.names(&w.widget_kind, &w.ns), on_west, "on west");
}

/// Waits until `status.providers` has exactly these names, each with its state or, if it fails, its reason.
#[track_caller]
pub fn wait_providers(binding: &Object, expected: &[(&str, &str)]) -> Value {
    let expected: Map<String, Value> =
        expected.iter().map(|(name, state)| ((*name).to_owned(), json!(state))).collect();
    binding.wait(&format!("the providers {}", json!(expected)), |binding| {
        let listed = binding["status"]["providers"].as_array().cloned().unwrap_or_default();
        listed.len() == expected.len()
            && listed.iter().all(|provider| {
                let shown = if provider["state"] == "Failing" { "reason" } else { "state" };
                expected.get(provider["name"].as_str().unwrap()) == Some(&provider[shown])
            })
    })
}

/// The value of `manifests` that delivers the ConfigMap `delivered`.
#[track_caller]
fn delivery(w: &World) -> Value {
    let manifest = w.config_map(&w.east, "delivered").manifest(json!({"data": {"mode": "fast"}}));
    w.config_map(&w.consumer, "source").apply_data(json!({"delivered.json": manifest.to_string()}));
    json!([{"configMapRef": {"name": "source"}}])
}
