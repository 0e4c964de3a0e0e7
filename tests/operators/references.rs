//! One bound object names another.

use serde_json::{Value, json};

use super::{gadget, gadget_crd, gadgets};
use crate::{
    harness::{Crd, Object, PROBLEM, World, merged},
    manifests::providers,
};

fn widget_crd(w: &World) -> Crd {
    w.widget_crd()
        .with_field("issuerRef", json!({"type": "object", "additionalProperties": {"type": "string"}}))
}

fn referring(w: &World) -> Value {
    let references = json!([{"jsonPath": ".spec.issuerRef", "to": gadgets(w)}, {"jsonPath": ".spec.tags[*]", "to": w.widgets}]);
    json!({"resources": [{"name": w.widgets, "references": references}, {"name": gadgets(w)}]})
}

/// Both providers offer both kinds, and `east` is the kubeconfig of the first.
fn bind_to_both(w: &World, east: &impl std::fmt::Display, changes: Value) -> Object {
    for cluster in [&w.east, &w.west] {
        cluster.install(widget_crd(w));
        cluster.install(gadget_crd(w));
    }
    w.connect("east", east);
    w.connect("west", &w.west.kubeconfig());
    let binding = w.bind("main", merged(merged(referring(w), providers(&["east", "west"])), changes));
    binding.wait_ready();
    w.consumer.wait_served(&gadgets(w));
    w.consumer.wait_served(&w.widgets);
    binding
}

#[test]
fn the_name_of_a_bound_object_follows_the_mapping_and_any_other_stays() {
    let w = World::privileged();
    let proxy = w.proxy(&w.east);
    w.east.install(widget_crd(&w));
    w.east.install(gadget_crd(&w).cluster_scoped());
    let binding = w.bind_widgets_via(
        &proxy.kubeconfig(),
        merged(referring(&w), json!({"mapping": {"clusterScopedName": "ours-{name}"}})),
    );
    w.consumer.wait_served(&gadgets(&w));
    w.controller().kill();
    gadget(&w, &w.consumer, "", "ca").apply(json!({"spec": {"size": 1}}));
    let cases = [
        ("bound", json!({"name": "ca", "kind": "Gadget"}), "ours-ca"),
        ("kindless", json!({"name": "ca"}), "ours-ca"),
        ("other-kind", json!({"name": "ca", "kind": "Issuer"}), "ca"),
        ("other-group", json!({"name": "ca", "kind": "Gadget", "group": "else.io"}), "ca"),
        ("theirs", json!({"name": "later"}), "later"),
        ("odd", json!({"name": "../a b"}), "../a b"),
    ];
    for (name, reference, _) in &cases {
        w.widget(&w.consumer, name).apply(json!({"spec": {"issuerRef": reference}}));
    }
    w.controller().restart();
    binding.wait_synced(7);
    for (name, _, expected) in cases {
        assert_eq!(w.widget(&w.east, name).field("/spec/issuerRef/name"), expected, "{name}");
    }
    let first_write =
        |name: &str| proxy.writes().iter().position(|write| write.path.ends_with(name)).unwrap();
    assert!(first_write("/ours-ca") < first_write("/bound"));

    let later = gadget(&w, &w.consumer, "", "later");
    later.apply(json!({"spec": {"size": 1}}));
    w.widget(&w.east, "theirs").wait_field("/spec/issuerRef/name", "ours-later");
    later.delete();
    later.wait_gone();
    w.controller().restart();
    w.widget(&w.consumer, "theirs").patch(json!({"spec": {"size": 5}}));
    let seen = w.widget(&w.east, "theirs").wait_field("/spec/size", 5);
    assert_eq!(seen["spec"]["issuerRef"]["name"], "ours-later");

    // A default of the provider's does not make it another reference.
    w.widget(&w.east, "theirs").patch(json!({"spec": {"issuerRef": {"namespace": "defaulted"}}}));
    w.widget(&w.consumer, "theirs").patch(json!({"spec": {"size": 6}}));
    let seen = w.widget(&w.east, "theirs").wait_field("/spec/size", 6);
    assert_eq!(seen["spec"]["issuerRef"]["name"], "ours-later");
}

#[test]
fn a_referrer_goes_where_its_object_is_even_if_that_provider_drains() {
    let w = World::new();
    let binding = bind_to_both(&w, &w.east.kubeconfig(), json!({}));
    let on = |provider| json!({"metadata": {"annotations": {"provider.kube-bind.io/cluster-id": provider}}});
    let refers = || json!({"spec": {"issuerRef": {"name": "ca"}}});
    w.widget(&w.consumer, "early").apply(refers());
    binding.wait_problem("early", "AmbiguousProvider");
    gadget(&w, &w.consumer, &w.ns, "ca").apply(on("west"));
    w.widget(&w.west, "early").wait_exists();

    w.widget(&w.consumer, "apart").apply(merged(refers(), on("east")));
    w.widget(&w.consumer, "apart").wait("a problem", |seen| {
        seen.pointer(PROBLEM).is_some_and(|it| it.to_string().contains("another provider"))
    });
    binding.patch(json!({"spec": providers(&["east"])}));
    binding.wait_field("/status/providers/1/state", "Draining");
    w.widget(&w.consumer, "late").apply(refers());
    w.widget(&w.west, "late").wait_exists();
    assert!(w.east.names(&w.widget_kind, &w.ns).is_empty());
}

#[test]
fn objects_that_name_each_other_all_go_up_and_a_typo_is_named() {
    let w = World::new();
    w.east.install(widget_crd(&w));
    w.east.install(gadget_crd(&w));
    let binding = w.bind_widgets(referring(&w));
    w.controller().kill();
    for (name, other) in [("a", "b"), ("b", "a"), ("self", "self")] {
        w.widget(&w.consumer, name).apply(json!({"spec": {"tags": [other]}}));
    }
    w.controller().restart();
    binding.wait_synced(3);

    for (reference, words) in [
        (json!({"jsonPath": ".spec[", "to": w.widgets}), "position"),
        (json!({"jsonPath": ".a", "to": "typo.example.com"}), "not in resources"),
    ] {
        binding.patch(json!({"spec": {"resources": [{"name": w.widgets, "references": [reference]}]}}));
        binding.wait_message("Stalled", "InvalidReference", &[words]);
    }
}

#[test]
fn a_reference_imports_neither_another_namespaces_secret_nor_over_a_kubeconfig() {
    let w = World::privileged();
    let teams = ["a", "b"].map(|name| format!("{}-{name}", w.id));
    for team in teams.iter().chain([&w.ns]) {
        w.consumer.object("v1/Namespace", "", team).apply(json!({"metadata": {"labels": {"tenant": w.id}}}));
    }
    let claim = |direction, path| json!({"resource": "secrets", "direction": direction, "references": [{"resource": w.widgets, "jsonPath": path}]});
    let binding = w.bind_widgets(json!({
        "namespaceSelector": {"matchLabels": {"tenant": w.id}},
        "mapping": {"namespace": w.ns},
        "permissionClaims": [claim("FromProvider", ".spec.secretName"), claim("ToProvider", ".spec.color")],
    }));
    let [ours, theirs] = teams.each_ref().map(|team| |name: &str| w.consumer.object("v1/Secret", team, name));
    let refer = |namespace: &str, name: &str, spec| {
        w.consumer.object(&w.widget_kind, namespace, name).apply(json!({"spec": spec}))
    };
    ours("password").apply_data(json!({"key": "up"}));
    w.secret(&w.east, "tls").apply_data(json!({"key": "down"}));
    refer(&teams[0], "owner", json!({"secretName": "tls", "color": "password"}));
    ours("tls").wait_data(json!({"key": "down"}));
    w.secret(&w.east, "password").wait_exists();
    for name in ["tls", "password"] {
        refer(&teams[1], name, json!({"secretName": name}));
        let blocked = |seen: &Value| {
            seen.pointer(PROBLEM).is_some_and(|it| it.to_string().contains("another namespace"))
        };
        w.consumer.object(&w.widget_kind, &teams[1], name).wait("a problem", blocked);
        assert!(!theirs(name).exists());
    }
    assert!(ours("tls").exists());

    let kubeconfig = w.secret(&w.consumer, binding.field("/spec/kubeconfigSecretRef/name").as_str().unwrap());
    kubeconfig.patch(json!({"metadata": {"annotations": {"bindery.dev/adopt": "true"}}}));
    w.secret(&w.east, &kubeconfig.name).apply_data(json!({"kubeconfig": "theirs"}));
    let before = kubeconfig.field("/data");
    refer(&w.ns, "greedy", json!({"secretName": kubeconfig.name}));
    binding.wait_problem(&kubeconfig.name, "ClaimRefused");
    assert_eq!(kubeconfig.field("/data"), before);
}

#[test]
fn an_outage_of_the_default_provider_holds_up_only_what_belongs_there() {
    let w = World::new();
    let proxy = w.proxy(&w.east);
    let binding = bind_to_both(&w, &proxy.kubeconfig(), json!({"defaultProvider": "east"}));
    gadget(&w, &w.consumer, &w.ns, "ca")
        .apply(json!({"metadata": {"annotations": {"provider.kube-bind.io/cluster-id": "west"}}}));
    gadget(&w, &w.consumer, &w.ns, "usual").apply(json!({"spec": {"size": 1}}));
    binding.wait_synced(2);
    proxy.set_rule(|_| crate::harness::Action::status(503));
    binding.wait_reason("Connected", "Unreachable");

    w.widget(&w.consumer, "plain").apply(json!({"spec": {"size": 1}}));
    w.widget(&w.consumer, "stuck").apply(json!({"spec": {"issuerRef": {"name": "usual"}}}));
    w.widget(&w.consumer, "referrer").apply(json!({"spec": {"issuerRef": {"name": "ca"}}}));
    w.widget(&w.west, "referrer").wait_exists();
    for name in ["plain", "stuck"] {
        w.widget(&w.consumer, name).wait("a problem", |seen| {
            seen.pointer(PROBLEM).is_some_and(|it| it.to_string().contains("sent to provider east"))
        });
    }
    proxy.heal();
    binding.wait_synced(5);
    assert_eq!(
        [&w.east, &w.west].map(|it| it.names(&w.widget_kind, &w.ns)),
        [vec!["plain", "stuck"], vec!["referrer"]]
    );
    w.widget(&w.consumer, "plain").wait_field(PROBLEM, Value::Null);
}

#[test]
fn a_released_copy_outranks_a_reference_to_another_provider() {
    let w = World::new();
    let binding = bind_to_both(&w, &w.east.kubeconfig(), json!({"defaultProvider": "east"}));
    let spec = binding.field("/spec");
    let object = w.widget(&w.consumer, "db");
    object.apply(json!({"spec": {"size": 1}}));
    gadget(&w, &w.consumer, &w.ns, "ca")
        .apply(json!({"metadata": {"annotations": {"provider.kube-bind.io/cluster-id": "west"}}}));
    binding.wait_synced(2);
    binding.delete();
    binding.wait_gone();

    object.patch(json!({"spec": {"issuerRef": {"name": "ca"}}}));
    w.bind("main", spec).wait_problem("db", "PlacementChanged");
    assert!(!w.widget(&w.west, "db").exists());
}
