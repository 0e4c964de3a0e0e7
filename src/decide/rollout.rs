//! Which revision each provider is to have. [`decide`] has no client and no clock, and keeps nothing: all that it
//! must remember is in the progress that it returns, which is stored before any of its orders is carried out.

mod history;
mod orders;
mod request;
mod rollback;
#[cfg(test)]
mod simulation;
mod stage;
#[cfg(test)]
mod tests;
mod turn;

use std::{collections::BTreeMap, time::Duration};

use bindery_api::{
    Reason,
    binding::{Rollout, Stage},
    status::{
        ProviderProgress, ProviderStep, RolloutPhase as Phase, RolloutResult, RolloutStatus, StageStatus,
    },
};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};

pub use self::{
    history::undo_targets,
    orders::{Order, Rollback, orders},
    request::Request,
};
use crate::object::{Problem, problem};

/// How many providers have a message in status.
const EXPLAINED: usize = 20;

pub struct Input<'a> {
    pub spec: &'a Rollout,
    pub stored: Option<&'a RolloutStatus>,
    /// Unset until the sources could be read.
    pub newest: Option<&'a str>,
    /// What Flux calls it.
    pub source: String,
    /// The revision that all providers had in full, before there was any progress.
    pub baseline: Option<&'a str>,
    pub providers: &'a [Provider],
    /// Unset while the dry runs of the stored revision are under way.
    pub preflight: Option<&'a Preflight>,
    pub approval: Option<&'a str>,
    pub request: Option<&'a str>,
    pub suspended: bool,
    /// In whole seconds, as it is stored.
    pub now: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub struct Provider {
    /// Its ID, or its name until it has answered.
    pub key: String,
    pub name: String,
    /// Of its kubeconfig Secret.
    pub labels: BTreeMap<String, String>,
    /// It has left the spec.
    pub leaving: bool,
    /// The last revision of which anything may have been written there.
    pub given: Option<String>,
    /// A revision that it was ordered to take, and why it cannot.
    pub obstacle: Option<(String, Problem)>,
    pub seen: Seen,
}

#[derive(Clone, Debug, Default)]
pub enum Seen {
    /// A sweep has to end first. No time limit is held against a provider that has not been looked at.
    #[default]
    Nothing,
    Unreachable(String),
    /// It answers, but not all of its objects could be looked at. The text says why.
    Partly(String),
    /// Every object of this revision has been tried. Those that are not among the faults are applied and healthy.
    Objects {
        revision: Option<String>,
        faults: Vec<Fault>,
        is_pruning: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub problem: Problem,
    /// Of the object's name and content, if it is applied.
    pub digest: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Preflight {
    pub refusal: Option<String>,
    pub warning: Option<String>,
}

#[derive(Debug, Default)]
pub struct Decision {
    pub progress: Option<RolloutStatus>,
    /// One for each provider.
    pub orders: Vec<Order>,
    /// When to decide again although nothing has happened.
    pub wake: Option<Timestamp>,
    /// The steps that it has taken.
    pub events: Vec<Problem>,
}

pub fn decide(input: &Input<'_>) -> Decision {
    let mut decision = Decision { progress: input.stored.cloned(), ..Decision::default() };
    if input.suspended {
        decision.progress.iter_mut().for_each(|it| _ = it.suspended_at.get_or_insert(Time(input.now)));
    } else if input.newest.is_some() || input.stored.is_some() {
        let (progress, stages) = (decision.progress.unwrap_or_default(), orders::stages(input.spec));
        let mut step = Step { input, progress, stages, wake: None, events: Vec::new() };
        step.take();
        decision = Decision {
            progress: Some(step.progress),
            wake: step.wake,
            events: step.events,
            orders: Vec::new(),
        };
    }
    decision.orders = orders(input.spec, decision.progress.as_ref(), input.providers);
    decision
}

/// One decision, while it is being made.
struct Step<'a> {
    input: &'a Input<'a>,
    progress: RolloutStatus,
    /// With the implied last one.
    stages: Vec<Stage>,
    wake: Option<Timestamp>,
    events: Vec<Problem>,
}

impl Step<'_> {
    fn take(&mut self) {
        let Input { stored, newest, baseline, request, .. } = *self.input;
        self.thaw();
        if stored.is_none() {
            // A request that came back with a restored Binding has had its effect.
            self.progress.last_handled_request = request.map(str::to_owned);
            if let Some(baseline) = baseline {
                self.adopt(baseline);
            }
        }
        let mut preflight = self.input.preflight;
        if let Some(newest) = newest.filter(|newest| *newest != self.progress.revision) {
            self.start(newest);
            preflight = None;
        }
        self.progress.spent_approval.take_if(|spent| Some(spent.as_str()) != self.input.approval);
        self.align_stages();
        if self.handle_request() {
            preflight = None;
        }
        if matches!(self.progress.phase, Phase::Preflight | Phase::PreflightFailed) {
            self.preflight(preflight);
        }
        self.end_rollbacks();
        if orders::is_under_way(self.progress.phase) {
            self.run_stages();
        }
        if matches!(self.progress.phase, Phase::RollingBack | Phase::RolledBack) {
            self.roll_back();
        }
        self.tidy();
    }

    /// Moves every timer on by the time that the Binding was suspended.
    fn thaw(&mut self) {
        let RolloutStatus { suspended_at, since, stages, providers, .. } = &mut self.progress;
        let Some(frozen) = suspended_at.take() else { return };
        let soaks = stages.iter_mut().filter(|it| it.passed_at.is_none()).map(|it| &mut it.soak_started_at);
        for time in providers.values_mut().map(|it| &mut it.since).chain(soaks).chain([since]).flatten() {
            time.0 = time.0.checked_add(self.input.now.duration_since(frozen.0)).unwrap_or(time.0);
        }
    }

    /// Takes a revision that went out without stages for the last completed one.
    fn adopt(&mut self, revision: &str) {
        revision.clone_into(&mut self.progress.revision);
        self.open_history();
        self.close_history(RolloutResult::Complete);
        self.enter(Phase::Complete, &problem!(Succeeded, "every provider already had revision {revision}"));
    }

    fn start(&mut self, revision: &str) {
        self.close_history(RolloutResult::Superseded);
        let progress = &mut self.progress;
        let earlier = std::mem::replace(&mut progress.revision, revision.to_owned());
        if progress.phase == Phase::Complete {
            progress.previous = Some(earlier);
        }
        (progress.phase, progress.since) = (Phase::Preflight, Some(Time(self.input.now)));
        (progress.stage, progress.failure, progress.stages) = (None, None, Vec::new());
        for turn in progress.providers.values_mut() {
            (turn.state, turn.since, turn.stage, turn.message, turn.has_waited) = Default::default();
        }
        let is_repeat = progress.history.iter().any(|entry| entry.revision == revision);
        progress.spent_approval = self.input.approval.filter(|_| is_repeat).map(str::to_owned);
        self.open_history();
        self.note_unfinished(revision);
        self.align_stages();
        self.events.push(problem!(RolloutStarted, "the roll-out of revision {revision} has started"));
    }

    /// The spec may have been edited. A stage is known by its name.
    fn align_stages(&mut self) {
        if orders::has_ended(self.progress.phase) {
            return;
        }
        let before = std::mem::take(&mut self.progress.stages);
        for Stage { name, .. } in &self.stages {
            let mut status: StageStatus =
                before.iter().find(|it| it.name == *name).cloned().unwrap_or_default();
            status.name.clone_from(name);
            self.progress.stages.push(status);
        }
    }

    fn preflight(&mut self, result: Option<&Preflight>) {
        match result {
            None if self.progress.phase == Phase::PreflightFailed => {}
            None => self.enter(Phase::Preflight, &problem!(Progressing, "waiting for the dry runs")),
            Some(Preflight { refusal: Some(refusal), .. }) => {
                let advice = "nothing was written; mend that, or go ahead with bindery rollout skip";
                self.announce(
                    Phase::PreflightFailed,
                    problem!(PreflightFailed, "{refusal}").advising(advice),
                );
            }
            Some(Preflight { warning, .. }) => {
                self.events
                    .extend(warning.iter().map(|warning| Problem::new(Reason::PreflightIncomplete, warning)));
                self.progress.phase = Phase::Progressing;
            }
        }
    }

    fn enter(&mut self, phase: Phase, why: &Problem) {
        let progress = &mut self.progress;
        if std::mem::replace(&mut progress.phase, phase) != phase || progress.since.is_none() {
            progress.since = Some(Time(self.input.now));
        }
        (progress.reason, progress.message) = (why.reason.to_string(), why.message.clone());
    }

    /// Enters a phase, with an Event unless it is in that phase for that reason already.
    fn announce(&mut self, phase: Phase, why: Problem) {
        let is_news = self.progress.phase != phase || self.progress.reason != why.reason.to_string();
        self.enter(phase, &why);
        self.events.extend(is_news.then_some(why));
    }

    /// Whether a period is over. If not, its end is a time to wake.
    fn is_over(&mut self, start: Option<&Time>, period: Duration) -> bool {
        let end = end_of(start.map_or(self.input.now, |start| start.0), period);
        if end > self.input.now {
            self.wake = Some(self.wake.map_or(end, |wake| wake.min(end)));
        }
        end <= self.input.now
    }

    fn turn(&mut self, provider: &Provider) -> &mut ProviderProgress {
        self.progress.providers.entry(provider.key.clone()).or_default()
    }

    fn state(&self, provider: &Provider) -> ProviderStep {
        self.progress.providers.get(&provider.key).map(|turn| turn.state).unwrap_or_default()
    }

    /// Counts, and forgets what no later decision needs.
    fn tidy(&mut self) {
        if !orders::has_ended(self.progress.phase) {
            self.count();
        }
        let RolloutStatus { providers, revision, phase, stage, stages, summary, .. } = &mut self.progress;
        let (mut before, mut explained) = (std::mem::take(providers), 0);
        for provider in self.input.providers {
            let Some(mut turn) = before.remove(&provider.key) else { continue };
            let has_it = provider.given.as_ref() == Some(revision) && !turn.rolling_back;
            turn.rolled_back_to.take_if(|_| has_it && *phase == Phase::Complete);
            if *phase == Phase::Complete && has_it && turn.state != ProviderStep::Failed {
                continue;
            }
            explained += usize::from(turn.message.is_some());
            turn.message.take_if(|_| explained > EXPLAINED);
            providers.extend((turn != ProviderProgress::default()).then(|| (provider.key.clone(), turn)));
        }
        *summary = match stages.iter().find(|it| Some(&it.name) == stage.as_ref()) {
            Some(StageStatus { name, succeeded, total, .. }) => format!("{phase} {name} {succeeded}/{total}"),
            None => phase.to_string(),
        };
        self.trim_history();
    }
}

/// A stored start has lost up to a second, and no period may come out shorter than it was asked for.
fn end_of(start: Timestamp, period: Duration) -> Timestamp {
    let period = if period.is_zero() { period } else { period + Duration::from_secs(1) };
    start.checked_add(period).unwrap_or(Timestamp::MAX)
}

/// Such as "a, b, c and 4 more".
fn named(providers: &[&Provider]) -> String {
    let first = providers.iter().take(3).map(|it| it.name.as_str()).collect::<Vec<_>>().join(", ");
    if providers.len() > 3 { format!("{first} and {} more", providers.len() - 3) } else { first }
}
