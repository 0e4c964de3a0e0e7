//! Finding and removing what the controller put on the consumer's objects.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use bindery_api::{
    Binding,
    markers::{BINDING, DEFINED_BY, PLACED_ON, PREFIX, PROBLEM},
};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::{
    binding::resources_of,
    cli::output,
    cluster::{ListQuery, Session, discovery},
    decide::unmarking,
    link::clear_status,
    object::{Crd, Kind, Meta, Object},
};

const AT_ONCE: usize = 16;
/// Against others who write the same object.
const ATTEMPTS: usize = 10;

/// The kinds that a Binding names, and those whose CRD bindery installed: their Binding may be gone.
pub async fn bound_kinds(session: &Session, bindings: &[Binding]) -> Result<Vec<Kind>> {
    let mut names: BTreeSet<_> = bindings.iter().flat_map(resources_of).collect();
    let recorded = bindings.iter().flat_map(|binding| &binding.status).flat_map(|status| &status.resources);
    names.extend(recorded.map(|resource| resource.name.clone()));
    let crds = ListQuery::of::<Crd>("");
    let installed = session.find(&crds, |crd| crd.annotation(DEFINED_BY).is_some()).await?;
    names.extend(installed.into_iter().map(|crd| crd.name));

    let mut kinds = Vec::new();
    for name in names {
        kinds.extend(discovery::resource(session, &name).await?);
    }
    Ok(kinds)
}

/// Nothing keeps the status of bound objects true any more.
pub async fn clear_statuses(session: &Session, kinds: &[Kind]) -> Result<()> {
    let has_ours = |meta: &Meta| meta.label(PLACED_ON).is_some() && meta.has_our_status() && !meta.deleting();
    for kind in kinds {
        let clear = async |meta: Meta| {
            if let Err(error) = clear_status(session, kind, &meta).await {
                output::warn(format!("{} {} keeps its last status: {error}", kind.resource(), meta.place()));
            }
        };
        let found = session.find(&ListQuery::new(kind, ""), has_ours).await;
        stream::iter(discovery::unless_gone(session, kind, found).await?)
            .for_each_concurrent(AT_ONCE, clear)
            .await;
    }
    Ok(())
}

/// The patch that takes some marks off an object, if it has any.
type Removal = fn(&Meta) -> Option<Value>;

/// Takes marks off every object of these kinds. Returns how many had any.
pub async fn strip(session: &Session, kinds: &[Kind], removal: Removal) -> Result<usize> {
    let mut count = 0;
    for kind in kinds {
        let marked = match session.find(&ListQuery::new(kind, ""), |meta| removal(meta).is_some()).await {
            Err(error) if error.code() == Some(404) => continue,
            marked => marked?,
        };
        count += marked.len();
        let patches = stream::iter(marked).map(|meta| strip_one(session, kind, meta, removal));
        patches.buffer_unordered(AT_ONCE).try_collect::<()>().await?;
    }
    Ok(count)
}

async fn strip_one(session: &Session, kind: &Kind, meta: Meta, removal: Removal) -> Result<()> {
    let place = meta.place();
    let mut current = Some(meta);
    for _ in 0..ATTEMPTS {
        let Some(patch) = current.as_ref().and_then(removal) else { return Ok(()) };
        match session.patch::<Object>(kind, &place, "", &patch).await {
            Err(error) if error.is_conflict() => current = session.get_meta(kind, &place).await?,
            Err(error) if !error.says_absent(&place.name) => return Err(error.into()),
            _ => return Ok(()),
        }
    }
    bail!("something keeps changing {} {place}; stop it, and uninstall again", kind.resource())
}

pub fn finalizers(meta: &Meta) -> Option<Value> {
    let others: Vec<_> = meta.finalizers.iter().filter(|finalizer| !finalizer.starts_with(PREFIX)).collect();
    (others.len() < meta.finalizers.len()).then(|| meta.version().patch(json!({ "finalizers": others })))
}

/// Finalizers and placement marks. The markers on copies stay: they let a later install take the copies back.
pub fn all(meta: &Meta) -> Option<Value> {
    let ours = |finalizer: &str| finalizer.starts_with(PREFIX);
    let marked = meta.finalizers.iter().any(|finalizer| ours(finalizer))
        || meta.label(PLACED_ON).is_some()
        || [BINDING, PROBLEM].into_iter().any(|name| meta.annotation(name).is_some());
    marked.then(|| unmarking(meta, ours))
}
