//! A roll-out, for people.

use anyhow::Result;
use bindery_api::{
    Binding,
    binding::LAST_STAGE,
    status::{HistoryEntry, ProviderStep, RolloutStatus, StageStatus},
};

use crate::{
    binding::place_of,
    cli::output::{self, Tree},
};

const WIDTH: i64 = 20;

pub fn stages(binding: &Binding, progress: &RolloutStatus) -> Result<String> {
    let RolloutStatus { revision, phase, message, .. } = progress;
    let previous =
        progress.previous.as_ref().map(|previous| format!(", after {previous}")).unwrap_or_default();
    let suspended = if binding.spec.suspend { " (suspended)" } else { "" };
    let head =
        output::line(format!("{}: revision {revision}{previous}: {phase}{suspended}", place_of(binding)));
    let row = |stage: &StageStatus| {
        let state = match &progress.stage {
            _ if stage.forced => "Skipped on request".to_owned(),
            _ if stage.passed_at.is_some() => "Passed".to_owned(),
            Some(name) if *name == stage.name => phase.to_string(),
            _ => "Waiting".to_owned(),
        };
        let (done, counts) = (
            format!("{}/{}", stage.succeeded, stage.total),
            [stage.failed, stage.skipped].map(|it| it.to_string()),
        );
        let [failed, skipped] = counts;
        [stage.name.clone(), bar(stage), done, failed, skipped, state]
    };
    let mut shown =
        progress.stages.iter().filter(|stage| stage.total > 0 || stage.name != LAST_STAGE).peekable();
    let table = match shown.peek() {
        Some(_) => {
            output::table(["STAGE", "PROGRESS", "DONE", "FAILED", "SKIPPED", "STATE"], shown.map(row))?
        }
        None => String::new(),
    };
    let blockers = Tree::section("Providers that block, or were left behind", blockers(binding, progress));
    Ok(format!(
        "{head}\n{table}{}\n{}",
        output::line(message),
        blockers.map(|it| it.to_string()).unwrap_or_default()
    ))
}

fn blockers(binding: &Binding, progress: &RolloutStatus) -> Vec<String> {
    const MOST: usize = 20;
    let mut lines: Vec<_> = (binding.providers().iter())
        .filter_map(|provider| {
            let turn = progress.providers.get(provider.cluster_id.as_ref().unwrap_or(&provider.name))?;
            let is_calm = matches!(
                turn.state,
                ProviderStep::Waiting | ProviderStep::Succeeded | ProviderStep::RolledBack
            );
            let why = turn.message.as_ref().map(|why| format!(": {why}"));
            (!is_calm || why.is_some())
                .then(|| format!("{}: {}{}", provider.name, turn.state, why.unwrap_or_default()))
        })
        .collect();
    let more = lines.drain(MOST.min(lines.len())..).count();
    lines.extend((more > 0).then(|| format!("and {more} more")));
    lines
}

fn bar(stage: &StageStatus) -> String {
    let (mut bar, mut done) = (Vec::new(), 0);
    for (count, mark) in
        [(stage.succeeded, '█'), (stage.failed, '✗'), (stage.skipped, '-'), (stage.in_progress, '▒')]
    {
        done = count.saturating_add(done);
        let width = (done.saturating_mul(WIDTH) / stage.total.max(1)).clamp(0, WIDTH);
        bar.resize(usize::try_from(width).unwrap_or_default(), mark);
    }
    format!("{:·<1$}", String::from_iter(bar), usize::try_from(WIDTH).unwrap_or_default())
}

pub fn history(progress: &RolloutStatus) -> Result<String> {
    let row = |HistoryEntry { revision, source, started_at, result }: &HistoryEntry| {
        [revision.clone(), result.to_string(), output::ago(started_at.0), source.clone()]
    };
    output::table(["REVISION", "RESULT", "STARTED", "SOURCE"], progress.history.iter().map(row))
}
