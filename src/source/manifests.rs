//! Manifests: objects of any kind, applied to every provider.

mod artifact;
pub mod depends;
mod download;
mod files;
#[cfg(test)]
mod fuzz;
mod inputs;
mod load;
mod news;
mod once;
mod order;
mod pack;
mod parse;
mod prune;
mod revision;
mod rollback;
mod rule;
mod set;
mod store;
mod template;
mod wanted;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bindery_api::{BindingSpec, binding::DeletionPolicy, status::Flow};
use tokio::time::Instant;

pub use self::{
    artifact::{DEFAULT_HOSTS, source_kind},
    files::is_manifest,
    inputs::{Files, sources_digest},
    load::{Memory, Patience},
    once::{Given, apply_once},
    pack::{Packed, pack},
    parse::MAX_BYTES,
    store::is_needed as stores_revisions,
};
use self::{
    load::Assigned,
    set::{Manifest, ManifestSet},
};
use super::Scope;
use crate::{
    cluster::{
        Session,
        discovery::{self, Served},
    },
    decide::{Sources, TypeId, order::Stage},
    link::{Event, FEW_NAMESPACES, Pass, Prepared, ProviderEvent, Role, SyncedType, TypeProblem},
    object::{Kind, Result, problem},
};

pub struct Manifests {
    supply: Supply,
    memory: Arc<Memory>,
}

enum Supply {
    Binding(Arc<Scope>),
    Given(Arc<ManifestSet>),
}

/// Whether everything is taken away, whatever the sources hold.
fn unbinds(pass: &Pass) -> bool {
    pass.config.unbinding || pass.link.provider().role == Role::Leaving
}

impl Manifests {
    pub fn of_binding(scope: &Arc<Scope>, memory: &Arc<Memory>) -> Self {
        Self { supply: Supply::Binding(scope.clone()), memory: memory.clone() }
    }

    /// Unset if the owner is not a Binding.
    fn scope(&self) -> Option<&Scope> {
        if let Supply::Binding(scope) = &self.supply { Some(scope) } else { None }
    }

    fn has_no_sources(&self) -> bool {
        // A roll-out takes even the loss of the last source through its stages.
        let is_bare = |spec: &BindingSpec| spec.manifests.is_empty() && spec.rollout.is_none();
        self.scope().is_some_and(|scope| is_bare(&scope.resolved.spec)) && !self.memory.is_local()
    }

    fn synced(pass: &Pass, kind: Kind, admitted: BTreeSet<String>) -> SyncedType {
        let id = Arc::new(TypeId::new(Flow::Manifest, &kind, Sources::Rendered));
        // Values may give each provider namespaces of its own, and it has no copy in those of the others.
        let allowed = pass.link.provider().allowed.clone();
        let is_allowed = allowed.of_type(&id);
        let may_have = |namespace: &str| pass.config.binding.is_none() || is_allowed(namespace);
        let synced = pass.config.group.synced_type_within(id, kind, admitted, may_have);
        SyncedType {
            wide: synced.namespaces.len() > FEW_NAMESPACES,
            stage: Stage::of(&synced.kind),
            ..synced
        }
    }

    /// Adds a type for each kind in `set` that the provider serves.
    async fn add_wanted(&self, pass: &Pass, set: &ManifestSet, prepared: &mut Prepared) -> Result<()> {
        let mut groups = BTreeMap::new();
        for manifest in set.all() {
            groups.entry((&*manifest.group, &*manifest.version)).or_insert_with(Vec::new).push(manifest);
        }
        let mut kinds: BTreeMap<_, (Served, BTreeSet<_>)> = BTreeMap::new();
        let mut unserved = BTreeSet::new();
        for ((group, version), manifests) in groups {
            let served = match discovery::kinds(&pass.provider, group, version).await {
                Ok(served) => served,
                // One broken aggregated API must not hold up the rest.
                Err(error) if error.code().is_some_and(|code| code != 429) => {
                    prepared.type_problems.push(TypeProblem::sync(group, error.into()));
                    continue;
                }
                Err(error) => return Err(error.into()),
            };
            for manifest in manifests {
                if let Some(served) = served.iter().find(|served| served.kind.name == manifest.kind) {
                    let entry = kinds.entry((group, &manifest.kind));
                    entry
                        .or_insert_with(|| (served.clone(), BTreeSet::new()))
                        .1
                        .insert(manifest.namespace.clone());
                } else if unserved.insert((group, version, &manifest.kind)) {
                    let api_version = [group, version].join("/");
                    let Manifest { origin, kind, .. } = manifest;
                    let what = format!("{origin}: {kind} in {}", api_version.trim_start_matches('/'));
                    let problem = if set.defines(group, &manifest.kind) {
                        problem!(Progressing, "{what} waits for its CRD")
                    } else {
                        problem!(ResourceNotFound, "{what} is not served; correct it, or deliver its CRD too")
                    };
                    prepared.type_problems.push(TypeProblem::sync("", problem));
                }
            }
        }
        for (served, _) in kinds.values() {
            set.check_unique(&served.kind)?;
        }
        for (served, namespaces) in kinds.into_values() {
            let bytes: usize = set.of_kind(&served.kind.group, &served.kind.name).map(Manifest::size).sum();
            let synced = Self::synced(pass, served.kind, namespaces);
            prepared.types.push(SyncedType {
                has_status: served.has_status,
                mebibytes: bytes >> 20,
                ..synced
            });
        }
        Ok(())
    }

    async fn add_all(&self, pass: &Pass, prepared: &mut Prepared) -> Result<()> {
        // In a namespace that is being deleted, the sources and the account's rights go before the Binding does.
        if !unbinds(pass) && !self.has_no_sources() && pass.config.tears_down(&pass.config.owner.namespace) {
            return Err(problem!(Progressing, "the Binding's namespace is being deleted"));
        }
        let Prepared { extent, earlier, types, .. } = prepared;
        let earlier = earlier.iter().filter(|synced| synced.id.flow == Flow::Manifest);
        if !extent.has(Flow::Manifest, "")
            && earlier.clone().all(|synced| !extent.has(Flow::Manifest, &synced.id.resource))
        {
            types.extend(earlier.map(|synced| SyncedType::clone(synced)));
            return Ok(());
        }
        let assigned = self.load(pass, pass.began).await;
        if assigned.as_ref().is_ok_and(|assigned| assigned.prunes) {
            self.memory
                .see(&pass.provider_id, assigned.iter().map(|assigned| assigned.set.digest()).collect());
        } else {
            self.memory.seen.lock().remove(&pass.provider_id);
        }
        let known = prepared.type_problems.len();
        let added = async { self.add_wanted(pass, &assigned.clone()?.set, prepared).await }.await;
        let whole = assigned.as_ref().ok().filter(|_| added.is_ok() && prepared.type_problems.len() == known);
        let revision = whole.and_then(|assigned| assigned.set.revision.clone());
        let assigned = added.and(assigned);
        let obstacle = assigned.as_ref().map_or_else(|problem| Some(problem.clone()), |it| it.held.clone());
        pass.link.send(Event::Provider(ProviderEvent::Swept { revision, obstacle }));
        let Assigned { set, held, broken, prunes, rollback, .. } = assigned?;
        prepared.type_problems.extend(held.or(broken).map(|problem| TypeProblem::sync("", problem)));
        // A provider that is only released may come back, and must not run them again. So may a revision.
        if prunes
            && rollback.is_none()
            && (!unbinds(pass) || pass.config.deletion_policy == DeletionPolicy::Delete)
        {
            let jobs = set.of_kind("batch", "Job").map(|job| format!("{}/{}", job.namespace, job.name));
            pass.link.send(Event::Provider(ProviderEvent::Jobs(jobs.collect())));
        }
        for recorded in pass.config.group.kinds_of(Flow::Manifest) {
            // A kind that is wanted and has no type could not be looked up. Its copies are left alone.
            if set.of_kind(&recorded.group, &recorded.name).next().is_none() {
                let kind = still_served(&pass.provider, recorded).await;
                let synced = Self::synced(pass, kind, BTreeSet::new());
                prepared.types.push(SyncedType { retiring: true, ..synced });
            }
        }
        Ok(())
    }

    /// The manifests as they were at `since` or later.
    async fn load(&self, pass: &Pass, since: Instant) -> Result<Assigned> {
        match &self.supply {
            Supply::Given(set) => Ok(Assigned::of(set.clone())),
            _ if unbinds(pass) || self.has_no_sources() => {
                if pass.link.provider().given.is_some() {
                    pass.link.tell(Event::Provider(ProviderEvent::Given(None))).await;
                }
                if self.has_no_sources() {
                    pass.config
                        .group
                        .record
                        .send_if_modified(|record| std::mem::take(&mut record.newest) != record.newest);
                }
                Ok(Assigned::of(Arc::default()))
            }
            Supply::Binding(scope) => Result::clone(
                &*pass.reading("manifests", since, Box::pin(self.memory.serve(pass, scope))).await,
            ),
        }
    }
}

/// The kind in a version that the provider serves today, if it says so.
async fn still_served(provider: &Session, recorded: Kind) -> Kind {
    let found = discovery::find(provider, &recorded.group, |kind| kind.name == recorded.name).await;
    found.ok().flatten().map_or(recorded, |served| served.kind)
}
