//! CRDs for a provider to offer.

use serde_json::{Value, json};

use super::object::{merged, plural};

/// A CRD with one version, `v1`, and a status subresource. For other shapes, edit the value inside.
///
/// - `spec`: `size` (an integer), `color` and `secretName` (strings), `tags` (a list), `settings` (a map).
/// - `status`: `phase` and `secretName` (strings), `observedGeneration`, `conditions`.
#[derive(Clone)]
pub struct Crd(pub Value);

impl Crd {
    pub fn new(group: &str, kind: &str) -> Self {
        let (string, integer) = (json!({"type": "string"}), json!({"type": "integer"}));
        let spec = json!({"type": "object", "properties": {
            "size": integer,
            "color": string,
            "secretName": string,
            "tags": {"type": "array", "items": string},
            "settings": {"type": "object", "additionalProperties": string},
        }});
        let condition = json!({"type": "object", "properties": {
            "type": string,
            "status": string,
            "reason": string,
            "message": string,
            "observedGeneration": integer,
            "lastTransitionTime": string,
        }});
        let status = json!({"type": "object", "properties": {
            "phase": string,
            "secretName": string,
            "observedGeneration": integer,
            "conditions": {"type": "array", "items": condition},
        }});
        let plural = plural(kind);
        Self(json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group,
                "names": {"kind": kind, "plural": plural},
                "scope": "Namespaced",
                "versions": [{
                    "name": "v1",
                    "served": true,
                    "storage": true,
                    "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": status}}},
                }],
            },
        }))
    }

    /// Merges into the CRD as a whole.
    pub fn patched(self, patch: Value) -> Self {
        Self(merged(self.0, patch))
    }

    pub fn cluster_scoped(self) -> Self {
        self.patched(json!({"spec": {"scope": "Cluster"}}))
    }

    pub fn without_status_subresource(self) -> Self {
        self.patched_version(json!({"subresources": null}))
    }

    /// Adds a top-level field, or merges into its schema.
    pub fn with_top_level_field(self, name: &str, schema: Value) -> Self {
        self.patched_version(json!({"schema": {"openAPIV3Schema": {"properties": {name: schema}}}}))
    }

    /// Adds a field of `spec`, or merges into its schema. `Value::Null` removes it.
    pub fn with_field(self, name: &str, schema: Value) -> Self {
        self.with_top_level_field("spec", json!({"properties": {name: schema}}))
    }

    /// Merges into the last of `spec.versions`, as the other methods do.
    pub fn patched_version(mut self, patch: Value) -> Self {
        let version = self.0["spec"]["versions"].as_array_mut().unwrap().last_mut().unwrap();
        *version = merged(version.take(), patch);
        self
    }

    /// Appends a version like the last, and makes it the storage version.
    pub fn with_version(mut self, name: &str) -> Self {
        let versions = self.0["spec"]["versions"].as_array_mut().unwrap();
        let last = versions.last_mut().unwrap();
        let next = merged(last.clone(), json!({"name": name}));
        last["storage"] = json!(false);
        versions.push(next);
        self
    }
}

impl From<Crd> for Value {
    fn from(crd: Crd) -> Self {
        crd.0
    }
}
