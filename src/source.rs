//! What should exist: bound resources, permission claims and manifests. Each is a link's [`Source`].

mod bound;
mod claims;
mod conflict;
pub mod manifests;
mod scope;

use std::sync::Arc;

use bindery_api::BindingSpec;
pub use bound::{BoundSource, Duty, Naming, References, Unrouted, likely_provider};
pub use claims::Claims;
pub use scope::{Neighbours, ResolvedSpec, Rival, Scope, selector};

use crate::{link::Source, object::Result};

/// The sources of a Binding. Claims come after the bound resources that refer to them.
pub fn of_binding(bound: &Arc<BoundSource>, manifests: &Arc<manifests::Memory>) -> Vec<Arc<dyn Source>> {
    let manifests = Arc::new(manifests::Manifests::of_binding(&bound.scope, manifests));
    let own: [Arc<dyn Source>; 3] = [manifests, bound.clone(), Arc::new(bound::Mirrors(bound.clone()))];
    own.into_iter().chain(claims::sources(&bound.scope, &bound.claims)).collect()
}

/// Finds what would keep a spec from being put into effect.
pub fn validate(spec: &BindingSpec) -> Result<()> {
    for (field, labels) in [
        ("providerSelector", &spec.provider_selector),
        ("namespaceSelector", &spec.namespace_selector),
        ("resourceSelector", &spec.resource_selector),
    ] {
        labels.iter().try_for_each(|labels| selector(field, labels).map(drop))?;
    }
    let mut of_values = spec.values.iter().filter_map(|entry| entry.provider_selector.as_ref());
    of_values.try_for_each(|labels| selector("values", labels).map(drop))?;
    let stages = spec.rollout.iter().flat_map(|rollout| &rollout.stages);
    stages
        .filter_map(|stage| stage.provider_selector.as_ref())
        .try_for_each(|labels| selector("rollout", labels).map(drop))?;
    bound::Mirrors::validate(spec)?;
    References::new(spec)?;
    Claims::validate(spec)
}
