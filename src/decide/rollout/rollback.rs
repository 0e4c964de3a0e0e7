//! What follows a failure, or an undo.

use bindery_api::{
    binding::OnFailure,
    status::{ProviderStep as State, RolloutPhase as Phase, RolloutResult},
};

use super::{Fault, Provider, Seen, Step};
use crate::object::{problem, tidy};

const ADVICE: &str = "change the sources, or run bindery rollout retry";

impl Step<'_> {
    pub(super) fn fail(&mut self, failure: &str) {
        self.count();
        let (progress, why) = (&mut self.progress, problem!(RolloutFailed, "{}", tidy(failure, 600)));
        progress.failure = Some(why.message.clone());
        let target = progress.previous.clone().filter(|previous| *previous != progress.revision);
        let (phase, result, sequel) = match (self.input.spec.on_failure, target) {
            (OnFailure::Rollback, Some(target)) => {
                (Phase::RollingBack, RolloutResult::RolledBack, format!("returning to {target}"))
            }
            (OnFailure::Rollback, None) => {
                (Phase::Failed, RolloutResult::Failed, format!("there is no revision to return to; {ADVICE}"))
            }
            (OnFailure::Halt, _) => {
                (Phase::Failed, RolloutResult::Failed, format!("it has halted; {ADVICE} or undo"))
            }
        };
        self.close_history(result);
        self.announce(phase, why.advising(&sequel));
    }

    /// Notes the providers that are back. One that cannot get back must not be kept from a fix.
    pub(super) fn end_rollbacks(&mut self) {
        let has_successor = !matches!(self.progress.phase, Phase::RollingBack | Phase::RolledBack);
        for provider in self.input.providers {
            let Some(turn) = self.progress.providers.get_mut(&provider.key).filter(|turn| turn.rolling_back)
            else {
                continue;
            };
            let is_stuck = provider
                .obstacle
                .as_ref()
                .is_some_and(|(revision, _)| Some(revision) == turn.rolled_back_to.as_ref());
            turn.rolling_back = match &provider.seen {
                Seen::Objects { revision, faults, is_pruning } if *revision == turn.rolled_back_to => {
                    unapplied(faults).map_or(*is_pruning, |fault| !has_successor || fault.problem.may_pass())
                }
                Seen::Objects { .. } => !(has_successor && is_stuck),
                Seen::Partly(_) => !has_successor,
                Seen::Nothing | Seen::Unreachable(_) => true,
            };
        }
    }

    /// Returns every provider that has an unfinished revision to the previous one.
    pub(super) fn roll_back(&mut self) {
        let (target, mut away) = (self.progress.previous.clone(), Vec::new());
        let obstacle = |provider: &Provider| {
            let obstacle =
                provider.obstacle.as_ref().filter(|(revision, _)| Some(revision) == target.as_ref());
            obstacle.map(|(_, why)| why.message.clone())
        };
        for provider in self.input.providers.iter().filter(|provider| !provider.leaving) {
            if provider.given.as_ref().is_some_and(|given| self.progress.unfinished.contains(given)) {
                let turn = self.turn(provider);
                (turn.rolled_back_to, turn.rolling_back) = (target.clone(), true);
            } else if self.state(provider) != State::RollingBack {
                if self.state(provider) != State::RolledBack {
                    self.set(provider, State::Waiting, None);
                }
                continue;
            }
            let why = match &provider.seen {
                Seen::Nothing => self
                    .progress
                    .providers
                    .get(&provider.key)
                    .filter(|it| it.state == State::RollingBack)
                    .and_then(|it| it.message.clone()),
                Seen::Unreachable(why) | Seen::Partly(why) => Some(why.clone()),
                Seen::Objects { .. } if !self.turn(provider).rolling_back => {
                    self.set(provider, State::RolledBack, None);
                    continue;
                }
                Seen::Objects { revision, faults, .. } => {
                    unapplied(faults).filter(|_| *revision == target).map(|it| it.problem.message.clone())
                }
            };
            self.set(provider, State::RollingBack, obstacle(provider).or(why).as_deref());
            away.push(provider);
        }
        let (failure, since) =
            (self.progress.failure.clone().unwrap_or_default(), self.progress.since.clone());
        let is_stuck = |provider: &&Provider| {
            obstacle(provider).is_some() || matches!(provider.seen, Seen::Unreachable(_))
        };
        let waits = self.progress.phase == Phase::RollingBack
            && !away.iter().all(is_stuck)
            && !self.is_over(since.as_ref(), self.input.spec.deadline.get());
        let target = target.clone().unwrap_or_default();
        if away.is_empty() {
            self.announce(
                Phase::RolledBack,
                problem!(RolledBack, "{failure}; rolled back to {target}; {ADVICE}"),
            );
        } else if waits {
            let why = problem!(Progressing, "returning {} to {target}; {failure}", self.explain(&away));
            self.enter(Phase::RollingBack, &why);
        } else {
            let why = problem!(RolloutFailed, "not yet back at {target}: {}; {failure}", self.explain(&away));
            self.announce(Phase::RolledBack, why);
        }
    }
}

fn unapplied(faults: &[Fault]) -> Option<&Fault> {
    faults.iter().find(|fault| fault.digest.is_none())
}
