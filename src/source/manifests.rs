//! Manifests: objects of any kind, applied to every provider.

mod load;
mod parse;
mod prune;
mod rule;
mod ship;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use async_trait::async_trait;
use bindery_api::{Reason, binding::HealthCheck, status::Flow};
use tokio::time::Instant;

pub use self::ship::{Receipt, Shipment, ship};
use self::{
    load::{ManifestSet, Supply},
    rule::ManifestRule,
};
use super::{Neighbours, Scope, scope::ready_condition};
use crate::{
    cluster::{
        Kind, Problem, Session,
        discovery::{self, Served},
    },
    engine::{Lane, Pass, Prepared, Role, Setback, Source},
};

/// With more namespaces than this, one list across all of them costs less.
const FEW_NAMESPACES: usize = 4;

pub struct Manifests {
    supply: Arc<Supply>,
    health_checks: Vec<HealthCheck>,
    /// Unset if the owner is not a Binding.
    neighbours: Option<Arc<dyn Neighbours>>,
}

impl Manifests {
    pub(super) fn of_binding(scope: &Scope) -> Self {
        Self {
            supply: Arc::new(Supply::Sources(scope.terms.spec.manifests.clone())),
            health_checks: scope.terms.spec.health_checks.clone(),
            neighbours: Some(scope.neighbours.clone()),
        }
    }

    fn lane(&self, pass: &Pass, kind: Kind, admitted: BTreeSet<String>, unbinding: bool) -> Lane {
        let rule = Arc::new(ManifestRule {
            supply: self.supply.clone(),
            neighbours: self.neighbours.clone(),
            unbinding,
        });
        let mut lane = Lane::new(pass, Flow::Manifest, kind, admitted, rule);
        lane.wide = lane.namespaces.len() > FEW_NAMESPACES;
        lane.ready_condition = ready_condition(&self.health_checks, &lane.kind);
        lane
    }

    /// Adds a lane for each kind in `set` that the provider serves.
    async fn add_wanted(
        &self,
        pass: &Pass,
        set: &ManifestSet,
        prepared: &mut Prepared,
    ) -> Result<(), Problem> {
        let mut groups = BTreeMap::new();
        for manifest in set.all() {
            groups
                .entry((manifest.group.as_str(), manifest.version.as_str()))
                .or_insert_with(Vec::new)
                .push(manifest);
        }
        let mut kinds: BTreeMap<_, (Served, BTreeSet<_>)> = BTreeMap::new();
        let mut unserved = BTreeSet::new();
        for ((group, version), manifests) in groups {
            let served = match discovery::kinds(pass.provider()?, group, version).await {
                Ok(served) => served,
                // One broken aggregated API must not hold up the rest.
                Err(error) if error.code().is_some_and(|code| code != 429) => {
                    prepared.setbacks.push(Setback::sync(group, error.into()));
                    continue;
                }
                Err(error) => return Err(error.into()),
            };
            for manifest in manifests {
                if let Some(served) = served.iter().find(|served| served.kind.name == manifest.kind) {
                    let (_, namespaces) = kinds
                        .entry((group, &manifest.kind))
                        .or_insert_with(|| (served.clone(), BTreeSet::new()));
                    namespaces.insert(manifest.namespace.clone());
                } else if unserved.insert((group, version, &manifest.kind)) {
                    let what = format!(
                        "{}: {} in {}",
                        manifest.origin,
                        manifest.kind,
                        [group, version].join("/").trim_start_matches('/')
                    );
                    let problem = if set.defines(group, &manifest.kind) {
                        Problem::new(Reason::Progressing, format!("{what} waits for its CRD"))
                    } else {
                        Problem::new(
                            Reason::ResourceNotFound,
                            format!("{what} is not served; correct it, or deliver its CRD too"),
                        )
                    };
                    prepared.setbacks.push(Setback::sync("", problem));
                }
            }
        }
        for (served, _) in kinds.values() {
            set.check_unique(&served.kind)?;
        }
        for (served, namespaces) in kinds.into_values() {
            let mut lane = self.lane(pass, served.kind, namespaces, false);
            lane.has_status = served.has_status;
            prepared.lanes.push(lane);
        }
        Ok(())
    }

    async fn add_all(&self, pass: &Pass, unbinding: bool, prepared: &mut Prepared) -> Result<(), Problem> {
        let set = if unbinding {
            Ok(Arc::default())
        } else {
            self.supply.load(pass, pass.sweep_began.unwrap_or_else(Instant::now)).await
        };
        pass.link.see_sources(set.as_ref().ok().map(|set| set.digest));
        let set = set?;
        self.add_wanted(pass, &set, prepared).await?;
        let jobs: BTreeSet<_> =
            set.of_kind("batch", "Job").map(|job| format!("{}/{}", job.namespace, job.name)).collect();
        pass.link.update(|standing| standing.jobs.retain(|place, _| jobs.contains(place)));
        for entry in pass.link.inventory(Flow::Manifest) {
            // A kind that is wanted and has no lane could not be looked up. Its copies are left alone.
            if set.of_kind(&entry.group, &entry.kind).next().is_none() {
                let kind = still_served(pass.provider()?, Kind::from(&entry)).await;
                let mut lane = self.lane(pass, kind, BTreeSet::new(), unbinding);
                lane.retiring = true;
                prepared.lanes.push(lane);
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Source for Manifests {
    async fn prepare(&self, pass: &Pass, prepared: &mut Prepared) {
        let unbinding = pass.config.unbinding || pass.link.standing().role == Role::Leaving;
        // In a namespace that is being deleted, the sources and the account's rights go before the Binding does.
        let doomed =
            !unbinding && !self.supply.is_empty() && pass.config.tears_down(&pass.config.owner.namespace);
        let added = match (pass.has_provider(), doomed) {
            (false, _) => Ok(()),
            (true, true) => {
                Err(Problem::new(Reason::Progressing, "the Binding's namespace is being deleted"))
            }
            (true, false) => self.add_all(pass, unbinding, prepared).await,
        };
        prepared.setbacks.extend(added.err().map(|problem| Setback::sync("", problem)));
    }
}

/// The kind in a version that the provider serves today, if it says so.
async fn still_served(provider: &Session, recorded: Kind) -> Kind {
    let found = discovery::find(provider, &recorded.group, |kind| kind.name == recorded.name).await;
    found.ok().flatten().map_or(recorded, |served| served.kind)
}
