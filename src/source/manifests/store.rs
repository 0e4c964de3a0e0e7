//! Revisions that may be needed again, as gzip of their JSON in Secrets that the Binding owns.

use std::{
    collections::BTreeSet,
    io::{Read, Write},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use bindery_api::{
    Binding,
    binding::BindingSpec,
    markers::{Owner, REVISION, REVISION_OF},
};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use k8s_openapi::api::core::v1::Secret;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{
    inputs::aside,
    parse::MAX_BYTES,
    revision::{Content, Revision},
};
use crate::{
    cluster::{ListQuery, Session},
    object::{Kind, Place, Result},
};

/// A Secret holds 1 MiB.
const CHUNK: usize = 900 << 10;
const KEY: &str = "chunk";
/// The objects as JSON, with their quotes escaped and their origins.
const LARGEST: usize = 5 * MAX_BYTES;

/// Flux deletes an artifact soon after the next one, and a provider that waits has to keep what it has.
pub fn is_needed(spec: &BindingSpec) -> bool {
    spec.rollout.is_some()
        || !spec.depends_on.is_empty()
        || spec.manifests.iter().any(|source| source.source_ref.is_some())
}

fn place(owner: &Owner, revision: &str, index: usize) -> Place {
    Place::new(&owner.namespace, format!("bindery-{}-{revision}-{index}", &owner.label()[..12]))
}

pub fn gzip(bytes: &[u8], level: Compression) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), level);
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap_or_default()
}

/// `None` if it is missing or has been altered.
pub async fn read(home: &Session, owner: &Owner, revision: &str) -> Result<Option<Content>> {
    let mut packed = Vec::new();
    // The last chunk is the first that is not full.
    for index in 0..MAX_BYTES * 2 / CHUNK {
        let secret = home.read::<Secret>(&place(owner, revision, index)).await?;
        let Some(chunk) = secret.and_then(|secret| secret.data?.remove(KEY)) else { return Ok(None) };
        packed.extend(&chunk.0);
        if chunk.0.len() < CHUNK {
            break;
        }
    }
    let revision = revision.to_owned();
    aside(move || {
        let mut json = Vec::new();
        let read = GzDecoder::new(&packed[..]).take(LARGEST as u64).read_to_end(&mut json).ok();
        let content = read.and_then(|_| serde_json::from_slice::<Content>(&json).ok());
        Ok(content.filter(|content| content.revision() == revision))
    })
    .await
}

/// Stores a revision, and deletes those that are not `needed`.
pub async fn write(
    home: &Session,
    owner: &Owner,
    uid: &str,
    revision: &Revision,
    needed: &BTreeSet<String>,
) -> Result<()> {
    let json = serde_json::to_vec(&revision.content).unwrap_or_default();
    let packed = aside(move || Ok(gzip(&json, Compression::default()))).await?;
    let (kind, binding) = (Kind::of::<Secret>(), Kind::of::<Binding>());
    let last = (packed.len() % CHUNK == 0).then_some(&[][..]);
    for (index, chunk) in packed.chunks(CHUNK).chain(last).enumerate() {
        let place = place(owner, &revision.id, index);
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": REVISION,
            "metadata": {
                "name": place.name,
                "labels": { REVISION: revision.id, REVISION_OF: owner.label() },
                "ownerReferences": [{ "apiVersion": binding.api_version(), "kind": binding.name, "name": owner.name, "uid": uid }],
            },
            "data": { KEY: STANDARD.encode(chunk) },
        });
        home.apply::<IgnoredAny>(&kind, &place, &secret).await?;
    }
    let stored = ListQuery::new(&kind, &owner.namespace).labelled(format!("{REVISION_OF}={}", owner.label()));
    let is_spent = |id: &str| id != revision.id && !needed.contains(id);
    for spent in home.find(&stored, |secret| secret.label(REVISION).is_some_and(is_spent)).await? {
        home.delete_own(&kind, &spent.place(), Some(&spent.version())).await?;
    }
    Ok(())
}
