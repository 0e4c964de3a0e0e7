//! Secrets and ConfigMaps that cross with the objects.
//!
//! Where `interval` is an hour, no change is owed to a periodic sweep.

use serde_json::{Value, json};

use crate::harness::{Object, World, merged};

mod clashes;
mod exports;
mod guards;
mod imports;
mod limits;
mod safety;

/// A claim of Secrets, after the merge patch `what`.
pub fn export(what: Value) -> Value {
    merged(json!({"resource": "secrets", "direction": "ToProvider"}), what)
}

/// A claim of Secrets, after the merge patch `what`.
pub fn import(what: Value) -> Value {
    merged(json!({"resource": "secrets", "direction": "FromProvider"}), what)
}

/// The change to a spec that gives it these claims.
pub fn claiming(claims: &[Value]) -> Value {
    json!({"permissionClaims": claims, "interval": "1h"})
}

pub fn reference(w: &World, path: &str) -> Value {
    json!({"resource": w.widgets, "jsonPath": path})
}

/// The selector for what [`share`] has labelled.
pub fn shared() -> Value {
    json!({"matchLabels": {"shared": "true"}})
}

#[track_caller]
pub fn share(object: &Object) {
    object.label("shared", "true");
}

pub fn password(value: &str) -> Value {
    json!({"password": value})
}
