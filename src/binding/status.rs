//! A Binding's status, computed from its links' reports; and what links remember, read back from it.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter::repeat,
    sync::Arc,
};

use bindery_api::{
    Binding, BindingSpec, BindingStatus, ConditionType, Reason,
    status::{
        Allowed, Flow, InventoryEntry, ObjectCounts, ObjectProblem, ProviderState as Phase, ProviderStatus,
        ResourceStatus, RevisionHealth, RolloutResult, Summary,
    },
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::jobs;
use crate::{
    decide::Key,
    link::{
        Counts, Delivery, Group, LISTED, Newest, Places, ProviderState, Record, Report, Role, TypeProblem,
    },
    object::{Place, Problem},
};

/// What the links and the router have to say.
#[derive(Default)]
pub struct Reports {
    pub links: Vec<Report>,
    /// The objects that no link can serve.
    pub unrouted: Counts,
    /// Whether the router has yet to look at the objects.
    pub routing: bool,
    /// Why it could not look at all of them.
    pub unlisted: Option<Problem>,
}

impl Reports {
    /// The counts of each link, and then the router's.
    pub fn counts(&self) -> impl Iterator<Item = (Option<&Report>, &Counts)> {
        self.links.iter().map(|report| (Some(report), &report.counts)).chain([(None, &self.unrouted)])
    }

    pub fn sum(&self, count: impl Fn(&Counts) -> i64) -> i64 {
        self.counts().map(|(_, counts)| count(counts)).sum()
    }

    /// Whether waiting would not tell more.
    pub fn have_answered(&self) -> bool {
        !self.routing && self.links.iter().all(Report::has_answered)
    }
}

/// The providers of a stored status.
pub fn remembered(status: &BindingStatus) -> Vec<ProviderState> {
    let everywhere =
        Arc::new(if status.allowed.is_none() { Places::of(&status.inventory) } else { Places::default() });
    let mut allowed = BTreeMap::new();
    for Allowed { cluster_ids, places } in status.allowed.iter().flatten() {
        let places = Arc::new(Places::from_stored(places));
        allowed.extend(cluster_ids.iter().map(|id| (id.clone(), places.clone())));
    }
    let allowed_by = |id: &String| allowed.get(id).unwrap_or(&everywhere).clone();
    let state = |provider: &ProviderStatus| ProviderState {
        allowed: provider.cluster_id.as_ref().map(allowed_by).unwrap_or_default(),
        name: provider.name.clone(),
        secret: provider.kubeconfig_secret_ref.clone(),
        selected: provider.selected,
        role: if provider.state == Some(Phase::Draining) { Role::Draining } else { Role::Active },
        id: provider.cluster_id.clone(),
        former_ids: provider.former_ids.clone(),
        offers: (status.resources.iter())
            .filter(|resource| !resource.unasked.contains(&provider.name))
            .map(|resource| (resource.name.clone(), resource.providers.contains(&provider.name)))
            .collect(),
        unreached_orphans: provider.unreached_orphans,
        jobs: provider.jobs.clone(),
        given: provider.attempted_revision.clone().or(provider.revision.clone()),
        ..ProviderState::default()
    };
    status.providers.iter().map(state).collect()
}

/// Sets what must survive a restart. A provider that has not answered yet keeps the state that it had.
pub fn remember(status: &mut BindingStatus, spec: &BindingSpec, reports: &Reports, group: &Group) {
    let inventory = group.inventory();
    status.orphaned_on.clone_from(&group.record.borrow().orphaned_on);
    status.former_jobs = jobs::grouped(&group.record.borrow().former_jobs);
    let states: Vec<_> = reports.links.iter().map(|report| &*report.provider).collect();
    let before: BTreeMap<_, _> =
        status.providers.iter().rev().map(|it| ((&it.name, &it.cluster_id), it)).collect();
    let updated = |it: &Report| provider(it, before.get(&(&it.provider.name, &it.provider.id)).copied());
    status.providers = reports.links.iter().map(updated).collect();
    let Newest { revision, sources_digest, source_revisions } = group.record.borrow().newest.clone();
    (status.revision, status.sources_digest, status.source_revisions) =
        (revision, sources_digest, source_revisions);
    let named = spec.resources.iter().map(|resource| resource.name.clone());
    let recorded = inventory.iter().filter(|entry| entry.flow == Flow::Bound).map(InventoryEntry::resource);
    let those = |name: &str, offers| {
        states.iter().filter(|state| state.offers(name) == offers).map(|state| state.name.clone()).collect()
    };
    let resource = |name: String| ResourceStatus {
        providers: those(&name, Some(true)),
        unasked: those(&name, None),
        name,
    };
    status.resources = named.chain(recorded).collect::<BTreeSet<_>>().into_iter().map(resource).collect();
    status.inventory = inventory;
    status.allowed = Some(allowed(&states));
}

/// What the links of a Binding share, as it is stored.
pub fn record(binding: &Binding) -> Record {
    let none = BindingStatus::default();
    let status = binding.status.as_ref().unwrap_or(&none);
    let (inventory, orphaned_on) = (status.inventory.clone(), status.orphaned_on.clone());
    let newest = Newest {
        revision: status.revision.clone(),
        sources_digest: status.sources_digest.clone(),
        source_revisions: status.source_revisions.clone(),
    };
    Record {
        inventory,
        orphaned_on,
        newest,
        retained: retained(status),
        former_jobs: jobs::elsewhere(binding),
        ..Record::default()
    }
}

/// The revisions that a roll-out may yet give to a provider.
pub fn retained(status: &BindingStatus) -> BTreeSet<String> {
    let Some(progress) = &status.rollout else { return BTreeSet::new() };
    let completed = progress.history.iter().filter(|entry| entry.result == RolloutResult::Complete);
    completed
        .map(|entry| &entry.revision)
        .chain(&progress.previous)
        .chain([&progress.revision])
        .cloned()
        .collect()
}

/// Providers that have allowed the same places share an entry.
fn allowed(states: &[&ProviderState]) -> Vec<Allowed> {
    let mut providers: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for state in states.iter().filter(|state| *state.allowed != Places::default()) {
        providers.entry(&*state.allowed).or_default().extend(state.id.clone());
    }
    let entry = |(places, cluster_ids): (&Places, _)| Allowed { cluster_ids, places: places.stored() };
    providers.into_iter().map(entry).collect()
}

fn provider(
    Report { provider: state, delivery, .. }: &Report,
    before: Option<&ProviderStatus>,
) -> ProviderStatus {
    let mut provider = before.cloned().unwrap_or_default();
    provider.name.clone_from(&state.name);
    provider.cluster_id.clone_from(&state.id);
    provider.kubeconfig_secret_ref.clone_from(&state.secret);
    provider.former_ids.clone_from(&state.former_ids);
    provider.jobs.clone_from(&state.jobs);
    (provider.selected, provider.unreached_orphans) = (state.selected, state.unreached_orphans);
    let health = match delivery {
        Delivery::Applied(health) => {
            provider.revision.clone_from(&state.given);
            Some(*health)
        }
        Delivery::Sweeping if provider.revision == state.given => provider.health,
        Delivery::Sweeping | Delivery::Unseen | Delivery::Incomplete => Some(RevisionHealth::Unknown),
    };
    provider.health = health.filter(|_| provider.revision.is_some());
    provider.attempted_revision = state.given.clone().filter(|_| state.given != provider.revision);
    if state.is_connected() || state.credentials.is_some() {
        provider.credentials_expire = state.credentials.map(|validity| Time(validity.until));
    }
    if let Some(connection) = &state.connection {
        provider.state = Some(if connection.is_ok() { Phase::Connected } else { Phase::Failing });
        provider.reason = state.failure().map(|problem| problem.reason.to_string());
        provider.message = state.failure().map(|problem| problem.message.clone());
    }
    if state.role == Role::Active {
        provider.state.take_if(|state| *state == Phase::Draining);
    } else {
        provider.state = Some(Phase::Draining);
    }
    provider
}

/// The problems of whole types that count, each with its link.
pub fn type_problems(reports: &Reports) -> impl Iterator<Item = (&Report, &TypeProblem)> {
    let may_offer =
        |report: &Report, resource: &str| report.provider.offers(resource).unwrap_or(!report.has_answered());
    let all = reports.links.iter().flat_map(|report| repeat(report).zip(&report.type_problems));
    all.filter(move |(_, type_problem)| {
        !type_problem.unless_offered
            || !reports.links.iter().any(|other| may_offer(other, &type_problem.resource))
    })
}

/// The first problems: those of whole resources, then those of objects.
pub fn problems(reports: &Reports) -> Vec<ObjectProblem> {
    let lasting = type_problems(reports).filter(|(_, found)| found.problem.reason != Reason::Progressing);
    let whole: BTreeSet<_> =
        lasting.map(|(report, found)| listed(Some(report), &found.resource, &found.problem)).collect();
    whole.into_iter().chain(of_objects(reports, |counts| &counts.problems)).take(LISTED).collect()
}

/// In the order of their keys, and then of their providers' names.
fn of_objects(
    reports: &Reports,
    list: fn(&Counts) -> &[(Key, Problem)],
) -> impl Iterator<Item = ObjectProblem> {
    let each = reports.counts().flat_map(|(report, counts)| repeat(report).zip(list(counts)));
    let mut all: Vec<_> = each.collect();
    all.sort_by_key(|(report, (key, _))| (key, report.map(|report| &report.provider.name)));
    all.into_iter().take(LISTED).map(|(report, (key, problem))| {
        let Place { namespace, name } = key.place.clone();
        ObjectProblem { namespace, name, ..listed(report, &key.type_id.resource, problem) }
    })
}

pub fn listed(report: Option<&Report>, resource: &str, problem: &Problem) -> ObjectProblem {
    ObjectProblem {
        resource: resource.to_owned(),
        provider: report.map(|report| report.provider.name.clone()).unwrap_or_default(),
        reason: problem.reason.to_string(),
        message: problem.message.clone(),
        ..ObjectProblem::default()
    }
}

pub fn counts(reports: &Reports) -> ObjectCounts {
    let (total, synced) = (reports.sum(|counts| counts.total), reports.sum(|counts| counts.synced));
    ObjectCounts { total, synced, healthy: reports.sum(|counts| counts.healthy) }
}

/// Sets the figures and lists that say how things are.
pub fn describe(status: &mut BindingStatus, reports: &Reports) {
    let objects = counts(reports);
    let providers = reports.links.iter();
    let connected = providers.clone().filter(|report| report.provider.is_connected()).count();
    status.summary = Some(Summary {
        providers: format!("{connected}/{}", providers.count()),
        objects: format!("{}/{}", objects.synced, objects.total),
    });
    status.objects = Some(objects);
    status.problems = problems(reports);
    status.unhealthy = of_objects(reports, |counts| &counts.unhealthy).collect();
}

/// Whether the APIs that a Binding binds can be used, whatever has become of single objects. Those are their authors'
/// to mend, who need the Binding for that.
pub fn is_usable(spec: &BindingSpec, status: &BindingStatus) -> bool {
    let holds = |part| status.condition(part).is_some_and(|condition| condition.status == "True");
    let of_object = |problem: &ObjectProblem| !problem.name.is_empty();
    spec.manifests.is_empty()
        && !spec.suspend
        && holds(ConditionType::Connected)
        && holds(ConditionType::SchemaSynced)
        && status.problems.iter().all(of_object)
        && (holds(ConditionType::Synced) || !status.problems.is_empty())
}
