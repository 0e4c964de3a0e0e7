//! Objects that a command prints or applies, as plain JSON.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::output;
use crate::{
    cluster::Session,
    object::{Kind, Object, Place},
};

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const RBAC: &str = "rbac.authorization.k8s.io";

/// An object with the label that lets a later run of the same command replace it.
pub fn new(api_version: &str, kind: &str, place: &Place, mut body: Value) -> Value {
    body["apiVersion"] = json!(api_version);
    body["kind"] = json!(kind);
    body["metadata"]["name"] = json!(place.name);
    body["metadata"]["labels"][MANAGED_BY] = json!("bindery");
    if !place.namespace.is_empty() {
        body["metadata"]["namespace"] = json!(place.namespace);
    }
    body
}

pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// It needs no discovery, since every kind that a command writes has a regular plural.
pub fn address(object: &Value) -> (Kind, Place) {
    let place = Place::new(text(object, "/metadata/namespace"), text(object, "/metadata/name"));
    let (api_version, name) = (text(object, "/apiVersion"), text(object, "/kind"));
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let kind = Kind {
        group: group.to_owned(),
        version: version.to_owned(),
        name: name.to_owned(),
        plural: name.to_lowercase() + "s",
        namespaced: !place.namespace.is_empty(),
    };
    (kind, place)
}

pub async fn apply(session: &Session, object: &Value) -> Result<()> {
    let (kind, place) = address(object);
    session.apply::<Object>(&kind, &place, object).await?;
    output::done(format!("applied {} {place}", kind.name));
    Ok(())
}

/// Fails if any of `objects` would replace one that no command of ours made.
pub async fn ensure_replaceable(session: &Session, objects: &[Value]) -> Result<()> {
    for (kind, place) in objects.iter().map(address) {
        let existing = session.get_meta(&kind, &place).await?;
        let ours = existing.is_none_or(|meta| meta.label(MANAGED_BY) == Some("bindery"));
        ensure!(ours, "{} {place} exists, and this command did not make it; choose another name", kind.name);
    }
    Ok(())
}
