//! No slip deletes anything. This file has what those tests share.

use serde_json::{Value, json};

use crate::{
    harness::{Object, World},
    manifests::{file, manifest, spec},
};

mod claims;
mod commands;
mod edits;
mod evidence;
mod handover;
mod plans;
mod providers;
mod pruning;
mod rights;

const VOLUME_CLAIM: &str = "v1/PersistentVolumeClaim";
const OWNER: &str = "/metadata/labels/bindery.dev~1owner";
const RELEASED_BY: &str = "/metadata/labels/bindery.dev~1released-by";

fn volume_claim(name: &str, size: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
    manifest(VOLUME_CLAIM, name, json!({"spec": spec}))
}

/// Makes these all that the ConfigMap `source` holds.
fn fill(w: &World, source: &str, manifests: &[Value]) {
    w.config_map(&w.consumer, source).apply_data(json!({"all.yaml": file(manifests)}));
}

/// Applies a Binding that delivers the ConfigMap `source` to east, after the merge patch `changes`.
fn deliver_from(w: &World, name: &str, source: &str, changes: Value) -> Object {
    let mut spec = spec(changes);
    spec["manifests"] = json!([{"configMapRef": {"name": source}}]);
    w.bind(name, spec)
}

/// The UID of an object that exists and is not being deleted.
#[track_caller]
fn living_uid(object: &Object) -> String {
    assert_eq!(object.field("/metadata/deletionTimestamp"), Value::Null, "{object}");
    object.uid()
}

/// Waits until a copy belongs to the Binding of this name, and has lost the marks of any release.
#[track_caller]
fn wait_owner(copy: &Object, name: &str) {
    copy.wait(&format!("to belong to {name}"), |seen| {
        let marker = seen["metadata"]["annotations"]["bindery.dev/copy"].as_str().unwrap_or_default();
        let owned = seen.pointer(OWNER).is_some() && seen.pointer(RELEASED_BY).is_none();
        owned && marker.contains(&format!("/{name}\""))
    });
}
