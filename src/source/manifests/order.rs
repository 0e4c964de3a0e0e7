//! What a manifest waits for, besides its turn in a sweep.

use bindery_api::status::Flow;

use super::{
    Kind, Pass,
    set::{Manifest, ManifestSet},
};
use crate::{
    decide::{Health, Key, Verdict, order::deletion_rank},
    link::Entry,
    object::{Body, Crd, Place},
};

/// A kind that a webhook or the like must not get in front of, since it only waits for its CRD to be served.
pub fn awaited_kind<'a>(pass: &Pass, set: &'a ManifestSet) -> Option<&'a str> {
    let types = pass.link.types();
    let is_served =
        |group, name| types.iter().any(|it| it.id.flow == Flow::Manifest && it.kind.is(group, name));
    let crds = types.iter().find(|it| it.id.flow == Flow::Manifest && it.kind == Kind::of::<Crd>())?;
    set.definitions().find_map(|(name, (group, kind, versions))| {
        let key = crds.id.key(Place::global(name));
        let is_coming =
            |entry: &Entry| matches!(entry.verdict, Verdict::Synced(Health::Ready | Health::Progressing(_)));
        let awaited =
            !is_served(group, kind) && set.of_kind(group, kind).any(|it| versions.contains(&it.version));
        (awaited && pass.link.entry(&key, is_coming)?).then_some(&**kind)
    })
}

/// A workload that does not exist yet, beside the Service of a webhook. The webhook might keep out its own server.
pub fn missing_server<'a>(pass: &Pass, set: &'a ManifestSet, configuration: &Body) -> Option<&'a Manifest> {
    let (webhooks, types) = (configuration.get("webhooks")?.as_array()?, pass.link.types());
    let is_near = |workload: &Manifest| {
        webhooks.iter().any(|it| it["clientConfig"]["service"]["namespace"] == workload.namespace)
    };
    let exists = |workload: &Manifest| {
        let synced =
            types.iter().find(|it| it.id.flow == Flow::Manifest && it.kind.is("apps", &workload.kind));
        synced.and_then(|it| {
            pass.link.entry(&it.id.key(workload.place(&it.kind)), |entry| entry.copy.is_some())
        }) == Some(true)
    };
    set.all().find(|it| it.group == "apps" && is_near(it) && !exists(it))
}

/// A copy that has to be gone before one of this kind is deleted, as an operator has to outlive its objects.
pub fn earlier_removal(pass: &Pass, kind: &Kind) -> Option<Key> {
    let mut earlier = pass.link.types();
    earlier.retain(|synced| {
        synced.id.flow == Flow::Manifest && deletion_rank(&synced.kind) < deletion_rank(kind)
    });
    earlier.sort_by_key(|synced| deletion_rank(&synced.kind));
    pass.link.read(|state| earlier.iter().find_map(|synced| state.ledger.first_removal(&synced.id)).cloned())
}
