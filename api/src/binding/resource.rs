//! One CRD of a provider, and which way its objects go.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::Value;

/// A CRD to bind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.mirror) || !has(self.references)",
    "message": "nothing of a mirrored resource goes up, so it has no references: remove one of the two",
}]))]
pub struct BoundResource {
    /// The name of the CRD, as plural.group.
    #[schemars(length(max = 253), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[a-z0-9-]+([.][a-z0-9-]+){2,}$')",
        "message": "write the name of a CRD as <plural>.<group>, such as clusters.postgresql.cnpg.io",
    }]))]
    pub name: String,
    /// The version to sync. Default: the storage version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// How this cluster's CRD follows the provider's.
    ///
    /// Follow installs it, and takes every change that loses nothing. While objects exist, it holds back a
    /// change that removes or retypes a field, or gives a default to a path that a claim reads
    /// (SchemaMismatch). Force takes every change, so a removed field loses its stored values for good. With
    /// External, someone else installs it. A CRD that bindery did not install is never changed (ForeignCRD),
    /// nor is a CRD's scope or kind.
    ///
    /// If the provider's CRD has a conversion webhook, this cluster serves only the version that is synced,
    /// without the webhook. Versions that were stored earlier stay, unserved. A field of the CRD that this
    /// cluster's Kubernetes lacks, such as selectableFields, is left out.
    ///
    /// Bindings share a CRD. The one in its annotation bindery.dev/defined-by defines it, from the first of its
    /// providers that offers it; when that one goes, another takes over. For any other provider, SchemaMismatch
    /// names the paths that differ. It still takes new objects, unless defaults differ. An object with a field
    /// that it lacks is Rejected, so no field is dropped silently.
    #[serde(default)]
    pub schema: SchemaPolicy,
    /// Fields that name other bound objects, up to 100 in one object.
    ///
    /// If a field names a bound object of this Binding, its name and namespace are rewritten by mapping. The
    /// referrer is placed on the same provider, even one that drains, and goes up after that object. If it is
    /// already on another provider, it reports PlacementChanged and is not updated. Objects that name each
    /// other go up in any order.
    ///
    /// Any other name is left as written, and means the provider's own object. So create an issuer before its
    /// certificates. A copy keeps a rewritten name when the object that it names is deleted, until the copy
    /// itself has to be created again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub references: Vec<ObjectReference>,
    /// Bring the provider's objects down with their status, up to 10,000 from each provider, and send none up.
    ///
    /// A local change to a field that came down is undone, and a mirror goes when its original or its bound
    /// owner does. A local object of that name is a Conflict, and is never replaced. If two providers or
    /// Bindings mirror one name, the first keeps it. Mirrors do not count for Healthy. Owner references do not
    /// come down: the annotation bindery.dev/owned-by names the owner.
    ///
    /// At unbind, mirrors are released or deleted as imports are. A released mirror never goes up, even if its
    /// resource is then bound. If a bound resource becomes a mirrored one, its copies are released under every
    /// policy, and the local objects stay. A claim may import what a mirror refers to. It may not export that,
    /// since the provider would choose what it is sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mirror: Option<Mirror>,
}

/// How the consumer's CRD follows the provider's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SchemaPolicy {
    /// Take every change that loses nothing.
    #[default]
    Follow,
    /// Take every change.
    Force,
    /// Someone else installs the CRD.
    External,
}

/// A field that names another object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectReference {
    /// A path, as in a claim. It yields a name, or an object with name and perhaps kind, group and namespace.
    /// One with another kind or group is skipped. Without a kind, it means the first entry that has this path.
    #[schemars(length(min = 1, max = 1024))]
    pub json_path: String,
    /// The resource that it names, as plural.group.
    #[schemars(length(max = 253))]
    pub to: String,
}

/// Which of the provider's objects come down.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.children) && self.children || has(self.selector)",
    "message": "set children: true, or a selector",
}]))]
pub struct Mirror {
    /// Those whose owner references lead to a copy of this Binding, directly or through other mirrored
    /// children. Each step is checked by its UID. A child lands in its owner's namespace.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub children: bool,
    /// Those with these labels. For a namespaced resource, each namespace needs one of its own on the provider.
    /// A cluster-scoped mirror keeps its name, and needs serviceAccountName or the controller's namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::selector::schema")]
    pub selector: Option<LabelSelector>,
}

/// What becomes of a write that the provider would refuse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Admission {
    /// It succeeds, with a warning.
    #[default]
    Warn,
    /// It fails.
    Deny,
    /// The provider is not asked.
    Off,
}

/// YAML reads `Off` without quotes as `false`, so that has to mean the same.
impl Admission {
    pub(super) fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "x-kubernetes-preserve-unknown-fields": true, "enum": ["Warn", "Deny", "Off", false], "default": "Warn" })
    }

    pub(super) fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Bool(false) => Ok(Self::Off),
            name => Self::deserialize(name).map_err(D::Error::custom),
        }
    }
}
