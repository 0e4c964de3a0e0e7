//! What should exist: bound resources, permission claims and manifests. Each is a link's [`Source`].

mod bound;
mod claims;
mod conflict;
pub mod manifests;
mod scope;

use std::sync::Arc;

pub use bound::{BoundSource, Duty, Unrouted};
pub use claims::Claims;
pub use scope::{Neighbours, ResolvedSpec, Rival, Scope, selector, validate};

use crate::link::Source;

/// The sources of a Binding. Claims come after the bound resources that refer to them.
pub fn of_binding(bound: &Arc<BoundSource>, manifests: &Arc<manifests::Memory>) -> Vec<Arc<dyn Source>> {
    let manifests = Arc::new(manifests::Manifests::of_binding(&bound.scope, manifests));
    let own: [Arc<dyn Source>; 2] = [manifests, bound.clone()];
    own.into_iter().chain(claims::sources(&bound.scope, &bound.claims)).collect()
}
