//! Asking the controller for a sweep, and waiting for its verdict.

use anyhow::{Result, bail};
use bindery_api::{Binding, BindingStatus, ConditionType, Reason, markers::REQUESTED_AT};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use super::{
    output, program,
    progress::Patience,
    target::{Cluster, command_for},
};
use crate::{
    binding::{is_usable, place_of},
    object::Kind,
};

/// Which trouble ends a wait before its time is up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GiveUp {
    /// Any that a finished sweep has found.
    OnFailure,
    /// Only what takes a person. A new Binding may be a moment ahead of its rights and CRDs.
    WhenStalled,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Readiness {
    /// Return without waiting for the controller
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    patience: Patience,
}

#[derive(Debug, PartialEq, Eq)]
enum Verdict {
    Ready(String),
    Pending(String),
    Failed(String),
}

pub fn awaiting_controller() -> String {
    format!("waiting for the controller (`{} check` shows whether it runs)", program())
}

/// A patch that starts a sweep.
pub fn sweep_request() -> serde_json::Value {
    json!({ "metadata": { "annotations": { REQUESTED_AT: Timestamp::now().to_string() } } })
}

impl Readiness {
    /// Waits until the Binding is Ready, as of its present spec and its last request for a sweep.
    pub async fn wait(self, cluster: &Cluster, name: &str, give_up: GiveUp) -> Result<()> {
        if self.no_wait {
            return Ok(());
        }
        let (kind, place) = (Kind::of::<Binding>(), cluster.place(name));
        let mut wait = self.patience.start();
        let message = loop {
            let Some(binding) = wait.read(|| cluster.session.get::<Binding>(&kind, &place)).await? else {
                bail!("Binding {place} was deleted meanwhile");
            };
            match judge(&binding, give_up) {
                Verdict::Ready(message) => break message,
                Verdict::Pending(state) => wait.pause(&state).await?,
                Verdict::Failed(why) => bail!("Binding {place} is not ready: {why}"),
            }
        };
        drop(wait);
        output::done(format!("Binding {place} is ready: {message}"));
        Ok(())
    }
}

fn judge(binding: &Binding, give_up: GiveUp) -> Verdict {
    let command = |verb| command_for(verb, &place_of(binding));
    if binding.is_deleting() {
        return Verdict::Failed(format!("it is being deleted; {} waits for that", command("unbind")));
    }
    if binding.spec.suspend {
        return Verdict::Failed(format!("it is suspended; run {}", command("resume")));
    }
    let requested = binding.annotations().get(REQUESTED_AT);
    let handled = |status: &&BindingStatus| {
        requested.is_none() || requested == status.last_handled_reconcile_at.as_ref()
    };
    let current = binding.observed().filter(handled);
    let ready = current.and_then(|status| status.condition(ConditionType::Ready));
    let Some((status, ready)) = current.zip(ready) else {
        return Verdict::Pending(awaiting_controller());
    };
    let state = format!("{}: {}", ready.reason, ready.message);
    let failing = ready.status == "False" && ready.reason != <&str>::from(Reason::Progressing);
    let stalled = status.condition(ConditionType::Stalled).is_some_and(|stalled| stalled.status == "True");
    if ready.status == "True" {
        Verdict::Ready(ready.message.clone())
    } else if give_up == GiveUp::WhenStalled && is_usable(&binding.spec, status) {
        Verdict::Ready(format!("its APIs can be used, but not every object is synced: {state}"))
    } else if stalled || (failing && give_up == GiveUp::OnFailure) {
        Verdict::Failed(format!("{state}; {} shows more", command("status")))
    } else {
        Verdict::Pending(state)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn binding(observed: i64, handled: &str, conditions: &[(&str, &str, &str)]) -> Binding {
        let conditions: Vec<_> = conditions
            .iter()
            .map(|(type_, status, reason)| {
                let time = "2025-01-01T00:00:00Z";
                json!({"type": type_, "status": status, "reason": reason, "message": "", "lastTransitionTime": time})
            })
            .collect();
        let binding = json!({
            "apiVersion": "bindery.dev/v1alpha1",
            "kind": "Binding",
            "metadata": {"name": "db", "generation": 2, "annotations": {REQUESTED_AT: "now"}},
            "spec": {},
            "status": {"observedGeneration": observed, "lastHandledReconcileAt": handled, "conditions": conditions},
        });
        serde_json::from_value(binding).unwrap()
    }

    #[test]
    fn only_a_status_about_the_present_request_ends_a_wait() {
        let ready = ("Ready", "True", "Succeeded");
        let forbidden = ("Ready", "False", "Forbidden");
        let stalled = [("Ready", "False", "Conflict"), ("Stalled", "True", "Conflict")];
        for (binding, give_up, expected) in [
            (binding(2, "now", &[ready]), GiveUp::OnFailure, "Ready"),
            (binding(1, "now", &[ready]), GiveUp::OnFailure, "Pending"),
            (binding(2, "before", &[ready]), GiveUp::OnFailure, "Pending"),
            (binding(2, "before", &stalled), GiveUp::OnFailure, "Pending"),
            (binding(2, "now", &[("Ready", "False", "Progressing")]), GiveUp::OnFailure, "Pending"),
            (binding(2, "now", &[forbidden]), GiveUp::OnFailure, "Failed"),
            (binding(2, "now", &[forbidden]), GiveUp::WhenStalled, "Pending"),
            (binding(2, "now", &stalled), GiveUp::WhenStalled, "Failed"),
        ] {
            let verdict = format!("{:?}", judge(&binding, give_up));
            assert!(verdict.starts_with(expected), "{verdict} for {:?}", binding.status);
        }
    }
}
