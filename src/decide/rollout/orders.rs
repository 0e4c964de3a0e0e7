//! From stored progress to what each provider is to have.

use std::sync::Arc;

use bindery_api::{
    binding::{LAST_STAGE, Rollout, Stage},
    status::{ProviderStep, RolloutPhase as Phase, RolloutStatus},
};
use kube::core::{Selector, SelectorExt};

use super::Provider;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Order {
    /// Unset to keep whatever it has.
    pub revision: Option<String>,
    pub prunes: bool,
    pub rollback: Option<Arc<Rollback>>,
}

/// It holds for as long as the provider is served the revision `to`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rollback {
    pub to: String,
    /// The revisions whose creations may be deleted.
    pub undone: Arc<[String]>,
}

pub fn orders(spec: &Rollout, progress: Option<&RolloutStatus>, providers: &[Provider]) -> Vec<Order> {
    let Some(progress) = progress else { return vec![Order::default(); providers.len()] };
    let (stages, undone) = (stages(spec), Arc::<[_]>::from(&progress.unfinished[..]));

    let order = |(provider, stage): (&Provider, Option<usize>)| {
        let turn = progress.providers.get(&provider.key);
        let mut rollback = turn.and_then(|turn| {
            Some(Arc::new(Rollback { to: turn.rolled_back_to.clone()?, undone: undone.clone() }))
        });
        let Some(stage) = stage else { return Order { rollback, ..Order::default() } };
        let under_way = is_under_way(progress.phase);
        let passed = progress.phase == Phase::Complete || under_way && has_passed(progress, &stages[stage]);
        let (revision, prunes) = if let Some(rollback) =
            rollback.as_ref().filter(|_| turn.is_some_and(|turn| turn.rolling_back))
        {
            (Some(rollback.to.clone()), true)
        } else if passed || under_way && turn.is_some_and(|turn| has_had_turn(turn.state)) {
            rollback.take_if(|rollback| rollback.to == progress.revision);
            (Some(progress.revision.clone()), passed)
        } else if rollback.is_none() && provider.given.as_ref().is_some_and(|given| undone.contains(given)) {
            (None, false)
        } else {
            (progress.previous.clone(), progress.previous.is_some())
        };
        Order { revision, prunes, rollback }
    };
    providers.iter().zip(membership(&stages, progress, providers)).map(order).collect()
}

fn has_passed(progress: &RolloutStatus, stage: &Stage) -> bool {
    progress.stages.iter().any(|it| it.name == stage.name && it.passed_at.is_some())
}

pub fn is_under_way(phase: Phase) -> bool {
    matches!(phase, Phase::EmptyStage | Phase::AwaitingApproval | Phase::Progressing | Phase::Soaking)
}

pub fn has_ended(phase: Phase) -> bool {
    matches!(phase, Phase::Complete | Phase::RollingBack | Phase::RolledBack | Phase::Failed)
}

pub fn has_had_turn(state: ProviderStep) -> bool {
    matches!(
        state,
        ProviderStep::Pending | ProviderStep::Updating | ProviderStep::Succeeded | ProviderStep::Failed
    )
}

/// A selector that cannot be read matches nothing, and the spec that has it is never put into effect.
fn selector(stage: &Stage) -> Option<Selector> {
    Selector::try_from(stage.provider_selector.clone().unwrap_or_default()).ok()
}

pub fn takes_the_rest(stage: &Stage) -> bool {
    selector(stage).is_some_and(|selector| selector.selects_all())
}

pub fn stages(spec: &Rollout) -> Vec<Stage> {
    let mut stages = spec.stages.clone();
    if !stages.iter().any(takes_the_rest) {
        let mut rest = Stage::default();
        rest.name = LAST_STAGE.into();
        stages.push(rest);
    }
    stages
}

/// The index of each provider's stage. One that is leaving has none.
pub fn membership(stages: &[Stage], progress: &RolloutStatus, providers: &[Provider]) -> Vec<Option<usize>> {
    let selectors: Vec<_> = stages.iter().map(selector).collect();
    let stage_of = |provider: &Provider| {
        let turn = progress.providers.get(&provider.key);
        let (pinned, has_waited) =
            (turn.and_then(|turn| turn.stage.as_ref()), turn.is_some_and(|turn| turn.has_waited));
        let takes = |(stage, selector): (&Stage, &Option<Selector>)| {
            !(has_waited && has_passed(progress, stage))
                && selector.as_ref().is_some_and(|it| it.matches(&provider.labels))
        };
        let matching = || stages.iter().zip(&selectors).position(takes).or(stages.len().checked_sub(1));
        stages
            .iter()
            .position(|stage| Some(&stage.name) == pinned)
            .or_else(matching)
            .filter(|_| !provider.leaving)
    };
    providers.iter().map(stage_of).collect()
}
