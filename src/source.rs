//! What should exist: bound resources, permission claims and manifests. Each is an engine [`Source`].

mod bound;
mod claims;
pub mod manifests;
mod scope;

use std::sync::Arc;

pub use claims::Claims;
pub use scope::{Neighbours, Rival, Scope, Terms, ready_condition, selector, validate};

use crate::engine::Source;

/// The sources of a Binding. Claims come after the bound resources that refer to them.
pub fn of_binding(scope: &Arc<Scope>) -> Vec<Arc<dyn Source>> {
    let claims = Arc::new(Claims::readable(&scope.terms.spec, &scope.terms.namespace));
    vec![
        Arc::new(manifests::Manifests::of_binding(scope)),
        Arc::new(bound::BoundSource { scope: scope.clone(), claims: claims.clone() }),
        Arc::new(claims::ClaimSource { scope: scope.clone(), claims }),
    ]
}
