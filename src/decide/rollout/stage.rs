//! One stage, from its approval to the end of its soak.

use std::time::Duration;

use bindery_api::{
    Period,
    binding::Stage,
    status::{ProviderStep as State, RolloutPhase as Phase, RolloutResult},
};
use k8s_openapi::apimachinery::pkg::{apis::meta::v1::Time, util::intstr::IntOrString};

use super::{Provider, Step, end_of, named, orders};
use crate::object::{Problem, problem};

pub fn parallel(stage: &Stage, total: usize) -> usize {
    let most = match &stage.max_parallel {
        None => Some(total),
        Some(IntOrString::Int(count)) => usize::try_from(*count).ok(),
        Some(IntOrString::String(share)) => share
            .trim_end_matches('%')
            .parse::<u8>()
            .ok()
            .map(|share| (total * usize::from(share)).div_ceil(100)),
    };
    most.unwrap_or(1).max(1)
}

impl<'a> Step<'a> {
    fn members(&self) -> Vec<Vec<&'a Provider>> {
        let (providers, mut members) = (self.input.providers, vec![Vec::new(); self.stages.len()]);
        for (provider, stage) in
            providers.iter().zip(orders::membership(&self.stages, &self.progress, providers))
        {
            if let Some(stage) = stage {
                members[stage].push(provider);
            }
        }
        members
    }

    fn those(&self, members: &[&'a Provider], states: &[State]) -> Vec<&'a Provider> {
        members.iter().copied().filter(|provider| states.contains(&self.state(provider))).collect()
    }

    pub(super) fn count(&mut self) {
        for (index, members) in self.members().into_iter().enumerate() {
            let count =
                |states: &[State]| i64::try_from(self.those(&members, states).len()).unwrap_or(i64::MAX);
            let counts = [
                &[State::Pending, State::Updating][..],
                &[State::Succeeded],
                &[State::Failed],
                &[State::Skipped],
            ]
            .map(count);
            let stage = &mut self.progress.stages[index];
            [stage.in_progress, stage.succeeded, stage.failed, stage.skipped] = counts;
            stage.total = i64::try_from(members.len()).unwrap_or(i64::MAX);
        }
    }

    pub(super) fn run_stages(&mut self) {
        let revision = self.progress.revision.clone();
        for (index, members) in self.members().into_iter().enumerate() {
            let stage = self.stages[index].clone();
            if self.progress.stages[index].passed_at.is_some() {
                continue;
            }
            if self.progress.stage.replace(stage.name.clone()).as_ref() != Some(&stage.name) {
                (self.progress.phase, self.progress.since) = (Phase::Progressing, None);
            }
            if !self.is_needless(index, &members) {
                if !(self.open(index, &members)
                    && self.deliver(index, &members)
                    && self.soak(index, &members))
                {
                    return;
                }
                let skipped = self.left_behind(&members);
                self.events.push(problem!(
                    StagePassed,
                    "revision {revision} has passed stage {}{skipped}",
                    stage.name
                ));
            }
            self.pass(index);
        }
        self.count();
        let all: Vec<_> = self.input.providers.iter().collect();
        let forced = self
            .progress
            .stages
            .iter()
            .filter(|it| it.forced)
            .map(|it| ["; stage ", &it.name, " was skipped on request"].concat());
        let done = problem!(
            RolloutCompleted,
            "the roll-out of revision {revision} is complete{}{}",
            forced.collect::<String>(),
            self.left_behind(&all)
        );
        let rolls_back = self.progress.providers.values().any(|turn| turn.rolling_back);
        self.progress.unfinished.retain(|other| rolls_back && *other != revision);
        self.progress.stage = None;
        self.close_history(RolloutResult::Complete);
        self.announce(Phase::Complete, done);
    }

    /// Also notes which providers the stage had.
    pub(super) fn pass(&mut self, index: usize) {
        let name = self.stages[index].name.clone();
        for (stage, members) in self.members().into_iter().enumerate() {
            let is_ahead = self.progress.stages[stage].passed_at.is_none();
            for provider in members {
                let turn = self.turn(provider);
                if stage == index {
                    turn.stage = Some(name.clone());
                }
                turn.has_waited = stage != index && is_ahead;
            }
        }
        self.progress.stages[index].passed_at = Some(Time(self.input.now));
    }

    fn left_behind(&self, providers: &[&'a Provider]) -> String {
        let some = |state, what: &str| {
            let those = self.those(providers, &[state]);
            if those.is_empty() { String::new() } else { format!("; {what}: {}", named(&those)) }
        };
        some(State::Failed, "failed") + &some(State::Skipped, "skipped as unreachable")
    }

    /// It has no provider and needs none; or the sources have gone back to a revision that its providers never left.
    fn is_needless(&self, index: usize, members: &[&Provider]) -> bool {
        let progress = &self.progress;
        let has_left = |it: &&Provider| {
            it.given.as_ref().is_some_and(|given| progress.unfinished.contains(given))
                // A rollback has left its CRDs and Jobs as they were, and those change now.
                || progress.providers.get(&it.key).is_some_and(|turn| turn.rolled_back_to.is_some())
        };
        members.is_empty() && orders::takes_the_rest(&self.stages[index])
            || progress.previous.as_ref() == Some(&progress.revision)
                && progress.stages[index].started_at.is_none()
                && !members.iter().any(has_left)
    }

    /// Returns whether the stage is open.
    fn open(&mut self, index: usize, members: &[&Provider]) -> bool {
        let (Stage { name, approval, .. }, status) = (&self.stages[index], &mut self.progress.stages[index]);
        let revision = &self.progress.revision;
        if members.is_empty() && status.soak_started_at.is_none() {
            let advice =
                "label a kubeconfig Secret, mend the selector, or go ahead with bindery rollout skip";
            let why = problem!(
                EmptyStage,
                "the providerSelector of stage {name} matches no provider that is left; {advice}"
            );
            self.announce(Phase::EmptyStage, why);
            return false;
        }
        if status.started_at.is_none() {
            let needed = format!("{name}@{revision}");
            let given =
                self.input.approval.filter(|_| self.progress.spent_approval.is_none()).unwrap_or_default();
            if *approval && !given.split([',', ' ']).any(|it| it == needed) {
                let advice = match self.progress.spent_approval {
                    Some(_) => "the annotation is from an earlier roll-out, so run bindery rollout approve"
                        .to_owned(),
                    None => format!(
                        "run bindery rollout approve, or annotate the Binding bindery.dev/approve={needed}"
                    ),
                };
                let why = problem!(AwaitingApproval, "stage {name} waits for approval; {advice}");
                self.announce(Phase::AwaitingApproval, why);
                return false;
            }
            status.started_at = Some(Time(self.input.now));
            self.events.push(problem!(
                StageStarted,
                "revision {revision} has entered stage {name}: {}",
                named(members)
            ));
        }
        true
    }

    /// Gives providers their turns. Returns whether each has its result, and the stage can pass.
    fn deliver(&mut self, index: usize, members: &[&'a Provider]) -> bool {
        if self.progress.stages[index].soak_started_at.is_some() {
            return true;
        }
        let stage = self.stages[index].clone();
        for provider in members {
            self.follow(provider);
        }
        let mut free = parallel(&stage, members.len())
            .saturating_sub(self.those(members, &[State::Pending, State::Updating]).len());
        let mut failures = self.those(members, &[State::Failed]).len();
        for provider in self.those(members, &[State::Waiting]) {
            if free > 0 && !exceeds(failures, &stage) && self.give_turn(provider, &stage.name) {
                // It may have the revision from an earlier attempt, and so have its result at once.
                self.follow(provider);
                free -= usize::from(matches!(self.state(provider), State::Pending | State::Updating));
                failures += usize::from(self.state(provider) == State::Failed);
            }
        }
        if self.fails(&stage, members) {
            return false;
        }
        let succeeded = self.those(members, &[State::Succeeded]).len();
        let open = [&[State::Pending, State::Updating][..], &[State::Unreachable], &[State::Waiting]];
        let why = match open.into_iter().map(|states| self.those(members, states)).find(|it| !it.is_empty()) {
            Some(open) => problem!(
                Progressing,
                "{succeeded} of {} done; waiting for {}",
                members.len(),
                self.explain(&open)
            ),
            None if succeeded == 0 => self.no_success(members),
            None => {
                self.progress.stages[index].soak_started_at = Some(Time(self.input.now));
                let (revision, name) = (&self.progress.revision, &stage.name);
                let begun = |soak: &Period| {
                    problem!(SoakStarted, "revision {revision} soaks in stage {name} for {}", soak.0)
                };
                self.events.extend(stage.soak.as_ref().map(begun));
                return true;
            }
        };
        self.enter(Phase::Progressing, &why.about(format!("stage {}", stage.name)));
        false
    }

    fn no_success(&self, members: &[&'a Provider]) -> Problem {
        let failed = self.those(members, &[State::Failed]);
        if failed.is_empty() {
            problem!(Unreachable, "no provider has succeeded; waiting for {}", self.explain(members))
                .advising("to go ahead without, run bindery rollout skip")
        } else {
            problem!(RolloutFailed, "no provider has succeeded; it has failed on {}", self.explain(&failed))
                .advising("change the sources, or run bindery rollout undo, retry or skip")
        }
    }

    /// Returns whether the soak is over, and all is still well. Whoever joins meanwhile gets the revision after it.
    fn soak(&mut self, index: usize, members: &[&'a Provider]) -> bool {
        let (stage, start) =
            (self.stages[index].clone(), self.progress.stages[index].soak_started_at.clone());
        let soak = stage.soak.as_ref().map_or(Duration::ZERO, Period::get);
        let (end, is_over) = (
            end_of(start.as_ref().map_or(self.input.now, |it| it.0), soak),
            self.is_over(start.as_ref(), soak),
        );
        let mut unsure = self.those(members, &[State::Succeeded]);
        unsure.retain(|provider| !self.stays_well(provider, is_over.then_some(&Time(end))));
        if self.fails(&stage, members) {
            return false;
        }
        unsure.retain(|provider| self.state(provider) == State::Succeeded);
        let all_failed = self.those(members, &[State::Succeeded]).is_empty()
            && !self.those(members, &[State::Failed]).is_empty();
        let why = if all_failed {
            self.no_success(members)
        } else if !is_over {
            problem!(Progressing, "soaking until {end}")
        } else if !unsure.is_empty() {
            problem!(Progressing, "the soak is over; waiting for {}", self.explain(&unsure))
        } else {
            return true;
        };
        let phase = if is_over || all_failed { Phase::Progressing } else { Phase::Soaking };
        self.enter(phase, &why.about(format!("stage {}", stage.name)));
        false
    }

    /// Ends the roll-out if the stage has more failures than it allows.
    fn fails(&mut self, stage: &Stage, members: &[&'a Provider]) -> bool {
        let failed = self.those(members, &[State::Failed]);
        let fails = exceeds(failed.len(), stage);
        if fails {
            let revision = &self.progress.revision;
            self.fail(&format!(
                "revision {revision} has failed in stage {}, on {}",
                stage.name,
                self.explain(&failed)
            ));
        }
        fails
    }

    /// Their names, and what there is to say about the first.
    pub(super) fn explain(&self, providers: &[&Provider]) -> String {
        let why =
            providers.first().and_then(|first| self.progress.providers.get(&first.key)?.message.as_ref());
        named(providers) + &why.map(|why| format!(" ({why})")).unwrap_or_default()
    }
}

fn exceeds(failures: usize, stage: &Stage) -> bool {
    failures > usize::try_from(stage.max_failures).unwrap_or_default()
}
