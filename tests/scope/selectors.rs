//! `namespaceSelector` and `resourceSelector`. They admit, and never take away.

use serde_json::{Value, json};

use super::{covered, namespace_selector};
use crate::harness::{Action, CRD, Crd, Site, World, create, merged, rule, sized};

#[test]
fn a_namespace_is_covered_while_it_matches_and_its_placed_objects_for_good() {
    let w = World::privileged();
    let first = covered(&w, "first");
    let second = w.consumer.namespace(&format!("{}-second", w.ns));
    let changes =
        json!({"namespaceSelector": namespace_selector(&w), "deletionPolicy": "Delete", "interval": "1h"});
    let binding = w.bind_widgets(changes);
    let object = |namespace: &str, name: &str| w.consumer.object(&w.widget_kind, namespace, name);
    let copy = |namespace: &str, name: &str| w.east.object(&w.widget_kind, namespace, name);
    for (namespace, name) in [(&w.ns, "at-home"), (&second.name, "waiting"), (&first.name, "placed")] {
        object(namespace, name).apply(sized(1));
    }
    binding.wait_synced(1);
    binding.sweep();
    assert_eq!(w.east.names(&w.widget_kind, ""), ["placed"]);
    let uid = copy(&first.name, "placed").uid();

    // One watch carries both changes, so the effect of the later shows that the earlier is known.
    first.label("covered-by", Value::Null);
    covered(&w, "second");
    copy(&second.name, "waiting").wait_exists();
    object(&first.name, "too-late").apply(sized(1));
    w.controller().restart();
    object(&first.name, "placed").patch(sized(2));
    assert_eq!(copy(&first.name, "placed").wait_field("/spec/size", 2)["metadata"]["uid"], uid);
    binding.sweep();
    assert_eq!(w.east.names(&w.widget_kind, ""), ["placed", "waiting"]);
    object(&first.name, "placed").delete();
    copy(&first.name, "placed").wait_gone();

    binding.patch(json!({"spec": {"namespaceSelector": {"matchLabels": null}}}));
    copy(&w.ns, "at-home").wait_exists();
    copy(&first.name, "too-late").wait_exists();
}

#[test]
fn a_tenant_reaches_beyond_its_namespace_only_as_a_service_account() {
    let w = World::new();
    let team = covered(&w, "team").name;
    let (gadgets, gadget_kind) = (format!("gadgets.{}", w.group), format!("{}/v1/Gadget", w.group));
    for cluster in [&w.consumer, &w.east] {
        w.offer(cluster);
        cluster.install(Crd::new(&w.group, "Gadget").cluster_scoped());
    }
    w.connect("east", &w.east.kubeconfig());
    w.consumer.object(&w.widget_kind, &team, "a").apply(sized(1));
    w.consumer.object(&gadget_kind, "", "a").apply(sized(1));
    let external = |name: &str| json!([{"name": name, "schema": "External"}]);
    let selecting = json!({"resources": external(&w.widgets), "namespaceSelector": namespace_selector(&w)});
    let bindings = [
        (w.bind("selecting", w.widget_spec(selecting)), &w.widget_kind),
        (w.bind("cluster-scoped", w.widget_spec(json!({"resources": external(&gadgets)}))), &gadget_kind),
    ];
    for (binding, kind) in &bindings {
        binding.wait_message("Synced", "AccessDenied", &["serviceAccountName"]);
        binding.wait_reason("Ready", "AccessDenied");
        assert!(w.east.names(kind, "").is_empty());
        assert_eq!(w.consumer.list(kind, "")[0]["metadata"]["finalizers"], Value::Null);
    }

    let resources = ["widgets", "widgets/status", "gadgets", "gadgets/status"];
    w.consumer.account(&w.ns, "binder").grant("", &[rule(&w.group, &resources, &["get", "list", "patch"])]);
    for (binding, kind) in &bindings {
        binding.patch(json!({"spec": {"serviceAccountName": "binder"}}));
        binding.wait_synced(1);
        assert_eq!(w.east.names(kind, ""), ["a"]);
    }
}

#[test]
fn a_crd_is_bound_once_it_matches_and_stays_bound_when_it_no_longer_does() {
    let w = World::new();
    let widgets = w.offer(&w.east);
    widgets.label("offered-to", w.id.as_str());
    let gadgets = w.east.install(Crd::new(&w.group, "Gadget"));
    let selector = json!({"matchLabels": {"offered-to": w.id}});
    let changes = json!({"resources": null, "resourceSelector": selector, "deletionPolicy": "Delete", "interval": "1h"});
    let binding = w.bind_widgets(changes);
    let (object, copy) = (create(&w, "a"), w.widget(&w.east, "a"));
    binding.wait_synced(1);
    assert!(!w.consumer.object(CRD, "", &gadgets.name).exists());
    let uid = copy.uid();

    widgets.label("offered-to", Value::Null);
    gadgets.label("offered-to", w.id.as_str());
    w.consumer.object(&format!("{}/v1/Gadget", w.group), &w.ns, "g").apply(sized(1));
    binding.wait_synced(2);

    w.controller().restart();
    binding.sweep();
    object.patch(sized(2));
    assert_eq!(copy.wait_field("/spec/size", 2)["metadata"]["uid"], uid);
    object.delete();
    copy.wait_gone();
}

#[test]
fn a_resource_that_moves_from_the_list_to_a_selector_keeps_its_copies_while_the_selector_fails() {
    let w = World::new();
    let proxy = w.proxy(&w.east);
    let binding = w.bind_widgets_via(&proxy.kubeconfig(), json!({"deletionPolicy": "Delete"}));
    let (object, copy) = (w.widget(&w.consumer, "a"), w.widget(&w.east, "a"));
    object.apply(sized(1));
    binding.wait_synced(1);
    let uid = copy.uid();
    w.east.object(CRD, "", &w.widgets).label("offered-to", json!(w.id));

    proxy.set_rule(|request| Action::status(403).when(request.lists("customresourcedefinitions")));
    let selector = json!({"matchLabels": {"offered-to": w.id}});
    binding.patch(json!({"spec": {"resources": null, "resourceSelector": selector}}));
    binding.wait_reason("SchemaSynced", "Forbidden");
    binding.sweep();
    assert_eq!(copy.uid(), uid);

    proxy.heal();
    binding.sweep();
    object.patch(sized(2));
    assert_eq!(copy.wait_field("/spec/size", 2)["metadata"]["uid"], uid);
}

#[test]
fn a_selector_that_an_older_crd_has_let_through_is_named_with_its_fault() {
    let w = World::with_released_crds();
    w.start(&[]);
    let selector = json!({"matchExpressions": [{"key": "tier", "operator": "Near", "values": ["gold"]}]});
    for (field, changes) in [
        ("providerSelector", json!({"kubeconfigSecretRef": null})),
        ("namespaceSelector", json!({})),
        ("resourceSelector", json!({"resources": null})),
    ] {
        let site = Site::new(&w, field);
        let spec = merged(site.spec(changes), json!({field: selector}));
        w.bind_in(&site.ns, "main", spec).wait_message("Ready", "InvalidSelector", &[field, "NotIn"]);
    }
}
