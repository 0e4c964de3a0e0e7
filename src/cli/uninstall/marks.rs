//! Finding and removing what the controller put on the consumer's objects.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use bindery_api::{
    Binding,
    markers::{BINDING, DEFINED_BY, PLACED_ON, PREFIX, PROBLEM},
};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::Value;

use crate::{
    binding::resources_of,
    cluster::{ListQuery, Session, discovery},
    decide::unmarking,
    object::{Kind, Meta, Object},
};

const AT_ONCE: usize = 16;
/// Against others who write the same object.
const ATTEMPTS: usize = 10;

/// The kinds that a Binding names, and those whose CRD bindery installed: their Binding may be gone.
pub async fn bound_kinds(session: &Session, bindings: &[Binding]) -> Result<Vec<Kind>> {
    let mut names: BTreeSet<_> = bindings.iter().flat_map(resources_of).collect();
    let recorded = bindings.iter().flat_map(|binding| &binding.status).flat_map(|status| &status.resources);
    names.extend(recorded.map(|resource| resource.name.clone()));
    let crds: Vec<Object> =
        session.list_all(&ListQuery::new(&Kind::of::<CustomResourceDefinition>(), "").metadata()).await?;
    let installed = crds.into_iter().filter(|crd| crd.metadata.annotation(DEFINED_BY).is_some());
    names.extend(installed.map(|crd| crd.metadata.name));

    let mut kinds = Vec::new();
    for name in names {
        kinds.extend(discovery::resource(session, &name).await?);
    }
    Ok(kinds)
}

/// Takes our finalizers and placement marks off every object of these kinds. Returns how many had any.
pub async fn strip(session: &Session, kinds: &[Kind]) -> Result<usize> {
    let mut count = 0;
    for kind in kinds {
        let mut listing = match session.list(&ListQuery::new(kind, "").metadata()).await {
            Err(error) if error.code() == Some(404) => continue,
            listing => listing?,
        };
        let mut marked = Vec::new();
        while let Some(Object { metadata, .. }) = listing.next::<Object>().await? {
            if removal(&metadata).is_some() {
                marked.push(metadata.slim());
            }
        }
        count += marked.len();
        let patches = stream::iter(marked).map(|meta| strip_one(session, kind, meta));
        patches.buffer_unordered(AT_ONCE).try_collect::<()>().await?;
    }
    Ok(count)
}

async fn strip_one(session: &Session, kind: &Kind, meta: Meta) -> Result<()> {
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

/// The markers on copies are not among these: they let a later install take the copies back.
fn removal(meta: &Meta) -> Option<Value> {
    let ours = |finalizer: &str| finalizer.starts_with(PREFIX);
    let marked = meta.finalizers.iter().any(|finalizer| ours(finalizer))
        || meta.label(PLACED_ON).is_some()
        || [BINDING, PROBLEM].into_iter().any(|name| meta.annotation(name).is_some());
    marked.then(|| unmarking(meta, ours))
}
