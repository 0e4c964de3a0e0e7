//! What a rollback may not do. Returning to a revision must destroy nothing that going forward has left.

use bindery_api::markers::CREATED_IN;

use crate::{
    decide::{rollout::Rollback, takes_volumes},
    link::Subject,
    object::{Holds, Kind, Object, Result, may_be_custom},
};

/// An older CRD could drop fields that objects have by now, an older Job has done its work, and no volume can shrink.
pub fn may_leave_alone(group: &str, kind: &str) -> bool {
    matches!((group, kind), ("apiextensions.k8s.io", "CustomResourceDefinition") | ("batch", "Job"))
        || Holds::of(group, kind) == Holds::Data
}

pub async fn leaves_alone(Subject { pass, synced, key, .. }: Subject<'_>) -> Result<bool> {
    let kind = &synced.kind;
    Ok(may_leave_alone(&kind.group, &kind.name)
        && (kind.name == "Job" || pass.provider.get_meta(kind, &key.place).await?.is_some()))
}

pub async fn may_delete(Subject { pass, synced, key, .. }: Subject<'_>, rollback: &Rollback) -> Result<bool> {
    let copy = pass.provider.get::<Object>(&synced.kind, &key.place).await?;
    Ok(copy.is_some_and(|copy| is_disposable(&synced.kind, &copy, &rollback.undone)))
}

fn is_disposable(kind: &Kind, copy: &Object, undone: &[String]) -> bool {
    let created_in = copy.metadata.annotation(CREATED_IN);
    kind.holds() == Holds::Itself
        && !may_be_custom(&kind.group)
        && !takes_volumes(&copy.body)
        && undone.iter().any(|revision| created_in == Some(revision))
}
