//! `rollout status`: one look, or a table that follows the roll-out to its end.

use std::io::{self, IsTerminal};

use anyhow::{Result, bail};
use bindery_api::{Binding, ConditionType, Reason, status::RolloutPhase as Phase};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::{progress_of, table};
use crate::{
    cli::{
        output::{self, Format},
        progress::Wait,
        readiness::awaiting_controller,
        target::{Cluster, object_name},
    },
    object::Kind,
    source::manifests::sources_digest,
};

#[derive(clap::Args)]
pub struct Args {
    /// The Binding
    #[arg(value_parser = object_name)]
    name: String,
    /// Follow the roll-out of the sources as they are now, until it is complete or has failed
    #[arg(short, long, conflicts_with = "output")]
    watch: bool,
    /// How long to watch [default: without end]
    #[arg(long, value_name = "DURATION", requires = "watch", value_parser = humantime::parse_duration)]
    timeout: Option<std::time::Duration>,
    #[command(flatten)]
    format: Format,
}

pub async fn run(args: Args, cluster: &Cluster) -> Result<()> {
    let binding = cluster.binding(&args.name).await?;
    if args.watch && binding.spec.rollout.is_some() {
        return follow(&args, cluster).await;
    }
    let progress = progress_of(&binding)?;
    args.format.print(progress, || table::stages(&binding, progress))?;
    has_ended(&binding).map(drop)
}

/// It is an error if it has ended badly, or cannot go on by itself.
fn has_ended(binding: &Binding) -> Result<bool> {
    let progress = progress_of(binding)?;
    if progress.reason.parse().is_ok_and(|reason: Reason| {
        reason.stalls() || matches!(reason, Reason::PreflightFailed | Reason::EmptyStage)
    }) {
        bail!("{}: {}", progress.reason, progress.message);
    }
    // Stages that were skipped complete before any provider has the revision.
    let has_arrived = binding.providers().iter().any(|it| it.revision.as_ref() == Some(&progress.revision));
    let synced = binding.status.as_ref().and_then(|status| status.condition(ConditionType::Synced));
    match synced.filter(|it| progress.phase == Phase::Complete && !has_arrived && it.status == "False") {
        Some(fault) => bail!("no provider has the revision: {}", fault.message),
        None => Ok(progress.phase == Phase::Complete && has_arrived),
    }
}

/// Whether its status is about its spec and its sources as they are now. A pipeline has only just changed them.
async fn is_current(cluster: &Cluster, binding: &Binding) -> Result<bool> {
    let Some(status) = binding.observed() else { return Ok(false) };
    let digest = match sources_digest(&cluster.session, &cluster.namespace, &binding.spec).await {
        Err(problem) if problem.reason == Reason::Forbidden => {
            bail!("{}, to watch the roll-out", problem.message)
        }
        digest => digest.ok(),
    };
    let is_current = digest.is_some() && digest == status.sources_digest;
    let unread = status
        .condition(ConditionType::Synced)
        .filter(|it| !is_current && it.reason == Reason::InvalidManifest.to_string());
    let stalled = status.condition(ConditionType::Stalled).filter(|_| status.rollout.is_none());
    match unread.or(stalled) {
        Some(fault) => bail!("{}: {}", fault.reason, fault.message),
        None => Ok(is_current && status.rollout.is_some()),
    }
}

async fn follow(args: &Args, cluster: &Cluster) -> Result<()> {
    let (kind, place) = (Kind::of::<Binding>(), cluster.place(&args.name));
    let (mut wait, mut screen) = (Wait::silent(args.timeout), Screen::new()?);
    // A fault in status may be that of the sources before, which the controller is about to read again.
    let mut faults = 0..20;
    loop {
        let found = wait.read(|| cluster.session.get::<Binding>(&kind, &place)).await?;
        let Some(binding) = found.filter(|it| !it.is_deleting()) else {
            bail!("Binding {place} was deleted meanwhile")
        };
        let is_current = match is_current(cluster, &binding).await {
            Err(fault) if faults.next().is_none() => return Err(fault),
            is_current => is_current.unwrap_or(false),
        };
        let state = if is_current || binding.spec.rollout.is_none() {
            let progress = progress_of(&binding)?;
            screen.show(table::stages(&binding, progress)?)?;
            if has_ended(&binding)? {
                return Ok(());
            }
            progress.message.clone()
        } else {
            let ready = binding.observed().and_then(|status| status.condition(ConditionType::Synced));
            let state = ready
                .filter(|it| it.status == "False")
                .map_or_else(awaiting_controller, |it| it.message.clone());
            let state = if binding.spec.suspend { "the Binding is suspended".into() } else { state };
            screen.show(output::line(format!("◎ {state}")) + "\n")?;
            state
        };
        wait.pause(&state).await?;
    }
}

/// Redraws on a terminal, and prints each new state in a pipe.
struct Screen {
    shown: String,
    terminal: Option<ProgressBar>,
}

impl Screen {
    fn new() -> Result<Self> {
        let style = ProgressStyle::with_template("{msg}")?;
        let terminal = ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout()).with_style(style);
        Ok(Self {
            shown: String::new(),
            terminal: (io::stdout().is_terminal() && !terminal.is_hidden()).then_some(terminal),
        })
    }

    fn show(&mut self, text: String) -> Result<()> {
        match &self.terminal {
            _ if text == self.shown => {}
            Some(terminal) => terminal.set_message(text.clone()),
            None => output::print(&format!("{text}\n"))?,
        }
        self.shown = text;
        Ok(())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        if let Some(terminal) = &self.terminal {
            terminal.finish_and_clear();
            _ = output::print(&self.shown);
        }
    }
}
