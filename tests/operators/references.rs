//! One bound object names another.

use serde_json::{Value, json};

use super::{gadget, gadget_crd, gadgets};
use crate::{
    harness::{Crd, PROBLEM, World, merged},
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
    w.widget(&w.east, "theirs").wait_field("/spec/issuerRef/name", "later");
}

#[test]
fn a_referrer_goes_where_its_object_is_even_if_that_provider_drains() {
    let w = World::new();
    for (name, cluster) in [("east", &w.east), ("west", &w.west)] {
        cluster.install(widget_crd(&w));
        cluster.install(gadget_crd(&w));
        w.connect(name, &cluster.kubeconfig());
    }
    let binding = w.bind("main", merged(referring(&w), providers(&["east", "west"])));
    binding.wait_ready();
    w.consumer.wait_served(&gadgets(&w));
    w.consumer.wait_served(&w.widgets);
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
