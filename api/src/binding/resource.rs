//! One CRD of a provider, and which way its objects go.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
    /// How this cluster's CRD follows the provider's: Follow, Force or External.
    #[serde(default)]
    pub schema: SchemaPolicy,
    /// Fields that name other bound objects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub references: Vec<ObjectReference>,
    /// Bring the provider's objects down, read-only, and send none up.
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
    /// It yields a name, or an object with name and perhaps kind, group and namespace.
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
    /// Those whose owner references lead to a copy of this Binding.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub children: bool,
    /// Those with these labels.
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
