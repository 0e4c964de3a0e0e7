//! A copy, reduced to what the planner needs. No copy is written or deleted but by its [`Tenure`].

use std::sync::Arc;

use bindery_api::{
    binding::DeletionPolicy,
    markers::{self, CopyMarker},
};

use super::{Health, Lane, drift, health_of, mirror::StatusDigest};
use crate::cluster::{Meta, Object, Problem, Version, tidy};

/// What is known of the place where a copy belongs.
#[derive(Clone, Debug, Default)]
pub enum Observation {
    #[default]
    Unread,
    /// Not read, and probably empty. It allows an atomic create, and nothing else.
    Presumed,
    /// It could not be read or written.
    Unknown(Problem),
    Absent,
    Present(Facts),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Facts {
    pub version: Version,
    pub tenure: Tenure,
    pub digest: Box<str>,
    /// Our entry in its `managedFields`.
    pub fields: Arc<str>,
    pub deleting: bool,
    pub policy: Option<DeletionPolicy>,
    pub status: StatusDigest,
    pub health: Health,
}

/// Whose an object is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tenure {
    Ours,
    /// A copy of the same source that has no owner.
    Released,
    Unmarked,
    /// A Binding of this consumer has it, for this source or another. That may be our own Binding.
    Rival(Box<str>),
    /// Anything else, described.
    Foreign(Box<str>),
}

impl Tenure {
    pub fn of(object: &Meta, owner_label: &str, expected: &CopyMarker) -> Self {
        let label = object.label(markers::OWNER);
        let annotation = object.annotation(markers::COPY);
        let Some(marker) = annotation.and_then(CopyMarker::parse) else {
            return match (label.filter(|label| *label != owner_label), annotation) {
                (None, None) => Self::Unmarked,
                _ => Self::Foreign("carries another owner's markers".into()),
            };
        };
        let foreign = |text: String| Self::Foreign(tidy(&text, 400).into());
        let source = || String::from(marker.source.clone());
        match label {
            Some(label) if label == owner_label && marker.same_copy(expected) => Self::Ours,
            None if marker.same_copy(expected) => Self::Released,
            _ if marker.copy != expected.copy => foreign("has only inherited the markers of a copy".into()),
            _ if marker.consumer != expected.consumer => {
                foreign(format!("belongs to consumer {}", marker.consumer))
            }
            None => foreign(format!("is a released copy of {}", source())),
            Some(_) => Self::Rival(tidy(&marker.binding, 320).into()),
        }
    }
}

impl Facts {
    pub fn of(copy: &Object, lane: &Lane, owner_label: &str, expected: &CopyMarker) -> Self {
        let meta = &copy.metadata;
        Self {
            version: meta.version(),
            tenure: Tenure::of(meta, owner_label, expected),
            digest: tidy(meta.annotation(markers::DIGEST).unwrap_or_default(), 64).into(),
            fields: match (meta.applied_fields(), meta.foreign_fields().next()) {
                (Some(ours), Some(_)) => lane.intern(&drift::clarify(ours, meta.foreign_fields())),
                (ours, _) => lane.intern(ours.unwrap_or_default()),
            },
            deleting: meta.deleting(),
            policy: meta.deletion_policy(),
            status: lane.status.map(|place| StatusDigest::of(copy, place)).unwrap_or_default(),
            health: health_of(&lane.kind, copy, lane.has_status, lane.ready_condition.as_deref()),
        }
    }

    /// Whether nothing that we apply or decide by differs from an earlier state.
    pub fn differs_only_in_status(&self, earlier: &Self) -> bool {
        (&self.version.uid, &self.tenure, &self.digest, &self.fields, self.deleting)
            == (&earlier.version.uid, &earlier.tenure, &earlier.digest, &earlier.fields, earlier.deleting)
    }
}
