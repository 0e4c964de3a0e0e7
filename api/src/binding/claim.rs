use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::OBJECT_NAME;

/// Secrets or ConfigMaps that cross: those that names, selector or references pick.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.names) && size(self.names) > 0 || has(self.selector) || has(self.references) && size(self.references) > 0",
    "message": "a claim needs at least one of names, selector and references",
}]))]
pub struct PermissionClaim {
    /// secrets or configmaps.
    pub resource: ClaimedResource,
    /// ToProvider or FromProvider.
    pub direction: Direction,
    /// These objects, in every covered namespace and for every provider.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(max = 253), regex(pattern = OBJECT_NAME)))]
    pub names: Vec<String>,
    /// Objects with these labels, in every covered namespace and for every provider.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::selector::schema")]
    pub selector: Option<LabelSelector>,
    /// Objects that bound objects name, in their namespace and for their provider, while their copy is ours or
    /// about to be. For a cluster-scoped object, that is the Binding's namespace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub references: Vec<ClaimReference>,
    /// Only these keys cross. Default: all. A Secret that loses a key becomes Opaque. If several claims pick
    /// one object, the keys of all cross. This hides nothing from someone who can read the kubeconfig, since
    /// RBAC gives its account the whole Secret.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<String>,
}

/// What a claim can carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)] //
#[derive(strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ClaimedResource {
    /// Secrets.
    Secrets,
    /// ConfigMaps.
    ConfigMaps,
}

/// Which way a claim carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Direction {
    /// From this cluster up.
    ToProvider,
    /// Down into this cluster.
    FromProvider,
}

/// A place in bound objects that holds the names of claimed objects.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClaimReference {
    /// The bound resource, as plural.group. If the Binding does not bind it, it reports InvalidClaim and writes
    /// nothing.
    pub resource: String,
    /// A path in kubectl's dialect, with or without braces, such as .spec.secretName. Wildcards, indexes,
    /// slices and filters work, and a backslash escapes a dot in a key.
    ///
    /// It yields up to 1,000 names. A missing field yields none, and neither does a value that is no valid
    /// name. Of metadata it sees the name, namespace, labels and annotations. For ToProvider it does not see
    /// status, so a provider cannot choose what it is sent. For FromProvider, a path into status lets the
    /// provider choose the names.
    #[schemars(length(min = 1, max = 1024))]
    pub json_path: String,
    /// Appended to each name that the path yields.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub suffix: String,
}
