//! The one decision about a copy that is no longer wanted, or has to make way for a new one.
//!
//! Under the default policy, a copy is deleted only because somebody removed its source. Only [`decide`] can
//! make the [`Deletion`] that a delete request takes.

#[cfg(test)]
mod tests;

use bindery_api::binding::DeletionPolicy::{self, Delete, Orphan};
use serde_json::{Value, json};

use crate::object::{Holds, Meta};

/// Why a copy is to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Its bound object was deleted, or the namespace of its source.
    Deleted,
    /// Its claimed source was deleted or lost its label, or nothing refers to it any more under unchanged claims.
    Unclaimed,
    /// It has left the manifests.
    Pruned,
    /// The Binding is deleted, or what brought the copy has left the spec or stopped matching a selector.
    Unbound,
    /// Its bound object vanished without our finalizer. With `unbinding`, nobody will be left to report it.
    Stray { unbinding: bool },
    /// The server refuses to update it, and its source allows a new one in its place.
    Replaced,
    /// It was released earlier, and a person asks for its deletion: by name, or with all the others.
    Requested { named: bool },
}

/// One copy that is known to be ours, and why it is to go.
#[derive(Clone, Copy, Debug)]
pub struct Case<'a> {
    pub cause: Cause,
    pub policy: DeletionPolicy,
    /// The annotation `bindery.dev/deletion-policy`, of the source and of the copy.
    pub annotations: [Option<DeletionPolicy>; 2],
    pub holds: Holds,
    /// Such a copy may belong to an object that a restore has not brought back yet.
    pub older_than_binding: bool,
    pub uid: &'a str,
    pub resource_version: &'a str,
}

/// What live reads have shown, after the cause was seen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// Nothing speaks against it.
    Clear,
    /// The Binding has changed since the cause was found.
    Outdated,
    /// It is too early. The text says what has to happen first.
    Premature(String),
    /// The copy is still wanted, or another of ours refers to it.
    InUse,
    /// A released copy refers to it.
    UsedByReleased,
    /// Another Binding is waiting to deliver the same object to the same cluster.
    WantedByAnother,
    /// Its manifest is still there, and gives another name since the provider's labels have changed.
    Relabelled,
    /// Nobody has asked for its loss. A rollback finds that it was there before or may hold data, for instance.
    Irreplaceable,
    /// The source is missing, but nobody may have meant that: its CRD was deleted, for instance.
    Unexplained,
    /// A new object would not help, or the refusal is not the source's doing. The text says which.
    NoRemedy(&'static str),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Removal {
    /// Ask again, with evidence.
    Verify,
    Delete(Deletion),
    /// It loses its owner, and stays. An `orphaned` one was kept on purpose.
    Release {
        orphaned: bool,
    },
    /// It stays ours, and is reported as a stray.
    Report,
    /// It stays ours, for this reason.
    Keep(&'static str),
    /// It stays ours until this has happened.
    Wait(String),
}

/// Leave to delete one state of one copy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deletion {
    uid: Box<str>,
    resource_version: Box<str>,
}

impl Deletion {
    /// What makes the server refuse the delete if the copy has changed.
    pub fn preconditions(&self) -> Value {
        json!({ "uid": self.uid, "resourceVersion": self.resource_version })
    }
}

pub fn decide(case: &Case<'_>, evidence: Option<&Evidence>) -> Removal {
    let kept = case.kept_by_policy();
    // A manifest that is only on its way from one source to another is not even released.
    if let Some(removal) = kept.clone().filter(|_| case.cause != Cause::Pruned) {
        return removal;
    }
    match evidence {
        None => Removal::Verify,
        Some(Evidence::Outdated) => Removal::Wait("the Binding's newest spec is in effect".into()),
        Some(Evidence::Premature(until)) => Removal::Wait(until.clone()),
        Some(Evidence::InUse) => Removal::Keep("it is in use"),
        Some(Evidence::NoRemedy(why)) => Removal::Keep(why),
        Some(Evidence::UsedByReleased) => Removal::Release { orphaned: true },
        Some(Evidence::Relabelled | Evidence::Irreplaceable) => case.release(),
        Some(Evidence::Unexplained) => case.stray(),
        Some(Evidence::WantedByAnother) if matches!(case.cause, Cause::Pruned | Cause::Unbound) => {
            // It is no leftover, however long the other Binding takes.
            Removal::Release { orphaned: true }
        }
        Some(Evidence::WantedByAnother | Evidence::Clear) => kept.unwrap_or_else(|| {
            Removal::Delete(Deletion { uid: case.uid.into(), resource_version: case.resource_version.into() })
        }),
    }
}

impl<'a> Case<'a> {
    /// For an object that has just been read, and holds only itself.
    pub fn of(object: &'a Meta, cause: Cause, policy: DeletionPolicy) -> Self {
        let (Meta { uid, resource_version, .. }, annotations) = (object, [None, object.deletion_policy()]);
        let holds = Holds::Itself;
        Self { cause, policy, annotations, holds, older_than_binding: false, uid, resource_version }
    }

    /// What the policy and the annotations make of the copy, unless they let it be deleted.
    fn kept_by_policy(&self) -> Option<Removal> {
        let orphaned = self.annotations.contains(&Some(Orphan));
        let expendable = self.annotations.contains(&Some(Delete));
        let guarded = !expendable
            && match self.holds {
                Holds::Itself => false,
                Holds::Data => self.policy != Delete || self.cause == Cause::Replaced,
                Holds::OtherObjects => true,
            };
        match self.cause {
            Cause::Requested { named } => (!named && (orphaned || self.holds != Holds::Itself))
                .then_some(Removal::Keep("it is deleted only if it is named")),
            Cause::Replaced if orphaned => {
                Some(Removal::Keep("it is annotated bindery.dev/deletion-policy: Orphan"))
            }
            Cause::Replaced => guarded.then_some(Removal::Keep(
                "all that it holds would be lost; to allow that, annotate it bindery.dev/deletion-policy: Delete",
            )),
            _ if orphaned || guarded => Some(self.release()),
            Cause::Deleted => (self.policy == Orphan).then(|| self.release()),
            Cause::Unclaimed | Cause::Pruned => None,
            Cause::Unbound => (self.policy != Delete).then(|| self.release()),
            Cause::Stray { .. } => (self.policy != Delete || self.older_than_binding).then(|| self.stray()),
        }
    }

    fn release(&self) -> Removal {
        Removal::Release { orphaned: self.policy == Orphan || self.annotations.contains(&Some(Orphan)) }
    }

    fn stray(&self) -> Removal {
        match self.cause {
            Cause::Unbound | Cause::Stray { unbinding: true } => self.release(),
            _ => Removal::Report,
        }
    }
}
