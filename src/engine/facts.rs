//! A copy, reduced to what the planner needs. No copy is written or deleted but by its [`Tenure`].

use std::sync::Arc;

use bindery_api::{
    binding::DeletionPolicy,
    markers::{self, CopyMarker},
    status::Flow,
};

use super::{Health, Lane, Pass, drift, health_of, mirror::StatusDigest};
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
#[expect(clippy::struct_excessive_bools, reason = "independent facts about a copy")]
pub struct Facts {
    pub version: Version,
    pub tenure: Tenure,
    pub digest: Box<str>,
    /// Our entry in its `managedFields`.
    pub fields: Arc<str>,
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

/// Whose an object is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tenure {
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
            None => foreign(match &marker.provider {
                Some(provider) => format!("is a released import from cluster {provider}"),
                None => format!("is a released copy of {}", source()),
            }),
            Some(_) => Self::Rival {
                binding: tidy(&marker.binding, 320).into(),
                same_source: marker.same_copy(expected),
            },
        }
    }
}

impl Facts {
    pub fn of(copy: &Object, pass: &Pass, lane: &Lane, expected: &CopyMarker) -> Self {
        let (meta, config) = (&copy.metadata, &pass.config);
        let imported = lane.flow() == Flow::Import;
        let former = imported.then(|| pass.replaced_origin(meta)).flatten();
        let inherited = former.map(|id| CopyMarker { provider: Some(id.to_owned()), ..expected.clone() });
        let tenure = match Tenure::of(meta, &config.label, inherited.as_ref().unwrap_or(expected)) {
            Tenure::Unmarked | Tenure::Foreign(_)
                if imported && meta.annotation(markers::ADOPT) == Some("true") =>
            {
                Tenure::Offered
            }
            Tenure::Unmarked
                if lane.kind.is("", "Namespace")
                    && meta.label(markers::CREATED_FOR) == Some(&config.owner.consumer) =>
            {
                Tenure::Offered
            }
            tenure => tenure,
        };
        let created = meta.creation_timestamp.as_ref().map(|created| created.0);
        Self {
            version: meta.version(),
            tenure,
            older_than_binding: created < config.binding.as_ref().and_then(|binding| binding.created),
            was_released: meta.label(markers::RELEASED_BY).is_some(),
            inherited: inherited.is_some(),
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
