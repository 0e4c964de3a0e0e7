//! Bound resources: schemas come down, objects go up, and status comes back.

mod install;
mod mirror;
mod offer;
mod references;
mod released;
mod route;
mod rule;
mod schema;
mod together;
mod unrouted;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bindery_api::{
    ConditionType, Reason,
    binding::{BoundResource, SchemaPolicy},
    status::{Flow, InventoryEntry},
};

use self::{install::Installer, offer::Offer};
pub use self::{
    mirror::Mirrors,
    references::{Naming, References},
    route::likely_provider,
    rule::Duty,
    unrouted::Unrouted,
};
use super::{Claims, Scope, scope::access_denied};
use crate::{
    cluster::discovery,
    decide::{Sources, StatusPlace, TypeId, order::Stage},
    link::{Group, Inventory, Pass, Prepared, Role, SyncedType, TypeProblem},
    object::{Crd, Kind, Place, Problem, Result},
};

pub struct BoundSource {
    pub scope: Arc<Scope>,
    pub claims: Arc<Claims>,
    references: References,
}

/// One resource, on its way to being synced.
#[derive(Default)]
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

fn type_id(kind: &Kind) -> Arc<TypeId> {
    Arc::new(TypeId { placed: true, ..TypeId::new(Flow::Bound, kind, Sources::InConsumer) })
}

impl BoundSource {
    pub fn new(scope: Scope) -> Arc<Self> {
        let claims = Arc::new(Claims::readable(&scope.resolved.spec, &scope.resolved.namespace));
        let references = References::new(&scope.resolved.spec).unwrap_or_default();
        Arc::new(Self { scope: Arc::new(scope), claims, references })
    }

    async fn add_types(&self, pass: &Pass, prepared: &mut Prepared) {
        let resolved = &self.scope.resolved;
        let (candidates, retired) = self.candidates(pass, prepared).await;
        for entry in &retired {
            // A CRD that a selector no longer matches is not offered, and still has copies.
            let dormant =
                !entry.selected && pass.link.provider().offers.get(&entry.resource()) == Some(&false);
            let synced = synced_type(&pass.config.group, entry.into(), BTreeSet::new());
            self.scope.add(SyncedType { retiring: true, dormant, ..synced }, prepared);
        }
        if resolved.spec.namespace_selector.is_some() && !resolved.privileged && !resolved.unbinding {
            return prepared.type_problems.push(TypeProblem::sync("", access_denied("namespaceSelector")));
        }
        for candidate in candidates {
            let name = candidate.resource.name.clone();
            if !prepared.extent.has(Flow::Bound, &name) {
                self.keep(pass, &name, prepared).await;
            } else if !offer::may_be_bound(&name) {
                offer::refuse(name, prepared);
            } else if let Err(problem) = self.bind(pass, candidate, prepared).await {
                let denied = problem.reason == Reason::AccessDenied;
                let of = if denied { TypeProblem::sync } else { TypeProblem::schema };
                prepared.type_problems.push(of(name, problem));
            }
        }
        if !resolved.unbinding && pass.link.provider().role != Role::Leaving {
            self.claims.report_unselected(&resolved.spec, prepared);
        }
    }

    /// Goes by what the last sweep found out about a resource. Only its namespaces may have changed.
    async fn keep(&self, pass: &Pass, resource: &str, prepared: &mut Prepared) {
        let found = pass.link.read(|state| state.type_problems().to_vec());
        let of_schema = |found: &TypeProblem| {
            found.resource == resource && found.condition == ConditionType::SchemaSynced
        };
        prepared.type_problems.extend(found.into_iter().filter(of_schema));
        let flow =
            if self.scope.resolved.spec.mirror(resource).is_some() { Flow::Mirror } else { Flow::Bound };
        let earlier =
            prepared.earlier.iter().find(|synced| synced.id.flow == flow && synced.id.resource == resource);
        if let Some(earlier) = earlier.cloned() {
            let admitted = self.scope.listable(pass, &earlier.kind, Some(&earlier.admitted), prepared).await;
            let SyncedType { admitted, namespaces, .. } =
                pass.config.group.synced_type(earlier.id.clone(), earlier.kind.clone(), admitted);
            self.scope.add(SyncedType { admitted, namespaces, ..SyncedType::clone(&earlier) }, prepared);
        }
    }

    /// The types that the inventory has, for listing their objects' metadata without the help of a provider.
    pub fn recorded_types(&self, group: &Group) -> Vec<Arc<SyncedType>> {
        let (resolved, mut prepared) = (&self.scope.resolved, Prepared::default());
        for entry in group.inventory_of(Flow::Bound) {
            let named = resolved.spec.bound().any(|bound| bound.name == entry.resource());
            let selected = entry.selected && resolved.spec.mirror(&entry.resource()).is_none();
            let retiring =
                resolved.unbinding || !(named || selected && resolved.spec.resource_selector.is_some());
            let synced = synced_type(group, Kind::from(&entry), &entry.namespaces & &resolved.covered);
            self.scope.add(SyncedType { retiring, sparse: true, ..synced }, &mut prepared);
        }
        prepared.types.into_iter().map(Arc::new).collect()
    }

    /// The resources to bind, and those in the inventory that have left the spec.
    async fn candidates(&self, pass: &Pass, prepared: &mut Prepared) -> (Vec<Candidate>, Inventory) {
        let spec = &self.scope.resolved.spec;
        let inventory = pass.config.group.inventory_of(Flow::Bound);
        if self.scope.resolved.unbinding {
            return (Vec::new(), inventory);
        }
        let candidate = |resource, selected| Candidate { resource, selected, ..Candidate::default() };
        let selected =
            |name: &str| candidate(BoundResource { name: name.into(), ..BoundResource::default() }, true);
        let named = |resource: &BoundResource| (resource.name.clone(), candidate(resource.clone(), false));
        let mut candidates: BTreeMap<_, _> = spec.resources.iter().map(named).collect();
        let mut undecided = false;
        if let Some(selector) = &spec.resource_selector {
            match offer::select(pass, selector, prepared).await {
                Ok(crds) => {
                    for crd in crds {
                        let name = crd.metadata.name.clone().unwrap_or_default();
                        candidates.entry(name.clone()).or_insert_with(|| selected(&name)).listed = Some(crd);
                    }
                }
                Err(problem) => {
                    prepared.type_problems.push(TypeProblem::schema("", problem));
                    undecided = true;
                }
            }
        }
        let mut retired = Vec::new();
        for entry in inventory {
            // A selector only admits. What it has bound stays bound.
            let name = entry.resource();
            if spec.mirror(&name).is_some() {
                retired.push(entry);
            } else if candidates.contains_key(&name) || spec.resource_selector.is_some() && entry.selected {
                let candidate = candidates.entry(name.clone()).or_insert_with(|| selected(&name));
                (candidate.recorded, candidate.undecided) = (Some(entry), undecided && candidate.selected);
            } else if !undecided {
                // Only a complete list shows that the selector has not taken it over.
                retired.push(entry);
            }
        }
        for entry in pass.config.group.inventory_of(Flow::Mirror) {
            if let Some(candidate) =
                candidates.get_mut(&entry.resource()).filter(|it| it.resource.mirror.is_some())
            {
                candidate.recorded = Some(entry);
            }
        }
        (candidates.into_values().collect(), retired)
    }

    async fn bind(&self, pass: &Pass, mut candidate: Candidate, prepared: &mut Prepared) -> Result<()> {
        let name = candidate.resource.name.clone();
        // An object may have gone during a gap in its watch, and no list would show that.
        self.scope.unrouted.retry(|key| key.type_id.resource == name);
        let offer = offer::ask(pass, &mut candidate, prepared).await;
        let mut installed = pass.config.home.read::<Crd>(&Place::global(&name)).await?;
        let offered = if let Offer::Described(crd) = &offer { Some(&**crd) } else { None };
        if offered.or(installed.as_ref()).is_some_and(|crd| crd.spec.scope != "Namespaced")
            && !self.scope.resolved.privileged
        {
            return Err(access_denied("a cluster-scoped resource"));
        }
        let external = candidate.resource.schema == SchemaPolicy::External;
        let mut complaint = None;
        if let Some(offered) = offered.filter(|_| !external) {
            let installer = Installer { pass, scope: &self.scope, resource: &candidate.resource, offered };
            complaint = installer.follow(&mut installed).await.err();
        }
        let usable = |crd: &Crd| external || candidate.recorded.is_some() || install::is_ours(crd);
        let Some(installed) = installed.filter(usable).filter(discovery::is_established) else {
            let absent = || {
                let message =
                    "its CRD is not installed in this cluster; install it, or drop schema: External";
                external.then(|| Problem::new(Reason::ResourceNotFound, message))
            };
            return complaint.or_else(absent).map_or(Ok(()), Err);
        };
        let (fit, mismatch) = offer::fit(&candidate, &offer, &installed);
        prepared.type_problems.extend(complaint.or(mismatch).map(|why| TypeProblem::schema(&name, why)));
        let Some(version) = fit.version.clone() else { return Ok(()) };
        let kind = Kind::defined_by(&installed, &version);
        let admitted = self.scope.listable(pass, &kind, None, prepared).await;
        let has_status = schema::has_status_subresource(&installed, &version);
        let synced = SyncedType {
            dormant: matches!(offer, Offer::Absent(_)),
            selected: candidate.selected,
            unserved: fit.unserved,
            barred: fit.barred,
            has_status,
            status: Some(if has_status { StatusPlace::Subresource } else { StatusPlace::Inline }),
            status_refers: self.claims.read_status_of(&name),
            events: self.scope.resolved.spec.events,

            ..synced_type(&pass.config.group, kind, admitted)
        };
        if candidate.resource.mirror.is_none() {
            self.scope.add(synced, prepared);
        } else if synced.unserved.is_none() {
            self.scope.add(mirror::synced_type(&pass.config.group, synced), prepared);
        }
        Ok(())
    }
}

/// Bound objects come after the manifests that they may need.
fn synced_type(group: &Group, kind: Kind, admitted: BTreeSet<String>) -> SyncedType {
    SyncedType { stage: Stage::BoundObjects, wide: true, ..group.synced_type(type_id(&kind), kind, admitted) }
}
