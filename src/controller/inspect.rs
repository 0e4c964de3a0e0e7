//! The controller's own planner, run from the command line for one Binding.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bindery_api::{
    Binding, ConditionType, Reason,
    binding::{ClaimedResource, DeletionPolicy, Direction},
    status::{Flow, InventoryEntry, ObjectProblem},
};
use futures::future::join_all;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use tokio::time::Instant;

use super::{
    Context,
    binding::{roster, status},
    registry::{Registry, place_of},
};
use crate::{
    cluster::{Connection, Feed, Kind, Object, Place, Problem, Session, cluster_id, kubeconfig::Allowances},
    decide::removal::Cause,
    engine::{Config, Driver, Effect, Notebook, PlannedWrite, Report, Role},
    source::{self, Claims},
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

pub struct Rehearsal {
    pub changes: Vec<PlannedWrite>,
    pub problems: Vec<ObjectProblem>,
    /// Whether every provider and every list could be read.
    pub complete: bool,
}

impl Rehearsal {
    fn of(changes: Vec<PlannedWrite>, reports: &[Report]) -> Self {
        let on = |report: &Report, problem: &Problem| ObjectProblem {
            provider: report.standing.name.clone(),
            reason: problem.reason.to_string(),
            message: problem.message.clone(),
            ..ObjectProblem::default()
        };
        let mut problems: Vec<_> =
            reports.iter().filter_map(|report| Some(on(report, report.standing.failure()?))).collect();
        let unread = |reason| !matches!(reason, Reason::Progressing | Reason::SchemaMismatch);
        let complete = problems.is_empty()
            && !status::setbacks(reports).any(|(_, setback)| unread(setback.problem.reason));
        problems.extend(status::problems(reports));
        for report in reports {
            let pending = report.tally.first_pending.iter();
            problems.extend(
                pending.map(|(key, until)| on(report, &until.clone().about(format!("the removal of {key}")))),
            );
        }
        Self { changes, problems, complete }
    }
}

pub struct Inspector {
    home: Session,
    binding: Binding,
    allowances: Allowances,
}

impl Inspector {
    pub fn new(home: &Session, binding: &Binding, allowances: Allowances) -> Self {
        Self { home: home.clone(), binding: binding.clone(), allowances }
    }

    /// A fresh connection to each provider, by its name.
    pub async fn providers(&self) -> Result<Vec<(String, Result<Connection, Problem>)>, Problem> {
        let driver = self.driver(&self.context().await?, Scenario::Sweep, &Arc::default()).await?;
        let links = driver.links();
        Ok(join_all(links.iter().map(async |link| (link.standing().name.clone(), link.connection().await)))
            .await)
    }

    /// What a sweep would do. It writes nothing.
    pub async fn rehearse(&self, scenario: Scenario) -> Result<Rehearsal, Problem> {
        self.sweep(scenario, &[]).await
    }

    /// Makes those of the removals that the planner still calls for.
    pub async fn carry_out(
        &self,
        scenario: Scenario,
        removals: &[PlannedWrite],
    ) -> Result<Rehearsal, Problem> {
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
        keys.into_iter()
            .filter_map(|key| Some((key.lane.resource.parse().ok()?, direction(key.lane.flow), key.place)))
            .collect()
    }

    fn unbinds(&self, scenario: Scenario) -> bool {
        scenario == Scenario::Unbind || self.binding.metadata.deletion_timestamp.is_some()
    }

    async fn sweep(&self, scenario: Scenario, confirmed: &[PlannedWrite]) -> Result<Rehearsal, Problem> {
        if !self.unbinds(scenario) {
            source::validate(&self.binding.spec)?;
        }
        let (context, notebook) =
            (self.context().await?, Arc::new(Notebook::new(scenario == Scenario::Pending)));
        let driver = self.driver(&context, scenario, &notebook).await?;
        driver.tend_unrouted();
        // Where an object goes, and whether a provider has drained, only a sweep of them all shows.
        let links = driver.links();
        if links.len() > 1 || links.iter().any(|link| link.standing().role != Role::Active) {
            driver.sweep_once().await;
            roster::retire(&driver, self.binding.spec.deletion_policy, &[]);
            notebook.take();
        }
        notebook
            .confirmed
            .lock()
            .extend(confirmed.iter().filter_map(|change| Some(change.removal.clone()?.1)));
        driver.sweep_once().await;
        let mut changes = notebook.take();
        if matches!(scenario, Scenario::Sweep | Scenario::Unbind) {
            let inventory = driver.inventory();
            let needed = if self.unbinds(scenario) {
                Vec::new()
            } else {
                driver.needed_inventory(&self.binding.spec).unwrap_or(inventory.clone())
            };
            for entry in inventory.iter().filter(|entry| !needed.iter().any(|kept| kept.same_type(entry))) {
                changes.extend(self.teardown(&context, entry, &changes).await?);
            }
        }
        changes.retain(|change| scenario.shows(change));
        Ok(Rehearsal::of(changes, &driver.reports()))
    }

    /// What the controller does itself, once the links are done with a type.
    async fn teardown(
        &self,
        context: &Context,
        entry: &InventoryEntry,
        planned: &[PlannedWrite],
    ) -> Result<Vec<PlannedWrite>, Problem> {
        let (kind, mut changes) = (Kind::from(entry), Vec::new());
        let planned: BTreeSet<_> = planned
            .iter()
            .filter(|change| change.in_consumer && change.kind == kind)
            .map(|change| &change.place)
            .collect();
        for copy in context
            .imports(&self.binding, entry)
            .await?
            .iter()
            .filter(|copy| !planned.contains(&copy.place()))
        {
            changes.push(PlannedWrite::local(Effect::Release, kind.clone(), copy.place()));
        }
        if context.unused_crd(&self.binding, entry).await?.is_some() {
            let (kind, place) = (Kind::of::<CustomResourceDefinition>(), Place::global(entry.resource()));
            changes.push(PlannedWrite::local(Effect::Delete, kind, place));
        }
        Ok(changes)
    }

    async fn driver(
        &self,
        context: &Context,
        scenario: Scenario,
        notebook: &Arc<Notebook>,
    ) -> Result<Driver, Problem> {
        let mut binding = self.binding.clone();
        let stored = binding.status.clone().unwrap_or_default();
        let mut remembered = status::remembered(&stored);
        if scenario == Scenario::Strays {
            (binding.spec.deletion_policy, binding.metadata.creation_timestamp) =
                (DeletionPolicy::Delete, None);
            for standing in &mut remembered {
                standing.unreached_orphans = false;
            }
        }
        let unbinding = self.unbinds(scenario);
        let (terms, _) = context.terms(&binding, &stored.inventory, unbinding).await?;
        let config =
            Config { notebook: Some(notebook.clone()), ..context.config(&binding, &terms, Instant::now()) };
        let driver = Driver::manual(config, stored.inventory);
        roster::arrange(&driver, &binding.spec, &context.providers(&binding, unbinding).await?, remembered);
        Ok(driver)
    }

    /// The controller's flags are not known here. Their effects show in the Binding's status.
    async fn context(&self) -> Result<Context, Problem> {
        let (place, status) = (place_of(&self.binding), self.binding.status.as_ref());
        let recorded_id = status.and_then(|status| status.consumer_id.clone());
        let own_id = match (cluster_id(&self.home).await, &recorded_id) {
            (Err(error), Some(recorded)) if error.is_forbidden() => recorded.clone(),
            (id, _) => id?,
        };
        let (kind, registry) = (Kind::of::<Binding>(), Registry::default());
        let all: Vec<Binding> = match self.home.list_all(&Feed::new(&kind, "")).await {
            Err(error) if error.is_forbidden() => {
                self.home.list_all(&Feed::new(&kind, &place.namespace)).await?
            }
            all => all?,
        };
        registry.fill(all);
        let synced = status.and_then(|status| status.condition(ConditionType::Synced));
        let denied = synced.is_some_and(|synced| synced.reason == Reason::AccessDenied.to_string());
        Ok(Context {
            home: self.home.clone(),
            namespace: if denied { String::new() } else { place.namespace },
            consumer: recorded_id.unwrap_or_else(|| own_id.clone()),
            own_id,
            allowances: self.allowances.clone(),
            default_account: None,
            poll_window: Duration::ZERO,
            registry: Arc::new(registry),
        })
    }
}
