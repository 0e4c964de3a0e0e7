use std::{collections::BTreeMap, fmt, time::Duration};

use bindery_api::{
    binding::DeletionPolicy,
    markers::{self, CopyMarker, FIELD_MANAGER},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, MapAccess, Visitor},
};
use serde_json::{Map, Value, json, value::RawValue};

use super::{kind::Place, since};

/// The top-level fields of an object, or any other JSON object.
pub type Body = Map<String, Value>;

/// Any object. A metadata-only reply has no more in its body than `apiVersion` and `kind`.
#[derive(Clone, Debug, Default)]
pub struct Object {
    pub metadata: Meta,
    pub body: Body,
}

/// By hand, since `#[serde(flatten)]` builds every body twice.
impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ObjectVisitor)
    }
}

struct ObjectVisitor;

impl<'de> Visitor<'de> for ObjectVisitor {
    type Value = Object;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object with metadata")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Object, A::Error> {
        let (mut metadata, mut body) = (None, Map::new());
        while let Some(name) = fields.next_key::<String>()? {
            if name == "metadata" {
                metadata = Some(fields.next_value()?);
            } else {
                body.insert(name, fields.next_value()?);
            }
        }
        Ok(Object { metadata: metadata.ok_or_else(|| de::Error::missing_field("metadata"))?, body })
    }
}

/// The metadata that bindery reads.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Meta {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: Option<i64>,
    pub creation_timestamp: Option<Time>,
    pub deletion_timestamp: Option<Time>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub owner_references: Vec<OwnerReference>,
    pub managed_fields: Vec<ManagedFields>,
}

/// Metadata that has to wait, as text. Parsed, its maps alone take more than a kilobyte.
pub struct PackedMeta(Box<[u8]>);

impl PackedMeta {
    pub fn of(meta: &Meta) -> Option<Self> {
        // A copy, since shrinking the buffer in place would leave a hole behind each one.
        serde_json::to_vec(meta).ok().map(|text| Self(text.as_slice().into()))
    }

    pub fn unpack(&self) -> Option<Meta> {
        serde_json::from_slice(&self.0).ok()
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ManagedFields {
    pub manager: String,
    pub operation: String,
    pub subresource: String,
    fields_v1: Option<Box<RawValue>>,
}

impl ManagedFields {
    /// As JSON text.
    pub fn fields(&self) -> &str {
        self.fields_v1.as_deref().map_or("{}", RawValue::get)
    }

    pub fn has_status(&self) -> bool {
        self.subresource == "status" || self.fields().contains("\"f:status\"")
    }
}

/// One state of one object: what a write is conditional on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Version {
    pub uid: Box<str>,
    pub resource_version: Box<str>,
}

impl Version {
    /// No object has this resourceVersion, so an apply that names it creates, or fails.
    pub const ONLY_IF_ABSENT: &str = "1";

    /// Whether `other` is this state of the object or an earlier one.
    pub fn includes(&self, other: &Self) -> bool {
        let number = |version: &Self| version.resource_version.parse::<u128>().ok();
        self == other
            || self.uid == other.uid && number(self).zip(number(other)).is_some_and(|(new, old)| new >= old)
    }

    /// A merge patch of `metadata` that fails on any other state.
    pub fn patch(&self, mut metadata: Value) -> Value {
        if let Some(fields) = metadata.as_object_mut() {
            fields.insert("uid".into(), json!(self.uid));
            fields.insert("resourceVersion".into(), json!(self.resource_version));
            // The server then keeps those that it has stored, and is spared decoding them from the result.
            fields.insert("managedFields".into(), Value::Null);
        }
        json!({ "metadata": metadata })
    }
}

/// Whether a label or annotation is of kapp or Rancher, which keep the whole object in one, secret values and all.
pub fn may_embed_object(name: &str) -> bool {
    ["kapp.k14s.io/", "objectset.rio.cattle.io/"].iter().any(|prefix| name.starts_with(prefix))
}

/// What a value of `bindery.dev/deletion-policy` means. Whoever writes `orphan`, `Retain` or `Protect` wants the copy kept.
pub fn annotated_policy(value: &str) -> Option<DeletionPolicy> {
    match value {
        "" => None,
        "Delete" => Some(DeletionPolicy::Delete),
        _ => Some(DeletionPolicy::Orphan),
    }
}

impl Meta {
    pub fn place(&self) -> Place {
        Place::new(&self.namespace, &self.name)
    }

    pub fn version(&self) -> Version {
        Version { uid: self.uid.as_str().into(), resource_version: self.resource_version.as_str().into() }
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.get(name).map(String::as_str)
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.get(name).map(String::as_str)
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == name)
    }

    pub fn deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn deletion_policy(&self) -> Option<DeletionPolicy> {
        annotated_policy(self.annotation(markers::DELETION_POLICY)?)
    }

    pub fn age(&self) -> Duration {
        self.creation_timestamp.as_ref().map_or(Duration::MAX, |created| since(created.0))
    }

    pub fn copy_marker(&self) -> Option<CopyMarker> {
        CopyMarker::parse(self.annotation(markers::COPY)?)
    }

    /// Whether it has the marker of something that a claim has imported, if only handed down from such.
    pub fn came_from_provider(&self) -> bool {
        self.copy_marker().is_some_and(|marker| marker.provider.is_some())
    }

    /// Whether it is itself an import or a mirror, and has not just been handed the marker of one.
    pub fn is_from_provider(&self) -> bool {
        self.copy_marker()
            .is_some_and(|marker| marker.provider.is_some() && self.place() == (&marker.copy).into())
    }

    /// Whether it is a Secret that the controller keeps for itself.
    pub fn is_internal(&self) -> bool {
        [markers::REVISION_OF, markers::TOKEN_OF, markers::WEBHOOK]
            .iter()
            .any(|label| self.label(label).is_some())
    }

    /// The fields that we applied and nobody has taken since, as JSON text.
    pub fn applied_fields(&self) -> Option<&str> {
        let ours = |entry: &&ManagedFields| {
            entry.manager == FIELD_MANAGER && entry.operation == "Apply" && entry.subresource.is_empty()
        };
        self.managed_fields.iter().find(ours)?.fields_v1.as_deref().map(RawValue::get)
    }

    /// The fields that others have set, outside of status.
    pub fn foreign_fields(&self) -> impl Iterator<Item = &str> {
        let is_theirs =
            |entry: &&ManagedFields| entry.manager != FIELD_MANAGER && entry.subresource != "status";
        let theirs = self.managed_fields.iter().filter(is_theirs);
        theirs.filter_map(|entry| entry.fields_v1.as_deref().map(RawValue::get))
    }

    /// Whether it has a status that we brought down.
    pub fn has_our_status(&self) -> bool {
        self.managed_fields.iter().any(|entry| entry.manager == FIELD_MANAGER && entry.has_status())
    }

    /// Only what may wait in a queue. Other annotations can hold a whole body, a Secret's data too.
    pub fn slim(mut self) -> Self {
        self.annotations.retain(|name, _| name.starts_with(markers::PREFIX) || name == markers::CLUSTER_ID);
        if self.annotations.is_empty() {
            self.annotations = BTreeMap::new();
        }
        self.managed_fields = if self.has_our_status() {
            vec![ManagedFields {
                manager: FIELD_MANAGER.into(),
                subresource: "status".into(),
                ..ManagedFields::default()
            }]
        } else {
            Vec::new()
        };
        self
    }
}

/// As much of typed metadata as a conditional write needs.
impl From<&ObjectMeta> for Meta {
    fn from(typed: &ObjectMeta) -> Self {
        Self {
            namespace: typed.namespace.clone().unwrap_or_default(),
            name: typed.name.clone().unwrap_or_default(),
            uid: typed.uid.clone().unwrap_or_default(),
            resource_version: typed.resource_version.clone().unwrap_or_default(),
            finalizers: typed.finalizers.clone().unwrap_or_default(),
            ..Self::default()
        }
    }
}

impl Object {
    pub fn status(&self) -> Option<&Value> {
        self.body.get("status").filter(|status| !status.is_null())
    }

    /// The body, with the metadata that people write.
    pub fn to_map(&self) -> Body {
        let Meta { namespace, name, labels, annotations, finalizers, .. } = &self.metadata;
        let mut map = self.body.clone();
        let mut metadata =
            json!({ "name": name, "namespace": namespace, "labels": labels, "annotations": annotations });
        if !finalizers.is_empty() {
            metadata["finalizers"] = json!(finalizers);
        }
        map.insert("metadata".into(), metadata);
        map
    }
}
