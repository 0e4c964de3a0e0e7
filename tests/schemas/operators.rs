//! What the CRDs of real operators, such as CloudNativePG and cert-manager, have and a minimal one lacks.

use serde_json::{Value, json};

use super::{installed, string};
use crate::harness::{Crd, Verb, World, assert_mentions, assert_no_writes, settle, sized};

/// Client-side apply keeps the whole object in an annotation, and annotations may hold this much.
const ANNOTATION_LIMIT: usize = 256 * 1024;

fn operator_crd(w: &World) -> Crd {
    let manual = json!({"type": "string", "description": "Explained at length. ".repeat(400)});
    let crd =
        (0..36).fold(w.widget_crd(), |crd, index| crd.with_field(&format!("option{index}"), manual.clone()));
    let roles = json!({
        "type": "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["name"],
        "items": {"type": "object", "required": ["name"], "properties": {
            "name": string(),
            "limit": {"type": "integer", "format": "int64", "default": -1},
        }},
    });
    let backup = json!({"type": "object", "default": {}, "properties": {
        "enabled": {"type": "boolean", "default": true},
    }});
    let rule = json!({"rule": "!(has(self.color) && has(self.tags))", "message": "color and tags exclude each other"});
    let counts = json!({"properties": {"instances": {"type": "integer"}, "selector": string()}});
    crd.with_field("size", json!({"minimum": 1, "default": 1}))
        .with_field(
            "memory",
            json!({"anyOf": [{"type": "integer"}, string()], "x-kubernetes-int-or-string": true}),
        )
        .with_field("roles", roles)
        .with_field("backup", backup)
        .with_top_level_field("spec", json!({"x-kubernetes-validations": [rule]}))
        .with_top_level_field("status", counts)
        .patched_version(json!({
            "additionalPrinterColumns": [{"name": "Size", "type": "integer", "jsonPath": ".spec.size"}],
            "selectableFields": [{"jsonPath": ".spec.color"}],
            "subresources": {"scale": {
                "specReplicasPath": ".spec.size",
                "statusReplicasPath": ".status.instances",
                "labelSelectorPath": ".status.selector",
            }},
        }))
}

#[test]
fn a_crd_too_large_for_client_side_apply_comes_down_with_its_defaults_rules_and_scale() {
    let w = World::new();
    let offered = w.east.install(operator_crd(&w)).field("/spec");
    assert!(offered.to_string().len() > ANNOTATION_LIMIT);
    let proxy = w.proxy(&w.east);
    let binding = w.bind_widgets_via(&proxy.kubeconfig(), json!({}));
    let crd = installed(&w).read();
    assert!(crd["spec"] == offered, "the installed CRD differs from the provider's");

    let (object, copy) = (w.widget(&w.consumer, "a"), w.widget(&w.east, "a"));
    let refusal = object.try_apply(json!({"spec": {"color": "red", "tags": ["x"]}}));
    assert_mentions(&refusal.text, &["color and tags exclude each other"]);
    object.apply(json!({"spec": {"memory": "1Gi", "roles": [{"name": "app"}]}}));
    let defaulted = json!({"size": 1, "memory": "1Gi", "roles": [{"name": "app", "limit": -1}], "backup": {"enabled": true}});
    assert_eq!(copy.wait_exists()["spec"], defaulted);

    let scale = format!("{}/scale", object.path());
    w.consumer.insist(Verb::Patch, &scale, &json!({"spec": {"replicas": 3}}));
    copy.wait_field("/spec/size", 3);
    copy.patch_status(json!({"instances": 3, "selector": "widget=a"}));
    object.wait_field("/status/instances", 3);
    let seen = w.consumer.insist(Verb::Get, &scale, &Value::Null);
    assert_eq!(seen["status"], json!({"replicas": 3, "selector": "widget=a"}));

    binding.wait_synced(1);
    settle(&[&proxy]);
    binding.sweep();
    assert_no_writes(&[&proxy]);
    assert_eq!(crd["metadata"]["resourceVersion"], installed(&w).version());
}

/// Many operators have a kind called Cluster, and users name all that belongs together alike.
#[test]
fn bound_types_whose_objects_share_a_name_are_kept_apart() {
    let w = World::new();
    let other_group = format!("other.{}", w.group);
    let types = [(&w.group, "Widget"), (&w.group, "Gadget"), (&other_group, "Widget")];
    let resources = types.map(|(group, kind)| json!({"name": w.east.install(Crd::new(group, kind)).name}));
    let binding = w.bind_widgets(json!({"resources": resources, "deletionPolicy": "Delete"}));
    let [objects, copies] = [&w.consumer, &w.east]
        .map(|cluster| types.map(|(group, kind)| cluster.object(&format!("{group}/v1/{kind}"), &w.ns, "db")));

    for (object, size) in objects.iter().zip(1..) {
        object.apply(sized(size));
    }
    for (copy, size) in copies.iter().zip(1..) {
        copy.wait_field("/spec/size", size);
        copy.patch_status(json!({"phase": format!("Phase{size}")}));
    }
    for (object, size) in objects.iter().zip(1..) {
        object.wait_field("/status/phase", format!("Phase{size}"));
    }
    binding.wait_synced(3);

    let before = [copies[1].read(), copies[2].read()];
    objects[0].delete();
    copies[0].wait_gone();
    binding.sweep();
    binding.wait_synced(2);
    assert_eq!([copies[1].read(), copies[2].read()], before);
}
