use anyhow::{Result, bail, ensure};
use bindery_api::{Binding, ConditionType, binding::DeletionPolicy};
use serde_json::json;

use super::{
    binding_flags::deletion_policy,
    changes,
    confirm::Consent,
    output,
    progress::Patience,
    readiness::awaiting_controller,
    target::{Cluster, Target, Trust, command_for, object_name},
};
use crate::{
    binding::{Scenario, place_of},
    object::{Kind, Meta},
};

/// The controller writes the status at any time, and each write defeats a precondition.
const ATTEMPTS: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// The Binding
    #[arg(value_parser = object_name)]
    name: String,
    /// Unbind by this policy instead of the Binding's. Orphan lets go of a provider that is gone
    #[arg(long, value_name = "POLICY", value_parser = deletion_policy())]
    deletion_policy: Option<DeletionPolicy>,
    #[command(flatten)]
    consent: Consent,
    /// Return without waiting for the controller
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    trust: Trust,
}

pub async fn run(args: Args, target: &Target) -> Result<()> {
    let cluster = target.open().await?;
    let (found, place) = (cluster.binding(&args.name).await?, cluster.place(&args.name));
    let policy = args.deletion_policy.unwrap_or(found.spec.deletion_policy);
    let mut binding = found.clone();
    binding.spec.deletion_policy = policy;

    output::print(&format!("Binding {place} unbinds by the policy {policy}.\n{}\n", consequences(policy)))?;
    list_victims(&cluster, &binding, &args.trust).await?;
    if !args.consent.given(&format!("Delete Binding {place}?"))? {
        return Ok(());
    }
    delete(&cluster, &found, &binding).await?;
    if args.no_wait {
        output::done(format!("Binding {place} is being deleted"));
        return Ok(());
    }
    wait_until_gone(&cluster, &binding, args.patience).await?;
    output::done(format!("Binding {place} is gone"));
    Ok(())
}

fn consequences(policy: DeletionPolicy) -> &'static str {
    match policy {
        DeletionPolicy::Protect => {
            "It deletes: only the copies that are listed with delete.\n\
             It keeps: all other copies and manifests (released), and this cluster's objects, CRDs and kubeconfigs."
        }
        DeletionPolicy::Delete => {
            "It deletes: bound and claimed copies, delivered manifests, and its CRDs if unused.\n\
             It keeps: this cluster's objects and kubeconfigs."
        }
        DeletionPolicy::Orphan => {
            "It deletes: nothing.\n\
             It keeps: every copy and manifest (released), and this cluster's objects, CRDs and kubeconfigs."
        }
    }
}

/// A provider that cannot be read is no reason to stop: that is when people need to unbind most.
async fn list_victims(cluster: &Cluster, binding: &Binding, trust: &Trust) -> Result<()> {
    let planned = Box::pin(trust.inspector(cluster, binding).plan(Scenario::Unbind)).await;
    if let Ok(planned) = planned.as_ref().inspect_err(|problem| output::warn(problem)) {
        output::print(&changes::table(&changes::entries(&planned.changes))?)?;
        changes::warn_of(&planned.problems);
    }
    if !planned.is_ok_and(|planned| planned.complete) {
        output::warn(
            "not everything could be read from here, so the policy may apply to more than is listed",
        );
        if binding.spec.deletion_policy != DeletionPolicy::Orphan {
            output::warn(
                "the controller waits until it can read all of it; under --deletion-policy Orphan it does not",
            );
        }
    }
    Ok(())
}

/// Deletes the Binding only as it was when the user agreed, with the policy that was shown.
async fn delete(cluster: &Cluster, found: &Binding, agreed: &Binding) -> Result<()> {
    let (kind, place, policy) = (Kind::of::<Binding>(), place_of(agreed), agreed.spec.deletion_policy);
    for _ in 0..ATTEMPTS {
        let Some(live) = cluster.session.get::<Binding>(&kind, &place).await? else { return Ok(()) };
        let unchanged =
            live.metadata.uid == found.metadata.uid && (live.spec == found.spec || live.spec == agreed.spec);
        let unbind = command_for("unbind", &place);
        ensure!(unchanged, "Binding {place} has changed meanwhile; run {unbind} again");
        let version = Meta::from(&live.metadata).version();
        let written = if live.spec.deletion_policy == policy {
            cluster.session.delete_own(&kind, &place, Some(&version)).await.map(|_| true)
        } else {
            let patch = json!({
                "metadata": { "resourceVersion": version.resource_version },
                "spec": { "deletionPolicy": policy },
            });
            cluster.session.patch::<Binding>(&kind, &place, "", &patch).await.map(|_| false)
        };
        match written {
            Ok(true) => return Ok(()),
            Err(error) if !error.is_conflict() => return Err(error.into()),
            _ => {}
        }
    }
    bail!("something keeps changing Binding {place}; if a GitOps tool applies it, remove it there")
}

async fn wait_until_gone(cluster: &Cluster, deleted: &Binding, patience: Patience) -> Result<()> {
    let (kind, place) = (Kind::of::<Binding>(), place_of(deleted));
    let mut wait = patience.start();
    loop {
        let live = wait.read(|| cluster.session.get::<Binding>(&kind, &place)).await?;
        let Some(live) = live.filter(|live| live.metadata.uid == deleted.metadata.uid) else { return Ok(()) };
        let ready = live.status.as_ref().and_then(|status| status.condition(ConditionType::Ready));
        let state = match ready.filter(|ready| ready.status != "True") {
            Some(ready) => format!("{}: {}", ready.reason, ready.message),
            None => awaiting_controller(),
        };
        wait.pause(&state).await?;
    }
}
