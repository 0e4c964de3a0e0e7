//! The status of a Binding. It stays small however many objects there are.

mod packing;
mod rollout;

use std::collections::{BTreeMap, BTreeSet};

use educe::Educe;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::rollout::{
    HistoryEntry, ProviderProgress, ProviderStep, RolloutPhase, RolloutResult, RolloutStatus, StageStatus,
};
use crate::{ConditionType, binding::KubeconfigSecretRef};

/// What the controller last saw, and what it must remember.
#[derive(Clone, Debug, Educe, PartialEq, Serialize, Deserialize, JsonSchema)]
#[educe(Default)]
#[serde(rename_all = "camelCase", remote = "Self")]
#[schemars(rename = "BindingStatus", extend("default" = { "observedGeneration": -1 }))]
#[non_exhaustive]
pub struct BindingStatus {
    /// The generation of the spec that this status is about.
    #[serde(default = "unobserved")]
    #[educe(Default = unobserved())]
    pub observed_generation: i64,
    /// Ready, and the conditions that it is made of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The value of the annotation bindery.dev/requested-at, once its sweep has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_handled_reconcile_at: Option<String>,
    /// The ID of this cluster, as the markers on copies have it.
    #[serde(default, rename = "consumerID", skip_serializing_if = "Option::is_none")]
    pub consumer_id: Option<String>,
    /// The account that the controller acts as if the spec names none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_service_account: Option<String>,
    /// The selector of the shard that serves it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub shard: String,
    /// The value of the annotation bindery.dev/other-shard, once the shard that serves it has seen that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub other_shard: Option<String>,
    /// The providers, with those that have left the spec and still hold copies.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub providers: Vec<ProviderStatus>,
    /// Former providers, up to 100, on which Orphan has left copies that it could not reach.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub orphaned_on: BTreeSet<String>,
    /// The Jobs with a TTL that have run on clusters which are not providers now.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_jobs: Vec<FormerJobs>,

    /// A digest of the newest manifests, with their substitute and values.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// What Flux calls the artifacts in that revision.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub source_revisions: Vec<SourceRevision>,
    /// A digest of the sources as they were read for that revision. It tells other Bindings whether this status is behind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sources_digest: Option<String>,
    /// The progress of spec.rollout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Box<RolloutStatus>>,
    /// The bound resources.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<ResourceStatus>,
    /// Counts of bound, claimed and delivered objects. One that goes to several providers counts once for each.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub objects: Option<ObjectCounts>,
    /// The columns of kubectl get.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<Summary>,
    /// The first 20 problems, in a stable order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<ObjectProblem>,
    /// The first 20 copies that are up to date and not ready, in a stable order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unhealthy: Vec<ObjectProblem>,

    /// The first 20 objects that this Binding claims and another claim has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clashes: Vec<Clash>,
    /// The types that may have copies. Each is recorded before its first write, so that none is lost.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inventory: Vec<InventoryEntry>,
    /// The parts of the inventory that each provider has allowed, and so may have copies in. Unset: all of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowed: Option<Vec<Allowed>>,
    /// In a status with very many namespaces, each of them once. The Rust type puts them back in their places.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    /// Since when something has been waiting to be pruned or unbound.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pending_since: Option<Time>,
}

pub(crate) fn unobserved() -> i64 {
    -1
}

impl BindingStatus {
    /// The condition of this type, if it is present.
    pub fn condition(&self, wanted: ConditionType) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == <&str>::from(wanted))
    }
}

/// One provider.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ProviderStatus {
    /// Its name in the spec, or the name of its Secret.
    pub name: String,
    /// Its ID, pinned at first contact.
    #[serde(default, rename = "clusterID", skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<String>,
    /// Its kubeconfig.
    pub kubeconfig_secret_ref: KubeconfigSecretRef,
    /// Connected, Failing or Draining. Unset before the first attempt has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<ProviderState>,
    /// Why it fails.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Why it fails, and what to do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// When the token or certificate that is in use expires, if it says so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credentials_expire: Option<Time>,
    /// The last revision that was fully applied there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// How the objects of that revision fare.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub health: Option<RevisionHealth>,
    /// A later revision that it has been given, and does not have in full.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempted_revision: Option<String>,
    /// Whether providerSelector found it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub selected: bool,
    /// The clusters that it has replaced. Their objects are re-created on it.
    #[serde(default, rename = "formerIDs", skip_serializing_if = "Vec::is_empty")]
    pub former_ids: Vec<String>,
    /// An orphaned object was let go without reaching its copy. No stray here is deleted until none is left.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unreached_orphans: bool,
    /// The digest of each Job with a TTL that was created there, by namespace/name. :failed follows if it has failed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub jobs: BTreeMap<String, String>,
}

/// How the manifests of one revision fare on one provider. The worst of their objects counts.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display,
)]
pub enum RevisionHealth {
    /// Every object is ready.
    Healthy,
    /// One is not ready yet.
    Progressing,
    /// One has failed.
    Failed,
    /// The provider cannot be seen, or no longer has exactly that revision.
    Unknown,
}

/// The revision of one Flux source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SourceRevision {
    /// As kind/name.
    pub source: String,
    /// Such as a branch and a commit.
    pub revision: String,
}

/// Clusters on which the same Jobs have run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FormerJobs {
    /// Their IDs.
    #[serde(rename = "clusterIDs")]
    pub cluster_ids: BTreeSet<String>,

    /// As in providers.
    pub jobs: BTreeMap<String, String>,
}

/// How a provider fares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
pub enum ProviderState {
    /// It answers.
    Connected,
    /// It cannot be used.
    Failing,
    /// It has left the spec. It serves the objects that are placed on it, and takes no new ones.
    Draining,
}

/// One bound resource.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ResourceStatus {
    /// The name of the CRD.
    pub name: String,
    /// The names of the providers that offered it when they were last reached.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub providers: Vec<String>,
    /// The names of the providers that could not be asked yet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unasked: Vec<String>,
}

/// Counts of objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ObjectCounts {
    /// All that should have a copy.
    pub total: i64,
    /// Those whose copy is up to date.
    pub synced: i64,
    /// Those whose copy is up to date and ready.
    pub healthy: i64,
}

/// The columns of kubectl get.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    /// Connected providers out of all, such as 2/3.
    pub providers: String,
    /// Synced objects out of all.
    pub objects: String,
}

/// An object, or a whole resource, in trouble.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct ObjectProblem {
    /// As plural.group.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub resource: String,
    /// The namespace of the object.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// The name of the object.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The name of its provider.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub provider: String,
    /// A reason, as in conditions.
    pub reason: String,
    /// What is wrong, and what to do.
    pub message: String,
}

/// An object that this Binding claims and another claim has.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Clash {
    /// The Binding that has it, as namespace/name. It is this one when two of its providers clash.
    pub binding: String,
    /// The object.
    pub object: String,
}

/// Why copies of a type exist.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)] //
#[derive(Serialize, Deserialize, JsonSchema)]
pub enum Flow {
    /// Manifests, delivered to every provider.
    #[default]
    Manifest,
    /// Bound objects, each copied to one provider.
    Bound,
    /// Claimed objects that go to providers.
    Export,
    /// Claimed objects that come from providers.
    Import,
    /// Objects of providers that come down, read-only.
    Mirror,
}

/// A type that may have copies.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct InventoryEntry {
    /// Manifest, Bound, Export, Import or Mirror.
    pub flow: Flow,
    /// The API group.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    /// The version that was last used.
    pub version: String,
    /// The kind.
    pub kind: String,
    /// The name of the resource.
    pub plural: String,
    /// Whether its objects have a namespace.
    pub namespaced: bool,
    /// The namespaces in this cluster that were covered; for manifests, those on the providers.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub namespaces: BTreeSet<String>,
    /// More namespaces, as indexes into status.namespaces, such as 0-4,7.
    #[serde(default, rename = "namespaceIndexes", skip_serializing_if = "String::is_empty")]
    pub namespace_indexes: String,
    /// Whether resourceSelector bound it. It then stays bound when its labels change.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub selected: bool,
}

impl InventoryEntry {
    /// `<plural>.<group>`, or the plural alone in the core group.
    pub fn resource(&self) -> String {
        if self.group.is_empty() { self.plural.clone() } else { format!("{}.{}", self.plural, self.group) }
    }

    /// Whether both are about the same copies, whatever the version.
    pub fn same_type(&self, other: &Self) -> bool {
        (self.flow, &self.group, &self.kind) == (other.flow, &other.group, &other.kind)
    }
}

/// Providers that have allowed the same places.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Allowed {
    /// Their IDs.
    #[serde(rename = "clusterIDs")]
    pub cluster_ids: BTreeSet<String>,
    /// What they have allowed.
    pub places: Vec<AllowedPlaces>,
}

/// Types that were allowed in the same namespaces.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct AllowedPlaces {
    /// Entries of the inventory, as flow/plural.group.
    pub types: BTreeSet<String>,
    /// As in the inventory. The empty name stands for the whole cluster.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub namespaces: BTreeSet<String>,
    /// More namespaces, as indexes into status.namespaces, such as 0-4,7.
    #[serde(default, rename = "namespaceIndexes", skip_serializing_if = "String::is_empty")]
    pub namespace_indexes: String,
}
