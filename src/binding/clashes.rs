//! Claims that want one object. Whoever loses it says so in its status, and that is how the winner hears,
//! in whatever shard it runs.

use std::{collections::BTreeSet, sync::Arc};

use bindery_api::{
    Binding,
    binding::{ClaimedResource, Direction},
    status::Clash,
};

use super::{
    Context,
    context::{Covered, Labels},
    registry::place_of,
};
use crate::{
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
        let theirs = |clash: &Clash| Clash { binding: place_of(other).to_string(), ..clash.clone() };
        clashes.extend(lost_to_us.map(theirs));
    }
    let others = neighbours.iter().map(|other| &**other).filter(|other| !other.is_deleting());
    for other in others.chain([binding]) {
        let itself = std::ptr::eq(other, binding);
        let mut theirs = other.providers().iter().map(|provider| &provider.cluster_id);
        let same_provider = theirs.any(|id| id.is_some() && providers.contains(id));
        for (direction, resource, name) in named(binding) {
            for (theirs, ..) in named(other).filter(|theirs| (theirs.1, theirs.2) == (resource, name)) {
                let both_export = [direction, theirs] == [Direction::ToProvider; 2];
                let collides = covered.iter().find(|near| match (both_export, itself) {
                    (true, _) => !itself && same_provider && land_together(context, binding, other, *near),
                    (false, true) => providers.len() > 1,
                    (false, false) => context.covers(other, near.0, near.1),
                });
                let object = collides.map(|(near, _)| format!("{} {near}/{name}", Kind::from(resource).name));
                clashes.extend(object.map(|object| Clash { binding: place_of(other).to_string(), object }));
            }
        }
    }
    clashes
}

/// Whether our exports from a namespace go to the same namespace of a provider as some of theirs.
fn land_together(context: &Context, ours: &Binding, theirs: &Binding, near: (&String, &Labels)) -> bool {
    let mapped = |binding: &Binding, name| binding.spec.mapping.map_namespace(&context.consumer, name);
    let home = place_of(theirs).namespace;
    let source = if context.covers(theirs, near.0, near.1) { near.0 } else { &home };
    (theirs.spec.namespace_selector.is_none() || source == near.0)
        && mapped(ours, near.0) == mapped(theirs, source)
}

fn named(binding: &Binding) -> impl Iterator<Item = (Direction, ClaimedResource, &str)> {
    let claims = binding.spec.permission_claims.iter();
    claims.flat_map(|claim| claim.names.iter().map(|name| (claim.direction, claim.resource, name.as_str())))
}
