//! Claims that want one object. Whoever loses it says so in its status, and that is how the winner hears,
//! in whatever shard it runs.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bindery_api::{
    Binding,
    binding::{ClaimedResource, Direction},
    status::Clash,
};

use super::coverage::Covered;
use crate::{
    binding::{Context, registry::place_of},
    link::{LISTED, Report},
    object::Kind,
};

/// The objects that this Binding's links have found in other hands.
pub fn lost(reports: &[Report]) -> Vec<Clash> {
    let all = reports.iter().flat_map(|report| &report.counts.clashes);
    let all: BTreeSet<_> =
        all.map(|(key, binding)| Clash { binding: binding.clone(), object: key.to_string() }).collect();
    all.into_iter().take(LISTED).collect()
}

/// The clashes that others have lost to this Binding, and those that `names` make certain.
pub fn involving(
    context: &Context,
    binding: &Binding,
    covered: &Covered,
    providers: &[Option<String>],
) -> BTreeSet<Clash> {
    let own_name = place_of(binding).to_string();
    let neighbours: Vec<Arc<Binding>> = context.registry.neighbours(binding);
    let mut clashes = BTreeSet::new();
    for other in &neighbours {
        let lost_to_us =
            other.status.iter().flat_map(|status| &status.clashes).filter(|clash| clash.binding == own_name);
        clashes.extend(
            lost_to_us
                .map(|clash| Clash { binding: place_of(other).to_string(), object: clash.object.clone() }),
        );
    }
    let others =
        neighbours.iter().map(|other| &**other).filter(|other| other.metadata.deletion_timestamp.is_none());
    for other in others.chain([binding]) {
        let itself = std::ptr::eq(other, binding);
        let mut theirs =
            other.status.iter().flat_map(|status| &status.providers).map(|provider| &provider.cluster_id);
        let same_provider = theirs.any(|id| id.is_some() && providers.contains(id));
        for (direction, resource, name) in named(binding) {
            for (their_direction, ..) in
                named(other).filter(|theirs| (theirs.1, theirs.2) == (resource, name))
            {
                let collides = |&(namespace, labels): &(&String, &BTreeMap<String, String>)| match (
                    direction,
                    their_direction,
                ) {
                    (Direction::ToProvider, Direction::ToProvider) => {
                        let mapped = |binding: &Binding, namespace: &str| {
                            binding.spec.mapping.map_namespace(&context.consumer, namespace)
                        };
                        let their_own = place_of(other).namespace;
                        let their_namespace =
                            if context.covers(other, namespace, labels) { namespace } else { &their_own };
                        let applies = other.spec.namespace_selector.is_none() || their_namespace == namespace;
                        !itself
                            && same_provider
                            && applies
                            && mapped(binding, namespace) == mapped(other, their_namespace)
                    }
                    _ if itself => providers.len() > 1,
                    _ => context.covers(other, namespace, labels),
                };
                let kind = Kind::from(resource).name;
                clashes.extend(covered.iter().find(collides).map(|(namespace, _)| Clash {
                    binding: place_of(other).to_string(),
                    object: format!("{kind} {namespace}/{name}"),
                }));
            }
        }
    }
    clashes
}

fn named(binding: &Binding) -> impl Iterator<Item = (Direction, ClaimedResource, &str)> {
    let claims = binding.spec.permission_claims.iter();
    claims.flat_map(|claim| claim.names.iter().map(|name| (claim.direction, claim.resource, name.as_str())))
}
