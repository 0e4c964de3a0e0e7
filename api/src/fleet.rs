//! FleetSync and FleetMembership. The doc comments here are what `kubectl explain` prints.

use std::collections::BTreeMap;

use educe::Educe;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Period, binding::OBJECT_NAME, status::unobserved};

/// Finalizer on a FleetSync, until its memberships and their Secrets are deleted. That needs neither a garbage
/// collector nor the source, and `--cascade=orphan` does not keep them.
pub const MEMBERS_FINALIZER: &str = "bindery.dev/members";
/// Annotation on a membership and its Secret: `<FleetSync name>/<its own name>`. It is what makes them ours. No
/// other object is ever overwritten or deleted.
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
    /// The memberships of Google Cloud fleets, reached through Connect Gateway. Set exactly one of gcp and
    /// clusterAPI, and exactly one kind of credentials: there is no default chain.
    ///
    /// A membership is usable in the states READY, UPDATING and SERVICE_UPDATING. DELETING and clusterMissing
    /// take its Secret away. In any other state it gets no Secret, and keeps one that it has. If scopes cannot
    /// be read, the project stays Synced with a message, scope labels stay as they were, and a selector that
    /// mentions a scope admits no new member.
    ///
    /// All members share one OAuth access token, whose only store is their Secrets. So a restart earns no new
    /// one, and a fleet with no usable member earns one for each reading. It is renewed half way through its
    /// life, and at once when the credentials change or Google refuses it. A renewal writes each Secret once,
    /// and causes no sweep.
    ///
    /// An unchanged reading writes nothing. It costs four reads in this cluster (three without a key), and two
    /// requests to Google for each project, plus one for each further page.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gcp: Option<Gcp>,

    /// Every Cluster of cluster.x-k8s.io in this namespace, in v1beta1 or v1beta2, whichever the API server
    /// prefers. Write {}. Its CRD may be installed later. A member's state is the Cluster's phase, and its
    /// description the annotation kubernetes.io/description.
    ///
    /// A cluster is usable once its control plane is initialized. Its Secret follows the key value of the
    /// Secret CLUSTER-kubeconfig. If that goes, the last copy stays and the membership says SecretNotFound. A
    /// kubeconfig that Bindings refuse shows as UnsafeKubeconfig.
    ///
    /// An unchanged reading writes nothing. It costs seven reads, plus one for each further page.
    #[serde(default, rename = "clusterAPI", skip_serializing_if = "Option::is_none")]
    pub cluster_api: Option<ClusterApi>,

    /// Only members with these labels. Unset: all. A member that stops matching is removed at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::selector::schema")]
    pub selector: Option<LabelSelector>,

    /// How often the inventory is read. Changes in this cluster do not wait for it. A failed reading removes no
    /// member, and is repeated with back-off, up to a minute. A FleetSync that hangs delays no other.
    #[serde(default = "default_interval")]
    #[educe(Default = default_interval())]
    pub interval: Period,

    /// How long a member must stay missing before a full reading removes it. Its Secret is kept fresh
    /// meanwhile. The time is kept in the membership, so it runs across restarts.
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
    /// The fleet host projects, by ID or number. All locations are read. Removing a project removes its members
    /// at once, and writing it the other way renames them. One that fails does not stop the others; one that
    /// hangs holds them up for 30 s at most.
    #[schemars(length(min = 1, max = 64), inner(length(max = 30)), extend("x-kubernetes-list-type" = "set"))]
    pub project_ids: Vec<String>,
    /// A key of type service_account, as JSON, in a Secret of this namespace. Only client_email, private_key
    /// and private_key_id are read; its URLs are ignored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credentials_secret_ref: Option<CredentialsSecretRef>,
    /// Keyless: a ten-minute token of a ServiceAccount in this namespace is exchanged at sts.googleapis.com.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub federation: Option<Federation>,
    /// Use the controller's own identity. Only in the controller's namespace, and with --gcp-workload-identity.
    /// Without impersonate, its token is renewed 4 minutes before its end, since the metadata server has no new
    /// one earlier.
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
    /// The workload identity pool's provider, as
    /// //iam.googleapis.com/projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/PROVIDER. The
    /// ServiceAccount's token has that audience with https: in front.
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
    /// Ready: the whole inventory was read and mirrored, whether or not each member is usable. Stalled is
    /// present while only a person can bring it back.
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
    doc = "A FleetMembership is one cluster that a FleetSync found. A usable one owns a Secret of the same name, with the key kubeconfig.",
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
    ///
    /// The membership and its Secret are named FLEETSYNC-CLUSTER-HASH, with dashes for all but letters and
    /// digits. The first part is cut to 24 characters, and the second so that the whole fits in 63. The 10 hex
    /// digits come from the FleetSync's name and the cluster's place in the inventory, so two clusters of one
    /// name never collide.
    pub name: String,
    /// The source's description of it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// Its labels as the source has them. The membership and its Secret get them in a form that Kubernetes
    /// accepts: a key or value that it would refuse is repaired, and gets a hash. Edits to either object are
    /// undone, but labels and annotations that you add stay.
    ///
    /// Labels under bindery.dev and kube-bind.io are never copied, since they could forge a fleet or a scope.
    /// Nor are those by which a GitOps tool would prune the member: app.kubernetes.io/instance,
    /// app.kubernetes.io/managed-by, and those under argocd.argoproj.io, toolkit.fluxcd.io and
    /// applyset.kubernetes.io.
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
    /// Ready: the cluster is usable, and its Secret holds a kubeconfig that Bindings accept. Whether it answers
    /// shows on the Bindings. The reason is Progressing until it is usable, Failed when it is being deleted or
    /// is gone, and ResourceNotFound while the inventory lacks it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// Since when the inventory has lacked it. It is removed once gracePeriod has passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing_since: Option<Time>,
}
