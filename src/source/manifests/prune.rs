//! What a manifest's removal depends on: the manifests that stay, and those of the Bindings next door.

use std::{collections::HashMap, sync::Arc};

use bindery_api::{
    Binding,
    markers::Owner,
    status::{Flow, ProviderState, ProviderStatus},
};
use kube::ResourceExt;

use super::load::{Manifest, ManifestSet, read_all};
use crate::{
    cluster::{Kind, Problem},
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

/// Whether another Binding in this namespace has this manifest for this cluster. Its sources are read, and not
/// its status, which may not show an edit yet.
pub async fn is_wanted_by_another(
    subject: Subject<'_>,
    neighbours: &dyn Neighbours,
) -> Result<bool, Problem> {
    let Subject { pass, lane, key, since, .. } = subject;
    let sets = pass.reading("manifests of others", since, read_others(pass, neighbours)).await;
    let sets = Result::as_ref(&sets).map_err(Problem::clone)?;
    Ok(sets.iter().any(|set| !matches!(set.find(&lane.kind, &key.place), Ok(None))))
}

async fn read_others(pass: &Pass, neighbours: &dyn Neighbours) -> Result<Vec<Arc<ManifestSet>>, Problem> {
    let (config, mut sets) = (&pass.config, Vec::new());
    for other in neighbours.in_namespace(&config.owner.namespace) {
        let owner = Owner { name: other.name_any(), ..config.owner.clone() };
        if owner == config.owner || !may_deliver_to(&other, &pass.provider_id) {
            continue;
        }
        match read_all(&config.home, &owner, &other.spec.mapping, &other.spec.manifests).await {
            Ok(set) => sets.push(set),
            Err(problem) if problem.may_pass() => return Err(problem),
            // A Binding whose sources are broken waits for nothing of ours.
            Err(_) => {}
        }
    }
    Ok(sets)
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
