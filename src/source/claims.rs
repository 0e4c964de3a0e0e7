//! Permission claims: Secrets and ConfigMaps that cross with the objects.

mod guard;
pub mod jsonpath;
mod picks;
mod referrers;
mod rule;

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use bindery_api::status::Flow;

pub use self::picks::Claims;
use self::{picks::Claim, rule::ClaimRule};
use super::Scope;
use crate::{
    cluster::Kind,
    engine::{Lane, Pass, Prepared, Role, Setback, Source},
};

pub struct ClaimSource {
    pub scope: Arc<Scope>,
    pub claims: Arc<Claims>,
}

#[async_trait]
impl Source for ClaimSource {
    async fn prepare(&self, pass: &Pass, prepared: &mut Prepared) {
        if !pass.has_provider() {
            return;
        }
        let retiring = self.scope.terms.unbinding || pass.link.standing().role == Role::Leaving;
        let claims = &self.claims.all;
        if !retiring {
            self.report_unselected(prepared);
        }
        for flow in [Flow::Export, Flow::Import] {
            let recorded: Vec<_> = pass.link.inventory(flow).iter().map(Kind::from).collect();
            let claimed = claims
                .iter()
                .filter(|claim| claim.lane.flow == flow && !retiring)
                .map(|claim| claim.kind.clone());
            for kind in claimed.chain(recorded).collect::<BTreeSet<_>>() {
                let own = claims
                    .iter()
                    .filter(|claim| claim.lane.flow == flow && claim.kind == kind)
                    .cloned()
                    .collect();
                self.add(pass, (flow, kind), own, retiring, prepared).await;
            }
        }
    }
}

impl ClaimSource {
    /// Whether `resourceSelector` binds what a reference names is known only to the providers.
    fn report_unselected(&self, prepared: &mut Prepared) {
        let named =
            |resource: &str| self.scope.terms.spec.resources.iter().any(|bound| bound.name == resource);
        for path in
            self.claims.all.iter().flat_map(|claim| &claim.paths).filter(|path| !named(&path.resource))
        {
            if !prepared
                .lanes
                .iter()
                .any(|lane| lane.flow() == Flow::Bound && lane.id.resource == path.resource)
            {
                let setback = Setback::sync(&path.resource, picks::unbound_reference(&path.resource));
                prepared.setbacks.push(Setback { unless_offered: true, ..setback });
            }
        }
    }

    async fn add(
        &self,
        pass: &Pass,
        (flow, kind): (Flow, Kind),
        claims: Vec<Claim>,
        retiring: bool,
        prepared: &mut Prepared,
    ) {
        let retiring = retiring || claims.is_empty();
        let mut covered = BTreeSet::new();
        if !retiring && claims.iter().any(Claim::stands_alone) {
            covered = self.scope.listable(pass, &kind, prepared).await;
        }
        let mut admitted = covered.clone();
        for referring in prepared.lanes.iter().filter(|lane| lane.flow() == Flow::Bound && !retiring) {
            if claims.iter().any(|claim| claim.reads(&referring.id.resource)) {
                admitted.extend(referring.admitted.iter().cloned());
                admitted.extend((!referring.kind.namespaced).then(|| self.scope.terms.namespace.clone()));
            }
        }
        let by_name_alone = claims.iter().all(|claim| claim.selector.is_none() && claim.paths.is_empty());
        let names =
            claims.iter().filter(|_| by_name_alone).flat_map(|claim| claim.names.iter().cloned()).collect();
        let rule = Arc::new(ClaimRule { scope: self.scope.clone(), claims, covered });
        let mut lane = Lane::new(pass, flow, kind, admitted, rule);
        lane.retiring = retiring;
        lane.names = names;
        self.scope.add(lane, prepared);
    }
}
