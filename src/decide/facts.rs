//! A copy, reduced to what the planner needs. No copy is written or deleted but by its [`Ownership`].

use std::sync::Arc;

use bindery_api::{
    binding::DeletionPolicy,
    markers::{self, CopyMarker},
};

use super::{
    health::Health,
    managers::Manager,
    stale::{stale_defaults, stays_headless},
    status::StatusDigest,
};
use crate::object::{Kind, Meta, Object, Problem, Version, tidy};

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
    pub ownership: Ownership,
    pub digest: Box<str>,
    /// The revision whose roll-out has created it.
    pub created_in: Option<Box<str>>,
    /// Our entry in its `managedFields`, as [`super::drift::survey`] gives it.
    pub fields: Arc<str>,
    pub others: FieldFacts,
    /// It is a Job that deletes itself when it is done.
    pub once: bool,
    pub takes_volumes: bool,
    pub deleting: bool,
    pub policy: Option<DeletionPolicy>,
    pub older_than_binding: bool,
    /// It has the label that a release leaves.
    pub was_released: bool,
    /// It was imported from a cluster that this provider has replaced.
    pub inherited: bool,
    pub status: StatusDigest,
    pub health: Health,
}

/// What a copy has besides our fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FieldFacts {
    /// Fields that an adoption takes over.
    pub deployed: bool,
    /// Fields of a manager that gives way when we drop one.
    pub shared: bool,
    /// Defaults that no longer fit the fields which they were derived from.
    pub stale: bool,
    pub stays_headless: bool,
}

impl FieldFacts {
    pub fn of(kind: &Kind, copy: &Object) -> Self {
        let meta = &copy.metadata;
        let mut managers = meta.managed_fields.iter().map(|entry| Manager::of(entry, meta));
        Self {
            deployed: meta.managed_fields.is_empty() || managers.clone().any(Manager::deploys),
            shared: managers.any(Manager::yields),
            stale: !stale_defaults(kind, copy).is_empty(),
            stays_headless: stays_headless(kind, copy),
        }
    }
}

/// Whose an object is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ownership {
    Ours,
    /// A copy of the same source that has no owner.
    Released,
    /// It is no copy of this source, and may be taken: it asks for that, or is a namespace that we created.
    Offered,
    Unmarked,
    /// A Binding of this consumer has it. That may be our own Binding.
    Rival {
        binding: Box<str>,
        same_source: bool,
    },
    /// Anything else, described.
    Foreign(Box<str>),
}

impl Ownership {
    /// Whether no setting is needed to write it.
    pub fn may_be_written(&self) -> bool {
        matches!(self, Self::Ours | Self::Released | Self::Offered)
    }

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
        let (same_source, consumer) = (marker.same_copy(expected), &marker.consumer);
        match label {
            Some(label) if label == owner_label && same_source => Self::Ours,
            None if same_source => Self::Released,
            _ if marker.copy != expected.copy => foreign("has only inherited the markers of a copy".into()),
            _ if marker.consumer != expected.consumer => foreign(format!("belongs to consumer {consumer}")),
            None => foreign(match &marker.provider {
                Some(provider) => format!("is a released import from cluster {provider}"),
                None => format!("is a released copy of {}", source()),
            }),
            Some(_) => Self::Rival { binding: tidy(&marker.binding, 320).into(), same_source },
        }
    }
}

impl Facts {
    pub fn is_ours(&self) -> bool {
        self.ownership == Ownership::Ours
    }

    /// Whether nothing that we apply or decide by differs from an earlier state.
    pub fn differs_only_in_status(&self, earlier: &Self) -> bool {
        (&self.version.uid, &self.ownership, &self.digest, &self.fields, self.deleting)
            == (&earlier.version.uid, &earlier.ownership, &earlier.digest, &earlier.fields, earlier.deleting)
            && self.others.stale == earlier.others.stale
    }
}
