//! Permission claims: Secrets and ConfigMaps that cross with the objects.

mod guard;
pub mod jsonpath;
mod picks;
mod referrers;
mod rule;

use std::sync::Arc;

use bindery_api::{binding::ClaimedResource, status::Flow};

pub use self::picks::Claims;
use self::rule::ClaimSource;
use super::Scope;
use crate::{link::Source, object::Kind};

/// One source for each kind in each direction. Exports come before imports.
pub fn sources(scope: &Arc<Scope>, claims: &Claims) -> Vec<Arc<dyn Source>> {
    let mut sources: Vec<Arc<dyn Source>> = Vec::new();
    for flow in [Flow::Export, Flow::Import] {
        for kind in [ClaimedResource::ConfigMaps, ClaimedResource::Secrets].map(Kind::from) {
            let id = picks::type_id(flow, &kind);
            let claims = claims.all.iter().filter(|claim| claim.type_id == id).cloned().collect();
            sources.push(Arc::new(ClaimSource { scope: scope.clone(), id, kind, claims }));
        }
    }
    sources
}
