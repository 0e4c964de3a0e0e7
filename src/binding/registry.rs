//! Every Binding in the cluster, whatever its shard: the one store, which the rules across Bindings read.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bindery_api::{
    Binding, ConditionType, Reason,
    binding::{Mapping, SchemaPolicy},
    markers,
    status::Flow,
};
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};
use parking_lot::RwLock;
use tokio::sync::{Notify, watch};

use crate::{
    object::{Meta, Place},
    source::Neighbours,
};

#[derive(Default)]
pub struct Registry {
    store: RwLock<Store>,
    /// Set once the first list is in.
    pub listed: watch::Sender<bool>,
    /// Signalled when a Binding goes, or may have stopped using a Secret.
    pub secrets_freed: Notify,
}

#[derive(Default)]
struct Store {
    bindings: BTreeMap<Place, Arc<Binding>>,
    /// Those that can meet a Binding of another namespace.
    roaming: BTreeSet<Place>,
    /// Those that report a conflict, and so may be waiting for another's copy.
    waiting: BTreeSet<Place>,
}

/// Who should hear of a change to one Binding.
#[derive(Default)]
pub struct Concerned {
    pub neighbours: BTreeSet<Place>,
    /// Those that may be waiting for a copy which it has now let go of.
    pub waiting: Vec<Place>,
    /// Those that have it in `dependsOn`.
    pub dependents: Vec<Place>,
}

pub fn place_of(binding: &Binding) -> Place {
    Place::new(binding.namespace().unwrap_or_default(), binding.name_any())
}

/// The resources that a Binding names or has selected.
pub fn resources_of(binding: &Binding) -> BTreeSet<String> {
    let recorded = binding.inventory().iter();
    let selected = recorded.filter(|entry| entry.selected).map(bindery_api::status::InventoryEntry::resource);
    binding.spec.bound().map(|resource| resource.name.clone()).chain(selected).collect()
}

/// The kubeconfig Secrets that a Binding names, or that its providers came from.
fn named_secrets(binding: &Binding) -> impl Iterator<Item = &str> {
    let listed = binding.spec.providers.iter().map(|provider| &provider.kubeconfig_secret_ref);
    let known = binding.providers().iter().map(|provider| &provider.kubeconfig_secret_ref);
    binding.spec.kubeconfig_secret_ref.iter().chain(listed).chain(known).map(|secret| secret.name.as_str())
}

pub fn uses_secret(binding: &Binding, secret: &Meta) -> bool {
    if let Some(digest) = secret.label(markers::TOKEN_OF) {
        // A selected Secret may have its token renewed before status names it.
        return binding.spec.provider_selector.is_some()
            || named_secrets(binding).any(|name| markers::short_hash(name, 32) == digest);
    }
    let selector = binding.spec.provider_selector.clone().and_then(|labels| Selector::try_from(labels).ok());
    selector.is_some_and(|selector| selector.matches(&secret.labels))
        || named_secrets(binding).any(|name| name == secret.name)
}

pub fn binds(binding: &Binding) -> bool {
    !binding.spec.resources.is_empty() || binding.spec.resource_selector.is_some()
}

/// Whether a Binding has anything that another could want too. Manifests alone concern no neighbour.
pub fn binds_or_claims(binding: &Binding) -> bool {
    binds(binding) || !binding.spec.permission_claims.is_empty()
}

fn roams(binding: &Binding) -> bool {
    let status = binding.status.as_ref();
    let cluster_wide = status.is_some_and(|status| {
        !status.clashes.is_empty()
            || status.inventory.iter().any(|entry| entry.flow == Flow::Bound && !entry.namespaced)
    });
    let merges = !binding.spec.permission_claims.is_empty() && binding.spec.mapping != Mapping::default();
    binds_or_claims(binding) && (binding.spec.namespace_selector.is_some() || cluster_wide || merges)
}

/// What neighbours go by. The rest of a status changes all the time.
fn footprint(binding: &Binding) -> impl PartialEq {
    let status = binding.status.as_ref().map(|status| {
        let providers: Vec<_> =
            status.providers.iter().map(|provider| (&provider.name, &provider.cluster_id)).collect();
        (providers, &status.inventory, &status.clashes)
    });
    (&binding.metadata.uid, binding.metadata.generation, binding.is_deleting(), status)
}

fn is_waiting(binding: &Binding) -> bool {
    let mut problems = binding.status.iter().flat_map(|status| &status.problems);
    problems.any(|problem| problem.reason == <&str>::from(Reason::Conflict))
}

/// What changes when a Binding lets go of a copy.
fn holdings(binding: &Binding) -> Option<impl PartialEq> {
    let status = binding.status.as_ref()?;
    let sizes = (status.providers.len(), status.objects.map(|objects| objects.total));
    Some((status.observed_generation, sizes, &status.pending_since, &status.conditions))
}

/// What its dependents wait for.
fn progress(binding: &Binding) -> Option<impl PartialEq> {
    let status = binding.observed()?;
    let providers: Vec<_> =
        status.providers.iter().map(|it| (&it.cluster_id, &it.revision, it.health)).collect();
    Some((
        &status.sources_digest,
        providers,
        status.condition(ConditionType::Ready).map(|ready| &ready.status),
    ))
}

impl Registry {
    /// Stores or forgets one Binding.
    pub fn set(&self, place: &Place, binding: Option<&Arc<Binding>>) -> Concerned {
        let before = {
            let mut store = self.store.write();
            let Store { roaming, waiting, .. } = &mut *store;
            for (index, belongs) in [(roaming, roams as fn(&Binding) -> bool), (waiting, is_waiting)] {
                if binding.is_some_and(|binding| belongs(binding)) {
                    index.insert(place.clone());
                } else {
                    index.remove(place);
                }
            }
            match binding.cloned() {
                Some(binding) => store.bindings.insert(place.clone(), binding),
                None => store.bindings.remove(place),
            }
        };
        let frees = |before: &Binding| {
            binding.is_none_or(|now| {
                now.spec.provider_selector != before.spec.provider_selector
                    || !named_secrets(before)
                        .collect::<BTreeSet<_>>()
                        .is_subset(&named_secrets(now).collect())
            })
        };
        if before.as_deref().is_some_and(frees) {
            self.secrets_freed.notify_one();
        }
        let (before, after) = (before.as_deref(), binding.map(|binding| &**binding));
        let mut concerned = Concerned::default();
        if before.is_some() && before.map(holdings) != after.map(holdings) {
            concerned.waiting.extend(self.store.read().waiting.iter().filter(|it| *it != place).cloned());
        }
        if after.is_some() && before.map(progress) != after.map(progress) {
            let store = self.store.read();
            let dependents = store
                .in_namespace(&place.namespace)
                .filter(|(_, other)| other.spec.depends_on.iter().any(|it| it.name == place.name));
            concerned.dependents.extend(dependents.map(|(place, _)| place.clone()));
        }
        if before.map(footprint) != after.map(footprint) {
            let neighbours = before.into_iter().chain(after).flat_map(|state| self.neighbours(state));
            concerned.neighbours.extend(neighbours.map(|other| place_of(&other)));
        }
        concerned
    }

    pub fn places(&self) -> BTreeSet<Place> {
        self.store.read().bindings.keys().cloned().collect()
    }

    /// The other Bindings that this one can overlap or clash with.
    pub fn neighbours(&self, binding: &Binding) -> Vec<Arc<Binding>> {
        if !binds_or_claims(binding) {
            return Vec::new();
        }
        let (place, store) = (place_of(binding), self.store.read());
        let near: BTreeSet<_> = if roams(binding) {
            store.bindings.keys().collect()
        } else {
            store.in_namespace(&place.namespace).map(|(place, _)| place).chain(&store.roaming).collect()
        };
        let others =
            near.into_iter().filter(|other| **other != place).filter_map(|other| store.bindings.get(other));
        others.filter(|other| binds_or_claims(other)).cloned().collect()
    }

    pub fn users_of(&self, secret: &Meta) -> Vec<Arc<Binding>> {
        let store = self.store.read();
        let near = store.in_namespace(&secret.namespace).map(|(_, binding)| binding);
        near.filter(|binding| uses_secret(binding, secret)).cloned().collect()
    }

    /// Whether a Binding other than `except`, and not on its way out, binds a resource.
    pub fn is_bound_elsewhere(&self, resource: &str, except: &Place) -> bool {
        self.store.read().bindings.iter().any(|(place, binding)| {
            place != except
                && !binding.is_deleting()
                && (resources_of(binding).contains(resource) || binding.spec.mirror(resource).is_some())
        })
    }

    fn get(&self, binding: &str) -> Option<Arc<Binding>> {
        let (namespace, name) = binding.split_once('/')?;
        self.store.read().bindings.get(&Place::new(namespace, name)).cloned()
    }
}

impl Store {
    fn in_namespace<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = (&'a Place, &'a Arc<Binding>)> {
        let from = self.bindings.range(Place::new(namespace, "")..);
        from.take_while(move |(place, _)| place.namespace == namespace)
    }
}

impl Neighbours for Registry {
    fn uses_secret(&self, secret: &Meta) -> bool {
        !self.users_of(secret).is_empty()
    }

    fn exists(&self, binding: &str) -> bool {
        self.get(binding).is_some()
    }

    fn follows(&self, binding: &str, resource: &str) -> bool {
        let Some(binding) = self.get(binding).filter(|binding| !binding.is_deleting()) else { return false };
        match binding.spec.resources.iter().find(|bound| bound.name == resource) {
            Some(bound) => bound.schema != SchemaPolicy::External,
            None => binding.spec.resource_selector.is_some() && resources_of(&binding).contains(resource),
        }
    }

    fn in_namespace(&self, namespace: &str) -> Vec<Arc<Binding>> {
        self.store.read().in_namespace(namespace).map(|(_, binding)| binding.clone()).collect()
    }

    fn claim_paths(&self, resource: &str) -> Vec<String> {
        let store = self.store.read();
        let claims = store.bindings.values().flat_map(|binding| &binding.spec.permission_claims);
        let paths = claims.flat_map(|claim| &claim.references).filter(|path| path.resource == resource);
        paths.map(|path| path.json_path.clone()).collect()
    }
}
