//! The dry runs of a new revision: for each provider, one sweep of a link of its own that writes nothing.

use std::{sync::Arc, time::Duration};

use bindery_api::{Binding, Reason};
use futures::future::join_all;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{Context, resolve::Lasting};
use crate::{
    backoff::Backoff,
    cluster::Gate,
    decide::rollout::{Order, Preflight},
    link::{DryRun, Group, Links, ProviderState, Record, Role},
    object::{Problem, may_be_custom, problem},
    source::{
        ResolvedSpec,
        manifests::{Manifests, Memory, Patience, depends},
    },
};

/// Each has a link, a connection and a ledger.
static TRIALS: Gate = Gate::under_load(64, Duration::from_secs(1), Duration::from_secs(5));
const SHORTEST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_mins(2);

pub struct Trial {
    pub context: Arc<Context>,
    pub binding: Arc<Binding>,
    pub resolved: ResolvedSpec,
    /// Of the links that write.
    pub group: Arc<Group>,
    pub revision: String,
    /// For one provider.
    pub deadline: Duration,
}

impl Trial {
    /// Tries until no provider refuses.
    pub async fn run(self, results: watch::Sender<Option<Preflight>>) {
        let mut backoff = Backoff::default();
        loop {
            let result = self.on_all().await;
            let passed = result.refusal.is_none();
            results.send_replace(Some(result));
            self.group.urgent_news.notify_one();
            if passed {
                return;
            }
            sleep(SHORTEST_PAUSE + backoff.next(LONGEST_PAUSE)).await;
        }
    }

    async fn on_all(&self) -> Preflight {
        let (memory, mut providers) = (Memory::new(Patience::Applied), self.group.providers());
        providers.retain(|provider| provider.role == Role::Active);
        let found = join_all(providers.iter().map(async |provider| {
            let problems = match provider.failure() {
                Some(failure) => vec![failure.clone()],
                None => TRIALS
                    .run(async { timeout(self.deadline, Box::pin(self.on(provider, &memory))).await })
                    .await
                    .unwrap_or_else(|_| vec![problem!(Unreachable, "no result within the deadline")]),
            };
            let worst = problems
                .into_iter()
                .filter(|it| it.reason != Reason::Progressing)
                .min_by_key(|it| !it.invalid);
            worst.map(|problem| problem.about(format!("the dry run on {}", provider.name)))
        }))
        .await;
        let first = |invalid: bool| {
            let mut all = found.iter().flatten().filter(|problem| problem.invalid == invalid);
            let first = all.next()?.message.clone();
            Some(match all.count() {
                0 => first,
                more => format!("{first}; and on {more} more"),
            })
        };
        Preflight { refusal: first(true), warning: first(false) }
    }

    async fn on(&self, provider: &ProviderState, memory: &Arc<Memory>) -> Vec<Problem> {
        let record = Record { newest: self.group.record.borrow().newest.clone(), ..Record::default() };
        let lasting = Lasting::new(Group::new(record, None), memory.clone(), None);
        let (mut spec, bound) =
            self.context.spec(&self.binding, &self.resolved, &lasting, Arc::new(DryRun::preflight()));
        spec.sources = vec![Arc::new(Manifests::of_binding(&bound.scope, memory))];
        let order = Order { revision: Some(self.revision.clone()), ..Order::default() };
        let mut links = Links::new(spec);
        links.arrange(vec![ProviderState { order, given: None, ..provider.clone() }], &[], |_| 0).await;
        links.sweep_once().await;
        let Some(report) = links.reports().pop() else { return Vec::new() };
        let obstacle = report
            .provider
            .obstacle
            .clone()
            .map(|it| Problem { invalid: it.reason == Reason::InvalidManifest, ..it });
        // A dependency may yet bring a kind that is not served, or a new field of one that is.
        let (config, id) = (links.config(), report.provider.id.as_deref().unwrap_or_default());
        let neighbours = bound.scope.neighbours.in_namespace(&config.owner.namespace);
        let is_early = !report.counts.problems.is_empty()
            && depends::check(&config, id, &self.binding.spec, &neighbours).await.is_err();
        let of_objects = report.counts.problems.into_iter().map(|(key, why)| {
            let is_custom =
                key.type_id.resource.split_once('.').is_some_and(|(_, group)| may_be_custom(group));
            let is_excused = why.of_repair || is_early && is_custom;
            Problem { invalid: why.invalid && !is_excused, ..why.about(key) }
        });
        let is_typo =
            |it: &Problem| it.reason == Reason::ResourceNotFound && self.binding.spec.depends_on.is_empty();
        let of_types = report
            .type_problems
            .into_iter()
            .map(|it| Problem { invalid: is_typo(&it.problem), ..it.problem });
        // With a check that cannot be made, any revision would fail.
        let obstacle = obstacle.or(config.health.problem().map(|it| Problem { invalid: true, ..it }));
        obstacle
            .into_iter()
            .chain(report.provider.failure().cloned())
            .chain(of_objects)
            .chain(of_types)
            .collect()
    }
}
