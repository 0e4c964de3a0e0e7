//! The Events of a Binding.

use bindery_api::{BindingStatus, ConditionType, Reason};
use kube::Resource;

use super::Supervisor;
use crate::{
    binding::{conditions::Finding, registry::place_of},
    link::Unbound,
    object::{Problem, problem},
};

fn is_trouble(reason: &str) -> bool {
    [Reason::Succeeded, Reason::Progressing, Reason::Unbinding, Reason::Suspended]
        .iter()
        .all(|calm| <&str>::from(calm) != reason)
}

/// A roll-out has Events of its own for these.
fn is_step(reason: Reason) -> bool {
    use Reason::{AwaitingApproval, EmptyStage, PreflightFailed, RolledBack, RolloutFailed};
    [AwaitingApproval, EmptyStage, PreflightFailed, RolledBack, RolloutFailed].contains(&reason)
}

impl Supervisor {
    /// The stages bound their number, so they do not share the budget of the other Events.
    pub(super) async fn announce_steps(&self, steps: &[Problem]) {
        for step in steps {
            let warning = is_step(step.reason) && step.reason != Reason::AwaitingApproval
                || step.reason == Reason::PreflightIncomplete;
            tracing::info!(binding = %place_of(&self.binding), "{step}");
            self.recorder.write(self.binding.object_ref(&()), warning, step).await;
        }
    }

    /// An Event for each change of status that a person should know of.
    pub(super) async fn announce(&self, findings: &[(ConditionType, Finding)], before: &BindingStatus) {
        for (part, finding) in findings {
            let earlier = before.condition(*part);
            let new_reason = earlier.is_none_or(|earlier| earlier.reason != finding.why.reason.to_string());
            let warning = is_trouble(finding.why.reason.into());
            let recovered =
                finding.holds == Some(true) && earlier.is_some_and(|earlier| is_trouble(&earlier.reason));
            let newsworthy = match part {
                ConditionType::Ready if is_step(finding.why.reason) => false,
                ConditionType::Ready => new_reason && (warning || recovered),
                ConditionType::Stalled => new_reason && finding.why.reason == Reason::RemovalBlocked,
                ConditionType::ClaimsClash => earlier.is_none_or(|it| it.message != finding.why.message),
                ConditionType::Strays | ConditionType::ShardOverlap => new_reason,
                _ => false,
            };
            if newsworthy {
                self.record(warning, &finding.why).await;
            }
        }
        let had =
            |id: &&String| before.providers.iter().any(|provider| provider.cluster_id.as_ref() == Some(id));
        for provider in &self.status().providers {
            let new = provider.cluster_id.as_ref().filter(|id| !had(id));
            if let Some((new, old)) = new.zip(provider.former_ids.iter().rfind(had)) {
                let message = format!(
                    "provider {} is now cluster {new}, in place of {old}; its objects are created there anew",
                    provider.name
                );
                self.record(true, &Problem::new(Reason::ClusterReplaced, message)).await;
            }
        }
    }

    pub(super) async fn announce_unbound(&self, Unbound { released, deleted, secrets }: Unbound) {
        let place = place_of(&self.binding);
        let mut news = problem!(Unbound, "copies unbound: {released} released, {deleted} deleted");
        if released > 0 {
            let command = format!("bindery prune --released {} -n {}", place.name, place.namespace);
            let command =
                secrets.iter().fold(command, |command, secret| command + " --kubeconfig-secret " + secret);
            news = news.advising(&format!("to delete the released ones, run {command}"));
        }
        self.record(false, &news).await;
    }

    async fn record(&self, warning: bool, news: &Problem) {
        tracing::info!(binding = %place_of(&self.binding), "{news}");
        self.recorder.record(self.binding.object_ref(&()), warning, news).await;
    }
}
