//! What a manifest's removal depends on: the manifests that stay, and those of the Bindings next door.

use std::{collections::HashMap, sync::Arc};

use bindery_api::{
    Binding,
    markers::Owner,
    status::{Flow, InventoryEntry, ProviderState, ProviderStatus},
};
use kube::ResourceExt;

use super::load::{Manifest, ManifestSet, read_all};
use crate::{
    cluster::{Kind, Problem},
    decide::removal::Evidence,
    engine::{Pass, Subject, Wanted},
    source::Neighbours,
};

/// The first manifest that the provider does not have as it is written.
pub fn first_unapplied(
    pass: &Pass,
    set: &ManifestSet,
    wanted: fn(&Kind, &Manifest) -> Wanted,
) -> Option<String> {
    let lanes = pass.link.lanes();
    let lanes: HashMap<_, _> = (lanes.iter().filter(|lane| lane.flow() == Flow::Manifest))
        .map(|lane| ((&lane.kind.group, &lane.kind.name), lane))
        .collect();
    set.all().find_map(|manifest| {
        let Some(lane) = lanes.get(&(&manifest.group, &manifest.kind)) else {
            // A rehearsal cannot deliver the CRD.
            let follows = pass.config.notebook.is_some() && set.defines(&manifest.group, &manifest.kind);
            return (!follows).then(|| format!("{} {}", manifest.kind, manifest.name));
        };
        let key = lane.key(manifest.place(&lane.kind));
        (!pass.link.has_applied(&key, &wanted(&lane.kind, manifest))).then(|| key.to_string())
    })
}

/// A manifest that may be this object, with a typo in its `apiVersion` or `kind`.
pub fn mistyped<'a>(pass: &Pass, set: &'a ManifestSet, kind: &Kind, name: &str) -> Option<&'a Manifest> {
    let lanes = pass.link.lanes();
    set.all().find(|manifest| {
        manifest.name == name
            && (manifest.group == kind.group || manifest.kind == kind.name)
            && !lanes
                .iter()
                .any(|lane| lane.flow() == Flow::Manifest && lane.kind.is(&manifest.group, &manifest.kind))
    })
}

/// Another Binding with this cluster, and its manifests if they can be read.
type Other = (Arc<Binding>, Option<Arc<ManifestSet>>);

/// Whether another Binding in this namespace has this manifest for this cluster, or may have. Its sources are
/// read, and not its status, which may not show an edit yet.
pub async fn claim_of_another(
    subject: Subject<'_>,
    neighbours: &dyn Neighbours,
) -> Result<Option<Evidence>, Problem> {
    let Subject { pass, lane, key, since, .. } = subject;
    let others = pass.reading("manifests of others", since, read_others(pass, neighbours)).await;
    let others = Result::as_ref(&others).map_err(Problem::clone)?;
    let mut sets = others.iter().filter_map(|(_, set)| set.as_ref());
    if sets.any(|set| !matches!(set.find(&lane.kind, &key.place), Ok(None))) {
        return Ok(Some(Evidence::WantedByAnother));
    }
    let has_place = |entry: &InventoryEntry| {
        (entry.flow, entry.resource()) == (Flow::Manifest, lane.kind.resource())
            && (!entry.namespaced || entry.namespaces.contains(&key.place.namespace))
    };
    let mut broken = others.iter().filter(|(_, set)| set.is_none()).map(|(other, _)| other);
    let near = broken.find(|other| other.status.iter().flat_map(|status| &status.inventory).any(has_place));
    Ok(near.map(|other| {
        Evidence::Premature(format!(
            "the manifests of Binding {}, which may want it, can be read",
            other.name_any()
        ))
    }))
}

async fn read_others(pass: &Pass, neighbours: &dyn Neighbours) -> Result<Vec<Other>, Problem> {
    let (config, mut others) = (&pass.config, Vec::new());
    for other in neighbours.in_namespace(&config.owner.namespace) {
        let owner = Owner { name: other.name_any(), ..config.owner.clone() };
        if owner == config.owner || !may_deliver_to(&other, &pass.provider_id) {
            continue;
        }
        match read_all(&config.home, &owner, &other.spec.mapping, &other.spec.manifests).await {
            Err(problem) if problem.may_pass() => return Err(problem),
            set => others.push((other, set.ok())),
        }
    }
    Ok(others)
}

/// A provider that has not been tried yet may turn out to be any cluster.
fn may_deliver_to(binding: &Binding, id: &str) -> bool {
    let may_be = |provider: &ProviderStatus| match &provider.cluster_id {
        Some(known) => known == id && provider.state != Some(ProviderState::Draining),
        None => provider.state.is_none(),
    };
    let observed = binding
        .status
        .as_ref()
        .filter(|status| Some(status.observed_generation) == binding.metadata.generation);
    binding.metadata.deletion_timestamp.is_none()
        && observed.is_none_or(|status| status.providers.iter().any(may_be))
}
