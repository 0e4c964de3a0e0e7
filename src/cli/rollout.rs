mod table;
mod watch;

use anyhow::{Context, Result, bail, ensure};
use bindery_api::{
    Binding, Reason,
    markers::{APPROVE, ROLLOUT},
    status::{RolloutPhase as Phase, RolloutStatus},
};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    output::{self, Format},
    progress::Patience,
    readiness::awaiting_controller,
    target::{Cluster, Target, command_for, object_name},
};
use crate::{
    binding::place_of,
    decide::rollout::{Request, undo_targets},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the stages and the providers that block; exit with 1 if the roll-out has failed
    Status(watch::Args),
    /// List the last revisions
    History {
        /// The Binding
        #[arg(value_parser = object_name)]
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Let the stage that waits for approval start
    Approve(Subject),
    /// Pass the preflight, or the stage that blocks, whose providers then all get the revision at once. After a
    /// failure it needs --revision
    Skip(Subject),
    /// Start the roll-out of the newest revision over, with new soaks and approvals
    Retry(Subject),
    /// Return every provider to a completed revision, until the sources change. After a rollback it needs --to
    Undo {
        #[command(flatten)]
        subject: Subject,
        /// The revision [default: the last completed one before the present]
        #[arg(long, value_name = "REVISION")]
        to: Option<String>,
    },
}

#[derive(clap::Args)]
pub struct Subject {
    /// The Binding
    #[arg(value_parser = object_name)]
    name: String,
    /// Refuse unless the roll-out is of this revision
    #[arg(long, value_name = "REVISION")]
    revision: Option<String>,
    #[command(flatten)]
    patience: Patience,
}

pub async fn run(command: Command, target: &Target) -> Result<()> {
    let cluster = target.open().await?;
    match command {
        Command::Status(args) => watch::run(args, &cluster).await,
        Command::History { name, format } => {
            let binding = cluster.binding(&name).await?;
            let progress = progress_of(&binding)?;
            format.print(&progress.history, || table::history(progress))
        }
        Command::Approve(subject) => subject.approve(&cluster).await,
        Command::Skip(subject) => {
            subject.ask(&cluster, |progress| skip(progress, subject.revision.is_some())).await
        }
        Command::Retry(subject) => subject.ask(&cluster, retry).await,
        Command::Undo { subject, to } => subject.ask(&cluster, |progress| undo(progress, to)).await,
    }
}

fn progress_of(binding: &Binding) -> Result<&RolloutStatus> {
    let place = place_of(binding);
    ensure!(
        binding.spec.rollout.is_some(),
        "Binding {place} has no spec.rollout, so a change goes to every provider at once"
    );
    let progress = binding.status.as_ref().and_then(|status| status.rollout.as_deref());
    progress.with_context(|| format!("no roll-out has started; {} says why", command_for("status", &place)))
}

fn skip(progress: &RolloutStatus, is_named: bool) -> Result<Request> {
    ensure!(
        is_named || progress.failure.is_none() || progress.stage.is_none(),
        "that would deliver a revision which has failed; if you mean it, add --revision {}",
        progress.revision
    );
    ensure!(
        progress.phase != Phase::AwaitingApproval,
        "the stage only waits for an approval; run approve, since skip would also pass its health checks"
    );
    let stage = Request::skippable(progress)
        .with_context(|| format!("there is nothing to skip: {}", progress.message))?;
    Ok(Request::Skip(stage.to_owned()))
}

fn retry(progress: &RolloutStatus) -> Result<Request> {
    ensure!(progress.phase != Phase::Complete, "there is nothing to retry: {}", progress.message);
    Ok(Request::Retry)
}

fn undo(progress: &RolloutStatus, to: Option<String>) -> Result<Request> {
    let targets: Vec<_> = undo_targets(progress).collect();
    let Some(latest) = targets.first() else { bail!("there is no earlier completed revision to return to") };
    if let (None, Phase::RollingBack | Phase::RolledBack, Some(previous)) =
        (&to, progress.phase, &progress.previous)
    {
        bail!("it has already been rolled back to {previous}; to go back further, add --to {latest}");
    }
    let to = to.unwrap_or_else(|| (*latest).to_owned());
    ensure!(
        targets.contains(&&*to),
        "{to} is not a revision to return to; choose from {}",
        targets.join(", ")
    );
    Ok(Request::Undo(to))
}

impl Subject {
    async fn read(&self, cluster: &Cluster) -> Result<RolloutStatus> {
        let (binding, place) = (cluster.binding(&self.name).await?, cluster.place(&self.name));
        ensure!(!binding.is_deleting(), "Binding {place} is being deleted");
        ensure!(
            !binding.spec.suspend,
            "Binding {place} is suspended; run {} first",
            command_for("resume", &place)
        );
        let progress = progress_of(&binding)?;
        if let Some(expected) = self.revision.as_ref().filter(|it| **it != progress.revision) {
            bail!("the roll-out is of revision {}, not {expected}", progress.revision);
        }
        Ok(progress.clone())
    }

    async fn approve(&self, cluster: &Cluster) -> Result<()> {
        let before = self.read(cluster).await?;
        let stage = before.stage.as_ref().filter(|_| before.phase == Phase::AwaitingApproval);
        let stage = stage.with_context(|| format!("no stage waits for approval: {}", before.message))?;
        let repeat = before.spent_approval.as_ref().map(|_| format!(" {}", Timestamp::now()));
        let approval = format!("{stage}@{}{}", before.revision, repeat.unwrap_or_default());
        let is_taken = |now: &RolloutStatus| (now.phase, &now.stage) != (before.phase, &before.stage);
        self.annotate(cluster, json!({ APPROVE: approval }), &before, is_taken).await
    }

    async fn ask(
        &self,
        cluster: &Cluster,
        request: impl FnOnce(&RolloutStatus) -> Result<Request>,
    ) -> Result<()> {
        let before = self.read(cluster).await?;
        let text = request(&before)?.spelled(&before.revision, Timestamp::now());
        self.annotate(cluster, json!({ ROLLOUT: text }), &before, |now| {
            now.last_handled_request.as_ref() == Some(&text)
        })
        .await
    }

    /// Returns when the controller has acted on the annotations.
    async fn annotate(
        &self,
        cluster: &Cluster,
        annotations: Value,
        before: &RolloutStatus,
        is_taken: impl Fn(&RolloutStatus) -> bool,
    ) -> Result<()> {
        cluster.patch_binding(&self.name, &json!({ "metadata": { "annotations": annotations } })).await?;
        let mut wait = self.patience.start();
        loop {
            let now = self.read(cluster).await?;
            ensure!(
                now.revision == before.revision,
                "revision {} has taken the place of {}, and is not affected",
                now.revision,
                before.revision
            );
            if is_taken(&now) {
                drop(wait);
                ensure!(now.reason != Reason::RolloutFailed.to_string(), "{}: {}", now.reason, now.message);
                output::done(format!("{}: {}", now.phase, now.message));
                return Ok(());
            }
            wait.pause(&awaiting_controller()).await?;
        }
    }
}
