//! Hundreds of providers that fail, hang, join and leave, with new revisions, requests and restarts at any step.

use std::collections::BTreeSet;

use bindery_api::{
    binding::Rollout,
    status::{ProviderStep as State, RolloutPhase as Phase, RolloutStatus},
};
use fastrand::Rng;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::{
    Fault, Input, Order, Preflight, Provider, Request, Seen, decide, orders::is_under_way, stage::parallel,
    undo_targets,
};
use crate::object::problem;

const STAGES: [&str; 3] = ["canary", "prod", "rest"];

#[derive(Default)]
struct Cluster {
    view: Provider,
    stage: usize,
    order: Order,
    is_down: bool,
    /// How many more looks its revision needs to have its outcome.
    delay: u8,
    /// The revisions that it has truly been healthy at.
    healthy_at: BTreeSet<String>,
}

struct World {
    rng: Rng,
    spec: Rollout,
    clusters: Vec<Cluster>,
    stored: Option<RolloutStatus>,
    newest: u32,
    approval: Option<String>,
    request: Option<String>,
    suspended: bool,
    now: i64,
    wake: Option<i64>,
    joined: usize,
    phases: BTreeSet<String>,
}

fn time(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap()
}

impl World {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let ring = |name| json!({"matchLabels": {"ring": name}});
        let spec = json!({"deadline": "60s", "onFailure": if seed % 4 == 3 { "Halt" } else { "Rollback" }, "stages": [
            {"name": "canary", "providerSelector": ring("canary"), "maxParallel": rng.i32(1..4), "soak": "20s"},
            {"name": "prod", "providerSelector": ring("prod"), "maxParallel": "25%", "maxFailures": rng.i32(0..30), "approval": true},
        ]});
        let (clusters, stored, approval, request, wake, phases) = Default::default();
        let spec = serde_json::from_value(spec).unwrap();
        let mut world = Self {
            rng,
            spec,
            clusters,
            stored,
            newest: 0,
            approval,
            request,
            suspended: false,
            now: 0,
            wake,
            joined: 0,
            phases,
        };
        (0..200).for_each(|_| world.join());
        world
    }

    fn join(&mut self) {
        let (stage, name) = (
            if self.joined.is_multiple_of(50) { 0 } else { 1 + usize::from(self.joined.is_multiple_of(7)) },
            format!("c{}", self.joined),
        );
        let labels = [("ring".to_owned(), STAGES[stage].to_owned())].into();
        let view = Provider { key: name.clone(), name, labels, ..Provider::default() };
        self.clusters.push(Cluster { view, stage, ..Cluster::default() });
        self.joined += 1;
    }

    /// The link of one cluster takes its order, and looks.
    fn sweep(&mut self, index: usize) {
        let cluster = &mut self.clusters[index];
        if cluster.is_down {
            cluster.view.seen = Seen::Unreachable("it is down".into());
            return;
        }
        if cluster.order.revision.is_some() && cluster.order.revision != cluster.view.given {
            (cluster.view.given, cluster.delay) = (cluster.order.revision.clone(), self.rng.u8(..3));
        }
        let number = |text: &str| text[1..].parse::<u64>().unwrap();
        let revision = cluster.view.given.as_deref().map_or(0, number);
        // Some revisions are good, some are bad everywhere, and some on a few clusters.
        let luck = Rng::with_seed(revision << 20 | number(&cluster.view.key)).u8(..40);
        let problem = match (revision % 4, luck) {
            _ if cluster.delay > 0 => Some(problem!(Progressing, "it is starting")),
            (1, _) | (3, 0) => Some(problem!(Failed, "it crashes")),
            (3, 1) => Some(problem!(Progressing, "it hangs")),
            _ => None,
        };
        cluster.delay = cluster.delay.saturating_sub(1);
        cluster.healthy_at.extend(cluster.view.given.clone().filter(|_| problem.is_none()));
        let faults = problem
            .map(|problem| Fault { problem, digest: cluster.view.given.clone() })
            .into_iter()
            .collect();
        cluster.view.seen =
            Seen::Objects { revision: cluster.view.given.clone(), faults, is_pruning: cluster.delay > 0 };
    }

    /// A decision that is not `stored` is lost with its controller. Returns whether it has changed anything.
    fn decide(&mut self, stored: bool) -> bool {
        let providers: Vec<_> = self.clusters.iter().map(|cluster| cluster.view.clone()).collect();
        let decision = decide(&Input {
            spec: &self.spec,
            stored: self.stored.as_ref(),
            newest: Some(&format!("r{}", self.newest)),
            source: String::new(),
            baseline: None,
            providers: &providers,
            preflight: Some(&Preflight::default()),
            approval: self.approval.as_deref(),
            request: self.request.as_deref(),
            suspended: self.suspended,
            now: time(self.now),
        });
        let Some(progress) = decision.progress.filter(|_| stored) else { return false };
        self.check(&progress, &decision.orders);
        let mut changed = self.stored.as_ref() != Some(&progress);
        self.phases.insert(progress.phase.to_string());
        (self.stored, self.wake) = (Some(progress), decision.wake.map(Timestamp::as_second));
        // A link may be slow to notice, and go on reporting on the revision before.
        for (cluster, order) in self.clusters.iter_mut().zip(decision.orders) {
            changed |= std::mem::replace(&mut cluster.order, order) != cluster.order;
        }
        changed
    }

    fn check(&self, progress: &RolloutStatus, orders: &[Order]) {
        let (revision, stages) = (Some(&progress.revision), &progress.stages);
        assert!(!progress.message.is_empty() && !progress.reason.is_empty(), "{progress:?}");
        let state = |cluster: &Cluster| {
            progress.providers.get(&cluster.view.key).map(|it| it.state).unwrap_or_default()
        };
        let mut in_progress = [0; 3];
        for (cluster, order) in self.clusters.iter().zip(orders) {
            if order.revision.as_ref() == revision && progress.previous.as_ref() != revision {
                let (before, own) = (&stages[..cluster.stage], &stages[cluster.stage]);
                assert!(
                    before.iter().all(|it| it.passed_at.is_some()),
                    "{} is ahead of its stage",
                    cluster.view.name
                );
                assert!(own.passed_at.is_some() || own.started_at.is_some() && !order.prunes, "{own:?}");
                let is_done =
                    own.passed_at.is_some() || matches!(state(cluster), State::Succeeded | State::Failed);
                in_progress[cluster.stage] += usize::from(!is_done);
            }
            if state(cluster) == State::Succeeded && !self.suspended {
                assert!(
                    cluster.healthy_at.contains(&progress.revision),
                    "{} was never healthy",
                    cluster.view.name
                );
            }
        }
        for (index, stage) in self.spec.stages.iter().enumerate() {
            let before = self
                .stored
                .as_ref()
                .filter(|it| it.revision == progress.revision)
                .and_then(|it| it.stages.get(index));
            let total = self.clusters.iter().filter(|it| it.stage == index).count();
            // A share shrinks when providers leave, which takes no turn back.
            let most = parallel(stage, total).max(before.map_or(0, |it| it.in_progress.try_into().unwrap()));
            assert!(in_progress[index] <= most, "{} in progress in {}", in_progress[index], stage.name);
            let opens = before.is_none_or(|it| it.started_at.is_none())
                && stages.get(index).is_some_and(|it| it.started_at.is_some());
            assert!(
                !(opens && stage.approval)
                    || self
                        .approval
                        .as_ref()
                        .is_some_and(|it| it.starts_with(&format!("{}@{} ", stage.name, progress.revision)))
            );
        }
    }

    fn disturb(&mut self) {
        let (index, stored) = (self.rng.usize(..self.clusters.len()), self.stored.as_ref());
        let has_ended = stored.is_some_and(|it| !is_under_way(it.phase) && it.phase != Phase::RollingBack);
        match self.rng.u8(..120) {
            0 => self.newest += 1,
            1..=12 if has_ended => self.newest += 1,
            13..=16 => self.join(),
            17..=20 => _ = self.clusters.swap_remove(index),
            21..=30 => self.clusters[index].is_down ^= true,
            31..=35 => {
                self.stored = serde_json::from_value(json!(self.stored)).unwrap();
                self.clusters.iter_mut().for_each(|cluster| cluster.view.seen = Seen::Nothing);
            }
            36..=55 => self.approval = Some(format!("prod@r{} {}", self.newest, self.now)),
            56..=58 if let Some(progress) = stored => {
                let skip = Request::skippable(progress).map(|stage| Request::Skip(stage.into()));
                let undo = undo_targets(progress).next().map(|target| Request::Undo(target.into()));
                let request = self.rng.choice([skip, undo, Some(Request::Retry)]).flatten();
                self.request = request.map(|request| request.spelled(&progress.revision, time(self.now)));
            }
            59 => self.suspended = true,
            _ => self.suspended = false,
        }
    }

    /// Leaves it alone, with a clock that moves only to the times that it asks for.
    fn come_to_rest(&mut self) {
        self.suspended = false;
        for round in 0..500 {
            self.approval = Some(format!("prod@r{} again {round}", self.newest));
            (0..self.clusters.len() * 3).for_each(|index| self.sweep(index / 3));
            if !self.decide(true) {
                let Some(wake) = self.wake else { return self.check_end() };
                self.now = wake;
            }
        }
        panic!("it never ends: {:?}", self.stored.as_ref().map(|it| &it.message));
    }

    fn check_end(&self) {
        let progress = self.stored.as_ref().unwrap();
        let everywhere = |revision: Option<&String>| {
            self.clusters.iter().all(|it| it.is_down || it.view.given.as_ref() == revision)
        };
        let ends_well = match progress.phase {
            Phase::Complete => everywhere(Some(&progress.revision)),
            Phase::RolledBack => everywhere(progress.previous.as_ref()),
            Phase::Failed | Phase::EmptyStage => true,
            _ => progress.message.contains("no provider has succeeded"),
        };
        assert!(ends_well, "{}: {}", progress.phase, progress.message);
    }
}

#[test]
fn no_history_breaks_the_order_of_stages_or_keeps_a_rollout_from_ending() {
    let mut phases = BTreeSet::new();
    for seed in 0..std::env::var("BINDERY_HISTORIES").map_or(12, |count| count.parse().unwrap()) {
        println!("seed {seed}");
        let mut world = World::new(seed);
        for _ in 0..250 {
            world.disturb();
            world.now += world.rng.i64(0..8);
            for index in 0..world.clusters.len() {
                if world.rng.u8(..4) > 0 {
                    world.sweep(index);
                }
            }
            let stored = world.rng.u8(..10) > 0;
            world.decide(stored);
        }
        world.come_to_rest();
        phases.append(&mut world.phases);
    }
    for phase in ["AwaitingApproval", "Soaking", "Complete", "RollingBack", "RolledBack", "Failed"] {
        assert!(phases.contains(phase), "no history has reached {phase}");
    }
}
