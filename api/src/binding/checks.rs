//! How copies are compared with their sources, and judged.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What ready means for one resource.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "has(self.condition) != has(self.ready)",
        "message": "set exactly one of condition and ready",
    },
    {
        "rule": "has(self.ready) || !has(self.failed)",
        "message": "failed goes with ready; write the condition as an expression in ready",
    },
]))]
pub struct HealthCheck {
    /// As plural.group, or the plural alone in the core group.
    pub resource: String,

    /// The type of a condition that must be present, True, and not about an older generation.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(min = 1))]
    pub condition: String,

    /// A CEL expression over the object's top-level fields, which is true when it is ready. If it reads a
    /// missing field, the copy is in progress. No expression runs while status.observedGeneration is out of
    /// date.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready: Option<String>,

    /// A CEL expression that is true when it has failed. If it reads a missing field, the copy has not failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed: Option<String>,
}

/// Fields that are sent when a copy is created, and then left to others.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct IgnoreFields {
    /// As plural.group, or the plural alone in the core group.
    #[schemars(length(max = 253), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[a-z0-9][-a-z0-9.]*$')",
        "message": "write the resource as <plural>.<group>, such as deployments.apps",
    }]))]
    pub resource: String,

    /// Only the objects of this name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,

    /// Only the objects in this namespace: for a manifest, the provider's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,

    /// JSON Pointers, such as /spec/replicas. Write ~1 for a / in a key. A * stands for every item or key.
    #[schemars(length(min = 1, max = 32), inner(length(max = 512)), extend("x-kubernetes-validations" = [{
        "rule": "self.all(path, path.startsWith('/') && !path.endsWith('/'))",
        "message": "write each path as a JSON Pointer, such as /spec/replicas",
    }]))]
    pub paths: Vec<String>,
}
