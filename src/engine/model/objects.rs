//! The simulated objects, and how they look to the engine.

use bindery_api::{
    binding::DeletionPolicy,
    markers::{self, CopyMarker},
    status::Flow,
};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde_json::{Map, Value, json};

use crate::{
    cluster::{Kind, Meta, Object, Place, Version},
    engine::{
        Key, LaneId, StatusPlace,
        facts::{Facts, Tenure},
        health_of,
        mirror::StatusDigest,
    },
};

const OUR_LABEL: &str = "ours";

pub fn kind() -> Kind {
    Kind {
        group: "example.com".into(),
        version: "v1".into(),
        name: "Database".into(),
        plural: "databases".into(),
        namespaced: true,
    }
}

/// What the operator reports. The size shows which spec it has really seen.
pub fn status(generation: i64, size: u64) -> Value {
    json!({ "observedGeneration": generation, "size": size })
}

/// The version of an object that has just been created. Its first write gives it a `resource_version`.
pub fn incarnation(uid: u64) -> Version {
    Version { uid: uid.to_string().into(), resource_version: "".into() }
}

/// Where one source and its copy belong.
#[derive(Debug)]
pub struct Site {
    pub key: Key,
    marker: CopyMarker,
}

impl Site {
    pub fn new(name: &str) -> Self {
        let (kind, place) = (kind(), Place::new("team", name));
        let marker = CopyMarker {
            manifest: false,
            consumer: "home".into(),
            binding: "team/databases".into(),
            provider: None,
            source: kind.address(&place),
            copy: kind.address(&Place::new("tenant", name)),
        };
        Self { key: Key { lane: LaneId::new(Flow::Bound, &kind), place }, marker }
    }
}

/// A bound object in the consumer.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub version: Version,
    pub generation: i64,
    pub size: u64,
    pub orphan: bool,
    /// It has our finalizer.
    pub marked: bool,
    pub deleting: bool,
    pub problem: Option<String>,
    pub status: Option<Value>,
}

impl Source {
    pub fn object(&self) -> Object {
        let mut object =
            object(&self.version, self.generation, self.deleting, self.size, self.status.as_ref());
        let meta = &mut object.metadata;
        if self.marked {
            meta.finalizers.push(markers::SYNC_FINALIZER.into());
        }
        if self.orphan {
            meta.annotations.insert(markers::DELETION_POLICY.into(), "Orphan".into());
        }
        if let Some(problem) = &self.problem {
            meta.annotations.insert(markers::PROBLEM.into(), problem.clone());
        }
        object
    }
}

/// Whose an object on the provider really is. The engine sees only the markers that follow from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Holder {
    #[default]
    Us,
    Released,
    Nobody,
    OtherBinding,
    OtherConsumer,
    ReleasedByOtherConsumer,
    /// Our Binding's copy of another source that maps to the same name.
    OtherSource,
    /// It has inherited the markers of a copy of ours.
    Child,
}

impl Holder {
    fn marks(self, mut marker: CopyMarker) -> (Option<&'static str>, Option<CopyMarker>) {
        match self {
            Self::Us | Self::Released | Self::Nobody => {}
            Self::OtherBinding => marker.binding = "team/other".into(),
            Self::OtherConsumer | Self::ReleasedByOtherConsumer => marker.consumer = "elsewhere".into(),
            Self::OtherSource => marker.source.namespace = "other-team".into(),
            Self::Child => marker.copy.name = "parent".into(),
        }
        let label = match self {
            Self::Us | Self::OtherSource | Self::Child => Some(OUR_LABEL),
            Self::OtherBinding | Self::OtherConsumer => Some("theirs"),
            Self::Released | Self::ReleasedByOtherConsumer | Self::Nobody => None,
        };
        (label, (self != Self::Nobody).then_some(marker))
    }
}

/// An object on the provider, where a copy belongs.
#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts about an object")]
pub struct Remote {
    pub version: Version,
    pub generation: i64,
    pub size: u64,
    pub holder: Holder,
    pub digest: String,
    /// Someone else has the field `size`.
    pub drifted: bool,
    /// The annotation `Orphan` came with the source.
    pub orphan: bool,
    /// Someone on the provider has set that annotation.
    pub pinned: bool,
    /// It has its operator's finalizer.
    pub held: bool,
    pub deleting: bool,
    pub status: Option<Value>,
}

impl Remote {
    pub fn is_kept(&self) -> bool {
        self.orphan || self.pinned
    }

    pub fn object(&self) -> Object {
        object(&self.version, self.generation, self.deleting, self.size, self.status.as_ref())
    }

    pub fn facts(&self, site: &Site) -> Facts {
        let mut object = self.object();
        let (label, marker) = self.holder.marks(site.marker.clone());
        if let Some(label) = label {
            object.metadata.labels.insert(markers::OWNER.into(), label.into());
        }
        if let Some(marker) = marker {
            object.metadata.annotations.insert(markers::COPY.into(), marker.to_string());
        }
        let fields = if self.drifted {
            r#"{"f:metadata":{"f:annotations":{}}}"#
        } else {
            r#"{"f:metadata":{"f:annotations":{}},"f:spec":{"f:size":{}}}"#
        };
        Facts {
            version: self.version.clone(),
            tenure: Tenure::of(&object.metadata, OUR_LABEL, &site.marker),
            digest: self.digest.as_str().into(),
            fields: fields.into(),
            deleting: self.deleting,
            policy: self.is_kept().then_some(DeletionPolicy::Orphan),
            older_than_binding: false,
            was_released: false,
            inherited: false,
            status: StatusDigest::of(&object, StatusPlace::Subresource),
            health: health_of(&kind(), &object, true, None),
        }
    }
}

fn object(version: &Version, generation: i64, deleting: bool, size: u64, status: Option<&Value>) -> Object {
    let metadata = Meta {
        uid: version.uid.to_string(),
        resource_version: version.resource_version.to_string(),
        generation: Some(generation),
        deletion_timestamp: deleting.then_some(Time(Timestamp::UNIX_EPOCH)),
        ..Meta::default()
    };
    let mut body = Map::new();
    body.insert("spec".into(), json!({ "size": size }));
    if let Some(status) = status {
        body.insert("status".into(), status.clone());
    }
    Object { metadata, body }
}
