//! A bound API feels local. Widgets are bound, and Gadgets are their children or what they refer to.

use serde_json::{Value, json};

use crate::harness::{Cluster, Crd, Object, World};

mod admission;
mod events;
mod mirrors;
mod offering;
mod references;
mod renewal;

fn gadgets(w: &World) -> String {
    format!("gadgets.{}", w.group)
}

fn gadget_crd(w: &World) -> Crd {
    Crd::new(&w.group, "Gadget")
}

fn gadget(w: &World, cluster: &Cluster, namespace: &str, name: &str) -> Object {
    cluster.object(&format!("{}/v1/Gadget", w.group), namespace, name)
}

/// The change to a spec that binds Widgets, and mirrors Gadgets.
fn mirroring(w: &World, mirror: &Value) -> Value {
    json!({"resources": [{"name": w.widgets}, {"name": gadgets(w), "mirror": mirror}]})
}

/// The body of an object that `owner` owns.
fn child_of(owner: &Object) -> Value {
    let seen = owner.wait_exists();
    let reference = json!({"apiVersion": seen["apiVersion"], "kind": seen["kind"], "name": owner.name, "uid": seen["metadata"]["uid"]});
    json!({"metadata": {"ownerReferences": [reference]}, "spec": {"size": 1}})
}

/// Plays the operator. Returns the Event.
fn record(cluster: &Cluster, about: &Object, reason: &str, message: &str) -> Object {
    let seen = about.wait_exists();
    let namespace = if about.namespace.is_empty() { "default" } else { &about.namespace };
    let event = cluster.object("v1/Event", namespace, &format!("{}.{}", about.name, reason.to_lowercase()));
    event.apply(json!({
        "involvedObject": {"apiVersion": seen["apiVersion"], "kind": seen["kind"], "namespace": about.namespace, "name": about.name, "uid": seen["metadata"]["uid"]},
        "type": "Warning",
        "reason": reason,
        "message": message,
        "count": 1,
        "source": {"component": "operator"},
    }));
    event
}
