//! What should exist: bound resources, permission claims and manifests. Each is a link's [`Source`].

mod bound;
mod claims;
mod conflict;
pub mod manifests;
mod scope;

use std::sync::Arc;

use crate::link::Source;

pub use bound::{BoundSource, Duty, Unrouted};
pub use claims::Claims;
pub use scope::{Neighbours, ResolvedSpec, Rival, Scope, ready_condition, selector, validate};

/// The sources of a Binding. Claims come after the bound resources that refer to them.
pub fn of_binding(bound: &Arc<BoundSource>, manifests: &Arc<manifests::Memory>) -> Vec<Arc<dyn Source>> {
    let manifests = Arc::new(manifests::Manifests::of_binding(&bound.scope, manifests));
    [manifests as Arc<dyn Source>, bound.clone()]
        .into_iter()
        .chain(claims::sources(&bound.scope, &bound.claims))
        .collect()
}
