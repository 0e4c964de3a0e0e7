//! FleetSync and FleetMembership. The doc comments here are what `kubectl explain` prints.

use std::collections::BTreeMap;

use educe::Educe;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Period, binding::OBJECT_NAME, status::unobserved};

/// Finalizer on a FleetSync, until its memberships and their Secrets are deleted.
pub const MEMBERS_FINALIZER: &str = "bindery.dev/members";
/// Annotation on a membership and its Secret: `<FleetSync name>/<its own name>`. It is what makes them ours.
pub const MEMBER: &str = "bindery.dev/member";
/// Label on a Google member and its Secret: the fleet host project.
pub const PROJECT: &str = "bindery.dev/project";
/// Label on a Google member and its Secret: the location of the membership.
pub const LOCATION: &str = "bindery.dev/location";
/// Annotation on a member's Secret: when its token is due for renewal, in RFC 3339.
pub const RENEW_AT: &str = "bindery.dev/renew-at";
/// Annotation on a member's Secret: a digest that ties its content to where it came from.
pub const ISSUED_FOR: &str = "bindery.dev/issued-for";
/// The key of the kubeconfig in a member's Secret.
pub const KUBECONFIG_KEY: &str = "kubeconfig";

/// Which inventory of clusters to mirror.
#[derive(CustomResource, Clone, Debug, Educe, PartialEq, Serialize, Deserialize, JsonSchema)]
#[educe(Default)]
#[kube(
    group = "bindery.dev",
    version = "v1alpha1",
    kind = "FleetSync",
    namespaced,
    category = "bindery",
    status = "FleetSyncStatus",
    derive = "PartialEq",
    doc = "A FleetSync keeps a FleetMembership and a kubeconfig Secret for each cluster of an inventory.",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Source","type":"string","jsonPath":".status.source"}"#,
    printcolumn = r#"{"name":"Members","type":"integer","jsonPath":".status.members"}"#,
    printcolumn = r#"{"name":"Usable","type":"integer","jsonPath":".status.usable"}"#,
    printcolumn = r#"{"name":"Status","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.gcp) != has(self.clusterAPI)",
    "message": "set exactly one of gcp and clusterAPI; for Cluster API, write clusterAPI: {}",
}]))]
#[non_exhaustive]
pub struct FleetSyncSpec {
    /// The memberships of Google Cloud fleets, reached through Connect Gateway.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gcp: Option<Gcp>,

    /// The Cluster objects of Cluster API in this namespace.
    #[serde(default, rename = "clusterAPI", skip_serializing_if = "Option::is_none")]
    pub cluster_api: Option<ClusterApi>,

    /// Only members with these labels. Unset: all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::selector::schema")]
    pub selector: Option<LabelSelector>,

    /// How often the inventory is read. Changes in this cluster do not wait for it.
    #[serde(default = "default_interval")]
    #[educe(Default = default_interval())]
    pub interval: Period,

    /// How long a member must stay missing before it is removed.
    #[serde(default = "default_grace_period")]
    #[educe(Default = default_grace_period())]
    pub grace_period: Period,
}

fn default_interval() -> Period {
    "1m".into()
}

fn default_grace_period() -> Period {
    "5m".into()
}

/// Google Cloud fleets, and the identity that reads and reaches them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "[has(self.credentialsSecretRef), has(self.federation), has(self.workloadIdentity) && self.workloadIdentity].filter(set, set).size() == 1",
        "message": "set exactly one of credentialsSecretRef, federation and workloadIdentity: true",
    },
    {
        "rule": "self.projectIds.all(id, id.matches('^([a-z][-a-z0-9]*[a-z0-9]|[0-9]+)$'))",
        "message": "write each of projectIds as a project's ID or number, such as prod-fleet, without projects/",
    },
]))]
pub struct Gcp {
    /// The fleet host projects, by ID or number.
    #[schemars(length(min = 1, max = 64), inner(length(max = 30)), extend("x-kubernetes-list-type" = "set"))]
    pub project_ids: Vec<String>,
    /// A service-account key, as JSON, in a Secret of this namespace. The URLs in it are ignored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credentials_secret_ref: Option<CredentialsSecretRef>,
    /// Keyless: exchange the token of a ServiceAccount in this namespace for Google's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub federation: Option<Federation>,
    /// Use the controller's own identity. Only in the controller's namespace, and with --gcp-workload-identity.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub workload_identity: bool,
    /// The email of a Google service account to act as, with the credentials above.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[a-z0-9][-a-z0-9._]*@[-a-z0-9.]+$')",
        "message": "write the account's email, such as bindery@prod-fleet.iam.gserviceaccount.com",
    }]))]
    pub impersonate: Option<String>,
}

/// A service-account key in a Secret of the FleetSync's namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CredentialsSecretRef {
    /// The name of the Secret.
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub name: String,
    /// Default: key.json, else the only key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

/// Workload identity federation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Federation {
    /// The ServiceAccount in this namespace that Google trusts.
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub service_account_name: String,
    /// The full name of the workload identity pool's provider.
    #[schemars(length(max = 253), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^//iam[.]googleapis[.]com/projects/[0-9]+/locations/global/workloadIdentityPools/[-a-z0-9]+/providers/[-a-z0-9]+$')",
        "message": "write //iam.googleapis.com/projects/<number>/locations/global/workloadIdentityPools/<pool>/providers/<provider>",
    }]))]
    pub audience: String,
}

/// Cluster API. It has no settings: write {}.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterApi {}

/// What the controller last saw. It stays small however many members there are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = { "observedGeneration": -1 }))]
pub struct FleetSyncStatus {
    /// The generation of the spec that this status is about.
    #[serde(default = "unobserved")]
    pub observed_generation: i64,
    /// Ready, and Stalled while only a person can bring it back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The value of the annotation bindery.dev/requested-at, once the inventory has been read for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_handled_reconcile_at: Option<String>,
    /// The source, as the spec calls it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// How many memberships there are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub members: Option<i32>,
    /// How many of them are Ready.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usable: Option<i32>,
    /// How each Google project fares.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub projects: Vec<ProjectStatus>,
}

/// One project of the source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ProjectStatus {
    /// As projectIds has it.
    pub name: String,
    /// Its number, which gateway URLs hold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub number: Option<String>,
    /// Synced, Partial or Failing.
    pub state: ProjectState,
    /// How many memberships come from it.
    pub members: i32,
    /// Why it is not Synced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What could not be read, and what to do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// How much of a project was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ProjectState {
    /// All of its memberships.
    Synced,
    /// Some locations did not answer. Their members stay as they are.
    Partial,
    /// Nothing. Its members stay as they are.
    Failing,
}

/// What the inventory says about one cluster. The controller writes it, and undoes edits.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "bindery.dev",
    version = "v1alpha1",
    kind = "FleetMembership",
    namespaced,
    category = "bindery",
    status = "FleetMembershipStatus",
    derive = "PartialEq",
    doc = "A FleetMembership is one cluster that a FleetSync found. A usable one owns a kubeconfig Secret of the same name.",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Fleet","type":"string","jsonPath":".spec.fleet"}"#,
    printcolumn = r#"{"name":"Cluster","type":"string","jsonPath":".spec.name"}"#,
    printcolumn = r#"{"name":"Project","type":"string","priority":1,"jsonPath":".spec.gcp.project"}"#,
    printcolumn = r#"{"name":"Location","type":"string","priority":1,"jsonPath":".spec.gcp.location"}"#,
    printcolumn = r#"{"name":"State","type":"string","jsonPath":".spec.state"}"#,
    printcolumn = r#"{"name":"Status","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct FleetMembershipSpec {
    /// The name of the FleetSync.
    pub fleet: String,
    /// The source, as the FleetSync's spec calls it.
    pub source: String,
    /// What the source calls the cluster.
    pub name: String,
    /// The source's description of it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// Its labels as the source has them. metadata.labels has them in a form that Kubernetes accepts.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Its state, in the source's words.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub state: String,
    /// Where a Google member is registered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gcp: Option<GcpMember>,
}

/// Where a Google member is registered.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GcpMember {
    /// The fleet host project, as projectIds has it.
    pub project: String,
    /// global, or a region.
    pub location: String,
    /// Changes when the membership is deleted and created again.
    #[serde(default, rename = "uniqueID", skip_serializing_if = "String::is_empty")]
    pub unique_id: String,
    /// Whether it is a GKE cluster, which the gateway serves under another path.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gke: bool,
    /// The scopes that it is bound to. Each is also a label: scope.bindery.dev/NAME, with the value true.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
}

/// Whether a member can be used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FleetMembershipStatus {
    /// Ready: the cluster is usable, and its Secret is written.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// Since when the inventory has lacked it. It is removed once gracePeriod has passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing_since: Option<Time>,
}
