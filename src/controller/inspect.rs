//! The controller's own planner, run from the command line for one Binding.

use std::{sync::Arc, time::Duration};

use bindery_api::{
    Binding, ConditionType, Reason,
    binding::{ClaimedResource, DeletionPolicy, Direction},
    status::{Flow, ObjectProblem},
};
use futures::future::join_all;
use tokio::time::Instant;

use super::{
    Context,
    binding::{roster, status},
    registry::{Registry, place_of},
};
use crate::{
    cluster::{Connection, Feed, Kind, Object, Place, Problem, Session, cluster_id, kubeconfig::Allowances},
    engine::{Config, Driver, Effect, Notebook, PlannedWrite},
    source::Claims,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scenario {
    Sweep,
    Unbind,
    /// The changes are the strays, each as a delete.
    Strays,
}

pub struct Rehearsal {
    pub changes: Vec<PlannedWrite>,
    pub problems: Vec<ObjectProblem>,
    /// Whether every provider and every list could be read.
    pub complete: bool,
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
        let driver = self.driver(Scenario::Sweep, &Arc::default()).await?;
        let links = driver.links();
        Ok(join_all(links.iter().map(async |link| (link.standing().name.clone(), link.connection().await)))
            .await)
    }

    /// What a sweep would do. It writes nothing.
    pub async fn rehearse(&self, scenario: Scenario) -> Result<Rehearsal, Problem> {
        self.sweep(scenario, Notebook::default()).await
    }

    /// Deletes those of the victims that still are strays.
    pub async fn prune(&self, victims: &[PlannedWrite]) -> Result<Rehearsal, Problem> {
        let condemned = victims.iter().filter_map(|victim| victim.stray.clone()).collect();
        self.sweep(Scenario::Strays, Notebook { condemned, ..Notebook::default() }).await
    }

    /// What one bound object refers to, in the consumer.
    pub fn claims_of(&self, resource: &str, object: &Object) -> Vec<(ClaimedResource, Direction, Place)> {
        let claims = Claims::new(&self.binding.spec, &place_of(&self.binding).namespace);
        let mut keys: Vec<_> = claims
            .iter()
            .flat_map(|claims| claims.references(resource, object))
            .map(|reference| reference.key)
            .collect();
        keys.dedup();
        let direction =
            |flow| if flow == Flow::Export { Direction::ToProvider } else { Direction::FromProvider };
        keys.into_iter()
            .filter_map(|key| Some((key.lane.resource.parse().ok()?, direction(key.lane.flow), key.place)))
            .collect()
    }

    async fn sweep(&self, scenario: Scenario, notebook: Notebook) -> Result<Rehearsal, Problem> {
        let notebook = Arc::new(notebook);
        let driver = self.driver(scenario, &notebook).await?;
        driver.tend_unrouted();
        // Where an object goes depends on what the other providers have, which only a sweep shows.
        if driver.links().len() > 1 && notebook.condemned.is_empty() {
            driver.sweep_once().await;
            notebook.changes.lock().clear();
        }
        driver.sweep_once().await;
        let reports = driver.reports();
        let failures = reports.iter().filter_map(|report| {
            report.standing.failure().map(|problem| ObjectProblem {
                provider: report.standing.name.clone(),
                reason: problem.reason.to_string(),
                message: problem.message.clone(),
                ..ObjectProblem::default()
            })
        });
        let mut problems: Vec<_> = failures.collect();
        let unread = |reason| !matches!(reason, Reason::Progressing | Reason::SchemaMismatch);
        let complete = problems.is_empty()
            && !status::setbacks(&reports).any(|(_, setback)| unread(setback.problem.reason));
        problems.extend(status::problems(&reports));
        let mut changes = std::mem::take(&mut *notebook.changes.lock());
        changes.retain(|change| {
            scenario != Scenario::Strays || change.stray.is_some() && change.effect == Effect::Delete
        });
        changes.sort_by(|a, b| (&a.provider, &a.kind, &a.place).cmp(&(&b.provider, &b.kind, &b.place)));
        Ok(Rehearsal { changes, problems, complete })
    }

    async fn driver(&self, scenario: Scenario, notebook: &Arc<Notebook>) -> Result<Driver, Problem> {
        let (context, mut binding) = (self.context().await?, self.binding.clone());
        let stored = binding.status.clone().unwrap_or_default();
        let mut remembered = status::remembered(&stored);
        if scenario == Scenario::Strays {
            binding.spec.deletion_policy = DeletionPolicy::Delete;
            for standing in &mut remembered {
                standing.unreached_orphans = false;
            }
        }
        let unbinding = scenario == Scenario::Unbind || binding.metadata.deletion_timestamp.is_some();
        let (terms, _) = context.terms(&binding, &stored.inventory, unbinding).await?;
        let config =
            Config { notebook: Some(notebook.clone()), ..context.config(&binding, &terms, Instant::now()) };
        let driver = Driver::manual(config, stored.inventory);
        roster::arrange(&driver, &binding.spec, &context.providers(&binding).await?, remembered);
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
