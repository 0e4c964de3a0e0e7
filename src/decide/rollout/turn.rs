//! One provider, from waiting for its turn to its result.

use std::time::Duration;

use bindery_api::{
    Reason,
    status::{ProviderStep as State, RolloutStatus},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Fault, Provider, Seen, Step};
use crate::object::tidy;

/// A server may refuse a custom resource for a moment after its CRD has changed.
const REFUSAL_GRACE: Duration = Duration::from_secs(4);
const MOST_EXCUSED: usize = 20;

enum Result {
    Unknown,
    Healthy,
    InProgress(String),
    Failed(String),
}

impl Step<'_> {
    pub(super) fn set(&mut self, provider: &Provider, state: State, message: Option<&str>) {
        let (now, turn) = (self.input.now, self.turn(provider));
        if std::mem::replace(&mut turn.state, state) != state {
            turn.since = (state != State::Waiting).then_some(Time(now));
        }
        turn.message = message.map(|message| tidy(message, 400));
    }

    /// Returns whether it has taken it. One that does not answer takes no other provider's place.
    pub(super) fn give_turn(&mut self, provider: &Provider, stage: &str) -> bool {
        let faults = match &provider.seen {
            Seen::Nothing | Seen::Unreachable(_) => return false,
            Seen::Partly(_) => &[][..],
            Seen::Objects { faults, .. } => faults,
        };
        if self.turn(provider).rolling_back {
            self.set(provider, State::Waiting, Some("its rollback has to end first"));
            return false;
        }
        // What an unfinished revision has broken must not be excused in the next, and so reach later stages.
        // The previous revision is never among those, although a return to it may have failed too.
        let RolloutStatus { unfinished, history, revision, .. } = &self.progress;
        let is_retry = history.get(1).is_some_and(|earlier| earlier.revision == *revision);
        if provider
            .given
            .as_ref()
            .is_none_or(|given| !(unfinished.contains(given) || is_retry && given == revision))
        {
            let digests = faults.iter().filter_map(|fault| fault.digest.clone());
            self.turn(provider).already_unhealthy = digests.take(MOST_EXCUSED).collect();
        }
        self.turn(provider).stage = Some(stage.to_owned());
        self.set(provider, State::Pending, None);
        true
    }

    /// Takes in what has been seen of a provider whose stage is open.
    pub(super) fn follow(&mut self, provider: &Provider) {
        let (since, deadline) = (self.turn(provider).since.clone(), self.input.spec.deadline.get());
        let has_it = provider.given.as_ref() == Some(&self.progress.revision);
        match (self.state(provider), &provider.seen) {
            (State::Succeeded, _) => _ = self.stays_well(provider, None),
            (State::Pending, _) if has_it => {
                // A return to that very revision stays on record until it is complete, for the sake of a retry.
                let returned = &mut self.turn(provider).rolled_back_to;
                returned.take_if(|to| Some(&*to) != provider.given.as_ref());
                let spared = returned.is_some();
                self.set(provider, State::Updating, None);
                // What has been seen of it so far leaves out the objects that its rollback has spared.
                if !spared {
                    self.follow(provider);
                }
            }
            (State::Updating, _) => match self.result(provider) {
                Result::Unknown => {}
                Result::Healthy => self.set(provider, State::Succeeded, None),
                Result::Failed(why) => self.set(provider, State::Failed, Some(&why)),
                Result::InProgress(why) => self.wait_for(provider, since.as_ref(), &why),
            },
            (State::Failed, _)
            | (State::Skipped, Seen::Unreachable(_))
            | (State::Pending | State::Unreachable | State::Skipped, Seen::Nothing) => {}
            (state, Seen::Unreachable(why)) => {
                let overdue = self.is_over(since.as_ref().filter(|_| state == State::Unreachable), deadline);
                self.turn(provider).stage = None;
                self.set(provider, if overdue { State::Skipped } else { State::Unreachable }, Some(why));
            }
            (State::Pending, _) => {
                let obstacle =
                    provider.obstacle.as_ref().filter(|(revision, _)| *revision == self.progress.revision);
                let is_invalid = obstacle.is_some_and(|(_, why)| why.reason == Reason::InvalidManifest);
                let why = obstacle.map(|(_, why)| why.message.as_str());
                self.set(provider, if is_invalid { State::Failed } else { State::Pending }, why);
            }
            _ => self.set(provider, State::Waiting, None),
        }
    }

    /// Whether a provider that has succeeded is healthy now. Its deadline runs from `soak_end`, once there is one.
    pub(super) fn stays_well(&mut self, provider: &Provider, soak_end: Option<&Time>) -> bool {
        match self.result(provider) {
            Result::Healthy => {
                self.set(provider, State::Succeeded, None);
                return true;
            }
            Result::Unknown => {}
            Result::Failed(why) => self.set(provider, State::Failed, Some(&why)),
            Result::InProgress(why) if soak_end.is_some() => self.wait_for(provider, soak_end, &why),
            Result::InProgress(why) => self.set(provider, State::Succeeded, Some(&why)),
        }
        false
    }

    fn wait_for(&mut self, provider: &Provider, since: Option<&Time>, why: &str) {
        let deadline = &self.input.spec.deadline;
        if self.is_over(since, deadline.get()) {
            self.set(provider, State::Failed, Some(&format!("not healthy within {}: {why}", deadline.0)));
        } else {
            self.set(provider, self.state(provider), Some(why));
        }
    }

    fn result(&mut self, provider: &Provider) -> Result {
        let obstacle = provider.obstacle.as_ref().filter(|(revision, _)| *revision == self.progress.revision);
        let faults = match (&provider.seen, obstacle) {
            (Seen::Nothing, _) => return Result::Unknown,
            (_, Some((_, why))) if why.reason == Reason::InvalidManifest => {
                return Result::Failed(why.message.clone());
            }
            (Seen::Unreachable(why) | Seen::Partly(why), _) => return Result::InProgress(why.clone()),
            (Seen::Objects { revision, faults, .. }, _)
                if revision.as_ref() == Some(&self.progress.revision) =>
            {
                faults
            }
            (Seen::Objects { .. }, _) => return Result::InProgress("the revision is being applied".into()),
        };
        let turn = self.turn(provider).clone();
        let counts =
            |fault: &&Fault| fault.digest.as_ref().is_none_or(|it| !turn.already_unhealthy.contains(it));
        let mut problems = faults.iter().filter(counts).map(|fault| &fault.problem);
        let fatal = problems.clone().find(|problem| {
            matches!(problem.reason, Reason::Failed | Reason::InvalidExpression)
                || problem.invalid && self.is_over(turn.since.as_ref(), REFUSAL_GRACE)
        });
        match (fatal, problems.next()) {
            (Some(problem), _) => Result::Failed(problem.message.clone()),
            (None, Some(problem)) => Result::InProgress(problem.message.clone()),
            (None, None) => Result::Healthy,
        }
    }
}
