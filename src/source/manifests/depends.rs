//! `dependsOn`: what a new revision waits for on one cluster.

use std::{collections::BTreeSet, sync::Arc};

use bindery_api::{Binding, ConditionType, binding::BindingSpec, status::RevisionHealth};
use kube::ResourceExt;

use super::inputs::sources_digest;
use crate::{
    link::Config,
    object::{Result, problem},
};

pub async fn check(
    config: &Config,
    cluster: &str,
    spec: &BindingSpec,
    bindings: &[Arc<Binding>],
) -> Result<()> {
    let owner = &config.owner;
    if let Some(cycle) = cycle(&owner.name, bindings) {
        return Err(problem!(
            DependencyNotReady,
            "dependsOn has a cycle: {}; remove one of those entries",
            cycle.join(" → ")
        ));
    }
    for name in spec.depends_on.iter().map(|dependency| &dependency.name) {
        let waits = |why: &str| {
            problem!(DependencyNotReady, "the new revision waits for Binding {name}, which {why}")
        };
        let other =
            bindings.iter().find(|other| other.name_any() == *name).ok_or_else(|| waits("does not exist"))?;
        obstacle(other, cluster).map_or(Ok(()), |why| Err(waits(why)))?;
        if !other.spec.manifests.is_empty() {
            // One commit often changes both, and its status may still be about the last.
            let digest = sources_digest(&config.home, &owner.namespace, &other.spec).await;
            if digest.ok() != other.observed().and_then(|status| status.sources_digest.clone()) {
                return Err(waits("has not applied its newest sources"));
            }
        }
    }
    Ok(())
}

fn obstacle(other: &Binding, cluster: &str) -> Option<&'static str> {
    let Some(status) = other.observed().filter(|_| !other.is_deleting()) else {
        return Some(if other.is_deleting() { "is being deleted" } else { "has not been reconciled" });
    };
    let there = status.providers.iter().find(|provider| provider.cluster_id.as_deref() == Some(cluster));
    match there.filter(|_| !other.spec.manifests.is_empty()) {
        None => status
            .condition(ConditionType::Ready)
            .is_none_or(|ready| ready.status != "True")
            .then_some("is not Ready"),
        Some(there) if there.revision.is_none() || there.revision != status.revision => {
            Some("is not applied on this cluster")
        }
        Some(there) => {
            (there.health != Some(RevisionHealth::Healthy)).then_some("is not healthy on this cluster")
        }
    }
}

/// The names along a way from a Binding back to itself.
pub fn cycle(start: &str, bindings: &[Arc<Binding>]) -> Option<Vec<String>> {
    let (mut ways, mut seen) = (vec![vec![start.to_owned()]], BTreeSet::new());
    while let Some(way) = ways.pop() {
        let last = bindings.iter().find(|binding| binding.metadata.name.as_ref() == way.last());
        for next in last.iter().flat_map(|binding| &binding.spec.depends_on) {
            let longer = [&way[..], std::slice::from_ref(&next.name)].concat();
            if next.name == start {
                return Some(longer);
            }
            ways.extend(seen.insert(&next.name).then_some(longer));
        }
    }
    None
}

/// A Binding that depends on this one and is being deleted too, and so goes first.
pub fn departing_dependent(name: &str, bindings: &[Arc<Binding>]) -> Option<String> {
    let depends =
        |other: &&Arc<Binding>| other.is_deleting() && other.spec.depends_on.iter().any(|it| it.name == name);
    bindings.iter().find(depends).filter(|_| cycle(name, bindings).is_none()).map(|other| other.name_any())
}
