//! The labels, annotations and finalizers that bindery leaves on both clusters.
//!
//! These are stored formats: every later release must read what is written here.

use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The field manager of every write.
pub const FIELD_MANAGER: &str = "bindery";
/// What the name of every marker starts with, but for [`CLUSTER_ID`] and [`SCOPE_PREFIX`].
pub const PREFIX: &str = "bindery.dev/";

/// Label on a copy: the first 32 hex digits of the SHA-256 of `<consumer ID>/<namespace>/<name>` of its
/// Binding.
pub const OWNER: &str = "bindery.dev/owner";
/// Annotation on a copy: JSON with `consumer`, `binding`, `source` and `copy`. The last two are
/// `<group>/<kind>/<namespace>/<name>`, with no UID or version, so they survive a restore. An import also has
/// `provider`, and a manifest `"manifest":true`. `binding` is for messages, and proves nothing. A copy is a
/// Binding's only if the owner label and all the other fields match, so children that inherit markers are no
/// copies.
pub const COPY: &str = "bindery.dev/copy";
/// Annotation on a copy, and on a fleet's membership and Secret: a digest of what was last applied.
pub const DIGEST: &str = "bindery.dev/digest";
/// Annotation on a claimed copy or a mirror: what picked it, as `name`, `selector:<digest>`, `reference:<digest>`
/// or `children:<the resources of its owners, with colons>`, with commas.
pub const CLAIMED_BY: &str = "bindery.dev/claimed-by";
/// Annotation on a mirrored child: its owner, as `<kind>/<name>`.
pub const OWNED_BY: &str = "bindery.dev/owned-by";
/// Label on a released copy: the owner label that it had.
pub const RELEASED_BY: &str = "bindery.dev/released-by";
/// Annotation on a copy that `Orphan` released, on the exports that it refers to, and on one that is being handed
/// over, with the value `"true"`.
pub const ORPHANED: &str = "bindery.dev/orphaned";
/// Label on a namespace that bindery created on a provider: the ID of the consumer.
pub const CREATED_FOR: &str = "bindery.dev/created-for";

/// Finalizer on a bound object, until its copy is gone.
pub const SYNC_FINALIZER: &str = "bindery.dev/sync";
/// Label on a bound object: the ID of its provider.
pub const PLACED_ON: &str = "bindery.dev/placed-on";
/// Annotation on a bound object and on a heartbeat Lease: `<consumer ID>/<namespace>/<name>` of its Binding.
pub const BINDING: &str = "bindery.dev/binding";
/// Annotation on a bound object in trouble: `<Reason>: <message>`.
pub const PROBLEM: &str = "bindery.dev/problem";

/// Annotation that users set. On a bound object it names a provider; on a kubeconfig Secret it declares an ID.
pub const CLUSTER_ID: &str = "provider.kube-bind.io/cluster-id";
/// Annotation that users set on a source or a copy: `Orphan`, or `Delete` on a volume, Namespace or CRD. Any other
/// word counts as `Orphan`.
pub const DELETION_POLICY: &str = "bindery.dev/deletion-policy";
/// Annotation that users set to `"true"` on a manifest, to have it re-created when an immutable field changes.
pub const FORCE: &str = "bindery.dev/force";
/// Annotation that users set to `"true"` on a local Secret or ConfigMap, to let an import take it over.
pub const ADOPT: &str = "bindery.dev/adopt";
/// Annotation that users set on a kubeconfig Secret: the ID of the cluster whose place the new one takes.
pub const REPLACES: &str = "bindery.dev/replaces";
/// Annotation on a kubeconfig Secret, with the value `"true"`: its token may request its successor.
pub const RENEW: &str = "bindery.dev/renew";
/// Label on the Secret that holds a renewed token: a digest of the name of the kubeconfig Secret.
pub const TOKEN_OF: &str = "bindery.dev/token-of";
/// Label on the Secret of the webhook's certificate, with the value `"true"`.
pub const WEBHOOK: &str = "bindery.dev/webhook";
/// Annotation that users change on a Binding or FleetSync, to start a sweep.
pub const REQUESTED_AT: &str = "bindery.dev/requested-at";
/// Annotation that users set on a Binding, to let a stage start: `<stage>@<revision>`, or several with commas.
/// If the revision is rolled out again, the value has to change; any text may follow a space.
pub const APPROVE: &str = "bindery.dev/approve";
/// Annotation that `bindery rollout` sets on a Binding: `skip:<stage>`, `retry` or `undo:<revision>`, and then
/// `@<revision> <time>`. Each value is acted on once.
pub const ROLLOUT: &str = "bindery.dev/rollout";
/// Annotation on a copy that a roll-out has created, and not adopted: the revision. A rollback deletes only
/// such copies.
pub const CREATED_IN: &str = "bindery.dev/created-in";

/// Annotation on a Binding: the Jobs with a TTL that have run on any cluster, as JSON in the form of
/// `status.formerJobs`. It is left out above 128 KiB.
pub const JOBS: &str = "bindery.dev/jobs";
/// Annotation on a Binding: `<time> <selector>` of a shard that selects it too, and leaves it to another.
pub const OTHER_SHARD: &str = "bindery.dev/other-shard";

/// Type and label of the Secrets that store a revision; the label's value is the revision. They are named
/// `bindery-<12 digits of the owner label>-<revision>-<n>`, and their keys `chunk`, joined, are gzip of JSON.
pub const REVISION: &str = "bindery.dev/revision";
/// Label on the Secrets that store a revision: the owner label of their Binding.
pub const REVISION_OF: &str = "bindery.dev/revision-of";
/// Annotation on a copy whose name is filled in: digests of that name as written and of its provider's labels, and
/// the provider's ID.
pub const RENDERED_FROM: &str = "bindery.dev/rendered-from";
/// Annotation on a copy that is no Secret, and has values from one, with the value `"true"`. It has `bindery
/// diff` mask them after the source has changed.
pub const CONFIDENTIAL: &str = "bindery.dev/confidential";

/// Finalizer on a Binding, until it has let go of everything.
pub const UNBIND_FINALIZER: &str = "bindery.dev/unbind";
/// Finalizer on a kubeconfig Secret that a Binding uses, and on its renewed token.
pub const SECRET_FINALIZER: &str = "bindery.dev/in-use";
/// Annotation on a CRD that bindery installed: `<namespace>/<name>` of the Binding that defines it.
pub const DEFINED_BY: &str = "bindery.dev/defined-by";
/// Label on the heartbeat Lease `bindery-<owner label>`, with the value `"true"`.
pub const HEARTBEAT: &str = "bindery.dev/heartbeat";
/// Label on the account and roles of `bindery export`: `<namespace>.<name>`.
pub const EXPORT: &str = "bindery.dev/export";
/// Annotation on the account of `bindery export`: JSON with what it was granted, for `bindery consumers`.
pub const TERMS: &str = "bindery.dev/terms";

/// Label on a fleet's memberships and Secrets: the name of the FleetSync, cut and hashed if it is over 63
/// characters.
pub const FLEET: &str = "bindery.dev/fleet";
/// Start of a label on a fleet's memberships and Secrets; the name of a Google scope follows.
pub const SCOPE_PREFIX: &str = "scope.bindery.dev/";

/// The first `digits` hex digits of the SHA-256 of `data`.
pub fn short_hash(data: impl AsRef<[u8]>, digits: usize) -> String {
    let mut hex = String::with_capacity(digits + 1);
    for byte in Sha256::digest(data).iter().take(digits.div_ceil(2)) {
        let _ = write!(hex, "{byte:02x}");
    }
    hex.truncate(digits);
    hex
}

/// `name` if it fits in `limit` bytes, else its start and a hash of the whole.
pub fn fit_name(name: &str, limit: usize) -> String {
    const DIGITS: usize = 10;
    if name.len() <= limit {
        return name.to_owned();
    }
    let start = &name[..name.floor_char_boundary(limit.saturating_sub(DIGITS + 1))];
    format!("{}-{}", start.trim_end_matches(['-', '.']), short_hash(name, DIGITS))
}

/// Who owns copies: a Binding, in one consumer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    /// The ID of the consumer.
    pub consumer: String,
    /// The namespace of the Binding.
    pub namespace: String,
    /// The name of the Binding.
    pub name: String,
}

impl Owner {
    /// The value of the [`OWNER`] label.
    pub fn label(&self) -> String {
        short_hash(self.to_string(), 32)
    }

    /// The name of its heartbeat Lease on a provider.
    pub fn lease_name(&self) -> String {
        format!("bindery-{}", self.label())
    }

    /// `<namespace>/<name>`.
    pub fn binding(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// Reads the value of the [`BINDING`] annotation.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.rsplitn(3, '/').map(str::to_owned);
        Some(Self { name: parts.next()?, namespace: parts.next()?, consumer: parts.next()? })
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.consumer, self.namespace, self.name)
    }
}

/// An object, whatever its UID and version. Stored as `<group>/<kind>/<namespace>/<name>`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Address {
    /// Empty for the core group.
    pub group: String,
    /// Such as `Secret`.
    pub kind: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    /// The name of the object.
    pub name: String,
}

impl From<Address> for String {
    fn from(Address { group, kind, namespace, name }: Address) -> Self {
        format!("{group}/{kind}/{namespace}/{name}")
    }
}

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parts: Vec<_> = text.split('/').map(str::to_owned).collect();
        let [group, kind, namespace, name] = parts.try_into().map_err(|_| "an address has four parts")?;
        Ok(Self { group, kind, namespace, name })
    }
}

/// The value of the [`COPY`] annotation, as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CopyMarker {
    /// The ID of the consumer.
    pub consumer: String,
    /// `<namespace>/<name>` of the Binding that last wrote the copy. It names a rival, and never proves ownership.
    pub binding: String,
    /// The ID of the provider that an imported copy came from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    /// Whether the source is a manifest. A bound or claimed object can have the same address.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub manifest: bool,
    /// What was copied. Two sources may map to one name.
    pub source: Address,
    /// The copy itself. Operators hand annotations down to their children, which are not copies.
    pub copy: Address,
}

impl CopyMarker {
    /// Reads the annotation.
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    /// Whether both stand for the same copy of the same source, whichever Binding wrote them.
    pub fn same_copy(&self, other: &Self) -> bool {
        (&self.consumer, &self.provider, self.manifest, &self.source, &self.copy)
            == (&other.consumer, &other.provider, other.manifest, &other.source, &other.copy)
    }
}

impl fmt::Display for CopyMarker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
