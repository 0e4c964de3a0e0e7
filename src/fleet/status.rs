//! The status of a FleetSync, and the conditions of both kinds.

use bindery_api::{
    ConditionType, FleetSync, Reason,
    fleet::{FleetSyncStatus, ProjectStatus},
    markers::REQUESTED_AT,
};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Condition, jiff::Timestamp};
use kube::ResourceExt;

use super::{Fleet, mirror::Counts};
use crate::object::{Kind, Meta, Object, Problem, Result, condition};

/// How a round went.
#[derive(Default)]
pub struct Report {
    pub problem: Option<Problem>,
    /// The source's name, and what it has. `None` if the round ended before its survey.
    pub seen: Option<(&'static str, Counts, Vec<ProjectStatus>)>,
    /// When a renewal or a removal needs another round.
    pub due: Option<Timestamp>,
}

/// Writes only what is news.
pub async fn write(fleet: Fleet<'_>, report: &Report) -> Result<()> {
    let status = next(fleet.object, report);
    if fleet.object.status.as_ref() == Some(&status) {
        return Ok(());
    }
    if let Some(problem) = &report.problem {
        tracing::warn!(fleet = %fleet.place(fleet.name), "{problem}");
    }
    let meta = Meta::from(&fleet.object.metadata);
    fleet.home.replace_status::<Object>(&Kind::of::<FleetSync>(), &meta, &status).await?;
    Ok(())
}

fn next(fleet: &FleetSync, report: &Report) -> FleetSyncStatus {
    let mut status = fleet.status.clone().unwrap_or_default();
    status.observed_generation = fleet.metadata.generation.unwrap_or_default();
    status.last_handled_reconcile_at = fleet.annotations().get(REQUESTED_AT).cloned();
    let mut summary = String::new();
    if let Some((source, Counts { members, usable, .. }, projects)) = &report.seen {
        status.source = Some((*source).to_owned());
        (status.members, status.usable) = (Some(count(*members)), Some(count(*usable)));
        status.projects.clone_from(projects);
        let warned = projects.iter().any(|project| project.message.is_some());
        summary =
            format!("{usable} of {members} usable{}", if warned { "; see status.projects" } else { "" });
    }
    let stalled = report.problem.as_ref().filter(|problem| problem.reason.stalls()).map(|problem| {
        condition(&status.conditions, ConditionType::Stalled, Some(true), problem.reason, &problem.message)
    });
    let ready = ready(&status.conditions, report.problem.as_ref().map_or(Ok(summary.as_str()), Err));
    let dated = |condition| Condition { observed_generation: fleet.metadata.generation, ..condition };
    status.conditions = std::iter::once(ready).chain(stalled).map(dated).collect();
    status
}

pub fn ready(before: &[Condition], verdict: Result<&str, &Problem>) -> Condition {
    match verdict {
        Ok(message) => condition(before, ConditionType::Ready, Some(true), Reason::Succeeded, message),
        Err(why) => condition(before, ConditionType::Ready, Some(false), why.reason, &why.message),
    }
}

pub fn count(number: usize) -> i32 {
    i32::try_from(number).unwrap_or(i32::MAX)
}
