//! The controller's own planner, run from the command line for one Binding.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bindery_api::{
    Binding, ConditionType, Reason,
    binding::{ClaimedResource, DeletionPolicy, Direction},
    status::{Flow, ObjectProblem},
};
use futures::future::join_all;

use super::{
    Context, inventory, providers,
    registry::{Registry, place_of},
    resolve::Lasting,
    rollout::SecretLabels,
    router::Router,
    status::{self, Reports},
};
use crate::{
    cluster::{Connection, ListQuery, Session, cluster_id, kubeconfig::Allowances},
    decide::{Key, removal::Cause, view::Addition},
    link::{ById, DryRun, Effect, Group, Link, Links, PlannedWrite, Record, Report, Role, connect},
    object::{Kind, Object, Place, Problem, Result},
    source::{
        self, Claims,
        manifests::{DEFAULT_HOSTS, Files, Memory, Patience},
    },
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scenario {
    Sweep,
    Unbind,
    /// The changes are the strays, each as a delete.
    Strays,
    /// The changes are the removals that pruning and unbinding still owe, with nothing to wait for.
    Pending,
}

impl Scenario {
    fn shows(self, change: &PlannedWrite) -> bool {
        let cause = change.removal.as_ref().map(|(cause, _)| *cause);
        match self {
            Self::Sweep | Self::Unbind => true,
            Self::Strays => matches!(cause, Some(Cause::Stray { .. })) && change.effect == Effect::Delete,
            Self::Pending => matches!(cause, Some(Cause::Pruned | Cause::Unbound)),
        }
    }
}

pub struct Planned {
    pub changes: Vec<PlannedWrite>,
    /// What others have added to copies, and would stay.
    pub additions: ById<Vec<Addition>>,
    pub problems: Vec<ObjectProblem>,
    /// Whether every provider and every list could be read.
    pub complete: bool,
}

impl Planned {
    fn of(changes: Vec<PlannedWrite>, reports: &Reports) -> Self {
        let on = |report: &Report, problem: &Problem| status::listed(Some(report), "", problem);
        let mut problems: Vec<_> =
            reports.links.iter().filter_map(|report| Some(on(report, report.provider.failure()?))).collect();
        let unread = |reason| {
            !matches!(reason, Reason::Progressing | Reason::SchemaMismatch | Reason::DependencyNotReady)
        };
        let complete = problems.is_empty()
            && reports.unlisted.is_none()
            && !status::type_problems(reports).any(|(_, type_problem)| unread(type_problem.problem.reason));
        problems.extend(status::problems(reports));
        for report in &reports.links {
            let pending = report.counts.first_pending.iter();
            problems.extend(
                pending.map(|(key, until)| on(report, &until.clone().about(format!("the removal of {key}")))),
            );
        }
        Self { changes, additions: ById::new(), problems, complete }
    }
}

pub struct Inspector {
    home: Session,
    binding: Binding,
    allowances: Allowances,
    /// Manifests in place of the Binding's own.
    pub local: Option<Files>,
}

impl Inspector {
    pub fn new(home: &Session, binding: &Binding, allowances: Allowances) -> Self {
        Self { home: home.clone(), binding: binding.clone(), allowances, local: None }
    }

    /// A fresh connection to each provider, by its name.
    pub async fn providers(&self) -> Result<Vec<(String, Result<Connection>)>> {
        let (links, ..) = self.links(&self.context(Arc::default()).await?, Scenario::Sweep).await?;
        let (config, links) = (links.config(), links.group.links());
        let named = async |link: &Link| (link.provider().name.clone(), connect(link, &config).await);
        Ok(join_all(links.iter().map(named)).await)
    }

    /// What a sweep would do. It writes nothing.
    pub async fn plan(&self, scenario: Scenario) -> Result<Planned> {
        self.sweep(scenario, &[]).await
    }

    /// Makes those of the removals that the planner still calls for.
    pub async fn carry_out(&self, scenario: Scenario, removals: &[PlannedWrite]) -> Result<Planned> {
        self.sweep(scenario, removals).await
    }

    /// What one bound object refers to, in the consumer.
    pub fn claims_of(&self, resource: &str, object: &Object) -> Vec<(ClaimedResource, Direction, Place)> {
        let claims = Claims::readable(&self.binding.spec, &place_of(&self.binding).namespace);
        let mut keys: Vec<_> =
            claims.references(resource, object).into_iter().map(|reference| reference.key).collect();
        keys.dedup();
        let direction =
            |flow| if flow == Flow::Export { Direction::ToProvider } else { Direction::FromProvider };
        let claim =
            |key: Key| Some((key.type_id.resource.parse().ok()?, direction(key.type_id.flow), key.place));
        keys.into_iter().filter_map(claim).collect()
    }

    fn unbinds(&self, scenario: Scenario) -> bool {
        scenario == Scenario::Unbind || self.binding.is_deleting()
    }

    async fn sweep(&self, scenario: Scenario, confirmed: &[PlannedWrite]) -> Result<Planned> {
        if !self.unbinds(scenario) {
            source::validate(&self.binding.spec)?;
        }
        let dry_run = Arc::new(DryRun::new(scenario == Scenario::Sweep));
        let context = self.context(dry_run.clone()).await?;
        let (mut links, router, lasting) = self.links(&context, scenario).await?;
        // Where an object goes, and whether a provider has drained, only a sweep of them all shows.
        let known = links.group.providers();
        if known.len() > 1 || known.iter().any(|provider| provider.role != Role::Active) {
            links.sweep_once().await;
            providers::retire(&links, self.binding.spec.deletion_policy, &[]).await;
        }
        dry_run.restart(confirmed.iter().filter_map(|change| Some(change.removal.clone()?.1)).collect());
        links.sweep_once().await;
        let unlisted = router.list().await;
        router.attend().await;
        if matches!(scenario, Scenario::Sweep | Scenario::Unbind) {
            let needed = inventory::needed(&links.group, &self.binding.spec);
            let needed = if self.unbinds(scenario) { Some(Vec::new()) } else { needed };
            for entry in links.group.inventory() {
                if needed.as_ref().is_some_and(|needed| !needed.iter().any(|kept| kept.same_type(&entry))) {
                    context.tear_down(&links.config(), &entry).await?;
                }
            }
        }
        let (additions, mut changes) = (dry_run.additions(), dry_run.restart(BTreeSet::new()));
        changes.retain(|change| scenario.shows(change));
        let (links, unrouted) = (links.reports(), lasting.unrouted.counts());
        Ok(Planned {
            additions,
            ..Planned::of(changes, &Reports { links, unrouted, routing: false, unlisted })
        })
    }

    async fn links(&self, context: &Context, scenario: Scenario) -> Result<(Links, Arc<Router>, Lasting)> {
        let mut binding = self.binding.clone();
        let stored = binding.status.clone().unwrap_or_default();
        let mut remembered = status::remembered(&stored);
        if scenario == Scenario::Strays {
            (binding.spec.deletion_policy, binding.metadata.creation_timestamp) =
                (DeletionPolicy::Delete, None);
            for state in &mut remembered {
                state.unreached_orphans = false;
            }
        }
        let unbinding = self.unbinds(scenario);
        let (resolved, _) = context.resolve(&binding, &stored.inventory, unbinding).await?;
        let memory = match scenario {
            Scenario::Sweep => Memory::preview(self.local.clone()),
            Scenario::Pending => Memory::new(Patience::None),
            Scenario::Unbind | Scenario::Strays => Memory::new(Patience::Applied),
        };
        let lasting = Lasting::new(
            Group::new(Record { orphaned_on: BTreeSet::new(), ..status::record(&binding) }, None),
            memory,
            None,
        );
        let (spec, bound) = context.spec(&binding, &resolved, &lasting, context.writer.clone());
        let (router, links) = (Router::new(&spec.config, &bound), Links::new(spec));
        providers::arrange(&links, &binding.spec, &context.providers(&binding, unbinding).await?, remembered)
            .await;
        SecretLabels::default().order_as_stored(&self.home, &binding, &links.group).await?;
        Ok((links, router, lasting))
    }

    /// The controller's flags are not known here. Their effects show in the Binding's status.
    async fn context(&self, dry_run: Arc<DryRun>) -> Result<Context> {
        let (place, status) = (place_of(&self.binding), self.binding.status.as_ref());
        let recorded_id = status.and_then(|status| status.consumer_id.clone());
        let own_id = match (cluster_id(&self.home).await, &recorded_id) {
            (Err(error), Some(recorded)) if error.is_forbidden() => recorded.clone(),
            (id, _) => id?,
        };
        let (kind, registry) = (Kind::of::<Binding>(), Registry::default());
        let own = ListQuery::new(&kind, &place.namespace);
        let all: Vec<Binding> = match self.home.list_all(&ListQuery::new(&kind, "")).await {
            Err(error) if error.is_forbidden() => self.home.list_all(&own).await?,
            all => all?,
        };
        for binding in all {
            registry.set(&place_of(&binding), Some(&Arc::new(binding)));
        }
        let synced = status.and_then(|status| status.condition(ConditionType::Synced));
        let denied = synced.is_some_and(|synced| synced.reason == Reason::AccessDenied.to_string());
        Ok(Context {
            home: self.home.clone(),
            namespace: if denied { String::new() } else { place.namespace },
            consumer: recorded_id.unwrap_or_else(|| own_id.clone()),
            own_id,
            allowances: self.allowances.clone(),
            default_account: status.and_then(|status| status.default_service_account.clone()),
            shard: String::new(),
            artifact_hosts: DEFAULT_HOSTS.map(String::from).into(),
            poll_window: Duration::ZERO,
            registry: Arc::new(registry),
            writer: dry_run,
            dialer: None,
        })
    }
}
