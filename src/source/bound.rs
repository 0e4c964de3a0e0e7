//! Bound resources: schemas come down, objects go up, and status comes back.

mod install;
mod offer;
mod released;
mod route;
mod rule;
mod schema;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use async_trait::async_trait;
use bindery_api::{
    Reason,
    binding::{BoundResource, SchemaPolicy},
    status::{Flow, InventoryEntry},
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;

use self::{offer::Offer, rule::BoundRule};
use super::{
    Claims, Scope,
    scope::{access_denied, ready_condition},
};
use crate::{
    cluster::{Kind, Place, Problem, discovery},
    engine::{Lane, Pass, Prepared, Setback, Source, StatusPlace},
};

pub struct BoundSource {
    pub scope: Arc<Scope>,
    pub claims: Arc<Claims>,
}

/// One resource, on its way to a lane.
struct Candidate {
    resource: BoundResource,
    selected: bool,
    /// The selector could not be applied, so whether it is still offered is not known.
    undecided: bool,
    /// Its entry in the inventory.
    recorded: Option<InventoryEntry>,
    /// The provider's CRD, if the selector has just listed it.
    listed: Option<Crd>,
}

/// What one provider can do with one resource.
#[derive(Default)]
struct Fit {
    version: Option<String>,
    /// Why it can hold no copy at all.
    unserved: Option<Problem>,
    /// Why it takes no new objects.
    barred: Option<Problem>,
}

#[async_trait]
impl Source for BoundSource {
    async fn prepare(&self, pass: &Pass, prepared: &mut Prepared) {
        let terms = &self.scope.terms;
        if !pass.has_provider() && !pass.link.tends_unrouted() {
            return;
        }
        let (candidates, retired) = self.candidates(pass, prepared).await;
        for entry in &retired {
            self.retire(pass, entry, prepared);
        }
        if terms.spec.namespace_selector.is_some()
            && !terms.privileged
            && !terms.unbinding
            && pass.has_provider()
        {
            return prepared.setbacks.push(Setback::sync("", access_denied("namespaceSelector")));
        }
        for candidate in candidates {
            let name = candidate.resource.name.clone();
            if !offer::may_be_bound(&name) {
                if pass.has_provider() {
                    offer::refuse(name, prepared);
                }
            } else if let Err(problem) = self.bind(pass, candidate, prepared).await {
                let setback =
                    if problem.reason == Reason::AccessDenied { Setback::sync } else { Setback::schema };
                prepared.setbacks.push(setback(name, problem));
            }
        }
    }
}

impl BoundSource {
    /// The resources to bind, and those in the inventory that have left the spec.
    async fn candidates(
        &self,
        pass: &Pass,
        prepared: &mut Prepared,
    ) -> (Vec<Candidate>, Vec<InventoryEntry>) {
        let spec = &self.scope.terms.spec;
        let inventory = pass.link.inventory(Flow::Bound);
        if self.scope.terms.unbinding {
            return (Vec::new(), inventory);
        }
        let candidate = |resource, selected| Candidate {
            resource,
            selected,
            undecided: false,
            recorded: None,
            listed: None,
        };
        let selected =
            |name: &str| candidate(BoundResource { name: name.into(), ..BoundResource::default() }, true);
        let mut candidates: BTreeMap<_, _> = spec
            .resources
            .iter()
            .map(|resource| (resource.name.clone(), candidate(resource.clone(), false)))
            .collect();
        let mut undecided = false;
        if let Some(selector) = spec.resource_selector.as_ref().filter(|_| pass.has_provider()) {
            match offer::select(pass, selector, prepared).await {
                Ok(crds) => {
                    for crd in crds {
                        let name = crd.metadata.name.clone().unwrap_or_default();
                        candidates.entry(name.clone()).or_insert_with(|| selected(&name)).listed = Some(crd);
                    }
                }
                Err(problem) => {
                    prepared.setbacks.push(Setback::schema("", problem));
                    undecided = true;
                }
            }
        }
        let mut retired = Vec::new();
        for entry in inventory {
            // A selector only admits. What it has bound stays bound.
            let name = entry.resource();
            if candidates.contains_key(&name) || spec.resource_selector.is_some() && entry.selected {
                let candidate = candidates.entry(name.clone()).or_insert_with(|| selected(&name));
                (candidate.recorded, candidate.undecided) = (Some(entry), undecided && candidate.selected);
            } else if !undecided {
                // Only a complete list shows that the selector has not taken it over.
                retired.push(entry);
            }
        }
        (candidates.into_values().collect(), retired)
    }

    fn retire(&self, pass: &Pass, entry: &InventoryEntry, prepared: &mut Prepared) {
        let rule = self.rule(Fit::default());
        let mut lane = Lane::new(pass, Flow::Bound, entry.into(), BTreeSet::new(), rule);
        lane.retiring = true;
        lane.wide = true;
        // A CRD that a selector no longer matches is not offered, and still has copies.
        lane.dormant = !entry.selected && pass.link.standing().offers.get(&entry.resource()) == Some(&false);
        self.scope.add(lane, prepared);
    }

    async fn bind(
        &self,
        pass: &Pass,
        mut candidate: Candidate,
        prepared: &mut Prepared,
    ) -> Result<(), Problem> {
        let name = candidate.resource.name.clone();
        let offer = if pass.has_provider() {
            offer::ask(pass, &mut candidate, prepared).await
        } else {
            Offer::Unknown
        };
        let mut installed: Option<Crd> =
            pass.config.home.get(&Kind::of::<Crd>(), &Place::global(&name)).await?;
        let offered = if let Offer::Described(crd) = &offer { Some(&**crd) } else { None };
        if offered.or(installed.as_ref()).is_some_and(|crd| crd.spec.scope != "Namespaced")
            && !self.scope.terms.privileged
        {
            return Err(access_denied("a cluster-scoped resource"));
        }
        let external = candidate.resource.schema == SchemaPolicy::External;
        let mut complaint = None;
        if let Some(offered) = offered.filter(|_| !external) {
            complaint =
                install::follow(pass, &self.scope, &candidate.resource, offered, &mut installed).await.err();
        }
        let usable = |crd: &Crd| external || candidate.recorded.is_some() || install::is_ours(crd);
        let Some(installed) = installed.filter(usable).filter(discovery::is_established) else {
            let absent = || {
                let message =
                    "its CRD is not installed in this cluster; install it, or drop schema: External";
                (external && pass.has_provider()).then(|| Problem::new(Reason::ResourceNotFound, message))
            };
            return complaint.or_else(absent).map_or(Ok(()), Err);
        };
        let (fit, mismatch) = offer::fit(&candidate, &offer, &installed);
        prepared.setbacks.extend(complaint.or(mismatch).map(|problem| Setback::schema(&name, problem)));
        let Some(version) = fit.version.clone() else { return Ok(()) };
        let kind = Kind::defined_by(&installed, &version);
        let admitted = self.scope.listable(pass, &kind, prepared).await;
        let mut lane = Lane::new(pass, Flow::Bound, kind, admitted, self.rule(fit));
        lane.wide = true;
        lane.dormant = matches!(offer, Offer::Absent(_));
        lane.selected = candidate.selected;
        lane.has_status = schema::has_status_subresource(&installed, &version);
        lane.status = Some(if lane.has_status { StatusPlace::Subresource } else { StatusPlace::Inline });
        lane.status_refers = self.claims.read_status_of(&name);
        lane.ready_condition = ready_condition(&self.scope.terms.spec.health_checks, &lane.kind);
        self.scope.add(lane, prepared);
        Ok(())
    }

    fn rule(&self, fit: Fit) -> Arc<BoundRule> {
        Arc::new(BoundRule { scope: self.scope.clone(), claims: self.claims.clone(), fit })
    }
}
