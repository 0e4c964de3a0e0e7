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
    /// The one provider: a Secret in this namespace that holds its kubeconfig.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubeconfig_secret_ref: Option<KubeconfigSecretRef>,

    /// Several providers, by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 512))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub providers: Vec<Provider>,

    /// Every Secret in this namespace with these labels is a provider, named after the Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::selector::schema")]
    pub provider_selector: Option<LabelSelector>,

    /// Name or ID of the provider for objects that name none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_provider: Option<String>,

    /// The providers' CRDs to bind.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub resources: Vec<BoundResource>,

    /// Also bind every CRD on a provider that has these labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::selector::schema")]
    pub resource_selector: Option<LabelSelector>,

    /// The namespaces that are covered. Unset: this one. Empty: all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::selector::schema")]
    pub namespace_selector: Option<LabelSelector>,

    /// Where copies go on a provider. Immutable.
    #[serde(default)]
    pub mapping: Mapping,

    /// What becomes of a write to a bound object that its provider would refuse: Warn, Deny or Off.
    #[serde(default)]
    pub admission: Admission,

    /// Show the providers' Events on bound and mirrored objects.
    #[serde(default = "yes")]
    #[educe(Default = true)]
    pub events: bool,

    /// Secrets and ConfigMaps that cross with the objects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub permission_claims: Vec<PermissionClaim>,

    /// The ConfigMaps, Secrets and Flux sources in this namespace that hold manifests for every provider.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub manifests: Vec<ManifestSource>,

    /// What sources with substitute can refer to. Every entry that matches a provider applies, and later ones win.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub values: Vec<Values>,

    /// Bindings in this namespace that must be healthy on a cluster before that gets a new revision of the manifests.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub depends_on: Vec<LocalRef>,

    /// Deliver each new revision of the manifests in stages. Unset: to every provider at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,

    /// What ready means, for resources that have no condition Ready.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["resource"]))]
    pub health_checks: Vec<HealthCheck>,

    /// Fields of copies that something else manages, such as the replicas of an autoscaler.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub ignore_fields: Vec<IgnoreFields>,

    /// Be Ready only once every copy is healthy.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wait: bool,

    /// What to do about an unmarked object that stands where a copy belongs: Fail or Adopt.
    #[serde(default)]
    pub conflict_policy: ConflictPolicy,

    /// What becomes of copies at unbind, and of strays: Protect, Delete or Orphan.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,

    /// How often everything is compared. Changes do not wait for it.
    #[serde(default = "default_interval")]
    #[educe(Default = default_interval())]
    pub interval: Period,

    /// The deadline of each request.
    #[serde(default = "default_timeout")]
    #[educe(Default = default_timeout())]
    pub timeout: Period,

    /// Pause. A suspended Binding still unbinds when it is deleted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspend: bool,

    /// The ServiceAccount in this namespace to act as, in this cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub service_account_name: Option<String>,

    /// Keep a Lease on each provider that names this cluster and Binding.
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
    /// A namespace on each provider.
    #[schemars(length(max = 63), regex(pattern = OBJECT_NAME))]
    pub namespace: String,
}
