//! A Binding's status, computed from its links' reports; and what links remember, read back from it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bindery_api::{
    BindingSpec, BindingStatus,
    status::{
        Allowed, Flow, InventoryEntry, ObjectCounts, ObjectProblem, ProviderState, ProviderStatus,
        ResourceStatus, Summary,
    },
};

use crate::{
    cluster::Problem,
    engine::{LISTED, Places, Report, Role, Setback, Standing},
};

/// The providers of a stored status.
pub fn remembered(status: &BindingStatus) -> Vec<Standing> {
    let everywhere =
        Arc::new(if status.allowed.is_none() { Places::of(&status.inventory) } else { Places::default() });
    let mut allowed = BTreeMap::new();
    for Allowed { cluster_ids, places } in status.allowed.iter().flatten() {
        let places = Arc::new(Places::from_stored(places));
        allowed.extend(cluster_ids.iter().map(|id| (id, places.clone())));
    }
    let standing = |provider: &ProviderStatus| Standing {
        allowed: provider
            .cluster_id
            .as_ref()
            .map(|id| allowed.get(id).unwrap_or(&everywhere).clone())
            .unwrap_or_default(),
        name: provider.name.clone(),
        secret: provider.kubeconfig_secret_ref.clone(),
        selected: provider.selected,
        role: if provider.state == Some(ProviderState::Draining) { Role::Draining } else { Role::Active },
        id: provider.cluster_id.clone(),
        former_ids: provider.former_ids.clone(),
        offers: (status.resources.iter())
            .filter(|resource| !resource.unasked.contains(&provider.name))
            .map(|resource| (resource.name.clone(), resource.providers.contains(&provider.name)))
            .collect(),
        unreached_orphans: provider.unreached_orphans,
        jobs: provider.jobs.clone(),
        ..Standing::default()
    };
    status.providers.iter().map(standing).collect()
}

/// Sets what must survive a restart. A provider that has not answered yet keeps the state that it had.
pub fn remember(
    status: &mut BindingStatus,
    spec: &BindingSpec,
    reports: &[Report],
    inventory: Vec<InventoryEntry>,
) {
    let standings: Vec<_> = providers(reports).map(|report| &*report.standing).collect();
    status.providers = standings.iter().map(|standing| provider(standing, &status.providers)).collect();
    let named = spec.resources.iter().map(|resource| resource.name.clone());
    let recorded = inventory.iter().filter(|entry| entry.flow == Flow::Bound).map(InventoryEntry::resource);
    let those = |name: &str, offers| {
        standings
            .iter()
            .filter(|standing| standing.offers(name) == offers)
            .map(|standing| standing.name.clone())
            .collect()
    };
    let resource = |name: String| ResourceStatus {
        providers: those(&name, Some(true)),
        unasked: those(&name, None),
        name,
    };
    status.resources = named.chain(recorded).collect::<BTreeSet<_>>().into_iter().map(resource).collect();
    status.inventory = inventory;
    status.allowed = Some(allowed(&standings));
}

/// Providers that have allowed the same places share an entry.
fn allowed(standings: &[&Standing]) -> Vec<Allowed> {
    let mut providers: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for standing in standings.iter().filter(|standing| *standing.allowed != Places::default()) {
        providers.entry(&*standing.allowed).or_default().extend(standing.id.clone());
    }
    providers
        .into_iter()
        .map(|(places, cluster_ids)| Allowed { cluster_ids, places: places.stored() })
        .collect()
}

fn provider(standing: &Standing, before: &[ProviderStatus]) -> ProviderStatus {
    let before =
        before.iter().find(|before| before.name == standing.name && before.cluster_id == standing.id);
    let mut provider = before.cloned().unwrap_or_default();
    provider.name.clone_from(&standing.name);
    provider.cluster_id.clone_from(&standing.id);
    provider.kubeconfig_secret_ref.clone_from(&standing.secret);
    provider.former_ids.clone_from(&standing.former_ids);
    provider.jobs.clone_from(&standing.jobs);
    (provider.selected, provider.unreached_orphans) = (standing.selected, standing.unreached_orphans);
    if let Some(connection) = &standing.connection {
        provider.state =
            Some(if connection.is_ok() { ProviderState::Connected } else { ProviderState::Failing });
        provider.reason = standing.failure().map(|problem| problem.reason.to_string());
        provider.message = standing.failure().map(|problem| problem.message.clone());
    }
    if standing.role == Role::Active {
        provider.state.take_if(|state| *state == ProviderState::Draining);
    } else {
        provider.state = Some(ProviderState::Draining);
    }
    provider
}

/// The reports of the links that have a provider.
pub fn providers(reports: &[Report]) -> impl Iterator<Item = &Report> + Clone {
    reports.iter().filter(|report| report.has_provider)
}

/// The setbacks that count, each with its link.
pub fn setbacks(reports: &[Report]) -> impl Iterator<Item = (&Report, &Setback)> {
    let may_offer = |report: &Report, resource: &str| {
        report.has_provider && report.standing.offers(resource).unwrap_or(!report.has_answered())
    };
    let all = reports.iter().flat_map(|report| report.setbacks.iter().map(move |setback| (report, setback)));
    all.filter(move |(_, setback)| {
        !setback.unless_offered || !reports.iter().any(|other| may_offer(other, &setback.resource))
    })
}

/// The first problems: those of whole resources, then those of objects.
pub fn problems(reports: &[Report]) -> Vec<ObjectProblem> {
    let listed = |report: &Report, resource: &str, problem: &Problem| ObjectProblem {
        resource: resource.to_owned(),
        provider: report.standing.name.clone(),
        reason: problem.reason.to_string(),
        message: problem.message.clone(),
        ..ObjectProblem::default()
    };
    let lasting =
        setbacks(reports).filter(|(_, setback)| setback.problem.reason != bindery_api::Reason::Progressing);
    let whole: BTreeSet<_> =
        lasting.map(|(report, setback)| listed(report, &setback.resource, &setback.problem)).collect();
    let mut objects = BTreeMap::new();
    for report in reports {
        for (key, problem) in &report.tally.problems {
            let (namespace, name) = (key.place.namespace.clone(), key.place.name.clone());
            objects.insert(
                (key, &report.standing.name),
                ObjectProblem { namespace, name, ..listed(report, &key.lane.resource, problem) },
            );
        }
    }
    whole.into_iter().chain(objects.into_values()).take(LISTED).collect()
}

pub fn counts(reports: &[Report]) -> ObjectCounts {
    reports.iter().map(|report| &report.tally).fold(ObjectCounts::default(), |sum, tally| ObjectCounts {
        total: sum.total + tally.total,
        synced: sum.synced + tally.synced,
        healthy: sum.healthy + tally.healthy,
    })
}

/// Sets the figures and lists that say how things are.
pub fn describe(status: &mut BindingStatus, reports: &[Report]) {
    let objects = counts(reports);
    let providers = providers(reports);
    let connected = providers.clone().filter(|report| report.standing.is_connected()).count();
    status.summary = Some(Summary {
        providers: format!("{connected}/{}", providers.count()),
        objects: format!("{}/{}", objects.synced, objects.total),
    });
    status.objects = Some(objects);
    status.problems = problems(reports);
}
