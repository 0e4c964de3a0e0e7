//! The spec of a Binding. The doc comments here are what `kubectl explain` prints.

use educe::Educe;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    checks::{HealthCheck, IgnoreFields},
    claim::{ClaimReference, ClaimedResource, Direction, PermissionClaim},
    manifests::{LocalRef, ManifestSource, SourceKind, SourceRef, Values},
    mapping::Mapping,
    resource::{Admission, BoundResource, Mirror, ObjectReference, SchemaPolicy},
    rollout::{LAST_STAGE, OnFailure, PREFLIGHT, Rollout, Stage},
};
use crate::{
    BindingStatus, Period,
    status::{InventoryEntry, ProviderStatus},
};

mod checks;
mod claim;
mod manifests;
mod mapping;
mod resource;
mod rollout;

/// Which APIs to use from which providers, and what to deliver to them.
#[derive(CustomResource, Clone, Debug, Educe, PartialEq, Serialize, Deserialize, JsonSchema)]
#[educe(Default)]
#[kube(
    group = "bindery.dev",
    version = "v1alpha1",
    kind = "Binding",
    namespaced,
    shortname = "bind",
    category = "bindery",
    status = "BindingStatus",
    derive = "PartialEq",
    doc = "A Binding makes APIs of other clusters usable in this one, and delivers manifests to those clusters.",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Providers","type":"string","jsonPath":".status.summary.providers"}"#,
    printcolumn = r#"{"name":"Objects","type":"string","jsonPath":".status.summary.objects"}"#,
    printcolumn = r#"{"name":"Rollout","type":"string","jsonPath":".status.rollout.summary"}"#,
    printcolumn = r#"{"name":"Status","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "[has(self.kubeconfigSecretRef), has(self.providers), has(self.providerSelector)].filter(set, set).size() == 1",
        "message": "set exactly one of kubeconfigSecretRef, providers and providerSelector",
    },
    {
        "rule": "self.mapping == oldSelf.mapping",
        "message": "mapping is immutable, since copies cannot move: create another Binding",
    },
]))]
#[non_exhaustive]
pub struct BindingSpec {
    /// The one provider: a Secret in this namespace that holds its kubeconfig. The provider is named after the
    /// Secret.
    ///
    /// Set exactly one of kubeconfigSecretRef, providers and providerSelector. Changing from one to another
    /// loses nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubeconfig_secret_ref: Option<KubeconfigSecretRef>,

    /// Several providers, by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 512))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub providers: Vec<Provider>,

    /// Every Secret in this namespace with these labels is a provider, named after the Secret.
    ///
    /// Such a provider has no pinned ID: if its Secret leads to another cluster, that is a new provider, and
    /// objects placed on the old one report UnknownProvider. Imported Secrets are never selected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::selector::schema")]
    pub provider_selector: Option<LabelSelector>,

    /// Name or ID of the provider for objects that name none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_provider: Option<String>,

    /// The providers' CRDs to bind.
    ///
    /// CRDs in Kubernetes' built-in groups and in bindery.dev cannot be bound. Do not run the resource's
    /// operator in this cluster too, since both would act on the objects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub resources: Vec<BoundResource>,

    /// Also bind every CRD on a provider that has these labels, up to 256. When a CRD stops matching, its
    /// placed objects are still served, and no new ones are taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::selector::schema")]
    pub resource_selector: Option<LabelSelector>,

    /// The namespaces that are covered. Unset: this one. Empty: all. It needs serviceAccountName, or a Binding
    /// in the controller's namespace; otherwise the Binding reports AccessDenied, and covers none.
    ///
    /// When a namespace stops matching, its placed objects are still served, and no new ones are taken. Copies
    /// that claims by names or selector made for it stay, without updates, while it has objects on their
    /// provider. After the last object they are unbound, by the next sweep at the latest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::selector::schema")]
    pub namespace_selector: Option<LabelSelector>,

    /// Where copies go on a provider. Immutable.
    ///
    /// A namespace over 63 characters, or a name over 253, is cut and gets a hash. A namespaced copy keeps its
    /// name. If two objects map to one place, the first has it and the other reports Conflict. Names inside a
    /// spec are rewritten only if resources lists them under references.
    #[serde(default)]
    pub mapping: Mapping,

    /// A webhook dry-runs each new or changed spec of a bound object on its provider, and kubectl prints the
    /// provider's warnings. With Warn, a refusal is a warning too: the object is stored, and reports Rejected.
    /// With Deny it is an error; do not use that if the provider refuses objects whose Secrets have yet to go
    /// up. With Off, or false as YAML reads it, the provider is not asked.
    ///
    /// If the provider or bindery is slow or down, the object is admitted within 2 s. It is also admitted
    /// unchecked if its provider is not decided yet, lacks its namespace, or has somebody else's object of that
    /// name. Deletes, writes to /scale, changes to metadata alone and bindery's own writes are never sent.
    #[serde(default)]
    #[serde(deserialize_with = "Admission::read")]
    #[schemars(schema_with = "Admission::schema")]
    pub admission: Admission,

    /// Show the providers' Events on bound and mirrored objects. A restart repeats none, and this cluster's own
    /// TTL removes them.
    ///
    /// This needs list and watch on Events in the provider's namespace. For cluster-scoped objects that is the
    /// namespace default, which bindery export does not grant. Without the right, all else works. Messages are
    /// cut to one line of 900 bytes. Each provider may send 300 Events at once and then 5 a second; the rest
    /// are dropped.
    #[serde(default = "yes")]
    #[educe(Default = true)]
    pub events: bool,

    /// Secrets and ConfigMaps that cross with the objects. A provider cannot add any claim.
    ///
    /// A copy keeps its name, in the mapped namespace. Of its content, only data, binaryData, type and
    /// immutable cross. An immutable copy is re-created when its source is. An export goes up before the object
    /// that refers to it. A source that does not exist is no error, and crosses when it appears. Sources get no
    /// finalizer.
    ///
    /// Copies by names or selector stay as they are, and are not counted, while the Binding's account cannot
    /// list their namespace, or namespaceSelector reports AccessDenied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub permission_claims: Vec<PermissionClaim>,

    /// The ConfigMaps, Secrets and Flux sources in this namespace that hold manifests for every provider.
    ///
    /// If one source is missing, unreadable or without any object, nothing new is applied or pruned. All
    /// sources together may unpack to 32 MiB and 20,000 objects. One document may have about 250,000 lines and
    /// 110 levels, and the anchors of one file may copy 48 MiB.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub manifests: Vec<ManifestSource>,

    /// What sources with substitute can refer to. Every entry that matches a provider applies, and later ones
    /// win.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub values: Vec<Values>,

    /// Bindings in this namespace that must have applied their newest sources on a cluster, and be healthy
    /// there, before that cluster gets a new revision of the manifests. One that lacks the cluster, or has no
    /// manifests, must be Ready.
    ///
    /// Meanwhile this Binding reports DependencyNotReady, as it does for a cycle, and repairs drift against the
    /// revision that the cluster has. If both Bindings are deleted, this one's objects go first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub depends_on: Vec<LocalRef>,

    /// Deliver each new revision of the manifests in stages. Unset: to every provider at once.
    ///
    /// Only the manifests, substitute and values are staged. Any other edit takes effect everywhere at once,
    /// and so does removing rollout.
    ///
    /// Until its turn, a provider keeps its revision, with drift repaired. One that joins gets the new revision
    /// if its stage has passed, else the last completed one, and takes no turn in a soak that has begun. One
    /// that leaves stops nothing. One that is waiting never moves into a stage that has passed. If its labels
    /// change its values, it is rendered again at once, at the revision that it has.
    ///
    /// A newer revision starts at the first stage, and no soak or approval carries over. After a restart, the
    /// roll-out goes on from status.rollout, timers included. A Binding that is restored without status starts
    /// at the first stage, with no revision to return to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,

    /// What ready means for a resource, in place of the built-in rules: either a condition, or CEL expressions.
    ///
    /// An expression may have 1,024 bytes, and all of a Binding's 32 KiB. It may take 10,000 iterations and 0.5
    /// s; after an overrun, it rests for a minute. It may use CEL's standard functions and macros, with matches
    /// at most 4 times, and none of Kubernetes' extensions. One that does not compile, gives no boolean or
    /// passes a limit makes Ready false with InvalidExpression, even without wait. Objects go on being synced.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["resource"]))]
    pub health_checks: Vec<HealthCheck>,

    /// Fields of copies that something else manages, such as the replicas of an autoscaler. They are sent when
    /// a copy is created. After that their live value stays, also through edits of the source.
    ///
    /// If a resource here or in healthChecks matches no object, the message of Ready says so.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub ignore_fields: Vec<IgnoreFields>,

    /// Be Ready only while every copy is healthy. Waiting has no deadline, and delays no later change.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wait: bool,

    /// What to do about an unmarked object that stands where a copy belongs on a provider. Fail reports a
    /// Conflict, and Adopt takes the object over. Another owner's object is never taken, and imports are not
    /// affected.
    #[serde(default)]
    pub conflict_policy: ConflictPolicy,

    /// Protect deletes a copy only when its source is removed. Delete also deletes copies at unbind, pruned
    /// volumes, and strays that are younger than the Binding. Orphan never deletes a bound copy.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,

    /// How often everything is compared, less up to 10% of jitter. Changes do not wait for it.
    #[serde(default = "default_interval")]
    #[educe(Default = default_interval())]
    pub interval: Period,

    /// The deadline of each request.
    #[serde(default = "default_timeout")]
    #[educe(Default = default_timeout())]
    pub timeout: Period,

    /// Pause. Deleted objects wait too, but a deleted Binding still unbinds, and tokens still renew. The time
    /// counts for no soak and no deadline.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspend: bool,

    /// The ServiceAccount in this namespace to act as, in this cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub service_account_name: Option<String>,

    /// Keep a Lease on each provider that names this cluster and Binding, for bindery consumers. It is renewed
    /// every poll window, counts as silent after three windows, and goes at unbind. Keep it out of a namespace
    /// where an operator elects its leader.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heartbeat: Option<Heartbeat>,
}

pub(crate) const OBJECT_NAME: &str = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$";

fn yes() -> bool {
    true
}

fn default_interval() -> Period {
    "10m".into()
}

fn default_timeout() -> Period {
    "30s".into()
}

impl Binding {
    /// Whether it has a `deletionTimestamp`.
    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Its status, if that is about its present spec.
    pub fn observed(&self) -> Option<&BindingStatus> {
        self.status.as_ref().filter(|status| Some(status.observed_generation) == self.metadata.generation)
    }

    /// `status.inventory`.
    pub fn inventory(&self) -> &[InventoryEntry] {
        self.status.as_ref().map_or(&[], |status| &status.inventory)
    }

    /// `status.providers`.
    pub fn providers(&self) -> &[ProviderStatus] {
        self.status.as_ref().map_or(&[], |status| &status.providers)
    }
}

impl BindingSpec {
    /// The entries of `resources` whose objects go up.
    pub fn bound(&self) -> impl Iterator<Item = &BoundResource> {
        self.resources.iter().filter(|resource| resource.mirror.is_none())
    }

    /// Which objects of a resource come down, if it is mirrored.
    pub fn mirror(&self, resource: &str) -> Option<&Mirror> {
        self.resources.iter().find(|it| it.name == resource)?.mirror.as_ref()
    }

    /// The providers that the spec names, in either form. A lone one is named after its Secret.
    pub fn named_providers(&self) -> Vec<Provider> {
        let lone = self.kubeconfig_secret_ref.iter().map(|secret| Provider {
            name: secret.name.clone(),
            kubeconfig_secret_ref: secret.clone(),
            cluster_id: None,
        });
        lone.chain(self.providers.iter().cloned()).collect()
    }
}

/// A kubeconfig in a Secret of the Binding's namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct KubeconfigSecretRef {
    /// The name of the Secret.
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub name: String,
    /// Default: kubeconfig, value, value.yaml or config, else the only key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Default: the current context, else the only one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
}

/// One of several providers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Provider {
    /// What objects and status call it. Renaming it changes nothing else.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// Its kubeconfig.
    pub kubeconfig_secret_ref: KubeconfigSecretRef,
    /// The UID of its kube-system namespace. It is verified, and stands in where that cannot be read.
    #[serde(default, rename = "clusterID", skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = r"^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$"))]
    pub cluster_id: Option<String>,
}

/// What to do about an unmarked object that stands where a copy belongs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConflictPolicy {
    /// Report a conflict.
    #[default]
    Fail,
    /// Take it over. Another owner's object is never taken.
    Adopt,
}

/// What becomes of copies at unbind, and of strays.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)] //
#[derive(strum::Display, strum::EnumString)]
pub enum DeletionPolicy {
    /// Delete a copy only when its source is removed.
    #[default]
    Protect,
    /// Also delete copies at unbind, pruned volumes, and strays that are younger than the Binding.
    Delete,
    /// Never delete a bound copy.
    Orphan,
}

/// Where the Lease that names this Binding is kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Heartbeat {
    /// An existing namespace on each provider.
    #[schemars(length(max = 63), regex(pattern = OBJECT_NAME))]
    pub namespace: String,
}
